import json
import shutil
from contextlib import suppress
from itertools import count

import pytest

from refppo import InputError, NotFiniteError, load
from refppo.runs.folder import checkpoints, read_log
from refppo.runs.training import open_run
from tests.disk import fill_after, watch_writes
from tests.helpers import refuses
from tests.runs.helpers import RUN, Paid, forge, logged_steps, outcome, resume, saved_steps, train

HERE = "tests.runs.test_training"
PAID = {"env": "tests.runs.helpers:Paid"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_run_logs_each_update_and_says_why_it_stopped(tmp_path):
    with open_run(tmp_path, RUN | PAID) as run:
        rows = list(run)
    assert (rows, logged_steps(tmp_path), run.stopped_by) == (read_log(tmp_path), [8, 16, 24], "total_steps")
    assert rows[0]["episodes"] == [{"total_reward": 6, "length": 3, "signals": {"environment": 6}}] * 2
    assert run.is_exact
    assert not list(tmp_path.glob("events.*"))
    assert all(player.environment.closed for player in run.trainer.collector.players)


def test_a_drawn_seed_is_recorded_in_the_config_and_the_checkpoint(tmp_path):
    seed = train(tmp_path, 1, seed=None).trainer.config.seed
    assert json.loads((tmp_path / "config.json").read_text())["seed"] == load(tmp_path).config.seed == seed


def test_checkpoints_come_first_at_each_interval_and_last_and_only_a_few_are_kept(tmp_path):
    train(tmp_path / "all", total_steps=48, checkpoint_every=20, keep_checkpoints=9)
    train(tmp_path / "few", checkpoint_every=8, keep_checkpoints=2)
    assert (saved_steps(tmp_path / "all"), saved_steps(tmp_path / "few")) == ([8, 24, 40, 48], [16, 24])


def test_an_interval_is_met_once_by_the_update_that_passes_it(tmp_path):
    train(tmp_path, total_steps=48, checkpoint_every=17, keep_checkpoints=9)
    assert saved_steps(tmp_path) == [8, 24, 40, 48]


def test_periodic_evaluation_plays_the_test_environment_and_changes_nothing_in_training(tmp_path):
    train(tmp_path / "with", eval_every=12, eval_env_kwargs={"length": 2})
    train(tmp_path / "without")
    tensors, rows = outcome(tmp_path / "with")
    assert [row.pop("evaluation", {}).get("lengths") for row in rows] == [None, [2, 2], [2, 2]]
    assert (tensors, rows) == outcome(tmp_path / "without")


def test_a_run_that_was_stopped_and_resumed_ends_like_an_unbroken_one(tmp_path):
    train(tmp_path / "unbroken")
    train(tmp_path / "broken", 2)
    assert resume(tmp_path / "broken").is_exact
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "unbroken")
    assert saved_steps(tmp_path / "broken") == [8, 16, 24]


def test_a_run_whose_environment_does_not_replay_says_so_and_goes_on(tmp_path):
    train(tmp_path, 1, env="tests.runs.helpers:Unrepeatable")
    assert not resume(tmp_path).is_exact
    assert logged_steps(tmp_path) == [8, 16, 24]


def test_a_finished_run_is_left_alone_unless_total_steps_grows(tmp_path):
    train(tmp_path)
    before = contents(tmp_path)
    resume(tmp_path)
    assert contents(tmp_path) == before
    resume(tmp_path, total_steps=32)
    assert logged_steps(tmp_path) == [8, 16, 24, 32]
    assert json.loads((tmp_path / "config.json").read_text())["total_steps"] == 32


def test_the_window_for_a_target_fills_across_a_resume(tmp_path):
    train(tmp_path, 1, **PAID, window=4, target_return=6)  # two episodes end in each update
    assert (resume(tmp_path).stopped_by, logged_steps(tmp_path)) == ("target_return", [8, 16])


def test_log_rows_past_the_checkpoint_do_not_count_towards_stopping_a_resumed_run(tmp_path):
    train(tmp_path, **PAID, window=4, target_return=6)  # the second update fills the window
    assert logged_steps(tmp_path) == saved_steps(tmp_path) == [8, 16]
    checkpoints(tmp_path)[-1].unlink()  # as if killed before it was written
    run = resume(tmp_path)
    assert (run.stopped_by, run.trainer.steps, saved_steps(tmp_path)) == ("target_return", 16, [8, 16])


def test_a_run_is_replaced_only_when_asked_and_then_wholly(tmp_path):
    train(tmp_path)
    (tmp_path / "notes.txt").touch()
    with refuses(f"{tmp_path} already holds a run; add --resume or --overwrite, or choose another --out"):
        train(tmp_path)
    train(tmp_path, 1, overwrite=True)
    assert (saved_steps(tmp_path), logged_steps(tmp_path)) == ([8], [8])
    assert (tmp_path / "notes.txt").exists()


def test_someones_own_config_json_is_not_taken_for_a_run(tmp_path):
    (tmp_path / "config.json").touch()
    with refuses(f"{tmp_path}/config.json exists; add --overwrite to replace it, or choose another --out"):
        train(tmp_path)


def test_a_checkpoint_alone_is_enough_to_resume(tmp_path):
    train(tmp_path, 2)
    (tmp_path / "log.jsonl").unlink()
    resume(tmp_path)
    assert logged_steps(tmp_path) == [24]


def test_without_being_asked_it_neither_resumes_nor_overwrites(tmp_path):
    train(tmp_path, 1)
    with pytest.raises(InputError, match="already holds a run"), open_run(tmp_path, RUN):
        pass


@pytest.mark.parametrize(
    "mistake",
    [{"gamma": 2}, {"env": "Zzz-v0"}, {"eval_env": "Zzz-v0"}, PAID | {"env_kwargs": {"rewards": ["a"]}}],
    ids=["setting", "environment", "test environment", "first step"],
)
def test_bad_input_writes_nothing_and_costs_no_old_run_even_with_overwrite(tmp_path, mistake):
    with pytest.raises(InputError):
        train(tmp_path / "new", **mistake)
    assert not list(tmp_path.iterdir())
    train(tmp_path, 1)
    before = contents(tmp_path)
    with pytest.raises(InputError):
        train(tmp_path, overwrite=True, **mistake)
    assert contents(tmp_path) == before


def test_resuming_is_never_a_silent_fresh_start(tmp_path):
    with pytest.raises(InputError, match=r"^there is no checkpoint"):
        resume(tmp_path, **RUN)
    train(tmp_path, 1)
    with pytest.raises(InputError, match=r"^this run has gamma"):
        resume(tmp_path, gamma=0.5)
    message = "--resume goes on with a run and --overwrite replaces it; choose one"
    with refuses(message), open_run(tmp_path, RUN, resume=True, overwrite=True):
        pass


@pytest.mark.parametrize(
    ("name", "flag"), [("env", "ENV"), ("eval_env", "--eval-env"), ("encoder", "--encoder")]
)
def test_a_strangers_run_cannot_call_a_library_function_unless_the_user_names_it_too(tmp_path, name, flag):
    train(tmp_path, 1)
    forge(tmp_path, **{name: "os:getcwd"})
    with pytest.raises(InputError, match=f"^this run asks to call os:getcwd.* give it as {flag}$"):
        resume(tmp_path)
    with pytest.raises(InputError, match=r"^(got a str|the encoder failed)"):
        resume(tmp_path, **{name: "os:getcwd"})


def test_a_second_process_on_the_same_run_is_refused(tmp_path):
    with open_run(tmp_path, RUN), pytest.raises(InputError, match=r"^another process is training"):
        train(tmp_path)


class Failing(Paid):
    """After some good steps its reward is NaN, or someone presses Ctrl-C."""

    def __init__(self, good_steps, interrupt=False):
        super().__init__()
        self.good_steps, self.interrupt = good_steps, interrupt

    def step(self, action):
        if len(self.actions) == self.good_steps:
            if self.interrupt:
                raise KeyboardInterrupt
            self.rewards = [float("nan")] * 3
        return super().step(action)


@pytest.mark.parametrize(("interrupt", "error"), [(False, NotFiniteError), (True, KeyboardInterrupt)])
def test_a_failure_in_the_middle_of_a_step_saves_the_last_whole_one(tmp_path, interrupt, error):
    with pytest.raises(error) as failure:
        train(
            tmp_path / "failed", env=f"{HERE}:Failing", env_kwargs={"good_steps": 9, "interrupt": interrupt}
        )
    assert failure.value.__notes__ == [f"(step 16 is saved in {tmp_path}/failed)"]
    train(tmp_path / "stopped", 2, **PAID)
    assert outcome(tmp_path / "failed") == outcome(tmp_path / "stopped")


def test_a_failure_in_the_first_step_says_that_nothing_was_saved(tmp_path):
    with pytest.raises(NotFiniteError) as failure:
        train(tmp_path, env=f"{HERE}:Failing", env_kwargs={"good_steps": 0})
    assert failure.value.__notes__ == ["(nothing was saved)"]


def recovers(folder, expected):
    """Whether there was a checkpoint. If so, it must load, and lead to the expected end."""
    if not checkpoints(folder):
        return False
    assert logged_steps(folder) in ([8], [8, 16], [8, 16, 24])
    resume(folder)
    assert outcome(folder) == expected
    return True


EACH_STEP = {"checkpoint_every": 8, "keep_checkpoints": 1}


def test_after_a_kill_at_any_moment_the_run_resumes_to_the_same_end(tmp_path, monkeypatch):
    copies = []

    def photograph():
        copies.append(shutil.copytree(tmp_path / "run", tmp_path / str(len(copies))))

    with monkeypatch.context() as patch:
        watch_writes(patch, photograph)
        train(tmp_path / "run", **EACH_STEP)
    recovered = [recovers(copy, outcome(tmp_path / "run")) for copy in copies]
    assert recovered == sorted(recovered)  # once there is a checkpoint, there always is
    assert sum(recovered) >= 10


def test_after_the_disk_fills_at_any_write_the_log_is_whole_and_the_run_resumes(tmp_path, monkeypatch):
    train(tmp_path / "run", **EACH_STEP)
    recovered = []
    for moments in count():
        folder = tmp_path / str(moments)
        with monkeypatch.context() as patch:
            fill_after(patch, moments)
            try:
                train(folder, **EACH_STEP)
                break
            except OSError as error:
                notes = error.__notes__
        saved = saved_steps(folder)
        assert notes == [f"(step {saved[-1]} is saved in {folder})" if saved else "(nothing was saved)"]
        with suppress(FileNotFoundError):
            assert (folder / "log.jsonl").read_bytes()[-1:] in (b"", b"\n")
        recovered.append(recovers(folder, outcome(tmp_path / "run")))
    assert recovered == sorted(recovered)
    assert sum(recovered) >= 10


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_an_update_that_failed_to_be_logged_is_not_saved_so_the_resumed_log_has_no_gap(
    tmp_path, monkeypatch, error
):
    errors = []

    def fail_once():
        if errors:
            raise errors.pop()

    def train_until_the_second_row_fails():
        with open_run(tmp_path, RUN) as run:
            for _ in run:
                errors.append(error)  # for the next write alone, so a checkpoint could still be saved

    with monkeypatch.context() as patch:
        watch_writes(patch, fail_once)
        with pytest.raises(error):
            train_until_the_second_row_fails()
    assert saved_steps(tmp_path) == logged_steps(tmp_path) == [8]
    resume(tmp_path)
    assert logged_steps(tmp_path) == [8, 16, 24]
