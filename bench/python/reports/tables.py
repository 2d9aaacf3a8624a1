"""Markdown: a table for each suite and device, with a line for each case."""

import re

from results import printable

from .cases import Case, curves, fault, figure, group_by, number, series_in, time_of

LEGEND = "Microseconds per call. In brackets is each time over ffk's in the same run."
OVERLAP = " Several files timed ffk on the same cases, and the first one's time is shown."
# Figures that only some suites have.
EXTRAS = {"requests_per_s": "Requests/s", "p50_us": "P50", "p99_us": "P99"}


def escape(text: str) -> str:
    return re.sub(r"([\\|<>\[\]*`&~]|\b_|_\b)", r"\\\1", printable(text))


def table(header: list[str], lines: list[list[str]], text_columns: int) -> str:
    """Columns are padded, to be read in a terminal too. Those after the first few hold figures."""
    cells = [[escape(cell) for cell in line] for line in [header, *lines]]
    columns = []
    for index, column in enumerate(zip(*cells, strict=True)):
        width, is_text = max(3, *map(len, column)), index < text_columns
        padded = [cell.ljust(width) if is_text else cell.rjust(width) for cell in column]
        columns.append([padded[0], "-" * (width - 1) + ("-" if is_text else ":"), *padded[1:]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def time_cell(case: Case, name: str) -> str:
    row = case.row(name)
    time, ratio = time_of(row), case.ratio(name)
    if not row or not time:
        return fault(row) if row else ""
    return figure(time) + (f" ({ratio:.2f})" if ratio and name != "ffk" else "")


def verdict_cell(case: Case) -> str:
    """A loss in any file counts: each has its own peers."""
    rows = [run["ffk"] for run in case.runs if "ffk" in run and not fault(run["ffk"])]
    return "LOSS" if any("LOSS" in str(row["verdict"]) for row in rows) else ""


def figure_columns(cases: list[Case]) -> dict[str, list[str]]:
    def cells(values: list[float | None]) -> list[str]:
        return [figure(value) if value else "" for value in values]

    columns = {"Floor": cells([case.floor_us for case in cases])}
    for name in series_in(cases):
        columns[name] = [time_cell(case, name) for case in cases]
    for name, title in EXTRAS.items():
        columns[title] = cells([number(case.row("ffk"), name) for case in cases])
    columns["Verdict"] = [verdict_cell(case) for case in cases]
    return {title: column for title, column in columns.items() if any(column)}


def section(cases: list[Case]) -> list[str]:
    first = cases[0].labels
    varying = [name for name in first if any(case.labels[name] != first[name] for case in cases)]
    shown = varying + [name for name in ("tokens",) if name not in varying and first[name]]
    fixed = [text for name, text in first.items() if name not in ("suite", *shown) and text]
    figures = figure_columns(cases)
    lines = [
        [case.labels[name] for name in shown] + [column[index] for column in figures.values()]
        for index, case in enumerate(cases)
    ]
    header = [name.capitalize() for name in shown] + list(figures)
    rows = [row for case in cases for run in case.runs for row in run.values()]
    notes = dict.fromkeys(
        "- " + escape(f"{row['impl']} {fault(row)}: {row['note']}")
        for row in rows
        if fault(row) and row["note"]
    )
    return [
        "## " + escape(f"{first['suite']} on {cases[0].device_name}"),
        escape(", ".join(fixed)),
        table(header, lines, len([name for name in shown if name != "tokens"])),
        "\n".join(notes),
    ]


def markdown(cases: list[Case]) -> str:
    ordered = [case for curve in curves(cases) for case in curve]
    groups = group_by(ordered, lambda case: (case.labels["suite"], case.device_name))
    overlap = any(sum("ffk" in run for run in case.runs) > 1 for case in cases)
    legend = LEGEND + (OVERLAP if overlap else "")
    blocks = ["# Results", legend, *(block for each in groups.values() for block in section(each))]
    return "\n\n".join(filter(None, blocks)) + "\n"
