"""Each resume imports the user's code anew, as a new process would."""

import sys
from pathlib import Path
from textwrap import dedent

import pytest

from refppo.runs.building import make_trainer
from refppo.runs.checkpoint import read_checkpoint, write_checkpoint
from refppo.runs.state import restore, snapshot
from tests.runs.helpers import settings

AFRESH = "episodes do not replay from their seeds, so fresh episodes begin here"
UNSAVED = (
    "which cannot be saved; "
    "if its state outlives an episode, save it with methods state_dict and load_state_dict"
)
PRELUDE = '''
import random
from types import ModuleType

import gymnasium
import numpy as np

from refppo import Signal
from tests.environments import Careless, Drift, arcade


class Simulator:
    """As one written in C, it shows nothing of its state."""

    position = 0

    def __reduce__(self):
        raise TypeError

    def move(self, by):
        self.position += by
        return self.position


class Bonus(Drift):
    """Episodes of three steps, with a bonus on each reward."""

    def __init__(self):
        super().__init__(3)
        self.make()

    def reset(self, *, seed=None, options=None):
        self.begin(seed)
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.bonus(action), *rest

    def make(self): ...

    def begin(self, seed): ...
'''
COUNTS_STEPS = """
    class Env(Bonus):
        def make(self):
            self.steps, self.pay = 0, 1
        def bonus(self, action):
            self.steps += 1
            return self.steps // 3 * self.pay
"""
SIMULATED = """
    class Env(Bonus):
        def make(self):
            self.simulator, self.steps = Simulator(), 0
        def begin(self, seed):
            self.simulator.position = seed % 7 + self.steps
        def bonus(self, action):
            self.steps += 1
            return self.simulator.move(action + 1)
"""
VOUCHING = """
        def state_dict(self):
            return {}
        def load_state_dict(self, state): ...
"""
IN_A_LIBRARY = """
    class Env(Bonus):
        def make(self):
            self.library = ModuleType("library")
        def begin(self, seed):
            self.library.position = seed % 7
        def bonus(self, action):
            self.library.position += action + 1
            return self.library.position
"""
EXACT = {
    "a curriculum counted in step": COUNTS_STEPS,
    "a curriculum counted in reset": """
    class Env(Bonus):
        def make(self):
            self.seeds = []
        def begin(self, seed):
            self.seeds.append(seed)
        def bonus(self, action):
            return len(self.seeds)
    """,
    "a counter of the class": """
    class Env(Bonus):
        steps = 0
        def bonus(self, action):
            Env.steps += 1
            return Env.steps
    """,
    "a counter that environments share": """
    class Env(Bonus):
        def make(self, shared=[0]):
            self.shared = shared
        def bonus(self, action):
            self.shared[0] += 1
            return self.shared[0]
        def state_dict(self):
            return self.shared[0]
        def load_state_dict(self, state):
            self.shared[0] = state
    """,
    "a counter of the module in a state_dict": """
    steps = 0
    class Env(Bonus):
        def bonus(self, action):
            global steps
            steps += 1
            return steps
        def state_dict(self):
            return steps
        def load_state_dict(self, state):
            global steps
            steps = state
    """,
    "a wrapper with a state_dict": """
    class Rising(gymnasium.RewardWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.simulator = ModuleType("library")
            self.simulator.total = 0
        def reward(self, reward):
            self.simulator.total += 1
            return reward + self.simulator.total
        def state_dict(self):
            return {"total": self.simulator.total}
        def load_state_dict(self, state):
            self.simulator.total = state["total"]
    def Env():
        return Rising(Drift(3))
    """,
    "a simulator and a state_dict": SIMULATED + VOUCHING,
    "a simulator in a library": IN_A_LIBRARY,
    "global generators": "Env = Careless",
    "a global generator by name": """
    from random import random as draw
    class Env(Bonus):
        def bonus(self, action):
            return draw()
    """,
    "lives": "Env = arcade",
    "masks": """
    class Env(Bonus):
        def make(self):
            self.legal = 0
        def action_masks(self):
            return np.arange(3) == self.legal
        def bonus(self, action):
            assert action == self.legal
            self.legal = random.randrange(3)
            return action
    """,
}


@pytest.fixture
def new(project):
    def make(code, **changes):
        project("ours.py", PRELUDE + dedent(code))
        sys.modules.pop("ours", None)
        return make_trainer(settings(env="ours:Env", **changes))

    return make


def stored(trainer):
    write_checkpoint(Path("saved"), snapshot(trainer, trainer.config))
    return read_checkpoint(Path("saved"), "")


def after(trainer, updates):
    """Its last checkpoint. As in a run, each update is followed by a snapshot."""
    for _ in range(updates):
        trainer.step()
        checkpoint = stored(trainer)
    return checkpoint


def future(trainer):
    return [trainer.step()[:-1] for _ in range(2)]


def environments(trainer):
    return [player.environment for player in trainer.collector.players]


def times(trainer):
    return [player.chunk.t for player in trainer.collector.players]


def assert_exact(new, code, updates=1, **changes):
    original = new(code, **changes)
    checkpoint = after(original, updates)
    expected = future(original)
    resumed = new(code, **changes)
    assert restore(resumed, checkpoint) is None
    assert future(resumed) == expected


@pytest.mark.parametrize("steps", [2, 5], ids=["in the first episode", "in the second"])
@pytest.mark.parametrize("name", EXACT)
def test_a_resumed_run_goes_on_like_an_unbroken_one(new, name, steps):
    assert_exact(new, EXACT[name], rollout_steps=steps)


def test_a_resumed_run_can_be_resumed_again_in_the_same_episode_and_in_a_later_one(new):
    code = SIMULATED + VOUCHING
    original, resumed = new(code, rollout_steps=1), new(code, rollout_steps=1)
    after(original, 7)
    for updates in 4, 1, 2:
        checkpoint = after(resumed, updates)
        resumed = new(code, rollout_steps=1)
        assert restore(resumed, checkpoint) is None
    assert future(resumed) == future(original)


@pytest.mark.parametrize("num_envs", [1, 2])
def test_what_a_constructor_drew_without_a_seed_comes_back(new, num_envs):
    code = """
    class Env(Bonus):
        def make(self):
            self.map = np.random.default_rng().random(3)
        def bonus(self, action):
            return self.map[action]
    """
    assert_exact(new, code, num_envs=num_envs)


def test_an_episode_too_long_to_replay_goes_on_if_it_is_all_plain_data(new, monkeypatch):
    monkeypatch.setattr("refppo.runs.replay.LONGEST_REPLAY", 1)
    assert_exact(new, COUNTS_STEPS, rollout_steps=5)


def test_a_simulator_that_is_seen_to_be_where_it_was_needs_no_state_dict_nor_the_same_rewards(new):
    code = """
    from array import array
    class Env(Bonus):
        def make(self):
            self.simulator = array("b")
        def begin(self, seed):
            self.simulator[:] = array("b", [seed % 7])
        def bonus(self, action):
            self.simulator.append(action)
            return sum(self.simulator) + random.random()
    """
    assert_exact(new, code)


def test_a_simulator_that_nothing_vouches_for_goes_on_with_its_episodes_but_with_no_claim(new):
    original, resumed = new(SIMULATED), new(SIMULATED)
    assert restore(resumed, after(original, 2)) == f"Env.simulator has a Simulator, {UNSAVED}"
    assert future(resumed) == future(original)


def test_a_state_dict_vouches_for_nothing_if_one_environment_does_not_replay(new):
    checkpoint = after(new(SIMULATED + VOUCHING), 1)
    checkpoint.values["players"][1]["seed"] += 1
    resumed = new(SIMULATED + VOUCHING)
    assert restore(resumed, checkpoint) == f"Env.simulator has a Simulator, {UNSAVED}. The {AFRESH}"
    assert (times(resumed), [each.steps for each in environments(resumed)]) == ([0, 0], [4, 4])


def test_a_doubt_about_the_first_environment_is_told_though_the_second_is_as_it_was(new):
    checkpoint = after(new("Env = Drift"), 1)
    checkpoint.values["players"][0]["holdings"]["constants"]["Drift", "gone"] = "digest"
    resumed = new("Env = Drift")
    assert restore(resumed, checkpoint) == "Drift.gone is not as it was"


def test_a_counter_of_the_module_is_not_claimed_to_be_back(new):
    code = """
    steps = 0
    class Env(Bonus):
        def bonus(self, action):
            global steps
            steps += 1
            return steps // 10
    """
    checkpoint = after(new(code), 1)
    assert restore(new(code), checkpoint) == f"class Env.bonus has a function, {UNSAVED}"


@pytest.mark.parametrize(
    "change",
    [
        ("seed % 7", "np.random.default_rng().random()"),
        ("return self.library.position", "return self.library.position + np.random.default_rng().random()"),
    ],
    ids=["a start", "a step"],
)
def test_chance_that_no_attribute_holds_is_found_and_fresh_episodes_begin(new, change):
    code = IN_A_LIBRARY.replace(*change)
    checkpoint, resumed = after(new(code), 1), new(code)
    assert (
        restore(resumed, checkpoint) == f"the environment depends on more than its attributes. The {AFRESH}"
    )
    assert times(resumed) == [0, 0]


def test_an_environment_that_cannot_step_from_what_was_put_back_begins_fresh_episodes(new):
    checkpoint = after(new(IN_A_LIBRARY), 1)
    resumed = new(IN_A_LIBRARY.replace("seed % 7", "None"))
    assert (
        restore(resumed, checkpoint) == f"the environment depends on more than its attributes. The {AFRESH}"
    )


def test_an_edited_constant_wins_and_is_told_while_the_curriculum_keeps_its_stage(new):
    checkpoint = after(new(COUNTS_STEPS), 1)
    resumed = new(COUNTS_STEPS.replace("0, 1", "0, 5"))
    assert restore(resumed, checkpoint) == f"Env.pay is not as it was. The {AFRESH}"
    assert [(each.pay, each.steps) for each in environments(resumed)] == [(5, 4)] * 2


def test_fresh_episodes_begin_a_new_game_whose_score_has_nothing_of_the_old_one(new):
    checkpoint = after(new("Env = arcade", rollout_steps=3), 1)
    resumed = new("Env = arcade", rollout_steps=6)
    for saved in checkpoint.values["players"]:
        saved["holdings"]["constants"]["Lives", "gone"] = "digest"
    assert restore(resumed, checkpoint).endswith(AFRESH)
    assert [each.unwrapped.time for each in environments(resumed)] == [0, 0]
    assert [each[:2] for each in resumed.step().episodes] == [(60, 6)] * 2


VISITS = """
    Env = Drift
    class Visits(Signal):
        def __init__(self):
            super().__init__()
            self.counts = {}
        def rewards(self, steps):
            return [self.visit(int(reward)) ** -0.5 for reward in steps.rewards]
        def visit(self, cell):
            self.counts[cell] = self.counts.get(cell, 0) + 1
            return self.counts[cell]
"""
HIDDEN_VISITS = """
    Env = Drift
    class Visits(Signal):
        def __init__(self):
            super().__init__()
            self.simulator = Simulator()
        def rewards(self, steps):
            return [1 / self.simulator.move(1) for _ in steps.rewards]
"""
SAVING_VISITS = """
        def state_dict(self):
            return {"position": self.simulator.position}
        def load_state_dict(self, state):
            self.simulator.position = state["position"]
"""
NESTED_VISITS = """
    import torch
    Env = Drift
    class Visits(Signal):
        def prepare(self, policy):
            self.table = torch.nn.Linear(1, 1)
            self.table.visits = 0
            self.register_buffer("total", torch.zeros(()))
            self.table.register_buffer("loose", torch.zeros(()), persistent=False)
            self.kept = [0, policy.moments, self.table.weight, self.total]
        def rewards(self, steps):
            self.table.loose += 1
            self.table.visits += self.table.loose.item()
            self.kept[0] += 1
            self.total += 1
            _, moments, weight, total = self.kept
            return [self.table.visits + (moments.count + weight + total).item()] * len(steps.rewards)
        def loss(self, steps):
            return self.table.weight.sum()
"""


@pytest.mark.parametrize(
    "code", [VISITS, HIDDEN_VISITS + SAVING_VISITS, NESTED_VISITS], ids=["plain", "state_dict", "networks"]
)
def test_a_signal_keeps_its_visit_counts(new, code):
    assert_exact(new, code, signals=["ours:Visits"])


def test_what_a_signal_holds_and_cannot_save_is_told_while_the_episodes_go_on(new):
    checkpoint = after(new(HIDDEN_VISITS, signals=["ours:Visits"]), 1)
    resumed = new(HIDDEN_VISITS, signals=["ours:Visits"])
    assert restore(resumed, checkpoint) == f"Visits.simulator has a Simulator, {UNSAVED}"
    assert times(resumed) == [4, 4]


def as_released(checkpoint):
    del checkpoint.values["signal_holdings"]
    for saved in checkpoint.values["players"]:
        del saved["start"], saved["holdings"]
    return checkpoint


@pytest.mark.parametrize(
    ("changes", "holder"),
    [
        ({"env": "CartPole-v1"}, None),
        ({"num_envs": 1}, "Drift"),
        ({"env": "CartPole-v1", "signals": ["tests.runs.helpers:Ones"]}, "Ones"),
    ],
)
def test_a_released_checkpoint_replays_and_is_exact_unless_the_user_has_code_in_it(project, changes, holder):
    original, resumed = (make_trainer(settings(**changes)) for _ in range(2))
    doubt = restore(resumed, as_released(after(original, 1)))
    assert doubt == (holder and f"version 0.1.0 did not save what {holder} keeps between episodes")
    assert future(resumed) == future(original)


def test_a_released_checkpoint_begins_fresh_episodes_if_one_does_not_replay(project):
    checkpoint, resumed = as_released(after(make_trainer(settings()), 1)), make_trainer(settings())
    checkpoint.values["players"][1]["seed"] += 1
    assert (restore(resumed, checkpoint), times(resumed)) == (f"the {AFRESH}", [0, 0])


def test_weights_that_a_signal_refers_to_are_not_stored_a_second_time(new):
    code = """
    Env = Drift
    class Watching(Signal):
        def prepare(self, policy):
            self.kept = [0, {}]
        def rewards(self, steps):
            self.kept[0] += 1
            return steps.rewards
    """
    sizes = []
    for kept in "None", "policy.actor[2].weight":
        after(new(code.format(kept), signals=["ours:Watching"], hidden_sizes=(100, 100)), 1)
        sizes.append(Path("saved").stat().st_size)
    assert sizes[1] - sizes[0] < 100 * 100
