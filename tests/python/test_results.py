"""What the Python tools do to a file that they are told to write rows to."""

import json
import resource
from contextlib import closing

import pytest

from results import Writer

OLD = "old results\n" * 100


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old"
    path.write_text(OLD)
    return path


def test_old_results_stay_until_the_first_row(old):
    with closing(Writer(old, as_json=True)) as writer:
        assert old.read_text() == OLD
        writer.write({"tokens": 1})
        writer.write({"tokens": 2})
    assert [row["tokens"] for row in json.loads(old.read_text())] == [1, 2]


def test_no_rows_leave_no_trace(old, tmp_path):
    for path in (old, tmp_path / "new"):
        Writer(path, as_json=True).close()
    assert [each.read_text() for each in tmp_path.iterdir()] == [OLD]


def test_a_first_row_that_cannot_be_written_costs_nothing(old):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(Writer(old, as_json=False)) as writer, pytest.raises(OSError, match="old"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(OLD) + 10, limits[1]))
        try:
            writer.write({"tokens": 1})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert old.read_text() == OLD


def test_a_model_is_not_replaced(old):
    old.write_bytes(b"GGUF\3\0\0\0")
    with pytest.raises(OSError, match="not a text file"):
        Writer(old, as_json=False)
    assert old.read_bytes() == b"GGUF\3\0\0\0"
