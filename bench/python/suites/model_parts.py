"""What models.py times. Each part gives timers, which return microseconds per call or token."""

import copy
import csv
import gc
import math
import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from torch import Tensor, nn

import ffk

from .case import Work
from .measure import Replays

Timer = Callable[[], float]
Timers = dict[tuple[str, str], Timer]

# Llama 3 8B and Qwen3-30B-A3B.
DENSE = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256}
DENSE |= {"num_attention_heads": 32, "num_key_value_heads": 8}
ROUTED = {"hidden_size": 2048, "moe_intermediate_size": 768, "vocab_size": 151936}
ROUTED |= {"num_attention_heads": 32, "num_key_value_heads": 4, "num_experts": 128}
DENSE_LAYERS, TOP_K, GROUP = 32, 8, 128
PROMPTS, SHORT_PROMPT, NEW_TOKENS = (128, 2048), 16, 32
SETTLING_TOKENS = 3  # Not timed: they follow the prompt, and may record a graph.
COLD_BYTES = 400 << 20  # Eight times an H100's L2.


def finish(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def by_the_clock(call: Callable[[], Any], count: int, device: torch.device) -> Timer:
    def timer() -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        finish(device)
        return 1e6 * (time.perf_counter() - start) / count

    return timer


def accelerated(module: nn.Module) -> nn.Module:
    """A twin on the same weights."""
    twin = copy.deepcopy(module, {id(each): each for each in module.parameters()})
    report = ffk.accelerate(twin, verbose=False)
    if report.left or not report.replaced:
        raise ffk.Error(str(report))
    return twin


def model_of(options: Namespace, routed: bool, layers: int, device: str | None = None) -> Any:
    sizes = {k: max(1, v // options.shrink) for k, v in (ROUTED if routed else DENSE).items()}
    sizes |= {"num_hidden_layers": layers, "head_dim": 128, "max_position_embeddings": 4096}
    if routed:
        config = transformers.Qwen3MoeConfig(
            **sizes, num_experts_per_tok=TOP_K, norm_topk_prob=True
        )
    else:
        config = transformers.LlamaConfig(**sizes)
    with torch.device(device or options.device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def both(model: nn.Module, what: str, timer: Callable[[Any], Timer]) -> Timers:
    return {(what, "stock"): timer(model), (what, "ffk"): timer(accelerated(model))}


# One block


def bench_us(device: torch.device, variant: str, *flags: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        command = [str(ffk.DEFAULT_LIBRARY.parents[1] / "bin/ffk"), "bench", *flags, "--csv"]
        command += [str(path), "--device", str(device), "--formats", "bf16", "--tokens", "1"]
        command += ["--modes", "chained", "--impl", "ffk"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with path.open(newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["impl"] == "ffk"]
    return next(float(row["median_us"]) for row in rows if row["variant"] == variant)


def block_timers(blocks: list[nn.Module], inputs: Tensor, variant: str, *flags: str) -> Timers:
    """A captured call rotates through the blocks and the inputs, which keeps its weights cold."""
    device, xs = inputs.device, list(inputs)
    eager = partial(by_the_clock, count=200, device=device)
    timers = both(blocks[0], "1 token, eager", lambda block: eager(partial(block, xs[0])))
    if device.type == "cuda":
        twins = [accelerated(each) for each in blocks]
        work = Work(lambda turn: twins[turn % len(twins)](xs[turn]))
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            replays = Replays(work, len(xs))
        timers["1 token, captured", "ffk"] = lambda: replays.sample(1)[0]
        timers["1 token, captured", "ffk bench"] = cache(partial(bench_us, device, variant, *flags))
    return timers


def block_inputs(options: Namespace, count: int, hidden: int) -> Tensor:
    return torch.randn(count, 1, 1, hidden, device=options.device, dtype=torch.bfloat16)


def mlp(options: Namespace) -> Timers:
    hidden, width = (ROUTED[k] // options.shrink for k in ("hidden_size", "moe_intermediate_size"))
    config = transformers.LlamaConfig(hidden_size=hidden, intermediate_size=width)
    copies = (
        1 if options.device == "cpu" else min(256, math.ceil(COLD_BYTES / (6 * hidden * width)))
    )
    with torch.device(options.device):
        kind = transformers.models.llama.modeling_llama.LlamaMLP
        blocks = [kind(config).bfloat16().eval() for _ in range(copies)]
    flags = ("ffn", "--shapes", f"{hidden}x{width}", "--variants", "none")
    return block_timers(blocks, block_inputs(options, copies, hidden), "", *flags)


def moe(options: Namespace) -> Timers:
    model = model_of(options, True, 1)  # A model, since that chooses the default implementation.
    config = model.config
    flags = ["moe", "--shapes", f"{config.hidden_size}x{config.moe_intermediate_size}"]
    flags += ["--experts", str(config.num_experts), "--top-k", str(TOP_K), "--routing", "uniform"]
    inputs = block_inputs(options, 64, config.hidden_size)
    return block_timers([model.model.layers[0].mlp], inputs, "router", *flags)


# Whole models


def prompt_timer(model: Any, tokens: int, compiled: bool) -> Timer:
    ids = torch.randint(model.config.vocab_size, (1, tokens), device=model.device)
    run = torch.compile(model, fullgraph=True, dynamic=False) if compiled else model
    call = partial(run, input_ids=ids, use_cache=False, logits_to_keep=1)
    return by_the_clock(call, 5, model.device)


class Generation:
    """Two views of greedy decoding, on one cache and one compiled step. Neither times the prompt.

    generate() waits for each token, so the host's time and the card's add up. The plain loop queues
    a step while the one before it runs, so it takes the longer of the two.
    """

    def __init__(self, model: Any, compiled: bool) -> None:
        self._model = model
        self._ids = torch.arange(SHORT_PROMPT, device=model.device)[None] % model.config.vocab_size
        self._settings = {"attention_mask": torch.ones_like(self._ids), "pad_token_id": 0}
        self._cache = None
        if compiled:
            # A cache that generate() makes has new addresses each time. A CUDA graph is then
            # recorded for each, and every later step first tries all the stale ones.
            self._cache = transformers.StaticCache(model.config, SHORT_PROMPT + NEW_TOKENS)
            self._settings["past_key_values"] = self._cache

    def _generate(self, tokens: int, **settings: Any) -> Tensor:
        if self._cache is not None:
            self._cache.reset()
        settings |= {"min_new_tokens": tokens, "max_new_tokens": tokens}
        return self._model.generate(self._ids, **self._settings, **settings)

    def by_generate(self) -> float:
        times = []

        def note(_: Tensor, scores: Tensor) -> Tensor:
            times.append(time.perf_counter())
            return scores

        self._generate(NEW_TOKENS, logits_processor=transformers.LogitsProcessorList([note]))
        del times[: SETTLING_TOKENS - 1]
        return 1e6 * (times[-1] - times[0]) / (len(times) - 1)

    def _start_loop(self) -> Callable[[], Tensor]:
        """It takes over generate()'s last inputs, so that nothing is compiled again."""
        model, inputs = self._model, dict[str, Any]()
        prepare = model.prepare_inputs_for_generation

        @wraps(prepare)
        def keep(*args: Any, **kwargs: Any) -> dict[str, Any]:
            inputs.update(prepared := prepare(*args, **kwargs))
            return prepared

        with mock.patch.object(model, "prepare_inputs_for_generation", keep):
            tokens = self._generate(SETTLING_TOKENS)
        forward = model.get_compiled_call(None) if model.device.type == "cuda" else model
        ids, position, mask = (inputs[k] for k in ("input_ids", "position_ids", "attention_mask"))
        ids.copy_(tokens[:, -1:])
        places = torch.arange(mask.shape[-1], device=mask.device).view(mask.shape)

        def step() -> Tensor:
            torch.le(places, position.add_(1), out=mask)
            return torch.argmax(forward(**inputs, return_dict=True).logits, -1, out=ids)

        return step

    def by_loop(self) -> float:
        step, device = self._start_loop(), self._model.device
        # As generate() gets faster stock experts. Later versions choose for each call.
        with getattr(self._model, "_optimize_model_for_decode", nullcontext)():
            finish(device)
            return by_the_clock(step, NEW_TOKENS - SETTLING_TOKENS, device)()


def generation_timers(model: Any, who: str, compiled: bool) -> Timers:
    views, size = Generation(model, compiled), f"{model.config.num_hidden_layers} layers"
    timers: Timers = {(f"generate(), {size}", who): views.by_generate}
    if compiled:
        timers[f"plain loop, {size}", who] = views.by_loop
    return timers


def whole(options: Namespace, routed: bool, compiled: bool, phases: tuple[str, ...]) -> Timers:
    model, timers = model_of(options, routed, options.layers), Timers()
    size = f"{options.layers} layers"
    for tokens in PROMPTS if "prompt" in phases else ():
        timer = partial(prompt_timer, tokens=max(2, tokens // options.shrink), compiled=compiled)
        timers |= both(model, f"prompt of {max(2, tokens // options.shrink)}, {size}", timer)
    if "generation" in phases:
        for who, side in (("stock", model), ("ffk", accelerated(model))):
            timers |= generation_timers(side, who, compiled)
    return timers


def int4_like(linear: nn.Linear, device: str) -> ffk.Linear:
    rows, cols = linear.weight.shape
    codes = torch.randint(256, (rows, cols // 2), dtype=torch.uint8, device=device)
    scales = (torch.rand(rows, math.ceil(cols / GROUP), device=device) + 0.5) * 0.004
    return ffk.Linear(ffk.Matrix(codes, "u4", scales.bfloat16(), (1, GROUP)))


def int4_model(options: Namespace, layers: int) -> Any:
    """As from_pretrained() leaves a GPTQ model: the embeddings and the head stay in bf16."""
    model = model_of(options, False, layers, "meta")
    for name, module in list(model.named_modules()):
        if type(module) is nn.Linear and module is not model.lm_head:
            model.set_submodule(name, int4_like(module, options.device))
        else:
            model._init_weights(module.to_empty(device=options.device, recurse=False))
    return model.eval()


def full(options: Namespace, who: str, int4: bool = False) -> Timers:
    """One side alone, since so many layers take long to compile."""
    layers = max(1, DENSE_LAYERS // options.shrink)
    model = int4_model(options, layers) if int4 else model_of(options, False, layers)
    return generation_timers(accelerated(model) if who == "ffk" else model, who, True)


PARTS: dict[str, Callable[[Namespace], Timers]] = {
    "mlp": mlp,
    "moe": moe,
    "full_stock": partial(full, who="stock bf16"),
    "full_ffk": partial(full, who="ffk"),
    "full_int4": partial(full, who="ffk", int4=True),
}
for name, routed in (("dense", False), ("routed", True)):
    of_kind = partial(whole, routed=routed)
    PARTS[f"{name}_eager"] = partial(of_kind, compiled=False, phases=("prompt", "generation"))
    for phase in ("prompt", "generation"):
        PARTS[f"{name}_{phase}"] = partial(of_kind, compiled=True, phases=(phase,))


def set_up(part: str, options: Namespace) -> Timers:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    if (device := torch.device(options.device)).type == "cuda":
        torch.cuda.set_device(device.index or 0)
    timers = PARTS[part](options)
    for (_, who), timer in timers.items():
        for _ in range(0 if who == "ffk bench" else 2):  # Compiles, and then records graphs.
            timer()
    # Compiling leaves millions of objects, whose collection would fall on either side by chance.
    gc.freeze()
    return timers
