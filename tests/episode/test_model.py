"""Episode against a model made of plain lists, and the laws that chunks obey."""

from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from refppo.episode import Episode, EpisodeError
from tests.episode.helpers import contents, plain
from tests.helpers import costly

NAMES = ["observations", "actions", "rewards", "value"]
NUMBERS = st.sampled_from([0, 1, -3, 0.5, 0.1, 2**53 + 1, np.float32(0.1), np.uint8(200)])
FORMS = st.sampled_from([lambda x: x, lambda x: np.array([x, x]), lambda x: {"a": (x, np.array([[x]]))}])
INDEX = st.integers(-8, 8)
BOUND = st.none() | INDEX
INDICES = st.one_of(
    st.none(),
    INDEX,
    INDEX.map(np.int64),
    st.lists(INDEX, max_size=3),
    st.builds(slice, BOUND, BOUND, st.sampled_from([None, None, 2, -1])),
)
STEPS = st.lists(NUMBERS, max_size=5)


def unbatch(batch):
    if isinstance(batch, dict):
        return [dict(zip(batch, row, strict=True)) for row in unbatch(tuple(batch.values()))]
    return list(zip(*map(unbatch, batch), strict=True)) if isinstance(batch, tuple) else list(batch)


def add(episode, form, number, **flags):
    episode.add_env_step(
        form(number), form(number), number, {"n": number}, extra_model_outputs={"value": number}, **flags
    )


def record(form, numbers, numpy, ending=None):
    episode = Episode("one", extra_model_outputs={"value": []})
    episode.add_env_reset(form(0), {"n": 0})
    for number in numbers:
        add(episode, form, number)
    episode.is_terminated, episode.is_truncated = ending == "terminated", ending == "truncated"
    return episode.to_numpy() if numpy else episode


class Machine(RuleBasedStateMachine):
    """The model is one list for each column, a lookback, a start time and a flag."""

    @initialize(form=FORMS, numbers=STEPS, numpy=st.booleans())
    def begin(self, form, numbers, numpy):
        self.form, self.episode, self.parents = form, record(form, [], numpy), []
        self.lists = {name: [] for name in NAMES} | {"observations": [form(0)], "infos": [{"n": 0}]}
        self.lookback, self.start, self.done = 0, 0, False
        for number in numbers:
            self.step(number, False)

    def item(self, name, number):
        return self.form(number) if name in NAMES[:2] else number

    def column(self, name):
        return self.episode.extra_model_outputs[name] if name == "value" else getattr(self.episode, name)

    def positions(self, name, indices, from_start, padded=False):
        size = len(self.lists[name])

        def position(index, default=None):
            return (
                default
                if index is None
                else int(index) + (size if index < 0 and not from_start else self.lookback)
            )

        if indices is not None and not isinstance(indices, slice):
            return [position(index) for index in np.ravel(indices)]
        indices = indices or slice(None)
        stride = indices.step or 1
        ends = (self.lookback, size) if stride > 0 else (size - 1, self.lookback - 1)
        start, stop = position(indices.start, ends[0]), position(indices.stop, ends[1])
        if padded:
            return list(range(start, stop, stride))
        return [p for p in range(start, stop, stride // abs(stride)) if 0 <= p < size][:: abs(stride)]

    def remember(self, number):
        for name in NAMES:
            self.lists[name].append(self.item(name, number))
        self.lists["infos"].append({"n": number})

    @rule(number=NUMBERS, last=st.sampled_from([False] * 7 + [True]))
    def step(self, number, last):
        if self.done:
            with pytest.raises(EpisodeError):
                add(self.episode, self.form, number)
        else:
            add(self.episode, self.form, number, terminated=last)
            self.remember(number)
            self.done = last

    @rule(name=st.sampled_from(NAMES), indices=INDICES, from_start=st.booleans(), fill=st.none() | NUMBERS)
    def get(self, name, indices, from_start, fill):
        items = dict(enumerate(self.lists[name]))
        positions = self.positions(name, indices, from_start, fill is not None)
        if fill is None and not set(positions) <= set(items):
            with pytest.raises(IndexError):
                self.column(name).get(indices, from_start)
        elif items:  # with no item and no space, nothing tells the form of the padding
            answer = self.column(name).get(indices, from_start, fill)
            answer = [answer] if isinstance(indices, (int, np.integer)) else unbatch(answer)
            assert plain(answer) == plain([items.get(p, self.item(name, fill)) for p in positions])

    @rule(name=st.sampled_from(NAMES), indices=INDICES, from_start=st.booleans(), data=st.data())
    def set(self, name, indices, from_start, data):
        positions = self.positions(name, indices, from_start)
        items = [self.item(name, data.draw(NUMBERS)) for _ in positions]
        new_data = items[0] if isinstance(indices, (int, np.integer)) else items
        if all(0 <= position < len(self.lists[name]) for position in positions):
            self.column(name).set(new_data, indices, from_start)
            for position, item in zip(positions, items, strict=True):
                self.lists[name][position] = deepcopy(item)
        else:
            with pytest.raises(IndexError):
                self.column(name).set(new_data, indices, from_start)

    def move_to(self, child, start, stop, lookback):
        self.parents.append((self.episode, contents(self.episode)))
        dropped_at_end = len(self.episode) - stop
        kept = min(lookback, self.lookback + start)
        for name, items in self.lists.items():
            self.lists[name] = items[self.lookback + start - kept : len(items) - dropped_at_end]
        self.episode, self.lookback, self.start = child, kept, self.start + start
        self.done = self.done and not dropped_at_end

    @rule(start=BOUND, stop=BOUND, lookback=st.none() | st.integers(0, 4))
    def slice(self, start, stop, lookback):
        steps = range(len(self.episode))[start:stop]
        child = self.episode.slice(slice(start, stop), len_lookback_buffer=lookback)
        self.move_to(
            child, steps.start, steps.start + len(steps), self.lookback if lookback is None else lookback
        )

    @precondition(lambda self: not self.done)
    @rule(lookback=st.integers(0, 4))
    def cut(self, lookback):
        self.move_to(self.episode.cut(lookback), len(self.episode), len(self.episode), lookback)

    @precondition(lambda self: not self.done)
    @rule(numbers=STEPS, numpy=st.booleans())
    def concat(self, numbers, numpy):
        other = self.episode.cut()
        for number in numbers:
            add(other, self.form, number)
            self.remember(number)
        self.episode.concat_episode(other.to_numpy() if numpy else other)
        self.parents.append((other, contents(other)))

    @rule()
    def restore(self):
        self.move_to(Episode.from_state(self.episode.get_state()), 0, len(self.episode), self.lookback)

    @rule()
    def to_numpy(self):
        self.episode.to_numpy()

    @invariant()
    def the_episode_equals_the_model(self):
        self.episode.validate()
        stored, steps = contents(self.episode), len(self.lists["rewards"]) - self.lookback
        for name, items in self.lists.items():
            assert stored[name] == (self.lookback, plain(items))
        assert (stored["t_started"], len(self.episode), self.episode.is_done) == (
            self.start,
            steps,
            self.done,
        )
        assert self.episode.get_return() == pytest.approx(sum(plain(self.lists["rewards"][self.lookback :])))

    def teardown(self):
        assert all(contents(parent) == before for parent, before in getattr(self, "parents", []))


@pytest.mark.hypothesis
def test_any_sequence_of_calls_matches_plain_lists():
    run_state_machine_as_test(Machine, settings=settings(costly, stateful_step_count=30))


EPISODES = st.builds(record, FORMS, STEPS, st.booleans(), st.sampled_from([None, "terminated", "truncated"]))


@given(EPISODES, INDEX)
def test_slicing_anywhere_and_concatenating_gives_the_original(episode, where):
    joined = episode[:where]
    joined.concat_episode(episode[where:])
    assert contents(joined) == contents(episode)


@given(FORMS, STEPS, STEPS, st.booleans(), st.integers(0, 6))
def test_cutting_stepping_and_concatenating_equals_stepping_on(form, before, after, numpy, lookback):
    episode = record(form, before, numpy)
    successor = episode.cut(lookback)
    for number in after:
        add(successor, form, number)
    episode.concat_episode(successor)
    assert contents(episode) == contents(record(form, before + after, numpy))


@given(EPISODES, INDEX)
def test_a_state_round_trip_is_the_identity(episode, start):
    episode = episode.slice(slice(start, None), len_lookback_buffer=2)
    restored = Episode.from_state(episode.get_state())
    assert contents(restored) == contents(episode)
    assert repr(restored.get_state()) == repr(episode.get_state())
