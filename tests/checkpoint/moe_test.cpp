// Whole routed layers.
#include "tests/checkpoint/moe_model.h"
#include "tests/support/fixture.h"

namespace ffk_test::checkpoint {
namespace {

const std::string mlp = "model.layers.0.mlp.";
constexpr ffk_status missing = FFK_ERROR_NOT_FOUND, unsupported = FFK_ERROR_UNSUPPORTED;

Device cpu() {
    return Device({.device = FFK_DEVICE_CPU, .threads = 1});
}

// With `from` replaced in the config.
Opened with_setting(const MoeModel &layer, const std::string &from, const std::string &to) {
    std::string config = layer.config;
    return {layer.file(), config.replace(config.find(from), from.size(), to)};
}

FFK_DEVICE_SUITE(CheckpointMoe);

TEST_P(CheckpointMoe, EveryFamilyMatchesFloat64AtAnyAlignment) {
    for (const std::string &family : moe_families) {
        const MoeModel layer(family);
        const Vector answer = layer.answer();
        for (int shift : {0, 1})
            EXPECT_TRUE(tokens_close(run_layer(device, layer.open(shift)), answer)) << family;
    }
}

TEST(CheckpointMoeParts, ACpuBorrowsAllThatNeedsNoRearranging) {
    for (const std::string &family : moe_families) {
        const MoeModel layer(family);
        const ffk_load_options borrow{.storage = FFK_STORAGE_BORROW_CONSTANT};
        if (family.starts_with("gpt_oss") || family.starts_with("in gptq") || family == "in awq") {
            EXPECT_TRUE(refused(try_layer(layer.open(), 0, borrow), unsupported,
                                {".gate_", family == "gpt_oss_mxfp4" ? "nibble" : "transposed"}));
            continue;
        }
        for (int shift : {0, 1})
            EXPECT_TRUE(tokens_close(run_layer(cpu(), layer.open(shift), borrow), layer.answer()))
                << family;
    }
}

TEST(CheckpointMoeParts, QuickExpertsAreUsedWhereTheFileHasThem) {
    const Opened separate = MoeModel("deepseek_v3").open(), stacked = MoeModel("qwen3_moe").open();
    const LayerDescriptor table = layer_descriptor(separate), stack = layer_descriptor(stacked);
    const std::string fifth = mlp + "experts.5.down_proj.weight";
    EXPECT_EQ(table->ffn, nullptr);
    EXPECT_EQ(table->moe->down->expert_data[5], separate.find(fifth).data);
    EXPECT_EQ(table->moe->down->scales->expert_data[5], separate.find(fifth + "_scale_inv").data);
    EXPECT_EQ(stack->moe->gate->data, stacked.find(mlp + "experts.gate_up_proj").data);
    EXPECT_EQ(stack->moe->gate->expert_stride, 96 * moe_hidden);
}

TEST(CheckpointMoeParts, QuickEachPartLoadsAlone) {
    const MoeModel layer("qwen2_moe");
    const Opened opened = layer.open();
    expect_ffn(opened, layer.experts[5], 0, {.part = FFK_PART_ONE_EXPERT, .expert = 5});
    expect_ffn(opened, layer.shared, 0, {.part = FFK_PART_SHARED_EXPERT});
    const LayerDescriptor routed = layer_descriptor(opened, 0, {.part = FFK_PART_ROUTED_EXPERTS});
    EXPECT_EQ(std::tuple(routed->moe->experts, routed->moe->top_k), std::tuple(8, 2));
    EXPECT_FALSE(routed->moe->router || routed->moe->shared || routed->moe->shared_gate);

    const ffk_layer_info info = opened.describe_with(0, {});
    EXPECT_EQ(std::tuple(info.experts, info.top_k, info.intermediate, info.shared_intermediate),
              std::tuple(8, 2, 24, 72));
    EXPECT_EQ(info.router_name, mlp + "gate.weight");
    EXPECT_EQ(info.weight_bytes, opened.info().tensor_bytes);
}

TEST(CheckpointMoeParts, QuickMxfp4HoldsGptOssValuesExactly) {
    const MoeModel layer("gpt_oss_mxfp4");
    const Opened opened = layer.open();
    const Descriptor expert = descriptor(opened, 0, {.part = FFK_PART_ONE_EXPERT, .expert = 3});
    std::vector<float> values(layer.experts[3].up.values.size());
    const ffk_view y{FFK_SIZED(ffk_view), .data = values.data(), .type = F32,
                     .rows = expert->up->rows, .cols = moe_hidden};
    require(ffk_dequantize(cpu().stream(), expert->up, &y));
    EXPECT_EQ(Vector(values.begin(), values.end()), layer.experts[3].up.values);
}

TEST(CheckpointMoeParts, EveryMissingTensorIsNamed) {
    for (const std::string &family : moe_families) {
        const MoeModel whole(family);
        for (const Tensor &dropped : whole.gguf.model.tensors) {
            if (contains(dropped.name, "experts.") && contains(dropped.name, ".1."))
                break; // Later experts would repeat the first.
            MoeModel layer = whole;
            layer.gguf.model.drop(dropped.name);
            if (dropped.name.ends_with("weight_shape"))
                continue; // The codes then fill their words.
            EXPECT_NE(try_layer(layer.open()), FFK_OK) << dropped.name;
            EXPECT_TRUE(contains(ffk_last_error(), dropped.name)) << ffk_last_error();
        }
    }
    for (const char *name : {"experts.7.up_proj.weight", "shared_experts.up_proj.weight",
                             "gate.weight", "gate.e_score_correction_bias"}) {
        MoeModel layer("deepseek_v3");
        layer.gguf.model.drop(mlp + name);
        EXPECT_TRUE(refused(try_layer(layer.open()), missing, {mlp + name}));
    }
    MoeModel qwen("qwen2_moe");
    std::erase_if(qwen.gguf.model.tensors,
                  [](const Tensor &item) { return contains(item.name, "shared_expert."); });
    EXPECT_TRUE(refused(try_layer(qwen.open()), missing, {"shared_expert.gate_proj.weight"}));
}

TEST(CheckpointMoeParts, RoutingIsNeverGuessed) {
    const MoeModel layer("deepseek_v3");
    const Opened unknown = with_setting(layer, "deepseek_v3", "deepseek_v9");
    EXPECT_TRUE(refused(try_layer(unknown), unsupported, {"deepseek_v9", "without the router"}));
    EXPECT_EQ(unknown.describe_with(0, {}).router_name, nullptr);

    const Opened lone(layer.file(), "");
    ffk_load_options experts{.part = FFK_PART_ROUTED_EXPERTS};
    EXPECT_TRUE(refused(try_layer(lone, 0, experts), unsupported, {"num_experts_per_tok"}));
    experts.top_k = 3;
    EXPECT_EQ(layer_descriptor(lone, 0, experts)->moe->top_k, 3);

    const std::string groups = R"("n_group": 4)";
    for (const std::string setting : {R"("scoring_func": "softmax")", R"("topk_method": "greedy")"})
        EXPECT_TRUE(refused(try_layer(with_setting(layer, groups, groups + "," + setting)),
                            unsupported, {setting.substr(1, 11)}));
    EXPECT_TRUE(refused(try_layer(with_setting(layer, R"("deepseek_v3")",
                                               R"("deepseek_v2", "topk_method": "group_limited")")),
                        unsupported, {"group_limited"}));
    for (const char *wrong : {R"("n_group": 3)", R"("n_group": 8)", R"("n_group": -4)"})
        EXPECT_TRUE(
            refused(try_layer(with_setting(layer, groups, wrong)), FFK_ERROR_CORRUPT, {"n_group"}));
    EXPECT_TRUE(refused(try_layer(with_setting(layer, R"(tok": 2)", R"(tok": 9)")),
                        FFK_ERROR_CORRUPT, {"8 experts", "9"}));
    EXPECT_EQ(
        layer_descriptor(with_setting(layer, groups, R"("n_group": 1)"))->moe->routing->groups, 0);
}

TEST(CheckpointMoeParts, TensorsThatDoNotFitTheOthersAreNamed) {
    const std::tuple<Tensor, ffk_status, const char *> cases[] = {
        {tensor(mlp + "experts.3.up_proj.weight", F16, {24, 64}), unsupported, "one type"},
        {tensor(mlp + "experts.3.up_proj.bias", BF16, {24}), unsupported, "biases"},
        {tensor(mlp + "gate.weight", BF16, {7, 64}), FFK_ERROR_CORRUPT, "[8, 64]"},
        {tensor(mlp + "shared_expert_gate.weight", BF16, {2, 64}), FFK_ERROR_CORRUPT, "[1, 64]"}};
    for (const auto &[odd, status, words] : cases) {
        MoeModel layer("qwen2_moe");
        layer.gguf.model.set(odd);
        EXPECT_TRUE(refused(try_layer(layer.open()), status,
                            {odd.name.substr(0, odd.name.rfind('.')), words}));
    }
}

TEST(CheckpointMoeParts, QuickJoinsTheBiasesOfSeparateExperts) {
    MoeModel layer("qwen2_moe");
    for (int e = 0; e < moe_experts; e++) {
        const Tensor bias = tensor(mlp + text("experts.%d.down_proj.bias", e), F32, {moe_hidden});
        layer.gguf.model.set(bias);
        layer.experts[e].down.bias = bias.values;
    }
    EXPECT_TRUE(tokens_close(run_layer(cpu(), layer.open()), layer.answer()));
    EXPECT_TRUE(tokens_close(run_layer(cpu(), layer.open(), {.storage = FFK_STORAGE_BORROW}),
                             layer.answer()));
}

TEST(CheckpointMoeParts, ExpertsShareTheLargestStaticScale) {
    MoeModel layer("deepseek_v3");
    for (const Tensor &item : std::vector(layer.gguf.model.tensors))
        if (item.name.ends_with("_proj.weight"))
            layer.gguf.model.set(filled(item.name.substr(0, item.name.size() - 6) + "input_scale",
                                        F32, {1}, contains(item.name, "6.down") ? 2 : 0.5));
    const Opened opened =
        with_setting(layer, R"("fp8")", R"("fp8", "activation_scheme": "static")");
    const LayerDescriptor desc = layer_descriptor(opened, 0, {.quantize_activations = true});
    EXPECT_EQ(desc->moe->options->quantize_input->static_scale, 0.5);
    EXPECT_EQ(desc->moe->options->quantize_intermediate->static_scale, 2);
    EXPECT_EQ(desc->moe->shared->options->quantize_intermediate->static_scale, 0.5);
}

TEST(CheckpointMoeParts, OptionsThatContradictTheLayerAreRefused) {
    const Opened routed = MoeModel("mixtral").open();
    Model model;
    add_ffn(model);
    const Opened dense(model, "");
    constexpr ffk_status invalid = FFK_ERROR_INVALID;
    EXPECT_TRUE(refused(try_layer(routed, 0, {.expert = 1}), invalid, {"FFK_PART_ONE_EXPERT"}));
    EXPECT_TRUE(refused(try_layer(routed, 0, {.part = out_of_range<ffk_layer_part>(4)}), invalid,
                        {"options.part is 4"}));
    EXPECT_TRUE(refused(try_layer(routed, 0, {.top_k = 9}), invalid, {"options.top_k", "9"}));
    EXPECT_TRUE(
        refused(try_layer(routed, 0, {.part = FFK_PART_SHARED_EXPERT}), missing, {"shared"}));
    for (const ffk_layer_part part : {FFK_PART_ROUTED_EXPERTS, FFK_PART_SHARED_EXPERT})
        EXPECT_TRUE(refused(try_layer(dense, 0, {.part = part}), missing, {"is dense"}));
}

} // namespace
} // namespace ffk_test::checkpoint
