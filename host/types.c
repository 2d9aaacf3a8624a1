/* The tables of types and activations. */
#include "host/matrix.h"

#define SIZE sizeof(ffk_type_info)

/* clang-format off */
const ffk_type_info ffk_type_table[] = {
    /*                        name     values bytes align float  weight scales */
    [FFK_TYPE_F32]   = {SIZE, "f32",   1,     4,    4,    true,  true,  false},
    [FFK_TYPE_F16]   = {SIZE, "f16",   1,     2,    2,    true,  true,  false},
    [FFK_TYPE_BF16]  = {SIZE, "bf16",  1,     2,    2,    true,  true,  false},
    [FFK_TYPE_E4M3]  = {SIZE, "e4m3",  1,     1,    1,    false, true,  true},
    [FFK_TYPE_I8]    = {SIZE, "i8",    1,     1,    1,    false, true,  true},
    [FFK_TYPE_UE8M0] = {SIZE, "ue8m0", 1,     1,    1,    false, false, false},
    [FFK_TYPE_I32]   = {SIZE, "i32",   1,     4,    4,    false, false, false},
    [FFK_TYPE_Q4_0]  = {SIZE, "q4_0",  32,    18,   2,    false, true,  false},
    [FFK_TYPE_Q4_1]  = {SIZE, "q4_1",  32,    20,   2,    false, true,  false},
    [FFK_TYPE_Q5_0]  = {SIZE, "q5_0",  32,    22,   2,    false, true,  false},
    [FFK_TYPE_Q5_1]  = {SIZE, "q5_1",  32,    24,   2,    false, true,  false},
    [FFK_TYPE_Q8_0]  = {SIZE, "q8_0",  32,    34,   2,    false, true,  false},
    [FFK_TYPE_Q4_K]  = {SIZE, "q4_k",  256,   144,  2,    false, true,  false},
    [FFK_TYPE_Q5_K]  = {SIZE, "q5_k",  256,   176,  2,    false, true,  false},
    [FFK_TYPE_Q6_K]  = {SIZE, "q6_k",  256,   210,  2,    false, true,  false},
    [FFK_TYPE_MXFP4] = {SIZE, "mxfp4", 32,    17,   1,    false, true,  false},
    [FFK_TYPE_I64]   = {SIZE, "i64",   1,     8,    8,    false, false, false},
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
    };
    return (size_t)activation < sizeof names / sizeof *names ? names[activation] : NULL;
}
