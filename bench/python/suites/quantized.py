"""A layer of seeded codes and scales, which ffk and its peers each lay out in their own way."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch

import ffk

from .case import Problem, Trial
from .layer import Layer, Matrices
from .rig import TYPES, Rig, describe
from .schemes import WHOLE, Code, Scale, Scheme

if TYPE_CHECKING:
    from .eight_bit_peers import Cutlass, DeepGemm, Triton
    from .humming_peer import Humming
    from .vllm_peers import Machete, Marlin

WIDTH_MULTIPLE = 128
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
FOUR_BIT_VALUES = {Code.INT4: range(-8, 8), Code.FP4: [*E2M1, *(-each for each in E2M1)]}
BYTE_DTYPES = {Code.FP8: torch.float8_e4m3fn, Code.INT8: torch.int8}
DEVIATIONS = {Code.INT4: 4.6, Code.FP4: 2.9, Code.FP8: 120, Code.INT8: 36}  # Of the seeded codes.
GLOBAL_SCALE = 2.0**-12  # It brings the scales of every width into e4m3's normal range.
# As in `ffk bench`: the reference does not round activations, which costs about 5%.
ROUNDED_TOLERANCE = 1e-1


@dataclass(frozen=True)
class Matrix:
    """Any leading dimension counts experts."""

    scheme: Scheme
    codes: torch.Tensor  # A byte for each value.
    scales: torch.Tensor  # In f32 and with any global scale. The scheme's type holds them exactly.

    @staticmethod
    def seeded(rig: Rig, scheme: Scheme, shape: tuple[int, ...], seed: int) -> "Matrix":
        """Scaled so that a product keeps the size of its input."""
        generator = torch.Generator(rig.device).manual_seed(seed)
        made: dict[str, Any] = {"device": rig.device, "generator": generator}
        if dtype := BYTE_DTYPES.get(scheme.code):
            top = 448 if scheme.code is Code.FP8 else 127
            values = torch.randn(shape, **made).mul_(DEVIATIONS[scheme.code]).clamp_(-top, top)
            codes = values.to(dtype).view(torch.uint8)
        else:
            codes = torch.randint(16, shape, dtype=torch.uint8, **made)
        *experts, rows, cols = shape
        groups = 1 if scheme.block[1] == WHOLE else cols // scheme.block[1]
        scales = torch.rand(*experts, rows // scheme.block[0], groups, **made) + 0.5
        scales = scales * cols**-0.5 / DEVIATIONS[scheme.code]
        if scheme.scale is Scale.POWER:
            scales = scales.log2().round().exp2()
        elif scheme.scale is Scale.E4M3:
            scales = (scales / GLOBAL_SCALE).to(torch.float8_e4m3fn).float() * GLOBAL_SCALE
        return Matrix(scheme, codes, scales.bfloat16().float())

    @property
    def nbytes(self) -> int:
        """As a checkpoint stores it."""
        scale_bytes = {Scale.F32: 4, Scale.BF16: 2}.get(self.scheme.scale, 1)
        per_byte = 1 if self.scheme.code in BYTE_DTYPES else 2
        return self.codes.numel() // per_byte + self.scales.numel() * scale_bytes

    def experts(self) -> list["Matrix"]:
        return [Matrix(self.scheme, *each) for each in zip(self.codes, self.scales, strict=True)]

    def halves(self) -> list["Matrix"]:
        parts = zip(self.codes.chunk(2, dim=-2), self.scales.chunk(2, dim=-2), strict=True)
        return [Matrix(self.scheme, *each) for each in parts]

    def typed_codes(self) -> torch.Tensor:
        """Of 8 bits."""
        return self.codes.view(BYTE_DTYPES[self.scheme.code])

    def values(self) -> torch.Tensor:
        """In f32, exactly."""
        if self.scheme.code in BYTE_DTYPES:
            plain = self.typed_codes().float()
        else:
            plain = self.scales.new_tensor(FOUR_BIT_VALUES[self.scheme.code])[self.codes.int()]
        groups = plain.unflatten(-1, (self.scales.shape[-1], -1))
        return groups.mul_(self._row_scales()[..., None]).flatten(-2)

    def _row_scales(self) -> torch.Tensor:
        return self.scales.repeat_interleave(self.scheme.block[0], dim=-2)

    def words(self) -> torch.Tensor:
        """Each row's codes in int32, the first in the lowest bits."""
        if self.scheme.code in BYTE_DTYPES:
            return self.codes.view(torch.int32)
        return (self.codes[..., ::2] | self.codes[..., 1::2] << 4).view(torch.int32)

    def group_scales(self) -> torch.Tensor:
        """[rows, groups] in bf16, in e4m3, or as the bytes of their exponents."""
        if self.scheme.scale is Scale.POWER:
            return (self._row_scales().view(torch.int32) >> 23).to(torch.uint8)
        if self.scheme.scale is Scale.E4M3:
            return (self._row_scales() / GLOBAL_SCALE).to(torch.float8_e4m3fn)
        return self._row_scales().bfloat16()

    def global_scale(self) -> torch.Tensor:
        """[1], which goes with scales in e4m3."""
        return self.scales.new_full((*self.codes.shape[:-2], 1), GLOBAL_SCALE)

    def ggml_blocks(self) -> torch.Tensor:
        """Rows of bytes. A block has its scale, and then its two halves in low and high nibbles."""
        low, high = self.codes.unflatten(-1, (-1, self.scheme.block[1])).chunk(2, dim=-1)
        return torch.cat([self.group_scales()[..., None], low | high << 4], dim=-1).flatten(-2)


def describe_matrix(matrix: Matrix) -> ffk.Weights:
    scheme, (rows, cols) = matrix.scheme, matrix.codes.shape[-2:]
    data = matrix.ggml_blocks() if scheme.scale is Scale.POWER else matrix.words().contiguous()
    held, parts = [data], dict[str, Any]()
    if scheme.scale is not Scale.POWER:
        scales = matrix.scales if scheme.scale is Scale.F32 else matrix.group_scales()
        block = {"block_rows": scheme.block[0], "block_cols": scheme.block[1]}
        held.append(scales)
        parts["scales"] = describe(scales, ffk.Scales, **block)
    if scheme.scale is Scale.E4M3:
        held.append(matrix.global_scale().view(-1, 1))
        parts["global_scale"] = describe(held[-1], ffk.View)
    weights = ffk.Weights(data=data.data_ptr(), type=scheme.ffk_type, rows=rows, cols=cols, **parts)
    weights.held = held  # They live as long as their description.
    return weights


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

    def _describe(self) -> dict[str, Any]:
        sides = zip(("gate", "up", "down"), (*self.gate_up.halves(), self.down), strict=True)
        parts: dict[str, Any] = {name: describe_matrix(each) for name, each in sides}
        if self.scheme.rounds_activations:
            kind = TYPES[BYTE_DTYPES[self.scheme.code]]
            rule = ffk.Quantization(type=kind, group_size=max(self.scheme.block[1], 0))
            parts["options"] = ffk.OpOptions(quantize_input=rule, quantize_intermediate=rule)
        return parts

    def _wide_tolerance(self) -> float:
        return ROUNDED_TOLERANCE if self.scheme.rounds_activations else super()._wide_tolerance()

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

    @cached_property
    def cutlass(self) -> "Cutlass":
        from .eight_bit_peers import Cutlass

        return Cutlass(self)

    @cached_property
    def triton(self) -> "Triton":
        from .eight_bit_peers import Triton

        return Triton(self)

    @cached_property
    def deepgemm(self) -> "DeepGemm":
        from .eight_bit_peers import DeepGemm

        return DeepGemm(self)

    def _trials(self, names: list[str], method: str, *arguments: Any) -> list[Trial]:
        def trial(name: str) -> Trial:
            return Trial(
                name, lambda: getattr(getattr(self, name), method)(*arguments), needs_gpu=True
            )

        return [trial(name) for name in names]

    def _peers(self) -> list[str]:
        """Those that have both dense layers and experts."""
        if not self.scheme.rounds_activations:
            return ["humming", "marlin"]
        return ["triton", "deepgemm"] if self.scheme.code is Code.FP8 else ["triton"]

    def dense_peers(self, copies: int, x: torch.Tensor) -> list[Trial]:
        more = ["cutlass"] if self.scheme.rounds_activations else []
        more += ["machete"] if self.scheme.code is Code.INT4 else []
        return self._trials(self._peers() + more, "dense", copies, x)

    def routed_peers(
        self, copies: int, x: torch.Tensor, ids: torch.Tensor, shares: torch.Tensor
    ) -> list[Trial]:
        return self._trials(self._peers(), "routed", copies, x, ids, shares)


def create_layer(rig: Rig, problem: Problem, experts: tuple[int, ...] = ()) -> Layer:
    return (QuantizedLayer if problem.scheme else Layer)(rig, problem, experts)
