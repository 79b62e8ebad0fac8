from types import SimpleNamespace

import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from refppo.arena.agents import FixedAgent
from refppo.arena.games import make_game
from refppo.arena.self_play import Pool, SelfPlay, make_single
from tests.arena.helpers import Bids, Counter, Dice, Folds, Turns
from tests.environments import TERMINATED, TRUNCATED, Drift
from tests.helpers import refuses


def pool_of(*actions, size=9):
    pool = Pool(size)
    for action in actions:
        pool.add(FixedAgent(action))
    return pool


def openings(table, seeds):
    """What the opponent opens with in each game, where the learner is second."""
    for seed in seeds:
        table.reset(seed=2 * seed + 1)
    return [action for _, action in table.game.actions[-len(seeds) :]]


def test_the_pool_keeps_the_latest_snapshots():
    assert [agent.action for agent in pool_of(1, 2, 3, 4, 5, size=2).members] == [4, 5]


def test_by_default_the_pool_keeps_five():
    assert Pool().size == 5


def test_a_snapshot_is_frozen():
    pool, agent = Pool(2), Counter()
    pool.add(agent)
    agent.act("later")
    assert pool.members[0].seen == []


@pytest.mark.parametrize("ending", [TERMINATED, TRUNCATED])
def test_a_step_lasts_until_the_learners_next_turn_and_counts_a_loss_on_the_opponents_move(ending):
    game = Turns(
        ("a", {"a": 1}), ("b", {"a": 10}), ("a", {}), ("b", {"a": -5}), ending=ending, info={"note": 1}
    )
    table = SelfPlay(game, pool_of(2))
    observation, info = table.reset(seed=0)
    assert (observation.tolist(), info) == ([0, 0], {"note": 1})
    observation, *rest = table.step(0)
    assert (observation.tolist(), rest) == ([2, 0], [11, False, False, {"note": 1}])
    observation, *rest = table.step(1)
    assert (observation.tolist(), rest) == ([4, 0], [-5, *ending, {"note": 1}])
    assert game.actions == [("a", 0), ("b", 2), ("a", 1), ("b", 2)]


def test_a_reward_before_the_learners_first_move_goes_with_that_move_alone():
    table = SelfPlay(Turns(("a", {"b": 5}), ("b", {"b": 1}), ("b", {"b": 2})), pool_of(0))
    table.reset(seed=1)
    assert [table.step(0)[1], table.step(0)[1]] == [6, 2]


def test_consecutive_seeds_give_consecutive_seats_and_reach_the_game():
    game = Turns(("a", {}), ("b", {}), ("c", {}), seats="abc")
    table = SelfPlay(game, pool_of(0))
    assert [table.reset(seed=seed, options={"a": 1})[0][1] for seed in range(4)] == [0, 1, 2, 0]
    assert game.resets == [(seed, {"a": 1}) for seed in range(4)]


def test_a_reset_with_no_seed_goes_on_from_the_last_one():
    game = Turns()
    table = SelfPlay(game, pool_of(0))
    for seed in (5, None, None):
        table.reset(seed=seed)
    table.reset(seed=5)
    table.reset()
    assert [seed for seed, _ in game.resets] == [5, 6, 7, 5, 6]
    fresh = SelfPlay(game, pool_of(0))
    fresh.reset()
    assert game.resets[-1] == (0, None)


def test_an_opponent_sees_its_own_observation_and_the_info():
    pool = Pool(1)
    pool.add(SimpleNamespace(act=lambda observation, info: (observation.tolist(), info)))
    assert openings(SelfPlay(Turns(info={"note": 1}), pool), [0]) == [([0, 0], {"note": 1})]


def test_the_seed_draws_the_opponent_from_the_whole_pool():
    table = SelfPlay(Turns(), pool_of(0, 2))
    assert set(openings(table, range(12))) == {0, 2}
    assert openings(table, range(12)) == openings(table, range(12))


def test_with_an_empty_pool_the_opponent_is_random():
    assert set(openings(SelfPlay(Turns(), Pool(1)), range(12))) == {0, 1, 2}


def test_one_game_can_be_replayed_against_an_earlier_pool():
    table = SelfPlay(Turns(), pool_of(1, size=1))
    table.reset(seed=1)
    table.pool.add(FixedAgent(2))
    table.replayed.append(table.candidates)
    assert openings(table, [0, 0]) == [1, 2]


def test_a_game_that_ends_before_the_learner_has_moved_is_dealt_again_in_the_next_seat():
    game = Turns(("a", {"a": 1, "b": -1}))
    table = SelfPlay(game, pool_of(0))
    assert table.reset(seed=3)[0].tolist() == [0, 0]
    assert (table.step(0)[1], game.resets) == (1, [(3, None), (4, None)])


def test_a_game_in_which_nobody_ever_moves_is_refused():
    game = Turns(seats="a")
    game.last = lambda: (0, 0, True, False, {})
    with refuses("100 games in a row ended before the learner had moved; check the game's rules"):
        SelfPlay(game, pool_of(0)).reset(seed=0)
    assert len(game.resets) == 100


@pytest.mark.parametrize("method", ["observation_space", "action_space"])
def test_seats_with_different_spaces_are_refused(method):
    game = Turns(seats="abc")
    setattr(game, method, lambda seat: spaces.Discrete(2 + (seat == "c")))
    with refuses("the game's seats differ in their spaces; self-play needs them alike, so pad them"):
        SelfPlay(game, Pool(1))


def test_it_has_the_games_spaces_and_pictures_and_closes_it():
    game = Turns()
    with SelfPlay(game, pool_of(0)) as table:
        table.reset(seed=1)
        assert (table.render(), table.metadata) == ("after 1 moves", {"render_fps": 7})
    assert (table.observation_space.shape, table.action_space.n, game.closed) == ((2,), 3, True)


def test_gymnasiums_checker_takes_it_for_an_ordinary_environment():
    check_env(SelfPlay(make_game(Bids, rounds=3), Pool(1)), skip_render_check=True)


def test_only_a_game_is_wrapped():
    pool = Pool(1)
    table = make_single(Turns, pool, seats="xy")
    assert (table.pool, table.game.possible_agents) == (pool, ["x", "y"])
    assert isinstance(make_single(Drift, pool), Drift)


def test_two_tables_do_not_share_an_opponents_memory():
    pool = Pool(1)
    pool.add(Counter())
    tables = [SelfPlay(make_game(Bids, rounds=3), pool) for _ in range(2)]
    for table in tables:
        table.reset(seed=1)
    assert [table.step(0).observation.item() for table in tables * 2] == [0, 0, 1, 1]


def test_an_opponent_that_seats_itself_need_not_be_copied():
    pool = Pool()
    pool.members = (SimpleNamespace(seated=lambda seat: FixedAgent(2), uncopyable=(item for item in ())),)
    assert openings(SelfPlay(Turns(), pool), [0]) == [2]


def test_a_pool_has_room_for_at_least_one():
    with refuses("the pool's size is 0; give 1 or more"):
        Pool(0)


def test_it_renders_as_its_game_does_and_a_game_need_not_say_how():
    game = Turns()
    del game.metadata
    assert (SelfPlay(game, Pool()).render_mode, SelfPlay(game, Pool()).metadata) == (None, {})
    game.render_mode = "ansi"
    assert SelfPlay(game, Pool()).render_mode == "ansi"


def test_without_redealing_a_game_may_be_over_at_its_reset():
    table = SelfPlay(Folds(), pool_of(0))
    table.redeals = False
    table.reset(seed=1)
    assert (table.game.resets, table.referee.turn[1:3]) == ([(1, None)], (1, True))


def test_an_opponent_with_a_generator_does_not_repeat_its_moves_in_every_game():
    pool = Pool()
    pool.add(Dice())
    assert len(set(openings(SelfPlay(Turns(), pool), range(9)))) > 2


def test_a_game_that_never_comes_to_the_learner_is_refused(monkeypatch):
    monkeypatch.setattr("refppo.arena.self_play.MAX_STEPS", 3)
    with refuses("b has had no turn for 3 moves; check the game's agent_selection"):
        SelfPlay(Turns(*[("a", {})] * 9), pool_of(0)).reset(seed=1)


def test_a_game_that_is_refused_for_self_play_is_closed():
    game = Turns()
    game.action_space = lambda seat: spaces.Discrete(ord(seat))
    with pytest.raises(ValueError, match="differ in their spaces"):
        make_single(lambda: game, Pool())
    assert game.closed
