from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from torch import nn

from refppo import InputError
from refppo.core.rollout import Chunk
from refppo.names import import_named
from refppo.runs.building import make_trainer
from refppo.runs.replay import Log
from tests.environments import TERMINATED, Scripted, Showing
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
    assert restored.replay([saved]) is False


def test_a_replayed_episode_can_be_replayed_again():
    chosen = settings(env_kwargs={"length": 99})
    first, second, third = (make_trainer(chosen) for _ in range(3))
    first.step()
    assert second.replay(described(first))
    second.step()
    assert third.replay(described(second))
    assert [player.chunk.t for player in third.collector.players] == [8, 8]


def large(number):
    return Showing(spaces.Box(0, 2e9, dtype=np.float64), [number])


def test_an_observation_is_compared_as_precisely_as_it_was_stored():
    def trainer(number):
        return make_trainer(settings(env=f"{__name__}:large", env_kwargs={"number": number}, num_envs=1))

    [saved] = described(trainer(1e9))
    assert not trainer(1e9 + 1).replay([saved])
    assert not trainer(1.5).replay(described(trainer(1)))
    assert trainer(1e9 + 1).replay([saved | {"observation": np.float32([1e9])}])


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
