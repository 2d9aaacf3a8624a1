// GPTQ, AWQ, compressed-tensors' packed integers and FP4. tests/cli/torch has their makers'
// decoders.
#include "tests/checkpoint/grouped_model.h"
#include "tests/checkpoint/moe_model.h"
#include "tests/support/fixture.h"

#include <cmath>

namespace ffk_test::checkpoint {
namespace {

const std::string mlp = "model.layers.0.mlp.", up = mlp + "up_proj.";
constexpr int64_t hidden = moe_hidden, width = 160;
constexpr ffk_status corrupt = FFK_ERROR_CORRUPT, unsupported = FFK_ERROR_UNSUPPORTED;

struct Dense {
    explicit Dense(const std::string &name, int64_t intermediate = width)
        : config(grouped_format(name).config()),
          expected(grouped_format(name).add_ffn(model, mlp, hidden, intermediate)) {}

    Dense &replace(const std::string &from, const std::string &to) {
        config.replace(config.find(from), from.size(), to);
        return *this;
    }

    Opened open(int shift = 0) const { return {model.file(shift), config}; }

    Model model;
    std::string config;
    ExpectedFfn expected;
};

Device cpu() {
    return Device({.device = FFK_DEVICE_CPU, .threads = 1});
}

Vector decoded(const ffk_weights *weights) {
    std::vector<float> values(weights->rows * weights->cols, NAN);
    const ffk_view y{FFK_SIZED(ffk_view), .data = values.data(), .type = F32, .rows = weights->rows,
                     .cols = weights->cols};
    require(ffk_dequantize(cpu().stream(), weights, &y));
    return {values.begin(), values.end()};
}

// Every weight of that part of the intermediate dimension must be exact.
void expect_slice(const Opened &opened, const ExpectedFfn &ffn, int64_t first, int64_t count) {
    const Descriptor desc = descriptor(opened, 0, {.intermediate = {first, count}});
    EXPECT_TRUE(decoded(desc->gate) == ffn.gate.take_rows(first, count).values) << first;
    EXPECT_TRUE(decoded(desc->up) == ffn.up.take_rows(first, count).values) << first;
    EXPECT_TRUE(decoded(desc->down) ==
                ffn.down.transposed().take_rows(first, count).transposed().values)
        << first;
}

void expect_whole(const Opened &opened, const ExpectedFfn &ffn) {
    expect_slice(opened, ffn, 0, ffn.up.rows);
}

TEST(CheckpointGrouped, QuickWholeAndSlicedAtAnyAlignment) {
    for (const GroupedFormat &format : grouped_formats()) {
        SCOPED_TRACE(format.name);
        const Dense file(format.name);
        for (const int shift : {0, 1}) {
            const Opened opened = file.open(shift);
            const int64_t step = opened.describe().slice_multiple;
            expect_whole(opened, file.expected);
            expect_slice(opened, file.expected, 64, 64);
            expect_slice(opened, file.expected, 5 * step, 9 * step);
            EXPECT_TRUE(refused(try_layer(opened, 0, {.intermediate = {1, 8}}), unsupported,
                                {"down_proj", "multiples of " + std::to_string(step)}));
        }
    }
}

FFK_DEVICE_SUITE(CheckpointGroupedLayer);

TEST_P(CheckpointGroupedLayer, DenseAndRoutedLayersAndTheirShards) {
    const std::vector<float> x = moe_input();
    for (const GroupedFormat &format : grouped_formats()) {
        const Dense file(format.name);
        const MoeModel routed("in " + format.name);
        const Opened opened = file.open();
        const Vector answer = evaluate(file.expected, {x.begin(), x.end()});
        EXPECT_TRUE(tokens_close(run_layer(device, opened), answer)) << format.name;
        EXPECT_TRUE(tokens_close(run_layer(device, routed.open()), routed.answer())) << format.name;
        Vector sum(x.size());
        for (int32_t rank = 0; rank < 3; rank++) {
            const Vector part =
                run_layer(device, opened, {.intermediate = {.rank = rank, .ranks = 3}});
            for (size_t i = 0; i < sum.size(); i++)
                sum[i] += part[i];
        }
        EXPECT_TRUE(tokens_close(sum, answer)) << format.name;
    }
}

TEST(CheckpointGrouped, RowsMayEndInsideAWordOrAGroup) {
    const Dense file("w4a16 zeros", 42);
    expect_whole(file.open(), file.expected);
    expect_slice(file.open(), file.expected, 24, 18);
    EXPECT_TRUE(refused(try_layer(Dense("w4a16", 41).open()), unsupported, {"down_proj", "even"}));
}

TEST(CheckpointGrouped, GateAndUpMayShareAModule) {
    for (const GroupedFormat &format : grouped_formats()) {
        SCOPED_TRACE(format.name);
        Model model;
        const Linear both = format.add(model, mlp + "gate_up_proj.", 80, hidden);
        const ExpectedFfn ffn{both.take_rows(0, 40), both.take_rows(40, 40),
                              format.add(model, mlp + "down_proj.", hidden, 40)};
        expect_whole(Opened(model, format.config()), ffn);
    }
    Model model;
    grouped_format("awq").add(model, mlp + "gate_up_proj.", 24, hidden);
    grouped_format("awq").add(model, mlp + "down_proj.", hidden, 12);
    EXPECT_TRUE(refused(try_layer(Opened(model, grouped_format("awq").config())), corrupt,
                        {"gate_up_proj.qweight", "even number of words"}));
}

TEST(CheckpointGrouped, WhatSaysOnlyTheDefaultIsDropped) {
    const Opened plain = Dense("gptq").open(), scattered = Dense("gptq scattered").open();
    EXPECT_FALSE(descriptor(plain)->up->zero_points || descriptor(plain)->up->group_index);
    EXPECT_TRUE(descriptor(scattered)->up->zero_points && descriptor(scattered)->up->group_index);

    // The last expert alone has other zero points and scattered groups.
    MoeModel layer("in gptq");
    GroupedFormat odd = grouped_format("gptq");
    odd.zeros = odd.scattered = true;
    layer.experts[7] = odd.add_ffn(layer.gguf.model, mlp + "experts.7.", hidden, 96);
    const Opened opened = layer.open();
    EXPECT_TRUE(layer_descriptor(opened)->moe->up->zero_points &&
                layer_descriptor(opened)->moe->up->group_index);
    EXPECT_TRUE(tokens_close(run_layer(cpu(), opened), layer.answer()));
}

TEST(CheckpointGrouped, ModulesMayDifferInFormat) {
    const auto mixed = [](const std::string &first, const GroupedFormat &second) {
        Dense file(first);
        std::erase_if(file.model.tensors,
                      [](const Tensor &item) { return contains(item.name, "down_proj"); });
        file.expected.down = second.add(file.model, mlp + "down_proj.", hidden, width);
        return file;
    };
    Dense packed = mixed("nvfp4", grouped_format("w4a16"));
    packed.replace("nvfp4-pack-quantized", "mixed-precision")
        .replace(R"({"a")", R"({"b": {"targets": ["re:.*down_proj"], "format": "pack-quantized",
                 "weights": {"num_bits": 4, "group_size": 32}}, "a")");
    expect_whole(packed.open(), packed.expected);

    GroupedFormat four = grouped_format("gptq");
    four.zero_shortfall = 0;
    Dense gptq = mixed("gptq v2", four);
    gptq.replace(
        R"("bits")",
        R"("dynamic": {"-:.*attn.*": {}, "+:.*down.*": {"bits": 4, "group_size": 32}}, "bits")");
    expect_whole(gptq.open(), gptq.expected);

    Dense modelopt("modelopt");
    const Tensor codes = tensor(up + "weight", E4M3, {width, hidden}),
                 scale = filled(up + "weight_scale", F32, {}, 0.25);
    modelopt.model.set(codes).set(scale).drop(up + "weight_scale_2");
    modelopt.expected.up = linear(codes).scaled(scale, width, hidden);
    modelopt.replace(R"("NVFP4")", R"("MIXED_PRECISION", "quantized_layers": {
        "model.language_model.layers.0.mlp": {"quant_algo": "NVFP4", "group_size": 16},
        "model.layers.0.mlp.up_proj": {"quant_algo": "FP8"}})");
    expect_whole(modelopt.open(), modelopt.expected);
    EXPECT_TRUE(refused(try_layer(modelopt.replace("language_model.layers.0", "layers.1").open()),
                        corrupt, {"gate_proj.weight", "quantized_layers"}));
}

TEST(CheckpointGrouped, SettingsMayLieInAFileOfTheirOwn) {
    const std::tuple<const char *, const char *, const char *> cases[] = {
        {"modelopt", "hf_quant_config.json", R"({"quantization": {"quant_algo": "NVFP4"}})"},
        {"gptq", "quantize_config.json", R"({"bits": 4, "group_size": 32})"},
        {"awq", "quant_config.json", R"({"w_bit": 4, "q_group_size": 32, "version": "GEMM"})"}};
    for (const auto &[format, name, text] : cases) {
        const Dense file(format);
        const Folder folder;
        folder.write("model.safetensors", file.model.file());
        folder.write("config.json", R"({"model_type": "llama"})");
        EXPECT_TRUE(refused(try_layer(Opened(folder.path)), unsupported,
                            {"gate_proj", "no quantization_config"}));
        folder.write(name, text);
        expect_whole(Opened(folder.path), file.expected);
        EXPECT_STREQ(Opened(folder.path).info().quantization, format);
    }
}

TEST(CheckpointGrouped, QuickAnyMatrixComesWithAllItsParts) {
    for (const GroupedFormat &format : grouped_formats()) {
        const Dense file(format.name);
        const Opened opened = file.open(1);
        ffk_weights weights{FFK_SIZED(ffk_weights)};
        ffk_scales scales{FFK_SIZED(ffk_scales)};
        for (const std::string &name : {up + "weight", up + format.codes}) {
            require(ffk_checkpoint_get_weights(opened, name.c_str(), &weights, &scales));
            EXPECT_TRUE(decoded(&weights) == file.expected.up.values) << format.name;
        }
        // A program that was built for version 1.0 would get the codes without their meaning.
        const bool plain = !weights.layout && !weights.zero_points && !weights.global_scale;
        weights.struct_size = offsetof(ffk_weights, layout);
        EXPECT_EQ(ffk_checkpoint_get_weights(opened, (up + "weight").c_str(), &weights, &scales),
                  plain ? FFK_OK : unsupported)
            << format.name;
    }
}

TEST(CheckpointGrouped, EveryTensorOfAWrongShapeOrTypeIsNamed) {
    for (const GroupedFormat &format : grouped_formats()) {
        const Dense file(format.name);
        for (const Tensor &item : file.model.tensors) {
            if (!item.name.starts_with(up))
                continue;
            Tensor doubled = item, retyped = item;
            doubled.shape.resize(std::max<size_t>(item.shape.size(), 1), 1);
            doubled.shape.back() *= 2;
            doubled.bytes += item.bytes;
            retyped.dtype = item.dtype.ends_with("32") ? "U32"
                            : item.dtype == "F16"      ? "I16"
                                                       : "BOOL";
            for (const Tensor &wrong : {doubled, retyped}) {
                EXPECT_NE(try_layer(Opened(Model(file.model).set(wrong), file.config)), FFK_OK)
                    << item.name;
                // Too many codes show first as too few of something else.
                const std::string named = item.name == up + format.codes ? up : item.name;
                EXPECT_TRUE(contains(ffk_last_error(), named))
                    << item.name << ": " << ffk_last_error();
            }
        }
    }
}

TEST(CheckpointGrouped, AGroupIndexOutOfRangeIsNamed) {
    for (const int32_t wrong : {-1, 4, INT32_MAX}) {
        MoeModel layer("in gptq scattered");
        std::vector<int32_t> index(hidden, 3);
        index[17] = wrong;
        layer.gguf.model.set(integers(mlp + "experts.5.up_proj.g_idx", index));
        EXPECT_TRUE(
            refused(try_layer(layer.open()), corrupt,
                    {"experts.5.up_proj.g_idx", "input 17", std::to_string(wrong), "0 to 3"}));
    }
}

TEST(CheckpointGrouped, OtherSettingsAreRefusedByName) {
    const std::array<const char *, 4> cases[] = {
        {"awq", "gemm", "gemv", "gemv"},
        {"awq", R"("bits": 4)", R"("bits": 3)", "bits \"3"},
        {"gptq", R"("bits": 4)", R"("bits": 2)", "bits \"2"},
        {"gptq", R"("sym")", R"("checkpoint_format": "marlin", "sym")", "marlin"},
        {"gptq", R"("sym")", R"("rotation": "hadamard", "sym")", "hadamard"},
        {"gptq", R"("sym")", R"("adapter": {"rank": 8}, "sym")", "adapter"},
        {"gptq", R"("sym")", R"("dynamic": {"(?!a)b": {}}, "sym")", "(?!a)b"},
        {"gptq", R"("gptq")", R"("auto-round")", "auto-round"},
        {"w4a16", "pack-quantized", "marlin-24", "marlin-24"},
        {"w4a16", R"("num_bits": 4)", R"("num_bits": 3)", "num_bits \"3"},
        {"w4a16 zeros", R"("symmetric": false)", R"("symmetric": true)", "weight_zero_point"},
        {"nvfp4", "tensor_group", "group", "must be F8_E8M0"},
        {"modelopt", "NVFP4", "W4A16_AWQ", "W4A16_AWQ"},
        {"modelopt", R"("modelopt")",
         R"("quark", "global_quant_config": {"weight": {"dtype": "fp4"}})", "fp4"},
        {"modelopt", R"("modelopt")",
         R"("quark", "algo_config": [{"name": "rotation", "r4": true}])", "rotation"}};
    for (const auto &[format, from, to, words] : cases)
        EXPECT_TRUE(refused(try_layer(Dense(format).replace(from, to).open()), unsupported,
                            {"gate_proj", words}));
}

TEST(CheckpointGrouped, OtherFormatsAreRefusedByName) {
    const auto of = [](const std::string &name, const std::string &dtype) {
        return Tensor{mlp + name, dtype, {4, 4}, std::string(dtype.ends_with("32") ? 64 : 16, 0)};
    };
    const std::pair<Model, const char *> cases[] = {
        {{{of("gate_proj.weight", "U8"), of("gate_proj.weight.absmax", "U8")}}, "bitsandbytes"},
        {{{of("gate_proj.weight", "I8"), of("gate_proj.SCB", "F32")}}, "bitsandbytes"},
        {{{of("gate_proj.weight", "U32"), of("gate_proj.biases", "F32")}}, "MLX"},
        {{{of("gate_proj.weight", "U32"), of("gate_proj.scales", "U8")}}, "MLX"},
        {{{of("switch_mlp.up_proj.weight", "U32")}}, "MLX"},
        {{{of("gate_proj.W_q", "U8")}}, "HQQ"},
        {{{of("gate_proj.trellis", "U8")}}, "EXL3"}};
    for (const auto &[model, format] : cases)
        EXPECT_TRUE(refused(try_layer(Opened(model, R"({"model_type": "llama"})")), unsupported,
                            {mlp, format}));
}

TEST_P(CheckpointGroupedLayer, AGgufScaleMultipliesItsMatrix) {
    MoeModel layer("gguf qwen2moe");
    const Tensor each = tensor("blk.0.ffn_up_exps.scale", F32, {moe_experts});
    layer.gguf.model.set(each).set(filled("blk.0.ffn_down_exps.scale", F32, {1}, 128));
    layer.gguf.model.set(filled("blk.0.ffn_gate_shexp.scale", F32, {1}, 0.5));
    const auto multiply = [](Linear &matrix, double factor) {
        for (double &value : matrix.values)
            value *= factor;
    };
    for (int e = 0; e < moe_experts; e++) {
        multiply(layer.experts[e].up, each.values[e]);
        multiply(layer.experts[e].down, 128);
    }
    multiply(layer.shared.gate, 0.5);
    const Opened opened = layer.open();
    EXPECT_TRUE(tokens_close(run_layer(device, opened), layer.answer()));
    const LayerDescriptor later =
        layer_descriptor(opened, 0, {.experts = {.first = 5, .count = 2}});
    EXPECT_EQ(static_cast<const float *>(later->moe->up->global_scale->data)[1], each.values[6]);

    const Tensor unscaled = tensor("blk.0.ffn_gate_shexp.bias", F32, {96});
    layer.gguf.model.set(unscaled);
    layer.shared.gate.bias = unscaled.values;
    EXPECT_TRUE(tokens_close(run_layer(device, layer.open()), layer.answer()));
    layer.gguf.model.set(tensor("blk.0.ffn_up_exps.scale", F32, {3}));
    EXPECT_TRUE(refused(try_layer(layer.open()), corrupt, {"up_exps.scale", "each expert"}));
}

TEST_P(CheckpointGroupedLayer, AQuerySaysWhatTheDescriptorWould) {
    for (const std::string &family : moe_families) {
        const Opened opened = MoeModel(family).open(1);
        ffk_support dry = FFK_SUPPORT_NONE, real = FFK_SUPPORT_NONE;
        require(ffk_checkpoint_query_layer(opened, device.context(), 0, nullptr, &dry));
        require(ffk_moe_query(device.context(), layer_descriptor(opened)->moe, &real));
        EXPECT_EQ(dry, real) << family;
        EXPECT_NE(dry, FFK_SUPPORT_NONE) << family;
    }
    const Opened other = Dense("awq").replace("gemm", "gemv").open();
    ffk_support support = FFK_SUPPORT_FAST;
    require(ffk_checkpoint_query_layer(other, device.context(), 0, nullptr, &support));
    EXPECT_TRUE(contains(ffk_last_error(), "gemv"));
    EXPECT_EQ(support, FFK_SUPPORT_NONE);
    EXPECT_EQ(ffk_checkpoint_query_layer(other, device.context(), 1, nullptr, &support),
              FFK_ERROR_NOT_FOUND);
}

} // namespace
} // namespace ffk_test::checkpoint
