/* The kernels of kernels.h, over a few vector operations. A file that includes this one defines:
 *
 *     KERNELS, FEATURES     the name of its table, and the instruction sets it uses
 *     TILE_TOKENS           tokens in a full tile: 3 or 6
 *     vec, LANES            a vector of floats, and how many it holds
 *     vec_splat, vec_load, vec_store, vec_mul, vec_mul_add
 *     vec_from_NAME         for each float or scaled format, except f32: the first or second half
 *                           of 2 * LANES values
 *     vec_scaled_NAME       for each grouped format: (value - zero) * scale, for LANES values
 *     float_from_f16        one value
 *     E4M3_UNIT             the power of two by which vec_from_e4m3 falls short
 *     stage_e4m3            optional, and a macro: stores a step of those values as f16, in four
 *                           vectors of which the middle two are swapped
 *     codes, CODE_LANES     a vector of int8 operands, and how many it holds
 *     dots                  a vector of int32 sums
 *     codes_load, dots_zero, dots_add, dots_store_totals
 *     CODE_BIAS             optional: what dots_add() adds to each weight, to take it as unsigned
 *     vec_pairs_add         optional, and a macro: vec_mul_add for lanes that hold two bf16
 *
 * and either HAS_WORDS with the operations that words.h lists, or
 *
 *     vec_add_totals        adds the lanes of each of four vectors to one of four doubles
 */
#include "core/matrix.h"
#include "core/numbers.h"
#include "cpu_fallback/formats.h"
#include "cpu_fallback/kernels.h"
#include "cpu_fallback/simd/specialise.h"

#include <float.h>

enum {
    ROWS = FFK_CPU_TILE_ROWS,
    STEP = 2 * LANES
};

_Static_assert(FFK_CPU_STEP_WORDS % STEP == 0, "a decoder never crosses a step");
_Static_assert(TILE_TOKENS <= FFK_CPU_MAX_TILE_TOKENS, "callers have room for a tile");

#ifdef vec_pairs_add
#define PAIRS_BF16 true
#else
#define PAIRS_BF16 false
#define vec_pairs_add vec_mul_add
#endif

FFK_INLINE bool is_paired(ffk_type type) {
    return PAIRS_BF16 && type == FFK_TYPE_BF16;
}

FFK_INLINE vec add_product(ffk_type type, vec weights, vec x, vec sum) {
    /* NOLINTNEXTLINE(bugprone-branch-clone) */
    return is_paired(type) ? vec_pairs_add(weights, x, sum) : vec_mul_add(weights, x, sum);
}

FFK_INLINE void prefetch(ffk_cpu_ahead *ahead, int count) {
    FFK_UNROLL for (int i = 0; i < count; i++) {
        FFK_PREFETCH(ahead->at); /* NOLINT(performance-no-int-to-ptr) */
        ahead->at += ahead->stride;
    }
}

/* For loops that wait on memory. A busy core seems to drop prefetches: asking for each line again a
 * page later saves a twentieth of one token's time on Zen 5. */
FFK_INLINE void prefetch_twice(ffk_cpu_ahead *ahead, int count) {
    prefetch(&(ffk_cpu_ahead){ahead->at - 4096, ahead->stride}, count);
    prefetch(ahead, count);
}

/* For a band, which is read in the order of memory and may be larger than L1. At one token, that
 * takes a fifth less time on Zen 4 than the prefetches above, and a twentieth more on Zen 5. */
FFK_INLINE void prefetch_to_l2(ffk_cpu_ahead *ahead, int count) {
    FFK_UNROLL for (int i = 0; i < count; i++) {
        FFK_PREFETCH_TO_L2(ahead->at); /* NOLINT(performance-no-int-to-ptr) */
        ahead->at += ahead->stride;
    }
}

/* Each part builds on those before it. */
/* clang-format off */
#ifdef HAS_WORDS
#include "cpu_fallback/simd/words.h"
#endif
#include "cpu_fallback/simd/values.h"
#include "cpu_fallback/simd/block_decode.h"
#include "cpu_fallback/simd/activation.h"
#include "cpu_fallback/simd/float_tile.h"
#include "cpu_fallback/simd/int8_tile.h"
#ifdef HAS_WORDS
#include "cpu_fallback/simd/wide_tile.h"
#include "cpu_fallback/simd/group_rows.h"
#include "cpu_fallback/simd/group_decode.h"
#include "cpu_fallback/simd/group_input.h"
#include "cpu_fallback/simd/group_dots.h"
#include "cpu_fallback/simd/group_tile.h"
#endif
/* clang-format on */

const ffk_cpu_kernels KERNELS = {
    .features = FEATURES,
    .tile_tokens = TILE_TOKENS,
    .pairs_bf16 = PAIRS_BF16,
    .decode = decode,
    .decode_runs = decode_runs,
    .decode_blocks = decode_blocks,
    .encode = encode,
    .largest = largest,
    .narrow = narrow,
    .activate = activate,
    .float_tile = float_tile,
    .begin_int8_tiles = begin_int8_tiles,
    .int8_tile = int8_tile,
#ifdef HAS_WORDS
    .lanes = LANES,
    .wide_rows = WIDE_ROWS,
    .transpose = transpose,
    .wide_tile = wide_tile,
    .needs_wide = needs_wide,
    .fill_groups = fill_groups,
    .round_groups = round_groups,
    .group_tile = group_tile,
#endif
};
