/* Structs that start with their size, from callers built against any version of the header. */
#ifndef FFK_HOST_API_SIZED_H
#define FFK_HOST_API_SIZED_H

#include "core/error.h"

#include <string.h>

/* The size that `type` had when `field` was its last. */
#define FFK_SIZE_UP_TO(type, field)                                                                \
    ((offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)) + _Alignof(type) - 1) /       \
     _Alignof(type) * _Alignof(type))

/* The first version of each struct. These lines stay as they are when a struct grows. */
enum {
    ffk_allocator_first_size = FFK_SIZE_UP_TO(ffk_allocator, release),
    ffk_args_first_size = FFK_SIZE_UP_TO(ffk_args, expert_counts),
    ffk_context_desc_first_size = FFK_SIZE_UP_TO(ffk_context_desc, isa_limit),
    ffk_context_info_first_size = FFK_SIZE_UP_TO(ffk_context_info, cache_bytes),
    ffk_ffn_desc_first_size = FFK_SIZE_UP_TO(ffk_ffn_desc, options),
    ffk_int8_gemv_args_first_size = FFK_SIZE_UP_TO(ffk_int8_gemv_args, workspace_bytes),
    ffk_linear_desc_first_size = FFK_SIZE_UP_TO(ffk_linear_desc, top_k),
    ffk_moe_desc_first_size = FFK_SIZE_UP_TO(ffk_moe_desc, first_expert),
    ffk_op_info_first_size = FFK_SIZE_UP_TO(ffk_op_info, shared_intermediate),
    ffk_op_options_first_size = FFK_SIZE_UP_TO(ffk_op_options, batch_invariant),
    ffk_plan_info_first_size = FFK_SIZE_UP_TO(ffk_plan_info, tuned),
    ffk_quantization_first_size = FFK_SIZE_UP_TO(ffk_quantization, smoothing),
    ffk_rms_norm_first_size = FFK_SIZE_UP_TO(ffk_rms_norm, weight_offset),
    ffk_routing_first_size = FFK_SIZE_UP_TO(ffk_routing, bias),
    ffk_scales_first_size = FFK_SIZE_UP_TO(ffk_scales, expert_data),
    ffk_tune_result_first_size = FFK_SIZE_UP_TO(ffk_tune_result, kernels),
    ffk_tuning_counts_first_size = FFK_SIZE_UP_TO(ffk_tuning_counts, damaged),
    ffk_view_first_size = FFK_SIZE_UP_TO(ffk_view, scales),
    ffk_weights_first_size = FFK_SIZE_UP_TO(ffk_weights, expert_data),
    ffk_zero_points_first_size = FFK_SIZE_UP_TO(ffk_zero_points, row_offset)
};

typedef struct ffk_sized_type {
    const char *name;
    size_t first_size, size;
} ffk_sized_type;

#define FFK_SIZED_TYPE(type) ((ffk_sized_type){#type, type##_first_size, sizeof(type)})

/* Sets `size` to that of the caller's struct, if some version has it. */
ffk_status ffk_sized_size(ffk_sized_type type, const void *given, const char *name, size_t *size);

ffk_status ffk_sized_convert(ffk_sized_type type, const void *given, const char *name, void *copy);

/* Copies the caller's struct, which must not be NULL. Fields that it lacks become zero, and fields
 * that this version lacks must be zero. */
static inline ffk_status ffk_sized_read(ffk_sized_type type, const void *given, const char *name,
                                        void *copy) {
    if (!given || *(const size_t *)given != type.size)
        return ffk_sized_convert(type, given, name, copy);
    memcpy(copy, given, type.size);
    return FFK_OK;
}

/* Fills the caller's struct up to its size, which it keeps, with zeros past the end of `value`. */
ffk_status ffk_sized_write(ffk_sized_type type, const void *value, const char *name, void *given);

#endif
