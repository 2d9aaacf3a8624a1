"""The comparisons of `make test-torch`. docs/cli.md lists the environment variables."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from binding import Library

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("FFK_BUILD_DIR", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def device():
    return os.environ.get("FFK_DEVICE", "cpu")


@pytest.fixture(scope="module")
def library(build, device):
    opened = Library(build, device)
    yield opened
    opened.close()


def run_program(build, device, arguments, status):
    command = [build / "ffk", *map(str, arguments), "--device", device]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.fixture(scope="session")
def ffk(build, device):
    """Runs the program, which must succeed, and returns what it printed."""
    return lambda *arguments: run_program(build, device, arguments, 0).stdout


@pytest.fixture(scope="session")
def refusal(build, device):
    """Runs the program, which must refuse, and returns its message."""
    return lambda *arguments: run_program(build, device, arguments, 2).stderr


@pytest.fixture(scope="session")
def layer_error(ffk, tmp_path_factory):
    """The worst token's relative L2 error of `ffk run`, as PyTorch computes it."""
    safetensors = pytest.importorskip("safetensors.torch")
    folder = tmp_path_factory.mktemp("run")

    def measure(model, x, wanted, *flags):
        safetensors.save_file({"x": x.contiguous()}, folder / "x.safetensors")
        output = folder / "y.safetensors"
        ffk("run", model, "--input", folder / "x.safetensors", "--output", output, *flags)
        y = safetensors.load_file(output)["y"]
        assert (y.dtype, y.shape) == (x.dtype, wanted.shape)
        return ((y.double() - wanted).norm(dim=-1) / wanted.double().norm(dim=-1)).max().item()

    return measure


@pytest.fixture(scope="session")
def trained_model():
    """The folder of SmolLM2-135M-Instruct in the Hugging Face cache."""
    hub = pytest.importorskip("huggingface_hub")
    name, patterns = "HuggingFaceTB/SmolLM2-135M-Instruct", ["config.json", "*.safetensors"]
    try:
        return hub.snapshot_download(name, allow_patterns=patterns)
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")


@pytest.fixture(scope="session")
def real_layer(request, tmp_path_factory):
    """A folder made by tools/cut_layer.py."""
    if "FFK_REAL_LAYER" in os.environ:
        return Path(os.environ["FFK_REAL_LAYER"])
    request.getfixturevalue("trained_model")
    folder = tmp_path_factory.mktemp("real-layer")
    subprocess.run([sys.executable, ROOT / "tools/cut_layer.py", folder], check=True)
    return folder
