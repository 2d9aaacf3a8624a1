"""vLLM's Marlin and Machete kernels, with the layouts and the defaults that vLLM gives them."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
import vllm
from vllm import _custom_ops as ops
from vllm.model_executor.layers.fused_moe.experts.marlin_moe import fused_marlin_moe
from vllm.model_executor.layers.quantization.utils import (
    marlin_utils,
    marlin_utils_fp4,
    marlin_utils_fp8,
)
from vllm.scalar_type import scalar_types

from .case import Work
from .quantized import Matrix, QuantizedLayer
from .rig import Copies
from .schemes import Code, Scale

VERSION = f"vllm {vllm.__version__}"
TYPES = {
    Code.INT4: scalar_types.uint4b8,
    Code.FP4: scalar_types.float4_e2m1f,
    Code.FP8: scalar_types.float8_e4m3fn,
    Code.INT8: scalar_types.int8,
}
MARLIN_BLOCKS_PER_SM = 4  # That its workspace has room for. Experts need as many.


class Packed(NamedTuple):
    codes: torch.Tensor
    scales: torch.Tensor
    global_scale: torch.Tensor | None = None

    def clone(self) -> "Packed":
        return Packed(self.codes.clone(), self.scales.clone(), self.global_scale)


def silu_mul(sums: torch.Tensor) -> torch.Tensor:
    product = sums.new_empty(len(sums), sums.shape[1] // 2)
    torch.ops._C.silu_and_mul(product, sums)
    return product


class Peer(ABC):
    def __init__(self, layer: QuantizedLayer) -> None:
        self._layer, self._type = layer, TYPES[layer.scheme.code]
        gate_up, down = self._pack(layer.gate_up), self._pack(layer.down)
        self._copies = Copies(lambda: (gate_up.clone(), down.clone()))

    @abstractmethod
    def _pack(self, matrix: Matrix) -> Packed: ...

    @abstractmethod
    def _multiply(self, x: torch.Tensor, weights: Packed) -> torch.Tensor: ...

    def dense(self, copies: int, x: torch.Tensor) -> Work:
        weights = self._copies.take(copies)

        def call(copy: int) -> torch.Tensor:
            gate_up, down = weights[copy]
            return self._multiply(silu_mul(self._multiply(x, gate_up)), down)

        return Work(call, VERSION)


class Machete(Peer):
    def _pack(self, matrix: Matrix) -> Packed:
        codes = ops.machete_prepack_B(matrix.words().T, torch.bfloat16, self._type, torch.bfloat16)
        return Packed(codes, matrix.group_scales().T.contiguous())

    def _multiply(self, x: torch.Tensor, weights: Packed) -> torch.Tensor:
        group_size = self._layer.scheme.block[1]
        return ops.machete_mm(
            x, weights.codes, self._type, b_group_scales=weights.scales, b_group_size=group_size
        )


class Marlin(Peer):
    def __init__(self, layer: QuantizedLayer) -> None:
        super().__init__(layer)
        self._workspace = marlin_utils.marlin_make_workspace_new(
            layer.rig.device, MARLIN_BLOCKS_PER_SM
        )

    def _pack(self, matrix: Matrix) -> Packed:
        if matrix.codes.dim() == 3:
            codes, scales, factors = zip(*map(self._pack, matrix.experts()), strict=True)
            factor = None if factors[0] is None else torch.cat(factors)
            return Packed(torch.stack(codes), torch.stack(scales), factor)
        rows, cols = matrix.codes.shape
        if matrix.scheme.code is Code.FP4:
            linear = torch.nn.Module()
            linear.weight = matrix.words().view(torch.uint8)
            linear.weight_scale, linear.params_dtype = matrix.group_scales(), torch.bfloat16
            linear.output_size_per_partition, linear.input_size_per_partition = rows, cols
            if matrix.scheme.scale is Scale.E4M3:
                linear.weight_global_scale = matrix.global_scale()
            marlin_utils_fp4.prepare_fp4_layer_for_marlin(linear)
            factor = getattr(linear, "weight_global_scale", None)
            return Packed(linear.weight.data, linear.weight_scale.data, factor)
        words = matrix.words().T.contiguous()
        codes = ops.gptq_marlin_repack(words, words.new_empty(0), cols, rows, self._type.size_bits)
        scales = marlin_utils.marlin_permute_scales(
            matrix.group_scales().T.contiguous(), cols, rows, matrix.scheme.block[1]
        )
        if matrix.scheme.code is Code.FP8:
            scales = marlin_utils_fp8.fp8_fused_exponent_bias_into_scales(scales)
        return Packed(codes, scales)

    def _multiply(self, x: torch.Tensor, weights: Packed) -> torch.Tensor:
        unused = ("c", "b_bias", "a_scales", "b_zeros", "g_idx", "perm")
        return ops.marlin_gemm(
            a=x,
            b_q_weight=weights.codes,
            b_scales=weights.scales,
            global_scale=weights.global_scale,
            workspace=self._workspace,
            b_q_type=self._type,
            size_m=len(x),
            size_n=weights.scales.shape[1],
            size_k=x.shape[1],
            use_fp32_reduce=marlin_utils.USE_FP32_REDUCE_DEFAULT,
            **dict.fromkeys(unused),
        )

    def routed(self, copies: int, x: torch.Tensor, ids: torch.Tensor, shares: torch.Tensor) -> Work:
        weights = self._copies.take(copies)

        def call(copy: int) -> torch.Tensor:
            gate_up, down = weights[copy]
            return fused_marlin_moe(
                hidden_states=x,
                w1=gate_up.codes,
                w2=down.codes,
                bias1=None,
                bias2=None,
                w1_scale=gate_up.scales,
                w2_scale=down.scales,
                global_scale1=gate_up.global_scale,
                global_scale2=down.global_scale,
                topk_weights=shares,
                topk_ids=ids,
                quant_type_id=self._type.id,
                workspace=self._workspace,
            )

        return Work(call, VERSION)
