/* Where a weight's rows and columns lie in its tensors of codes, scales and zero points. */
#ifndef FFK_CHECKPOINT_WEIGHTS_PLANES_H
#define FFK_CHECKPOINT_WEIGHTS_PLANES_H

#include "checkpoint/weights/weight.h"

typedef enum ffk_plane {
    FFK_PLANE_CODES,
    FFK_PLANE_SCALES,
    FFK_PLANE_ZEROS
} ffk_plane;

/* NULL if the weight has no such plane. */
const ffk_stored_tensor *ffk_plane_tensor(const ffk_stored_weight *weight, ffk_plane plane);

/* Whether its planes are stored as [inputs, outputs]. */
bool ffk_planes_are_transposed(const ffk_stored_weight *weight);

/* How many codes one value of the weight's tensor holds. */
int64_t ffk_codes_per_value(const ffk_stored_weight *weight);

/* The two sizes that the plane of the whole stored matrix has in its tensor. */
void ffk_plane_shape(const ffk_stored_weight *weight, ffk_plane plane, int64_t shape[2]);

/* The values of the plane that the weight touches. */
ffk_piece ffk_plane_piece(const ffk_stored_weight *weight, ffk_plane plane);

/* A slice of the weight's rows, or of its columns, must start at a multiple of these. */
int64_t ffk_weight_row_multiple(const ffk_stored_weight *weight);
int64_t ffk_weight_col_multiple(const ffk_stored_weight *weight);

/* Of the rows and columns, and of all else that they touch but for a bias. */
int64_t ffk_weight_bytes(const ffk_stored_weight *weight);

#endif
