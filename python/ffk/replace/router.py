"""The router beside a block's experts, as ffk.linear() and ffk.route()."""

import copy
import inspect
from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from ..functional import SCORINGS, choose
from ..matrix import join, plain_operands
from ..registration import ops
from .plan import (
    PROOF_TOKENS,
    Mismatch,
    Plan,
    is_plain,
    require_close,
    require_usable,
    seeded,
    tensors_of,
)

_PROBE_TOKENS = 64  # Enough for two ways of choosing experts to part.
_LOGITS, _WEIGHTS, _IDS = range(3)


def _setting(module: nn.Module, *names: str) -> Any:
    return next((getattr(module, name) for name in names if getattr(module, name, None)), None)


def _parts(results: Any) -> tuple[int, ...]:
    """Which of the logits, the weights and the ids each of a router's results is."""
    if isinstance(results, tuple) and len(results) == 3 and all(map(torch.is_tensor, results)):
        floats = [place for place, each in enumerate(results) if each.is_floating_point()]
        if len(floats) == 2:
            floats.sort(key=lambda place: -results[place].shape[-1])
            return tuple(floats.index(place) if place in floats else _IDS for place in range(3))
    raise Mismatch("it does not return logits, weights and ids")


def _spread(ids: Tensor, weights: Tensor, experts: int) -> Tensor:
    """Routers list a token's experts in different orders."""
    return weights.new_zeros(len(ids), experts).scatter(1, ids, weights)


class RouterPlan(Plan):
    def __init__(self, module: nn.Module, max_tokens: int | None) -> None:
        super().__init__(module)
        tensors = tensors_of(module)
        others = [name for name in tensors if name not in ("weight", "bias")]
        if "weight" not in module._parameters or len(others) > 1:
            raise Mismatch("it is more than a matrix and its biases")
        for name, tensor in tensors.items():
            if name != "weight" and tensor.numel() != len(module.weight):
                raise Mismatch(f"it also has {name}")
            require_usable(name, tensor)
        self._sway = tuple(others[0].split(".")) if others else ()
        self._inputs = module.weight.shape[1]
        # Some blocks hold the bias that sways the choice, and pass it in.
        _x, *more = inspect.signature(module.forward).parameters
        self.arguments = 2 if more and more[0].endswith("bias") else 1
        self._probe(module)

    def _probe(self, module: nn.Module) -> None:
        """In f32, where no two experts tie, and on seeded tensors, since a bias may be zero."""
        stand_in = copy.deepcopy(module).to("cpu", torch.float32)
        for name, tensor in tensors_of(stand_in).items():
            tensor.copy_(seeded(*tensor.shape) * (self._inputs**-0.5 if name == "weight" else 0.02))
        x, *more = self._inputs_like(stand_in.weight, _PROBE_TOKENS)
        results = stand_in.forward(x, *more)
        self._order = _parts(results)
        results = self._sorted(results)
        self._find_rule(stand_in, self._sway_of(stand_in, more), *results)
        try:
            ids = self._sorted(stand_in.forward(x[None], *more))[_IDS]
            self._flattens = torch.equal(ids, results[_IDS])
        except (RuntimeError, IndexError):
            self._flattens = False
        # None stands for the type of x.
        narrow = self._sorted(stand_in.bfloat16().forward(x[:1].bfloat16(), *more))
        self._dtypes = tuple(each.dtype if each.dtype == torch.float32 else None for each in narrow)

    def _inputs_like(self, weight: Tensor, tokens: int) -> list[Tensor]:
        sway = 0.02 * seeded(len(weight)).to(weight.device)
        return [seeded(tokens, self._inputs).to(weight), sway][: self.arguments]

    def _sorted(self, results: Any) -> list[Tensor]:
        return [results[self._order.index(part)] for part in (_LOGITS, _WEIGHTS, _IDS)]

    def _find_rule(
        self, module: nn.Module, sway: Tensor | None, logits: Tensor, weights: Tensor, ids: Tensor
    ) -> None:
        experts = logits.shape[-1]
        scale = float(_setting(module, "routed_scaling_factor") or 1)
        groups, kept = _setting(module, "num_group", "n_group"), _setting(module, "topk_group")
        groupings = [(0, 0), *([(groups, kept)] if groups and kept and kept < groups else [])]
        wanted = _spread(ids, weights, experts)
        sways = [None] if sway is None else [sway, None]
        for bias, grouping, scoring, renormalize in product(
            sways, groupings, SCORINGS, (True, False)
        ):
            rule = (ids.shape[-1], SCORINGS[scoring], renormalize, scale, *grouping)
            chosen, shares = ops.route(logits, *rule, bias)
            if torch.allclose(_spread(chosen, shares, experts), wanted, rtol=1e-4, atol=1e-7):
                self._rule, self._scoring, self._swayed = rule, scoring, bias is not None
                return
        raise Mismatch("it chooses or weighs experts in none of ffk's ways")

    def _sway_of(self, module: nn.Module, given: Sequence[Tensor]) -> Tensor | None:
        if given:
            return given[0]
        return reduce(getattr, self._sway, module) if self._sway else None

    def __str__(self) -> str:
        return f"router, top {self._rule[0]} by {self._scoring}"

    def sample_weight(self, module: nn.Module) -> Tensor:
        return module.weight

    def most_values(self, weight: Tensor) -> None:
        return None

    def run(self, module: nn.Module, x: Tensor, *more: Tensor) -> tuple[Tensor, ...] | None:
        weight = module._parameters.get("weight")
        if not is_plain(weight) or weight.stride(1) != 1:
            return None
        if x.dim() != 2:
            if not self._flattens:
                return None
            x = x.reshape(-1, self._inputs)
        _tensors, extras, formats = join([plain_operands(weight, module._parameters.get("bias"))])
        linear, route = choose(ops.linear, ops.linear_no_grad), choose(ops.route, ops.route_no_grad)
        logits = linear(x, weight, None, 0, 0.0, 0.0, extras, formats, True, self._dtypes[_LOGITS])
        dtype = self._dtypes[_WEIGHTS] or x.dtype
        sway = self._sway_of(module, more) if self._swayed else None
        ids, weights = route(logits, *self._rule, sway, dtype)
        results = (logits, weights, ids)
        return tuple([results[part] for part in self._order])

    def prove(self, module: nn.Module) -> None:
        """Logits of 16 bits often tie, so the choice itself is proved by the probe."""
        x, *more = self._inputs_like(module.weight, PROOF_TOKENS)
        if (got := self.run(module, x, *more)) is None:
            raise Mismatch("its weight is not contiguous")
        ours, its_own = self._sorted(got), self._sorted(module.forward(x, *more))
        tolerance = None if x.dtype == torch.float32 else 3e-2
        require_close(ours[_LOGITS], its_own[_LOGITS], tolerance)
        if not self._swayed:
            require_close(ours[_WEIGHTS].sort()[0], its_own[_WEIGHTS].sort()[0], tolerance)
