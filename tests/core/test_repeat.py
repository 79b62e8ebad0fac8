from functools import partial

import pytest
from gymnasium import spaces

from refppo import InputError
from tests.core.helpers import outline, scripted, small_trainer
from tests.environments import TERMINATED, TRUNCATED, Scripted


@pytest.mark.parametrize("ending", [TERMINATED, TRUNCATED])
def test_a_repeated_action_sums_its_rewards_and_stops_at_the_end(ending):
    trainer, environment = scripted(([1, 2, 4, 8], ending), action_repeat=3, rollout_steps=2)
    [chunk] = trainer.collect()
    assert outline(chunk) == ([[0, 0], [0, 3], [0, 4]], [7, 8], ending)
    assert environment.actions == [chunk.actions[0]] * 3 + [chunk.actions[1]]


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


def test_an_environment_that_changes_its_action_gets_the_same_one_at_each_frame():
    seen = []

    class Scribbles(Scripted):
        def step(self, action):
            seen.append(action.item())
            action += 5
            return super().step(action)

    make = partial(Scribbles, action_space=spaces.Box(-1, 1))
    small_trainer(make, num_envs=1, action_repeat=3, rollout_steps=1).collect()
    assert seen == [seen[0]] * 3
