"""libffk through ctypes: the part of ffk.h that this package and the benchmarks use.

Names are the header's without the prefix, and the header is the manual. It needs no PyTorch.
"""

from ctypes import (
    CDLL,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_float,
    c_int32,
    c_int64,
    c_size_t,
    c_void_p,
    pointer,
    sizeof,
)
from enum import IntEnum
from pathlib import Path
from typing import Any, ClassVar

_PACKAGE = Path(__file__).resolve().parent
# An installed package holds its libraries. In a checkout they are where `make` leaves them.
LIBRARIES = _PACKAGE / "lib" if (_PACKAGE / "lib").is_dir() else _PACKAGE.parents[1] / "build"
DEFAULT_LIBRARY = LIBRARIES / "libffk.so.1"


class Error(Exception):
    """The library could not be loaded, or a call failed."""


class Type(IntEnum):
    """All but the block formats. Library.types() lists those too."""

    NONE = 0
    F32 = 1
    F16 = 2
    BF16 = 3
    E4M3 = 4
    I8 = 5
    UE8M0 = 6
    I32 = 7
    I64 = 17
    U4 = 23
    U8 = 24
    E2M1 = 25


class Code(IntEnum):
    FLOAT = 0
    INTEGER = 1
    TABLE = 2


class Memory(IntEnum):
    DEVICE = 0
    HOST = 1
    PINNED = 2


class Device(IntEnum):
    AUTO = 0
    CPU = 1
    CUDA = 2


class Layout(IntEnum):
    ROWS = 0
    PACKED = 1
    GPTQ = 2
    AWQ = 3


class Activation(IntEnum):
    DEFAULT = 0
    IDENTITY = 1
    SILU = 2
    GELU_TANH = 3
    GELU_ERF = 4
    RELU = 5
    RELU_SQUARED = 6
    SWIGLU_CLAMPED = 7
    SILU_CLAMPED = 8


class Scoring(IntEnum):
    SOFTMAX = 0
    SIGMOID = 1
    SQRT_SOFTPLUS = 2


def fields(*runs: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in runs for name in names.split()]


class Sized(Structure):
    """Sets its own size. A struct given for a pointer field is pointed to, and kept alive."""

    _fields_ = fields((c_size_t, "struct_size"))

    def __init__(self, **values: Any) -> None:
        super().__init__(struct_size=sizeof(self))
        for name, value in values.items():
            if not hasattr(type(self), name):
                raise TypeError(f"{type(self).__name__} has no field '{name}'")
            setattr(self, name, pointer(value) if isinstance(value, Sized) else value)


class TypeInfo(Sized):
    _fields_ = fields(
        (c_char_p, "name"),
        (c_int32, "block_values block_bytes alignment"),
        (c_bool, "is_float is_weight needs_scales"),
        (c_char_p, "safetensors_name"),
        (c_int32, "gguf_id code code_bits group_values"),
        (c_bool, "is_block has_offset"),
    )


class Scales(Sized):
    _fields_ = fields(
        (c_void_p, "data"),
        (c_int32, "type"),
        (c_int64, "rows cols block_rows block_cols row_stride col_stride row_offset col_offset"),
        (c_int64, "expert_stride"),
        (c_void_p, "expert_data"),
    )


class View(Sized):
    _fields_ = fields(
        (c_void_p, "data"),
        (c_int32, "memory type"),
        (c_int64, "rows cols row_stride"),
        (POINTER(Scales), "scales"),
    )


class ZeroPoints(Sized):
    _fields_ = fields(
        (c_void_p, "data"),
        (c_int32, "form"),
        (c_int64, "row_stride col_stride expert_stride"),
        (c_void_p, "expert_data"),
        (c_int64, "row_offset"),
    )


class Weights(Sized):
    _fields_ = fields(
        (c_void_p, "data"),
        (c_int32, "memory type"),
        (c_int64, "rows cols row_stride"),
        (POINTER(Scales), "scales"),
        (POINTER(View), "bias"),
        (c_bool, "transposed"),
        (c_int64, "expert_stride"),
        (c_void_p, "expert_data"),
        (c_int32, "layout"),
        (POINTER(ZeroPoints), "zero_points"),
        (POINTER(View), "global_scale"),
        (c_bool, "global_scale_divides"),
        (POINTER(View), "group_index"),
    )


class ContextDesc(Sized):
    _fields_ = fields(
        (c_int32, "device ordinal"),
        (c_void_p, "allocator"),
        (c_int32, "threads shared_memory_limit"),
        (c_bool, "no_dependent_launch no_cublaslt"),
        (c_void_p, "parallel_for parallel_for_user"),
        (c_int32, "isa_limit"),
    )


class ContextInfo(Sized):
    _fields_ = fields(
        (c_int32, "device ordinal"),
        (c_char_p, "name features"),
        (c_int32, "processors compute_capability driver_version runtime_version"),
        (c_int64, "memory_bytes cache_bytes"),
        (c_char_p, "fallback_reason"),
    )


class Quantization(Sized):
    _fields_ = fields(
        (c_int32, "type"),
        (c_float, "static_scale"),
        (c_int64, "group_size"),
        (POINTER(View), "smoothing"),
    )


class OpOptions(Sized):
    _fields_ = fields(
        (c_int32, "storage copy_type activation"),
        (c_float, "alpha limit"),
        (c_void_p, "norm"),
        (POINTER(Quantization), "quantize_input quantize_intermediate"),
        (c_bool, "batch_invariant"),
    )


class FfnDesc(Sized):
    _fields_ = fields((POINTER(Weights), "gate up down"), (POINTER(OpOptions), "options"))


class MoeDesc(Sized):
    _fields_ = fields(
        (c_int32, "experts top_k"),
        (POINTER(Weights), "gate up down"),
        (POINTER(OpOptions), "options"),
        (POINTER(Weights), "router"),
        (c_void_p, "routing"),
        (POINTER(FfnDesc), "shared"),
        (POINTER(Weights), "shared_gate"),
        (c_int32, "first_expert"),
    )


class Args(Sized):
    _fields_ = fields(
        (POINTER(View), "x y residual"),
        (c_void_p, "workspace"),
        (c_size_t, "workspace_bytes"),
        (c_int32, "plan"),
        (POINTER(View), "expert_ids expert_weights expert_map expert_counts"),
    )


class PlanInfo(Sized):
    _fields_ = fields(
        (c_int32, "plan_count steps"),
        (c_int64, "chunk_tokens"),
        (c_size_t, "workspace_bytes"),
        (c_char * 512, "kernels"),
        (c_bool, "tuned"),
    )


class Status(c_int32):
    """Marks the functions whose result is checked."""


Handle = c_void_p
NewHandle = POINTER(Handle)

# The result, and then the parameters.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "last_error": (c_char_p,),
    "type_describe": (POINTER(TypeInfo), c_int32),
    "context_create": (Status, POINTER(ContextDesc), NewHandle),
    "context_destroy": (None, Handle),
    "context_get_info": (Status, Handle, POINTER(ContextInfo)),
    "stream_create": (Status, Handle, NewHandle),
    "stream_destroy": (None, Handle),
    "stream_set_native": (Status, Handle, c_void_p),
    "stream_synchronize": (Status, Handle),
    "buffer_create": (Status, Handle, c_int32, c_size_t, NewHandle),
    "buffer_destroy": (None, Handle),
    "buffer_data": (c_void_p, Handle),
    "copy": (Status, Handle, c_void_p, c_void_p, c_size_t),
    "ffn_create": (Status, Handle, POINTER(FfnDesc), NewHandle),
    "moe_create": (Status, Handle, POINTER(MoeDesc), NewHandle),
    "op_destroy": (None, Handle),
    "op_prepare": (Status, Handle, Handle, c_int64),
    "op_explain": (Status, Handle, POINTER(Args), POINTER(PlanInfo)),
    "op_tune": (Status, Handle, Handle, POINTER(Args), c_void_p),
    "run": (Status, Handle, Handle, POINTER(Args)),
    "dequantize": (Status, Handle, POINTER(Weights), POINTER(View)),
}


class Library:
    """`library.run(op, stream, args)` is ffk_run(), and raises Error if that fails."""

    signatures: ClassVar[dict[str, tuple[Any, ...]]] = SIGNATURES

    def __init__(self, path: Path = DEFAULT_LIBRARY) -> None:
        self.path = path.resolve()
        try:
            self._loaded = CDLL(str(self.path))
        except OSError as error:
            raise Error(f"cannot load {error}") from None

    def __getattr__(self, name: str) -> Any:
        if name not in self.signatures:
            raise AttributeError(f"the binding does not describe ffk_{name}()")
        try:
            function = self._loaded[f"ffk_{name}"]
        except AttributeError:
            raise Error(f"{self.path} has no ffk_{name}()") from None
        result, *function.argtypes = self.signatures[name]
        # ctypes hands an int result to a plain callable, which is the cheapest way to check it.
        function.restype = self._check if result is Status else result
        setattr(self, name, function)
        return function

    def _check(self, status: int) -> None:
        if status != 0:
            raise Error(self.last_error().decode(errors="replace"))

    def types(self) -> dict[int, TypeInfo]:
        found: dict[int, TypeInfo] = {}
        while info := self.type_describe(len(found) + 1):
            found[len(found) + 1] = info.contents
        return found

    def create(self, kind: str, *arguments: Any) -> Handle:
        """Calls ffk_<kind>_create(), and returns what it made."""
        handle = Handle()
        getattr(self, f"{kind}_create")(*arguments, handle)
        return handle


class Context:
    """A context and one stream on it. `device` is auto, cpu, cuda or cuda:N."""

    def __init__(self, library: Library, device: str = "auto", threads: int = 0) -> None:
        kind, colon, ordinal = device.partition(":")
        if kind.upper() not in Device.__members__ or (colon and not ordinal.isdecimal()):
            raise Error(f"'{device}' is no device: use auto, cpu, cuda or cuda:N")
        desc = ContextDesc(device=Device[kind.upper()], ordinal=int(ordinal or 0), threads=threads)
        self.library = library
        self.handle = library.create("context", desc)
        self.stream = library.create("stream", self.handle)
        self.info = ContextInfo()
        library.context_get_info(self.handle, self.info)
        self.device = "cpu" if self.info.device == Device.CPU else f"cuda:{self.info.ordinal}"

    def close(self) -> None:
        self.library.stream_destroy(self.stream)
        self.library.context_destroy(self.handle)
