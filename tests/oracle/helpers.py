"""Ways to put a stranger's function before the oracle, and a toy formula that can be followed on paper."""

from dataclasses import replace

import numpy as np
import pytest

from refppo.oracle import InputError
from refppo.oracle.adapter import Adapter, as_seen
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases
from refppo.oracle.formula import Formula, convention, fault
from refppo.oracle.formulas import CHECKS
from refppo.oracle.search import explain
from refppo.oracle.trial import Trial
from tests import helpers

FORMULAS = [formula for formulas in CHECKS.values() for formula in formulas]
QUARTERS = set(np.linspace(-4, 4, 33))
# A search of the whole table takes seconds to find nothing, which the gate would wait for at each kill.
TABLES = ["short", pytest.param("whole", marks=pytest.mark.slow)]


def refuses(message):
    return helpers.refuses(message, InputError)


def names(report):
    return [finding.name for finding in report.findings]


def each(strangers):
    """One test for each (check, the findings that it should get, function[, framework])."""
    ids = [f"{row[0]}-{row[1] or 'right'}-{number}" for number, row in enumerate(strangers)]
    return pytest.mark.parametrize("stranger", strangers, ids=ids)


def reproduced(check, findings, function, framework="numpy"):
    """Whether it takes just these variants to give the function's numbers, the edge cases' too.

    This is a whole check less its search, its shrinking and most of its cases, so it takes milliseconds.
    """
    binding = bind(function, CHECKS[check])[0]
    wanted = findings.split()
    variants = [variant for variant in binding.formula.variants if variant.name in wanted]
    formula = binding.formula = replace(binding.formula, variants=variants)
    cases = make_cases(formula, 0)
    adapter = Adapter(binding, framework).differentiating(cases[0])
    # A ratio above 3 with a negative advantage is rare, so that variant needs all the cases.
    trials = [
        adapter.run(case) for case in (cases if findings == "dual-clip" else cases[:3] + cases[-1:2:-5])
    ]
    assert [trial.error for trial in trials if trial.error and not trial.disputed] == []
    if framework != "numpy":
        assert {f"{name}_gradient" for name in adapter.sources.values()} <= set(trials[0].answer)
    explanations = explain([trial for trial in trials if not trial.error])
    return bool(explanations) and [form.variant.name for form in explanations[0]] == wanted


def numbers(formula, name, seeds=6):
    """Every number that an input takes in the cases."""
    cases = [case for seed in range(seeds) for case in make_cases(formula, seed)]
    return set(np.concatenate([np.ravel(formula.compute(name, case)) for case in cases]).tolist())


def seen_cases(formula, asked):
    """Every case, the extreme and the hard ones too, as a function of these inputs meets it."""
    return [as_seen(formula, case, asked)[0] for case in make_cases(formula, 0, extreme=True, hard=True)]


def compared(formula):
    return [*formula.outputs, *(f"{name}_gradient" for name in formula.differentiated)]


def forms_of(formula, name, case, output):
    """The output in each form of the named variant."""
    forms = [form for form in formula.forms(case) if form.variant.name == name]
    return [formula.compute(output, case, (form,)) for form in forms]


def toy(**changes):
    """total = gamma * rewards + values, where rewards may be dropped or negated, and the total shifted."""
    formula = Formula(
        name="toy",
        needs=("rewards", "gamma"),
        extras=("values",),
        outputs=("total", "twice"),
        steps={
            "scaled": lambda rewards, gamma: gamma * rewards,
            "total": lambda scaled, values: scaled + values,
            "twice": lambda total: 2 * total,
        },
        axes=("step", "environment"),
        grids={"rewards": (1.0, 2.0, -3.0), "values": (4.0, 8.0)},
        scalars={"gamma": (1.0, 0.5)},
        neutral={"values": 0},
    )
    formula = replace(formula, **changes)

    @fault(formula)
    def rewards_negated(scaled):
        """The rewards count
        against.

        Fix: add them.
        """
        yield {"scaled": -scaled}

    @convention(formula)
    def shifted(total):
        """It is 10 or 20 more."""
        yield {"total": total + 10}
        yield {"total": total + 20}

    return formula


def counting(formula, name):
    """A list that grows by one whenever this step, which must take `scaled` and `values`, is worked out."""
    step, runs = formula.steps[name], []
    formula.steps[name] = lambda scaled, values: runs.append(name) or step(scaled, values)
    return runs


def ledger(**steps):
    """The total is 0 in every case. Cases are numbered by `place`, and variants add an amount in each."""
    return Formula("ledger", (), (), ("total",), {"total": lambda: np.zeros(1)} | steps, ("step",), {})


def answering(formula, totals, stages, **case):
    """A trial for each total, at the places 0, 1, 2 and so on."""
    return [
        Trial(formula, {"place": place, "stage": stage} | case, {"total": np.array([total], float)}, 1e-9)
        for place, (total, stage) in enumerate(zip(totals, stages, strict=True))
    ]


def _named(name, change):
    change.__name__, change.__doc__ = name, f"It is {name}."
    return change


def adds(register, formula, name, *forms, **replaced):
    """Give a ledger a variant. Each form lists what it adds at each place."""

    def change(total, place):
        for amounts in forms:
            yield {"total": total + amounts[place]} | replaced

    return register(formula)(_named(name, change))


def adds_freely(register, formula, name, *forms, usual=(1, 10), fixed=0):
    """The same, with the amounts multiplied by a free number, and `fixed` added at the first place."""

    def change(total, place, factor):
        for amounts in forms:
            yield {"total": total + factor * amounts[place] + fixed * (place == 0)}

    return register(formula, factor=usual)(_named(name, change))


def excuses(register, formula, name, at):
    """Give a ledger a variant that takes any answer at one place, and has no form elsewhere."""

    def change(answered, place):
        if answered and place == at:
            yield answered

    return register(formula)(_named(name, change))
