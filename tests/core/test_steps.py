import math

import numpy as np
import pytest

from refppo import Episode, InputError, NotFiniteError
from refppo.core.steps import chunks_with_steps, read_steps
from tests.core.helpers import chunk, small_policy
from tests.helpers import refuses


def test_chunks_are_laid_end_to_end_and_each_keeps_its_own_last_observation():
    masks = [{"action_mask": mask} for mask in ([0, 1], [1, 0], [1, 1])]
    first, second = chunk([1, 2], [10, 11, 12], [1, 0], infos=masks), chunk([3], [20, 21], [1])
    steps = read_steps([first, second], small_policy())
    assert steps.observations[:, 0].tolist() == [10, 11, 20]
    assert steps.next_observations[:, 0].tolist() == [11, 12, 21]
    assert steps.legal.tolist() == [[[0, 1]], [[1, 0]], [[1, 1]]]
    assert (steps.actions.tolist(), steps.rewards.tolist()) == ([[1], [0], [1]], [1, 2, 3])


def test_lookback_is_not_learnt_from_and_numpy_storage_reads_the_same():
    later = chunk([1, 2, 3], [10, 11, 12, 13]).slice(slice(1, 3), len_lookback_buffer=1)
    for _ in ("as lists", "as arrays"):
        steps = read_steps([later], small_policy())
        assert (steps.observations[:, 0].tolist(), steps.rewards.tolist()) == ([11, 12], [2, 3])
        later.to_numpy()


def test_empty_chunks_are_skipped_and_one_chunk_needs_no_list():
    full = chunk([1])
    assert chunks_with_steps([chunk([]), full, Episode()]) == chunks_with_steps(full) == [full]


def test_nothing_to_learn_from_is_refused():
    with refuses("there are no steps to learn from; give an episode with at least one"):
        chunks_with_steps([chunk([])])


def test_anything_but_episodes_is_refused():
    with refuses("cannot learn from a dict; give a list of refppo.Episode"):
        chunks_with_steps([{}])


def test_a_chunk_whose_columns_disagree_is_refused():
    broken = chunk([1, 2])
    broken.rewards.data.append(3)
    with pytest.raises(ValueError, match="rewards"):
        chunks_with_steps([broken])


@pytest.mark.parametrize(
    ("flaw", "what"),
    [
        ({"rewards": [0, math.inf]}, "reward"),
        ({"observations": [0, math.nan, 0]}, "observation"),
        ({"actions": [0, 7]}, "action 7"),
        ({"infos": [{}, {"action_mask": [0, 0]}, {}]}, "action_mask"),
    ],
)
def test_a_flaw_is_reported_at_its_step_of_the_whole_episode(flaw, what):
    with pytest.raises((InputError, NotFiniteError), match=f"^episode a, step 6: the {what} "):
        read_steps([chunk(**{"rewards": [0, 0]} | flaw, t_started=5)], small_policy())


def test_the_memory_is_read_from_the_chunk_unless_the_policy_has_none():
    remembered = chunk([0, 0], extra_model_outputs={"memory": [[1, 2], [3, 4]]})
    memory = read_steps([remembered], small_policy(memory_size=1)).memory.numpy()
    assert (memory.tolist(), memory.dtype) == ([[1, 2], [3, 4]], np.float32)
    assert read_steps([remembered], small_policy()).memory.shape == (2, 0)


@pytest.mark.parametrize("outputs", [None, {"memory": [[1, 2, 3]]}])
def test_a_policy_with_memory_refuses_a_chunk_without_it(outputs):
    remedy = "give 2 numbers a step as the extra model output 'memory'"
    with refuses(f"episode a lacks the memory that this policy would have had; {remedy}"):
        read_steps([chunk([0], extra_model_outputs=outputs)], small_policy(memory_size=1))
