/* The kernels for AVX-512 with VNNI, which multiplies and adds integers in one instruction. */
#define KERNELS ffk_cpu_avx512_vnni
#define FEATURES "avx512 vnni"
#define X86_VNNI

#include "cpu_fallback/simd/avx512.h"
#include "cpu_fallback/simd/body.h"
