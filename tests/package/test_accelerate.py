"""What accelerate() replaces and leaves, and that the model stays an ordinary one."""

import copy
import gc
import io
import weakref

import pytest
import tiny
import torch
import transformers
from checks import BOUNDS, calls_of, worst_error
from torch import nn
from torch._inductor.utils import run_and_get_code
from torch.nn import functional as F

import ffk


class Mlp(nn.Module):
    def __init__(self, between=None):
        super().__init__()
        self.gate_proj, self.up_proj = nn.Linear(64, 96), nn.Linear(64, 96, bias=False)
        self.down_proj, self.between = nn.Linear(96, 64), between

    def forward(self, x):
        gate, up = self.gate_proj(x), self.up_proj(x)
        return self.down_proj(self.between(gate, up) if self.between else F.silu(gate) * up)


class Lora(nn.Module):
    """As a fresh one does, it changes nothing yet."""

    def __init__(self, base):
        super().__init__()
        self.base, self.lora_B = base, nn.Parameter(torch.zeros_like(base.weight))

    def forward(self, x):
        return self.base(x) + F.linear(x, self.lora_B)


@pytest.fixture
def mlp(device):
    return Mlp().to(device).eval()


@pytest.fixture
def x(device):
    return torch.randn(3, 64, device=device)


def small(name, device, **changes):
    return tiny.make(name, {"num_hidden_layers": 2} | changes).to(device)


def logits(model):
    return model(input_ids=tiny.TOKENS.to(model.device)).logits


@pytest.mark.parametrize(
    ("between", "name"),
    [
        (lambda g, u: F.gelu(g) * u, "gelu_erf"),
        (lambda g, u: F.gelu(g, approximate="tanh") * u, "gelu_tanh"),
        (lambda g, u: F.silu(g.clamp(max=150)) * u.clamp(-150, 150), "silu_clamped to 150"),
        (lambda g, u: g * torch.sigmoid(1.5 * g) * (u + 1), "swiglu_clamped to inf"),
    ],
)
def test_the_activation_is_told_in_bf16_too(device, between, name):
    mlp = Mlp(between).to(device, torch.bfloat16).eval()
    assert ffk.accelerate(mlp).replaced == {"": f"gated MLP with {name}, up to 128 tokens"}


@pytest.mark.parametrize(
    "between",
    [
        lambda g, u: F.silu(g) * u * 1.001,
        lambda g, u: F.silu(g.clamp(max=100)) * u,
        lambda g, u: (F.silu(g) * u).clamp(-1000, 1000),
        lambda g, u: F.silu(u) * g,
        lambda g, u: F.rms_norm(F.silu(g) * u, g.shape[-1:]),
    ],
)
def test_other_arithmetic_is_left(device, between):
    report = ffk.accelerate(Mlp(between).to(device).eval())
    assert not report.replaced
    assert "none of ffk's activations" in report.left[""]


def add_lora(mlp):
    mlp.up_proj = Lora(mlp.up_proj)


def add_hook(mlp):
    mlp.gate_proj.register_forward_hook(lambda module, args, y: -y)


def add_pre_hook(mlp):
    mlp.down_proj.register_forward_pre_hook(lambda module, args: 2 * args[0])


def wrap_forward(mlp):
    mlp.up_proj.forward = lambda x: F.linear(x, 3 * mlp.up_proj.weight)


def parametrize(mlp):
    nn.utils.parametrize.register_parametrization(mlp.up_proj, "weight", nn.Tanh())


CHANGES = {
    add_lora: "up_proj has a LoRA",
    add_hook: "gate_proj has a hook",
    add_pre_hook: "down_proj has a hook",
    wrap_forward: "up_proj has a hook",
    parametrize: "up_proj also has parametrizations",
    nn.Module.double: "float64",
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_module_is_left(mlp, change):
    change(mlp)
    report = ffk.accelerate(mlp)
    assert (type(mlp), report.replaced) == (Mlp, {})
    assert CHANGES[change] in report.left[""]


@pytest.mark.parametrize("change", CHANGES)
def test_a_later_change_is_honoured(mlp, x, change):
    stock = copy.deepcopy(mlp)
    ffk.accelerate(mlp)
    for each in (mlp, stock):
        change(each)
        if change is add_lora:
            each.up_proj.lora_B.fill_(0.01)
    x = x.to(stock.down_proj.weight.dtype)
    y, calls = calls_of(lambda: mlp(x))
    assert not calls
    assert torch.equal(y, stock(x))


def test_the_modules_own_code_takes_what_ffk_cannot(mlp, x, device):
    stock = copy.deepcopy(mlp)
    ffk.accelerate(mlp, max_tokens=3)
    assert calls_of(lambda: mlp(x))[1] == {"ffn": 1}
    assert not calls_of(lambda: mlp(x.repeat(2, 1)))[1]
    assert torch.equal(mlp(x=x), stock(x))
    with torch.autocast(device.type, torch.bfloat16):
        assert torch.equal(mlp(x), stock(x))
    with torch.enable_grad(), pytest.warns(UserWarning, match="no_grad"):
        for each in (mlp, stock):
            each(x).square().sum().backward()
    assert torch.equal(mlp.up_proj.weight.grad, stock.up_proj.weight.grad)
    assert not calls_of(lambda: mlp.train()(x))[1]
    assert "model.eval()" in str(ffk.accelerate(mlp))
    assert mlp.training


def test_it_says_what_it_did(device, capsys):
    model = small("llama", device, num_hidden_layers=3)
    model.model.layers[1].mlp.register_forward_hook(lambda *_: None)
    state = torch.get_rng_state()
    ffk.accelerate(model)
    assert torch.equal(state, torch.get_rng_state())
    ffk.accelerate(nn.ReLU())
    assert capsys.readouterr().out.splitlines() == [
        "ffk: replaced 2 x model.layers.*.mlp: gated MLP with silu, up to 128 tokens",
        "ffk: left model.layers.1.mlp: it has a hook",
        "ffk: found no MLP and no experts in this model",
    ]
    assert "'meta'" in ffk.accelerate(Mlp().to("meta")).left[""]


@pytest.mark.parametrize("name", ["llama", "qwen3_moe", "gpt2", "gpt_oss"])
def test_the_model_stays_an_ordinary_one(device, tmp_path, name):
    model = small(name, device)
    before, wanted = copy.deepcopy(model), logits(model)
    parameters, addresses = list(model.parameters()), [p.data_ptr() for p in model.parameters()]
    ffk.accelerate(model)
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    if name in ("llama", "qwen3_moe"):  # The others' weights are transposed in place.
        assert addresses == [each.data_ptr() for each in model.parameters()]
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)

    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path).to(device)
    torch.testing.assert_close(loaded.state_dict(), before.state_dict(), rtol=0, atol=0)
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    moved = copy.deepcopy(model).to("cpu", torch.float64).to(device, torch.float32)
    for each in (model, torch.load(file, weights_only=False), moved):
        y, calls = calls_of(lambda each=each: logits(each))
        assert calls.get("ffn", calls.get("moe")) == 2
        assert worst_error(y, wanted) < 1e-4

    ffk.restore(model)
    y, calls = calls_of(lambda: logits(model))
    assert not calls
    assert torch.equal(y, wanted)
    assert [type(each) for each in model.modules()] == [type(each) for each in before.modules()]
    assert all(each.is_contiguous() for each in model.parameters())


def test_new_weights_are_used(mlp, x, device):
    other = Mlp().to(device)
    ffk.accelerate(mlp)
    for assign in (False, True):
        other.up_proj.weight.normal_()
        mlp.load_state_dict(copy.deepcopy(other.state_dict()), assign=assign)
        assert worst_error(mlp(x), other(x)) < BOUNDS[torch.float32]


def test_a_deleted_module_frees_its_weights_at_once(device):
    mlp = Mlp().to(device).eval()
    gc.collect()
    gc.disable()
    try:
        ffk.accelerate(mlp)
        weight = weakref.ref(mlp.up_proj.weight)
        del mlp
        assert weight() is None
    finally:
        gc.enable()


def test_a_constant_in_a_buffer_is_probed_on_any_device(device):
    class Scaled(Mlp):
        def forward(self, x):
            return super().forward(x) * self.factor

    scaled = Scaled()
    scaled.register_buffer("factor", torch.ones(1), persistent=False)
    scaled.to(device).eval()
    assert ffk.accelerate(scaled).replaced
    assert scaled.factor.device == device
    scaled.factor.fill_(2)
    assert "none of ffk's activations" in ffk.accelerate(scaled).left[""]


def test_an_activation_from_the_kernel_hub_is_no_hook(device):
    class Silu(nn.SiLU):
        kernel_layer_name = "SiLU"

    def kernel(x):
        assert x.dtype == torch.float32
        return F.silu(x)

    model = small("qwen3_moe", device, mlp_only_layers=[0])
    for block in (model.model.layers[0].mlp, model.model.layers[1].mlp.experts):
        block.act_fn = Silu()
        block.act_fn.forward = kernel
    assert not ffk.accelerate(model).left
    assert set(calls_of(lambda: logits(model))[1]) >= {"ffn", "moe"}


def test_it_works_in_inference_mode_and_under_autocast(device):
    model = small("gpt_oss", device)
    wanted = logits(model)
    with torch.inference_mode():
        with torch.autocast(device.type, torch.bfloat16):
            assert not ffk.accelerate(model).left
        assert worst_error(logits(model), wanted) < 1e-4
    ffk.restore(model)
    with torch.enable_grad():
        logits(model).sum().backward()
    assert model.model.layers[0].mlp.experts.down_proj.grad.any()


def test_router_logits_are_still_recorded(device):
    model, ids = small("qwen3_moe", device), tiny.TOKENS.to(device)
    wanted = model(input_ids=ids, output_router_logits=True).router_logits
    ffk.accelerate(model)
    got, calls = calls_of(lambda: model(input_ids=ids, output_router_logits=True).router_logits)
    assert calls == {"linear": 2, "route": 2, "moe": 2}
    assert worst_error(torch.stack(got), torch.stack(wanted)) < 1e-4


@pytest.mark.parametrize("name", ["phi3", "deepseek_v3"])
def test_a_model_compiles_to_one_graph(device, name):
    model = small(name, device)
    wanted, graphs = logits(model), []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return graph

    compiled = torch.compile(logits, fullgraph=True, backend=backend)
    if name == "phi3":
        compiled(model)
    ffk.accelerate(model)
    assert worst_error(compiled(model), wanted) < 1e-4
    assert ("ffk.ffn" if name == "phi3" else "ffk.moe") in graphs[-1]


def test_compiled_code_notices_a_new_layer_of_the_same_name(device):
    class Linear(torch.nn.Linear):  # As PEFT's is called.
        def forward(self, x):
            return 2 * super().forward(x)

    block = tiny.layers_of(small("phi3", device))[0].mlp
    ffk.accelerate(block)
    x = torch.randn(1, 2, 128, device=device)
    compiled = torch.compile(block, fullgraph=True, backend="eager")
    before = compiled(x)
    old, block.down_proj = block.down_proj, Linear(1, 1, bias=False).eval()
    block.down_proj.weight = old.weight
    assert worst_error(block(x), 2 * before) < 1e-4
    assert worst_error(compiled(x), 2 * before) < 1e-4


def test_compiled_code_notices_a_childs_new_forward(mlp, x):
    assert ffk.accelerate(mlp).replaced
    compiled, down = torch.compile(mlp, fullgraph=True, backend="eager"), mlp.down_proj
    before = compiled(x)
    down.forward = lambda x: 2 * F.linear(x, down.weight, down.bias)  # As Accelerate's hooks do.
    assert worst_error(compiled(x), 2 * before) < 1e-4


@pytest.mark.parametrize("name", ["phi3", "gpt2", "qwen3_moe"])
def test_compiled_code_copies_no_view_of_a_weight(device, name):
    block = tiny.layers_of(small(name, device))[0].mlp
    ffk.accelerate(block)
    x = torch.randn(1, 2, 128, device=device)
    y, (code,) = run_and_get_code(torch.compile(block, fullgraph=True), x)
    assert torch.equal(y, block(x))
    assert "torch.ops.ffk." in code
    assert "_fused_" not in code  # The name of every kernel that the compiler writes.


@pytest.mark.parametrize("name", ["qwen3_moe", "gpt_oss", "nemotron_h"])
def test_as_the_experts_implementation(device, tmp_path, name):
    changes = {"layers_block_type": ["attention", "moe"]} if name == "nemotron_h" else {}
    stock = small(name, device, **changes)
    stock.save_pretrained(tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, experts_implementation="ffk"
    )
    model.to(device)
    if name == "qwen3_moe":
        compiled = torch.compile(logits, fullgraph=True, backend="aot_eager")
        assert worst_error(compiled(model), logits(stock)) < 1e-4
    y, calls = calls_of(lambda: logits(model))
    assert set(calls) >= {"moe"}
    assert worst_error(y, logits(stock)) < 1e-4


def test_experts_that_ffk_cannot_run_are_refused_by_name(device):
    model = small("qwen3_moe", device, hidden_act="mish")
    model.set_experts_implementation("ffk")
    with pytest.raises(
        ffk.Error, match=r"cannot run Qwen3MoeExperts: .* none of ffk's activations"
    ):
        logits(model)


def test_a_captured_block_follows_its_input(gpu):
    block = small("qwen2_moe", gpu).bfloat16().model.layers[0].mlp
    assert len(ffk.accelerate(block).replaced) == 3
    x = torch.randn(1, 2, 128, device=gpu, dtype=torch.bfloat16)
    block(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = block(x)
    x.normal_()
    graph.replay()
    assert worst_error(y, block(x)) < BOUNDS[torch.bfloat16]
