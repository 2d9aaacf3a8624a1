"""A checkpoint's quantised matrices. libffk_checkpoint knows the formats, and refuses the rest."""

import os
from collections.abc import Iterator
from ctypes import POINTER
from pathlib import Path
from typing import NamedTuple

import torch

from ..binding import Handle, Scales, Weights
from ..checkpoint_binding import (
    PART_ROUTED_EXPERTS,
    CheckpointInfo,
    CheckpointLibrary,
    LayerDesc,
    LayerInfo,
    LoadOptions,
    Tensor,
)
from ..matrix import Matrix
from .planes import read_matrix

_CODES = (b"I32", b"I8", b"U8", b"F8_")
_PACKED_NAMES = {".qweight": ".weight", ".weight_packed": ".weight", "_blocks": ""}


class Codes(NamedTuple):
    """A tensor that holds a quantised matrix, or a stack of them."""

    name: str
    plain_name: str  # That it would have in a float model.
    size: int
    file: Path


def plain_name(name: str) -> str:
    for ending, plain in _PACKED_NAMES.items():
        if name.endswith(ending):
            return name.removesuffix(ending) + plain
    return name


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self._library, self._handle = CheckpointLibrary(), Handle()
        self._library.checkpoint_open(os.fsencode(path), self._handle)

    def close(self) -> None:
        self._library.checkpoint_close(self._handle)

    def codes(self) -> Iterator[Codes]:
        info, tensor = CheckpointInfo(), Tensor()
        self._library.checkpoint_get_info(self._handle, info)
        for index in range(info.tensors):
            self._library.checkpoint_get_tensor(self._handle, index, tensor)
            name = tensor.name.decode()
            plain = plain_name(name)
            if tensor.dtype.startswith(_CODES) and plain.endswith((".weight", "_proj")):
                yield Codes(name, plain, tensor.bytes, Path(os.fsdecode(tensor.file)))

    def matrix(self, name: str, device: torch.device) -> Matrix:
        weights, scales = Weights(), Scales()
        self._library.checkpoint_get_weights(self._handle, name.encode(), weights, scales)
        return read_matrix(weights, device)

    def experts_tensor(self, layer: int, activation: int) -> str:
        """The name of a tensor that experts() would read."""
        info, options = LayerInfo(), LoadOptions(part=PART_ROUTED_EXPERTS, activation=activation)
        self._library.checkpoint_get_layer_info(self._handle, layer, options, info)
        return info.down_name.decode()

    def experts(self, layer: int, activation: int, device: torch.device) -> list[Matrix]:
        """The stacks of the gate, if there is one, of up and of down."""
        desc = POINTER(LayerDesc)()
        options = LoadOptions(part=PART_ROUTED_EXPERTS, activation=activation)
        self._library.checkpoint_get_layer_desc(self._handle, layer, options, desc)
        try:
            moe = desc.contents.moe.contents

            def stack(weights: Weights) -> Matrix:
                return Matrix.stack([read_matrix(weights, device, e) for e in range(moe.experts)])

            return [stack(each.contents) for each in (moe.gate, moe.up, moe.down) if each]
        finally:
            self._library.checkpoint_release_layer_desc(desc)
