import os
import random
import sys
import warnings
from functools import cache
from itertools import count
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from refppo.oracle.adapter import Adapter, as_rows
from refppo.oracle.binding import bind
from refppo.oracle.patches import bench, finding, guard
from refppo.oracle.patches.bench import NoSearchError, set_up
from tests.oracle.helpers import toy
from tests.oracle.patches.loaded_files import load, profiling, small_heap

CASE = {"rewards": np.array([[1.0, 2, 3], [4, 5, 6]]), "values": np.full((2, 3), 8.0), "gamma": 0.5}
PLAIN = "def f(rewards, gamma): return gamma * rewards"


@pytest.fixture(autouse=True)
def hook(monkeypatch):
    """A guard that Python never hears of."""
    monkeypatch.setattr(guard, "addaudithook", lambda hook: None)
    monkeypatch.setattr(bench, "GUARD", guard.Guard())
    return bench.GUARD


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "Tracing", profiling)
    with small_heap():
        yield lambda text, **variables: load(tmp_path / "mine.py", text, **variables)


@pytest.fixture
def torch(monkeypatch):
    """As much of torch as it takes to call a function. Its tensors are tuples."""
    module = ModuleType("torch")
    module.tensor, module.Tensor = tuple, type("Tensor", (), {})
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


def adapter_of(module, **options):
    formula = toy()
    for step in formula.steps.values():  # or they would be edited too, since they lie outside the oracle
        step.__code__ = step.__code__.replace(co_filename="<toy>")
    return Adapter(bind(module.f, [formula])[0], **options)


def bench_of(module):
    return set_up(adapter_of(module), CASE)


def test_an_edit_takes_the_place_of_its_unit_and_the_others_run_without_their_reports(mine):
    logged = []
    text = """
        def scale(gamma):
            log(gamma)
            return gamma
        def f(rewards, gamma): return scale(gamma) * rewards
    """
    module = mine(text, log=logged.append)
    table = bench_of(module)
    logged.clear()
    with table.edited({table.units[0]: "def f(rewards, gamma): return scale(gamma) + rewards"}):
        assert (module.f(2, 3), logged) == (5, [])
    assert (module.f(2, 3), logged) == (6, [3])


def test_what_edited_code_writes_or_warns_of_is_not_shown(mine, capsys, recwarn):
    with bench_of(mine(PLAIN)).edited({}):
        sys.stdout.write("out")
        sys.stderr.write("error")
        warnings.warn("overflow", stacklevel=1)
    assert (*capsys.readouterr(), recwarn.list) == ("", "", [])


def test_edited_code_is_guarded(mine, hook):
    with bench_of(mine(PLAIN)).edited({}), pytest.raises(PermissionError):
        hook("os.remove", ())
    hook("os.remove", ())


def test_a_function_without_source_gets_no_search(mine):
    module = mine(PLAIN)
    Path(module.__file__).unlink()
    with pytest.raises(
        NoSearchError, match=r"^its source cannot be read. If its file has changed, load it again$"
    ):
        bench_of(module)


def changed(mine, loaded, written):
    """A function whose result has been rewritten in its file since it was loaded."""
    module = mine(f"def f(rewards, gamma): return {loaded}")
    Path(module.__file__).write_text(f"def f(rewards, gamma): return {written}")
    return module


@pytest.mark.parametrize(
    ("loaded", "written"),
    [
        ("rewards", "rewards.clip(0, 5)"),
        ("rewards, rewards", "rewards, -rewards"),
        ("rewards", "rewards, rewards"),
        ("rewards", "1 / 0"),
        ("[][0]", "1 / 0"),
    ],
    ids=["one number", "second output", "more outputs", "an error", "another error"],
)
def test_a_function_whose_source_gives_other_answers_gets_no_search(mine, loaded, written):
    with pytest.raises(NoSearchError) as caught:
        bench_of(changed(mine, loaded, written))
    assert str(caught.value) == (
        "it gives other answers when it is run from its source, with no access to files or the network and "
        "without the calls that look like logging. If its file has changed, load it again"
    )


@pytest.mark.parametrize(
    ("loaded", "written"),
    [("rewards", "rewards + 1e-9"), ("int('a')", "float('b')")],
    ids=["rounding", "words"],
)
def test_rounding_and_the_words_of_an_error_may_differ(mine, loaded, written):
    [unit] = bench_of(changed(mine, loaded, written)).units
    assert unit.text == f"def f(rewards, gamma): return {written}"


def test_a_function_that_never_repeats_itself_need_not_do_so_from_its_source(mine):
    module = mine("def f(rewards, gamma): return rewards + next(noise)", noise=count())
    assert [unit.name for unit in bench_of(module).units] == ["f"]


LIBRARY = """
    def record(rewards): history.append(rewards)
    def double(rewards): rewards *= 2
"""
CALLER = """
    def negate(rewards): rewards *= -1
    def f(rewards, gamma):
        negate(rewards)
        library.{}(rewards)
        return rewards
"""


@pytest.mark.parametrize(("call", "expected"), [("record", [-3]), ("double", [-6])])
def test_a_call_into_a_package_is_made_only_if_the_answer_needs_it(mine, tmp_path, call, expected):
    library = load(tmp_path / "site-packages/trl/core.py", LIBRARY, history=[])
    module = mine(CALLER.format(call), library=library)
    table = bench_of(module)
    with table.edited({}):
        library.history.clear()
        assert (module.f(np.array([3]), 1).tolist(), library.history) == (expected, [])


def test_the_units_and_lines_that_the_cases_reach_are_observed(mine):
    module = mine("""
        def helper(rewards): return rewards
        def f(rewards, gamma):
            if gamma == 0.5:
                return helper(rewards)
            if gamma == 1:
                return rewards
            return -rewards
    """)
    table = bench_of(module)
    scenes = table.observe(adapter_of(module), [CASE | {"gamma": 1.0}, CASE | {"gamma": 0.25}])
    assert {unit.name: set(scene.lines) for unit, scene in scenes.items()} == {"f": {2, 4, 5, 6}}
    assert scenes[table.units[0]].values["rewards"].shape == (2, 3)


def furthest(module, **options):
    adapter = adapter_of(module, **options)
    way = set_up(adapter, CASE).furthest(adapter, CASE)
    return way.framework, way.style, way.layout


def test_a_function_that_never_answers_is_called_in_the_style_that_takes_it_furthest(mine):
    module = mine("""
        def check(rewards): return rewards
        def f(rewards, gamma):
            rewards = check(rewards)
            rewards.append(gamma)
            return 1 / 0
    """)
    assert furthest(module, layout="batch-major") == ("numpy", as_rows, "batch-major")


def test_the_lines_of_all_its_functions_count_together(mine):
    module = mine("""
        def check(rewards): return rewards
        def f(rewards, gamma):
            if isinstance(rewards, list):
                return check(rewards) / 0
            return rewards.missing
    """)
    table = set_up(adapter_of(module, style=as_rows), CASE)
    assert table.furthest(adapter_of(module), CASE).style is as_rows


NEEDS_TENSORS = """
    def f(rewards, gamma):
        rewards += (gamma,) if isinstance(rewards, tuple) else None
        return 1 / 0
"""


def test_a_framework_is_tried_only_if_the_functions_module_imports_some_of_it(mine, torch):
    assert furthest(mine(NEEDS_TENSORS))[0] == "numpy"
    assert furthest(mine(NEEDS_TENSORS, F=ModuleType("torch.nn.functional")))[0] == "torch"


def test_an_imported_framework_is_preferred_to_numpy_unless_it_does_worse(mine, torch):
    assert furthest(mine("def f(rewards, gamma): return 1 / 0", torch=torch)) == (
        "torch",
        np.asarray,
        "time-major",
    )
    text = "def f(rewards, gamma):\n    rewards = rewards.astype(int)\n    return 1 / 0"
    assert furthest(mine(text, torch=torch))[0] == "numpy"


def test_what_an_edit_does_to_lasting_objects_is_undone_even_if_it_crashes(mine):
    module = mine("def f(rewards, gamma): return WEIGHTS * rewards", WEIGHTS=np.ones(3))
    table = bench_of(module)
    with (
        pytest.raises(ZeroDivisionError),
        table.trying({table.units[0]: "def f(rewards, gamma): WEIGHTS[0] = 9; 1 / 0"}),
    ):
        module.f(1, 1)
    assert module.WEIGHTS.tolist() == [1, 1, 1]


def test_the_object_that_a_checked_method_belongs_to_is_restored(mine):
    module = mine("""
        class Buffer:
            def f(self, rewards, gamma): return rewards
        f = Buffer().f
    """)
    with bench_of(module).edited({}):
        module.f.__self__.gamma = 0
    assert vars(module.f.__self__) == {}


def test_an_edit_of_a_cached_helper_is_seen_and_then_forgotten(mine):
    text = """
        @cache
        def scale(gamma): return gamma
        def f(rewards, gamma): return scale(gamma) * rewards
    """
    module = mine(text, cache=cache)
    module.scale.cache_clear()
    table = bench_of(module)
    module.f(2, 0.5)
    with table.edited({table.units[1]: "def scale(gamma): return -gamma"}):
        assert module.f(2, 0.5) == -1
    assert module.f(2, 0.5) == 1


def test_a_call_into_numpy_is_made_though_its_result_is_dropped_unless_it_saves(mine, tmp_path):
    text = """
        def f(rewards, gamma):
            if gamma > 1:
                np.putmask(rewards, rewards > 1, 0)
                np.save(PATH, rewards)
                os.remove(PATH)
                other.fail()
            return rewards
    """
    module = mine(text, np=np, os=os, PATH=tmp_path / "a.npy", other=SimpleNamespace(__name__="numpy"))
    with bench_of(module).edited({}):
        assert module.f(np.array([1, 2]), 2).tolist() == [1, 0]
    assert not module.PATH.exists()


@pytest.mark.parametrize("generator", ["random", "np.random", "numpy_random"])
def test_a_generator_is_seeded_as_in_the_original(mine, generator):
    text = f"def f(rewards, gamma):\n    if gamma > 1: {generator}.seed(0)\n    return rewards"
    assert "seed" in bench_of(mine(text, random=random, np=np, numpy_random=np.random)).known


def test_a_constant_is_set_up_beside_the_function_that_reads_it(mine):
    module = mine("HALF = 0.5\ndef f(rewards, gamma): return HALF * rewards")
    table = bench_of(module)
    with table.edited({table.units[1]: "0.25"}):
        assert module.f(8, 1) == 2
