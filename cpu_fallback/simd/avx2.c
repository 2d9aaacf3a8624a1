/* The kernels for AVX2 with FMA and F16C. Twelve sums and four operands fill its 16 registers. */
#include "cpu_fallback/simd/x86.h"

#define KERNELS ffk_cpu_avx2
#define FEATURES "avx2 fma f16c"
#define TILE_TOKENS 3
#define GROUP_TOKENS 4
#define WIDE_VECTORS 2

enum {
    LANES = 8,
    CODE_LANES = 16
};

typedef __m256 vec;

#define vec_splat _mm256_set1_ps
#define vec_load _mm256_loadu_ps
#define vec_store _mm256_storeu_ps
#define vec_mul _mm256_mul_ps
#define vec_mul_add _mm256_fmadd_ps

FFK_INLINE vec vec_from_f16(const uint16_t *values, int64_t half) {
    return _mm256_cvtph_ps(load_16_bytes(values + half * LANES));
}

FFK_INLINE vec vec_from_bf16(const uint16_t *values, int64_t half) {
    const __m256i wide = _mm256_cvtepu16_epi32(load_16_bytes(values + half * LANES));
    return _mm256_castsi256_ps(_mm256_slli_epi32(wide, 16));
}

FFK_INLINE vec vec_from_i8(const int8_t *values, int64_t half) {
    const __m128i bytes = _mm_loadl_epi64((const __m128i *)(values + half * LANES));
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes));
}

FFK_INLINE __m256i f16_from_e4m3(const uint8_t *values) {
    const __m256i shifted = _mm256_slli_epi16(_mm256_cvtepi8_epi16(load_16_bytes(values)), 7);
    const __m256i carried = _mm256_add_epi16(shifted, _mm256_set1_epi16(E4M3_LOWEST_BIT));
    return _mm256_xor_si256(shifted, _mm256_and_si256(carried, _mm256_set1_epi16(E4M3_NAN_BIT)));
}

/* The same with the NaN bit set while codes are bytes, which takes half the operations. Unpacking
 * keeps to halves of a register, so the second and third eight values change places. */
FFK_INLINE void store_f16_from_e4m3(const uint8_t *values, uint16_t *f16) {
    const __m256i bytes = _mm256_lddqu_si256((const __m256i *)values);
    const __m256i carried = _mm256_add_epi8(bytes, _mm256_set1_epi8(1));
    const __m256i low = _mm256_xor_si256(bytes, _mm256_and_si256(carried, _mm256_set1_epi8(-128)));
    const __m256i signs = _mm256_cmpgt_epi8(_mm256_setzero_si256(), bytes);
    _mm256_store_si256((__m256i *)f16, _mm256_slli_epi16(_mm256_unpacklo_epi8(low, signs), 7));
    _mm256_store_si256((__m256i *)f16 + 1, _mm256_slli_epi16(_mm256_unpackhi_epi8(low, signs), 7));
}

#define stage_e4m3 store_f16_from_e4m3

FFK_INLINE vec vec_from_e4m3(const uint8_t *values, int64_t half) {
    const __m256i f16 = f16_from_e4m3(values);
    const __m128i part = half ? _mm256_extracti128_si256(f16, 1) : _mm256_castsi256_si128(f16);
    return _mm256_cvtph_ps(part);
}

/* Codes are widened, because vpmaddubsw saturates and cannot multiply -128 by -128. */
typedef __m256i codes;
typedef __m256i dots;

#define dots_zero _mm256_setzero_si256

FFK_INLINE codes codes_load(const int8_t *values) {
    return _mm256_cvtepi8_epi16(load_16_bytes(values));
}

FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    return _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
}

FFK_INLINE void dots_store_totals(const dots sums[4], int32_t totals[4]) {
    store_int_totals(sums[0], sums[1], sums[2], sums[3], totals);
}

typedef __m256i ints;

#define X86(name) _mm256_##name

#include "cpu_fallback/simd/x86_words.h"

FFK_INLINE void words_load_rows(const uint8_t *rows, int64_t row_bytes, words out[8]) {
    FFK_UNROLL for (int64_t half = 0; half < 2; half++) {
        words quad[4];
        FFK_UNROLL for (int64_t r = 0; r < 4; r++) {
            const uint8_t *row = rows + r * row_bytes + 16 * half;
            quad[r] =
                (words)_mm256_set_m128i(load_16_bytes(row + 4 * row_bytes), load_16_bytes(row));
        }
        words_transpose(quad);
        FFK_UNROLL for (int64_t i = 0; i < 4; i++) {
            out[4 * half + i] = quad[i];
        }
    }
}

FFK_INLINE words words_look_up(const uint8_t table[16], words indices) {
    const ints tables = _mm256_broadcastsi128_si256(load_16_bytes(table));
    return (words)_mm256_shuffle_epi8(tables, (ints)indices);
}

FFK_INLINE words blend_bytes(words low, words high, int low_bytes) {
    if (low_bytes == 2) {
        return (words)_mm256_blend_epi16((ints)low, (ints)high, 0xAA);
    }
    return (words)_mm256_blendv_epi8((ints)low, (ints)high,
                                     (ints)((words){0} + (~0U << 8 * low_bytes)));
}

#define words_join blend_bytes

/* Each lane has its nibble in its lowest bits, and other bits above. */
FFK_INLINE words spread_nibbles(const uint8_t *bytes) {
    return (words)splat_word((const int8_t *)bytes, 0) >> (words){0, 4, 8, 12, 16, 20, 24, 28};
}

FFK_INLINE vec vec_scaled_u4(const uint8_t *bytes, vec zero, vec scale) {
    return (_mm256_cvtepi32_ps((ints)(spread_nibbles(bytes) & 15)) - zero) * scale;
}

FFK_INLINE vec vec_scaled_u8(const uint8_t *bytes, vec zero, vec scale) {
    const ints wide = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes));
    return (_mm256_cvtepi32_ps(wide) - zero) * scale;
}

/* vpermps reads three bits of an index, which choose the magnitude. Shifting the fourth to the sign
 * brings those three along, so the table has them flipped beforehand. */
FFK_INLINE vec vec_scaled_e2m1(const uint8_t *bytes, vec zero, vec scale) {
    (void)zero;
    const vec sizes = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    const words table = (words)sizes ^ (words){0, 1, 2, 3, 4, 5, 6, 7} << 28;
    const words indices = spread_nibbles(bytes);
    return (vec)((words)_mm256_permutevar8x32_epi32((ints)table, (ints)indices) ^ indices << 28) *
           scale;
}

FFK_INLINE vec vec_from_low_f16(words values) {
    const ints low = (ints)(values & 0xFFFF);
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

#include "cpu_fallback/simd/body.h"
