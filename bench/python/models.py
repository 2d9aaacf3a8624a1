"""Times transformers' modules and models with and without ffk.accelerate(), on random weights.

It needs the installed package. The exit status is 1 if a case fails. See docs/pytorch.md.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import sys
import time
import traceback
from contextlib import ExitStack, suppress
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

# Each case is set up in a process for each of its parts. So compilations run side by side, and a
# failure costs only its own case.
CASES = {
    "mlp": ["mlp"],
    "moe": ["moe"],
    "dense-eager": ["dense_eager"],
    "routed-eager": ["routed_eager"],
    "dense-compiled": ["dense_prompt", "dense_generation"],
    "routed-compiled": ["routed_prompt", "routed_generation"],
    "dense-full": ["full_stock", "full_ffk"],
    "int4": ["full_stock", "full_int4"],
}
OURS = "ffk"
PRECISION = 0.01  # Of a ratio near 1. The limit that it is held against is 2%.

Key = tuple[str, str]  # What is timed, and who does it.


class Failure(Exception):
    pass


def serve(part: str, options: argparse.Namespace, parent: Connection) -> None:
    """Sends the part's keys once it is warm, and then the samples and profiles asked for."""
    try:
        from suites import model_parts, profiles

        timers = model_parts.set_up(part, options)
        if options.device != "cpu":  # Cores differ in speed by more than the two sides do.
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        parent.send(list(timers))
        with suppress(EOFError):
            while True:
                key, profiled = parent.recv()
                timer = timers[key]
                # The first sample finds the host's caches full of whatever ran before it.
                parent.send(profiles.describe(timer) if profiled else min(timer(), timer()))
    except Exception:
        parent.send(Failure(traceback.format_exc()))


class Worker:
    def __init__(self, part: str, options: argparse.Namespace, stack: ExitStack) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(part, options, theirs))
        self._failure: Failure | None = None
        self._process.start()
        theirs.close()
        stack.callback(self.stop)

    def is_ready(self, deadline: float) -> bool:
        return self._pipe.poll(max(0, deadline - time.monotonic()))

    def _receive(self) -> Any:
        try:
            answer = self._pipe.recv()
        except EOFError:
            answer = Failure("its process ended")
        if isinstance(answer, Failure):
            self._failure = answer
            raise answer
        return answer

    def _ask(self, key: Key, profiled: bool) -> Any:
        if self._failure:
            raise self._failure
        self._pipe.send((key, profiled))
        return self._receive()

    @cached_property
    def offers(self) -> list[Key]:
        if self._pipe.closed:
            raise Failure("it was not ready within --patience")
        return self._receive()

    def sample(self, key: Key) -> float:
        return self._ask(key, False)

    def profile(self, key: Key) -> str:
        return self._ask(key, True)

    def stop(self) -> None:
        self._pipe.close()
        self._process.terminate()
        self._process.join()


def interval(values: list[float]) -> tuple[float, float]:
    """Holds the true median 95 times in 100, whatever the distribution, given six values."""
    ordered, count, rank = sorted(values), len(values), 0
    while 40 * sum(math.comb(count, below) for below in range(rank + 2)) <= 2**count:
        rank += 1
    return ordered[rank], ordered[-1 - rank]


class Row:
    """ffk and one other side. They take turns to go first, which a card's power limit favours,
    and each turn gives a ratio, from which the host's slow drift cancels."""

    def __init__(self, case: str, what: str, owners: dict[str, Worker]) -> None:
        self.title, self._what, self._owners = f"{case:16} {what:34}", what, owners
        (self._other,) = owners.keys() - {OURS}
        self._samples: dict[str, list[float]] = {who: [] for who in owners}
        self.ratios: list[float] = []
        self.failure: Failure | None = None

    def take_turn(self) -> None:
        try:
            for who in list(self._owners)[:: -1 if len(self.ratios) % 2 else 1]:
                self._samples[who].append(self._owners[who].sample((self._what, who)))
            self.ratios.append(self._samples[self._other][-1] / self._samples[OURS][-1])
        except Failure as failure:
            self.failure = failure

    def is_settled(self) -> bool:
        """A large gain needs less precision than a near tie."""
        low, high = interval(self.ratios)
        return (high - low) / 2 <= max(PRECISION, (low - 1) / 10)

    def profiles(self) -> str:
        texts = [(who, each.profile((self._what, who))) for who, each in self._owners.items()]
        return "".join(f"== {self.title} {who}\n{text}\n" for who, text in texts)

    def __str__(self) -> str:
        if self.failure:
            return f"{self.title} FAILED: {self.failure}"
        ours, other = (statistics.median(self._samples[who]) for who in (OURS, self._other))
        low, high = interval(self.ratios)
        ratio = f"{statistics.median(self.ratios):.3f}x ({low:.3f} to {high:.3f})"
        times = f"ffk {ours:.1f} | {self._other} {other:.1f}"
        return f"{self.title} {times} | {ratio}, {len(self.ratios)} turns"


def rows_of(case: str, workers: list[Worker]) -> list[Row]:
    sides: dict[str, dict[str, Worker]] = {}
    for worker in workers:
        for what, who in worker.offers:
            sides.setdefault(what, {})[who] = worker
    return [Row(case, what, owners) for what, owners in sides.items()]


def measure(rows: list[Row], repeats: int, deadline: float) -> None:
    """Time that is left after the first turns goes to the rows that are still in doubt."""
    for row in rows:
        while len(row.ratios) < repeats and not row.failure:
            row.take_turn()
    while doubtful := [row for row in rows if not (row.failure or row.is_settled())]:
        for row in doubtful:
            if time.monotonic() > deadline:
                return
            row.take_turn()
            row.take_turn()


def write_profiles(rows: list[Row], path: Path) -> None:
    """The worst ratio comes first. A profiler slows its process for good, so no timing follows."""
    steps = [row for row in rows if "generate()" in row.title and not row.failure]
    with path.open("w", buffering=1) as file:
        for row in sorted(steps, key=lambda row: statistics.median(row.ratios)):
            try:
                file.write(row.profiles())
            except Failure as failure:
                file.write(f"== {row.title} FAILED: {failure}\n")


def positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    add("--device", default="cuda", help="cuda, cuda:N or cpu")
    add(
        "--layers",
        type=positive,
        default=4,
        help="of the bf16 models (4); dense-full and int4 have 32",
    )
    add("--shrink", type=positive, default=1, help="divide the models' sizes, to try the tool")
    add("--repeats", type=positive, default=6, help="the fewest turns of a row (6)")
    add("--limit", type=positive, default=300, help="no further turns after so many seconds (300)")
    add("--profile", type=Path, help="a file for what each side's generate() spends its time on")
    add("--patience", type=positive, default=900, help="seconds to wait for compilation (900)")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(CASES)}")
    return options


def main() -> int:
    options, failed, start = parse_options(), False, time.monotonic()
    with ExitStack() as stack:
        cases = {case: CASES[case] for case in options.cases or CASES}
        parts = dict.fromkeys(part for own in cases.values() for part in own)
        workers = {part: Worker(part, options, stack) for part in parts}
        # Nothing is timed while another case still uses the host or the card.
        for worker in workers.values():
            if not worker.is_ready(start + options.patience):
                worker.stop()
        print(f"Ready after {time.monotonic() - start:.0f} s. Medians: microseconds per call or")
        print("token, and the other side's time over ffk's with its 95% interval.", flush=True)
        rows = []
        for case, own in cases.items():
            try:
                rows += rows_of(case, [workers[part] for part in own])
            except Failure as failure:
                print(f"{case:16} FAILED: {failure}", flush=True)
                failed = True
        measure(rows, options.repeats, start + options.limit)
        print(*rows, sep="\n", flush=True)
        if options.profile:
            write_profiles(rows, options.profile)
    return int(failed or any(row.failure for row in rows))


if __name__ == "__main__":
    sys.exit(main())
