import json
from collections import OrderedDict, defaultdict
from inspect import signature
from io import BytesIO

import numpy as np
import pytest
from gymnasium import spaces

from refppo.episode.codec import decode, encode
from tests.episode.helpers import refused


def round_trip(value):
    stream = BytesIO()
    text = json.dumps(encode(value, stream, ("value",)))
    return decode(json.loads(text), BytesIO(stream.getvalue()))


def wrapped(depth, wrap):
    value = 1
    for _ in range(depth - 1):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, 0.1, -0.0, float("nan"), float("-inf"), "é\0\ud800"],
        ((), [], {}, {1}, frozenset({2}), b"\0\xff"),
        ["array", "<f4", [2]],
        {1: "int", "1": "text", (1, 2): None, np.int8(3): 0},
        OrderedDict(b=1, a=2),
        [np.float32(0.1), np.float64(0.1), np.True_, np.uint64(2**64 - 1), np.str_("ab"), np.str_("")],
        [np.arange(6, dtype=np.uint8).reshape(2, 3).T, np.array(1.5), np.zeros((0, 3)), np.array([1j])],
        [np.array([1, 2], ">i4"), np.array(["a", "bc"]), np.array(["2020-01-01"], "M8[D]")],
        np.array([[None, np.int8(1)], [{"a": np.ones(2)}, "b"]], dtype=object),
    ],
    ids=["plain", "containers", "tag-like", "keys", "ordered", "scalars", "arrays", "dtypes", "objects"],
)
def test_values_come_back_with_their_types_dtypes_and_order(value):
    assert repr(round_trip(value)) == repr(value)


def test_a_graph_comes_back_as_a_graph():
    graph = spaces.GraphInstance(np.ones((2, 3)), np.array([1]), np.int32([[0, 1]]))
    assert repr(round_trip(graph)) == repr(graph)
    assert encode(spaces.GraphInstance(1, 2, 3), BytesIO(), ("value",)) == ["graph", ["tuple", 1, 2, 3]]


def test_a_loaded_array_can_be_written_to():
    assert round_trip(np.zeros(2)).flags.writeable


def test_the_stored_form_is_a_tag_with_its_parts_and_the_bytes_in_order():
    stream = BytesIO()
    node = encode({"a": (np.uint8([1, 2]), np.uint8(3), None)}, stream, ("value",))
    assert node == ["dict", ["a", ["tuple", ["array", "|u1", (2,)], ["scalar", "|u1", ()], None]]]
    assert stream.getvalue() == b"\1\2\3"


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(np.array([-np.inf, 0.1]), np.array([1, np.inf]), dtype=np.float64),
        spaces.Box(0, 255, (2, 3), np.uint8),
        spaces.Box(0, 1, ()),
        spaces.Discrete(3, start=-1),
        *([spaces.Discrete(3, dtype=np.int8)] if "dtype" in signature(spaces.Discrete).parameters else []),
        spaces.MultiDiscrete([2, 3], np.int8, start=[1, 2]),
        spaces.MultiBinary([2, 3]),
        spaces.Text(5, min_length=2, charset="xy"),
        spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (3,))]),
        spaces.Sequence(spaces.Discrete(2)),
        spaces.Sequence(spaces.Box(0, 1, (3,)), stack=True),
        spaces.Graph(spaces.Box(0, 1, (3,)), spaces.Discrete(2)),
        spaces.Graph(spaces.Discrete(2), None),
        spaces.Dict([("b", spaces.Tuple([spaces.Discrete(2)])), ("a", spaces.MultiBinary(2))]),
    ],
    ids=str,
)
def test_spaces_come_back_equal_and_in_order(space):
    restored = round_trip(space)
    assert (restored, repr(restored), restored.dtype) == (space, repr(space), space.dtype)


def test_a_subclass_of_a_space_comes_back_as_the_standard_space():
    class Die(spaces.Discrete):
        def __init__(self):
            super().__init__(6, start=1)

    restored = round_trip(Die())
    assert (type(restored), restored) == (spaces.Discrete, spaces.Discrete(6, start=1))


def test_a_plain_discrete_is_stored_without_the_dtype_that_older_gymnasiums_refuse():
    *_, arguments = encode(spaces.Discrete(2), BytesIO(), ("value",))
    assert [key for key, _ in arguments[1:]] == ["n", "start"]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (print, "the type builtin_function_or_method is not supported"),
        (defaultdict(list), "the type defaultdict is not supported"),
        (np.ma.array([1]), "the type MaskedArray is not supported"),
        (type("Box", (), {})(), "the type Box is not supported"),
        (type("GraphInstance", (), {})(), "the type GraphInstance is not supported"),
        (spaces.Space(), "the type Space is not supported"),
        (np.zeros(1, "i4,f4"), "the dtype [('f0', '<i4'), ('f1', '<f4')] is not supported"),
        *(
            [(np.array(["a"], "T"), "the dtype StringDType() is not supported")]
            if np.__version__ >= "2"
            else []
        ),
    ],
)
def test_what_cannot_be_stored_is_named_with_its_place(value, reason):
    with refused(f"cannot store value['key'][1]: {reason}"):
        round_trip({"key": [0, value]})


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {0: inner}], ids=["lists", "dicts"])
def test_32_levels_are_stored_and_33_are_refused(wrap):
    assert round_trip(wrapped(32, wrap)) == wrapped(32, wrap)
    with refused("cannot store value[0][0]: it is nested more than 32 deep, or contains itself"):
        round_trip(wrapped(33, wrap))


@pytest.mark.parametrize(
    "node",
    [
        wrapped(33, lambda inner: ["list", inner]),
        wrapped(33, lambda inner: ["dict", [0, inner]]),
        wrapped(33, lambda inner: ["objects", [1], ["list", inner]]),
        wrapped(33, lambda inner: ["space", "Tuple", ["dict", ["spaces", inner]]]),
        wrapped(33, lambda inner: ["graph", ["tuple", inner, None, None]]),
    ],
    ids=["lists", "dicts", "objects", "spaces", "graphs"],
)
def test_33_levels_are_not_read(node):
    with refused("values are nested more than 32 deep", kind=ValueError):
        decode(node, BytesIO())


@pytest.mark.parametrize("node", [["pickle", "Box"], ["space", "flatten", ["dict"]]])
def test_only_the_listed_kinds_are_built(node):
    with refused(f"unknown kind of value {node[0]!r}", kind=ValueError):
        decode(node, BytesIO())


def test_a_space_cannot_ask_for_more_memory_than_its_arrays_fill():
    with refused("a space takes its shape from its stored arrays", kind=ValueError):
        decode(["space", "Box", ["dict", ["low", 0], ["high", 1], ["shape", ["tuple", 999]]]], BytesIO())


def test_an_array_cannot_be_larger_than_the_bytes_that_are_left():
    with pytest.raises(ValueError, match="cannot reshape"):
        decode(["array", "|u1", [10**12]], BytesIO(b"12"))
