#!/usr/bin/env python3
"""Cuts one FFN out of a Hugging Face model, with real hidden states and PyTorch's answers.

OUTPUT/model/                    a checkpoint whose layer 0 is that FFN and its norm
OUTPUT/data.safetensors          `x`, the FFN's input; `hidden`, the same before the norm; and
                                 `y`, PyTorch's output in float32
OUTPUT/calibration.safetensors   `layers.0.x`, the FFN's input on other text, for ffk quantize

With --calibration-only, OUTPUT is one file that holds `layers.N.x` for every layer of the model.
Only earlier outputs are replaced. Needs torch, transformers and safetensors.
"""

import argparse
import copy
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedModel,
)

DEFAULT_MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small")
METADATA = {"format": "pt", "written_by": "cut_layer.py"}
SEQUENCE_TOKENS = 128

# Gemma 2 and 3 also have a post_attention_layernorm, which is not the one before their FFN.
NORM_NAMES = ("pre_feedforward_layernorm", "post_attention_layernorm", "layer_norm")


@dataclass(frozen=True)
class Layer:
    """The module names of an FFN and of the norm before it."""

    ffn: str
    norm: str


def find_layers(model: PreTrainedModel) -> list[Layer]:
    """Lists the FFNs as ffk numbers them: T5's decoder follows its encoder."""
    modules = dict(model.named_modules())
    layers = []
    for name in modules:
        parent, _, leaf = name.rpartition(".")
        norms = [f"{parent}.{norm}" for norm in NORM_NAMES if f"{parent}.{norm}" in modules]
        if leaf in ("mlp", "DenseReluDense") and norms:
            layers.append(Layer(name, norms[0]))
    return layers


def record_inputs(
    model: PreTrainedModel, tokens: torch.Tensor, modules: list[str]
) -> dict[str, torch.Tensor]:
    """Runs the model on the tokens and returns each module's input, as [tokens, hidden]."""
    seen: dict[str, list[torch.Tensor]] = {name: [] for name in modules}
    hooks = [
        model.get_submodule(name).register_forward_pre_hook(
            lambda _, args, rows=rows: rows.append(args[0][0].clone())
        )
        for name, rows in seen.items()
    ]
    for sequence in tokens.split(SEQUENCE_TOKENS):
        ids = sequence[None]
        decoder = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
        model(input_ids=ids, use_cache=False, **decoder)
    for hook in hooks:
        hook.remove()
    return {name: torch.cat(rows) for name, rows in seen.items()}


def save_layer(model: PreTrainedModel, layer: Layer, dtype: torch.dtype, folder: Path) -> None:
    tensors = {}
    for module in (layer.ffn, layer.norm):
        first = re.sub(r"\.(layers|block)\.\d+\.", r".\1.0.", module)
        first = first.replace("decoder.block.0.layer.2", "encoder.block.0.layer.1")
        for name, tensor in model.get_submodule(module).state_dict().items():
            tensors[f"{first}.{name}"] = tensor.to(dtype).contiguous()
    config = copy.deepcopy(model.config)
    text = config.get_text_config() if not config.is_encoder_decoder else config
    text.num_hidden_layers = 1
    if getattr(text, "layer_types", None):
        text.layer_types = text.layer_types[:1]
    if config.is_encoder_decoder:
        config.num_decoder_layers = 0
    config.dtype = dtype
    config.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors", METADATA)


def load_model(names: tuple[str, ...]) -> tuple[str, PreTrainedModel]:
    """Loads the first model that can be had, in the type that it is stored in."""
    for name in names:
        try:
            seq2seq = AutoConfig.from_pretrained(name).is_encoder_decoder
            loader = AutoModelForSeq2SeqLM if seq2seq else AutoModelForCausalLM
            return name, loader.from_pretrained(name, dtype="auto").eval()
        except OSError as error:
            print(f"cannot load {name}: {error}", file=sys.stderr)
    raise SystemExit(2)


def read_tokens(name: str, text_file: Path | None, count: int) -> torch.Tensor:
    # The language reference that ships with Python is English prose that needs no download.
    text = text_file.read_text() if text_file else " ".join(topics.values())
    text = " ".join(text.split())[: 64 * count]
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokens: torch.Tensor = tokenizer(text, return_tensors="pt", verbose=False).input_ids[0]
    if len(tokens) < count:
        raise SystemExit(f"the text has {len(tokens)} tokens; {count} are needed")
    return tokens[:count]


def is_earlier_output(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            return bool(file.metadata() == METADATA)
    except (OSError, SafetensorError):
        return False


def refuse_to_replace(output: Path, one_file: bool) -> None:
    """A model's folder is judged by its weights, since a config.json cannot be marked."""
    files = [output / "data.safetensors", output / "calibration.safetensors"]
    judged = {output: output} if one_file else {path: path for path in files}
    if not one_file and any((output / "model").glob("*")):
        judged[output / "model"] = output / "model/model.safetensors"
    for path, marked in judged.items():
        if path.exists() and not is_earlier_output(marked):
            print(f"{path} is not an earlier output, so it is not replaced", file=sys.stderr)
            raise SystemExit(2)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path, metavar="OUTPUT")
    parser.add_argument("--model", help=f"hub name or folder ({' or else '.join(DEFAULT_MODELS)})")
    parser.add_argument("--layer", type=int, help="which FFN (the middle one)")
    parser.add_argument("--text", type=Path, help="what the model reads (Python's reference)")
    parser.add_argument("--tokens", type=positive, default=128, help="rows of x (128)")
    parser.add_argument(
        "--calibration-tokens", type=positive, default=512, help="rows for calibration (512)"
    )
    parser.add_argument(
        "--calibration-only", action="store_true", help="record every layer and cut nothing"
    )
    return parser.parse_args()


@torch.inference_mode()
def main() -> None:
    args = parse_arguments()
    refuse_to_replace(args.output, args.calibration_only)
    name, model = load_model((args.model,) if args.model else DEFAULT_MODELS)
    stored_dtype = model.dtype
    model.float()
    layers = find_layers(model)
    index = len(layers) // 2 if args.layer is None else args.layer
    if not 0 <= index < len(layers):
        raise SystemExit(f"there is no layer {index}: {name} has {len(layers)} known FFNs")

    tokens = read_tokens(name, args.text, args.calibration_tokens + args.tokens)
    calibration_tokens, held_out = tokens.split([args.calibration_tokens, args.tokens])
    calibrated = layers if args.calibration_only else [layers[index]]
    inputs = record_inputs(model, calibration_tokens, [layer.ffn for layer in calibrated])
    calibration = {f"layers.{i}.x": x.bfloat16() for i, x in enumerate(inputs.values())}
    if args.calibration_only:
        save_file(calibration, args.output, METADATA)
        print(f"{args.output}: {args.calibration_tokens} tokens for {len(layers)} layers of {name}")
        return

    layer = layers[index]
    inputs = record_inputs(model, held_out, [layer.ffn, layer.norm])
    x = inputs[layer.ffn]
    data = {"x": x, "hidden": inputs[layer.norm], "y": model.get_submodule(layer.ffn)(x[None])[0]}
    save_layer(model, layer, stored_dtype, args.output / "model")
    save_file(data, args.output / "data.safetensors", METADATA)
    save_file(calibration, args.output / "calibration.safetensors", METADATA)
    data_file = args.output / "data.safetensors"
    print(f"Cut layer {index} of {name}. Compare ffk with PyTorch:")
    print(f"ffk run {args.output / 'model'} --input {data_file} --expect {data_file} --check")


if __name__ == "__main__":
    main()
