"""Laws that hold for any episode, column or space. The expected values are plain lists, drawn first."""

from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from refppo.episode import Episode, load_episodes, save_episodes
from tests.episode.helpers import contents, plain, through_msgpack
from tests.helpers import costly

# Neighbours that NumPy would round, wrap or widen if it were left to stack them.
NUMBERS = st.sampled_from(
    [0, 1, -3, 0.1, np.inf, 2**53 + 1, 2**70, np.float32(0.1), np.uint8(200), np.int8(-1)]
)
FORMS = st.sampled_from(
    [
        lambda x: x,
        lambda x: np.array([x, x]),
        lambda x: (x, np.array([x])),
        lambda x: {"a": (x,), 7: np.array([[x]])},
    ]
)
INDEX = st.integers(-7, 7)
SLICES = st.builds(slice, st.none() | INDEX, st.none() | INDEX)


@dataclass
class Model:
    """An episode as a number for each observation, which also labels the step that leads to it."""

    numbers: list
    form: object
    lookback: int
    start: int
    ending: str | None
    numpy: bool

    def __len__(self):
        return len(self.numbers) - 1 - self.lookback

    def columns(self):
        return {
            "observations": [self.form(x) for x in self.numbers],
            "infos": [{"seen": [x]} if x else {} for x in self.numbers],
            "actions": [self.form(x) for x in self.numbers[1:]],
            "rewards": self.numbers[1:],
        }

    def episode(self):
        episode = Episode(
            "one",
            **self.columns(),
            extra_model_outputs={"value": [(x,) for x in self.numbers[1:]]},
            len_lookback_buffer=self.lookback,
            t_started=self.start,
            terminated=self.ending == "terminated",
            truncated=self.ending == "truncated",
        )
        return episode.to_numpy() if self.numpy else episode

    def part(self, steps, lookback):
        """The model of a range of steps, after at most this much lookback."""
        first, stop = self.lookback + steps.start, steps.start + len(steps)
        kept = min(lookback, first)
        return replace(
            self,
            numbers=self.numbers[first - kept : self.lookback + stop + 1],
            lookback=kept,
            start=self.start + steps.start,
            ending=self.ending if stop == len(self) else None,
        )

    def check(self, episode):
        found = contents(episode)
        for name, items in (self.columns() | {"value": [(x,) for x in self.numbers[1:]]}).items():
            assert found[name] == (self.lookback, plain(items))
        assert (episode.t_started, len(episode), episode.is_numpy) == (self.start, len(self), self.numpy)
        assert episode.is_terminated == (self.ending == "terminated")
        assert episode.is_truncated == (self.ending == "truncated")


def model_of(numbers, form, lookback, start, ending, numpy):
    return Model(numbers, form, min(lookback, len(numbers) - 1), start, ending, numpy)


MODELS = st.builds(
    model_of,
    st.lists(NUMBERS, min_size=1, max_size=7),
    FORMS,
    st.integers(0, 2),
    st.sampled_from([0, 5]),
    st.sampled_from([None, "terminated", "truncated"]),
    st.booleans(),
)

SHAPES = st.sampled_from([(), (2,), (1, 3)])
SIZES = st.integers(1, 4)
BOXES = st.builds(
    spaces.Box, st.integers(0, 1), st.integers(2, 9), SHAPES, st.sampled_from(["f4", "f8", "u1"])
)
DISCRETES = st.builds(spaces.Discrete, SIZES, start=INDEX)
SIMPLE_SPACES = st.one_of(
    BOXES,
    DISCRETES,
    st.builds(spaces.Box, st.just(-np.inf), st.just(np.inf), SHAPES),
    st.builds(spaces.MultiBinary, SIZES | st.tuples(SIZES, SIZES)),
    st.builds(lambda size, start: spaces.MultiDiscrete([size, 2], start=[0, start]), SIZES, INDEX),
    st.builds(spaces.Text, SIZES, min_length=st.integers(0, 1), charset=st.sampled_from(["ab", "zé\0"])),
    st.builds(spaces.Graph, BOXES | DISCRETES, st.none() | DISCRETES),
    st.builds(spaces.Sequence, BOXES | DISCRETES, stack=st.booleans()),
)


def containers(parts):
    several = st.lists(parts, min_size=1, max_size=2)
    return st.one_of(
        several.map(spaces.Tuple),
        several.map(spaces.OneOf),
        several.map(lambda parts: spaces.Dict(list(zip(["z", 1], parts, strict=False)))),
        parts.map(spaces.Sequence),
    )


SPACES = SIMPLE_SPACES | containers(SIMPLE_SPACES | containers(SIMPLE_SPACES))
KEYS = st.sampled_from(["a", "__refppo__", "format_version", 1, None, b"nd", (1, 2)])
VALUES = st.recursive(
    NUMBERS | KEYS | st.integers() | st.floats() | NUMBERS.map(np.array) | SHAPES.map(np.ones),
    lambda parts: st.lists(parts, max_size=2) | st.tuples(parts) | st.dictionaries(KEYS, parts, max_size=2),
    max_leaves=4,
)


def by_msgpack(episode):
    return Episode.from_state(through_msgpack(episode.get_state()))


def by_file(episode):
    with TemporaryDirectory() as folder:
        save_episodes(Path(folder, "episodes"), [episode])
        [loaded] = load_episodes(Path(folder, "episodes"))
    return loaded


def scribble(value):
    """Overwrite everything in a value that can be edited in place."""
    if isinstance(value, np.ndarray):
        value[...] = 99
    if isinstance(value, (dict, list, tuple)):
        for part in value.values() if isinstance(value, dict) else value:
            scribble(part)
    if isinstance(value, dict):
        value["scribbled"] = True


# Chunks


@given(MODELS, SLICES, st.integers(0, 4), st.booleans())
def test_a_slice_holds_the_steps_that_a_list_would_select(model, where, lookback, copy):
    part = model.episode().slice(where, lookback, copy=copy)
    model.part(range(len(model))[where], lookback).check(part)


@given(MODELS, SLICES, SLICES)
def test_slices_compose_as_ranges_do(model, outer, inner):
    model.part(range(len(model))[outer][inner], model.lookback).check(model.episode()[outer][inner])


@given(MODELS, st.lists(st.integers(0, 6), min_size=1, max_size=3))
def test_cutting_an_episode_anywhere_and_joining_it_changes_nothing(model, cuts):
    episode, bounds = model.episode(), [0, *sorted(cut % (len(model) + 1) for cut in cuts), None]
    joined, *rest = (episode[start:stop] for start, stop in pairwise(bounds))
    for chunk in rest:
        joined.concat_episode(chunk)
    model.check(joined)


@given(MODELS, SLICES)
def test_editing_an_episode_never_changes_a_slice_taken_before(model, where):
    episode = model.episode()
    held = [getattr(episode, name).items() for name in model.columns()]
    part = episode[where]
    scribble(held)
    model.part(range(len(model))[where], model.lookback).check(part)


@given(MODELS)
def test_the_return_is_the_sum_of_the_rewards_after_the_lookback(model):
    assert model.episode().get_return() == pytest.approx(sum(plain(model.numbers[model.lookback + 1 :])))


# Storage


@given(MODELS)
def test_to_numpy_changes_no_value(model):
    replace(model, numpy=True).check(replace(model, numpy=False).episode().to_numpy())


@given(MODELS)
def test_any_episode_comes_back_from_its_state(model):
    model.check(Episode.from_state(model.episode().get_state()))


@given(MODELS)
def test_any_episode_comes_back_from_msgpack(model):
    model.check(by_msgpack(model.episode()))


@costly
@given(MODELS)
def test_any_episode_comes_back_from_disk(model):
    model.check(by_file(model.episode()))


@given(SPACES)
def test_any_space_comes_back_from_msgpack_with_an_item_of_it(space):
    space.seed(0)
    item = space.sample()
    restored = by_msgpack(Episode(observations=[deepcopy(item)], observation_space=space))
    assert (restored.observation_space, repr(restored.observation_space)) == (space, repr(space))
    assert plain(restored.get_observations(0)) == plain(item)


@costly
@given(SPACES)
def test_any_space_comes_back_from_disk(space):
    restored = by_file(Episode(action_space=space)).action_space
    assert (restored, repr(restored)) == (space, repr(space))


@given(KEYS, VALUES)
def test_custom_data_comes_back_from_msgpack_with_its_types(key, value):
    episode = Episode()
    episode.custom_data[key] = value
    assert repr(by_msgpack(episode).custom_data) == repr({key: value})


# Columns


@given(MODELS, st.lists(st.lists(NUMBERS, max_size=2) | st.integers(-3, 3), max_size=4))
def test_a_column_grows_and_pops_as_a_list_does_and_keeps_its_lookback(model, calls):
    column, items = model.episode().actions, model.columns()["actions"]
    lookback, own = items[: model.lookback], items[model.lookback :]
    for call in calls:
        if isinstance(call, list):
            new = [model.form(x) for x in call]
            column.extend(new[:-1])
            for item in new[-1:]:
                column.append(item)
            own += new
        elif -len(own) <= call < len(own):
            assert plain(column.pop(call)) == plain(own.pop(call))
        else:
            with pytest.raises(IndexError):
                column.pop(call)
        assert (plain(column.items()), len(column)) == (plain(lookback + own), len(own))
    assert plain([column.pop() for _ in own]) == plain(own[::-1])
    with pytest.raises(IndexError):
        column.pop()


@given(MODELS, st.lists(NUMBERS, min_size=3, max_size=5), st.booleans())
def test_adding_columns_joins_their_lists_without_the_second_lookback(model, numbers, numpy):
    other = replace(model, numbers=numbers, numpy=numpy)
    episode = model.episode()
    total = episode.actions + other.episode().actions
    expected = model.columns()["actions"] + other.columns()["actions"][other.lookback :]
    assert (plain(total.items()), total.lookback) == (plain(expected), model.lookback)
    model.check(episode)
