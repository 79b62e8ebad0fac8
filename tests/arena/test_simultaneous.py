import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

from refppo.arena.agents import FixedAgent
from refppo.arena.games import make_game
from refppo.arena.play import play_game
from tests.helpers import refuses

BROKEN = "the game breaks PettingZoo's API: "


class Script(ParallelEnv):
    """Each step is its `agents` afterwards, and the five dicts that it returns."""

    def __init__(self, *steps, start=None):
        self.possible_agents, self.steps, self.actors = ["a", "b"], iter(steps), []
        self.start = start or ({"a": 0, "b": 0}, {})

    def observation_space(self, agent):
        return spaces.Discrete(9)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.seed = list(self.start[0]), seed
        return self.start

    def step(self, actions):
        self.actors.append("".join(actions))
        self.agents[:], *outcome = next(self.steps)
        return outcome


def play(game):
    episodes = play_game(make_game(lambda: game), [FixedAgent(0)] * 2, seed=7)
    return [
        (each.get_observations(), each.get_rewards(), each.is_terminated, each.is_truncated)
        for each in episodes
    ]


BOTH, YES = ["a", "b"], {"a": True, "b": True}


def test_a_seat_that_leaves_with_no_observation_keeps_its_reward_and_the_observation_before():
    game = Script(
        (BOTH, {"a": 1, "b": 1}, {}, {}, {}, {}),
        (["b"], {"b": 2}, {"a": 5, "b": 1}, {"a": True}, {}, {}),
        ([], {}, {"b": 7}, {}, {"b": True}, {}),
    )
    assert play(game) == [([0, 1, 1], [0, 5], True, False), ([0, 1, 2, 2], [0, 1, 7], False, True)]
    assert game.seed == 7


def test_a_finished_seat_is_out_though_it_stays_listed_and_reported():
    game = Script(
        (BOTH, {"a": 1, "b": 1}, {"a": 5, "b": 1}, {"a": True, "__all__": False}, {}, {}),
        (BOTH, {"a": 2, "b": 2}, {}, {}, {}, {}),
        (BOTH, {"a": 3, "b": 3}, {"a": 0, "b": 2}, {"b": True}, {}, {}),
    )
    assert play(game) == [([0, 1], [5], True, False), ([0, 1, 2, 3], [1, 0, 2], True, False)]
    assert game.actors == ["ab", "b", "b"]


def test_a_seat_may_join_and_another_stays_out_for_good():
    game = Script(
        (["b"], {"a": 1, "b": 1}, {"a": 5}, {"a": True}, {}, {}),
        (BOTH, {"b": 2}, {"b": 3}, {}, YES, {}),
        start=({"a": 0}, {}),
    )
    assert play(game) == [([0, 1], [5], True, False), ([1, 2], [3], False, True)]


@pytest.mark.parametrize(
    ("infos", "first"), [({"a": {"n": 1}, "b": {}, "common": 2}, {"n": 1}), ({"n": 3}, {"n": 3})]
)
def test_a_seat_gets_its_own_info_or_at_the_start_one_that_all_share(infos, first):
    game = Script(([], {}, {}, YES, {}, {"a": {"n": 2}}), start=({"a": 0, "b": 0}, infos))
    one, other = play_game(make_game(lambda: game), [FixedAgent(0)] * 2, seed=0)
    assert (one.get_infos(), other.get_infos(-1)) == ([first, {"n": 2}], {})


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (
            [(["b"], {"b": 1}, {}, {"a": True}, {}, {}), ([], {}, {"a": 1}, YES, {}, {})],
            "a got a reward after its last step; give it with that step",
        ),
        ([(["a"], {"a": 1}, {}, {}, {}, {})], "b left agents, but was neither terminated nor truncated"),
        *(
            ([step], "step() must return five dicts: observations, rewards, terminations, truncations, infos")
            for step in [([], {}, {}, YES, {}), ([], {}, {}, True, False, {})]
        ),
    ],
)
def test_a_step_that_cannot_be_scored_is_refused(steps, cause):
    with refuses(BROKEN + cause):
        play(Script(*steps))


def test_a_seat_that_goes_on_needs_an_observation():
    with pytest.raises(ValueError, match=rf"^{BROKEN}KeyError\('b'\)"):
        play(Script((BOTH, {"a": 1}, {}, {}, {}, {})))


def test_a_reset_that_gives_only_observations_is_refused():
    with refuses(f"{BROKEN}reset() must return two dicts: observations and infos"):
        play(Script(start=[{"a": 0}]))


def test_how_it_renders_is_passed_on_and_may_be_missing():
    game = Script()
    assert (make_game(lambda: game).metadata, make_game(lambda: game).render_mode) == (
        {"is_parallelizable": True},
        None,
    )
    game.metadata, game.render_mode = {"render_fps": 7}, "ansi"
    assert (make_game(lambda: game).metadata["render_fps"], make_game(lambda: game).render_mode) == (
        7,
        "ansi",
    )


@pytest.mark.parametrize(
    ("wanted", "error", "message"),
    [
        ("a", ValueError, rf"^{BROKEN}step\(\) wants an action of a, which is out; remove it from agents$"),
        ("c", KeyError, "c"),
    ],
)
def test_a_game_that_needs_an_action_of_a_finished_seat_is_refused(wanted, error, message):
    game = Script((BOTH, {"a": 1, "b": 1}, {}, {"a": True}, {}, {}))
    game.step = lambda actions: actions[wanted] if game.actors else Script.step(game, actions)
    with pytest.raises(error, match=message):
        play(game)
