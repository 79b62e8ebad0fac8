import sys
from contextlib import nullcontext
from pathlib import Path
from types import TracebackType

import pytest
import torch

from refppo.oracle.scripts.record import Moment, Record, Update
from refppo.oracle.scripts.watching import running
from refppo.oracle.scripts.watching.gyms import Guesses
from refppo.oracle.scripts.watching.places import INSTALLED
from refppo.oracle.scripts.watching.running import Run, run_once, run_script


@pytest.fixture
def run(project, tmp_path):
    def run(code, *args, **guesses):
        project("code/train.py", code)
        return run_once(tmp_path / "code/train.py", [*args], Guesses(**guesses))

    return run


def raised_through(*files):
    """An error that has come through line 2 of each file, the outermost first."""
    traceback = None
    for file in reversed(files):
        names = {"sys": sys}
        exec(compile("frame = sys._getframe()", file, "exec"), names)
        traceback = TracebackType(traceback, names["frame"], -1, 2)
    return ValueError("no good").with_traceback(traceback)


def test_a_failure_names_the_last_line_of_the_scripts_own_code():
    others = [torch.__file__, f"{INSTALLED[0]}/library.py", "<string>"]
    error = raised_through("/code/train.py", "/code/agent.py", "/code/loss.py", *others)
    assert Run(Record(), [], error).failure() == "ValueError: no good (at /code/loss.py:2)"


def test_a_run_with_no_error_has_no_failure():
    assert Run(Record(), [], None).failure() is None


def test_a_failure_in_no_code_of_the_scripts_has_no_line():
    assert Run(Record(), [], raised_through("<string>")).failure() == "ValueError: no good"


def test_a_failure_is_told_on_one_line_of_at_most_300_characters():
    words = "a" * 290
    assert Run(Record(), [], OSError(f"{words}\n 123456789")).failure() == f"OSError: {words} 123456789"
    assert Run(Record(), [], OSError(f"{words} 1234567890")).failure() == f"OSError: {words} [...]"


def test_a_script_runs_as_main_with_its_arguments_and_its_folder_first_on_the_path(run, tmp_path, capsys):
    before = [*sys.argv], [*sys.path]
    result = run("import sys; print(__name__, sys.argv, sys.path)", "--seed", "3")
    arguments, path = [f"{tmp_path}/code/train.py", "--seed", "3"], [f"{tmp_path}/code", *sys.path]
    assert capsys.readouterr().out == f"__main__ {arguments} {path}\n"
    assert result == (Run(Record(), [], None), [])
    assert (sys.argv, sys.path) == before


@pytest.mark.parametrize("error", ["SystemExit", "SystemExit(0)", "Enough"])
def test_a_clean_exit_or_a_stop_by_the_watcher_is_no_error(run, error):
    assert run(f"from refppo.oracle.scripts.watching.watcher import Enough\nraise {error}")[0].error is None


@pytest.mark.parametrize("error", ["SystemExit(3)", "KeyError('lr')"])
def test_any_other_ending_is_the_scripts_error(run, error):
    assert repr(run(f"raise {error}")[0].error) == error


def test_even_the_last_step_is_matched_with_the_changed_observation_that_the_network_saw(run):
    result, _ = run(
        "import gymnasium, torch\n"
        "env, weight = gymnasium.make('CartPole-v1'), torch.ones(2, 4)\n"
        "torch.nn.functional.linear(torch.tensor(env.reset()[0] + 1), weight)\n"
        "env.step(1)"
    )
    assert result.error is None
    assert [moment.shown for moment in result.record.moments] == [True, False]


@pytest.mark.parametrize("has_gpu", [False, True])
def test_a_script_that_asks_for_a_gpu_gets_the_guess(run, capsys, has_gpu):
    _, asked = run("import torch; print(torch.cuda.is_available())", has_gpu=has_gpu)
    assert (capsys.readouterr().out, asked) == (f"{has_gpu}\n", ["has_gpu"])


def test_an_absent_module_is_an_empty_package_for_one_run(run, capsys):
    result, _ = run("import extra_envs as e; print(e.__name__, e.__path__)", absent=("extra_envs",))
    assert capsys.readouterr().out == "extra_envs []\n"
    assert result.notes == ["extra_envs is not installed, so an empty module stood in for it."]
    assert "extra_envs" not in sys.modules


def test_gymnasium_stands_in_for_an_absent_gym_and_only_the_environment_is_noted(run):
    result, asked = run("import gym; gym.make('Unheard-v0')", absent=("gym",))
    assert (result.error, asked) == (None, ["old_api", "discrete"])
    assert [note.split()[0] for note in result.notes] == ["Unheard-v0"]


@pytest.mark.parametrize("line", ["import tally", "from bare_folder import tally"])
def test_a_neighbour_starts_afresh_in_each_run(run, project, capsys, line):
    for name in ("code/tally.py", "code/bare_folder/tally.py"):
        project(name, "runs = 0")
    for _ in range(2):
        run(f"{line}; tally.runs += 1; print(tally.runs)")
    assert capsys.readouterr().out == "1\n1\n"


def test_libraries_stay_loaded_even_if_they_are_installed_beside_the_script(
    run, project, tmp_path, monkeypatch
):
    for name in ("code/venv/near_library.py", "elsewhere/far_library.py"):
        project(name)
        monkeypatch.syspath_prepend((tmp_path / name).parent)
    monkeypatch.setattr(running, "INSTALLED", (str(tmp_path / "code/venv"),))
    run("import near_library, far_library")
    assert None not in [sys.modules.pop(name, None) for name in ("near_library", "far_library")]


def test_a_script_may_block_an_import(run):
    try:
        assert run("import sys; sys.modules['blocked_library'] = None")[0].error is None
    finally:
        del sys.modules["blocked_library"]


def test_each_attempt_has_the_arguments_and_a_fresh_folder_in_the_home(project, tmp_path, capsys):
    project("home/report")
    project(
        "train.py",
        "import os, sys\n"
        f"print(sys.argv[1:], os.path.exists('left'), os.getcwd().startswith('{tmp_path}/home'))\n"
        "open('left', 'w').close()\n"
        "import extra_envs",
    )
    assert run_script(tmp_path / "train.py", ["-v"], tmp_path / "home").error is None
    assert capsys.readouterr().out == "['-v'] False True\n" * 2


def ending(error, moments=0, updates=0):
    return Run(Record([Moment(0, 0, step) for step in range(moments)], [Update()] * updates), [], error)


def missing(name):
    return ModuleNotFoundError(f"No module named {name!r}", name=name)


@pytest.fixture
def attempt(monkeypatch):
    """Plays runs that end as given. Returns the number of the one that is chosen, and each one's guesses."""

    def attempt(*runs, asked=()):
        tried = []

        def run_once(path, args, guesses):
            tried.append(guesses)
            return runs[len(tried) - 1], [*asked]

        monkeypatch.setattr(running, "run_once", run_once)
        monkeypatch.setattr(running, "scratch_folder", nullcontext)
        chosen = run_script(Path("train.py"), [], Path("home"))
        return [each is chosen for each in runs].index(True), tried

    return attempt


@pytest.mark.parametrize("last", [ending(None), ending(KeyError(), updates=1)])
def test_guessing_stops_at_a_run_that_ends_well_or_reaches_an_update(attempt, last):
    result = attempt(ending(KeyError(), 5), last, asked=["old_api", "discrete"])
    assert result == (1, [Guesses(), Guesses(old_api=True)])


def test_each_combination_of_guesses_is_tried_once_and_the_first_to_get_furthest_is_reported(attempt):
    runs = [ending(KeyError(), moments) for moments in (2, 5, 5, 3)]
    chosen, tried = attempt(*runs, asked=["old_api", "discrete"])
    assert chosen == 1
    assert [(each.old_api, each.discrete) for each in tried] == [(0, 0), (1, 0), (0, 1), (1, 1)]


def test_missing_modules_are_stood_in_for_one_after_another(attempt):
    result = attempt(ending(missing("a")), ending(missing("b")), ending(None), asked=["has_gpu"])
    assert result == (2, [Guesses(), Guesses(("a",)), Guesses(("a", "b"))])


def test_a_module_that_is_missing_despite_its_stand_in_is_not_tried_again(attempt):
    assert attempt(ending(missing("a")), ending(missing("a"))) == (0, [Guesses(), Guesses(("a",))])


def test_a_missing_module_with_no_name_gets_no_stand_in(attempt):
    assert attempt(ending(ModuleNotFoundError("Install the extras"))) == (0, [Guesses()])


def test_a_missing_module_is_the_cause_if_the_script_then_uses_it(attempt):
    used = AttributeError("module 'b' has no attribute 'make'")
    assert attempt(ending(missing("a")), ending(missing("b")), ending(used))[0] == 1


def test_a_missing_module_is_not_the_cause_of_another_error(attempt):
    assert attempt(ending(missing("a")), ending(KeyError("alpha")))[0] == 1
