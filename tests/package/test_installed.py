"""What the wheel holds."""

import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import ffk

PACKAGE = Path(ffk.__file__).parent


def test_one_typed_wheel_serves_every_python():
    assert "Tag: py3-none-linux" in metadata.distribution("ffk").read_text("WHEEL")
    assert metadata.version("ffk") == ffk.Library().version().decode()
    assert (PACKAGE / "py.typed").is_file()


def test_it_brings_the_program(tmp_path):
    script = shutil.which("ffk")
    assert "find_spec" in Path(script).read_text()
    command = [script, "run", "--device", "cpu", "--check"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0
    assert subprocess.run([script, "no-such-command"], check=False).returncode == 2


def test_the_operators_use_only_the_stable_abi():
    listing = subprocess.check_output(["nm", "-DCu", PACKAGE / "lib/libffk_torch.so"], text=True)
    assert "aoti_torch_empty_strided" in listing
    assert not [each for each in listing.splitlines() if "::" in each and "@" not in each]


def test_the_benchmark_of_models_times_both_sides(device, tmp_path):
    tool = Path(__file__).resolve().parents[2] / "bench/python/models.py"
    command = [sys.executable, tool, "moe", "dense-eager", "--device", str(device)]
    small = ["--shrink", "16", "--layers", "1", "--repeats", "1"]
    profile = tmp_path / "profile.txt"
    printed = subprocess.check_output([*command, *small, "--profile", profile], text=True)
    assert re.search(r"moe +1 token, eager +ffk [\d.]+ .* stock [\d.]+", printed)
    assert re.search(r"generate\(\), 1 layers +ffk [\d.]+ . stock [\d.]+", printed)
    assert profile.read_text().count("Host, each function") == 2
