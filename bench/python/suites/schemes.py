"""The quantised formats that ffk and its GPU peers share. This needs no PyTorch."""

from dataclasses import dataclass
from enum import Enum

import ffk

WHOLE = -1


class Code(Enum):
    INT4 = "uint4"  # 8 stands for 0.
    FP4 = "float4e2m1"
    FP8 = "float8e4m3"
    INT8 = "int8"


class Scale(Enum):
    """The type in which a checkpoint stores scales."""

    F32 = ffk.Type.F32
    BF16 = ffk.Type.BF16
    E4M3 = ffk.Type.E4M3  # Beside one f32 for the whole matrix.
    POWER = ffk.Type.UE8M0


@dataclass(frozen=True)
class Scheme:
    code: Code
    block: tuple[int, int]  # The rows and columns that share a scale.
    scale: Scale
    ffk_type: int  # That holds the same values.
    rounds_activations: bool = False  # To the type of the codes, in groups as wide as a block.


def schemes(library: ffk.Library) -> dict[str, Scheme]:
    """By the names of `ffk bench`."""
    found = {
        "fp8": Scheme(Code.FP8, (128, 128), Scale.F32, ffk.Type.E4M3),
        "fp8_a8": Scheme(Code.FP8, (128, 128), Scale.F32, ffk.Type.E4M3, True),
        "w8a8": Scheme(Code.INT8, (1, WHOLE), Scale.F32, ffk.Type.I8, True),
        "int4_g128": Scheme(Code.INT4, (1, 128), Scale.BF16, ffk.Type.U4),
        "nvfp4": Scheme(Code.FP4, (1, 16), Scale.E4M3, ffk.Type.E2M1),
    }
    for number, info in library.types().items():
        one_scale = info.is_block and info.group_values == info.block_values and not info.has_offset
        if one_scale and info.code_bits == 4 and info.code == ffk.Code.FLOAT:
            found[info.name.decode()] = Scheme(
                Code.FP4, (1, info.group_values), Scale.POWER, number
            )
    return found
