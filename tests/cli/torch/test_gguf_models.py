"""ffk quantize against the gguf package, and files made by llama.cpp's own quantiser."""

import shutil
import subprocess

import pytest
import torch
from test_families import SIZES, make_model

gguf = pytest.importorskip("gguf")
np = pytest.importorskip("numpy")
Type = gguf.GGMLQuantizationType

# Multiples of 256, without which Q4_K_M falls back to other types.
HIDDEN, INTERMEDIATE, EXPERTS = 256, 768, 3
SIZES = SIZES | {"hidden_size": HIDDEN, "intermediate_size": INTERMEDIATE, "head_dim": 64}
SIZES |= {"num_attention_heads": 4, "max_position_embeddings": 512}
QWEN_MOE = {"num_experts": EXPERTS, "num_experts_per_tok": 2, "moe_intermediate_size": 96}
FAMILIES = {
    "llama": {"mlp_bias": True},
    "qwen3": {},
    "gemma": {},
    "gemma3_text": {},
    "phi3": {},
    "mixtral": {"num_local_experts": EXPERTS},
    "qwen2_moe": QWEN_MOE | {"shared_expert_intermediate_size": 64},
    "qwen3_moe": QWEN_MOE | {"norm_topk_prob": True},
}


def save(folder, family, **changes):
    torch.manual_seed(0)
    with torch.no_grad():
        make_model(family, SIZES | changes).save_pretrained(folder / "model")
    return folder / "model"


def read(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def values(tensor):
    return torch.from_numpy(gguf.dequantize(tensor.data, tensor.tensor_type).copy()).double()


def llama_cpp(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    result = subprocess.run([program, *map(str, arguments)], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode(errors="replace")


@pytest.fixture(scope="module")
def float_gguf(tmp_path_factory):
    """A whole seeded Llama, written by the gguf package."""
    path = tmp_path_factory.mktemp("float") / "f32.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(2)
    writer.add_context_length(512)
    writer.add_embedding_length(HIDDEN)
    writer.add_feed_forward_length(INTERMEDIATE)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(64)
    writer.add_tokenizer_model("none")
    writer.add_tags(["seeded", "tiny"])
    layer = {f"attn_{name}": (HIDDEN, HIDDEN) for name in ("q", "k", "v", "output")}
    layer |= {"attn_norm": (HIDDEN,), "ffn_norm": (HIDDEN,), "ffn_down": (HIDDEN, INTERMEDIATE)}
    layer |= {"ffn_gate": (INTERMEDIATE, HIDDEN), "ffn_up": (INTERMEDIATE, HIDDEN)}
    shapes = {"token_embd": (64, HIDDEN), "output_norm": (HIDDEN,)}
    shapes |= {f"blk.{i}.{name}": shape for i in range(2) for name, shape in layer.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        mean = 1 if len(shape) == 1 else 0
        data = random.normal(mean, shape[-1] ** -0.5, shape).astype(np.float32)
        if name == "blk.1.ffn_up":
            data[:, :32] = 0
        writer.add_tensor(f"{name}.weight", data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("to", ["q8_0", "q4_0"])
def test_rounds_a_float_gguf_as_the_package_does(ffk, float_gguf, tmp_path, to):
    ffk("quantize", float_gguf, "--to", to, "--output", tmp_path / "out.gguf")
    before, after = read(float_gguf), read(tmp_path / "out.gguf")
    assert before.keys() == after.keys()
    for name, tensor in before.items():
        kind = Type[to.upper()] if "ffn" in name and "norm" not in name else Type.F32
        assert after[name].tensor_type == kind
        assert after[name].data.tobytes() == gguf.quantize(tensor.data, kind).tobytes()
    keys = gguf.GGUFReader(tmp_path / "out.gguf").fields
    for name, field in gguf.GGUFReader(float_gguf).fields.items():
        assert name == "GGUF.kv_count" or keys[name].contents() == field.contents()


@pytest.mark.parametrize("family", FAMILIES)
def test_converted_layer_matches_the_original(ffk, tmp_path, family):
    model = save(tmp_path, family, **FAMILIES[family])
    ffk("quantize", model, "--to", "q8_0", "--output", tmp_path / "out.gguf")
    names = read(tmp_path / "out.gguf")
    assert all(name.startswith(("blk.", "token_embd.", "output")) for name in names)
    flags = ["--layer", 1, "--norm", "--tokens", 7]
    ffk("run", model, *flags, "--output", tmp_path / "y")
    # Q8_0 and the seeded tokens' bf16 cost about 1%, far below any slip in a name or a layout.
    flags += ["--expect", tmp_path / "y", "--tolerance", 0.025]
    ffk("run", tmp_path / "out.gguf", *flags)


def test_transformers_undoes_the_llama_layout(ffk, tmp_path):
    pytest.importorskip("accelerate")
    loader = pytest.importorskip("transformers").AutoModelForCausalLM
    model = save(tmp_path, "llama")
    ffk("quantize", model, "--to", "q8_0", "--output", tmp_path / "out.gguf")
    original = loader.from_pretrained(model).state_dict()
    converted = loader.from_pretrained(tmp_path, gguf_file="out.gguf").state_dict()
    for name, tensor in original.items():
        assert "mlp" in name or torch.equal(converted[name], tensor), name


def test_llama_cpp_evaluates_the_output(ffk, float_gguf, tmp_path):
    for name, model in {"a.gguf": float_gguf, "b.gguf": save(tmp_path, "llama")}.items():
        ffk("quantize", model, "--to", "q4_0", "--output", tmp_path / name)
        llama_cpp("llama-bench", "-m", tmp_path / name, "-p", 4, "-n", 2, "-r", 1, "-t", 1)


@pytest.mark.parametrize(
    ("recipe", "types"),
    [
        ("Q4_K_M", {"Q4_K", "Q6_K"}),
        ("Q5_K_M", {"Q5_K", "Q6_K"}),
        ("Q5_1", {"Q5_1"}),
        ("Q2_K", {"Q2_K", "Q3_K"}),
        ("IQ4_NL", {"IQ4_NL"}),
        ("IQ4_XS", {"IQ4_XS"}),
    ],
)
def test_runs_what_llama_cpp_quantised(ffk, layer_error, float_gguf, tmp_path, recipe, types):
    path = tmp_path / "quantised.gguf"
    llama_cpp("llama-quantize", float_gguf, path, recipe, 1)
    tensors, seen = read(path), set()
    x = torch.randn(6, HIDDEN, generator=torch.Generator().manual_seed(0)).double()
    for layer in range(2):
        ffn = [tensors[f"blk.{layer}.ffn_{name}.weight"] for name in ("gate", "up", "down")]
        seen |= {tensor.tensor_type.name for tensor in ffn}
        gate, up, down = map(values, ffn)
        wanted = (torch.nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down.T
        assert layer_error(path, x.float(), wanted, "--layer", layer, "--check") < 1e-2
        ffk("run", path, "--layer", layer, "--norm", "--check")
        ffk("run", path, "--layer", layer, "--quantize-activations", "--check")
    assert seen == types


def test_runs_a_split_q4_k_m_of_a_trained_model(ffk, trained_model, tmp_path):
    """SmolLM2's hidden size is 576, so gate and up fall back to Q5_0."""
    llama_cpp("llama-gguf-split", "--version")
    ffk("quantize", trained_model, "--to", "q8_0", "--output", tmp_path / "q8_0.gguf")
    whole, parts = tmp_path / "whole.gguf", tmp_path / "parts"
    llama_cpp("llama-quantize", "--allow-requantize", tmp_path / "q8_0.gguf", whole, "Q4_K_M", 1)
    parts.mkdir()
    llama_cpp("llama-gguf-split", "--split-max-tensors", 100, whole, parts / "model")

    printed = ffk("inspect", parts)

    assert "in 3 files" in printed
    assert "q5_0/q5_0/q4_k" in printed
    assert "q5_0/q5_0/q6_k" in printed
    for layer in (0, 3, 29):
        ffk("run", parts, "--layer", layer, "--tokens", 6, "--norm", "--check")
