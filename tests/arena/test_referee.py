import numpy as np
import pytest
from pettingzoo import AECEnv

from refppo.arena.referee import Referee, Turn
from refppo.errors import NotFiniteError
from tests.arena.helpers import Turns
from tests.helpers import refuses

BROKEN = "the game breaks PettingZoo's API: "
MOVES = ("a", {"a": 1}), ("b", {"b": 2}), ("a", {"a": 4, "b": 8})


def rewards(game):
    """Each turn's seat and reward."""
    referee, turns = Referee(game, seed=0), []
    while not referee.is_over:
        turns.append((referee.seat, referee.turn.reward))
        assert len(turns) < 9
        referee.step(None if referee.turn.is_last else 0)
    return turns


def changed(change, *moves):
    """A game that does something more after each step."""
    game = Turns(*moves or MOVES)
    game.step = lambda action: (Turns.step(game, action), change(game))
    return game


def test_each_seat_has_its_turns_and_then_a_last_one():
    assert rewards(Turns(*MOVES)) == [("a", 0), ("b", 0), ("a", 1), ("a", 4), ("b", 10)]


def test_a_seat_may_be_out_from_the_start():
    game = Turns(seats="a")
    game.last, game.step = lambda: (0, 0, True, False, {}), lambda action: game.agents.clear()
    assert rewards(game) == [("a", 0)]


def test_a_game_may_report_its_rewards_through_last_alone():
    assert rewards(changed(Turns._clear_rewards)) == rewards(Turns(*MOVES))


def leaving(rewards_of, accumulates=True):
    """Three seats, whose last steps set rewards too."""
    game = Turns(("a", {"a": 1, "b": 2, "c": 4}), seats="abc")

    def dead_step(action):
        Turns._was_dead_step(game, action)
        game.rewards = {seat: rewards_of[seat] for seat in game.agents}
        if accumulates:
            game._accumulate_rewards()

    game._was_dead_step = dead_step
    return game


@pytest.mark.parametrize("accumulates", [True, False])
def test_a_moves_rewards_that_stay_while_seats_leave_count_once(accumulates):
    assert rewards(leaving({"b": 2, "c": 4}, accumulates))[1:] == [("a", 1), ("b", 2), ("c", 4)]


def test_so_they_do_if_no_seat_is_left_out_of_them():
    game = leaving({"a": 1, "b": 2, "c": 4})
    game._was_dead_step = lambda action, step=game._was_dead_step: (step(action), game.rewards.update(a=1))
    assert rewards(game)[1:] == [("a", 1), ("b", 2), ("c", 4)]


def test_an_echo_is_taken_off_only_once():
    game = Turns(("a", {"b": 2}), ("a", {}), ("b", {}), ("b", {"b": 2}))

    def step(action):
        if game.terminations.get("a") and game.agent_selection == "a":
            game.agents.remove("a")
            game.time, game.agent_selection = 2, "b"
            return game._accumulate_rewards()
        Turns.step(game, action)
        game.terminations["a"] = "a" in game.agents

    game.step = step
    assert rewards(game) == [("a", 0), ("a", 0), ("b", 2), ("b", 0), ("b", 2)]


def test_any_other_reward_for_a_seats_leaving_counts():
    assert rewards(leaving({"b": 10, "c": 10}))[1:] == [("a", 1), ("b", 12), ("c", 24)]


def mismatch(seat, reported, given):
    return refuses(
        f"{BROKEN}last() gives {seat} a reward of {reported}, but `rewards` gave it {given} since its turn; "
        "each step must zero the mover's _cumulative_rewards, set rewards, and _accumulate_rewards()"
    )


def test_rewards_that_never_reach_last_are_refused():
    game = Turns(*MOVES)
    game._accumulate_rewards = lambda: None
    with mismatch("a", 0, 1):
        rewards(game)


def test_a_reward_that_last_reports_again_is_refused():
    game = Turns(("a", {"a": 3}), ("a", {}), ("a", {}))
    game.last = lambda: (0, 3.0 if game.time else 0, False, False, {})
    with mismatch("a", 3, 0):
        rewards(game)


@pytest.mark.parametrize(("given", "close", "far"), [(1e4, 1e4 + 0.995, 1e4 + 2), (1e-9, 0.995e-4, 2e-4)])
def test_the_two_may_differ_by_the_rounding_of_float32(given, close, far):
    def reporting(reward):
        game = Turns(("a", {"a": given}), seats="a")
        game._accumulate_rewards = lambda: game._cumulative_rewards.update(a=reward)
        return rewards(game)

    assert reporting(close) == [("a", 0), ("a", close)]
    with mismatch("a", f"{far:g}", f"{given:g}"):
        reporting(far)


def test_a_finished_seat_that_stays_is_refused():
    game = Turns()
    game._was_dead_step = lambda action: None
    with refuses(f"{BROKEN}b is still in agents after step(None); call _was_dead_step"):
        rewards(game)


def test_a_seat_that_leaves_without_a_last_turn_is_refused():
    with refuses(f"{BROKEN}a left agents before its last turn; let _was_dead_step remove it"):
        rewards(changed(lambda game: game.agents.remove("a")))


def test_a_turn_of_a_seat_that_is_not_playing_is_refused():
    with refuses(f"{BROKEN}agent_selection is c, which is not in agents"):
        rewards(Turns(("c", {})))


def test_a_game_with_nobody_in_it_is_refused():
    with refuses(f"{BROKEN}it has no agents after reset()"):
        rewards(Turns(seats=""))


def test_a_seat_that_nobody_could_be_given_is_refused():
    with refuses("c has joined the game; list every seat in its possible_agents"):
        rewards(changed(lambda game: game.agents.append("c")))


def test_a_reward_that_is_no_number_is_refused_with_its_seat_wherever_it_is_given():
    for place in "rewards", "_cumulative_rewards":
        with refuses("seat b: the reward is NaN or infinite", NotFiniteError):
            rewards(changed(lambda game, place=place: getattr(game, place).update(b=np.nan)))


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"observe": AECEnv.observe}, "NotImplementedError() in observe()"),
        ({"step": lambda game, action: game.infos.clear()}, "KeyError('a') in last()"),
        (
            {"step": lambda game, action: delattr(game, "rewards")},
            "AttributeError(\"'Odd' object has no attribute 'rewards'\") in step()",
        ),
        (
            {"reset": lambda game: None},
            "TypeError(\"<lambda>() got an unexpected keyword argument 'seed'\") in __init__()",
        ),
    ],
)
def test_a_missing_part_of_the_api_gets_one_line(members, cause):
    with refuses(f"{BROKEN}{cause}; try it with pettingzoo.test"):
        rewards(type("Odd", (Turns,), members)())


def test_an_error_in_the_games_own_code_keeps_its_traceback():
    with pytest.raises(KeyError, match="mine"):
        rewards(changed(lambda game: {}["mine"]))


def test_a_blind_turn_keeps_the_reward_and_the_ending_and_still_has_a_dict_as_its_info():
    assert Turn([1], 2, False, True, {"frame": [1]}).blind() == (None, 2, False, True, {})
