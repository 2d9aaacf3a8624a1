"""The peers that round activations to 8 bits: vLLM's CUTLASS and Triton kernels, and DeepGEMM.

Each has the rounding, the activation and the sorting that vLLM runs around it.
"""

import torch
from vllm import _custom_ops as ops
from vllm.model_executor.layers.fused_moe import deep_gemm_utils
from vllm.model_executor.layers.fused_moe.config import FusedMoEQuantConfig
from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts
from vllm.model_executor.layers.quantization.compressed_tensors.triton_scaled_mm import (
    triton_scaled_mm,
)
from vllm.model_executor.layers.quantization.utils import fp8_utils
from vllm.utils import deep_gemm

from .case import Work
from .quantized import BYTE_DTYPES, Matrix, QuantizedLayer
from .schemes import Code
from .vllm_peers import VERSION, Packed, Peer

Rounded = tuple[torch.Tensor, torch.Tensor]  # Codes and scales.


class Rounding(Peer):
    def __init__(self, layer: QuantizedLayer) -> None:
        self._scheme, self._fp8 = layer.scheme, layer.scheme.code is Code.FP8
        super().__init__(layer)

    def _pack(self, matrix: Matrix) -> Packed:
        return Packed(matrix.typed_codes(), matrix.scales)

    def _round(self, x: torch.Tensor, **layout: bool) -> Rounded:
        """`layout` is that of FP8's scales. They stay in f32, as ffk's do."""
        if not self._fp8:
            codes, scales, _ = ops.scaled_int8_quant(x)
            return codes, scales
        group = self._scheme.block[1]
        return fp8_utils.per_token_group_quant_fp8(x, group, use_ue8m0=False, **layout)


class Cutlass(Rounding):
    def _multiply(self, x: torch.Tensor, weights: Packed) -> torch.Tensor:
        codes, scales = self._round(x, column_major_scales=True)
        own = weights.scales.T if self._fp8 else weights.scales
        return ops.cutlass_scaled_mm(codes, weights.codes.T, scales, own, x.dtype)


class Triton(Rounding):
    def _multiply(self, x: torch.Tensor, weights: Packed) -> torch.Tensor:
        codes, scales = self._round(x)
        if not self._fp8:
            return triton_scaled_mm(codes, weights.codes.T, scales, weights.scales, x.dtype)
        return fp8_utils.w8a8_triton_block_scaled_mm(
            codes, weights.codes, scales, weights.scales, list(self._scheme.block), x.dtype
        )

    def routed(self, copies: int, x: torch.Tensor, ids: torch.Tensor, shares: torch.Tensor) -> Work:
        weights = self._copies.take(copies)
        configs = [
            FusedMoEQuantConfig.make(
                BYTE_DTYPES[self._scheme.code],
                w1_scale=gate_up.scales,
                w2_scale=down.scales,
                per_act_token_quant=not self._fp8,
                block_shape=list(self._scheme.block) if self._fp8 else None,
            )
            for gate_up, down in weights
        ]

        def call(copy: int) -> torch.Tensor:
            gate_up, down = (each.codes for each in weights[copy])
            return fused_experts(x, gate_up, down, shares, ids, quant_config=configs[copy])

        return Work(call, VERSION)


class DeepGemm(Rounding):
    """The installed package, or else vLLM's copy. On Hopper it takes the scales as they are."""

    def _multiply(self, x: torch.Tensor, weights: Packed) -> torch.Tensor:
        rounded = self._round(x, column_major_scales=True, tma_aligned_scales=True)
        y = x.new_empty(len(x), len(weights.codes))
        own = (weights.codes, weights.scales)
        deep_gemm.fp8_gemm_nt(rounded, own, y, is_deep_gemm_e8m0_used=False)
        return y

    def routed(self, copies: int, x: torch.Tensor, ids: torch.Tensor, shares: torch.Tensor) -> Work:
        weights = self._copies.take(copies)

        def grouped(rounded: Rounded, matrix: Packed, experts: torch.Tensor) -> torch.Tensor:
            y = x.new_empty(len(rounded[0]), matrix.codes.shape[1])
            own = (matrix.codes, matrix.scales)
            deep_gemm.m_grouped_fp8_gemm_nt_contiguous(rounded, own, y, experts)
            return y

        def call(copy: int) -> torch.Tensor:
            gate_up, down = weights[copy]
            codes, scales, experts, places, alignment = deep_gemm_utils.deepgemm_moe_permute(
                *self._round(x), ids, len(down.codes), expert_map=None, expert_tokens_meta=None
            )
            with deep_gemm.mk_alignment_scope(alignment):
                sums = grouped((codes, scales), gate_up, experts)
                product = fp8_utils.silu_mul_per_token_group_quant_fp8_colmajor(
                    sums, use_ue8m0=False
                )
                rows = grouped(product, down, experts)
            y = torch.empty_like(x)
            deep_gemm_utils.deepgemm_unpermute_and_reduce(rows, ids, shares, places, None, y)
            return y

        return Work(call, VERSION)
