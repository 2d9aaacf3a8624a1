"""The hook in transformers' loader. It hides the quantised weights, so that the loader makes no
float tensor for them, and afterwards reads them through ffk."""

import re
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from ..binding import Error
from ..functional import dequantize
from ..quantized import Experts, Linear, Stored
from ..registration import obstacle
from ..replace.activation import Found
from ..replace.experts import activation_of, is_experts
from ..replace.mlp import is_linear
from ..replace.plan import Mismatch, proving
from .checkpoint import Checkpoint, Codes
from .group_order import sort_experts, sort_groups

METHOD = "ffk"


@dataclass
class Target:
    """A module whose weights are quantised."""

    shapes: dict[str, torch.Size]  # Of the parameters that ffk reads.
    activation: Found | None  # Of experts.
    sources: list[Codes] = field(default_factory=list)


def _describe(model: nn.Module, name: str, converted: bool) -> Target:
    module = model.get_submodule(name)
    if is_experts(module):
        try:
            with proving(module):
                activation = activation_of(module)
        except Mismatch as reason:
            raise Error(f"ffk cannot run the quantised experts {name}: {reason}") from None
        shapes = {own: each.shape for own, each in module.named_parameters(recurse=False)}
        return Target(shapes, activation)
    if converted or "weight" not in module._parameters:
        raise Error(f"transformers rearranges the weights of {name}, which ffk cannot do to codes")
    return Target({"weight": module.weight.shape}, None)


def _find_targets(model: Any, codes: list[Codes]) -> dict[str, Target]:
    """By the model's own rules for names. Like transformers, it passes over tensors that the model
    has no place for, such as the layers for speculative decoding."""
    rules = get_model_conversion_mapping(model)
    renamings = [each for each in rules if isinstance(each, WeightRenaming)]
    converters = [each for each in rules if isinstance(each, WeightConverter)]
    state, targets = model.state_dict(), dict[str, Target]()
    for source in codes:
        key, converter = rename_source_key(
            source.plain_name, renamings, converters, model.base_model_prefix, state
        )
        if key not in state and source.plain_name in state:
            key, converter = source.plain_name, None
        if key in state:
            name = key.rpartition(".")[0]
            if name not in targets:
                targets[name] = _describe(model, name, converter is not None)
            targets[name].sources.append(source)
    return targets


def _require_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    if tuple(found) != tuple(wanted):
        raise Error(f"{name} is {list(found)} in the files, and {list(wanted)} by the config")


def _summary(module: nn.Module) -> str:
    matrices = [each.matrix for each in module.modules() if isinstance(each, Stored)]
    types = " and ".join(dict.fromkeys(each.type_name for each in matrices))
    if not matrices[0].data.is_cuda:
        return types
    if all(each.packed_shape for each in matrices):
        return f"{types}, packed"
    return f"{types}, on slow kernels, since no packed kernel takes this format"


@register_quantization_config(METHOD)
class Config(QuantizationConfigMixin):
    def __init__(self, **_: Any) -> None:
        self.quant_method = METHOD


@register_quantizer(METHOD)
class Quantizer(HfQuantizer):
    requires_calibration = True  # Which means that it only loads.
    is_trainable = False
    is_compileable = True

    def is_serializable(self, *_: Any, **__: Any) -> bool:
        return False

    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: list[str], **_: Any
    ) -> None:
        files = [Path(each) for each in checkpoint_files]
        if files[0].suffix != ".safetensors":
            raise Error(f"ffk reads quantised weights from safetensors, not from {files[0].name}")
        self._path = files[0] if len(files) == 1 else files[0].parent
        with closing(Checkpoint(self._path)) as checkpoint:
            codes = list(checkpoint.codes())
        if strays := {each.file.name for each in codes} - {each.name for each in files}:
            raise Error(f"ffk would read {min(strays)}, which is not of the model to be loaded")
        self._targets = _find_targets(model, codes)
        if not self._targets:
            raise Error(f"{self._path} is quantised by its config, but has no codes that ffk reads")

        ignored = set(model._keys_to_ignore_on_load_unexpected or ())
        for name, target in self._targets.items():
            module = model.get_submodule(name)
            module._is_hf_initialized = True
            for own in target.shapes:
                # The loader puts this on the right device, and reads nothing into it. A parent's
                # initialiser may still ask for its dimensions.
                weight = module._parameters.pop(own).detach()
                module.register_buffer(own, weight.new_empty([1] * weight.dim()), persistent=False)
            ignored.add(re.escape(name.removeprefix(f"{model.base_model_prefix}.") + "."))
        model._keys_to_ignore_on_load_unexpected = ignored

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> Any:
        if len(places := set(getattr(model, "hf_device_map", {}).values())) > 1 or "disk" in places:
            raise Error(f"ffk loads a quantised model onto one device, and not {places}")
        self.loaded = dict.fromkeys(self._targets, "")
        # Rearranging takes a few times a matrix's size, so the large ones come while there is room.
        sizes = {name: sum(each.size for each in t.sources) for name, t in self._targets.items()}
        with closing(Checkpoint(self._path)) as checkpoint, torch.no_grad():
            for name in sorted(sizes, key=lambda name: -sizes[name]):
                self.loaded[name] = self._load(model, name, checkpoint)
        del self._targets
        return model.eval()

    def _load(self, model: nn.Module, name: str, checkpoint: Checkpoint) -> str:
        target, module = self._targets[name], model.get_submodule(name)
        like = module.down_proj if target.activation else module.weight
        if reason := obstacle(like.device):
            raise Error(reason)
        if target.activation:
            loaded = _load_experts(name, target, target.activation, checkpoint, like.device)
        else:
            matrix = checkpoint.matrix(target.sources[0].name, like.device)
            _require_shape(name, matrix.shape, target.shapes["weight"])
            if not is_linear(module):
                del module.weight
                module.weight = nn.Parameter(dequantize(matrix).to(like.dtype), requires_grad=False)
                return f"decoded to {like.dtype}, since a {type(module).__name__} is no Linear"
            matrix, order = sort_groups(replace(matrix, bias=module.bias))
            loaded = Linear(matrix, like.dtype, order)
        model.set_submodule(name, loaded)
        return _summary(loaded)


def _load_experts(
    name: str, target: Target, activation: Found, checkpoint: Checkpoint, device: torch.device
) -> Experts:
    numbers = [part for part in target.sources[0].name.split(".") if part.isdecimal()]
    layer, kind = int(numbers[0]) if numbers else 0, activation.arguments()[0]
    if checkpoint.experts_tensor(layer, kind) not in (each.name for each in target.sources):
        raise Error(f"the experts of layer {layer} in the files are not those of {name}")
    stacks, order = sort_experts(checkpoint.experts(layer, kind, device))
    for side in range(len(stacks)):  # Each is freed before the next is packed.
        stacks[side] = stacks[side].to(device)
    gate, up, down = stacks[0] if len(stacks) == 3 else None, stacks[-2], stacks[-1]
    experts, *sides = target.shapes["down_proj"]  # Which some families transpose.
    _require_shape(
        f"{name}.down_proj", (down.experts, *sorted(down.shape)), (experts, *sorted(sides))
    )
    for own, matrix in (("gate_up_proj", gate), ("down_proj_bias", down.bias)):
        if (own in target.shapes) != (matrix is not None):
            raise Error(f"only one of the model and the files has {name}.{own}")
    return Experts(gate, up, down, *activation, order)
