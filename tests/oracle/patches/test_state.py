import sys
from argparse import Namespace
from collections import deque
from concurrent.futures import Future
from functools import cache, partial
from queue import Queue
from types import SimpleNamespace

import numpy as np
import pytest

from refppo.oracle.patches.state import Snapshot


class Buffer:
    size = np.ones(1)

    def method(self):
        pass


def holding(weights):
    buffer = Buffer()
    buffer.rows = [weights]
    return buffer.method


@pytest.mark.parametrize(
    "hold",
    [
        lambda weights: weights,
        lambda weights: ([deque([{"w": weights}])],),
        lambda weights: partial(print, weights),
        lambda weights: Namespace(w=weights),
        lambda weights: SimpleNamespace(w=weights),
        holding,
    ],
)
def test_an_array_gets_its_numbers_back_wherever_it_is_held(hold):
    weights = np.array([1.0, 2])
    snapshot = Snapshot(hold(weights), [])
    for _ in range(2):
        weights *= 0
        snapshot.restore()
        assert weights.tolist() == [1, 2]


def test_what_lies_deeper_than_four_references_or_in_a_class_or_a_queue_is_left_alone(monkeypatch):
    monkeypatch.setattr(Buffer, "size", np.ones(1))
    deep, queue, future = np.ones(1), Queue(), Future()
    snapshot = Snapshot([[[[[deep]]]], queue, future, Buffer, np.float32(1)], [])
    deep[0] = Buffer.size[0] = 5
    queue.put(1)
    future.set_result(1)
    snapshot.restore()
    assert (deep[0], Buffer.size[0], queue.qsize(), future.done()) == (5, 5, 1, True)


@pytest.mark.parametrize("kind", [list, deque])
def test_a_sequence_gets_its_items_back(kind):
    items = kind([1, 2])
    snapshot = Snapshot(items, [])
    items[0] = 7
    items.append(3)
    snapshot.restore()
    assert items == kind([1, 2])


def test_an_object_gets_its_fields_back_and_loses_new_ones():
    buffer = Buffer()
    buffer.gamma, buffer.lam = 0.99, 0.95
    snapshot = Snapshot(buffer, [])
    buffer.gamma, buffer.new = 0, 1
    snapshot.restore()
    assert vars(buffer) == {"gamma": 0.99, "lam": 0.95}


def test_the_globals_that_a_function_names_are_restored_and_no_others():
    variables = {"steps": 1, "history": [], "other": []}
    exec("def f():\n    global steps\n    steps += 1\n    return (lambda: history.append(1))()", variables)
    snapshot = Snapshot(None, [variables["f"]])
    variables["f"]()
    variables["other"].append(1)
    snapshot.restore()
    assert [variables[name] for name in ("steps", "history", "other")] == [1, [], [1]]


def test_closures_and_defaults_are_restored_though_a_cell_is_still_empty():
    total = 1

    def add(seen=[]):  # noqa: B006
        nonlocal total
        total += later
        seen.append(total)
        return seen

    snapshot = Snapshot(add.__closure__[0], [holding, add])
    later = 2
    add()
    snapshot.restore()
    assert add() == [3]


def test_an_array_that_cannot_be_written_does_not_stop_the_others():
    weights = np.ones(1)
    snapshot = Snapshot((weights, np.broadcast_to(1, 2), (weights.copy(), last := np.ones(1))), [])
    weights[0] = last[0] = 5
    snapshot.restore()
    assert (weights[0], last[0]) == (1, 1)


def test_a_cache_is_emptied():
    square = cache(lambda x: x * x)
    snapshot = Snapshot(square, [])
    square(3)
    snapshot.restore()
    assert square.cache_info().currsize == 0


class Data(list):
    copy_ = list.__init__

    def clone(self):
        return Data(self)


class Tensor:
    __slots__ = ("data",)


def test_a_tensor_gets_its_numbers_back_if_torch_is_loaded(monkeypatch):
    tensor = Tensor()
    tensor.data = Data([1, 2])
    for torch, expected in [(SimpleNamespace(Tensor=Tensor), [1, 2]), (None, [9, 2])]:
        monkeypatch.setitem(sys.modules, "torch", torch)
        snapshot = Snapshot(tensor, [])
        tensor.data[0] = 9
        snapshot.restore()
        assert tensor.data == expected
