"""The stages of an update in order, and how one is compared with an adapter's answers."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.formula import COMMON_STEPS, Array, Case, Explanation, Form, Formula
from refppo.oracle.formulas import losses
from refppo.oracle.search import MOST_VARIANTS, explain
from refppo.oracle.trial import Trial
from refppo.oracle.update.answers import TERMS
from refppo.oracle.update.cases import UpdateCase
from refppo.oracle.update.simulation import first_step, orders, simulate
from refppo.oracle.update.step import Found
from refppo.oracle.update.variants import PLACES, SUPERSEDED, kl_analytic

TOLERANCE = 2e-5  # relative to the largest number in the answer, or to 1


class Stage(NamedTuple):
    """One part of the update. `cases`, `settings`, `parts` and `needs` are names separated by spaces."""

    title: str
    cases: str
    outputs: str  # a pattern for the names of the numbers that it judges
    settings: str  # of the case, which no earlier stage has tried
    parts: str = ""  # the steps of the update that are formulas whose variants it looks for
    needs: str = ""  # the settings without which its cases are not what they seem
    tentative: bool = False  # it only picks up conventions, so that the next stage has fewer to find
    opener: Callable[..., Any] | None = None  # a variant without which some others would do nothing
    rescaled: str = ""  # the cases in which only the direction of each array's move counts


WEIGHTS = r"\w+_(weight|bias|std)"
ACTOR = "(actor|log_std).*"
CRITIC = "critic_(weight|bias)"
SIZES = "batch_size minibatch_size"
# Actor and critic share no weight, so one step without a clip shows each loss by itself.
VALUE = Stage(
    "value_loss",
    "plain large",
    r"\w*value_loss|critic.*",
    "learning_rate max_grad_norm value_coef clip_range",
    "critic",
    opener=losses.value_clip_only,
)
STD = Stage("log_std", "plain entropy", "log_std.*", "learning_rate", tentative=True)
POLICY = Stage(
    "policy_loss",
    "plain large",
    f"policy_loss|{ACTOR}",
    "clip_range entropy_coef",
    "standardizer scorer surrogate",
)
ENTROPY = Stage("entropy", "entropy", f"entropy.*|{ACTOR}", "entropy_coef", "bonus")
CLIPPING = Stage("gradient_clipping", "clipping", f"{WEIGHTS}(_gradient)?", "max_grad_norm")
LOGS = [
    Stage("kl", "plain", "kl", "epochs", "sampled_kl exact_kl", opener=kl_analytic),
    Stage("clip_fraction", "plain", "clip_fraction", "clip_range", "clip_counter"),
]
LOOPS = [
    Stage("epochs", "epochs", WEIGHTS, "epochs", needs="epochs"),
    Stage("adam_step", "adam_step", WEIGHTS, "learning_rate", needs="optimizer"),
    Stage("adam", "adam", WEIGHTS, "epochs", needs="epochs optimizer"),
    Stage("minibatches", "minibatches", WEIGHTS, SIZES, "standardizer epoch"),
    Stage("adam_minibatches", "adam_minibatches", WEIGHTS, SIZES, needs="minibatch_size optimizer"),
    Stage("remainder", "remainder", WEIGHTS, SIZES, "standardizer epoch", "minibatch_size"),
    Stage("one_sample", "one_sample", WEIGHTS, SIZES, "standardizer", "minibatch_size"),
    Stage("coverage", "coverage", CRITIC, SIZES, needs="minibatch_size"),
    Stage("shuffling", "shuffling", CRITIC, SIZES, needs="minibatch_size"),
    Stage("reshuffling", "reshuffling", CRITIC, SIZES, needs="minibatch_size epochs"),
]


def plan(unread: Collection[str], actor_first: bool = False) -> list[Stage]:
    """The stages for an adapter that never reads these settings. The code may have literals in their place,
    which act in every case, so further cases show them one at a time."""
    value, policy, entropy, clipping = VALUE, POLICY, ENTROPY, CLIPPING
    if "clip_range" in unread:
        value, policy = (stage._replace(cases=f"{stage.cases} near") for stage in (value, policy))
    if "max_grad_norm" in unread:
        # A limit may have shortened any step but the gentle one, until the stage that fits it.
        value, policy = (
            stage._replace(cases=f"gentle {stage.cases}", rescaled=stage.cases) for stage in (value, policy)
        )
        entropy = ENTROPY._replace(rescaled=ENTROPY.cases)
        clipping = CLIPPING._replace(cases="clipping large steep")
    actor = [STD]
    # The pairs cancel only at the standard deviation that acted. With a fixed one there is no bonus to find.
    if "entropy_coef" in unread and "log_std" not in unread:
        actor.append(ENTROPY._replace(cases="balanced"))
    if {"max_grad_norm", "clip_range"} & set(unread):
        actor.append(POLICY._replace(cases="gentle", tentative=True))
    losses = [*actor, policy, value] if actor_first else [value, *actor, policy]
    return [*losses, entropy, *LOGS, clipping, *LOOPS]


class Sample(NamedTuple):
    """The numbers that a stage judges in one case."""

    name: str
    case: UpdateCase
    numbers: dict[str, Array]
    rescaled: bool

    @property
    def tolerance(self) -> float:
        return tolerance_of(self.numbers)


def tolerance_of(numbers: dict[str, Array]) -> float:
    sizes = [abs(number) for array in numbers.values() for number in array[np.isfinite(array)]]
    return float(TOLERANCE * max([1, *sizes]))


def sample(stage: Stage, name: str, case: UpdateCase, numbers: dict[str, Array]) -> Sample:
    judged = {output: array for output, array in numbers.items() if re.fullmatch(stage.outputs, output)}
    # How far a NaN spreads depends on the clip, so where there is one, only its place counts.
    spoiled = {output: array for output, array in judged.items() if np.isnan(array).any()}
    return Sample(name, case, spoiled or judged, name in stage.rescaled.split())


class Expectation(Formula):
    """Stands in for a formula in the usual search. A trial's case says what each explanation would give."""

    axes = ("row", "column")
    reach = 7  # with so many forms, the rest is left to the guided search

    def __init__(self, *offered: Form) -> None:
        self.offered = list(offered)

    def forms(self, case: Case) -> list[Form]:
        return self.offered

    def compute(self, name: str, case: Case, explanation: Explanation = ()) -> Any:
        return COMMON_STEPS[name]() if name in COMMON_STEPS else case["outcome"](explanation)[name]

    def in_order(self, forms: Iterable[Form]) -> Explanation:
        order = [form.variant for form in self.offered]
        return tuple(sorted(forms, key=lambda form: order.index(form.variant)))


class Search:
    """Looks for the variants that explain a stage's samples, and do not undo the earlier stages' samples."""

    def __init__(self, stage: Stage, samples: list[Sample], earlier: list[Sample], found: Found) -> None:
        self.stage, self.found = stage, found
        first = first_step(samples[0].case, found)
        self.parts = {"update": first} | {name: first(name) for name in stage.parts.split()}
        self.own = [self._trial(each) for each in samples]
        self.trials = self.own + [self._trial(each) for each in earlier]

    def with_found(self, explanation: Explanation) -> Found:
        return self.found._replace(
            **{name: part.with_forms(explanation) for name, part in self.parts.items()}
        )

    def explain(self, unread: Collection[str]) -> list[Explanation]:
        if not any(trial.refutes(()) for trial in self.own):
            return [()]
        forms = dict.fromkeys(form for part in self.parts.values() for form in part.forms())
        opener = tuple(form for form in forms if form.variant.change is self.stage.opener)
        # Conventions come first, since a fault with some usual numbers may pass for an unusual number.
        kinds = [["convention"]] if self.stage.tentative else [["convention"], ["convention", "fault"]]
        offers = cache(lambda form: self._offers(form, opener, unread))
        for most, wanted in product(range(1, MOST_VARIANTS + 1), kinds):
            expectation = Expectation(
                *(form for form in forms if form.variant.kind in wanted and offers(form))
            )
            self.trials = [replace(trial, formula=expectation) for trial in self.trials]
            if explanations := explain(self.trials, most):
                return explanations
        return []

    def _trial(self, sample: Sample) -> Trial:
        simulated = cache(partial(simulate, sample.case))
        outcome = cache(lambda explanation: _outcome(sample, self.with_found(explanation), simulated))
        return Trial(
            Expectation(), {"name": sample.name, "outcome": outcome}, sample.numbers, sample.tolerance
        )

    def _offers(self, form: Form, opener: Explanation, unread: Collection[str]) -> bool:
        if place := PLACES.get(form.variant.change):
            return self.stage.title in place.stages and place.unread.issubset(unread)
        # The search is cubic in forms, so it leaves out those that do nothing here.
        return form.variant.change not in SUPERSEDED and any(
            replace(trial, answer=trial.case["outcome"](others)).refutes((*others, form))
            for others in ((), opener)
            for trial in self.own
        )


def _outcome(sample: Sample, found: Found, simulated: Callable[..., dict[str, Array]]) -> dict[str, Array]:
    case, numbers = sample.case, sample.numbers
    expected = {name: np.asarray(first_step(case, found)(name)) for name in numbers if name in TERMS}
    possible = orders(case, found)
    for name in [name for name in numbers if name not in TERMS]:
        # The epoch's variants say only which orders there are, so they can all share their simulations.
        outcomes = [simulated(found._replace(epoch=()), order)[name] for order in possible]
        # The library may have shuffled in any way, and for each network apart.
        expected[name] = outcomes[np.argmin([np.linalg.norm(each - numbers[name]) for each in outcomes])]
        if sample.rescaled:
            expected[name] = _as_far(expected[name], numbers[name], case.weights.get(name, 0))
    return expected


def _as_far(ours: Array, yours: Array, start: Any) -> Any:
    """Our move from the start, stretched to the length of yours if both have one."""
    with np.errstate(all="ignore"):
        stretch = np.linalg.norm(yours - start) / np.linalg.norm(ours - start)
    return start + stretch * (ours - start) if np.isfinite(stretch) else ours
