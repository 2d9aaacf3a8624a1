"""report.py, from files to what it prints and writes."""

import json
import re
import subprocess
import sys
from contextlib import closing
from typing import NamedTuple
from xml.etree import ElementTree

import pyarrow.parquet
import pytest

import report as tool
from results import COLUMNS, Writer


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def cells(self):
        """Each line of each table, by its column titles."""
        lines = []
        for block in re.findall(r"(?:^\|.*\n)+", self.out, re.MULTILINE):
            header, _, *rows = (
                re.split(r"\s*(?<!\\)\|\s*", row)[1:-1] for row in block.splitlines()
            )
            lines += [dict(zip(header, row, strict=True)) for row in rows]
        return lines


@pytest.fixture
def report(capsys, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["report.py", *map(str, arguments)])
        try:
            status = tool.main()
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def save(tmp_path):
    def write(name, *rows):
        path = tmp_path / name
        with closing(Writer(path, as_json=path.suffix == ".json")) as writer:
            for each in rows:
                writer.write(each)
        return path

    return write


def row(impl, tokens, median_us, **more):
    case = {"suite": "ffn", "op": "ffn", "format": "bf16", "hidden": 2048, "intermediate": 768}
    place = {"experts": 1, "device": "cuda:0", "device_name": "Card", "mode": "chained"}
    trial = {"impl": impl, "tokens": tokens, "median_us": median_us, "verdict": "ok"}
    return case | place | trial | more


SWEEP = [
    row("ffk", 16, 6.0, floor_us=4.0, verdict="LOSS"),
    row("cublaslt", 16, 5.4, floor_us=4.0),
    row("ffk", 1, 5.0, floor_us=4.0),
    row("ffk", 1, 4.5, variant="plan 3"),
    row("cublaslt", 1, 12.5, floor_us=4.0),
    row("ggml", 1, None, verdict="MISSING", note='no "libggml.so", sorry'),
]


def svg_texts(path):
    return [each.text for each in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_a_table_has_a_line_for_each_case(report, save, name):
    result = report(save(name, *SWEEP))
    assert (result.status, result.err) == (0, "")
    assert "## ffn on Card\n\ncuda, bf16, 2048 x 768, chained\n" in result.out
    assert [list(line.values()) for line in result.cells()] == [
        ["1", "4.00", "5.00", "12.5 (2.50)", "MISSING", ""],
        ["16", "4.00", "6.00", "5.40 (0.90)", "", "LOSS"],
    ]
    assert list(result.cells()[0]) == ["Tokens", "Floor", "ffk", "cublaslt", "ggml", "Verdict"]
    assert '- ggml MISSING: no "libggml.so", sorry' in result.out


def test_merged_files_keep_each_ratio_within_its_own_run(report, save):
    peers = save("peers.json", row("ffk", 1, 10.0), row("torch", 1, 30.0))
    result = report(save("a.csv", *SWEEP), peers)
    assert "the first one's time is shown" in result.out
    line = result.cells()[0]
    assert (line["Floor"], line["ffk"], line["torch"]) == ("4.00", "5.00", "30.0 (3.00)")


def test_a_wrong_answer_hides_a_time_from_any_file(report, save):
    wrong = save("b.csv", row("ffk", 1, 1.0, verdict="WRONG"))
    assert report(save("a.csv", *SWEEP), wrong).cells()[0]["ffk"] == "WRONG"


@pytest.mark.parametrize(
    "other",
    [
        {"device_name": "Other"},
        {"routing": "zipf"},
        {"memory": "pinned"},
        {"callers": 64},
        {"experts": 8},
        {"mode": "isolated"},
        {"scales": "token"},
        {"intermediate": 1024},
    ],
)
def test_different_cases_stay_apart(report, save, other):
    lines = report(save("a.csv", row("ffk", 1, 5.0), row("ffk", 1, 7.0, **other))).cells()
    assert [line["ffk"] for line in lines] == ["5.00", "7.00"]


def test_repeats_give_their_median(report, save):
    path = save("a.csv", *(row("ffk", 1, time) for time in (9.0, 1.0, 2.0)))
    assert [line["ffk"] for line in report(path).cells()] == ["2.00"]


def test_only_keeps_matching_rows_and_names_the_choices(report, save):
    path = save("a.csv", *SWEEP)
    lines = report(path, "--only", "impl=ffk,ggml", "--only", "tokens=1").cells()
    assert lines == [{"Tokens": "1", "Floor": "4.00", "ffk": "5.00", "ggml": "MISSING"}]
    result = report(path, "--only", "format=fp8")
    assert (result.status, result.err) == (2, "report: no row has format=fp8; they have bf16\n")


def test_the_folder_holds_parquet_tables_and_plots(report, save, tmp_path):
    later = tmp_path / "later.json"
    later.write_text(json.dumps([row("ffk", 1, 3.0, format="fp8", watts=700)]))
    files, folder = [save("a.csv", *SWEEP), later], tmp_path / "new/out"
    result = report(*files, "--output", folder)
    plot = folder / "ffn-bf16-2048x768-cuda.svg"
    written = [folder / "results.parquet", folder / "results.md", plot]
    assert (result.status, result.out.split()) == (0, list(map(str, written)))
    assert sorted(folder.iterdir()) == sorted(written)
    assert (folder / "results.md").read_text() == report(*files).out

    table = pyarrow.parquet.read_table(folder / "results.parquet")
    assert table.column_names == [*COLUMNS, "file", "watts"]
    assert table.schema.field("tokens").type == pyarrow.int64()
    assert table["median_us"].to_pylist() == [6.0, 5.4, 5.0, 4.5, 12.5, None, 3.0]
    assert table["watts"].to_pylist() == [None] * 6 + ["700"]

    texts = svg_texts(plot)
    assert {"ffn, bf16, 2048 x 768 on Card", "1", "16", "tokens"} <= set(texts)
    assert texts[-3:] == ["ffk", "cuBLASLt", "floor"]
    first = plot.read_bytes()
    report(*files, "--output", folder)
    assert plot.read_bytes() == first


@pytest.mark.parametrize("name", ["results.md", "results.parquet", "ffn-bf16-2048x768-cuda.svg"])
def test_a_report_replaces_only_an_earlier_report(report, save, tmp_path, name):
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / name).write_text("my notes")
    result = report(save("a.csv", *SWEEP), "--output", folder)
    assert (result.status, "not from an earlier report" in result.err) == (2, True)
    assert [(each.name, each.read_text()) for each in folder.iterdir()] == [(name, "my notes")]


def test_a_report_that_fails_leaves_the_earlier_one(report, save, tmp_path, monkeypatch):
    def full_disk(curve, path):
        raise OSError("No space left on device")

    folder = tmp_path / "out"
    report(save("a.csv", *SWEEP), "--output", folder)
    before = {each: each.read_bytes() for each in folder.iterdir()}
    monkeypatch.setattr("reports.plots.draw", full_disk)
    assert report(save("b.csv", *SWEEP[:3]), "--output", folder).status == 2
    assert {each: each.read_bytes() for each in folder.iterdir()} == before


def test_two_cards_get_a_plot_each(report, save, tmp_path):
    path = save("a.csv", *SWEEP, *(each | {"device_name": "Other"} for each in SWEEP))
    assert report(path, "--output", tmp_path / "out", "--plots", "png").status == 0
    plots = [each.read_bytes() for each in (tmp_path / "out").glob("*.png")]
    assert len(set(plots)) == 2
    assert all(each.startswith(b"\x89PNG") for each in plots)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_text_from_a_file_steers_nothing(report, save, tmp_path):
    name = "a|b<i>$^\x1b[2J\r\u202e\ud800"
    rows = [row(name, n, 1.0 + n, device_name=name, format="../../up") for n in (1, 2)]
    path = save("a.json", *rows)
    result = report(path)
    assert r"a\|b\<i\>$^\\x1b\[2J\\r\\u202e" in result.out
    assert result.out.replace("\n", "").isprintable()
    assert len(result.cells()) == 2
    assert report(path, "--output", tmp_path / "out").status == 0
    assert "floor" not in svg_texts(tmp_path / "out/ffn-up-2048x768-cuda.svg")


def test_a_file_saved_by_a_spreadsheet_reads_the_same(report, save):
    path = save("a.csv", *SWEEP)
    wanted = report(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b",,,\r\n \r\n")
    assert report(path) == wanted


@pytest.mark.parametrize(
    ("name", "cut", "tokens"),
    [("a.csv", 30, ["1"]), ("a.json", 30, ["1"]), ("a.json", 3, ["1", "2"])],
)
def test_a_killed_run_keeps_its_whole_rows(report, save, name, cut, tokens):
    path = save(name, row("ffk", 1, 5.0), row("ffk", 2, 6.0))
    path.write_bytes(path.read_bytes()[:-cut])
    result = report(path)
    assert result.status == 0
    assert "cut short" in result.err
    assert [line["Tokens"] for line in result.cells()] == tokens


HEADER = b"suite,format,hidden,intermediate,tokens,impl,device,median_us\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (HEADER, "it has no rows"),
        (b"[\n]\n", "it has no rows"),
        (b"PAR1\xff\x00", "it is not CSV or JSON in UTF-8"),
        (b"suite,tokens\nffn,1\n", "it is no benchmark result: it lacks format, hidden"),
        (HEADER.replace(b",", b";"), "not a list of columns separated by commas"),
        (b",,\n", "not a list of columns"),
        (b"impl," + HEADER, "two columns named 'impl'"),
        (HEADER + b"ffn,bf16\nffn\n", "line 2 has 2 fields; the header has 8"),
        (HEADER + b"ffn,bf16,8,8,1,ffk,cpu,fast\n", "line 2: median_us is 'fast', not a number"),
        (HEADER + b"ffn,bf16,8,8,1.5,ffk,cpu,1\n", "line 2: tokens is '1.5', not a count"),
        (HEADER + b"ffn,bf16,8,1e30,1,ffk,cpu,1\n", "intermediate is '1e30', not a count"),
        (HEADER + b"ffn,bf16,8,8,1,,cpu,1\n", "line 2: impl is empty"),
        (HEADER + b"x" * 200000, "line 2: field larger"),
        (b'{"rows": []}', "not an array of rows"),
        (b"[1]", "row 1 is not an object"),
        (b'[{"suite": "ffn"}]', "row 1 is no benchmark result"),
        (b"[\n{oops}\n]", "line 2 is not valid JSON"),
        (b"[" * 200000, "nested too deeply"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(report, tmp_path, content, message):
    path = tmp_path / "bad"
    path.write_bytes(content)
    result = report(path, "--output", tmp_path / "out")
    assert (result.status, result.out) == (2, "")
    assert result.err.startswith(f"report: {path}: ")
    assert message in result.err
    assert not (tmp_path / "out").exists()


def test_bad_paths_and_flags_exit_with_2(report, save, tmp_path):
    path = save("a.csv", *SWEEP)
    for arguments, message in [
        ([tmp_path / "absent"], "No such file"),
        ([tmp_path], "Is a directory"),
        ([path, "--output", path], "File exists"),
        ([path, "--compare"], "the old file and the new one"),
        ([path, path, "--compare", "--threshold", "nan"], "invalid percentage"),
        ([path, "--only", "colour=red"], "not a column"),
    ]:
        result = report(*arguments)
        assert (result.status, message in result.err) == (2, True), result


def test_comparing_lists_what_got_slower_or_broke(report, save):
    old = [row("ffk", tokens, 10.0, floor_us=4.0) for tokens in range(1, 7)]
    new = [
        row("ffk", 1, 10.4),
        row("ffk", 2, 11.0, floor_us=5.0),
        row("ffk", 3, 15.0, device="cuda:1"),
        row("ffk", 4, 1.0, verdict="WRONG"),
        row("ffk", 5, 8.0),
        row("ffk", 7, None, verdict="FAILED"),
    ]
    files = (
        save("old.csv", *old, row("torch", 1, 1.0)),
        save("new.json", *new, row("torch", 1, 9.0)),
    )
    result = report("--compare", *files)
    assert result.status == 1
    found = [
        (line["Regression"].split(", ")[-1], line["New"], line["Change"], line["Floor"])
        for line in result.cells()
    ]
    assert found == [
        ("4 tokens", "WRONG", "", ""),
        ("7 tokens", "FAILED", "", ""),
        ("3 tokens", "15.0", "+50.0%", ""),
        ("2 tokens", "11.0", "+10.0%", "+25.0%"),
    ]
    assert result.out.endswith(
        "5 rows compared. Slower by over 5%: 2. Faster: 1. Newly wrong or failed: 2. Still so: 0. "
        "Only in the old file: 1. In the new: 1.\n"
    )
    assert report("--compare", *files, "--only", "tokens=1,2", "--threshold", "12").status == 0


def test_comparing_warns_of_another_card_and_refuses_strangers(report, save):
    old = save("old.csv", *SWEEP)
    assert report("--compare", old, old)[::2] == (0, "")
    other = report("--compare", old, save("new.csv", row("ffk", 1, 5.0, device_name="Other")))
    assert (other.status, "from Card and the new ones from Other" in other.err) == (0, True)
    none = report("--compare", old, save("new.csv", row("ffk", 1, 5.0, format="fp8")))
    assert (none.status, "none of ffk's rows in common" in none.err) == (2, True)


def test_the_files_of_ffk_bench_have_the_same_columns_and_are_read(report, build, tmp_path):
    files = tmp_path / "a.csv", tmp_path / "a.json"
    flags = (
        "bench ffn --device cpu --threads 1 --shapes 64x32 --formats f32 --tokens 1,2 --repeats 1"
    )
    subprocess.run(
        [build / "ffk", *flags.split(), "--csv", files[0], "--json", files[1]], check=True
    )
    assert files[0].read_text().splitlines()[0].split(",") == list(COLUMNS)
    for name, value in json.loads(files[1].read_text())[0].items():
        assert isinstance(value, str) == (COLUMNS[name] is str), name
    result = report(files[0])
    assert [(line["Tokens"], float(line["ffk"]) > 0) for line in result.cells()] == [
        ("1", True),
        ("2", True),
    ]
    assert report(files[1]) == result
