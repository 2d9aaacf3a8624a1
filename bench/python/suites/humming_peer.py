"""humming as vLLM runs it: its own choice of kernel, and its indexed GEMM for experts.

The activation, the sorting and the sum are the Triton kernels of fused.py.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import Any

import humming
import torch
from humming.kernel.humming import HummingKernel
from humming.layer import HummingLayer
from humming.tune import get_heuristics_config

from .case import Work
from .fused import VERSION, combine, silu_mul, sort_by_expert
from .quantized import Matrix, QuantizedLayer
from .rig import Copies
from .schemes import Scale


def load(matrix: Matrix) -> HummingLayer:
    """humming's loader turns FP8's block scales into a scale for each row and group, as here."""
    *experts, rows, cols = matrix.codes.shape
    config = {"dtype": matrix.scheme.code.value, "group_size": matrix.scheme.block[1]}
    scales, tensors = matrix.group_scales(), {"weight": matrix.words()}
    if matrix.scheme.scale is Scale.POWER:
        config["scale_dtype"], scales = "float8e8m0", scales.view(torch.float8_e8m0fnu)
    elif matrix.scheme.scale is Scale.E4M3:
        config |= {"scale_dtype": "float8e4m3", "weight_scale_2_type": "tensor"}
        tensors["weight_scale_2"] = matrix.global_scale()
    linear = HummingLayer(
        shape_n=rows,
        shape_k=cols,
        weight_config=config,
        pad_n_to_multiple=256,
        pad_k_to_multiple=128,
        num_experts=experts[0] if experts else None,
        torch_dtype=torch.bfloat16,
    ).to(scales.device)
    linear.load_from_tensors(tensors | {"weight_scale": scales})
    linear.transform()
    return linear


class Humming:
    def __init__(self, layer: QuantizedLayer) -> None:
        self._device = layer.rig.device
        self._linears = linears = load(layer.gate_up), load(layer.down)
        self._copies = Copies(lambda: deepcopy(linears))
        self._experts = linears[0].num_experts
        self._gemm_type = "indexed" if self._experts else "dense"
        self._compute_config = json.dumps({"gemm_type": self._gemm_type})
        slots = layer.problem.top_k if self._experts else 1
        self._compile([tokens * slots for tokens in layer.problem.batches])

    def _choose(self, rows: int) -> list[dict[str, Any]]:
        """The kernels of the two products."""
        return [
            get_heuristics_config(each.humming_config, shape_m=rows, gemm_type=self._gemm_type)
            for each in self._linears
        ]

    def _compile(self, heights: list[int]) -> None:
        """Left alone, humming compiles a kernel for every batch size that there is. This compiles
        those that are timed, side by side. One that fails does so again in its own case."""
        kernels = {
            (linear.humming_config.to_str(), json.dumps(tuning))
            for rows in heights
            for linear, tuning in zip(self._linears, self._choose(rows), strict=True)
        }
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for layer, tuning in kernels:
                pool.submit(
                    HummingKernel.prepare_kernels, layer, self._compute_config, tuning, self._device
                )

    def _arguments(self, tunings: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            {"compute_config": self._compute_config, "tuning_config": json.dumps(each)}
            for each in tunings
        ]

    def _describe(self, tunings: list[dict[str, Any]]) -> str:
        tiles = " + ".join("{}x{}x{}".format(*each["block_shape"]) for each in tunings)
        return f"humming {humming.__version__} {self._gemm_type} {tiles}, {VERSION}"

    def dense(self, copies: int, x: torch.Tensor) -> Work:
        linears, tunings = self._copies.take(copies), self._choose(len(x))
        first, second = self._arguments(tunings)

        def call(copy: int) -> torch.Tensor:
            gate_up, down = linears[copy]
            return down(silu_mul(gate_up(x, **first)), **second)

        return Work(call, self._describe(tunings))

    def routed(self, copies: int, x: torch.Tensor, ids: torch.Tensor, shares: torch.Tensor) -> Work:
        linears, tunings = self._copies.take(copies), self._choose(ids.numel())
        first, second = self._arguments(tunings)
        tiles = [each["block_shape"][0] for each in tunings]

        def call(copy: int) -> torch.Tensor:
            gate_up, down = linears[copy]
            # Each expert's rows are padded to whole tiles, so the products share a sort only if
            # their tiles are as tall.
            sorts = {
                tile: sort_by_expert(ids, self._experts, tile)._asdict() for tile in set(tiles)
            }
            sums = gate_up(x, top_k=ids.shape[1], **sorts[tiles[0]], **first)
            return combine(down(silu_mul(sums), top_k=1, **sorts[tiles[1]], **second), shares)

        return Work(call, self._describe(tunings))
