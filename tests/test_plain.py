import math
import shutil
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from torch import tensor

from refppo import plain
from tests.core.helpers import near, set_layer, weights
from tests.environments import BOTH, TERMINATED, TRUNCATED, Drift, Scripted

TINY = {"num_envs": 2, "rollout_steps": 3, "epochs": 1, "hidden_sizes": (3,)}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    yield
    torch.set_num_threads(1)


@pytest.fixture
def register(monkeypatch):
    """Gives the id "Ours" to a maker of environments, and returns a list of all that it makes."""

    def register(make):
        made = []

        def entry_point():
            made.append(make())
            return made[-1]

        monkeypatch.setitem(
            gymnasium.registry, "Ours", EnvSpec("Ours", entry_point, disable_env_checker=True)
        )
        return made

    return register


def collect(envs, steps, agent=None):
    observations = [plain.from_env(env, env.reset()[0]) for env in envs]
    return plain.collect(envs, observations, agent or plain.Agent(envs[0], ()), steps)


# Networks


@pytest.mark.parametrize(("name", "outputs", "last_gain"), [("actor", 3, 0.01), ("critic", 1, 1)])
def test_layers_start_orthogonal_with_no_bias_and_a_gain_of_root_two_before_each_tanh(
    name, outputs, last_gain
):
    first, tanh, second, _, last = getattr(plain.Agent(Drift(), (5, 4)), name)
    assert tanh(tensor(1.0)).item() == near(math.tanh(1))
    assert torch.linalg.svdvals(first.weight).tolist() == near([math.sqrt(2)] * 2, 1e-5)
    assert torch.linalg.svdvals(second.weight).tolist() == near([math.sqrt(2)] * 4, 1e-5)
    assert torch.linalg.svdvals(last.weight).tolist() == near([last_gain] * outputs)
    assert not any(layer.bias.any() for layer in (first, second, last))


def test_discrete_actions_are_drawn_as_often_as_their_probabilities():
    agent = plain.Agent(Drift(), ())
    set_layer(agent.actor[0], 0.0, np.log([1, 3, 6]))
    actions = agent.sample(torch.zeros(10_000, 2))
    assert actions.shape == (10_000,)
    assert (actions.bincount() / 10_000).tolist() == near([0.1, 0.3, 0.6], 0.015)


def test_box_actions_are_independent_normals_whose_deviation_starts_at_one():
    agent = plain.Agent(Scripted(action_space=spaces.Box(-1, 1, (2,))), ())
    set_layer(agent.actor[0], 0.0, [5.0, -2.0])
    agent.log_std.data += tensor([1, 0.5]).log()
    actions = agent.sample(torch.zeros(10_000, 2)).detach()
    assert actions.mean(dim=0).tolist() == near([5, -2], 0.03)
    assert actions.T.cov().numpy() == near([[1, 0], [0, 0.25]], 0.04)


def test_log_probabilities_and_entropies_are_those_of_torchs_distributions():
    observations, log_std = torch.randn(5, 2) * 100, tensor([0.3, -1, 0])
    discrete, box = plain.Agent(Drift(), ()), plain.Agent(Scripted(action_space=spaces.Box(-1, 1, (3,))), ())
    box.log_std.data = log_std
    normal = torch.distributions.MultivariateNormal(box.actor(observations), (2 * log_std).exp().diag())
    categorical = torch.distributions.Categorical(logits=discrete.actor(observations))
    for agent, distribution in (discrete, categorical), (box, normal):
        actions = distribution.sample()
        log_probs, entropy = agent.evaluate(observations, actions)
        assert log_probs.tolist() == near(distribution.log_prob(actions).tolist(), 1e-5)
        assert entropy.item() == near(distribution.entropy().mean().item(), 1e-5)


# Collecting


@pytest.mark.parametrize("ending", [TERMINATED, TRUNCATED, BOTH])
def test_an_episodes_last_observation_is_kept_and_the_next_row_begins_a_new_episode(ending):
    rollout = collect([Scripted(([1, 2], ending)), Scripted(([4, 5, 6, 7], ending))], 3)
    assert rollout.observations.tolist() == [[[0, 0], [0, 0]], [[0, 1], [0, 1]], [[1, 0], [0, 2]]]
    assert rollout.next_observations.tolist() == [[[0, 1], [0, 1]], [[0, 2], [0, 2]], [[1, 1], [0, 3]]]
    assert rollout.rewards.tolist() == [[1, 4], [2, 5], [1, 6]]
    assert rollout.terminated.tolist() == [[False, False], [ending[0], False], [False, False]]
    assert rollout.truncated.tolist() == [[False, False], [ending[1], False], [False, False]]
    assert not any(column.requires_grad for column in rollout)


def test_flags_that_are_numbers_become_booleans_and_a_reward_in_an_array_one_float32():
    rollout = collect([Scripted(([np.array([2.0])], (1, 0)))], 1)
    assert rollout.rewards.tolist() == [[2]]
    dtypes = rollout.rewards.dtype, rollout.terminated.dtype, rollout.truncated.dtype
    assert dtypes == (torch.float32, torch.bool, torch.bool)


def test_a_box_action_is_stored_as_sampled_and_sent_clipped_in_its_own_shape():
    env = Scripted(action_space=spaces.Box(-1, 2, (2, 1)))
    agent = plain.Agent(env, ())
    set_layer(agent.actor[0], 0.0, [-50.0, 50.0])
    assert collect([env], 1, agent).actions.flatten().tolist() == near([-50, 50], 5)
    assert env.actions[0].tolist() == [[-1], [2]]


@pytest.mark.parametrize(
    ("low", "high", "sent"),
    [(10, 20, 17.5), (0, 2.0**66, 0.75 * 2**66), (0, 1e20, 0.5), (-np.inf, 3, 0.5)],
)
def test_minus_one_and_one_stand_for_the_bounds_of_a_box_unless_one_is_huge(low, high, sent):
    assert plain.to_env(spaces.Box(low, high, (2,), float), np.float32([0.5, 0.5])).tolist() == [sent, sent]


def test_a_box_with_one_unbounded_dimension_gets_the_sample_as_it_is():
    space = spaces.Box(np.float32([0, 0]), np.float32([4, np.inf]))
    assert plain.to_env(space, np.float32([0.5, 2])).tolist() == [0.5, 2]


def test_a_box_action_is_sent_in_the_spaces_dtype():
    assert plain.to_env(spaces.Box(-1, 1, (1,), np.float16), np.float32([0.5])).dtype == np.float16


def test_a_discrete_action_is_stored_as_an_index_and_sent_from_the_spaces_start():
    env = Scripted(action_space=spaces.Discrete(3, start=5))
    agent = plain.Agent(env, ())
    set_layer(agent.actor[0], 0.0, [0.0, 0.0, 50.0])
    assert collect([env], 1, agent).actions.tolist() == [[2]]
    assert env.actions == [7]
    assert type(env.actions[0]) is int


def test_any_observation_of_a_fixed_size_becomes_a_row_of_float32():
    env = Scripted()
    env.observation_space = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 9, (2, 1), np.float64)])
    row = plain.from_env(env, (1, np.array([[4.0], [5.0]])))
    assert (row.tolist(), row.dtype) == ([0, 1, 0, 4, 5], np.float32)


# Advantages


def test_a_return_stops_at_the_end_of_its_episode():
    rewards, dones = tensor([[1.0, 1], [2, 2], [4, 4]]), tensor([[0, 0], [0, 1], [0, 0]]).bool()
    assert plain.discounted_returns(rewards, dones, 0.5).tolist() == [[1 + 2 / 2 + 4 / 4, 2], [4, 2], [4, 4]]


def batch_of(env, steps):
    """With V = 10 times the step's number, gamma 1/2 and lambda 1/4."""
    agent = plain.Agent(env, ())
    set_layer(agent.critic[0], [[0.0, 10.0]])
    return plain.make_batch(collect([env], steps, agent), agent, plain.Config(gamma=0.5, gae_lambda=0.25))


@pytest.mark.parametrize(
    ("episode", "last_return"),
    [
        (([1, 2], TERMINATED), 2),
        (([1, 2], BOTH), 2),
        (([1, 2], TRUNCATED), 2 + 20 / 2),
        (([1, 2, 3], TERMINATED), 2 + 20 / 2),
    ],
    ids=["termination", "both", "time limit", "cut"],
)
def test_only_a_termination_makes_the_future_worthless(episode, last_return):
    batch = batch_of(Scripted(episode), 2)
    assert batch[-1].tolist() == [1 + (0.75 * 10 + 0.25 * last_return) / 2, last_return]
    assert not any(column.requires_grad for column in batch)


@pytest.mark.parametrize(
    ("rewards", "advantages"),
    [
        ([1, 3, 5], [-1, 0, 1]),
        ([1, 3], [-math.sqrt(0.5), math.sqrt(0.5)]),
        ([-1e-8, 0, 1e-8], [-0.5, 0, 0.5]),  # as small as the term that guards the division
        ([7], [7]),  # one sample has no standard deviation
    ],
)
def test_advantages_are_standardised_over_the_rollout(rewards, advantages):
    env = Scripted(*[([reward], TERMINATED) for reward in rewards])
    assert batch_of(env, len(rewards))[3].tolist() == near(advantages)


# Learning


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "gradient"),
    [(2, 3, 1.25 * 3, 0), (2, -3, 2 * -3, 6), (0.5, 3, 0.5 * 3, -1.5), (0.5, -3, 0.75 * -3, 0)],
)
def test_the_clip_caps_a_gain_and_never_a_loss(ratio, advantage, objective, gradient):
    shift = torch.zeros((), requires_grad=True)
    old_log_probs = tensor([-1.0, -2.0])
    loss = plain.clipped_loss(old_log_probs + math.log(ratio) + shift, old_log_probs, tensor(advantage), 0.25)
    loss.backward()
    assert [loss.item(), shift.grad.item()] == near([-objective, gradient], 1e-5)


def test_the_value_loss_is_the_mean_squared_error():
    assert plain.value_loss(tensor([1.0, 2.0]), tensor([4.0, 1.0])).item() == (9 + 1) / 2


def test_a_nan_stops_training_and_is_not_learnt(register):
    register(lambda: Scripted(([math.nan], TERMINATED)))
    with pytest.raises(RuntimeError, match="non-finite"):
        plain.train("Ours", plain.Config(total_steps=1, **TINY))


def test_a_seed_repeats_a_run_and_another_seed_shares_no_environment_with_it(register):
    envs = register(Scripted)
    first, again, other = (
        weights(plain.train("Ours", plain.Config(seed=seed, total_steps=6, **TINY))) for seed in (3, 3, 4)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    seeds = [env.seeds[0] for env in envs]
    assert seeds[:2] == seeds[2:4]
    assert len(set(seeds[2:])) == 4


def test_training_takes_whole_rollouts_counts_returns_across_them_and_closes_the_environments(
    register, capsys
):
    scripts = [[([1] * 4, TRUNCATED), ([2], TERMINATED), ([1], TERMINATED)], [([3] * 7, TRUNCATED)]]
    envs = register(lambda: Scripted(*scripts.pop()))
    plain.train("Ours", plain.Config(total_steps=13, **TINY))
    assert capsys.readouterr().out.splitlines() == [
        "step 6: no episode has ended",
        "step 12: mean return 2.3",  # of 4, 2 and 1
        "step 18: mean return 7.0",  # of those and 21
    ]
    assert [(len(env.actions), env.closed) for env in envs] == [(9, True), (9, True)]


def test_the_mean_return_is_of_the_last_hundred_episodes(register, capsys):
    register(lambda: Scripted(*[([number], TERMINATED) for number in range(1, 111)]))
    plain.train("Ours", plain.Config(total_steps=1, num_envs=1, rollout_steps=110, epochs=1))
    assert capsys.readouterr().out == f"step 110: mean return {(11 + 110) / 2}\n"


# The command


@pytest.fixture
def command(monkeypatch):
    def command(*words):
        monkeypatch.setattr(sys, "argv", ["plain.py", *words])
        plain.main()

    return command


@pytest.fixture
def quick(monkeypatch):
    """Makes the command's rollouts tiny, and returns a list of the agents that it trains."""
    agents, train = [], plain.train

    def quick_train(env_id, config):
        config.num_envs, config.rollout_steps, config.epochs = 1, 2, 1
        config.total_steps //= 50_000
        agents.append(train(env_id, config))

    monkeypatch.setattr(plain, "train", quick_train)
    return agents


@pytest.mark.parametrize(
    ("words", "env_id", "seed", "steps"),
    [
        ([], "CartPole-v1", 0, 3),
        (["Pendulum-v1", "--seed", "5", "--total-steps", "250000"], "Pendulum-v1", 5, 5),
    ],
)
def test_the_command_trains_on_one_thread_with_the_given_environment_seed_and_steps(
    command, quick, words, env_id, seed, steps
):
    torch.set_num_threads(3)
    command(*words)
    assert torch.get_num_threads() == 1
    plain.train(env_id, plain.Config(seed=seed, total_steps=steps * 50_000))
    assert torch.equal(weights(quick[0]), weights(quick[1]))


def test_one_step_is_enough_to_ask_for(command, quick):
    command("--total-steps", "1")
    assert len(quick) == 1


def refusal(command, capsys, *words):
    with pytest.raises(SystemExit) as leaving:
        command(*words)
    out, error = capsys.readouterr()
    assert (leaving.value.code, out) == (2, "")
    return error


@pytest.mark.parametrize("words", [["--seed", "-1"], ["--total-steps", "0"]])
def test_a_negative_seed_or_no_steps_is_refused(command, quick, capsys, words):
    assert refusal(command, capsys, *words) == "give a --seed of 0 or more, and --total-steps of 1 or more\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("Nowhere-v0", "Nowhere"), ("no_module:Maze-v0", "no_module"), ("GymV26Environment-v0", "shimmy")],
)
def test_an_unknown_environment_is_refused_in_one_line(command, capsys, name, cause):
    (line,) = refusal(command, capsys, name).splitlines()
    assert cause in line


@pytest.mark.parametrize(
    "space", [spaces.MultiDiscrete([2, 3]), spaces.Box(0, 5, (2,), int), spaces.Tuple([spaces.Discrete(2)])]
)
def test_other_actions_are_refused(command, quick, register, capsys, space):
    register(lambda: Scripted(action_space=space))
    assert (
        refusal(command, capsys, "Ours") == "Ours has actions that are neither Discrete nor a Box of floats\n"
    )


@pytest.mark.parametrize("space", [spaces.Sequence(spaces.Discrete(2)), spaces.Space()])
def test_observations_of_no_fixed_size_are_refused(command, quick, register, capsys, monkeypatch, space):
    monkeypatch.setattr(Scripted, "observation_space", space)
    register(Scripted)
    assert refusal(command, capsys, "Ours") == "Ours has observations of no fixed size\n"


def test_the_help_says_what_the_environment_is_and_where_the_other_settings_are(command, capsys):
    with pytest.raises(SystemExit):
        command("--help")
    text = " ".join(capsys.readouterr().out.split())
    assert "[env] Train PPO. The other settings are in this file's Config. positional" in text
    assert "env a Gymnasium id (default CartPole-v1) options" in text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("env_id", "target"), [("CartPole-v1", 475), ("Pendulum-v1", -250)])
def test_a_copy_of_the_file_learns_with_its_defaults(tmp_path, env_id, target, seed):
    shutil.copy(plain.__file__, tmp_path)
    words = [sys.executable, "plain.py", env_id, "--seed", str(seed)]
    printed = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert float(printed.split()[-1]) >= target
