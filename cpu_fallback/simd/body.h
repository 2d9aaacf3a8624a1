/* The kernels of kernels.h, over a few vector operations. A file that includes this one defines:
 *
 *     KERNELS, FEATURES     the name of its table, and the instruction sets it uses
 *     TILE_TOKENS           tokens in a full tile: 3 or 6
 *     vec, LANES            a vector of floats, and how many it holds
 *     vec_splat, vec_load, vec_store, vec_mul, vec_mul_add
 *     vec_from_TYPE         a decoder: the first or second half of 2 * LANES values
 *     float_from_f16        one value
 *     E4M3_UNIT             the power of two by which vec_from_e4m3 falls short
 *     vec_add_totals        adds the lanes of each of four vectors to one of four doubles
 *     codes, CODE_LANES     a vector of int8 operands, and how many it holds
 *     dots                  a vector of int32 sums
 *     codes_load, dots_zero, dots_add, dots_store_totals
 *     HAS_WORDS             only if it also has the operations that group_tile.h lists
 */
#include "cpu_fallback/blocks.h"
#include "cpu_fallback/kernels.h"
#include "cpu_fallback/numbers.h"
#include "host/matrix.h"

enum {
    ROWS = FFK_CPU_TILE_ROWS,
    STEP = 2 * LANES
};

_Static_assert(FFK_CPU_STEP_COLS % STEP == 0, "tiles are a whole number of steps");
_Static_assert(TILE_TOKENS == 3 || TILE_TOKENS == FFK_CPU_MAX_TILE_TOKENS, "see WITH_TOKENS");

/* These two make a run-time value the constant first argument of an inlined function. */
#define CASE(value, function, ...)                                                                 \
    case value:                                                                                    \
        function(value, __VA_ARGS__);                                                              \
        break

#define WITH_TYPE(type, function, ...)                                                             \
    switch (type) {                                                                                \
        CASE(FFK_TYPE_F16, function, __VA_ARGS__);                                                 \
        CASE(FFK_TYPE_BF16, function, __VA_ARGS__);                                                \
        CASE(FFK_TYPE_E4M3, function, __VA_ARGS__);                                                \
        CASE(FFK_TYPE_I8, function, __VA_ARGS__);                                                  \
    default:                                                                                       \
        function(FFK_TYPE_F32, __VA_ARGS__);                                                       \
    }

#if TILE_TOKENS == 3
#define WIDE_CASES(...) CASE(2, __VA_ARGS__)
#else
#define WIDE_CASES(...)                                                                            \
    CASE(2, __VA_ARGS__);                                                                          \
    CASE(3, __VA_ARGS__);                                                                          \
    CASE(4, __VA_ARGS__);                                                                          \
    CASE(5, __VA_ARGS__)
#endif

#define WITH_TOKENS(tokens, function, ...)                                                         \
    switch (tokens) {                                                                              \
        CASE(1, function, __VA_ARGS__);                                                            \
        WIDE_CASES(function, __VA_ARGS__);                                                         \
    default:                                                                                       \
        function(TILE_TOKENS, __VA_ARGS__);                                                        \
    }

/* ---- Formats --------------------------------------------------------------------------------- */

FFK_INLINE bool has_scales(ffk_type type) {
    return type == FFK_TYPE_E4M3 || type == FFK_TYPE_I8;
}

/* What a decoder's 1 stands for. Multiplying by it is exact, before or after the scale. */
FFK_INLINE float unit_of(ffk_type type) {
    return type == FFK_TYPE_E4M3 ? E4M3_UNIT : 1.0F; /* NOLINT(bugprone-branch-clone) */
}

/* One half of the STEP values that start at `col`, in units. */
FFK_INLINE vec decode_vector(ffk_type type, const void *row, int64_t col, int64_t half) {
    switch (type) {
    case FFK_TYPE_F16:
        return vec_from_f16((const uint16_t *)row + col, half);
    case FFK_TYPE_BF16:
        return vec_from_bf16((const uint16_t *)row + col, half);
    case FFK_TYPE_E4M3:
        return vec_from_e4m3((const uint8_t *)row + col, half);
    case FFK_TYPE_I8:
        return vec_from_i8((const int8_t *)row + col, half);
    default:
        return vec_load((const float *)row + col + half * LANES);
    }
}

FFK_INLINE void decode_as(ffk_type type, const void *row, int64_t col, int64_t count, float scale,
                          float *values) {
    const vec scales = vec_splat(scale);
    const vec units = vec_splat(unit_of(type));
    int64_t i = 0;
    for (; i + STEP <= count; i += STEP) {
        const vec low = decode_vector(type, row, col + i, 0);
        const vec high = decode_vector(type, row, col + i, 1);
        vec_store(values + i, vec_mul(vec_mul(low, units), scales));
        vec_store(values + i + LANES, vec_mul(vec_mul(high, units), scales));
    }
    for (; i < count; i++) {
        values[i] = ffk_value_at(type, row, col + i) * scale;
    }
}

static void decode(ffk_type type, const void *row, int64_t col, int64_t count, float scale,
                   float *values){WITH_TYPE(type, decode_as, row, col, count, scale, values)}

FFK_INLINE void encode_as(ffk_type type, void *restrict row, int64_t col, int64_t count,
                          const float *restrict values) {
    for (int64_t i = 0; i < count; i++) {
        ffk_set_value_at(type, row, col + i, values[i]);
    }
}

static void encode(ffk_type type, void *row, int64_t col, int64_t count, const float *values) {
    if (type == FFK_TYPE_I32) {
        encode_as(FFK_TYPE_I32, row, col, count, values);
        return;
    }
    WITH_TYPE(type, encode_as, row, col, count, values)
}

#include "cpu_fallback/simd/block_decode.h"

/* ---- Float tiles ----------------------------------------------------------------------------- */

FFK_INLINE void float_step(int tokens, ffk_type type, const ffk_cpu_float_tile *tile, int64_t col,
                           int64_t half, const vec scales[ROWS], vec sums[TILE_TOKENS][ROWS]) {
    vec x[TILE_TOKENS];
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        x[t] = vec_load(tile->x + t * tile->cols + col + half * LANES);
    }
    FFK_UNROLL for (int r = 0; r < ROWS; r++) {
        vec weights = decode_vector(type, tile->rows[r], tile->first_col + col, half);
        if (has_scales(type)) {
            weights = vec_mul(weights, scales[r]);
        }
        FFK_UNROLL for (int t = 0; t < tokens; t++) {
            sums[t][r] = vec_mul_add(weights, x[t], sums[t][r]);
        }
    }
}

FFK_INLINE void float_tile_of(int tokens, ffk_type type, ffk_cpu_float_tile *tile) {
    vec sums[TILE_TOKENS][ROWS];
    FFK_UNROLL for (int i = 0; i < tokens; i++) {
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            sums[i][r] = vec_splat(0.0F);
        }
    }
    const int64_t run_cols = has_scales(type) ? tile->run_cols : tile->cols;
    uintptr_t ahead = tile->ahead;
    for (int64_t col = 0, run = 0; col < tile->cols; run++) {
        vec scales[ROWS];
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            scales[r] =
                vec_splat(has_scales(type) ? tile->scales[run * ROWS + r] * unit_of(type) : 1.0F);
        }
        for (const int64_t end = ffk_min(col + run_cols, tile->cols); col < end; col += STEP) {
            FFK_UNROLL for (int i = 0; i < STEP / FFK_CPU_COLS_PER_PREFETCH; i++) {
                FFK_PREFETCH(ahead); /* NOLINT(performance-no-int-to-ptr) */
                ahead += tile->ahead_stride;
            }
            float_step(tokens, type, tile, col, 0, scales, sums);
            float_step(tokens, type, tile, col, 1, scales, sums);
        }
    }
    tile->ahead = ahead;
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        vec_add_totals(sums[t], tile->totals + t * tile->totals_stride);
    }
}

FFK_INLINE void float_tile_as(ffk_type type, ffk_cpu_float_tile *tile) {
    WITH_TOKENS(tile->tokens, float_tile_of, type, tile)
}

static void float_tile(ffk_cpu_float_tile *tile){WITH_TYPE(tile -> type, float_tile_as, tile)}

/* ---- Integer tiles --------------------------------------------------------------------------- */

FFK_INLINE void int8_step(int tokens, const ffk_cpu_int8_tile *tile, int64_t col,
                          dots sums[TILE_TOKENS][ROWS]) {
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        const codes x = codes_load(tile->x + t * tile->x_stride + col);
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            sums[t][r] = dots_add(codes_load(tile->rows[r] + col), x, sums[t][r]);
        }
    }
}

FFK_INLINE void int8_tile_of(int tokens, ffk_cpu_int8_tile *tile) {
    dots sums[TILE_TOKENS][ROWS];
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        FFK_UNROLL for (int r = 0; r < ROWS; r++) {
            sums[t][r] = dots_zero();
        }
    }
    for (int64_t col = 0; col + CODE_LANES <= tile->cols; col += CODE_LANES) {
        int8_step(tokens, tile, col, sums);
    }
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        dots_store_totals(sums[t], tile->sums[t]);
    }
}

static void int8_tile(ffk_cpu_int8_tile *tile) {
    WITH_TOKENS(tile->tokens, int8_tile_of, tile)
    for (int64_t col = tile->cols - tile->cols % CODE_LANES; col < tile->cols; col++) {
        for (int64_t t = 0; t < tile->tokens; t++) {
            for (int r = 0; r < ROWS; r++) {
                tile->sums[t][r] += tile->rows[r][col] * tile->x[t * tile->x_stride + col];
            }
        }
    }
}

#ifdef HAS_WORDS
#include "cpu_fallback/simd/group_tile.h"
#endif

const ffk_cpu_kernels KERNELS = {
    .features = FEATURES,
    .tile_tokens = TILE_TOKENS,
    .decode = decode,
    .decode_blocks = decode_blocks,
    .encode = encode,
    .float_tile = float_tile,
    .int8_tile = int8_tile,
#ifdef HAS_WORDS
    .group_tile = group_tile,
    .group_rows = LANES,
#endif
};
