import random
from collections import Counter as Tally
from threading import Lock
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces

from refppo.arena.agents import FixedAgent, RandomAgent, Seat, ask, own_copy, take_seats
from tests.arena.helpers import Counter, Dice, Turns
from tests.helpers import refuses


def seat(action_space, seed=0):
    return Seat(spaces.Discrete(1), action_space, np.random.default_rng(seed))


def draws(agent, count=20, **info):
    return [np.asarray(agent.act(0, info)).tolist() for _ in range(count)]


def test_the_random_agent_follows_its_seats_seed_and_shares_no_generator():
    space = spaces.Discrete(1000)
    first, twin, other = (RandomAgent().seated(seat(space, seed)) for seed in (0, 0, 1))
    assert draws(first) == draws(twin) != draws(other)


def test_the_random_agent_takes_each_legal_action_about_equally_often():
    agent = RandomAgent().seated(seat(spaces.Discrete(4, start=10)))
    counts = Tally(draws(agent, 100, action_mask=[0, 1, 0, 1]))
    assert counts.keys() == {11, 13}
    assert 35 <= counts[11] <= 65  # three standard deviations


def test_the_random_agent_obeys_the_mask_of_each_part():
    agent = RandomAgent().seated(seat(spaces.MultiDiscrete([2, 3])))
    assert draws(agent, 2, action_mask=[0, 1, 0, 0, 1]) == [[1, 2], [1, 2]]


def test_the_random_agent_refuses_a_mask_that_allows_nothing():
    with refuses("the random agent: the action_mask leaves no legal action; allow one, or end the episode"):
        draws(RandomAgent().seated(seat(spaces.Discrete(2))), action_mask=[0, 0])


@pytest.mark.parametrize(
    ("space", "given", "expected"),
    [
        (spaces.Discrete(3), 2, 2),
        (spaces.Box(-1, 1, (1,)), 0.5, [0.5]),
        (spaces.MultiDiscrete([2, 3]), [1, 2], [1, 2]),
        (spaces.Tuple([spaces.Discrete(2)] * 2), (1, 0), [1, 0]),
    ],
)
def test_a_fixed_action_takes_the_form_of_the_space(space, given, expected):
    action = FixedAgent(given).seated(seat(space)).act(0)
    assert action in space
    assert np.asarray(action).tolist() == expected


@pytest.mark.parametrize(
    ("space", "given"),
    [
        (spaces.Discrete(3), 3),
        (spaces.Discrete(3), "rock"),
        (spaces.Discrete(3), 10**30),
        (spaces.MultiDiscrete([2, 3]), [0.5, 1]),
        (spaces.MultiDiscrete([2, 3]), [1]),
    ],
)
def test_a_fixed_action_outside_the_space_is_refused(space, given):
    with refuses(f"the fixed action {given!r} is not in {space}; give one that is"):
        FixedAgent(given).seated(seat(space))


def test_one_agent_in_several_seats_has_a_blank_memory_of_its_own_in_each():
    agent, other = Counter(), Counter()
    agent.act("an earlier game")
    seated = take_seats(Turns(seats="abc"), [agent, other, agent], np.random.default_rng(0))
    assert [seated[name].act(name) for name in "abcac"] == [0, 0, 0, 1, 1]
    assert (agent.seen, other.seen) == (["a", "a"], ["b"])


def test_an_agent_that_asks_is_told_its_own_seats_spaces_and_gets_a_generator_of_its_own():
    game = Turns()
    game.observation_space, game.action_space = str.upper, "{}!".format
    curious = SimpleNamespace(seated=FixedAgent)
    first, second = (
        agent.action for agent in take_seats(game, [curious] * 2, np.random.default_rng(0)).values()
    )
    assert (first[:2], second[:2]) == (("A", "a!"), ("B", "b!"))
    assert first.generator.random() != second.generator.random()


def test_a_thing_without_act_is_refused():
    with refuses("a str is not an agent; give an object with an act method"):
        take_seats(Turns(), ["random", "random"], np.random.default_rng(0))


def test_the_info_goes_only_to_an_agent_that_names_it():
    assert ask(SimpleNamespace(act=lambda seen, info: (seen, info)), 1, {"a": 2}) == (1, {"a": 2})
    assert ask(SimpleNamespace(act=lambda seen, greedy=False: (seen, greedy)), 1, {"a": 2}) == (1, False)


def test_an_agent_that_gives_no_action_is_refused():
    with refuses("FixedAgent.act gave None; return an action"):
        ask(FixedAgent(None), 0, {})


def test_the_random_agent_obeys_a_mask_in_the_observation():
    agent = RandomAgent().seated(Seat(None, spaces.Discrete(9), np.random.default_rng(0)))
    assert {agent.act({"action_mask": np.arange(9) == 4}, {}) for _ in range(9)} == {4}


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (lambda: np.random.default_rng(0), lambda own: own.random()),
        (lambda: np.random.Generator(np.random.Philox(0)), lambda own: own.random()),
        (lambda: np.random.default_rng(0), lambda own: own.spawn(1)[0].random()),
        (lambda: np.random.RandomState(0), lambda own: own.rand()),
        (lambda: random.Random(0), lambda own: own.random()),
        (lambda: torch.Generator().manual_seed(0), lambda own: torch.rand((), generator=own).item()),
        (lambda: spaces.Box(0, 1, (), seed=0), lambda own: own.sample().item()),
    ],
)
def test_each_generator_of_a_copy_follows_the_seed_and_draws_numbers_of_its_own(make, draw):
    agent = SimpleNamespace(deep={"pair": [make(), make()]})
    first, twin, other = (
        [*map(draw, own_copy(agent, np.random.default_rng(seed)).deep["pair"])] for seed in (1, 1, 2)
    )
    assert first == twin
    assert len({*first, *other, draw(make())}) == 5
    assert draw(agent.deep["pair"][0]) == draw(make())


@pytest.mark.parametrize("part", [Lock(), torch.ones((), requires_grad=True) * 2])
def test_an_agent_that_cannot_be_copied_is_refused(part):
    with pytest.raises(
        ValueError, match=r"(?s)^cannot copy an agent \(.*(lock|Tensors).*\); give it a __deepcopy__ that"
    ):
        own_copy([part], np.random.default_rng(0))


class Reseeding(Dice):
    reset = Dice.__init__


@pytest.mark.parametrize("kind", [Dice, Reseeding])
def test_one_agent_rolls_other_numbers_in_each_of_its_seats(kind):
    def rolls():
        seated = take_seats(Turns(seats="abc"), [kind()] * 3, np.random.default_rng(0))
        return {tuple(agent.act(0) for _ in range(9)) for agent in seated.values()}

    assert (len(rolls()), rolls()) == (3, rolls())


def test_an_agent_that_plays_at_other_tables_is_left_as_it_was():
    agent = Counter()
    agent.act("elsewhere")
    seated = take_seats(Turns(), [agent, agent], np.random.default_rng(0), shared=[agent])
    assert ([each.act(0) for each in seated.values()], agent.seen) == ([0, 0], ["elsewhere"])


def test_what_an_agent_seats_is_its_own_affair_and_is_not_copied():
    made = Counter()
    agent = SimpleNamespace(seated=lambda seat: made)
    assert take_seats(Turns(), [agent, agent], np.random.default_rng(0), shared=[agent])["b"] is made
