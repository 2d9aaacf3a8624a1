// Descriptors that break a rule are refused, with a message that names the cause.
#include "tests/support/fixture.h"

#include <cmath>

namespace ffk_test {
namespace {

// The descriptors that a layer points to are the test's own, so it may change them.
template <typename T> T &edit(const T *descriptor) {
    return *const_cast<T *>(descriptor);
}

using Spoil = void (*)(PlacedLayer &);

class BadDescriptorTest : public DeviceTest {
  protected:
    Case recipe{.inputs = 192,
                .intermediate = 64,
                .outputs = 40,
                .down_type = E4M3,
                .blocks = {16, 32},
                .bias_type = F32,
                .norm_type = F32,
                .quantize_input = {.type = I8, .smoothing_type = F32}};

    // Creation and the query must agree, except that a query needs no data.
    void expect_refusal(const char *words, Spoil spoil, bool query_too = true) {
        PlacedLayer layer(device, make_problem(recipe).layer, recipe.placement);
        spoil(layer);
        ffk_op *op = nullptr;
        EXPECT_TRUE(refused(layer.create(device.stream(), &op), FFK_ERROR_INVALID, words)) << words;
        EXPECT_EQ(op, nullptr);
        ffk_op_destroy(op);
        ffk_support support;
        EXPECT_TRUE(refused(layer.query(&support), query_too ? FFK_ERROR_INVALID : FFK_OK,
                            query_too ? words : ""))
            << words;
    }

    // The unspoilt layer is valid, and the context still runs it.
    void TearDown() override {
        if (device.context())
            check(recipe);
    }
};

FFK_DEVICE_SUITE_OF(BadDescriptors, BadDescriptorTest);

TEST_P(BadDescriptors, MissingParts) {
    expect_refusal("up NULL", [](auto &l) { l.ffn.up = nullptr; });
    expect_refusal("down NULL", [](auto &l) { l.ffn.down = nullptr; });
    expect_refusal("norm.weight NULL", [](auto &l) { l.norm.weight = nullptr; });
    expect_refusal("gate.data NULL", [](auto &l) { l.gate.data = nullptr; }, false);
    expect_refusal("up.bias.data NULL", [](auto &l) { edit(l.up.bias).data = nullptr; }, false);
    expect_refusal("scales.data NULL", [](auto &l) { edit(l.down.scales).data = nullptr; }, false);
}

TEST_P(BadDescriptors, SizesThatWereNeverSet) {
    expect_refusal("desc.struct_size", [](auto &l) { l.ffn.struct_size = 0; });
    expect_refusal("up.struct_size 8", [](auto &l) { l.up.struct_size = 8; });
    expect_refusal("options.struct_size", [](auto &l) { l.options.struct_size = SIZE_MAX; });
    expect_refusal("norm.struct_size", [](auto &l) { l.norm.struct_size = 0; });
    expect_refusal("scales.struct_size", [](auto &l) { edit(l.down.scales).struct_size = 0; });
    expect_refusal("quantize_input.struct_size", [](auto &l) { l.quantize_input.struct_size = 0; });
}

TEST_P(BadDescriptors, ZeroPoints) {
    recipe.type = U4;
    recipe.extras.zeros = FFK_ZEROS_WORDS;
    expect_refusal("up.cols 191 u4 2", [](auto &l) { l.up.cols = 191; });
    expect_refusal("up.scales NULL u4", [](auto &l) { l.up.scales = nullptr; });
    expect_refusal("up.scales.type e4m3", [](auto &l) { edit(l.up.scales).type = E4M3; });
    expect_refusal("up.zero_points u4 e2m1", [](auto &l) { l.up.type = E2M1; });
    expect_refusal("down.zero_points u4 e4m3",
                   [](auto &l) { l.down.zero_points = l.up.zero_points; });
    expect_refusal("zero_points.struct_size",
                   [](auto &l) { edit(l.up.zero_points).struct_size = 8; });
    expect_refusal("zero_points.form 4",
                   [](auto &l) { edit(l.up.zero_points).form = out_of_range<ffk_zero_form>(4); });
    expect_refusal("zero_points.form AWQ u8", [](auto &l) {
        l.up.type = U8;
        edit(l.up.zero_points).form = FFK_ZEROS_AWQ;
    });
    expect_refusal(
        "zero_points.data NULL", [](auto &l) { edit(l.up.zero_points).data = nullptr; }, false);
    expect_refusal("zero_points.data aligned 4", [](auto &l) {
        edit(l.up.zero_points).data = static_cast<const char *>(l.up.data) + 2;
    });
    expect_refusal("zero_points.row_offset 8",
                   [](auto &l) { edit(l.up.zero_points).row_offset = 8; });
    expect_refusal("zero_points.row_stride -1",
                   [](auto &l) { edit(l.up.zero_points).row_stride = -1; });
    expect_refusal("zero_points.col_stride",
                   [](auto &l) { edit(l.up.zero_points).col_stride = 1LL << 62; });
    expect_refusal("zero_points.expert_stride no experts",
                   [](auto &l) { edit(l.up.zero_points).expert_stride = 64; });
}

TEST_P(BadDescriptors, GlobalScalesAndGroupIndices) {
    recipe.type = U8;
    recipe.extras = {.global_power = -1, .group_index = true};
    expect_refusal("up.global_scale quantised f16", [](auto &l) {
        l.up.type = F16;
        l.up.scales = nullptr;
    });
    expect_refusal("global_scale.type bf16 f32",
                   [](auto &l) { edit(l.up.global_scale).type = BF16; });
    expect_refusal("gate.global_scale [1, 1]", [](auto &l) { edit(l.gate.global_scale).rows = 2; });
    expect_refusal("up.global_scale_divides NULL", [](auto &l) { l.up.global_scale = nullptr; });
    expect_refusal("up.group_index u4 i8", [](auto &l) { l.up.type = I8; });
    expect_refusal("group_index.type f32 i32", [](auto &l) { edit(l.up.group_index).type = F32; });
    expect_refusal("up.group_index [1, 192]", [](auto &l) { edit(l.up.group_index).cols = 64; });
    expect_refusal("up.scales.cols 0", [](auto &l) { edit(l.up.scales).cols = 0; });
    recipe.placement.layout.memory = FFK_MEMORY_HOST;
    expect_refusal(
        "up.group_index 6 [0, 191] 5",
        [](auto &l) { static_cast<int32_t *>(l.up.group_index->data)[191] = 6; }, false);
    expect_refusal(
        "gate.group_index -1 [0, 0]",
        [](auto &l) { static_cast<int32_t *>(l.gate.group_index->data)[0] = -1; }, false);
}

TEST_P(BadDescriptors, LayoutsOfWords) {
    recipe.type = U4;
    recipe.placement.layout.order = FFK_LAYOUT_GPTQ;
    expect_refusal("up.layout FFK_LAYOUT_GPTQ borrowed FFK_STORAGE_COPY ffk_pack()",
                   [](auto &l) { l.options.storage = FFK_STORAGE_BORROW; });
    expect_refusal("up.layout 4", [](auto &l) { l.up.layout = out_of_range<ffk_layout>(4); });
    expect_refusal("down.layout GPTQ u4 e4m3", [](auto &l) { l.down.layout = FFK_LAYOUT_GPTQ; });
    expect_refusal("up.cols 188 GPTQ 8", [](auto &l) { l.up.cols = 188; });
    expect_refusal("up.row_stride 516 GPTQ 8", [](auto &l) { l.up.row_stride = 516; });
    expect_refusal("up.row_stride 192 512", [](auto &l) { l.up.row_stride = 192; });
    expect_refusal("up.data aligned 4",
                   [](auto &l) { l.up.data = static_cast<const char *>(l.up.data) + 2; });
    recipe.placement.layout.order = FFK_LAYOUT_AWQ;
    expect_refusal("up.layout AWQ u4 u8", [](auto &l) { l.up.type = U8; });
    expect_refusal("up.rows 60 AWQ 8", [](auto &l) { l.up.rows = 60; });
    expect_refusal("up.cols 191 u4 2", [](auto &l) { l.up.cols = 191; });
}

TEST_P(BadDescriptors, BlockFormats) {
    recipe.type = Q4_0;
    expect_refusal("up.cols 200 q4_0 32", [](auto &l) { l.up.cols = 200; });
    expect_refusal("up.cols 192 q6_k 256", [](auto &l) { l.up.type = Q6_K; });
    expect_refusal("gate.row_stride 208 q4_0 32", [](auto &l) { l.gate.row_stride = 208; });
    expect_refusal("gate.row_stride overflow", [](auto &l) { l.gate.row_stride = 1LL << 62; });
    expect_refusal("up.data q4_0 aligned 2",
                   [](auto &l) { l.up.data = static_cast<const char *>(l.up.data) + 1; });
    expect_refusal("up.scales q4_0", [](auto &l) { l.up.scales = l.down.scales; });
    expect_refusal("up.transposed q4_0", [](auto &l) { l.up.transposed = true; });
    expect_refusal("copy_type q8_0", [](auto &l) { l.options.copy_type = Q8_0; });
}

TEST_P(BadDescriptors, Shapes) {
    expect_refusal("up.rows 0", [](auto &l) { l.up.rows = 0; });
    expect_refusal("up.cols -5", [](auto &l) { l.up.cols = -5; });
    expect_refusal("up.rows 1073741825", [](auto &l) { l.up.rows = (1 << 30) + 1; });
    expect_refusal("gate 191 192", [](auto &l) { l.gate.cols = 191; });
    expect_refusal("down 63 64", [](auto &l) { l.down.cols = 63; });
    expect_refusal("up.row_stride 191", [](auto &l) { l.up.row_stride = 191; });
    expect_refusal("up.row_stride -192", [](auto &l) { l.up.row_stride = -192; });
    expect_refusal("up.row_stride overflow", [](auto &l) { l.up.row_stride = INT64_MAX / 32; });
    expect_refusal("down.bias 39 40", [](auto &l) { edit(l.down.bias).cols = 39; });
    expect_refusal("norm.weight 2", [](auto &l) { edit(l.norm.weight).rows = 2; });
    expect_refusal("smoothing 64 192", [](auto &l) { edit(l.quantize_input.smoothing).cols = 64; });
}

TEST_P(BadDescriptors, TypesAndPointers) {
    expect_refusal("up.type", [](auto &l) { l.up.type = NONE; });
    expect_refusal("gate.type 99", [](auto &l) { l.gate.type = out_of_range<ffk_type>(99); });
    expect_refusal("up.type ue8m0", [](auto &l) { l.up.type = UE8M0; });
    expect_refusal("up.type i32", [](auto &l) { l.up.type = I32; });
    expect_refusal("bias.type i8", [](auto &l) { edit(l.up.bias).type = I8; });
    expect_refusal("up.memory 3", [](auto &l) { l.up.memory = ffk_memory(3); });
    expect_refusal("up.data aligned", [](auto &l) { l.up.data = (const char *)l.up.data + 1; });
    expect_refusal("down.transposed e4m3", [](auto &l) { l.down.transposed = true; });
}

TEST_P(BadDescriptors, Scales) {
    expect_refusal("down.scales e4m3", [](auto &l) { l.down.scales = nullptr; });
    expect_refusal("up.scales bf16", [](auto &l) { l.up.scales = l.down.scales; });
    expect_refusal("scales.type i8", [](auto &l) { edit(l.down.scales).type = I8; });
    expect_refusal("down.scales.rows 2 3", [](auto &l) { edit(l.down.scales).rows = 2; });
    expect_refusal("down.scales.cols 3 2", [](auto &l) { edit(l.down.scales).cols = 3; });
    expect_refusal("block_cols -2", [](auto &l) { edit(l.down.scales).block_cols = -2; });
    expect_refusal("row_offset 16", [](auto &l) { edit(l.down.scales).row_offset = 16; });
    expect_refusal("col_offset -1", [](auto &l) { edit(l.down.scales).col_offset = -1; });
    expect_refusal("col_stride -1", [](auto &l) { edit(l.down.scales).col_stride = -1; });
    expect_refusal("row_stride overflow",
                   [](auto &l) { edit(l.down.scales).row_stride = INT64_MAX; });
    // The grid would fit blocks of 16 rows, but block sizes are never guessed.
    expect_refusal("scales.rows 128", [](auto &l) { edit(l.down.scales).block_rows = 0; });
    // The offset makes the matrix touch one block more.
    expect_refusal("scales.rows 4", [](auto &l) { edit(l.down.scales).row_offset = 9; });
}

TEST_P(BadDescriptors, Options) {
    expect_refusal("storage 3", [](auto &l) { l.options.storage = ffk_storage(3); });
    expect_refusal("copy_type e4m3", [](auto &l) { l.options.copy_type = E4M3; });
    expect_refusal("activation 99",
                   [](auto &l) { l.options.activation = out_of_range<ffk_activation>(99); });
    expect_refusal("swiglu_clamped gate", [](auto &l) {
        l.options.activation = FFK_ACTIVATION_SWIGLU_CLAMPED;
        l.ffn.gate = nullptr;
    });
    expect_refusal("alpha nan", [](auto &l) { l.options.alpha = NAN; });
    expect_refusal("limit -1", [](auto &l) { l.options.limit = -1; });
    expect_refusal("epsilon -1", [](auto &l) { l.norm.epsilon = -1; });
    expect_refusal("weight_offset inf", [](auto &l) { l.norm.weight_offset = INFINITY; });
    expect_refusal("quantize_input.type f16", [](auto &l) { l.quantize_input.type = F16; });
    expect_refusal("static_scale nan", [](auto &l) { l.quantize_input.static_scale = NAN; });
    expect_refusal("group_size -7", [](auto &l) { l.quantize_input.group_size = -7; });
}

TEST_P(BadDescriptors, WhatBorrowedWeightsCannotDo) {
    recipe.placement.storage = FFK_STORAGE_BORROW;
    expect_refusal("copy_type borrowed", [](auto &l) { l.options.copy_type = F16; });
    expect_refusal("up.transposed copied", [](auto &l) { l.up.transposed = true; });
    if (device.is_gpu())
        expect_refusal("up.memory HOST", [](auto &l) { l.up.memory = FFK_MEMORY_HOST; });
}

TEST_P(BadDescriptors, OfALinear) {
    recipe.intermediate = 0;
    expect_refusal("up NULL", [](auto &l) { l.linear.up = nullptr; });
    expect_refusal("desc.struct_size", [](auto &l) { l.linear.struct_size = 0; });
    expect_refusal("quantize_intermediate linear",
                   [](auto &l) { l.options.quantize_intermediate = &l.quantize_input; });
}

// A program built against a later header passes longer structs.
TEST_P(BadDescriptors, ALongerStructIsUnsupportedOnlyIfItUsesANewField) {
    PlacedLayer layer(device, make_problem(recipe).layer);
    struct {
        ffk_op_options known;
        int64_t new_field;
    } longer{layer.options, 0};
    longer.known.struct_size = sizeof longer;
    layer.ffn.options = &longer.known;
    ffk_op *op = nullptr;
    EXPECT_EQ(layer.create(device.stream(), &op), FFK_OK) << ffk_last_error();
    ffk_op_destroy(op);

    longer.new_field = 1;
    EXPECT_TRUE(refused(layer.create(device.stream(), &op), FFK_ERROR_UNSUPPORTED, "options"));
    ffk_support support = FFK_SUPPORT_FAST;
    EXPECT_EQ(layer.query(&support), FFK_OK);
    EXPECT_EQ(support, FFK_SUPPORT_NONE);
    EXPECT_TRUE(contains(ffk_last_error(), "options"));
}

TEST(BadContexts, AreRefused) {
    const auto create = [](ffk_context_desc desc, const char *words) {
        desc.struct_size = desc.struct_size ? desc.struct_size : sizeof desc;
        ffk_context *context = nullptr;
        return refused(ffk_context_create(&desc, &context), FFK_ERROR_INVALID, words);
    };
    const ffk_allocator half{FFK_SIZED(ffk_allocator),
                             .release = [](void *, ffk_memory, void *, size_t) {}};
    EXPECT_TRUE(create({.struct_size = 4}, "struct_size 4"));
    EXPECT_TRUE(create({.device = ffk_device(3)}, "device 3"));
    EXPECT_TRUE(create({.ordinal = -1}, "ordinal -1"));
    EXPECT_TRUE(create({.allocator = &half}, "allocate NULL"));
    EXPECT_TRUE(create({.threads = -2}, "threads -2"));
    EXPECT_TRUE(create({.shared_memory_limit = -3}, "shared_memory_limit -3"));
}

} // namespace
} // namespace ffk_test
