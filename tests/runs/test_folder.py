import json
from pathlib import Path

import pytest

from refppo.runs import folder as files
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.config_files import read_config
from refppo.runs.settings import Settings
from tests.disk import fill_after, synced_contents
from tests.helpers import refuses
from tests.runs.helpers import settings


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_default_folder_is_the_next_free_one_or_for_resuming_the_last_taken(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert files.default_folder("A-v1", existing=True) == Path("runs/A-v1")
    for expected in map(Path, ["runs/A-v1", "runs/A-v1-2", "runs/A-v1-3"]):
        assert files.default_folder("A-v1", existing=False) == expected
        expected.mkdir(parents=True)
        assert files.default_folder("A-v1", existing=True) == expected


def test_an_environments_name_cannot_lead_out_of_the_runs_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert files.default_folder("a/../../my.tasks:B", existing=False) == Path("runs/a-my-tasks-B")


def test_a_folder_has_one_claimant_at_a_time(tmp_path):
    (tmp_path / "log.jsonl").touch()
    for _ in range(2):
        message = f"another process is training in {tmp_path}; stop it, or choose another --out"
        with files.claim(tmp_path), refuses(message), files.claim(tmp_path):
            pass
    assert names(tmp_path) == [".lock", "log.jsonl"]


def test_a_claim_that_wrote_nothing_leaves_nothing_but_removes_nobody_elses_folders(tmp_path):
    (tmp_path / "theirs").mkdir()
    with files.claim(tmp_path / "theirs/new/run"):
        pass
    assert list(tmp_path.rglob("*")) == [tmp_path / "theirs"]
    with files.claim(tmp_path / "new/run"):
        (tmp_path / "new/other").touch()
    assert names(tmp_path / "new") == ["other"]


def test_a_claim_on_a_folder_that_was_deleted_meanwhile_ends_quietly(tmp_path):
    with files.claim(tmp_path / "run"):
        (tmp_path / "run/.lock").unlink()
    assert names(tmp_path) == []


def save(folder, steps, keep=2):
    files.save(folder, Checkpoint({}, {"steps": steps}), keep)


def test_the_last_few_checkpoints_are_kept_stale_drafts_go_and_other_files_stay(tmp_path):
    for name in ("crash.refppo-draft", "checkpoint-best.safetensors"):
        (tmp_path / name).touch()
    for steps in (8, 9, 10):
        save(tmp_path, steps)
    kept = ["checkpoint-000000000009.safetensors", "checkpoint-000000000010.safetensors"]
    assert names(tmp_path) == [*kept, "checkpoint-best.safetensors", "log.jsonl"]
    assert files.latest_checkpoint(tmp_path).values == {"steps": 10}
    assert files.latest_checkpoint(tmp_path / kept[0]).values == {"steps": 9}


def test_a_runs_files_are_its_checkpoints_config_log_and_events_and_no_others(tmp_path):
    ours = ["checkpoint-000000000001.safetensors", "config.json", "log.jsonl", "events.out.tfevents.1.host"]
    for name in [*ours, "notes.txt"]:
        (tmp_path / name).touch()
    assert [path.name for path in files.run_files(tmp_path)] == ours


def test_the_log_survives_any_power_cut_that_a_checkpoint_does(tmp_path, monkeypatch):
    files.write_log(tmp_path, [])
    durable = synced_contents(monkeypatch, tmp_path)
    files.append_to_log(tmp_path, {"steps": 8})
    save(tmp_path, 8)
    assert json.loads(durable[(tmp_path / "log.jsonl").stat().st_ino])["steps"] == 8


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with refuses(f"there is no checkpoint in {tmp_path}; give the folder of a run that has trained"):
        files.latest_checkpoint(tmp_path)
    with refuses(f"there is no log.jsonl in {tmp_path}; give the folder of a run that has trained"):
        files.read_log(tmp_path)


def test_a_runs_config_is_indented_json_that_works_as_a_config_file(tmp_path):
    original = settings(learning_rate=1e-5, env_kwargs={"text": "010"})
    files.write_config(tmp_path, original)
    assert (tmp_path / "config.json").read_text().startswith('{\n  "format_version": 1,\n')
    assert Settings(**read_config(tmp_path / "config.json")) == original


def test_the_log_is_json_lines_with_a_version_in_each(tmp_path):
    files.write_log(tmp_path, [{"steps": 1}, {"steps": 2}])
    files.append_to_log(tmp_path, {"steps": 3})
    lines = (tmp_path / "log.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [{"format_version": 1, "steps": steps} for steps in (1, 2, 3)]
    assert files.read_log(tmp_path) == [{"steps": 1}, {"steps": 2}, {"steps": 3}]


def test_half_a_row_is_taken_back_when_the_disk_fills(tmp_path, monkeypatch):
    files.write_log(tmp_path, [{"steps": 1}])
    before = (tmp_path / "log.jsonl").read_bytes()
    fill_after(monkeypatch, 0)
    with pytest.raises(OSError, match="No space"):
        files.append_to_log(tmp_path, {"steps": 2})
    assert (tmp_path / "log.jsonl").read_bytes() == before


ROW = '{"format_version": 1, "steps": 1}\n'


def test_blank_lines_a_byte_order_mark_crlf_and_an_unfinished_last_line_are_passed_over(tmp_path):
    (tmp_path / "log.jsonl").write_text(f"{ROW}\n{ROW}{ROW[:9]}", "utf-8-sig", newline="\r\n")
    assert files.read_log(tmp_path) == [{"steps": 1}] * 2


@pytest.mark.parametrize("line", ["{", "{}", "[]", "7", "[" * 100_000], ids=lambda line: line[:3])
def test_a_damaged_line_is_named(tmp_path, line):
    (tmp_path / "log.jsonl").write_text(f"{ROW}{line}\n")
    with refuses(f"line 2 of {tmp_path}/log.jsonl is damaged; delete that line"):
        files.read_log(tmp_path)


def test_a_log_of_an_unknown_version_is_refused_by_name(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"format_version": 2}\n')
    with refuses(f"{tmp_path}/log.jsonl has format version 2, and this refppo reads 1; upgrade it"):
        files.read_log(tmp_path)


def test_the_newest_run_has_the_highest_number_even_if_older_ones_were_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("A-9", "A-10", "A-11x", "B-12"):
        Path("runs", name).mkdir(parents=True)
    assert [files.default_folder("A", existing).name for existing in (True, False)] == ["A-10", "A-11"]
