/* Which build of the kernels may run here. This file is compiled without instruction-set flags. */
#include "cpu_fallback/kernels.h"

#if defined(FFK_CPU_X86)

#include <cpuid.h>

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

/* The registers that the operating system saves. CPUID alone does not make them usable. */
static unsigned saved_registers(void) {
    unsigned low = 0;
    unsigned high = 0;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static ffk_isa best_isa(void) {
    const unsigned ymm_state = 0x06;
    const unsigned zmm_state = 0xE0;
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) ||
        !has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) ||
        !has_all(saved_registers(), ymm_state) ||
        !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !has_all(ebx, bit_AVX2)) {
        return FFK_ISA_PORTABLE;
    }
    if (!has_all(saved_registers(), zmm_state) ||
        !has_all(ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)) {
        return FFK_ISA_AVX2;
    }
    if (!has_all(ecx, bit_AVX512VNNI)) {
        return FFK_ISA_AVX512;
    }
    const unsigned last_subleaf = eax;
    const bool has_bf16 = last_subleaf >= 1 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) &&
                          has_all(eax, bit_AVX512BF16);
    return has_bf16 ? FFK_ISA_AVX512_BF16 : FFK_ISA_AVX512_VNNI;
}

#elif defined(FFK_CPU_ARM)

#include <sys/auxv.h>

static ffk_isa best_isa(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? FFK_ISA_NEON_DOT : FFK_ISA_NEON;
}

#else

static ffk_isa best_isa(void) {
    return FFK_ISA_PORTABLE;
}

#endif

/* Within a family, each instruction set includes those before it. */
static const ffk_cpu_kernels *const builds[FFK_ISA_NEON_DOT + 1] = {
    [FFK_ISA_PORTABLE] = &ffk_cpu_portable,
#if defined(FFK_CPU_X86)
    [FFK_ISA_AVX2] = &ffk_cpu_avx2,
    [FFK_ISA_AVX512] = &ffk_cpu_avx512,
    [FFK_ISA_AVX512_VNNI] = &ffk_cpu_avx512_vnni,
    [FFK_ISA_AVX512_BF16] = &ffk_cpu_avx512_bf16,
#elif defined(FFK_CPU_ARM)
    [FFK_ISA_NEON] = &ffk_cpu_neon,
    [FFK_ISA_NEON_DOT] = &ffk_cpu_neon_dot,
#endif
};

const ffk_cpu_kernels *ffk_cpu_choose_kernels(ffk_isa limit) {
    const ffk_isa best = best_isa();
    if (limit == FFK_ISA_BEST) {
        return builds[best];
    }
    return builds[limit] ? builds[limit < best ? limit : best] : &ffk_cpu_portable;
}
