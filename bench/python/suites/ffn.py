"""A dense layer on the device."""

from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch.nn.functional import linear

from .case import Case, Defaults, Problem, Suite, Trial, Work
from .layer import TORCH, eager, reference
from .quantized import QuantizedLayer, create_layer
from .rig import Rig

if TYPE_CHECKING:
    from .ort import Sessions


class Ffn(Suite):
    on_gpu = Defaults(
        shapes=((2048, 768), (7168, 2048), (2560, 10240), (4096, 14336)),
        tokens=(1, 4, 16, 64, 256, 512, 4096),
    )
    # ONNX Runtime has no bf16 products on a CPU.
    on_cpu = Defaults(shapes=((2048, 768),), tokens=(1, 8, 64), formats=("bf16", "f32"))
    takes_schemes = True

    def __init__(self, rig: Rig, problem: Problem) -> None:
        self.rig, self.layer = rig, create_layer(rig, problem)
        self.copies = rig.cold_copies(self.layer.bytes, self.layer.bytes)

    @cached_property
    def sessions(self) -> "Sessions":
        from .ort import Sessions

        return Sessions(self.layer)

    def eager_work(self, x: torch.Tensor) -> Work:
        weights = self.layer.torch_copies.take(self.copies)
        return Work(lambda copy: eager(x, weights[copy]), TORCH)

    def fused_work(self, x: torch.Tensor) -> Work:
        from .fused import VERSION, silu_mul

        weights = self.layer.torch_copies.take(self.copies)
        return Work(
            lambda copy: linear(silu_mul(linear(x, weights[copy].gate_up)), weights[copy].down),
            f"{TORCH}, {VERSION}",
        )

    def case(self, tokens: int, kind: str) -> Case:
        layer, checked = self.layer, self.rig.checked_rows(tokens)
        x = layer.input(tokens)
        trials = [Trial("ffk", lambda: layer.ffk_work(self.copies, x))]
        if isinstance(layer, QuantizedLayer):
            trials += layer.dense_peers(self.copies, x)
        else:
            trials += [
                Trial("torch", lambda: self.eager_work(x)),
                Trial("torch+triton", lambda: self.fused_work(x), needs_gpu=True),
                Trial("onnxruntime", lambda: self.sessions.work(self.copies, x)),
            ]
        expected = reference(x[checked], layer.weights.gate_up, layer.weights.down)
        return Case(
            trials, self.copies, layer.bytes, checked, expected, layer.tolerance, {"op": "ffn"}
        )
