"""FP8 with a scale for each block of 128 x 128, to bf16. Shapes are outputs x inputs."""

import math
from functools import partial

import torch

import ffk

from .case import Case, Defaults, Problem, Suite, Trial, Work
from .layer import TORCH
from .rig import Rig, describe

BLOCK = 128
# Rows for each Triton program, and its warps. ffk is held to the fastest.
TILES = [(128, 4), (128, 8), (32, 4), (16, 4)]


class Dequant(Suite):
    on_gpu = Defaults(shapes=((2048, 7168), (18432, 7168)), tokens=(0,), formats=("fp8",))
    on_cpu = Defaults(shapes=on_gpu.shapes[:1], tokens=(0,), formats=("fp8",))
    takes_batches = False

    def __init__(self, rig: Rig, problem: Problem) -> None:
        self.rig, self.shape = rig, problem.shape
        grid = tuple(math.ceil(size / BLOCK) for size in self.shape)
        self.scales = rig.random(grid, torch.float32, 1).abs() + 0.5
        values = rig.random(self.shape, torch.float32, 2).mul_(100).clamp_(-448, 448)
        first = values.to(torch.float8_e4m3fn)
        copies = rig.cold_copies(first.nbytes, 2 * first.nbytes)
        self.codes = [first.clone() for _ in range(copies)]

    def outputs(self) -> list[torch.Tensor]:
        return [torch.empty_like(codes, dtype=torch.bfloat16) for codes in self.codes]

    def ffk_work(self) -> Work:
        outputs, scales = self.outputs(), describe(self.scales, ffk.Scales)
        weights = [describe(codes, ffk.Weights, scales=scales) for codes in self.codes]
        views = [describe(output, ffk.View) for output in outputs]

        def call(copy: int) -> torch.Tensor:
            self.rig.library.dequantize(self.rig.context.stream, weights[copy], views[copy])
            return outputs[copy]

        return Work(call)

    def triton_work(self, tile: tuple[int, int]) -> Work:
        from .fused import VERSION, dequantize

        outputs = self.outputs()
        return Work(
            lambda copy: dequantize(self.codes[copy], self.scales, outputs[copy], BLOCK, tile),
            VERSION,
        )

    def eager_work(self) -> Work:
        if any(size % BLOCK for size in self.shape):
            raise ValueError(f"broadcasting the scales needs whole blocks of {BLOCK} x {BLOCK}")
        blocks = [codes.view(len(self.scales), BLOCK, -1, BLOCK) for codes in self.codes]
        scales = self.scales[:, None, :, None]
        return Work(lambda copy: (blocks[copy].float() * scales).bfloat16().view(self.shape), TORCH)

    def case(self, tokens: int, kind: str) -> Case:
        rows, cols = self.shape
        checked = self.rig.checked_rows(rows)
        scales = self.scales[checked // BLOCK].repeat_interleave(BLOCK, dim=1)[:, :cols]
        trials = [Trial("ffk", self.ffk_work), Trial("torch", self.eager_work)]
        for tile in TILES:
            variant = "{} rows {} warps".format(*tile)
            trials.append(Trial("triton", partial(self.triton_work, tile), variant, needs_gpu=True))
        return Case(
            trials,
            len(self.codes),
            self.codes[0].nbytes + self.scales.nbytes,
            checked,
            (self.codes[0].float()[checked] * scales).bfloat16().double(),
            tolerance=0,
            columns={"op": "dequantize", "hidden": cols, "intermediate": rows, "output": "bf16"},
        )
