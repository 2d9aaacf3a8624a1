#include "checkpoint/weights/weight.h"

#include "checkpoint/bounds.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    DEEPSEEK_BLOCK = 128,
    GGML_INPUT_GROUP = 32
};

static const ffk_stored_tensor *find_in_module(const ffk_checkpoint *checkpoint,
                                               const ffk_stored_tensor *tensor, const char *name) {
    return ffk_tensor_find(checkpoint, "%.*s.%s", ffk_tensor_module_bytes(tensor), tensor->name,
                           name);
}

static int64_t value_count(const ffk_stored_tensor *entry) {
    return entry->bytes * 8 / entry->dtype.bits;
}

/* Early compressed-tensors releases saved zero points of 0 for symmetric schemes. */
static bool is_nonzero(const ffk_stored_tensor *entry) {
    for (int64_t i = 0; entry && i < entry->bytes; i++)
        if (entry->data[i] != 0)
            return true;
    return false;
}

/* ---- Scale grids ----------------------------------------------------------------------------- */

/* Which block a row or a column is in. */
static int64_t block_of(int64_t index, int64_t block) {
    return block == FFK_WHOLE ? 0 : index / block;
}

static int64_t grid_rows(const ffk_stored_weight *weight) {
    return block_of(weight->stored_rows - 1, weight->scheme.block_rows) + 1;
}

static int64_t grid_cols(const ffk_stored_weight *weight) {
    return block_of(weight->stored_cols - 1, weight->scheme.block_cols) + 1;
}

bool ffk_weight_has_grid(const ffk_stored_weight *weight) {
    return weight->scale && weight->layout == FFK_LAYOUT_PLAIN;
}

ffk_piece ffk_weight_grid(const ffk_stored_weight *weight) {
    const int64_t height = weight->scheme.block_rows, width = weight->scheme.block_cols;
    const int64_t row = block_of(weight->first_row, height);
    const int64_t col = block_of(weight->first_col, width);
    return (ffk_piece){.first =
                           (weight->expert * grid_rows(weight) + row) * grid_cols(weight) + col,
                       .rows = block_of(weight->first_row + weight->rows - 1, height) - row + 1,
                       .cols = block_of(weight->first_col + weight->cols - 1, width) - col + 1,
                       .row_stride = grid_cols(weight),
                       .step = 1};
}

/* Trailing dimensions of 1 may be left out: writers differ on [n, 1] and [n], and on [1] and []. */
static bool grid_fits(const ffk_stored_weight *weight) {
    const ffk_stored_tensor *tensor = weight->tensor, *scale = weight->scale;
    const int64_t stacked[] = {tensor->shape[0], grid_rows(weight), grid_cols(weight)};
    const int64_t *expected = stacked + (3 - tensor->rank);
    for (int32_t i = 0; i < tensor->rank; i++)
        if ((i < scale->rank ? scale->shape[i] : 1) != expected[i])
            return false;
    return scale->rank <= tensor->rank;
}

static bool take_blocks(ffk_stored_weight *weight, int64_t rows, int64_t cols) {
    weight->scheme.block_rows = rows;
    weight->scheme.block_cols = cols;
    return grid_fits(weight);
}

/* transformers keeps one scale for each matrix, and so two for its stacked gate and up. */
static bool take_whole_matrices(ffk_stored_weight *weight) {
    return take_blocks(weight, FFK_WHOLE, FFK_WHOLE) ||
           (ffk_ends_with(weight->tensor->name, ".gate_up_proj") && weight->stored_rows % 2 == 0 &&
            take_blocks(weight, weight->stored_rows / 2, FFK_WHOLE));
}

/* Where no config gives a block size. A grid of blocks fits many sizes, so only the convention of
 * the scale's name can give one. A scale for the tensor or for each row can mean nothing else. */
static ffk_status choose_unstated_block(ffk_stored_weight *weight) {
    ffk_scheme *scheme = &weight->scheme;
    if (!ffk_ends_with(weight->scale->name, "_scale") &&
        weight->scale->rank == weight->tensor->rank) {
        if (!take_blocks(weight, DEEPSEEK_BLOCK, DEEPSEEK_BLOCK) && take_whole_matrices(weight))
            return FFK_OK;
        scheme->block_rows = scheme->block_cols = DEEPSEEK_BLOCK;
        scheme->input.group_size = scheme->input.is_static ? 0 : DEEPSEEK_BLOCK;
        return FFK_OK;
    }
    if (!take_blocks(weight, FFK_WHOLE, FFK_WHOLE) && !take_blocks(weight, 1, FFK_WHOLE))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight->scale,
                                 "is %s: not one scale or one for each of %" PRId64
                                 " rows, and no config states a block size",
                                 ffk_tensor_describe(weight->scale).text, weight->stored_rows);
    return FFK_OK;
}

static ffk_status check_grid(const ffk_stored_weight *weight) {
    const ffk_stored_tensor *scale = weight->scale;
    const int64_t rows = weight->scheme.block_rows, cols = weight->scheme.block_cols;
    if (!ffk_dtype_is_float(&scale->dtype) && scale->dtype.type != FFK_TYPE_UE8M0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, scale,
                                 "is %s; scales must be F32, F16, BF16 or F8_E8M0",
                                 scale->dtype.name);
    if (!grid_fits(weight))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, scale,
                                 "is %s, but \"%s\" is %s, whose blocks of %" PRId64 " x %" PRId64
                                 " need a grid of [%" PRId64 ", %" PRId64 "]",
                                 ffk_tensor_describe(scale).text, weight->tensor->name,
                                 ffk_tensor_describe(weight->tensor).text,
                                 rows == FFK_WHOLE ? weight->stored_rows : rows,
                                 cols == FFK_WHOLE ? weight->cols : cols, grid_rows(weight),
                                 grid_cols(weight));
    return FFK_OK;
}

/* ---- Resolving ------------------------------------------------------------------------------- */

static ffk_status find_scale(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    const ffk_stored_tensor *tensor = weight->tensor;
    const ffk_stored_tensor *found[] = {ffk_tensor_find(checkpoint, "%s_scale_inv", tensor->name),
                                        ffk_tensor_find(checkpoint, "%s_scale", tensor->name),
                                        find_in_module(checkpoint, tensor, "scale")};
    for (size_t i = 0; i < sizeof found / sizeof found[0]; i++) {
        if (found[i] && weight->scale)
            return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor, "has two scales, \"%s\" and \"%s\"",
                                     weight->scale->name, found[i]->name);
        if (found[i])
            weight->scale = found[i];
    }
    return FFK_OK;
}

/* Tensors that change what the codes mean, whatever the config says or omits. */
static ffk_status check_companions(const ffk_checkpoint *checkpoint,
                                   const ffk_stored_tensor *tensor) {
    static const char *const foreign[] = {"weight_g_idx", "weight_scale_2", "weight_global_scale",
                                          "pre_quant_scale", "SCB"};
    const ffk_stored_tensor *zero_point =
        ffk_tensor_find(checkpoint, "%s_zero_point", tensor->name);
    if (is_nonzero(zero_point))
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                 "is asymmetric, which ffk does not read: \"%s\" is not all zeros",
                                 zero_point->name);
    for (size_t i = 0; i < sizeof foreign / sizeof *foreign; i++)
        if (find_in_module(checkpoint, tensor, foreign[i]))
            return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                     "comes with \"%s\", of a scheme that ffk does not read",
                                     foreign[i]);
    return FFK_OK;
}

static ffk_status resolve_scales(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    const ffk_stored_tensor *tensor = weight->tensor;
    char module[FFK_MAX_NAME_BYTES + 1];
    (void)snprintf(module, sizeof module, "%.*s", ffk_tensor_module_bytes(tensor), tensor->name);
    FFK_PASS(ffk_scheme_read(&checkpoint->config, tensor, module, &weight->scheme));
    if (!weight->scale)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor,
                                 "is %s, but its scales (\"%s_scale_inv\" or \"%s_scale\") are "
                                 "missing",
                                 tensor->dtype.name, tensor->name, tensor->name);
    if (weight->scheme.block_rows == 0)
        FFK_PASS(choose_unstated_block(weight));
    return check_grid(weight);
}

static ffk_status check_type(const ffk_model_config *config, const ffk_stored_tensor *tensor,
                             bool transposed) {
    const ffk_type_info *type = ffk_type_describe(tensor->dtype.type);
    if (type && (type->is_float ||
                 (type->is_weight && !transposed && !(config->gguf && type->needs_scales))))
        return FFK_OK;
    if (transposed)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                 "is %s; transposed weights must be F32, F16 or BF16",
                                 tensor->dtype.name);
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

ffk_input_scheme ffk_weight_block_input(void) {
    return (ffk_input_scheme){.type = FFK_TYPE_I8, .group_size = GGML_INPUT_GROUP};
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

ffk_status ffk_weight_resolve(const ffk_checkpoint *checkpoint, const ffk_stored_tensor *tensor,
                              int64_t expert, bool transposed, ffk_stored_weight *weight) {
    FFK_PASS(check_type(&checkpoint->config, tensor, transposed));
    FFK_PASS(ffk_weight_check_rank(tensor, expert == FFK_NOT_STACKED ? 2 : 3, expert));
    FFK_PASS(check_companions(checkpoint, tensor));
    FFK_PASS(ffk_scheme_check_transforms(&checkpoint->config, tensor));
    const int64_t *shape = tensor->shape + tensor->rank - 2;
    *weight = ffk_weight_of_matrix(tensor, expert, shape[transposed], shape[!transposed]);
    weight->layout = transposed ? FFK_LAYOUT_TRANSPOSED : FFK_LAYOUT_PLAIN;
    FFK_PASS(find_scale(checkpoint, weight));
    if (ffk_type_describe(tensor->dtype.type)->needs_scales)
        return resolve_scales(checkpoint, weight);
    if (ffk_type_describe(weight->type)->is_block)
        weight->scheme.input = ffk_weight_block_input();
    if (weight->scale)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                 "is %s, yet has the scales \"%s\"; nothing says whether they were "
                                 "applied",
                                 tensor->dtype.name, weight->scale->name);
    return FFK_OK;
}

int64_t ffk_weight_bytes(const ffk_stored_weight *weight) {
    const ffk_type_info *type = ffk_type_describe(weight->type);
    const int64_t bytes = weight->rows * (weight->cols / type->block_values) * type->block_bytes;
    if (!ffk_weight_has_grid(weight))
        return bytes;
    const ffk_piece grid = ffk_weight_grid(weight);
    return bytes + ffk_dtype_bytes(&weight->scale->dtype, grid.rows * grid.cols);
}

/* ---- Rounding of the input ------------------------------------------------------------------- */

static ffk_status read_input_scale(const ffk_checkpoint *checkpoint,
                                   const ffk_stored_tensor *tensor, float *value) {
    const ffk_stored_tensor *scale = find_in_module(checkpoint, tensor, "input_scale");
    if (!scale)
        scale = find_in_module(checkpoint, tensor, "activation_scale");
    if (!scale)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor,
                                 "has static input scaling, but \"%.*s.input_scale\" is missing",
                                 ffk_tensor_module_bytes(tensor), tensor->name);
    if (!ffk_dtype_is_float(&scale->dtype) || value_count(scale) != 1)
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
    if (is_nonzero(find_in_module(checkpoint, weight->tensor, "input_zero_point")))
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
