"""A gated FFN or a stack of them: seeded weights, the reference, and ffk's operations."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch.nn.functional import linear, silu

import ffk

from .case import Problem, Work
from .rig import FORMATS, Copies, Rig, describe

TORCH = f"torch {torch.__version__}"


class Matrices(NamedTuple):
    """Gate and up are the halves of one matrix. Any leading dimension counts experts."""

    gate_up: torch.Tensor
    gate: torch.Tensor
    up: torch.Tensor
    down: torch.Tensor

    @staticmethod
    def of(gate_up: torch.Tensor, down: torch.Tensor) -> "Matrices":
        gate, up = gate_up.chunk(2, dim=-2)
        return Matrices(gate_up, gate, up, down)


def eager(x: torch.Tensor, weights: Matrices) -> torch.Tensor:
    """The layer as a model's source code spells it."""
    return linear(silu(linear(x, weights.gate)) * linear(x, weights.up), weights.down)


def reference(x: torch.Tensor, gate_up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    return eager(x.double(), Matrices.of(gate_up.double(), down.double()))


class Layer:
    def __init__(self, rig: Rig, problem: Problem, experts: tuple[int, ...] = ()) -> None:
        self.rig, self.hidden = rig, problem.shape[0]
        self._seed(problem, experts)
        gate_up, down = self.weights.gate_up, self.weights.down
        self.torch_copies = Copies(lambda: Matrices.of(gate_up.clone(), down.clone()))

        parts = self._describe()
        if experts:
            moe = ffk.MoeDesc(experts=experts[0], top_k=problem.top_k, **parts)
            self._ops = Copies(lambda: rig.create_op("moe", moe))
        else:
            self._ops = Copies(lambda: rig.create_op("ffn", ffk.FfnDesc(**parts)))

        # As in `ffk bench`. Short rows cancel by chance, which a relative error magnifies.
        self.tolerance = self._wide_tolerance() * (1 if min(problem.shape) >= 768 else 3)

    def _wide_tolerance(self) -> float:
        return 1e-5 if self.dtype == torch.float32 else 1e-2

    def _seed(self, problem: Problem, experts: tuple[int, ...]) -> None:
        """Sets the activations' `dtype`, the `weights` and their `bytes`."""
        (hidden, intermediate), rig = problem.shape, self.rig
        self.dtype = FORMATS[problem.format]
        # Scaled so that each product keeps the size of its input.
        gate_up = rig.random((*experts, 2 * intermediate, hidden), self.dtype, 1).mul_(hidden**-0.5)
        down = rig.random((*experts, hidden, intermediate), self.dtype, 2).mul_(intermediate**-0.5)
        self.weights = Matrices.of(gate_up, down)
        self.bytes = gate_up.nbytes + down.nbytes

    def _describe(self) -> dict[str, Any]:
        """The fields of ffk_ffn_desc."""
        names = ("gate", "up", "down")
        return {name: describe(getattr(self.weights, name), ffk.Weights) for name in names}

    def input(self, tokens: int) -> torch.Tensor:
        return self.rig.random((tokens, self.hidden), self.dtype, 3)

    def ffk_work(
        self,
        copies: int,
        x: torch.Tensor,
        y: torch.Tensor | None = None,
        memory: ffk.Memory = ffk.Memory.DEVICE,
        routing: Mapping[str, torch.Tensor] | None = None,
    ) -> Work:
        """`memory` is where x and y are, and `routing` holds more views of ffk_args."""
        library, stream = self.rig.library, self.rig.context.stream
        output = torch.full_like(x, math.nan) if y is None else y
        args = ffk.Args(
            x=describe(x, ffk.View, memory=memory),
            y=describe(output, ffk.View, memory=memory),
            **{name: describe(tensor, ffk.View) for name, tensor in (routing or {}).items()},
        )
        ops = self._ops.take(copies)
        for op in ops:
            library.op_prepare(op, stream, len(x))
        if self.rig.tune:
            library.op_tune(ops[0], stream, args, None)
        plan = ffk.PlanInfo()
        library.op_explain(ops[0], args, plan)
        run, wait = library.run, library.stream_synchronize
        must_wait = memory == ffk.Memory.PINNED

        def call(copy: int) -> torch.Tensor:
            run(ops[copy], stream, args)
            if must_wait:
                wait(stream)
            return output

        return Work(call, plan.kernels.decode() + (" (tuned)" if plan.tuned else ""))
