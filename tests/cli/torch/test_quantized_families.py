"""What ffk quantize makes of every family: transformers loads it, or the program says why not."""

import pytest
import torch

pytest.importorskip("transformers")
import tiny
from test_every_family import RUNS
from test_families import load_tensors
from test_readers import FAMILIES, seeded_without_gradients  # noqa: F401
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

# transformers needs whole FP8 blocks.
WIDTHS = ["intermediate_size", "ffn_hidden_size", "n_inner", "intermediate_size_mlp"]
WHOLE_BLOCKS = dict.fromkeys([*WIDTHS, "shared_intermediate_size", "moe_intermediate_size"], 128)
STACKED = ["mistral4", "qwen3_vl_moe", "granitemoe", "granitemoehybrid"]
REFUSED = dict.fromkeys(STACKED, "in no other form") | dict.fromkeys(["gpt_oss", "gpt2"], "transp")
CASES = [case for case in RUNS if "-" not in case and case not in FAMILIES]
CASES += ["granitemoehybrid-dense", "llama4_text-dense"]
# Rounding Gaussian values to e4m3 costs 0.027, and to int8 0.007.
LIMITS = {"fp8": 0.04, "int8": 0.01}


def load(model, folder, **options):
    loader = tiny.loader_of(model.config)
    loaded, report = loader.from_pretrained(folder, output_loading_info=True, **options)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    return loaded


def worst_error(model, folder):
    """Of the weights: the logits of some tiny models magnify rounding tenfold."""
    loaded = load(model, folder, dtype=torch.float32)
    loaded(input_ids=tiny.TOKENS)  # compressed-tensors decodes in the first pass.
    got = loaded.state_dict()
    matrices = {name: each for name, each in model.named_parameters() if each.dim() > 1}
    return max((got[name] - each).norm() / each.norm() for name, each in matrices.items())


def fp8_values(tensors):
    return sum(each.numel() for each in tensors if each.dtype == torch.float8_e4m3fn)


@pytest.mark.parametrize("case", CASES)
def test_transformers(case, ffk, refusal, tmp_path, monkeypatch):
    monkeypatch.setattr(tiny, "SMALL", tiny.SMALL | WHOLE_BLOCKS)
    model = tiny.make(case.split("-")[0], RUNS[case])
    model.save_pretrained(tmp_path / "model")
    printed = {}
    for to, limit in LIMITS.items():
        command = ["quantize", tmp_path / "model", "--to", to, "--output", tmp_path / to]
        if words := REFUSED.get(case, "its scales" if (case, to) == ("falcon", "fp8") else None):
            assert words in refusal(*command)
            assert not (tmp_path / to).exists()
            continue
        printed[to] = ffk(*command)
        if to == "int8" and any(".experts." in name for name in model.state_dict()):
            assert "cannot load int8 experts" in printed[to]
        else:
            assert 1e-3 < worst_error(model, tmp_path / to) < limit
    if "fp8" not in printed:
        return
    # As on a GPU, where it keeps FP8 and reads the list of ignored modules.
    monkeypatch.setattr(FineGrainedFP8HfQuantizer, "validate_environment", lambda *_, **__: None)
    if "cannot load fp8 experts" in printed["fp8"]:
        with pytest.raises(AttributeError, match="hidden_act"):
            load(model, tmp_path / "fp8")
    else:
        kept = fp8_values(load(model, tmp_path / "fp8").parameters())
        assert kept == fp8_values(load_tensors(tmp_path / "fp8").values())
