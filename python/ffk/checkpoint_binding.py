"""libffk_checkpoint through ctypes, in the manner of binding.py."""

from ctypes import POINTER, Structure, c_bool, c_char_p, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any, ClassVar

from .binding import (
    LIBRARIES,
    FfnDesc,
    Handle,
    Library,
    MoeDesc,
    NewHandle,
    Scales,
    Sized,
    Status,
    Weights,
    fields,
)

PART_ROUTED_EXPERTS = 1


class CheckpointInfo(Sized):
    _fields_ = fields(
        (c_char_p, "format architecture config quantization"),
        (c_int64, "layers files tensors metadata tensor_bytes"),
        (c_char_p, "config_source"),
    )


class Tensor(Sized):
    _fields_ = fields(
        (c_char_p, "name dtype"),
        (c_int32, "type rank"),
        (c_void_p, "shape data"),
        (c_int64, "bytes"),
        (c_char_p, "file"),
    )


class Slice(Structure):
    _fields_ = fields((c_int64, "first count"), (c_int32, "rank ranks"))


class LoadOptions(Sized):
    _fields_ = fields(
        (c_int32, "part expert"),
        (Slice, "experts intermediate"),
        (c_int32, "activation top_k"),
        (c_bool, "norm quantize_activations batch_invariant"),
        (c_int32, "storage copy_type"),
    )


class LayerDesc(Sized):
    _fields_ = fields((POINTER(FfnDesc), "ffn"), (POINTER(MoeDesc), "moe"))


class LayerInfo(Sized):
    _fields_ = fields(
        (c_int32, "experts top_k"),
        (c_int64, "inputs intermediate outputs shared_intermediate"),
        (Slice, "held_experts held_intermediate"),
        (c_int64, "slice_multiple weight_bytes"),
        (c_int32, "gate_type up_type down_type"),
        (c_char_p, "gate_name up_name down_name norm_name router_name"),
        (c_int32, "activation"),
        (c_bool, "activation_assumed"),
        (c_int32, "quantized_input_type"),
    )


_LAYER = (Status, Handle, c_int64, POINTER(LoadOptions))


class CheckpointLibrary(Library):
    signatures: ClassVar[dict[str, tuple[Any, ...]]] = {
        "last_error": (c_char_p,),
        "checkpoint_open": (Status, c_char_p, NewHandle),
        "checkpoint_close": (None, Handle),
        "checkpoint_get_info": (Status, Handle, POINTER(CheckpointInfo)),
        "checkpoint_get_tensor": (Status, Handle, c_int64, POINTER(Tensor)),
        "checkpoint_get_weights": (Status, Handle, c_char_p, POINTER(Weights), POINTER(Scales)),
        "checkpoint_get_layer_info": (*_LAYER, POINTER(LayerInfo)),
        "checkpoint_get_layer_desc": (*_LAYER, POINTER(POINTER(LayerDesc))),
        "checkpoint_release_layer_desc": (None, POINTER(LayerDesc)),
    }

    def __init__(self, path: Path = LIBRARIES / "libffk_checkpoint.so.1") -> None:
        super().__init__(path)
