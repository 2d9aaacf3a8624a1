"""abi/check.py on a small library, changed in one way at a time."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "abi" / "check.py"

HEADER = """
#include <stddef.h>
typedef struct handle handle;
typedef enum kind { FIRST = 1, SECOND = 2, } kind;
typedef struct plain { long a; } plain;
typedef struct inner { size_t struct_size; long depth; } inner;
typedef struct desc { size_t struct_size; const inner *in; char flag; kind k; int last; } desc;
"""
SOURCE = """
#include "include/api.h"
#include "private/api.h"
int run(handle *h, const desc *d, int count) { return h && d && count; }
int other(const plain *p) { return !p; }
"""
PRIVATE_HEADER = "struct handle { int secret; };"
FILES = {"include/api.h": HEADER, "private/api.h": PRIVATE_HEADER, "api.c": SOURCE}
APPEND = ("int last;", "int last; long more;")

ACCEPTED = {
    "nothing": [],
    "added function": [("int other(", "int added(void) { return 0; } int other(")],
    "added enumerator": [("SECOND = 2,", "SECOND = 2, THIRD = 3,")],
    "appended field": [APPEND],
    "appended field of a new type": [("int last;", "int last; struct fresh { long f; } *more;")],
    "appended field of an inner struct": [("long depth;", "long depth; int more;")],
    "private struct": [("int secret;", "double other; int secret;")],
    "renamed parameter": [("count", "n")],
}
REJECTED = {
    "removed function": ([("int other(", "static int other(")], "other"),
    "changed parameter": ([("int count", "long count")], "parameter 3"),
    "changed enumerator": ([("SECOND = 2", "SECOND = 3")], "SECOND"),
    "removed enumerator": ([("SECOND = 2,", "")], "SECOND"),
    "changed field": ([("int last;", "float last;")], "float"),
    "widened last field": ([("int last;", "long last;")], "long"),
    "renamed field": ([("char flag;", "char mark;")], "mark"),
    "removed field": ([("char flag;", "")], "flag"),
    "inserted field": ([("const inner", "long early; const inner")], "early"),
    "field in a hole": ([("char flag;", "char flag; char hole;")], "hole"),
    "field in the tail padding": ([("int last;", "int last; int tail;")], "tail"),
    "that and one past it": ([("int last;", "int last; int tail; long more;")], "tail"),
    "changed field of a grown struct": ([APPEND, ("char flag;", "short flag;")], "short"),
    "changed field behind a grown struct": ([APPEND, ("long depth;", "double depth;")], "double"),
    "changed handle": ([("(handle *h", "(struct another *h")], "another"),
    "grown struct without a size": ([("long a;", "long a; long b;")], "plain"),
}


def check(folder, edits, *options, debug="-g"):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        for old, new in edits:
            text = text.replace(old, new)
        (folder / name).write_text(text)
    build = ["cc", debug, "-shared", "-fPIC", "-o", "libapi.so", "api.c"]
    subprocess.run(build, cwd=folder, check=True)
    command = [sys.executable, CHECK, "--records=.", "--headers=include", *options, "libapi.so"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture
def recorded(tmp_path):
    assert check(tmp_path, [], "--record").returncode == 0
    return tmp_path


@pytest.mark.parametrize("change", ACCEPTED)
def test_accepts(recorded, change):
    assert all(old in "".join(FILES.values()) for old, _ in ACCEPTED[change])
    result = check(recorded, ACCEPTED[change])
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("change", REJECTED)
def test_rejects(recorded, change):
    edits, named = REJECTED[change]
    result = check(recorded, edits)
    assert result.returncode == 1 and "breaks the ABI" in result.stderr
    assert named in result.stdout


def test_a_library_without_types_does_not_pass(recorded):
    result = check(recorded, [], debug="-g0")
    assert result.returncode == 1 and "no debug information" in result.stderr
