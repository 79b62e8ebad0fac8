import math
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from refppo import InputError, NotFiniteError
from tests.core.helpers import near, small_trainer
from tests.environments import BOTH, TERMINATED, TRUNCATED, Scripted
from tests.helpers import refuses


def scripted(*episodes, action_space=None, info=None, **settings):
    """A trainer, and its first environment."""
    environment = partial(Scripted, *episodes, action_space=action_space, info=info)
    trainer = small_trainer(environment, **{"num_envs": 1} | settings)
    return trainer, trainer.collector.players[0].environment


def outline(chunk):
    observations = [observation.tolist() for observation in chunk.observations]
    return observations, list(chunk.rewards), (chunk.is_terminated, chunk.is_truncated)


def test_each_way_of_ending_keeps_the_true_last_observation_and_adds_no_filler_step():
    script = ([1, 2], TRUNCATED), ([3], TERMINATED), ([4], BOTH), ([5, 6, 7], TERMINATED)
    trainer, _ = scripted(*script, rollout_steps=6)
    assert [outline(chunk) for chunk in trainer.collect()] == [
        ([[0, 0], [0, 1], [0, 2]], [1, 2], TRUNCATED),
        ([[1, 0], [1, 1]], [3], TERMINATED),
        ([[2, 0], [2, 1]], [4], BOTH),
        ([[3, 0], [3, 1], [3, 2]], [5, 6], (False, False)),
    ]


def test_a_cut_episode_goes_on_in_the_next_rollout():
    trainer, _ = scripted(([1, 2, 3], TERMINATED), rollout_steps=2)
    [first], [second, third] = trainer.collect(), trainer.collect()
    assert outline(second) == ([[0, 2], [0, 3]], [3], TERMINATED)
    assert (second.t_started, third.t_started) == (2, 0)
    assert first.id_ == second.id_ != third.id_


def test_an_episode_that_ends_with_the_rollout_leaves_no_empty_chunk():
    trainer, _ = scripted(([1, 2], TERMINATED), rollout_steps=2)
    assert [len(chunk) for chunk in trainer.collect()] == [2]


def test_every_episode_of_every_environment_has_a_seed_of_its_own_and_is_named_by_it():
    trainer, _ = scripted(([1], TERMINATED), num_envs=2, rollout_steps=1)
    names = [chunk.id_ for chunk in trainer.collect()]
    first, second = (player.environment.seeds for player in trainer.collector.players)
    assert len({*first, *second}) == 4
    assert names == [f"env0-seed{first[0]}", f"env1-seed{second[0]}"]


def test_the_sample_and_its_probability_are_stored_while_the_environment_gets_it_clipped():
    trainer, environment = scripted(([0] * 9, TERMINATED), action_space=spaces.Box(-2, 2), rollout_steps=8)
    trainer.policy.actor[-1].weight.data.zero_()  # so the distribution is N(0, 2 squared)
    [chunk] = trainer.collect()
    samples = np.array(chunk.get_actions())
    assert abs(samples).max() > 2
    assert np.array_equal(environment.actions, samples.clip(-2, 2))
    expected = torch.distributions.Normal(0, 2).log_prob(torch.tensor(samples[:, 0]))
    assert chunk.get_extra_model_outputs("action_logp") == near(expected)


def test_only_legal_actions_are_taken_and_the_mask_is_all_that_is_kept_of_the_info():
    info = {"action_mask": [0, 1, 0], "picture": object()}
    trainer, environment = scripted(action_space=spaces.Discrete(3, start=5), info=info, rollout_steps=6)
    chunks = trainer.collect()
    assert environment.actions == [6] * 6
    assert list(chunks[0].infos) == [{"action_mask": [0, 1, 0]}] * 4


class Reuses(Scripted):
    """Writes each observation and mask over the one before."""

    def __init__(self):
        super().__init__(info={"action_mask": np.zeros(2)})
        self.buffer = np.zeros(2, np.float32)

    def observe(self):
        self.buffer[:] = super().observe()
        self.info["action_mask"][:] = [self.time % 2 == 0, self.time % 2]
        return self.buffer


def test_an_environment_that_reuses_its_arrays_does_not_change_the_record():
    [chunk] = small_trainer(Reuses, num_envs=1, rollout_steps=3).collect()
    assert outline(chunk)[0] == [[0, 0], [0, 1], [0, 2], [0, 3]]
    assert [info["action_mask"].tolist() for info in chunk.infos] == [[1, 0], [0, 1], [1, 0], [0, 1]]


@pytest.mark.parametrize("ending", [TERMINATED, TRUNCATED])
def test_a_repeated_action_sums_its_rewards_and_stops_at_the_end(ending):
    trainer, environment = scripted(([1, 2, 4, 8], ending), action_repeat=3, rollout_steps=2)
    [chunk] = trainer.collect()
    assert outline(chunk) == ([[0, 0], [0, 3], [0, 4]], [7, 8], ending)
    assert environment.actions == [chunk.actions[0]] * 3 + [chunk.actions[1]]


def test_each_step_keeps_the_memory_from_before_it_which_is_blank_only_at_an_episodes_start():
    trainer, _ = scripted(([0, 0, 0], TERMINATED), memory_size=2, rollout_steps=2)
    chunks = trainer.collect() + trainer.collect()
    memories = [memory for chunk in chunks for memory in chunk.extra_model_outputs["memory"]]
    _, (hidden, cell) = trainer.policy.memory.lstm(torch.tensor([[0.0, 0.0], [0.0, 1.0]]))
    assert [memory.any() for memory in memories] == [False, True, True, False]
    assert memories[2] == near(torch.cat([hidden[0], cell[0]]).tolist())


def test_a_reward_that_is_not_finite_is_reported_with_its_episode_and_step():
    trainer, environment = scripted(([1, 2, math.nan], TERMINATED))
    place = f"episode env0-seed{environment.seeds[0]}, step 2"
    with refuses(f"{place}: the reward is NaN or infinite", NotFiniteError):
        trainer.collect()


def test_a_bad_mask_is_reported_with_its_episode_and_step():
    trainer, environment = scripted(info={"action_mask": [0, 0]})
    with pytest.raises(
        InputError, match=f"^episode env0-seed{environment.seeds[0]}, step 0: the action_mask"
    ):
        trainer.collect()


def test_an_endless_episode_remembers_only_its_last_hundred_thousand_steps():
    history = scripted()[0].collector.players[0].history
    history.extend(range(100_001))
    assert (len(history), history[0]) == (100_000, 1)


def test_the_history_is_the_present_episodes_actions_and_rewards():
    trainer, environment = scripted(([1], TERMINATED), ([2, 3, 4], TERMINATED), rollout_steps=3)
    trainer.collect()
    [player] = trainer.collector.players
    assert player.seed == environment.seeds[1]
    assert [(row.item(), reward) for row, reward in player.history] == [
        (environment.actions[1], 2),
        (environment.actions[2], 3),
    ]


class Alternating(Scripted):
    """The second part of the action must be 0 at first, and 1 from the second frame on."""

    def observe(self):
        self.info = {"action_mask": [[1, 1, 1], [self.time < 2, self.time >= 2]]}
        return super().observe()


def test_a_repeat_ends_when_its_action_is_no_longer_legal():
    make = partial(Alternating, ([1] * 9, TERMINATED), action_space=spaces.MultiDiscrete([3, 2]))
    trainer = small_trainer(make, num_envs=1, action_repeat=3, rollout_steps=2)
    assert list(trainer.collect()[0].rewards) == [2, 3]
    assert [action[1] for action in trainer.collector.players[0].environment.actions] == [0, 0, 1, 1, 1]


def test_a_repeat_may_end_after_its_first_frame():
    make = partial(Alternating, ([1] * 9, TERMINATED), action_space=spaces.MultiDiscrete([3, 2]))
    trainer = small_trainer(make, num_envs=1, action_repeat=2, rollout_steps=1)
    trainer.collector.players[0].environment.time = 1
    assert list(trainer.collect()[0].rewards) == [1]


def test_a_box_action_is_repeated_in_full():
    trainer, _ = scripted(action_space=spaces.Box(-1, 1), action_repeat=2, rollout_steps=1)
    assert list(trainer.collect()[0].rewards) == [1 + 2]


def test_a_mask_that_goes_bad_in_a_repeat_is_reported_with_its_step():
    trainer, environment = scripted(action_repeat=2)
    environment.info = {"action_mask": [0, 0]}
    with pytest.raises(InputError, match=r"^episode env0-seed\d+, step 0: the action_mask leaves no"):
        trainer.collect()


@pytest.mark.parametrize("result", [np.zeros(2), (np.zeros(2), None), (np.zeros(2), 0, {})])
def test_a_reset_in_the_manner_of_the_old_gym_is_refused(result):
    with refuses("the environment's reset must return (observation, info), with a dict as the info"):
        small_trainer(type("Old", (Scripted,), {"reset": lambda self, seed: result}))


def test_a_step_in_the_manner_of_the_old_gym_is_refused():
    trainer, environment = scripted()
    environment.step = lambda action: (np.zeros(2), 1.0, False, {})
    form = "(observation, reward, terminated, truncated, info)"
    with refuses(f"the environment's step must return {form}, with a dict as the info"):
        trainer.collect()
