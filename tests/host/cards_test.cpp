// The planner with the facts of each kind of card. It reads no data, so none is needed.
#include <gmock/gmock.h>

#include <set>
#include <string>
#include <utility>

extern "C" {
#include "host/plan/kernels.h"
}

namespace {

struct Card {
    const char *name;
    int32_t capability, processors, shared_kb, clock_mhz, gb_per_s;
};

constexpr Card cards[] = {
    {"A100", 80, 108, 163, 1410, 2039},  {"RTX3090", 86, 82, 99, 1695, 936},
    {"RTX4060", 89, 24, 99, 2460, 272},  {"H100", 90, 132, 227, 1980, 3352},
    {"B200", 100, 148, 227, 1965, 7700}, {"RTX5090", 120, 170, 99, 2407, 1792}};

ffk_facts facts_of(const Card &card) {
    return {.gpu = true,
            .processors = card.processors,
            .block_shared_bytes = card.shared_kb << 10,
            .processor_shared_bytes = (card.shared_kb + 1) << 10,
            .hopper = card.capability >= 90,
            .tiled = card.capability == 90,
            .dependent_launch = card.capability >= 90,
            .cublaslt = true,
            .compute_capability = card.capability,
            .clock_khz = card.clock_mhz * 1000,
            .memory_mb_per_s = card.gb_per_s * 1000};
}

// As a copy holds it.
ffk_projection projection_of(ffk_type type, bool rounds, int64_t rows, int64_t cols, bool gated,
                             int32_t experts) {
    ffk_matrix weights = {nullptr, type, FFK_LAYOUT_ROWS, rows, cols, ffk_bytes_of(type, cols)};
    if (ffk_info_of(type)->needs_scales)
        weights.scales = {nullptr,
                          type == FFK_TYPE_U4 ? FFK_TYPE_BF16 : FFK_TYPE_F32,
                          type == FFK_TYPE_U4 ? 1 : 128,
                          128,
                          0,
                          0,
                          cols / 128,
                          1};
    if (!ffk_is_float(type) && !rounds)
        weights = ffk_as_packed(&weights, nullptr);
    return {.input = {.quant_type = rounds ? type : FFK_TYPE_NONE, .quant_group = rounds ? 128 : 0},
            .weights = {weights, gated ? weights : ffk_matrix{}},
            .epilogue = {.gated = gated,
                         .activation = gated ? FFK_ACTIVATION_SILU : FFK_ACTIVATION_IDENTITY},
            .experts = experts};
}

ffk_layer layer_of(ffk_type type, bool rounds, int64_t hidden, int64_t intermediate,
                   int32_t experts) {
    return {.projection_count = 2,
            .projections = {projection_of(type, rounds, intermediate, hidden, true, experts),
                            projection_of(type, rounds, hidden, intermediate, false, experts)},
            .top_k = experts > 0 ? 8 : 0};
}

int64_t shared_bytes_of(const ffk_matmul_step &step) {
    const ffk_config &config = step.config;
    const ffk_matrix &weights = step.projection.weights[FFK_UP];
    switch (config.kernel) {
    case FFK_KERNEL_TILED:
        return ffk_tiled_shared_bytes(weights.type, &config);
    case FFK_KERNEL_PACKED_TILED:
        return ffk_packed_tiled_shared_bytes(ffk_window_bytes(&weights), &config);
    case FFK_KERNEL_PIPELINED:
        return ffk_pipelined_shared_bytes(config.token_tile);
    case FFK_KERNEL_PACKED_STREAMING:
        return int64_t{config.split} *
               ffk_packed_streaming_warp_bytes(config.token_tile,
                                               config.loader == FFK_LOADER_CONVERTING);
    default:
        return 0;
    }
}

// Checks every plan against what the card has, and returns the text of the best guess.
std::string check_plans(const ffk_facts &facts, const ffk_layer &layer, int64_t tokens) {
    const ffk_call call = ffk_typical_call(&layer, tokens);
    const size_t bound = ffk_plan_workspace_bound(&facts, &layer, tokens);
    ffk_choice choices[FFK_MAX_CHOICES];
    char text[512] = "";
    for (int i = ffk_plan_list(&facts, &layer, &call, choices, FFK_MAX_CHOICES); i-- > 0;) {
        ffk_plan plan;
        ffk_plan_build(&facts, &layer, &call, &choices[i], nullptr, &plan);
        ffk_plan_describe(&plan, text, sizeof text);
        EXPECT_LE(plan.workspace_bytes, bound) << text;
        for (const ffk_step *step = plan.steps; step < plan.steps + plan.step_count; step++) {
            if (step->kind != FFK_STEP_MATMUL)
                continue;
            const ffk_config &config = step->matmul.config;
            EXPECT_LE(shared_bytes_of(step->matmul), facts.block_shared_bytes) << text;
            EXPECT_TRUE(facts.hopper || config.cluster == 0) << text;
        }
        EXPECT_THAT(text, testing::Not(testing::HasSubstr(facts.tiled ? "pipelined" : "tiled")));
    }
    return text;
}

class QuickCards : public testing::TestWithParam<Card> {};

INSTANTIATE_TEST_SUITE_P(, QuickCards, testing::ValuesIn(cards),
                         [](const auto &info) { return std::string(info.param.name); });

TEST_P(QuickCards, PackedWeightsHaveKernelsOfTheirOwnAtEverySize) {
    const ffk_facts facts = facts_of(GetParam());
    for (const ffk_type type : {FFK_TYPE_Q4_0, FFK_TYPE_U4, FFK_TYPE_Q6_K, FFK_TYPE_E4M3})
        for (const ffk_layer &layer :
             {layer_of(type, false, 256, 256, 0), layer_of(type, false, 4096, 14336, 0),
              layer_of(type, false, 2048, 768, 128)})
            for (const int64_t tokens : {1, 2, 9, 16, 33, 100, 2048}) {
                const std::string best = check_plans(facts, layer, tokens);
                EXPECT_THAT(best, testing::Not(testing::ContainsRegex("generic|cublaslt")));
                if (tokens == 1 || tokens == 2048) {
                    EXPECT_THAT(best, testing::HasSubstr(tokens == 1   ? "packed streaming"
                                                         : facts.tiled ? "packed tiled"
                                                                       : "pipelined"));
                }
            }
}

TEST_P(QuickCards, LargeBatchesOfExpertsNeverStream) {
    const ffk_facts facts = facts_of(GetParam());
    for (const ffk_type type : {FFK_TYPE_BF16, FFK_TYPE_F16, FFK_TYPE_E4M3})
        EXPECT_THAT(check_plans(facts, layer_of(type, type == FFK_TYPE_E4M3, 2048, 768, 128), 2048),
                    testing::Not(testing::ContainsRegex("generic|streaming")));
}

ffk_choice best_guess(const ffk_facts &facts, const ffk_layer &layer, int64_t tokens) {
    const ffk_call call = ffk_typical_call(&layer, tokens);
    ffk_choice best;
    ffk_plan_list(&facts, &layer, &call, &best, 1);
    return best;
}

TEST_P(QuickCards, SplitKFillsTheCard) {
    const ffk_facts facts = facts_of(GetParam());
    const ffk_config down =
        best_guess(facts, layer_of(FFK_TYPE_Q4_0, false, 2048, 14336, 0), 64).configs[1];
    const int64_t blocks = ffk_ceil_div(2048, down.row_tile) * ffk_ceil_div(64, down.token_tile);
    EXPECT_GE(2 * blocks * down.split, facts.processors);
}

TEST_P(QuickCards, FloatExpertsAvoidTheNarrowestTile) {
    const ffk_choice best =
        best_guess(facts_of(GetParam()), layer_of(FFK_TYPE_BF16, false, 2048, 768, 128), 1024);
    EXPECT_GE(best.configs[0].token_tile, 64);
    EXPECT_GE(best.configs[1].token_tile, 64);
}

TEST_P(QuickCards, TuningReachesEveryStreamingVariantOfASmallLayer) {
    const ffk_facts facts = facts_of(GetParam());
    const ffk_layer layer = {
        .projection_count = 1,
        .projections = {projection_of(FFK_TYPE_Q4_0, false, 45, 4384, true, 0)}};
    std::set<std::pair<int, int>> variants;
    for (const int64_t tokens : {7, 29}) {
        const ffk_call call = ffk_typical_call(&layer, tokens);
        ffk_choice choices[FFK_MAX_CHOICES];
        for (int i = ffk_plan_list(&facts, &layer, &call, choices, FFK_MAX_CHOICES); i-- > 0;)
            if (const ffk_config &config = choices[i].configs[0];
                config.kernel == FFK_KERNEL_PACKED_STREAMING)
                variants.emplace(config.token_tile, config.row_tile);
    }
    using testing::Pair;
    EXPECT_THAT(variants,
                testing::ElementsAre(Pair(8, 16), Pair(8, 32), Pair(16, 16), Pair(16, 32)));
}

// Two blocks of the widest tile hide each other's barriers. Where one fits, it needs all the warps.
TEST(QuickBestGuess, PipelinedBlocksFollowTheMultiprocessorsMemory) {
    ffk_facts facts = facts_of({"", 80, 132, 99, 1980, 3352});
    const ffk_layer layer = layer_of(FFK_TYPE_Q4_0, false, 4096, 14336, 0);
    const ffk_config alone = best_guess(facts, layer, 4096).configs[0];
    facts.processor_shared_bytes = 228 << 10;
    const ffk_config paired = best_guess(facts, layer, 4096).configs[0];
    EXPECT_EQ(alone.token_tile, 128);
    EXPECT_EQ(alone.row_tile, 256);
    EXPECT_EQ(paired.token_tile, 128);
    EXPECT_EQ(paired.row_tile, 128);
}

TEST(QuickBestGuess, ALayerOnHopperKeepsToOneKernel) {
    const ffk_facts facts = facts_of(cards[3]);
    for (const int64_t hidden : {1024, 2048, 3072, 4096, 7168})
        for (const int64_t intermediate : {2048, 5632, 8192, 14336}) {
            const ffk_choice best =
                best_guess(facts, layer_of(FFK_TYPE_Q4_0, false, hidden, intermediate, 0), 16);
            EXPECT_EQ(best.configs[0].kernel, best.configs[1].kernel)
                << hidden << " x " << intermediate;
        }
}

} // namespace
