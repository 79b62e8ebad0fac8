import abc
import importlib
import logging
import math
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from enum import Flag
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from torch import nn

from refppo.arena.self_play import Pool
from refppo.core.config import Config
from refppo.core.policy import Policy
from refppo.names import import_named
from refppo.runs.holdings.fingerprints import (
    Fingerprint,
    Glance,
    as_view,
    fields,
    in_order,
    is_open,
    is_own,
    is_stateless,
    name_of,
)


class Thing:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Other(Thing):
    pass


@dataclass(slots=True, frozen=True)
class Point:
    x: int
    y: int


@pytest.fixture(params=[Glance, Fingerprint])
def digest(request):
    def of(value, skipped=()):
        found = request.param(value, skipped).digest
        assert found
        return found

    return of


@pytest.fixture
def script(project, monkeypatch, tmp_path):
    """Runs a module of the user's. Each call runs it anew, as another process would."""
    monkeypatch.syspath_prepend(tmp_path)

    def run(code):
        project("script.py", code)
        sys.modules.pop("script", None)
        return importlib.import_module("script")

    return run


def made(name="Made", bases=(), **attributes):
    return type(name, bases, attributes)


# What kind of thing a value is


def test_a_class_is_named_by_its_module_and_its_path_there(script):
    assert name_of(script("class Outer:\n class Inner: pass").Outer.Inner) == "script:Outer.Inner"


def test_tools_and_what_a_checkpoint_has_already_are_stateless():
    policy = Policy(spaces.Discrete(2), spaces.Discrete(2), Config())
    tools = [math, logging.getLogger(), threading.Lock(), threading.RLock()]
    assert all(map(is_stateless, [*tools, EnvSpec("Some-v0"), Config(), policy, Pool()]))
    assert not is_stateless(Thing())


@pytest.mark.parametrize(("module", "name"), [("pygame.time", "Clock"), ("pygame.font", "Font")])
def test_what_pygame_draws_with_is_left_out_unlike_a_namesake_of_the_users(digest, module, name):
    def before_and_after(kind):
        tool = kind()
        before, tool.ticks = digest(tool), 3
        return {before, digest(tool)}

    assert len(before_and_after(made(name, __module__=module))) == 1
    assert len(before_and_after(made(name))) == 2


def test_the_users_modules_are_those_with_files_outside_libraries(script):
    script("")
    assert is_own("script")
    assert not any(map(is_own, ["json", "numpy", "refppo.names", "sys", "never_imported"]))


def test_a_package_of_another_environment_is_not_the_users(monkeypatch, tmp_path):
    module = SimpleNamespace(__file__=str(tmp_path / "site-packages" / "far.py"))
    monkeypatch.setitem(sys.modules, "far", module)
    assert not is_own("far")


def test_a_notebook_is_the_users_though_it_has_no_file(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    assert is_own("__main__")


def test_objects_that_are_only_their_attributes_are_open():
    slotted = made(__slots__=("x",))()
    assert all(map(is_open, [Thing(), Point(1, 2), slotted, SimpleNamespace(), spaces.Discrete(2)]))


def test_objects_with_an_inside_are_not_open():
    assert not any(map(is_open, [object(), [], made(bases=(dict,))(), Thing, nn.Identity(), iter([])]))


@pytest.mark.parametrize("method", ["__getstate__", "__reduce__", "__reduce_ex__"])
def test_its_own_way_of_pickling_closes_an_object_unless_it_is_an_environment(method):
    base = made(**{method: print})
    assert not is_open(base())
    assert not is_open(made(bases=(base,), step=print)())
    assert not is_open(made(bases=(base,), reset=print)())
    assert is_open(made(bases=(base,), step=print, reset=print)())


@pytest.mark.parametrize("base", [list, nn.Module])
def test_step_and_reset_do_not_open_what_keeps_its_state_elsewhere(base):
    assert not is_open(made(bases=(base,), step=print, reset=print)())


def test_fields_are_both_slots_and_attributes():
    thing = made(bases=(Thing,), __slots__=("slot", "unset"))(plain=2)
    thing.slot = 3
    assert fields(thing) == {"plain": 2, "slot": 3}
    assert fields(Point(2, 3)) == {"x": 2, "y": 3}
    assert fields(Thing()) == {}


def test_fields_leave_out_what_torch_and_gymnasium_keep_for_themselves():
    module = nn.Sequential(nn.Identity())
    module.count = 3
    assert fields(module) == {"count": 3}
    assert fields(Thing(_cached_spec=2, _count=3)) == {"_count": 3}


def test_the_fields_of_a_class_are_its_methods_and_the_users_attributes():
    class Kind(abc.ABC):
        _count = 3

        @abc.abstractmethod
        def __call__(self): ...

    assert fields(Kind) == {"_count": 3, "__call__": Kind.__call__}


def test_a_window_on_an_array_is_told_by_its_place_in_bytes():
    base = np.zeros((3, 4), "<i2")
    found, layout = as_view(base[1:, 1::2])
    assert found is base
    assert layout == ((2, 2), "<i2", 10, (8, 4))


def test_the_axes_of_a_base_may_lie_in_memory_in_any_order():
    base = np.zeros((2, 3, 4)).transpose(1, 0, 2).copy("K")
    assert as_view(base[1:])[0] is base


def test_a_window_on_a_tensor_is_told_by_its_place_in_elements():
    base = torch.zeros(3, 4)
    found, layout = as_view(base[1:, 1::2])
    assert found is base
    assert layout == ((2, 2), (4, 2), 5)


def test_what_could_not_be_cut_from_a_copy_of_its_base_is_no_view():
    arrays = [
        np.zeros(3),
        np.zeros(3)[:0],
        torch.zeros(6)[::2].numpy()[1:],
        np.zeros(3, "i4,i4")["f0"],
        np.zeros(2).view("V8"),
    ]
    tensors = [
        torch.zeros(3),
        torch.zeros(6)[2:].detach()[1:],
        torch.zeros(6)[::2].detach()[1:],
        torch.zeros(3, dtype=torch.complex64).real,
        torch.zeros(3, dtype=torch.complex64).conj(),
        torch.zeros(3)[1:].requires_grad_(),
        torch.eye(2).to_sparse().values(),
    ]
    assert [as_view(each) for each in [*arrays, *tensors]] == [None] * 12


# The order of a set's members


def assert_told_apart(*members):
    assert [*map(id, in_order(members))] == [*map(id, in_order(members[::-1]))]


def assert_look_alike(*members):
    for given in members, members[::-1]:
        assert [*map(id, in_order(given))] == [*map(id, given)]


def test_members_of_any_kinds_have_one_order():
    assert_told_apart(2, "2", None, (1, 2), (2, 1), frozenset({3}), frozenset({4}), Thing(), Other())


def test_the_order_of_members_owes_nothing_to_hashes_or_addresses():
    # 0 and 8 want the same place in a small set, so the first to come is listed first.
    assert_look_alike(frozenset([0, 8]), frozenset([8, 0]))
    assert_look_alike((frozenset({Thing(x=2)}),), (frozenset({Thing(x=2)}),))


def test_members_are_ordered_by_their_attributes_and_by_those_of_their_attributes():
    assert_told_apart(*(Thing(ends=(frozenset({Thing(x=x)}),)) for x in range(3)))


def test_anything_further_from_a_member_counts_only_by_its_class():
    assert_look_alike(*(Thing(a=Thing(b=Thing(x=x))) for x in range(2)))
    assert_look_alike(*(Thing(a=[x], b={x}, c={x: x}) for x in range(2)))
    assert_told_apart(Thing(a=[]), Thing(a={}))


# Digests


def distinct_values():
    one, other = Thing(x=2), Thing(x=3)
    return [
        *(None, 0, 0.0, -0.0, False, "", b"", (), [], {}, set(), frozenset(), {2}, {3}, {2: 3}, {3: 2}),
        *(np.zeros(2), np.ones(2), np.zeros(2, int), np.zeros((1, 2)), np.arange(3)[1:], np.arange(3)[:2]),
        *(torch.zeros(2), torch.ones(2), torch.zeros(2, requires_grad=True), torch.zeros(2).bfloat16()),
        *(
            one,
            other,
            Thing(y=2),
            Other(x=2),
            [one, other, one],
            [one, other, other],
            [one, other, Thing(x=2)],
        ),
        *(
            tuple,
            list,
            Thing,
            Other,
            made(__module__="json"),
            made(__module__="math"),
            os.getenv,
            os.makedirs,
        ),
        *(
            made("One"),
            made("Other"),
            math,
            threading.Lock(),
            np.random.default_rng(2),
            np.random.default_rng(3),
        ),
    ]


def test_unlike_values_have_unlike_digests(digest):
    values = distinct_values()
    assert len({*map(digest, values)}) == len(values)


def test_values_that_are_made_alike_have_one_digest(digest):
    assert [*map(digest, distinct_values())] == [*map(digest, distinct_values())]


def test_it_does_not_matter_whether_equal_texts_are_one_object(digest):
    text = "ab" * 2
    assert digest([text, text]) == digest([text, "".join(["ab", "ab"])])


def test_a_fingerprint_is_the_same_whatever_the_order_of_a_set():
    assert Fingerprint({0, 8}, ()).digest == Fingerprint({8} | {0}, ()).digest
    assert Fingerprint(frozenset([0, 8]), ()).digest == Fingerprint(frozenset([8, 0]), ()).digest


def test_the_attributes_of_a_set_count(digest):
    bag = made(bases=(set,))()
    before, bag.limit = digest(bag), 3
    assert digest(bag) != before


def test_a_web_of_objects_that_hold_sets_of_each_other_has_a_digest(digest):
    web = [Thing(number=number) for number in range(12)]
    for each in web:
        each.neighbours = set(web)
    before, web[7].number = digest(web[0]), 20
    assert digest(web[0]) != before


@pytest.mark.parametrize("kind", [Glance, Fingerprint])
def test_a_value_with_an_unreadable_part_has_no_digest(kind):
    running = (each for each in range(3))
    assert [kind(each, ()).digest for each in (running, Thing(part=running), {running})] == [None] * 3


def test_a_skipped_object_is_not_looked_into(digest):
    holder = Thing(count=2)
    before, holder.count = digest([holder], {id(holder)}), 3
    assert digest([holder], {id(holder)}) == before != digest([None])


def test_the_parts_are_the_objects_that_are_neither_skipped_nor_mere_values():
    skipped, member, array, pair = Thing(), Thing(), np.zeros(3), (2.5, "text")
    value = [skipped, {member}, array[1:], pair]
    parts = Fingerprint(value, {id(skipped)}).parts
    assert all(parts[id(each)] is each for each in (value, member, array))
    assert not parts.keys() & map(id, (skipped, pair, *pair))


@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
def test_a_view_changes_with_any_part_of_its_base(digest, zeros):
    base = zeros(4)
    before, base[3] = digest(base[:2]), 5
    assert digest(base[:2]) != before


def test_views_of_one_base_differ_from_views_of_two(digest):
    one, other = np.zeros(4), np.zeros(4)
    assert digest([one[:2], one[2:]]) != digest([one[:2], other[2:]])


def test_a_modules_weights_count(digest):
    module = nn.Linear(2, 3)
    before = digest(module)
    module.bias.data += 1
    assert digest(module) != before


# The elements of mjSTATE_INTEGRATION in mjtype.h, by the names that mjData has for them.
PHYSICS = ["qpos", "qvel", "act", "history", "plastic"]
USER = ["ctrl", "qfrc_applied", "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat", "userdata"]


def test_mujocos_data_counts_by_its_integration_state_alone(digest):
    names = ["time", *PHYSICS, "plugin_state", *USER, "qacc_warmstart"]
    data = made("MjData", __getstate__=print)()
    digests = [digest(data)]
    for name in names:
        setattr(data, name, np.ones(2))
        digests.append(digest(data))
    data.timer = 3
    assert len(set(digests)) == 1 + len(names)
    assert digest(data) == digests[-1]


# The user's code

COUNTERS = {
    "global": "count = 0\ndef subject():\n global count\n count += 1",
    "inner function": "seen = []\ndef subject(): (lambda: seen.append(1))()",
    "other function": "seen = []\ndef other(): seen.append(1)\ndef subject(): other()",
    "recursion": "seen = []\ndef subject(again=True): subject(False) if again else seen.append(1)",
    "closure": "def make(seen): return lambda: seen.append(1)\nsubject = make([])",
    "default": "def subject(seen=[]): seen.append(1)",
    "keyword default": "def subject(*, seen=[]): seen.append(1)",
    "attribute": "def subject(): subject.count += 1\nsubject.count = 0",
    "class": "class subject:\n count = 0\n def __init__(self): subject.count += 1",
    "base": "class Base: seen = []\nclass subject(Base):\n def __init__(self): self.seen.append(1)",
    "module": "import store\ndef subject(): store.seen.append(1)",
    "package": "import pack.deep\ndef subject(): pack.deep.pack.deep.seen.append(1)",
    "enclosed module": "def make():\n import store\n return lambda: store.seen.append(1)\nsubject = make()",
}


@pytest.mark.parametrize("code", COUNTERS.values(), ids=COUNTERS)
def test_what_the_users_code_keeps_between_calls_counts(digest, project, script, code):
    project("store.py", "seen = []")
    project("pack/__init__.py")
    project("pack/deep.py", "import pack\nseen = []")
    subject = script(code).subject
    before = digest(subject)
    assert digest(subject) == before
    subject()
    assert digest(subject) != before


@pytest.mark.parametrize(
    "wrap", ["staticmethod(use)", "classmethod(use)", "property(use)", "property(None, use)"]
)
def test_what_any_kind_of_method_uses_counts(digest, script, wrap):
    module = script(f"count = 0\ndef use(*_): return count\nclass Kind: method = {wrap}")
    before, module.count = digest(module.Kind), 3
    assert digest(module.Kind) != before


def test_a_global_does_not_count_for_sharing_its_name_with_an_attribute_or_a_text(digest, script):
    module = script("count = 0\ndef use(thing): return thing.count, 'count'")
    before, module.count = digest(module.use), 3
    assert digest(module.use) == before


def test_only_what_a_function_names_in_a_module_counts(digest, project, script):
    project("store.py", "used = unused = 0")
    module = script("import store\ndef use(): return store.used, 'unused'")
    before, module.store.unused = digest(module.use), 3
    assert digest(module.use) == before


def test_a_librarys_globals_do_not_count(digest, script, monkeypatch):
    use = script("import os\ndef use(): return os.environ, os.getenv").use
    before = digest([use, os.getenv])
    monkeypatch.setenv("REFPPO_TEST_VARIABLE", "3")
    assert digest([use, os.getenv]) == before


def test_lambdas_are_told_apart_by_their_code(digest):
    rules = [lambda x: x + 2, lambda x: x * 2, lambda x: x + 3, lambda x: x.real, lambda x: x.imag]
    assert len({*map(digest, rules)}) == 5


def test_a_named_function_is_told_by_its_name_so_that_it_may_be_edited(digest, script):
    first = digest(script("def rule(x): return x + 2").rule)
    assert digest(script("def rule(x): return x * 30").rule) == first
    assert digest(script("def law(x): return x + 2").law) != first


def test_combining_flags_does_not_change_their_class(digest):
    colours = Flag("Colours", ["RED", "BLUE"], module=__name__)
    before = digest(colours)
    assert (colours.RED | colours.BLUE).value == 3
    assert digest(colours) == before


ELSEWHERE = """
from refppo.runs.holdings.fingerprints import Fingerprint
class Room:
    def __init__(self, name): self.name, self.doors = name, set()
    def is_lit(self): return (lambda: self.name in {"hall", "porch", "loft"})()
rooms = [Room(name) for name in ("hall", "porch", "loft", "cellar", "shed")]
for room in rooms: room.doors.update(rooms)
pairs = {frozenset((one.name, other.name)) for one in rooms for other in rooms}
found = Fingerprint([Room, set(rooms), pairs, lambda name: name in {"a", "b", "c"}], ())
print(len(found.digest), found.digest, [each.name for each in found.parts.values() if isinstance(each, Room)])
"""


@pytest.mark.slow
def test_a_fingerprint_and_the_order_of_its_parts_are_the_same_under_another_hash_seed():
    def run(seed):
        command, environment = [sys.executable, "-c", ELSEWHERE], os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[3])

    assert run("1") == run("2")


def test_a_module_of_the_users_counts_if_it_is_held_or_is_imported_inside_a_function(project):
    project("tally.py", "import tally\nn = 0")
    project("other.py")
    project("reader.py", "def read():\n    import tally, no_such_library\n    return tally.n")
    tally, reader = import_named("tally"), import_named("reader")
    read, other = reader.read, import_named("other")
    before = [Fingerprint(each, ()).digest for each in (tally, read, [other, tally])]
    tally.__doc__ = "is Python's own"
    assert [Fingerprint(each, ()).digest for each in (tally, read, [other, tally])] == before
    tally.n += 1
    assert not {None, *before} & {Fingerprint(each, ()).digest for each in (tally, read, [other, tally])}
