from array import array
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from refppo.runs.holdings.holders import Difference, Holders, note_drawn


class Thing:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Sealed:
    """Nothing can be read of it."""

    def __reduce__(self):
        raise TypeError


class Saving(Thing):
    def state_dict(self):
        return {"state": self.library.state}

    def load_state_dict(self, state):
        self.library.state = state["state"]


def held(kind=Thing, **attributes):
    thing = kind(**attributes)
    return thing, Holders([thing])


def saving(state, **attributes):
    """A module is never looked into, so only the state_dict has this state."""
    library = type(np)("library")
    library.state = state
    return held(Saving, library=library, **attributes)


def saved_after(changes, **attributes):
    thing, holders = held(**attributes)
    vars(thing).update(changes)
    return holders.save()


def left_after_restoring(holders, saved):
    holders.restore(saved)
    return holders.differences(saved)


def test_what_changed_comes_back_as_it_was_when_it_was_saved():
    thing, holders = held(stage=0, visits={}, size=3)
    thing.stage, thing.visits["a"], thing.later = 2, 1, [5]
    saved = holders.save()
    thing.visits["a"] = 9
    other, others = held(stage=0, visits={}, size=3)
    assert left_after_restoring(others, saved) == []
    assert vars(other) == {"stage": 2, "visits": {"a": 1}, "size": 3, "later": [5]}


def test_a_constant_takes_no_room_even_where_something_that_changes_refers_to_it():
    def make():
        return held(data=[np.zeros(9), np.ones(9)], more=[np.full(9, 2)])

    thing, holders = make()
    thing.chosen = [thing.data[1], thing.more[0], thing.data[0]]
    saved = holders.save()
    assert "array" not in [node[0] for node in saved["nodes"]]
    other, others = make()
    assert left_after_restoring(others, saved) == []
    assert [*map(id, other.chosen)] == [id(other.data[1]), id(other.more[0]), id(other.data[0])]


def test_references_to_holders_and_to_shared_objects_lead_to_their_counterparts():
    def make():
        shared, inner = Thing(count=0), Thing(count=0)
        outer = Thing(inner=inner, shared=shared, sealed=array("b"))
        return outer, Holders([outer, inner], [shared])

    outer, holders = make()
    outer.inner.count, outer.shared.count, outer.both = 1, 2, [outer.inner, outer.shared]
    saved = holders.save()
    assert [*saved["changing"]] == [("Thing", "both"), ("Thing 2", "count")]
    other, others = make()
    assert left_after_restoring(others, saved) == []
    assert other.both == [other.inner, other.shared]
    assert (other.inner.count, other.shared.count) == (1, 0)


def test_what_cannot_be_saved_is_compared_without_the_shared_objects_that_it_refers_to():
    def make(count):
        shared, thing = Thing(count=count), Thing()
        holders = Holders([thing], [shared])
        thing.method = shared.__init__
        return holders

    assert left_after_restoring(make(2), make(1).save()) == []


def test_an_attribute_that_has_changed_once_is_saved_from_then_on():
    thing, holders = held(stage=0)
    for thing.stage in 1, 0:
        saved = holders.save()
    other, others = held(stage=7)
    assert (left_after_restoring(others, saved), other.stage) == ([], 0)


def test_an_attribute_of_the_users_class_comes_back_on_the_class():
    def make():
        class Base:
            count = 0

        class Counting(Base): ...

        return Base, Holders([Counting()])

    (kind, holders), (other, others) = make(), make()
    kind.count = 4
    assert (left_after_restoring(others, holders.save()), other.count) == ([], 4)


def test_an_attribute_of_a_class_is_named_apart_from_those_of_its_objects():
    assert ("class Thing", "__init__") in held()[1].save()["constants"]


def test_the_classes_of_libraries_are_not_looked_into():
    saved = Holders([SimpleNamespace(), nn.Identity()]).save()
    assert (saved["constants"], saved["changing"]) == ({}, {})


@pytest.mark.parametrize(
    ("attributes", "names"),
    [({"a": 1, "b": 3}, "b"), ({"a": 1}, "b"), ({"a": 1, "b": 2, "c": 3}, "c"), ({"f": 0, "e": 0}, "abef")],
    ids=["another value", "removed", "added", "several"],
)
def test_an_edit_to_the_constants_stays_and_is_found(attributes, names):
    thing, holders = held(**attributes)
    found = left_after_restoring(holders, saved_after({}, a=1, b=2))
    assert (found, vars(thing)) == ([Difference(("Thing", name), None) for name in names], attributes)


def test_an_attribute_that_the_saved_object_had_deleted_is_found():
    thing, holders = held(a=1)
    del thing.a
    assert left_after_restoring(held(a=1)[1], holders.save()) == [(("Thing", "a"), None)]


def test_what_a_removed_holder_had_is_found_missing():
    things = [Thing(), Thing()]
    holders = Holders(things)
    things[1].count = 1
    assert left_after_restoring(held()[1], holders.save()) == [(("Thing 2", "count"), None)]


def test_holders_of_one_class_keep_apart_and_all_of_one_that_is_added_later_is_saved():
    def make(count):
        things = [Thing(), Thing(), Thing(count=count)]
        holders = Holders(things[:2])
        holders.add(things[2])
        return things, holders

    saved, (things, holders) = make(1)[1].save(), make(2)
    assert [*saved["changing"]] == [("Thing 3", "count")]
    assert (left_after_restoring(holders, saved), things[2].count) == ([], 1)


@pytest.mark.parametrize("kind", [list, dict, set, deque])
def test_restoring_undoes_what_a_replay_assigned_added_or_put_into_an_empty_container(kind):
    def make():
        return held(size=3, wins=kind(), full=[1], none=None)

    saved, (thing, holders) = make()[1].save(), make()
    thing.size, thing.added = 4, 5
    thing.wins.update({1: 1}) if kind in (dict, set) else thing.wins.append(1)
    assert left_after_restoring(holders, saved) == []
    assert vars(thing) == vars(make()[0])


def test_a_constant_that_a_replay_has_written_into_is_found():
    thing, holders = held(data=[1])
    thing.data.append(2)
    assert left_after_restoring(holders, saved_after({}, data=[1])) == [(("Thing", "data"), None)]


def test_a_container_that_was_empty_at_first_keeps_what_cannot_be_saved():
    saved = saved_after({"bodies": [array("b", [1])]}, bodies=[])
    thing, holders = held(bodies=[])
    thing.bodies.append(array("b", [1]))
    assert left_after_restoring(holders, saved) == []


def test_attributes_may_have_been_made_in_another_order():
    thing, holders = held()
    thing.b, thing.a = [], []
    assert left_after_restoring(holders, saved_after({"a": [[1]], "b": [[2]]})) == []


@pytest.mark.parametrize(
    ("then", "now", "found"),
    [
        (array("b", [1]), array("b", [1]), []),
        (array("b", [1]), array("b", [2]), ["array"]),
        (Sealed(), Sealed(), ["Sealed"]),
        (Sealed(), array("b", [1]), ["Sealed"]),
        (Sealed(), None, [None]),
        ([1, array("b", [1]), array("b", [1])], [2, array("b", [1]), array("b", [2])], ["array"]),
    ],
    ids=["alike", "unlike", "unreadable", "another class", "lost", "among plain data"],
)
def test_what_cannot_be_saved_is_found_unless_it_is_seen_to_be_alike(then, now, found):
    thing, holders = held(part=None)
    thing.part = now
    saved = saved_after({"part": then, "stage": 2}, part=None)
    assert left_after_restoring(holders, saved) == [(("Thing", "part"), each) for each in found]
    assert thing.stage == 2


def test_a_number_that_differs_is_found():
    (thing, holders), saved = held(), saved_after({"stage": 1})
    holders.restore(saved)
    thing.stage = 2
    assert holders.differences(saved) == [(("Thing", "stage"), None)]


def test_what_cannot_be_read_is_never_taken_for_a_constant():
    found = left_after_restoring(held(part=Sealed())[1], saved_after({}, part=Sealed()))
    assert found == [(("Thing", "part"), "Sealed")]


def test_the_places_of_what_cannot_be_saved_are_known_from_the_first_save():
    _, holders = held(simulator=Sealed(), stage=0)
    assert holders.opaque == set()
    holders.save()
    assert holders.opaque == {("Thing", "simulator")}


def test_plain_data_needs_no_start():
    thing, holders = held(stage=0)
    thing.stage = [1]
    holders.save()
    assert holders.save_start() is None


def test_a_start_has_what_was_assigned_since_the_last_save_and_leaves_the_simulator_alone():
    thing, holders = held(simulator=[0, Sealed()], stage=0, size=[3], gone=1)
    holders.save()
    thing.stage, thing.size = 2, [3]
    del thing.gone
    other, others = held(simulator=[5, Sealed()], stage=0, size=[4], gone=1)
    others.load(holders.save_start())
    assert (other.simulator[0], other.stage, other.size) == (5, 2, [4])


def test_a_start_does_not_read_through_a_data_set():
    class Data:
        def __reduce__(self):
            reads.append(1)
            return int, ()

    reads = []
    _, holders = held(simulator=Sealed(), data=Data())
    holders.save()
    reads.clear()
    holders.save_start()
    assert reads == []


def test_after_a_load_a_start_is_saved_if_the_saved_objects_needed_one():
    _, holders = held()
    holders.load(saved_after({"simulator": Sealed()}))
    assert holders.save_start()


def test_a_state_dict_is_loaded():
    thing, holders = saving(0)
    assert (left_after_restoring(holders, saving(5)[1].save()), thing.library.state) == ([], 5)


def test_a_state_dict_that_comes_back_otherwise_is_found():
    (thing, holders), saved = saving(0), saving(5)[1].save()
    thing.library.state = 6
    assert holders.differences(saved) == [(("Saving", "state_dict()"), None)]


def test_a_state_dict_that_cannot_be_made_again_is_found():
    class Local: ...

    thing, holders = saving(0)
    assert left_after_restoring(holders, saving(Local())[1].save()) == [(("Saving", "state_dict()"), None)]
    assert thing.library.state == 0


def test_a_state_dict_that_only_one_side_has_is_found():
    with_one, without = saving(0)[1], held()[1]
    for holders, saved in (with_one, without.save()), (without, with_one.save()):
        assert (("Saving", "state_dict()"), None) in left_after_restoring(holders, saved)


class Extra(nn.Module):
    def get_extra_state(self): ...


@pytest.mark.parametrize(
    ("holder", "vouches"), [(Saving(), True), (Extra(), True), (Thing(), False), (nn.Identity(), False)]
)
def test_only_methods_of_its_own_vouch_and_only_for_what_cannot_be_saved(holder, vouches):
    holders, place = Holders([holder]), (type(holder).__name__, "part")
    assert holders.vouches_for(Difference(place, "Sealed")) == vouches
    assert not holders.vouches_for(Difference(place, None))
    assert not holders.vouches_for(Difference(("Removed", "part"), "Sealed"))


def test_a_buffer_that_torch_does_not_save_comes_back_as_a_buffer():
    def make():
        module = nn.Module()
        module.register_buffer("loose", torch.tensor(0), persistent=False)
        module.register_buffer("weight", torch.tensor(0))
        return module, Holders([module])

    (module, holders), (other, others) = make(), make()
    module.loose, module.weight = torch.tensor(1), torch.tensor(2)
    assert left_after_restoring(others, holders.save()) == []
    assert dict(other.named_buffers()) == {"loose": 1, "weight": 0}


def test_a_module_that_another_only_refers_to_does_not_become_a_part_of_it():
    module = nn.Module()
    vars(module)["policy"] = nn.Linear(1, 1)
    holders = Holders([module])
    holders.restore(holders.save())
    assert [*module.parameters()] == []


@pytest.mark.parametrize(
    ("values", "is_saved"),
    [
        ([0.5, 2000.5], True),
        ([1, 1, 1023], True),
        ([1, 1], False),
        ([1, 1024], False),
        (["/tmp/a", "/tmp/b"], False),
    ],
)
def test_what_constructors_make_differently_is_saved_unless_it_may_be_a_port_or_a_path(values, is_saved):
    copies = [held(drawn=value)[1] for value in values]
    note_drawn(copies)
    assert [("Thing", "drawn") in each.save()["changing"] for each in copies] == [is_saved] * len(values)


def test_an_attribute_that_only_some_copies_have_stays_a_constant():
    copies = [held(extra=1)[1], held()[1]]
    note_drawn(copies)
    assert copies[0].save()["changing"] == {}


def test_a_buffer_that_is_not_persistent_is_still_a_buffer_once_it_is_restored():
    modules = nn.Module(), nn.Module()
    for module in modules:
        module.register_buffer("count", torch.zeros(1), persistent=False)
    first, second = (Holders([module]) for module in modules)
    modules[0].count = torch.ones(2)
    second.restore(first.save())
    modules[1].count = modules[1].count + 1
    assert modules[1].count.tolist() == dict(modules[1].named_buffers())["count"].tolist() == [2, 2]
