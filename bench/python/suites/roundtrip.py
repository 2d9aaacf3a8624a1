"""One expert, from an x in host memory to a y there, by the wall clock."""

import math

import torch

import ffk

from .case import Case, Defaults, Problem, Suite, Trial, Work
from .layer import TORCH, Layer, eager, reference
from .rig import Rig


class Roundtrip(Suite):
    on_gpu = Defaults(
        shapes=((2048, 768),),
        tokens=(1, 4, 8, 16, 32, 64, 128, 256, 512),
        kinds=("pageable", "pinned"),
    )
    on_cpu = Defaults(shapes=on_gpu.shapes, tokens=on_gpu.tokens, kinds=("pageable",))

    def __init__(self, rig: Rig, problem: Problem) -> None:
        self.rig, self.layer = rig, Layer(rig, problem)
        self.copies = rig.cold_copies(self.layer.bytes, self.layer.bytes)

    def eager_work(self, x: torch.Tensor, y: torch.Tensor) -> Work:
        rig, weights = self.rig, self.layer.torch_copies.take(self.copies)
        if not rig.gpu:
            return Work(lambda copy: eager(x, weights[copy]), TORCH)

        def call(copy: int) -> torch.Tensor:
            # The copy back is the only wait.
            return y.copy_(eager(x.to(rig.device, non_blocking=True), weights[copy]))

        return Work(call, TORCH)

    def case(self, tokens: int, kind: str) -> Case:
        layer, checked = self.layer, self.rig.checked_rows(tokens)
        values, pinned = layer.input(tokens), kind == "pinned"
        x, ffk_y, torch_y = (
            torch.full(values.shape, math.nan, dtype=values.dtype, pin_memory=pinned)
            for _ in range(3)
        )
        x.copy_(values)
        memory = ffk.Memory.PINNED if pinned else ffk.Memory.HOST
        trials = [
            Trial("ffk", lambda: layer.ffk_work(self.copies, x, ffk_y, memory)),
            Trial("torch", lambda: self.eager_work(x, torch_y)),
        ]
        return Case(
            trials,
            self.copies,
            layer.bytes,
            checked,
            reference(values[checked], layer.weights.gate_up, layer.weights.down),
            layer.tolerance,
            {"op": "ffn", "mode": "host", "memory": kind},
            wall_clock=True,
        )
