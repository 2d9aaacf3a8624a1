"""Seeded tiny models, saved by transformers, against their own modules."""

import json

import pytest
import torch

transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

# No size is a multiple of FP8's block, so Phi-3's up starts inside one.
HIDDEN, INTERMEDIATE, EXPERTS = 144, 200, 3
SIZES = {
    "hidden_size": HIDDEN,
    "intermediate_size": INTERMEDIATE,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": HIDDEN // 2,
    "vocab_size": 64,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
T5 = {"d_model": HIDDEN, "d_ff": INTERMEDIATE, "num_layers": 1, "vocab_size": 64}
LLAMA_LAYER = ("model.layers.1.mlp", "model.layers.1.post_attention_layernorm")
GEMMA_LAYER = ("model.layers.1.mlp", "model.layers.1.pre_feedforward_layernorm")
T5_LAYER = ("decoder.block.0.layer.2.DenseReluDense", "decoder.block.0.layer.2.layer_norm")

# The model type, its config, and the modules of what ffk calls layer 1.
DENSE = {
    "llama": ("llama", SIZES, LLAMA_LAYER),
    "llama-bias": ("llama", SIZES | {"mlp_bias": True}, LLAMA_LAYER),
    "qwen2": ("qwen2", SIZES, LLAMA_LAYER),
    "qwen3": ("qwen3", SIZES, LLAMA_LAYER),
    "gemma": ("gemma", SIZES, LLAMA_LAYER),
    "gemma2": ("gemma2", SIZES, GEMMA_LAYER),
    "gemma3": ("gemma3_text", SIZES, GEMMA_LAYER),
    "phi3": ("phi3", SIZES, LLAMA_LAYER),
    "t5-gated": ("t5", T5 | {"feed_forward_proj": "gated-gelu"}, T5_LAYER),
    "t5-relu": ("t5", T5, T5_LAYER),
}
MOE = {
    "mixtral": {"num_local_experts": EXPERTS},
    "qwen3_moe": {"num_experts": EXPERTS, "moe_intermediate_size": 136},
}
# Above what rounding costs Gaussian weights (5% and 2%), and far below a misplaced factor.
QUANTISED_LIMITS = {"fp8": 0.08, "int8": 0.04}


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def make_model(model_type, sizes):
    config = transformers.AutoConfig.for_model(model_type, **sizes)
    maker = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    model = getattr(transformers, maker).from_config(config).eval()
    # Fresh models have zero biases, flat norms and inputs too small to bend an activation.
    for parameter in model.parameters():
        parameter.normal_(0, 0.5 if parameter.dim() == 1 else parameter.shape[-1] ** -0.5)
    return model


def calibrate(folder, x):
    path = folder / "calibration.safetensors"
    safetensors.save_file({f"layers.{i}.x": x.clone() for i in range(2)}, path)
    return ["--calibration", path]


def load_tensors(folder):
    files = [safetensors.load_file(path) for path in folder.glob("*.safetensors")]
    return {name: tensor for file in files for name, tensor in file.items()}


@pytest.mark.parametrize("family", DENSE)
def test_dense_layer(family, ffk, layer_error, tmp_path):
    model_type, sizes, modules = DENSE[family]
    model = make_model(model_type, sizes)
    model.save_pretrained(tmp_path / "model", max_shard_size="300KB")
    ffn, norm = map(model.get_submodule, modules)
    x = torch.randn(2, 5, HIDDEN)

    assert layer_error(tmp_path / "model", x, ffn(x), "--layer", 1) < 1e-5
    assert layer_error(tmp_path / "model", x, ffn(norm(x)), "--layer", 1, "--norm") < 1e-5
    flags = calibrate(tmp_path, norm(torch.randn(64, HIDDEN)))
    for to, limit in QUANTISED_LIMITS.items():
        ffk("quantize", tmp_path / "model", "--to", to, "--output", tmp_path / to, *flags)
        assert layer_error(tmp_path / to, x, ffn(norm(x)), "--layer", 1, "--norm") < limit


@pytest.mark.parametrize("stacked", [False, True], ids=["separate", "stacked"])
@pytest.mark.parametrize("family", MOE)
def test_expert(family, stacked, ffk, layer_error, tmp_path):
    model = make_model(family, SIZES | MOE[family] | {"num_experts_per_tok": 1})
    model.save_pretrained(tmp_path / "model", save_original_format=not stacked)
    x = torch.randn(5, HIDDEN)
    chosen = torch.full((len(x), 1), EXPERTS - 1)
    wanted = model.model.layers[1].mlp.experts(x, chosen, torch.ones(len(x), 1))
    which = ["--layer", 1, "--expert", EXPERTS - 1]

    assert layer_error(tmp_path / "model", x, wanted, *which) < 1e-5
    flags = calibrate(tmp_path, torch.randn(64, HIDDEN))
    for to, limit in QUANTISED_LIMITS.items():
        ffk("quantize", tmp_path / "model", "--to", to, "--output", tmp_path / to, *flags)
        assert layer_error(tmp_path / to, x, wanted, *which) < limit


def test_fp8_files_hold_what_pytorch_would_round(ffk, tmp_path):
    make_model("llama", SIZES).bfloat16().save_pretrained(tmp_path / "in", max_shard_size="200KB")
    ffk("quantize", tmp_path / "in", "--to", "fp8", "--output", tmp_path / "out")
    before, after = load_tensors(tmp_path / "in"), load_tensors(tmp_path / "out")

    index = json.loads((tmp_path / "out/model.safetensors.index.json").read_text())
    assert index["weight_map"].keys() == after.keys()
    assert index["metadata"]["total_size"] == sum(tensor.nbytes for tensor in after.values())
    for name, tensor in before.items():
        if ".mlp." in name:
            grid = after[name + "_scale_inv"]
            assert grid[1, 1] == tensor[128:, 128:].float().abs().max() / 448
            scales = grid.repeat_interleave(128, 0).repeat_interleave(128, 1)
            scaled = tensor.float() * (1 / scales[: len(tensor), : tensor.shape[1]])
            tensor = scaled.to(torch.float8_e4m3fn)
        assert after[name].dtype == tensor.dtype
        assert torch.equal(after[name].view(torch.uint8), tensor.view(torch.uint8)), name
