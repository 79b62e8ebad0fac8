import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

import gymnasium
import pytest

from refppo import InputError, NotFiniteError, load
from refppo.runs import training
from refppo.runs.best import read_records
from refppo.runs.evaluation import Evaluation
from refppo.runs.folder import checkpoints
from refppo.runs.log import read_log
from refppo.runs.training import open_run
from tests.disk import fill_after, watch_writes
from tests.environments import Scripted
from tests.helpers import refuses
from tests.runs.helpers import RUN, Paid, forge, logged_steps, outcome, resume, saved_steps, train

HERE = "tests.runs.test_training"
PAID = {"env": "tests.runs.helpers:Paid"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_run_logs_each_update_and_says_why_it_stopped(tmp_path):
    with open_run(tmp_path, RUN | PAID) as run:
        rows = list(islice(run, 4))  # so that a run that never stops fails, and does not hang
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
    (tmp_path / "log.jsonl").unlink(), (tmp_path / "config.json").unlink()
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
    message = "--resume continues a run and --overwrite replaces it; choose one"
    with refuses(message), open_run(tmp_path, RUN, resume=True, overwrite=True):
        pass


@pytest.mark.parametrize(
    ("name", "flag"),
    [("env", "ENV"), ("eval_env", "--eval-env"), ("encoder", "--encoder"), ("signals", "--signals")],
)
def test_resuming_imports_a_strangers_code_only_if_the_user_names_it_too(project, name, flag):
    train(Path("run"), 1)
    project("theirs.py", "raise KeyError('it ran')")
    changes = {name: ["theirs:make"] if name == "signals" else "theirs:make"}
    forge(Path("run"), **changes)
    with pytest.raises(InputError, match=f"^this run asks to import theirs.* give theirs:make as {flag}$"):
        resume(Path("run"))
    with pytest.raises(InputError, match="it ran"):
        resume(Path("run"), **changes)


def test_the_users_own_run_resumes_unasked_in_a_later_process(project):
    project("mine.py", "from tests.runs.helpers import Drift, Ones, encoder")
    train(Path("run"), 1, env="mine:Drift", encoder="mine:encoder", signals=["mine:Ones"])
    del sys.modules["mine"]
    assert resume(Path("run")).trainer.steps == 24


def test_arguments_that_the_user_gives_on_resuming_need_no_trust(project):
    project("mine.py", "from tests.runs.helpers import Drift")
    train(Path("run"), 1, env="mine:Drift")
    del sys.modules["mine"]
    assert resume(Path("run"), eval_env_kwargs={"length": 2}).settings.eval_env_kwargs == {"length": 2}


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("given", [{}, {"gamma": 0.99}])
def test_an_edit_to_config_json_is_refused_as_the_same_flag_would_be_and_is_not_erased(tmp_path, given):
    train(tmp_path, 1)
    edit_config(tmp_path, gamma=0.5)
    before = contents(tmp_path)
    problem = "this run has gamma 0.99, not 0.5; go back to that value, or start another run"
    with refuses(f"{tmp_path}/config.json has been edited: {problem}"):
        resume(tmp_path, **given)
    assert contents(tmp_path) == before


def test_an_edit_that_a_flag_could_make_is_obeyed_unless_a_flag_overrides_it(tmp_path):
    train(tmp_path, 1)
    edit_config(tmp_path, total_steps=16, window=7)
    assert (resume(tmp_path, window=9).settings.window, logged_steps(tmp_path)) == (9, [8, 16])


def test_a_broken_config_json_is_refused_by_its_name(tmp_path):
    train(tmp_path, 1)
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(InputError, match=f"^{tmp_path}/config.json is not valid JSON"):
        resume(tmp_path)


@pytest.fixture
def scores(monkeypatch):
    """Evaluations give the returns in this list, in turn."""
    returns = []
    monkeypatch.setattr(training, "evaluate", lambda agent: Evaluation(returns.pop(0), 0, [], [], 0))
    return returns


LONG = {"total_steps": 40, "eval_every": 8, "keep_checkpoints": 1}


@pytest.mark.parametrize("interval", [8, 1000])
def test_the_best_evaluated_agent_is_saved_and_outlasts_the_later_ones(tmp_path, scores, interval):
    scores += [1, 5, 3, 5, 2]
    train(tmp_path, **LONG, checkpoint_every=interval)
    assert saved_steps(tmp_path) == [16, 40]
    assert [record.steps for record in read_records(tmp_path)] == [16]


def test_a_better_agent_takes_its_place(tmp_path, scores):
    scores += [5, 1, 1, 1, 6]
    train(tmp_path, **LONG, checkpoint_every=8)
    assert saved_steps(tmp_path) == [40]


def test_the_final_evaluation_counts_too_so_extending_a_run_cannot_lose_its_agent(tmp_path, scores):
    scores += [7]
    with open_run(tmp_path, RUN | {"keep_checkpoints": 1}) as run:
        list(run)
        assert run.evaluate().mean_return == 7
    resume(tmp_path, total_steps=32)
    assert saved_steps(tmp_path) == [24, 32]


def test_a_run_is_saved_before_an_evaluation_that_may_take_long(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "evaluate", lambda agent: Evaluation(0, 0, saved_steps(tmp_path), [], 0))
    with open_run(tmp_path, RUN) as run:
        list(run)
        assert run.evaluate().returns == [8, 24]


def test_with_no_file_of_the_best_the_log_tells_which_remaining_checkpoint_it_is(tmp_path, scores):
    scores += [9, 5, 3, 1, 1]
    train(tmp_path, 3, **LONG | {"keep_checkpoints": 3, "checkpoint_every": 8})
    (tmp_path / "best-checkpoints.json").unlink(), checkpoints(tmp_path)[0].unlink()
    resume(tmp_path, keep_checkpoints=1)
    assert saved_steps(tmp_path) == [16, 40]


def test_a_best_that_a_crash_kept_from_being_filed_is_found_in_the_log(tmp_path, scores):
    scores += [1, 2, 9, 1, 1]
    with open_run(tmp_path, RUN | LONG | {"keep_checkpoints": 9}) as run:
        filed = [(tmp_path / "best-checkpoints.json").read_bytes() for _ in islice(run, 3)]
    (tmp_path / "best-checkpoints.json").write_bytes(filed[1])
    resume(tmp_path, keep_checkpoints=1)
    assert saved_steps(tmp_path) == [24, 40]


def test_a_best_that_a_crash_kept_from_being_filed_outlasts_a_second_crash(tmp_path, scores, monkeypatch):
    scores += [1, 9, 2, 1, 1]
    train(tmp_path, 1, **LONG, checkpoint_every=8)
    real_save = training.files.save

    def save_and_crash(folder, checkpoint):
        real_save(folder, checkpoint)
        raise OSError

    with monkeypatch.context() as patch:
        patch.setattr(training.files, "save", save_and_crash)
        for steps in 16, 24:
            with pytest.raises(OSError, match="is saved in"):
                resume(tmp_path)
            assert saved_steps(tmp_path)[-1] == steps
    resume(tmp_path)
    assert saved_steps(tmp_path) == [16, 40]


def test_a_best_whose_checkpoint_was_deleted_no_longer_stands_in_the_way(tmp_path, scores):
    scores += [9, 1, 5, 2, 2]
    train(tmp_path, 2, **LONG)
    checkpoints(tmp_path)[0].unlink()
    resume(tmp_path)
    assert saved_steps(tmp_path) == [24, 40]


def test_returns_in_the_log_from_another_test_environment_do_not_stand_in_the_way(tmp_path, scores):
    scores += [1, 9, 2, 5, 1]
    train(tmp_path, 2, **LONG)
    with open_run(tmp_path, {"eval_env_kwargs": {"length": 2}}, resume=True) as run:
        next(iter(run))
    resume(tmp_path)
    assert saved_steps(tmp_path) == [16, 32, 40]


def test_a_run_that_was_never_evaluated_has_no_best(tmp_path):
    train(tmp_path)
    assert not (tmp_path / "best-checkpoints.json").exists()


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
        saved = [int(path.stem[-12:]) for path in checkpoints(folder)]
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


def test_after_a_kill_at_any_moment_of_an_overwrite_the_folder_holds_one_whole_run(tmp_path, monkeypatch):
    train(tmp_path / "run", seed=1)
    train(tmp_path / "new", seed=2, total_steps=8)
    whole, copies = {1: outcome(tmp_path / "run"), 2: outcome(tmp_path / "new")}, []
    with monkeypatch.context() as patch:
        watch_writes(
            patch, lambda: copies.append(shutil.copytree(tmp_path / "run", tmp_path / str(len(copies))))
        )
        train(tmp_path / "run", overwrite=True, seed=2, total_steps=8)
    seeds = [load(copy).config.seed for copy in copies]
    assert (seeds[0], seeds[-1], seeds) == (1, 2, sorted(seeds))
    for copy, seed in zip(copies, seeds):
        assert (resume(copy).settings.seed, outcome(copy)) == (seed, whole[seed])


def test_an_overwrite_that_does_not_fit_on_the_disk_leaves_the_old_run_as_it_was(tmp_path, monkeypatch):
    train(tmp_path, 1)
    before = contents(tmp_path)
    fill_after(monkeypatch, 9)  # which is halfway through the checkpoint
    with pytest.raises(OSError, match="checkpoint-") as failure:
        train(tmp_path, overwrite=True, seed=9)
    assert (contents(tmp_path), failure.value.__notes__) == (before, ["(nothing was saved)"])


def test_a_run_whose_folder_has_gone_does_not_claim_to_be_saved_there(tmp_path):
    def move_while_training():
        with open_run(tmp_path / "run", RUN) as run:
            for _ in run:
                (tmp_path / "run").rename(tmp_path / "moved")

    with pytest.raises(FileNotFoundError) as failure:
        move_while_training()
    assert failure.value.__notes__ == [f"(the last checkpoint, of step 8, is no longer in {tmp_path}/run)"]


@pytest.mark.parametrize(("updates", "error"), [(0, None), (2, None), (2, NotFiniteError)])
def test_signals_during_a_save_wait_for_its_end(tmp_path, monkeypatch, updates, error):
    def press_ctrl_c_at_each_write():
        with open_run(tmp_path, RUN) as run:
            list(islice(run, updates))
            watch_writes(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
            if error:
                raise error
            list(islice(run, not updates))

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as failure:
        press_ctrl_c_at_each_write()
    signal.signal(signal.SIGINT, before)
    assert failure.value.__notes__ == [f"(step {8 * updates or 8} is saved in {tmp_path})"]


def test_a_program_that_trains_in_a_folder_is_not_killed_by_a_closed_terminal(tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with open_run(tmp_path, RUN):
        handler = signal.getsignal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)
    with pytest.raises(KeyboardInterrupt):
        handler(signal.SIGHUP, None)


def test_a_run_that_is_iterated_twice_keeps_its_whole_log(tmp_path):
    with open_run(tmp_path, RUN) as run:
        list(islice(run, 1)), list(run)
    with open_run(tmp_path, {"total_steps": 48}, resume=True) as run:
        list(islice(run, 1)), list(run)
    assert logged_steps(tmp_path) == [8, 16, 24, 32, 40, 48]


def test_an_evaluation_before_the_first_update_touches_no_older_run(tmp_path):
    train(tmp_path, checkpoint_every=8)
    before = contents(tmp_path)
    with open_run(tmp_path, RUN | {"keep_checkpoints": 1}, overwrite=True) as run:
        run.evaluate()
    assert contents(tmp_path) == before


def test_a_run_whose_time_is_up_at_once_still_saves_an_update(tmp_path):
    assert (train(tmp_path, max_seconds=1e-9).stopped_by, saved_steps(tmp_path)) == ("max_seconds", [8])


class Restless(Paid):
    """Changes directory, and fails to close if it has been used."""

    def __init__(self, folder):
        super().__init__()
        os.chdir(folder)

    def close(self):
        if self.actions:
            raise KeyError("cannot close")


def test_an_environment_that_changes_directory_or_fails_to_close_costs_nothing(project, tmp_path):
    project("elsewhere/notes.txt")
    with pytest.raises(KeyError) as failure:
        train(Path("run"), env=f"{HERE}:Restless", env_kwargs={"folder": f"{tmp_path}/elsewhere"})
    assert (failure.value.__notes__, saved_steps(tmp_path / "run")) == (
        ["(step 24 is saved in run)"],
        [8, 24],
    )


def test_every_environment_that_a_run_makes_gets_global_random_numbers_from_its_seed(project, capsys):
    project(
        "ours.py",
        "from tests.environments import Careless\ndef make(): print((e := Careless()).offset); return e",
    )
    printed = []
    for folder in "ab":
        train(Path(folder), 0, env="ours:make")
        printed.append(capsys.readouterr().out.split())
    assert printed[0] == printed[1] != []


@pytest.mark.parametrize(
    "changes", [{"eval_env_kwargs": {"actions": 3}}, {"env_kwargs": {"most": 1}, "num_envs": 1}], ids=str
)
def test_a_run_that_is_refused_closes_every_environment_that_it_made(tmp_path, monkeypatch, changes):
    def make(actions=2, most=9):
        assert len(made) < most
        made.append(Scripted(action_space=gymnasium.spaces.Discrete(actions)))
        return made[-1]

    made = []
    monkeypatch.setitem(globals(), "plugged", make)
    with pytest.raises(ValueError, match="environment"):
        train(tmp_path, env=f"{__name__}:plugged", **changes)
    assert {environment.closed for environment in made} == {True}
