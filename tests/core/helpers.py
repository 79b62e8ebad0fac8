"""Small trainers, chunks and policies whose numbers can be worked out on paper."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from refppo import Config, Episode, Trainer
from refppo.core.episodes import read_episodes
from refppo.core.policy import Policy
from refppo.core.rollout import Steps
from refppo.core.seeding import seeded_globals
from tests.environments import Drift, Scripted

SMALL = {"num_envs": 2, "rollout_steps": 4, "epochs": 1, "hidden_sizes": (3,), "seed": 0}
UNSCALED = {"standardize_advantages": False, "normalize_observations": False, "scale_rewards": False}


def small_trainer(env=Drift, *, signals=(), encoder=None, **settings):
    return Trainer(env, Config(**SMALL | settings), signals=signals, encoder=encoder)


def small_policy(observation_space=None, action_space=None, *arguments, **settings):
    with seeded_globals(0):
        both = observation_space or spaces.Box(-9, 9, (2,)), action_space or spaces.Discrete(2)
        return Policy(*both, Config(**SMALL | settings), *arguments)


def chunk(rewards, observations=None, actions=None, id_="a", **more):
    """Observations are given by their first feature; the second is 0."""
    firsts = range(len(rewards) + 1) if observations is None else observations
    return Episode(
        id_,
        observations=[np.array([first, 0], np.float32) for first in firsts],
        actions=[0] * len(rewards) if actions is None else actions,
        rewards=list(rewards),
        len_lookback_buffer=0,
        **more,
    )


def set_layer(layer, weight, bias=0.0):
    with torch.no_grad():
        layer.weight.copy_(torch.tensor(weight))
        layer.bias.copy_(torch.tensor(bias))


def zeroed(trainer):
    """With every weight at 0, the legal actions are equally likely and every value is 0."""
    for parameter in trainer.policy.parameters():
        torch.nn.init.zeros_(parameter)
    return trainer


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


def near(expected, tolerance=1e-6):
    # A flat list stays one: pytest cannot show how a list differs from an array.
    array = np.asarray(expected)
    return pytest.approx(
        expected if isinstance(expected, list) and array.ndim == 1 else array, abs=tolerance, rel=0
    )


def steps_of(policy, *chunks):
    """As a signal sees them."""
    rollout = read_episodes(chunks, policy)
    return Steps(rollout, np.arange(len(rollout.rewards)))


def scripted(*episodes, action_space=None, info=None, **settings):
    """A trainer, and its first environment."""
    environment = partial(Scripted, *episodes, action_space=action_space, info=info)
    trainer = small_trainer(environment, **{"num_envs": 1} | settings)
    return trainer, trainer.collector.players[0].environment


def outline(chunk):
    observations = [observation.tolist() for observation in chunk.observations]
    return observations, list(chunk.rewards), (chunk.is_terminated, chunk.is_truncated)
