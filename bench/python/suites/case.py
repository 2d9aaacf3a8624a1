"""What a suite is made of: cases, in each of which several implementations do one job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch

from .rig import Rig
from .schemes import Scheme


@dataclass(frozen=True)
class Work:
    """An implementation that is ready to be timed."""

    call: Callable[[int], torch.Tensor]  # Runs on that copy of the weights, and returns its output.
    kernels: str = ""
    finish: Callable[[torch.Tensor], torch.Tensor] | None = None  # Untimed, before the check.


@dataclass(frozen=True)
class Trial:
    """One row of the results. It is set up late, so that a failure spoils only this row."""

    impl: str
    set_up: Callable[[], Work]
    variant: str = ""
    needs_gpu: bool = False


@dataclass(frozen=True)
class Case:
    trials: list[Trial]
    copies: int
    read_bytes: int  # Of the weights that one call needs.
    checked: torch.Tensor  # Row numbers of the output...
    expected: torch.Tensor  # ...and what they should hold.
    tolerance: float
    columns: Mapping[str, str | int]  # Of its rows, where the problem does not say it all.
    wall_clock: bool = False  # Calls wait for their answers, so there is no graph to replay.


@dataclass(frozen=True)
class Problem:
    format: str
    shape: tuple[int, int]
    experts: int
    top_k: int
    scheme: Scheme | None = None  # Of a quantised format.
    batches: tuple[int, ...] = ()  # The tokens of its cases.


@dataclass(frozen=True)
class Defaults:
    shapes: tuple[tuple[int, int], ...]
    tokens: tuple[int, ...]
    formats: tuple[str, ...] = ("bf16",)
    kinds: tuple[str, ...] = ("",)  # Each batch is measured once for each of these.


class Suite(ABC):
    """An instance holds the weights of one problem, for all of its cases."""

    on_gpu: ClassVar[Defaults]
    on_cpu: ClassVar[Defaults]
    takes_batches: ClassVar[bool] = True  # If not, --tokens and --formats do not apply.
    takes_schemes: ClassVar[bool] = False

    @abstractmethod
    def __init__(self, rig: Rig, problem: Problem) -> None: ...

    @abstractmethod
    def case(self, tokens: int, kind: str) -> Case: ...
