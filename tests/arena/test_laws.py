"""What holds for any game, whatever its order of turns, its rewards and its masks."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from refppo.arena.agents import FixedAgent, RandomAgent
from refppo.arena.benchmark import benchmark
from refppo.arena.matches import tally
from refppo.arena.play import play_game
from refppo.arena.self_play import Pool, SelfPlay
from refppo.arena.tournament import win_rates
from refppo.runs.agent import Agent
from tests.arena.helpers import Turns
from tests.core.helpers import small_policy
from tests.environments import BOTH, TERMINATED, TRUNCATED
from tests.helpers import costly
from tests.runs.helpers import settings


class Wagers(Turns):
    """Each move's rewards are multiplied by its action minus a number that is drawn from the seed.

    `given` has what each seat got in each game, as the game itself counts it.
    """

    def __init__(self, *moves, **more):
        super().__init__(*moves, **more)
        self.stakes, self.given = moves, []

    def reset(self, seed=None, options=None):
        self.moves, self.luck = list(self.stakes), np.random.default_rng(seed).integers(3)
        self.given.append(dict.fromkeys(self.possible_agents, 0))
        super().reset(seed, options)

    def step(self, action):
        if action is not None:
            mover, stakes = self.stakes[self.time]
            rewards = {seat: stake * (action - self.luck) for seat, stake in stakes.items()}
            self.moves[self.time] = mover, rewards
            for seat, reward in rewards.items():
                self.given[-1][seat] += reward
        super().step(action)


@st.composite
def games(draw, seats):
    """What makes a game. A seat may move twice in a row or never, and get rewards on any move."""
    seats = draw(st.sampled_from(seats))
    stakes = st.fixed_dictionaries(dict.fromkeys(seats, st.integers(-2, 2)))
    moves = draw(st.lists(st.tuples(st.sampled_from(seats), stakes), min_size=1, max_size=4))
    return partial(Wagers, *moves, seats=seats, ending=draw(st.sampled_from([TERMINATED, TRUNCATED, BOTH])))


GAMES, DUELS = games(["ab", "abc"]), games(["ab"])
AGENTS = st.sampled_from([RandomAgent(), FixedAgent(0), FixedAgent(1), FixedAgent(2)])
SEEDS = st.integers(0, 2**32)


def lineup(data, game):
    return [data.draw(AGENTS) for _ in game.possible_agents]


# One game


@costly
@given(GAMES, SEEDS, st.data())
def test_each_seats_episode_has_its_moves_and_its_rewards_add_up_to_what_the_game_gave(make, seed, data):
    game = make()
    for seat, episode in zip(game.possible_agents, play_game(game, lineup(data, game), seed)):
        moves = [action for mover, action in game.actions if mover == seat]
        assert episode.get_actions() == moves
        assert episode.custom_data["return"] == game.given[0][seat]
        assert sum(episode.get_rewards()) == (game.given[0][seat] if moves else 0)


class Masked(Turns):
    """One seat moves once for each mask, which has a list of flags for each part of the action."""

    def __init__(self, space, masks):
        super().__init__(*[("a", {})] * len(masks), seats="a")
        self.space, self.masks = space, masks

    def action_space(self, agent):
        return self.space

    def observe(self, agent):
        self.infos[agent] = {"action_mask": np.concatenate(self.masks[self.time % len(self.masks)])}
        return super().observe(agent)


@costly
@given(st.lists(st.integers(1, 4), min_size=1, max_size=2), st.integers(-2, 2), SEEDS, st.data())
def test_runs_and_the_random_agent_play_only_legal_moves_under_any_mask(sizes, start, seed, data):
    is_single = len(sizes) == 1
    space = (
        spaces.Discrete(*sizes, start=start) if is_single else spaces.MultiDiscrete(sizes, start=[start] * 2)
    )
    parts = [st.lists(st.booleans(), min_size=size, max_size=size).filter(any) for size in sizes]
    masks = data.draw(st.lists(st.tuples(*parts), min_size=1, max_size=3))
    policy, repeating = small_policy(Turns().observation_space("a"), space), settings(action_repeat=2)
    for agent in RandomAgent(), Agent(policy, repeating), Agent(policy, repeating, np.random.default_rng(0)):
        play_game(game := Masked(space, masks), [agent], seed)
        for mask, (_, action) in zip(masks, game.actions, strict=True):
            for flags, choice in zip(mask, np.ravel(action), strict=True):
                assert choice in np.flatnonzero(flags) + start


# Matches


@given(
    st.lists(st.lists(st.integers(-1, 1), min_size=3, max_size=3), min_size=1, max_size=6), st.integers(0, 2)
)
def test_the_highest_return_wins_or_draws_if_it_is_shared_and_any_other_loses(returns, agent):
    wins = sum(game[agent] == max(game) and game.count(max(game)) == 1 for game in returns)
    draws = sum(game[agent] == max(game) and game.count(max(game)) > 1 for game in returns)
    losses = sum(game[agent] < max(game) for game in returns)
    assert tally(np.array(returns, float), agent) == (wins, draws, losses)


@costly
@given(GAMES, st.integers(1, 4), SEEDS, st.data())
def test_wins_draws_and_losses_add_up_to_the_games_and_the_returns_to_what_they_gave(
    make, episodes, seed, data
):
    game = make()
    [scores] = benchmark([lambda: game], lineup(data, game), episodes=episodes, seed=seed)
    assert {score.wins + score.draws + score.losses for score in scores} == {episodes}
    assert sum(score.wins for score in scores) <= episodes
    total = sum(sum(given.values()) for given in game.given)
    assert sum(score.mean_return for score in scores) == pytest.approx(total / episodes)


@costly
@given(DUELS, AGENTS, AGENTS, st.sampled_from([2, 4]), SEEDS)
def test_over_an_even_number_of_games_swapping_two_agents_mirrors_the_result(
    make, one, other, episodes, seed
):
    [[first, second]] = benchmark([make], [one, other], episodes=episodes, seed=seed)
    assert benchmark([make], [other, one], episodes=episodes, seed=seed) == [[second, first]]
    assert (first.wins, first.draws, first.losses) == (second.losses, second.draws, second.wins)


@costly
@given(GAMES, AGENTS, SEEDS)
def test_each_deal_is_played_from_every_seat_so_equal_agents_get_equal_scores(make, agent, seed):
    seats = len(make().possible_agents)
    [scores] = benchmark([make], [agent] * seats, episodes=seats, seed=seed)
    assert scores == [scores[0]] * seats


@costly
@given(GAMES, SEEDS)
def test_the_same_seed_gives_the_same_match(make, seed):
    first, second = make(), make()
    agents = [RandomAgent() for _ in first.possible_agents]
    benchmark([lambda: first], agents, episodes=2, seed=seed)
    benchmark([lambda: second], agents, episodes=2, seed=seed)
    assert (first.actions, first.given) == (second.actions, second.given)


# The win-rate matrix


@costly
@given(DUELS, st.lists(AGENTS, min_size=1, max_size=3), st.integers(1, 3), SEEDS)
def test_win_rates_lie_between_0_and_1_and_opposite_entries_sum_to_1(make, agents, episodes, seed):
    matrix = np.array(win_rates(make, agents, episodes=episodes, seed=seed))
    assert ((matrix >= 0) & (matrix <= 1)).all()
    assert matrix + matrix.T == pytest.approx(1)


@costly
@given(DUELS, st.lists(AGENTS, min_size=3, max_size=3), SEEDS)
def test_a_win_rate_is_the_share_of_wins_in_that_pairs_own_match_with_a_draw_as_a_half(make, agents, seed):
    matrix = win_rates(make, agents, episodes=2, seed=seed)
    for row, column in (0, 1), (2, 0), (1, 2):
        [[score, _]] = benchmark([make], [agents[row], agents[column]], episodes=2, seed=seed)
        assert matrix[row][column] == (score.wins + score.draws / 2) / 2


# Self-play


@given(st.integers(1, 4), st.lists(st.integers(), max_size=8))
def test_the_pool_holds_the_latest_snapshots_as_they_were_and_never_more_than_its_size(size, actions):
    pool, learner = Pool(size), FixedAgent(None)
    for added, action in enumerate(actions, 1):
        learner.action = action
        pool.add(learner)
        assert [member.action for member in pool.members] == actions[:added][-size:]


@costly
@given(GAMES, st.lists(AGENTS, max_size=2), st.integers(0, 2), SEEDS)
def test_in_self_play_the_learner_steps_on_its_own_moves_and_gets_all_its_seats_rewards(
    make, rivals, action, seed
):
    game, pool = make(), Pool()
    for rival in rivals:
        pool.add(rival)
    table, rewards, is_done = SelfPlay(game, pool), [], False
    table.reset(seed=seed)
    while not is_done:
        _, reward, terminated, truncated, _ = table.step(action)
        rewards.append(reward)
        is_done = terminated or truncated
    assert len(rewards) == [mover for mover, _ in game.moves].count(table.seat)
    assert sum(rewards) == game.given[-1][table.seat]
