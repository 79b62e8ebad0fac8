from types import SimpleNamespace

import numpy as np
import pytest

from refppo.arena.agents import FixedAgent, RandomAgent
from refppo.arena.games import make_game
from refppo.arena.play import play_game
from refppo.errors import InputError, NotFiniteError
from tests.arena.helpers import Bids, Counter, Turns
from tests.environments import TERMINATED, TRUNCATED
from tests.helpers import refuses

TWO = [FixedAgent(1), FixedAgent(2)]


def scripted(*actions):
    moves = iter(actions)
    return SimpleNamespace(act=lambda observation: next(moves))


def test_a_seats_reward_is_all_that_it_got_until_its_next_turn():
    game = Turns(("a", {"a": 1}), ("b", {"a": 10, "b": 2}), ("a", {"a": 100, "b": 20}), ("b", {"a": -1000}))
    first, second = play_game(game, TWO, seed=0)
    assert (first.get_rewards(), second.get_rewards()) == ([11, -900], [22, 0])
    assert (first.custom_data["return"], second.custom_data["return"]) == (-889, 22)


def test_a_reward_before_a_seats_first_move_goes_with_that_move():
    game = Turns(("a", {"b": 5}), ("b", {"b": 1}), ("b", {"b": 2}))
    assert play_game(game, TWO, seed=0)[1].get_rewards() == [6, 2]


def test_a_game_may_end_before_a_seat_has_moved():
    _, loser = play_game(Turns(("a", {"a": 1, "b": -1})), TWO, seed=0)
    loser.validate()
    assert (len(loser), loser.is_terminated, loser.custom_data["return"]) == (0, True, -1)


@pytest.mark.parametrize("ending", [TERMINATED, TRUNCATED])
def test_each_seat_gets_its_own_observations_actions_and_ending(ending):
    game = Turns(("a", {}), ("b", {}), ("a", {}), ending=ending, info={"note": 1})
    first, second = play_game(game, TWO, seed=7)
    assert np.array(first.get_observations()).tolist() == [[0, 0], [2, 0], [3, 0]]
    assert np.array(second.get_observations()).tolist() == [[1, 1], [3, 1]]
    assert (first.get_actions(), second.get_actions(), second.get_infos()) == ([1, 1], [2], [{"note": 1}] * 2)
    assert (game.actions, game.resets) == ([("a", 1), ("b", 2), ("a", 1)], [(7, None)])
    assert [(episode.is_terminated, episode.is_truncated) for episode in (first, second)] == [ending] * 2


def test_an_episode_names_its_seat_its_seed_and_its_spaces():
    game = Turns()
    game.observation_space, game.action_space = str.upper, "{}!".format
    _, second = play_game(game, [Counter(), Counter()], seed=7)
    assert (second.id_, second.agent_id, second.observation_space, second.action_space) == (
        "b-seed7",
        "b",
        "B",
        "b!",
    )


def test_an_agent_sees_its_own_observation_and_the_info():
    echo = SimpleNamespace(act=lambda observation, info: int(observation[1]) + info["note"])
    game = Turns(info={"note": 10})
    play_game(game, [echo, echo], seed=0)
    assert game.actions == [("a", 10), ("b", 11)]


def test_an_agents_decision_is_recorded_in_place_of_the_action_and_kept_from_later_changes():
    class Sampler:
        refppo_decision = [0], {"action_logp": -1}

        def act(self, observation):
            self.refppo_decision[0][0] += 1
            return 0

    first, _ = play_game(Turns(("a", {}), ("a", {})), [Sampler(), Counter()], seed=0)
    assert (first.get_actions(), first.get_extra_model_outputs("action_logp")) == ([[1], [2]], [-1, -1])


def test_an_agent_may_have_a_method_of_its_own_called_decision():
    class Thinker:
        def decision(self):
            return 2

        def act(self, observation):
            return self.decision()

    assert play_game(Turns(), [Thinker(), Counter()], seed=0)[0].get_actions() == [2]


def test_in_a_simultaneous_game_each_seat_gets_each_rounds_reward():
    first, second = play_game(make_game(Bids, bonuses=(10, 20), rounds=3), [Counter()] * 2, seed=0)
    assert (first.get_rewards(), second.get_rewards()) == ([10, 11, 12], [20, 21, 22])


def test_the_seed_decides_the_random_agents_moves():
    game = make_game(Bids, rounds=9)
    first, twin, other = (play_game(game, [RandomAgent()] * 2, seed)[0].get_actions() for seed in (0, 0, 1))
    assert first == twin != other


def test_in_tic_tac_toe_the_loser_is_charged_for_the_winners_move_and_has_its_masks():
    winner, loser = play_game(make_game("classic/tictactoe_v3"), [scripted(0, 1, 2), scripted(3, 4)], seed=0)
    assert (winner.get_rewards(), loser.get_rewards()) == ([0, 0, 1], [0, -1])
    assert loser.get_infos(1)["action_mask"].tolist() == [0, 0, 1, 0, 1, 1, 1, 1, 1]


def test_an_observation_may_be_a_dictionary_without_a_mask():
    game = Turns()
    game.observe = lambda seat: {"board": 1}
    assert play_game(game, TWO, seed=0)[0].get_infos() == [{}, {}]


def test_too_few_and_too_many_agents_are_refused():
    with refuses("too few agents: 1 for 2 seats; add more, or repeat one"):
        play_game(Turns(), TWO[:1], seed=0)
    with refuses("too many agents: 4 for 2 seats; drop some, or hold a tournament"):
        play_game(Turns(), TWO * 2, seed=0)


def test_a_game_may_take_max_steps_moves_of_a_seat_and_no_more():
    game = Turns(*[("b", {})] * 3)
    assert len(play_game(game, TWO, seed=0, max_steps=3)[1]) == 3
    with refuses("the game has not ended after 2 moves of b; give it a limit of its own, or raise max_steps"):
        play_game(game, TWO, seed=0, max_steps=2)


def test_by_default_a_game_is_given_up_after_ten_thousand_moves_of_a_seat():
    with pytest.raises(InputError, match=r"^the game has not ended after 10000 moves of 0;"):
        play_game(make_game(Bids, rounds=10_001), TWO, seed=0)


def test_a_reward_that_is_no_number_is_refused():
    with refuses("seat b: the reward is NaN or infinite", NotFiniteError):
        play_game(Turns(("a", {"b": np.nan})), TWO, seed=0)


def test_the_seed_decides_what_an_agent_draws_from_the_global_generators():
    careless = SimpleNamespace(act=lambda observation: np.random.rand())
    first, twin, other = (play_game(Turns(), [careless] * 2, seed)[0].get_actions() for seed in (0, 0, 1))
    assert first == twin != other
