"""The suites of a whole update. They hold the cases of `check_update`, which grades the answers."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refppo.oracle.formula import Array, Case
from refppo.oracle.report import Report, plain
from refppo.oracle.trial import same
from refppo.oracle.update import UpdateCase, check_update, make_cases
from refppo.oracle.update.answers import TABLES, TERMS
from refppo.oracle.update.simulation import first_step, simulate
from refppo.oracle.update.stages import plan, tolerance_of
from refppo.oracle.update.step import Found, flat

LOGGED = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")


@dataclass
class Update:
    policy: str
    axes = ("row", "column")
    keys = (*TABLES, *TERMS)

    @property
    def cases(self) -> list[UpdateCase]:
        """Those for code that takes every setting."""
        used = {name for stage in plan(unread=()) for name in stage.cases.split()}
        return [case for name, case in make_cases(self.policy).items() if name in used]

    def entries(self) -> Iterator[Case]:
        for case in self.cases:
            # With several minibatches the result depends on the shuffle, so none can be expected.
            is_whole = case.minibatch_size == case.batch_size
            yield {"inputs": _inputs(case), "expected": {}, "tolerance": 0, "exposes": []} | (
                _outcome(case) if is_whole else {}
            )

    def grade(self, answers: list[Case], accept: Sequence[str]) -> Report:
        by_inputs = {json.dumps(_inputs(case)): answer for case, answer in zip(self.cases, answers)}
        return check_update(
            lambda case: by_inputs[json.dumps(_inputs(case))], policy=self.policy, accept=accept
        )


def _inputs(case: UpdateCase) -> Case:
    return {**plain(vars(case)), "returns": plain(case.returns)}


def _weights(case: UpdateCase, found: Found) -> dict[str, Array]:
    final = simulate(case, found, (tuple(range(case.batch_size)),))
    return {name: each for name, each in final.items() if not name.endswith("_gradient")}


def _outcome(case: UpdateCase) -> Case:
    """The logged numbers are expected only where there is one step, since libraries log different ones."""
    weights, first = _weights(case, Found()), first_step(case, Found())
    terms = {name: np.asarray(first(name)) for name in LOGGED if case.epochs == 1}
    tolerance = tolerance_of(weights | terms)
    exposed = {
        form.variant.name
        for form in first.forms()
        if form.variant.kind == "fault"
        and not same(flat(_weights(case, Found(update=(form,)))), flat(weights), tolerance).all()
    }
    return {
        "expected": plain({"weights": weights} | terms),
        "tolerance": tolerance,
        "exposes": sorted(exposed),
    }


UPDATES = {
    "update": Update("categorical"),
    "update_masked": Update("masked"),
    "update_gaussian": Update("gaussian"),
}
