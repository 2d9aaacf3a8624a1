"""A routed layer, given its ids and weights.

ffk's time, like that of the quantised peers, includes sorting the tokens and combining the results.
PyTorch's bare grouped products are handed rows that are already gathered by expert, and their
results are combined after the clock has stopped.
"""

import torch
from torch.nn.functional import silu

from .case import Case, Defaults, Problem, Suite, Trial, Work
from .layer import TORCH, reference
from .quantized import QuantizedLayer, create_layer
from .rig import Rig


def route(tokens: int, problem: Problem, kind: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Distinct ids for each token, and weights that add up to 1."""
    generator = torch.Generator().manual_seed(4)
    ranks = torch.arange(1.0, problem.experts + 1)
    odds = 1 / ranks if kind == "zipf" else torch.ones_like(ranks)
    ids = torch.multinomial(odds.repeat(tokens, 1), problem.top_k, generator=generator)
    return ids, torch.randn(ids.shape, generator=generator).softmax(dim=1)


def eager_silu_mul(gate_up: torch.Tensor) -> torch.Tensor:
    gate, up = gate_up.chunk(2, dim=1)
    return silu(gate) * up


class Moe(Suite):
    on_gpu = Defaults(
        shapes=((2048, 768),), tokens=(1, 4, 16, 64, 128, 512, 4096), kinds=("uniform", "zipf")
    )
    on_cpu = Defaults(shapes=on_gpu.shapes, tokens=(1, 8, 64), kinds=on_gpu.kinds)
    takes_schemes = True

    def __init__(self, rig: Rig, problem: Problem) -> None:
        self.rig, self.problem = rig, problem
        self.layer = create_layer(rig, problem, (problem.experts,))

    def grouped_work(
        self, copies: int, x: torch.Tensor, ids: torch.Tensor, shares: torch.Tensor
    ) -> Work:
        activate, versions = eager_silu_mul, TORCH
        if self.rig.gpu:
            from . import fused

            activate, versions = fused.silu_mul, f"{TORCH}, {fused.VERSION}"
        order = ids.flatten().argsort(stable=True)
        rows = x[order // self.problem.top_k]
        ends = ids.flatten().bincount(minlength=self.problem.experts).cumsum(0).int()
        weights = [(each.gate_up.mT, each.down.mT) for each in self.layer.torch_copies.take(copies)]

        def call(copy: int) -> torch.Tensor:
            gate_up, down = weights[copy]
            product = activate(torch._grouped_mm(rows, gate_up, offs=ends))
            return torch._grouped_mm(product, down, offs=ends)

        def combine(grouped: torch.Tensor) -> torch.Tensor:
            by_slot = grouped[order.argsort()].unflatten(0, ids.shape)
            return (by_slot * shares[:, :, None]).sum(dim=1)

        return Work(call, versions, combine)

    def expected(self, x: torch.Tensor, ids: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
        weights, y = self.layer.weights, torch.zeros_like(x, dtype=torch.float64)
        for expert in ids.unique().tolist():
            tokens, slots = (ids == expert).nonzero(as_tuple=True)
            answer = reference(x[tokens], weights.gate_up[expert], weights.down[expert])
            y[tokens] += shares[tokens, slots, None] * answer
        return y

    def case(self, tokens: int, kind: str) -> Case:
        rig, layer, problem = self.rig, self.layer, self.problem
        x, checked = layer.input(tokens), rig.checked_rows(tokens)
        ids, shares = (each.to(rig.device) for each in route(tokens, problem, kind))
        read_bytes = layer.bytes // problem.experts * len(ids.unique())
        copies = rig.cold_copies(read_bytes, layer.bytes)
        routing = {"expert_ids": ids.int(), "expert_weights": shares}
        trials = [Trial("ffk", lambda: layer.ffk_work(copies, x, routing=routing))]
        if isinstance(layer, QuantizedLayer):
            trials += layer.routed_peers(copies, x, routing["expert_ids"], shares)
        else:
            trials.append(Trial("grouped_mm", lambda: self.grouped_work(copies, x, ids, shares)))
        expected = self.expected(x[checked], ids[checked], shares[checked])
        return Case(
            trials,
            copies,
            read_bytes,
            checked,
            expected,
            layer.tolerance,
            {"op": "moe", "experts": problem.experts, "top_k": problem.top_k, "routing": kind},
        )
