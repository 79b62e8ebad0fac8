import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from refppo.arena.agents import FixedAgent
from refppo.arena.games import make_game
from refppo.arena.matches import Schedule, arguments_for, play_match, tally
from refppo.errors import InputError
from tests.arena.helpers import Bids, Dice, Tiring, Turns
from tests.helpers import refuses

THREE = [FixedAgent(1), FixedAgent(2), FixedAgent(3)]


def test_the_documented_defaults():
    assert dict(Schedule()) == {"episodes": 100, "seed": 0, "max_steps": None, "env_kwargs": {}}


@pytest.mark.parametrize(
    ("name", "value", "least"),
    [("episodes", 0, 1), ("episodes", -3, 1), ("seed", -1, 0), ("max_steps", 0, 1)],
)
def test_a_number_out_of_range_is_refused(name, value, least):
    assert getattr(Schedule(**{name: least}), name) == least
    with refuses(f"{name} is {value}: Input should be greater than or equal to {least}"):
        Schedule(**{name: value})


def test_agents_move_on_by_one_seat_and_their_returns_follow_them():
    returns = play_match(make_game(Bids, bonuses=(10, 20, 30)), THREE, Schedule(episodes=4), rotate=True)
    assert returns.tolist() == [[11, 22, 33], [21, 32, 13], [31, 12, 23], [11, 22, 33]]


def test_without_rotation_agents_keep_their_seats():
    returns = play_match(make_game(Bids, bonuses=(10, 20, 30)), THREE, Schedule(episodes=2), rotate=False)
    assert returns.tolist() == [[11, 22, 33]] * 2


@pytest.mark.parametrize(("rotate", "seeds"), [(True, "[5, 5, 6]"), (False, "[5, 6, 7]")])
def test_deals_have_consecutive_seeds_and_each_is_played_from_every_seat(rotate, seeds):
    game = Turns()
    play_match(game, THREE[:2], Schedule(episodes=3, seed=5), rotate)
    assert str([seed for seed, _ in game.resets]) == seeds


def test_returns_that_agree_to_nine_decimals_are_a_draw():
    returns = np.array([[0.1 + 0.2 + 0.3, 0.3 + 0.2 + 0.1], [4e-10, 0], [1e-9, 0]])
    assert tally(returns, agent=0) == (1, 2, 0)


def test_a_match_keeps_to_the_limit_on_moves():
    with pytest.raises(InputError, match="after 1 moves"):
        play_match(make_game(Bids, rounds=2), THREE[:2], Schedule(max_steps=1), rotate=True)


def test_an_agent_lives_through_one_match_and_begins_the_next_afresh():
    agents = [Tiring(), FixedAgent(1)]
    for _ in range(2):
        assert play_match(make_game(Bids), agents, Schedule(episodes=2), True).tolist() == [[4, 1], [0, 1]]


def test_a_win_beats_all_others_and_a_draw_equals_the_best_of_them():
    returns = np.array([[0, 3, 1], *[[2, 2, 0]] * 2, *[[0, 0, 5]] * 3, [0, 1, 2]])
    assert tally(returns, agent=1) == (1, 2, 4)


def test_two_agents_with_like_generators_roll_apart_and_follow_the_seed():
    def rolls(seed):
        return play_match(
            make_game(Bids), [Dice(), Dice()], Schedule(episodes=9, seed=seed), False
        ).T.tolist()

    assert rolls(0)[0] != rolls(0)[1]
    assert rolls(0) == rolls(0) != rolls(1)


def trained(name, **arguments):
    return SimpleNamespace(refppo_task=(name, arguments))


def test_a_runs_arguments_hold_for_its_own_task_and_those_given_replace_them_one_by_one():
    agents = [FixedAgent(0), trained("Other-v0", c=5), trained("Lake-v1", a=1, b=2)]
    assert arguments_for("Lake-v1", agents, {"b": 3}) == {"a": 1, "b": 3}
    assert arguments_for(Turns, agents, {"b": 3}) == {"b": 3}


@pytest.mark.parametrize(
    ("name", "is_same"),
    [
        ("classic/go-v6", True),
        ("classic/go", True),
        ("pettingzoo.classic.go_v6", True),
        ("pettingzoo.classic.go_v6:env", True),
        ("pettingzoo.classic.go_v6:raw_env", True),
        ("pettingzoo.classic.go_v6:other", False),
        ("module:mine/go-v7", True),
        ("module:go-v6", True),
        ("module:go", False),
        ("classic/ago_v6", False),
    ],
)
def test_a_task_is_known_under_any_of_its_names(name, is_same):
    assert arguments_for(name, [trained("classic/go_v6", size=9)], {}) == ({"size": 9} if is_same else {})


def test_runs_that_trained_with_different_arguments_are_refused_until_those_are_given():
    agents = [trained("Go", size=9), trained("Go", size=9), trained("Go")]
    with refuses("one run trained on Go with {'size': 9}, and another with {}; choose with --env-kwargs"):
        arguments_for("Go", agents, {})
    assert arguments_for("Go", agents, {"size": 7}) == {"size": 7}


def test_a_long_game_takes_the_memory_of_a_few_frames():
    game = Turns(*[("a", {})] * 40, info={"frame": np.zeros(10**5)})
    tracemalloc.start()
    play_match(game, THREE[:2], Schedule(episodes=1), rotate=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * np.zeros(10**5).nbytes
