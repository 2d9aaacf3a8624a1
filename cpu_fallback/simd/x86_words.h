/* The operations of group_tile.h for both widths of x86. A file that includes this one defines
 * `ints`, its vector of integers; X86(name), that width's intrinsic; and load_lanes(), which fills
 * the 16-byte lanes of a vector from every fourth row. */
#ifndef FFK_CPU_FALLBACK_SIMD_X86_WORDS_H
#define FFK_CPU_FALLBACK_SIMD_X86_WORDS_H

#include "cpu_fallback/kernels.h"

#include <string.h>

#define HAS_WORDS

typedef int32_t words __attribute__((vector_size(sizeof(ints))));

FFK_INLINE void words_load_rows(const uint8_t *const rows[LANES], int64_t at, words out[4]) {
    const ints a = load_lanes(rows, at);
    const ints b = load_lanes(rows + 1, at);
    const ints c = load_lanes(rows + 2, at);
    const ints d = load_lanes(rows + 3, at);
    const ints ab[2] = {X86(unpacklo_epi32)(a, b), X86(unpackhi_epi32)(a, b)};
    const ints cd[2] = {X86(unpacklo_epi32)(c, d), X86(unpackhi_epi32)(c, d)};
    FFK_UNROLL for (int64_t i = 0; i < 2; i++) {
        out[2 * i] = (words)X86(unpacklo_epi64)(ab[i], cd[i]);
        out[2 * i + 1] = (words)X86(unpackhi_epi64)(ab[i], cd[i]);
    }
}

FFK_INLINE ints splat_word(const int8_t *x, int64_t index) {
    int32_t word;
    memcpy(&word, x + 4 * index, sizeof word);
    return X86(set1_epi32)(word);
}

/* Sixteen products of a nibble and a byte cannot overflow 16 bits. */
FFK_INLINE words dot_of_nibbles(const words weights[FFK_GROUP_WORDS], const int8_t *x) {
    ints pairs = X86(maddubs_epi16)((ints)weights[0], splat_word(x, 0));
    FFK_UNROLL for (int i = 1; i < FFK_GROUP_WORDS; i++) {
        pairs = X86(add_epi16)(pairs, X86(maddubs_epi16)((ints)weights[i], splat_word(x, i)));
    }
    return (words)X86(madd_epi16)(pairs, X86(set1_epi16)(1));
}

#endif
