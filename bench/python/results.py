"""The rows that `ffk bench` and peers.py write: their columns, and the files that hold them."""

import csv
import io
import json
import math
import os
import unicodedata
from collections.abc import Mapping
from pathlib import Path

Value = str | int | float | None
Row = dict[str, Value]

# In the order of `ffk bench --csv`. docs/benchmarks.md says what they mean.
COLUMNS: dict[str, type[str | int | float]] = {
    "suite": str,
    "op": str,
    "format": str,
    "hidden": int,
    "intermediate": int,
    "experts": int,
    "tokens": int,
    "impl": str,
    "device": str,
    "mode": str,
    "median_us": float,
    "floor_us": float,
    "error": float,
    "variant": str,
    "scales": str,
    "output": str,
    "spread": float,
    "target_us": float,
    "best_peer_us": float,
    "verdict": str,
    "tolerance": float,
    "bytes": int,
    "copies": int,
    "device_name": str,
    "kernels": str,
    "note": str,
    "top_k": int,
    "routing": str,
    "memory": str,
    "callers": int,
    "requests": int,
    "requests_per_s": float,
    "latency_ratio": float,
    **{f"{name}_us": float for name in ("mean", "min", "max", "p50", "p90", "p95", "p99")},
}


def printable(text: object) -> str:
    """Spells out the characters that would steer a terminal or reorder a line."""
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(
        ascii(each)[1:-1] if unicodedata.category(each) in hidden else each for each in str(text)
    )


class Writer:
    """Writes CSV or a JSON array. What the file held stays until there is a first row to put in its
    place. Each row is written at once, so it outlasts a run that is killed."""

    def __init__(self, path: Path, as_json: bool) -> None:
        self._path, self._as_json, self._rows = path, as_json, 0
        self._created = not os.path.lexists(path)
        if path.is_file():
            with path.open("rb") as old:
                if b"\0" in old.read(512):
                    raise FileExistsError(
                        f"{path} is not a text file, so results do not replace it"
                    )
        self._file = path.open("ab", buffering=0)

    def is_same_file(self, other: "Writer") -> bool:
        return self._path.samefile(other._path)

    def write(self, row: Mapping[str, Value]) -> None:
        values = {name: self._stored(row.get(name), kind) for name, kind in COLUMNS.items()}
        text = io.StringIO()
        if self._as_json:
            text.write(f"{',' if self._rows else '['}\n  {json.dumps(values)}")
        else:
            heading = [] if self._rows else [list(COLUMNS)]
            csv.writer(text, lineterminator="\n").writerows([*heading, list(values.values())])
        # The first row is tried behind the old contents, so that a full disk does not cost them.
        self._append(text.getvalue())
        if not self._rows and self._path.is_file():
            self._file.truncate(0)
            self._append(text.getvalue())
        self._rows += 1

    def _append(self, text: str) -> None:
        """A failure leaves the file as it was."""
        data, size = text.encode(errors="backslashreplace"), os.fstat(self._file.fileno()).st_size
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            if self._path.is_file():
                self._file.truncate(size)
            raise OSError(error.errno, error.strerror, str(self._path)) from None

    @staticmethod
    def _stored(value: Value, kind: type) -> Value:
        if isinstance(value, float):
            return float(f"{value:.6g}") if math.isfinite(value) else None
        return "" if value is None and kind is str else value

    def close(self) -> None:
        with self._file:
            if self._as_json and self._rows:
                self._append("\n]\n")
        if self._created and not self._rows:
            self._path.unlink(missing_ok=True)
