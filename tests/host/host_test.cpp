// What the host code does for a GPU, checked without one: a CPU context is given a GPU's facts and
// a back end that records what it is asked.
#include <gmock/gmock.h>

#include <numeric>
#include <utility>
#include <vector>

extern "C" {
#include "core/matrix.h"
#include "host/api/context.h"
#include "host/api/overlap.h"
}

namespace {

using testing::HasSubstr;

struct Record {
    bool capturing = false, has_cublaslt = true;
    int capture_queries = 0, opens = 0, runs = 0, decodes = 0, cublaslt_steps = 0;
    int block_scaled_steps = 0; // Those in which cuBLASLt applies the scales itself.
} record;

ffk_status run_steps(void *device, void *queue, const ffk_step *steps, int count) {
    record.runs++;
    for (const ffk_step *step = steps; step < steps + count; step++) {
        if (step->kind != FFK_STEP_MATMUL || step->matmul.config.kernel != FFK_KERNEL_CUBLASLT)
            continue;
        record.cublaslt_steps++;
        record.block_scaled_steps += step->matmul.projection.input.x.scales.type != FFK_TYPE_NONE;
    }
    if (steps->kind != FFK_STEP_DECODE)
        return FFK_OK;
    record.decodes++;
    return ffk_cpu_backend.run(device, queue, steps, count);
}

class QuickPretendGpu : public testing::Test {
  protected:
    static constexpr int64_t kWidth = 128, kMany = 512;

    void SetUp() override {
        record = {};
        const ffk_context_desc desc = {FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CPU};
        ASSERT_EQ(ffk_context_create(&desc, &context), FFK_OK);
        backend.run = run_steps;
        backend.queue_is_capturing = [](void *, void *, bool *capturing) {
            record.capture_queries++;
            *capturing = record.capturing;
            return FFK_OK;
        };
        backend.open_cublaslt = [](void *) {
            record.opens++;
            return record.has_cublaslt;
        };
        context->backend = &backend;
        context->facts = {
            .gpu = true, .processors = 132, .block_shared_bytes = 227 << 10, .cublaslt = true};
        ASSERT_EQ(ffk_stream_create(context, &stream), FFK_OK);
        ASSERT_EQ(create(weights, FFK_STORAGE_BORROW, &op), FFK_OK) << ffk_last_error();
    }

    void TearDown() override {
        ffk_op_destroy(op);
        ffk_stream_destroy(stream);
        ffk_context_destroy(context);
    }

    ffk_status create(const ffk_weights &up, ffk_storage storage, ffk_op **made) {
        const ffk_op_options options = {FFK_SIZED(ffk_op_options), .storage = storage};
        const ffk_linear_desc desc = {FFK_SIZED(ffk_linear_desc), .up = &up, .options = &options};
        return ffk_linear_create(stream, &desc, made);
    }

    ffk_status run(int64_t tokens, int32_t plan = 0) {
        x.rows = y.rows = tokens;
        const ffk_args args = {FFK_SIZED(ffk_args), .x = &x, .y = &y, .plan = plan};
        return ffk_run(op, stream, &args);
    }

    // The first plan after the best guess that uses cuBLASLt, or 0.
    int32_t find_cublaslt_plan(int64_t tokens) {
        for (int32_t plan = 1; run(tokens, plan) == FFK_OK; plan++)
            if (record.cublaslt_steps > 0)
                return plan;
        return 0;
    }

    ffk_backend backend = ffk_cpu_backend;
    ffk_context *context = nullptr;
    ffk_stream *stream = nullptr;
    ffk_op *op = nullptr;
    std::vector<uint16_t> values = std::vector<uint16_t>(3 * kMany * kWidth);
    ffk_weights weights = {FFK_SIZED(ffk_weights), .data = values.data(), .type = FFK_TYPE_BF16,
                           .rows = kWidth, .cols = kWidth};
    ffk_view x = {FFK_SIZED(ffk_view), .data = &values[kMany * kWidth], .type = FFK_TYPE_BF16,
                  .cols = kWidth};
    ffk_view y = {FFK_SIZED(ffk_view), .data = &values[2 * kMany * kWidth], .type = FFK_TYPE_BF16,
                  .cols = kWidth};
};

TEST_F(QuickPretendGpu, APreparedRunCallsTheBackEndOnce) {
    ASSERT_EQ(ffk_op_prepare(op, stream, kMany), FFK_OK);
    record = {.capturing = true};
    ASSERT_EQ(run(1), FFK_OK);
    ASSERT_EQ(run(kMany), FFK_OK);
    EXPECT_EQ(record.runs, 2);
    EXPECT_EQ(record.cublaslt_steps, 1);
    EXPECT_EQ(record.capture_queries + record.opens, 0);
}

TEST_F(QuickPretendGpu, AnUnpreparedCaptureLeavesCublasltClosed) {
    record.capturing = true;
    ASSERT_EQ(run(kMany), FFK_OK) << ffk_last_error();
    EXPECT_EQ(record.runs, 1);
    EXPECT_EQ(record.cublaslt_steps + record.opens, 0);
}

TEST_F(QuickPretendGpu, WithoutCublasltOnlyAnExplicitPlanFails) {
    const int32_t plan = find_cublaslt_plan(32);
    ASSERT_GT(plan, 0);
    record = {.has_cublaslt = false};
    ASSERT_EQ(ffk_op_prepare(op, stream, kMany), FFK_OK);
    EXPECT_EQ(run(kMany), FFK_OK);
    EXPECT_EQ(run(32, plan), FFK_ERROR_UNSUPPORTED);
    EXPECT_THAT(ffk_last_error(), HasSubstr("cuBLASLt"));
    EXPECT_EQ(record.runs, 1);
    EXPECT_EQ(record.cublaslt_steps, 0);
}

// Code built for sm_100 or sm_120 has Hopper's clusters and dependent launch too.
TEST_F(QuickPretendGpu, OnlyHopperGivesCublasltBlocksOfFp8) {
    constexpr int64_t inputs = 512, outputs = 256, tokens = 128;
    const std::vector<uint8_t> codes(outputs * inputs);
    const std::vector<float> factors(outputs / 128 * inputs / 128);
    const ffk_scales scales = {FFK_SIZED(ffk_scales), .data = factors.data(), .type = FFK_TYPE_F32,
                               .rows = outputs / 128, .cols = inputs / 128,   .block_rows = 128,
                               .block_cols = 128};
    const ffk_weights up = {FFK_SIZED(ffk_weights), .data = codes.data(), .type = FFK_TYPE_E4M3,
                            .rows = outputs,        .cols = inputs,       .scales = &scales};
    const ffk_quantization rounding = {FFK_SIZED(ffk_quantization), .type = FFK_TYPE_E4M3,
                                       .group_size = 128};
    const ffk_op_options options = {FFK_SIZED(ffk_op_options), .storage = FFK_STORAGE_BORROW,
                                    .quantize_input = &rounding};
    const ffk_linear_desc desc = {FFK_SIZED(ffk_linear_desc), .up = &up, .options = &options};
    x.cols = inputs;
    y.cols = outputs;
    context->facts.hopper = true;
    for (const int32_t capability : {90, 100, 103, 120}) {
        context->facts.compute_capability = capability;
        ffk_stream_destroy(stream); // It remembers plans, since a real card never changes.
        ASSERT_EQ(ffk_stream_create(context, &stream), FFK_OK);
        ffk_op_destroy(std::exchange(op, nullptr));
        ASSERT_EQ(ffk_linear_create(stream, &desc, &op), FFK_OK) << ffk_last_error();
        record = {};
        for (int32_t plan = 0; run(tokens, plan) == FFK_OK; plan++) {
        }
        EXPECT_GT(record.cublaslt_steps, 0) << capability;
        EXPECT_EQ(record.block_scaled_steps > 0, capability == 90) << capability;
    }
}

TEST_F(QuickPretendGpu, CaptureAllowsNoAllocation) {
    ASSERT_EQ(ffk_op_prepare(op, nullptr, kMany), FFK_OK);
    record.capturing = true;
    ffk_op *copy = nullptr;
    EXPECT_EQ(create(weights, FFK_STORAGE_COPY, &copy), FFK_ERROR_INVALID);
    EXPECT_EQ(ffk_op_prepare(op, stream, kMany), FFK_ERROR_INVALID);
    EXPECT_EQ(run(kMany), FFK_ERROR_INVALID);
    EXPECT_THAT(ffk_last_error(), HasSubstr("workspace cannot grow"));
    EXPECT_EQ(record.runs, 0);
}

TEST_F(QuickPretendGpu, PageableWeightsAreOnlyCopied) {
    ffk_op *other = nullptr;
    weights.memory = FFK_MEMORY_HOST;
    EXPECT_EQ(create(weights, FFK_STORAGE_BORROW, &other), FFK_ERROR_INVALID);
    EXPECT_THAT(ffk_last_error(), HasSubstr("up.memory"));
    EXPECT_EQ(create(weights, FFK_STORAGE_COPY, &other), FFK_OK);
    ffk_op_destroy(other);
}

// Stored rows too many for one piece, and then too long for one.
TEST_F(QuickPretendGpu, PageableWeightsAreTransposedInPieces) {
    static ffk_matrix copied;
    for (const auto &[inputs, outputs] : {std::pair{2051, 2053}, {2, (1 << 22) + 3}}) {
        std::vector<float> stored(size_t(inputs) * outputs);
        std::iota(stored.begin(), stored.end(), 0.0f);
        const ffk_weights source = {FFK_SIZED(ffk_weights),    .data = stored.data(),
                                    .memory = FFK_MEMORY_HOST, .type = FFK_TYPE_F32,
                                    .rows = outputs,           .cols = inputs,
                                    .transposed = true};
        copied = {};
        record = {};
        backend.run = [](void *device, void *queue, const ffk_step *steps, int count) {
            if (!copied.data)
                copied = steps->decode.y;
            return run_steps(device, queue, steps, count);
        };
        ffk_op *copy = nullptr;
        ASSERT_EQ(create(source, FFK_STORAGE_COPY, &copy), FFK_OK) << ffk_last_error();
        const float *result = static_cast<const float *>(copied.data);
        int64_t wrong = 0;
        for (int64_t row = 0; row < outputs; row++)
            for (int64_t col = 0; col < inputs; col++)
                wrong += result[row * copied.row_bytes / 4 + col] != stored[col * outputs + row];
        EXPECT_EQ(wrong, 0);
        EXPECT_GT(record.decodes, 1);
        ffk_op_destroy(copy);
    }
}

// 32 rows fill the staging memory, and 40 are too few to be worth packing.
TEST_F(QuickPretendGpu, PageableWordsAreReorderedInPieces) {
    static std::vector<ffk_matrix> pieces;
    constexpr int64_t rows = 40, cols = 1 << 20;
    std::vector<uint32_t> words(rows * cols / 8);
    for (size_t i = 0; i < words.size(); i++)
        words[i] = uint32_t(i) * 0x9E3779B9U;
    const float one = 1;
    const ffk_scales scales = {
        FFK_SIZED(ffk_scales),   .data = &one,           .type = FFK_TYPE_F32, .rows = 1, .cols = 1,
        .block_rows = FFK_WHOLE, .block_cols = FFK_WHOLE};
    backend.run = [](void *device, void *queue, const ffk_step *steps, int count) {
        if (steps->kind == FFK_STEP_REORDER)
            pieces.push_back(steps->reorder.to);
        return ffk_cpu_backend.run(device, queue, steps, count);
    };
    for (const ffk_layout layout : {FFK_LAYOUT_GPTQ, FFK_LAYOUT_AWQ}) {
        const ffk_weights source = {
            FFK_SIZED(ffk_weights), .data = words.data(), .memory = FFK_MEMORY_HOST,
            .type = FFK_TYPE_U4,    .rows = rows,         .cols = cols,
            .scales = &scales,      .layout = layout};
        pieces.clear();
        ffk_op *copy = nullptr;
        ASSERT_EQ(create(source, FFK_STORAGE_COPY, &copy), FFK_OK) << ffk_last_error();
        ASSERT_EQ(pieces.size(), 2U);
        const auto *result = static_cast<const uint8_t *>(pieces[0].data);
        int64_t wrong = 0;
        for (int64_t row = 0; row < rows; row++)
            for (int64_t col = 0; col < cols; col += 1021) {
                const uint32_t field =
                    layout == FFK_LAYOUT_GPTQ
                        ? words[col / 8 * rows + row] >> col % 8 * 4
                        : words[(col * rows + row) / 8] >> (row % 8 / 2 + row % 2 * 4) * 4;
                wrong += (result[row * pieces[0].row_bytes + col / 2] >> col % 2 * 4 & 15) !=
                         (field & 15);
            }
        EXPECT_EQ(wrong, 0) << layout;
        ffk_op_destroy(copy);
    }
}

TEST(QuickOverlap, AgreesWithABitForEachByte) {
    static char memory[64];
    std::vector<std::pair<ffk_region, uint64_t>> regions;
    for (int start = 0; start < 12; start++) {
        for (int shape = 0; shape < 64; shape++) {
            const int rows = shape % 4, cols = 1 + shape / 4 % 4, pitch = cols + shape / 16;
            const ffk_matrix matrix = {memory + start, FFK_TYPE_I8, FFK_LAYOUT_ROWS,
                                       rows,           cols,        pitch};
            uint64_t bytes = 0;
            for (int i = 0; i < rows * cols; i++)
                bytes |= uint64_t{1} << (start + i / cols * pitch + i % cols);
            regions.emplace_back(ffk_matrix_region(&matrix, "matrix"), bytes);
        }
    }
    for (const auto &[a, a_bytes] : regions)
        for (const auto &[b, b_bytes] : regions)
            ASSERT_EQ(ffk_check_apart(&a, &b, 1) == FFK_OK, (a_bytes & b_bytes) == 0)
                << std::hex << a_bytes << " and " << b_bytes;
}

} // namespace
