"""Reads result files into typed rows, or says what is wrong with them and where."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from results import COLUMNS, Row, Value

REQUIRED = ("suite", "format", "hidden", "intermediate", "tokens", "impl", "device", "median_us")
Record = tuple[str, dict[str, object]]  # Where it is in the file, and its fields.
Warn = Callable[[str], None]


class BadInput(Exception):
    pass


def csv_records(text: str, warn: Warn) -> Iterator[Record]:
    reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    try:
        lines = [(reader.line_num, fields) for fields in reader if "".join(fields).strip()]
    except csv.Error as error:
        raise BadInput(f"line {reader.line_num}: {error}") from None
    names = [name.strip() for name in lines.pop(0)[1]] if lines else []
    if len(names) < 2:
        raise BadInput("its first line is not a list of columns separated by commas")
    if twice := [name for name in COLUMNS if names.count(name) > 1]:
        raise BadInput(f"it has two columns named '{twice[0]}'")
    require_columns(names)
    if lines and len(lines[-1][1]) < len(names) and not text.endswith("\n"):
        warn(f"line {lines.pop()[0]} is cut short, and is left out")
    for number, fields in lines:
        if len(fields) != len(names):
            raise BadInput(f"line {number} has {len(fields)} fields; the header has {len(names)}")
        yield f"line {number}", dict(zip(names, fields, strict=True))


def parse_array(text: str, warn: Warn) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        # Both tools put each row on a line, so a run that was killed spoils only the last line.
        for kept in (text, text.rstrip().rpartition("\n")[0]):
            try:
                rows = json.loads(kept.rstrip().removesuffix(",") + "]")
            except json.JSONDecodeError:
                continue
            if not text.rstrip().endswith("]"):
                warn(f"it is cut short; its {len(rows)} whole rows are used")
                return rows
        raise BadInput(f"line {error.lineno} is not valid JSON: {error.msg}") from None


def json_records(text: str, warn: Warn) -> Iterator[Record]:
    try:
        rows = parse_array(text, warn)
    except (RecursionError, ValueError):
        raise BadInput("its JSON is nested too deeply, or holds too long a number") from None
    if not isinstance(rows, list):
        raise BadInput("its JSON is not an array of rows")
    for number, fields in enumerate(rows, 1):
        if not isinstance(fields, dict):
            raise BadInput(f"row {number} is not an object")
        require_columns(list(fields), f"row {number}")
        yield f"row {number}", fields


def require_columns(names: list[str], subject: str = "it") -> None:
    if absent := [name for name in REQUIRED if name not in names]:
        raise BadInput(f"{subject} is no benchmark result: it lacks {', '.join(absent)}")


def as_text(value: object) -> str:
    """JSON can hold halves of surrogate pairs, which no output file can."""
    return re.sub("[\ud800-\udfff]", "\ufffd", "" if value is None else str(value).strip())


def convert(value: object, kind: type) -> Value:
    if kind is str:
        return as_text(value)
    if value is None or value == "":
        return None
    number = float(str(value))
    if kind is float:
        return number if math.isfinite(number) else None
    if not (number.is_integer() and 0 <= number < 2**63):
        raise ValueError
    return int(number)


def typed_row(place: str, fields: dict[str, object]) -> Row:
    row: Row = {}
    for name in COLUMNS | fields:
        kind = COLUMNS.get(name, str)  # A later release's columns are kept, as text.
        try:
            row[as_text(name)] = convert(fields.get(name), kind)
        except ValueError:
            wanted = "a count" if kind is int else "a number"
            raise BadInput(f"{place}: {name} is '{fields[name]!s:.40}', not {wanted}") from None
    if empty := [name for name in REQUIRED if name != "median_us" and row[name] in ("", None)]:
        raise BadInput(f"{place}: {empty[0]} is empty")
    return row


def read(path: Path, warn: Warn) -> list[Row]:
    """Every row has all of COLUMNS, and `file`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if not text.strip():
            raise BadInput("it is empty")
        parse = json_records if text.lstrip()[0] in "[{" else csv_records
        rows = [typed_row(*each) for each in parse(text, lambda why: warn(f"{path}: {why}"))]
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path}: it is not CSV or JSON in UTF-8") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    if not rows:
        raise BadInput(f"{path}: it has no rows")
    return [row | {"file": as_text(path)} for row in rows]
