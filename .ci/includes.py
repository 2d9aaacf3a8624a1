#!/usr/bin/env python3
"""Checks which folder includes which. Run it in the project's root, on the files named."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What the files of a folder may include, beside the public headers. A file takes the rule of the
# deepest folder that it is in. A folder without a rule is an error, so a new one gets a decision.
ALLOWED: dict[str, list[str]] = {
    "include/": [],
    "core/": ["core/"],
    "cuda/": ["cuda/", "core/"],
    "cpu_fallback/": ["cpu_fallback/", "core/"],
    "host/": ["host/", "core/", "cpu_fallback/scratch.h"],
    "host/gpu/": ["host/gpu/", "core/", "cuda/launch.h"],
    "checkpoint/": ["checkpoint/"],
    "reference/": ["reference/"],
    "arguments/": ["arguments/"],
    "attention/": ["attention/"],
    "bench/": ["bench/", "arguments/", "attention/", "reference/"],
    "cli/": ["cli/", "arguments/", "reference/", "bench/bench.h"],
    "cli/quantize/": ["cli/", "arguments/", "reference/"],
    "examples/": ["examples/", "attention/"],
    "python/": ["python/"],
    "integrations/llama.cpp/": ["integrations/llama.cpp/"],
    "tests/": [""],
    # The tests' reference must share no arithmetic with what it judges.
    "tests/support/": ["tests/support/"],
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def resolve(source: Path, name: str) -> str | None:
    """The file of the project that `name` stands for, or None for a system header."""
    for folder in (source.parent, Path(), Path("include")):
        if (folder / name).is_file():
            return os.path.relpath(folder / name)
    return None


def faults(source: Path) -> Iterator[str]:
    path = os.path.relpath(source)
    folder = max((key for key in ALLOWED if path.startswith(key)), key=len, default=None)
    if folder is None:
        yield f"{path}: its folder has no rule in .ci/includes.py"
        return
    allowed = ("include/", *ALLOWED[folder])
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        target = resolve(source, match[1]) if match else None
        if target and not target.startswith(allowed):
            yield f"{path}:{number}: {folder} may not include {target}, only {', '.join(allowed)}"


def main() -> int:
    found = [fault for name in sys.argv[1:] for fault in faults(Path(name))]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
