// Who holds the weights, how they lie in memory, and their scales.
#include "tests/support/fixture.h"

namespace ffk_test {
namespace {

constexpr ffk_memory memories[] = {FFK_MEMORY_DEVICE, FFK_MEMORY_HOST, FFK_MEMORY_PINNED};

FFK_DEVICE_SUITE(WeightStorage);

TEST_P(WeightStorage, Borrowed) {
    for (const ffk_storage storage : {FFK_STORAGE_BORROW, FFK_STORAGE_BORROW_CONSTANT})
        for (const ffk_type type : {BF16, E4M3})
            check_shapes({.type = type,
                          .bias_type = F32,
                          .norm_type = BF16,
                          .placement = {.storage = storage}});
    expect_reached(all_kernels);
}

TEST_P(WeightStorage, BorrowedWithAnyStrideAndAlignment) {
    for (const ffk_type type : weight_types)
        for (const Layout &layout : {awkward, Layout{.offset = 16, .padding = 16}})
            check_shapes({.type = type,
                          .bias_type = BF16,
                          .norm_type = F16,
                          .placement = {FFK_STORAGE_BORROW, Pairing::separate, layout, layout}});
    expect_reached(all_kernels);
}

TEST_P(WeightStorage, StackedAndInterleaved) {
    for (const Pairing pairing : {Pairing::stacked, Pairing::interleaved})
        for (const ffk_storage storage : {FFK_STORAGE_COPY, FFK_STORAGE_BORROW})
            for (const ffk_type type : {BF16, I8})
                check_shapes({.type = type, .placement = {storage, pairing}});
    expect_reached(all_kernels);
}

TEST_P(WeightStorage, CopiedFromEachKindOfMemory) {
    for (const ffk_memory memory : memories)
        for (const ffk_type type : {F16, E4M3})
            check({.intermediate = 72,
                   .type = type,
                   .blocks = {16, 32},
                   .bias_type = F32,
                   .norm_type = BF16,
                   .quantize_input = {.type = I8, .smoothing_type = F16},
                   .placement = {.layout = {1, 3, false, memory}, .scale_layout = {1, 2, true}}});
}

TEST_P(WeightStorage, QuickTransposedAndConverted) {
    plans = Plans::few;
    check({.inputs = 45,
           .outputs = 35,
           .type = F32,
           .options = {.copy_type = BF16},
           .placement = {.layout = {.offset = 1, .padding = 3, .transposed = true}}});
}

TEST_P(WeightStorage, EveryConversionAndTransposition) {
    for (const ffk_type type : float_types)
        for (const ffk_type copy_type : {NONE, F32, F16, BF16})
            for (const ffk_memory memory : {FFK_MEMORY_DEVICE, FFK_MEMORY_HOST})
                for (const bool transposed : {false, true})
                    check({.inputs = 77,
                           .intermediate = 64,
                           .outputs = 35,
                           .type = type,
                           .y_type = F32,
                           .options = {.copy_type = copy_type},
                           .placement = {.layout = {1, transposed ? 0 : 3, transposed, memory}}});
}

TEST_P(WeightStorage, ConversionLeavesEightBitWeightsAlone) {
    check({.intermediate = 64, .type = F32, .down_type = E4M3, .options = {.copy_type = F16}});
}

// 19 MB from pageable memory, which a GPU stages piece by piece.
TEST_P(WeightStorage, ConversionOfABigMatrix) {
    check({.tokens = 1,
           .inputs = 2112,
           .outputs = 2203,
           .gated = false,
           .type = F32,
           .options = {.copy_type = BF16},
           .placement = {.layout = {.transposed = true, .memory = FFK_MEMORY_HOST}}});
}

TEST_P(WeightStorage, BorrowedWeightsMayChangeBetweenCalls) {
    Case recipe{.tokens = 40, .intermediate = 64, .type = E4M3, .bias_type = F32, .norm_type = F32};
    const Operation op(device, make_problem(recipe).layer, {.storage = FFK_STORAGE_BORROW});
    for (recipe.seed = 1; recipe.seed <= 2; recipe.seed++) {
        const Problem problem = make_problem(recipe);
        const auto rewrite = [&](const void *data, const Matrix &matrix) {
            require(ffk_copy(device.stream(), const_cast<void *>(data), matrix.bytes.data(),
                             matrix.bytes.size()));
        };
        const auto rewrite_all = [&](const ffk_weights &placed, const Weights &weights) {
            rewrite(placed.data, weights.matrix);
            rewrite(placed.scales->data, *weights.matrix.scales);
            rewrite(placed.bias->data, weights.bias);
        };
        rewrite_all(op.placed.gate, problem.layer.gate);
        rewrite_all(op.placed.up, problem.layer.up);
        rewrite_all(op.placed.down, problem.layer.down);
        rewrite(op.placed.norm.weight->data, problem.layer.norm);
        Call call(device, problem);
        EXPECT_TRUE(
            within_bounds(call.run(op), reference(problem, pipeline_of(op.explain(call.args)))))
            << describe(recipe);
    }
}

FFK_DEVICE_SUITE(WeightScales);

const Blocks block_shapes[] = {{},      per_row,  per_tensor,     {FFK_WHOLE, 64}, {128, FFK_WHOLE},
                               {1, 64}, {1, 128}, {1, 32},        {16, 256},       {5, 192},
                               {3, 7},  {1, 1},   {FFK_WHOLE, 1}, {4096, 4096}};

// Slices that start inside a block.
const Blocks offset_blocks[] = {{128, 128, 64, 0},  {128, 128, 0, 64}, {128, 128, 127, 64},
                                {128, 128, 3, 127}, {10, 256, 9, 128}, {7, 11, 5, 10}};

Case scaled_linear(ffk_type type, Blocks blocks, ffk_type scale_type) {
    return {.tokens = 18,
            .inputs = 832,
            .outputs = 139,
            .gated = type == E4M3,
            .type = type,
            .blocks = blocks,
            .scale_type = scale_type,
            .y_type = F32};
}

TEST_P(WeightScales, EachBlockShape) {
    size_t turn = 0;
    for (const ffk_type type : byte_types)
        for (const Blocks &blocks : block_shapes)
            check(scaled_linear(type, blocks, scale_types[turn++ % scale_types.size()]));
    expect_reached(all_kernels);
}

TEST_P(WeightScales, EachType) {
    for (const ffk_type scale_type : scale_types)
        for (const ffk_type type : byte_types)
            check_shapes({.type = type, .blocks = {32, 128}, .scale_type = scale_type});
    expect_reached(all_kernels);
}

TEST_P(WeightScales, Offsets) {
    for (const ffk_type type : byte_types)
        for (const Blocks &blocks : offset_blocks) {
            Case recipe = scaled_linear(type, blocks, F32);
            recipe.placement.storage = type == I8 ? FFK_STORAGE_COPY : FFK_STORAGE_BORROW;
            check(recipe);
        }
    expect_reached(all_kernels);
}

TEST_P(WeightScales, PaddedAndColumnMajorGrids) {
    for (const ffk_storage storage : {FFK_STORAGE_COPY, FFK_STORAGE_BORROW})
        for (const Layout &layout : {awkward, Layout{.transposed = true}, Layout{1, 2, true}}) {
            Case recipe = scaled_linear(E4M3, {32, 128}, BF16);
            recipe.placement = {.storage = storage, .scale_layout = layout};
            check(recipe);
        }
    expect_reached(all_kernels);
}

// As when both are slices of one stacked matrix whose blocks do not end between them.
TEST_P(WeightScales, GateAndUpWithDifferentGrids) {
    Case recipe = scaled_linear(E4M3, {}, F32);
    Problem problem = make_problem(recipe);
    recipe.seed++;
    for (const auto &[blocks, type] : {std::pair{Blocks{128, 128, 11, 0}, F32},
                                       {per_row, F32},
                                       {Blocks{}, UE8M0},
                                       {Blocks{}, F16}}) {
        recipe.blocks = blocks;
        recipe.scale_type = type;
        problem.layer.up = make_problem(recipe).layer.up;
        check(recipe, problem);
    }
}

// With the identity as x, each output is one weight.
TEST_P(WeightScales, EveryFiniteCodeIsDecodedExactly) {
    for (const ffk_type type : byte_types) {
        const Case recipe{.tokens = 64,
                          .inputs = 64,
                          .outputs = 256,
                          .gated = false,
                          .type = type,
                          .y_type = F32};
        Problem problem = make_unit_problem(recipe);
        Matrix &weights = problem.layer.up.matrix;
        problem.x = Matrix(BF16, 64, 64);
        for (int64_t col = 0; col < 64; col++) {
            problem.x.set(col, col, 1);
            for (int64_t row = 0; row < 256; row++) {
                const uint32_t code = (row + col) % 256;
                weights.set_bits(row, col, type == E4M3 && code % 128 == 127 ? 0 : code);
            }
        }
        Expected exact = reference(problem, Pipeline::fused);
        exact.bounds.assign(exact.bounds.size(), 0);
        walk(recipe, problem,
             [&](const Matrix &y, const ffk_plan_info &) { return within_bounds(y, exact); });
    }
    expect_reached(all_kernels);
}

} // namespace
} // namespace ffk_test
