"""The decoder against transformers on a real model. It runs on request: pytest tests/decoder"""

import os
import subprocess
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub")
safetensors = pytest.importorskip("safetensors.torch")

BUILD = Path(os.environ.get("FFK_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
COUNT = 32


@pytest.fixture(scope="module")
def folder():
    return hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        allow_patterns=["config.json", "model.safetensors", "tokenizer*.json"],
    )


@pytest.fixture(scope="module")
def model(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@pytest.mark.parametrize(
    "text",
    [
        "The capital of France is",
        "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n",
    ],
    ids=["plain", "chat"],
)
def test_greedy_tokens_equal_those_of_transformers(folder, model, text, tmp_path):
    prompt = transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids
    # Not generate(), which stops at the end of a turn.
    tokens = list(prompt)
    with torch.no_grad():
        for _ in range(COUNT):
            wanted = model(torch.tensor([tokens])).logits[0]
            tokens.append(int(wanted[-1].argmax()))

    path = tmp_path / "logits.safetensors"
    flags = ["--generate", COUNT, "--device", "cpu", "--activations", "f32", "--logits", path]
    command = [str(word) for word in (BUILD / "ffk_decoder", folder, *prompt, *flags)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert [int(word) for word in result.stdout.split()] == tokens[len(prompt) :]

    # Both sides round in f32 through 30 layers.
    logits = safetensors.load_file(path)["logits"]
    error = ((logits - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max().item()
    print(f"largest relative error of a position's logits: {error:.1e}")
    assert error <= 1e-4
