"""Finds out which of ffk's activations a module computes, by asking it.

Names in configs mislead, and a comparison in 16 bits on ordinary inputs would show neither a clamp
nor the form of a GELU. So the module's own code is run in float64, from tiny to huge values.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..functional import ACTIVATIONS, linear
from .plan import Mismatch

WIDTH = 32
_HUGE = 2.0**14
_SMALL = 2.0**-4  # Below any limit.
_SIZES = (_SMALL, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.75, 3.5, 5, 8, 12, 40, 200, 2000, _HUGE)
_VALUES = [sign * size for size in _SIZES for sign in (1, -1)]
_UNCLAMPED = ("silu", "gelu_tanh", "gelu_erf", "relu", "relu_squared", "identity")
_TOLERANCE = 1e-5  # The two forms of GELU differ by thirty times as much.

# From [rows, 2 * WIDTH], the gate's values and then up's, to [rows, WIDTH].
Function = Callable[[Tensor], Tensor]


class Found(NamedTuple):
    name: str
    alpha: float = 0.0
    limit: float = 0.0

    def __str__(self) -> str:
        return f"{self.name} to {self.limit:g}" if self.limit else self.name

    def arguments(self) -> tuple[int, float, float]:
        return ACTIVATIONS[self.name], self.alpha, self.limit


def selectors(dtype: torch.dtype) -> tuple[Tensor, ...]:
    """The matrices that pick the gate's and up's values from a Function's input."""
    return torch.eye(2 * WIDTH, dtype=dtype, device="cpu").chunk(2)


def _inputs(gates: list[float], ups: list[float]) -> Tensor:
    rows = [gates + [up] * WIDTH for up in ups]
    return torch.tensor(rows, dtype=torch.float64, device="cpu")


def _clamped(function: Function) -> list[Found]:
    """Both are linear in up as far as their limit, with a slope of g * sigmoid(alpha * g)."""
    zero, near, far = function(_inputs([_SMALL] * WIDTH, [0, _SMALL, _HUGE]))[:, 0].tolist()
    slope = (near - zero) / _SMALL
    if not 0 < slope < _SMALL:
        return []
    # Rounded, so that every layer of a model gets the same numbers.
    limit = float(f"{(far - zero) / slope:.7g}")
    alpha = float(f"{-math.log(_SMALL / slope - 1) / _SMALL:.7g}")
    if not (limit > 0 and alpha > 0):
        return []
    limit = limit if limit < _HUGE / 2 else math.inf
    return [Found("silu_clamped", 0.0, limit), Found("swiglu_clamped", alpha, limit)]


def find_activation(function: Function, gated: bool) -> Found:
    """Without a gate, the function applies to the first half of its input."""
    x = _inputs(_VALUES, _VALUES if gated else [0])
    wanted = function(x.clone())
    if not isinstance(wanted, Tensor) or wanted.shape != (len(x), WIDTH):
        raise Mismatch("it does not return one tensor of its last layer's shape")
    gates, ups = x.abs().add(1).chunk(2, dim=1)
    # Far out on the flat side the allowance must not grow, or it would hide a clamp.
    allowed = _TOLERANCE * (wanted.abs() + gates.clamp(max=4) * ups)
    first, second = selectors(torch.float32)
    matrices = (second, first) if gated else (first, None)
    for each in [*map(Found, _UNCLAMPED), *(_clamped(function) if gated else [])]:
        got = linear(x.float(), *matrices, activation=each.name, alpha=each.alpha, limit=each.limit)
        if ((got - wanted).abs() <= allowed).all():
            return each
    raise Mismatch("what it computes between its layers is none of ffk's activations")
