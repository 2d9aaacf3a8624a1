""".ci/includes.py on small trees with one include each."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / ".ci" / "includes.py"
HEADERS = [
    "include/ffk/ffk.h",
    "core/step.h",
    "cuda/launch.h",
    "cuda/ptx.cuh",
    "cpu_fallback/scratch.h",
    "cpu_fallback/pool.h",
    "host/plan/plan.h",
    "bench/bench.h",
    "bench/rig.h",
    "examples/failure.h",
    "reference/reference.h",
]


def check(root, source, line):
    for name in [*HEADERS, source]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"\n{line}\n" if name == source else "")
    return subprocess.run([sys.executable, CHECK, source], cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("checkpoint/a.c", "#include <ffk/ffk.h>"),
        ("checkpoint/a.c", "#include <stdio.h>"),
        ("cuda/a.cu", '#include "core/step.h"'),
        ("host/gpu/a.c", '#include "cuda/launch.h"'),
        ("host/plan/a.c", '#include "cpu_fallback/scratch.h"'),
        ("cli/a.c", '#include "bench/bench.h"'),
        ("examples/decoder/a.c", '#include "../failure.h"'),
        ("tests/host/a.cpp", '#include "host/plan/plan.h"'),
    ],
)
def test_an_allowed_include_passes(tmp_path, source, line):
    result = check(tmp_path, source, line)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("source", "line", "target"),
    [
        ("cuda/a.cu", '#include "host/plan/plan.h"', "host/plan/plan.h"),
        ("core/a.c", '#include "cuda/launch.h"', "cuda/launch.h"),
        ("host/gpu/a.c", '#include "cuda/ptx.cuh"', "cuda/ptx.cuh"),
        ("host/plan/a.c", '#include "cuda/launch.h"', "cuda/launch.h"),
        ("host/plan/a.c", '#include "cpu_fallback/pool.h"', "cpu_fallback/pool.h"),
        ("checkpoint/a.c", " #  include <core/step.h>", "core/step.h"),
        ("bench/a.c", '#include "../examples/failure.h"', "examples/failure.h"),
        ("cli/a.c", '#include "bench/rig.h"', "bench/rig.h"),
        ("cli/quantize/a.c", '#include "bench/bench.h"', "bench/bench.h"),
        ("tests/support/a.cpp", '#include "reference/reference.h"', "reference/reference.h"),
    ],
)
def test_a_forbidden_include_fails_with_its_place(tmp_path, source, line, target):
    result = check(tmp_path, source, line)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{source}:2: ")
    assert f"may not include {target}" in result.stderr


def test_a_folder_without_a_rule_fails(tmp_path):
    result = check(tmp_path, "new/a.c", "")
    assert result.returncode == 1
    assert "no rule" in result.stderr
