"""As much of libffk as ffk_dequantize() needs, through ctypes."""

from ctypes import CDLL, POINTER, Structure, byref, c_bool, c_char_p, c_size_t, c_void_p, sizeof
from ctypes import c_int32 as i32
from ctypes import c_int64 as i64

import torch

TYPES = {torch.float32: 1, torch.float16: 2, torch.bfloat16: 3, torch.float8_e4m3fn: 4}
BLOCK_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "MXFP4"]
FIRST_BLOCK_TYPE = 8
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

    def upload(self, tensor, struct, **described):
        self.buffers.append(c_void_p())
        self.call(
            "buffer_create", self.context, 0, c_size_t(tensor.nbytes), byref(self.buffers[-1])
        )
        data = self.library.ffk_buffer_data(self.buffers[-1])
        self.copy(data, tensor.data_ptr(), tensor.nbytes)
        plain = {"type": TYPES.get(tensor.dtype), "rows": len(tensor), "cols": tensor.shape[1]}
        return struct(data=data, **plain | described)

    def decode(self, weights, dtype):
        y = torch.zeros(weights.rows, weights.cols, dtype=dtype)
        view = self.upload(y, View)
        self.call("dequantize", self.stream, byref(weights), byref(view))
        self.copy(y.data_ptr(), view.data, y.nbytes)
        return y

    def dequantize(self, codes, scales, dtype):
        weights = self.upload(codes, Weights)
        weights.scales = POINTER(Scales)(self.upload(scales, Scales))
        return self.decode(weights, dtype)

    def dequantize_blocks(self, data, name, cols, dtype):
        """`data` holds the bytes of each row."""
        kind = FIRST_BLOCK_TYPE + BLOCK_TYPES.index(name)
        return self.decode(self.upload(data, Weights, type=kind, cols=cols), dtype)

    def close(self):
        for buffer in self.buffers:
            self.library.ffk_buffer_destroy(buffer)
        self.library.ffk_stream_destroy(self.stream)
        self.library.ffk_context_destroy(self.context)


def same_bits(got, wanted):
    """Any NaN equals any NaN."""
    numbers = ~wanted.isnan()
    return torch.equal(got.isnan(), wanted.isnan()) and torch.equal(
        got[numbers].view(torch.uint8), wanted[numbers].view(torch.uint8)
    )
