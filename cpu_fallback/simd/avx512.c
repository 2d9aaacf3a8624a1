/* The kernels for AVX-512 F, BW, DQ and VL. */
#define KERNELS ffk_cpu_avx512
#define FEATURES "avx512"

#include "cpu_fallback/simd/avx512.h"
#include "cpu_fallback/simd/body.h"
