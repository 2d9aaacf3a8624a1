"""GGUF architectures against llama.cpp's own graphs.

In each model only the FFN of layer 0 is not all zeros, and the output matrix is the identity. So a
token's logits are its embedding plus that FFN's answer, through the last norm.
"""

import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

gguf = pytest.importorskip("gguf")

# The vocabulary is as large as the hidden size, and attention has one head.
HIDDEN, WIDTH, EXPERTS, TOKENS = 64, 96, 8, 12
LIMIT = 1e-5  # The library's bound on a token's error in f32.
TABLE_LIMIT = 2**-10  # ggml's GELU rounds its input and its output to f16.
MATRIX, VECTOR = (HIDDEN, HIDDEN), (HIDDEN,)


def modules(names, shape, suffix="weight"):
    return {f"{name}.{suffix}": shape for name in names.split()}


def norms(names, *, biased=False):
    return modules(names, VECTOR) | (modules(names, VECTOR, "bias") if biased else {})


def ffn(kind="", *, gated=True, biased=False):
    stack = (EXPERTS,) if kind == "_exps" else ()
    shapes = modules(f"ffn_up{kind} " + f"ffn_gate{kind}" * gated, (*stack, WIDTH, HIDDEN))
    shapes |= modules(f"ffn_down{kind}", (*stack, HIDDEN, WIDTH))
    biases = {name.replace("weight", "bias"): shape[:-1] for name, shape in shapes.items()}
    return shapes | (biases if biased else {})


ATTENTION = modules("attn_q attn_k attn_v attn_output", MATRIX) | norms("attn_norm")
FUSED_ATTENTION = {"attn_qkv.weight": (3 * HIDDEN, HIDDEN), "attn_output.weight": MATRIX}
LATENT_ATTENTION = norms("attn_norm attn_q_a_norm attn_kv_a_norm")
LATENT_ATTENTION |= modules("attn_q_a attn_q_b attn_output", MATRIX)
LATENT_ATTENTION |= {"attn_kv_a_mqa.weight": (HIDDEN + 32, HIDDEN)}
LATENT_ATTENTION |= {"attn_kv_b.weight": (32 + HIDDEN, HIDDEN)}
QK_NORMS = norms("attn_q_norm attn_k_norm")
BASE, LATE = ATTENTION | norms("ffn_norm"), ATTENTION | norms("post_attention_norm")
OLD = norms("attn_norm ffn_norm", biased=True) | ffn(gated=False, biased=True)
OLD |= {"attn_output.bias": VECTOR}
GPT = FUSED_ATTENTION | OLD | {"attn_qkv.bias": (3 * HIDDEN,)}
FUSED = ffn(gated=False) | {"ffn_up.weight": (2 * WIDTH, HIDDEN)}
ROUTER, CHOICE = {"ffn_gate_inp.weight": (EXPERTS, HIDDEN)}, {"exp_probs_b.bias": (EXPERTS,)}
ROUTED, SHARED = ROUTER | ffn("_exps"), ffn("_shexp")
GATED_SHARED = SHARED | {"ffn_gate_inp_shexp.weight": VECTOR}
GPT_OSS = LATE | ROUTER | ffn("_exps", biased=True) | {"ffn_gate_inp.bias": (EXPERTS,)}
GPT_OSS |= {"attn_sinks.weight": (1,), "attn_output.bias": VECTOR}

SECTIONS = {"rope.dimension_sections": [8, 12, 12, 0]}
WINDOW = {"attention.sliding_window": 16}
SHARED_WIDTH = {"expert_shared_feed_forward_length": WIDTH}
SIGMOID = {"expert_gating_func": 2}
GROUPS = {"expert_group_count": 4, "expert_group_used_count": 2}
KEYED = {"expert_shared_count": 1, "expert_weights_norm": True, "expert_weights_scale": 2.5}
LATENT = {"attention.q_lora_rank": HIDDEN, "attention.kv_lora_rank": HIDDEN}
LATENT |= {"rope.dimension_count": 32, "expert_shared_count": 1}
GRANITE = {"logit_scale": 1.0}


@dataclass
class Case:
    tensors: dict
    keys: dict = field(default_factory=dict)
    before: str = "rms"  # The norm before the FFN. ffk computes only this one.
    after: bool = False  # An RMSNorm follows the FFN.
    last: str = "rms"
    idle: tuple = ()  # More layers. llama.cpp aborts on a hybrid that lacks one of its kinds.
    epsilon: float = 0.125  # Large enough for a default in its place to show.
    limit: float = LIMIT


def old(tensors):
    return Case(tensors, {"use_parallel_residual": False}, "layer", last="layer", limit=TABLE_LIMIT)


POST_NORMS = norms("post_attention_norm post_ffw_norm")
AFTER_ONLY = modules("attn_q attn_k attn_v attn_output", MATRIX) | QK_NORMS | POST_NORMS | ffn()
DEEPSEEK = LATENT_ATTENTION | norms("ffn_norm") | ROUTED | SHARED
NEMOTRON = norms("attn_norm") | ROUTER | CHOICE
NEMOTRON |= ffn("_exps", gated=False) | ffn("_shexp", gated=False)

# Recurrent layers have 4 heads of 32, and one group.
INNER, CONVOLVED = 128, 128 + 2 * 32
STATE = {"ssm.conv_kernel": 4, "ssm.state_size": 32, "ssm.time_step_rank": 4}
STATE |= {"ssm.inner_size": INNER, "ssm.group_count": 1}
RECURRENT = norms("attn_norm") | {"ssm_conv1d.weight": (CONVOLVED, 4), "ssm_dt.bias": (4,)}
RECURRENT |= {"ssm_out.weight": (HIDDEN, INNER)}
MAMBA = RECURRENT | {"ssm_in.weight": (INNER + CONVOLVED + 4, HIDDEN), "ssm_a": (4, 1)}
MAMBA |= {"ssm_d": (4, 1), "ssm_norm.weight": (1, INNER), "ssm_conv1d.bias": (CONVOLVED,)}
DELTA_NET = RECURRENT | norms("post_attention_norm") | {"ssm_a": (4,), "ssm_norm.weight": (32,)}
DELTA_NET |= {"attn_qkv.weight": (CONVOLVED, HIDDEN), "attn_gate.weight": (INNER, HIDDEN)}
DECAYS = modules("ssm_alpha ssm_beta", (4, HIDDEN))
CONVOLUTION = norms("attn_norm ffn_norm") | {"shortconv.conv.weight": (HIDDEN, 3)}
CONVOLUTION |= {"shortconv.in_proj.weight": (3 * HIDDEN, HIDDEN)}
CONVOLUTION |= {"shortconv.out_proj.weight": MATRIX}
SECOND_RECURS = {"attention.head_count_kv": [1, 0]}


def qwen(decays, block):
    attention = LATE | QK_NORMS | {"attn_q.weight": (2 * HIDDEN, HIDDEN)}
    keys = STATE | SECTIONS | {"full_attention_interval": 2}
    return Case(DELTA_NET | decays | block, keys, idle=(attention | block,))


def nemotron(block, keys):
    keys |= {"feed_forward_length": [WIDTH, 0, 0], "attention.head_count_kv": [0, 1, 0]}
    return Case(block, STATE | keys, idle=(ATTENTION, MAMBA))


def lfm2(block, keys):
    keys |= SECOND_RECURS | {"shortconv.l_cache": 3}
    return Case(BASE | QK_NORMS | block, keys, idle=(CONVOLUTION | block,))


# What follows a space only names the case.
CASES = {
    "llama": Case(BASE | ffn(biased=True)),
    "llama routed": Case(BASE | ROUTED),
    "mistral3": Case(BASE | ffn()),
    "smollm3": Case(BASE | ffn()),
    "qwen2moe": Case(BASE | ROUTED | GATED_SHARED),
    # llama.cpp does not read this epsilon, and takes 0.
    "qwen2vl": Case(BASE | ffn(), SECTIONS, epsilon=1e-12),
    "qwen3vl": Case(BASE | QK_NORMS | ffn(), SECTIONS),
    "qwen3vlmoe": Case(BASE | QK_NORMS | ROUTED, SECTIONS),
    "qwen3next": qwen({"ssm_ba.weight": (8, HIDDEN)}, ROUTED | GATED_SHARED),
    "qwen35": qwen(DECAYS, ffn()),
    "qwen35moe": qwen(DECAYS, ROUTED | GATED_SHARED),
    "deepseek2 softmax": Case(DEEPSEEK, LATENT | {"expert_weights_scale": 0.0}),
    "deepseek2": Case(DEEPSEEK | CHOICE, LATENT | KEYED | SIGMOID | GROUPS),
    "mistral4": Case(DEEPSEEK, LATENT | KEYED | GROUPS),
    "glm4": Case(BASE | POST_NORMS | FUSED, after=True),
    "glm4moe": Case(LATE | ROUTED | SHARED | CHOICE, KEYED | GROUPS),
    "gpt-oss": Case(GPT_OSS, WINDOW, idle=(GPT_OSS,)),
    "phi3": Case(BASE | FUSED),
    "minimax-m2": Case(BASE | QK_NORMS | ROUTED | CHOICE, SIGMOID),
    "ernie4_5-moe": Case(
        BASE | ROUTED | SHARED | CHOICE, SHARED_WIDTH | {"interleave_moe_layer_step": 1}
    ),
    "hunyuan-moe": Case(BASE | QK_NORMS | ROUTED | SHARED, SHARED_WIDTH),
    "seed_oss": Case(LATE | ffn()),
    "nemotron_h": nemotron(norms("attn_norm") | ffn(gated=False, biased=True), {}),
    "nemotron_h_moe": nemotron(NEMOTRON, KEYED | SHARED_WIDTH | GROUPS),
    "lfm2": lfm2(ffn(), {}),
    "lfm2moe": lfm2(ROUTED | CHOICE, SIGMOID | {"leading_dense_block_count": 0}),
    "granite": Case(BASE | ffn(biased=True), GRANITE),
    "granitemoe": Case(BASE | ROUTED | SHARED, GRANITE | SHARED_WIDTH),
    "granitehybrid": Case(
        BASE | ROUTED | SHARED,
        STATE | SHARED_WIDTH | SECOND_RECURS,
        idle=(MAMBA | norms("ffn_norm") | ROUTED | SHARED,),
    ),
    "falcon-h1": Case(ATTENTION | MAMBA | ffn(biased=True) | {"ffn_norm": VECTOR}, STATE),
    "olmo2": Case(AFTER_ONLY, before="", after=True),
    "olmoe": Case(BASE | QK_NORMS | ROUTED),
    "exaone4": Case(AFTER_ONLY, before="", after=True),
    "falcon": old(FUSED_ATTENTION | norms("attn_norm", biased=True) | ffn(gated=False)),
    "gptneox": old(GPT),
    "gpt2": old(GPT),
    "starcoder2": old(ATTENTION | OLD),
}


def normalise(x, kind, case):
    if kind == "layer":
        x = x - x.mean(-1, keepdim=True)
    return x / (x.square().mean(-1, keepdim=True) + case.epsilon).sqrt() if kind else x


def values(name, shape, case):
    """Only a norm that ffk computes has weights that matter."""
    if "norm" in name:
        if case.before == "rms" and name != "post_ffw_norm.weight":
            return 0.5 + torch.rand(shape)
        return torch.ones(shape) if name.endswith("weight") else torch.zeros(shape)
    if not name.startswith(("ffn", "exp_probs")):
        return torch.zeros(shape)
    return torch.randn(shape) * (2 * shape[-1] ** -0.5 if name.endswith("weight") else 0.25)


def write(path, architecture, case, embeddings):
    keys = {"block_count": 1 + len(case.idle), "context_length": 256, "vocab_size": HIDDEN}
    keys |= {"embedding_length": HIDDEN, "feed_forward_length": WIDTH, "attention.head_count": 1}
    keys |= {f"attention.layer_norm{kind}_epsilon": case.epsilon for kind in ("", "_rms")}
    if "ffn_gate_inp.weight" in case.tensors:
        keys |= {"expert_count": EXPERTS, "expert_used_count": 3}
        keys |= {"expert_feed_forward_length": WIDTH}
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_tokenizer_model("none")
    adders = {int: writer.add_uint32, float: writer.add_float32, bool: writer.add_bool}
    for key, value in (keys | case.keys).items():
        adders.get(type(value), writer.add_array)(f"{architecture}.{key}", value)

    tensors = {f"blk.0.{name}": values(name, shape, case) for name, shape in case.tensors.items()}
    tensors |= {"token_embd.weight": embeddings, "output.weight": torch.eye(HIDDEN)}
    for index, layer in enumerate(case.idle, 1):
        tensors |= {f"blk.{index}.{name}": torch.zeros(shape) for name, shape in layer.items()}
    last = "token_embd_norm" if architecture.startswith("lfm2") else "output_norm"
    tensors[f"{last}.weight"] = torch.ones(HIDDEN)
    if case.last == "layer":
        tensors["output_norm.bias"] = torch.zeros(HIDDEN)
    if architecture == "gpt2":
        tensors["position_embd.weight"] = torch.zeros(256, HIDDEN)
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp_logits(path):
    saved = path.with_name("logits")
    command = [sys.executable, Path(__file__).with_name("llama_logits.py"), path, saved]
    result = subprocess.run([*command, *map(str, range(TOKENS))], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-1000:]
    return torch.frombuffer(bytearray(saved.read_bytes()), dtype=torch.float32).view(TOKENS, -1)


@pytest.mark.skipif(not shutil.which("llama-bench"), reason="llama.cpp is not installed")
@pytest.mark.parametrize("name", CASES)
def test_layer_matches_llama_cpp(name, ffk, tmp_path):
    torch.manual_seed(0)
    case, model, embeddings = CASES[name], tmp_path / "model.gguf", torch.randn(MATRIX)
    write(model, name.split()[0], case, embeddings)

    x, fused = embeddings[:TOKENS], case.before == "rms"
    save_file({"x": x if fused else normalise(x, case.before, case)}, tmp_path / "x")
    ffk("run", model, "--input", tmp_path / "x", "--output", tmp_path / "y", *["--norm"] * fused)
    y = load_file(tmp_path / "y")["y"].double()
    got = normalise(x + (normalise(y, "rms", case) if case.after else y), case.last, case)

    wanted = llama_cpp_logits(model)
    assert ((got - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max() < case.limit
