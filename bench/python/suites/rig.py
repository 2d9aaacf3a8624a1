"""One device, shared by ffk and PyTorch, and the data that is made on it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch

import ffk

T = TypeVar("T")

FORMATS = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
TYPES = {
    torch.float32: ffk.Type.F32,
    torch.float16: ffk.Type.F16,
    torch.bfloat16: ffk.Type.BF16,
    torch.float8_e4m3fn: ffk.Type.E4M3,
    torch.int8: ffk.Type.I8,
    torch.int32: ffk.Type.I32,
}
MOST_COPIES = 256
ASSUMED_CACHE_BYTES = 64 << 20
CHECKED_ROWS_ON_A_CPU = 8


def describe(tensor: torch.Tensor, struct: Callable[..., T], **more: Any) -> T:
    """A View, Weights or Scales of the last two dimensions. A third one counts experts."""
    if tensor.dim() == 3:
        more["expert_stride"] = tensor.stride(0)
    rows, cols = tensor.shape[-2:]
    return struct(data=tensor.data_ptr(), type=TYPES[tensor.dtype], rows=rows, cols=cols, **more)


class Copies(Generic[T]):
    """Things to rotate through, made when they are first needed."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: list[T] = []

    def take(self, count: int) -> list[T]:
        while len(self._made) < count:
            self._made.append(self._make())
        return self._made[:count]


class Rig:
    def __init__(self, context: ffk.Context, tune: bool) -> None:
        self.context, self.library, self.tune = context, context.library, tune
        self.device = torch.device(context.device)
        self.gpu = self.device.type == "cuda"
        self.name = context.info.name.decode()
        self.cold_bytes = 8 * (context.info.cache_bytes or ASSUMED_CACHE_BYTES)
        self._ops: list[ffk.Handle] = []
        if self.gpu:
            if not torch.cuda.is_available():
                raise ffk.Error(f"PyTorch {torch.__version__} finds no GPU; try --device cpu")
            # With everything on one stream, no step has to wait for another's.
            torch.cuda.set_device(self.device)
            self.stream = torch.cuda.Stream()
            torch.cuda.set_stream(self.stream)
            self.library.stream_set_native(context.stream, self.stream.cuda_stream)
        else:
            torch.set_num_threads(context.info.processors)

    def random(self, shape: tuple[int, ...], dtype: torch.dtype, seed: int) -> torch.Tensor:
        generator = torch.Generator(self.device).manual_seed(seed)
        return torch.randn(shape, dtype=dtype, device=self.device, generator=generator)

    def cold_copies(self, read_bytes: int, held_bytes: int) -> int:
        """How many copies keep the cache cold, if a call reads that much of each."""
        copies = min(math.ceil(self.cold_bytes / read_bytes), MOST_COPIES)
        # Each implementation holds its own, so one set gets only a share of the memory.
        share = self.context.info.memory_bytes // 8
        return max(1, min(copies, share // held_bytes)) if share else copies

    def checked_rows(self, rows: int) -> torch.Tensor:
        """All on a GPU. A CPU would spend minutes on the reference, so it gets an even spread."""
        if self.gpu or rows <= CHECKED_ROWS_ON_A_CPU:
            return torch.arange(rows, device=self.device)
        return torch.arange(CHECKED_ROWS_ON_A_CPU) * (rows - 1) // (CHECKED_ROWS_ON_A_CPU - 1)

    def create_op(self, kind: str, desc: ffk.Sized) -> ffk.Handle:
        """It lasts until the scope ends."""
        self._ops.append(self.library.create(kind, self.context.stream, desc))
        return self._ops[-1]

    @contextmanager
    def scope(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.library.stream_synchronize(self.context.stream)
            while self._ops:
                self.library.op_destroy(self._ops.pop())
            if self.gpu:
                torch.cuda.empty_cache()  # ffk cannot allocate from what PyTorch holds on to.
