"""A block's stacked experts as one ffk.moe(), also as transformers' experts_implementation."""

import ctypes
from functools import partial

import torch
from torch import Tensor, nn

from ..binding import Error
from ..functional import choose
from ..matrix import join, plain_operands
from ..registration import ops
from .activation import WIDTH, Found, find_activation
from .plan import (
    PROOF_TOKENS,
    Mismatch,
    Plan,
    is_plain,
    lay_out_transposed,
    proving,
    require_close,
    require_usable,
    seeded,
    stand_in_for,
    tensors_of,
)

# Without the tiled kernel, ffk reads an expert's weights again for every so many of its tokens.
_STREAMED_TOKENS = 16


def is_experts(module: nn.Module) -> bool:
    down = module._parameters.get("down_proj")
    return down is not None and down.dim() == 3


def _names(module: nn.Module) -> tuple[str, str]:
    return "gate_up_proj" if module.has_gate else "up_proj", "down_proj"


def _between(module: nn.Module, x: Tensor) -> Tensor:
    if not module.has_gate:
        return module.act_fn(x[:, :WIDTH])
    if not module.is_concatenated:
        x = torch.stack(x.chunk(2, dim=1), dim=2).flatten(1)
    return module._apply_gate(x)


def activation_of(module: nn.Module) -> Found:
    """It also refuses experts that are more than the matrices which transformers describes."""
    if not hasattr(module, "has_gate"):
        raise Mismatch("it does not follow transformers' interface for experts")
    if getattr(module, "has_post_expert_norm", False):
        raise Mismatch("a norm follows each expert")
    known = [name + suffix for name in _names(module) for suffix in ("", "_bias")]
    if others := [name for name in tensors_of(module) if name not in known]:
        raise Mismatch(f"it also has {others[0]}")
    return find_activation(partial(_between, stand_in_for(module)), module.has_gate)


def _halves(tensor: Tensor, concatenated: bool) -> tuple[Tensor, ...]:
    return tensor.chunk(2, dim=1) if concatenated else (tensor[:, ::2], tensor[:, 1::2])


def _run(module: nn.Module, activation: tuple[int, float, float], *routed: Tensor) -> Tensor | None:
    matrices = []
    for name in _names(module):
        weight = module._parameters.get(name)
        if not is_plain(weight):
            return None
        weight = weight.mT if module.is_transposed else weight
        if weight.stride(2) != 1:
            return None
        bias = getattr(module, f"{name}_bias") if module.has_bias else None
        if name != "gate_up_proj":
            matrices.append(plain_operands(weight, bias))
            continue
        biases = (None, None) if bias is None else _halves(bias, module.is_concatenated)
        for half, own in zip(_halves(weight, module.is_concatenated), biases, strict=True):
            gaps = own is not None and not module.is_concatenated
            matrices.append(plain_operands(half, own.contiguous() if gaps else own))
    tensors, extras, formats = join(matrices)
    if len(tensors) == 2:
        tensors.insert(0, None)
    constant = module.is_concatenated  # Otherwise the kernel before may be copying the biases.
    run = choose(ops.moe, ops.moe_no_grad)
    return run(*routed, *tensors, *activation, extras, formats, constant)


def _transposed_weights(module: nn.Module) -> list[Tensor]:
    return [getattr(module, name) for name in _names(module) if module.is_transposed]


class ExpertsPlan(Plan):
    arguments = 3

    def __init__(self, module: nn.Module, max_tokens: int | None) -> None:
        super().__init__(module)
        for name, tensor in tensors_of(module).items():
            require_usable(name, tensor)
        self._found = activation_of(module)
        self._activation = self._found.arguments()
        self._experts = len(module.down_proj)
        self._inputs = module.down_proj.shape[2 if module.is_transposed else 1]
        self._limited, self._most_pairs = max_tokens is not None, 0

    def __str__(self) -> str:
        return f"{self._experts} experts with {self._found}"

    def sample_weight(self, module: nn.Module) -> Tensor:
        return module.down_proj

    def transposed_weights(self, module: nn.Module) -> list[Tensor]:
        return _transposed_weights(module)

    def most_values(self, weight: Tensor) -> None:
        """The limit is on tokens times slots, which only a call knows."""
        streams = weight.is_cuda and (
            weight.dtype == torch.float32 or torch.cuda.get_device_capability(weight.device)[0] != 9
        )
        self._most_pairs = _STREAMED_TOKENS * self._experts if streams and self._limited else 0

    def run(self, module: nn.Module, x: Tensor, *routing: Tensor) -> Tensor | None:
        if self._most_pairs and routing[0].numel() > self._most_pairs:
            return None
        return _run(module, self._activation, x, *routing)

    def prove(self, module: nn.Module) -> None:
        weight = module.down_proj
        x = seeded(PROOF_TOKENS, self._inputs).to(weight)
        shares, ids = seeded(PROOF_TOKENS, self._experts).sigmoid().topk(min(2, self._experts))
        routed = (x, ids.to(weight.device), shares.to(weight))
        if (got := self.run(module, *routed)) is None:
            raise Mismatch("its weights are not contiguous")
        require_close(got, module.forward(*routed))


def _find_arguments(address: int) -> tuple[int, float, float]:
    """It takes the id() of a live module, since PyTorch 2.10's compiler passes only constants."""
    module = ctypes.cast(address, ctypes.py_object).value
    try:
        with proving(module):
            for name, tensor in tensors_of(module).items():
                require_usable(name, tensor)
            return activation_of(module).arguments()
    except Mismatch as reason:
        raise Error(f"ffk cannot run {type(module).__name__}: {reason}") from None


def _experts_forward(
    module: nn.Module, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    activation = getattr(module, "_ffk_activation", None)
    if activation is None:
        activation = module._ffk_activation = _find_arguments(id(module))
    y = _run(module, activation, hidden_states, top_k_index, top_k_weights)
    if y is None and not torch.compiler.is_compiling():
        for weight in _transposed_weights(module):
            lay_out_transposed(weight, True)
        y = _run(module, activation, hidden_states, top_k_index, top_k_weights)
    if y is None:
        raise Error(
            "ffk needs plain experts with contiguous rows. It rearranges transposed ones in the "
            "first call that is not compiled."
        )
    return y


def register_experts() -> None:
    """Adds experts_implementation="ffk", if a transformers with that interface is installed."""
    try:
        from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS
    except ImportError:
        return
    # A compiled first call then probes the module for real, and does not trace the probing.
    torch.compiler.assume_constant_result(_find_arguments)
    ALL_EXPERTS_FUNCTIONS.register("ffk", _experts_forward)
