"""Tests of the installed package: `make test-package`. FFK_DEVICE=cuda moves them to a GPU."""

import os
import sys
from pathlib import Path

import pytest
import torch

# The tiny models and the makers' formats are shared with the program's tests.
sys.path.append(str(Path(__file__).resolve().parents[1] / "cli/torch"))

# On a GPU, transformers would otherwise download kernels for every model that it loads.
os.environ["USE_HUB_KERNELS"] = "NO"

torch.backends.cudnn.allow_tf32 = False  # It would magnify the last bits of an f32 input.


@pytest.fixture(scope="session")
def device():
    return torch.empty(0, device=os.environ.get("FFK_DEVICE", "cpu")).device


@pytest.fixture
def gpu(device):
    if device.type != "cuda":
        pytest.skip("needs a GPU, and FFK_DEVICE=cuda")
    return device


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield
