"""Runs the chosen suites, and reports each case as soon as it has been measured."""

import itertools
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import torch

import ffk
from results import Row, Writer, printable

from .case import Problem, Suite
from .dequant import Dequant
from .ffn import Ffn
from .measure import explain, measure
from .moe import Moe
from .rig import Rig
from .roundtrip import Roundtrip
from .schemes import schemes
from .verdicts import judge

SUITES: dict[str, type[Suite]] = {
    "ffn": Ffn,
    "moe": Moe,
    "roundtrip": Roundtrip,
    "dequant": Dequant,
}


@dataclass(frozen=True)
class Job:
    """The cases that share one set of weights."""

    suite: str
    rig: Rig
    problem: Problem
    batches: list[tuple[str, int]]  # Kinds and tokens.

    def __str__(self) -> str:
        shape = "{}x{}".format(*self.problem.shape)
        return f"{self.suite:9} {self.rig.device!s:6} {self.problem.format:9} {shape:10}"


def plan(options: Namespace, contexts: list[ffk.Context]) -> Iterator[Job]:
    """A second context is the CPU beside a GPU, on which only the round trip runs."""
    for context in contexts:
        rig = Rig(context, options.tune)
        for name in options.suites:
            suite = SUITES[name]
            if context is not contexts[0] and suite is not Roundtrip:
                continue
            defaults = suite.on_gpu if rig.gpu else suite.on_cpu
            formats = (suite.takes_batches and options.formats) or defaults.formats
            tokens = (suite.takes_batches and options.tokens) or defaults.tokens
            kinds = (suite is Moe and options.routing) or defaults.kinds
            for shape, format in itertools.product(options.shapes or defaults.shapes, formats):
                scheme = schemes(context.library).get(format) if suite.takes_batches else None
                if scheme and not suite.takes_schemes:
                    continue
                problem = Problem(
                    format, shape, options.experts, options.top_k, scheme, tuple(tokens)
                )
                yield Job(name, rig, problem, list(itertools.product(kinds, tokens)))


def describe_row(row: Row, ffk_us: float | None) -> str:
    words = [str(row["impl"]), str(row["variant"])]
    median_us = row.get("median_us")
    if isinstance(median_us, float):
        words.append(f"{median_us:.2f}")
        if row["impl"] == "ffk" or not ffk_us or row["verdict"] == "WRONG":
            words.append(f"(error {row['error']:.1e})")
        else:
            words.append(f"({median_us / ffk_us:.2f}x)")
    if row["verdict"] != "ok":
        words.append(str(row["verdict"]))
    return " ".join(filter(None, words))


class Session:
    def __init__(self, options: Namespace, contexts: list[ffk.Context]) -> None:
        self._options, self._contexts = options, contexts
        self._jobs = list(plan(options, contexts))
        self._start = time.monotonic()
        self._complaints: set[str] = set()
        self.counts: Counter[str] = Counter()

    def _complain(self, text: str) -> None:
        # One cause, such as a package that is absent, takes out many rows.
        if text not in self._complaints:
            print(f"peers: {printable(text)}", file=sys.stderr, flush=True)
        self._complaints.add(text)

    def _record(self, rows: list[Row], writers: list[Writer]) -> None:
        for row in rows:
            for writer in writers:
                writer.write(row)
            verdict = str(row["verdict"])
            self.counts.update(["rows", verdict])
            if verdict in ("FAILED", "MISSING", "WRONG"):
                self.counts["failures" if row["impl"] == "ffk" else "missing"] += 1
            if row["note"]:
                self._complain(f"{row['impl']}: {row['note']}")

    def _run_case(self, job: Job, suite: Suite, kind: str, tokens: int) -> tuple[list[Row], str]:
        rig, wanted = job.rig, self._options.impl
        case = suite.case(tokens, kind)
        trials = [
            trial
            for trial in case.trials
            if (rig.gpu or not trial.needs_gpu) and (not wanted or trial.impl in wanted)
        ]
        common: Row = {
            "suite": job.suite,
            "format": job.problem.format,
            "hidden": job.problem.shape[0],
            "intermediate": job.problem.shape[1],
            "experts": 1,
            "tokens": tokens,
            "device": rig.context.device,
            "mode": "chained",
            "device_name": rig.name,
        }
        rows = judge(case, measure(rig, case, trials, self._options.repeats), common)
        first = rows[0].get("median_us") if rows and rows[0]["impl"] == "ffk" else None
        parts = [describe_row(row, first if isinstance(first, float) else None) for row in rows]
        if case.copies * case.read_bytes < rig.cold_bytes:
            parts.append("too small to stay cold")
        return rows, " | ".join(parts)

    def _run_job(self, job: Job, earlier_cases: int, writers: list[Writer]) -> None:
        suite = SUITES[job.suite](job.rig, job.problem)
        total = str(sum(len(each.batches) for each in self._jobs))
        for number, (kind, tokens) in enumerate(job.batches, earlier_cases + 1):
            rows, line = self._run_case(job, suite, kind, tokens)
            self._record(rows, writers)
            if rows:
                progress = f"[{number:{len(total)}}/{total}]"
                print(f"{progress} {job} {kind:8} {tokens or '':>5}  {line}", flush=True)

    def run(self, writers: list[Writer]) -> None:
        version = self._contexts[0].library.version().decode()
        devices = " ".join(f"{each.device}: {each.info.name.decode()}." for each in self._contexts)
        print(f"ffk {version}, torch {torch.__version__}. {devices}", end=" ")
        print(f"Microseconds per call, median of {self._options.repeats}.", flush=True)
        earlier_cases = 0
        for job in self._jobs:
            try:
                with job.rig.scope():
                    self._run_job(job, earlier_cases, writers)
            except (RuntimeError, MemoryError, ffk.Error) as error:  # No memory for the data, say.
                self.counts["failures"] += 1
                self._complain(f"{' '.join(str(job).split())}: {explain(error)}")
            earlier_cases += len(job.batches)

    def summary(self) -> str:
        counts = self.counts
        return (
            f"{counts['rows']} rows in {time.monotonic() - self._start:.1f} s. "
            f"Lost to a peer: {counts['LOSS']}. "
            f"Wrong or failed: {counts['failures']}. Peers missing or wrong: {counts['missing']}."
        )
