import multiprocessing
import os
import random
from functools import partial

import pytest

from refppo.arena.agents import FixedAgent, RandomAgent
from refppo.arena.tournament import map_on, win_rates
from tests.arena.helpers import Bids, Counter, Turns
from tests.environments import global_states
from tests.helpers import refuses

ROCK, PAPER, SCISSORS = map(FixedAgent, range(3))


def test_a_draw_counts_a_half_and_seats_alternate():
    # With its bonus the first seat draws against a bid one higher, and still loses to one that is two higher.
    matrix = win_rates(Bids, [ROCK, PAPER, SCISSORS], episodes=4, env_kwargs={"bonuses": (1, 0)})
    assert matrix == [[0.5, 0.25, 0], [0.75, 0.5, 0.25], [1, 0.75, 0.5]]


def test_paper_beats_rock_beats_scissors_beats_paper():
    matrix = win_rates("classic/rps_v2", [ROCK, PAPER, SCISSORS], episodes=2, env_kwargs={"max_cycles": 1})
    assert matrix == [[0.5, 0, 1], [1, 0.5, 0], [0, 1, 0.5]]


def test_a_population_of_one_draws_with_itself():
    assert win_rates(Bids, [ROCK]) == [[0.5]]


def test_by_default_all_is_played_in_this_process_and_each_game_is_closed():
    games = []
    win_rates(lambda: games.append(Turns()) or games[-1], [ROCK, PAPER], episodes=1)
    assert [game.closed for game in games] == [True, True]


def test_an_empty_population_is_refused():
    with refuses("the population is empty; give at least one agent"):
        win_rates(Bids, [])


def test_a_game_without_two_seats_is_refused():
    with refuses("a tournament needs a game of 2 seats, and this has 3; use benchmark"):
        win_rates(Turns, [ROCK, PAPER], env_kwargs={"seats": "abc"})


@pytest.mark.parametrize("rivals", [[], [ROCK, PAPER]])
def test_an_agent_that_cannot_play_is_refused_before_any_game_and_even_alone(rivals):
    game = Turns()
    with refuses("the fixed action 3 is not in Discrete(3); give one that is"):
        win_rates(lambda: game, [*rivals, FixedAgent(3)])
    assert game.resets == []


def test_the_agents_that_were_given_are_left_as_they_were():
    agent = Counter()
    agent.act("kept")
    win_rates(Bids, [agent, ROCK], episodes=1)
    assert agent.seen == ["kept"]


def test_no_workers_are_refused():
    with refuses("workers is 0; give 1 or more"):
        win_rates(Bids, [ROCK], workers=0)


def test_workers_are_fresh_processes_as_many_as_asked_for_and_results_keep_their_order(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    with map_on(2) as spread:
        assert list(spread(abs, [-3, -1, -2])) == [3, 1, 2]
        kinds = [type(child) for child in multiprocessing.active_children()]
    assert kinds == [multiprocessing.get_context("spawn").Process] * 2


def test_the_numbers_are_the_same_with_any_number_of_workers():
    play = partial(win_rates, Bids, [RandomAgent(), PAPER, SCISSORS], episodes=8)
    assert play(workers=1) == play(workers=2) != play(seed=50)


class Tossing(Bids):
    """Draws from a global generator as it is made."""

    def __init__(self):
        super().__init__(bonuses=(random.uniform(-3, 3), 0))


def test_a_game_that_draws_from_the_globals_repeats_and_leaves_them_as_they_were():
    def rate(seed):
        before = global_states()
        matrix = win_rates(Tossing, [FixedAgent(1), FixedAgent(2)], episodes=2, seed=seed)
        assert global_states() == before
        random.random()
        return matrix[0][1]

    rates = [rate(seed) for seed in range(8)]
    assert (rates, len(set(rates))) == ([rate(seed) for seed in range(8)], 2)


def test_the_game_is_made_as_its_runs_trained_on_it():
    rock = FixedAgent(0)
    rock.refppo_task = "tests.arena.helpers:Bids", {"bonuses": (1, 0)}
    assert win_rates("tests.arena.helpers:Bids", [rock, PAPER], episodes=2)[0] == [0.5, 0.25]
