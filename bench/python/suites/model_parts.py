"""What models.py times. Each part gives timers, which return microseconds per call or token."""

import copy
import csv
import math
import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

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
PROMPTS, NEW_TOKENS = (128, 2048), 32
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


def model_of(options: Namespace, routed: bool, layers: int) -> Any:
    sizes = {k: max(1, v // options.shrink) for k, v in (ROUTED if routed else DENSE).items()}
    sizes |= {"num_hidden_layers": layers, "head_dim": 128, "max_position_embeddings": 4096}
    if routed:
        config = transformers.Qwen3MoeConfig(
            **sizes, num_experts_per_tok=TOP_K, norm_topk_prob=True
        )
    else:
        config = transformers.LlamaConfig(**sizes)
    with torch.device(options.device):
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


def generation_timer(model: Any, compiled: bool) -> Timer:
    """With a static cache, generate() compiles its steps on a GPU. The prompt is not timed."""
    ids = torch.randint(model.config.vocab_size, (1, 16), device=model.device)
    settings = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "pad_token_id": 0}
    cache_kind = "static" if compiled else None

    def timer() -> float:
        times = []

        def note(_: Tensor, scores: Tensor) -> Tensor:
            times.append(time.perf_counter())
            return scores

        processors = transformers.LogitsProcessorList([note])
        mask = torch.ones_like(ids)
        model.generate(
            ids,
            attention_mask=mask,
            logits_processor=processors,
            cache_implementation=cache_kind,
            **settings,
        )
        return 1e6 * (times[-1] - times[2]) / (len(times) - 3)

    return timer


def whole(options: Namespace, routed: bool, compiled: bool, phases: tuple[str, ...]) -> Timers:
    model, timers = model_of(options, routed, options.layers), Timers()
    size = f"{options.layers} layers"
    for tokens in PROMPTS if "prompt" in phases else ():
        timer = partial(prompt_timer, tokens=max(2, tokens // options.shrink), compiled=compiled)
        timers |= both(model, f"prompt of {max(2, tokens // options.shrink)}, {size}", timer)
    if "generation" in phases:
        timers |= both(model, f"generation, {size}", partial(generation_timer, compiled=compiled))
    return timers


def int4_like(linear: nn.Linear) -> ffk.Linear:
    (rows, cols), device = linear.weight.shape, linear.weight.device
    codes = torch.randint(256, (rows, cols // 2), dtype=torch.uint8, device=device)
    scales = (torch.rand(rows, math.ceil(cols / GROUP), device=device) + 0.5) * 0.004
    return ffk.Linear(ffk.Matrix(codes, "u4", scales.bfloat16(), (1, GROUP)))


def int4(options: Namespace, who: str) -> Timers:
    """As from_pretrained() leaves a GPTQ model: the embeddings and the head stay in bf16."""
    model = model_of(options, False, max(1, DENSE_LAYERS // options.shrink))
    if who == "ffk":
        layers = model.model.layers
        for name in [name for name, each in layers.named_modules() if type(each) is nn.Linear]:
            layers.set_submodule(name, int4_like(layers.get_submodule(name)))
        model = accelerated(model.eval())
        torch.cuda.empty_cache()
    what = f"generation, {model.config.num_hidden_layers} layers"
    return {(what, who): generation_timer(model, True)}


PARTS: dict[str, Callable[[Namespace], Timers]] = {
    "mlp": mlp,
    "moe": moe,
    "int4_ffk": partial(int4, who="ffk"),
    "int4_stock": partial(int4, who="stock bf16"),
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
    return timers
