"""Fast feed-forward layers for PyTorch and transformers. docs/pytorch.md is the manual.

The names from `binding` are the C API through ctypes, and need no PyTorch.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from .binding import (
    DEFAULT_LIBRARY,
    LIBRARIES,
    SIGNATURES,
    Activation,
    Args,
    Code,
    Context,
    ContextDesc,
    ContextInfo,
    Device,
    Error,
    FfnDesc,
    Handle,
    Layout,
    Library,
    Memory,
    MoeDesc,
    NewHandle,
    OpOptions,
    PlanInfo,
    Quantization,
    Scales,
    Scoring,
    Sized,
    Status,
    Type,
    TypeInfo,
    View,
    Weights,
    ZeroPoints,
    fields,
)

__all__ = [
    "DEFAULT_LIBRARY",
    "SIGNATURES",
    "Activation",
    "Args",
    "Code",
    "Context",
    "ContextDesc",
    "ContextInfo",
    "Device",
    "Error",
    "FfnDesc",
    "Handle",
    "Layout",
    "Library",
    "Memory",
    "MoeDesc",
    "NewHandle",
    "OpOptions",
    "PlanInfo",
    "Quantization",
    "Scales",
    "Scoring",
    "Sized",
    "Status",
    "Type",
    "TypeInfo",
    "View",
    "Weights",
    "ZeroPoints",
    "fields",
]

if TYPE_CHECKING or ((LIBRARIES / "libffk_torch.so").is_file() and find_spec("torch")):
    from .functional import dequantize, ffn, int8_gemv, linear, moe, quantize, route
    from .matrix import Matrix
    from .pretrained import from_pretrained
    from .quantized import Experts, Linear
    from .replace import Report, accelerate, register_experts, restore

    __all__ += [
        "Experts",
        "Linear",
        "Matrix",
        "Report",
        "accelerate",
        "dequantize",
        "ffn",
        "from_pretrained",
        "int8_gemv",
        "linear",
        "moe",
        "quantize",
        "restore",
        "route",
    ]
    register_experts()
else:

    def __getattr__(name: str) -> None:
        raise AttributeError(
            f"ffk has no '{name}' here. All but its ctypes binding needs PyTorch and the "
            "installed package: pip install ."
        )
