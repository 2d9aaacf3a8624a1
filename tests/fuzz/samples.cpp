#include "tests/fuzz/samples.h"

#include "tests/checkpoint/grouped_model.h"
#include "tests/checkpoint/moe_model.h"

namespace ffk_test::fuzz {
namespace {

using namespace checkpoint;

const std::string layer = "model.layers.0.", mlp = layer + "mlp.";

Sample gemma() {
    Sample sample{.config = "\xEF\xBB\xBF{\"text_config\": {\"model_type\": \"gemma3_text\",\r\n"
                            R"("hidden_size": 8, "intermediate_size": 12, "rms_norm_eps": 1e-6,
        "hidden_activation": "gelu"}, "limit": [Infinity, NaN, 99999999999999999999, "\u00e9"]})"};
    add_ffn(sample.model);
    sample.model.set(tensor(layer + "pre_feedforward_layernorm.weight", F32, {8}));
    return sample;
}

Sample phi() {
    return {{{tensor(mlp + "gate_up_proj.weight", F16, {6, 4}),
              tensor(mlp + "gate_up_proj.bias", F32, {6}),
              tensor(mlp + "down_proj.weight", F32, {4, 3}),
              tensor(mlp + "down_proj.bias", BF16, {4})}},
            R"({"model_type": "phi3", "mlp_bias": true, "hidden_act": "silu"})"};
}

Sample t5() {
    Sample sample{.config = R"({"model_type": "t5", "num_layers": 1, "d_model": 8, "d_ff": 12,
        "feed_forward_proj": "gated-gelu"})"};
    for (const char *block : {"encoder.block.0.layer.1.", "decoder.block.0.layer.2."})
        add_ffn(sample.model, {block + std::string("DenseReluDense."), "wi_0", "wi_1", "wo"});
    return sample;
}

Sample quantized(ffk_type type, const Shape &grid, const std::string &settings) {
    Sample sample{.config =
                      R"({"model_type": "llama", "quantization_config": {)" + settings + "}}"};
    add_ffn(sample.model, {}, type, 8, 8);
    sample.model.set(tensor(layer + "post_attention_layernorm.weight", BF16, {8}));
    for (const char *module : {"gate_proj.", "up_proj.", "down_proj."})
        sample.model.set(tensor(mlp + module + "weight_scale", F32, grid))
            .set(tensor(mlp + module + "input_scale", F16, {1}));
    return sample;
}

Gguf dense_gguf() {
    Gguf gguf;
    gguf.key("general.alignment", u32(32)).key("llama.embedding_length", u32(256));
    gguf.key("llama.attention.layer_norm_rms_epsilon", f32(1e-5F)).key("split.count", u16(1));
    gguf.key("tokens", array_of(8, 2, counted("a") + counted("bc")));
    gguf.key("scores", array_of(6, 1, raw(1.0F))).key("seed", raw(11U) + raw(int64_t{-1}));
    gguf.model = {{blocks("blk.0.ffn_gate.weight", "Q4_K", {32, 256}),
                   blocks("blk.0.ffn_up.weight", "Q6_K", {32, 256}),
                   blocks("blk.0.ffn_down.weight", "MXFP4", {256, 32}),
                   tensor("blk.0.ffn_norm.weight", F32, {256}), blocks("new", "type 999", {32})}};
    return gguf;
}

} // namespace

std::vector<Sample> safetensors_samples() {
    std::vector<Sample> samples{
        gemma(),
        phi(),
        t5(),
        quantized(E4M3, {1}, R"("quant_method": "fp8", "activation_scheme": "static")"),
        quantized(E4M3, {2, 3}, R"("quant_method": "fp8", "weight_block_size": [4, 3])"),
        quantized(I8, {8, 1}, R"("quant_method": "compressed-tensors", "config_groups": {
        "a": {"targets": ["re:.*(?:gate|up)_proj$", "re:model\\.layers\\.\\d+\\.[a-z]+\\.up\\w*"],
              "weights": {"type": "int", "num_bits": 8, "strategy": "channel", "symmetric": true},
              "input_activations": {"strategy": "group", "group_size": 4, "dynamic": true}},
        "b": {"targets": ["Linear"], "weights": {"strategy": "block", "block_structure": [1, 8]},
              "input_activations": {"strategy": "tensor", "type": "float"}}})"),
        quantized(E4M3, {8}, R"("quant_method": "quark", "algo_config": [{"name": "awq"}],
        "layer_quant_config": {"*_proj": {"input_tensors": {"dtype": "fp8_e4m3", "qscheme": "per_tensor"},
        "weight": {"dtype": "fp8_e4m3", "qscheme": "per_channel", "ch_axis": 0}}})"),
        quantized(E4M3, {8, 1}, R"("quant_method": "fbgemm_fp8")"),
        quantized(E4M3, {2, 1, 2, 1}, R"("quant_algo": "MIXED_PRECISION", "quantized_layers":
        {"model.layers.0.mlp": {"quant_algo": "FP8_PB_WO", "group_size": 4}})")};
    for (const GroupedFormat &format : grouped_formats()) {
        samples.push_back({.config = format.config()});
        format.add_ffn(samples.back().model, mlp, 32, 64);
    }
    for (const std::string &family : moe_families)
        if (const MoeModel routed(family); !routed.config.empty())
            samples.push_back({routed.gguf.model, routed.config});
    return samples;
}

std::vector<Gguf> gguf_samples() {
    std::vector<Gguf> samples{dense_gguf(), Gguf("phi3")};
    samples.front().model.set(tensor("blk.0.ffn_down.scale", F32, {1}));
    samples.back().model = {{tensor("blk.0.ffn_up.weight", F16, {6, 4}),
                             tensor("blk.0.ffn_down.weight", BF16, {4, 3})}};
    for (const auto &[side, down] :
         {std::pair{"Q2_K", "IQ4_NL"}, {"Q3_K", "NVFP4"}, {"IQ4_XS", "NVFP4"}})
        samples.emplace_back("qwen3moe").key("qwen3moe.expert_used_count", u32(1)).model = {
            {blocks("blk.0.ffn_gate_up_exps.weight", side, {2, 128, 256}),
             blocks("blk.0.ffn_down_exps.weight", down, {2, 8, 64}),
             tensor("blk.0.ffn_down_exps.scale", F32, {2})}};
    for (const std::string &family : moe_families)
        if (const MoeModel routed(family); routed.config.empty())
            samples.push_back(routed.gguf);
    return samples;
}

} // namespace ffk_test::fuzz
