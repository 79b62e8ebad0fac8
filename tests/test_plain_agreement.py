"""plain.py beside two other derivations of PPO: the trainer, and the oracle."""

from copy import deepcopy
from dataclasses import asdict, replace
from itertools import count
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec

from refppo import Config, Episode, Trainer, oracle, plain
from tests.core.helpers import near, weights

# The settings under which Trainer is plain.py.
PLAIN = Config(
    total_steps=150_000,
    gamma=0.95,
    learning_rate=2e-3,
    normalize_observations=False,
    scale_rewards=False,
    seed=0,
)

SMALL = plain.Config(total_steps=400, num_envs=3, rollout_steps=29, epochs=3, minibatch_size=20)
SMALL = replace(SMALL, hidden_sizes=(7, 5), gamma=0.9, clip_range=0.003, value_coef=0.3, entropy_coef=0.05)


class Numbered(gymnasium.Wrapper):
    """Starts its episodes from the seeds `first`, `first` + 1 and so on, whichever seeds it is given."""

    def __init__(self, env, first):
        super().__init__(env)
        self.seeds = count(first)

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=next(self.seeds))


class Arm(gymnasium.Wrapper):
    """A pendulum with two motors of range ±1, the units in which the trainer acts. It breaks at speed."""

    def __init__(self):
        super().__init__(gymnasium.make("Pendulum-v1", max_episode_steps=11))
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action[:1] + action[1:] / 2)
        return observation, reward / 5, abs(observation[2]) > 4, truncated, info


def cart_pole():
    return gymnasium.make("CartPole-v1", max_episode_steps=18)


both_kinds_of_action = pytest.mark.parametrize("make", [cart_pole, Arm])


def trainer_like(agent, make, config):
    trainer = Trainer(make, Config(**PLAIN.model_dump() | asdict(config)))
    with torch.no_grad():
        for theirs, ours in zip(trainer.policy.parameters(), agent.parameters(), strict=True):
            theirs.copy_(ours)
    return trainer


def chunks_of(rollout):
    """The same steps as chunks of episodes, one environment after another."""
    chunks = []
    for n in range(rollout.rewards.shape[1]):
        for t, row in enumerate(zip(*(column[:, n].numpy() for column in rollout))):
            observation, action, log_prob, reward, terminated, truncated, next_observation = row
            if t == 0 or chunks[-1].is_done:
                chunks.append(Episode())
                chunks[-1].add_env_reset(observation)
            flags = {"terminated": terminated, "truncated": truncated}
            outputs = {"action_logp": log_prob}
            chunks[-1].add_env_step(next_observation, action, reward, **flags, extra_model_outputs=outputs)
    return chunks


def endings(chunks):
    return {"terminated" if c.is_terminated else "time limit" if c.is_truncated else "cut" for c in chunks}


def test_the_defaults_are_the_trainers_under_the_plain_config():
    assert asdict(plain.Config()).items() <= PLAIN.model_dump().items()


@both_kinds_of_action
def test_given_the_same_actions_both_collectors_record_the_same_rollouts(make):
    firsts = [0, 100, 200]
    torch.manual_seed(0)
    agent = plain.Agent(make(), SMALL.hidden_sizes)
    agent.actor[-1].weight.data *= 50  # so that log-probabilities depend on the observation
    unused = iter(firsts)
    trainer = trainer_like(agent, lambda: Numbered(make(), next(unused)), SMALL)
    envs = [Numbered(make(), first) for first in firsts]
    observations = [plain.from_env(env, env.reset()[0]) for env in envs]

    for _ in range(2):  # the second goes on from the cut
        expected = sorted(trainer.collect(), key=lambda chunk: chunk.id_.partition("-")[0])
        actions = torch.tensor(np.array([action for chunk in expected for action in chunk.actions]))
        by_step = iter(actions.unflatten(0, (len(envs), -1)).transpose(0, 1))
        agent.sample = lambda _, by_step=by_step: next(by_step)
        chunks = chunks_of(plain.collect(envs, observations, agent, SMALL.rollout_steps))

        assert endings(expected) == {"terminated", "time limit", "cut"}
        for ours, theirs in zip(chunks, expected, strict=True):
            assert (ours.is_terminated, ours.is_truncated) == (theirs.is_terminated, theirs.is_truncated)
            assert np.array_equal(ours.get_observations(), theirs.get_observations())
            assert np.array_equal(ours.get_actions(), theirs.get_actions())
            assert ours.get_rewards() == near(theirs.get_rewards())
            log_probs = [chunk.get_extra_model_outputs("action_logp") for chunk in (ours, theirs)]
            assert log_probs[0] == near(log_probs[1])


@both_kinds_of_action
def test_from_the_same_weights_rollouts_and_minibatches_the_trainer_reaches_the_same_weights(
    make, monkeypatch
):
    history, collect = [], plain.collect

    def recording(envs, observations, agent, steps):
        rollout = collect(envs, observations, agent, steps)
        history.append((deepcopy(agent), rollout, torch.get_rng_state()))
        return rollout

    monkeypatch.setattr(plain, "collect", recording)
    monkeypatch.setitem(gymnasium.registry, "Ours", EnvSpec("Ours", lambda: make()))
    agent = plain.train("Ours", SMALL)

    first = history[0][0]
    trainer = trainer_like(first, make, SMALL)
    # plain.py numbers its samples step by step, and the trainer chunk by chunk.
    rows = np.arange(SMALL.num_envs * SMALL.rollout_steps).reshape(SMALL.num_envs, -1).T.ravel()
    theirs = torch.Generator()
    trainer.generator = SimpleNamespace(permutation=lambda size: rows[torch.randperm(size, generator=theirs)])
    clip_fractions, seen = [], set()
    for _, rollout, random_state in history:
        theirs.set_state(random_state)
        seen |= endings(chunks_of(rollout))
        clip_fractions.append(trainer.update(chunks_of(rollout)).clip_fraction)

    assert (len(history), seen) == (5, {"terminated", "time limit", "cut"})
    assert max(clip_fractions) > 0.05
    assert (weights(agent) - weights(first)).abs().max() > 0.01
    assert weights(agent) == near(weights(trainer.policy), 1e-6)


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("returns", plain.discounted_returns),
        ("gae", plain.gae),
        ("log_prob", plain.categorical_log_probs),
        ("log_prob", plain.gaussian_log_probs),
        ("policy_loss", plain.clipped_loss),
        ("value_loss", plain.value_loss),
    ],
)
def test_the_oracle_finds_each_function_clean(kind, function):
    report = oracle.check_function(kind, function, framework="torch")
    expected = ["whole-episodes-only"] if kind == "returns" else []
    assert (report.ok, [finding.name for finding in report.findings]) == (True, expected), report


@pytest.mark.parametrize("actions", ["discrete", "continuous"])
def test_the_oracle_finds_the_rollouts_clean(actions):
    torch.manual_seed(0)
    script = oracle.Script(actions)
    envs = [script.make() for _ in range(3)]
    agent, config = plain.Agent(envs[0], (8,)), plain.Config(gamma=0.9, gae_lambda=0.7)
    agent.actor[-1].weight.data *= 100  # a fresh policy is too near uniform to show much
    observations = [plain.from_env(env, env.reset(seed=n)[0]) for n, env in enumerate(envs)]
    for _ in range(2):
        rollout = plain.collect(envs, observations, agent, 13)
        seen, taken, old_log_probs, advantages, returns = plain.make_batch(rollout, agent, config)
        names = "rewards", "terminated", "truncated", "next_observations"
        report = oracle.check_rollout(
            script,
            lambda episode: agent.critic(episode)[:, 0],
            framework="torch",
            observations=seen,
            actions=taken,
            old_log_probs=old_log_probs,
            log_probs=agent.evaluate(seen, taken)[0],
            advantages=advantages,
            returns=returns,
            gamma=config.gamma,
            gae_lambda=config.gae_lambda,
            **{name: getattr(rollout, name).flatten(end_dim=1) for name in names},
        )
        assert [finding.name for finding in report.findings] == ["standardized-advantages"], report
        assert {"advantages", "actions", "next_observations"} <= set(report.checked)


def update(case):
    """The oracle's case as episodes of one step, whose reward is therefore their return."""
    names = "epochs", "minibatch_size", "clip_range", "value_coef", "entropy_coef", "max_grad_norm"
    config = plain.Config(**{name: getattr(case, name) for name in names})
    agent = plain.Agent(case.environment, ())
    named = {name.replace(".0.", "_"): weight for name, weight in agent.named_parameters()}

    def load(arrays):
        for name, array in arrays.items():
            named[name].data = torch.tensor(array)

    ended = np.ones(case.batch_size, bool)
    columns = case.observations, case.actions, case.old_log_probs, case.returns, ended, ~ended
    rollout = plain.Rollout(*(torch.tensor(column)[None] for column in (*columns, case.observations)))
    load(case.old_weights)
    batch = plain.make_batch(rollout, agent, config)
    load(case.weights)
    plain.update(
        batch, agent, getattr(torch.optim, case.optimizer)(named.values(), case.learning_rate), config
    )
    return {"weights": named, "gradients": {name: weight.grad for name, weight in named.items()}}


@pytest.mark.parametrize("policy", ["categorical", "gaussian"])
def test_the_oracle_finds_the_update_clean(policy):
    torch.manual_seed(0)
    report = oracle.check_update(update, policy=policy)
    assert report.ok, report
    assert {finding.name for finding in report.findings} == {"sample-std", "one-sample-skipped"}
    assert {"policy_loss", "value_loss", "entropy", "adam", "minibatches"} <= set(report.checked)
