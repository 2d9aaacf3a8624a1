/* What happens to activations before a product. */
#ifndef FFK_CPU_FALLBACK_INPUT_H
#define FFK_CPU_FALLBACK_INPUT_H

#include "cpu_fallback/steps.h"
#include "host/matrix.h"

/* The operand of float tiles. Each block of FFK_CPU_BLOCK_COLS columns is a matrix of its own,
 * without gaps, so that a pass over the tokens reads memory in order. The last block is padded
 * with zeros to a whole step. */
typedef struct ffk_cpu_packed {
    float *values;
    int64_t tokens, cols;
} ffk_cpu_packed;

static inline int64_t ffk_cpu_packed_bytes(int64_t tokens, int64_t cols) {
    return tokens * ffk_round_up(cols, FFK_CPU_STEP_COLS) * (int64_t)sizeof(float);
}

/* The padded width of the block that starts at `col`. */
static inline int64_t ffk_cpu_packed_width(const ffk_cpu_packed *packed, int64_t col) {
    return ffk_min(FFK_CPU_BLOCK_COLS, ffk_round_up(packed->cols - col, FFK_CPU_STEP_COLS));
}

static inline float *ffk_cpu_packed_at(const ffk_cpu_packed *packed, int64_t token, int64_t col) {
    const int64_t start = col - col % FFK_CPU_BLOCK_COLS;
    return packed->values + start * packed->tokens + token * ffk_cpu_packed_width(packed, start) +
           (col - start);
}

/* Values that are rounded to 8 bits are stored as code * scale. */
void ffk_cpu_pack(const ffk_cpu *cpu, const ffk_input *input, const ffk_cpu_packed *packed);

#endif
