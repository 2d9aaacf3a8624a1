/* What happens to activations before a product. */
#ifndef FFK_CPU_FALLBACK_INPUT_H
#define FFK_CPU_FALLBACK_INPUT_H

#include "core/matrix.h"
#include "cpu_fallback/steps.h"

/* The operand of tiles. Each block of steps is a matrix of its own, without gaps, so that a pass
 * over the tokens reads memory in order. The last step is padded with zeros. */
typedef struct ffk_cpu_packed {
    void *data;
    ffk_type type; /* FFK_TYPE_F32 or FFK_TYPE_BF16, or FFK_TYPE_NONE for ffk_cpu_group. */
    /* These four are for groups. They keep the codes of an int8 input, or else round floats. */
    ffk_type weights_type;
    bool keeps_codes, wide;
    bool activated; /* The products go through a gate or an activation. */
    int64_t tokens, cols;
} ffk_cpu_packed;

/* Enough for any type, in whole cache lines. The largest step is a wide group with its outliers. */
static inline int64_t ffk_cpu_packed_bytes(int64_t tokens, int64_t cols) {
    const int64_t step_bytes = ffk_cpu_group_bytes(true) + (int64_t)FFK_CPU_HALF_STEP_BYTES;
    return tokens *
           ffk_round_up(ffk_ceil_div(cols, FFK_CPU_STEP_WORDS) * step_bytes, FFK_CPU_CACHE_LINE);
}

static inline int64_t ffk_cpu_step_cols(const ffk_cpu_packed *packed) {
    return packed->type == FFK_TYPE_BF16 ? 2 * FFK_CPU_STEP_WORDS : FFK_CPU_STEP_WORDS;
}

static inline int64_t ffk_cpu_block_cols(const ffk_cpu_packed *packed) {
    return FFK_CPU_BLOCK_STEPS * ffk_cpu_step_cols(packed);
}

/* The steps that `cols` columns take. Tiles ask often, so neither divisor is a variable. */
static inline int64_t ffk_cpu_steps_in(const ffk_cpu_packed *packed, int64_t cols) {
    const int64_t words = packed->type == FFK_TYPE_BF16 ? (cols + 1) / 2 : cols;
    return (words + FFK_CPU_STEP_WORDS - 1) / FFK_CPU_STEP_WORDS;
}

/* The steps in the block that starts at `col`. */
static inline int64_t ffk_cpu_block_steps(const ffk_cpu_packed *packed, int64_t col) {
    return ffk_min(FFK_CPU_BLOCK_STEPS, ffk_cpu_steps_in(packed, packed->cols - col));
}

/* The steps before a token's part of the block that starts at `col`. */
static inline int64_t ffk_cpu_steps_before(const ffk_cpu_packed *packed, int64_t token,
                                           int64_t col) {
    return ffk_cpu_steps_in(packed, col) * packed->tokens +
           token * ffk_cpu_block_steps(packed, col);
}

static inline void *ffk_cpu_packed_at(const ffk_cpu_packed *packed, int64_t token, int64_t col) {
    const int64_t step_bytes = packed->type == FFK_TYPE_NONE
                                   ? ffk_cpu_group_bytes(packed->wide)
                                   : FFK_CPU_STEP_WORDS * (int64_t)sizeof(float);
    return ffk_advance(packed->data, ffk_cpu_steps_before(packed, token, col) * step_bytes);
}

/* Outliers are rare, so they lie after all the groups, where a pass over those does not read. */
static inline ffk_cpu_outlier *ffk_cpu_outliers_at(const ffk_cpu_packed *packed, int64_t token,
                                                   int64_t col) {
    const int64_t steps = ffk_cpu_steps_in(packed, packed->cols) * packed->tokens;
    ffk_cpu_outlier *first = ffk_advance(packed->data, steps * ffk_cpu_group_bytes(true));
    return first + ffk_cpu_steps_before(packed, token, col) * FFK_CPU_STEP_OUTLIERS;
}

/* Groups that keep codes need an input that is int8, or is rounded to it, with scales that change
 * only between them. Otherwise an input that is rounded to 8 bits counts as code * scale. */
void ffk_cpu_pack(const ffk_cpu *cpu, const ffk_input *input, const ffk_cpu_packed *packed);

#endif
