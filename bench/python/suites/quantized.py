"""A layer of seeded codes and scales, which ffk and its peers each lay out in their own way."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch

import ffk

from .case import Problem, Trial
from .layer import Layer, Matrices
from .rig import Rig, describe
from .schemes import Code, Scheme

if TYPE_CHECKING:
    from .humming_peer import Humming
    from .vllm_peers import Machete, Marlin

WIDTH_MULTIPLE = 128
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
FOUR_BIT_VALUES = {Code.INT4: range(-8, 8), Code.FP4: [*E2M1, *(-each for each in E2M1)]}
DEVIATIONS = {Code.INT4: 4.6, Code.FP4: 2.9, Code.FP8: 120}  # Of the seeded codes.


@dataclass(frozen=True)
class Matrix:
    """Any leading dimension counts experts."""

    scheme: Scheme
    codes: torch.Tensor  # A byte for each value.
    scales: torch.Tensor  # In f32, though bf16 and f16 hold them exactly too.

    @staticmethod
    def seeded(rig: Rig, scheme: Scheme, shape: tuple[int, ...], seed: int) -> "Matrix":
        """Scaled so that a product keeps the size of its input."""
        generator = torch.Generator(rig.device).manual_seed(seed)
        made: dict[str, Any] = {"device": rig.device, "generator": generator}
        if scheme.code is Code.FP8:
            values = torch.randn(shape, **made).mul_(DEVIATIONS[Code.FP8]).clamp_(-448, 448)
            codes = values.to(torch.float8_e4m3fn).view(torch.uint8)
        else:
            codes = torch.randint(16, shape, dtype=torch.uint8, **made)
        *experts, rows, cols = shape
        grid = (*experts, rows // scheme.block[0], cols // scheme.block[1])
        scales = (torch.rand(grid, **made) + 0.5) * cols**-0.5 / DEVIATIONS[scheme.code]
        if scheme.code is Code.FP4:
            scales = scales.log2().round().exp2()
        return Matrix(scheme, codes, scales.bfloat16().half().float())

    @property
    def nbytes(self) -> int:
        """As a checkpoint stores it."""
        code = self.scheme.code
        scale_bytes = {Code.INT4: 2, Code.FP4: 1, Code.FP8: 4}[code]
        return (
            self.codes.numel() // (1 if code is Code.FP8 else 2) + self.scales.numel() * scale_bytes
        )

    def experts(self) -> list["Matrix"]:
        return [Matrix(self.scheme, *each) for each in zip(self.codes, self.scales, strict=True)]

    def halves(self) -> list["Matrix"]:
        parts = zip(self.codes.chunk(2, dim=-2), self.scales.chunk(2, dim=-2), strict=True)
        return [Matrix(self.scheme, *each) for each in parts]

    def values(self) -> torch.Tensor:
        """In f32, exactly."""
        if self.scheme.code is Code.FP8:
            plain = self.codes.view(torch.float8_e4m3fn).float()
        else:
            plain = self.scales.new_tensor(FOUR_BIT_VALUES[self.scheme.code])[self.codes.int()]
        groups = plain.unflatten(-1, (-1, self.scheme.block[1]))
        return groups.mul_(self._row_scales()[..., None]).flatten(-2)

    def _row_scales(self) -> torch.Tensor:
        return self.scales.repeat_interleave(self.scheme.block[0], dim=-2)

    def words(self) -> torch.Tensor:
        """Each row's codes in int32, the first in the lowest bits."""
        if self.scheme.code is Code.FP8:
            return self.codes.view(torch.int32)
        return (self.codes[..., ::2] | self.codes[..., 1::2] << 4).view(torch.int32)

    def group_scales(self) -> torch.Tensor:
        """[rows, groups] in bf16 or, for FP4, as the bytes of their exponents."""
        if self.scheme.code is Code.FP4:
            return (self._row_scales().view(torch.int32) >> 23).to(torch.uint8)
        return self._row_scales().bfloat16()

    def ggml_blocks(self, block_values: int) -> torch.Tensor:
        """Rows of bytes. A block has its scale, and then its two halves in low and high nibbles."""
        scales = self.group_scales() if self.scheme.code is Code.FP4 else self.scales.half()
        scales = scales.repeat_interleave(self.scheme.block[1] // block_values, dim=-1)
        low, high = self.codes.unflatten(-1, (-1, block_values)).chunk(2, dim=-1)
        heads = scales.view(torch.uint8).unflatten(-1, (scales.shape[-1], -1))
        return torch.cat([heads, low | high << 4], dim=-1).flatten(-2)


class QuantizedLayer(Layer):
    def _seed(self, problem: Problem, experts: tuple[int, ...]) -> None:
        if not problem.scheme or any(size % WIDTH_MULTIPLE for size in problem.shape):
            raise ffk.Error(f"{problem.format} needs widths that are multiples of {WIDTH_MULTIPLE}")
        hidden, intermediate = problem.shape
        self.problem, self.scheme, self.dtype = problem, problem.scheme, torch.bfloat16
        self.gate_up = Matrix.seeded(self.rig, self.scheme, (*experts, 2 * intermediate, hidden), 1)
        self.down = Matrix.seeded(self.rig, self.scheme, (*experts, hidden, intermediate), 2)
        self.weights = Matrices.of(self.gate_up.values(), self.down.values())
        self.bytes = self.gate_up.nbytes + self.down.nbytes

    def _describe(self) -> list[ffk.Weights]:
        return [self._describe_matrix(each) for each in (*self.gate_up.halves(), self.down)]

    def _describe_matrix(self, matrix: Matrix) -> ffk.Weights:
        if self.scheme.code is Code.FP8:
            codes = matrix.codes.view(torch.float8_e4m3fn)
            return describe(codes, ffk.Weights, scales=describe(matrix.scales, ffk.Scales))
        blocks = matrix.ggml_blocks(self.rig.library.types()[self.scheme.ffk_type].block_values)
        rows, cols = matrix.codes.shape[-2:]
        weights = ffk.Weights(
            data=blocks.data_ptr(), type=self.scheme.ffk_type, rows=rows, cols=cols
        )
        weights.blocks = blocks  # They live as long as their description.
        return weights

    # The peers are imported late, since they may be missing.

    @cached_property
    def humming(self) -> "Humming":
        from .humming_peer import Humming

        return Humming(self)

    @cached_property
    def marlin(self) -> "Marlin":
        from .vllm_peers import Marlin

        return Marlin(self)

    @cached_property
    def machete(self) -> "Machete":
        from .vllm_peers import Machete

        return Machete(self)

    def dense_peers(self, copies: int, x: torch.Tensor) -> list[Trial]:
        trials = [
            Trial("humming", lambda: self.humming.dense(copies, x), needs_gpu=True),
            Trial("marlin", lambda: self.marlin.dense(copies, x), needs_gpu=True),
        ]
        if self.scheme.code is Code.INT4:
            trials.append(Trial("machete", lambda: self.machete.dense(copies, x), needs_gpu=True))
        return trials

    def routed_peers(
        self, copies: int, x: torch.Tensor, ids: torch.Tensor, shares: torch.Tensor
    ) -> list[Trial]:
        return [
            Trial("humming", lambda: self.humming.routed(copies, x, ids, shares), needs_gpu=True),
            Trial("marlin", lambda: self.marlin.routed(copies, x, ids, shares), needs_gpu=True),
        ]


def create_layer(rig: Rig, problem: Problem, experts: tuple[int, ...] = ()) -> Layer:
    return (QuantizedLayer if problem.scheme else Layer)(rig, problem, experts)
