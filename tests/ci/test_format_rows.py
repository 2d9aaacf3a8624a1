"""A row of core/formats.h that has no decoder stops the CPU kernels from compiling."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def compile_with(folder, table):
    (folder / "core").mkdir()
    (folder / "core" / "formats.h").write_text(table)
    command = [os.environ.get("CC", "cc"), "-std=c11", "-fsyntax-only", "-DFFK_TYPE_NEW=99"]
    command += [f"-I{path}" for path in (folder, ROOT, ROOT / "include")]
    command.append(ROOT / "cpu_fallback" / "simd" / "portable.c")
    return subprocess.run(command, capture_output=True, text=True)


def test_the_table_compiles_as_it_is(tmp_path):
    result = compile_with(tmp_path, (ROOT / "core" / "formats.h").read_text())
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("copied", "missing"),
    [
        ("BF16", "vec_from_new"),
        ("E4M3", "vec_from_new"),
        ("U4", "vec_scaled_new"),
        ("Q4_0", "FFK_CPU_FORMAT_NEW"),
    ],
)
def test_a_row_without_a_decoder_does_not_compile(tmp_path, copied, missing):
    table = (ROOT / "core" / "formats.h").read_text()
    table, rows = re.subn(rf"X\({copied}, +\w+,([^)]*)\)", r"\g<0> X(NEW, new,\1)", table)
    assert rows == 1
    result = compile_with(tmp_path, table)
    assert result.returncode != 0
    assert missing in result.stderr
