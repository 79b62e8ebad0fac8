"""The stages of an update in order, and how one is held against an adapter's answers."""

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.diagnosis import Trial
from refppo.oracle.formula import Array, Case, Explanation, Form, Formula
from refppo.oracle.update.answers import TERMS
from refppo.oracle.update.cases import UpdateCase
from refppo.oracle.update.simulation import first_step, orders, simulate
from refppo.oracle.update.step import Found, flat

TOLERANCE = 2e-5  # relative to the largest number in the answer, or to 1


class Stage(NamedTuple):
    """All but `outputs` are lists of words."""

    cases: str
    outputs: str  # a pattern for the names of the numbers that it judges
    settings: str  # of the case, which no earlier stage has tried
    parts: str  # the steps of the update whose formulas it has variants for
    variants: str


WEIGHTS = r".*_(weight|bias|std)"
ACTOR = "actor.*|log_std.*"
SIZES = "batch_size minibatch_size"
LOSS_FAULTS = "outer-product-broadcast loss-summed gradient-missing"
LONE_SAMPLE = "one-sample-skipped normalise-one-sample"
# Actor and critic share no weight, so one step without a clip shows each loss by itself.
STAGES = {
    "value_loss": Stage(
        "plain large",
        ".*value_loss|critic.*",
        "learning_rate max_grad_norm value_coef clip_range",
        "critic",
        "value-clip-maximum value-clip-only value-clip-minimum smooth-l1 value-loss-clamped "
        f"half-squared-error gradient-ascent {LOSS_FAULTS}",
    ),
    "policy_loss": Stage(
        "plain large",
        f"policy_loss|{ACTOR}",
        "clip_range entropy_coef",
        "standardizer surrogate",
        "advantages-not-standardized sample-std mean-kept mask-missing-in-update clipped-action-stored "
        "normalise-wrong-axis old-log-probs-refreshed "
        f"ratio-inverted ratio-of-logs wrong-clipping dual-clip loss-sign {LOSS_FAULTS}",
    ),
    "entropy": Stage(
        "entropy",
        f"entropy.*|{ACTOR}",
        "entropy_coef",
        "bonus",
        "sampled-entropy entropy-per-dimension gaussian-entropy entropy-sign gradient-missing",
    ),
    "kl": Stage(
        "plain",
        "kl",
        "epochs",
        "sampled_kl exact_kl",
        "negative-kl-early-stop kl-k2 kl-analytic kl-reversed kl-against-itself kl-sign",
    ),
    "clip_fraction": Stage(
        "plain", "clip_fraction", "clip_range", "clip_counter", "binding-clips-only clip-fraction-metric"
    ),
    "gradient_clipping": Stage(
        "clipping",
        f"{WEIGHTS}.*",
        "max_grad_norm",
        "",
        "networks-clipped-apart tensors-clipped-apart clip-by-value clip-after-step",
    ),
    "epochs": Stage("epochs", WEIGHTS, "epochs", "", "gradients-not-zeroed old-log-probs-refreshed"),
    "adam": Stage("adam", WEIGHTS, "epochs", "", "adam-epsilon optimizer-state-reset adam-bias-uncorrected"),
    "minibatches": Stage(
        "minibatches",
        WEIGHTS,
        SIZES,
        "standardizer epoch",
        "minibatch-scope minibatch-coverage gradients-not-zeroed",
    ),
    "remainder": Stage(
        "remainder",
        WEIGHTS,
        SIZES,
        "standardizer epoch",
        f"remainder-dropped remainder-merged remainder-filled minibatch-coverage {LONE_SAMPLE}",
    ),
    "one_sample": Stage("one_sample", WEIGHTS, SIZES, "standardizer", LONE_SAMPLE),
}


class Expectation(Formula):
    """What one stage should give on one case. It stands in for a formula in the usual search."""

    axes = ("row", "column")

    def __init__(self, stage: Stage, case: UpdateCase, found: Found, answer: dict[str, Array]) -> None:
        self.stage, self.update, self.found, self.answer = stage, case, found, answer
        first = first_step(case, found)
        self.parts = [first, *(first(part) for part in stage.parts.split())]
        self.outcome = cache(self._nearest_outcome)

    def with_found(self, explanation: Explanation) -> Found:
        names = [part.formula.name for part in self.parts]
        return self.found | {name: self.found.get(name, ()) + explanation for name in names}

    def forms(self, case: Case) -> list[Form]:
        offered = [form for part in self.parts for form in part.forms(self.stage.variants.split())]
        return list(dict.fromkeys(offered))

    def compute(self, name: str, case: Case, explanation: Explanation = ()) -> Any:
        if name in TERMS:
            return first_step(self.update, self.with_found(explanation))(name)
        return name == "judged" or self.outcome(explanation)[name]

    def _nearest_outcome(self, explanation: Explanation) -> dict[str, Array]:
        """The library may have shuffled in any way, so it gets the benefit of the doubt."""
        found = self.with_found(explanation)
        return min(
            (simulate(self.update, found, order) for order in orders(self.update, found)),
            key=lambda outcome: np.linalg.norm(
                flat({name: outcome[name] - self.answer[name] for name in outcome if name in self.answer})
            ),
        )


def make_trial(stage: Stage, name: str, case: UpdateCase, found: Found, answer: dict[str, Array]) -> Trial:
    """The part of the answer that this stage judges, which may be nothing."""
    judged = {output: array for output, array in answer.items() if re.fullmatch(stage.outputs, output)}
    # How far a NaN spreads depends on the clip, so where there is one, only its place counts.
    spoiled = {output: array for output, array in judged.items() if np.isnan(array).any()}
    largest = max([1, *(abs(number) for array in judged.values() for number in array[np.isfinite(array)])])
    expectation = Expectation(stage, case, found, judged)
    return Trial(expectation, {"name": name}, spoiled or judged, TOLERANCE * largest)
