import json

import pytest

from refppo.runs.log import append_to_log, read_log, write_log
from tests.disk import fill_after
from tests.helpers import refuses


def row(steps):
    return {"steps": steps, "episodes": []}


def test_the_log_is_json_lines_with_a_version_in_each(tmp_path):
    write_log(tmp_path, [row(1), row(2)])
    append_to_log(tmp_path, row(3))
    lines = (tmp_path / "log.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [{"format_version": 1} | row(steps) for steps in (1, 2, 3)]
    assert read_log(tmp_path) == [row(1), row(2), row(3)]


def test_half_a_row_is_taken_back_when_the_disk_fills(tmp_path, monkeypatch):
    write_log(tmp_path, [row(1)])
    before = (tmp_path / "log.jsonl").read_bytes()
    fill_after(monkeypatch, 0)
    with refuses(f"[Errno 28] No space left on device: '{tmp_path}/log.jsonl'", OSError):
        append_to_log(tmp_path, row(2))
    assert (tmp_path / "log.jsonl").read_bytes() == before


ROW = '{"format_version": 1, "steps": 1, "episodes": []}\n'


def test_blank_lines_a_byte_order_mark_crlf_and_an_unfinished_last_line_are_passed_over(tmp_path):
    (tmp_path / "log.jsonl").write_text(f"{ROW}\n{ROW}{ROW[:9]}", "utf-8-sig", newline="\r\n")
    assert read_log(tmp_path) == [row(1)] * 2


@pytest.mark.parametrize("line", ["{", "{}", "[]", "7", "[" * 100_000], ids=lambda line: line[:3])
def test_a_damaged_line_is_named(tmp_path, line):
    (tmp_path / "log.jsonl").write_text(f"{ROW}{line}\n")
    with refuses(f"line 2 of {tmp_path}/log.jsonl is damaged; delete that line"):
        read_log(tmp_path)


def test_a_log_of_an_unknown_version_is_refused_by_name(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"format_version": 2}\n')
    with refuses(f"{tmp_path}/log.jsonl has format version 2, and this refppo reads 1; upgrade it"):
        read_log(tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"steps": None},
        {"steps": "8"},
        {"episodes": [{}]},
        {"episodes": [{"total_reward": "1"}]},
        {"evaluation": {}},
        {"evaluation": {"mean_return": "1"}},
    ],
)
def test_a_row_that_lacks_a_number_that_resuming_needs_is_damaged(tmp_path, changes):
    write_log(tmp_path, [row(8) | changes])
    with refuses(f"line 1 of {tmp_path}/log.jsonl is damaged; delete that line"):
        read_log(tmp_path)


@pytest.mark.parametrize("evaluation", [None, {"mean_return": 1.5}])
def test_a_rows_evaluation_may_be_null_or_have_a_mean_return(tmp_path, evaluation):
    write_log(tmp_path, rows := [row(8) | {"evaluation": evaluation}])
    assert read_log(tmp_path) == rows


def test_a_folder_without_a_log_is_refused(tmp_path):
    with refuses(f"there is no log.jsonl in {tmp_path}; give the folder of a run that has trained"):
        read_log(tmp_path)
