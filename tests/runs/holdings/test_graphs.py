import importlib
import json
import random
import sys
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from http import HTTPStatus
from io import BytesIO
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from torch import nn

from refppo.episode.codec import decode, encode
from refppo.errors import InputError
from refppo.runs.holdings.fingerprints import Fingerprint
from refppo.runs.holdings.graphs import (
    LostError,
    Reader,
    Writer,
    has_state_dict,
    load_state_dict,
    write_state_dict,
)


class Thing:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    class Inner:
        def __init__(self, required):
            self.required = required


@dataclass(slots=True, frozen=True)
class Point:
    x: int
    y: int


class Pair(NamedTuple):
    left: object
    right: object


class Colour(Enum):
    RED = (1, 0)
    BLUE = (0, 1)


class Door(Flag):
    NORTH = 1
    SOUTH = 2


class Keeper:
    def __init__(self, state=None):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


class Counting(nn.Module):
    def __init__(self, calls):
        super().__init__()
        self.calls, self.layer = calls, nn.LSTM(2, 3)


def fingerprint(value):
    return Fingerprint(value, ())


def through_a_file(value):
    stream = BytesIO()
    text = json.dumps(encode(value, stream, ("table",)))
    return decode(json.loads(text), BytesIO(stream.getvalue()))


def table(value, known=()):
    writer = Writer({id(each): number for number, each in enumerate(known)}, fingerprint)
    return writer.write(value), writer.nodes


def read(saved, present=None, known=()):
    reference, nodes = through_a_file(saved)
    return Reader(nodes, dict(enumerate(known))).read(reference, present)


def same(one, other):
    return fingerprint(one).digest == fingerprint(other).digest


def revive(value, present=None):
    """What a resumed run gets. Saved again, it must give the same table, or a difference is seen."""
    saved = table(value)
    revived = read(saved, present)
    assert same(table(revived), through_a_file(saved))
    return revived


def assert_lost(value, present=None):
    saved = table(value)
    with pytest.raises(LostError):
        read(saved, present)


# Plain data

PLAIN = [
    *(
        None,
        True,
        2**80,
        -0.0,
        float("nan"),
        "text",
        b"\x00\xff",
        np.float32(0.1),
        np.str_("a"),
        np.bytes_(b"a"),
    ),
    *(2 - 3j, Decimal("0.10"), Fraction(2, 3), range(2, 9, 3), slice(2, None), Path("a/b"), timedelta(2, 3)),
    *(
        date(2020, 2, 3),
        time(2, 3, fold=1),
        datetime(2020, 2, 3, tzinfo=UTC),
        timezone(timedelta(hours=2), "X"),
    ),
    *(
        [2, [3]],
        (2, (3,)),
        {2, 3},
        frozenset({(2, 3)}),
        deque([2, 3]),
        deque([2], maxlen=3),
        bytearray(b"ab"),
    ),
    *({"b": 2, (3, 4): [5]}, OrderedDict(b=2, a=3), Counter(a=2, b=-3), defaultdict(None, a=2)),
    *(defaultdict(int, a=2), defaultdict(list, a=[2]), defaultdict(str), SimpleNamespace(b=2, a=[3]), float),
    *(Point(2, 3), Pair(2, [3]), Colour.BLUE, Door.NORTH | Door.SOUTH, {Point(2, 3): Colour.RED}),
]


@pytest.mark.parametrize("value", PLAIN, ids=lambda value: type(value).__name__)
@pytest.mark.parametrize("present", [None, 7])
def test_plain_data_comes_back_by_itself(value, present):
    revived = revive(value, present)
    assert (type(revived), repr(revived)) == (type(value), repr(value))


def test_numbers_and_text_stand_for_themselves():
    assert [table(each) for each in (2, "a", np.int8(3))] == [(2, []), ("a", []), (3, [])]


def test_a_table_is_a_copy_that_later_steps_leave_alone():
    value = [np.zeros(2), torch.zeros(2)]
    saved = table(value)
    value[0] += 1
    value[1] += 1
    assert [each.tolist() for each in read(saved)] == [[0, 0], [0, 0]]


def test_values_that_were_one_object_are_one_again_and_no_others():
    shared = [2]
    first, second, third = revive([shared, shared, [2]])
    assert first is second is not third


@pytest.mark.parametrize("make", [lambda: tuple(range(2)), lambda: frozenset({2}), lambda: Fraction(2, 3)])
def test_it_does_not_show_whether_unchangeable_values_are_one_object(make):
    assert table([make()] * 2) == table([make(), make()])


def test_cycles_come_back():
    items, mapping, thing, array = [], {}, Thing(), np.empty(1, object)
    items.append((items,))
    mapping["me"], thing.me, array[0] = mapping, thing, array
    items, mapping, thing, array = revive([items, mapping, thing, array])
    assert items[0][0] is items
    assert mapping["me"] is mapping
    assert thing.me is thing
    assert array[0] is array


def test_a_short_lived_value_is_not_mistaken_for_a_later_one_at_its_address():
    writer = Writer({}, fingerprint)
    references = [writer.write([number]) for number in range(5)]
    assert [*map(Reader(writer.nodes, {}).read, references)] == [[0], [1], [2], [3], [4]]


@pytest.mark.parametrize("kind", [set, frozenset])
def test_a_sets_table_does_not_depend_on_its_order(kind):
    assert table(kind([0, 8])) == table(kind([8, 0]))


def test_a_hundred_levels_come_back_and_more_are_marked_as_unreadable():
    value = 7
    for _ in range(100):
        value = [value]
    assert revive(value) == value
    assert table([value])[1][-1] == ("opaque", "list", None)


# Writing into what is there


@pytest.mark.parametrize(
    ("value", "make"),
    [
        ([2, 3], lambda: [4, 5, 6]),
        ([2, 3, 4], lambda: [5]),
        ({2}, lambda: {3}),
        (deque([2], 3), lambda: deque([4], 3)),
        ({"b": 2, "a": 3}, lambda: {"a": 4, "c": 5}),
        (Counter(a=2), lambda: Counter(a=3)),
        (defaultdict(int), lambda: defaultdict(list)),
        (SimpleNamespace(b=2, a=3), lambda: SimpleNamespace(a=4, c=5)),
        (Point(2, 3), lambda: Point(4, 5)),
        (np.arange(3), lambda: np.zeros(3, int)),
        (torch.ones(2), lambda: torch.zeros(2, requires_grad=True)),
    ],
)
def test_the_object_that_is_there_is_filled_since_others_may_hold_it(value, make):
    present = make()
    assert revive(value, present) is present
    assert repr(present) == repr(value)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda part: [2, part],
        lambda part: (2, part),
        lambda part: deque([2, part]),
        lambda part: Pair(2, part),
        lambda part: {"key": part},
        lambda part: Thing(field=part),
        lambda part: np.array([2, part], object),
    ],
)
def test_so_are_the_objects_inside_it(wrap):
    inner = {"a": 3}
    revive(wrap({"b": 4}), wrap(inner))
    assert inner == {"b": 4}


def test_one_object_is_not_filled_with_two_values():
    assert revive([[2], [3]], [[]] * 2) == [[2], [3]]


@pytest.mark.parametrize(("value", "present"), [([2], deque([3])), (deque([2], 3), deque([3], 4))])
def test_a_container_of_another_sort_is_left_alone(value, present):
    assert repr(revive(value, present)) == repr(value)
    assert [*present] == [3]


def test_a_new_object_is_not_mistaken_for_a_discarded_one_at_its_address():
    writer = Writer({}, fingerprint)
    reader = Reader(writer.nodes, {})
    reader.read(writer.write(deque([2])), deque(maxlen=3))
    presents = [deque() for _ in range(20)]
    references = [writer.write(deque([3])) for _ in presents]
    for reference, present in zip(references, presents):
        assert reader.read(reference, present) is present


def test_what_the_resumed_run_has_anyway_is_referred_to_and_never_filled():
    old, new = [2], [3]
    first, second = read(table([old, [4]], known=[old]), [None, new], known=[new])
    assert first is new
    assert (new, second) == ([3], [4])


def test_a_known_object_that_the_resumed_run_lacks_is_lost():
    old = [2]
    with pytest.raises(LostError):
        read(table(old, known=[old]))


# Arrays and tensors


@pytest.mark.parametrize(
    "array",
    [
        np.array(2.5),
        np.zeros((0, 3)),
        np.zeros((0, 3))[:, 2],
        (np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2) + 1)[1:],
        np.array(["ab", "c"]),
        np.array([2, 3], ">i2"),
        np.array([2, 3], "datetime64[D]"),
        np.array([2, 3, 4], "datetime64[D]")[1:],
        np.frombuffer(b"ab", np.uint8),
        np.arange(6)[::-2],
        np.asfortranarray(np.arange(6).reshape(2, 3))[:, 1:],
        np.array([[2, "a", None], [(3, 4), [5], Point(6, 7)]], object),
    ],
    ids=lambda array: f"{array.dtype.name} {array.shape}",
)
def test_an_array_comes_back_with_its_dtype_and_shape(array):
    revived = revive(array)
    assert (revived.dtype, revived.shape, revived.tolist()) == (array.dtype, array.shape, array.tolist())


def test_an_array_keeps_the_order_of_its_memory():
    array = np.asfortranarray([[2, 3, 4], [5, 6, 7]])
    assert revive(array, np.zeros((2, 3), int)).ravel("K").tolist() == [2, 5, 3, 6, 4, 7]


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "present",
    [np.zeros(3), np.zeros(2, int), np.zeros(3)[1:], read_only(np.zeros(2)), np.frombuffer(bytearray(16))],
)
def test_an_array_that_cannot_take_the_values_is_left_alone(present):
    assert revive(np.array([2.5, 3.5]), present).tolist() == [2.5, 3.5]
    assert not present.any()


def test_an_array_in_a_simulators_memory_goes_back_into_it():
    memory = bytearray(2)
    revive(np.frombuffer(bytearray([2, 3]), np.uint8), np.frombuffer(memory, np.uint8))
    assert [*memory] == [2, 3]


def test_a_row_of_some_other_array_is_never_written_through():
    data = np.zeros((3, 2), np.uint8)
    assert revive(np.frombuffer(bytearray([2, 3]), np.uint8), data[0]).tolist() == [2, 3]
    assert not data.any()


@pytest.mark.parametrize("arange", [np.arange, torch.arange])
def test_a_view_is_a_window_on_its_base_again_even_if_it_comes_first(arange):
    base = arange(6)
    view, base = revive([base[1::2], base])
    base[3] = 30
    assert view.tolist() == [1, 30, 5]


@pytest.mark.parametrize(
    "nodes",
    [
        [("view", [1], ((2,), "O", 0, (8,))), ("array", np.zeros(2), (8,), True)],
        [("view", [1], ((2,), "<i8", 0, (8,))), ("objects", (2,), [2, 3])],
        [("array", np.array([2, 3], object), (8,), True)],
    ],
)
def test_a_damaged_table_cannot_mix_bytes_with_the_addresses_of_objects(nodes):
    with pytest.raises(LostError):
        read(([0], nodes))


def test_a_view_of_a_known_array_takes_no_room():
    old, new = np.zeros(1000), np.arange(1000.0)
    assert read(table(old[2:4], known=[old]), known=[new]).tolist() == [2, 3]


@pytest.mark.parametrize("kind", [torch.Tensor.requires_grad_, nn.Parameter])
@pytest.mark.parametrize("learns", [False, True])
def test_a_tensor_comes_back_with_its_class_and_its_need_of_gradients(kind, learns):
    tensor = kind(torch.tensor([2, 3], dtype=torch.bfloat16), learns)
    revived = revive(tensor)
    assert (type(revived), revived.dtype, revived.tolist()) == (type(tensor), torch.bfloat16, [2, 3])
    assert revived.requires_grad is learns


def test_a_parameter_of_whole_numbers_comes_back():
    assert revive(nn.Parameter(torch.tensor([2, 3]), requires_grad=False)).tolist() == [2, 3]


def test_a_parameter_stays_its_optimizers_and_a_sharer_of_its_memory_is_left_alone():
    present = nn.Parameter(torch.zeros(2))
    sharer = present.detach()
    assert revive(nn.Parameter(torch.ones(2)), present) is present
    assert (present.tolist(), sharer.tolist()) == ([1, 1], [0, 0])


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.zeros(3),
        lambda: torch.zeros(2, dtype=torch.int64),
        lambda: torch.zeros(2).to_sparse(),
        lambda: torch.zeros(3)[1:],
        lambda: torch.zeros(2, requires_grad=True) * 2,
        torch.inference_mode()(lambda: torch.zeros(2)),
    ],
)
def test_a_tensor_of_another_sort_is_left_alone(make):
    present = make()
    assert revive(torch.ones(2), present).tolist() == [1, 1]
    assert not present.to_dense().any()


# Random generators

BITS = np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64
GENERATORS = [
    (random.Random, lambda generator: generator.gauss()),
    (np.random.RandomState, lambda generator: generator.normal()),
    (lambda seed: np.random.RandomState(np.random.PCG64(seed)), lambda generator: generator.normal()),
    (lambda seed: torch.Generator().manual_seed(seed), lambda each: torch.rand((), generator=each).item()),
    *((lambda seed, bits=bits: np.random.Generator(bits(seed)), np.random.Generator.random) for bits in BITS),
]


@pytest.mark.parametrize(("make", "draw"), GENERATORS)
def test_a_generator_goes_on_with_the_same_draws(make, draw):
    generator, present = make(2), make(3)
    draw(generator)
    anew = revive(generator)
    assert revive(generator, present) is present
    for _ in range(3):
        assert draw(anew) == draw(present) == draw(generator)


def test_a_generator_of_another_algorithm_is_replaced():
    generator = np.random.Generator(np.random.Philox(2))
    assert revive(generator, np.random.default_rng(3)).random() == generator.random()


# Classes


def test_an_object_is_made_without_its_constructor():
    revived = revive(Thing.Inner([2]))
    assert (type(revived), revived.required) == (Thing.Inner, [2])


def test_a_class_of_a_library_or_a_function_is_found_only_through_an_object_of_it():
    class Local(Thing):
        pass

    for value, present in (HTTPStatus.OK, HTTPStatus.GONE), (spaces.Discrete(2), spaces.Discrete(3)):
        assert_lost(value)
        assert read(table(value, known=[np.dtype(np.int64)]), present, known=[np.dtype(np.int64)]) == value
    assert_lost(Local())
    assert [(type(each), each.x) for each in revive([Local(x=2), Local(x=3)], [Local()] * 2)] == [
        (Local, 2),
        (Local, 3),
    ]


def test_a_named_tuple_that_a_function_defined_takes_its_class_from_the_one_that_is_there():
    class Local(NamedTuple):
        x: int

    assert revive(Local(2), Local(3)).x == 2


@pytest.fixture
def shapes(project, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    project("shapes.py", "import typing\nclass Box: pass\nclass Size(typing.NamedTuple): width: int")
    return importlib.import_module("shapes")


def test_reading_imports_nothing(shapes):
    del sys.modules["shapes"]
    assert_lost(shapes.Box())
    assert "shapes" not in sys.modules


def test_reading_does_not_ask_a_module_for_what_it_lacks(shapes):
    box = shapes.Box()
    del shapes.Box
    shapes.__getattr__ = lambda name: type(box)
    assert_lost(box)


def test_an_object_whose_name_now_means_another_class_is_lost(shapes):
    box, shapes.Box = shapes.Box(), Thing
    assert_lost(box)


def test_a_named_tuple_that_has_gained_a_field_is_lost(shapes):
    size, shapes.Size = shapes.Size(2), type("Size", (Pair,), {"__module__": "shapes"})
    assert_lost(size)


def test_a_member_that_its_enum_no_longer_has_is_lost():
    old, new = Enum("Kind", {"A": 2}), Enum("Kind", {"A": 3})
    assert_lost(old.A, new.A)


def test_a_table_cannot_have_a_class_called_by_passing_it_off_as_an_enum():
    with pytest.raises(LostError):
        read(([0], [("member", f"{__name__}:Keeper", 2)]))


# What cannot be saved


def with_note(value):
    value.note = 2
    return value


@pytest.mark.parametrize(
    "value",
    [
        count(3),
        Thing,
        np.zeros(2, "i4,f4"),
        np.zeros(2, "i4,f4")[0],
        np.ma.array([None, 2]),
        torch.ones(2).as_subclass(type("Tagged", (torch.Tensor,), {})),
        type("Row", (tuple,), {})([2]),
        type("Maker", (list,), {"_make": None})(),
        with_note(type("Noted", (Pair,), {})(2, 3)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_anything_else_is_noted_by_its_class_and_fingerprint(value):
    assert table(value) == ([0], [("opaque", type(value).__name__, fingerprint(value).digest)])


@pytest.mark.parametrize("make", [count, threading.Lock])
def test_what_is_not_saved_stays_as_it_is_found_or_is_lost(make):
    present = make()
    assert revive([make(), 2], [present]) == [present, 2]
    assert_lost([make(), 2], [])


def test_a_stateless_object_is_not_marked_as_one_that_cannot_be_saved():
    assert table(threading.Lock())[1] == [("stateless",)]


def test_a_time_in_a_zone_with_rules_is_lost_rather_than_given_a_fixed_offset():
    zone = type("Zone", (tzinfo,), {"utcoffset": lambda *_: timedelta(hours=2)})()
    assert_lost(datetime(2020, 2, 3, tzinfo=zone))


def test_a_half_made_object_is_never_handed_out_and_earlier_ones_stay_shared():
    writer, whole, broken = Writer({}, fingerprint), [2], Thing()
    broken.child, broken.counter = Thing(parent=broken), count()
    first, *others = map(writer.write, [whole, broken, broken, broken.child])
    reader = Reader(writer.nodes, {})
    made = reader.read(first)
    for reference in others:
        with pytest.raises(LostError):
            reader.read(reference)
    assert reader.read(first) is made


def test_a_dict_with_a_lost_value_is_lost_and_left_as_it_was():
    present = {"a": 3}
    assert_lost({"a": 2, "b": count()}, present)
    assert present == {"a": 3}


def test_a_defaultdicts_factory_makes_what_cannot_be_made_otherwise():
    def make():
        return defaultdict(lambda: defaultdict(lambda: 5))

    value = make()
    value["a"]["b"] += 2
    revived = revive(value, make())
    assert (revived["a"]["b"], revived["a"]["c"], revived["d"]["e"]) == (7, 5, 5)


def test_a_factory_is_not_called_for_values_that_come_back_by_themselves():
    numbers = count()
    read(table(defaultdict(lambda: 0, a=2, b=[3])), defaultdict(numbers.__next__))
    assert next(numbers) == 0


# Objects with a state_dict


def test_it_takes_both_methods_to_have_a_state_dict():
    halves = [type("Half", (), {name: print})() for name in ("state_dict", "load_state_dict")]
    assert [*map(has_state_dict, [Keeper(), Keeper, *halves])] == [True, False, False, False]


@pytest.mark.parametrize("state", [2, {"seen": Counter(a=2), "place": Point(2, 3)}])
def test_a_state_dict_comes_back(state):
    keeper = Keeper()
    load_state_dict(keeper, through_a_file(write_state_dict(Keeper(state))))
    assert keeper.state == state


def test_a_state_dict_that_cannot_be_saved_is_refused():
    with pytest.raises(InputError) as caught:
        write_state_dict(Keeper({"numbers": count()}))
    assert str(caught.value) == (
        "the state_dict of Keeper holds a count, which cannot be saved; "
        "give numbers, text, arrays, tensors, random generators and containers of them"
    )


def test_an_inner_object_with_a_state_dict_is_loaded_where_it_stands():
    present = Keeper()
    assert revive([Keeper([2])], [present]) == [present]
    assert present.state == [2]


def test_a_state_dict_is_lost_without_a_free_object_of_its_class():
    assert_lost(Keeper(2))
    assert_lost(Keeper(2), type("Other", (Keeper,), {})())
    assert_lost([Keeper(2), Keeper(3)], [Keeper()] * 2)


def test_weights_that_do_not_fit_are_lost():
    assert_lost(nn.Linear(2, 3), nn.Linear(2, 4))


def test_a_module_comes_back_with_its_weights_its_mode_and_the_users_attributes():
    calls = []
    module, present = nn.Sequential(Counting([2])).eval(), nn.Sequential(Counting(calls))
    vars(module[0])["owner"] = module
    revive(module, present)
    assert torch.equal(present[0].layer.weight_hh_l0, module[0].layer.weight_hh_l0)
    assert (present[0].layer.training, calls) == (False, [2])
    assert present[0].owner is present
    assert "opaque" not in [node[0] for node in table(module)[1]]


# A law

KEYS = st.none() | st.booleans() | st.integers() | st.text(max_size=3) | st.sampled_from(Colour)
LEAVES = KEYS | st.floats() | st.fractions() | st.dates() | arrays.arrays(arrays.scalar_dtypes(), (2, 3))
DATA = st.recursive(
    LEAVES | st.sets(KEYS, max_size=3),
    lambda parts: st.one_of(
        st.lists(parts, max_size=3),
        st.lists(parts, max_size=3).map(deque),
        st.dictionaries(KEYS, parts, max_size=3),
        st.builds(Pair, parts, parts),
        st.builds(Thing, field=parts),
        parts.map(lambda part: [part, part]),
    ),
    max_leaves=6,
)


@given(DATA, DATA)
def test_any_plain_data_comes_back_whatever_stands_in_its_place(value, present):
    assert same(revive(value, present), value)


@pytest.mark.parametrize("present", [None, np.random.default_rng(0)])
def test_a_generator_goes_on_to_spawn_what_it_would_have(present):
    generator = np.random.default_rng(0)
    generator.spawn(2)
    assert revive(generator, present).spawn(1)[0].random() == np.random.default_rng(0).spawn(3)[2].random()


def test_a_generator_that_has_spawned_as_many_stays_in_its_place():
    saved, present = np.random.default_rng(0), np.random.default_rng(0)
    saved.spawn(1), present.spawn(1)
    assert revive(saved, present) is present


def test_an_object_whose_class_has_no_module_is_opaque():
    class Homeless(type):
        def __getattribute__(cls, name):
            if name == "__module__":
                raise AttributeError(name)
            return super().__getattribute__(name)

    _, [node] = table(Homeless("Pointer", (int,), {})())
    assert node[:2] == ("opaque", "Pointer")
