"""peers.py on small shapes. These need PyTorch. FFK_DEVICE names the device, if it is not cpu."""

import json
import math
import os
import signal
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from itertools import product

import pytest

torch = pytest.importorskip("torch")

import ffk  # noqa: E402
import peers as tool  # noqa: E402
from suites.case import Case, Problem, Trial, Work  # noqa: E402
from suites.measure import Outcome, measure  # noqa: E402
from suites.moe import route  # noqa: E402
from suites.rig import Rig  # noqa: E402
from suites.verdicts import judge  # noqa: E402

DEVICE = os.environ.get("FFK_DEVICE", "cpu")
SMALL = f"--device {DEVICE} --threads 1 --shapes 256x128 --tokens 1,19 --repeats 2"


@pytest.fixture
def peers(library_path, tmp_path, monkeypatch):
    """Returns the exit status and the rows."""

    def run(flags):
        path = tmp_path / "rows.json"
        files = ["--library", str(library_path), "--json", str(path)]
        monkeypatch.setattr(sys, "argv", ["peers.py", *files, *SMALL.split(), *flags.split()])
        try:
            status = tool.main()
        except SystemExit as stop:
            status = stop.code
        return status, json.loads(path.read_text()) if path.exists() else None

    return run


@pytest.fixture
def rig(library_path):
    context = ffk.Context(ffk.Library(library_path), DEVICE, threads=1)
    yield Rig(context, tune=False)
    context.close()


@pytest.mark.parametrize(
    ("flags", "peer"),
    [
        ("ffn --formats bf16,f16,f32 --tune", "torch"),
        ("moe --experts 6 --top-k 2 --tune", "grouped_mm"),
        ("roundtrip", "torch"),
        ("dequant", "torch"),
        pytest.param(
            "ffn --formats f32 --device cpu",
            "onnxruntime",
            marks=pytest.mark.skipif(not find_spec("onnxruntime"), reason="no onnxruntime"),
        ),
    ],
)
def test_both_sides_are_timed_and_right(peers, flags, peer):
    status, rows = peers(f"{flags} --impl ffk,{peer}")
    assert status == 0
    assert [row["impl"] for row in rows] == ["ffk", peer] * max(1, len(rows) // 2)
    for ours, theirs in zip(rows[::2], rows[1::2], strict=True):
        assert ours["best_peer_us"] == theirs["median_us"]
        for row in (ours, theirs):
            assert row["median_us"] > 0
            assert row["error"] <= row["tolerance"]


QUANTIZED = "ffn moe --experts 6 --top-k 2 --routing uniform --formats"


@pytest.mark.parametrize(
    ("impl", "format"),
    [
        *product(["ffk", "humming", "marlin"], ["fp8", "int4_g128", "mxfp4", "nvfp4"]),
        *product(["ffk", "triton"], ["fp8_a8", "w8a8"]),
        ("deepgemm", "fp8_a8"),
    ],
)
def test_a_quantised_layer_is_right(peers, impl, format):
    if impl != "ffk" and (DEVICE == "cpu" or not find_spec(impl if impl == "humming" else "vllm")):
        pytest.skip(f"{impl} needs its package and a GPU")
    status, rows = peers(f"{QUANTIZED} {format} --shapes 512x256 --impl {impl}")
    assert (status, [row["suite"] for row in rows]) == (0, ["ffn", "ffn", "moe", "moe"])
    assert all(row["verdict"] == "ok" and row["error"] > 0 for row in rows), rows


@pytest.mark.skipif(DEVICE == "cpu" or not find_spec("vllm"), reason="needs vLLM and a GPU")
@pytest.mark.parametrize(
    ("impl", "format"), [("machete", "int4_g128"), ("cutlass", "fp8_a8"), ("cutlass", "w8a8")]
)
def test_a_dense_peer_is_right(peers, impl, format):
    _, rows = peers(f"ffn --formats {format} --shapes 512x256 --impl {impl}")
    assert [row["verdict"] for row in rows] == ["ok", "ok"], rows


def test_a_quantised_layer_needs_whole_groups(peers, capsys):
    assert peers("ffn --formats int4_g128 --shapes 256x96") == (1, None)
    assert "int4_g128 needs widths that are multiples of 128" in capsys.readouterr().err


def test_a_missing_peer_is_a_row_with_its_reason(peers, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "suites.ort", raising=False)
    status, rows = peers("ffn --formats f32 --tokens 1 --impl ffk,onnxruntime")
    assert (status, [row["verdict"] for row in rows]) == (0, ["ok", "MISSING"])
    assert rows[1]["median_us"] is None
    assert "onnxruntime" in rows[1]["note"]


def test_a_failure_of_ffk_is_a_row_and_the_exit_status(peers):
    status, rows = peers("moe --shapes 16x16 --tokens 1 --experts 5000 --impl ffk")
    assert (status, {row["verdict"] for row in rows}) == (1, {"FAILED"})
    assert "5000" in rows[0]["note"]


def test_a_shape_that_does_not_fit_costs_only_its_own_rows(peers, capsys):
    status, rows = peers("ffn --shapes 1000000000x1000000,64x32 --formats f32 --impl ffk")
    assert (status, [row["hidden"] for row in rows]) == (1, [64, 64])
    assert "1000000000x1000000: " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("fnn", "'fnn' is not one of ffn, moe"),
        ("--shapes 2048", "not a shape"),
        (
            "--formats q5_k",
            "'q5_k' is not one of bf16, f16, f32, fp8, fp8_a8, w8a8, int4_g128, nvfp4",
        ),
        ("roundtrip --formats fp8", "nothing to measure"),
        ("--tokens 1,0", "'0' is not a whole number"),
        ("moe --experts 4", "only 4 experts"),
        ("--device gpu", "'gpu' is no device"),
        ("--library absent.so", "there is no absent.so"),
        ("ffn --impl grouped_mm", "nothing to measure"),
    ],
)
def test_bad_flags_are_refused(peers, capsys, flags, message):
    assert peers(flags)[0] == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--json /dev/null/a.json", "ffn --impl grouped_mm", "--json {}"])
def test_a_run_without_rows_leaves_old_results_alone(peers, tmp_path, flags):
    old, link = tmp_path / "old.csv", tmp_path / "link"
    old.write_text("old results\n")
    os.link(old, link)
    assert peers(f"--csv {old} {flags.format(link)}") == (2, None)
    assert old.read_text() == "old results\n"


def test_an_interrupted_run_keeps_its_rows(root, library_path, tmp_path):
    path, tokens = tmp_path / "rows.json", ",".join(map(str, range(1, 2000)))
    command = [sys.executable, root / "bench/python/peers.py", "ffn", *SMALL.split()]
    command += ["--impl", "ffk", "--tokens", tokens, "--library", library_path, "--json", path]
    # A test run in the background would pass on that it ignores the signal.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        shown = [process.stdout.readline() for _ in range(3)]
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130
    assert shown[2].startswith("[   2/")
    assert [row["tokens"] for row in json.loads(path.read_text())][:2] == [1, 2]


def test_only_an_answer_from_the_timed_calls_passes(rig):
    right = rig.random((40, 8), torch.float32, 1)
    checked, kept = rig.checked_rows(40), right.clone()

    def spoiled(index, value):
        wrong = right.clone()
        wrong[index, 0] = value
        return lambda: Work(lambda copy: wrong.clone())

    def stale(copy):
        right.clone()  # A graph must hold something.
        return kept

    def broken():
        raise OSError("no\nsuch library")

    trials = [
        Trial("right", lambda: Work(lambda copy: right.clone())),
        Trial("last row", spoiled(-1, 100)),
        Trial("NaN between the checked rows", spoiled(1, math.nan)),
        Trial("stale", lambda: Work(stale)),
        Trial("broken", broken),
    ]
    case = Case(trials, 2, 1, checked, right[checked].double(), 1e-5, {})
    outcomes = measure(rig, case, trials, repeats=4)
    rows = judge(case, outcomes, {})
    assert [row["verdict"] for row in rows] == ["ok", "WRONG", "WRONG", "WRONG", "MISSING"]
    assert (len(outcomes[0].samples), rows[-1]["note"]) == (4, "no such library")


@pytest.mark.parametrize(("ffk_us", "verdict"), [(9, "ok"), (11, "LOSS")])
def test_ffk_is_judged_against_the_best_peer_that_is_right(ffk_us, verdict):
    times = [("ffk", ffk_us, 0), ("slow", 20, 0), ("fast", 10, 0), ("wrong", 1, 1)]
    outcomes = [Outcome(Trial(name, None), samples=[us], error=error) for name, us, error in times]
    ours = judge(Case([], 1, 1, None, None, 0.5, {}), outcomes, {})[0]
    assert (ours["verdict"], ours["best_peer_us"]) == (verdict, 10)


@pytest.mark.parametrize(("kind", "first_over_eighth"), [("uniform", 1), ("zipf", 8)])
def test_routing_has_its_distribution_and_distinct_ids(kind, first_over_eighth):
    hits = route(100000, Problem("bf16", (1, 1), 16, 1), kind)[0].flatten().bincount()
    assert (hits[0] / hits[7]).item() == pytest.approx(first_over_eighth, rel=0.1)
    ids, _ = route(50, Problem("bf16", (1, 1), 16, 16), kind)
    assert ids.sort().values.eq(torch.arange(16)).all()
