// Every instantiation and launch shape that the tuner can pick, against the reference. Each test
// walks all plans of shapes that invite them, and fails if one of them never came up.
#include "tests/support/fixture.h"
#include "tests/support/text.h"

#include <thread>

namespace ffk_test {
namespace {

FFK_GPU_SUITE(Variants);

TEST_P(Variants, StreamingInEachLoaderAndTile) {
    for (const ffk_type type : {BF16, F16, F32, E4M3, I8})
        for (const ffk_type x_type : {BF16, F16, F32})
            for (const int64_t tokens : {7, 13}) {
                const bool is_operand = is_byte_type(type) ? x_type != F32 : x_type == type;
                if (!is_operand && type != F16)
                    continue;
                Case recipe{.tokens = tokens,
                            .inputs = 4240,
                            .outputs = 19,
                            .type = type,
                            .x_type = x_type};
                const std::string tile = text("(tokens %d,", tokens > 8 && type != F32 ? 16 : 8);
                plans_run.clear();
                check(recipe);
                expect_seen((is_operand ? "gated " : "scaled ") + tile,
                            is_byte_type(type) ? "depth 1" : "depth 2");
                expect_seen("ahead 1");
                if (has_feature("sm_90"))
                    expect_seen("cluster 4");
                if (!is_operand)
                    continue;
                recipe.norm_type = x_type;
                check(recipe);
                expect_seen("normed " + tile);
            }
}

TEST_P(Variants, StreamingInInt8) {
    for (const int64_t tokens : {7, 13})
        check({.tokens = tokens,
               .inputs = 4240,
               .outputs = 19,
               .type = I8,
               .blocks = per_row,
               .quantize_input = {.type = I8}});
    for (const char *tile : {"(tokens 8,", "(tokens 16,"}) {
        expect_seen(std::string("rounding ") + tile);
        expect_seen(std::string("prepare + streaming i8 gated ") + tile);
    }
}

TEST_P(Variants, StreamingInEachBlockFormat) {
    for (const ffk_type type : block_types)
        for (const int64_t tokens : {7, 13}) {
            plans_run.clear();
            check({.tokens = tokens, .inputs = 8448, .outputs = 19, .type = type});
            expect_seen(tokens > 8 ? "(tokens 16," : "(tokens 8,",
                        has_feature("sm_90") ? "cluster 2" : "");
        }
}

TEST_P(Variants, QuickClustersAndTiles) {
    check({.tokens = 3, .inputs = 2056, .outputs = 19, .residual_type = BF16});
    check({.tokens = 131, .inputs = 520, .outputs = 40});
    if (has_feature("wgmma")) {
        expect_seen("streaming", "cluster 2");
        expect_seen("tiled", "split 2");
    }
}

// Its warps write whole boxes, but for one that has too few tokens. The last box lies partly
// outside y.
TEST_P(Variants, QuickTheWidestTileWritesThroughSharedMemory) {
    if (!has_feature("wgmma"))
        GTEST_SKIP() << "The code for this card has no tiled kernel.";
    const Case fp8{.type = E4M3, .quantize_input = {.type = E4M3, .group_size = 128}};
    for (Case recipe : {Case{.inputs = 64, .y_type = F16}, fp8}) {
        for (const bool gated : {true, false}) {
            plans_run.clear();
            recipe.tokens = 200;
            recipe.outputs = 328;
            recipe.gated = gated;
            recipe.make_exact();
            check(recipe);
            expect_seen("(tokens 128, rows 256,");
        }
    }
}

TEST_P(Variants, TheWidestTileUsesItsBoxesAgain) {
    if (!has_feature("wgmma"))
        GTEST_SKIP() << "The code for this card has no tiled kernel.";
    check({.tokens = 1100, .inputs = 64, .outputs = 3880, .gated = false}); // 144 tiles.
    expect_seen("(tokens 128, rows 256,");
}

// The largest shapes give each block several tiles, and take the ring round many times.
TEST_P(Variants, TiledInEachTileAndSplit) {
    if (!has_feature("wgmma"))
        GTEST_SKIP() << "The code for this card has no tiled kernel.";
    constexpr int64_t shapes[][3] = {
        {33, 2056, 136}, {131, 2056, 136}, {100, 136, 6200}, {1100, 328, 2216}};
    for (const ffk_type type : {BF16, F16}) {
        plans_run.clear();
        for (const auto &[tokens, inputs, outputs] : shapes) {
            Case recipe{.tokens = tokens,
                        .inputs = inputs,
                        .outputs = outputs,
                        .type = type,
                        .x_type = type,
                        .y_type = type};
            check(recipe);
            recipe.gated = false;
            recipe.residual_type = type;
            recipe.call.in_place = InPlace::residual;
            check(recipe);
            recipe.call = {};
            recipe.x_type = F32;
            recipe.y_type = tokens == 131 ? BF16 : F32;
            recipe.residual_type = tokens == 131 ? BF16 : NONE;
            check(recipe);
        }
        for (const int token_tile : {64, 128})
            for (const int row_tile : {32, 64, 128, 256})
                expect_seen(text("(tokens %d, rows %d,", token_tile, row_tile));
        for (const int split : {1, 2, 4})
            expect_seen("tiled", text("split %d,", split));
        expect_seen("multicast");
    }
}

TEST_P(Variants, QuickPipelinedInEachTileAndSplit) {
    if (has_feature("wgmma"))
        GTEST_SKIP() << "The code for this card has no pipelined kernel.";
    device = open({.no_cublaslt = true});
    for (const ffk_type type : {BF16, F16, Q4_0}) {
        plans_run.clear();
        Case recipe{.tokens = 75, .inputs = 1024, .outputs = 96, .type = type};
        check(recipe);
        recipe.gated = false;
        recipe.outputs = type == Q4_0 ? 127 : 80;
        recipe.inputs = type == Q4_0 ? 256 : 264;
        check(recipe);
        recipe.bias_type = recipe.x_type = recipe.y_type = recipe.residual_type = F32;
        recipe.call.in_place = InPlace::residual;
        check(recipe);
        for (const int token_tile : {32, 64, 128})
            expect_seen("pipelined", text("(tokens %d,", token_tile));
        for (const int row_tile : {64, 128, 256})
            expect_seen("pipelined", text("rows %d,", row_tile));
        for (const int split : {1, 2, 3, 4})
            expect_seen("pipelined", text("split %d)", split));
    }
}

TEST_P(Variants, F16WeightsWithGroupsThatCutPieces) {
    for (const int64_t group : {100, 4, 24})
        check({.inputs = 400,
               .outputs = 19,
               .type = F16,
               .quantize_input = {.type = I8, .group_size = group}});
}

TEST_P(Variants, TheFirstCallOfANewThread) {
    const Case recipe{.tokens = 64, .inputs = 4096, .outputs = 1032, .gated = false};
    const Problem problem = make_problem(recipe);
    const Operation op(device, problem.layer, recipe.placement);
    Call call(device, problem, recipe.call);
    const Matrix expected = call.run_plan(op, 0);
    call.reset();
    std::thread([&] {
        EXPECT_EQ(ffk_run(op.get(), device.stream(), &call.args), FFK_OK) << ffk_last_error();
    }).join();
    device.synchronize();
    EXPECT_TRUE(same_bits(call.y().read(), expected));
}

TEST_P(Variants, CublasLtInEightBits) {
    if (!has_feature("sm_90"))
        GTEST_SKIP() << "FP8 goes to cuBLASLt only on Hopper and later.";
    const Case layer{.tokens = 37, .inputs = 512, .intermediate = 512, .outputs = 144};
    const auto check_rounded = [&](ffk_type type, Blocks blocks, QuantizationCase rounding) {
        Case recipe = layer;
        recipe.type = type;
        recipe.blocks = blocks;
        recipe.quantize_input = recipe.quantize_intermediate = rounding;
        plans_run.clear();
        check(recipe);
        recipe.tokens = 40;
        recipe.intermediate = 0;
        recipe.quantize_intermediate = {};
        recipe.gated = false;
        check(recipe);
        recipe.bias_type = recipe.norm_type = recipe.residual_type = recipe.y_type = F32;
        check(recipe);
        expect_seen(text("cublaslt %s (algorithm 7)", ffk_type_describe(type)->name));
    };
    check_rounded(I8, per_row, {.type = I8});
    check_rounded(E4M3, per_row, {.type = E4M3});
    check_rounded(E4M3, {}, {.type = E4M3, .group_size = 128});
}

} // namespace
} // namespace ffk_test
