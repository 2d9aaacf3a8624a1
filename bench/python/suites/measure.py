"""Times the implementations of one case, and checks their answers."""

import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from .case import Case, Trial, Work
from .rig import Rig

SAMPLES_IN_A_TURN = 3
# The gap between two replays, a few microseconds, is lost in one of this length.
LEAST_REPLAY_US = 500
MOST_CALLS_IN_A_GRAPH = 1024
LEAST_WALL_SAMPLE_S = 2e-3
# Idle threads of OpenMP spin for a while, on the cores that the next implementation needs.
CPU_PAUSE_S = 20e-3


class Replays:
    """Times a CUDA graph of many calls, which leaves the host's costs out."""

    def __init__(self, work: Work, copies: int) -> None:
        self._work = work  # It holds the tensors that the graph reads.
        work.call(0)  # Compiles, loads and allocates outside the capture.
        self._capture(work, copies, 1)
        rotations = math.ceil(LEAST_REPLAY_US / (self.sample(1)[0] * copies))
        if rotations > 1:
            self._capture(work, copies, min(rotations, MOST_CALLS_IN_A_GRAPH // copies))

    def _capture(self, work: Work, copies: int, rotations: int) -> None:
        torch.cuda.synchronize()
        self._graph, self._calls = torch.cuda.CUDAGraph(), copies * rotations
        self._graph.capture_begin(capture_error_mode="relaxed")
        try:
            for call in range(self._calls - 1):
                work.call(call % copies)
            self.output = work.call(copies - 1)
        finally:  # A capture that is left open would spoil every later trial.
            self._graph.capture_end()

    def sample(self, count: int) -> list[float]:
        # The first replay is not timed. It keeps the card busy while the host gets ahead of it.
        events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
        for event in events:
            self._graph.replay()
            event.record()
        events[-1].synchronize()
        return [1e3 * events[i].elapsed_time(events[i + 1]) / self._calls for i in range(count)]


class WallClock:
    """Times calls that have ended when they return."""

    def __init__(self, work: Work, copies: int, pause_s: float) -> None:
        self._work, self._copies, self._pause_s = work, copies, pause_s
        self._turn = 0
        for copy in range(copies):  # The first call on each may allocate or fault pages in.
            self.output = work.call(copy)

    def _mean_us(self, least_s: float) -> float:
        call, copies, calls = self._work.call, self._copies, 0
        start = now = time.perf_counter()
        while calls == 0 or now - start < least_s:
            self.output = call((self._turn + calls) % copies)
            calls += 1
            now = time.perf_counter()
        self._turn += calls
        return 1e6 * (now - start) / calls

    def sample(self, count: int) -> list[float]:
        time.sleep(self._pause_s)
        self._mean_us(0)  # Wakes the implementation's threads.
        return [self._mean_us(LEAST_WALL_SAMPLE_S) for _ in range(count)]


@dataclass
class Outcome:
    trial: Trial
    failure: str = ""  # Why there are no figures.
    kernels: str = ""
    samples: list[float] = field(default_factory=list)
    error: float = math.nan

    @property
    def median_us(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The interquartile range of the samples over their median."""
        ordered, quarter = sorted(self.samples), len(self.samples) // 4
        return (ordered[-1 - quarter] - ordered[quarter]) / self.median_us


def explain(error: BaseException) -> str:
    """One line. An error that was raised while handling another hides the cause."""
    first = error
    while first.__context__ and not first.__suppress_context__:
        first = first.__context__
    return " ".join(str(first).split())[:300] or type(first).__name__


@contextmanager
def blaming(outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Peers raise whatever they like.
        outcome.failure = explain(error)


def worst_error(case: Case, output: torch.Tensor) -> float:
    """The largest relative L2 error of a checked row, or NaN if any row holds one."""
    if output.isnan().any():
        return math.nan
    got = output.to(case.expected.device)[case.checked].double()
    sizes = case.expected.norm(dim=1)
    return ((got - case.expected).norm(dim=1) / sizes.where(sizes > 0, 1)).max().item()


def measure(rig: Rig, case: Case, trials: list[Trial], repeats: int) -> list[Outcome]:
    outcomes = [Outcome(trial) for trial in trials]
    running: list[tuple[Outcome, Work, Replays | WallClock]] = []
    for outcome in outcomes:
        with blaming(outcome):
            work = outcome.trial.set_up()
            outcome.kernels = work.kernels
            timer = (
                Replays(work, case.copies)
                if rig.gpu and not case.wall_clock
                else WallClock(work, case.copies, 0 if rig.gpu else CPU_PAUSE_S)
            )
            timer.output.fill_(math.nan)  # So that only timed calls can leave the right answer.
            running.append((outcome, work, timer))
    # A card's power limit and a host's drifting speed favour whatever runs first, so take turns.
    for taken in range(0, repeats, SAMPLES_IN_A_TURN):
        for outcome, _, timer in running:
            if not outcome.failure:
                with blaming(outcome):
                    outcome.samples += timer.sample(min(SAMPLES_IN_A_TURN, repeats - taken))
    for outcome, work, timer in running:
        if not outcome.failure:
            with blaming(outcome):
                output = work.finish(timer.output) if work.finish else timer.output
                outcome.error = worst_error(case, output)
    return outcomes
