/* The tables of types and activations. */
#include "core/formats.h"

#define ROW(ID, label, values, bytes, align, kind, bits, group, offset, gguf, safetensors, ...)    \
    [FFK_TYPE_##ID] = {FFK_SIZED(ffk_type_info),                                                   \
                       .name = #label,                                                             \
                       .block_values = (values),                                                   \
                       .block_bytes = (bytes),                                                     \
                       .alignment = (align),                                                       \
                       .code = FFK_CODE_##kind,                                                    \
                       .code_bits = (bits),                                                        \
                       .group_values = (group),                                                    \
                       .has_offset = (offset),                                                     \
                       .gguf_id = (gguf),                                                          \
                       .safetensors_name = (safetensors),                                          \
                       __VA_ARGS__},
#define FLOAT_ROW(...) ROW(__VA_ARGS__, .is_weight = true, .is_float = true)
#define SCALED_ROW(...) ROW(__VA_ARGS__, .is_weight = true, .needs_scales = true)
#define BLOCK_ROW(...) ROW(__VA_ARGS__, .is_weight = true, .is_block = true)
#define AUXILIARY_ROW(...) ROW(__VA_ARGS__, .is_weight = false)

/* clang-format off */
const ffk_type_info ffk_type_table[] = {
    FFK_FLOAT_FORMATS(FLOAT_ROW)
    FFK_SCALED_FORMATS(SCALED_ROW)
    FFK_GROUPED_FORMATS(SCALED_ROW)
    FFK_BLOCK_FORMATS(BLOCK_ROW)
    FFK_AUXILIARY_FORMATS(AUXILIARY_ROW)
};
/* clang-format on */

const ffk_type_info *ffk_type_describe(ffk_type type) {
    const bool known =
        type != FFK_TYPE_NONE && (size_t)type < sizeof ffk_type_table / sizeof *ffk_type_table;
    return known ? &ffk_type_table[type] : NULL;
}

const char *ffk_activation_name(ffk_activation activation) {
    static const char *const names[] = {
        [FFK_ACTIVATION_DEFAULT] = "default",
        [FFK_ACTIVATION_IDENTITY] = "identity",
        [FFK_ACTIVATION_SILU] = "silu",
        [FFK_ACTIVATION_GELU_TANH] = "gelu_tanh",
        [FFK_ACTIVATION_GELU_ERF] = "gelu_erf",
        [FFK_ACTIVATION_RELU] = "relu",
        [FFK_ACTIVATION_RELU_SQUARED] = "relu_squared",
        [FFK_ACTIVATION_SWIGLU_CLAMPED] = "swiglu_clamped",
        [FFK_ACTIVATION_SILU_CLAMPED] = "silu_clamped",
    };
    return (size_t)activation < sizeof names / sizeof *names ? names[activation] : NULL;
}
