"""How the package's tests judge an answer, and see that ffk gave it."""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode

# The library's bounds on a row's relative error. Rows as short as these cancel by chance, for which
# the benchmarks allow three times as much.
BOUNDS = {torch.float32: 1e-5, torch.float16: 3e-2, torch.bfloat16: 3e-2}
INT16_BOUND = 1e-4  # Where a CPU takes f32 activations as int16, as docs/cpu.md states.


def worst_error(got, wanted):
    assert got.shape == wanted.shape
    got, wanted = got.cpu().double(), wanted.cpu().double()
    return ((got - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max().item()


class Calls(TorchDispatchMode):
    """Counts the calls of ffk's operators."""

    def __init__(self):
        super().__init__()
        self.of = Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "ffk":
            self.of[op._opname.removesuffix("_no_grad")] += 1
        return op(*args, **(kwargs or {}))


def calls_of(function):
    with Calls() as calls:
        result = function()
    return result, dict(calls.of)
