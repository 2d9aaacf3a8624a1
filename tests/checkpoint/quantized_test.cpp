// FP8 and int8 checkpoints: their scales, their activation schemes, and what is refused.
#include "tests/checkpoint/expected_ffn.h"
#include "tests/support/text.h"

#include <cmath>
#include <optional>

namespace ffk_test::checkpoint {
namespace {

const std::string mlp = "model.layers.0.mlp.", up = mlp + "up_proj.weight";
constexpr int64_t hidden = 130, intermediate = 260, whole = 1000;
constexpr ffk_load_options rounded{.quantize_activations = true};

std::string config(const char *method, const std::string &rest) {
    return text(R"({"model_type": "llama", "quantization_config": {"quant_method": "%s", %s}})",
                method, rest.c_str());
}

std::string fp8(const char *block = "[128, 128]", const char *timing = "dynamic") {
    return config("fp8",
                  text(R"("weight_block_size": %s, "activation_scheme": "%s")", block, timing));
}

std::string group(const char *target, const char *weights, const char *input = "null") {
    return text(R"("%s": {"targets": ["%s"], "weights": {%s}, "input_activations": %s})", target,
                target, weights, input);
}

std::string grouped(const std::string &groups) {
    return config("compressed-tensors", "\"config_groups\": {" + groups + "}");
}

std::string compressed(const char *weights, const char *input = "null") {
    return grouped(group("Linear", weights, input));
}

const char *const int8_channel = R"("type": "int", "num_bits": 8, "strategy": "channel")";

struct Quantized {
    Quantized(ffk_type type, const std::string &suffix, ffk_type scale_type, int64_t block_rows,
              int64_t block_cols) {
        expected = add_ffn(model, {}, type, hidden, intermediate);
        const std::pair<const char *, Linear *> parts[] = {{"gate_proj.", &expected.gate},
                                                           {"up_proj.", &expected.up},
                                                           {"down_proj.", &expected.down}};
        for (const auto &[module, matrix] : parts) {
            Shape grid{(matrix->rows - 1) / block_rows + 1, (matrix->cols - 1) / block_cols + 1};
            if (block_rows == whole)
                grid = {1};
            const Tensor scales = tensor(mlp + module + suffix, scale_type, grid);
            model.set(scales);
            *matrix = matrix->scaled(scales, block_rows, block_cols);
        }
    }

    void set_input_scales(ffk_type type, double gate, double up_scale, double down) {
        model.set(filled(mlp + "gate_proj.input_scale", type, {1}, gate))
            .set(filled(mlp + "up_proj.input_scale", type, {1}, up_scale))
            .set(filled(mlp + "down_proj.input_scale", type, {}, down));
    }

    Model model;
    ExpectedFfn expected;
};

Quantized deepseek(int64_t block = 128) {
    return {E4M3, "weight_scale_inv", F32, block, block};
}

Quantized w8a8() {
    return {I8, "weight_scale", BF16, 1, whole};
}

TEST(CheckpointQuantized, QuickDeepSeekBlocksWithPartialEdges) {
    for (ffk_type type : scale_types) {
        const Quantized file(E4M3, type == UE8M0 ? "scale" : "weight_scale_inv", type, 128, 128);
        expect_ffn(Opened(file.model.file(3), fp8()), file.expected);
    }
    const Quantized file = deepseek();
    expect_ffn(Opened(file.model, ""), file.expected);

    const Opened opened(file.model, fp8());
    EXPECT_STREQ(opened.info().quantization, "fp8");
    EXPECT_EQ(opened.describe().quantized_input_type, E4M3);
    EXPECT_EQ(opened.describe().weight_bytes, 3 * (hidden * intermediate + 6 * 4));
    EXPECT_EQ(descriptor(opened)->options->quantize_input, nullptr);
    const Descriptor desc = descriptor(opened, 0, rounded);
    for (const auto *input :
         {desc->options->quantize_input, desc->options->quantize_intermediate}) {
        EXPECT_EQ(input->type, E4M3);
        EXPECT_EQ(input->group_size, 128);
        EXPECT_EQ(input->static_scale, 0);
    }
    expect_ffn(opened, file.expected, 0, rounded);
}

TEST(CheckpointQuantized, TheBlockSizeComesFromTheConfigNotTheGrid) {
    const Quantized same_grid = deepseek(100); // As many blocks as with 128.
    expect_ffn(Opened(same_grid.model, fp8("[100, 100]")), same_grid.expected);

    const Quantized finer = deepseek(64);
    for (const std::string &text : {fp8(), std::string()})
        EXPECT_TRUE(refused(try_layer(Opened(finer.model, text)), FFK_ERROR_CORRUPT,
                            {"gate_proj.weight_scale_inv", "F32 [5, 3]", "128 x 128", "[3, 2]"}));
    EXPECT_TRUE(refused(try_layer(Opened(Quantized(E4M3, "weight_scale", F32, 128, 128).model, "")),
                        FFK_ERROR_CORRUPT, {"gate_proj.weight_scale", "block size"}));
    for (const char *block : {"[128]", "[0, 128]", "128", "[128, 1.5]"})
        EXPECT_TRUE(refused(try_layer(Opened(finer.model, fp8(block))), FFK_ERROR_CORRUPT,
                            {"weight_block_size"}));
}

TEST(CheckpointQuantized, QuickFusedRowsMayStartInsideABlock) {
    const std::string stack = mlp + "experts.";
    const Model model{{tensor(stack + "gate_up_proj", E4M3, {2, 20, 9}),
                       tensor(stack + "gate_up_proj_scale_inv", F32, {2, 5, 2}),
                       tensor(stack + "down_proj", E4M3, {2, 9, 10}),
                       tensor(stack + "down_proj_scale_inv", F32, {2, 3, 2})}};
    const Linear fused = linear(model.tensors[0], 1).scaled(model.tensors[1], 4, 8, 1);
    expect_ffn(Opened(model.file(2), fp8("[4, 8]")),
               {fused.take_rows(0, 10), fused.take_rows(10, 10),
                linear(model.tensors[2], 1).scaled(model.tensors[3], 4, 8, 1)},
               0, {.part = FFK_PART_ONE_EXPERT, .expert = 1});
}

TEST(CheckpointQuantized, StackedExpertsWithOneScaleForEachMatrix) {
    const std::string stack = mlp + "experts.";
    const Model model{{tensor(stack + "gate_up_proj", E4M3, {2, 2 * intermediate, hidden}),
                       tensor(stack + "gate_up_proj_scale_inv", F32, {2, 2, 1}),
                       tensor(stack + "down_proj", E4M3, {2, hidden, intermediate}),
                       tensor(stack + "down_proj_scale_inv", F32, {2, 1, 1})}};
    const Linear fused =
        linear(model.tensors[0], 1).scaled(model.tensors[1], intermediate, whole, 1);
    expect_ffn(Opened(model, fp8("null")),
               {fused.take_rows(0, intermediate), fused.take_rows(intermediate, intermediate),
                linear(model.tensors[2], 1).scaled(model.tensors[3], whole, whole, 1)},
               0, {.part = FFK_PART_ONE_EXPERT, .expert = 1});
}

TEST(CheckpointQuantized, CompressedTensorsStrategies) {
    const struct {
        ffk_type type;
        int64_t rows, cols;
        const char *weights;
    } cases[] = {
        {I8, 1, whole, int8_channel},
        {I8, 1, 32, R"("strategy": "group", "group_size": 32, "symmetric": true)"},
        {I8, whole, whole, R"("strategy": "tensor")"},
        {E4M3, 1, whole, R"("type": "float", "strategy": "channel")"},
        {E4M3, whole, whole, R"("type": "float", "strategy": "tensor")"},
        {E4M3, 64, 32, R"("type": "float", "strategy": "block", "block_structure": [64, 32])"}};
    for (const auto &item : cases) {
        SCOPED_TRACE(item.weights);
        const Quantized file(item.type, "weight_scale", F16, item.rows, item.cols);
        const Opened opened(file.model, compressed(item.weights));
        expect_ffn(opened, file.expected);
        EXPECT_EQ(descriptor(opened, 0, rounded)->options->quantize_input, nullptr);
        if (item.cols == whole)
            expect_ffn(Opened(file.model, ""), file.expected);
    }
}

TEST(CheckpointQuantized, QuickDynamicAndStaticActivations) {
    Quantized file = w8a8();
    const Opened dynamic(file.model,
                         compressed(int8_channel, R"({"strategy": "token", "dynamic": true})"));
    const ffk_quantization per_token = *descriptor(dynamic, 0, rounded)->options->quantize_input;
    EXPECT_EQ(per_token.type, I8);
    EXPECT_EQ(per_token.group_size, 0);
    EXPECT_EQ(per_token.static_scale, 0);
    expect_ffn(dynamic, file.expected, 0, rounded);

    const std::string fixed = compressed(int8_channel, R"({"strategy": "tensor"})");
    EXPECT_TRUE(refused(try_layer(Opened(file.model, fixed), 0, rounded), FFK_ERROR_CORRUPT,
                        {"up_proj.input_scale"}));
    for (ffk_type type : float_types) {
        file.set_input_scales(type, 0.75, 0.5, 0x1p-20); // The last is subnormal in f16.
        const Opened opened(file.model.file(1), fixed);
        const Descriptor desc = descriptor(opened, 0, rounded);
        EXPECT_EQ(desc->options->quantize_input->static_scale, 0.75F);
        EXPECT_EQ(desc->options->quantize_intermediate->static_scale, 0x1p-20F);
    }
    for (double bad : {0.0, -1.0, double(NAN), double(INFINITY)}) {
        file.set_input_scales(F16, 1, 1, bad);
        EXPECT_TRUE(refused(try_layer(Opened(file.model, fixed), 0, rounded), FFK_ERROR_CORRUPT,
                            {"down_proj.input_scale", "positive"}));
    }

    Quantized per_tensor(E4M3, "weight_scale", F32, whole, whole);
    per_tensor.set_input_scales(F32, 1.0 / 512, 1.0 / 512, 0.25);
    const Opened opened(per_tensor.model, fp8("null", "static"));
    EXPECT_EQ(descriptor(opened, 0, rounded)->options->quantize_intermediate->static_scale, 0.25F);
    expect_ffn(opened, per_tensor.expected, 0, rounded);
}

TEST(CheckpointQuantized, OtherActivationSchemesAreRefusedOnlyWhenAskedFor) {
    const Quantized file = w8a8();
    const std::pair<const char *, const char *> cases[] = {
        {R"({"strategy": "token", "dynamic": true, "symmetric": false})", "asymmetric"},
        {R"({"strategy": "tensor", "dynamic": true})", "dynamic"},
        {R"({"strategy": "token", "dynamic": "local"})", "dynamic"},
        {R"({"strategy": "channel"})", "static"},
        {R"({"num_bits": 4})", "type"}};
    for (const auto &[input, words] : cases) {
        const Opened opened(file.model, compressed(int8_channel, input));
        EXPECT_TRUE(refused(try_layer(opened, 0, rounded), FFK_ERROR_UNSUPPORTED, {up, words}));
        EXPECT_EQ(try_layer(opened), FFK_OK);
    }
}

TEST(CheckpointQuantized, EachModuleFollowsItsOwnGroup) {
    Quantized file = w8a8();
    const Tensor down = tensor(mlp + "down_proj.weight", E4M3, {hidden, intermediate});
    const Tensor scale = tensor(down.name + "_scale", F32, {});
    file.model.set(down).set(scale);
    file.expected.down = linear(down).scaled(scale, whole, whole);
    const char *fp8_tensor = R"("type": "float", "strategy": "tensor")";
    const auto with = [&](const char *target) {
        return grouped(group("Linear", int8_channel) + "," + group(target, fp8_tensor));
    };
    for (const char *target : {"model.layers.0.mlp.down_proj", "re:.*down_proj$",
                               R"(re:model\\.layers\\.\\d+\\..*?(?:down|o)_[a-z]+)"})
        expect_ffn(Opened(file.model, with(target)), file.expected);
    // A pattern matches from the start of the name.
    EXPECT_TRUE(refused(try_layer(Opened(file.model, with("re:down_proj"))), FFK_ERROR_UNSUPPORTED,
                        {down.name, "another type"}));
    for (const char *target : {"re:(?!up).*", "re:(a+)+", "re:a{1000}", "re:(a", "re:[a"})
        EXPECT_TRUE(
            refused(try_layer(Opened(file.model, with(target))), FFK_ERROR_UNSUPPORTED, {target}));
    const std::string tied =
        grouped(group("re:.*", int8_channel) + "," + group("re:m", fp8_tensor));
    EXPECT_TRUE(refused(try_layer(Opened(file.model, tied)), FFK_ERROR_CORRUPT, {"differing"}));

    // An ignored module stays as it was.
    file.model.drop(scale.name).set(tensor(down.name, BF16, down.shape));
    file.expected.down = linear(file.model[down.name]);
    const Opened opened(file.model,
                        compressed(int8_channel, R"({"strategy": "token", "dynamic": true})"));
    expect_ffn(opened, file.expected, 0, rounded);
    EXPECT_EQ(descriptor(opened, 0, rounded)->options->quantize_intermediate, nullptr);
}

TEST(CheckpointQuantized, AWeightIsNeverReadAsIfUnscaled) {
    const Quantized file = w8a8();
    const auto expect = [&](const Model &model, ffk_status status, const char *words) {
        for (const std::string &text : {compressed(int8_channel), std::string()}) {
            const Opened opened(model, text);
            ffk_weights weights{FFK_SIZED(ffk_weights)};
            ffk_scales scales{FFK_SIZED(ffk_scales)};
            EXPECT_TRUE(refused(try_layer(opened), status, {up, words}));
            EXPECT_TRUE(refused(ffk_checkpoint_get_weights(opened, up.c_str(), &weights, &scales),
                                status, {up, words}));
        }
    };
    const auto with = [&](const Tensor &changed) { return Model(file.model).set(changed); };
    constexpr ffk_status corrupt = FFK_ERROR_CORRUPT, unsupported = FFK_ERROR_UNSUPPORTED;
    expect(Model(file.model).drop(up + "_scale"), corrupt, "missing");
    expect(with(tensor(up + "_scale", F32, {1, intermediate})), corrupt, "[1, 260]");
    expect(with(tensor(up + "_scale", F32, {hidden, 1})), corrupt, "[130, 1]");
    expect(with(tensor(up + "_scale_inv", F32, {3, 2})), corrupt, "two scales");
    expect(with(tensor(up + "_scale", I32, {intermediate, 1})), unsupported, "I32");
    expect(with(filled(up + "_zero_point", I8, {intermediate, 1}, 3)), unsupported, "asymmetric");
    expect(with(tensor(up + "_g_idx", I32, {hidden})), unsupported, "weight_g_idx");
    expect(with(tensor(up, BF16, {intermediate, hidden})), unsupported, "scales");
    for (const char *dtype : {"F8_E5M2", "F8_E4M3FNUZ", "U8"})
        expect(with({up, dtype, {intermediate, hidden}, file.model[up].bytes}), unsupported, dtype);
    expect_ffn(Opened(with(filled(up + "_zero_point", I8, {intermediate, 1}, 0)), ""),
               file.expected);
}

TEST(CheckpointQuantized, UnsupportedSchemesAreRefusedWithTheTensorsName) {
    const Quantized file = w8a8();
    const std::pair<std::string, std::string> cases[] = {
        {compressed(R"("strategy": "channel", "symmetric": false)"), "asymmetric"},
        {compressed(R"("strategy": "channel", "num_bits": 4)"), "num_bits"},
        {compressed(R"("strategy": "tensor_group")"), "tensor_group"},
        {config("compressed-tensors", R"("transform_config": {"config_groups": {}})"), "transform"},
        {config("bitsandbytes", R"("load_in_8bit": true)"), "bitsandbytes"}};
    for (const auto &[text, words] : cases)
        EXPECT_TRUE(refused(try_layer(Opened(file.model, text)), FFK_ERROR_UNSUPPORTED,
                            {"gate_proj.weight", words}));
    EXPECT_TRUE(
        refused(try_layer(Opened(file.model, fp8())), FFK_ERROR_CORRUPT, {"gate_proj", "I8"}));

    const std::string blocks = mlp + "experts.gate_up_proj_blocks";
    EXPECT_TRUE(refused(
        try_layer(Opened(Model{{tensor(blocks, I8, {2, 2, 2})}}, config("mxfp4", R"("bits": 4)"))),
        FFK_ERROR_UNSUPPORTED, {blocks, "mxfp4"}));
}

TEST(CheckpointQuantized, Fp8UnderOtherLabels) {
    const auto quark = [](const char *weight, const char *input) {
        return config("quark", text(R"("global_quant_config": {"weight": {"dtype": "fp4"}},
            "layer_quant_config": {"*.mlp.*": {"weight": {"dtype": "fp8_e4m3", %s},
            "input_tensors": {"dtype": "fp8_e4m3", %s}}})",
                                    weight, input));
    };
    const struct {
        std::string config;
        int64_t rows, cols;
        std::optional<float> static_scale; // 0 for dynamic scales, and none if ffk does not round.
    } cases[] = {
        {config("modelopt", R"("quant_algo": "FP8")"), whole, whole, 0.25F},
        {config("modelopt", R"("quant_algo": "FP8_PER_CHANNEL_PER_TOKEN")"), 1, whole, 0.0F},
        {config("modelopt", R"("quant_algo": "FP8_PB_WO", "group_size": 64)"), 64, 64},
        {config("fbgemm_fp8", R"("activation_scale_ub": 1200.0)"), 1, whole},
        {quark(R"("qscheme": "per_tensor")", R"("qscheme": "per_tensor")"), whole, whole, 0.25F},
        {quark(R"("qscheme": "per_channel", "ch_axis": 0)",
               R"("qscheme": "per_channel", "is_dynamic": true)"),
         1, whole, 0.0F},
        {quark(R"("qscheme": "per_block", "block_size": [64, 32])",
               R"("qscheme": "per_group", "ch_axis": -1, "group_size": 32, "is_dynamic": true)"),
         64, 32, 0.0F}};
    for (const auto &item : cases) {
        SCOPED_TRACE(item.config);
        Quantized file(E4M3, "weight_scale", F32, item.rows, item.cols);
        file.set_input_scales(F32, 0.25, 0.25, 0.25);
        const Opened opened(file.model, item.config);
        expect_ffn(opened, file.expected);
        EXPECT_EQ(opened.describe().quantized_input_type, item.static_scale ? E4M3 : NONE);
        if (item.static_scale) {
            EXPECT_EQ(descriptor(opened, 0, rounded)->options->quantize_input->static_scale,
                      item.static_scale);
        }
    }
    Quantized file(E4M3, "weight_scale", F32, 128, 128);
    for (Tensor &item : file.model.tensors)
        if (item.name.ends_with("_scale"))
            item.shape = {item.shape[0], 1, item.shape[1], 1};
    expect_ffn(Opened(file.model, config("modelopt", R"("quant_algo": "FP8_PB_WO")")),
               file.expected);
    EXPECT_TRUE(
        refused(try_layer(Opened(file.model,
                                 quark(R"("qscheme": "per_channel", "ch_axis": 1)", R"("a": 0)"))),
                FFK_ERROR_UNSUPPORTED, {"gate_proj.weight", "ch_axis"}));
}

TEST(CheckpointQuantized, QuarksInputsAreRoundedOnlyAsQuarkDoes) {
    const Quantized file(E4M3, "weight_scale", F32, whole, whole);
    const auto dynamic = [](const char *input) {
        return config("quark", text(R"("global_quant_config": {
            "weight": {"dtype": "fp8_e4m3", "qscheme": "per_tensor"},
            "input_tensors": {"dtype": "fp8_e4m3", "is_dynamic": true, %s}})",
                                    input));
    };
    const std::pair<std::string, const char *> cases[] = {
        {dynamic(R"("qscheme": "per_channel", "ch_axis": -1)"), "ch_axis"},
        {dynamic(R"("qscheme": "per_channel", "ch_axis": 2)"), "ch_axis"},
        {dynamic(R"("qscheme": "per_group", "ch_axis": 1, "group_size": 32)"), "ch_axis"},
        {dynamic(
             R"("qscheme": "per_group", "ch_axis": -1, "group_size": 32, "scale_format": "e8m0")"),
         "scale_format"},
        {config("fp8", R"("activation_scheme": "dynamic", "export": {})"), "dynamic per tensor"}};
    for (const auto &[stated, words] : cases) {
        const Opened opened(file.model, stated);
        expect_ffn(opened, file.expected);
        EXPECT_TRUE(refused(try_layer(opened, 0, rounded), FFK_ERROR_UNSUPPORTED, {up, words}));
    }
    const Opened by_token(file.model, dynamic(R"("qscheme": "per_channel", "ch_axis": 1)"));
    EXPECT_EQ(descriptor(by_token, 0, rounded)->options->quantize_input->type, E4M3);
    const Opened weights_only(file.model,
                              config("fp8", R"("activation_scheme": null, "export": {})"));
    expect_ffn(weights_only, file.expected);
    EXPECT_EQ(weights_only.describe().quantized_input_type, NONE);
}

TEST(CheckpointQuantized, FloatWeightsThatQuarkChangesAsItRunsAreRefused) {
    Model model;
    const ExpectedFfn expected = add_ffn(model);
    const std::string dynamic = R"("global_quant_config": {"weight": {"is_dynamic": true}})";
    const std::string rotation = R"("algo_config": [{"name": "rotation", "r4": false,
        "online_config": {"online_rotation_layers": [)";
    const std::pair<std::string, const char *> cases[] = {
        {dynamic, "is_dynamic"},
        {R"("global_quant_config": {"weight": [{"is_dynamic": true}, {}]})", "is_dynamic"},
        {rotation + R"("model.layers.0.mlp.down_proj"]}}])", "rotation"}};
    for (const auto &[stated, words] : cases)
        EXPECT_TRUE(refused(try_layer(Opened(model, config("quark", stated))),
                            FFK_ERROR_UNSUPPORTED, {words}));
    for (const std::string &harmless : {dynamic + R"(, "exclude": ["*.mlp.*"])", rotation + "]}}]"})
        expect_ffn(Opened(model, config("quark", harmless)), expected);
}

TEST(CheckpointQuantized, GateAndUpAlternateInQuarksGptOss) {
    const std::string both = mlp + "experts.0.gate_up_proj.", down = mlp + "experts.0.down_proj.";
    const ffk_load_options expert{.part = FFK_PART_ONE_EXPERT};
    const auto stated = [](const char *scheme) {
        return text(R"({"model_type": "gpt_oss", "quantization_config": {"quant_method": "quark",
            "global_quant_config": {"weight": {"dtype": "fp8_e4m3", "qscheme": %s}}}})",
                    scheme);
    };
    Model model;
    const auto add = [&](const std::string &module, int64_t rows, int64_t cols, int64_t block) {
        const Tensor weight = tensor(module + "weight", E4M3, {rows, cols});
        const Tensor scales = tensor(module + "weight_scale", F32, {(rows - 1) / block + 1});
        const Tensor bias = tensor(module + "bias", F32, {rows});
        model.set(weight).set(scales).set(bias);
        return linear(weight).scaled(scales, block, whole).with_bias(bias);
    };
    for (const int64_t block : {int64_t{1}, whole}) {
        const Linear fused = add(both, 24, 8, block);
        const ExpectedFfn expected{fused.take_rows(0, 12, 2), fused.take_rows(1, 12, 2),
                                   add(down, 8, 12, block), FFK_ACTIVATION_SWIGLU_CLAMPED};
        const Opened opened(model, stated(block == 1 ? R"("per_channel")" : R"("per_tensor")"));
        expect_ffn(opened, expected, 0, expert);
    }
    add(both, 24, 8, 4);
    add(down, 8, 12, 4);
    const std::string blocks = stated(R"("per_block", "block_size": [4, 16])");
    EXPECT_TRUE(refused(try_layer(Opened(model, blocks), 0, expert), FFK_ERROR_UNSUPPORTED,
                        {both, "alternate rows"}));
    model.set(tensor(both + "weight", BF16, {24, 8})).drop(both + "weight_scale");
    EXPECT_TRUE(refused(try_layer(Opened(model, blocks), 0, expert), FFK_ERROR_UNSUPPORTED,
                        {both, "alternate rows"}));
}

TEST(CheckpointQuantized, QuickBytesAreExponentsOnlyBesideFloatCodes) {
    const auto as_bytes = [](Quantized file) {
        for (Tensor &item : file.model.tensors)
            item.dtype = item.dtype == "F8_E8M0" ? "U8" : item.dtype;
        return file;
    };
    const Quantized blocks = as_bytes({E4M3, "weight_scale_inv", UE8M0, 128, 128});
    expect_ffn(Opened(blocks.model, fp8()), blocks.expected);
    const Quantized mx = as_bytes({E4M3, "weight_scale", UE8M0, 1, 32});
    for (const std::string &text : {config("mxfp8", R"("scale_fmt": "ue8m0")"),
                                    config("modelopt", R"("quant_algo": "MXFP8")"),
                                    compressed(R"("type": "float", "group_size": 32)")})
        expect_ffn(Opened(mx.model.file(1), text), mx.expected);
    EXPECT_TRUE(
        refused(try_layer(Opened(as_bytes({I8, "weight_scale", UE8M0, 1, whole}).model, "")),
                FFK_ERROR_UNSUPPORTED, {"gate_proj.weight_scale", "is U8"}));
}

TEST(CheckpointQuantized, AnyMatrixComesWithItsScales) {
    const Quantized file = deepseek();
    const Opened opened(file.model.file(1), fp8());
    ffk_weights weights{FFK_SIZED(ffk_weights)};
    ffk_scales scales{FFK_SIZED(ffk_scales)};
    EXPECT_TRUE(refused(ffk_checkpoint_get_weights(opened, up.c_str(), &weights, nullptr),
                        FFK_ERROR_INVALID, {"scales is NULL"}));
    require(ffk_checkpoint_get_weights(opened, up.c_str(), &weights, &scales));

    std::vector<float> decoded(hidden * intermediate, NAN);
    const ffk_view y{FFK_SIZED(ffk_view), .data = decoded.data(), .type = F32, .rows = intermediate,
                     .cols = hidden};
    require(ffk_dequantize(Device({.device = FFK_DEVICE_CPU}).stream(), &weights, &y));
    EXPECT_EQ(decoded,
              std::vector<float>(file.expected.up.values.begin(), file.expected.up.values.end()));
}

} // namespace
} // namespace ffk_test::checkpoint
