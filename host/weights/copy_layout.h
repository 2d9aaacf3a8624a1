/* Where everything that a layer points to lies in its copy. */
#ifndef FFK_HOST_WEIGHTS_COPY_LAYOUT_H
#define FFK_HOST_WEIGHTS_COPY_LAYOUT_H

#include "host/weights/blueprint.h"

/* Writes the layer as it is once copied to `base`, which may be NULL, and returns its size. Every
 * part is aligned to FFK_ALIGNMENT, except that an up of the gate's type directly follows the gate,
 * so that one GEMM can serve both. Experts are stacked, and quantised weights are packed. */
size_t ffk_lay_out_copy(const ffk_facts *facts, const ffk_blueprint *blueprint, void *base,
                        ffk_layer *layer);

/* For a GPU's kernels, so never on a CPU. */
bool ffk_is_worth_packing(const ffk_facts *facts, const ffk_matrix *matrix, const ffk_input *input);

/* Of a row that the widest loads can read. */
int64_t ffk_padded_row_bytes(ffk_type type, int64_t cols);

/* Gives zero points strides without gaps. They keep their form, and stay by columns if they are, so
 * that whole runs are copied. */
void ffk_close_up_zeros(ffk_matrix *matrix);

static inline int64_t ffk_copies_of(const ffk_projection *projection) {
    return ffk_max(projection->experts, 1);
}

#endif
