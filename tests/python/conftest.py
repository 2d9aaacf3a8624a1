"""Tests of bench/python and the ctypes binding. FFK_BUILD_DIR names another build than build/."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "bench/python"), str(ROOT / "python")]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("FFK_BUILD_DIR", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def library_path(build):
    return build / "libffk.so"
