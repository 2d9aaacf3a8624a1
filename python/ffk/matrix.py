"""Weights with their scales, as the operators take them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .binding import Error
from .registration import PARTS, TYPE_NAMES, matrix_shape, ops

WHOLE = -1
_DIVIDES = 1 << len(PARTS)
BIAS = 1 << PARTS.index("bias")
_TYPES = {name: number for number, name in TYPE_NAMES.items()}

# A matrix's tensor, and its shares of an operator's `extras` and `formats`.
Operands = tuple[Tensor, list[Tensor], list[int]]


@dataclass(frozen=True, eq=False)
class Matrix:
    """[outputs, inputs], or [experts, outputs, inputs]. Every tensor then has that first dimension.

    A weight is (code - zero point) * scale * global scale. ffk.h has the details.
    """

    data: Tensor
    type: str | None = None  # Such as "u4" or "q4_k", for rows of bytes. Default: the tensor's.
    scales: Tensor | None = None  # One for each block. uint8 stands for ue8m0.
    block: tuple[int, int] = (1, WHOLE)  # The rows and columns that share a scale; -1 is all.
    zero_points: Tensor | None = None  # uint8, with the shape of the scales.
    global_scale: Tensor | None = None  # float32 [1].
    global_scale_divides: bool = False
    group_index: Tensor | None = None  # int32 [inputs]: the column of the scales for each input.
    bias: Tensor | None = None  # [outputs]
    packed_shape: tuple[int, int] | None = None  # Set by pack().

    def tensors(self) -> dict[str, Tensor]:
        found = {name: getattr(self, name) for name in ("data", *PARTS)}
        return {name: tensor for name, tensor in found.items() if tensor is not None}

    def operands(self) -> Operands:
        if self.type is not None and self.type not in _TYPES:
            raise Error(f"'{self.type}' is no type of ffk's: use one of {', '.join(_TYPES)}")
        extras, parts = [], _DIVIDES if self.global_scale_divides else 0
        for bit, name in enumerate(PARTS):
            if (tensor := getattr(self, name)) is not None:
                is_exponent = tensor.dtype == torch.float8_e8m0fnu  # Unknown to the stable ABI.
                extras.append(tensor.view(torch.uint8) if is_exponent else tensor)
                parts |= 1 << bit
        kind = _TYPES[self.type] if self.type else 0
        return self.data, extras, [kind, parts, *self.block, *(self.packed_shape or (0, 0))]

    @property
    def shape(self) -> tuple[int, int]:
        """Outputs and inputs."""
        return matrix_shape(self.data, self.operands()[2])

    @property
    def experts(self) -> int:
        """0 for a single matrix."""
        return len(self.data) if self.data.dim() == (2 if self.packed_shape else 3) else 0

    @property
    def type_name(self) -> str:
        by_dtype = {torch.float8_e4m3fn: "e4m3", torch.int8: "i8", torch.uint8: "u8"}
        return self.type or by_dtype.get(self.data.dtype, str(self.data.dtype))

    def map(self, function: Callable[[Tensor], Tensor]) -> "Matrix":
        return replace(self, **{name: function(each) for name, each in self.tensors().items()})

    def expert(self, index: int) -> "Matrix":
        return self.map(lambda tensor: tensor[index])

    @staticmethod
    def stack(experts: Sequence["Matrix"]) -> "Matrix":
        tensors = [each.tensors() for each in experts]
        stacks = {name: torch.stack([each[name] for each in tensors]) for name in tensors[0]}
        return replace(experts[0], **stacks)

    def can_pack(self) -> bool:
        """Only a GPU has a packed layout, and only for the formats that its fast kernels take."""
        return not self.packed_shape and ops.can_pack(*self.operands())

    def pack(self) -> "Matrix":
        """Rearranged for the tensor cores, without loss. The layout is no file format."""
        self._check_scale_range()
        parts = {"data": ops.pack(*self.operands())}
        for name in ("scales", "zero_points") if self._scales_move() else ():
            if (grid := getattr(self, name)) is not None:
                parts[name] = grid.new_empty((*grid.shape, 0))  # All that is left is its shape.
        return replace(self, type=self.type_name, packed_shape=self.shape, **parts)

    def _check_scale_range(self) -> None:
        """ffk_pack() only queues work, so it cannot refuse what the packed kernels turn to NaN."""
        if self.scales is None or self.scales.dtype != torch.bfloat16:
            return
        if self.type_name in ("u4", "u8") and not torch.compiler.is_compiling():
            sizes = self.scales.abs().nan_to_num_(0, 0)
            if (sizes >= 2**24).any():
                raise Error(
                    f"a scale is {sizes.max().item():g}; on a GPU, bf16 scales of u4 and u8 must "
                    "be below 2^24"
                )

    def _scales_move(self) -> bool:
        """Into the packed data, by the rule under "Packing" in ffk.h."""
        if self.scales is None:
            return False
        exponents = self.scales.dtype in (torch.uint8, torch.float8_e8m0fnu)
        is_mxfp8 = self.type_name == "e4m3" and exponents and tuple(self.block) == (1, 32)
        return is_mxfp8 or self.type_name in ("u4", "u8", "e2m1")

    def unpack(self) -> "Matrix":
        """As rows of bytes."""
        if not self.packed_shape:
            return self
        parts = {"data": ops.unpack(*self.operands())}
        if self.scales is not None and self._scales_move():
            scales, zeros = ops.unpack_scales(*self.operands())
            parts["scales"] = scales.view(self.scales.dtype)
            if self.zero_points is not None:
                parts["zero_points"] = zeros
        return replace(self, packed_shape=None, **parts)

    def to(self, device: torch.device | str) -> "Matrix":
        """On that device, and packed if that is possible."""
        if self.packed_shape and torch.empty(0, device=device).device == self.data.device:
            return self
        moved = self.unpack().map(lambda tensor: tensor.to(device))
        return moved.pack() if moved.data.is_cuda and moved.can_pack() else moved


def plain_operands(weight: Tensor, bias: Tensor | None) -> Operands:
    if bias is None:
        return weight, [], [0, 0, 0, 0, 0, 0]
    return weight, [bias], [0, BIAS, 0, 0, 0, 0]


def join(
    matrices: Sequence[Operands],
) -> tuple[list[Tensor | None], list[Tensor] | None, list[int] | None]:
    """The tensors, `extras` and `formats` of a call. Lists take time to pass, so plain weights
    get none."""
    tensors: list[Tensor | None] = []
    extras: list[Tensor] = []
    formats: list[int] = []
    for data, own_extras, own_format in matrices:
        tensors.append(data)
        extras += own_extras
        formats += own_format
    return tensors, extras or None, formats if any(formats) else None
