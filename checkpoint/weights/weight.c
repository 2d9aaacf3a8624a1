#include "checkpoint/weights/weight.h"

#include "checkpoint/bounds.h"
#include "checkpoint/schemes/foreign.h"
#include "checkpoint/weights/companions.h"
#include "checkpoint/weights/planes.h"

const ffk_stored_tensor *ffk_weight_sibling(const ffk_checkpoint *checkpoint,
                                            const ffk_stored_tensor *tensor, const char *name) {
    return ffk_tensor_find(checkpoint, "%.*s.%s", ffk_tensor_module_bytes(tensor), tensor->name,
                           name);
}

bool ffk_tensor_is_nonzero(const ffk_stored_tensor *entry) {
    for (int64_t i = 0; entry && i < entry->bytes; i++)
        if (entry->data[i] != 0)
            return true;
    return false;
}

/* Whether a config must say what the tensor's values mean. */
static bool holds_codes(const ffk_model_config *config, const ffk_stored_tensor *tensor) {
    const ffk_type type = tensor->dtype.type;
    return !config->gguf && (type == FFK_TYPE_E4M3 || type == FFK_TYPE_I8 || type == FFK_TYPE_I32 ||
                             strcmp(tensor->dtype.name, "U8") == 0);
}

static ffk_status check_type(const ffk_checkpoint *checkpoint, const ffk_stored_tensor *tensor,
                             bool transposed) {
    const ffk_model_config *config = &checkpoint->config;
    const ffk_type_info *type = ffk_type_describe(tensor->dtype.type);
    const int module = ffk_tensor_module_bytes(tensor);
    const bool plain_name = tensor->name[module] == '\0' || ffk_ends_with(tensor->name, ".weight");
    if (type && plain_name && (type->is_float || (type->is_block && !transposed)))
        return FFK_OK;
    FFK_PASS(ffk_foreign_check(checkpoint, tensor->name, module));
    if (transposed)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                 "is %s; transposed weights must be F32, F16 or BF16",
                                 tensor->dtype.name);
    if (holds_codes(config, tensor))
        return FFK_OK;
    if (config->method)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                 "is %s, which ffk does not read under the quant_method \"%s\"",
                                 tensor->dtype.name, config->method);
    return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                             "is %s; weights must be F32, F16, BF16%s %s", tensor->dtype.name,
                             config->gguf ? "," : " or, with scales,",
                             ffk_dtype_list_quantized(config->gguf).text);
}

ffk_status ffk_weight_check_rank(const ffk_stored_tensor *tensor, int32_t rank, int64_t expert) {
    bool fits = tensor->rank == rank;
    for (int32_t i = 0; i < tensor->rank && fits; i++)
        fits = tensor->shape[i] >= 1 && tensor->shape[i] <= FFK_MAX_DIMENSION;
    if (!fits)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor,
                                 "is %s; it must have %d dimensions, each from 1 to 2^30",
                                 ffk_tensor_describe(tensor).text, (int)rank);
    if (expert >= tensor->shape[0])
        return FFK_REFUSE_TENSOR(FFK_ERROR_NOT_FOUND, tensor, "is %s, so it has no expert %" PRId64,
                                 ffk_tensor_describe(tensor).text, expert);
    return FFK_OK;
}

ffk_stored_weight ffk_weight_of_matrix(const ffk_stored_tensor *tensor, int64_t expert,
                                       int64_t rows, int64_t cols) {
    return (ffk_stored_weight){.tensor = tensor,
                               .type = tensor->dtype.type,
                               .stacked = expert != FFK_NOT_STACKED,
                               .expert = expert == FFK_NOT_STACKED ? 0 : expert,
                               .stored_rows = rows,
                               .rows = rows,
                               .stored_cols = cols,
                               .cols = cols,
                               .row_step = 1};
}

/* compressed-tensors fills up the last word of a row, so only this says how long a row is. */
static ffk_status read_stated_shape(const ffk_stored_tensor *stated, ffk_stored_weight *weight) {
    const ffk_stored_tensor *tensor = weight->tensor;
    const size_t size = (size_t)stated->dtype.bits / 8;
    int64_t sizes[2] = {0, 0};
    if ((stated->dtype.type == FFK_TYPE_I32 || stated->dtype.type == FFK_TYPE_I64) &&
        stated->rank == 1 && stated->shape[0] == tensor->rank)
        for (size_t i = 0; i < 2; i++)
            memcpy(&sizes[i], stated->data + ((size_t)tensor->rank - 2 + i) * size, size);
    if (sizes[0] != weight->rows || sizes[1] > weight->cols ||
        sizes[1] <= weight->cols - ffk_codes_per_value(weight))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, stated,
                                 "states [%" PRId64 ", %" PRId64
                                 "], but \"%s\" is %s and holds [%" PRId64 ", %" PRId64 "]",
                                 sizes[0], sizes[1], tensor->name, ffk_tensor_describe(tensor).text,
                                 weight->rows, weight->cols);
    weight->cols = sizes[1];
    return FFK_OK;
}

/* Turns the sizes of the tensor into those of the matrix that its codes make. */
static ffk_status read_codes(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    const ffk_stored_tensor *tensor = weight->tensor;
    FFK_PASS(ffk_scheme_read(&checkpoint->config, tensor, &weight->scheme));
    weight->type = weight->scheme.type;
    const int64_t *shape = tensor->shape + tensor->rank - 2;
    const bool transposed = ffk_planes_are_transposed(weight);
    const int64_t in_rows = ffk_weight_row_multiple(weight);
    weight->rows = shape[transposed] * in_rows;
    weight->cols = shape[!transposed] * (ffk_codes_per_value(weight) / in_rows);
    const ffk_stored_tensor *stated = ffk_weight_sibling(checkpoint, tensor, "weight_shape");
    if (stated && ffk_ends_with(tensor->name, FFK_WEIGHT_PACKED))
        FFK_PASS(read_stated_shape(stated, weight));
    weight->stored_rows = weight->rows;
    weight->stored_cols = weight->cols;
    if (weight->rows > FFK_MAX_DIMENSION || weight->cols > FFK_MAX_DIMENSION ||
        weight->cols % ffk_type_describe(weight->type)->block_values != 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                 "holds [%" PRId64 ", %" PRId64
                                 "]; neither may pass 2^30, and 4-bit "
                                 "codes need an even number of inputs",
                                 weight->rows, weight->cols);
    return FFK_OK;
}

ffk_status ffk_weight_resolve(const ffk_checkpoint *checkpoint, const ffk_stored_tensor *tensor,
                              int64_t expert, bool transposed, ffk_stored_weight *weight) {
    FFK_PASS(check_type(checkpoint, tensor, transposed));
    FFK_PASS(ffk_weight_check_rank(tensor, expert == FFK_NOT_STACKED ? 2 : 3, expert));
    FFK_PASS(ffk_scheme_check_transforms(&checkpoint->config, tensor));
    const int64_t *shape = tensor->shape + tensor->rank - 2;
    *weight = ffk_weight_of_matrix(tensor, expert, shape[transposed], shape[!transposed]);
    weight->layout = transposed ? FFK_LAYOUT_TRANSPOSED : FFK_LAYOUT_PLAIN;
    if (holds_codes(&checkpoint->config, tensor))
        FFK_PASS(read_codes(checkpoint, weight));
    else if (ffk_type_describe(weight->type)->is_block)
        weight->scheme.input = ffk_weight_block_input();
    return ffk_companions_find(checkpoint, weight);
}
