// ffk_packed_bytes(), ffk_pack() and ffk_unpack(), and which copies are packed.
#include "tests/support/fixture.h"
#include "tests/support/packed_weights.h"
#include "tests/support/random.h"
#include "tests/support/standalone.h"

namespace ffk_test {
namespace {

FFK_GPU_SUITE(Packing);
FFK_SUITE_ON(PackingOnACpu, DeviceTest, FFK_DEVICE_CPU);

// Any bits at all, so also NaN scales and codes, and negative zeros. A grouped type gets scales
// that it can be packed with, in place of `blocks`.
Matrix any_bytes(ffk_type type, int64_t rows, int64_t cols, Blocks blocks = {}) {
    Random random(rows * cols + type);
    const Case scales = with_packable_scales({.tokens = rows, .type = type, .blocks = blocks});
    Matrix matrix = random.scaled(type, rows, cols, 1, scales.blocks, scales.scale_type);
    for (uint8_t &byte : matrix.bytes)
        byte = uint8_t(random.next() >> 20);
    return matrix;
}

std::vector<uint8_t> unpacked(const Device &device, const ffk_weights &weights, int32_t experts,
                              size_t bytes) {
    const Buffer rows(device, bytes);
    require(ffk_unpack(device.stream(), &weights, experts, rows.data(), bytes));
    rows.check_guards(bytes);
    return rows.read(0, bytes);
}

TEST_P(Packing, QuickUnpackingGivesTheFilesBytes) {
    for (const ffk_type type : quantised_types()) {
        const int64_t block = block_values(type);
        const int64_t shapes[][2] = {{64, 512}, {37, (700 / block | 1) * block}, {1, block}};
        for (const auto &[rows, cols] : shapes)
            for (Layout layout : {Layout{}, awkward}) {
                SCOPED_TRACE(text("%s [%ld, %ld]", name_of(type), rows, cols) +
                             describe("at", layout));
                layout.exact = true;
                const Matrix matrix = any_bytes(type, rows, cols);
                const PlacedMatrix placed(device, matrix, layout);
                ffk_weights weights = placed.weights();
                PackedWeights memory(device);
                memory.pack(weights);
                ASSERT_EQ(unpacked(device, weights, 0, matrix.bytes.size()), matrix.bytes);
            }
    }
}

TEST_P(Packing, QuickWordsOfGptqAndAwqUnpackAsRows) {
    for (const auto &[type, order] :
         {std::pair{U4, FFK_LAYOUT_GPTQ}, {U8, FFK_LAYOUT_GPTQ}, {U4, FFK_LAYOUT_AWQ}})
        for (const int64_t gap : {0, 4}) {
            const Matrix matrix = any_bytes(type, 72, 264);
            const PlacedMatrix placed(
                device, matrix, {.offset = gap, .padding = gap, .exact = true, .order = order});
            ffk_weights weights = placed.weights();
            const Buffer rows(device, matrix.bytes.size());
            EXPECT_TRUE(refused(ffk_unpack(device.stream(), &weights, 0, rows.data(), rows.size()),
                                FFK_ERROR_INVALID, "weights.layout packed"));
            PackedWeights memory(device);
            memory.pack(weights);
            EXPECT_EQ(unpacked(device, weights, 0, matrix.bytes.size()), matrix.bytes)
                << name_of(type) << " in layout " << order;
        }
}

TEST_P(Packing, QuickDequantizeGivesTheSameBits) {
    for (const ffk_type type : quantised_types())
        for (const int64_t cols :
             {int64_t{768}, (300 / block_values(type) | 1) * block_values(type)})
            for (const ffk_type y_type : {F32, BF16}) {
                DequantizeCall call(device, any_bytes(type, 45, cols, {7, 24, 3, 5}), y_type);
                const Matrix want = call.run();
                PackedWeights memory(device);
                memory.pack(call.weights);
                EXPECT_TRUE(same_bits(call.run(), want)) << name_of(type) << " " << cols;
            }
}

TEST_P(Packing, WholeTilesTakeTheFilesSizeAndCanReplaceIt) {
    for (const ffk_type type : quantised_types()) {
        if (is_grouped_type(type)) // Its scales move in too.
            continue;
        const Matrix matrix = any_bytes(type, 96, 768);
        const PlacedMatrix placed(device, matrix);
        ffk_weights weights = placed.weights();
        PackedWeights memory(device);
        const Buffer &packed = *memory.pack(weights);
        ASSERT_EQ(packed.size(), matrix.bytes.size()) << name_of(type);
        require(ffk_copy(device.stream(), placed.view.data, packed.data(), packed.size()));
        weights.data = placed.view.data;
        EXPECT_EQ(unpacked(device, weights, 0, matrix.bytes.size()), matrix.bytes) << name_of(type);
    }
}

TEST_P(Packing, SlicesOfBandsFollowEachOther) {
    const PlacedMatrix placed(device, any_bytes(Q6_K, 96, 512));
    PackedWeights memory(device);
    const auto packed_rows = [&](int64_t first, int64_t rows) {
        ffk_weights weights = placed.weights();
        weights.data = static_cast<const uint8_t *>(weights.data) + first * bytes_of(Q6_K, 512);
        weights.rows = rows;
        const Buffer &packed = *memory.pack(weights);
        return packed.read(0, packed.size());
    };
    std::vector<uint8_t> joined = packed_rows(0, 32);
    const std::vector<uint8_t> rest = packed_rows(32, 64);
    joined.insert(joined.end(), rest.begin(), rest.end());
    EXPECT_EQ(joined, packed_rows(0, 96));
}

TEST_P(Packing, QuickScalesMoveInAndComeBack) {
    const struct {
        ffk_type type, scale_type;
        Blocks blocks;
        Extras extras;
    } kinds[] = {{U4, F16, {1, 128}, {FFK_ZEROS_AWQ}},
                 {U4, BF16, {1, 32}, {FFK_ZEROS_GPTQ_V1}},
                 {U4, BF16, {3, 96, 1, 32}, {}},
                 {U8, F16, per_row, {FFK_ZEROS_WORDS}},
                 {U8, BF16, {1, 64}, {FFK_ZEROS_BYTES}},
                 {E2M1, E4M3, {1, 16}, {}},
                 {E2M1, UE8M0, {1, 32}, {}},
                 {E4M3, UE8M0, {1, 32}, {}}};
    for (const auto &[type, scale_type, blocks, extras] : kinds) {
        SCOPED_TRACE(name_of(type) + describe(blocks) + describe(extras));
        Random random(type);
        const Matrix matrix = random.scaled(type, 45, 416, 1, blocks, scale_type, extras);
        DequantizeCall call(device, matrix, F32);
        const Matrix want = call.run();
        PackedWeights memory(device);
        memory.pack(call.weights);
        EXPECT_TRUE(same_bits(call.run(), want));
        const Buffer scales(device, matrix.scales->bytes.size());
        const Buffer zeros(device, matrix.zeros ? matrix.zeros->bytes.size() : 0);
        require(ffk_unpack_scales(device.stream(), &call.weights, 0, scales.data(),
                                  matrix.zeros ? zeros.data() : nullptr));
        EXPECT_EQ(scales.read(0, scales.size()), matrix.scales->bytes);
        scales.check_guards(scales.size());
        if (matrix.zeros) {
            EXPECT_EQ(zeros.read(0, zeros.size()), matrix.zeros->bytes);
            EXPECT_TRUE(refused(
                ffk_unpack_scales(device.stream(), &call.weights, 0, scales.data(), nullptr),
                FFK_ERROR_INVALID, "zero_points NULL"));
        }
    }
}

TEST_P(Packing, ScalesThatCannotMoveInAreRefusedByName) {
    const auto size_of_packed = [&](ffk_type type, Blocks blocks, ffk_type scale_type,
                                    Extras extras = {}) {
        const PlacedMatrix placed(device,
                                  Random(1).scaled(type, 32, 128, 1, blocks, scale_type, extras));
        const ffk_weights weights = placed.weights();
        size_t bytes = 0;
        return ffk_packed_bytes(device.context(), &weights, 0, &bytes);
    };
    EXPECT_TRUE(refused(size_of_packed(U4, {1, 32}, F32), FFK_ERROR_UNSUPPORTED, "scales bf16"));
    EXPECT_TRUE(refused(size_of_packed(U8, {1, 16}, F16), FFK_ERROR_UNSUPPORTED, "scales 32"));
    EXPECT_TRUE(refused(size_of_packed(E2M1, {1, 16}, UE8M0), FFK_ERROR_UNSUPPORTED, "ue8m0 32"));
    EXPECT_TRUE(refused(size_of_packed(U4, {1, 32}, F16, {.group_index = true}),
                        FFK_ERROR_UNSUPPORTED, "group_index"));

    DequantizeCall call(device, any_bytes(E4M3, 32, 128), F32);
    PackedWeights memory(device);
    memory.pack(call.weights);
    EXPECT_TRUE(
        refused(ffk_unpack_scales(device.stream(), &call.weights, 0, call.y.view.data, nullptr),
                FFK_ERROR_INVALID, "no scales"));
    ffk_scales absent = *call.weights.scales;
    absent.data = nullptr;
    call.weights.scales = &absent;
    EXPECT_TRUE(refused(call.queue(), FFK_ERROR_INVALID, "scales.data NULL"));
}

TEST_P(Packing, ExpertsStackedOrApart) {
    constexpr int32_t experts = 3;
    const Matrix matrix = any_bytes(Q5_K, experts * 40, 512);
    const PlacedMatrix placed(device, matrix);
    const auto *data = static_cast<const uint8_t *>(placed.view.data);
    const void *const table[] = {data, data + 40 * matrix.row_bytes(),
                                 data + 80 * matrix.row_bytes()};
    for (const bool apart : {false, true}) {
        ffk_weights weights = placed.weights();
        weights.rows = 40;
        if (apart)
            weights.data = nullptr, weights.expert_data = table;
        PackedWeights memory(device);
        memory.pack(weights, experts, apart);
        EXPECT_EQ(unpacked(device, weights, experts, matrix.bytes.size()), matrix.bytes);
    }
}

TEST_P(Packing, BadCallsAreRefusedAndWriteNothing) {
    const PlacedMatrix placed(device, any_bytes(Q4_0, 32, 128));
    const ffk_weights rows = placed.weights();
    const Buffer out(device, 2304 + 16);
    const auto pack = [&](ffk_weights weights, void *to, size_t bytes = 2304, int32_t experts = 0) {
        return ffk_pack(device.stream(), &weights, experts, to, bytes);
    };
    const auto changed = [&](auto change) {
        ffk_weights weights = rows;
        change(weights);
        return weights;
    };
    const ffk_weights packed = changed([](ffk_weights &w) { w.layout = FFK_LAYOUT_PACKED; });
    EXPECT_TRUE(refused(pack(rows, out.data(), 2303), FFK_ERROR_INVALID, "2303 2304"));
    EXPECT_TRUE(refused(pack(rows, out.data() + 8), FFK_ERROR_INVALID, "packed aligned 16"));
    EXPECT_TRUE(refused(pack(rows, nullptr), FFK_ERROR_INVALID, "packed NULL"));
    EXPECT_TRUE(refused(pack(rows, placed.view.data), FFK_ERROR_INVALID, "overlaps weights"));
    EXPECT_TRUE(refused(pack(rows, out.data(), 2304, -1), FFK_ERROR_INVALID, "experts -1"));
    EXPECT_TRUE(refused(pack(packed, out.data()), FFK_ERROR_INVALID, "packed already"));
    EXPECT_TRUE(refused(pack(changed([](ffk_weights &w) { w.type = BF16; }), out.data()),
                        FFK_ERROR_UNSUPPORTED, "bf16 quantised"));
    EXPECT_TRUE(
        refused(pack(changed([](ffk_weights &w) { w.memory = FFK_MEMORY_HOST; }), out.data()),
                FFK_ERROR_INVALID, "memory"));
    EXPECT_TRUE(refused(
        pack(changed([](ffk_weights &w) { w.layout = out_of_range<ffk_layout>(4); }), out.data()),
        FFK_ERROR_INVALID, "layout 4"));
    const auto unpack = [&](ffk_weights weights, int32_t experts = 0) {
        return ffk_unpack(device.stream(), &weights, experts, out.data(), 2304);
    };
    ffk_weights strided = packed, stacked = packed, shifted = packed;
    strided.row_stride = 128;
    stacked.expert_stride = 4096;
    shifted.data = static_cast<const uint8_t *>(packed.data) + 2;
    EXPECT_TRUE(refused(unpack(rows), FFK_ERROR_INVALID, "rows already"));
    EXPECT_TRUE(refused(unpack(strided), FFK_ERROR_INVALID, "row_stride packed"));
    EXPECT_TRUE(refused(unpack(stacked, 1), FFK_ERROR_INVALID, "expert_stride packed"));
    EXPECT_TRUE(refused(unpack(shifted), FFK_ERROR_INVALID, "data aligned 16"));
    EXPECT_EQ(out.read(0, out.size()), std::vector<uint8_t>(out.size(), Buffer::poison));
}

TEST_P(Packing, CopiesArePackedUnlessThatCostsMemoryOrEightBitProducts) {
    const auto is_packed = [&](const Case &recipe) {
        const Problem problem = make_problem(recipe);
        const Operation op(device, problem.layer);
        ffk_op_info info{FFK_SIZED(ffk_op_info)};
        require(ffk_op_get_info(op.get(), &info));
        EXPECT_LE(double(info.owned_bytes), 1.05 * double(info.weight_bytes)) << describe(recipe);
        return contains(op.explain(Call(device, problem).args).kernels, "packed");
    };
    for (const ffk_type type : quantised_types())
        EXPECT_TRUE(is_packed(with_packable_scales({.inputs = 1024, .outputs = 256, .type = type})))
            << name_of(type);
    EXPECT_TRUE(is_packed({.inputs = 2880, .outputs = 250, .type = MXFP4}));
    EXPECT_TRUE(
        is_packed({.inputs = 1024, .outputs = 256, .type = Q4_0, .quantize_input = int8_groups}));
    EXPECT_FALSE(is_packed({.inputs = 576, .outputs = 256, .type = Q4_0}));
    EXPECT_FALSE(is_packed({.inputs = 1024, .outputs = 200, .type = Q4_0}));
    EXPECT_FALSE(is_packed({.inputs = 1024, .outputs = 256, .type = E4M3, .blocks = {128, 64}}));
    EXPECT_FALSE(is_packed({.inputs = 1024,
                            .outputs = 256,
                            .type = I8,
                            .blocks = per_row,
                            .quantize_input = {.type = I8}}));
}

// The largest passes through the staging memory in two pieces.
TEST_P(Packing, CopiesComeFromAnyMemory) {
    plans = Plans::few;
    for (const ffk_memory memory : {FFK_MEMORY_HOST, FFK_MEMORY_PINNED})
        check({.inputs = 512,
               .intermediate = 256,
               .outputs = 126,
               .type = Q6_K,
               .down_type = E4M3,
               .placement = {.layout = {.offset = 1, .padding = 1, .memory = memory}}});
    check({.tokens = 1,
           .inputs = 4096,
           .outputs = 4200,
           .gated = false,
           .type = I8,
           .blocks = per_row,
           .placement = {.layout = {.memory = FFK_MEMORY_HOST}}});
    expect_seen("packed streaming i8");
}

TEST_P(PackingOnACpu, IsRefusedByName) {
    DequantizeCall call(device, any_bytes(Q4_0, 32, 128), F32);
    size_t bytes = 7;
    EXPECT_TRUE(refused(ffk_packed_bytes(device.context(), &call.weights, 0, &bytes),
                        FFK_ERROR_UNSUPPORTED, "CPU GPU"));
    EXPECT_EQ(bytes, 7U);
    EXPECT_TRUE(refused(ffk_pack(device.stream(), &call.weights, 0, call.y.view.data, 2304),
                        FFK_ERROR_UNSUPPORTED, "CPU"));
    call.weights.layout = FFK_LAYOUT_PACKED;
    EXPECT_TRUE(refused(call.queue(), FFK_ERROR_UNSUPPORTED, "weights.layout CPU"));
}

} // namespace
} // namespace ffk_test
