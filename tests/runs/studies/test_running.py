import importlib.metadata
import json
import sys
from concurrent.futures import BrokenExecutor, CancelledError, Future
from hashlib import sha256
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import refppo
from refppo import InputError
from refppo.runs.studies import running
from refppo.runs.studies.running import check_folder, key, run_missing
from tests.helpers import refuses
from tests.runs.studies.helpers import STEADY, TILL, Fixed, at_once, trial


def run(folder, *trials, show_progress=lambda done, total: None, submit=at_once):
    outcomes = run_missing({"e": {"v": list(trials)}}, folder, submit, show_progress)
    return [outcomes[key(trial)] for trial in trials]


def edit(folder, **changes):
    """The folder's one result."""
    [path] = folder.glob("*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path


def test_every_trial_of_every_variant_and_environment_is_run_and_counted(tmp_path):
    study, shown = {"e": {"a": [trial(0), trial(1)], "b": [trial(2)]}, "f": {"a": [trial(3)]}}, []
    outcomes = run_missing(study, tmp_path / "new/folder", at_once, lambda *counts: shown.append(counts))
    assert [outcomes[key(trial(seed))].score for seed in range(4)] == [0, 2, 4, 6]
    assert shown == [(done, 4) for done in range(5)]


def test_a_result_is_stored_with_its_version_and_all_that_made_it(tmp_path):
    run(tmp_path, trial(2, keywords={"extra": 1}))
    [path] = tmp_path.glob("*.json")
    stored = json.loads(path.read_text())
    settings, seconds = stored.pop("settings"), stored.pop("seconds")
    assert (settings["env"], settings["seed"], seconds > 0) == (TILL, 2, True)
    helpers = sha256(Path(__file__).with_name("helpers.py").read_bytes()).hexdigest()
    assert stored.pop("sources")["tests:tests/runs/studies/helpers.py"] == helpers
    assert stored == {
        "format_version": 2,
        "learner": STEADY,
        "keywords": {"extra": 1},
        "steps": 4,
        "episodes": [[2, 6], [4, 6]],
        "test_returns": [6],
        "test_seed": 2,
        "cut_off": 0,
        "versions": {
            "refppo": refppo.__version__,
            "gymnasium": gymnasium.__version__,
            "numpy": np.__version__,
            "torch": importlib.metadata.version("torch"),
        },
    }


def test_after_an_upgrade_a_run_is_done_again_and_the_earlier_result_is_kept(tmp_path, monkeypatch):
    [first] = run(tmp_path, trial(1))
    with monkeypatch.context() as upgraded:
        upgraded.setattr(running, "library_versions", lambda: first.versions | {"gymnasium": "99"})
        [second] = run(tmp_path, trial(1))
    assert (second.versions["gymnasium"], len([*tmp_path.iterdir()])) == ("99", 2)
    assert run(tmp_path, trial(1))[0].seconds == first.seconds


def test_a_result_that_records_no_versions_is_reused(tmp_path):
    [first] = run(tmp_path, trial(1))
    [path] = tmp_path.iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"versions": None}))
    assert run(tmp_path, trial(1))[0].seconds == first.seconds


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
    assert (before.score, failed.error, after.score) == (0, "RuntimeError: out of\nluck", 4)
    assert {path.name for path in tmp_path.iterdir()} == {before.file, after.file}


def quits(*_):
    raise SystemExit("enough")


def test_a_learner_that_exits_is_one_failed_run(tmp_path):
    [failed] = run(tmp_path, trial(learner=f"{__name__}:quits"))
    assert failed.error == "SystemExit: enough"


def raising(error):
    def submit(work):
        (future := Future()).set_exception(error)
        return future

    return submit


def test_a_crash_is_a_failed_run(tmp_path):
    [failed] = run(tmp_path, trial(), submit=raising(BrokenExecutor("killed")))
    assert (failed.status, failed.error, failed.sources) == ("failed", "BrokenExecutor: killed", None)


@pytest.mark.parametrize("error", [CancelledError, InputError])
def test_a_run_that_is_cancelled_or_refused_ends_the_study_and_is_no_failure(tmp_path, error):
    with pytest.raises(error):
        run(tmp_path, trial(), submit=raising(error()))


def test_a_worker_that_lacks_a_module_of_the_studys_is_refused(tmp_path):
    with refuses("a worker cannot import json; give it that module, and run the study again"):
        run(tmp_path, trial(), submit=raising(ModuleNotFoundError(name="json")))
    assert run(tmp_path, trial(), submit=raising(ModuleNotFoundError(name="lost")))[0].status == "failed"


@pytest.fixture
def mine(project):
    """Runs a learner whose action is in a helper, with a new import of both, and gives the result."""
    code = f"from {Fixed.__module__} import Fixed\ndef learn(*_):\n import helper\n return Fixed(helper.A)"
    project("mine.py", code)

    def run_with(action, **more):
        project("helper.py", f"A = {action}")
        sys.modules.pop("helper", None)
        return run(Path("results"), trial(learner="mine:learn"), **more)[0]

    return run_with


def test_a_result_is_reused_only_while_its_sources_are_unchanged_and_again_once_an_edit_is_undone(mine):
    first, edited, undone = mine(1), mine(7), mine(1)
    assert (first.score, edited.score, undone) == (2, 14, first)


def test_a_result_holds_only_while_a_file_that_was_missing_still_is(project):
    run(folder := Path("results"), trial())
    edit(folder, steps=77, sources={":override": None})
    assert run(folder, trial())[0].steps == 77
    project("override")
    assert run(folder, trial())[0].steps == 4


@pytest.mark.parametrize("action", [7, "object()"])
def test_a_run_of_other_code_is_refused_whether_it_finished_or_failed(mine, project, action):
    def elsewhere(work):
        project("helper.py", f"A = {action}")
        future = at_once(work)
        project("helper.py", "A = 1")
        return future

    with pytest.raises(InputError, match=r"^a worker lacks helper.py, or"):
        mine(1, submit=elsewhere)
    assert not list(Path("results").iterdir())


def test_runs_from_before_and_after_an_edit_are_not_mixed(project):
    project("table", "1")

    def edit_it(done, total):
        if done == 1:
            project("table", "2")
            later.set_result(at_once(works[1]).result())

    def submit(work):
        works.append(work)
        return later if works[1:] else at_once(work)

    works, later = [], Future()
    trials = [trial(seed, keywords={"step_size": "table"}) for seed in (0, 1)]
    with pytest.raises(InputError, match=r"^a worker lacks table, or"):
        run(Path("results"), *trials, submit=submit, show_progress=edit_it)
    assert len(list(Path("results").iterdir())) == 1


@pytest.mark.parametrize("file", ["refppo/core/losses.py", "gymnasium/__init__.py", "pytest/__init__.py"])
def test_a_worker_needs_the_same_refppo_gymnasium_and_named_packages(tmp_path, monkeypatch, file):
    package = file.partition("/")[0]
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).touch()

    def elsewhere(work):
        monkeypatch.setattr(sys.modules[package].__spec__, "submodule_search_locations", [tmp_path / package])
        return at_once(work)

    with pytest.raises(InputError, match=f"^a worker lacks {file}, or"):
        run(tmp_path, trial(learner="pytest:skip"), submit=elsewhere)


@pytest.mark.parametrize(
    ("changes", "is_reused"),
    [({}, True), ({"env": TILL}, False), ({"env_kwargs": {"xml_file": __file__}}, False)],
)
def test_a_result_of_version_1_is_reused_only_if_it_names_nothing_of_the_users(tmp_path, changes, is_reused):
    chosen = trial(learner=None, **{"env": "CartPole-v1"} | changes)
    old = {"format_version": 1, "steps": 7, "seconds": 1, "episodes": [], "test_returns": [1], "cut_off": 0}
    (tmp_path / f"{key(chosen)}.json").write_text(json.dumps(old))
    [outcome] = run(tmp_path, chosen, submit=raising(OSError()))
    assert hasattr(outcome, "score") == is_reused


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"epochs": 1}, {"activation": "relu"}, {"learner": None}, {"keywords": {"a": 1}}]
)
def test_a_result_is_not_reused_for_another_recipe(change):
    assert key(trial(**change)) != key(trial())


def test_it_is_reused_with_another_target_window_time_limit_or_order_of_settings():
    one = trial(keywords={"a": 1, "b": 2}, target_return=1, window=2, max_seconds=3)
    assert key(one) == key(trial(keywords={"b": 2, "a": 1}))


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format_version": 1}', "[" * 100_000], ids=range(5))
def test_a_damaged_result_is_refused(tmp_path, text):
    path = tmp_path / f"{key(trial())}.json"
    path.write_text(text)
    with refuses(f"{path} is damaged; delete it, and that run will be done again"):
        run(tmp_path, trial())


def test_a_result_of_another_version_is_refused(tmp_path):
    path = tmp_path / f"{key(trial())}.json"
    path.write_text('{"format_version": 3}')
    with refuses(f"{path} has format version 3, and this refppo reads 2; upgrade it"):
        run(tmp_path, trial())


def test_a_stored_run_that_took_longer_than_a_new_limit_is_done_again(tmp_path):
    run(tmp_path, trial())
    edit(tmp_path, seconds=900, steps=77)
    assert [run(tmp_path, trial(max_seconds=limit))[0].steps for limit in (900, 899)] == [77, 4]


@pytest.mark.parametrize(("cut_off", "asked", "steps"), [(0, None, 77), (1, None, 4), (0, 9, 4)])
def test_a_result_whose_episodes_all_ended_within_10_000_steps_also_holds_for_no_limit(
    tmp_path, cut_off, asked, steps
):
    run(tmp_path, trial(eval_max_steps=10_000))
    path = edit(tmp_path, steps=77, cut_off=cut_off)
    [result] = run(tmp_path, trial(eval_max_steps=asked))
    assert (result.steps, result.file == path.name) == (steps, steps == 77)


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
