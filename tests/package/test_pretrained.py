"""from_pretrained() on quantised checkpoints, against transformers on their decoded values."""

import copy
import io
import json
import re
import statistics
import zlib

import pytest
import tiny
import torch
import transformers
from checks import calls_of, worst_error
from encoders import ANY_SHAPE, E2M1, ENCODERS, fields
from makers import FORMATS, words
from safetensors.torch import load_file, save_file
from test_every_family import RUNS
from torch._inductor.utils import run_and_get_code

import ffk

SIZES = {"num_hidden_layers": 2, "intermediate_size": 256}
MOE = SIZES | {"moe_intermediate_size": 128, "num_experts": 4, "mlp_only_layers": [0]}
PROJECTION = re.compile(r"layers\..*(_proj|\.w[123])\.weight$")


def rewrite(folder, change):
    path = folder / "model.safetensors"
    tensors = {name: each.clone() for name, each in load_file(path).items()}
    change(tensors)
    save_file({name: each.contiguous() for name, each in tensors.items()}, path)


def configure(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def save(folder, kind, family="qwen3_moe", changes=MOE, chosen=PROJECTION):
    """Writes a quantised model, and returns the float one that has the same values."""
    model, stored = tiny.make(family, changes), {}
    model.save_pretrained(folder)

    def decode(tensors):
        for name in filter(chosen.search, list(tensors)):
            pair = zlib.crc32(name.replace("up_proj", "gate_proj").encode()) // 2
            torch.manual_seed(2 * pair + ("up_proj" in name))
            stored[name], decoded = kind.encode(tensors[name])
            tensors[name] = decoded.float()

    def encode(tensors):
        for name, parts in stored.items():
            del tensors[name]
            tensors |= {name.removesuffix("weight") + own: each for own, each in parts.items()}

    rewrite(folder, decode)
    stock = copy.deepcopy(type(model).from_pretrained(folder))
    rewrite(folder, encode)
    configure(folder, quantization_config=kind.config)
    return stock


def logits(model):
    return model(input_ids=tiny.TOKENS.to(model.device)).logits[0]


def assert_matches(model, stock, exact=True):
    """A GPU multiplies quantised weights in bf16, and one decoder rounds to it. Models magnify that
    differently, so the measure is what bf16 costs the stock model. A token whose experts nearly tie
    may then get others, so the median token is judged."""
    wanted = logits(stock)
    if exact and model.device.type == "cpu":
        assert worst_error(logits(model), wanted) < 1e-4
        return
    ours, in_bf16 = (
        statistics.median(map(worst_error, logits(each), wanted))
        for each in (model, copy.deepcopy(stock).bfloat16())
    )
    assert ours < 2 * in_bf16


@pytest.mark.parametrize("name", ENCODERS)
def test_every_projection_stays_quantised(name, device, tmp_path, capfd):
    stock = save(tmp_path, ENCODERS[name])
    model = ffk.from_pretrained(tmp_path, device_map=device)
    assert_matches(model, stock)
    fused = name != "gptq-desc_act"
    dense = {"linear": 9, "ffn": 1} if fused else {"linear": 12}
    assert calls_of(lambda: logits(model))[1] == dense | {"route": 1, "moe": 1}
    assert not any(name.endswith("group_index") for name in model.state_dict())
    held = model.get_memory_footprint()
    assert held < 1.05 * (tmp_path / "model.safetensors").stat().st_size
    printed = capfd.readouterr()
    assert "replaced 2 x model.layers.*.self_attn.q_proj" in printed.out
    assert "UNEXPECTED" not in printed.out + printed.err
    if device.type == "cuda":
        assert re.search(r"q_proj: \w+, packed", printed.out)
        assert "slow kernels" not in printed.out


@pytest.mark.parametrize("name", FORMATS)
def test_the_makers_formats(name, device, tmp_path):
    stock = save(tmp_path, FORMATS[name]())
    model = ffk.from_pretrained(tmp_path, device_map=device)
    assert_matches(model, stock, exact=name != "nvfp4")


FAMILIES = """mixtral phi3 qwen2 qwen2_moe qwen3_5_moe gemma3 gemma4 deepseek_v3 deepseek_v4
    ernie4_5_moe-biases nemotron_h"""


@pytest.mark.parametrize("case", FAMILIES.split())
def test_names_and_biases_of_other_families(case, device, tmp_path):
    chosen = re.compile(r"layers\..*(proj\w*|\.w[123]|\.w[qo]_[ab])\.weight$")
    stock = save(tmp_path, ANY_SHAPE, case.split("-")[0], RUNS[case], chosen)
    model = ffk.from_pretrained(tmp_path, device_map=device)
    assert type(model) is type(stock)
    assert any(isinstance(each, ffk.Linear) for each in model.modules())
    assert_matches(model, stock)


def test_stacked_experts_whose_up_starts_within_a_block(device, tmp_path):
    stock = tiny.make("qwen3_moe", MOE | {"moe_intermediate_size": 192})
    stored = {}
    for name, weight in stock.named_parameters():
        if name.endswith("_proj"):
            codes = (weight * 64).to(torch.float8_e4m3fn)
            scales = (torch.rand(4, *(-(-size // 128) for size in weight.shape[1:])) + 0.5) / 64
            whole = scales.repeat_interleave(128, 1).repeat_interleave(128, 2)
            weight.copy_(codes.float() * whole[:, :, : weight.shape[2]])
            stored |= {name: codes, f"{name}_scale_inv": scales}
    stock.save_pretrained(tmp_path, save_original_format=False)
    rewrite(tmp_path, lambda tensors: tensors.update(stored))
    configure(tmp_path, quantization_config=ENCODERS["fp8"].config)
    assert_matches(ffk.from_pretrained(tmp_path, device_map=device), stock)


def test_gpt_oss(device, tmp_path):
    stock = tiny.make("gpt_oss", {"num_hidden_layers": 1, "intermediate_size": 128})
    stored = {}
    for name, weight in stock.named_parameters():
        if name.endswith("_proj"):
            experts, cols, rows = weight.shape
            codes = words(experts, rows, cols // 32, 4)
            scales = torch.randint(120, 123, codes.shape[:3], dtype=torch.uint8)
            weight.copy_((E2M1[fields(codes)] * 2 ** (scales[..., None] - 127.0)).flatten(2).mT)
            stored[name] = {f"{name}_blocks": codes.view(torch.uint8), f"{name}_scales": scales}
    stock.save_pretrained(tmp_path)

    def encode(tensors):
        for name, parts in stored.items():
            del tensors[name]
            tensors |= parts

    rewrite(tmp_path, encode)
    configure(tmp_path, quantization_config={"quant_method": "mxfp4"})
    assert_matches(ffk.from_pretrained(tmp_path, device_map=device), stock)


def test_a_quantised_head_and_router_in_shards_with_a_side_file(device, tmp_path):
    chosen = re.compile(rf"{PROJECTION.pattern}|lm_head|gate\.weight")
    stock = save(tmp_path, ENCODERS["gptq"], changes=MOE | {"num_experts": 8}, chosen=chosen)
    tensors, files = load_file(tmp_path / "model.safetensors"), {}
    for shard in range(3):
        own = dict(list(tensors.items())[shard::3])
        save_file(own, tmp_path / f"{shard}.safetensors")
        files |= dict.fromkeys(own, f"{shard}.safetensors")
    (tmp_path / "model.safetensors").unlink()
    index = {"metadata": {}, "weight_map": files}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    (tmp_path / "quantize_config.json").write_text(json.dumps(ENCODERS["gptq"].config))
    configure(tmp_path, quantization_config=None)
    model = ffk.from_pretrained(tmp_path, device_map=device)
    assert isinstance(model.lm_head, ffk.Linear)
    assert_matches(model, stock)


@pytest.mark.parametrize("name", ["awq", "nvfp4", "fp8"])
def test_it_moves_and_is_copied_without_loss(name, device, tmp_path):
    stock = save(tmp_path, ENCODERS[name])
    model = ffk.from_pretrained(tmp_path, device_map=device)
    wanted, state = logits(model), copy.deepcopy(model.state_dict())
    assert_matches(model.cpu(), stock)
    assert torch.equal(logits(model.to(device)), wanted)
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    assert torch.equal(logits(torch.load(file, weights_only=False)), wanted)

    assert logits(model.bfloat16()).dtype == torch.bfloat16
    codes = {key: each for key, each in state.items() if key.endswith((".data", ".scales"))}
    assert len(codes) == 2 * 14
    assert all(torch.equal(model.state_dict()[key], each) for key, each in codes.items())
    blank = ffk.from_pretrained(tmp_path, device_map=device)
    blank.load_state_dict({key: torch.zeros_like(each) for key, each in state.items()})
    blank.load_state_dict(state)
    assert torch.equal(logits(blank), wanted)
    with pytest.raises(ValueError, match="not serializable"):
        model.save_pretrained(tmp_path / "again")


def test_it_generates_compiles_and_refuses_gradients(device, tmp_path):
    save(tmp_path, ENCODERS["gptq-desc_act"])
    model = ffk.from_pretrained(tmp_path, device_map=device, attn_implementation="eager")
    assert model.config._attn_implementation == "eager"
    ids = tiny.TOKENS.to(device)
    assert model.generate(ids, min_new_tokens=3, max_new_tokens=3).shape == (1, 27)
    compiled = torch.compile(logits, fullgraph=True, backend="aot_eager")
    assert worst_error(compiled(model), logits(model)) < 1e-5
    with torch.enable_grad(), pytest.warns(UserWarning, match="no_grad"):
        loss = logits(model).sum()
    with pytest.raises(RuntimeError, match="has no gradient"):
        loss.backward()


def test_scales_that_packing_took_in_are_no_input_of_a_graph():
    """Only a GPU packs, so this has the shapes that packing leaves, and is traced but not run."""
    data, scales = torch.zeros(32 * 66, dtype=torch.uint8), torch.empty(32, 1, 0).bfloat16()
    layer = ffk.Linear(ffk.Matrix(data, "u4", scales, (1, 128), packed_shape=(32, 128)))
    shapes = []

    def backend(graph, inputs):
        shapes.extend(tuple(each.shape) for each in inputs)
        (call,) = (node for node in graph.graph.nodes if "ffk" in str(node.target))
        made = call.args[6][0].meta["example_value"]
        assert (made.shape, made.dtype) == (scales.shape, scales.dtype)
        return lambda *_: (torch.zeros(1, 32),)

    torch.compile(layer, fullgraph=True, dynamic=False, backend=backend)(torch.zeros(1, 128))
    assert sorted(shapes) == [(1, 128), (32 * 66,)]


@pytest.mark.parametrize("name", ["awq", "nvfp4"])
def test_a_compiled_quantised_block_gets_no_kernel_but_ffks(name, device, tmp_path):
    save(tmp_path, ENCODERS[name])
    block = ffk.from_pretrained(tmp_path, device_map=device).model.layers[0].mlp
    compiled = torch.compile(block, fullgraph=True, dynamic=False, mode="reduce-overhead")
    x = torch.randn(1, 1, 128, device=device)
    _, (code,) = run_and_get_code(compiled, x)
    assert "torch.ops.ffk.ffn" in code
    assert "_fused_" not in code
    for _ in range(3):  # On a GPU it records a graph, and then replays it.
        assert torch.equal(compiled(x.normal_()), block(x))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: rewrite(f, lambda t: t.pop("model.layers.0.mlp.up_proj.scales")), "is missing"),
        (
            lambda f: rewrite(f, lambda t: t.pop("model.layers.0.mlp.up_proj.qweight")),
            "lacks model",
        ),
        (
            lambda f: rewrite(f, lambda t: t.pop("model.layers.1.mlp.experts.2.up_proj.qweight")),
            r"experts\.2\.up_proj",
        ),
        (lambda f: configure(f, head_dim=16), "in the files, and .* by the config|mismatch"),
        (lambda f: configure(f, quantization_config={"quant_method": "hqq"}), "(?i)hqq"),
        (lambda f: configure(f, hidden_act="mish"), "quantised experts .* activations"),
    ],
)
def test_a_broken_checkpoint_is_refused(spoil, message, tmp_path):
    save(tmp_path, ENCODERS["awq"])
    spoil(tmp_path)
    with pytest.raises((ffk.Error, RuntimeError), match=message):
        ffk.from_pretrained(tmp_path)


def test_peak_memory(gpu, tmp_path):
    """AWQ takes the most rearranging."""
    layers, hidden, width = 24, 1024, 4096
    config = transformers.LlamaConfig(
        num_hidden_layers=layers, hidden_size=hidden, intermediate_size=width, vocab_size=2048
    )
    with torch.device("meta"):
        shapes = {k: v.shape for k, v in transformers.LlamaForCausalLM(config).state_dict().items()}
    config.quantization_config, config.dtype = ENCODERS["awq"].config, torch.float16
    config.save_pretrained(tmp_path)
    tensors, encoded = {}, {}
    for name, shape in shapes.items():
        if not PROJECTION.search(name):
            tensors[name] = torch.full(shape, 0.01, dtype=torch.float16)
            continue
        if shape not in encoded:
            encoded[shape] = ENCODERS["awq"].encode(torch.empty(shape))[0]
        tensors |= {name[:-6] + own: each.clone() for own, each in encoded[shape].items()}
    save_file(tensors, tmp_path / "model.safetensors")
    torch.ones(8, 8, device=gpu).half() @ torch.ones(8, 8, device=gpu).half()  # cuBLAS's workspace.
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    logits(ffk.from_pretrained(tmp_path, device_map=gpu))
    ratio = (torch.cuda.max_memory_allocated() - before) / sum(t.nbytes for t in tensors.values())
    print(f"peak memory: {ratio:.3f} times the checkpoint")
    assert ratio <= 1.15
