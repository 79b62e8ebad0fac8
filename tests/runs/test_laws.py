"""What holds for any settings, spaces, logs and scores. test_model.py has the laws of a run's folder."""

import json
import re
from contextlib import suppress
from copy import deepcopy
from fractions import Fraction
from functools import partial
from statistics import mean

import gymnasium
import numpy as np
import pytest
import yaml
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import refppo
from refppo.runs.agent import Agent
from refppo.runs.best import best_for, with_score
from refppo.runs.building import make_trainer
from refppo.runs.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from refppo.runs.config_files import read_config
from refppo.runs.evaluation import evaluate
from refppo.runs.folder import write_config
from refppo.runs.log import append_to_log, read_log, write_log
from refppo.runs.settings import Settings
from refppo.runs.state import restore, snapshot
from refppo.runs.stopping import Stopper
from refppo.runs.studies.measures import chance_of_beating, interquartile_mean
from tests.helpers import costly
from tests.runs.helpers import settings


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Shared by all examples, each of which writes a file anew before it reads it."""
    return tmp_path_factory.mktemp("laws")


# Settings

FLOATS = st.floats(allow_nan=False, allow_infinity=False)
LOOKALIKES = st.sampled_from(["010", "1:30", "null", "No", "2026-01-01", "<<"]) | st.text(
    "0189.:_-+e", max_size=5
)
# The docs except text such as 3e-4, which YAML writes without quotes and refppo reads as a number.
TEXT = (LOOKALIKES | st.text(max_size=5)).filter(
    lambda text: not re.fullmatch(r"[-+]?[\d_.]+[eE][-+]?\d+", text)
)


def some_settings_of_type(kind, values):
    names = [name for name, field in Settings.model_fields.items() if field.annotation in (kind, kind | None)]
    return st.dictionaries(st.sampled_from(names), values, max_size=3)


@st.composite
def any_settings(draw, scalars):
    values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(TEXT, scalars, max_size=2)
    return Settings(
        env=draw(TEXT),
        env_kwargs=draw(st.dictionaries(TEXT, values, max_size=3)),
        hidden_sizes=draw(st.lists(st.integers(1, 512), max_size=2)),
        **draw(some_settings_of_type(bool, st.booleans())),
        **draw(some_settings_of_type(int, st.integers(1, 1024))),
        **draw(some_settings_of_type(float, st.floats(0, 1, exclude_min=True))),
    )


def as_toml(value):
    """TOML writes numbers, truth values and text as JSON does, but it escapes one character more."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(key)} = {as_toml(part)}" for key, part in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def exactly(chosen):
    """As text, since 1 == 1.0 == True."""
    return json.dumps(chosen.model_dump(), sort_keys=True)


SCALARS = st.booleans() | st.integers() | FLOATS | TEXT


@costly
@given(any_settings(SCALARS | st.none()))
def test_any_settings_come_back_from_a_runs_config_json(folder, chosen):
    write_config(folder, chosen)
    assert exactly(Settings(**read_config(folder / "config.json"))) == exactly(chosen)


@costly
@given(any_settings(SCALARS))  # TOML has no null
def test_any_settings_come_back_from_yaml_and_from_toml(folder, chosen):
    values = chosen.model_dump(exclude_unset=True)
    toml = "\n".join(f"{name} = {as_toml(value)}" for name, value in values.items())
    for name, text in ("a.yaml", yaml.safe_dump(values)), ("a.toml", toml):
        (folder / name).write_bytes(text.encode())
        assert exactly(Settings(**read_config(folder / name))) == exactly(chosen)


# Trainers and agents

SPACES = {
    "discrete": spaces.Discrete(3, start=-1),
    "multi-discrete": spaces.MultiDiscrete([2, 3]),
    "binary": spaces.MultiBinary(2),
    "box": spaces.Box(-2, 3, (2,)),
    "scalar": spaces.Box(-np.inf, np.inf, (), np.float64),
    "image": spaces.Box(0, 255, (2, 2), np.uint8),
}
NESTED_SPACES = {
    "tuple": spaces.Tuple([SPACES["box"], SPACES["discrete"]]),
    "dict": spaces.Dict([("z", SPACES["image"]), ("a", spaces.Tuple([SPACES["binary"]]))]),  # not sorted
}


class Noise(gymnasium.Env):
    """It shows random observations, and rewards large actions. All follows from the seed and the actions."""

    def __init__(self, observations, actions, length):
        self.observation_space = deepcopy((SPACES | NESTED_SPACES)[observations])
        self.action_space, self.length = SPACES[actions], length

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        return self.observation_space.sample(), float(np.sum(action)), self.time == self.length, False, {}


RUNS = st.builds(
    partial(settings, env=f"{__name__}:Noise", rollout_steps=2, learning_rate=0.1, eval_episodes=1),
    env_kwargs=st.fixed_dictionaries(
        {
            "observations": st.sampled_from([*SPACES, *NESTED_SPACES]),
            "actions": st.sampled_from([*SPACES]),
            "length": st.integers(1, 6),
        }
    ),
    memory_size=st.sampled_from([0, 2]),
    action_repeat=st.integers(1, 2),
    normalize_observations=st.booleans(),
    scale_rewards=st.booleans(),
    curiosity=st.sampled_from([None, 0.5]),
    seed=st.integers(0, 99),
)


def trained(chosen):
    trainer = make_trainer(chosen)
    trainer.step()
    return trainer


def next_update(trainer):
    """Its report without the times, and the weights and normalisers that it leads to."""
    report = trainer.step()._replace(seconds=None)
    return report, {name: tensor.numpy().tobytes() for name, tensor in trainer.policy.state_dict().items()}


@costly
@given(RUNS)
def test_any_trainer_comes_back_from_a_checkpoint_and_goes_on_bit_for_bit(folder, chosen):
    original, restored = trained(chosen), make_trainer(chosen)
    write_checkpoint(folder / "trainer", snapshot(original, chosen))
    assert restore(restored, read_checkpoint(folder / "trainer", "")) is None
    assert next_update(restored) == next_update(original)


@costly
@given(RUNS)
def test_a_loaded_agent_takes_the_deterministic_actions_of_the_trainers_policy(folder, chosen):
    trainer = trained(chosen)
    write_checkpoint(folder / "agent", snapshot(trainer, chosen))
    agent, policy = refppo.load(folder / "agent"), trainer.policy
    memory = policy.blank_memory[None]
    policy.observation_space.seed(0)
    for frame in range(5):
        observation = policy.observation_space.sample()
        if frame % chosen.action_repeat == 0:
            rows, _, memory = policy.act(*policy.read([observation], [None], [""]), memory, None)
        assert np.array_equal(agent.act(observation), policy.head.for_environments(rows)[0])


@costly
@given(RUNS)
def test_an_evaluation_changes_nothing_in_training(chosen):
    evaluated, undisturbed = trained(chosen), trained(chosen)
    evaluate(Agent(evaluated.policy, chosen))
    assert next_update(evaluated) == next_update(undisturbed)


# Files

SAVED = Checkpoint(
    {"policy.weight": np.arange(3, dtype=np.float32)},
    {"settings": {"eval_max_steps": 10_000}, "state": {"a": np.ones(2)}, "module_versions": {"b": 1}},
)


@costly
@given(st.data())
def test_a_checkpoint_that_is_cut_or_changed_anywhere_is_refused_or_still_has_the_same_content(folder, data):
    write_checkpoint(folder / "damaged", SAVED)
    content = (folder / "damaged").read_bytes()
    place = data.draw(st.sampled_from(range(len(content))))
    flipped = [bytes([content[place] ^ bits]) for bits in (1, 2, 3, 32, 128)]
    for rest in b"", content[place + 1 :], *(byte + content[place + 1 :] for byte in flipped):
        (folder / "damaged").write_bytes(content[:place] + rest)
        with suppress(refppo.InputError):
            assert repr(read_checkpoint(folder / "damaged", "")) == repr(SAVED)


ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "steps": st.integers(1),
            "explained_variance": st.none() | FLOATS,
            "episodes": st.lists(
                st.fixed_dictionaries({"total_reward": FLOATS, "signal": st.text(max_size=3)}), max_size=2
            ),
        }
    ),
    max_size=3,
)


@costly
@given(ROWS, ROWS)
def test_any_rows_come_back_from_the_log_whether_written_or_appended(folder, written, appended):
    write_log(folder, written)
    for row in appended:
        append_to_log(folder, row)
    assert read_log(folder) == written + appended


@costly
@given(ROWS, st.data())
def test_a_log_that_is_cut_anywhere_gives_the_rows_that_are_whole(folder, rows, data):
    write_log(folder, rows)
    content = (folder / "log.jsonl").read_bytes()
    size = data.draw(st.integers(0, len(content)))
    (folder / "log.jsonl").write_bytes(content[:size])
    whole = content[: size + 1].count(b"\n")  # a row that lacks only its newline is whole
    assert read_log(folder) == rows[:whole]


# Stopping, and the best checkpoint

RETURNS = st.integers(-3, 3)  # few, so that there are ties


@given(
    updates=st.lists(st.lists(RETURNS, max_size=3), min_size=1, max_size=8),
    window=st.integers(1, 3),
    target_return=st.none() | RETURNS,
    patience=st.none() | st.integers(1, 6),
    total_steps=st.integers(1, 20),
)
def test_a_run_stops_exactly_when_a_rule_is_met_and_names_one_that_is(updates, window, **limits):
    stopper = Stopper(settings(window=window, **limits))
    returns, means = [], {}  # the mean of each full window, by step
    for number, ended in enumerate(updates, 1):
        steps = 2 * number
        returns += ended
        if len(returns) >= window:
            means[steps] = Fraction(sum(returns[-window:]), window)
        measures = {"total_steps": steps}
        if means:
            record_step = min(step for step in means if means[step] == max(means.values()))
            measures |= {"target_return": means[steps], "patience": steps - record_step}
        met = [name for name in measures if limits[name] is not None and measures[name] >= limits[name]]

        stopper.observe({"steps": steps, "episodes": [{"total_reward": total} for total in ended]})
        assert stopper.reason(steps) in (met or [None])


TESTS = [{}, {"eval_max_steps": 2}, {"eval_env": "CartPole-v1"}, {"eval_env_kwargs": {"length": 2}}]


@given(st.lists(st.tuples(st.sampled_from(TESTS), RETURNS), max_size=8))
def test_each_test_environment_and_cut_off_has_its_own_best_which_is_its_first_highest_return(evaluations):
    records = []
    for steps, (test, score) in enumerate(evaluations):
        records = with_score(records, settings(**test), steps, score)
    for test in TESTS:
        scores = {steps: score for steps, (other, score) in enumerate(evaluations) if other == test}
        best = best_for(records, settings(**test))
        assert (best and best.steps) == max(scores, key=scores.get, default=None)


# A study's statistics

SCORES = st.lists(RETURNS | st.floats(-1000, 1000), min_size=2, max_size=9)


def middle_half(scores):
    dropped = len(scores) // 4
    return sorted(scores)[dropped : len(scores) - dropped]


@costly
@given(SCORES.flatmap(lambda scores: st.tuples(st.just(scores), st.permutations(scores))))
def test_the_iqm_is_the_mean_of_the_middle_half_in_any_order_of_the_seeds(orders):
    scores, shuffled = orders
    assert interquartile_mean(shuffled)["iqm"] == pytest.approx(mean(middle_half(scores)), abs=1e-9)


@costly
@given(SCORES, SCORES)
def test_the_chance_of_beating_the_baseline_is_mann_and_whitneys_u_over_the_number_of_pairs(ours, theirs):
    u = stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic
    assert chance_of_beating(ours, theirs) == pytest.approx(u / (len(ours) * len(theirs)))
