"""Every row and column, typed, for tools that query."""

from pathlib import Path

import pyarrow
import pyarrow.parquet

from results import COLUMNS, Row

TYPES = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64()}


def write_parquet(rows: list[Row], path: Path) -> None:
    names = dict.fromkeys(name for row in rows for name in row)
    schema = pyarrow.schema([(name, TYPES[COLUMNS.get(name, str)]) for name in names])
    with path.open("wb") as file:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, schema), file)


def holds_results(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return {"suite", "median_us", "file"} <= set(pyarrow.parquet.read_schema(file).names)
    except pyarrow.ArrowException:
        return False
