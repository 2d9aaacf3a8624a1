"""Whole routed layers of seeded tiny models, against the blocks of transformers."""

import json
import subprocess

import pytest
import torch
from test_families import QUANTISED_LIMITS, SIZES, make_model

safetensors = pytest.importorskip("safetensors.torch")

HIDDEN, WIDTH, EXPERTS = 160, 96, 16
SIZES = SIZES | {"hidden_size": HIDDEN, "intermediate_size": WIDTH, "head_dim": HIDDEN // 2}
SIZES |= {"num_experts_per_tok": 4}
QWEN = {"num_experts": EXPERTS, "moe_intermediate_size": 64}
DEEPSEEK = {"n_routed_experts": EXPERTS, "moe_intermediate_size": 64, "first_k_dense_replace": 1}
DEEPSEEK |= {"n_shared_experts": 2, "routed_scaling_factor": 1.5}
DEEPSEEK |= {"kv_lora_rank": 16, "q_lora_rank": 16}

# The model type, its config, and its architecture in GGUF if that can express it.
FAMILIES = {
    "mixtral": ("mixtral", {"num_local_experts": EXPERTS}, "llama"),
    "qwen2": ("qwen2_moe", QWEN | {"shared_expert_intermediate_size": 224}, "qwen2moe"),
    "qwen3": ("qwen3_moe", QWEN | {"norm_topk_prob": True}, "qwen3moe"),
    "qwen3-unnormalised": ("qwen3_moe", QWEN | {"norm_topk_prob": False}, None),
    "deepseek2": ("deepseek_v2", DEEPSEEK, "deepseek2"),
    "deepseek3": ("deepseek_v3", DEEPSEEK | {"n_group": 4, "topk_group": 2}, "deepseek2"),
    "deepseek3-ungrouped": ("deepseek_v3", DEEPSEEK | {"n_group": 1, "topk_group": 1}, "deepseek2"),
    "gpt-oss": ("gpt_oss", {"num_local_experts": EXPERTS}, "gpt-oss"),
}
# The library's bounds on a token's error.
F32_LIMIT, LIMIT = 1e-5, 1e-2


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def x(seeded_without_gradients):
    """Large enough for gpt-oss to clamp, and exact in bf16, so that all devices route it alike."""
    return (3 * torch.randn(2, 20, HIDDEN)).bfloat16().float()


def make(family):
    model_type, sizes, _ = FAMILIES[family]
    model = make_model(model_type, SIZES | sizes)
    for name, tensor in model.state_dict().items():
        if name.endswith("e_score_correction_bias"):
            tensor.normal_(0, 0.1).add_(0.5)
    return model


def block(model, x):
    output = model.model.layers[1].mlp(x)
    return (output[0] if isinstance(output, tuple) else output).view(x.shape)


@pytest.mark.parametrize("stacked", [False, True], ids=["original", "stacked"])
@pytest.mark.parametrize("family", FAMILIES)
def test_f32(family, stacked, x, layer_error, tmp_path):
    model = make(family)
    model.save_pretrained(tmp_path, save_original_format=not stacked, max_shard_size="1MB")
    normed = model.model.layers[1].post_attention_layernorm(x)

    assert layer_error(tmp_path, x, block(model, x), "--layer", 1, "--check") < F32_LIMIT
    flags = ["--layer", 1, "--check", "--norm"]
    assert layer_error(tmp_path, x, block(model, normed), *flags) < F32_LIMIT


@pytest.mark.parametrize("family", FAMILIES)
def test_bf16(family, x, ffk, layer_error, tmp_path):
    model = make(family)
    model.bfloat16().save_pretrained(tmp_path)

    assert layer_error(tmp_path, x, block(model.float(), x), "--layer", 1, "--check") < LIMIT
    # The norm's rounding may tip near-ties, which the check must allow for.
    ffk("run", tmp_path, "--layer", 1, "--norm", "--tokens", 300, "--check")


def test_gpt_oss_in_mxfp4(x, layer_error, tmp_path):
    unpack = pytest.importorskip("transformers.integrations.mxfp4").convert_moe_packed_tensors
    model = make("gpt-oss")
    model.save_pretrained(tmp_path)
    tensors = safetensors.load_file(tmp_path / "model.safetensors")
    for module in ("gate_up_proj", "down_proj"):
        name = f"model.layers.1.mlp.experts.{module}"
        _, inputs, outputs = tensors.pop(name).shape
        blocks = torch.randint(256, (EXPERTS, outputs, inputs // 32, 16), dtype=torch.uint8)
        scales = torch.randint(120, 124, blocks.shape[:-1], dtype=torch.uint8)
        tensors |= {name + "_blocks": blocks, name + "_scales": scales}
        model.get_parameter(name).copy_(unpack(blocks, scales))
    safetensors.save_file(tensors, tmp_path / "model.safetensors")
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "mxfp4"}
    (tmp_path / "config.json").write_text(json.dumps(config))

    assert layer_error(tmp_path, x, block(model, x), "--layer", 1, "--check") < LIMIT


@pytest.mark.parametrize("to", ["fp8", "int8"])
@pytest.mark.parametrize("family", ["mixtral", "qwen2", "qwen3", "deepseek3"])
def test_quantised(family, to, x, ffk, layer_error, tmp_path):
    model = make(family)
    model.save_pretrained(tmp_path / "model")
    ffk("quantize", tmp_path / "model", "--to", to, "--output", tmp_path / to)

    flags = ["--layer", 1, "--check"]
    assert layer_error(tmp_path / to, x, block(model, x), *flags) < QUANTISED_LIMITS[to]
    ffk("run", tmp_path / to, *flags, "--tokens", 9, "--quantize-activations")


def gguf_tensors(mlp):
    """llama.cpp's names for views of the block's tensors."""
    found = dict(mlp.state_dict())
    both, down = found.pop("experts.gate_up_proj"), found.pop("experts.down_proj")
    tensors = {}
    if "router.weight" in found:
        both, down, bias = both.mT, down.mT, found.pop("experts.gate_up_proj_bias")
        gate, up = both[:, ::2], both[:, 1::2]
        tensors = {"ffn_gate_exps.bias": bias[:, ::2], "ffn_up_exps.bias": bias[:, 1::2]}
    else:
        gate, up = both.chunk(2, dim=1)
    tensors |= {"ffn_gate_exps.weight": gate, "ffn_up_exps.weight": up}
    tensors |= {"ffn_down_exps.weight": down}
    names = {
        "experts.down_proj_bias": "ffn_down_exps.bias",
        "gate.weight": "ffn_gate_inp.weight",
        "gate.e_score_correction_bias": "exp_probs_b.bias",
        "router.weight": "ffn_gate_inp.weight",
        "router.bias": "ffn_gate_inp.bias",
        "shared_expert_gate.weight": "ffn_gate_inp_shexp.weight",
    }
    for module in ("shared_expert", "shared_experts"):
        for side in ("gate", "up", "down"):
            names[f"{module}.{side}_proj.weight"] = f"ffn_{side}_shexp.weight"
    return tensors | {names[name]: tensor.squeeze(0) for name, tensor in found.items()}


@pytest.mark.parametrize("quantised", [False, True], ids=["f32", "blocks"])
@pytest.mark.parametrize("family", [name for name in FAMILIES if FAMILIES[name][2]])
def test_gguf(family, quantised, x, layer_error, tmp_path):
    gguf = pytest.importorskip("gguf")
    model, path = make(family), tmp_path / "model.gguf"
    config = model.config
    writer = gguf.GGUFWriter(path, FAMILIES[family][2])
    writer.add_expert_count(EXPERTS)
    writer.add_expert_used_count(config.num_experts_per_tok)
    if family.startswith("deepseek"):
        writer.add_expert_shared_count(config.n_shared_experts)
        writer.add_expert_weights_scale(config.routed_scaling_factor)
        writer.add_expert_weights_norm(config.norm_topk_prob)
    if family.startswith("deepseek3"):
        writer.add_expert_gating_func(gguf.ExpertGatingFuncType.SIGMOID)
        writer.add_expert_group_count(config.n_group)
        writer.add_expert_group_used_count(config.topk_group)
    for name, tensor in gguf_tensors(model.model.layers[1].mlp).items():
        kind = "MXFP4" if family == "gpt-oss" else "Q8_0" if "down" in name else "Q4_0"
        rounded = quantised and name.endswith("weight") and "inp" not in name
        kind = gguf.GGMLQuantizationType[kind if rounded else "F32"]
        data = gguf.quantize(tensor.contiguous().numpy(), kind)
        writer.add_tensor(f"blk.1.{name}", data, raw_dtype=kind)
        tensor.copy_(torch.from_numpy(gguf.dequantize(data, kind)))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    assert layer_error(path, x, block(model, x), "--check") < (LIMIT if quantised else F32_LIMIT)


@pytest.mark.parametrize("family", ["mixtral", "qwen2"])
def test_decoder(family, build, device, tmp_path):
    model, tokens = make(family), list(range(3, 15))
    model.save_pretrained(tmp_path)
    flags = ["--generate", 1, "--device", device, "--activations", "f32"]
    command = [build / "ffk_decoder", tmp_path, *tokens, *flags, "--logits", tmp_path / "logits"]
    subprocess.run(list(map(str, command)), check=True)

    wanted = model(torch.tensor([tokens])).logits[0]
    logits = safetensors.load_file(tmp_path / "logits")["logits"]
    assert ((logits - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max() < 1e-4
