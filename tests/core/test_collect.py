import math
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from refppo import InputError, NotFiniteError
from refppo.core.timing import Stopwatch
from tests.core.helpers import near, outline, scripted, small_trainer
from tests.environments import BOTH, TERMINATED, TRUNCATED, Scripted, Showing
from tests.helpers import refuses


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
    assert [player.seed for player in trainer.collector.players] == [first[1], second[1]]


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


def test_environments_that_share_one_array_do_not_change_each_others_record():
    buffer, starts = np.zeros(2), iter([10, 20])

    class Shares(Scripted):
        def __init__(self):
            super().__init__()
            self.start = next(starts)

        def observe(self):
            buffer[:] = self.start + self.time
            return buffer

    chunks = small_trainer(Shares, rollout_steps=2).collect()
    assert [np.array(chunk.observations)[:, 0].tolist() for chunk in chunks] == [[10, 11, 12], [20, 21, 22]]


def test_chunks_come_in_the_order_that_they_ended_each_with_its_own_environments_steps():
    scripts = iter([([1, 2, 3], TERMINATED), ([10, 20], TRUNCATED)])
    chunks = small_trainer(lambda: Scripted(next(scripts)), rollout_steps=5).collect()
    assert [outline(chunk)[:2] for chunk in chunks] == [
        ([[0, 0], [0, 1], [0, 2]], [10, 20]),
        ([[0, 0], [0, 1], [0, 2], [0, 3]], [1, 2, 3]),
        ([[1, 0], [1, 1], [1, 2]], [10, 20]),
        ([[1, 0], [1, 1], [1, 2]], [1, 2]),
        ([[2, 0], [2, 1]], [10]),
    ]


def test_the_table_has_room_for_every_step_to_end_an_episode_and_for_no_more():
    trainer, _ = scripted(([1], TERMINATED), num_envs=2, rollout_steps=3)
    rollout = trainer.collector.collect(3, Stopwatch())
    assert sorted([*rollout.before, *rollout.after]) == list(range(len(rollout.observations)))


def test_flags_that_come_in_a_reused_array_are_kept_as_they_were():
    flag = np.zeros(1)

    class Flagged(Scripted):
        def step(self, action):
            observation, reward, flag[0], _, info = super().step(action)
            return observation, reward, flag, flag, info

    chunks = small_trainer(Flagged, num_envs=1, rollout_steps=4).collect()
    assert [(chunk.is_terminated, chunk.is_truncated) for chunk in chunks] == [(True, True), (False, False)]


@pytest.mark.parametrize("time", [0, 1, 3])
def test_a_bad_observation_is_reported_with_its_episode_and_step_even_if_it_is_the_last(time):
    observations = [[math.nan if t == time else 0] for t in range(4)]
    trainer = small_trainer(partial(Showing, spaces.Box(0, 1), *observations), num_envs=1, rollout_steps=3)
    with pytest.raises(NotFiniteError, match=rf"^episode env0-seed\d+, step {time}: the observation is NaN"):
        trainer.step()


@pytest.mark.parametrize(("rewards", "then"), [([1, None, 3, 4], [3, 4]), ([1, None], [1])])
def test_after_a_call_that_failed_the_next_goes_on_from_where_each_environment_is(rewards, then):
    trainer, _ = scripted((rewards, TERMINATED), rollout_steps=2)
    with pytest.raises(InputError):
        trainer.step()
    [chunk] = trainer.collector.collect(len(then), Stopwatch()).chunks
    assert len(chunk) == len(then)


def test_each_environment_has_its_own_mask_and_hidden_state():
    infos = iter([{}, {"action_mask": [0, 1]}])
    scripts = iter([([0] * 9, TERMINATED), ([0], TERMINATED)])
    trainer = small_trainer(lambda: Scripted(next(scripts), info=next(infos)), memory_size=1, rollout_steps=8)
    *short, long = trainer.collect()
    assert {(chunk.actions[0], chunk.extra_model_outputs["memory"][0].any()) for chunk in short} == {
        (1, False)
    }
    assert set(long.actions) == {0, 1}
    assert all(memory.any() for memory in long.extra_model_outputs["memory"][2:])
