#include "host/checkpoint/weight.h"

#include "host/checkpoint/bounds.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    DEEPSEEK_BLOCK = 128,
    GGML_INPUT_GROUP = 32
};

/* Stacked experts have no ".weight", so there the module is the whole name. */
static int module_bytes(const ffk_entry *tensor) {
    const size_t suffix = ffk_ends_with(tensor->name, ".weight") ? strlen(".weight") : 0;
    return (int)(strlen(tensor->name) - suffix);
}

static const ffk_entry *find_in_module(const ffk_checkpoint *checkpoint, const ffk_entry *tensor,
                                       const char *name) {
    return ffk_entry_find(checkpoint, "%.*s.%s", module_bytes(tensor), tensor->name, name);
}

static int64_t value_count(const ffk_entry *entry) {
    return entry->bytes * 8 / entry->dtype->bits;
}

/* Early compressed-tensors releases saved zero points of 0 for symmetric schemes. */
static bool is_nonzero(const ffk_entry *entry) {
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
    return block_of(weight->cols - 1, weight->scheme.block_cols) + 1;
}

static int64_t touched_grid_rows(const ffk_stored_weight *weight) {
    const int64_t block = weight->scheme.block_rows, first = weight->first_row;
    return block_of(first + weight->rows - 1, block) - block_of(first, block) + 1;
}

/* Trailing dimensions of 1 may be left out: writers differ on [n, 1] and [n], and on [1] and []. */
static bool grid_fits(const ffk_stored_weight *weight) {
    const ffk_entry *tensor = weight->tensor, *scale = weight->scale;
    const int64_t stacked[] = {tensor->shape[0], grid_rows(weight), grid_cols(weight)};
    const int64_t *expected = stacked + (3 - tensor->rank);
    for (int32_t i = 0; i < tensor->rank; i++)
        if ((i < scale->rank ? scale->shape[i] : 1) != expected[i])
            return false;
    return scale->rank <= tensor->rank;
}

/* Where no config gives a block size. A grid of blocks fits many sizes, so only the convention of
 * the scale's name can give one. A scale for the tensor or for each row can mean nothing else. */
static ffk_status choose_unstated_block(ffk_stored_weight *weight) {
    ffk_scheme *scheme = &weight->scheme;
    if (!ffk_ends_with(weight->scale->name, "_scale") &&
        weight->scale->rank == weight->tensor->rank) {
        scheme->block_rows = scheme->block_cols = DEEPSEEK_BLOCK;
        scheme->input.group_size = scheme->input.is_static ? 0 : DEEPSEEK_BLOCK;
        return FFK_OK;
    }
    scheme->block_rows = scheme->block_cols = FFK_WHOLE;
    if (!grid_fits(weight))
        scheme->block_rows = 1;
    if (!grid_fits(weight))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight->scale,
                                 "is %s: not one scale or one for each of %" PRId64
                                 " rows, and no config states a block size",
                                 ffk_entry_describe(weight->scale).text, weight->stored_rows);
    return FFK_OK;
}

static ffk_status check_grid(const ffk_stored_weight *weight) {
    const ffk_entry *scale = weight->scale;
    const int64_t rows = weight->scheme.block_rows, cols = weight->scheme.block_cols;
    if (!ffk_dtype_is_float(scale->dtype) && scale->dtype->type != FFK_TYPE_UE8M0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, scale,
                                 "is %s; scales must be F32, F16, BF16 or F8_E8M0",
                                 scale->dtype->name);
    if (!grid_fits(weight))
        return FFK_REFUSE_TENSOR(
            FFK_ERROR_CORRUPT, scale,
            "is %s, but \"%s\" is %s, whose blocks of %" PRId64 " x %" PRId64
            " need a grid of [%" PRId64 ", %" PRId64 "]",
            ffk_entry_describe(scale).text, weight->tensor->name,
            ffk_entry_describe(weight->tensor).text, rows == FFK_WHOLE ? weight->stored_rows : rows,
            cols == FFK_WHOLE ? weight->cols : cols, grid_rows(weight), grid_cols(weight));
    return FFK_OK;
}

/* ---- Resolving ------------------------------------------------------------------------------- */

static ffk_status find_scale(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    const ffk_entry *tensor = weight->tensor;
    const ffk_entry *found[] = {ffk_entry_find(checkpoint, "%s_scale_inv", tensor->name),
                                ffk_entry_find(checkpoint, "%s_scale", tensor->name),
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
static ffk_status check_companions(const ffk_checkpoint *checkpoint, const ffk_entry *tensor) {
    static const char *const foreign[] = {"weight_g_idx", "weight_scale_2", "weight_global_scale",
                                          "pre_quant_scale", "SCB"};
    const ffk_entry *zero_point = ffk_entry_find(checkpoint, "%s_zero_point", tensor->name);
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
    const ffk_entry *tensor = weight->tensor;
    char module[FFK_MAX_NAME_BYTES + 1];
    (void)snprintf(module, sizeof module, "%.*s", module_bytes(tensor), tensor->name);
    FFK_PASS(ffk_scheme_read(&checkpoint->config, tensor, module, &weight->scheme));
    if (!weight->scale)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor,
                                 "is %s, but its scales (\"%s_scale_inv\" or \"%s_scale\") are "
                                 "missing",
                                 tensor->dtype->name, tensor->name, tensor->name);
    if (weight->scheme.block_rows == 0)
        FFK_PASS(choose_unstated_block(weight));
    return check_grid(weight);
}

static ffk_status check_type(const ffk_config *config, const ffk_entry *tensor, bool transposed) {
    const ffk_type_info *type = ffk_type_describe(tensor->dtype->type);
    if (type && (type->is_float ||
                 (type->is_weight && !transposed && !(config->gguf && type->needs_scales))))
        return FFK_OK;
    const char *others = config->gguf
                             ? ", or Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K or MXFP4"
                             : ", or F8_E4M3 or I8 with scales";
    return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor, "is %s; %s must be F32, F16 or BF16%s",
                             tensor->dtype->name, transposed ? "transposed weights" : "weights",
                             transposed ? "" : others);
}

static ffk_status check_matrix(const ffk_entry *tensor, int64_t expert) {
    const bool stacked = expert != FFK_NOT_STACKED;
    bool fits = tensor->rank == (stacked ? 3 : 2);
    for (int32_t i = 0; i < tensor->rank && fits; i++)
        fits = tensor->shape[i] >= 1 && tensor->shape[i] <= FFK_MAX_DIMENSION;
    if (!fits)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor,
                                 "is %s; it must have %d dimensions, each from 1 to 2^30",
                                 ffk_entry_describe(tensor).text, stacked ? 3 : 2);
    if (stacked && expert >= tensor->shape[0])
        return FFK_REFUSE_TENSOR(FFK_ERROR_NOT_FOUND, tensor, "is %s, so it has no expert %" PRId64,
                                 ffk_entry_describe(tensor).text, expert);
    return FFK_OK;
}

ffk_status ffk_weight_resolve(const ffk_checkpoint *checkpoint, const ffk_entry *tensor,
                              int64_t expert, bool transposed, ffk_stored_weight *weight) {
    FFK_PASS(check_type(&checkpoint->config, tensor, transposed));
    FFK_PASS(check_matrix(tensor, expert));
    FFK_PASS(check_companions(checkpoint, tensor));
    FFK_PASS(ffk_scheme_check_transforms(&checkpoint->config, tensor));
    const int64_t *shape = tensor->shape + tensor->rank - 2;
    *weight = (ffk_stored_weight){.tensor = tensor,
                                  .expert = expert == FFK_NOT_STACKED ? 0 : expert,
                                  .stored_rows = shape[transposed],
                                  .cols = shape[!transposed],
                                  .row_step = 1,
                                  .rows = shape[transposed],
                                  .transposed = transposed};
    FFK_PASS(find_scale(checkpoint, weight));
    if (ffk_type_describe(tensor->dtype->type)->needs_scales)
        return resolve_scales(checkpoint, weight);
    if (tensor->dtype->block_values > 1)
        weight->scheme.input =
            (ffk_input_scheme){.type = FFK_TYPE_I8, .group_size = GGML_INPUT_GROUP};
    if (weight->scale)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                 "is %s, yet has the scales \"%s\"; nothing says whether they were "
                                 "applied",
                                 tensor->dtype->name, weight->scale->name);
    return FFK_OK;
}

int64_t ffk_weight_bytes(const ffk_stored_weight *weight) {
    int64_t bytes = ffk_dtype_bytes(weight->tensor->dtype, weight->rows * weight->cols);
    if (weight->scale)
        bytes += touched_grid_rows(weight) * grid_cols(weight) * (weight->scale->dtype->bits / 8);
    return bytes;
}

/* ---- Binding --------------------------------------------------------------------------------- */

static ffk_status bind_scales(const ffk_stored_weight *weight, ffk_copies *copies,
                              ffk_scales *scales) {
    const int64_t block_rows = weight->scheme.block_rows, cols = grid_cols(weight);
    const int64_t first =
        weight->expert * grid_rows(weight) + block_of(weight->first_row, block_rows);
    *scales =
        (ffk_scales){FFK_SIZED(ffk_scales),
                     .type = weight->scale->dtype->type,
                     .rows = touched_grid_rows(weight),
                     .cols = cols,
                     .block_rows = block_rows,
                     .block_cols = weight->scheme.block_cols,
                     .row_stride = cols,
                     .col_stride = 1,
                     .row_offset = block_rows == FFK_WHOLE ? 0 : weight->first_row % block_rows};
    return ffk_entry_values(weight->scale, first * cols, scales->rows * cols, 1, copies,
                            &scales->data);
}

ffk_status ffk_weight_bind(const ffk_stored_weight *weight, ffk_copies *copies,
                           ffk_bound_weight *bound) {
    const int64_t skipped_rows = weight->expert * weight->stored_rows;
    const int64_t first =
        skipped_rows * weight->cols + weight->first_row * (weight->transposed ? 1 : weight->cols);
    ffk_weights *weights = &bound->weights;
    *weights = (ffk_weights){FFK_SIZED(ffk_weights),
                             .memory = FFK_MEMORY_HOST,
                             .type = weight->tensor->dtype->type,
                             .rows = weight->rows,
                             .cols = weight->cols,
                             .row_stride = weight->transposed ? weight->rows : weight->cols,
                             .scales = weight->scale ? &bound->scales : NULL,
                             .bias = weight->bias ? &bound->bias : NULL,
                             .transposed = weight->transposed};
    FFK_PASS(ffk_entry_values(weight->tensor, first, weight->rows * weight->cols, weight->row_step,
                              copies, &weights->data));
    if (weight->scale)
        FFK_PASS(bind_scales(weight, copies, &bound->scales));
    if (weight->bias)
        FFK_PASS(ffk_entry_row(weight->bias, skipped_rows + weight->first_row, weight->rows,
                               weight->row_step, copies, &bound->bias));
    return FFK_OK;
}

static ffk_status read_input_scale(const ffk_checkpoint *checkpoint, const ffk_entry *tensor,
                                   float *value) {
    const ffk_entry *scale = find_in_module(checkpoint, tensor, "input_scale");
    if (!scale)
        scale = find_in_module(checkpoint, tensor, "activation_scale");
    if (!scale)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor,
                                 "has static input scaling, but \"%.*s.input_scale\" is missing",
                                 module_bytes(tensor), tensor->name);
    if (!ffk_dtype_is_float(scale->dtype) || value_count(scale) != 1)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, scale, "is %s; it must be a single float",
                                 ffk_entry_describe(scale).text);
    *value = ffk_dtype_read_float(scale->dtype, scale->data);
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

ffk_status ffk_checkpoint_get_weights(const ffk_checkpoint *checkpoint, const char *name,
                                      ffk_weights *weights, ffk_scales *scales) {
    FFK_NEED(checkpoint);
    FFK_NEED(name);
    FFK_PASS(ffk_check_struct_size(FFK_SIZED_TYPE(ffk_weights), weights, "weights"));
    const ffk_entry *tensor = NULL;
    ffk_stored_weight weight;
    ffk_bound_weight bound;
    FFK_PASS(ffk_entry_require(checkpoint, &tensor, "%s", name));
    FFK_PASS(ffk_weight_resolve(checkpoint, tensor, FFK_NOT_STACKED, false, &weight));
    FFK_PASS(ffk_weight_bind(&weight, NULL, &bound));
    if (weight.scale) {
        FFK_PASS(ffk_return_struct(FFK_SIZED_TYPE(ffk_scales), &bound.scales, "scales", scales));
        bound.weights.scales = scales;
    }
    return ffk_return_struct(FFK_SIZED_TYPE(ffk_weights), &bound.weights, "weights", weights);
}
