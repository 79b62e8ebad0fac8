import json
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pytest

from refppo.runs.studies.running import check_folder, file_name, run_missing
from tests.helpers import refuses
from tests.runs.studies.helpers import STEADY, TILL, trial


def run(folder, *trials, show_progress=lambda done, total: None):
    with ThreadPoolExecutor(1) as executor:
        outcomes = run_missing({"e": {"v": list(trials)}}, folder, executor, show_progress)
    return [outcomes[file_name(trial)] for trial in trials]


def test_every_trial_of_every_variant_and_environment_is_run_and_counted(tmp_path):
    study, shown = {"e": {"a": [trial(0), trial(1)], "b": [trial(2)]}, "f": {"a": [trial(3)]}}, []
    with ThreadPoolExecutor(1) as executor:
        outcomes = run_missing(study, tmp_path / "new/folder", executor, lambda *counts: shown.append(counts))
    assert [outcomes[file_name(trial(seed))].score for seed in range(4)] == [0, 2, 4, 6]
    assert shown == [(done, 4) for done in range(5)]


def test_a_result_is_stored_with_its_version_and_all_that_made_it(tmp_path):
    run(tmp_path, trial(2, keywords={"extra": 1}))
    [path] = tmp_path.glob("*.json")
    stored = json.loads(path.read_text())
    settings, seconds = stored.pop("settings"), stored.pop("seconds")
    assert (settings["env"], settings["seed"], seconds > 0) == (TILL, 2, True)
    assert stored == {
        "format_version": 1,
        "learner": STEADY,
        "keywords": {"extra": 1},
        "steps": 4,
        "episodes": [[2, 6], [4, 6]],
        "test_returns": [6],
        "cut_off": 0,
    }


def test_a_study_run_again_does_only_what_is_missing(tmp_path):
    [first], shown = run(tmp_path, trial(1)), []
    again, new = run(tmp_path, trial(1), trial(2), show_progress=lambda *counts: shown.append(counts))
    assert (again.seconds, new.score, shown) == (
        first.seconds,
        4,
        [(1, 2), (2, 2)],
    )  # a new run would differ in its seconds


def test_a_failed_run_stops_no_other_and_is_not_stored(tmp_path):
    trials = [trial(seed, keywords={"failing_seed": 1}) for seed in range(3)]
    before, failed, after = run(tmp_path, *trials)
    assert (before.score, str(failed), after.score) == (0, "out of\nluck", 4)
    assert {path.name for path in tmp_path.iterdir()} == {file_name(trials[0]), file_name(trials[2])}


def quits(*_):
    raise SystemExit("enough")


def test_a_learner_that_exits_is_one_failed_run(tmp_path):
    [failed] = run(tmp_path, trial(learner=f"{__name__}:quits"))
    assert failed.code == "enough"


def test_after_ctrl_c_no_waiting_run_starts(tmp_path):
    futures = []

    class Busy(Executor):
        def submit(self, *_):
            futures.append(Future())
            return futures[-1]

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_missing({"e": {"v": [trial(0), trial(1)]}}, tmp_path, Busy(), interrupt)
    assert [future.cancelled() for future in futures] == [True, True]


@pytest.mark.parametrize("change", [{"seed": 1}, {"epochs": 1}, {"learner": None}, {"keywords": {"a": 1}}])
def test_a_result_is_not_reused_for_another_recipe(change):
    assert file_name(trial(**change)) != file_name(trial())


def test_it_is_reused_with_another_target_window_time_limit_or_order_of_settings():
    one = trial(keywords={"a": 1, "b": 2}, target_return=1, window=2, max_seconds=3)
    assert file_name(one) == file_name(trial(keywords={"b": 2, "a": 1}))


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format_version": 1}', "[" * 100_000], ids=range(5))
def test_a_damaged_result_is_refused(tmp_path, text):
    path = tmp_path / file_name(trial())
    path.write_text(text)
    with refuses(f"{path} is damaged; delete it, and that run will be done again"):
        run(tmp_path, trial())


def test_a_result_of_another_version_is_refused(tmp_path):
    path = tmp_path / file_name(trial())
    path.write_text('{"format_version": 2}')
    with refuses(f"{path} has format version 2, and this refppo reads 1; upgrade it"):
        run(tmp_path, trial())


def test_a_stored_run_that_took_longer_than_a_new_limit_is_done_again(tmp_path):
    run(tmp_path, trial())
    path = tmp_path / file_name(trial())
    path.write_text(json.dumps(json.loads(path.read_text()) | {"seconds": 900, "steps": 77}))
    assert [run(tmp_path, trial(max_seconds=limit))[0].steps for limit in (900, 899)] == [77, 4]


@pytest.mark.parametrize(("cut_off", "asked", "steps"), [(0, None, 77), (1, None, 4), (0, 9, 4)])
def test_a_result_whose_episodes_all_ended_within_10_000_steps_also_holds_for_no_limit(
    tmp_path, cut_off, asked, steps
):
    run(tmp_path, trial(eval_max_steps=10_000))
    [path] = tmp_path.iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"steps": 77, "cut_off": cut_off}))
    [result] = run(tmp_path, trial(eval_max_steps=asked))
    assert (result.steps, result.file) == (steps, path.name if steps == 77 else None)


@pytest.mark.parametrize("text", ["", "[]", '{"environments": 1}', "[" * 100_000], ids=range(4))
def test_a_summary_that_no_study_wrote_is_not_replaced(tmp_path, text):
    (tmp_path / "summary.json").write_text(text)
    with refuses(f"{tmp_path}/summary.json is not a study's, and would be replaced; choose another --out"):
        check_folder(tmp_path)


def test_curves_are_replaced_only_beside_a_studys_summary(tmp_path):
    (tmp_path / "curves.png").touch()
    with refuses(f"{tmp_path}/curves.png is not a study's, and would be replaced; choose another --out"):
        check_folder(tmp_path)
    (tmp_path / "summary.json").write_text('{"format_version": 1, "environments": {}}')
    check_folder(tmp_path)
