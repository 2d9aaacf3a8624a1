#include "checkpoint/schemes/foreign.h"

/* A tensor that follows the module's name in that format and in none that ffk reads. */
static const struct {
    const char *tensor, *format;
} signs[] = {
    {"weight.absmax", "bitsandbytes"},
    {"SCB", "bitsandbytes"},
    {"biases", "MLX"},
    {"W_q", "HQQ"},
    {"q_weight", "EXL2"},
    {"trellis", "EXL3"},
    {"codebooks", "AQLM"},
    {"weight._data", "Quanto"},
    {"weight._data._data", "Quanto"},
    {"_weight_qdata", "torchao"},
    {"B", "Marlin"},
    {"compressed", "compressed-tensors' sparse bitmask"},
};

static ffk_status refuse(const ffk_stored_tensor *sign, const char *format) {
    return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, sign,
                             "is in the format of %s, which ffk does not read", format);
}

ffk_status ffk_foreign_check(const ffk_checkpoint *checkpoint, const char *module, int bytes) {
    for (size_t i = 0; i < FFK_COUNT(signs); i++) {
        const ffk_stored_tensor *sign =
            ffk_tensor_find(checkpoint, "%.*s.%s", bytes, module, signs[i].tensor);
        if (sign)
            return refuse(sign, signs[i].format);
    }
    /* MLX's float codes have no biases, and its experts are a module beside the one that is sought.
     */
    const ffk_stored_tensor *words = ffk_tensor_find(checkpoint, "%.*s.weight", bytes, module);
    if (words && strcmp(words->dtype.name, "U32") == 0 &&
        ffk_tensor_find(checkpoint, "%.*s.scales", bytes, module))
        return refuse(words, "MLX");
    const char *dot = memrchr(module, '.', (size_t)bytes);
    const ffk_stored_tensor *experts =
        dot && !words ? ffk_tensor_find(checkpoint, "%.*s.switch_mlp.up_proj.weight",
                                        (int)(dot - module), module)
                      : NULL;
    return experts ? refuse(experts, "MLX") : FFK_OK;
}
