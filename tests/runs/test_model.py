"""A run is stepped, saved, broken, resumed and replaced in any order, and compared with a plain model."""

import shutil
import signal
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import hypothesis
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import refppo
from refppo.arena.whole_games import WholeGames
from refppo.core.collect import Player
from refppo.runs.folder import latest_checkpoint
from refppo.runs.log import read_log
from refppo.runs.training import open_run
from tests.disk import watch_writes
from tests.helpers import costly
from tests.runs.helpers import RUN, saved_steps

UPDATE = 4  # steps
RULES = 5  # in one example. Each takes two updates at most, so no run passes its total_steps
# The rate is so high that the evaluated return goes both up and down.
SHARED = RUN | {"rollout_steps": 2, "total_steps": 2 * RULES * UPDATE, "learning_rate": 2, "eval_episodes": 1}
GAME = {"env": "tests.arena.helpers:Bids", "env_kwargs": {"rounds": 3}, "snapshot_every": 4, "pool_size": 2}
# A run is known by its seed, which is its place in this list.
TASKS = [{"env_kwargs": {"continuous": True, "length": 3}}, GAME]
SEEDS = st.sampled_from(range(len(TASKS)))
SCHEDULES = st.fixed_dictionaries(
    {
        "eval_every": st.sampled_from([4, 6, None]),
        "checkpoint_every": st.sampled_from([1000, 10, 4]),
        "keep_checkpoints": st.integers(1, 2),
    }
)
TROUBLES = st.sampled_from(["kill", "failed write", "full disk", "Ctrl-C", "environment's error"])
# Each step of an environment is a moment, and so is each part of a write. Most updates have only a few.
MOMENTS = st.integers(0, 3) | st.integers(0, 24)


def weights(agent):
    return {name: tensor.numpy().tobytes() for name, tensor in agent.policy.state_dict().items()}


def learnt(row):
    """The part of a row that depends on neither the clock nor the schedule."""
    return row | {"seconds": None, "evaluation": None}


@cache
def unbroken(seed):
    """By step: the weights and the row of a run that nothing disturbs, not even an evaluation."""
    with TemporaryDirectory() as folder, open_run(Path(folder), SHARED | TASKS[seed] | {"seed": seed}) as run:
        return {row["steps"]: (weights(run.agent), learnt(row)) for row in run}


@dataclass
class Model:
    """What docs/runs.md promises of a run's folder."""

    seed: int
    schedule: dict
    steps: int = 0
    saves: set = field(default_factory=set)  # the steps of every checkpoint that was ever written
    scores: dict = field(default_factory=dict)  # the evaluated returns, by step
    is_pruned: bool = True  # after trouble, spare checkpoints may stay until the next save

    def update(self, row):
        taken = range(self.steps + 1, self.steps + UPDATE + 1)
        self.steps += UPDATE
        if "evaluation" in row:
            self.scores[self.steps] = row["evaluation"]["mean_return"]
        is_due = any(step % self.schedule["checkpoint_every"] == 0 for step in taken)
        if is_due or self.steps == UPDATE or self.steps in self.best():
            self.save()

    def save(self):
        if self.steps not in self.saves:
            self.saves.add(self.steps)
            self.is_pruned = True

    def best(self):
        """The earliest step with the highest score, if any has a score."""
        return sorted(self.scores, key=lambda steps: (-self.scores[steps], steps))[:1]

    def kept(self):
        return {*sorted(self.saves)[-self.schedule["keep_checkpoints"] :], *self.best()}


class TroubleError(Exception):
    pass


class BrokenRun(RuleBasedStateMachine):
    """Between two rules a run is always open, so each rule that ends one also resumes it."""

    def __init__(self):
        super().__init__()
        self.root, self.block = TemporaryDirectory(), ExitStack()  # the `with` block of open_run
        self.folders = (Path(self.root.name, str(number)) for number in count())
        self.folder = next(self.folders)

    def teardown(self):
        self.block.close()
        self.root.cleanup()

    def open(self, given, **how):
        self.run = self.block.enter_context(open_run(self.folder, given, **how))

    def open_new(self, seed, schedule):
        self.open(SHARED | TASKS[seed] | schedule | {"seed": seed}, overwrite=True)
        return Model(seed, schedule)

    def resume(self):
        self.open({}, resume=True)
        assert self.run.is_exact, self.run.why_inexact

    def update_and_stop(self, trouble, moment):
        """Take an update and leave the block, unless the trouble comes first."""
        moments, folder_at_kill = count(), next(self.folders)

        def strike():
            latest_checkpoint(self.folder)  # a reader may come at any moment
            now = next(moments)
            if now == moment or (trouble == "full disk" and now > moment):
                if trouble == "kill":  # whatever is written from here on is lost
                    shutil.copytree(self.folder, folder_at_kill)
                elif trouble == "Ctrl-C":
                    signal.raise_signal(signal.SIGINT)
                else:
                    raise TroubleError if trouble == "environment's error" else OSError

        with pytest.MonkeyPatch.context() as patch:
            if trouble != "environment's error":
                watch_writes(patch, strike)
            if trouble in ("environment's error", "Ctrl-C"):
                # Not in the environment's own class, where the count of moments would be state to save.
                for kind in Player, WholeGames:
                    patch.setattr(kind, "step", lambda *given, step=kind.step: strike() or step(*given))
            with suppress(TroubleError, OSError, KeyboardInterrupt), self.block:
                next(iter(self.run))
        if folder_at_kill.exists():
            self.folder = folder_at_kill

    def resume_after_trouble(self, allowed_steps):
        """The model cannot tell how far the trouble let the run get, so it is told, within limits."""
        self.resume()
        model, steps = self.model, self.run.trainer.steps
        assert steps in allowed_steps
        model.steps, model.is_pruned = steps, False
        model.saves.add(steps)
        model.scores = {at: score for at, score in model.scores.items() if at <= steps}
        if evaluation := read_log(self.folder)[steps // UPDATE - 1].get("evaluation"):
            model.scores[steps] = evaluation["mean_return"]

    @initialize(seed=SEEDS, schedule=SCHEDULES)
    def start(self, seed, schedule):
        self.model = self.open_new(seed, schedule)
        self.step()
        self.step()

    @rule()
    def step(self):
        self.model.update(next(iter(self.run)))

    @rule()
    def save(self):
        self.run.save()
        self.model.save()

    @rule()
    def evaluate(self):
        self.model.scores[self.model.steps] = self.run.evaluate().mean_return
        self.model.save()

    @rule()
    def stop_and_resume(self):
        self.block.close()
        self.model.save()
        self.resume()

    @rule(trouble=TROUBLES, moment=MOMENTS)
    def fail_and_resume(self, trouble, moment):
        self.step()  # so that there may be unsaved work to lose
        self.update_and_stop(trouble, moment)
        allowed_steps = {self.model.steps, self.model.steps + UPDATE}
        if trouble in ("kill", "failed write", "full disk"):  # the others must save the last whole update
            allowed_steps.add(max(self.model.saves))
        self.resume_after_trouble(allowed_steps)

    @rule(schedule=SCHEDULES, trouble=TROUBLES, moment=MOMENTS)
    def overwrite_and_resume(self, schedule, trouble, moment):
        """The folder then holds the old run or the new one, and nothing of the other."""
        self.block.close()
        self.model.save()
        new = self.open_new((self.model.seed + 1) % len(TASKS), schedule)
        self.update_and_stop(trouble, moment)
        if refppo.load(self.folder).config.seed == new.seed:
            self.model = new
            self.resume_after_trouble({UPDATE})
        else:
            self.resume()

    @invariant()
    def the_weights_are_those_of_an_unbroken_run(self):
        assert weights(self.run.agent) == unbroken(self.model.seed)[self.model.steps][0]

    @invariant()
    def the_log_is_that_of_an_unbroken_run_with_each_update_once(self):
        """It may be ahead of a run that has just resumed."""
        logged = [learnt(row) for row in read_log(self.folder)]
        assert logged == [row for _, row in unbroken(self.model.seed).values()][: len(logged)]
        assert logged[-1]["steps"] >= self.model.steps

    @invariant()
    def the_newest_checkpoint_loads_with_the_weights_of_its_step(self):
        assert weights(refppo.load(self.folder)) == unbroken(self.model.seed)[max(self.model.saves)][0]

    @invariant()
    def the_last_few_checkpoints_and_the_best_are_kept_and_no_others(self):
        found = set(saved_steps(self.folder))
        assert self.model.kept() <= found <= (self.model.kept() if self.model.is_pruned else self.model.saves)


@pytest.fixture
def ctrl_c():
    """A shell makes a job in the background ignore SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.hypothesis  # only @given marks a test by itself
@pytest.mark.usefixtures("ctrl_c")
def test_however_a_run_is_broken_up_it_equals_an_unbroken_one_and_keeps_its_checkpoints():
    run_state_machine_as_test(BrokenRun, settings=hypothesis.settings(costly, stateful_step_count=RULES))
