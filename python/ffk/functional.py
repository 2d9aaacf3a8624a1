"""torch.ops.ffk with names in place of numbers, and a Matrix wherever there are weights.

x has any number of leading dimensions, and results have its type unless `dtype` names another.
"""

from typing import Any, TypeAlias

import torch
from torch import Tensor

from .binding import Activation, Error, Scoring
from .matrix import Matrix, join, plain_operands
from .registration import ops

Weights: TypeAlias = Tensor | Matrix

ACTIVATIONS = {each.name.lower(): each.value for each in Activation}
SCORINGS = {each.name.lower(): each.value for each in Scoring}


def number_of(name: str, choices: dict[str, int]) -> int:
    if name not in choices:
        raise Error(f"'{name}' is not one of {', '.join(choices)}")
    return choices[name]


def choose(checked: Any, unchecked: Any) -> Any:
    """An operator, or its twin that is quicker to call while gradients are off."""
    return checked.default if torch.is_grad_enabled() else unchecked.default


def _arguments(
    gate: Weights | None, others: list[Weights], activation: str, alpha: float, limit: float
) -> tuple[list[Tensor | None], tuple[Any, ...]]:
    """The matrices' tensors from the gate on, and the arguments that follow them."""
    tensors, extras, formats = join(
        [
            each.operands() if isinstance(each, Matrix) else plain_operands(each, None)
            for each in (others if gate is None else [gate, *others])
        ]
    )
    options = (number_of(activation, ACTIVATIONS), alpha, limit, extras, formats)
    return ([None, *tensors] if gate is None else tensors), options


def linear(
    x: Tensor,
    up: Weights,
    gate: Weights | None = None,
    *,
    activation: str = "default",
    alpha: float = 0.0,
    limit: float = 0.0,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """x @ up.T, or with a gate act(gate(x)) * up(x), where the default is SiLU."""
    tensors, options = _arguments(gate, [up], activation, alpha, limit)
    return choose(ops.linear, ops.linear_no_grad)(x, *tensors[::-1], *options, False, dtype)


def ffn(
    x: Tensor,
    gate: Weights | None,
    up: Weights,
    down: Weights,
    *,
    activation: str = "silu",
    alpha: float = 0.0,
    limit: float = 0.0,
) -> Tensor:
    """down(act(gate(x)) * up(x)), or without a gate down(act(up(x))).

    `alpha` and `limit` are those of the clamped activations; 0 means 1.702 and 7.
    """
    tensors, options = _arguments(gate, [up, down], activation, alpha, limit)
    return choose(ops.ffn, ops.ffn_no_grad)(x, *tensors, *options)


def moe(
    x: Tensor,
    ids: Tensor,
    weights: Tensor,
    gate: Weights | None,
    up: Weights,
    down: Weights,
    *,
    activation: str = "silu",
    alpha: float = 0.0,
    limit: float = 0.0,
) -> Tensor:
    """Each token's weighted sum of ffn() over its experts. An id that names none adds nothing.

    ids and weights are [..., slots]. x has a row for each token, or one for each of its slots.
    """
    tensors, options = _arguments(gate, [up, down], activation, alpha, limit)
    return choose(ops.moe, ops.moe_no_grad)(x, ids, weights, *tensors, *options)


def route(
    logits: Tensor,
    top_k: int,
    *,
    scoring: str = "softmax",
    renormalize: bool = False,
    scale: float = 1.0,
    groups: int = 0,
    top_groups: int = 0,
    bias: Tensor | None = None,
    dtype: torch.dtype = torch.float32,
) -> tuple[Tensor, Tensor]:
    """The ids of each token's experts, best first, and their weights. See ffk_routing in ffk.h."""
    rule = (number_of(scoring, SCORINGS), renormalize, scale, groups, top_groups)
    return choose(ops.route, ops.route_no_grad)(logits, top_k, *rule, bias, dtype)


def dequantize(matrix: Matrix, dtype: torch.dtype = torch.float32) -> Tensor:
    if matrix.experts:
        return torch.stack([dequantize(matrix.expert(i), dtype) for i in range(matrix.experts)])
    return ops.dequantize(*matrix.operands(), dtype)


def quantize(
    x: Tensor,
    dtype: torch.dtype = torch.int8,
    *,
    group_size: int = 0,
    static_scale: float = 0.0,
    smoothing: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """x / smoothing as int8 or float8_e4m3fn, and a scale for each row, each group, or all."""
    return ops.quantize(x, dtype, group_size, static_scale, smoothing)


def int8_gemv(
    x: Tensor,
    x_scales: Tensor,
    weights: Tensor,
    weight_scales: Tensor,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """x @ weights.T in int32, times the scales: one for each row of either, or one in all."""
    return ops.int8_gemv(x, x_scales, weights, weight_scales, dtype)
