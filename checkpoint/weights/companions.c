#include "checkpoint/weights/companions.h"

#include "checkpoint/bounds.h"
#include "checkpoint/weights/planes.h"

#include <stdio.h>

enum {
    DEEPSEEK_BLOCK = 128
};

/* ---- Names ----------------------------------------------------------------------------------- */

typedef struct companion_name {
    char text[FFK_MAX_NAME_BYTES + 32];
} companion_name;

/* Beside a qweight it is the module's `beside_qweight`. Elsewhere `suffix` follows the name that
 * the weight would have if it were not packed. */
static companion_name name_of(const ffk_stored_tensor *tensor, const char *suffix,
                              const char *beside_qweight) {
    const int module = ffk_tensor_module_bytes(tensor);
    const bool qweight = beside_qweight && ffk_ends_with(tensor->name, FFK_QWEIGHT);
    const char *between = qweight ? "." : tensor->name[module] ? ".weight" : "";
    companion_name name;
    (void)snprintf(name.text, sizeof name.text, "%.*s%s%s", module, tensor->name, between,
                   qweight ? beside_qweight : suffix);
    return name;
}

static const ffk_stored_tensor *find(const ffk_checkpoint *checkpoint, companion_name name) {
    return ffk_tensor_find(checkpoint, "%s", name.text);
}

static ffk_status require(const ffk_checkpoint *checkpoint, const ffk_stored_tensor *tensor,
                          const char *what, companion_name name, const ffk_stored_tensor **found) {
    *found = find(checkpoint, name);
    if (!*found)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor, "needs %s, but \"%s\" is missing", what,
                                 name.text);
    return FFK_OK;
}

/* ---- Grids ----------------------------------------------------------------------------------- */

/* Trailing dimensions of 1 may be left out: writers differ on [n, 1] and [n], and on [1] and [].
 * ModelOpt gives a grid of blocks a dimension of 1 after each of its own. */
static bool grid_fits(const ffk_stored_weight *weight, ffk_plane plane) {
    const ffk_stored_tensor *tensor = weight->tensor, *grid = ffk_plane_tensor(weight, plane);
    int64_t stacked[3] = {tensor->shape[0]};
    ffk_plane_shape(weight, plane, stacked + 1);
    if (tensor->rank == 2 && grid->rank == 4)
        return memcmp(grid->shape, (int64_t[]){stacked[1], 1, stacked[2], 1}, sizeof(int64_t[4])) ==
               0;
    const int64_t *expected = stacked + (3 - tensor->rank);
    for (int32_t i = 0; i < tensor->rank; i++)
        if ((i < grid->rank ? grid->shape[i] : 1) != expected[i])
            return false;
    return grid->rank <= tensor->rank;
}

static ffk_status check_grid(const ffk_stored_weight *weight, ffk_plane plane) {
    const ffk_stored_tensor *grid = ffk_plane_tensor(weight, plane);
    const int64_t rows = weight->scheme.block_rows, cols = weight->scheme.block_cols;
    int64_t shape[2];
    ffk_plane_shape(weight, plane, shape);
    if (!grid_fits(weight, plane))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, grid,
                                 "is %s, but \"%s\" is %s, whose blocks of %" PRId64 " x %" PRId64
                                 " need a grid of [%" PRId64 ", %" PRId64 "]",
                                 ffk_tensor_describe(grid).text, weight->tensor->name,
                                 ffk_tensor_describe(weight->tensor).text,
                                 rows == FFK_WHOLE ? weight->stored_rows : rows,
                                 cols == FFK_WHOLE ? weight->cols : cols, shape[0], shape[1]);
    return FFK_OK;
}

/* ---- Scales ---------------------------------------------------------------------------------- */

static bool take_blocks(ffk_stored_weight *weight, int64_t rows, int64_t cols) {
    weight->scheme.block_rows = rows;
    weight->scheme.block_cols = cols;
    return grid_fits(weight, FFK_PLANE_SCALES);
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

static ffk_status find_scale(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    const ffk_stored_tensor *tensor = weight->tensor;
    const ffk_stored_tensor *found[] = {find(checkpoint, name_of(tensor, "_scale_inv", NULL)),
                                        find(checkpoint, name_of(tensor, "_scale", "scales")),
                                        ffk_weight_sibling(checkpoint, tensor, "scale")};
    for (size_t i = 0; i < sizeof found / sizeof found[0]; i++) {
        if (found[i] && weight->scale)
            return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor, "has two scales, \"%s\" and \"%s\"",
                                     weight->scale->name, found[i]->name);
        if (found[i])
            weight->scale = found[i];
    }
    return FFK_OK;
}

/* Bytes beside float codes are exponents, from writers whose PyTorch had no type for them. */
ffk_type ffk_weight_scale_type(const ffk_stored_weight *weight) {
    const ffk_dtype *dtype = &weight->scale->dtype;
    const bool floats = ffk_type_describe(weight->type)->code == FFK_CODE_FLOAT;
    return floats && strcmp(dtype->name, "U8") == 0 ? FFK_TYPE_UE8M0 : dtype->type;
}

static ffk_status check_scales(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    const ffk_stored_tensor *tensor = weight->tensor, *scale = weight->scale;
    if (!scale && weight->type == FFK_TYPE_E4M3)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, tensor,
                                 "needs scales, but \"%s_scale_inv\" or \"%s_scale\" is missing",
                                 tensor->name, tensor->name);
    if (!scale)
        return require(checkpoint, tensor, "scales", name_of(tensor, "_scale", "scales"), &scale);
    if (weight->scheme.block_rows == 0)
        FFK_PASS(choose_unstated_block(weight));
    const ffk_type type = ffk_weight_scale_type(weight), only = weight->scheme.scale_type;
    if (only ? type != only : !ffk_dtype_is_float(&scale->dtype) && type != FFK_TYPE_UE8M0)
        return FFK_REFUSE_TENSOR(
            FFK_ERROR_UNSUPPORTED, scale, "is %s; these scales must be %s", scale->dtype.name,
            only ? ffk_type_describe(only)->safetensors_name : "F32, F16, BF16 or F8_E8M0");
    return check_grid(weight, FFK_PLANE_SCALES);
}

/* ---- The others ------------------------------------------------------------------------------ */

static ffk_status check_global(const ffk_stored_weight *weight) {
    const ffk_stored_tensor *global = weight->global;
    const int64_t count =
        ffk_dtype_is_float(&global->dtype) ? global->bytes * 8 / global->dtype.bits : 0;
    if (count != 1 && !(weight->stacked && count == weight->tensor->shape[0]))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, global, "is %s; it must be a single float%s",
                                 ffk_tensor_describe(global).text,
                                 weight->stacked ? ", or one for each expert" : "");
    return FFK_OK;
}

static ffk_status find_global(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    const char *suffix = weight->scheme.global == FFK_GLOBAL_DIVIDES ? "_global_scale" : "_scale_2";
    FFK_PASS(require(checkpoint, weight->tensor, "a global scale",
                     name_of(weight->tensor, suffix, NULL), &weight->global));
    return check_global(weight);
}

static ffk_status find_zeros(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    FFK_PASS(require(checkpoint, weight->tensor, "zero points",
                     name_of(weight->tensor, "_zero_point", "qzeros"), &weight->zeros));
    if (weight->zeros->dtype.type != FFK_TYPE_I32)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, weight->zeros,
                                 "is %s; zero points must be packed in I32",
                                 weight->zeros->dtype.name);
    return check_grid(weight, FFK_PLANE_ZEROS);
}

static ffk_status find_index(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    const ffk_stored_tensor *tensor = weight->tensor;
    const companion_name name = name_of(tensor, "_g_idx", "g_idx");
    if (!weight->scheme.needs_index && !find(checkpoint, name))
        return FFK_OK;
    FFK_PASS(require(checkpoint, tensor, "the group of each input", name, &weight->index));
    const ffk_stored_tensor *index = weight->index;
    if (index->dtype.type != FFK_TYPE_I32 || index->rank != tensor->rank - 1 ||
        index->shape[index->rank - 1] != weight->stored_cols ||
        (weight->stacked && index->shape[0] != tensor->shape[0]))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, index,
                                 "is %s, but \"%s\" needs an I32 for each of %" PRId64 " inputs",
                                 ffk_tensor_describe(index).text, tensor->name,
                                 weight->stored_cols);
    return FFK_OK;
}

static ffk_status refuse_others(const ffk_checkpoint *checkpoint, const ffk_stored_weight *weight) {
    static const char *const meaningful[] = {"weight_g_idx", "weight_scale_2",
                                             "weight_global_scale", "pre_quant_scale"};
    const ffk_stored_tensor *tensor = weight->tensor;
    const ffk_stored_tensor *zeros[] = {find(checkpoint, name_of(tensor, "_zero_point", NULL)),
                                        ffk_weight_sibling(checkpoint, tensor, "zero_point")};
    for (size_t i = 0; i < FFK_COUNT(zeros); i++)
        if (zeros[i] != weight->zeros && ffk_tensor_is_nonzero(zeros[i]))
            return FFK_REFUSE_TENSOR(
                FFK_ERROR_UNSUPPORTED, tensor,
                "is asymmetric, which ffk does not read in this scheme: \"%s\" is not all zeros",
                zeros[i]->name);
    for (size_t i = 0; i < FFK_COUNT(meaningful); i++) {
        const ffk_stored_tensor *other = ffk_weight_sibling(checkpoint, tensor, meaningful[i]);
        if (other && other != weight->index && other != weight->global)
            return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                     "comes with \"%s\", of a scheme that ffk does not read",
                                     meaningful[i]);
    }
    return FFK_OK;
}

/* For a type that needs none. In GGUF, one beside blocks multiplies the whole matrix. */
static ffk_status take_spare_scale(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    const ffk_stored_tensor *scale = weight->scale;
    if (checkpoint->config.gguf && ffk_type_describe(weight->type)->is_float)
        return FFK_REFUSE_TENSOR(
            FFK_ERROR_UNSUPPORTED, weight->tensor,
            "is %s and has the factors \"%s\", which ffk applies only to a quantised matrix",
            weight->tensor->dtype.name, scale->name);
    if (!ffk_type_describe(weight->type)->is_block || !ffk_ends_with(scale->name, ".scale"))
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, weight->tensor,
                                 "is %s, yet has the scales \"%s\"; nothing says whether they were "
                                 "applied",
                                 weight->tensor->dtype.name, scale->name);
    weight->scale = NULL;
    weight->global = scale;
    weight->scheme.global = FFK_GLOBAL_MULTIPLIES;
    return check_global(weight);
}

ffk_status ffk_companions_find(const ffk_checkpoint *checkpoint, ffk_stored_weight *weight) {
    const ffk_scheme *scheme = &weight->scheme;
    if (scheme->global != FFK_GLOBAL_NONE)
        FFK_PASS(find_global(checkpoint, weight));
    if (weight->type == FFK_TYPE_U4 || weight->type == FFK_TYPE_U8)
        FFK_PASS(find_index(checkpoint, weight));
    FFK_PASS(find_scale(checkpoint, weight));
    if (ffk_type_describe(weight->type)->needs_scales)
        FFK_PASS(check_scales(checkpoint, weight));
    else if (weight->scale)
        FFK_PASS(take_spare_scale(checkpoint, weight));
    if (scheme->has_zeros)
        FFK_PASS(find_zeros(checkpoint, weight));
    return refuse_others(checkpoint, weight);
}
