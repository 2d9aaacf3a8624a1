"""Loads torch.ops.ffk, and tells PyTorch how to trace it and that it has no gradients."""

from collections.abc import Sequence
from contextlib import closing
from functools import cache, partial
from typing import Any, NoReturn

import torch
from torch import Tensor

from .binding import LIBRARIES, Context, Error, Library

if torch.__version__ < "2.10":
    raise ImportError(f"ffk needs PyTorch 2.10 or later, and this is {torch.__version__}")
torch.ops.load_library(LIBRARIES / "libffk_torch.so")

ops = torch.ops.ffk
# The values and the bytes in a block of each type.
BLOCKS = {n: (info.block_values, info.block_bytes) for n, info in Library().types().items()}
TYPE_NAMES = {n: info.name.decode() for n, info in Library().types().items()}
FORMAT_FIELDS = 6  # Of `Format` in ops/matrices.cpp: the type first, the packed shape last.
# A matrix's optional tensors. Their order and their bits are those of `Part` there.
PARTS = ("scales", "zero_points", "global_scale", "group_index", "bias")
ZERO_POINTS = 1 << PARTS.index("zero_points")

Formats = Sequence[int] | None


@cache
def obstacle(device: torch.device) -> str | None:
    """Why ffk cannot run there, such as a build without CUDA."""
    if device.type not in ("cpu", "cuda"):
        return f"ffk does not run on the device '{device.type}'"
    try:
        with closing(Context(Library(), str(device), threads=1)):
            return None
    except Error as error:
        return str(error)


def matrix_shape(data: Tensor, formats: Formats, index: int = 0) -> tuple[int, int]:
    """The outputs and inputs of a call's matrix number `index`."""
    if not formats:
        return data.shape[-2], data.shape[-1]
    kind, *_, rows, cols = formats[index * FORMAT_FIELDS : (index + 1) * FORMAT_FIELDS]
    if rows:
        return rows, cols
    values, size = BLOCKS.get(kind, (1, data.element_size()))
    return data.shape[-2], data.shape[-1] * data.element_size() // size * values


def _rows_like(x: Tensor, cols: int, dtype: torch.dtype | None = None) -> Tensor:
    return x.new_empty((*x.shape[:-1], cols), dtype=dtype)


def _experts_of(packed: Tensor) -> Sequence[int]:
    return packed.shape[:-1]


# The shapes of the results. Each takes its operator's arguments by name.


def _linear(x: Tensor, up: Tensor, gate: Tensor | None, formats: Formats, **rest: Any) -> Tensor:
    return _rows_like(x, matrix_shape(up, formats, gate is not None)[0], rest["dtype"])


def _ffn(x: Tensor, gate: Tensor | None, down: Tensor, formats: Formats, **_: Any) -> Tensor:
    return _rows_like(x, matrix_shape(down, formats, 1 + (gate is not None))[0])


def _moe(x: Tensor, ids: Tensor, **rest: Any) -> Tensor:
    return _ffn(_rows_like(ids, 1, x.dtype), **rest)


def _route(logits: Tensor, top_k: int, dtype: torch.dtype | None, **_: Any) -> tuple[Tensor, ...]:
    return tuple(_rows_like(logits, top_k, each) for each in (torch.int64, dtype or torch.float32))


def _pack(weights: Tensor, **_: Any) -> Tensor:
    size = torch.library.get_ctx().new_dynamic_size()  # Only the device's context knows it.
    return weights.new_empty((*weights.shape[:-2], size), dtype=torch.uint8)


def _unpack(weights: Tensor, formats: Sequence[int], **_: Any) -> Tensor:
    (rows, cols), (values, size) = matrix_shape(weights, formats), BLOCKS[formats[0]]
    return weights.new_empty((*_experts_of(weights), rows, cols // values * size))


def _unpack_scales(
    weights: Tensor, extras: Sequence[Tensor], formats: Sequence[int], **_: Any
) -> tuple[Tensor, Tensor]:
    *rows, cols, _none = extras[0].shape
    zeros = weights.new_empty((*rows, cols if formats[1] & ZERO_POINTS else 0))
    return extras[0].new_empty((*rows, cols)), zeros


def _dequantize(weights: Tensor, formats: Formats, dtype: torch.dtype, **_: Any) -> Tensor:
    return weights.new_empty(matrix_shape(weights, formats), dtype=dtype)


def _quantize(
    x: Tensor, dtype: torch.dtype, group_size: int, static_scale: float, **_: Any
) -> tuple[Tensor, Tensor]:
    groups = (x.shape[-1] - 1) // group_size + 1 if group_size > 0 else 1
    scales = x.new_empty((1,) if static_scale > 0 else (*x.shape[:-1], groups), dtype=torch.float32)
    return x.new_empty(x.shape, dtype=dtype), scales


def _int8_gemv(x: Tensor, weights: Tensor, dtype: torch.dtype, **_: Any) -> Tensor:
    return _rows_like(x, weights.shape[0], dtype)


_SHAPES: dict[str, Any] = {
    "linear": _linear,
    "ffn": _ffn,
    "moe": _moe,
    "route": _route,
    "pack": _pack,
    "unpack": _unpack,
    "unpack_scales": _unpack_scales,
    "dequantize": _dequantize,
    "quantize": _quantize,
    "int8_gemv": _int8_gemv,
}
_library = torch.library.Library("ffk", "FRAGMENT")


def _register_shapes(name: str, shapes: Any) -> None:
    arguments = getattr(ops, name).default._schema.arguments
    defaults = {each.name: each.default_value for each in arguments}

    def fake(*args: Any, **kwargs: Any) -> Any:
        return shapes(**defaults | dict(zip(defaults, args, strict=False)) | kwargs)

    torch.library.register_fake(f"ffk::{name}", fake, lib=_library)


def _refuse_gradient(name: str, *_: Any) -> NoReturn:
    raise RuntimeError(
        f"ffk.{name} has no gradient: ffk is for inference. Run it under torch.no_grad(), or "
        "detach its inputs."
    )


for _name, _shapes in _SHAPES.items():
    _register_shapes(_name, _shapes)
    torch.library.register_autograd(f"ffk::{_name}", partial(_refuse_gradient, _name), lib=_library)
    if hasattr(ops, _twin := f"{_name}_no_grad"):
        _register_shapes(_twin, _shapes)
        _library.impl(_twin, torch.library.fallthrough_kernel, "Autograd")
