"""Times transformers' modules and models with and without ffk.accelerate(), on random weights.

It needs the installed package. The exit status is 1 if a case fails. See docs/pytorch.md.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

# Each case is set up in a process for each of its parts. So compilations run side by side, and a
# failure costs only its own case.
CASES = {
    "mlp": ["mlp"],
    "moe": ["moe"],
    "dense-eager": ["dense_eager"],
    "routed-eager": ["routed_eager"],
    "dense-compiled": ["dense_prompt", "dense_generation"],
    "routed-compiled": ["routed_prompt", "routed_generation"],
    "int4": ["int4_stock", "int4_ffk"],
}
OURS = "ffk"

Key = tuple[str, str]  # What is timed, and who does it.


class Failure(Exception):
    pass


def serve(part: str, options: argparse.Namespace, parent: Connection) -> None:
    """Sends the part's keys once it is warm, and then a sample for each key that it gets."""
    try:
        from suites import model_parts

        timers = model_parts.set_up(part, options)
        parent.send(list(timers))
        with suppress(EOFError):
            while True:
                parent.send(timers[parent.recv()]())
    except Exception:
        parent.send(Failure(traceback.format_exc()))


class Worker:
    def __init__(self, part: str, options: argparse.Namespace, stack: ExitStack) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(part, options, theirs))
        self._process.start()
        theirs.close()
        stack.callback(self.stop)

    def is_ready(self, deadline: float) -> bool:
        return self._pipe.poll(max(0, deadline - time.monotonic()))

    def _receive(self) -> object:
        try:
            answer = self._pipe.recv()
        except EOFError:
            raise Failure("its process ended") from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    def offers(self) -> list[Key]:
        if self._pipe.closed:
            raise Failure("it was not ready within --patience")
        keys = self._receive()
        assert isinstance(keys, list)
        return keys

    def sample(self, key: Key) -> float:
        self._pipe.send(key)
        microseconds = self._receive()
        assert isinstance(microseconds, float)
        return microseconds

    def stop(self) -> None:
        self._pipe.close()
        self._process.terminate()
        self._process.join()


def measure(workers: list[Worker], repeats: int) -> Iterator[str]:
    """The sides take turns, since a card's power limit favours whatever runs first."""
    sides: dict[str, dict[str, Worker]] = {}
    for worker in workers:
        for what, who in worker.offers():
            sides.setdefault(what, {})[who] = worker
    for what, owners in sides.items():
        turns = [
            {who: owners[who].sample((what, who)) for who in list(owners)[:: -1 if turn % 2 else 1]}
            for turn in range(repeats)
        ]
        medians = {who: statistics.median(each[who] for each in turns) for who in owners}
        spread = (max(t[OURS] for t in turns) - min(t[OURS] for t in turns)) / medians[OURS]
        others = [
            f"{who} {us:.1f} ({us / medians[OURS]:.2f}x)"
            for who, us in medians.items()
            if who != OURS
        ]
        yield f"{what:32} ffk {medians[OURS]:.1f} (range {spread:.0%}) | {' | '.join(others)}"


def positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    add("--device", default="cuda", help="cuda, cuda:N or cpu")
    add("--layers", type=positive, default=4, help="of the bf16 models (4); int4 has all 32")
    add("--shrink", type=positive, default=1, help="divide the models' sizes, to try the tool")
    add("--repeats", type=positive, default=5, help="samples behind each median (5)")
    add("--patience", type=positive, default=900, help="seconds to wait for compilation (900)")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(CASES)}")
    return options


def main() -> int:
    options, failed, start = parse_options(), False, time.monotonic()
    with ExitStack() as stack:
        workers = {
            case: [Worker(part, options, stack) for part in CASES[case]]
            for case in dict.fromkeys(options.cases or CASES)
        }
        # Nothing is timed while another case still uses the host or the card.
        for worker in [each for parts in workers.values() for each in parts]:
            if not worker.is_ready(start + options.patience):
                worker.stop()
        print(f"Ready after {time.monotonic() - start:.0f} s. Microseconds per call or token, and")
        print(f"in brackets over ffk's. Median of {options.repeats}.", flush=True)
        for case, parts in workers.items():
            try:
                for line in measure(parts, options.repeats):
                    print(f"{case:16} {line}", flush=True)
            except Failure as failure:
                print(f"{case:16} FAILED: {failure}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
