/* The operations of words.h that both widths of x86 share. A file that includes this one defines
 * `ints`, its vector of integers; X86(name), that width's intrinsic; and X86_VNNI if it has that.
 */
#ifndef FFK_CPU_FALLBACK_SIMD_X86_WORDS_H
#define FFK_CPU_FALLBACK_SIMD_X86_WORDS_H

#include <string.h>

#define HAS_WORDS

typedef uint32_t words __attribute__((vector_size(sizeof(ints))));

FFK_INLINE void words_transpose(words rows[4]) {
    const ints a = (ints)rows[0];
    const ints b = (ints)rows[1];
    const ints c = (ints)rows[2];
    const ints d = (ints)rows[3];
    const ints ab[2] = {X86(unpacklo_epi32)(a, b), X86(unpackhi_epi32)(a, b)};
    const ints cd[2] = {X86(unpacklo_epi32)(c, d), X86(unpackhi_epi32)(c, d)};
    FFK_UNROLL for (int64_t i = 0; i < 2; i++) {
        rows[2 * i] = (words)X86(unpacklo_epi64)(ab[i], cd[i]);
        rows[2 * i + 1] = (words)X86(unpackhi_epi64)(ab[i], cd[i]);
    }
}

FFK_INLINE ints splat_word(const int8_t *x, int64_t index) {
    int32_t word;
    memcpy(&word, x + 4 * index, sizeof word);
    return X86(set1_epi32)(word);
}

/* Makes the compiler keep the vector in a register. */
FFK_INLINE words words_hold(words values) {
    __asm__("" : "+v"(values));
    return values;
}

FFK_INLINE words words_in_order(words values) {
    __asm__ volatile("" : "+v"(values));
    return values;
}

typedef ints partial;
typedef words pair_sums;

#define pair_sums_begin(sum) (sum)
#define pair_sums_end(products, sum) (products)

FFK_INLINE pair_sums pair_sums_add(pair_sums sum, words weights, const int8_t *x, int index) {
#ifdef X86_VNNI
    return (words)X86(dpwssd_epi32)((ints)sum, (ints)weights, splat_word(x, index));
#else
    return words_hold(sum + (words)X86(madd_epi16)((ints)weights, splat_word(x, index)));
#endif
}

#ifdef X86_VNNI

#define DOT_BYTE_ZERO 128
#define partial_begin(sum) ((partial)(sum))
#define partial_end(products, sum) ((words)(products))

FFK_INLINE partial partial_add(partial sum, words weights, const int8_t *x, int index) {
    return X86(dpbusd_epi32)(sum, (ints)weights, splat_word(x, index));
}

#else

#define partial_begin(sum) ((partial){0})

FFK_INLINE partial partial_add(partial sum, words weights, const int8_t *x, int index) {
    sum = X86(add_epi16)(sum, X86(maddubs_epi16)((ints)weights, splat_word(x, index)));
    /* Compilers would otherwise put the additions off, and spill every product meanwhile. */
    return (partial)words_hold((words)sum);
}

FFK_INLINE words partial_end(partial products, words sum) {
    return sum + (words)X86(madd_epi16)(products, X86(set1_epi16)(1));
}

FFK_INLINE words partial_less(partial products, words excess) {
    return (words)X86(madd_epi16)(X86(sub_epi16)((ints)excess, products), X86(set1_epi16)(-1));
}

#endif

#endif
