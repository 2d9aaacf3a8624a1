"""Gathers rows into cases: one job on one device, and each implementation's time for it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from results import Row, Value

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

Labels = dict[str, str]


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Groups come in the order in which they are first met."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def number(row: Row | None, column: str) -> float | None:
    """A positive figure. Subtracting the isolated mode's spacer can leave one that is not."""
    value = row[column] if row else None
    return value if isinstance(value, int | float) and value > 0 else None


def fault(row: Row) -> str:
    """Why the row's time must not be used, or nothing."""
    if row["verdict"] in ("FAILED", "MISSING", "WRONG"):
        return str(row["verdict"])
    return "MISSING" if row["median_us"] is None else ""


def time_of(row: Row | None) -> float | None:
    return number(row, "median_us") if row and not fault(row) else None


def figure(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 1000 else 0}f}"


def counted(count: Value, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}" if count else ""


def labels(row: Row) -> Labels:
    """What tells cases apart, in words. Those that do not apply are empty."""
    sizes = [row["hidden"], row["intermediate"]]
    if row["suite"] in ("dequant", "int8"):  # As --shapes spells them: outputs first.
        sizes.reverse()
    experts = counted(row["experts"], "expert") if row["experts"] != 1 else ""
    return {
        "suite": str(row["suite"]),
        "device": str(row["device"]).partition(":")[0],
        "op": str(row["op"]) if row["op"] != row["suite"] else "",
        "format": str(row["format"]),
        "shape": "{} x {}".format(*sizes),
        "experts": f"{row['top_k']} of {experts}" if experts and row["top_k"] else experts,
        **{name: str(row[name]) for name in ("scales", "output", "routing", "memory", "mode")},
        "callers": counted(row["callers"], "caller"),
        "tokens": str(row["tokens"] or ""),
    }


def series(row: Row) -> str:
    return f"{row['impl']} {row['variant']}".rstrip()


def middle(repeats: list[Row]) -> Row:
    """One row for a trial that a file repeats: a faulty one if any is, or else the median."""
    faulty = [row for row in repeats if fault(row)]
    ordered = sorted(repeats, key=lambda row: time_of(row) or 0)
    return faulty[0] if faulty else ordered[len(ordered) // 2]


@dataclass(frozen=True)
class Case:
    labels: Labels
    device_name: str
    tokens: int
    runs: list[dict[str, Row]]  # For each file that has the case, its rows by series.

    def _run_of(self, name: str) -> dict[str, Row]:
        """The first file that timed the series, unless one found it wrong."""
        runs = [run for run in self.runs if name in run]
        rank = {"WRONG": 0, "FAILED": 0, "": 1, "MISSING": 2}
        return min(runs, key=lambda run: rank[fault(run[name])], default={})

    def row(self, name: str) -> Row | None:
        return self._run_of(name).get(name)

    def ratio(self, name: str) -> float | None:
        """The series' time over ffk's, always within one file: cards and days differ."""
        run = self._run_of(name)
        own, ffk = time_of(run.get(name)), time_of(run.get("ffk"))
        return own / ffk if own and ffk else None

    @property
    def floor_us(self) -> float | None:
        floors = (number(row, "floor_us") for run in self.runs for row in run.values())
        return next(filter(None, floors), None)


def gather(rows: list[Row]) -> list[Case]:
    """Rows of single plans are left out: they are many, and their numbers do not last."""
    rows = [row for row in rows if not str(row["variant"]).startswith("plan ")]
    cases = []
    for same in group_by(rows, lambda row: (row["device_name"], *labels(row).values())).values():
        runs = [
            {name: middle(repeats) for name, repeats in group_by(run, series).items()}
            for run in group_by(same, lambda row: row["file"]).values()
        ]
        first = same[0]
        name = str(first["device_name"] or first["device"])
        cases.append(Case(labels(first), name, int(first["tokens"] or 0), runs))
    return cases


def series_in(cases: list[Case]) -> list[str]:
    """ffk, its variants, and then the others as they are first met."""
    names = dict.fromkeys(name for case in cases for run in case.runs for name in run)
    return sorted(names, key=lambda name: (name != "ffk", not name.startswith("ffk ")))


def curves(cases: list[Case]) -> list[list[Case]]:
    """Runs of cases that differ only in their tokens, fewest first."""
    groups = group_by(
        cases, lambda case: (case.device_name, *(case.labels | {"tokens": ""}).values())
    )
    return [sorted(group, key=lambda case: case.tokens) for group in groups.values()]
