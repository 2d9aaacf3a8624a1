/* Checks the weights of experts, and finds where each expert's are. */
#ifndef FFK_HOST_WEIGHTS_BANK_H
#define FFK_HOST_WEIGHTS_BANK_H

#include "host/api/view.h"

/* As the caller gives them: a stride in bytes, or else an array of pointers. */
typedef struct ffk_spacing {
    int64_t stride;
    const void *const *pointers;
} ffk_spacing;

typedef struct ffk_bank_source {
    ffk_spacing weights, scales, zeros;
    int64_t global_scale_stride, group_index_stride; /* These two are always stacked. */
} ffk_bank_source;

/* As ffk_read_weights(). `matrix` is expert 0's. */
ffk_status ffk_read_bank(const ffk_weights *given, const char *name, int32_t experts,
                         ffk_access access, ffk_weights *weights, ffk_matrix *matrix,
                         ffk_bank_source *source);

ffk_offsets ffk_source_offsets(const ffk_bank_source *source, int64_t expert);

/* Pointers at even distances become a stride. A bank that stays scattered still lacks its table. */
ffk_bank ffk_bank_of(const ffk_bank_source *source, int32_t experts);

#endif
