import math
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

from refppo import Episode, InputError, NotFiniteError
from refppo.core.episodes import read_episodes, to_episodes
from refppo.episode.nested import same
from tests.core.helpers import chunk, scripted, small_policy, small_trainer, steps_of, weights
from tests.environments import Drift, Showing
from tests.helpers import refuses


def read(*chunks):
    return read_episodes(chunks, small_policy())


def test_chunks_are_laid_end_to_end_and_each_keeps_its_own_last_observation():
    masks = [{"action_mask": mask} for mask in ([0, 1], [1, 0], [1, 1])]
    first, second = chunk([1, 2], [10, 11, 12], [1, 0], infos=masks), chunk([3], [20, 21], [1])
    steps = steps_of(small_policy(), first, second)
    assert steps.observations[:, 0].tolist() == [10, 11, 20]
    assert steps.next_observations[:, 0].tolist() == [11, 12, 21]
    assert steps.legal.tolist() == [[[0, 1]], [[1, 0]], [[1, 1]]]
    assert (steps.actions.tolist(), steps.rewards.tolist()) == ([[1], [0], [1]], [1, 2, 3])


def test_lookback_is_not_learnt_from_and_numpy_storage_reads_the_same():
    later = chunk([1, 2, 3], [10, 11, 12, 13]).slice(slice(1, 3), len_lookback_buffer=1)
    for _ in ("as lists", "as arrays"):
        steps = steps_of(small_policy(), later)
        assert (steps.observations[:, 0].tolist(), steps.rewards.tolist()) == ([11, 12], [2, 3])
        later.to_numpy()


def test_nothing_to_learn_from_is_refused():
    with refuses("there are no steps to learn from; give an episode with at least one"):
        read(chunk([]))


def test_anything_but_episodes_is_refused():
    with refuses("cannot learn from a dict; give a list of refppo.Episode"):
        read({})


def test_a_chunk_whose_columns_disagree_is_refused():
    broken = chunk([1, 2])
    broken.rewards.data.append(3)
    with pytest.raises(ValueError, match="rewards"):
        read(broken)


@pytest.mark.parametrize(
    ("flaw", "what"),
    [
        ({"rewards": [0, math.inf]}, "reward"),
        ({"observations": [0, math.nan, 0]}, "observation"),
        ({"actions": [0, 7]}, r"action 7 does not fit Discrete\(2\);"),
        ({"infos": [{}, {"action_mask": [0, 0]}, {}]}, "action_mask"),
    ],
)
def test_a_flaw_is_reported_at_its_step_of_the_whole_episode(flaw, what):
    with pytest.raises((InputError, NotFiniteError), match=f"^episode a, step 6: the {what} "):
        read(chunk([0], id_="b"), chunk(**{"rewards": [0, 0]} | flaw, t_started=5))


def test_the_memory_is_read_from_the_chunk_unless_the_policy_has_none():
    remembered = chunk([0, 0], extra_model_outputs={"memory": [[1, 2], [3, 4]]})
    memory = read_episodes([remembered], small_policy(memory_size=1)).memory
    assert (memory.tolist(), memory.dtype) == ([[1, 2], [3, 4]], np.float32)
    assert read_episodes([remembered], small_policy()).memory.shape == (2, 0)


@pytest.mark.parametrize("outputs", [None, {"memory": [[1, 2, 3]]}])
def test_a_policy_with_memory_refuses_a_chunk_without_it(outputs):
    remedy = "give 2 numbers a step as the extra model output 'memory'"
    with refuses(f"episode a lacks the hidden states of this policy's LSTM; {remedy}"):
        read_episodes([chunk([0], extra_model_outputs=outputs)], small_policy(memory_size=1))


def test_kept_log_probabilities_must_be_one_finite_number_a_step():
    with refuses("episode a has action_logp of shape (1, 2); give one number a step"):
        read(chunk([0], extra_model_outputs={"action_logp": [[-1, -2]]}))
    for bad in math.nan, -math.inf:
        with refuses("episode a: a log-probability is NaN or infinite", NotFiniteError):
            read(chunk([0, 0], extra_model_outputs={"action_logp": [-1, bad]}))


def test_an_action_that_its_mask_forbids_is_refused():
    with refuses("episode a has an action that its action_mask forbids"):
        read(chunk([0, 0], infos=[{}, {"action_mask": [0, 1]}, {}]))


def test_empty_chunks_are_skipped_and_one_chunk_needs_no_list():
    full = chunk([1])
    assert read(chunk([]), full, Episode()).chunks == read_episodes(full, small_policy()).chunks
    assert [len(each) for each in read(full).chunks] == [1]


def test_log_probabilities_of_any_dtype_become_those_of_the_networks():
    assert read(chunk([0], extra_model_outputs={"action_logp": [-1]})).log_probs.dtype == np.float32


@pytest.mark.parametrize("memory_size", [0, 2])
def test_a_step_and_its_two_halves_give_the_same_reports_and_weights(memory_size):
    whole, halves = (small_trainer(Drift, minibatch_size=3, memory_size=memory_size) for _ in range(2))
    assert [whole.step()[:-1] for _ in range(3)] == [halves.update(halves.collect())[:-1] for _ in range(3)]
    assert weights(whole.policy).equal(weights(halves.policy))


def test_collected_observations_are_nested_and_typed_as_the_environment_gave_them():
    parts = spaces.Tuple([spaces.Discrete(3, start=1), spaces.Text(2)])
    space = spaces.Dict(image=spaces.Box(0, 9, (1, 2), np.uint8), rest=parts)
    given = [{"image": np.uint8([[n, 7]]), "rest": (n, "a" * n)} for n in (1, 2)]
    [episode] = small_trainer(partial(Showing, space, *given), num_envs=1, rollout_steps=1).collect()
    assert repr(list(episode.observations)) == repr(given)
    assert list(episode.infos) == [{}, {}]


def test_changing_a_collected_episode_changes_no_other_and_no_later_step():
    trainer, _ = scripted(info={"action_mask": [1, 0]}, rollout_steps=1)
    [first] = trainer.collect()
    first.infos[-1]["action_mask"].reverse()
    [second] = trainer.collect()
    assert list(second.actions) == [0]
    assert all(observation.base is None for observation in first.observations)  # it holds no table alive


def test_episodes_come_back_out_of_a_rollout_as_they_went_in():
    trainer, _ = scripted(info={"action_mask": [1, 1]}, memory_size=1, rollout_steps=5)
    given = trainer.collect()
    again = to_episodes(read_episodes(given, trainer.policy), trainer.policy)
    assert same([each.get_state() for each in again], [each.get_state() for each in given])
