"""Every row of the manual's table of families, against what a layer of transformers computes."""

import re
from pathlib import Path

import pytest
import torch

pytest.importorskip("transformers")
import tiny

LIMIT = 1e-5  # The library's bound on a token's error in f32.
HYBRID = {"layer_types": ["attention", "mamba"] * 2, "mamba_d_head": 32}
GEMMA4_EXPERTS = {"enable_moe_block": True}
PLAIN = """llama mistral mistral3 mixtral ministral3 mistral4 smollm3 qwen2 qwen2_moe qwen3
    qwen3_moe qwen3_vl qwen3_vl_moe qwen3_next qwen3_5 qwen3_5_text qwen3_5_moe qwen3_5_moe_text
    qwen4 qwen4_moe gemma gemma2 gemma3 gemma4 deepseek_v2 deepseek_v3 deepseek_v32 kimi_k25 glm4
    glm4_moe glm4_moe_lite glm_moe_dsa gpt_oss phi3 minimax_m2 ernie4_5_moe hunyuan_v1_moe seed_oss
    nemotron_h lfm2 lfm2_moe granite granitemoe olmo2 olmo3 olmoe cohere2 exaone4 falcon falcon_h1
    gpt_neox gpt2 starcoder2"""
MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 6, 6]}}
CLAMP = {"swiglu_limit": 0.4}  # Low enough for these activations to reach it.
V4 = CLAMP | {"o_groups": 2, "o_lora_rank": 16}
LFM2_LAYERS = {"layer_types": ["full_attention", "conv"] * 2}

# What follows a hyphen only names the case.
RUNS = {name: {} for name in PLAIN.split()} | {
    "qwen2_vl": MROPE,
    "qwen2_5_vl": MROPE,
    "qwen3_next-unnormalised": {"norm_topk_prob": False},
    "qwen4_exp": {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 256}
    | {"indexer_budget": 64, "indexer_compress_ratio": 4},
    "gemma3n_text": {"activation_sparsity_pattern": [0.0] * 4},
    "gemma4_text-wide": {"use_double_wide_mlp": True, "num_kv_shared_layers": 2}
    | {"layer_types": ["sliding_attention", "full_attention"] * 2},
    "deepseek_v3-unshared": {"n_shared_experts": 0},
    "deepseek_v4": V4 | {"mlp_layer_types": ["moe"] * 4},
    "glm5_next": CLAMP | {"qk_rope_head_dim": 0},
    "ernie4_5_moe-biases": {"use_bias": True},
    "falcon-biases": {"bias": True},
    "granitemoehybrid": HYBRID,
    "granitemoehybrid-dense": HYBRID | {"num_local_experts": 0},
    "kimi_linear": {"layer_types": ["linear_attention", "full_attention"] * 2},
    "lfm2_moe": LFM2_LAYERS,
    "lfm2_moe-unbiased": LFM2_LAYERS | {"use_expert_bias": False},
    "llama4_text-dense": {"moe_layers": []},
}
# The settings, and the words with which the last layer is refused.
REFUSED = {
    "apertus": ({}, "xIELU"),
    "bitnet": ({}, "ffn_sub_norm"),
    "deepseek_v2-groups": ({"topk_method": "group_limited_greedy"}, "topk_method"),
    "deepseek_v4-hashed": (V4 | {"mlp_layer_types": ["hash_moe"] * 4}, "tid2eid"),
    "falcon_h1-multipliers": ({"mlp_multipliers": [0.5, 0.25]}, "mlp_multipliers"),
    "gemma3n_text-sparse": ({"activation_sparsity_pattern": [0.95] * 4}, "activation_sparsity"),
    "gemma4-experts": (GEMMA4_EXPERTS, "norms between"),
    "llama4": ({}, "input of an expert"),
    "nemotron_h-latent": ({"moe_latent_size": 64, "layers_block_type": ["moe"] * 4}, "latent"),
    "phimoe": ({}, "SparseMixer"),
}


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def saved_forms(model, folder):
    """As it is published and, with experts, also as transformers 5 holds it."""
    routed = any("experts" in name for name in model.state_dict())
    for original in (True, False)[: 1 + routed]:
        model.save_pretrained(folder / str(original), save_original_format=original)
        yield folder / str(original)


@pytest.mark.parametrize("case", RUNS)
def test_block_and_norm(case, layer_error, refusal, tmp_path):
    model = tiny.make(case.split("-")[0], RUNS[case])
    layers = enumerate(zip(tiny.layers_of(model), tiny.record(model), strict=True))
    layers = [(index, layer, calls) for index, (layer, calls) in layers if tiny.blocks_in(layer)]
    for folder in saved_forms(model, tmp_path):
        for index, layer, calls in (layers[0], layers[-1]):
            blocks = [calls[name] for name in tiny.blocks_in(layer)]
            x, wanted = blocks[0][0], sum(output for _, output in blocks)
            assert layer_error(folder, x, wanted, "--layer", index) < LIMIT
            if (before := tiny.norm_input(layer, calls, x)) is None:
                assert "no RMSNorm" in refusal("run", folder, "--layer", index, "--norm")
            else:
                assert layer_error(folder, before, wanted, "--layer", index, "--norm") < LIMIT


@pytest.mark.parametrize("case", REFUSED)
def test_refused_by_name(case, refusal, tmp_path):
    changes, words = REFUSED[case]
    for folder in saved_forms(tiny.make(case.split("-")[0], changes), tmp_path):
        assert words in refusal("run", folder, "--layer", 3)
        assert words in refusal("run", folder, "--layer", 3, "--activation", "silu")


@pytest.mark.parametrize(
    "case", ["deepseek_v4-hashed", "gemma4-experts", "llama4", "nemotron_h-latent", "phimoe"]
)
def test_an_expert_of_a_refused_block(case, layer_error, tmp_path):
    model = tiny.make(case.split("-")[0], REFUSED[case][0])
    layer = tiny.layers_of(model)[3]
    experts = next(module for name, module in layer.named_modules() if name.endswith("experts"))
    x = torch.randn(5, 64 if "latent" in case else 128)

    def expert_6(x):
        if case == "llama4":
            return experts(x.repeat(8, 1)).view(8, *x.shape)[6]
        return experts(x, torch.full((len(x), 1), 6), torch.ones(len(x), 1))

    flags = ["--layer", 3, "--expert", 6]
    for folder in saved_forms(model, tmp_path):
        assert layer_error(folder, x, expert_6(x), *flags) < LIMIT
        if case == "gemma4-experts":
            wanted = expert_6(layer.pre_feedforward_layernorm_2(x))
            assert layer_error(folder, x, wanted, *flags, "--norm") < LIMIT


def test_every_row_of_the_manual_is_a_case():
    manual = (Path(__file__).resolve().parents[3] / "docs/families.md").read_text()
    rows = set(re.findall(r"(?m)^\| `(\w+)` \|", manual)) - {"model_type"}
    cases = {case.split("-")[0].removesuffix("_text") for case in RUNS | REFUSED}
    # kimi_k2 is the text_config of kimi_k25, and test_families.py has the layers of T5.
    assert rows - cases == {"kimi_k2", "t5", "mt5", "umt5"}
