import sys
from collections import namedtuple
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from refppo.oracle.patches import tracing as module
from refppo.oracle.patches.tracing import Fuel, Kind, Observer, Scene, Tracing, Value, describe
from tests.oracle.patches.made_up_scenes import FLAG, FLAG_ROW, FLAG_TABLE, INDEX, NUMBER, ROW, TABLE


class Traced:
    """Like a tensor whose numbers cannot be read."""

    __module__ = "torch.fx.proxy"
    dtype, shape, __add__ = float, (5, 3), None


class Tensor(Traced):
    def tolist(self):
        return [[0, 1, 1]] * 5


class Network:
    __module__ = "mine.models"


class Logger:
    __module__ = "logging.config.extra"


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        (0, INDEX),
        (7, INDEX),
        (np.int64(2), INDEX),
        (0.5, NUMBER),
        (np.float32(2), NUMBER),
        (True, FLAG),
        (np.True_, FLAG),
        (np.full((5, 3), 0.5), TABLE),
        (np.array([0, 1, 2]), ROW),
        (np.eye(5, 3), FLAG_TABLE),
        (np.array([True, False, True]), FLAG_ROW),
    ],
)
def test_zeros_and_ones_are_flags_and_single_integers_are_indices(held, expected):
    assert describe(held) == expected


def test_a_list_or_tuple_is_like_its_last_item_with_an_axis_more():
    assert describe([None] * 4 + [np.full(3, 0.5)]) == TABLE
    assert describe((0, 0.5)) == Value(Kind.NUMBER, (2,))


@pytest.mark.parametrize("held", [None, "12", [], ["a"], {}, np.float32, type("Space", (), {"dtype": int})()])
def test_other_things_are_not_described(held):
    assert describe(held) is None


def test_the_numbers_of_a_large_array_are_not_inspected():
    assert [describe(np.zeros(shape)).kind for shape in [(64, 64), (17, 241)]] == [Kind.FLAG, Kind.NUMBER]


def test_a_tensor_is_read_as_a_list_if_it_can_be():
    assert describe(Traced()) == Value(Kind.NUMBER, (5, 3), "torch")
    assert describe(Tensor()).kind == Kind.FLAG


def test_an_array_that_is_updated_by_at_is_jaxs_whatever_its_module():
    array = type("Array", (Traced,), {"at": None, "__module__": "jaxlib"})()
    assert describe(array) == Value(Kind.NUMBER, (5, 3), "jax")


def noted(**variables):
    scene = Scene()
    scene.note(7, variables)
    return scene


def test_a_line_has_the_numbers_in_reach_on_any_visit():
    scene = noted(gamma=0.5, name="gae")
    scene.note(7, {"t": 3})
    scene.note(9, {})
    assert scene == Scene({"gamma": NUMBER, "t": INDEX}, {7: {"gamma", "t"}, 9: set()})


@pytest.mark.parametrize(
    ("one", "other", "expected"), [(True, 2, INDEX), (0, 0.5, NUMBER), (0.0, 0.5, NUMBER)]
)
def test_a_variable_keeps_the_most_general_kind_that_it_has_held(one, other, expected):
    for first, second in [(one, other), (other, one)]:
        scene = noted(total=first)
        scene.note(8, {"total": second})
        assert scene.values == {"total": expected}


def test_pythons_own_variables_are_passed_over():
    assert noted(**{".0": 0.5, "__version__": 0.5, "_mine": 0.5}).values == {"_mine": NUMBER}


def test_a_module_is_known_by_the_name_that_the_file_gives_it():
    assert noted(jnp=ModuleType("jax.numpy")) == Scene(lines={7: set()}, aliases={"jax.numpy": "jnp"})


def test_a_dictionary_gives_its_named_items():
    assert noted(batch={"gamma": 0.5, 3: 0.5}).values == {'batch["gamma"]': NUMBER}


def test_a_named_tuple_gives_its_fields_and_a_plain_one_gives_itself():
    step = namedtuple("Step", "reward done")(0.5, True)
    assert noted(step=step, pair=(2, 3)).values == {
        "step.reward": NUMBER,
        "step.done": FLAG,
        "pair": Value(Kind.INDEX, (2,)),
    }


def test_an_object_gives_its_public_fields_other_than_switches():
    owner = SimpleNamespace(gamma=0.5, n=3, _cache=0.5, training=True, _fields=["gamma"])
    assert noted(self=owner).values == {"self.gamma": NUMBER, "self.n": INDEX}


def test_a_class_gives_no_fields():
    assert noted(Settings=type("Settings", (), {"gamma": 0.5})).values == {}


def test_the_classes_of_objects_are_noted_unless_they_are_the_standard_librarys():
    scene = noted(actor=Network(), self=SimpleNamespace(critic=Network()), log=Logger(), x=np.ones(2))
    assert scene.types == {"actor": "Network", "self.critic": "Network"}


def frame(file="mine.py", line=7, **variables):
    """A stand-in for one that Python passes to a trace function."""
    code = frame.__code__.replace(co_filename=file, co_name=file)
    outermost = {"f_back": None, "f_globals": {"EPS": 0.5, "t": 0.5}}
    return SimpleNamespace(f_code=code, f_lineno=line, f_locals=variables, **outermost)


def is_mine(file):
    return file.startswith("mine")


def test_an_observer_follows_only_the_chosen_files_and_notes_nothing_at_a_call():
    observer = Observer(is_mine)
    assert observer(frame("theirs.py"), "line", None) is None
    assert observer(frame(), "call", None) is observer
    assert observer.scenes == {}


def test_an_observer_sees_globals_unless_locals_hide_them():
    observer = Observer(is_mine)
    assert observer(frame(t=3), "line", None) is observer
    assert observer.scenes == {"mine.py": Scene({"EPS": NUMBER, "t": INDEX}, {7: {"EPS", "t"}})}


def test_an_observer_looks_once_at_each_line_and_again_when_it_returns():
    observer = Observer(is_mine)
    observer(frame(first=2), "line", None)
    observer(frame(second=2), "line", None)
    observer(frame(line=8, third=2), "line", None)
    observer(frame(last=2), "return", None)
    observer(frame("mine_too.py", other=2), "line", None)
    assert observer.scenes["mine.py"].lines == {7: {"EPS", "t", "first", "last"}, 8: {"EPS", "t", "third"}}
    assert observer.scenes["mine_too.py"].lines == {7: {"EPS", "t", "other"}}


def test_a_nested_function_reaches_its_makers_variables_but_not_its_callers():
    maker, caller, nested = frame(gamma=0.5, x=0.5), frame("scan.py", carry=0.5), frame(x=3)
    maker.f_code = maker.f_code.replace(co_consts=(None, nested.f_code))
    nested.f_back, caller.f_back = caller, maker
    observer = Observer(is_mine)
    observer(nested, "line", None)
    assert observer.scenes["mine.py"].values == {"EPS": NUMBER, "t": NUMBER, "gamma": NUMBER, "x": INDEX}


def test_fuel_lasts_for_its_number_of_steps_in_the_chosen_files():
    fuel = Fuel(is_mine, 3)
    assert fuel(frame("theirs.py"), "call", None) is None
    assert [fuel(frame(), "line", None) for _ in range(3)] == [fuel] * 3
    with pytest.raises(SystemExit, match=r"^it does not end$"):
        fuel(frame(), "line", None)


def test_the_earlier_trace_function_comes_back_even_after_an_error(monkeypatch):
    tracers = ["debugger"]
    monkeypatch.setattr(module, "sys", SimpleNamespace(gettrace=lambda: tracers[-1], settrace=tracers.append))
    with pytest.raises(ZeroDivisionError), Tracing("ours"):
        _ = 1 / 0
    assert tracers == ["debugger", "ours", "debugger"]


def total(rewards):
    result = 0
    for reward in rewards:
        result += reward
    return result


def test_python_shows_an_observer_the_lines_of_a_real_function():
    observer, earlier = Observer(lambda file: file == __file__), sys.gettrace()
    with Tracing(observer):
        total([0.5, 0.25])
    assert sys.gettrace() is earlier
    scene, first = observer.scenes[__file__], total.__code__.co_firstlineno
    assert {line - first: names & {"rewards", "result", "reward"} for line, names in scene.lines.items()} == {
        1: {"rewards"},
        2: {"rewards", "result"},
        3: {"rewards", "result", "reward"},
        4: {"rewards", "result", "reward"},
    }
    assert scene.values["result"] == NUMBER


def test_a_python_float_is_a_setting_unless_it_is_one_of_a_list():
    assert (describe(1.0), describe([0.0, 1.0])) == (NUMBER, Value(Kind.FLAG, (2,)))


def test_a_whole_number_beyond_100_000_is_no_material_for_an_edit():
    assert [describe(each) for each in (100_000, 100_001, -100_001)] == [INDEX, None, None]
