"""Turns result files of `ffk bench` and peers.py into tables, Parquet and plots, or compares two.

The exit status is 1 if --compare finds a regression, and 2 for bad input. See docs/peers.md.
"""

import argparse
import io
import math
import sys
from pathlib import Path

from reports.cases import gather
from reports.comparison import compare
from reports.folder import write_folder
from reports.reading import BadInput, read
from reports.tables import markdown
from results import COLUMNS, Row, printable

EXIT_REGRESSED, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130

Condition = tuple[str, list[str]]


def condition(text: str) -> Condition:
    column, equals, values = text.partition("=")
    if not equals or column not in COLUMNS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a column and values, as in format=bf16")
    return column, values.split(",")


def percentage(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 0 <= value < math.inf:
        raise ValueError
    return value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="CSV or JSON")
    add("--output", type=Path, metavar="FOLDER", help="without it, the tables are printed")
    add("--plots", choices=("svg", "png", "none"), default="svg", help="their format (svg)")
    add(
        "--only",
        type=condition,
        action="append",
        default=[],
        metavar="COLUMN=A,B",
        help="keep the rows with one of these values; may be repeated",
    )
    add("--compare", action="store_true", help="list ffk's regressions from one file to the other")
    add("--threshold", type=percentage, default=5, help="percent slower that counts as one (5)")
    options = parser.parse_intermixed_args()
    if options.compare and (len(options.files) != 2 or options.output):
        parser.error("--compare takes the old file and the new one, and no --output")
    return options


def warn(text: object) -> None:
    print(f"report: {printable(text)}", file=sys.stderr)


def select(paths: list[Path], conditions: list[Condition]) -> list[Row]:
    rows = [row for path in paths for row in read(path, warn)]
    for column, values in conditions:
        texts = ["" if row[column] is None else str(row[column]) for row in rows]
        rows = [row for row, text in zip(rows, texts, strict=True) if text in values]
        if not rows:
            known = ", ".join(list(dict.fromkeys(texts))[:20])
            raise BadInput(f"no row has {column}={','.join(values)}; they have {known}")
    return rows


def run(options: argparse.Namespace) -> int:
    if options.compare:
        old, new = (gather(select([path], options.only)) for path in options.files)
        comparison = compare(old, new, options.threshold, warn)
        print(comparison.text, end="")
        return EXIT_REGRESSED if comparison.regressions else 0
    rows = select(list(dict.fromkeys(options.files)), options.only)
    if options.output:
        for path in write_folder(rows, options.output, options.plots):
            print(printable(path))
    else:
        print(markdown(gather(rows)), end="")
    return 0


def main() -> int:
    options = parse_options()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Files may hold what the terminal cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return run(options)
    except (BadInput, OSError) as error:
        warn(error)
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
