"""What ffk quantize writes, in the readers that it is meant for, against the original's logits."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from test_families import SIZES, load_tensors

transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

# Whole FP8 blocks, and fewer heads of keys than of queries.
SIZES = SIZES | {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4}
SIZES |= {"head_dim": 32, "max_position_embeddings": 256}
TOKENS = torch.randint(3, 60, (1, 48), generator=torch.Generator().manual_seed(0))
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 128}
DEEPSEEK = EXPERTS | {"n_routed_experts": 4, "first_k_dense_replace": 1, "n_shared_experts": 1}
DEEPSEEK |= {"kv_lora_rank": 16, "q_lora_rank": 16, "num_key_value_heads": 4, "head_dim": 64}
T5 = {"d_model": 128, "d_ff": 256, "num_layers": 2, "num_heads": 2, "vocab_size": 64}
VISION = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "image_size": 28}
VISION |= {"num_attention_heads": 2, "patch_size": 14}
GEMMA3 = {"num_hidden_layers": 6, "sliding_window": 8}
ROUTED = {
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen2_moe": EXPERTS | {"num_experts": 4, "shared_expert_intermediate_size": 64},
    "qwen3_moe": EXPERTS | {"num_experts": 4, "norm_topk_prob": True},
    "deepseek_v2": DEEPSEEK,
    "deepseek_v3": DEEPSEEK | {"n_group": 2, "topk_group": 1},
}
DENSE = {name: {} for name in ("llama", "mistral", "qwen2", "qwen3", "phi3", "gemma")}
DENSE |= {"gemma2": {"sliding_window": 8, "attn_logit_softcapping": 2.0}, "gemma3_text": GEMMA3}
MULTIMODAL = {
    "gemma3": {"text_config": SIZES | GEMMA3, "vision_config": VISION, "mm_tokens_per_image": 4},
    "mistral3": {"text_config": SIZES, "vision_config": VISION},
    "llava": {"text_config": SIZES, "vision_config": VISION},
}
ENCODER_DECODER = {"t5": T5, "mt5": T5, "umt5": T5}
FAMILIES = {name: SIZES | changes for name, changes in (DENSE | ROUTED).items()}
FAMILIES |= MULTIMODAL | ENCODER_DECODER
# About twice what rounding costs these models. A wrong name or setting costs 0.3 or more.
LIMITS = {"fp8": 0.15, "int8": 0.06, "q8_0": 0.05}


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def loader_of(family):
    if family in MULTIMODAL:
        return transformers.AutoModelForImageTextToText
    if family in ENCODER_DECODER:
        return transformers.AutoModelForSeq2SeqLM
    return transformers.AutoModelForCausalLM


def save(folder, family, changes=None, stacked=False, dtype=torch.float32):
    """Norms near 1 make attention sharp enough for a wrong rotation or window to show."""
    settings = json.loads(json.dumps(FAMILIES[family] | (changes or {})))
    model = loader_of(family).from_config(transformers.AutoConfig.for_model(family, **settings))
    for name, parameter in model.named_parameters():
        if parameter.dim() > 1:
            narrow = 8 if name.endswith("Attention.q.weight") else 1  # T5 does not scale scores.
            parameter.normal_(0, parameter.shape[-1] ** -0.5 / narrow)
        else:
            parameter.add_(0.2 * torch.randn_like(parameter))
    model.to(dtype).save_pretrained(folder / "model", save_original_format=not stacked)
    return folder / "model"


def logits(family, folder):
    model, report = loader_of(family).from_pretrained(
        folder, output_loading_info=True, attn_implementation="eager", dtype=torch.float32
    )
    assert not report["missing_keys"] and not report["unexpected_keys"]
    tokens = TOKENS.to(model.device)
    extra = {"decoder_input_ids": tokens} if family in ENCODER_DECODER else {}
    return model(input_ids=tokens, **extra).logits[0].cpu()


def error(got, wanted):
    """Of all but the worst fifth of the tokens, since rounding may tip a router's near-tie."""
    assert got.isfinite().all()
    return ((got - wanted).norm(dim=-1) / wanted.norm(dim=-1)).quantile(0.8).item()


def edit_config(folder, drop=(), **changes):
    config = json.loads((folder / "config.json").read_text())
    for key in drop:
        del config.get("text_config", config)[key]
    config.get("text_config", config).update(changes)
    (folder / "config.json").write_text(json.dumps(config))


SAFETENSORS = [(name, to, False) for name in FAMILIES for to in ("fp8", "int8")]
SAFETENSORS = [case for case in SAFETENSORS if case[0] not in ROUTED or case[1] == "fp8"]
SAFETENSORS += [(name, "fp8", True) for name in ROUTED]
SAFETENSORS += [(name, "int8", True) for name in MULTIMODAL]


@pytest.mark.parametrize(("family", "to", "as_in_memory"), SAFETENSORS)
def test_transformers(family, to, as_in_memory, ffk, tmp_path):
    pytest.importorskip({"fp8": "accelerate", "int8": "compressed_tensors"}[to])
    model = save(tmp_path, family, stacked=as_in_memory)

    printed = ffk("quantize", model, "--to", to, "--output", tmp_path / "out")

    assert "transformers" not in printed.replace(str(tmp_path), "")
    assert 1e-4 < error(logits(family, tmp_path / "out"), logits(family, model)) < LIMITS[to]


@pytest.mark.parametrize("to", ["fp8", "int8"])
@pytest.mark.parametrize("family", ["llama", "gemma3", "phi3", "mt5"])
def test_transformers_after_smoothing(family, to, ffk, tmp_path):
    model, recorded = save(tmp_path, family), tmp_path / "recorded.safetensors"
    inputs = {f"layers.{i}.x": torch.randn(64, 128) * (0.5 + torch.rand(128)) for i in range(6)}
    safetensors.save_file(inputs, recorded)

    ffk("quantize", model, "--to", to, "--output", tmp_path / "out", "--calibration", recorded)

    assert error(logits(family, tmp_path / "out"), logits(family, model)) < LIMITS[to]


@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_keeps_fp8_in_just_the_rounded_modules(family, ffk, tmp_path, monkeypatch):
    """As on a GPU. Without one it dequantises as it loads, and never reads the ignored modules."""
    quantizers = pytest.importorskip("transformers.quantizers.quantizer_finegrained_fp8")
    monkeypatch.setattr(
        quantizers.FineGrainedFP8HfQuantizer, "validate_environment", lambda *_, **__: None
    )
    model = save(tmp_path, family, stacked=family in ROUTED)
    ffk("quantize", model, "--to", "fp8", "--output", tmp_path / "out")

    loaded, report = loader_of(family).from_pretrained(tmp_path / "out", output_loading_info=True)

    def fp8_values(tensors):
        return sum(each.numel() for each in tensors if each.dtype == torch.float8_e4m3fn)

    assert not report["missing_keys"] and not report["unexpected_keys"]
    assert fp8_values(loaded.parameters()) == fp8_values(load_tensors(tmp_path / "out").values())


@pytest.mark.parametrize(
    ("family", "to", "changes"),
    [("mixtral", "int8", {}), ("llama", "fp8", {"intermediate_size": 192})],
)
def test_limits_of_transformers_are_real_and_said(family, to, changes, ffk, tmp_path):
    model = save(tmp_path, family, changes)
    tensors = load_tensors(model)
    # With the same scale in every block, a misplaced one would not show.
    for name in tensors:
        if name.endswith("up_proj.weight"):
            tensors[name][128:] *= 4
    safetensors.save_file(tensors, model / "model.safetensors", {"format": "pt"})

    printed = ffk("quantize", model, "--to", to, "--output", tmp_path / "out")

    assert "transformers" in printed.replace(str(tmp_path), "")
    wanted = logits(family, model)
    with pytest.raises((AssertionError, RuntimeError, ValueError)):
        assert error(logits(family, tmp_path / "out"), wanted) < LIMITS[to]


def llama_cpp_error(ffk, family, model):
    if not shutil.which("llama-bench"):
        pytest.skip("llama.cpp is not installed")
    output, saved = model.parent / "out.gguf", model.parent / "logits"
    ffk("quantize", model, "--to", "q8_0", "--output", output)
    command = [sys.executable, Path(__file__).with_name("llama_logits.py"), output, saved]
    result = subprocess.run(
        command + [str(token) for token in TOKENS[0].tolist()], capture_output=True, check=False
    )
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-2000:]
    got = torch.frombuffer(bytearray(saved.read_bytes()), dtype=torch.float32)
    return error(got.view(TOKENS.shape[1], -1), logits(family, model))


IN_GGUF = [name for name in DENSE | ROUTED | MULTIMODAL if not name.startswith("deepseek")]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
@pytest.mark.parametrize("family", IN_GGUF)
def test_llama_cpp(family, dtype, ffk, tmp_path):
    model = save(tmp_path, family, stacked=dtype == torch.bfloat16, dtype=dtype)
    assert llama_cpp_error(ffk, family, model) < LIMITS["q8_0"]


TRAINED = {"original_max_position_embeddings": 32}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONGROPE = {"type": "longrope", "short_factor": [1.5] * 12, "long_factor": [*range(1, 13)]}
SETTINGS = {
    "llama3": ("llama", {"rope_scaling": LLAMA3 | TRAINED, "rope_theta": 500.0}),
    "linear": ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}}),
    "dynamic": ("llama", {"rope_scaling": {"type": "dynamic", "factor": 4.0}}),
    "yarn": ("qwen3", {"rope_scaling": {"rope_type": "yarn", "factor": 8.0} | TRAINED}),
    "longrope": ("phi3", {"rope_scaling": LONGROPE, "partial_rotary_factor": 0.75} | TRAINED),
    "gemma-linear": (
        "gemma3_text",
        {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_local_base_freq": 50.0},
    ),
}


@pytest.mark.parametrize("resaved", [False, True], ids=["transformers-4", "transformers-5"])
@pytest.mark.parametrize("case", SETTINGS)
def test_llama_cpp_rotates_as_the_config_says(case, resaved, ffk, tmp_path):
    family, settings = SETTINGS[case]
    model = save(tmp_path, family)
    edit_config(model, ["rope_parameters"], **settings)
    if resaved:
        transformers.AutoConfig.from_pretrained(model).save_pretrained(model)
    assert llama_cpp_error(ffk, family, model) < LIMITS["q8_0"]


TWO_WINDOWS = ["sliding_attention", "sliding_attention", "full_attention"]
VARIANTS = {
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "wide-heads": ("llama", {"head_dim": 64}),
    "gemma-scalar": ("gemma2", {"query_pre_attn_scalar": 12}),
    "gemma-27b": ("gemma2", {"num_hidden_layers": 46, "head_dim": 64, "intermediate_size": 32}),
    "gemma2-period": ("gemma2", {"num_hidden_layers": 3, "layer_types": TWO_WINDOWS}),
    "gemma3-only-windows": ("gemma3_text", {"num_hidden_layers": 2, "sliding_window": 64}),
    "gemma3-no-window": ("gemma3_text", {"sliding_window_pattern": 1}),
    "gemma3-period": ("gemma3_text", {"sliding_window_pattern": 3}),
    "gemma3-cap": ("gemma3_text", {"final_logit_softcapping": 1.0}),
}
VARIANTS |= {
    f"{name}-tied": (name, {"tie_word_embeddings": True})
    for name in ("llama", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "phi3")
}


@pytest.mark.parametrize("case", VARIANTS)
def test_llama_cpp_follows_the_other_settings(case, ffk, tmp_path):
    family, changes = VARIANTS[case]
    assert llama_cpp_error(ffk, family, save(tmp_path, family, changes)) < LIMITS["q8_0"]


def test_llama_cpp_gets_the_defaults_that_a_text_config_leaves_out(ffk, tmp_path):
    heads = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256}
    model = save(tmp_path, "gemma3", {"text_config": SIZES | GEMMA3 | heads})
    unstated = ["rope_parameters", "layer_types", "max_position_embeddings", "rms_norm_eps"]
    edit_config(model, [*heads, *unstated, "query_pre_attn_scalar"])
    assert llama_cpp_error(ffk, "gemma3", model) < LIMITS["q8_0"]
