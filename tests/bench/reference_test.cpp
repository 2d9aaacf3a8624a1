// The data, reference and timer that the benchmarks share with the rest of the program.
#include "bench/bench.h"
#include "reference/reference.h"

extern "C" {
#include "bench/harness/formats.h"
}

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace {

ffk_view f32_view(float *data, int64_t rows, int64_t cols) {
    return {FFK_SIZED(ffk_view), .data = data, .type = FFK_TYPE_F32, .rows = rows, .cols = cols};
}

ffk_weights weights_of(const void *data, ffk_type type, int64_t rows, int64_t cols) {
    return {FFK_SIZED(ffk_weights), .data = data, .type = type, .rows = rows, .cols = cols};
}

TEST(BenchValues, DecodesTheEdgesOfEachType) {
    const uint8_t bytes[] = {0x38, 0xFE, 0x01, 0x7F, 0xFF};
    EXPECT_EQ(reference_value(bytes, FFK_TYPE_E4M3, 0), 1);
    EXPECT_EQ(reference_value(bytes, FFK_TYPE_E4M3, 1), -448);
    EXPECT_EQ(reference_value(bytes, FFK_TYPE_E4M3, 2), 0x1p-9);
    EXPECT_TRUE(std::isnan(reference_value(bytes, FFK_TYPE_E4M3, 3)));
    EXPECT_EQ(reference_value(bytes, FFK_TYPE_I8, 1), -2);
    EXPECT_EQ(reference_value(bytes, FFK_TYPE_UE8M0, 3), 1);
    EXPECT_TRUE(std::isnan(reference_value(bytes, FFK_TYPE_UE8M0, 4)));
    const uint16_t halves[] = {0x7BFF, 0x0001, 0xFC00, 0xC020};
    EXPECT_EQ(reference_value(halves, FFK_TYPE_F16, 0), 65504);
    EXPECT_EQ(reference_value(halves, FFK_TYPE_F16, 1), 0x1p-24);
    EXPECT_EQ(reference_value(halves, FFK_TYPE_F16, 2), -INFINITY);
    EXPECT_EQ(reference_value(halves, FFK_TYPE_BF16, 3), -2.5);
}

TEST(BenchValues, FillsEveryTypeWithTheAskedDeviation) {
    const int count = 20000;
    std::vector<float> data(count);
    for (ffk_type type : {FFK_TYPE_F32, FFK_TYPE_F16, FFK_TYPE_BF16, FFK_TYPE_E4M3, FFK_TYPE_I8}) {
        reference_fill(data.data(), type, count, 30, 7);
        double sum = 0, squares = 0;
        for (int i = 0; i < count; i++) {
            double value = reference_value(data.data(), type, i);
            sum += value;
            squares += value * value;
        }
        // Both bounds are about 5 standard errors.
        EXPECT_NEAR(sum / count, 0, 1) << type;
        EXPECT_NEAR(std::sqrt(squares / count), 30, 0.75) << type;
    }
}

TEST(BenchValues, FillsBlockFormatsWithAboutTheAskedDeviation) {
    const int count = 256 * 40;
    std::vector<uint16_t> data(count);
    for (int type = 1; const ffk_type_info *info = ffk_type_describe(ffk_type(type)); type++) {
        if (!info->is_block)
            continue;
        reference_fill(data.data(), ffk_type(type), count, 0.02f, 7);
        double squares = 0;
        for (int i = 0; i < count; i++)
            squares += std::pow(reference_value(data.data(), ffk_type(type), i), 2);
        // The scales of 40 blocks leave a standard error of 5%, around a mean that is 4% too high.
        EXPECT_NEAR(std::sqrt(squares / count), 0.02, 0.005) << type;
    }
}

TEST(BenchValues, EveryTypeOfWeightsHasADecoderAndIsMeasured) {
    for (int type = 1; const ffk_type_info *info = ffk_type_describe(ffk_type(type)); type++) {
        if (!info->is_weight)
            continue;
        EXPECT_EQ(reference_require_decoder(ffk_type(type)), FFK_OK) << info->name;
        EXPECT_NE(bench_format_of(ffk_type(type), false), nullptr) << info->name;
    }
}

// Random codes and zero points, and scales that are powers of two, leave nothing to round.
TEST(BenchValues, ReadsEveryLayoutAndFormOfZeroPointsAsTheLibraryDoes) {
    constexpr int64_t rows = 16, cols = 64, groups = 2;
    const ffk_context_desc cpu = {FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CPU};
    ffk_context *context = nullptr;
    ffk_stream *stream = nullptr;
    ASSERT_EQ(ffk_context_create(&cpu, &context), FFK_OK);
    ASSERT_EQ(ffk_stream_create(context, &stream), FFK_OK);
    std::vector<uint32_t> words(rows * cols);
    std::vector<int32_t> indices(cols);
    std::vector<float> factors(rows * groups), got(rows * cols);
    for (int64_t i = 0; i < rows * cols; i++) {
        words[i] = uint32_t(reference_uniform(1, i) * 0x1p32);
        indices[i % cols] = int32_t(words[i] % groups);
        factors[i % (rows * groups)] = float(1 << words[i] % 7);
    }
    const ffk_scales scales = {
        FFK_SIZED(ffk_scales), .data = factors.data(), .type = FFK_TYPE_F32,        .rows = rows,
        .cols = groups,        .block_rows = 1,        .block_cols = cols / groups, .row_stride = 1,
        .col_stride = rows};
    const ffk_view global = f32_view(&factors[3], 1, 1), y = f32_view(got.data(), rows, cols);
    const ffk_view index = {FFK_SIZED(ffk_view), .data = indices.data(), .type = FFK_TYPE_I32,
                            .rows = 1, .cols = cols};
    int turn = 0;
    for (const ffk_type type : {FFK_TYPE_U4, FFK_TYPE_U8})
        for (const ffk_layout layout : {FFK_LAYOUT_ROWS, FFK_LAYOUT_GPTQ, FFK_LAYOUT_AWQ})
            for (const ffk_zero_form form :
                 {FFK_ZEROS_BYTES, FFK_ZEROS_WORDS, FFK_ZEROS_GPTQ_V1, FFK_ZEROS_AWQ}) {
                if (type == FFK_TYPE_U8 && (layout == FFK_LAYOUT_AWQ || form == FFK_ZEROS_AWQ))
                    continue;
                const ffk_zero_points zeros = {
                    FFK_SIZED(ffk_zero_points), .data = &words[500], .form = form,
                    .row_offset = form == FFK_ZEROS_BYTES ? 0 : turn % 4};
                const ffk_weights weights = {FFK_SIZED(ffk_weights),
                                             .data = words.data(),
                                             .type = type,
                                             .rows = rows,
                                             .cols = cols,
                                             .scales = &scales,
                                             .layout = layout,
                                             .zero_points = &zeros,
                                             .global_scale = &global,
                                             .global_scale_divides = turn % 2 == 0,
                                             .group_index = turn++ % 3 ? nullptr : &index};
                EXPECT_EQ(ffk_dequantize(stream, &weights, &y), FFK_OK) << ffk_last_error();
                std::vector<double> want(rows * cols);
                for (int64_t row = 0; row < rows; row++)
                    reference_decode_row(&weights, row, &want[row * cols]);
                EXPECT_EQ(std::vector<double>(got.begin(), got.end()), want) << turn;
            }
    ffk_stream_destroy(stream);
    ffk_context_destroy(context);
}

TEST(BenchValues, ATypeWithoutADecoderIsAnError) {
    const int64_t data[2] = {};
    const double x[2] = {1, 1};
    double y = 0;
    const ffk_weights weights = weights_of(data, FFK_TYPE_I64, 1, 2);
    EXPECT_EQ(reference_project(&weights, x, 1, &y), FFK_ERROR_UNSUPPORTED);
    EXPECT_STREQ(ffk_last_error(), "the float64 reference has no decoder for i64");
    EXPECT_TRUE(std::isnan(reference_value(data, FFK_TYPE_I64, 0)));
}

TEST(BenchRouting, RanksTiesByIndexAndNaNLast) {
    const double logits[] = {NAN, 0, std::log(3.0), 0};
    const ffk_routing rule = {FFK_SIZED(ffk_routing), .scoring = FFK_SCORING_SIGMOID, .scale = 2};
    std::vector<int32_t> ids(4);
    double weights[4];
    reference_route(&rule, logits, 4, 4, ids.data(), weights);
    EXPECT_EQ(ids, (std::vector<int32_t>{2, 1, 3, 0}));
    EXPECT_DOUBLE_EQ(weights[0], 1.5);
    EXPECT_DOUBLE_EQ(weights[1], 1);
}

TEST(BenchRouting, ChoosesOnlyFromTheBestGroups) {
    const double logits[] = {3, -9, 1, 2};
    const ffk_routing rule = {FFK_SIZED(ffk_routing), .scoring = FFK_SCORING_SIGMOID,
                              .renormalize = true, .groups = 2, .top_groups = 1};
    std::vector<int32_t> ids(2);
    double weights[2];
    reference_route(&rule, logits, 4, 2, ids.data(), weights);
    EXPECT_EQ(ids, (std::vector<int32_t>{3, 2}));
    EXPECT_DOUBLE_EQ(weights[0] + weights[1], 1);
}

TEST(BenchError, IsThatOfTheWorstRowAndKeepsNaN) {
    float y[] = {3, 4, 3, 5, 3, 4};
    const double reference[] = {3, 4, 3, 4, 3, 4};
    ffk_view view = f32_view(y, 3, 2);
    EXPECT_DOUBLE_EQ(reference_error(&view, reference), 0.2);
    y[0] = NAN;
    EXPECT_TRUE(std::isnan(reference_error(&view, reference)));
}

// An f32 layer with everything that the reference must follow, each in an awkward layout.
class BenchLayer : public testing::Test {
  protected:
    static constexpr int tokens = 3, hidden = 40, wide = 24;

    void SetUp() override {
        ffk_context_desc cpu = {FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CPU};
        ASSERT_EQ(ffk_context_create(&cpu, &context), FFK_OK);
        ASSERT_EQ(ffk_stream_create(context, &stream), FFK_OK);
        reference_fill(reals, FFK_TYPE_F32, std::size(reals), 0.5f, 1);
        reference_fill(codes, FFK_TYPE_E4M3, std::size(codes), 1, 2);
        gate.row_stride = hidden + 3;
        gate.bias = &bias;
        up.scales = &scales;
        down.transposed = true;
        x.row_stride = hidden + 1;
    }

    void TearDown() override {
        ffk_stream_destroy(stream);
        ffk_context_destroy(context);
    }

    double error_of_ffk() {
        float result[tokens * hidden];
        double reference[tokens * hidden];
        ffk_view y = f32_view(result, tokens, hidden);
        ffk_args args = {FFK_SIZED(ffk_args), .x = &x, .y = &y, .residual = &x};
        ffk_op *op = nullptr;
        bool ran = ffk_ffn_create(stream, &desc, &op) == FFK_OK &&
                   ffk_run(op, stream, &args) == FFK_OK &&
                   reference_ffn(&desc, &x, &x, reference) == FFK_OK;
        EXPECT_TRUE(ran) << ffk_last_error();
        ffk_op_destroy(op);
        return ran ? reference_error(&y, reference) : NAN;
    }

    ffk_context *context = nullptr;
    ffk_stream *stream = nullptr;
    float reals[4000];
    uint8_t codes[wide * hidden];
    ffk_view x = f32_view(reals, tokens, hidden), bias = f32_view(reals + 200, 1, wide);
    ffk_view norm_weight = f32_view(reals + 300, 1, hidden);
    ffk_scales scales = {FFK_SIZED(ffk_scales),
                         .data = reals + 400,
                         .type = FFK_TYPE_F32,
                         .rows = 2,
                         .cols = 4,
                         .block_rows = 16,
                         .block_cols = 12,
                         .row_stride = 1,
                         .col_stride = 2,
                         .row_offset = 5,
                         .col_offset = 7};
    ffk_weights gate = weights_of(reals + 500, FFK_TYPE_F32, wide, hidden);
    ffk_weights up = weights_of(codes, FFK_TYPE_E4M3, wide, hidden);
    ffk_weights down = weights_of(reals + 2000, FFK_TYPE_F32, hidden, wide);
    ffk_rms_norm norm = {FFK_SIZED(ffk_rms_norm), .weight = &norm_weight, .weight_offset = 1};
    ffk_op_options options = {FFK_SIZED(ffk_op_options), .norm = &norm};
    ffk_ffn_desc desc = {FFK_SIZED(ffk_ffn_desc), .gate = &gate, .up = &up, .down = &down,
                         .options = &options};
};

TEST_F(BenchLayer, ReferenceAgreesWithTheLibraryOnEveryActivation) {
    for (int activation = 0; activation <= FFK_ACTIVATION_SILU_CLAMPED; activation++) {
        options.activation = static_cast<ffk_activation>(activation);
        EXPECT_LE(error_of_ffk(), 1e-5) << activation;
    }
    desc.gate = nullptr;
    options.activation = FFK_ACTIVATION_GELU_ERF;
    EXPECT_LE(error_of_ffk(), 1e-5);
}

TEST_F(BenchLayer, TimerFillsInItsResultAndRefusesAnEmptyBatch) {
    ffk_bench_timing timing = {NAN, NAN};
    ASSERT_EQ(ffk_bench_time_ffn(context, &desc, &x, &timing), FFK_OK) << ffk_last_error();
    EXPECT_TRUE(std::isfinite(timing.median_us) && std::isfinite(timing.floor_us));
    x.rows = 0;
    EXPECT_EQ(ffk_bench_time_ffn(context, &desc, &x, &timing), FFK_ERROR_INVALID);
}

TEST_F(BenchLayer, TimerTakesAMixtureWithARouter) {
    const ffk_weights router = weights_of(reals, FFK_TYPE_F32, 1, hidden);
    ffk_moe_desc mixture = {FFK_SIZED(ffk_moe_desc), .experts = 1,     .gate = &gate, .up = &up,
                            .down = &down,           .router = &router};
    ffk_bench_timing timing = {NAN, NAN};
    ASSERT_EQ(ffk_bench_time_moe(context, &mixture, &x, 4096, &timing), FFK_OK) << ffk_last_error();
    EXPECT_TRUE(std::isfinite(timing.median_us) && std::isfinite(timing.floor_us));
    mixture.router = nullptr;
    EXPECT_EQ(ffk_bench_time_moe(context, &mixture, &x, 4096, &timing), FFK_ERROR_INVALID);
}

} // namespace
