// Inputs of the kinds that have broken other kernel libraries, with answers known on paper.
#include "tests/support/block_format.h"
#include "tests/support/fixture.h"
#include "tests/support/random.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace ffk_test {
namespace {

class EdgeCaseTest : public DeviceTest {
  protected:
    // The sums, the intermediate and y may each be rounded to bf16.
    void check_all_are(const Case &recipe, const Problem &problem, double value) {
        walk(recipe, problem, [&](const Matrix &y, const ffk_plan_info &) {
            return all_near(y, value, 2 * unit_roundoff(BF16));
        });
    }

    // Every input of down is 4096 and is rounded to int8, so the sum of a group is far past f16.
    // Down's blocks are filled with `byte` and have the scale 2^-10.
    void check_huge_sums(ffk_type type, uint8_t byte, std::optional<double> want = {}) {
        for (const int64_t tokens : {1, 9, 130}) {
            Case recipe{.tokens = tokens,
                        .intermediate = block_values(type),
                        .outputs = 32,
                        .gated = false,
                        .quantize_intermediate = int8_groups,
                        .options = {.activation = FFK_ACTIVATION_IDENTITY}};
            Problem problem = make_unit_problem(recipe);
            problem.x = Matrix(recipe.x_type, tokens, recipe.inputs, 4096);
            recipe.down_type = type;
            Matrix &down = problem.layer.down.matrix;
            down = Matrix(type, down.rows, down.cols);
            std::ranges::fill(down.bytes, byte);
            for (int64_t row = 0; row < down.rows; row++)
                set_block_scale(type, down.block(row, 0), 0x1p-10);
            check_all_are(recipe, problem, want.value_or(4096 * down.at(0, 0) * double(down.cols)));
        }
    }

    // A plain linear of these e4m3 weights, which are all 1, gives 128 times the scale of each row.
    void check_row_scales(const Matrix &weights, const std::function<double(int64_t)> &scale_of) {
        Matrix want(F32, weights.rows, 128), sums(F32, 17, weights.rows);
        for (int64_t output = 0; output < weights.rows; output++) {
            want.fill_row(output, scale_of(output));
            for (int64_t token = 0; token < sums.rows; token++)
                sums.set(token, output, 128 * scale_of(output));
        }
        const PlacedMatrix source(device, weights), y(device, poisoned(F32, weights.rows, 128));
        const ffk_weights placed = source.weights();
        require(ffk_dequantize(device.stream(), &placed, &y.view));
        EXPECT_TRUE(same_bits(y.read(), want));

        const Case recipe{.tokens = sums.rows,
                          .outputs = weights.rows,
                          .gated = false,
                          .type = E4M3,
                          .blocks = weights.blocks,
                          .scale_type = weights.scales->type,
                          .y_type = F32};
        Problem problem = make_unit_problem(recipe);
        problem.layer.up.matrix = weights;
        walk(recipe, problem,
             [&](const Matrix &got, const ffk_plan_info &) { return same_bits(got, sums); });
        expect_reached(all_kernels);
    }

    // Only the rows are written, so the gigabytes between them are never touched.
    struct FarRows {
        std::shared_ptr<ffk_buffer> buffer;
        ffk_view view;

        char *row(int64_t index) const {
            return static_cast<char *>(view.data) + index * view.row_stride * size_of(view.type);
        }
    };

    FarRows place_far_apart(const Matrix &matrix, int64_t stride) {
        ffk_buffer *buffer = nullptr;
        const size_t bytes = (matrix.rows - 1) * stride * size_of(matrix.type) + matrix.row_bytes();
        require(ffk_buffer_create(device.context(), FFK_MEMORY_DEVICE, bytes, &buffer));
        const FarRows placed{{buffer, ffk_buffer_destroy},
                             {FFK_SIZED(ffk_view), .data = ffk_buffer_data(buffer),
                              .type = matrix.type, .rows = matrix.rows, .cols = matrix.cols,
                              .row_stride = stride}};
        for (int64_t row = 0; row < matrix.rows; row++)
            require(ffk_copy(device.stream(), placed.row(row),
                             &matrix.bytes[row * matrix.row_bytes()], matrix.row_bytes()));
        device.synchronize();
        return placed;
    }

    Matrix gather(const FarRows &placed) {
        Matrix matrix(placed.view.type, placed.view.rows, placed.view.cols);
        for (int64_t row = 0; row < matrix.rows; row++)
            require(ffk_copy(device.stream(), &matrix.bytes[row * matrix.row_bytes()],
                             placed.row(row), matrix.row_bytes()));
        device.synchronize();
        return matrix;
    }
};

FFK_DEVICE_SUITE_OF(EdgeCases, EdgeCaseTest);

Case unit_ffn(int64_t tokens, ffk_type type = BF16) {
    return {.tokens = tokens, .inputs = 128, .intermediate = 128, .outputs = 128, .type = type};
}

TEST_P(EdgeCases, UnitFfn) {
    for (const ffk_type type : weight_types)
        for (const int64_t tokens : {1, 40})
            check_all_are(unit_ffn(tokens, type), make_unit_problem(unit_ffn(tokens, type)),
                          silu_of_one);
}

TEST_P(EdgeCases, HugeSums) {
    const ffk_isa last = device.is_gpu() ? FFK_ISA_BEST : FFK_ISA_NEON_DOT;
    for (int isa = FFK_ISA_BEST; isa <= last; isa++) {
        SCOPED_TRACE(text("isa_limit %d", isa));
        device = open({.isa_limit = ffk_isa(isa)});
        check_huge_sums(Q4_0, 0x99, 128);
        for (const ffk_type type : block_types)
            check_huge_sums(type, 0xFF); // Each format then has the same weight throughout.
    }
}

TEST_P(EdgeCases, PartialScaleBlock) {
    Matrix weights(E4M3, 1000, 128, 1);
    Matrix &scales = weights.add_scales(F32, {});
    for (int block = 0; block < 8; block++)
        scales.set(block, 0, block + 1);
    check_row_scales(weights, [](int64_t row) { return std::floor(double(row) / 128) + 1; });
}

// Rows 192 to 383 of a matrix whose three blocks have the scales 1, 2 and 4.
TEST_P(EdgeCases, SliceCutsABlock) {
    Matrix weights(E4M3, 192, 128, 1);
    weights.add_scales(F32, {.row_offset = 64}, 2).set(1, 0, 4);
    check_row_scales(weights, [](int64_t row) { return row < 64 ? 2 : 4; });
}

TEST_P(EdgeCases, ScalesThatAreExponents) {
    Matrix weights(E4M3, 384, 128, 1);
    weights.add_scales(UE8M0, {}).bytes = {120, 127, 130};
    check_row_scales(weights, [](int64_t row) { return row < 128 ? 0x1p-7 : row < 256 ? 1 : 8; });
}

TEST_P(EdgeCases, OddWidths) {
    for (const int64_t intermediate : {1, 1234, 3420})
        check({.tokens = 2,
               .intermediate = intermediate,
               .outputs = 128,
               .placement = {FFK_STORAGE_BORROW, Pairing::stacked}});
}

TEST_P(EdgeCases, QuickEveryBufferHasExactlyItsSize) {
    plans = Plans::few;
    const Case recipes[] = {
        {.tokens = 1, .inputs = 580, .outputs = 21, .type = F32, .x_type = F32},
        {.tokens = 1, .inputs = 77, .outputs = 21, .type = E4M3, .blocks = {16, 16}},
        {.tokens = 9,
         .inputs = 336,
         .outputs = 21,
         .type = F16,
         .bias_type = F16,
         .norm_type = BF16,
         .residual_type = BF16},
        {.tokens = 9, .inputs = 336, .outputs = 21, .type = I8, .blocks = per_row, .x_type = I8},
        {.tokens = 127, .inputs = 72, .intermediate = 40, .outputs = 21},
        {.tokens = 129, .inputs = 208, .outputs = 131, .gated = false, .type = E4M3},
    };
    for (Case recipe : recipes) {
        recipe.placement.storage = FFK_STORAGE_BORROW_CONSTANT;
        recipe.make_exact();
        check(recipe);
    }
    expect_reached(all_kernels);
}

// Both projections are 300, so the intermediate is 90000, which f16 cannot hold.
TEST_P(EdgeCases, IntermediateBeyondTheRangeOfF16) {
    for (const int64_t intermediate : {32, 64})
        for (const int64_t tokens : {1, 63, 64, 512}) {
            const Case recipe{.tokens = tokens,
                              .intermediate = intermediate,
                              .outputs = 128,
                              .type = F16,
                              .x_type = F16,
                              .y_type = F16};
            Problem problem = make_unit_problem(recipe);
            problem.layer.gate.matrix = Matrix(F16, intermediate, 128, 300.0 / 128);
            problem.layer.up.matrix = problem.layer.gate.matrix;
            problem.layer.down.matrix =
                Matrix(F16, 128, intermediate, 0x1p-5 / double(intermediate));
            walk(recipe, problem, [](const Matrix &y, const ffk_plan_info &) {
                return all_near(y, 2812.5, 2 * unit_roundoff(F16));
            });
        }
    expect_reached(all_kernels);
}

TEST_P(EdgeCases, ARowOfZerosGivesZeros) {
    const QuantizationCase roundings[] = {{}, {I8}, {E4M3, 0, 32}, {I8, 0.03F}};
    for (const ffk_type type : {F16, E4M3, I8})
        for (const QuantizationCase &rounding : roundings)
            for (const ffk_type norm_type : {NONE, BF16}) {
                Case recipe = unit_ffn(17, type);
                recipe.norm_type = norm_type;
                recipe.quantize_input = recipe.quantize_intermediate = rounding;
                Problem problem = make_problem(recipe);
                problem.x.fill_row(0, 0);
                walk(recipe, problem, [](const Matrix &y, const ffk_plan_info &) {
                    return all_near(y.slice(0, 1), 0, 0);
                });
            }
    expect_reached(all_kernels);
}

TEST_P(EdgeCases, NaNInTheGapsBetweenRows) {
    Case recipe = unit_ffn(3);
    recipe.call.x.padding = recipe.call.y.padding = 8;
    check_all_are(recipe, make_unit_problem(recipe), silu_of_one);
}

TEST_P(EdgeCases, ANaNWeightReachesItsOwnOutputOnly) {
    for (const ffk_type type : {F32, F16, BF16, E4M3}) {
        const Case recipe{.tokens = 17, .gated = false, .type = type, .y_type = F32};
        Problem problem = make_unit_problem(recipe);
        problem.layer.up.matrix.set(5, 77, NAN);
        Matrix want(F32, recipe.tokens, recipe.outputs, 1);
        for (int64_t token = 0; token < recipe.tokens; token++)
            want.set(token, 5, NAN);
        walk(recipe, problem,
             [&](const Matrix &y, const ffk_plan_info &) { return same_bits(y, want); });
    }
}

TEST_P(EdgeCases, LargeBatchPastTheGridLimit) {
    plans = Plans::few;
    Case recipe = unit_ffn(65537);
    for (const ffk_type type : {BF16, F32}) { // Long batches of bf16 are tiled, not streamed.
        recipe.type = type;
        check_all_are(recipe, make_unit_problem(recipe), silu_of_one);
    }
    expect_reached(all_kernels);
}

TEST_P(EdgeCases, LargeRowCountPastTheGridLimit) {
    plans = Plans::few;
    check({.tokens = 2, .inputs = 64, .outputs = 16 * 65536 + 3, .gated = false, .type = E4M3});
    expect_reached(streaming | generic);
}

constexpr int64_t far_stride = (int64_t{1} << 30) + 64;

TEST_P(EdgeCases, LargeOffsetsInXAndY) {
    const Problem problem = make_problem(unit_ffn(3));
    const Operation op(device, problem.layer);
    const Expected expected = reference(problem, Pipeline::fused);
    const FarRows x = place_far_apart(problem.x, far_stride);
    ffk_args args{FFK_SIZED(ffk_args), .x = &x.view};
    for (int32_t count = 1; args.plan < count; args.plan++) {
        const FarRows y = place_far_apart(poisoned(BF16, 3, 128), far_stride);
        args.y = &y.view;
        const ffk_plan_info plan = op.explain(args);
        count = plan.plan_count;
        require(ffk_run(op.get(), device.stream(), &args));
        ASSERT_TRUE(within_bounds(gather(y), expected)) << plan.kernels;
    }
}

TEST_P(EdgeCases, LargeOffsetsInWeights) {
    const Problem problem = make_problem({.tokens = 17, .outputs = 3, .gated = false});
    const FarRows far = place_far_apart(problem.layer.up.matrix, far_stride);
    PlacedLayer placed(device, problem.layer, {.storage = FFK_STORAGE_BORROW});
    placed.up.data = far.view.data;
    placed.up.row_stride = far_stride;
    for (const ffk_storage storage : {FFK_STORAGE_BORROW, FFK_STORAGE_COPY}) {
        placed.options.storage = storage;
        ffk_op *op = nullptr;
        require(placed.create(device.stream(), &op));
        const std::shared_ptr<ffk_op> owner(op, ffk_op_destroy);
        Call call(device, problem);
        for (ffk_plan_info plan{FFK_SIZED(ffk_plan_info), .plan_count = 1};
             call.args.plan < plan.plan_count; call.args.plan++) {
            require(ffk_op_explain(op, &call.args, &plan));
            call.reset();
            require(ffk_run(op, device.stream(), &call.args));
            ASSERT_TRUE(within_bounds(call.y().read(), reference(problem, pipeline_of(plan))))
                << plan.kernels;
        }
    }
}

TEST_P(EdgeCases, LargeOffsetsInDequantize) {
    const Matrix values = Random(1).gaussian(BF16, 3, 128);
    const FarRows source = place_far_apart(values, far_stride);
    const FarRows y = place_far_apart(poisoned(BF16, 3, 128), far_stride);
    const ffk_weights weights{
        FFK_SIZED(ffk_weights),  .data = source.view.data, .type = BF16, .rows = 3, .cols = 128,
        .row_stride = far_stride};
    require(ffk_dequantize(device.stream(), &weights, &y.view));
    EXPECT_TRUE(same_bits(gather(y), values));
}

TEST_P(EdgeCases, LargeModelLayers) {
    check({.tokens = 1, .inputs = 4096, .intermediate = 14336, .outputs = 4096});
    check({.tokens = 17,
           .inputs = 7168,
           .intermediate = 2048,
           .outputs = 7168,
           .type = E4M3,
           .norm_type = BF16,
           .residual_type = BF16});
    expect_reached(all_kernels);
}

// More weights than cuBLASLt plans decode at once, cut inside a block of scales.
TEST_P(EdgeCases, LargeWeightsDecodedInPieces) {
    plans = Plans::few;
    check({.tokens = 33,
           .inputs = 8192,
           .outputs = 8301,
           .gated = false,
           .type = E4M3,
           .blocks = {.row_offset = 40}});
    expect_reached(streaming | cublaslt);
}

} // namespace
} // namespace ffk_test
