import json
import os
from pathlib import Path

import pytest

from refppo.runs import folder as files
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.config_files import read_config
from refppo.runs.log import append_to_log, write_log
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


def save(folder, *all_steps):
    for steps in all_steps:
        files.save(folder, Checkpoint({}, {"steps": steps}))


def test_the_last_few_checkpoints_and_the_spared_are_kept_and_other_files_stay(tmp_path):
    (tmp_path / "checkpoint-best.safetensors").touch()
    save(tmp_path, 6, 7, 8, 9, 10)
    files.prune(tmp_path, 2, [7])
    kept = [f"checkpoint-0000000000{steps}.safetensors" for steps in ("07", "09", "10")]
    assert names(tmp_path) == [*kept, "checkpoint-best.safetensors", "log.jsonl"]
    assert files.latest_checkpoint(tmp_path).values == {"steps": 10}
    assert files.latest_checkpoint(tmp_path / kept[1]).values == {"steps": 9}


def test_a_claim_clears_away_the_drafts_and_the_half_written_run_that_a_crash_left(tmp_path):
    (tmp_path / ".refppo-new-run").mkdir()
    for name in "crash.refppo-draft", ".refppo-new-run/config.json", "log.jsonl":
        (tmp_path / name).touch()
    with files.claim(tmp_path):
        assert names(tmp_path) == [".lock", "log.jsonl"]


@pytest.mark.parametrize("name", [".lock", ".refppo-new-run"])
def test_a_claim_follows_no_link_out_of_the_folder(tmp_path, name):
    (tmp_path / name).symlink_to("precious")
    with refuses(f"{tmp_path / name} is a link, which refppo never makes; delete it"), files.claim(tmp_path):
        pass


def test_a_folder_that_cannot_be_made_is_reported_by_its_own_name(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=f"'{tmp_path}/file/run'$"), files.claim(tmp_path / "file/run"):
        pass


def test_a_lock_file_that_was_there_before_stays(tmp_path):
    (tmp_path / ".lock").touch()
    with files.claim(tmp_path):
        pass
    assert names(tmp_path) == [".lock"]


def test_a_folder_that_cannot_be_listed_is_reported_by_its_own_name_and_not_as_empty(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match=f"symbolic links: '{tmp_path}/loop'$"):
        files.checkpoints(tmp_path / "loop")


def test_a_new_folder_survives_a_power_cut(tmp_path, monkeypatch):
    durable = synced_contents(monkeypatch, tmp_path)
    with files.claim(tmp_path / "runs/first"):
        assert [durable[path.stat().st_ino] for path in (tmp_path, tmp_path / "runs")] == [
            {"runs"},
            {"first"},
        ]


def test_a_new_run_is_on_disk_before_the_old_goes_and_the_old_is_gone_before_it_arrives(
    tmp_path, monkeypatch
):
    save(tmp_path, 16)
    (tmp_path / "events.out.tfevents.1").touch(), (tmp_path / "best-checkpoints.json").touch()
    durable, sync, states = synced_contents(monkeypatch, tmp_path), os.fsync, []
    monkeypatch.setattr(
        os, "fsync", lambda file: (sync(file), states.append(durable.get(tmp_path.stat().st_ino)))
    )
    files.stage_run(tmp_path, settings(), {"steps": 8}, Checkpoint({}, {"steps": 8}))
    files.unstage(tmp_path)
    old, new = ({f"checkpoint-0000000000{steps}.safetensors"} for steps in ("16", "08"))
    assert list(filter(None, states)) == [
        {".refppo-new-run", "log.jsonl", "events.out.tfevents.1", "best-checkpoints.json"} | old,
        {".refppo-new-run", "log.jsonl", "config.json"},
        {".refppo-new-run", "log.jsonl", "config.json"} | new,
    ]
    assert set(names(tmp_path)) == {"log.jsonl", "config.json"} | new


def test_a_checkpoint_that_is_pruned_before_it_is_opened_gives_way_to_the_newer_one(tmp_path, monkeypatch):
    save(tmp_path, 8)
    read, later = files.read_checkpoint, [24, 16]

    def read_too_late(*arguments):
        if later:
            save(tmp_path, later.pop()), files.prune(tmp_path, 1, [])
        return read(*arguments)

    monkeypatch.setattr(files, "read_checkpoint", read_too_late)
    assert files.latest_checkpoint(tmp_path).values == {"steps": 24}


def test_a_reader_that_looks_just_as_one_run_replaces_another_finds_the_new_one(tmp_path, monkeypatch):
    save(tmp_path, 8)
    listings = [files.checkpoints(tmp_path), []]
    monkeypatch.setattr(files, "checkpoints", lambda folder: listings.pop())
    assert files.latest_checkpoint(tmp_path).values == {"steps": 8}


def test_a_checkpoint_that_stays_out_of_reach_is_reported(tmp_path, monkeypatch):
    files.checkpoint_path(tmp_path, 8).symlink_to("gone")
    save(tmp_path, 4)
    listings = [files.checkpoints(tmp_path)]  # a reader that tried for ever would run out
    monkeypatch.setattr(files, "checkpoints", lambda folder: listings.pop())
    with pytest.raises(FileNotFoundError, match="checkpoint-000000000008"):
        files.latest_checkpoint(tmp_path)


def test_deleting_a_damaged_checkpoint_is_advised_only_where_there_is_one_before_it(tmp_path):
    first, second = (files.checkpoint_path(tmp_path, steps) for steps in (8, 16))
    first.touch()
    with refuses(f"{first} is damaged, or is not a checkpoint; restore it"):
        files.latest_checkpoint(tmp_path)
    second.touch()
    with refuses(
        f"{second} is damaged, or is not a checkpoint; restore it, or delete it to use the one before it"
    ):
        files.latest_checkpoint(tmp_path)
    with refuses(f"{first} is damaged, or is not a checkpoint; give a run's folder, or a checkpoint in it"):
        files.latest_checkpoint(first)


def test_a_log_that_cannot_be_synced_is_reported_by_its_name(tmp_path, monkeypatch):
    fill_after(monkeypatch, 0)
    with refuses(f"[Errno 28] No space left on device: '{tmp_path}/log.jsonl'", OSError):
        save(tmp_path, 8)


def test_a_runs_files_are_its_checkpoints_config_log_and_events_and_no_others(tmp_path):
    ours = ["checkpoint-000000000001.safetensors", "config.json", "log.jsonl", "best-checkpoints.json"]
    ours.append("events.out.tfevents.1.host")
    for name in [*ours, "notes.txt"]:
        (tmp_path / name).touch()
    assert [path.name for path in files.run_files(tmp_path)] == ours


def test_the_log_survives_any_power_cut_that_a_checkpoint_does(tmp_path, monkeypatch):
    write_log(tmp_path, [])
    durable = synced_contents(monkeypatch, tmp_path)
    append_to_log(tmp_path, {"steps": 8})
    save(tmp_path, 8)
    assert json.loads(durable[(tmp_path / "log.jsonl").stat().st_ino])["steps"] == 8


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with refuses(f"there is no checkpoint in {tmp_path}; give the folder of a run that has trained"):
        files.latest_checkpoint(tmp_path)


def test_a_runs_config_is_indented_json_that_works_as_a_config_file(tmp_path):
    original = settings(learning_rate=1e-5, env_kwargs={"text": ["010", "none", "\U0001f34e\t", "1e3"]})
    files.write_config(tmp_path, original)
    assert (tmp_path / "config.json").read_text().startswith('{\n  "format_version": 2,\n')
    assert Settings(**read_config(tmp_path / "config.json")) == original


def test_the_newest_run_has_the_highest_number_even_if_older_ones_were_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("A-9", "A-10", "A-11x", "B-12"):
        Path("runs", name).mkdir(parents=True)
    assert [files.default_folder("A", existing).name for existing in (True, False)] == ["A-10", "A-11"]
