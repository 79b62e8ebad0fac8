import operator
import random
from pathlib import Path
from types import SimpleNamespace

import pytest
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward

from refppo import InputError, NotFiniteError
from refppo.runs.evaluation import evaluate
from refppo.runs.log import read_log
from refppo.runs.studies import trial as module
from refppo.runs.studies.trial import Meter, Metered, Result, TimedOutError, Trial, run_trial
from tests.environments import TERMINATED, TRUNCATED, Scripted
from tests.helpers import refuses
from tests.runs.helpers import settings, train
from tests.runs.studies.helpers import Fixed, at_once, trial


def attempt(*arguments):
    return at_once(lambda: module.attempt(*arguments)).result()


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100)
    monkeypatch.setattr(module, "monotonic", lambda: clock.now)
    return clock


@pytest.fixture
def run_with(monkeypatch):
    """Runs a trial of a learner that has no module of its own."""

    def run(learner, **settings):
        monkeypatch.setitem(globals(), "plugged", learner)
        return run_trial(trial(learner=f"{__name__}:plugged", **settings))

    return run


def test_a_learner_gets_the_environment_budget_seed_and_its_own_settings():
    result = run_trial(trial(3, keywords={"extra": 1}, env_kwargs={"rate": 10}, total_steps=5))
    assert (result.steps, result.episodes, result.test_returns) == (5, [(2, 80), (4, 80)], [80])


def test_the_test_environment_may_differ_and_its_steps_are_not_counted():
    result = run_trial(trial(1, eval_env_kwargs={"rate": 7}, eval_episodes=3))
    assert (result.steps, result.episodes, result.test_returns) == (4, [(2, 2), (4, 2)], [14, 14, 14])


def test_test_episodes_that_were_cut_off_are_counted():
    assert run_trial(trial(eval_max_steps=1, eval_episodes=3)).cut_off == 3


def test_the_score_is_the_mean_test_return():
    assert Result(steps=0, seconds=0, episodes=[], test_returns=[1, 2, 9], cut_off=0).score == 4


def test_a_result_that_does_not_say_was_tested_from_seed_zero_and_is_in_no_file():
    result = Result(steps=0, seconds=0, episodes=[], test_returns=[1], cut_off=0)
    assert (result.test_seed, result.file) == (0, None)


def test_steps_are_summed_over_environments_and_returns_are_kept_apart():
    meter = Meter(None)
    one = Metered(Scripted(([1, 2], TERMINATED), ([4], TERMINATED)), meter)
    other = Metered(Scripted(([10, 20], TRUNCATED)), meter)
    one.reset()
    other.reset()
    for environment in (one, other, one, other):
        environment.step(0)
    one.reset()
    one.step(0)
    assert meter.episodes == [(3, 3), (4, 30), (5, 4)]


def test_metering_changes_nothing_that_passes_through():
    inner = Scripted(info={"a": 1})
    environment = Metered(inner, Meter(None))
    assert environment.reset(seed=7)[1] == {"a": 1}
    assert environment.step(1)[1:] == (1, False, False, {"a": 1})
    assert (inner.seeds, inner.actions) == ([7], [1])


def test_a_reward_that_is_no_number_fails_the_run():
    environment = Metered(Scripted(([float("nan")], TERMINATED)), Meter(None))
    environment.reset()
    with refuses("step 1: the reward is NaN or infinite", NotFiniteError):
        environment.step(0)


def test_a_step_in_the_manner_of_the_old_gym_fails_the_run_with_its_cause():
    inner = Scripted()
    inner.step = lambda action: ([0, 0], 1, False, {})
    with pytest.raises(InputError, match=r"^the environment's step returned \(list, int, bool, dict\)"):
        Metered(inner, Meter(None)).step(0)


def test_the_clock_runs_from_the_first_step_to_the_end_of_training(clock, run_with):
    class SlowAgent:
        def act(self, observation, info):
            clock.now += 1000
            return 0

    def learner(make_environment, total_steps, seed):
        environment = make_environment()
        environment.reset()
        clock.now += 50
        for _ in range(2):
            environment.step(0)
            clock.now += 3
        return SlowAgent()

    assert run_with(learner).seconds == 6


def test_a_run_times_out_at_the_first_step_past_its_limit(clock, run_with):
    def learner(make_environment, total_steps, seed):
        environment = make_environment()
        for _ in range(9):
            environment.reset()
            environment.step(0)
            clock.now += 1

    with refuses("max_seconds had passed after 3 steps", TimedOutError):  # those at 0, 1 and 2 seconds
        run_with(learner, max_seconds=2)


def test_the_environments_that_a_learner_made_are_closed(run_with):
    made = []
    run_with(lambda make_environment, *_: made.append(make_environment()) or Fixed(0))
    assert made[0].unwrapped.closed


def test_an_agent_is_reset_before_each_test_episode_and_sees_observation_and_info(run_with):
    seen = []
    agent = SimpleNamespace(
        reset=lambda: seen.append("reset"),
        act=lambda observation, info: seen.append((observation, info)) or 0,
    )
    run_with(lambda *_: agent, eval_episodes=2)
    assert seen == ["reset", (0, {}), (1, {})] * 2


def test_an_agent_gets_the_info_only_if_it_asks_for_it_by_name(run_with):
    agent = SimpleNamespace(act=lambda observation, usual=3: usual)
    assert run_with(lambda *_: agent).test_returns == [6]


def test_an_agent_sees_what_the_info_holds():
    agent = SimpleNamespace(act=lambda observation, info: info["hint"])
    assert module.Guest(agent, None, None).act(0, {"hint": 4}) == 4


def test_work_after_the_last_step_can_time_a_run_out(clock, run_with):
    def learner(*_):
        clock.now += 3
        return Fixed(0)

    with refuses("max_seconds had passed after 0 steps", TimedOutError):
        run_with(learner, max_seconds=2)


def test_ppo_in_a_study_is_the_very_run_that_train_makes(tmp_path):
    result, run = run_trial(Trial(settings(), None, {}, {})), train(tmp_path)
    logged = [episode["total_reward"] for row in read_log(tmp_path) for episode in row["episodes"]]
    assert result.test_returns == evaluate(run.agent, result.test_seed).returns
    # Two environments take turns, and each episode has five steps.
    assert (result.steps, [step for step, _ in result.episodes]) == (24, [9, 10, 19, 20])
    assert [total for _, total in result.episodes] == pytest.approx(logged)


def test_ppo_takes_whole_rollouts_and_its_first_episode_is_counted_from_zero():
    small = {"num_envs": 1, "rollout_steps": 2, "epochs": 1, "total_steps": 3, "env_kwargs": {"rate": 0}}
    assert run_trial(trial(learner=None, **small)).episodes == [(2, 0), (4, 0)]


@pytest.mark.parametrize("recorder", ["gymnasium", "own"])
def test_a_study_counts_whole_games_at_their_true_scores(recorder):
    chosen = settings(
        env="tests.environments:arcade", env_kwargs={"recorder": recorder}, num_envs=1, total_steps=16
    )
    assert run_trial(Trial(chosen, None, {}, {})).episodes == [(6, 60), (12, 60)]


def test_a_game_that_ends_above_its_recorder_is_counted_whatever_resets_follow():
    meter = Meter(None)
    environment = Metered(
        TimeLimit(TransformReward(RecordEpisodeStatistics(Scripted()), operator.neg), 1), meter
    )
    environment.reset(), environment.step(0), environment.reset(), environment.reset()
    assert meter.episodes == [(1, 1)]
    environment = Metered(Scripted(([1], TERMINATED), info={"episode": {"r": None}}), meter)
    with pytest.raises(InputError, match=r"^step 2, in info"):
        environment.reset(), environment.step(0)


def test_a_record_needs_no_length():
    environment = Metered(Scripted(([1], TERMINATED), info={"episode": {"r": 7}}), Meter(None))
    environment.reset(), environment.step(0)
    assert environment.meter.episodes == [(1, 7)]


def test_a_learner_repeats_on_an_environment_that_draws_from_the_globals(run_with):
    def learner(make_environment, total_steps, seed):
        environment = make_environment()
        environment.reset()
        for _ in range(3):
            environment.step(0)
        return Fixed(0)

    first = run_with(learner, env="tests.environments:Careless").episodes
    random.random()
    assert first == run_with(learner, env="tests.environments:Careless").episodes != []


def test_a_trial_names_the_packages_of_all_its_code_but_the_libraries_that_every_run_uses():
    named = {"env": "a.x:E", "eval_env": "b:E-v0", "encoder": "c:f", "signals": ["d:S", "refppo:Curiosity"]}
    assert trial(learner="e:f", **named).packages() == set("abcde")
    usual = {"env": "CartPole-v1", "eval_env": "gymnasium.envs:E", "encoder": "torch.nn:Identity"}
    assert trial(learner=None, **usual).packages() == set()


def test_a_file_that_any_argument_names_is_a_source_though_python_never_opens_it(project):
    project("a"), project("b"), project("c")
    chosen = trial(
        env_kwargs={"x": "a", "y": "none", "z": 0}, eval_env_kwargs={"x": "b"}, keywords={"x": "c"}
    )
    assert chosen.files() == ["a", "b", "c"]
    assert {":a", ":b", ":c"} <= attempt(chosen, {}).sources.keys()


def test_a_worker_with_another_file_is_refused_before_it_trains(project):
    project("mine.py", "def learn(*_): open('trained', 'w')")
    message = (
        "a worker lacks mine.py, or has another than the study began with; "
        "give all workers the same files, edit none while it runs, and run it again"
    )
    with refuses(message):
        attempt(trial(learner="mine:learn"), {"mine:mine.py": "another"})
    assert not Path("trained").exists()


@pytest.mark.parametrize(
    ("code", "missing"),
    [("import lost", "lost"), ("def learn(*_): import lost", "lost"), ("def learn(*_): lost", None)],
)
def test_a_failure_says_which_module_was_missing(project, code, missing):
    project("mine.py", code)
    assert attempt(trial(learner="mine:learn"), {}).missing == missing


@pytest.mark.parametrize(("seed", "first"), [(0, 0), (1, 3), (7, 21), (10**9 + 2, 6)])
def test_each_seed_has_test_episodes_of_its_own(run_with, monkeypatch, seed, first):
    task = Scripted()
    monkeypatch.setitem(globals(), "made", lambda: task)
    result = run_with(lambda *_: Fixed(0), seed=seed, eval_episodes=3, env=f"{__name__}:made")
    assert (result.test_seed, task.seeds) == (first, [first, first + 1, first + 2])
