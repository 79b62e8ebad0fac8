import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from refppo import InputError, NotFiniteError, load
from refppo.arena.agents import Seat
from refppo.arena.games import make_game
from refppo.arena.play import play_game
from refppo.runs.agent import Agent
from refppo.runs.building import make_trainer
from tests.core.helpers import set_layer, small_policy, weights
from tests.helpers import refuses
from tests.runs.helpers import forge, settings, train

CONTINUOUS = {"env_kwargs": {"continuous": True}}


def follower(action_space, **changes):
    """Its first output is the observation's first feature, and any others are 0."""
    policy = small_policy(None, action_space, hidden_sizes=())
    set_layer(policy.actor[0], [[1.0, 0.0]] + [[0.0, 0.0]] * (policy.head.outputs - 1))
    return Agent(policy, settings(**changes))


def test_an_agent_takes_the_likeliest_legal_action():
    agent = follower(spaces.Discrete(2, start=7))
    assert [agent.act([1, 0]), agent.act([-1, 0]), agent.act([1, 0], {"action_mask": [0, 1]})] == [7, 8, 8]


def test_a_box_action_is_within_bounds():
    assert follower(spaces.Box(-2, 2)).act([5, 0]).tolist() == [2]


def test_an_action_is_held_for_its_repeats_and_a_reset_decides_afresh():
    agent = follower(spaces.Discrete(2), action_repeat=3)
    assert [agent.act([sign, 0]) for sign in (1, -1, -1, -1, 1)] == [0, 0, 0, 1, 1]
    agent.reset()
    assert agent.act([1, 0]) == 0


def test_a_held_action_that_becomes_illegal_gives_way_to_one_that_is_held_in_full():
    agent = follower(spaces.Discrete(2), action_repeat=2)
    infos = [{}, {"action_mask": [0, 1]}, {}, {}]
    assert [agent.act([1, 0], info) for info in infos] == [0, 1, 1, 0]
    with pytest.raises(InputError, match=r"^frame 4: the action_mask leaves no"):
        agent.act([1, 0], {"action_mask": [0, 0]})


def test_a_bad_observation_is_refused_with_its_frame():
    agent = follower(spaces.Discrete(2))
    agent.act([0, 0])
    with pytest.raises(InputError, match=r"^frame 1: the observation \[0\] does not fit"):
        agent.act([0])


def test_memory_lasts_until_a_reset():
    agent = Agent(small_policy(None, spaces.Box(-1, 1), memory_size=2), settings())
    first, second = agent.act([1, 1]), agent.act([1, 1])
    agent.reset()
    assert agent.act([1, 1]) == first != second


def test_a_loaded_agent_is_the_trained_one_with_its_normaliser_and_encoder(tmp_path):
    run = train(tmp_path, encoder="tests.runs.helpers:encoder", curiosity=1, **CONTINUOUS)
    before = torch.get_rng_state()
    agent = load(str(tmp_path))
    assert torch.get_rng_state().equal(before)
    assert agent.config == run.settings
    assert weights(agent.policy).equal(weights(run.trainer.policy))
    assert agent.act([3, 1]) == agent.act([3, 1]) == run.agent.act([3, 1])


def test_a_loaded_agent_acts_like_the_trained_one_whatever_its_encoder_holds(tmp_path):
    run = train(tmp_path, 1, encoder="tests.runs.helpers:Unusual", **CONTINUOUS)
    assert load(tmp_path, seed=7).act([3, 1]) == run.agent.act([3, 1])


def test_a_loaded_agent_can_be_copied_even_if_its_encoder_has_a_hook(tmp_path):
    train(tmp_path, 1, encoder="tests.runs.helpers:Unusual", **CONTINUOUS)
    assert deepcopy(load(tmp_path)).act([3, 1]) == load(tmp_path).act([3, 1])


def test_the_users_own_encoder_loads_unasked_in_a_later_process(project):
    project("mine.py", "from tests.runs.helpers import encoder")
    train(Path("run"), 1, encoder="mine:encoder")
    del sys.modules["mine"]
    assert load("run").policy.encoder.out_features == 4


def test_a_strangers_encoder_is_imported_only_when_the_user_names_it(project):
    train(Path("run"), 1, encoder="tests.runs.helpers:encoder")
    project("theirs.py", "from tests.runs.helpers import encoder")
    forge(Path("run"), encoder="theirs:encoder")
    with pytest.raises(
        InputError, match=r"^this run asks to import theirs.* give theirs:encoder as --encoder$"
    ):
        load("run")
    assert "theirs" not in sys.modules
    assert load("run", encoder="theirs:encoder").policy.encoder.out_features == 4
    del sys.modules["theirs"]
    with pytest.raises(InputError):  # a later download may have taken its place
        load("run")


@pytest.mark.parametrize("earlier", [0, 1, 2])
def test_an_agent_that_refused_an_observation_goes_on_as_if_it_had_never_seen_it(earlier):
    policy = small_policy(None, spaces.Box(-9, 9), memory_size=2)
    troubled, calm = (Agent(policy, settings(), np.random.default_rng(0)) for _ in range(2))
    for _ in range(earlier):
        troubled.act([1, 1]), calm.act([1, 1])
    with pytest.raises(NotFiniteError):
        troubled.act([np.nan, 0])
    assert troubled.act([-1, 2]) == calm.act([-1, 2])


def test_a_stochastic_agent_shares_no_random_numbers_with_an_environment_of_any_nearby_seed(tmp_path):
    train(tmp_path, 1)
    streams = [np.random.default_rng(seed) for seed in range(9)]  # as Gymnasium seeds an environment
    streams += [child for stream in streams for child in stream.spawn(3)]
    theirs = {number for stream in streams for number in stream.random(9)}
    assert not theirs & {*load(tmp_path, stochastic=True, seed=3).generator.random(9)}


def test_a_stochastic_agent_samples_and_repeats_from_its_seed_which_is_0_by_default(tmp_path):
    train(tmp_path, 1, **CONTINUOUS)
    agents = [load(tmp_path, stochastic=True, **seed) for seed in ({}, {"seed": 0}, {"seed": 1})]
    default, zero, one = ([agent.act(np.zeros(2)).item() for _ in range(4)] for agent in agents)
    assert default == zero != one


@pytest.mark.parametrize("continuous", [False, True])
def test_a_trainer_learns_from_a_game_that_its_agent_played_in_every_seat_with_every_ratio_at_1(continuous):
    game = {"rounds": 6, "continuous": continuous}
    config = settings(env="tests.arena.helpers:Bids", env_kwargs=game, memory_size=2, sequence_length=3)
    trainer = make_trainer(config)
    agent = Agent(trainer.policy, config, np.random.default_rng(0))
    episodes = play_game(make_game(config.env, **game), [agent, agent], seed=0)
    assert not any(episode.get_extra_model_outputs("memory", 0).any() for episode in episodes)
    assert all("action_logp" in episode.extra_model_outputs for episode in episodes)
    report = trainer.update(episodes)
    assert (report.steps, report.approximate_kl) == (12, pytest.approx(0, abs=1e-9))


def test_a_seated_agent_samples_from_its_seats_generator_if_it_samples_at_all():
    policy = small_policy()
    seat = Seat(policy.observation_space, policy.action_space, np.random.default_rng(0))
    assert Agent(policy, settings(), np.random.default_rng(1)).seated(seat).generator is seat.generator
    assert Agent(policy, settings()).seated(seat).generator is None


def test_an_agent_refuses_a_seat_with_other_spaces():
    policy = small_policy()
    seat = Seat(policy.observation_space, spaces.Discrete(9), np.random.default_rng(0))
    with pytest.raises(InputError, match=r"action space Discrete\(9\), but the policy needs"):
        Agent(policy, settings()).seated(seat)


def test_an_agent_that_was_trained_with_masks_needs_one_after_it_is_loaded(tmp_path):
    train(tmp_path, 1, env="tests.environments:Scripted", env_kwargs={"info": {"action_mask": [0, 1]}})
    with pytest.raises(InputError, match=r"^frame 0: this agent was trained with masks"):
        load(tmp_path).act([0, 0], {})
    assert load(tmp_path).act([0, 0], {"action_masks": [1, 0]}) == 0


def test_only_a_deterministic_agent_becomes_a_module():
    policy = small_policy()
    module = Agent(policy, settings()).as_module()
    assert (module(torch.ones(2)), module.training) == (Agent(policy, settings()).act([1, 1]), False)
    with refuses("a module takes only deterministic actions; load the agent without stochastic=True"):
        Agent(policy, settings(), np.random.default_rng(0)).as_module()


def test_an_encoder_may_be_given_itself(tmp_path):
    run = train(tmp_path, 1, encoder="tests.runs.helpers:encoder")
    agent = load(tmp_path, encoder=lambda space: torch.nn.Linear(2, 4))
    assert weights(agent.policy).tolist() == weights(run.trainer.policy).tolist()
