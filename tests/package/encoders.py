"""Formats written from their descriptions, for machines that lack their makers' packages."""

from functools import partial

import torch
from makers import Format, small_scales, words

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def fields(packed, order=range(8)):
    """The eight 4-bit fields of each word, along the last dimension."""
    return torch.stack([packed >> 4 * place & 15 for place in order], -1).flatten(-2)


def awq(matrix):
    (rows, cols), order = matrix.shape, (0, 4, 1, 5, 2, 6, 3, 7)
    stored = {"qweight": words(cols, rows // 8), "qzeros": words(cols // 128, rows // 8)}
    stored["scales"], group = small_scales(cols // 128, rows, 4), torch.arange(cols) // 128
    codes = fields(stored["qweight"], order) - fields(stored["qzeros"], order)[group]
    return stored, (codes * stored["scales"].float()[group]).T


def gptq(matrix, desc_act):
    rows, cols = matrix.shape
    shared = torch.Generator().manual_seed(torch.initial_seed() // 2)  # By a gate and its up.
    group = (torch.randperm(cols, generator=shared) if desc_act else torch.arange(cols)) // 64
    stored = {"qweight": words(cols // 8, rows), "scales": small_scales(cols // 64, rows, 4)}
    stored |= {
        "qzeros": torch.full((cols // 64, rows // 8), 0x77777777).int(),
        "g_idx": group.int(),
    }
    return stored, (fields(stored["qweight"].T) - 8) * stored["scales"].float()[group].T


def nvfp4(matrix):
    rows, cols = matrix.shape
    codes, scales = words(rows, cols // 8), torch.rand(rows, cols // 16).to(torch.float8_e4m3fn)
    factor = (torch.rand(()) + 1) / 32
    stored = {"weight": codes.view(torch.uint8), "weight_scale": scales, "weight_scale_2": factor}
    return stored, E2M1[fields(codes)] * (scales.float() * factor).repeat_interleave(16, 1)


def fp8(matrix):
    rows, cols = matrix.shape
    codes, scales = (
        (matrix * 64).to(torch.float8_e4m3fn),
        torch.rand(rows // 128, cols // 128) + 0.5,
    )
    whole = scales.repeat_interleave(128, 0).repeat_interleave(128, 1) / 64
    return {"weight": codes, "weight_scale_inv": scales / 64}, codes.float() * whole


def fp8_rows(matrix):
    scales = matrix.abs().amax(-1, keepdim=True) / 448
    codes = (matrix / scales).to(torch.float8_e4m3fn)
    return {"weight": codes, "weight_scale": scales}, codes.float() * scales


ANY_SHAPE = Format({"quant_method": "fbgemm_fp8"}, fp8_rows)
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 64, "sym": True}
ENCODERS = {
    "awq": Format({"quant_method": "awq", "bits": 4, "group_size": 128, "version": "gemm"}, awq),
    "gptq": Format(GPTQ, partial(gptq, desc_act=False)),
    "gptq-desc_act": Format(GPTQ | {"desc_act": True}, partial(gptq, desc_act=True)),
    "nvfp4": Format({"quant_method": "modelopt", "quant_algo": "NVFP4"}, nvfp4),
    "fp8": Format({"quant_method": "fp8", "weight_block_size": [128, 128]}, fp8),
}
