"""Lists where ffk got slower or went wrong between two result files."""

from dataclasses import dataclass

from results import Row

from .cases import Case, counted, fault, figure, number, time_of
from .reading import BadInput, Warn
from .tables import table

Key = tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    text: str
    regressions: int


def ffk_rows(cases: list[Case]) -> dict[Key, Row]:
    """By the words that name them. The card's name is not among those, so cards can be compared."""
    rows = {}
    for case in cases:
        words = case.labels | {"tokens": counted(case.tokens, "token")}
        for row in case.runs[0].values():
            if row["impl"] == "ffk":
                rows[(*words.values(), str(row["variant"]))] = row
    return rows


def change(old: float | None, new: float | None) -> str:
    return f"{new / old - 1:+.1%}" if old and new else ""


def line(key: Key, old: Row | None, new: Row) -> list[str]:
    def shown(row: Row | None) -> str:
        time = time_of(row)
        return figure(time) if time else fault(row) if row else ""

    spread = max(number(row, "spread") or 0 for row in (old, new))
    return [
        ", ".join(filter(None, key)),
        shown(old),
        shown(new),
        change(time_of(old), time_of(new)),
        f"{spread:.1%}" if spread else "",
        *(change(number(old, name), number(new, name)) for name in ("floor_us", "best_peer_us")),
    ]


def compare(old_cases: list[Case], new_cases: list[Case], percent: float, warn: Warn) -> Comparison:
    old, new = ffk_rows(old_cases), ffk_rows(new_cases)
    shared = [key for key in new if key in old]
    if not shared:
        raise BadInput("the files have none of ffk's rows in common")
    for before, after in dict.fromkeys(
        (old[k]["device_name"], new[k]["device_name"]) for k in shared
    ):
        if before != after:
            warn(f"the old times are from {before} and the new ones from {after}")

    bar, ratios = 1 + percent / 100, {}
    for key in shared:
        old_us, new_us = time_of(old[key]), time_of(new[key])
        if old_us and new_us:
            ratios[key] = new_us / old_us
    broken = [key for key in new if fault(new[key]) and not (key in old and fault(old[key]))]
    slower = sorted((key for key in ratios if ratios[key] > bar), key=lambda key: -ratios[key])
    faster = sum(ratio < 1 / bar for ratio in ratios.values())
    still_broken = sum(bool(fault(old[key]) and fault(new[key])) for key in shared)

    text = (
        f"{len(shared)} rows compared. Slower by over {percent:g}%: {len(slower)}. "
        f"Faster: {faster}. Newly wrong or failed: {len(broken)}. Still so: {still_broken}. "
        f"Only in the old file: {len(old) - len(shared)}. In the new: {len(new) - len(shared)}.\n"
    )
    if lines := [line(key, old.get(key), new[key]) for key in broken + slower]:
        header = ["Regression", "Old", "New", "Change", "Spread", "Floor", "Best peer"]
        text = f"{table(header, lines, 1)}\n\n{text}"
    return Comparison(text, len(lines))
