"""Checkpoints in each safetensors format, against the decoder of the format's makers."""

import json

import pytest
import torch

pytest.importorskip("transformers")
from binding import stored_matrix
from makers import FORMATS
from safetensors.torch import save_file
from test_readers import seeded_without_gradients  # noqa: F401

HIDDEN, WIDTH, EXPERTS = 256, 384, 3
SHAPES = {"gate": (WIDTH, HIDDEN), "up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
PREFIXES = ["model.layers.0.mlp", *(f"model.layers.1.mlp.experts.{e}" for e in range(EXPERTS))]
LIMIT = 1e-2  # The library's bound for operands of 16 bits.


def save(folder, kind):
    """A dense layer and a routed one. Returns the decoded matrices and the router."""
    router = torch.randn(EXPERTS, HIDDEN) / 16
    tensors, decoded = {"model.layers.1.mlp.gate.weight": router}, {}
    for prefix in PREFIXES:
        for side, shape in SHAPES.items():
            module = f"{prefix}.{side}_proj"
            stored, decoded[module] = kind.encode(torch.randn(shape) * (0.02 + torch.rand(1) / 8))
            tensors |= {f"{module}.{name}": each.contiguous() for name, each in stored.items()}
    save_file(tensors, folder / "model.safetensors")
    config = {"model_type": "qwen3_moe", "num_experts_per_tok": 2}
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": kind.config}))
    return decoded, router.double()


@pytest.mark.parametrize("name", FORMATS)
def test_decodes_and_runs(name, build, ffk, layer_error, tmp_path):
    decoded, router = save(tmp_path, FORMATS[name]())

    def ffn(prefix):
        gate, up, down = (decoded[f"{prefix}.{side}_proj"].double() for side in SHAPES)
        return (torch.nn.functional.silu(x @ gate.T) * (x @ up.T)) @ down.T

    for module, wanted in decoded.items():
        assert torch.equal(stored_matrix(build, tmp_path, f"{module}.weight", wanted.dtype), wanted)
    x = torch.randn(5, HIDDEN).double()
    weights, ids = (x @ router.T).softmax(-1).topk(2)
    weights = torch.zeros(len(x), EXPERTS).double().scatter(1, ids, weights)
    routed = sum(weights[:, e, None] * ffn(prefix) for e, prefix in enumerate(PREFIXES[1:]))
    for layer, wanted in enumerate([ffn(PREFIXES[0]), routed]):
        assert layer_error(tmp_path, x.float(), wanted, "--layer", layer, "--check") < LIMIT
    assert "refused" not in ffk("inspect", tmp_path)
