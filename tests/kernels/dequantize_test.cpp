// ffk_dequantize(), bit for bit.
#include "tests/support/block_format.h"
#include "tests/support/exact_reference.h"
#include "tests/support/fixture.h"
#include "tests/support/packed_weights.h"
#include "tests/support/random.h"
#include "tests/support/standalone.h"

#include <cmath>
#include <numeric>

namespace ffk_test {
namespace {

class DequantizeTest : public DeviceTest {
  protected:
    void check_bits(const Matrix &weights, ffk_type y_type, Layout layout = {},
                    Layout y_layout = {}, Layout scale_layout = {}) {
        if (has_failed_enough())
            return;
        DequantizeCall call(device, weights, y_type, layout, y_layout, scale_layout);
        EXPECT_TRUE(same_bits(call.run(), dequantized(weights, y_type))) << text(
            "%s [%ld, %ld] at +%ld pad %ld in layout %d, scales %s %s, zero form %d, to %s at +%ld "
            "pad %ld",
            name_of(weights.type), weights.rows, weights.cols, layout.offset, layout.padding,
            layout.order, name_of(weights.scales ? weights.scales->type : NONE),
            describe(weights.blocks).c_str(), weights.zero_form, name_of(y_type), y_layout.offset,
            y_layout.padding);
    }
};

FFK_DEVICE_SUITE_OF(Dequantize, DequantizeTest);

// Each row holds all 256 bytes, under a scale of its own.
Matrix every_code(ffk_type type, const Matrix &scales) {
    Matrix weights(type, scales.rows, 256 * block_values(type));
    for (size_t i = 0; i < weights.bytes.size(); i++)
        weights.bytes[i] = static_cast<uint8_t>(i);
    weights.add_scales(scales.type, per_row) = scales;
    return weights;
}

TEST_P(Dequantize, QuickInBuffersOfExactlyTheirSize) {
    const Layout exact{.exact = true};
    Random random(1);
    for (const ffk_type type : {E4M3, I8, F16})
        for (const int64_t cols : {45, 144})
            check_bits(random.scaled(type, 131, cols, 1), cols == 45 ? F32 : BF16, exact, exact);
}

TEST_P(Dequantize, QuickEachBlockFormat) {
    Random random(5);
    for (const ffk_type type : block_types)
        for (const int64_t offset : {0, 1})
            check_bits(random.scaled(type, 7, 3 * block_values(type), 1), offset ? F32 : BF16,
                       {.offset = offset, .exact = true}, {.exact = true});
}

// Random bytes make scales of every size. The first rows have those that chance would miss.
TEST_P(Dequantize, BlocksOfAnyBits) {
    const double scales[] = {0, -0.0, 0x1p-24, -0x1p-15, 65504, INFINITY, NAN, 0x1p-127, 0x1p-126};
    Random random(6);
    for (const ffk_type type : block_types) {
        Matrix weights = random.bytes(type, 64, type == MXFP4 ? 2080 : 512 + block_values(type));
        for (size_t row = 0; row < std::size(scales); row++)
            set_block_scale(type, weights.block(row, 0), scales[row]);
        for (const ffk_type y_type : float_types)
            check_bits(weights, y_type);
        check_bits(weights, random.pick(float_types), awkward, awkward);
    }
}

TEST_P(Dequantize, EveryCodeUnderOrdinaryAndExtremeScales) {
    const double extremes[] = {1,        -1,      0,       -0.0, 0x1p-20, 0x1p-120,
                               0x1p-140, 0x1p120, 1.0 / 3, 147,  NAN,     INFINITY};
    Matrix scales = Random(1).uniform(F32, 1024, 1, 1e-5, 0.1);
    for (size_t row = 0; row < std::size(extremes); row++)
        scales.set(row, 0, extremes[row]);
    for (const ffk_type type : byte_types)
        for (const ffk_type y_type : float_types)
            for (const Layout &layout : {Layout{}, awkward})
                check_bits(every_code(type, scales), y_type, layout, layout);
}

TEST_P(Dequantize, EveryCodeUnderEveryExponentScale) {
    Matrix scales(UE8M0, 256, 1);
    for (uint32_t byte = 0; byte < 256; byte++)
        scales.set_bits(byte, 0, byte);
    for (const ffk_type y_type : float_types)
        check_bits(every_code(E4M3, scales), y_type);
}

TEST_P(Dequantize, EveryGroupedCodeUnderEveryScaleOfOneByte) {
    for (const ffk_type type : grouped_types)
        for (const ffk_type scale_type : {UE8M0, E4M3}) {
            Matrix scales(scale_type, 256, 1);
            std::iota(scales.bytes.begin(), scales.bytes.end(), 0);
            if (scale_type != E4M3 || type == E2M1)
                check_bits(every_code(type, scales), F32);
        }
}

TEST_P(Dequantize, QuickEachLayoutAndFormOfZeroPoints) {
    Random random(7);
    for (const ffk_type type : {U4, U8})
        for (const ffk_layout order : {FFK_LAYOUT_ROWS, FFK_LAYOUT_GPTQ, FFK_LAYOUT_AWQ})
            for (const ffk_zero_form form :
                 {FFK_ZEROS_BYTES, FFK_ZEROS_WORDS, FFK_ZEROS_GPTQ_V1, FFK_ZEROS_AWQ}) {
                if (type == U8 && (order == FFK_LAYOUT_AWQ || form == FFK_ZEROS_AWQ))
                    continue;
                const int64_t rows = order == FFK_LAYOUT_AWQ ? 40 : 37,
                              gap = 4 * random.between(0, 1);
                const Extras extras{form, 0, random.one_in(3)};
                check_bits(random.scaled(type, rows, 552, 1, {1, 64}, F16, extras),
                           random.pick(float_types),
                           {.offset = gap, .padding = gap, .exact = true, .order = order}, {},
                           {.padding = gap, .transposed = random.one_in(2)});
            }
}

TEST_P(Dequantize, AGlobalScaleMultipliesOrDividesEveryQuantisedType) {
    Random random(8);
    for (const ffk_type type : quantised_types())
        for (const int power : {1, -1})
            check_bits(random.scaled(type, 5, 768, 1, {1, 16}, type == E2M1 ? E4M3 : F32,
                                     {.global_power = power}),
                       F32);
}

TEST_P(Dequantize, GroupsOfRandomShapes) {
    Random random(9);
    for (int i = 0; i < 100; i++) {
        Blocks blocks{random.pick<int64_t>({1, 1, 7, FFK_WHOLE}),
                      random.pick<int64_t>({1, 16, 25, 32, 96, 128, FFK_WHOLE})};
        if (blocks.rows > 0 && blocks.cols > 0 && random.one_in(2)) {
            blocks.row_offset = random.between(0, blocks.rows - 1);
            blocks.col_offset =
                random.between(0, blocks.cols - 1) / (i % 2 ? 16 : 1) * (i % 2 ? 16 : 1);
        }
        const ffk_type type = random.pick(grouped_types);
        const int64_t rows = random.between(1, 40), cols = 2 * random.between(1, 600);
        const Extras extras{ffk_zero_form(i % 3), int(random.between(-1, 1)), random.one_in(4)};
        const Matrix weights =
            random.scaled(type, rows, cols, 1, blocks, random.pick(scale_types), extras);
        check_bits(weights, random.pick(float_types), {i % 2, i % 3}, {},
                   {i % 3, i % 5, random.one_in(3)});
    }
}

// A shard starts within a word of zero points and within a group. Under a group index it keeps
// every column of the scales.
TEST_P(Dequantize, AShardIsAPartOfTheWhole) {
    constexpr int64_t first_row = 11, rows = 20, first_col = 80, cols = 96, groups = 8;
    for (const bool indexed : {false, true}) {
        const Matrix whole =
            Random(10).scaled(U4, 40, 256, 1, {1, 32}, F32, {FFK_ZEROS_AWQ, 1, indexed});
        const PlacedMatrix source(device, whole), y(device, poisoned(F32, rows, cols));
        ffk_weights shard = source.weights();
        shard.data = static_cast<const uint8_t *>(shard.data) + (first_row * 256 + first_col) / 2;
        shard.rows = rows;
        shard.cols = cols;
        shard.row_stride = 256;

        const int64_t first_group = indexed ? 0 : first_col / 32;
        ffk_scales scales = source.scales;
        scales.data = static_cast<const float *>(scales.data) + first_row * groups + first_group;
        scales.rows = rows;
        scales.cols = indexed ? groups : 4;
        scales.row_stride = groups;
        scales.col_offset = first_col % 32;
        shard.scales = &scales;
        ffk_zero_points zeros = source.zero_points;
        zeros.data =
            static_cast<const int32_t *>(zeros.data) + first_row / 8 * groups + first_group;
        zeros.row_stride = groups;
        zeros.row_offset = first_row % 8;
        shard.zero_points = &zeros;
        ffk_view index{};
        if (indexed) {
            index = *shard.group_index;
            index.data = static_cast<int32_t *>(index.data) + first_col;
            index.cols = cols;
            shard.group_index = &index;
        }

        require(ffk_dequantize(device.stream(), &shard, &y.view));
        const Matrix part = transpose(dequantized(whole, F32).slice(first_row, rows));
        EXPECT_TRUE(same_bits(y.read(), transpose(part.slice(first_col, cols)))) << indexed;
    }
}

TEST_P(Dequantize, ConvertsEverySixteenBitValue) {
    for (const ffk_type type : {F16, BF16}) {
        Matrix weights(type, 256, 256);
        for (uint32_t bits = 0; bits < 1 << 16; bits++)
            weights.set_bits(bits / 256, bits % 256, bits);
        for (const ffk_type y_type : float_types)
            check_bits(weights, y_type);
    }
}

// Every tie between two 16-bit values, and the f32 values on either side of it.
TEST_P(Dequantize, RoundsToNearestEven) {
    for (const ffk_type y_type : {F16, BF16}) {
        Matrix weights(F32, 3, 1 << 16);
        for (uint32_t bits = 1; bits < 1 << 16; bits++) {
            const uint32_t tie = encode(F32, (decode(y_type, bits - 1) + decode(y_type, bits)) / 2);
            for (uint32_t row = 0; row < 3; row++)
                weights.set_bits(row, bits, tie + row - 1);
        }
        check_bits(weights, y_type);
    }
}

TEST_P(Dequantize, RandomShapesBlocksAndLayouts) {
    Random random(2);
    for (int i = 0; i < 200; i++) {
        const bool regular = i % 2 == 0;
        const int64_t unit = regular ? 16 : 1;
        const int64_t rows = random.between(1, 300), cols = unit * random.between(1, 600 / unit);
        Blocks blocks{random.pick<int64_t>({1, 7, 128, FFK_WHOLE}),
                      random.pick<int64_t>({1, 16, 24, 128, 128, FFK_WHOLE})};
        if (blocks.rows > 0 && blocks.cols > 0 && random.one_in(2)) {
            blocks.row_offset = random.between(0, blocks.rows - 1);
            blocks.col_offset = random.between(0, blocks.cols - 1) / unit * unit;
        }
        const auto layout = [&]() -> Layout {
            return {unit * random.between(0, 2), unit * random.between(0, 2)};
        };
        const ffk_type type = random.pick({E4M3, E4M3, E4M3, I8, F32, F16, BF16});
        const Matrix weights = random.scaled(type, rows, cols, 1, blocks, random.pick(scale_types));
        const Layout layouts[] = {layout(), layout(), {i % 3, i % 5, random.one_in(3)}};
        check_bits(weights, random.pick(float_types), layouts[0], layouts[1], layouts[2]);
    }
}

TEST_P(Dequantize, VeryTallAndVeryWide) {
    Random random(3);
    check_bits(random.scaled(E4M3, 70001, 16, 1), BF16);
    check_bits(random.scaled(E4M3, 1, 1 << 21, 1), F16);
}

TEST_P(Dequantize, IgnoresABias) {
    const Matrix weights = Random(4).scaled(I8, 5, 32, 1);
    const PlacedMatrix bias(device, Matrix(F32, 1, 5, 3));
    DequantizeCall call(device, weights, F32);
    call.weights.bias = &bias.view;
    EXPECT_TRUE(same_bits(call.run(), dequantized(weights, F32)));
}

} // namespace
} // namespace ffk_test
