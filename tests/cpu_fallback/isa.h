// The builds of the kernels, and a fixture that runs a test on each that this processor has.
#pragma once

#include "tests/cpu_fallback/cpu.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace ffk_test {

struct Build {
    ffk_isa isa;
    const char *name, *features;
};

// Each family from its oldest to its newest.
inline constexpr Build builds[] = {
    {FFK_ISA_PORTABLE, "portable", "portable"},
    {FFK_ISA_AVX2, "avx2", "avx2 fma f16c"},
    {FFK_ISA_AVX512, "avx512", "avx512"},
    {FFK_ISA_AVX512_VNNI, "avx512_vnni", "avx512 vnni"},
    {FFK_ISA_AVX512_BF16, "avx512_bf16", "avx512 vnni bf16"},
    {FFK_ISA_NEON, "neon", "neon"},
    {FFK_ISA_NEON_DOT, "neon_dot", "neon dotprod"},
};

// Asks the compiler's runtime, so that a fault in the library's detection cannot cause a skip.
inline bool is_supported(ffk_isa isa) {
    switch (isa) {
#if defined(__x86_64__)
    case FFK_ISA_AVX2:
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case FFK_ISA_AVX512:
        return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    case FFK_ISA_AVX512_VNNI:
        return __builtin_cpu_supports("avx512vnni");
    case FFK_ISA_AVX512_BF16:
        return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__)
    case FFK_ISA_NEON:
        return true;
    case FFK_ISA_NEON_DOT:
        return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#endif
    default:
        return isa == FFK_ISA_PORTABLE;
    }
}

class Isa : public testing::TestWithParam<Build> {
  protected:
    void SetUp() override {
        if (!is_supported(GetParam().isa))
            GTEST_SKIP() << "This processor lacks " << GetParam().features;
        device = open_cpu({.threads = 2, .isa_limit = GetParam().isa});
        ASSERT_STREQ(info_of(device).features, GetParam().features);
    }

    // The operand of bf16 weights is bf16 already here. So every product is held to the accuracy of
    // f32, unless it rounds floats to int16.
    void check(Case c) {
        c.y_type = F32;
        c.placement.storage = FFK_STORAGE_BORROW;
        c.make_exact();
        const Problem problem = make_problem(c);
        const bool in_groups =
            c.x_type == I8 &&
            (c.x_blocks.cols == FFK_WHOLE || (c.x_blocks.cols | c.x_blocks.col_offset) % 32 == 0);
        const bool rounds = GetParam().isa != FFK_ISA_PORTABLE && !in_groups &&
                            cpu_may_round(problem.layer.up.matrix);
        const Expected expected = reference(problem, rounds ? Pipeline::cpu : Pipeline::fused);
        const Matrix y = run(device, problem, c);
        EXPECT_TRUE(within_bounds(y, expected)) << describe(c);
        EXPECT_TRUE(rows_within(y, expected, rounds ? 1e-4 : 1e-5)) << describe(c);
    }

    Matrix dequantize(const Matrix &weights, ffk_type type) {
        const PlacedMatrix source(device, weights);
        const PlacedMatrix y(device, poisoned(type, weights.rows, weights.cols));
        const ffk_weights described = source.weights();
        require(ffk_dequantize(device.stream(), &described, &y.view));
        return y.read();
    }

    Device device;
};

} // namespace ffk_test
