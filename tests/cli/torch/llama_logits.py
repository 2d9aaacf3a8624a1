"""llama_logits.py MODEL.gguf OUTPUT TOKEN...: writes llama.cpp's f32 logits for each token.

It is a process of its own because llama.cpp aborts on a file that it dislikes. The library is the
one that was installed with the llama-bench on PATH.
"""

import ctypes
import shutil
import sys
from ctypes import POINTER, c_char_p, c_int32, c_uint32, c_void_p
from pathlib import Path


class Parameters(ctypes.Structure):
    """Room for a model's or a context's, of any version. A context's start with its length."""

    _fields_ = (("context_length", c_uint32), ("rest", c_void_p * 128))


class Batch(ctypes.Structure):
    _fields_ = (("tokens", c_int32), ("arrays", c_void_p * 6))


def main(path, output, *words):
    folder = Path(shutil.which("llama-bench")).resolve().parents[1] / "lib"
    library = ctypes.CDLL(folder / "libllama.so")

    def bind(name, result, *arguments):
        return ctypes.CFUNCTYPE(result, *arguments)((f"llama_{name}", library))

    bind("backend_init", None)()
    load = bind("model_load_from_file", c_void_p, c_char_p, Parameters)
    model = load(path.encode(), bind("model_default_params", Parameters)())
    assert model
    parameters = bind("context_default_params", Parameters)()
    parameters.context_length = 256
    context = bind("init_from_model", c_void_p, c_void_p, Parameters)(model, parameters)
    assert context
    bind("set_n_threads", None, c_void_p, c_int32, c_int32)(context, 1, 1)
    vocabulary = bind("model_get_vocab", c_void_p, c_void_p)(model)
    row_bytes = 4 * bind("vocab_n_tokens", c_int32, c_void_p)(vocabulary)

    with Path(output).open("wb") as file:
        for word in words:
            token = c_int32(int(word))
            batch = bind("batch_get_one", Batch, POINTER(c_int32), c_int32)(token, 1)
            assert bind("decode", c_int32, c_void_p, Batch)(context, batch) == 0
            logits = bind("get_logits", c_void_p, c_void_p)(context)
            file.write(ctypes.string_at(logits, row_bytes))


if __name__ == "__main__":
    main(*sys.argv[1:])
