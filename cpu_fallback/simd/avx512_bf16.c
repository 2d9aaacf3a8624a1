/* The kernels for AVX-512 with VNNI and bf16, which adds two products to each lane at once. */
#define KERNELS ffk_cpu_avx512_bf16
#define FEATURES "avx512 vnni bf16"
#define X86_VNNI
#define vec_pairs_add(a, b, sum) _mm512_dpbf16_ps(sum, (__m512bh)(a), (__m512bh)(b))

#include "cpu_fallback/simd/avx512.h"
#include "cpu_fallback/simd/body.h"
