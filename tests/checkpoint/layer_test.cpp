// Each family's names, activation and norm; experts; and layers that do not fit together.
#include "tests/checkpoint/expected_ffn.h"
#include "tests/support/text.h"

#include <cstring>

namespace ffk_test::checkpoint {
namespace {

const std::string mlp = "model.layers.0.mlp.";
constexpr ffk_activation silu = FFK_ACTIVATION_SILU, gelu = FFK_ACTIVATION_GELU_TANH;

std::string config(const char *model_type, const char *rest = "") {
    return text(R"({"model_type": "%s"%s%s})", model_type, *rest ? ", " : "", rest);
}

TEST(CheckpointLayer, QuickDenseFamilies) {
    const struct {
        std::string config, layer, norm;
        ffk_activation activation;
        float epsilon, offset;
    } families[] = {
        {config("llama", R"("hidden_act": "silu", "rms_norm_eps": 1e-05, "hidden_size": 8)"),
         "model.layers.2.", "post_attention_layernorm", silu, 1e-5F, 0},
        {config("mistral"), "model.layers.2.", "post_attention_layernorm", silu, 1e-6F, 0},
        {config("qwen3"), "layers.2.", "post_attention_layernorm", silu, 1e-6F, 0},
        {config("gemma", R"("hidden_act": "gelu", "hidden_activation": null)"), "model.layers.2.",
         "post_attention_layernorm", gelu, 1e-6F, 1},
        {config("gemma2", R"("hidden_activation": "gelu_pytorch_tanh")"), "model.layers.2.",
         "pre_feedforward_layernorm", gelu, 1e-6F, 1},
        {config("gemma3", R"("text_config": {"rms_norm_eps": 0.001})"),
         "language_model.model.layers.2.", "pre_feedforward_layernorm", gelu, 1e-3F, 1},
        {config("gemma3", R"("text_config": {"model_type": "gemma3_text"})"),
         "model.language_model.layers.2.", "pre_feedforward_layernorm", gelu, 1e-6F, 1},
    };
    for (const auto &family : families) {
        SCOPED_TRACE(family.config);
        Model model;
        add_ffn(model, {"vision_tower.encoder.layers.5.mlp."});
        ExpectedFfn expected = add_ffn(model, {family.layer + "mlp."});
        expected.activation = family.activation;
        for (const char *norm : {"post_attention_layernorm", "pre_feedforward_layernorm"})
            model.set(tensor(family.layer + norm + ".weight", F32, {8}));
        const Opened opened(model.file(1), family.config);
        EXPECT_EQ(opened.info().layers, 3);
        expect_ffn(opened, expected, 2);

        const Tensor &weight = model[family.layer + family.norm + ".weight"];
        EXPECT_EQ(opened.describe(2).norm_name, weight.name);
        EXPECT_FALSE(opened.describe(2).activation_assumed);
        EXPECT_EQ(descriptor(opened, 2)->options->norm, nullptr);
        const Descriptor desc = descriptor(opened, 2, {.norm = true});
        const ffk_rms_norm &norm = *desc->options->norm;
        EXPECT_EQ(norm.epsilon, family.epsilon);
        EXPECT_EQ(norm.weight_offset, family.offset);
        EXPECT_EQ(std::memcmp(norm.weight->data, weight.bytes.data(), weight.bytes.size()), 0);
    }
}

TEST(CheckpointLayer, DescribesMixedTypesAndBiases) {
    Model model;
    ExpectedFfn expected = add_ffn(model);
    model.set(tensor(mlp + "down_proj.weight", F32, {8, 12}));
    model.set(tensor(mlp + "up_proj.bias", F16, {12}))
        .set(tensor(mlp + "down_proj.bias", F32, {8}));
    expected.up = expected.up.with_bias(model[mlp + "up_proj.bias"]);
    expected.down =
        linear(model[mlp + "down_proj.weight"]).with_bias(model[mlp + "down_proj.bias"]);
    const Opened opened(model, "");
    expect_ffn(opened, expected);
    expect_ffn(opened, expected, 0, {.batch_invariant = true, .copy_type = F32});
    EXPECT_EQ(descriptor(opened, 0, {.copy_type = F16})->options->copy_type, F16);

    const ffk_layer_info info = opened.describe();
    EXPECT_EQ(
        (Shape{info.experts, info.inputs, info.intermediate, info.outputs, info.weight_bytes}),
        (Shape{0, 8, 12, 8, 96 * (2 + 2 + 4)}));
    EXPECT_EQ((Shape{info.gate_type, info.up_type, info.down_type}), (Shape{BF16, BF16, F32}));
    EXPECT_EQ(info.gate_name, mlp + "gate_proj.weight");
    EXPECT_EQ(info.down_name, mlp + "down_proj.weight");
    EXPECT_TRUE(info.activation_assumed);
    EXPECT_TRUE(refused(try_layer(Opened(model, config("llama", R"("mlp_bias": true)"))),
                        FFK_ERROR_NOT_FOUND, {"gate_proj.bias"}));
}

TEST(CheckpointLayer, Phi3HasItsGateRowsFirst) {
    const Model model{{tensor(mlp + "gate_up_proj.weight", BF16, {14, 5}),
                       tensor(mlp + "down_proj.weight", BF16, {5, 7})}};
    const Linear fused = linear(model.tensors[0]);
    expect_ffn(Opened(model, config("phi3", R"("intermediate_size": 7)")),
               {fused.take_rows(0, 7), fused.take_rows(7, 7), linear(model.tensors[1])});
}

TEST(CheckpointLayer, T5NumbersItsDecoderAfterItsEncoder) {
    Model model{{tensor("decoder.block.1.layer.2.layer_norm.weight", F32, {8})}};
    ExpectedFfn decoder =
        add_ffn(model, {"decoder.block.1.layer.2.DenseReluDense.", "wi_0", "wi_1", "wo"});
    ExpectedFfn encoder =
        add_ffn(model, {"encoder.block.0.layer.1.DenseReluDense.", "wi_0", "wi_1", "wo"});
    encoder.activation = decoder.activation = gelu;
    const Opened opened(model, config("t5", R"("feed_forward_proj": "gated-gelu", "num_layers": 2,
                                               "d_ff": 12, "layer_norm_epsilon": 0.5)"));
    EXPECT_EQ(opened.info().layers, 4);
    expect_ffn(opened, encoder, 0);
    expect_ffn(opened, decoder, 3);
    EXPECT_EQ(descriptor(opened, 3, {.norm = true})->options->norm->epsilon, 0.5F);

    Model original;
    ExpectedFfn ungated =
        add_ffn(original, {"encoder.block.0.layer.1.DenseReluDense.", "", "wi", "wo"});
    ungated.activation = FFK_ACTIVATION_RELU;
    expect_ffn(Opened(original, config("t5")), ungated);
}

TEST(CheckpointLayer, ALoneFfnIsLayerZero) {
    for (const Names &names : {Names{""}, Names{"mlp."}, Names{"", "w1", "w3", "w2"}}) {
        Model model;
        const ExpectedFfn expected = add_ffn(model, names);
        expect_ffn(Opened(model, ""), expected);
    }
}

TEST(CheckpointLayer, QuickExpertsInTensorsOfTheirOwn) {
    Model qwen, mixtral;
    const ExpectedFfn dense = add_ffn(qwen, {}, BF16, 8, 20);
    add_ffn(qwen, {"model.layers.1.mlp.shared_expert."}, BF16, 8, 24);
    add_ffn(qwen, {"model.layers.1.mlp.experts.1."});
    const ExpectedFfn tenth = add_ffn(qwen, {"model.layers.1.mlp.experts.10."});
    const Opened opened(qwen, config("qwen2_moe", R"("num_experts": 16, "intermediate_size": 20,
                                                     "moe_intermediate_size": 12)"));
    expect_ffn(opened, dense);
    expect_ffn(opened, tenth, 1, {.part = FFK_PART_ONE_EXPERT, .expert = 10});
    EXPECT_EQ(opened.describe(0).experts, 0);
    EXPECT_EQ(opened.describe(1, 1).experts, 16);
    EXPECT_EQ(Opened(qwen, "").describe(1, 1).experts, 11);

    constexpr ffk_status missing = FFK_ERROR_NOT_FOUND;
    EXPECT_TRUE(refused(try_layer(opened, 1, {.part = FFK_PART_ONE_EXPERT, .expert = 2}), missing,
                        {"experts.2.gate_proj"}));
    EXPECT_TRUE(refused(try_layer(opened, 1, {.part = FFK_PART_ONE_EXPERT, .expert = 16}), missing,
                        {"expert 16", "0 to 15"}));
    EXPECT_TRUE(refused(try_layer(opened, 1, {.part = FFK_PART_ONE_EXPERT, .expert = -1}), missing,
                        {"expert -1"}));
    EXPECT_TRUE(refused(try_layer(opened, 0, {.part = FFK_PART_ONE_EXPERT, .expert = 1}), missing,
                        {"layer 0 is dense"}));
    EXPECT_TRUE(refused(try_layer(opened, 2), missing, {"layer 2", "last layer is 1"}));
    EXPECT_TRUE(refused(try_layer(opened, -1), missing, {"layer -1"}));

    const ExpectedFfn expert =
        add_ffn(mixtral, {"model.layers.0.block_sparse_moe.experts.1.", "w1", "w3", "w2"});
    expect_ffn(Opened(mixtral, config("mixtral")), expert, 0,
               {.part = FFK_PART_ONE_EXPERT, .expert = 1});
    EXPECT_TRUE(refused(try_layer(Opened(mixtral, "")), missing, {"experts.0.w1.weight"}));
}

TEST(CheckpointLayer, QuickStackedExpertsFollowTheArchitecture) {
    // H = 2I, so that gate_up_proj is square and its shape cannot tell the layouts apart.
    const std::string stack = mlp + "experts.";
    Model model{{tensor(stack + "gate_up_proj", BF16, {3, 8, 8}),
                 tensor(stack + "down_proj", BF16, {3, 8, 4})}};
    Linear fused = linear(model.tensors[0], 2);
    expect_ffn(Opened(model, config("qwen3_moe")),
               {fused.take_rows(0, 4), fused.take_rows(4, 4), linear(model.tensors[1], 2)}, 0,
               {.part = FFK_PART_ONE_EXPERT, .expert = 2});
    EXPECT_TRUE(refused(try_layer(Opened(model, config("mixtral", R"("num_local_experts": 8)")), 0,
                                  {.part = FFK_PART_ONE_EXPERT, .expert = 3}),
                        FFK_ERROR_NOT_FOUND, {"gate_up_proj", "expert 3"}));

    model.set(tensor(stack + "down_proj", BF16, {3, 4, 8}))
        .set(tensor(stack + "gate_up_proj_bias", BF16, {3, 8}))
        .set(tensor(stack + "down_proj_bias", BF16, {3, 8}));
    fused = fused.transposed().with_bias(model[stack + "gate_up_proj_bias"], 2);
    const Linear down = linear(model[stack + "down_proj"], 2).transposed();
    const std::string gpt_oss = config("gpt_oss", R"("hidden_act": "silu", "swiglu_limit": 7.0)");
    for (int shift : {0, 1})
        expect_ffn(Opened(model.file(shift), gpt_oss),
                   {fused.take_rows(0, 4, 2), fused.take_rows(1, 4, 2),
                    down.with_bias(model[stack + "down_proj_bias"], 2),
                    FFK_ACTIVATION_SWIGLU_CLAMPED},
                   0, {.part = FFK_PART_ONE_EXPERT, .expert = 2});
    EXPECT_TRUE(refused(try_layer(Opened(model, gpt_oss), 0,
                                  {.part = FFK_PART_ONE_EXPERT, .storage = FFK_STORAGE_BORROW}),
                        FFK_ERROR_UNSUPPORTED, {"gate_up_proj", "transposed"}));
    EXPECT_TRUE(refused(try_layer(Opened(model, "")), FFK_ERROR_CORRUPT, {"down_proj"}));
}

TEST(CheckpointLayer, UnknownArchitecturesAndActivationsAreNamedNotGuessed) {
    Model model;
    ExpectedFfn expected = add_ffn(model);
    expected.activation = FFK_ACTIVATION_RELU;
    const std::pair<std::string, std::string> cases[] = {
        {config("bitnet", R"("hidden_act": "silu")"), "architecture \"bitnet\""},
        {config("llama", R"("hidden_act": "xielu")"), "activation \"xielu\""},
        {config("llama", R"("hidden_act": 3)"), "activation"},
        {R"({"hidden_act": "mish"})", "activation \"mish\""}};
    for (const auto &[text, words] : cases) {
        const Opened opened(model, text);
        EXPECT_EQ(opened.describe().activation, FFK_ACTIVATION_DEFAULT);
        EXPECT_TRUE(refused(try_layer(opened), FFK_ERROR_UNSUPPORTED, {words}));
        expect_ffn(opened, expected, 0, {.activation = FFK_ACTIVATION_RELU});
    }
    EXPECT_EQ(Opened(model, config("llama", R"("hidden_act": "gelu")")).describe().activation,
              FFK_ACTIVATION_GELU_ERF);
}

TEST(CheckpointLayer, ANormIsNeverGuessed) {
    const std::string name = "model.layers.0.post_attention_layernorm.weight";
    Model model;
    add_ffn(model);
    const auto load = [&](const std::string &text) {
        return try_layer(Opened(model, text), 0, {.norm = true});
    };
    EXPECT_TRUE(refused(load(config("llama")), FFK_ERROR_NOT_FOUND, {name}));
    model.set(tensor(name, F32, {9}));
    EXPECT_TRUE(refused(load(config("llama")), FFK_ERROR_CORRUPT, {name, "8 inputs"}));
    model.set(tensor(name, F32, {8}));
    EXPECT_TRUE(refused(load(""), FFK_ERROR_UNSUPPORTED, {"config.json"}));
    for (const char *bad : {"NaN", "Infinity", "-1", "\"1e-5\""})
        EXPECT_TRUE(refused(load(config("llama", text("\"rms_norm_eps\": %s", bad).c_str())),
                            FFK_ERROR_CORRUPT, {"rms_norm_eps"}));
}

TEST(CheckpointLayer, AnAbsentLayerDiffersFromOneThatLacksATensor) {
    Model model;
    add_ffn(model, {"model.layers.1.mlp."});
    const Opened opened(model.drop("model.layers.1.mlp.up_proj.weight"), config("llama"));
    for (const int64_t absent : {-1, 0, 2}) {
        EXPECT_FALSE(ffk_checkpoint_has_layer(opened, absent));
        EXPECT_TRUE(refused(try_layer(opened, absent), FFK_ERROR_NOT_FOUND, {"no FFN"}));
    }
    EXPECT_TRUE(ffk_checkpoint_has_layer(opened, 1));
    EXPECT_TRUE(refused(try_layer(opened, 1), FFK_ERROR_NOT_FOUND, {"1.mlp.up_proj.weight"}));
}

TEST(CheckpointLayer, TensorsThatDoNotFitAreNamed) {
    Model good;
    add_ffn(good);
    for (const Tensor &bad :
         {tensor(mlp + "gate_proj.weight", BF16, {11, 8}),
          tensor(mlp + "down_proj.weight", BF16, {12, 8}),
          tensor(mlp + "up_proj.weight", BF16, {96}), tensor(mlp + "up_proj.weight", BF16, {0, 8}),
          tensor(mlp + "up_proj.bias", BF16, {8}), tensor(mlp + "up_proj.bias", BF16, {}),
          tensor(mlp + "up_proj.bias", I32, {12}),
          tensor("layers.0.mlp.up_proj.weight", BF16, {12, 8})})
        EXPECT_TRUE(
            refused(try_layer(Opened(Model(good).set(bad), "")), FFK_ERROR_CORRUPT, {bad.name}));
    for (const Tensor &needed : good.tensors)
        EXPECT_TRUE(refused(try_layer(Opened(Model(good).drop(needed.name), "")),
                            FFK_ERROR_NOT_FOUND, {needed.name}));
    EXPECT_TRUE(refused(try_layer(Opened(good, config("llama", R"("hidden_size": 576)"))),
                        FFK_ERROR_CORRUPT, {"hidden_size is 576", "up_proj"}));
    EXPECT_TRUE(refused(try_layer(Opened(good, config("llama", R"("intermediate_size": 24)"))),
                        FFK_ERROR_CORRUPT, {"intermediate_size is 24"}));
    const Model odd{{tensor(mlp + "gate_up_proj.weight", BF16, {7, 4}),
                     tensor(mlp + "down_proj.weight", BF16, {4, 3})}};
    EXPECT_TRUE(refused(try_layer(Opened(odd, "")), FFK_ERROR_CORRUPT, {"gate_up_proj", "even"}));
}

} // namespace
} // namespace ffk_test::checkpoint
