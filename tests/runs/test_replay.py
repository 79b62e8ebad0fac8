from itertools import pairwise
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from torch import nn

from refppo import InputError
from refppo.core.rollout import Chunk
from refppo.names import import_named
from refppo.runs.building import make_trainer
from refppo.runs.replay import Log, ReplayableTrainer
from tests.core.helpers import small_trainer
from tests.environments import TERMINATED, Careless, Drift, Scripted, Showing
from tests.runs.helpers import resume, settings, train


def test_a_log_gives_all_its_rows_and_what_it_gave_earlier_stays_as_it_was():
    log, seen, numbers = Log(), [], np.arange(40).reshape(20, 2)
    edges = [0, 1, 2, 3, 4, 6, 7, 20]
    for start, stop in pairwise(edges):
        log.extend(numbers[start:stop])
        seen.append(log.rows)
    assert [rows.tolist() for rows in seen] == [numbers[:stop].tolist() for stop in edges[1:]]
    assert log.rows.dtype == numbers.dtype


def test_a_log_moves_its_rows_only_when_they_have_doubled():
    log, moves = Log(), []
    for length in range(1, 40):
        before = log.rows
        log.extend(np.zeros(1))
        if not np.shares_memory(before, log.rows):
            moves.append(length)
    assert moves == [1, 3, 7, 15, 31]


def two_episodes():
    return Scripted(([1], TERMINATED), ([2, 3, 4, 5], TERMINATED))


def described(trainer):
    return [trainer.describe(player) for player in trainer.collector.players]


def replays(trainer, descriptions):
    return all(trainer.replay(*pair) for pair in zip(trainer.collector.players, descriptions))


def test_only_the_unfinished_episode_is_kept_with_its_seed_actions_and_rewards():
    trainer = make_trainer(settings(env=f"{__name__}:two_episodes", num_envs=1, rollout_steps=2))
    trainer.step()
    trainer.step()
    [saved], environment = described(trainer), trainer.collector.players[0].environment
    assert (saved["seed"], saved["rewards"].tolist()) == (environment.seeds[1], [2, 3, 4])
    assert saved["actions"].ravel().tolist() == environment.actions[1:]
    trainer.step()
    assert trainer.logs == {}


@pytest.mark.parametrize(("length", "is_kept"), [(100_000, True), (100_001, False)])
def test_an_episode_of_over_a_hundred_thousand_steps_is_forgotten_and_not_replayed(length, is_kept):
    chosen = settings(env_kwargs={"length": 10**9}, num_envs=1, rollout_steps=1)
    trainer = make_trainer(chosen)
    [player] = trainer.collector.players
    player.chunk = Chunk(player.chunk.id_, length - 1, length - 1)
    trainer.step()
    assert bool(trainer.logs) == is_kept
    [saved] = described(trainer)  # whose first steps were never noted
    assert saved["seed"] is None
    restored = make_trainer(chosen)
    saved["observation"] = restored.collector.players[0].observation
    assert restored.replay(*restored.collector.players, saved) is False


def test_a_replayed_episode_can_be_replayed_again():
    chosen = settings(env_kwargs={"length": 99})
    first, second, third = (make_trainer(chosen) for _ in range(3))
    first.step()
    assert replays(second, described(first))
    second.go_on(described(first))
    second.step()
    assert replays(third, described(second))
    assert [player.chunk.t for player in third.collector.players] == [8, 8]


def large(number):
    return Showing(spaces.Box(0, 2e9, dtype=np.float64), [number])


def test_an_observation_is_compared_as_precisely_as_it_was_stored():
    def trainer(number):
        return make_trainer(settings(env=f"{__name__}:large", env_kwargs={"number": number}, num_envs=1))

    [saved] = described(trainer(1e9))
    assert not replays(trainer(1e9 + 1), [saved])
    assert not replays(trainer(1.5), described(trainer(1)))
    assert replays(trainer(1e9 + 1), [saved | {"observation": np.float32([1e9])}])


def test_a_stored_run_resumes_with_an_encoder_that_a_new_one_is_refused(project):
    project("ours.py", "def encoder(space): ...")
    ours = import_named("ours")

    def with_mean(mean):
        def encoder(space):
            layer = nn.BatchNorm1d(2)
            layer.running_mean += mean
            return layer

        return encoder

    folder = Path("run")
    ours.encoder = with_mean(1)
    train(folder, 1, encoder="ours:encoder")
    ours.encoder = with_mean(0)
    assert resume(folder).trainer.policy.encoder.running_mean.tolist() == [1, 1]
    for start in (
        lambda: train(Path("new"), encoder="ours:encoder"),
        lambda: make_trainer(settings(encoder="ours:encoder")),
    ):
        with pytest.raises(InputError, match="no statistics"):
            start()


def test_a_stored_run_resumes_with_a_normalizing_wrapper_that_a_new_one_is_refused(project, monkeypatch):
    project("ours.py", "from tests.runs.test_replay import normalized")
    with monkeypatch.context() as earlier:
        earlier.setattr("refppo.runs.replay.check_normalizers", lambda environment: None)
        train(Path("run"), 1, env="ours:normalized")
    assert resume(Path("run")).trainer.steps == 24
    with pytest.raises(InputError, match=r"^the wrapper NormalizeObservation learns from the observations"):
        train(Path("new"), env="ours:normalized", num_envs=1)


def normalized():
    return gymnasium.wrappers.NormalizeObservation(Drift())


@pytest.mark.parametrize(("num_envs", "closed"), [(1, [False, True]), (2, [False, False])])
def test_only_a_lone_environment_gets_a_second_to_compare_with_which_is_closed(num_envs, closed):
    made = []

    def make():
        made.append(Scripted())
        return made[-1]

    ReplayableTrainer(make, settings(num_envs=num_envs), is_resumed=False)
    assert [each.closed for each in made] == closed


def test_even_the_environment_to_compare_with_draws_by_the_seed():
    made = []

    def make():
        made.append(Careless())
        return made[-1]

    for _ in range(2):
        ReplayableTrainer(make, settings(num_envs=1), is_resumed=False)
    assert made[1].offset == made[3].offset


def test_a_game_that_is_given_up_is_reset_with_a_seed():
    def make():
        return gymnasium.wrappers.RecordEpisodeStatistics(Scripted())

    trainer = ReplayableTrainer(make, settings(num_envs=1), is_resumed=False)
    trainer.start_afresh()
    assert None not in trainer.collector.players[0].environment.unwrapped.seeds


def test_a_first_episode_that_raises_an_error_is_not_followed():
    original, other = (
        make_trainer(settings(env=f"{__name__}:Fixed", env_kwargs={"fails_in": each}))
        for each in (None, "step")
    )
    original.step()
    assert not other.follow(other.collector.players[0], described(original)[0])


def test_an_environment_that_draws_from_global_generators_gets_what_a_plain_trainer_gives_it():
    ours = make_trainer(settings(env="tests.environments:Careless", num_envs=1))
    assert ours.step()[:-1] == small_trainer(Careless, num_envs=1, total_steps=24).step()[:-1]


def test_a_replay_never_gives_an_action_that_a_mask_forbids():
    def trainer(mask):
        chosen = settings(num_envs=1, rollout_steps=2)
        return ReplayableTrainer(lambda: Scripted(info={"action_mask": mask}), chosen, is_resumed=False)

    original, other = trainer([0, 1]), trainer([1, 0])
    original.step()
    assert not replays(other, described(original))
    assert other.collector.players[0].environment.actions == []


class Fixed(Drift):
    """Shows the same observation throughout, and pays the same."""

    def __init__(self, length=5, reward=1, fails_in=None):
        super().__init__(length)
        self.reward, self.fails_in = reward, fails_in

    def reset(self, *, seed=None, options=None):
        assert self.fails_in != "reset" or not hasattr(self, "time")
        super().reset(seed=seed)
        return np.zeros(2), {}

    def step(self, action):
        assert self.fails_in != "step"
        return np.zeros(2), self.reward, *super().step(action)[2:]


@pytest.mark.parametrize(
    "change", [{}, {"length": 4}, {"reward": 2}, {"fails_in": "reset"}, {"fails_in": "step"}], ids=str
)
def test_a_replay_fails_at_an_early_end_another_reward_or_an_error(change):
    original, other = (
        make_trainer(settings(env=f"{__name__}:Fixed", env_kwargs=each)) for each in ({}, change)
    )
    original.step()
    assert replays(other, described(original)) == (not change)


def test_a_description_keeps_the_hidden_state_though_the_episode_ends():
    trainer = make_trainer(settings(memory_size=1, num_envs=1))
    trainer.step()
    [saved] = described(trainer)
    trainer.collector.begin_episode(*trainer.collector.players)
    assert saved["memory"].any()


def test_a_first_observation_that_does_not_fit_is_refused_with_its_place_and_not_stored():
    trainer = make_trainer(settings(env=f"{__name__}:large", env_kwargs={"number": "one"}))
    with pytest.raises(InputError, match=r"^episode env0-seed\d+, step 0: the observation"):
        described(trainer)
