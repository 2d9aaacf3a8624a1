"""Which GPU code a build makes for the cards that nvidia-smi lists."""

import os
import subprocess
from pathlib import Path

import pytest

MODULE = Path(__file__).parents[2] / "cmake" / "Architectures.cmake"


@pytest.mark.parametrize(
    ("wanted", "smi", "expected"),
    [
        ("auto", "echo 9.0", "90a-real"),
        ("auto", "echo 8.6; echo 12.0; echo 8.6", "86-real;120-real"),
        ("auto", "echo 8.0; echo 11.0; echo 7.5", "80-real;80-virtual"),
        ("auto", "echo 7.5", "90a-real;80-virtual"),
        ("auto", "echo NVML library version: 580.1; exit 18", "90a-real;80-virtual"),
        ("all", "echo 9.0", "80-real;86-real;89-real;90a-real;100-real;120-real;80-virtual"),
        ("89-real", "echo 9.0", "89-real"),
    ],
)
def test_architectures(tmp_path, wanted, smi, expected):
    program = tmp_path / "nvidia-smi"
    program.write_text(f"#!/bin/sh\n{smi}\n")
    program.chmod(0o755)
    script = tmp_path / "ask.cmake"
    script.write_text(
        f'include("{MODULE}")\nffk_resolve_architectures({wanted} got)\nmessage("${{got}}")\n'
    )
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["cmake", "-P", script], env=environment, check=True, capture_output=True, text=True
    )
    assert done.stderr.strip() == expected
