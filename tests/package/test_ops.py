"""torch.ops.ffk against float64, and as PyTorch's compiler, graphs and autograd meet it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
import torch
from checks import BOUNDS, INT16_BOUND, worst_error
from encoders import E2M1
from torch.nn import functional as F

import ffk

HIDDEN, WIDTH, EXPERTS = 256, 384, 5


@pytest.fixture
def random(device):
    def make(*shape, dtype=torch.float32, scale=1.0):
        return (torch.randn(shape) * scale).to(device, dtype)

    return make


@pytest.fixture
def layer(random):
    def make(*experts, dtype=torch.float32):
        shapes = [(WIDTH, HIDDEN), (WIDTH, HIDDEN), (HIDDEN, WIDTH)]
        return [random(*experts, *each, dtype=dtype, scale=each[1] ** -0.5) for each in shapes]

    return make


def exact(x, gate, up, down, act=F.silu):
    x, up, down = x.double(), up.double(), down.double()
    return (act(x @ up.T) if gate is None else act(x @ gate.double().T) * (x @ up.T)) @ down.T


def exact_moe(x, ids, shares, *stacks):
    y = torch.zeros_like(x, dtype=torch.float64)
    for expert, matrices in enumerate(zip(*stacks, strict=True)):
        y += (shares * (ids == expert)).sum(-1, keepdim=True) * exact(x, *matrices)
    return y


def quantized(kind, rows, cols, *experts):
    """A Matrix on the CPU, and its values."""
    codes = torch.randint(16, (*experts, rows, cols), dtype=torch.uint8)
    data = codes[..., ::2] | codes[..., 1::2] << 4
    group = {"u4": 128, "nvfp4": 16, "fp8": 128}.get(kind, 32)
    scales = (torch.rand(*experts, rows, cols // group) + 0.5) * cols**-0.5 / 4
    parts = {"block": (1, group)}
    if kind == "fp8":
        data = (torch.randn(codes.shape) * 4).to(torch.float8_e4m3fn)
        parts = {"block": (128, 128), "scales": scales[..., ::128, :].contiguous()}
        values, scales = data.float(), parts["scales"].repeat_interleave(128, -2)
    elif kind == "mxfp8":
        data = (torch.randn(codes.shape) * 4).to(torch.float8_e4m3fn)
        parts["scales"] = scales.to(torch.float8_e8m0fnu)
        values, scales = data.float(), parts["scales"].float()
    elif kind == "nvfp4":
        parts["scales"] = (scales * 256).to(torch.float8_e4m3fn)
        parts |= {"global_scale": torch.full((*experts, 1), 256.0), "global_scale_divides": True}
        values, scales = E2M1[codes.int()], parts["scales"].float() / 256
    elif kind == "mxfp4":
        parts["scales"] = scales.to(torch.float8_e8m0fnu)
        values, scales = E2M1[codes.int()], parts["scales"].float()
    else:
        parts["scales"], zeros = scales.half(), torch.full(scales.shape, 8)
        if kind == "u4-zeros":
            zeros = parts["zero_points"] = torch.randint(6, 10, scales.shape, dtype=torch.uint8)
        values, scales = codes.float() - zeros.repeat_interleave(group, -1), parts["scales"].float()
    name = {"fp8": None, "mxfp8": None, "nvfp4": "e2m1", "mxfp4": "e2m1"}.get(kind, "u4")
    return ffk.Matrix(data, name, **parts), values * scales.repeat_interleave(group, -1)


KINDS = ["u4", "u4-zeros", "nvfp4", "mxfp4", "mxfp8", "fp8"]


@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize("tokens", [(1,), (2, 9), (300,), ()])
def test_ffn(layer, random, dtype, tokens):
    x, weights = random(*tokens, HIDDEN, dtype=dtype), layer(dtype=dtype)
    y = torch.ops.ffk.ffn(x, *weights)
    assert (y.dtype, y.device) == (dtype, x.device)
    assert worst_error(y, exact(x, *weights)) < BOUNDS[dtype]


@pytest.mark.parametrize(
    ("name", "act"),
    [
        ("gelu_tanh", partial(F.gelu, approximate="tanh")),
        ("gelu_erf", F.gelu),
        ("relu_squared", lambda x: x.relu() ** 2),
    ],
)
def test_activations_with_and_without_a_gate(layer, random, name, act):
    x, (gate, up, down) = random(3, HIDDEN), layer()
    for first in (gate, None):
        y = ffk.ffn(x, first, up, down, activation=name)
        assert worst_error(y, exact(x, first, up, down, act)) < 1e-5


def test_linear_with_a_bias_a_gate_and_another_type(layer, random):
    x, (gate, up, _), bias = random(4, HIDDEN), layer(), random(WIDTH)
    assert worst_error(ffk.linear(x, ffk.Matrix(up, bias=bias)), x @ up.T + bias) < 1e-5
    wanted = F.silu(x @ gate.T + bias) * (x @ up.T)
    assert worst_error(ffk.linear(x, up, ffk.Matrix(gate, bias=bias)), wanted) < 1e-5
    y = ffk.linear(x.bfloat16(), up.bfloat16(), dtype=torch.float32)
    assert worst_error(y, x.bfloat16().double() @ up.bfloat16().double().T) < 1e-5


def test_strided_inputs_and_weights(layer, random):
    both, down = random(2 * WIDTH, HIDDEN + 8, scale=0.06)[:, :HIDDEN], layer()[2]
    wide = random(6, 2 * HIDDEN)
    inputs = [wide[:, :HIDDEN], wide[:, ::2], random(HIDDEN, 6).T, wide[:1, :HIDDEN].expand(3, -1)]
    for x in inputs:
        for gate, up in (both.chunk(2), (both[::2], both[1::2])):
            assert worst_error(ffk.ffn(x, gate, up, down), exact(x, gate, up, down)) < 1e-5
    assert ffk.ffn(wide[:0, :HIDDEN], gate, up, down).shape == (0, HIDDEN)


@pytest.mark.parametrize("tokens", [1, 70])
def test_moe_passes_over_ids_that_name_no_expert(layer, random, device, tokens):
    x, stacks = random(tokens, HIDDEN), layer(EXPERTS)
    ids, shares = torch.randint(-1, EXPERTS + 1, (tokens, 3), device=device), random(tokens, 3)
    ids[:, 0] = 2
    assert worst_error(ffk.moe(x, ids, shares, *stacks), exact_moe(x, ids, shares, *stacks)) < 1e-5


def test_route(random):
    logits, bias = random(2, 7, 16), random(16)
    ids, weights = ffk.route(logits, 3, scoring="sigmoid", renormalize=True, scale=2, bias=bias)
    assert torch.equal(ids, (logits.sigmoid() + bias).topk(3).indices)
    chosen = logits.sigmoid().gather(-1, ids)
    assert worst_error(weights, 2 * chosen / chosen.sum(-1, keepdim=True)) < 1e-5


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tokens", [1, 40])
def test_quantised_layers(random, device, kind, tokens):
    x, shapes = random(tokens, HIDDEN), [(WIDTH, HIDDEN), (WIDTH, HIDDEN), (HIDDEN, WIDTH)]
    made = [quantized(kind, *shape, EXPERTS) for shape in shapes]
    stacks, values = [each.to(device) for each, _ in made], [each.to(device) for _, each in made]
    assert all(bool(each.packed_shape) == x.is_cuda for each in stacks)
    on_cpu = BOUNDS[torch.float32] if kind.endswith("fp8") else INT16_BOUND
    bound = BOUNDS[torch.bfloat16] if x.is_cuda else on_cpu
    assert torch.equal(ffk.dequantize(stacks[2]), values[2])
    y = ffk.ffn(x, *(each.expert(3) for each in stacks))
    assert worst_error(y, exact(x, *(each[3] for each in values))) < bound
    ids, shares = ffk.route(random(tokens, EXPERTS), 2)
    assert worst_error(ffk.moe(x, ids, shares, *stacks), exact_moe(x, ids, shares, *values)) < bound


def test_a_block_format(random, device):
    codes = torch.randint(256, (8, 2, 16), dtype=torch.uint8)
    scales = torch.rand(8, 2, 1).half()
    blocks = ffk.Matrix(torch.cat([scales.view(torch.uint8), codes], -1).flatten(1), "q4_0")
    values = ((torch.cat([codes & 15, codes >> 4], -1) - 8.0) * scales).flatten(1)
    assert blocks.shape == (8, 64)
    assert torch.equal(ffk.dequantize(blocks.to(device)).cpu(), values)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("experts", [(), (3,)])
def test_unpacking_gives_the_same_bytes(gpu, kind, experts):
    matrix, _ = quantized(kind, 256, 384, *experts)
    packed = matrix.to(gpu)
    assert packed.packed_shape == (256, 384)
    size = [sum(each.nbytes for each in one.tensors().values()) for one in (packed, matrix)]
    assert size[0] == size[1]
    for name, tensor in packed.to("cpu").tensors().items():
        assert torch.equal(tensor.view(torch.uint8), getattr(matrix, name).view(torch.uint8)), name
    with pytest.raises(RuntimeError, match="their format needs"):
        ffk.dequantize(replace(packed, data=packed.data[..., :-16].contiguous()))


def test_a_scale_too_large_for_the_packed_kernels_is_refused(gpu):
    matrix, _ = quantized("u4", 32, 128)
    matrix = replace(matrix, scales=matrix.scales.bfloat16())
    matrix.scales[31, 0] = -(2**24 - 2**16)
    assert matrix.to(gpu).packed_shape
    matrix.scales[31, 0] = -(2**24)
    with pytest.raises(ffk.Error, match=r"below 2\^24"):
        matrix.to(gpu)


def test_a_cpu_has_no_packed_layout():
    matrix, _ = quantized("u4", 32, 128)
    assert not matrix.can_pack()
    with pytest.raises(RuntimeError, match="only a GPU has that layout"):
        matrix.pack()


def test_quantize_and_int8_gemv(random):
    x, w = random(3, HIDDEN), random(WIDTH, HIDDEN)
    (a, a_scales), (b, b_scales) = ffk.quantize(x), ffk.quantize(w)
    assert torch.equal(a_scales.cpu(), x.cpu().abs().amax(-1, keepdim=True) / 127)
    assert torch.equal(a.cpu(), (x.cpu() * (1 / a_scales.cpu())).round().char())
    sums = (a.cpu().int() @ b.cpu().int().T).float()
    wanted = sums * b_scales.cpu().T * a_scales.cpu()
    assert torch.equal(ffk.int8_gemv(a, a_scales, b, b_scales).cpu(), wanted)
    codes, scales = ffk.quantize(x, torch.float8_e4m3fn, group_size=96)
    assert scales.shape == (3, 3)
    assert worst_error(codes.float() * scales.repeat_interleave(96, -1)[:, :HIDDEN], x) < 0.04
    codes, scales = ffk.quantize(x, static_scale=0.5, smoothing=torch.full_like(x[0], 0.25))
    assert scales.tolist() == [0.5]
    assert torch.equal(codes, (x * 8).round().char())


def test_weights_are_read_anew(layer, random):
    x, weights = random(1, HIDDEN, dtype=torch.bfloat16), layer(dtype=torch.bfloat16)
    first = ffk.ffn(x, *weights)
    for power in range(1, 9):
        weights[1].mul_(2)
        assert torch.equal(ffk.ffn(x, *weights), first * 2**power)


def test_threads_have_their_own_streams(layer, random):
    inputs, weights = random(16, 3, HIDDEN), layer()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: ffk.ffn(x, *weights), inputs))
    assert worst_error(torch.stack(results), exact(inputs, *weights)) < 1e-5


MISTAKES = {
    "x has 1 rows and 255 columns": lambda x, g, u, d: ffk.ffn(x[:, 1:], g, u, d),
    "down has 384 rows and 256 columns": lambda x, g, u, d: ffk.ffn(x, g, u, u),
    "x is Double": lambda x, g, u, d: ffk.ffn(x.double(), g, u, d),
    "type is i32": lambda x, g, u, d: ffk.ffn(x.int(), g, u, d),
    "needs them": lambda x, g, u, d: ffk.linear(x, u.char()),
    "up is transposed or expanded": lambda x, g, u, d: ffk.linear(x, d.T),
    "gate is transposed or expanded": lambda x, g, u, d: ffk.linear(x, u, g[:1].expand_as(u)),
    "up has 1 dimensions": lambda x, g, u, d: ffk.linear(x, u[0]),
    "x is a scalar": lambda x, g, u, d: ffk.linear(x[0, 0], u),
    "only moe takes a stack": lambda x, g, u, d: ffk.ffn(x, g[None], u[None], d[None]),
    "moe needs": lambda x, g, u, d: ffk.moe(x, x.long(), x, g, u, d),
    "down has 2 experts": lambda x, g, u, d: ffk.moe(
        x, x.long(), x, None, u[None], d.repeat(2, 1, 1)
    ),
    "bias has 1 rows and 256": lambda x, g, u, d: ffk.linear(x, ffk.Matrix(u, bias=x[0])),
    "scales.rows is 1": lambda x, g, u, d: ffk.linear(x, ffk.Matrix(u.char(), scales=x[:, :1])),
    "shape of the scales": lambda x, g, u, d: ffk.linear(
        x, ffk.Matrix(u.byte(), scales=u[:, :1], zero_points=u[:9, :1].byte())
    ),
    "belong to no matrix": lambda x, g, u, d: torch.ops.ffk.linear(x, u, extras=[x]),
    "too few numbers": lambda x, g, u, d: torch.ops.ffk.linear(x, u, formats=[0]),
    "activation is 99": lambda x, g, u, d: torch.ops.ffk.linear(x, u, activation=99),
    "'swish' is not one of": lambda x, g, u, d: ffk.linear(x, u, activation="swish"),
    "'int3' is no type": lambda x, g, u, d: ffk.linear(x, ffk.Matrix(u, "int3")),
    "a token has 0 experts": lambda x, g, u, d: ffk.route(x, 0),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(layer, random, message):
    with pytest.raises((RuntimeError, ffk.Error), match=message):
        MISTAKES[message](random(1, HIDDEN), *layer())


def test_tensors_on_two_devices_are_refused(gpu, layer, random):
    x, up = random(1, HIDDEN), layer()[1]
    with pytest.raises(RuntimeError, match="up is on cpu, but the first argument is on cuda"):
        ffk.linear(x, up.cpu())
    with pytest.raises(RuntimeError, match=r"up is on cuda:., but the first argument is on cpu"):
        ffk.linear(x.cpu(), up)


def test_a_gradient_is_an_error(layer, random):
    x, (gate, up, down) = random(2, HIDDEN), layer()
    with torch.enable_grad():
        learned = partial(torch.Tensor.requires_grad_, requires_grad=True)
        results = [
            ffk.ffn(learned(x.clone()), gate, up, down),
            ffk.linear(x, learned(up.clone())),
            ffk.linear(x, ffk.Matrix(up, bias=learned(random(WIDTH)))),
            ffk.moe(x, x.long()[:, :1], learned(x[:, :1].clone()), None, up[None], down[None]),
            ffk.route(learned(x.clone()), 2)[1],
            ffk.quantize(learned(x.clone()))[1],
            ffk.dequantize(ffk.Matrix(learned(up.clone()))),
        ]
        for y in results:
            with pytest.raises(RuntimeError, match="has no gradient"):
                y.sum().backward()
        assert not ffk.linear(x, up).requires_grad
        with pytest.raises(RuntimeError, match=r"need torch\.no_grad"):
            torch.ops.ffk.linear_no_grad(x, up)


def every_operator(layer, random, device):
    """A function of x, which calls each operator that runs on every device."""
    dense, stacks = layer(dtype=torch.bfloat16), layer(EXPERTS, dtype=torch.bfloat16)
    router, codes = random(EXPERTS, HIDDEN), ffk.quantize(dense[0])
    small = quantized("u4-zeros", 128, HIDDEN)[0].to(device)

    def function(x):
        ids, shares = ffk.route(ffk.linear(x, router, dtype=torch.float32), 2, renormalize=True)
        return (
            ffk.ffn(x, *dense, activation="silu_clamped", limit=float("inf")),
            ffk.moe(x, ids, shares, *stacks),
            ffk.linear(x, small),
            ffk.dequantize(small, x.dtype),
            ffk.int8_gemv(*ffk.quantize(x), *codes),
        )

    return function


def test_it_compiles_to_one_graph_for_every_batch(layer, random, device):
    function = every_operator(layer, random, device)
    compiled = torch.compile(function, fullgraph=True)
    for tokens in (2, 5, 33):
        x = random(tokens, HIDDEN, dtype=torch.bfloat16)
        with torch.compiler.set_stance("fail_on_recompile" if tokens == 33 else "default"):
            assert all(map(torch.equal, compiled(x), function(x)))


def test_packing_compiles(gpu):
    matrix, values = quantized("u4-zeros", 128, HIDDEN)
    matrix = matrix.map(lambda tensor: tensor.to(gpu))
    compiled = torch.compile(lambda: ffk.dequantize(matrix.pack().unpack()), fullgraph=True)
    assert torch.equal(compiled().cpu(), values)


@pytest.mark.parametrize("tokens", [1, 200])
def test_a_graph_is_replayed_on_new_inputs(gpu, layer, random, tokens):
    function, graph = every_operator(layer, random, gpu), torch.cuda.CUDAGraph()
    x = random(tokens, HIDDEN, dtype=torch.bfloat16)
    function(x)
    with torch.cuda.graph(graph):
        results = function(x)
    function(random(1000, HIDDEN, dtype=torch.bfloat16))
    x.copy_(random(tokens, HIDDEN))
    graph.replay()
    assert all(map(torch.equal, results, function(x)))


def test_the_first_call_of_a_process_may_be_captured(gpu):
    program = """
import sys
sys.modules["transformers"] = None
import torch, ffk
x, w = torch.ones(1, 128, device="cuda"), torch.full((128, 128), 1 / 128, device="cuda")
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    y = ffk.ffn(x, w, w, w)
graph.replay()
print(f"{y.min().item():.4f} {y.max().item():.4f}")
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0.7311 0.7311\n"


def test_it_runs_on_the_current_stream(gpu, layer, random):
    weights, x, late = layer(), random(1, HIDDEN), random(1, HIDDEN)
    ffk.ffn(x, *weights)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        y = ffk.ffn(x.copy_(late), *weights)
    torch.cuda.synchronize()
    assert worst_error(y, exact(late, *weights)) < 1e-5
