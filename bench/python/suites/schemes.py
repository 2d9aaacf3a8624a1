"""The quantised formats that ffk and its GPU peers share. This needs no PyTorch."""

from dataclasses import dataclass
from enum import Enum

import ffk


class Code(Enum):
    INT4 = "uint4"  # 8 stands for 0.
    FP4 = "float4e2m1"  # Its scales are powers of two.
    FP8 = "float8e4m3"


@dataclass(frozen=True)
class Scheme:
    code: Code
    block: tuple[int, int]  # The rows and columns that share a scale.
    ffk_type: int  # That holds the same values.


def schemes(library: ffk.Library) -> dict[str, Scheme]:
    """By the names of `ffk bench`. Activations stay in bf16."""
    found = {"fp8": Scheme(Code.FP8, (128, 128), ffk.Type.E4M3)}
    for number, info in library.types().items():
        one_scale = info.is_block and info.group_values == info.block_values and not info.has_offset
        if not (one_scale and info.code_bits == 4):
            continue
        if info.code == ffk.Code.INTEGER:
            found.setdefault("int4_g128", Scheme(Code.INT4, (1, 128), number))
        elif info.code == ffk.Code.FLOAT:
            found[info.name.decode()] = Scheme(Code.FP4, (1, info.group_values), number)
    return found
