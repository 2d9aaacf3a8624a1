"""The layer in ONNX Runtime. Import this late, since onnx or onnxruntime may be missing."""

import math

import onnxruntime
import torch
from onnx import TensorProto, helper

from .case import Work
from .layer import Layer
from .rig import Copies

ELEMENTS = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
}
FATAL_ONLY = 4  # Errors are raised too, and so reach the row's note.


def build_model(layer: Layer) -> bytes:
    """As an exporter writes it: the weights are constants, which the runtime may repack."""
    element, constants = ELEMENTS[layer.dtype], []
    for name in ("gate", "up", "down"):
        matrix = getattr(layer.weights, name).T
        data = matrix.flatten().cpu().view(torch.uint8).numpy().tobytes()
        constants.append(helper.make_tensor(name, element, list(matrix.shape), data, raw=True))
    nodes = [
        helper.make_node("MatMul", ["x", "gate"], ["gated"]),
        helper.make_node("Sigmoid", ["gated"], ["sigmoid"]),
        helper.make_node("Mul", ["gated", "sigmoid"], ["silu"]),
        helper.make_node("MatMul", ["x", "up"], ["raised"]),
        helper.make_node("Mul", ["silu", "raised"], ["product"]),
        helper.make_node("MatMul", ["product", "down"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, element, ["tokens", layer.hidden]) for name in "xy")
    graph = helper.make_graph(nodes, "ffn", [x], [y], constants)
    # The newest versions that onnx knows are often ahead of the runtime.
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


class Sessions:
    """A session for each copy of a layer."""

    def __init__(self, layer: Layer) -> None:
        rig = self._rig = layer.rig
        provider = "CUDAExecutionProvider" if rig.gpu else "CPUExecutionProvider"
        if provider not in onnxruntime.get_available_providers():
            raise RuntimeError(f"this onnxruntime {onnxruntime.__version__} has no {provider}")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = FATAL_ONLY
        options.intra_op_num_threads = 1 if rig.gpu else rig.context.info.processors
        # Each session has threads of its own, which must not spin while the next one runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        settings = {}
        if rig.gpu:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            settings = {
                "device_id": str(rig.device.index),
                "user_compute_stream": str(rig.stream.cuda_stream),
                "use_tf32": "0",
            }
        model = build_model(layer)
        self._sessions = Copies(
            lambda: onnxruntime.InferenceSession(
                model, options, [provider], [settings], enable_fallback=False
            )
        )

    def work(self, copies: int, x: torch.Tensor) -> Work:
        y = torch.full_like(x, math.nan)
        layout = (x.device.type, x.device.index or 0, ELEMENTS[x.dtype], list(x.shape))
        options = onnxruntime.RunOptions()
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        sessions = self._sessions.take(copies)
        bindings = [session.io_binding() for session in sessions]
        for binding in bindings:
            binding.bind_input("x", *layout, x.data_ptr())
            binding.bind_output("y", *layout, y.data_ptr())

        def call(copy: int) -> torch.Tensor:
            sessions[copy].run_with_iobinding(bindings[copy], options)
            return y

        # A session's first two runs at a new size allocate, which a capture would not survive.
        for turn in range(2 * copies if self._rig.gpu else 0):
            call(turn % copies)
        return Work(call, f"onnxruntime {onnxruntime.__version__}")
