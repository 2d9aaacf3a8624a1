/* Checks the caller's views, weights and scales, and turns them into the matrices of steps. */
#ifndef FFK_HOST_API_VIEW_H
#define FFK_HOST_API_VIEW_H

#include "core/matrix.h"
#include "host/api/context.h"

/* How the data of an argument is going to be used. */
typedef struct ffk_access {
    bool pageable; /* FFK_MEMORY_HOST will do. */
    bool packed;   /* FFK_LAYOUT_PACKED will do. */
    bool on_cpu;   /* Every kind of memory is the host's. */
    bool unread;   /* Data pointers may be NULL. */
} ffk_access;

/* For data that the device's kernels read or write where it is. */
static inline ffk_access ffk_access_in_place(const ffk_context *context) {
    return (ffk_access){.pageable = !context->facts.gpu,
                        .packed = context->facts.gpu,
                        .on_cpu = !context->facts.gpu};
}

/* The types that an argument may have. */
typedef enum ffk_type_set {
    FFK_TYPES_FLOAT,
    FFK_TYPES_CODES,
    FFK_TYPES_FLOAT_OR_CODES,
    FFK_TYPES_FLOAT_OR_I32,
    FFK_TYPES_I8,
    FFK_TYPES_INDICES,
    FFK_TYPES_SCALES,
    FFK_TYPES_FP4_SCALES,
    FFK_TYPES_F32,
    FFK_TYPES_I32,
    FFK_TYPES_WEIGHTS
} ffk_type_set;

/* Refuses a type outside the set, under the name "type". */
ffk_status ffk_check_type(ffk_type type, ffk_type_set set);

ffk_status ffk_check_range(int64_t value, const char *name, int64_t least, int64_t most);

/* Refuses data that is misaligned, or NULL, under the name "data". */
ffk_status ffk_check_data(const void *data, const ffk_type_info *type, bool may_be_null);

/* Refuses `count` steps of `stride` values that are negative, cut a block or fit no memory. */
ffk_status ffk_check_stride(int64_t count, int64_t stride, const char *name,
                            const ffk_type_info *type);

/* Refuses the two fields that say where experts are, if either is set. */
ffk_status ffk_refuse_experts(int64_t stride, const void *const *data);

ffk_status ffk_read_view(const ffk_view *given, const char *name, ffk_type_set types,
                         ffk_access access, ffk_matrix *matrix);

/* A view of [1, length] of a float type. */
ffk_status ffk_read_vector(const ffk_view *given, const char *name, int64_t length,
                           ffk_access access, ffk_vector *vector);

/* One matrix, without experts. `weights` gets the caller's struct, whose bias is still unchecked.
 * `matrix` is always [outputs, inputs]; if the weights are transposed, its row_bytes leads from one
 * input to the next. */
ffk_status ffk_read_weights(const ffk_weights *given, const char *name, ffk_access access,
                            ffk_weights *weights, ffk_matrix *matrix);

/* The same for the first of `experts` matrices, whose views have a row for each. */
ffk_status ffk_read_first_weights(const ffk_weights *given, const char *name, int32_t experts,
                                  ffk_access access, ffk_weights *weights, ffk_matrix *matrix);

/* Refuses weights, or a device, that have no packed layout. */
ffk_status ffk_check_packable(const ffk_matrix *matrix, ffk_access access);

/* Kernels that read weights in place cannot take them transposed. */
ffk_status ffk_refuse_transposed(const ffk_weights *weights, const char *name);

/* ffk_read_weights() for such kernels. */
ffk_status ffk_read_weights_in_place(const ffk_weights *given, const char *name, ffk_access access,
                                     ffk_weights *weights, ffk_matrix *matrix);

ffk_status ffk_check_shape(const ffk_matrix *matrix, const char *name, int64_t rows, int64_t cols);

/* The shape of the grid of scales of a matrix that has them. */
static inline int64_t ffk_scale_rows(const ffk_matrix *matrix) {
    return ffk_ceil_div(matrix->rows + matrix->scales.row_offset, matrix->scales.block_rows);
}
static inline int64_t ffk_scale_cols(const ffk_matrix *matrix) {
    if (matrix->extras.groups > 0)
        return matrix->extras.groups;
    return ffk_ceil_div(matrix->cols + matrix->scales.col_offset, matrix->scales.block_cols);
}

/* The bytes of that grid without gaps, or 0 if there are no scales. */
static inline int64_t ffk_scale_bytes(const ffk_matrix *matrix) {
    if (matrix->scales.type == FFK_TYPE_NONE)
        return 0;
    return ffk_bytes_of(matrix->scales.type, ffk_scale_rows(matrix) * ffk_scale_cols(matrix));
}

#endif
