"""The rows that `ffk bench` and peers.py write: their columns, and the files that hold them."""

import csv
import json
import math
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
    """Writes CSV or a JSON array. Each row is flushed, so it outlasts a run that is killed."""

    def __init__(self, path: Path, as_json: bool) -> None:
        self._file = path.open("w", encoding="utf-8", newline="")
        self._csv = None if as_json else csv.writer(self._file, lineterminator="\n")
        self._rows = 0
        if self._csv:
            self._csv.writerow(COLUMNS)
        else:
            self._file.write("[")

    def write(self, row: Mapping[str, Value]) -> None:
        values = {name: self._stored(row.get(name), kind) for name, kind in COLUMNS.items()}
        if self._csv:
            self._csv.writerow(values.values())
        else:
            self._file.write(f"{',' if self._rows else ''}\n  {json.dumps(values)}")
        self._rows += 1
        self._file.flush()

    @staticmethod
    def _stored(value: Value, kind: type) -> Value:
        if isinstance(value, float):
            return float(f"{value:.6g}") if math.isfinite(value) else None
        return "" if value is None and kind is str else value

    def close(self) -> None:
        if not self._csv:
            self._file.write("\n]\n")
        self._file.close()
