/* How a weight's input is rounded. */
#include "checkpoint/weights/weight.h"

#include <math.h>

enum {
    GGML_INPUT_GROUP = 32
};

ffk_input_scheme ffk_weight_block_input(void) {
    return (ffk_input_scheme){.type = FFK_TYPE_I8, .group_size = GGML_INPUT_GROUP};
}

static ffk_status read_input_scale(const ffk_checkpoint *checkpoint,
                                   const ffk_stored_tensor *tensor, float *value) {
    const ffk_stored_tensor *scale = ffk_weight_sibling(checkpoint, tensor, "input_scale");
    if (!scale)
        scale = ffk_weight_sibling(checkpoint, tensor, "activation_scale");
    if (!scale)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor,
                                 "has static input scaling, but \"%.*s.input_scale\" is missing",
                                 ffk_tensor_module_bytes(tensor), tensor->name);
    if (!ffk_dtype_is_float(&scale->dtype) || scale->bytes * 8 != scale->dtype.bits)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, scale, "is %s; it must be a single float",
                                 ffk_tensor_describe(scale).text);
    *value = ffk_dtype_read_float(&scale->dtype, scale->data);
    if (!(*value > 0 && isfinite(*value)))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, scale, "is %g; it must be positive and finite",
                                 (double)*value);
    return FFK_OK;
}

ffk_status ffk_weight_input(const ffk_checkpoint *checkpoint, const ffk_stored_weight *weight,
                            ffk_quantization *quantization) {
    const ffk_input_scheme *input = &weight->scheme.input;
    const char *obstacle = input->obstacle;
    if (ffk_tensor_is_nonzero(ffk_weight_sibling(checkpoint, weight->tensor, "input_zero_point")))
        obstacle = "asymmetric input activations";
    if (obstacle)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, weight->tensor,
                                 "has %s, which ffk lacks; load it without quantising activations",
                                 obstacle);
    *quantization = (ffk_quantization){FFK_SIZED(ffk_quantization), .type = input->type,
                                       .group_size = input->group_size};
    if (!input->is_static)
        return FFK_OK;
    return read_input_scale(checkpoint, weight->tensor, &quantization->static_scale);
}
