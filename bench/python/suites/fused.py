"""The Triton kernels that the peers use. Import this late, since Triton may be missing."""

import torch
import triton
import triton.language as tl

VERSION = f"triton {triton.__version__}"
ACTIVATION_COLS = 1024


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
