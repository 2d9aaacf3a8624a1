"""Modules on quantised weights. They pack their weights on a GPU, and unpack them to leave it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from .functional import ACTIVATIONS, choose, number_of
from .matrix import Matrix, Operands, join
from .registration import PARTS, ops


def _outline(tensor: Tensor) -> tuple[tuple[int, ...], torch.dtype] | None:
    """All that there is to a tensor without elements, as packing leaves in place of scales."""
    return None if tensor.numel() else (tuple(tensor.shape), tensor.dtype)


class Stored(nn.Module):
    """Holds a Matrix as buffers, whose types no cast of the model changes."""

    def __init__(self, matrix: Matrix, device: torch.device | None = None) -> None:
        super().__init__()
        self._hold(matrix.to(device or matrix.data.device))

    def _hold(self, matrix: Matrix) -> None:
        data, extras, format_ = matrix.operands()
        parts = dict(zip([name for name in PARTS if name in matrix.tensors()], extras, strict=True))
        # Before every call of compiled code, PyTorch checks each item of a list that the code read,
        # but a tuple of plain values as a whole.
        self._layout = tuple(format_), tuple((k, _outline(v)) for k, v in parts.items())
        self._settings = {k: v for k, v in vars(matrix).items() if not isinstance(v, Tensor)}
        self._settings["type"] = matrix.type_name
        for name, tensor in {"data": data, **parts}.items():
            self.register_buffer(name, tensor.detach(), persistent=False)

    @property
    def matrix(self) -> Matrix:
        return Matrix(**self._settings, **self._buffers)

    def operands(self) -> Operands:
        buffers, (format_, parts) = self._buffers, self._layout
        data, compiling, extras = buffers["data"], torch.compiler.is_compiling(), []
        for name, outline in parts:
            if compiling and outline:  # An input costs time in every call, and this costs none.
                extras.append(data.new_empty(outline[0], dtype=outline[1]))
            else:
                extras.append(buffers[name])
        return data, extras, list(format_)

    def extra_repr(self) -> str:
        matrix = self.matrix
        return f"{matrix.type_name}, {'packed' if matrix.packed_shape else 'in rows'}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Stored":
        device = fn(self.data.new_empty(0)).device
        if device != self.data.device:
            self._hold(self.matrix.to(device))
        return self

    # The packed layout belongs to one build of ffk, so whatever may be stored gets rows.

    def _portable(self) -> Matrix:
        matrix = self.matrix.to("cpu")
        return replace(matrix, data=matrix.data.view(torch.uint8))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Stored, (self._portable(), self.data.device)

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, *_: Any) -> None:
        destination.update({prefix + k: v for k, v in self._portable().tensors().items()})

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        *_, missing, _unexpected, errors = rest
        matrix = self._portable()
        for name, held in matrix.tensors().items():
            given = state.get(prefix + name)
            if given is None:
                missing.append(prefix + name)
            elif (given.shape, given.dtype) != (held.shape, held.dtype):
                errors.append(f"{prefix}{name} must be {held.dtype} {list(held.shape)}")
            else:
                matrix = replace(matrix, **{name: given.to("cpu", copy=True)})
        self._hold(matrix.to(self.data.device))


class Linear(nn.Module):
    """x[..., order] @ matrix.T. The matrix holds the bias, if there is one."""

    def __init__(
        self, matrix: Matrix, dtype: torch.dtype = torch.bfloat16, order: Tensor | None = None
    ) -> None:
        super().__init__()
        self.out_features, self.in_features = matrix.shape
        self.stored = Stored(matrix)
        self.register_buffer("order", order)
        # Models ask a layer's weight for the type and the device of its input.
        self.register_buffer("weight", matrix.data.new_empty(0, dtype=dtype), persistent=False)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"

    def forward(self, x: Tensor) -> Tensor:
        if (order := self._buffers["order"]) is not None:
            if x.shape[-1] != self.in_features:
                raise RuntimeError(f"ffk: x has {x.shape[-1]} columns, not {self.in_features}")
            x = x.index_select(-1, order)
        data, extras, formats = self._modules["stored"].operands()
        run = choose(ops.linear, ops.linear_no_grad)
        return run(x, data, None, 0, 0.0, 0.0, extras or None, formats, True)


class Experts(nn.Module):
    """ffk.moe() on matrices of its own, called as transformers calls a block's experts.

    With `order`, of [experts, inputs], each expert takes the inputs in an order of its own.
    """

    def __init__(
        self,
        gate: Matrix | None,
        up: Matrix,
        down: Matrix,
        activation: str = "silu",
        alpha: float = 0.0,
        limit: float = 0.0,
        order: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("order", order)
        self.num_experts = up.experts
        self._activation = (number_of(activation, ACTIVATIONS), alpha, limit)
        for name, matrix in {"gate": gate, "up": up, "down": down}.items():
            if matrix is not None:
                self.add_module(name, Stored(matrix))

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        tensors, extras, formats = join([each.operands() for each in self._modules.values()])
        if len(tensors) == 2:
            tensors.insert(0, None)
        run = choose(ops.moe, ops.moe_no_grad)
        if (order := self._buffers["order"]) is not None:
            columns = order[top_k_index.clamp(0, self.num_experts - 1)]
            hidden_states = hidden_states.unsqueeze(-2).expand(columns.shape).gather(-1, columns)
        routed = (hidden_states, top_k_index, top_k_weights)
        return run(*routed, *tensors, *self._activation, extras, formats, True)
