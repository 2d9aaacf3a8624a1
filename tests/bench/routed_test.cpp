// The benchmark's experts share most of their bytes, and its check must still tell them apart.
#include <gtest/gtest.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpedantic" // These headers are C, with compound literals.
extern "C" {
#include "bench/harness/routed.h"
#include "reference/reference.h"
}
#pragma GCC diagnostic pop

#include <set>
#include <vector>

namespace {

constexpr int hidden = 128, count = 128, top_k = 8;

class BenchRouted : public testing::Test {
  protected:
    void SetUp() override {
        ffk_context_desc desc = {FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CPU,
                                 .threads = 1};
        const bench_counts tokens = {1, {1}};
        ASSERT_EQ(ffk_context_create(&desc, &context), FFK_OK);
        ASSERT_EQ(bench_rig_open(context, 1, &rig), FFK_OK);
        ASSERT_EQ(bench_experts_create(&rig, bench_format_of(FFK_TYPE_BF16, false), {hidden, 64},
                                       count, &experts),
                  FFK_OK);
        ASSERT_EQ(bench_routed_create(&experts, top_k, BENCH_ZIPF, &tokens, &routed), FFK_OK);
    }

    void TearDown() override {
        bench_rig_close(&rig);
        ffk_context_destroy(context);
    }

    std::vector<int32_t> ids_of(int64_t row) const {
        const int32_t *ids = reinterpret_cast<const int32_t *>(routed.ids.host) + row * top_k;
        return {ids, ids + top_k};
    }

    // Of the first token's answer, had it gone to these experts.
    double error_with(const std::vector<int32_t> &ids) {
        float sum[hidden] = {};
        for (size_t slot = 0; slot < ids.size(); slot++) {
            double term[hidden];
            EXPECT_EQ(bench_experts_reference(&experts, ids[slot], routed.x.host, 1, term), FFK_OK);
            const double weight = reinterpret_cast<const float *>(routed.weights.host)[slot];
            for (int col = 0; col < hidden; col++)
                sum[col] += static_cast<float>(weight * term[col]);
        }
        const ffk_view y = bench_view(sum, FFK_TYPE_F32, 1, hidden);
        return reference_error(&y, routed.expected);
    }

    ffk_context *context = nullptr;
    bench_rig rig = {};
    bench_experts experts = {};
    bench_routed routed = {};
};

TEST_F(BenchRouted, AnyOtherExpertInTheLightestSlotIsAWrongAnswer) {
    std::vector<int32_t> ids = ids_of(0);
    const int32_t right = ids.back();
    for (ids.back() = 0; ids.back() < count; ids.back()++)
        EXPECT_EQ(error_with(ids) <= bench_experts_tolerance(&experts), ids.back() == right)
            << ids.back();
}

TEST_F(BenchRouted, ATokensExpertsAreDistinct) {
    ASSERT_GT(routed.rows, 100);
    for (int64_t row = 0; row < routed.rows; row++) {
        const std::vector<int32_t> ids = ids_of(row);
        EXPECT_EQ(std::set<int32_t>(ids.begin(), ids.end()).size(), ids.size());
    }
}

} // namespace
