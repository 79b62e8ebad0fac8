import sys
from types import SimpleNamespace

import pettingzoo
import pytest

from refppo.arena.games import make_game, make_task
from refppo.errors import InputError
from tests.arena.helpers import Bids, Turns
from tests.environments import Drift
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


@pytest.mark.parametrize("make", [make_game, make_task])
@pytest.mark.parametrize("name", ["mine/bids-v0", "mine/bids", "tests.arena.helpers:mine/bids-v0"])
def test_an_id_may_be_in_the_parallel_registry_alone_and_may_follow_its_module(monkeypatch, make, name):
    spec = pettingzoo.EnvSpec("mine/bids-v0", Bids, kwargs={"rounds": 4})
    monkeypatch.setitem(pettingzoo.parallel_registry, spec.id, spec)
    game = make(name, bonuses=[1, 2, 3])
    assert (game.possible_agents, game.unwrapped.rounds) == ([0, 1, 2], 4)


def test_an_id_in_both_registries_is_played_in_turns(monkeypatch):
    for registry, game in (pettingzoo.parallel_registry, Bids), (pettingzoo.aec_registry, Turns):
        monkeypatch.setitem(registry, "mine/both-v0", pettingzoo.EnvSpec("mine/both-v0", game))
    assert isinstance(make_game("mine/both-v0"), Turns)


def test_an_unknown_id_is_refused_with_pettingzoos_reason():
    with pytest.raises(InputError, match=r"^cannot make the game 'classic/rps_v0' \(VersionNotFound: "):
        make_task("classic/rps_v0")


def test_without_pettingzoo_an_environment_is_made_or_refused_as_ever(monkeypatch):
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    assert isinstance(make_task(Drift), Drift)
    with pytest.raises(InputError, match=r"^cannot make the environment 'Nothing-v0'"):
        make_task("Nothing-v0")


def test_an_instance_is_no_source():
    with refuses("got a Turns; give an id, or a function that makes a gymnasium.Env"):
        make_task(Turns())


@pytest.mark.parametrize("kind", [Turns, Bids])
def test_a_game_is_made_once(kind):
    made = []
    game = make_task(lambda: made.append(kind()) or made[-1])
    assert made == [game.unwrapped]


class Unlisted(Turns):
    def __init__(self):
        super().__init__()
        del self.possible_agents

    def reset(self, seed=None, options=None):
        self.agents = [f"a{seed}", "b"]


def test_without_possible_agents_the_seats_are_those_of_the_first_deal():
    game = make_game(Unlisted)
    game.agents.clear()
    assert game.possible_agents == ["a0", "b"]


@pytest.mark.filterwarnings("ignore:Your environment should override")
@pytest.mark.parametrize("space", ["observation_space", "action_space"])
def test_a_game_that_lacks_a_space_is_refused_and_closed(space):
    game = type("Bare", (Turns,), {space: getattr(pettingzoo.AECEnv, space)})()
    with pytest.raises(InputError, match=rf"^the game breaks PettingZoo's API: .* in {space}\(\);"):
        make_game(lambda: game)
    assert game.closed


def test_each_seats_spaces_are_asked_for_by_its_name():
    game = Turns()
    game.observation_space = game.action_space = {"a": None, "b": None}.__getitem__
    assert make_game(lambda: game) is game
