"""Quick ways to try the fitted numbers and the extreme cases, which `reproduced` leaves out."""

from dataclasses import replace

from refppo.oracle.adapter import Adapter
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas import CHECKS
from refppo.oracle.search import explain


def extremes(formula, seed=0):
    return make_cases(formula, seed, extreme=True)[len(make_cases(formula, seed)) :]


def fitted(check, findings, function, framework="numpy"):
    """The free numbers, if just these variants at their usual values give the function's. Otherwise None."""
    binding = bind(function, CHECKS[check])[0]
    wanted = findings.split()
    variants = [variant for variant in binding.formula.variants if variant.name in wanted]
    formula = binding.formula = replace(binding.formula, variants=variants)
    cases = make_cases(formula, 0)[-6:] + extremes(formula)
    adapter = Adapter(binding, framework).differentiating(cases[0])
    trials = [adapter.run(case) for case in cases]
    assert [trial.error for trial in trials if trial.error] == []
    for explanation in explain(trials, most=2):
        if [form.variant.name for form in explanation] == wanted:
            return {form.variant.free: form.value for form in explanation if form.variant.free}
    return None
