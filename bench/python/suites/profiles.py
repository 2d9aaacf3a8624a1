"""Where one sample of a timer goes: the host's time by function, and the card's by kernel."""

import cProfile
import pstats
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch._dynamo.utils import counters
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

LINES = 25

Entry = tuple[float, int, str]  # Seconds, calls and a name.


def _table(title: str, entries: list[Entry]) -> Iterator[str]:
    seconds, calls = sum(each[0] for each in entries), sum(each[1] for each in entries)
    yield f"{title}: {1e3 * seconds:.2f} ms in {calls} calls"
    for seconds, calls, name in sorted(entries, reverse=True)[:LINES]:
        yield f"{1e3 * seconds:9.2f} ms {calls:6} x {1e6 * seconds / calls:8.1f} us  {name[:110]}"


def _host(timer: Callable[[], float]) -> Iterator[str]:
    with cProfile.Profile() as profiler:
        timer()
    entries = [
        (own, calls, f"{Path(file).name}:{line} {name}")
        for (file, line, name), (_, calls, own, *_) in vars(pstats.Stats(profiler))["stats"].items()
    ]
    return _table("Host, each function's own time under cProfile", entries)


def _card(timer: Callable[[], float]) -> Iterator[str]:
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        timer()
    events = profiler.key_averages()
    kernels = [each for each in events if each.device_type == DeviceType.CUDA]
    calls = [each for each in events if each.device_type == DeviceType.CPU]
    # A kernel that starts early also counts its wait for the one before it.
    yield from _table("Card", [(e.self_device_time_total / 1e6, e.count, e.key) for e in kernels])
    yield from _table("CUDA's API", [(e.self_cpu_time_total / 1e6, e.count, e.key) for e in calls])


def describe(timer: Callable[[], float]) -> str:
    lines = [
        f"In this process: {counters['stats']['unique_graphs']} compiled graphs, "
        f"{sum(counters['graph_break'].values())} graph breaks, "
        f"{counters['inductor']['cudagraph_skips']} skipped CUDA graphs",
        *_host(timer),
    ]
    if torch.cuda.is_initialized():
        lines += _card(timer)
    return "\n".join(lines) + "\n"
