"""Times a Triton kernel that turns block-scaled FP8 into bf16: the peer of `ffk bench dequant`.

It follows the same method (cold weights, the median of graph replays, a checked answer) and prints
CSV with the same leading columns. It needs PyTorch, Triton and a GPU with FP8.
"""

import argparse
import csv
import math
import statistics
import sys
from collections.abc import Callable

import torch
import triton
import triton.language as tl

BLOCK = 128
REPLAYS = 11
LEAST_CALLS = 32
# Rows for each program and its warps. The fastest is reported, so that the peer is a tuned one.
CONFIGS = [(128, 4), (128, 8), (32, 4), (16, 4)]
COLUMNS = "suite op format hidden intermediate experts tokens impl device mode"
COLUMNS += " median_us floor_us error variant"


@triton.jit
def dequantize(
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
    tl.store(y + row * cols + col, values.to(tl.bfloat16), mask=inside)


def median_us(call: Callable[[int], None], copies: int) -> float:
    call(0)  # Compiles the kernel outside the capture.
    torch.cuda.synchronize()
    calls = copies * math.ceil(LEAST_CALLS / copies)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for index in range(calls):
            call(index % copies)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    times = [events[i].elapsed_time(events[i + 1]) for i in range(REPLAYS)]
    return statistics.median(times) * 1e3 / calls


def measure(rows: int, cols: int, tile_rows: int, warps: int) -> tuple[float, float]:
    """Returns the time per call and the largest relative error of a row."""
    cache_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    copies = min(math.ceil(8 * cache_bytes / (rows * cols)), 1024)
    first = (torch.randn(rows, cols, device="cuda") * 100).clamp(-448, 448).to(torch.float8_e4m3fn)
    codes = [first.clone() for _ in range(copies)]
    scales = torch.rand(triton.cdiv(rows, BLOCK), triton.cdiv(cols, BLOCK), device="cuda") + 0.5
    outputs = [torch.full_like(first, math.nan, dtype=torch.bfloat16) for _ in range(copies)]
    launch = dequantize[(triton.cdiv(cols, BLOCK), triton.cdiv(rows, tile_rows))]

    def call(copy: int) -> None:
        launch(codes[copy], scales, outputs[copy], rows, cols, tile_rows, BLOCK, num_warps=warps)

    time = median_us(call, copies)
    spread_out = scales.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)[:rows, :cols]
    expected = (first.float() * spread_out).bfloat16().float()
    errors = (outputs[-1].float() - expected).norm(dim=1) / expected.norm(dim=1)
    return time, errors.max().item()


def parse_shapes(text: str) -> list[tuple[int, int]]:
    shapes = []
    for shape in text.split(","):
        rows, _, cols = shape.partition("x")
        if not (rows.isdecimal() and cols.isdecimal() and int(rows) > 0 and int(cols) > 0):
            raise argparse.ArgumentTypeError(f"'{shape}' is not a shape such as 2048x7168")
        shapes.append((int(rows), int(cols)))
    return shapes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shapes", type=parse_shapes, default="2048x7168,18432x7168", help="outputs x inputs"
    )
    shapes = parser.parse_args().shapes
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    torch.manual_seed(0)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(COLUMNS.split())
    exact = True
    for rows, cols in shapes:
        (time, error), config = min((measure(rows, cols, *each), each) for each in CONFIGS)
        case = ["dequant", "dequantize", "fp8", cols, rows, 1, 0, "triton", "cuda:0", "chained"]
        writer.writerow(
            [*case, f"{time:.3f}", "", f"{error:.3g}", "{} rows {} warps".format(*config)]
        )
        sys.stdout.flush()
        exact &= error == 0
    return 0 if exact else 1


if __name__ == "__main__":
    sys.exit(main())
