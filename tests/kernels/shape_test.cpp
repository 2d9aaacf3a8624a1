// Shapes chosen to reach every loop of the kernels, and seeded random ones with random options.
#include "tests/support/fixture.h"
#include "tests/support/random.h"

namespace ffk_test {
namespace {

Layout random_layout(Random &random) {
    if (!random.one_in(4))
        return {.padding = random.pick({0, 0, 16})};
    return {.offset = random.between(0, 9), .padding = random.between(0, 9)};
}

ffk_type random_float_or_none(Random &random) {
    return random.one_in(3) ? random.pick(float_types) : NONE;
}

Blocks random_blocks(Random &random) {
    if (!random.one_in(4))
        return random.pick(
            {Blocks{}, per_row, per_tensor, Blocks{1, 128}, Blocks{64, 256, 24, 128}});
    const int64_t rows = random.between(1, 40), cols = random.between(1, 200);
    return {rows, cols, random.between(0, rows - 1), random.between(0, cols - 1)};
}

QuantizationCase random_quantization(Random &random) {
    if (!random.one_in(6))
        return {};
    const bool is_static = random.one_in(4);
    return {random.pick(byte_types), is_static ? 0.03F : 0,
            is_static ? 0 : random.pick({0, 0, 32, 128, 100}), random_float_or_none(random)};
}

void choose_types_and_options(Random &random, Case &c) {
    c.type = random.pick({BF16, BF16, F16, F32, E4M3, I8});
    c.gated = !random.one_in(3);
    c.gate_type = random.one_in(10) ? random.pick(weight_types) : NONE;
    c.blocks = random_blocks(random);
    c.scale_type = random.pick(scale_types);
    c.x_type = random.pick({BF16, BF16, BF16, F16, F32, F32, E4M3, I8});
    c.y_type = random.pick(float_types);
    c.x_blocks = random.pick({per_row, per_tensor, Blocks{1, 128}});
    c.bias_type = random_float_or_none(random);
    c.norm_type = random_float_or_none(random);
    c.residual_type = random_float_or_none(random);
    c.quantize_input = random_quantization(random);
    if (c.intermediate) {
        c.down_type = random.one_in(4) ? random.pick(weight_types) : NONE;
        c.quantize_intermediate = random_quantization(random);
    }
    c.options.activation = random.pick(activations);
    c.gated |= is_clamped(c.options.activation);
    c.options.batch_invariant = random.one_in(8);
}

void choose_placement(Random &random, Case &c) {
    c.placement.storage =
        random.pick({FFK_STORAGE_COPY, FFK_STORAGE_BORROW, FFK_STORAGE_BORROW_CONSTANT});
    if (c.gate_type == NONE)
        c.placement.pairing =
            random.pick({Pairing::separate, Pairing::stacked, Pairing::interleaved});
    c.placement.layout = random_layout(random);
    c.placement.scale_layout = {.padding = random.between(0, 2), .transposed = random.one_in(4)};
    c.call = {random_layout(random), random_layout(random), random_layout(random)};
}

// Rows of whole 16-byte pieces, which may end anywhere in a step of the streaming kernel.
int64_t streamable(Random &random, int64_t least, int64_t most) {
    const int64_t unit = random.pick({8, 16, 64, 128});
    return unit * random.between((least + unit - 1) / unit, most / unit);
}

int64_t random_tokens(Random &random) {
    return random.between(1, random.pick({1, 8, 16, 16, 40, 70}));
}

// Eight blocks of any format are whole 16-byte pieces, but for MXFP4's sixteen.
int64_t whole_blocks(Random &random, ffk_type type, int64_t most) {
    const int64_t unit = std::max(block_values(type), random.pick<int64_t>({32, 32, 256, 512}));
    return unit * random.between(1, most / unit);
}

// Replaces the types of the weights, and with them the widths.
void choose_block_formats(Random &random, Case &c) {
    const bool long_rows = c.seed % 7 == 0, many_rows = c.seed % 7 == 1;
    c.type = block_types[c.seed % block_types.size()];
    c.inputs = whole_blocks(random, c.type, long_rows ? 16384 : many_rows ? 512 : 1536);
    c.outputs = random.between(1, long_rows ? 40 : many_rows ? 2500 : 100);
    if (c.intermediate && (long_rows || many_rows)) {
        c.intermediate = 0;
        c.down_type = NONE;
        c.quantize_intermediate = {};
    } else if (c.intermediate) {
        c.down_type = random.pick({c.type, random.pick(block_types)});
        c.intermediate = whole_blocks(random, c.down_type, 512);
    }
    if (random.one_in(3)) {
        c.quantize_input = int8_groups;
        c.quantize_intermediate = c.intermediate ? int8_groups : QuantizationCase{};
    }
}

class RandomShapeTest : public DeviceTest {
  protected:
    void check_random(uint64_t first_seed, int count,
                      const std::function<Case(Random &)> &choose_shape,
                      const std::function<void(Random &, Case &)> &revise = {}) {
        for (uint64_t seed = first_seed; seed < first_seed + count; seed++) {
            Random random(~seed);
            Case recipe = choose_shape(random);
            recipe.seed = seed;
            recipe.tokens = random_tokens(random);
            choose_types_and_options(random, recipe);
            choose_placement(random, recipe);
            if (revise)
                revise(random, recipe);
            check(recipe);
        }
    }
};

FFK_DEVICE_SUITE_OF(RandomShapes, RandomShapeTest);

TEST_P(RandomShapes, StreamableLinears) {
    check_random(1000, 120, [](Random &random) -> Case {
        return {.inputs = streamable(random, 1, 2048), .outputs = random.between(1, 150)};
    });
    expect_reached(all_kernels);
}

TEST_P(RandomShapes, StreamableFfns) {
    check_random(2000, 60, [](Random &random) -> Case {
        return {.inputs = streamable(random, 1, 640),
                .intermediate = streamable(random, 1, 640),
                .outputs = random.between(1, 200)};
    });
    expect_reached(all_kernels);
}

TEST_P(RandomShapes, LongRows) {
    check_random(3000, 40, [](Random &random) -> Case {
        return {.inputs = streamable(random, 2049, 16384), .outputs = random.between(1, 50)};
    });
    expect_reached(all_kernels);
}

TEST_P(RandomShapes, ThousandsOfRows) {
    check_random(4000, 24, [](Random &random) -> Case {
        return {.inputs = streamable(random, 1, 320), .outputs = random.between(1000, 7000)};
    });
    expect_reached(all_kernels);
}

TEST_P(RandomShapes, Ragged) {
    check_random(5000, 80, [](Random &random) -> Case {
        const auto size = [&] { return random.between(1, random.pick({9, 70, 400})); };
        return {.inputs = size(), .intermediate = random.one_in(2) ? size() : 0, .outputs = size()};
    });
    expect_reached(generic | cublaslt);
}

TEST_P(RandomShapes, BlockFormats) {
    const auto linear_or_ffn = [](Random &random) -> Case {
        return {.intermediate = random.one_in(3)};
    };
    check_random(6000, 126, linear_or_ffn, choose_block_formats);
    expect_reached(all_kernels);
}

FFK_DEVICE_SUITE(Shapes);

TEST_P(Shapes, EveryTokenCountAroundTheTiles) {
    for (const int64_t tokens : {1, 2, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 65}) {
        for (const ffk_type type : {BF16, F32, E4M3})
            check(
                {.tokens = tokens, .inputs = 576, .outputs = 27, .type = type, .norm_type = BF16});
        for (const QuantizationCase &rounding : {QuantizationCase{}, int8_groups})
            check({.tokens = tokens,
                   .inputs = 768,
                   .outputs = 27,
                   .type = Q4_0,
                   .quantize_input = rounding});
    }
    expect_reached(all_kernels);
}

TEST_P(Shapes, EveryRowCountAroundTheTiles) {
    for (const int64_t outputs : {1, 2, 7, 8, 9, 15, 16, 17, 33})
        for (const bool gated : {false, true})
            check({.tokens = 9, .inputs = 576, .outputs = outputs, .gated = gated});
    expect_reached(streaming | generic);
}

TEST_P(Shapes, ManyRowsThatAreAlsoLong) {
    check({.tokens = 17, .inputs = 4160, .outputs = 2203, .gated = false, .norm_type = BF16});
    check({.tokens = 11, .inputs = 3136, .outputs = 1101, .type = E4M3, .x_type = F32});
    for (const ffk_type type : {F32, F16, I8})
        check({.tokens = 17,
               .inputs = 1088,
               .outputs = 1101,
               .type = type,
               .options = {.batch_invariant = true}});
    expect_reached(all_kernels);
}

// Small whole numbers leave nothing to round, so one term lost or taken twice changes the bits.
TEST_P(Shapes, EveryTermIsSummedOnce) {
    Random random(1);
    const auto small_integers = [&](Matrix &matrix) {
        for (int64_t i = 0; i < matrix.rows * matrix.cols; i++)
            matrix.set(i / matrix.cols, i % matrix.cols, double(random.between(-2, 2)));
    };
    for (const ffk_type type : weight_types)
        for (const int64_t inputs : {16384, 8208, 4099}) {
            const Case recipe{.tokens = 18,
                              .inputs = inputs,
                              .outputs = 19,
                              .gated = false,
                              .type = type,
                              .y_type = F32};
            Problem problem = make_unit_problem(recipe);
            Matrix &weights = problem.layer.up.matrix;
            small_integers(problem.x);
            small_integers(weights);
            if (weights.scales)
                weights.add_scales(F32, {});
            Expected exact = reference(problem, Pipeline::fused);
            exact.bounds.assign(exact.bounds.size(), 0);
            walk(recipe, problem,
                 [&](const Matrix &y, const ffk_plan_info &) { return within_bounds(y, exact); });
        }
    expect_reached(all_kernels);
}

class AccuracyTest : public DeviceTest {
  protected:
    void check_relative_error(const Case &recipe, double fused_limit, double limit) {
        const Problem problem = make_problem(recipe);
        const Expected fused = reference(problem, Pipeline::fused);
        const Expected other = device.is_gpu() ? reference(problem, Pipeline::cublaslt) : fused;
        walk(recipe, problem, [&](const Matrix &y, const ffk_plan_info &plan) {
            const bool is_fused = !device.is_gpu() || pipeline_of(plan) == Pipeline::fused;
            const AssertionResult rows = rows_within(y, fused, is_fused ? fused_limit : limit);
            return rows ? within_bounds(y, is_fused ? fused : other) : rows;
        });
        expect_reached(all_kernels);
    }
};

FFK_DEVICE_SUITE_OF(Accuracy, AccuracyTest);

const Case expert{.tokens = 17, .inputs = 2048, .intermediate = 768, .outputs = 2048};

TEST_P(Accuracy, Bf16) {
    check_relative_error(expert, 4e-3, 1e-2);
}

TEST_P(Accuracy, F32) {
    Case recipe = expert;
    recipe.type = recipe.x_type = recipe.y_type = F32;
    check_relative_error(recipe, 1e-5, 1e-5);
}

TEST_P(Accuracy, OtherWeightTypes) {
    for (const ffk_type type : {F16, E4M3, I8, Q4_0, Q4_K})
        check_relative_error({.tokens = 17,
                              .inputs = 768,
                              .intermediate = 768,
                              .outputs = 768,
                              .type = type,
                              .blocks = type == I8 ? per_row : Blocks{}},
                             1e-2, 1e-2);
}

} // namespace
} // namespace ffk_test
