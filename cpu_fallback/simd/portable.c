/* The kernels in plain C11. Vectors are short arrays, which compilers map to what the target has.
 */
#include "cpu_fallback/numbers.h"
#include "cpu_fallback/simd/inline.h"

#define KERNELS ffk_cpu_portable
#define FEATURES "portable"
#define TILE_TOKENS 3

enum {
    LANES = 4,
    CODE_LANES = 64
};

typedef struct vec {
    float lane[LANES];
} vec;

FFK_INLINE vec vec_splat(float value) {
    return (vec){{value, value, value, value}};
}

FFK_INLINE vec vec_from(ffk_type type, const void *values, int64_t half) {
    vec result;
    for (int i = 0; i < LANES; i++) {
        result.lane[i] = ffk_value_at(type, values, half * LANES + i);
    }
    return result;
}

#define vec_load(values) vec_from(FFK_TYPE_F32, values, 0)
#define vec_from_f16(values, half) vec_from(FFK_TYPE_F16, values, half)
#define vec_from_bf16(values, half) vec_from(FFK_TYPE_BF16, values, half)
#define vec_from_e4m3(values, half) vec_from(FFK_TYPE_E4M3, values, half)
#define vec_from_i8(values, half) vec_from(FFK_TYPE_I8, values, half)

FFK_INLINE void vec_store(float *values, vec a) {
    memcpy(values, a.lane, sizeof a.lane);
}

FFK_INLINE vec vec_mul(vec a, vec b) {
    for (int i = 0; i < LANES; i++) {
        a.lane[i] *= b.lane[i];
    }
    return a;
}

FFK_INLINE vec vec_mul_add(vec a, vec b, vec sum) {
    for (int i = 0; i < LANES; i++) {
        sum.lane[i] += a.lane[i] * b.lane[i];
    }
    return sum;
}

FFK_INLINE void vec_add_totals(const vec sums[4], double totals[4]) {
    for (int r = 0; r < 4; r++) {
        const float *lane = sums[r].lane;
        totals[r] += (lane[0] + lane[1]) + (lane[2] + lane[3]);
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
