"""A quick way to try the cases of later stages, which `reproduced` leaves out."""

from dataclasses import replace

from refppo.oracle.adapter import Adapter
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas import CHECKS
from refppo.oracle.staging import advance


def hard_cases(formula):
    return make_cases(formula, 0, hard=True)[len(make_cases(formula, 0)) :]


def in_hard_cases(check, function, framework="numpy", among=None):
    """The variants that it takes to give the function's numbers there, or None if none do.

    `among` names the only variants to try, which makes a failure quick.
    """
    binding = bind(function, CHECKS[check])[0]
    if among is not None:
        variants = [variant for variant in binding.formula.variants if variant.name in among.split()]
        binding.formula = replace(binding.formula, variants=variants)
    cases = hard_cases(binding.formula)
    adapter = Adapter(binding, framework).differentiating(cases[0])
    trials = [adapter.run(case) for case in cases]
    assert [trial.error for trial in trials if trial.error] == []
    _, explanations, stuck = advance([], [()], trials)
    return None if stuck else " ".join(form.variant.name for form in explanations[0])
