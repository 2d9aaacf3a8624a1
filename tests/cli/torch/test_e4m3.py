"""ffk_dequantize() against PyTorch's conversion, through ctypes. It needs torch alone."""

from ctypes import CDLL, POINTER, Structure, byref, c_bool, c_char_p, c_size_t, c_void_p, sizeof
from ctypes import c_int32 as i32
from ctypes import c_int64 as i64

import pytest
import torch

TYPES = {torch.float32: 1, torch.float16: 2, torch.bfloat16: 3, torch.float8_e4m3fn: 4}
DEVICES = {"auto": 0, "cpu": 1, "cuda": 2}


def fields(kind, names):
    return [(name, kind) for name in names.split()]


class Sized(Structure):
    _fields_ = fields(c_size_t, "struct_size")

    def __init__(self, **values):
        super().__init__(struct_size=sizeof(self), **values)


class ContextDesc(Sized):
    _fields_ = (
        fields(i32, "device ordinal")
        + fields(c_void_p, "allocator")
        + fields(i32, "threads shared_memory_limit")
        + fields(c_bool, "no_dependent_launch no_cublaslt")
        + fields(c_void_p, "parallel_for parallel_for_user")
        + fields(i32, "isa_limit")
    )


class Scales(Sized):
    _fields_ = (
        fields(c_void_p, "data")
        + fields(i32, "type")
        + fields(i64, "rows cols block_rows block_cols row_stride col_stride row_offset col_offset")
    )


class View(Sized):
    _fields_ = (
        fields(c_void_p, "data")
        + fields(i32, "memory type")
        + fields(i64, "rows cols row_stride")
        + fields(POINTER(Scales), "scales")
    )


class Weights(View):
    _fields_ = fields(c_void_p, "bias") + fields(c_bool, "transposed")


class Library:
    def __init__(self, build, device):
        self.library = CDLL(str(build / "libffk.so"))
        self.library.ffk_last_error.restype = c_char_p
        self.library.ffk_buffer_data.restype = c_void_p
        kind, _, ordinal = device.partition(":")
        self.context, self.stream, self.buffers = c_void_p(), c_void_p(), []
        desc = ContextDesc(device=DEVICES[kind], ordinal=int(ordinal or 0))
        self.call("context_create", byref(desc), byref(self.context))
        self.call("stream_create", self.context, byref(self.stream))

    def call(self, name, *arguments):
        assert getattr(self.library, f"ffk_{name}")(*arguments) == 0, self.library.ffk_last_error()

    def copy(self, destination, source, size):
        self.call("copy", self.stream, c_void_p(destination), c_void_p(source), c_size_t(size))
        self.call("stream_synchronize", self.stream)

    def upload(self, tensor, struct):
        self.buffers.append(c_void_p())
        self.call(
            "buffer_create", self.context, 0, c_size_t(tensor.nbytes), byref(self.buffers[-1])
        )
        data = self.library.ffk_buffer_data(self.buffers[-1])
        self.copy(data, tensor.data_ptr(), tensor.nbytes)
        return struct(data=data, type=TYPES[tensor.dtype], rows=len(tensor), cols=tensor.shape[1])

    def dequantize(self, codes, scales, dtype):
        y = torch.zeros(codes.shape, dtype=dtype)
        weights, view = self.upload(codes, Weights), self.upload(y, View)
        weights.scales = POINTER(Scales)(self.upload(scales, Scales))
        self.call("dequantize", self.stream, byref(weights), byref(view))
        self.copy(y.data_ptr(), view.data, y.nbytes)
        return y

    def close(self):
        for buffer in self.buffers:
            self.library.ffk_buffer_destroy(buffer)
        self.library.ffk_stream_destroy(self.stream)
        self.library.ffk_context_destroy(self.context)


@pytest.fixture(scope="module")
def library(build, device):
    opened = Library(build, device)
    yield opened
    opened.close()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("cols", [256, 259], ids=["aligned", "ragged"])
def test_every_code_matches_bit_for_bit(library, dtype, cols):
    # The last three reach f16's subnormals, f16's overflow and f32's subnormals.
    factors = torch.tensor([1.0, -0.7310586, 3.1e-4, 1.3e-6, 517.3, 1.1e-38])
    rows = 128 * len(factors)
    codes = ((torch.arange(cols) + torch.arange(rows)[:, None]) % 256).to(torch.uint8)
    codes = codes.view(torch.float8_e4m3fn)
    scales = factors[:, None].repeat(1, -(-cols // 128))
    wanted = (codes.float() * factors.repeat_interleave(128)[:, None]).to(dtype)

    got = library.dequantize(codes, scales, dtype)

    assert torch.equal(got.isnan(), wanted.isnan())
    numbers = ~wanted.isnan()
    assert torch.equal(got[numbers].view(torch.uint8), wanted[numbers].view(torch.uint8))
