"""A trained layer on real hidden states. With `pytest -s` it prints each format's error."""

import runpy
from pathlib import Path

import pytest

safetensors = pytest.importorskip("safetensors.torch")


def test_matches_pytorch(ffk, real_layer):
    data = real_layer / "data.safetensors"
    for flags in (["--input", data], ["--input", f"{data}:hidden", "--norm"]):
        printed = ffk("run", real_layer / "model", *flags, "--expect", data, "--check")
        assert printed.count(": ok") == 2


def test_cutting_replaces_only_an_earlier_output(real_layer, tmp_path, capsys):
    tool = runpy.run_path(str(Path(__file__).resolve().parents[3] / "tools/cut_layer.py"))
    tool["refuse_to_replace"](real_layer, False)
    weights = tmp_path / "model/model.safetensors"
    weights.parent.mkdir()
    safetensors.save_file({}, weights, {"format": "pt"})
    for output, one_file in ((tmp_path, False), (weights, True)):
        with pytest.raises(SystemExit):
            tool["refuse_to_replace"](output, one_file)
        assert str(weights.parent) in capsys.readouterr().err


@pytest.fixture(scope="module")
def errors(ffk, layer_error, real_layer, tmp_path_factory):
    """The error of each format on tokens that the calibration did not see."""
    data = safetensors.load_file(real_layer / "data.safetensors")

    def measure(model, *flags):
        return layer_error(model, data["hidden"].bfloat16(), data["y"], "--norm", *flags)

    table = {"bf16": measure(real_layer / "model")}
    calibrations = {"": [], ", smoothed": ["--calibration", real_layer / "calibration.safetensors"]}
    for to, weights_only, both in [("fp8", "fp8", "fp8 w8a8"), ("int8", "w8a16", "w8a8")]:
        for suffix, flags in calibrations.items():
            output = tmp_path_factory.mktemp(to)
            ffk("quantize", real_layer / "model", "--to", to, "--output", output, *flags)
            table[weights_only + suffix] = measure(output)
            table[both + suffix] = measure(output, "--quantize-activations")
    for to in ("q8_0", "q4_0"):
        output = tmp_path_factory.mktemp(to) / "layer.gguf"
        ffk("quantize", real_layer / "model", "--to", to, "--output", output)
        table[to] = measure(output)
        table[f"{to}, int8"] = measure(output, "--quantize-activations")
    print("", *(f"{name:20} {error:.2e}" for name, error in table.items()), sep="\n")
    return table


def test_errors_follow_the_precision(errors):
    assert errors["bf16"] < 1e-2
    assert errors["bf16"] < errors["w8a16"] < errors["fp8"] < 0.1
    assert errors["bf16"] < errors["q8_0"] < errors["w8a16"] < errors["q4_0"]


def test_smoothing_lowers_the_w8a8_error(errors):
    assert errors["w8a8, smoothed"] < 0.9 * errors["w8a8"]
