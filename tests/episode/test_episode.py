from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

from refppo.episode import Episode
from tests.episode.helpers import contents, counted, plain, refused, step, through_msgpack

IDS = {"agent_id": "agent", "module_id": "module", "multi_agent_episode_id": "game"}
SPACES = {"observation_space": spaces.Discrete(999), "action_space": spaces.Discrete(888)}
ENDINGS = [{"terminated": True}, {"truncated": True}]


@pytest.fixture
def clock(monkeypatch):
    """A clock that stands still until a test sets its `seconds`."""
    clock = SimpleNamespace(seconds=100)
    monkeypatch.setattr("refppo.episode.episode.perf_counter_ns", lambda: clock.seconds * 10**9)
    return clock


def mutable(numpy):
    """Two steps in which every item can be edited in place."""
    arrays = [[np.full(1, t) for t in range(count)] for count in (3, 2, 2, 2)]
    episode = Episode(
        "one",
        observations=[{"a": array} for array in arrays[0]],
        infos=[{"seen": [t]} for t in range(3)],
        actions=arrays[1],
        rewards=arrays[2],
        extra_model_outputs={"value": arrays[3]},
        len_lookback_buffer=0,
    )
    episode.custom_data["notes"] = [1]
    return episode.to_numpy() if numpy else episode


def scribble(episode):
    """Edit everything in place, lookback included."""
    for item in episode.observations.items():
        item["a"][0] = -1
    for item in episode.infos.items():
        item["seen"].append(-1)
    for column in (episode.actions, episode.rewards, episode.extra_model_outputs["value"]):
        for item in column.items():
            item[0] = -1
    episode.custom_data["notes"].append(-1)


# Construction


def test_a_new_episode_is_empty_and_open():
    episode = Episode()
    episode.validate()
    assert (len(episode), episode.t_started, episode.t, episode.get_return()) == (0, 0, 0, 0)
    assert [episode.is_reset, episode.is_done, episode.is_numpy] == [False] * 3
    assert (episode.custom_data, episode.extra_model_outputs, episode.get_infos()) == ({}, {}, [])


def test_each_episode_gets_its_own_id_unless_one_is_given():
    assert Episode().id_ != Episode().id_
    assert Episode(0).id_ == 0


def test_ids_and_spaces_are_kept_and_spaces_can_be_replaced():
    episode = Episode(**IDS, **SPACES)
    assert {name: getattr(episode, name) for name in IDS | SPACES} == IDS | SPACES
    episode.observation_space, episode.action_space = spaces.Discrete(2), spaces.Discrete(3)
    episode.add_env_reset(1)
    episode.add_env_step(0, 2, 0.0)
    assert plain(episode.get_observations(one_hot_discrete=True)) == [[0, 1], [1, 0]]
    assert plain(episode.get_actions(one_hot_discrete=True)) == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("options", "rewards"),
    [
        ({}, []),
        ({"len_lookback_buffer": 0}, [5, 6]),
        ({"len_lookback_buffer": np.int8(1)}, [6]),
        ({"len_lookback_buffer": 9}, []),
    ],
)
def test_given_data_is_lookback_up_to_the_length_asked_for(options, rewards):
    episode = Episode(observations=[0, 1, 2], actions=[3, 4], rewards=[5, 6], t_started=7, **options)
    assert (episode.get_rewards(), len(episode), episode.t) == (rewards, len(rewards), 7 + len(rewards))
    assert episode.env_steps() == episode.agent_steps() == len(rewards)
    assert episode.get_observations(0) == episode.infos.lookback == 2 - len(rewards)


def test_missing_infos_are_separate_empty_dicts():
    episode = Episode(observations=[0, 1], actions=[0], rewards=[0], len_lookback_buffer=0)
    episode.get_infos(0)["a"] = 1
    assert episode.get_infos() == [{"a": 1}, {}]


def test_one_column_of_arrays_makes_the_episode_numpy():
    episode = Episode(observations=np.arange(2), actions=[3], rewards=[4], len_lookback_buffer=0)
    assert episode.is_numpy
    assert episode.get_actions().tolist() == [3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": [0]}, "1 rewards need 2 of 'observations', not 1"),
        ({"observations": []}, "1 rewards need 2 of 'observations', not 0"),
        ({"infos": [{}]}, "1 rewards need 2 of 'infos', not 1"),
        ({"actions": [0, 1]}, "1 rewards need 1 of 'actions', not 2"),
        ({"rewards": []}, "0 rewards need 1 of 'observations', not 2"),
        ({"extra_model_outputs": {"value": []}}, "1 rewards need 1 of 'value', not 0"),
        ({"len_lookback_buffer": -1}, "the lookback must be a whole number, 0 or more, not -1"),
        ({"len_lookback_buffer": "all"}, "the lookback must be a whole number, 0 or more, not 'all'"),
        ({"t_started": 1.5}, "t_started must be a whole number, 0 or more, not 1.5"),
    ],
)
def test_data_that_does_not_add_up_is_refused(change, message):
    with refused(message):
        Episode(**{"observations": [0, 1], "actions": [0], "rewards": [0]} | change)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("t", 9, "4 steps cannot run from t=3 to t=9"),
        ("t", None, "t must be a whole number, 0 or more, not None"),
        ("t_started", -1, "t_started must be a whole number, 0 or more, not -1"),
    ],
)
def test_validate_notices_a_step_counter_that_was_moved(name, value, message):
    episode = counted(t_started=3)
    setattr(episode, name, value)
    with refused(message):
        episode.validate()


def test_validate_notices_a_column_that_was_shortened():
    episode = counted()
    episode.actions.data.pop()
    with refused("4 rewards need 4 of 'actions', not 3"):
        episode.validate()


def test_an_episode_shows_its_id_span_and_end():
    assert repr(counted(t_started=3, truncated=True)) == "Episode('one', t=3..7, done=True)"


# Recording


def test_stepping_records_the_same_as_constructing(numpy):
    episode = Episode("one").to_numpy() if numpy else Episode("one")
    episode.add_env_reset(100, {"t": 0})
    assert (episode.is_reset, len(episode)) == (True, 0)
    for _ in range(3):
        step(episode)
    assert contents(episode) == contents(counted(3, 0))
    assert episode.is_numpy == numpy
    assert type(episode.get_extra_model_outputs("value")) is (np.ndarray if numpy else list)


def test_infos_default_to_empty_dicts():
    episode = Episode()
    episode.add_env_reset(0)
    episode.add_env_step(1, 0, 0.0)
    assert episode.get_infos() == [{}, {}]


@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_follows_a_termination_or_a_truncation(ending):
    episode = counted()
    step(episode, **ending)
    assert (episode.is_terminated, episode.is_truncated) == ("terminated" in ending, "truncated" in ending)
    assert contents(episode) == contents(counted(5, **ending))
    with refused("cannot add a step to an episode that is done", episode):
        step(episode)
    with refused("cannot cut an episode that is done", episode):
        episode.cut()


def test_a_step_needs_a_reset():
    episode = Episode()
    with refused("cannot add a step before add_env_reset", episode):
        step(episode)


@pytest.mark.parametrize("options", [{"observations": [0]}, {"terminated": True}])
def test_an_episode_is_reset_only_once(options):
    episode = Episode(**options)
    with refused("cannot reset an episode that has begun: make a new Episode", episode):
        episode.add_env_reset(1)


@pytest.mark.parametrize(
    ("steps", "outputs"), [(2, {}), (0, {}), (0, {"other": 1}), (2, {"value": 1, "other": 1})]
)
def test_every_step_needs_the_same_extra_outputs(numpy, steps, outputs):
    episode = counted(steps, numpy=numpy)
    with refused(f"each step needs the extra model outputs ['value'], got {list(outputs)}", episode):
        episode.add_env_step(1, 2, 3.0, extra_model_outputs=outputs)


def test_a_chunks_first_step_may_bring_a_new_output_with_no_lookback(numpy):
    episode = counted(0, numpy=numpy)
    episode.add_env_step(1, 2, 3.0, extra_model_outputs={"new": 5, "value": 4})
    assert plain(episode.get_extra_model_outputs("value", slice(-2, None), fill=0)) == [399, 4]
    assert plain(episode.get_extra_model_outputs("new", slice(-2, None), fill=0)) == [0, 5]
    assert plain(episode.cut(2).extra_model_outputs["new"].data) == [5]


def test_a_reset_keeps_outputs_that_were_declared_in_advance():
    episode = Episode(extra_model_outputs={"value": []})
    episode.add_env_reset(0)
    assert episode.get_extra_model_outputs("value") == []


def test_a_step_that_does_not_fit_the_arrays_changes_no_column():
    episode = counted(numpy=True)
    with refused("the items differ in shape", episode):
        episode.add_env_step(1, 2, 3.0, extra_model_outputs={"value": [1, 2]})


# Reading and writing

COLUMNS = [("observations", 100), ("actions", 200), ("rewards", 300), ("extra_model_outputs", 400)]


@pytest.mark.parametrize(("name", "base"), COLUMNS)
def test_each_getter_reads_its_own_column(numpy, name, base):
    getter = getattr(counted(numpy=numpy), f"get_{name}")
    key, last = ["value"] * (base == 400), 4 if name == "observations" else 3
    assert plain(getter(*key)) == list(range(base, base + last + 1))
    assert getter(*key, -1) == base + last
    assert plain(getter(*key, [-3, -1], neg_index_as_lookback=True, fill=7)) == [7, base - 1]


def test_infos_stay_a_list_of_dicts(numpy):
    episode = counted(1, numpy=numpy)
    assert episode.get_infos() == [{"t": 0}, {"t": 1}]
    assert episode.get_infos(-1) == {"t": 1}
    assert episode.get_infos([-3, -1], neg_index_as_lookback=True, fill=7) == [7, {"t": -1}]


@pytest.mark.parametrize(("name", "base"), COLUMNS)
def test_each_setter_writes_its_own_column_and_no_other(numpy, name, base):
    episode, expected = counted(numpy=numpy), contents(counted())
    key = {"key": "value"} if base == 400 else {}
    getattr(episode, f"set_{name}")(new_data=1, at_indices=-1, **key)
    getattr(episode, f"set_{name}")(new_data=2, at_indices=-1, neg_index_as_lookback=True, **key)
    items = expected[key.get("key", name)][1]
    items[-1], items[1] = 1, 2
    assert contents(episode) == expected


def test_an_unknown_output_is_refused():
    episode = counted()
    with refused("no extra model output 'other' among ['value']", episode):
        episode.set_extra_model_outputs(key="other", new_data=[1, 2, 3, 4])
    with pytest.raises(KeyError, match="other"):
        episode.get_extra_model_outputs("other")


def test_the_return_leaves_out_the_lookback(numpy):
    assert counted(2, numpy=numpy).get_return() == 300 + 301


@pytest.mark.parametrize(
    ("rewards", "total"), [(np.int8([100, 100]), 200), (np.float32([2**24, 1]), 2**24 + 1)]
)
def test_the_return_neither_overflows_nor_rounds_in_a_narrow_dtype(rewards, total):
    episode = Episode(observations=[0, 0, 0], actions=[0, 0], rewards=rewards, len_lookback_buffer=0)
    assert plain(episode.get_return()) == total


@pytest.mark.parametrize("ending", [{}, *ENDINGS])
def test_the_data_dict_has_a_row_for_each_step_and_flags_only_the_last(numpy, ending):
    table = counted(2, numpy=numpy, t_started=5, **ending).get_data_dict()
    assert plain(table) == {
        "t": [5, 6],
        "eps_id": ["one", "one"],
        "obs": [105, 106],
        "infos": [{"t": 5}, {"t": 6}],
        "actions": [205, 206],
        "rewards": [305, 306],
        "value": [405, 406],
        "terminateds": [False, "terminated" in ending],
        "truncateds": [False, "truncated" in ending],
    }
    assert {type(table[name]) for name in table.keys() - {"infos"}} == {np.ndarray if numpy else list}


def test_an_output_cannot_hide_a_column_of_the_data_dict():
    with refused("the extra model output 'obs' has the name of another column"):
        Episode(extra_model_outputs={"obs": []}).get_data_dict()


def test_the_duration_runs_from_the_reset_to_the_latest_step(clock):
    episode = Episode()
    clock.seconds = 110
    assert episode.get_duration_s() == 0
    episode.add_env_reset(0)
    assert episode.get_duration_s() == 0
    clock.seconds = 113
    step(episode)
    clock.seconds = 200
    assert episode.get_duration_s() == 3


def test_durations_add_up_over_chunks_and_skip_the_time_spent_as_a_state(clock):
    episode = counted()
    clock.seconds = 102
    step(episode)
    successor = episode.cut()
    assert successor.get_duration_s() == 0
    clock.seconds = 105
    step(successor)
    episode.concat_episode(successor)
    assert episode.get_duration_s() == 2 + 3
    state, clock.seconds = episode.get_state(), 900
    restored, clock.seconds = Episode.from_state(state), 904
    step(restored)
    assert restored.get_duration_s() == 2 + 3 + 4


# Slices and cuts


@pytest.mark.parametrize(
    ("steps", "start", "stop"),
    [
        (slice(1, 3), 1, 3),
        (slice(None), 0, 4),
        (slice(-3, -1, 1), 1, 3),
        (slice(-9, 9), 0, 4),
        (slice(3, 1), 3, 3),
        (slice(7, 9), 4, 4),
    ],
)
def test_a_slice_selects_steps_as_a_list_would(numpy, steps, start, stop):
    part = counted(numpy=numpy, t_started=10, **IDS, **SPACES)[steps]
    assert contents(part) == contents(counted(stop - start, t_started=10 + start, **IDS, **SPACES))
    assert part.is_numpy == numpy
    assert part.get_infos(9, fill=0) == 0


@pytest.mark.parametrize(("wanted", "kept"), [(0, 0), (1, 1), (3, 3), (9, 3)])
def test_a_slice_takes_as_much_of_the_wanted_lookback_as_exists(numpy, wanted, kept):
    part = counted(numpy=numpy).slice(slice(1, 3), wanted)
    assert contents(part) == contents(counted(2, kept, t_started=1))


@pytest.mark.parametrize("ending", ENDINGS)
def test_only_a_slice_that_reaches_the_end_is_done(ending):
    episode = counted(**ending)
    assert contents(episode[0:5]) == contents(episode)
    assert contents(episode[0:3]) == contents(counted(3))


@pytest.mark.parametrize("steps", [1, slice(None, None, 2), slice(None, None, -1)], ids=str)
def test_an_episode_is_sliced_only_into_consecutive_steps(steps):
    with refused(f"expected a slice of consecutive steps, such as [2:5], got {steps!r}"):
        counted()[steps]


def test_a_cut_refuses_a_negative_lookback():
    with refused("the lookback must be a whole number, 0 or more, not -1"):
        counted().cut(-1)


@pytest.mark.parametrize(("arguments", "kept"), [((), 0), ((1,), 1), ((9,), 6)])
def test_a_cut_starts_from_the_last_observation(numpy, arguments, kept):
    successor = counted(numpy=numpy, t_started=10, **IDS, **SPACES).cut(*arguments)
    assert contents(successor) == contents(counted(0, kept, t_started=14, **IDS, **SPACES))


def test_a_cut_starts_at_the_step_counter_even_if_the_caller_moved_it():
    episode = counted()
    episode.t = 50
    assert (episode.cut().t_started, episode.cut().t) == (50, 50)


def test_copies_keep_the_subclass():
    class Mine(Episode):
        pass

    assert type(Mine().cut()) is type(Mine.from_state(Mine().get_state())) is Mine


@pytest.mark.parametrize(
    "derive",
    [
        lambda episode: episode[:],
        lambda episode: episode.cut(2),
        lambda episode: Episode.from_state(episode.get_state()),
    ],
    ids=["slice", "cut", "state"],
)
def test_a_copy_and_its_parent_never_change_each_other(numpy, derive):
    parent = mutable(numpy)
    scribbled, untouched = derive(parent), derive(parent)
    scribble(scribbled)
    assert contents(parent) == contents(mutable(numpy))
    scribble(parent)
    assert contents(untouched) == contents(derive(mutable(numpy)))
    assert untouched.custom_data == {"notes": [1]}


# Concatenation


@pytest.mark.parametrize("other_numpy", [False, True])
@pytest.mark.parametrize("ending", [{}, *ENDINGS])
def test_concat_appends_the_steps_and_takes_the_ending(numpy, other_numpy, ending):
    episode = counted(2, numpy=numpy)
    episode.concat_episode(counted(3, 1, other_numpy, t_started=2, **ending))
    assert contents(episode) == contents(counted(5, **ending))
    assert episode.is_numpy == numpy


@pytest.mark.parametrize("ending", [{}, *ENDINGS])
@pytest.mark.parametrize("where", [0, 1, 4])
def test_slicing_anywhere_and_concatenating_gives_the_original(numpy, ending, where):
    episode = counted(numpy=numpy, **ending)
    joined = episode[:where]
    joined.concat_episode(episode[where:])
    assert contents(joined) == contents(episode)


def test_the_later_chunk_wins_at_the_seam_and_in_custom_data():
    episode, other = counted(1), counted(2, t_started=1)
    episode.custom_data.update(kept=1, both=1)
    other.custom_data.update(both=2)
    other.get_infos(0)["late"] = True
    episode.concat_episode(other)
    assert episode.custom_data == {"kept": 1, "both": 2}
    assert episode.get_infos() == [{"t": 0}, {"t": 1, "late": True}, {"t": 2}, {"t": 3}]


def test_a_chunk_of_no_steps_needs_no_outputs_and_brings_none():
    episode = counted(0, 0)
    episode.concat_episode(
        Episode("one", observations=[100], infos=[{"t": 0}], extra_model_outputs={"other": []})
    )
    assert contents(episode) == contents(counted(0, 0))


def test_concat_shares_nothing_with_the_appended_chunk(numpy):
    episode, other = mutable(numpy)[:0], mutable(numpy)
    episode.concat_episode(other)
    scribble(episode)
    assert contents(other) == contents(mutable(numpy))


SEAM = "cannot append a chunk that does not start from this one's last observation"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (counted(id_="two", t_started=4), "cannot append a chunk of episode 'two' to episode 'one'"),
        (counted(t_started=5), "cannot append a chunk that starts at t=5 after t=4"),
        (Episode("one", t_started=4, observations=[0]), SEAM),
        (Episode("one", t_started=4), SEAM),
        (
            Episode(
                "one", t_started=4, observations=[104, 0], actions=[0], rewards=[0], len_lookback_buffer=0
            ),
            "each step needs the extra model outputs ['value'], got []",
        ),
    ],
)
def test_a_chunk_that_does_not_follow_is_refused_and_changes_nothing(numpy, other, message):
    episode = counted(numpy=numpy)
    with refused(message, episode):
        episode.concat_episode(other)


def test_nothing_is_appended_to_an_episode_that_was_never_reset():
    with refused(SEAM):
        Episode("one").concat_episode(counted())


def test_a_broken_chunk_is_not_appended():
    episode, other = counted(), counted(t_started=4)
    other.t += 1
    with refused("4 steps cannot run from t=4 to t=9", episode):
        episode.concat_episode(other)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(("steps", "same_ending"), [(1, True), (1, False), (0, False)])
def test_a_finished_episode_is_neither_lengthened_nor_reopened(ending, steps, same_ending):
    episode = counted(**ending)
    with refused("cannot append to an episode that is done", episode):
        episode.concat_episode(counted(steps, t_started=4, **(ending if same_ending else {})))


# Storage


def test_to_numpy_works_in_place_and_changes_no_value():
    episode = counted(**SPACES)
    assert episode.to_numpy() is episode
    rewards = episode.rewards.data
    assert episode.to_numpy().rewards.data is rewards
    assert contents(episode) == contents(counted(**SPACES))


@pytest.mark.parametrize("name", ["observations", "actions", "rewards", "value"])
def test_to_numpy_names_the_column_it_cannot_stack_and_converts_none(name):
    episode = counted()
    (episode.extra_model_outputs.get(name) or getattr(episode, name))[0] = [1, 2]
    with refused(f"cannot stack '{name}': the items differ in shape", episode):
        episode.to_numpy()
    assert type(episode.observations.data) is list


@pytest.mark.parametrize("ending", [{}, *ENDINGS])
@pytest.mark.parametrize("steps", [0, 3])
def test_a_state_round_trip_is_the_identity(numpy, ending, steps):
    episode = counted(steps, numpy=numpy, t_started=5, **ending, **IDS, **SPACES)
    episode.custom_data["note"] = 1
    restored = Episode.from_state(episode.get_state())
    assert (contents(restored), restored.is_numpy) == (contents(episode), numpy)
    assert restored.get_infos(9, fill=0) == 0


def test_a_state_shares_nothing_with_either_episode(numpy):
    episode = mutable(numpy)
    state = episode.get_state()
    scribble(episode)
    scribble(Episode.from_state(state))
    assert contents(Episode.from_state(state)) == contents(mutable(numpy))


def test_a_state_with_one_column_of_arrays_is_restored_as_numpy():
    state = counted().get_state()
    state["actions"]["data"] = np.array(state["actions"]["data"])
    assert Episode.from_state(state).is_numpy


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t": 9}, "4 steps cannot run from t=0 to t=9"),
        ({"duration_ns": -1}, "duration_ns must be a whole number, 0 or more, not -1"),
        ({"rewards": None}, "expected a state as get_state returns it"),
        ({"extra_model_outputs": None}, "expected a state as get_state returns it"),
        ({"rewards": {"data": []}}, "the state has no 'lookback'"),
        (
            {"rewards": {"data": [1], "lookback": 2, "space": None}},
            "a column of 1 items cannot have 2 of lookback",
        ),
        (
            {"rewards": {"data": [], "lookback": -1, "space": None}},
            "the lookback must be a whole number, 0 or more, not -1",
        ),
    ],
)
def test_a_state_that_does_not_add_up_is_refused(change, message):
    with refused(message):
        Episode.from_state(counted().get_state() | change)


def of_observations(observations, **more):
    steps = [0] * (len(observations) - 1)
    return Episode(observations=observations, actions=steps, rewards=steps, len_lookback_buffer=0, **more)


@pytest.mark.parametrize("convert", [lambda episode: episode, Episode.to_numpy])
def test_a_tuple_of_arrays_sets_one_item_each_unless_the_items_are_tuples(convert):
    new = np.array([10, 20]), np.array([30, 40])
    flat, paired = convert(of_observations([np.zeros(2)] * 2)), convert(of_observations([(0, 0)] * 2))
    for episode in (flat, paired):
        episode.set_observations(new_data=new)
    assert (flat.get_observations(0).tolist(), paired.get_observations(0)) == ([10, 20], (10, 30))


def test_a_tuple_of_arrays_sets_one_item_each_among_mixed_items_too():
    episode = of_observations([(0, 0), None])
    episode.set_observations(new_data=(np.array([10, 20]), np.array([30, 40])))
    assert episode.get_observations(0).tolist() == [10, 20]


def test_the_space_tells_a_tuple_of_items_from_a_batch_of_tuples():
    data, box = (np.array([10, 20]), np.array([30, 40])), spaces.Box(0, 99, (2,))
    assert of_observations(data, observation_space=box).get_observations(0).tolist() == [10, 20]
    for space in (spaces.Tuple([box, box]), None):
        assert of_observations(data, observation_space=space).get_observations(0) == (10, 30)


def test_rewards_in_arrays_of_no_dimension_are_widened_before_they_are_summed():
    episode = of_observations([0, 1, 2])
    episode.set_rewards(new_data=[np.array(100, np.int8)] * 2)
    assert episode.get_return() == 200


def test_a_nested_fill_takes_the_shape_of_each_leaf():
    episode = of_observations([{"a": np.ones(2), "b": 1}])
    filled = episode.get_observations(5, fill={"a": 7, "b": 8})
    assert (filled["a"].tolist(), filled["b"]) == ([7, 7], 8)


def test_only_an_episode_can_be_appended():
    with refused("can only append an Episode, not list"):
        Episode().concat_episode([])


# What code written for RLlib relies on


def test_rllibs_private_names_give_the_spaces_and_the_duration_also_after_a_state(clock):
    episode = counted(**SPACES)
    clock.seconds = 103
    step(episode)
    clock.seconds = 900
    for each in (episode, Episode.from_state(episode.get_state())):
        assert (each._observation_space, each._action_space) == tuple(SPACES.values())
        assert (each._start_time, each._last_step_time) == (0, 3)


def test_setting_rllibs_two_times_sets_the_duration():
    episode = Episode()
    episode._start_time, episode._last_step_time = 10, 12.5
    assert (episode.get_duration_s(), episode._last_step_time) == (2.5, 12.5)


def test_a_step_can_be_added_and_taken_back_through_the_columns(numpy):
    episode = counted(numpy=numpy)
    columns = [episode.observations, episode.infos, episode.actions, episode.rewards]
    columns.append(episode.extra_model_outputs["value"])
    for column, item in zip(columns, [105, {"t": 5}, 204, 304.0, 404], strict=True):
        column.append(item)
    episode.t += 1
    assert contents(episode) == contents(counted(5))
    for column in columns:
        column.pop()
    episode.t -= 1
    assert contents(episode) == contents(counted(4))


def test_an_output_can_be_read_from_a_column_that_takes_its_options_only_by_keyword():
    episode = Episode()
    episode.extra_model_outputs["weights"] = SimpleNamespace(
        get=lambda indices, **options: (indices, options)
    )
    assert episode.get_extra_model_outputs("weights", 2) == (
        2,
        {"neg_index_as_lookback": False, "fill": None},
    )


def test_a_slice_that_is_no_copy_shares_its_items_but_not_its_length(numpy):
    parent, scribbled = mutable(numpy), mutable(numpy)
    part = parent.slice(slice(None), copy=False)
    scribble(part)
    scribble(scribbled)
    part.rewards.pop()
    assert contents(parent) == contents(scribbled) | {"custom_data": {"notes": [1]}}


def test_tuples_and_spaces_come_back_from_msgpack(numpy):
    space = spaces.Tuple([spaces.Discrete(5), spaces.Discrete(7)])
    episode = of_observations([(1, 2), (3, 4), (0, 6)], observation_space=space)
    state = (episode.to_numpy() if numpy else episode).get_state()
    restored = Episode.from_state(through_msgpack(state))
    assert (list(restored.observations), restored.observation_space) == ([(1, 2), (3, 4), (0, 6)], space)
    assert (state["format_version"], restored.is_numpy) == (2, numpy)


def test_an_unpacked_state_is_taken_as_it_stands():
    episode = counted(**SPACES)
    episode.custom_data["__refppo__"] = (1, 2)
    state = episode.unpacked_state()
    assert state["actions"]["space"] is episode.action_space
    assert contents(Episode.from_state(state)) == contents(episode)


def test_a_state_of_a_later_version_is_refused():
    with refused("the state has the format version 3, not 2"):
        Episode.from_state(Episode().get_state() | {"format_version": 3})
