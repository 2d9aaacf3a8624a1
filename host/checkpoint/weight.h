/* A weight tensor joined with its scales and checked against the config. */
#ifndef FFK_HOST_CHECKPOINT_WEIGHT_H
#define FFK_HOST_CHECKPOINT_WEIGHT_H

#include "host/checkpoint/scheme.h"

/* Rows of a stored matrix. If it is transposed, rows and columns still mean outputs and inputs. */
typedef struct ffk_stored_weight {
    const ffk_entry *tensor;
    const ffk_entry *scale, *bias; /* Or NULL. */
    ffk_scheme scheme;
    int64_t expert; /* The matrix's place in a stack. */
    int64_t stored_rows, cols;
    int64_t first_row, row_step, rows; /* The step is 1 unless the matrix is transposed. */
    bool transposed;
} ffk_stored_weight;

enum {
    FFK_NOT_STACKED = -1
};

/* Takes all rows of `tensor`, or of one expert's matrix in it. Only zero points are read. */
ffk_status ffk_weight_resolve(const ffk_checkpoint *checkpoint, const ffk_entry *tensor,
                              int64_t expert, bool transposed, ffk_stored_weight *weight);

/* Of the rows and of the scales that they touch. */
int64_t ffk_weight_bytes(const ffk_stored_weight *weight);

/* The structs of ffk.h for one matrix. They point to each other, so they must not move. */
typedef struct ffk_bound_weight {
    ffk_weights weights;
    ffk_scales scales;
    ffk_view bias;
} ffk_bound_weight;

/* `copies` is as in ffk_entry_values(). */
ffk_status ffk_weight_bind(const ffk_stored_weight *weight, ffk_copies *copies,
                           ffk_bound_weight *bound);

/* How the scheme rounds the weight's input; a type of FFK_TYPE_NONE if it does not. */
ffk_status ffk_weight_input(const ffk_checkpoint *checkpoint, const ffk_stored_weight *weight,
                            ffk_quantization *quantization);

#endif
