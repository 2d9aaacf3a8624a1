"""Tests of bench/python. FFK_BUILD_DIR names the build, if it is not build/."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "bench/python"
sys.path.insert(0, str(TOOLS))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("FFK_BUILD_DIR", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def library_path(build):
    return build / "libffk.so"
