"""Time against tokens, with the floor and the peers."""

import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from results import printable

from .cases import Case, curves, series_in, time_of

# The background is transparent, so every colour has a contrast of at least 3 with white and with
# the near-black of dark pages. Markers tell the series apart without colour.
INK = "#7a828c"
FFK_STYLE = {"color": "#2f81f7", "marker": "o", "linewidth": 2.4, "zorder": 4}
PEER_COLOURS = ["#d9730d", "#1f9d6b", "#c2569f", "#a08a1a", "#8b6fe0", "#e0524d"]
PEER_MARKERS = "s^DvP"
NAMES = {
    "cublaslt": "cuBLASLt",
    "openblas": "OpenBLAS",
    "onnxruntime": "ONNX Runtime",
    "torch": "PyTorch eager",
    "torch+triton": "PyTorch + Triton",
    "grouped_mm": "PyTorch grouped GEMM",
    "marlin": "Marlin",
    "machete": "Machete",
    "cutlass": "CUTLASS",
    "deepgemm": "DeepGEMM",
}
STYLE = {
    "font.size": 10,
    "text.color": INK,
    "text.parse_math": False,
    "axes.labelcolor": INK,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.edgecolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "ytick.major.size": 0,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # Text stays text, which halves the file.
    "svg.hashsalt": "ffk",  # The same results give the same bytes.
}
MOST_TICKS = 16
LEGEND_CHARACTERS = 90  # That fit across the figure, counting 7 for each sample of a line.


def title_words(case: Case) -> list[str]:
    """The default mode goes without saying."""
    words = [text for name, text in case.labels.items() if name not in ("device", "tokens")]
    return [word for word in words if word and word != "chained"]


def draw_line(axes: Axes, points: list[tuple[int, float | None]], label: str, **style: Any) -> None:
    if timed := [(tokens, time) for tokens, time in points if time]:
        axes.plot(*zip(*timed, strict=True), label=printable(label), **style)


def draw_lines(axes: Axes, curve: list[Case]) -> None:
    peers = zip(itertools.cycle(PEER_COLOURS), itertools.cycle(PEER_MARKERS))
    for name in series_in(curve):
        if name.startswith("ffk "):  # Variants are in the tables; here they would hide ffk's line.
            continue
        impl, space, variant = name.partition(" ")
        style = FFK_STYLE
        if name != "ffk":
            colour, marker = next(peers)
            style = {"color": colour, "marker": marker}
        points = [(case.tokens, time_of(case.row(name))) for case in curve]
        draw_line(axes, points, NAMES.get(impl, impl) + space + variant, **style)
    floor = [(case.tokens, case.floor_us) for case in curve]
    draw_line(axes, floor, "floor", color=INK, linestyle=(0, (4, 3)), linewidth=1.2)


def spaced_ticks(tokens: list[int]) -> list[int]:
    """The batch sizes whose labels do not collide. Powers of two go first."""
    gap, ticks = math.log(tokens[-1] / tokens[0]) / MOST_TICKS, list[int]()
    for each in sorted(tokens, key=lambda each: each.bit_count() > 1):
        if all(abs(math.log(each / tick)) >= gap for tick in ticks):
            ticks.append(each)
    return sorted(ticks)


def draw_axes(axes: Axes, curve: list[Case]) -> None:
    axes.set(xscale="log", yscale="log", xlabel="tokens", ylabel="microseconds per call")
    ticks = spaced_ticks([case.tokens for case in curve])
    axes.set_xticks(ticks, [str(each) for each in ticks])
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.1, high * 1.1)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 8 * low else MaxNLocator(6))
    axes.yaxis.set_major_formatter("{x:.10g}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
    axes.grid(axis="y", color=INK, alpha=0.25, linewidth=0.6)


def draw(curve: list[Case], path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        draw_lines(axes, curve)
        draw_axes(axes, curve)
        title = f"{', '.join(title_words(curve[0]))} on {curve[0].device_name}"
        axes.set_title(printable(title), loc="left", fontsize=10, fontweight="bold", wrap=True)
        widths = [len(label) + 7 for label in axes.get_legend_handles_labels()[1]]
        columns = len(widths) if sum(widths) <= LEGEND_CHARACTERS else 3
        figure.legend(loc="outside lower center", ncols=columns, frameon=False, columnspacing=1.4)
        undated = {"Date": None} if path.suffix == ".svg" else {}
        figure.savefig(path, transparent=True, dpi=160, metadata=undated)


def write_plots(cases: list[Case], folder: Path, extension: str) -> Iterator[Path]:
    """One for each run of cases with times at two or more batch sizes."""
    taken: set[str] = set()
    for curve in curves([case for case in cases if case.tokens]):
        names = [name for name in series_in(curve) if not name.startswith("ffk ")]
        if sum(any(time_of(case.row(name)) for name in names) for case in curve) < 2:
            continue
        words = "-".join([*title_words(curve[0]), curve[0].labels["device"]]).replace(" x ", "x")
        stem = re.sub(r"[^a-z0-9_]+", "-", words.lower())[:120]
        numbered = (f"{stem}-{count}" for count in itertools.count(2))
        name = next(each for each in itertools.chain([stem], numbered) if each not in taken)
        taken.add(name)
        path = folder / f"{name}.{extension}"
        draw(curve, path)
        yield path
