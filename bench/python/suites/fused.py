"""The Triton kernels that the peers use. Import this late, since Triton may be missing."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

VERSION = f"triton {triton.__version__}"
ACTIVATION_COLS = 1024
SUM_COLS = 512
MOST_IDS_AT_ONCE = 4096


@triton.jit
def silu_mul_kernel(
    gate_up: tl.tensor, y: tl.tensor, width: tl.constexpr, tile_cols: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    col = tl.program_id(1) * tile_cols + tl.arange(0, tile_cols)
    inside = col < width
    gate = tl.load(gate_up + 2 * row * width + col, mask=inside).to(tl.float32)
    up = tl.load(gate_up + (2 * row + 1) * width + col, mask=inside).to(tl.float32)
    tl.store(y + row * width + col, (gate * tl.sigmoid(gate) * up).to(y.dtype.element_ty), inside)


def silu_mul(gate_up: torch.Tensor) -> torch.Tensor:
    """Each row of the dense `gate_up` holds a token's gate and then its up."""
    rows, width = len(gate_up), gate_up.shape[1] // 2
    y = gate_up.new_empty(rows, width)
    silu_mul_kernel[(rows, triton.cdiv(width, ACTIVATION_COLS))](gate_up, y, width, ACTIVATION_COLS)
    return y


@triton.jit
def sort_kernel(
    ids: tl.tensor,
    order: tl.tensor,
    tile_experts: tl.tensor,
    padded_count: tl.tensor,
    count: tl.constexpr,
    tile: tl.constexpr,
    bins: tl.constexpr,
    chunk: tl.constexpr,
) -> None:
    """Each program places one expert's slots. All count every id, which saves a second launch."""
    expert, lane, every_bin = tl.program_id(0), tl.arange(0, chunk), tl.arange(0, bins)
    loads = tl.zeros((bins,), tl.int32)
    for first in range(0, count, chunk):
        loads += tl.histogram(tl.load(ids + first + lane, first + lane < count, bins - 1), bins)
    padded = (loads + tile - 1) // tile * tile
    start = tl.sum(tl.where(every_bin < expert, padded, 0))
    end = start + tl.sum(tl.where(every_bin == expert, padded, 0))
    filled = start
    for first in range(0, count, chunk):
        mine = tl.load(ids + first + lane, first + lane < count, bins - 1) == expert
        tl.store(order + filled + tl.cumsum(mine.to(tl.int32), 0) - 1, first + lane, mine)
        filled += tl.sum(mine.to(tl.int32))
    for first in range(0, tile, chunk):
        tl.store(order + filled + first + lane, count, filled + first + lane < end)
    for first in range(0, (count + tile - 1) // tile, chunk):
        index = start // tile + first + lane
        tl.store(tile_experts + index, expert, index < end // tile)
    tl.store(padded_count, end, expert == tl.num_programs(0) - 1)


class Sorted(NamedTuple):
    """What an indexed GEMM reads, under vLLM's names."""

    sorted_ids: torch.Tensor  # Slots by expert, padded to whole tiles with the number of slots.
    expert_ids: torch.Tensor  # Of each tile.
    num_tokens_padded: torch.Tensor  # How many of sorted_ids are set.


def sort_by_expert(ids: torch.Tensor, experts: int, tile: int) -> Sorted:
    """`ids` is dense int32."""
    count = ids.numel()
    tiles = count // tile + min(count, experts)
    result = Sorted(ids.new_empty(tiles * tile), ids.new_empty(tiles), ids.new_empty(1))
    bins = max(32, triton.next_power_of_2(experts + 1))  # The last takes what lies past the ids.
    chunk = min(max(128, triton.next_power_of_2(count)), MOST_IDS_AT_ONCE)
    sort_kernel[(experts,)](ids, *result, count, tile, bins, chunk, num_warps=max(4, chunk // 256))
    return result


@triton.jit
def combine_kernel(
    rows: tl.tensor,
    shares: tl.tensor,
    y: tl.tensor,
    width: tl.constexpr,
    slots: tl.constexpr,
    tile_cols: tl.constexpr,
) -> None:
    token = tl.program_id(0).to(tl.int64)
    col = tl.program_id(1) * tile_cols + tl.arange(0, tile_cols)
    total = tl.zeros((tile_cols,), tl.float32)
    for slot in tl.static_range(slots):
        row = tl.load(rows + (token * slots + slot) * width + col, mask=col < width)
        total += row.to(tl.float32) * tl.load(shares + token * slots + slot)
    tl.store(y + token * width + col, total.to(y.dtype.element_ty), col < width)


def combine(rows: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """Each token's weighted sum. The dense `rows` has a row for each of the dense `shares`."""
    (tokens, slots), width = shares.shape, rows.shape[1]
    y = rows.new_empty(tokens, width)
    combine_kernel[(tokens, triton.cdiv(width, SUM_COLS))](rows, shares, y, width, slots, SUM_COLS)
    return y


@triton.jit
def dequantize_kernel(
    codes: tl.tensor,
    scales: tl.tensor,
    y: tl.tensor,
    rows: tl.constexpr,
    cols: tl.constexpr,
    tile_rows: tl.constexpr,
    block: tl.constexpr,
) -> None:
    first_row = tl.program_id(1).to(tl.int64) * tile_rows
    row = first_row + tl.arange(0, tile_rows)[:, None]
    col = tl.program_id(0) * block + tl.arange(0, block)[None, :]
    inside = (row < rows) & (col < cols)
    scale = tl.load(scales + first_row // block * tl.num_programs(0) + tl.program_id(0))
    values = tl.load(codes + row * cols + col, mask=inside).to(tl.float32) * scale
    tl.store(y + row * cols + col, values.to(y.dtype.element_ty), mask=inside)


def dequantize(
    codes: torch.Tensor, scales: torch.Tensor, y: torch.Tensor, block: int, tile: tuple[int, int]
) -> torch.Tensor:
    """`tile` is the rows of each program, which must divide `block`, and its warps."""
    (rows, cols), (tile_rows, warps) = codes.shape, tile
    launch = dequantize_kernel[(triton.cdiv(cols, block), triton.cdiv(rows, tile_rows))]
    launch(codes, scales, y, rows, cols, tile_rows, block, num_warps=warps)
    return y
