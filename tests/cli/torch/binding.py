"""ffk_dequantize() on PyTorch's tensors, through the ctypes binding of the package."""

import os
import sys
from pathlib import Path

import torch

sys.path += [str(Path(__file__).resolve().parents[3] / each) for each in ("python", "bench/python")]
import ffk
from ffk.checkpoint_binding import CheckpointLibrary
from suites.rig import TYPES

BUILD = Path(os.environ.get("FFK_BUILD_DIR", Path(__file__).resolve().parents[3] / "build"))
BLOCK_TYPES = {
    info.name.decode().upper(): number
    for number, info in ffk.Library(BUILD / "libffk.so").types().items()
    if info.is_block
}


class Library:
    def __init__(self, build, device):
        self.library = ffk.Library(build / "libffk.so")
        self.context, self.buffers = ffk.Context(self.library, device), []

    def copy(self, destination, source, size):
        self.library.copy(self.context.stream, destination, source, size)
        self.library.stream_synchronize(self.context.stream)

    def upload(self, tensor, struct, **described):
        buffer = self.library.create(
            "buffer", self.context.handle, ffk.Memory.DEVICE, tensor.nbytes
        )
        self.buffers.append(buffer)
        data = self.library.buffer_data(buffer)
        self.copy(data, tensor.data_ptr(), tensor.nbytes)
        plain = {"type": TYPES.get(tensor.dtype), "rows": len(tensor), "cols": tensor.shape[1]}
        return struct(data=data, **plain | described)

    def decode(self, weights, dtype):
        y = torch.zeros(weights.rows, weights.cols, dtype=dtype)
        view = self.upload(y, ffk.View)
        self.library.dequantize(self.context.stream, weights, view)
        self.copy(y.data_ptr(), view.data, y.nbytes)
        return y

    def dequantize(self, codes, scales, dtype):
        weights = self.upload(codes, ffk.Weights, scales=self.upload(scales, ffk.Scales))
        return self.decode(weights, dtype)

    def dequantize_blocks(self, data, name, cols, dtype):
        """`data` holds the bytes of each row."""
        return self.decode(self.upload(data, ffk.Weights, type=BLOCK_TYPES[name], cols=cols), dtype)

    def close(self):
        for buffer in self.buffers:
            self.library.buffer_destroy(buffer)
        self.context.close()


def stored_matrix(build, folder, name, dtype):
    """A checkpoint's matrix, decoded on the CPU."""
    library, reader = Library(build, "cpu"), CheckpointLibrary(build / "libffk_checkpoint.so")
    checkpoint, weights, scales = ffk.Handle(), ffk.Weights(), ffk.Scales()
    reader.checkpoint_open(bytes(folder), checkpoint)
    reader.checkpoint_get_weights(checkpoint, name.encode(), weights, scales)
    decoded = library.decode(weights, dtype)
    reader.checkpoint_close(checkpoint)
    library.close()
    return decoded


def same_bits(got, wanted):
    """Any NaN equals any NaN."""
    numbers = ~wanted.isnan()
    return torch.equal(got.isnan(), wanted.isnan()) and torch.equal(
        got[numbers].view(torch.uint8), wanted[numbers].view(torch.uint8)
    )
