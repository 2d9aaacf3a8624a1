"""A dense MLP as one ffk.ffn()."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..functional import choose
from ..matrix import Operands, join, plain_operands
from ..quantized import Linear
from ..registration import ops
from .activation import WIDTH, find_activation, selectors
from .plan import (
    PROOF_TOKENS,
    Mismatch,
    Plan,
    is_plain,
    require_close,
    require_usable,
    seeded,
    stand_in_for,
    tensors_of,
)

# The children that make a module worth trying: gate, up and down, or up and down. In the second
# form up may hold the gate too.
_ROLES = (
    ("gate_proj", "up_proj", "down_proj"),
    ("w1", "w3", "w2"),
    ("wi_0", "wi_1", "wo"),
    ("gate_up_proj", "down_proj"),
    ("input_linear", "output_linear"),
    ("up_proj", "down_proj"),
    ("dense_h_to_4h", "dense_4h_to_h"),
    ("c_fc", "c_proj"),
    ("fc1", "fc2"),
    ("linear_fc1", "linear_fc2"),
    ("wi", "wo"),
)
_FFN_NO_GRAD = ops.ffn_no_grad.default


def roles_of(module: nn.Module) -> tuple[str, ...] | None:
    children = dict(module.named_children())
    return next((names for names in _ROLES if all(name in children for name in names)), None)


class _Layer(NamedTuple):
    name: str
    outputs: int
    inputs: int
    transposed: bool = False
    quantized: bool = False


def is_linear(layer: nn.Module) -> bool:
    """Whether it computes x @ weight.T + bias. A subclass with code of its own may not."""
    return type(layer).forward is nn.Linear.forward or type(layer).__name__ == "FalconLinear"


def _describe(name: str, layer: nn.Module) -> _Layer:
    if type(layer) is Linear:
        if layer.order is not None:
            raise Mismatch(f"{name} reorders its inputs, so its layers run on ffk one by one")
        return _Layer(name, layer.out_features, layer.in_features, quantized=True)
    kind = type(layer)
    transposed = (kind.__module__, kind.__name__) == ("transformers.pytorch_utils", "Conv1D")
    tensors = tensors_of(layer)
    if others := [each for each in tensors if each not in ("weight", "bias")]:
        adapter = next((each for each in others if "lora" in each.lower()), None)
        raise Mismatch(f"{name} has a LoRA" if adapter else f"{name} also has {others[0]}")
    if not (transposed or is_linear(layer)):
        raise Mismatch(f"{name} is a {kind.__name__}, not a plain Linear")
    for own, tensor in tensors.items():
        require_usable(f"{name}.{own}", tensor)
    rows, cols = layer.weight.shape
    return _Layer(name, cols, rows, True) if transposed else _Layer(name, rows, cols)


def _probe(module: nn.Module, roles: tuple[str, ...], stacked: bool, x: Tensor) -> Tensor:
    """The module's own code on the CPU, with layers that only hand values on."""
    first, second = selectors(torch.float64)
    weights = [torch.cat([first, second])] if stacked else [first, second][: len(roles) - 1]
    stand_in = stand_in_for(module)
    stand_in._buffers = {k: v if v is None else v.cpu() for k, v in module._buffers.items()}
    for name, weight in zip(roles, [*weights, first[:, :WIDTH]], strict=True):
        stand_in._modules[name] = layer = nn.Linear(1, 1, bias=False, device="meta")
        layer.weight = nn.Parameter(weight, requires_grad=False)
    y = stand_in.forward(x[None])
    return y[0] if isinstance(y, Tensor) else y


class MlpPlan(Plan):
    def __init__(self, module: nn.Module, max_tokens: int | None, roles: tuple[str, ...]) -> None:
        self._layers = tuple(_describe(name, getattr(module, name)) for name in roles)
        # Buffers that are never saved are constants, whose effect the probe shows.
        known = {*roles, *module._non_persistent_buffers_set}
        if others := [each for each in tensors_of(module) if each.split(".")[0] not in known]:
            raise Mismatch(f"it also has {others[0]}")
        super().__init__(module)
        first, down = self._layers[0], self._layers[-1]
        self._stacked = len(roles) == 2 and first.outputs == 2 * down.inputs
        if self._stacked and first.quantized:
            raise Mismatch(f"{first.name} holds gate and up, so its layers run on ffk one by one")
        self._quantized = any(layer.quantized for layer in self._layers)
        self._simple = () if self._quantized or any(e.transposed for e in self._layers) else roles
        # Compiled code checks each field of a named tuple in every call, but a plain one at once.
        self._forms = tuple((each.name, each.transposed, each.quantized) for each in self._layers)
        self._max_tokens = None if self._quantized else max_tokens
        self._found = find_activation(
            lambda x: _probe(module, roles, self._stacked, x), self._stacked or len(roles) == 3
        )
        self._activation = self._found.arguments()

    def __str__(self) -> str:
        gated = "gated " if self._stacked or len(self._layers) == 3 else ""
        batches = f", up to {self._max_tokens} tokens" if self._max_tokens else ""
        return f"{gated}MLP with {self._found}{batches}"

    def sample_weight(self, module: nn.Module) -> Tensor:
        return getattr(module, self._layers[0].name).weight

    def most_values(self, weight: Tensor) -> int | None:
        return self._max_tokens and self._max_tokens * self._layers[0].inputs

    def transposed_weights(self, module: nn.Module) -> list[Tensor]:
        return [getattr(module, each.name).weight for each in self._layers if each.transposed]

    def run(self, module: nn.Module, x: Tensor, *_: Tensor) -> Tensor | None:
        """Python takes longer than a small layer, so Llama's form has a short way."""
        children, dtype, weights = module._modules, x.dtype, []
        for name in self._simple:
            parameters = children[name]._parameters
            weight = parameters.get("weight")
            if type(weight) is not nn.Parameter or parameters["bias"] is not None:
                break
            if weight.dtype == dtype and weight.is_contiguous():
                weights.append(weight)
        if len(weights) == 3 and not torch.is_grad_enabled():
            return _FFN_NO_GRAD(x, *weights, *self._activation, None, None, True)
        return self._run_any(module, x)

    def _run_any(self, module: nn.Module, x: Tensor) -> Tensor | None:
        children, dtype = module._modules, x.dtype
        matrices: list[Operands] = []
        for name, transposed, quantized in self._forms:
            if quantized:
                matrices.append(children[name]._modules["stored"].operands())
                continue
            parameters = children[name]._parameters
            weight = parameters.get("weight")
            if not is_plain(weight) or weight.dtype != dtype:
                return None
            weight = weight.mT if transposed else weight
            if weight.stride(1) != 1:
                return None
            bias = parameters["bias"]
            if self._stacked and not matrices:
                biases = (None, None) if bias is None else bias.chunk(2)
                gate, up = weight.chunk(2)
                matrices += [plain_operands(gate, biases[0]), plain_operands(up, biases[1])]
            else:
                matrices.append(plain_operands(weight, bias))
        tensors, extras, formats = join(matrices)
        if len(tensors) == 2:
            tensors.insert(0, None)
        run = choose(ops.ffn, ops.ffn_no_grad)
        return run(x, *tensors, *self._activation, extras, formats, True)

    def prove(self, module: nn.Module) -> None:
        x = seeded(1, PROOF_TOKENS, self._layers[0].inputs).to(self.sample_weight(module))
        if (got := self.run(module, x)) is None:
            raise Mismatch("its weights differ in type, or are not contiguous")
        # A GPU multiplies quantised weights in bf16, whatever x is.
        require_close(got, module.forward(x), 3e-2 if self._quantized else None)
