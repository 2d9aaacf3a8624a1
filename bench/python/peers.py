"""Times ffk and its peers on the same data in one process, and checks every answer.

The exit status is 1 if ffk is wrong or fails, and 2 for bad input. See docs/peers.md.
"""

import argparse
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypeVar

# The package's binding also works without being installed.
sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))

import ffk
from results import Writer, printable
from suites.schemes import schemes

T = TypeVar("T")

SUITES = ("ffn", "moe", "roundtrip", "dequant")
FLOAT_FORMATS = ("bf16", "f16", "f32")
ROUTINGS = ("uniform", "zipf")
FLOAT_PEERS = ("torch", "torch+triton", "onnxruntime", "grouped_mm", "triton")
IMPLS = ("ffk", *FLOAT_PEERS, "humming", "marlin", "machete", "cutlass", "deepgemm")
EXIT_FAILED, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130
LARGEST_COUNT = 1 << 30


def count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= LARGEST_COUNT):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 2^30")
    return int(text)


def shape(text: str) -> tuple[int, int]:
    first, times, second = text.partition("x")
    if not times:
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 2048x768")
    return count(first), count(second)


def one_of(names: tuple[str, ...]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(names)}")
        return text

    return parse


def list_of(parse: Callable[[str], T]) -> Callable[[str], list[T]]:
    return lambda text: list(dict.fromkeys(map(parse, text.split(","))))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", type=one_of(SUITES), metavar="SUITE", help=", ".join(SUITES))
    add("--shapes", type=list_of(shape), help="hidden x intermediate, as in 2048x768,7168x2048")
    add("--tokens", type=list_of(count), help="batch sizes, as in 1,16,512")
    add(
        "--formats",
        type=list_of(str),
        help="bf16, f16, f32, or quantised: int4_g128, nvfp4, FP4 blocks, fp8, fp8_a8, w8a8",
    )
    add("--experts", type=count, default=128, help="of the moe suite (128)")
    add("--top-k", type=count, default=8, help="experts for each token (8)")
    add("--routing", type=list_of(one_of(ROUTINGS)), help="of the moe suite (uniform,zipf)")
    add("--impl", type=list_of(one_of(IMPLS)), help=", ".join(IMPLS))
    add("--tune", action="store_true", help="tune ffk for each case first")
    add("--repeats", type=count, default=11, help="samples behind each median (11)")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--threads", type=count, default=0, help="on a CPU, for ffk and its peers alike")
    built = Path(__file__).resolve().parents[2] / "build/libffk.so"
    library = built if built.is_file() else ffk.DEFAULT_LIBRARY
    add("--library", type=Path, default=library, help="build/libffk.so, or else the package's")
    add("--csv", type=Path, metavar="FILE", help="write the rows as `ffk bench` does")
    add("--json", type=Path, metavar="FILE", help="the same in JSON")
    options = parser.parse_intermixed_args()
    options.suites = list(dict.fromkeys(options.suites or SUITES))
    if "moe" in options.suites and options.top_k > options.experts:
        parser.error(f"--top-k is {options.top_k}, but there are only {options.experts} experts")
    return options


def run(options: argparse.Namespace, stack: ExitStack) -> int:
    if not options.library.is_file():
        raise ffk.Error(f"there is no {options.library}: run make, or give --library")
    try:
        from suites.session import Session  # After the flags, which need no PyTorch.
    except ModuleNotFoundError as error:
        raise ffk.Error(f"{error.name} is not installed: pip install torch") from None
    library = ffk.Library(options.library)
    known = [*FLOAT_FORMATS, *schemes(library)]
    if unknown := [name for name in options.formats or [] if name not in known]:
        raise ffk.Error(f"--formats: {unknown[0]!r} is not one of {', '.join(known)}")

    def open_context(device: str) -> ffk.Context:
        return stack.enter_context(closing(ffk.Context(library, device, options.threads)))

    contexts = [open_context(options.device)]
    if options.device == "auto" and contexts[0].device != "cpu" and "roundtrip" in options.suites:
        contexts.append(open_context("cpu"))
    session = Session(options, contexts)
    files = [(options.csv, False), (options.json, True)]
    writers = [stack.enter_context(closing(Writer(*each))) for each in files if each[0]]
    if len(writers) == 2 and writers[0].is_same_file(writers[1]):
        raise ffk.Error("--csv and --json name the same file")
    try:
        session.run(writers)
    finally:
        print(session.summary())
    if not session.counts["rows"] and not session.counts["failures"]:
        raise ffk.Error(f"--impl and --formats leave nothing to measure on {contexts[0].device}")
    return EXIT_FAILED if session.counts["failures"] else 0


def main() -> int:
    options = parse_options()
    try:
        with ExitStack() as stack:
            return run(options, stack)
    except (ffk.Error, OSError) as error:
        print(f"peers: {printable(error)}", file=sys.stderr)
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        print("peers: interrupted; the finished rows are kept", file=sys.stderr)
        return EXIT_INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
