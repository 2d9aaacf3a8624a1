"""ffk.from_pretrained(): a transformers model whose quantised weights stay quantised."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..binding import Error
from ..replace import accelerate

_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "token")
# Where older checkpoints state their quantisation.
_SIDE_FILES = ("hf_quant_config.json", "quantize_config.json", "quant_config.json")


def _folder_of(name: str, options: dict[str, Any]) -> Path:
    """ffk's reader looks at the JSON files beside the weights, which transformers leaves behind."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError
    from transformers.utils import cached_file

    hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
    if not os.path.isdir(name):
        with suppress(LocalEntryNotFoundError):  # Offline, what the cache has must do.
            snapshot_download(name, allow_patterns="*.json", **hub)
    config = cached_file(name, "config.json", subfolder=options.get("subfolder", ""), **hub)
    return Path(config).parent


def _is_quantized(config: Any, folder: Path) -> bool:
    parts = (config, config.get_text_config(decoder=True))
    stated = any(getattr(each, "quantization_config", None) for each in parts)
    return stated or any((folder / name).is_file() for name in _SIDE_FILES)


def from_pretrained(
    name: str | os.PathLike[str], *, model_class: Any = None, verbose: bool = True, **options: Any
) -> Any:
    """Loads a model from the hub or a folder, and accelerates it.

    Quantised layers become ffk.Linear and ffk.Experts. `model_class` is by default the config's
    architecture, and `options` go to its from_pretrained(), as in device_map="cuda".
    """
    try:
        import transformers
    except ImportError as error:
        raise Error("from_pretrained() needs transformers: pip install transformers") from error
    from .quantizer import METHOD

    for option in ("config", "gguf_file", "output_loading_info", "quantization_config"):
        if option in options:
            raise TypeError(f"ffk.from_pretrained() does not take '{option}'")
    name = os.fspath(name)
    dtype = options.pop("dtype", options.pop("torch_dtype", "auto"))
    shared = (*_HUB_OPTIONS, "subfolder", "trust_remote_code")
    config, unused = transformers.AutoConfig.from_pretrained(
        name, return_unused_kwargs=True, **options
    )
    options = {key: value for key, value in options.items() if key in unused or key in shared}
    if model_class is None:
        architecture = (config.architectures or [""])[0]
        is_own = type(config).__module__.startswith("transformers.")
        model_class = getattr(transformers, architecture, None) if is_own else None
    quantized = _is_quantized(config, _folder_of(name, options))
    if quantized:
        config.quantization_config = {"quant_method": METHOD}
    model, outcome = (model_class or transformers.AutoModelForCausalLM).from_pretrained(
        name, config=config, dtype=dtype, output_loading_info=True, **options
    )
    if quantized and (missing := sorted(outcome["missing_keys"])):
        raise Error(
            f"{name} lacks {missing[0]}, and {len(missing) - 1} more of the model's tensors"
        )
    report = accelerate(model, verbose=False)
    if quantized:
        report.replaced = model.hf_quantizer.loaded | report.replaced
    if verbose:
        print(report)
    return model
