/* The kernels for any processor and any C11 compiler.
 */
#include "core/codes.h"
#include "core/numbers.h"
#include "cpu_fallback/simd/inline.h"

#define KERNELS ffk_cpu_portable
#define FEATURES "portable"
#define TILE_TOKENS 3
#define E4M3_UNIT 1.0F

enum {
    LANES = 4,
    CODE_LANES = 64
};

/* Compilers rarely keep plain arrays in vector registers. Both forms give the same bits. */
#if defined(__GNUC__)
typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));
#define EACH_LANE(a, operation, b) ((a).lane operation(b).lane)
#else
typedef float lanes[LANES];
#define EACH_LANE(a, operation, b)                                                                 \
    for (int i = 0; i < LANES; i++)                                                                \
    (a).lane[i] operation(b).lane[i]
#endif

typedef struct vec {
    lanes lane;
} vec;

FFK_INLINE vec vec_splat(float value) {
    return (vec){{value, value, value, value}};
}

FFK_INLINE vec vec_load(const float *values) {
    vec result;
    memcpy(&result, values, sizeof result);
    return result;
}

FFK_INLINE vec vec_from(ffk_type type, const void *values, int64_t half) {
    float decoded[2 * LANES];
    FFK_KEEP_LOOP for (int i = 0; i < 2 * LANES; i++) {
        decoded[i] = ffk_value_at(type, values, i);
    }
    return vec_load(decoded + half * LANES);
}

#define float_from_f16 ffk_from_f16
#define vec_from_f16(values, half) vec_from(FFK_TYPE_F16, values, half)
#define vec_from_bf16(values, half) vec_from(FFK_TYPE_BF16, values, half)

/* Eight bytes are too few for compilers to vectorise over. */
FFK_INLINE vec vec_from_bytes(ffk_type type, const void *values, int64_t half) {
    vec result = vec_splat(0.0F);
    FFK_UNROLL for (int i = 0; i < LANES; i++) {
        result.lane[i] = ffk_value_at(type, values, half * LANES + i);
    }
    return result;
}

#define vec_from_e4m3(values, half) vec_from_bytes(FFK_TYPE_E4M3, values, half)
#define vec_from_i8(values, half) vec_from_bytes(FFK_TYPE_I8, values, half)

FFK_INLINE void vec_store(float *values, vec a) {
    memcpy(values, &a, sizeof a);
}

FFK_INLINE vec vec_mul(vec a, vec b) {
    EACH_LANE(a, *=, b);
    return a;
}

FFK_INLINE vec vec_scaled(ffk_type type, const uint8_t *bytes, vec zero, vec scale) {
    vec result = vec_splat(0.0F);
    FFK_UNROLL for (int i = 0; i < LANES; i++) {
        const uint32_t code =
            type == FFK_TYPE_U8 ? bytes[i] : ffk_field_of(type, bytes[i / 2], i % 2);
        result.lane[i] = type == FFK_TYPE_E2M1 ? ffk_from_e2m1(code) : (float)code;
    }
    EACH_LANE(result, -=, zero);
    return vec_mul(result, scale);
}

#define vec_scaled_u4(...) vec_scaled(FFK_TYPE_U4, __VA_ARGS__)
#define vec_scaled_u8(...) vec_scaled(FFK_TYPE_U8, __VA_ARGS__)
#define vec_scaled_e2m1(...) vec_scaled(FFK_TYPE_E2M1, __VA_ARGS__)

FFK_INLINE vec vec_mul_add(vec a, vec b, vec sum) {
    const vec product = vec_mul(a, b);
    EACH_LANE(sum, +=, product);
    return sum;
}

FFK_INLINE void vec_add_totals(const vec sums[4], double totals[4]) {
    for (int r = 0; r < 4; r++) {
        totals[r] += (sums[r].lane[0] + sums[r].lane[1]) + (sums[r].lane[2] + sums[r].lane[3]);
    }
}

/* Integer sums may be reordered, so a plain dot product is the form that vectorises best. */
typedef const int8_t *codes;
typedef int32_t dots;

FFK_INLINE codes codes_load(const int8_t *values) {
    return values;
}

FFK_INLINE dots dots_zero(void) {
    return 0;
}

FFK_INLINE dots dots_add(codes a, codes b, dots sum) {
    for (int i = 0; i < CODE_LANES; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

FFK_INLINE void dots_store_totals(const dots sums[4], int32_t totals[4]) {
    memcpy(totals, sums, 4 * sizeof *totals);
}

#include "cpu_fallback/simd/body.h"
