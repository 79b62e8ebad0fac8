import tracemalloc
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from refppo import InputError, NotFiniteError
from refppo.arena.agents import FixedAgent, RandomAgent
from refppo.arena.benchmark import benchmark
from refppo.intervals import mean_interval
from tests.arena.helpers import Bids, Dice, Turns
from tests.environments import TERMINATED, TRUNCATED, Drift, Scripted
from tests.helpers import refuses
from tests.runs.studies.helpers import TILL

ONE, TWO = FixedAgent(1), FixedAgent(2)


def test_a_one_agent_task_gets_a_mean_return_with_an_interval_and_no_wins():
    tasks = [partial(Scripted, ([1, 2], TERMINATED), ([5], TRUNCATED)), Scripted]
    [[first], [second]] = benchmark(tasks, [ONE], episodes=30)
    assert first == (4, mean_interval([3, 5] * 15), None, None, None, 0)
    assert second[:2] == (6, None)


class Dealt(Bids):
    """The first seat's bonus is the seed's last digit."""

    def reset(self, seed=None, options=None):
        self.bonuses = seed % 10, *self.bonuses[1:]
        return super().reset()


@pytest.mark.parametrize(("seats", "episodes"), [(2, 60), (2, 61), (3, 92)])
def test_the_games_of_a_deal_are_one_piece_of_evidence_and_an_unfinished_deal_is_none(seats, episodes):
    [scores] = benchmark([partial(Dealt, [0] * seats)], [ONE] * seats, episodes=episodes)
    expected = mean_interval([1 + bonus / seats for bonus in range(10)] * 3)
    assert [score.interval for score in scores] == [pytest.approx(expected)] * seats


def test_where_agents_keep_their_seats_each_game_is_a_deal():
    [[lucky, other]] = benchmark([Dealt], [ONE], every_seat=True, episodes=30)
    assert (lucky.interval, other.interval) == (mean_interval([*range(1, 11)] * 3), None)


def test_two_games_that_repeat_give_no_interval():
    assert benchmark([partial(Bids, (10, 0))], [ONE, TWO], episodes=60)[0][0][:2] == (6, None)


def test_a_game_of_one_seat_has_no_winner():
    assert benchmark([partial(Bids, [2])], [ONE], episodes=1) == [[(3, None, None, None, None, 0)]]


def test_a_task_is_made_as_the_agent_trained_on_it_unless_told_otherwise():
    agent = FixedAgent(1)
    agent.refppo_task = TILL, {"rate": 10}
    means = [benchmark([TILL], [agent], episodes=1, env_kwargs=given)[0][0][0] for given in ({}, {"rate": 3})]
    assert means == [20, 6]


def test_a_one_agent_task_and_its_agent_follow_the_seed_and_the_agent_is_left_as_it_was():
    def play(agent, seed):
        task = Scripted(action_space=spaces.Discrete(5), info={})
        benchmark([lambda: task], [agent], episodes=2, seed=seed)
        assert (task.seeds, task.closed) == ([seed, seed + 1], True)
        return task.actions

    for agent in Dice(), RandomAgent():
        assert play(agent, 5) == play(agent, 5) != play(agent, 7)


def test_an_agent_gets_a_copy_of_each_observation_and_info():
    seen, info = [], {"hints": [1]}
    agent = SimpleNamespace(act=lambda observation, info: seen.append(observation[1]) or info["hints"].pop())
    benchmark([partial(Scripted, info=info)], [agent], episodes=1)
    assert (seen, info) == ([0, 1, 2], {"hints": [1]})


def test_a_reward_that_is_not_finite_is_reported_with_its_seed_and_step():
    with refuses("seed 4, step 1: the reward is NaN or infinite", NotFiniteError):
        benchmark([partial(Scripted, ([0, np.nan], TERMINATED))], [ONE], seed=4)


def test_a_one_agent_episode_is_cut_off_at_max_steps_and_counted():
    task = partial(Scripted, ([1, 2, 100], TERMINATED), ([6], TERMINATED))
    [[score]] = benchmark([task], [ONE], episodes=3, max_steps=2)
    assert (score.mean_return, score.cut_off) == ((3 + 6 + 3) / 3, 2)


@pytest.mark.parametrize(
    ("method", "result", "form"),
    [
        ("reset", [0, 0], "observation, info"),
        ("step", ([0, 0], 1, False, {}), "observation, reward, terminated, truncated, info"),
    ],
)
def test_an_environment_in_the_manner_of_the_old_gym_is_refused(method, result, form):
    old = type("Old", (Scripted,), {method: lambda *_, **__: result})
    with pytest.raises(InputError, match=rf"^the environment's {method} returned .* return \({form}\)"):
        benchmark([old], [ONE])


def test_a_game_gets_wins_draws_losses_and_mean_return_with_seats_alternating():
    # The first seat's bonus lets the lower bid draw there.
    [[low, high]] = benchmark([Bids], [ONE, TWO], episodes=3, env_kwargs={"bonuses": (1, 0)})
    assert (low.mean_return, *low[2:]) == (pytest.approx(5 / 3), 0, 2, 1, 0)
    assert (high.mean_return, *high[2:]) == (pytest.approx(7 / 3), 1, 2, 0, 0)


def test_one_agent_in_every_seat_gets_a_score_for_each_seat():
    tasks = [partial(Bids, (10, 0)), partial(Bids, (0, 10, 20))]
    pair, trio = benchmark(tasks, [ONE], every_seat=True, episodes=2)
    assert pair == [(11, None, 2, 0, 0, 0), (1, None, 0, 0, 2, 0)]
    assert [score.mean_return for score in trio] == [1, 11, 21]


@pytest.mark.parametrize(
    ("tasks", "agents", "options", "message"),
    [
        ([Drift, Bids], [ONE], {}, "one-agent tasks and games are mixed; benchmark them separately"),
        ([Drift], [ONE, TWO], {}, "a one-agent task was given 2 agents; benchmark one at a time"),
        ([Bids], [ONE], {}, "too few agents: 1 for 2 seats; add more, or repeat one"),
        ([Bids], [ONE] * 3, {}, "too many agents: 3 for 2 seats; drop some, or hold a tournament"),
        (
            [Bids],
            [ONE] * 2,
            {"every_seat": True},
            "one agent is to fill every seat, but 2 were given; keep one",
        ),
        ([Drift], [ONE], {"episodes": 0}, "episodes is 0: Input should be greater than or equal to 1"),
        ([Drift], [ONE], {"episodes": -1}, "episodes is -1: Input should be greater than or equal to 1"),
        ([Drift], [], {}, "the population is empty; give at least one agent"),
        ([], [ONE], {}, "there is no task; give at least one"),
    ],
)
def test_each_mismatch_is_refused_with_its_own_message(tasks, agents, options, message):
    with refuses(message):
        benchmark(tasks, agents, **options)


def test_a_mismatch_in_a_later_task_is_found_before_any_game_and_all_are_closed():
    game = Turns()
    with refuses("too few agents: 2 for 3 seats; add more, or repeat one"):
        benchmark([lambda: game, partial(Turns, seats="abc")], [ONE, TWO])
    assert (game.resets, game.closed) == ([], True)


@pytest.mark.parametrize(
    ("task", "steps", "cut_off"),
    [
        (lambda: TimeLimit(Scripted(([1] * 99, TERMINATED)), 9), 9, 0),
        (lambda: Scripted(([1] * 6, TERMINATED)), 6, 0),
        (lambda: Scripted(([1] * 7, TERMINATED)), 2, 3),
    ],
    ids=["declared", "hidden", "none"],
)
def test_a_one_agent_episode_runs_to_its_time_limit_and_is_cut_off_only_if_there_is_none(
    monkeypatch, task, steps, cut_off
):
    monkeypatch.setattr("refppo.arena.whole_games.LONGEST_HIDDEN_LIMIT", 6)
    monkeypatch.setattr("refppo.arena.benchmark.CUT_OFF", 2)
    [[score]] = benchmark([task], [ONE], episodes=3)
    assert (score.mean_return, score.cut_off) == (steps, cut_off)


class Film(Drift):
    """Its frames are large, and so is its info."""

    def step(self, action):
        return np.zeros(10**5), *super().step(action)[1:4], {"frame": np.zeros(10**5)}


def test_a_long_episode_takes_the_memory_of_a_few_frames():
    tracemalloc.start()
    benchmark([lambda: Film(length=50)], [ONE], episodes=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * np.zeros(10**5).nbytes
