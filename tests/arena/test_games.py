import sys
from types import SimpleNamespace

import pytest

from refppo.arena.games import Solo, make_game, make_task
from refppo.errors import InputError
from tests.arena.helpers import Bids, Turns
from tests.environments import TERMINATED, TRUNCATED, Drift, Scripted
from tests.helpers import refuses

REMEDY = "give a PettingZoo id, a module or module:function, and arguments that it takes"


@pytest.mark.parametrize("make", [make_game, make_task])
@pytest.mark.parametrize("source", [Turns, "tests.arena.helpers", "tests.arena.helpers:Turns"])
def test_a_game_comes_from_a_function_a_module_or_both_with_its_arguments(make, source):
    assert make(source, seats="xyz").possible_agents == ["x", "y", "z"]


@pytest.mark.filterwarnings("ignore:The old environment creation API")
@pytest.mark.parametrize("name", ["classic/rps_v2", "classic/rps-v2", "pettingzoo.classic.rps_v2"])
def test_pettingzoos_games_are_found_by_id_and_by_module(name):
    assert make_task(name, num_actions=5).action_space("player_0").n == 5


def test_a_simultaneous_game_is_played_in_turns_that_hide_the_earlier_choice(monkeypatch):
    monkeypatch.setitem(sys.modules, "tests.bids", SimpleNamespace(parallel_env=Bids))
    game = make_game("tests.bids")
    game.reset()
    game.step(3)
    assert (game.agent_selection, game.last()[0].tolist()) == (1, [0])


def test_a_task_may_be_an_environment_with_its_arguments():
    assert make_task("tests.environments:Drift", length=7).length == 7


def test_a_game_that_cannot_be_made_is_refused_with_the_cause():
    cause = "ModuleNotFoundError: No module named 'tests.nothing'"
    with refuses(f"cannot make the game 'tests.nothing' ({cause}); {REMEDY}"):
        make_task("tests.nothing")


def test_an_environment_is_no_game():
    with refuses("got a Drift; give what makes a PettingZoo AECEnv or ParallelEnv"):
        make_game(Drift)


@pytest.mark.parametrize("name", ["pettingzoo.a-b", "atari/a", "butterfly/a", "classic/a", "sisl/a"])
def test_without_pettingzoo_its_games_name_the_install_command(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    with refuses("this needs a package that is missing; run: pip install pettingzoo pygame-ce scipy"):
        make_task(name)


def test_a_task_that_looks_like_no_game_is_refused_as_an_environment():
    with pytest.raises(InputError, match=r"^cannot make the environment 'Nothing-v0'"):
        make_task("Nothing-v0")
    with refuses("got a int; give an id, or a function that makes a gymnasium.Env"):
        make_task(int)


def test_an_environment_is_a_game_of_one_seat_that_gets_a_last_turn():
    environment = Scripted(([5], TRUNCATED), info={"note": 1})
    game = Solo(environment, max_steps=9)
    game.reset(seed=3)
    assert list(game.possible_agents) == game.agents == [game.agent_selection] == ["agent"]
    assert game.observation_space("agent") is environment.observation_space
    assert game.action_space("agent") is environment.action_space
    assert (game.last()[0].tolist(), *game.last()[1:]) == ([0, 0], 0, False, False, {"note": 1})
    game.step(1)
    assert (game.last()[0].tolist(), *game.last()[1:4]) == ([0, 1], 5, False, True)
    game.step(None)
    game.close()
    assert (game.agents, environment.seeds, environment.actions, environment.closed) == ([], [3], [1], True)


def test_only_an_episode_that_would_have_gone_on_is_cut_off_and_counted():
    endless = [1, 1, 1], TERMINATED
    game, endings = Solo(Scripted(endless, ([1, 1], TERMINATED), ([1, 1], TRUNCATED)), max_steps=2), []
    for seed in range(4):
        game.reset(seed)
        game.step(0)
        assert game.last()[2:4] == (False, False)
        game.step(0)
        endings.append((game.last()[2:4], game.cut_off))
    assert endings == [(TRUNCATED, 1), (TERMINATED, 1), (TRUNCATED, 1), (TRUNCATED, 2)]
