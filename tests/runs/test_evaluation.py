import math

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from refppo import InputError, NotFiniteError
from refppo.arena.whole_games import WholeGames
from refppo.episode import load_episodes
from refppo.runs.agent import Agent
from refppo.runs.building import make_trainer
from refppo.runs.evaluation import evaluate, make_test_environment, play
from tests.environments import TERMINATED, TRUNCATED, Drift, Scripted, global_states
from tests.helpers import refuses
from tests.runs.helpers import settings

HERE = "tests.runs.test_evaluation"


def agent(**changes):
    return Agent(make_trainer(settings(**changes)).policy, settings(**changes))


def uneven():
    return Scripted(([1, 2], TERMINATED), ([7], TRUNCATED), ([1, 1, 0, 9], TERMINATED))


def test_an_evaluation_gives_each_return_and_their_mean_and_spread():
    assert evaluate(agent(env=f"{HERE}:uneven"))._asdict() == {
        "mean_return": 5,
        "std_return": 2,
        "returns": [3, 7],
        "lengths": [2, 1],
        "cut_off": 0,
    }


def test_episodes_that_go_on_too_long_are_cut_off_and_counted():
    result = evaluate(agent(env=f"{HERE}:uneven", eval_episodes=6, eval_max_steps=2))
    assert (result.returns, result.cut_off) == ([3, 7, 2, 3, 7, 2], 2)


def test_episodes_take_consecutive_seeds_from_0_and_share_no_memory():
    player = agent(env_kwargs={"continuous": True}, memory_size=2)
    first, second = evaluate(player).returns
    assert first != second == evaluate(player, seed=1).returns[0]


def test_the_test_environment_may_differ_but_its_spaces_may_not():
    assert evaluate(agent(eval_env_kwargs={"length": 2})).lengths == [2, 2]
    with pytest.raises(InputError, match=r"^the environment has the observation space"):
        evaluate(agent(eval_env="CartPole-v1"))


def broken():
    return Scripted(([0, math.nan], TERMINATED))


def test_a_reward_that_is_not_finite_is_reported_with_its_seed_and_step():
    with refuses("evaluation with seed 4, step 1: the reward is NaN or infinite", NotFiniteError):
        evaluate(agent(env=f"{HERE}:broken"), seed=4)


class Scribbler(Scripted):
    """Reuses its observation and its info, wipes the action that it gets, and allows one action at a time."""

    def __init__(self):
        super().__init__(([1, 2], TERMINATED), ([3], TRUNCATED), action_space=spaces.MultiDiscrete([2]))
        self.buffer = np.zeros(2, np.float32)

    def observe(self):
        self.buffer[:], self.info["action_mask"] = super().observe(), [self.time % 2, 1 - self.time % 2]
        return self.buffer

    def step(self, action):
        action[:] = 9
        return super().step(action)


def test_a_recording_holds_what_happened_whatever_the_environment_does_to_its_arrays(tmp_path):
    evaluate(agent(env=f"{HERE}:Scribbler"), seed=5, record=tmp_path / "played")
    first, second = load_episodes(tmp_path / "played")
    assert (first.id_, second.id_, first.is_terminated, second.is_truncated) == ("seed5", "seed6", True, True)
    assert np.array(first.get_observations()).tolist() == [[0, 0], [0, 1], [0, 2]]
    assert (np.array(first.get_actions()).tolist(), list(first.rewards)) == ([[1], [0]], [1, 2])
    assert [info["action_mask"] for info in first.infos] == [[0, 1], [1, 0], [0, 1]]
    assert (first.observation_space, first.action_space) == (
        Scripted.observation_space,
        Scribbler().action_space,
    )
    assert first.extra_model_outputs == {}


class Uncopyable(Drift):
    def reset(self, **options):
        return super().reset(**options)[0], {"handle": (item for item in [])}

    def step(self, action):
        return *super().step(action)[:4], {"handle": (item for item in [])}


def test_infos_need_not_be_copyable_unless_they_are_recorded():
    assert evaluate(agent(env=f"{HERE}:Uncopyable")).lengths == [5, 5]


def test_a_policy_with_memory_can_learn_from_its_own_recording(tmp_path):
    evaluate(agent(memory_size=2), record=tmp_path / "played")
    episodes = load_episodes(tmp_path / "played")
    assert [memory.any() for memory in episodes[0].extra_model_outputs["memory"]] == [False] + [True] * 4
    assert make_trainer(settings(memory_size=2)).update(episodes).steps == 10


def test_a_video_has_every_frame_of_every_episode(tmp_path):
    from PIL import Image

    evaluate(agent(env="tests.runs.helpers:Paid"), video=tmp_path / "film.gif")
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == 2 * 4


def test_on_a_game_an_agent_is_evaluated_in_each_seat_in_turn():
    config = settings(env="tests.arena.helpers:Bids", env_kwargs={"bonuses": [10, 20]}, eval_episodes=4)
    returns = evaluate(Agent(make_trainer(config).policy, config)).returns
    assert [total // 10 for total in returns] == [1, 2, 1, 2]


@pytest.mark.parametrize("ending", [TERMINATED, TRUNCATED])
def test_a_game_that_ends_before_the_agent_has_moved_counts(ending, tmp_path):
    chosen = agent(env="tests.arena.helpers:Folds", env_kwargs={"ending": list(ending)})
    assert evaluate(chosen, record=tmp_path / "games") == (0, 1, [-1, 1], [1, 0], 0)
    assert make_test_environment(chosen).redeals is False
    unplayed = load_episodes(tmp_path / "games")[1]
    assert (unplayed.is_terminated, unplayed.is_truncated, unplayed.custom_data) == (*ending, {"return": 1})


@pytest.fixture
def short_limits(monkeypatch):
    monkeypatch.setattr("refppo.arena.whole_games.LONGEST_HIDDEN_LIMIT", 6)
    monkeypatch.setattr("refppo.runs.evaluation.CUT_OFF", 2)


def limited():
    return TimeLimit(Drift(length=99), 9)


@pytest.mark.parametrize(
    ("changes", "lengths", "cut_off"),
    [
        ({"env": f"{HERE}:limited"}, [9, 9], 0),
        ({"env_kwargs": {"length": 6}}, [6, 6], 0),
        ({"env_kwargs": {"length": 7}}, [2, 2], 2),
        ({"env_kwargs": {"length": 9}, "eval_max_steps": 8}, [8, 8], 2),
    ],
    ids=["declared", "hidden", "none", "the user's"],
)
def test_an_episode_runs_to_the_time_limit_and_is_cut_off_only_if_there_is_none(
    short_limits, changes, lengths, cut_off
):
    assert evaluate(agent(**changes))[-2:] == (lengths, cut_off)


def test_an_evaluation_that_starts_again_keeps_its_seed_and_records_and_films_only_what_it_reports(
    short_limits, tmp_path
):
    from PIL import Image

    endless = agent(env="tests.runs.helpers:Paid", env_kwargs={"rewards": [1] * 9}, eval_episodes=1)
    evaluate(endless, 4, tmp_path / "played", tmp_path / "film.gif")
    assert [(episode.id_, len(episode)) for episode in load_episodes(tmp_path / "played")] == [("seed4", 2)]
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == 3


def test_an_episode_that_is_not_recorded_holds_no_observations():
    assert set(play(agent(), WholeGames(Drift()), 0, math.inf, is_recorded=False).get_observations()) == {
        None
    }


def test_a_stochastic_evaluation_that_starts_again_gives_what_the_same_cut_off_gives_at_once(short_limits):
    players = [
        agent(env_kwargs={"length": 9, "continuous": True}, eval_max_steps=limit) for limit in (None, 2)
    ]
    for player in players:
        player.generator = np.random.default_rng(0)
    assert evaluate(players[0]) == evaluate(players[1])


@pytest.mark.parametrize("recorder", ["gymnasium", "own"])
def test_whole_games_are_played_and_their_true_scores_reported(recorder, tmp_path):
    chosen = agent(env="tests.environments:arcade", env_kwargs={"recorder": recorder}, eval_episodes=3)
    result = evaluate(chosen, record=tmp_path / "games")
    assert (result.returns, result.lengths, result.cut_off) == ([60] * 3, [6] * 3, 0)
    assert [each.observations[-1][0] for each in load_episodes(tmp_path / "games")] == [6] * 3


def test_a_game_that_is_cut_off_has_its_true_score_so_far():
    result = evaluate(agent(env="tests.environments:arcade", eval_max_steps=3))
    assert (result.returns, result.cut_off) == ([30, 30], 2)


def test_the_hidden_state_is_cleared_at_each_life_as_in_training(tmp_path):
    evaluate(agent(env="tests.environments:arcade", memory_size=1), record=tmp_path / "games")
    memories = load_episodes(tmp_path / "games")[0].get_extra_model_outputs("memory")
    assert [each.any() for each in memories] == [False, True] * 3


def test_an_environment_that_draws_from_the_globals_repeats_and_leaves_them_as_they_were():
    chosen = agent(env="tests.environments:Careless")
    first = evaluate(chosen).returns
    np.random.rand()
    before = global_states()
    assert first == evaluate(chosen).returns
    assert (len(set(first)), global_states()) == (2, before)
