// The choice between the builds of the kernels.
#include "tests/cpu_fallback/isa.h"

namespace ffk_test {
namespace {

const char *best_features(ffk_isa oldest, ffk_isa newest) {
    const char *features = "portable";
    for (const Build &build : builds)
        if (build.isa >= oldest && build.isa <= newest && is_supported(build.isa))
            features = build.features;
    return features;
}

TEST(Dispatch, TakesTheBestThatTheProcessorHas) {
    EXPECT_STREQ(info_of(open_cpu()).features, best_features(FFK_ISA_AVX2, FFK_ISA_NEON_DOT));
}

TEST(Dispatch, StaysWithinTheLimitAndItsFamily) {
    for (const Build &limit : builds) {
        const ffk_isa oldest = limit.isa >= FFK_ISA_NEON ? FFK_ISA_NEON : FFK_ISA_AVX2;
        EXPECT_STREQ(info_of(open_cpu({.isa_limit = limit.isa})).features,
                     best_features(oldest, limit.isa));
    }
}

TEST(Dispatch, RefusesAnUnknownLimit) {
    const ffk_context_desc desc{FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CPU,
                                .isa_limit = ffk_isa(8)};
    ffk_context *context = nullptr;
    EXPECT_TRUE(refused(ffk_context_create(&desc, &context), FFK_ERROR_INVALID, "isa_limit 8"));
}

TEST(Dispatch, QuickUnitFfnUnderEveryLimit) {
    for (const Build &limit : builds) {
        const Device device = open_cpu({.isa_limit = limit.isa});
        for (const ffk_type type : weight_types) {
            const Case c{.intermediate = 128, .type = type, .y_type = F32};
            EXPECT_TRUE(all_near(run(device, make_unit_problem(c)), silu_of_one, 1e-5))
                << limit.name << ", " << name_of(type);
        }
    }
}

} // namespace
} // namespace ffk_test
