"""Each safetensors format as its makers' package writes, describes and decodes it.

A format is its quantization_config, and a function from a matrix to a module's tensors and the
values that the makers' decoder gives for them.
"""

import importlib.util
import sys
from dataclasses import dataclass
from functools import partial

import pytest
import torch
import transformers


@dataclass
class Format:
    config: dict
    encode: object


def words(*shape):
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def small_scales(groups, rows, bits):
    return ((0.5 + torch.rand(groups, rows)) * 2.0 ** (-2 - bits)).half()


def awq(group):
    # The package's own __init__ needs a GPU's libraries, and its decoder only PyTorch.
    if (spec := importlib.util.find_spec("awq")) is None:
        pytest.skip("autoawq is not installed")
    sys.modules["awq"] = importlib.util.module_from_spec(spec)
    decode = importlib.import_module("awq.utils.packing_utils").dequantize_gemm

    def encode(matrix):
        rows, cols = matrix.shape
        qweight, qzeros = words(cols, rows // 8), words(cols // group, rows // 8)
        scales = small_scales(cols // group, rows, 4)
        decoded = decode(qweight, qzeros, scales.float(), 4, group).T
        return {"qweight": qweight, "qzeros": qzeros, "scales": scales}, decoded

    return Format(transformers.AwqConfig(bits=4, group_size=group).to_dict(), encode)


def gptq(bits, group, *, v2=False, desc_act=False, sym=False):
    package = "auto_round_extension.torch." + ("qlinear_torch" if v2 else "qlinear_torch_zp")
    kind = pytest.importorskip(package).QuantLinear
    # Readers disagree on a v1 field of all ones, so none has its lowest bit.
    mask, middle = (-0x11111112, 0x77777777) if bits == 4 else (-0x01010102, 0x7F7F7F7F)

    def some_rows(rows, cols, order):
        module = kind(bits, group, cols, rows, False, g_idx=True)
        module.qweight = words(*module.qweight.shape)
        module.qzeros = words(*module.qzeros.shape) & (-1 if v2 else mask)
        if sym:
            module.qzeros.fill_(middle)
        module.g_idx = module.g_idx[order]
        module.scales = small_scales(*module.scales.shape, bits)
        return dict(module.state_dict()), module.float()(torch.eye(cols)).T

    def encode(matrix):
        """With an index, this decoder takes no more outputs than inputs."""
        rows, cols = matrix.shape
        order = torch.randperm(cols) if desc_act else torch.arange(cols)
        (first, top), (second, bottom) = (some_rows(rows // 2, cols, order) for _ in range(2))
        for name in ("qweight", "qzeros", "scales"):
            first[name] = torch.cat([first[name], second[name]], dim=1)
        return first, torch.cat([top, bottom])

    config = {"quant_method": "gptq", "bits": bits, "group_size": group, "desc_act": desc_act}
    return Format(config | {"sym": sym, "checkpoint_format": "gptq_v2" if v2 else "gptq"}, encode)


def compressed(name, preset, **changes):
    package = pytest.importorskip("compressed_tensors")
    from compressed_tensors.quantization import QuantizationConfig, preset_name_to_scheme
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    scheme = preset_name_to_scheme(preset, ["Linear"])
    scheme.weights = arguments = scheme.weights.model_copy(update=changes)
    compressor = package.BaseCompressor.get_value_from_registry(name)

    def encode(matrix):
        groups = matrix.unflatten(1, (-1, arguments.group_size or matrix.shape[1]))
        tensors = {"weight": matrix}
        if arguments.strategy == "tensor_group":
            tensors["weight_global_scale"] = generate_gparam(matrix.min(), matrix.max())
        tensors["weight_scale"], tensors["weight_zero_point"] = calculate_qparams(
            groups.amin(-1), groups.amax(-1), arguments, tensors.get("weight_global_scale")
        )
        tensors = compressor.compress(tensors, scheme)
        return tensors, compressor.decompress(tensors, scheme)["weight"]

    config = QuantizationConfig(config_groups={"group_0": scheme}, format=name)
    return Format(config.model_dump(mode="json"), encode)


def modelopt(algorithm):
    kinds = pytest.importorskip("modelopt.torch.quantization.qtensor")
    from modelopt.torch.export.convert_hf_config import convert_hf_quant_config_format

    def encode(matrix):
        more, options = {}, {}
        if algorithm == "NVFP4":
            codes, scale, more["weight_scale_2"] = kinds.NVFP4QTensor.quantize(matrix, 16)
            options = {"double_scale": more["weight_scale_2"], "block_sizes": {-1: 16}}
        elif algorithm == "MXFP4":
            codes, scale = kinds.MXFP4QTensor.quantize(matrix, 32)
            scale, options = scale.view(len(matrix), -1), {"block_sizes": {-1: 32}}
        elif algorithm == "MXFP8":
            codes, scale = kinds.MXFP8QTensor.quantize(matrix)
        else:
            codes, scale = kinds.FP8QTensor.quantize(matrix)
        tensors = {"weight": codes._quantized_data, "weight_scale": scale} | more
        return tensors, codes.dequantize(torch.float32, scale=scale, **options)

    stated = {"quantization": {"quant_algo": algorithm}}
    return Format(convert_hf_quant_config_format(stated), encode)


def deepseek(codes, block):
    """transformers' decoder, on exponents that are stored as bytes."""
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    def encode(matrix):
        rows, cols = matrix.shape
        weight = (matrix * 256).to(torch.float8_e4m3fn)
        if codes == "fp4":
            weight = torch.randint(-128, 128, (rows, cols // 2), dtype=torch.int8)
        scale = torch.randint(118, 122, (rows // block[0], cols // block[1]), dtype=torch.uint8)
        decoded = Fp8Dequantize(None)._dequantize_one(weight, scale, torch.float32)
        return {"weight": weight, "weight_scale_inv": scale}, decoded

    config = transformers.FineGrainedFP8Config(
        weight_block_size=(128, 128) if codes == "fp4" else block,
        scale_fmt="ue8m0",
    )
    # Older versions of transformers drop this key.
    return Format(config.to_dict() | {"expert_dtype": codes}, encode)


packed = partial(compressed, "pack-quantized")
FORMATS = {
    "awq-g128": partial(awq, 128),
    "awq-g32": partial(awq, 32),
    "gptq-sym": partial(gptq, 4, 128, sym=True),
    "gptq-g32": partial(gptq, 4, 32),
    "gptq-desc_act": partial(gptq, 4, 64, desc_act=True),
    "gptq-rows": partial(gptq, 4, -1),
    "gptq-8bit": partial(gptq, 8, 128, desc_act=True),
    "gptq-8bit-sym": partial(gptq, 8, 32, sym=True),
    "gptq_v2": partial(gptq, 4, 128, v2=True),
    "gptq_v2-8bit-desc_act": partial(gptq, 8, 64, v2=True, desc_act=True),
    "w4a16": partial(packed, "W4A16"),
    "w4a16-g32": partial(packed, "W4A16", group_size=32),
    "w4a16-zeros": partial(packed, "W4A16_ASYM"),
    "w4a16-rows-zeros": partial(packed, "W4A16_ASYM", strategy="channel", group_size=None),
    "w8a16": partial(packed, "W8A16"),
    "w8a16-zeros": partial(packed, "W4A16_ASYM", num_bits=8, group_size=64),
    "nvfp4": partial(compressed, "nvfp4-pack-quantized", "NVFP4"),
    "mxfp4": partial(compressed, "mxfp4-pack-quantized", "MXFP4"),
    "mxfp8": partial(compressed, "mxfp8-quantized", "MXFP8"),
    **{f"modelopt-{name}": partial(modelopt, name) for name in ("NVFP4", "MXFP4", "MXFP8", "FP8")},
    "deepseek-fp4": partial(deepseek, "fp4", (1, 32)),
    "deepseek-ue8m0": partial(deepseek, "fp8", (128, 128)),
    "fp8-mx": partial(deepseek, "fp8", (1, 32)),
}
