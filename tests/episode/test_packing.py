from collections import OrderedDict, defaultdict, namedtuple

import msgpack
import numpy as np
import pytest
from gymnasium import spaces

from refppo.episode.packing import pack, unpack
from tests.episode.helpers import refused, through_msgpack

CHANGED_BY_MSGPACK = {
    "tuple": (1, (np.ones(2), [3])),
    "set": {1},
    "integer key": {"a": 1, 2: 3},
    "ordered": OrderedDict(b=1, a=2),
    "large": 2**64,
    "small": -(2**63) - 1,
    "objects": np.array([None, 2**70]),
    "dates": np.array(["2020-01-01"], "M8[D]"),
    "graph": spaces.GraphInstance(np.ones(2), None, None),
    "space": spaces.Dict(a=spaces.Box(0, 1, (2,))),
    "tag-like": {"__refppo__": ["1", b""]},
}


@pytest.mark.parametrize("name", CHANGED_BY_MSGPACK)
def test_what_msgpack_would_change_or_refuse_comes_back_as_it_was(name):
    value = {"key": [0, CHANGED_BY_MSGPACK[name]]}
    assert repr(unpack(through_msgpack(pack(value)))) == repr(value)
    assert repr(unpack(pack(value))) == repr(value)


@pytest.mark.parametrize(
    "value",
    [None, True, 2**63 - 1, 0.5, "a", b"a", np.ones(2), np.uint8(1)],
    ids=lambda value: type(value).__name__,
)
def test_what_msgpack_keeps_is_left_readable(value):
    assert pack({"key": [value]})["key"][0] is value


def test_a_packed_value_is_json_and_the_bytes_of_its_arrays():
    assert pack((np.uint8(7),)) == {"__refppo__": ['["tuple", ["scalar", "|u1", []]]', b"\7"]}
    assert pack(2**63) == {"__refppo__": ["9223372036854775808", b""]}
    assert type(pack(())) is dict


@pytest.mark.parametrize("value", [object(), (object(),), spaces.Space()], ids=["object", "tuple", "space"])
def test_what_cannot_be_encoded_is_left_as_it_is(value):
    assert unpack(pack(value)) is value


Point = namedtuple("Point", "x y")


class Path(list):
    pass


@pytest.mark.parametrize(
    "value",
    [Point(1, 2), (Point(1, 2),), {1: Point(1, 2)}, defaultdict(int), Path(), np.array([object()])],
    ids=["named tuple", "in a tuple", "in a dict", "dict", "list", "array"],
)
def test_msgpack_refuses_a_container_that_it_would_alter(value):
    assert unpack(pack(value)) is value
    with pytest.raises(TypeError, match="Unpackable"):
        through_msgpack(pack(value))


def test_an_object_of_ones_own_is_left_for_ones_own_hook():
    value = object()
    assert pack([value]) == [value]


def test_lists_may_be_read_as_tuples():
    assert unpack(msgpack.unpackb(msgpack.packb(pack([[(1, 2)]])), use_list=False)) == [[(1, 2)]]


def test_a_space_is_kept_itself_until_it_goes_through_msgpack():
    class Die(spaces.Discrete):
        pass

    die = Die(6)
    assert unpack(pack(die)) is die
    assert type(unpack(through_msgpack(pack(die)))) is spaces.Discrete


def test_a_damaged_value_is_refused():
    with refused("the state holds a damaged value: unknown kind of value 'pickle'"):
        unpack({"__refppo__": ['["pickle"]', b""]})
