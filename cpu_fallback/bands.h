/* What FFK_LAYOUT_PACKED means on a CPU, where only copies have it.
 *
 * A band is as many rows as a vector has lanes, or one row in the portable build. Its rows take
 * turns word by word, so a band is a run of the vectors that a group tile would otherwise have to
 * transpose. A row's own words are a segment for each block of columns. */
#ifndef FFK_CPU_FALLBACK_BANDS_H
#define FFK_CPU_FALLBACK_BANDS_H

#include "cpu_fallback/formats.h"
#include "cpu_fallback/rows.h"

/* The bytes of the format, with blocks ffk_cpu_block_pitch() apart. Any separate scales follow, one
 * for each run, and then any zero points as bytes. Each part is padded to whole words. */
typedef struct ffk_cpu_segment {
    int64_t runs;
    int64_t scales_at, zeros_at, bytes;
} ffk_cpu_segment;

/* Of the block that starts at `col`. */
ffk_cpu_segment ffk_cpu_segment_at(const ffk_matrix *matrix, int64_t col);

/* As ffk_cpu_read(), for a whole block. */
void ffk_cpu_read_band(const ffk_cpu_kernels *kernels, const ffk_matrix *matrix, int64_t row,
                       int64_t col, float *values);

#endif
