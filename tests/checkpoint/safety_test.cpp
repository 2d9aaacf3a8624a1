// Whatever could change a block's answer is used, is known to be harmless, or is refused by name.
#include "tests/checkpoint/moe_model.h"

namespace ffk_test::checkpoint {
namespace {

const std::string layer = "model.layers.0.", mlp = layer + "mlp.";
constexpr ffk_status unsupported = FFK_ERROR_UNSUPPORTED;
constexpr ffk_load_options as_silu{.activation = FFK_ACTIVATION_SILU};

std::string config(const std::string &model_type, const std::string &rest = "") {
    return R"({"model_type": ")" + model_type + (rest.empty() ? "\"" : "\", ") + rest + "}";
}

std::string with(const std::string &config, const std::string &setting) {
    return config.substr(0, config.rfind('}')) + ", " + setting + "}";
}

std::string key_of(const std::string &setting) {
    return setting.substr(1, setting.find('"', 1) - 1);
}

class CheckpointSafety : public testing::Test {
  protected:
    CheckpointSafety() : expected(add_ffn(model)) {
        model.set(tensor(layer + "post_attention_layernorm.weight", F32, {8}));
        gguf.model.set(tensor("blk.0.ffn_norm.weight", F32, {8}));
        add_ffn(gguf.model, {"blk.0.ffn_", "gate", "up", "down"});
    }

    Model plus(const std::string &name) const { return Model(model).set(tensor(name, F32, {12})); }

    void write_model() const {
        folder.write("model.safetensors", model.file());
        folder.write("config.json", config("llama"));
    }

    void write_adapter(const std::string &module) const {
        const std::string prefix = "base_model.model." + module;
        const Model lora{{tensor(prefix + ".lora_A.weight", F32, {4, 8}),
                          tensor(prefix + ".lora_B.weight", F32, {12, 4})}};
        folder.write("adapter_model.safetensors", lora.file());
        folder.write("adapter_config.json", R"({"peft_type": "LORA", "r": 4})");
    }

    Model model;
    ExpectedFfn expected;
    Gguf gguf{"qwen3"};
    Folder folder;
};

TEST_F(CheckpointSafety, QuickATensorThatIsNeverReadIsRefused) {
    for (const std::string &name :
         {mlp + "ffn_layernorm.weight", mlp + "act.scales", mlp + "up_proj.lora_A.weight",
          mlp + "gate_up_proj.weight", mlp + "down_proj.input_scales", mlp + "alpha",
          layer + "residual_mlp.w1.weight", layer + "moe.up_proj.weight",
          layer + "block_sparse_moe.gate.weight"})
        for (const std::string &text : {config("llama"), config("other"), std::string()})
            EXPECT_TRUE(
                refused(try_layer(Opened(plus(name), text), 0, as_silu), unsupported, {name}));
    for (const std::string name : {"blk.0.ffn_sub_norm.weight", "blk.0.ffn_up.weight.lora_a",
                                   "blk.0.ffn_gate_inp.weight", "blk.0.exp_probs_b.bias"}) {
        Gguf changed = gguf;
        changed.model.set(tensor(name, F32, {12}));
        EXPECT_TRUE(refused(try_layer(Opened(changed.file(), "")), unsupported, {name}));
    }
    Model lone{{tensor("x", F32, {1, 8})}};
    const ExpectedFfn ffn = add_ffn(lone, {""});
    expect_ffn(Opened(lone, ""), ffn);
    EXPECT_TRUE(refused(try_layer(Opened(lone.set(tensor("sub_norm.weight", F32, {12})), "")),
                        unsupported, {"sub_norm.weight"}));
}

TEST_F(CheckpointSafety, TensorsElsewhereAndHarmlessOnesChangeNothing) {
    for (const std::string &name :
         {layer + "self_attn.sub_norm.weight", layer + "post_mlp_layernorm.weight",
          layer + "ffn_hc.scale", layer + "cross_attn_mlp_gate", mlp + "up_proj.input_scale",
          mlp + "up_proj._extra_state", std::string("model.layers.1.mlp.ffn_layernorm.weight"),
          std::string("vision_tower.layers.0.mlp.fc1.weight")})
        expect_ffn(Opened(plus(name), config("llama")), expected);
}

TEST_F(CheckpointSafety, TheNormsTensorsCountOnlyIfItIsAskedFor) {
    const std::string bias = layer + "post_attention_layernorm.bias";
    gguf.model.set(tensor("blk.0.ffn_norm.bias", F32, {8}));
    const Opened safetensors(plus(bias), config("llama")), other(gguf.file(), "");
    expect_ffn(safetensors, expected);
    EXPECT_EQ(try_layer(other), FFK_OK);
    EXPECT_TRUE(refused(try_layer(safetensors, 0, {.norm = true}), unsupported, {bias}));
    EXPECT_TRUE(refused(try_layer(other, 0, {.norm = true}), unsupported, {"ffn_norm.bias"}));
}

TEST_F(CheckpointSafety, AStrayTensorRefusesOnlyThePartsThatHoldIt) {
    const std::tuple<std::string, std::string, bool, bool> cases[] = {
        // The family, the tensor, and whether expert 1 and the shared expert still load.
        {"qwen2_moe", mlp + "experts.1.norm.weight", false, true},
        {"qwen2_moe", mlp + "experts.2.norm.weight", true, true},
        {"qwen2_moe", mlp + "experts.act.alpha", false, true},
        {"qwen2_moe", mlp + "shared_expert.norm.weight", true, false},
        {"qwen2_moe", mlp + "gate.temperature", true, true},
        {"qwen2_moe", mlp + "up_proj.weight", true, true},
        {"gguf qwen2moe", "blk.0.ffn_up_exps.act_scale", false, true},
        {"gguf qwen2moe", "blk.0.ffn_up_shexp.act_scale", true, false},
        {"gguf qwen2moe", "blk.0.ffn_latent_up.weight", true, true}};
    for (const auto &[family, name, expert, shared] : cases) {
        MoeModel routed(family);
        routed.gguf.model.set(tensor(name, F32, {8}));
        const Opened opened = routed.open();
        EXPECT_TRUE(refused(try_layer(opened), unsupported, {name}));
        EXPECT_EQ(try_layer(opened, 0, {.part = FFK_PART_ONE_EXPERT, .expert = 1}) == FFK_OK,
                  expert)
            << name;
        EXPECT_EQ(try_layer(opened, 0, {.part = FFK_PART_SHARED_EXPERT}) == FFK_OK, shared) << name;
    }
    MoeModel unshared("qwen3_moe");
    add_ffn(unshared.gguf.model, {mlp + "shared_expert."}, BF16, moe_hidden);
    EXPECT_TRUE(refused(try_layer(unshared.open()), unsupported, {"shared_expert.down_proj"}));
}

TEST_F(CheckpointSafety, ExpertsBesideADenseFfnAreNeverDropped) {
    const std::string moe = R"("enable_moe_block": true, "num_experts": 16, "top_k_experts": 2)";
    constexpr ffk_load_options gelu{.activation = FFK_ACTIVATION_GELU_TANH};
    EXPECT_TRUE(refused(try_layer(Opened(model, config("gemma4", moe)), 0, gelu),
                        FFK_ERROR_NOT_FOUND, {layer + "experts.gate_up_proj"}));
    EXPECT_TRUE(refused(try_layer(Opened(model, config("other", moe)), 0, gelu), unsupported,
                        {"enable_moe_block"}));

    model.set(tensor(layer + "experts.gate_up_proj", BF16, {16, 10, 8}))
        .set(tensor(layer + "experts.down_proj", BF16, {16, 8, 5}));
    for (const std::string type : {"gemma4", "other"}) {
        const Opened opened(model, config(type, moe));
        EXPECT_EQ(opened.describe_with(0, {}).experts, 16);
        EXPECT_TRUE(refused(try_layer(opened, 0, gelu), unsupported, {type, "without the router"}));
    }
    expected.activation = FFK_ACTIVATION_GELU_TANH;
    expect_ffn(Opened(model, config("gemma4", moe)), expected, 0, {.part = FFK_PART_SHARED_EXPERT});
}

TEST_F(CheckpointSafety, QuickASettingThatIsNeverReadIsRefused) {
    for (const std::string setting :
         {R"("activation_sparsity_pattern": [0.95])", R"("activation_sparsity_pattern": [])",
          R"("swiglu_limit": 10.0)", R"("swiglu_limits": [7, 0])", R"("swiglu_alpha": 1.702)",
          R"("mlp_multipliers": [1, 0.5])", R"("hidden_act_param": 0.01)", R"("weight_bits": 1)",
          R"("use_hadamard": true)"})
        for (const std::string &text : {config("llama", setting), config("other", setting),
                                        config("other", "\"text_config\": {" + setting + "}")})
            EXPECT_TRUE(refused(try_layer(Opened(model, text), 0, as_silu), unsupported,
                                {key_of(setting)}));
    EXPECT_TRUE(refused(try_layer(Opened(model, config("gemma3n")), 0, as_silu), unsupported,
                        {"activation_sparsity_pattern"}));
    // gpt-oss's clamp is another function.
    EXPECT_TRUE(refused(try_layer(Opened(model, config("glm5_next")), 0,
                                  {.activation = FFK_ACTIVATION_SWIGLU_CLAMPED}),
                        unsupported, {"swiglu_limit"}));
}

TEST_F(CheckpointSafety, NamingAnActivationKeepsTheClampOfTheFamily) {
    for (const auto &[setting, limit] : {std::pair{"", 10}, {R"("swiglu_limit": 3)", 3}}) {
        const Opened opened(model, config("glm5_next", setting));
        const Descriptor desc = descriptor(opened, 0, as_silu);
        EXPECT_EQ(desc->options->activation, FFK_ACTIVATION_SILU_CLAMPED);
        EXPECT_EQ(desc->options->limit, limit);
    }
    EXPECT_TRUE(refused(try_layer(Opened(model, config("glm5_next", R"("swiglu_alpha": 2)"))),
                        unsupported, {"swiglu_alpha"}));
    EXPECT_TRUE(refused(try_layer(Opened(model, config("glm5_next", R"("hidden_act": "gelu")"))),
                        unsupported, {"gelu"}));
}

TEST_F(CheckpointSafety, NeutralAndUnrelatedSettingsChangeNothing) {
    for (const std::string setting :
         {R"("activation_sparsity_pattern": [0.0, 0.95])", R"("swiglu_limit": null)",
          R"("swiglu_limits": [0, 7])", R"("mlp_multipliers": [1, 1.0])",
          R"("use_hadamard": false, "index_hadamard": true, "block_use_swiglu": true)",
          R"("residual_multiplier": 0.22, "ffn_dim_multiplier": 1.3, "moe_latent_size": 4)",
          R"("vision_config": {"swiglu_limit": 7})"})
        expect_ffn(Opened(model, config("llama", setting)), expected);
    const Opened clamped(model, config("other", R"("swiglu_limit": 3)"));
    EXPECT_EQ(descriptor(clamped, 0, {.activation = FFK_ACTIVATION_SWIGLU_CLAMPED})->options->limit,
              3);

    add_ffn(gguf.model, {"blk.1.ffn_", "gate", "up", "down"});
    gguf.key("qwen3.swiglu_clamp_exp", array_of(6, 2, raw(0.0F) + raw(7.0F)));
    const Opened opened(gguf.file(), "");
    EXPECT_EQ(try_layer(opened, 0), FFK_OK);
    EXPECT_TRUE(refused(try_layer(opened, 1), unsupported, {"swiglu_clamp_exp"}));
}

TEST_F(CheckpointSafety, ARoutingKeyMustAgreeWithTheFamily) {
    const MoeModel mixtral("mixtral");
    for (const std::string setting :
         {R"("norm_topk_prob": false)", R"("routed_scaling_factor": 2.5)", R"("route_scale": 2)",
          R"("scoring_func": "sigmoid")", R"("topk_method": "noaux_tc")",
          R"("n_shared_experts": 1)", R"("n_group": 4, "topk_group": 2)",
          R"("use_expert_bias": true)", R"("router_logit_softcapping": 30)",
          R"("zero_expert_num": 4)"}) {
        const Opened opened(mixtral.file(), with(mixtral.config, setting));
        EXPECT_TRUE(refused(try_layer(opened), unsupported, {key_of(setting)}));
        EXPECT_EQ(try_layer(opened, 0, {.part = FFK_PART_ROUTED_EXPERTS}), FFK_OK);
    }
    const std::string agreeing = R"("norm_topk_prob": true, "routed_scaling_factor": 1.0,
        "scoring_func": "softmax", "n_group": 1, "router_aux_loss_coef": 0.02)";
    EXPECT_EQ(try_layer(Opened(mixtral.file(), with(mixtral.config, agreeing))), FFK_OK);
    EXPECT_TRUE(refused(
        try_layer(Opened(mixtral.file(), with(mixtral.config, R"("num_local_experts": 4)"))),
        FFK_ERROR_CORRUPT, {"num_local_experts is 4", "8 experts"}));
}

TEST_F(CheckpointSafety, AMethodOnFloatWeightsIsRefusedUnlessItLeavesThemAlone) {
    const auto under = [](const std::string &method) {
        return config("llama", R"("quantization_config": {"quant_method": ")" + method + "\"}");
    };
    for (const std::string method : {"bitnet", "next year's"})
        EXPECT_TRUE(refused(try_layer(Opened(model, under(method))), unsupported, {method}));
    for (const std::string method : {"fp8", "awq", "bitsandbytes"})
        expect_ffn(Opened(model, under(method)), expected);
}

TEST_F(CheckpointSafety, RotatedWeightsAreRefused) {
    gguf.key("prism.hadamard.block_size", u32(64));
    EXPECT_TRUE(refused(try_layer(Opened(gguf.file(), "")), unsupported, {"prism.hadamard."}));
    write_model();
    folder.write("hadamard_packing.json", "{}");
    for (const std::string &path : {folder.path, folder / "model.safetensors"})
        EXPECT_TRUE(refused(try_layer(Opened(path)), unsupported, {"hadamard_packing.json"}));
}

TEST_F(CheckpointSafety, AnAdapterRefusesOnlyWhatItChanges) {
    write_model();
    write_adapter(mlp + "up_proj");
    EXPECT_TRUE(refused(try_layer(Opened(folder.path)), unsupported,
                        {"adapter_model.safetensors", "up_proj.lora_"}));
    for (const std::string &module :
         {layer + "self_attn.q_proj", std::string("model.layers.1.mlp.up_proj"),
          std::string("vision_tower.layers.0.mlp.up_proj"), layer + "post_attention_layernorm"}) {
        write_adapter(module);
        expect_ffn(Opened(folder.path), expected);
        EXPECT_EQ(try_layer(Opened(folder.path), 0, {.norm = true}),
                  module.ends_with("norm") ? unsupported : FFK_OK);
    }
}

TEST_F(CheckpointSafety, AnAdapterWhoseWeightsCannotBeListedIsJudgedByItsConfig) {
    write_model();
    folder.write("adapter_config.json", R"({"target_modules": ["up_proj"]})");
    expect_ffn(Opened(folder.path), expected); // Left behind by a merge.
    folder.write("adapter_model.bin", "PK\3\4");
    for (const char *settings :
         {R"({"target_modules": ["q_proj", "up_proj"]})", R"({"target_modules": "all-linear"})",
          R"({"target_modules": ["q_proj"], "modules_to_save": ["mlp"]})", "{}", "broken"}) {
        folder.write("adapter_config.json", settings);
        EXPECT_TRUE(refused(try_layer(Opened(folder.path)), unsupported, {"adapter_config.json"}));
    }
    folder.write("adapter_config.json", R"({"target_modules": ["q_proj", "self_attn.v_proj"]})");
    expect_ffn(Opened(folder.path), expected);
}

} // namespace
} // namespace ffk_test::checkpoint
