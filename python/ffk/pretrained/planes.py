"""Turns weights as libffk_checkpoint describes them into a Matrix of plain rows on a device."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from ..binding import Layout, Type, View, Weights, ZeroPoints
from ..matrix import Matrix
from ..registration import BLOCKS, TYPE_NAMES

_DTYPES = {
    Type.F32: torch.float32,
    Type.F16: torch.float16,
    Type.BF16: torch.bfloat16,
    Type.E4M3: torch.float8_e4m3fn,
    Type.UE8M0: torch.uint8,
    Type.I32: torch.int32,
}
_ZEROS_GPTQ_V1, _ZEROS_AWQ = 2, 3
_AWQ_FIELDS = [0, 4, 1, 5, 2, 6, 3, 7]  # That hold outputs 0 to 7 of a word.


def _copy(address: int, shape: tuple[int, int], strides: tuple[int, int], like: Tensor) -> Tensor:
    """From the mapped file, to the type and the device of `like`."""
    count = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (count * like.element_size())).from_address(address)
    mapped = torch.frombuffer(memory, dtype=like.dtype).as_strided(shape, strides)
    return mapped.to(like.device, copy=True).contiguous()


def _address(plane: Any, expert: int, stride_bytes: int) -> int:
    if plane.expert_data:
        return ctypes.cast(plane.expert_data, ctypes.POINTER(ctypes.c_void_p))[expert]
    return plane.data + expert * stride_bytes


def split_nibbles(data: Tensor) -> Tensor:
    """A byte for each half of a byte, the low one first."""
    return torch.stack([data & 15, data >> 4], dim=-1).flatten(-2)


def merge_nibbles(codes: Tensor) -> Tensor:
    return (codes[:, ::2] | codes[:, 1::2] << 4).contiguous()


def _in_awq_order(codes: Tensor) -> Tensor:
    return codes.unflatten(-1, (-1, 8))[..., _AWQ_FIELDS].flatten(-2)


def _codes(weights: Weights, expert: int, device: torch.device) -> Tensor:
    """Rows of bytes."""
    values, size = BLOCKS[weights.type]
    rows, cols, stride = weights.rows, weights.cols, weights.row_stride // values * size
    address = _address(weights, expert, weights.expert_stride // values * size)
    data = torch.empty(0, dtype=torch.uint8, device=device)
    if weights.layout == Layout.AWQ:
        by_input = _copy(address, (cols, rows // 2), (stride, 1), data)
        return merge_nibbles(_in_awq_order(split_nibbles(by_input)).T)
    if weights.layout == Layout.GPTQ:  # A word already holds its inputs as a row would.
        words = _copy(address, (rows, cols // values // 4), (1, stride // 4), data.int())
        return words.flatten().view(torch.uint8).view(rows, -1)
    return _copy(address, (rows, cols // values * size), (stride, 1), data)


def _zero_points(weights: Weights, expert: int, device: torch.device) -> Tensor:
    """Files hold those of consecutive rows in a word."""
    zeros: ZeroPoints = weights.zero_points.contents
    grid, nibbles = weights.scales.contents, weights.type == Type.U4
    shape = (grid.cols, -(-grid.rows // (8 if nibbles else 4)))
    like = torch.empty(0, dtype=torch.int32, device=device)
    address = _address(zeros, expert, 4 * zeros.expert_stride)
    words = _copy(address, shape, (zeros.col_stride, zeros.row_stride), like)
    if zeros.form == _ZEROS_GPTQ_V1:
        words += 0x11111111 if nibbles else 0x01010101
    points = words.flatten().view(torch.uint8).view(grid.cols, -1)
    points = split_nibbles(points) if nibbles else points
    points = _in_awq_order(points) if zeros.form == _ZEROS_AWQ else points
    return points[:, : grid.rows].T.contiguous()


def _vector(view: View, expert: int, device: torch.device) -> Tensor:
    like = torch.empty(0, dtype=_DTYPES[view.type], device=device)
    address = view.data + expert * (view.row_stride or view.cols) * like.element_size()
    return _copy(address, (1, view.cols), (view.cols, 1), like)[0]


def read_matrix(weights: Weights, device: torch.device, expert: int = 0) -> Matrix:
    parts: dict[str, Any] = {"global_scale_divides": weights.global_scale_divides}
    if weights.scales:
        grid = weights.scales.contents
        like = torch.empty(0, dtype=_DTYPES[grid.type], device=device)
        address = _address(grid, expert, grid.expert_stride * like.element_size())
        shape, strides = (grid.rows, grid.cols), (grid.row_stride, grid.col_stride)
        parts["scales"] = _copy(address, shape, strides, like)
        parts["block"] = (grid.block_rows, grid.block_cols)
        if grid.row_offset:  # An up that follows its gate within a block gets a scale for each row.
            rows = (torch.arange(weights.rows, device=device) + grid.row_offset) // grid.block_rows
            parts["scales"], parts["block"] = parts["scales"][rows], (1, grid.block_cols)
    if weights.zero_points:
        parts["zero_points"] = _zero_points(weights, expert, device)
    for name in ("global_scale", "group_index", "bias"):
        if view := getattr(weights, name):
            parts[name] = _vector(view.contents, expert, device)
    return Matrix(_codes(weights, expert, device), TYPE_NAMES[weights.type], **parts)
