"""A quick check that includes the extreme cases, and a way to compare one variant with exact numbers."""

from dataclasses import replace

import numpy as np
import torch

from refppo.oracle.adapter import Adapter
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas import CHECKS
from refppo.oracle.search import explain


def extremes(formula):
    return make_cases(formula, 0, extreme=True)[len(make_cases(formula, 0)) :]


def explained(check, findings, function, framework="numpy"):
    """Whether it takes just these variants to give the function's numbers, in mild and in extreme cases."""
    binding = bind(function, CHECKS[check])[0]
    wanted = findings.split()
    variants = [variant for variant in binding.formula.variants if variant.name in wanted]
    formula = binding.formula = replace(binding.formula, variants=variants)
    mild = make_cases(formula, 0)
    adapter = Adapter(binding, framework).differentiating(mild[0])
    trials = [adapter.run(case) for case in (mild[-1], mild[-2], mild[-3], *extremes(formula))]
    assert [trial.error for trial in trials if trial.error] == []
    explanations = explain(trials, most=len(wanted))
    return bool(explanations) and [form.variant.name for form in explanations[0]] == wanted


def is_a_form(formula, name, case, expected):
    """Whether the variant gives the first output to nine digits, with no number fitted."""
    forms = [form for form in formula.forms(case) if form.variant.name == name]
    results = [formula.compute(formula.outputs[0], case, (form,)) for form in forms]
    return any(np.allclose(result, expected, rtol=1e-9, atol=0) for result in results)


def assert_as_in_torch(formula, case, result):
    """`result` gets the case's arrays as tensors, and gives the right output and gradients."""
    tensors = {
        name: torch.tensor(value, requires_grad=name in formula.differentiated)
        for name, value in case.items()
    }
    expected = result(**tensors)
    expected.mean().backward()
    case = formula.neutral | case
    np.testing.assert_allclose(
        formula.compute(formula.outputs[0], case), expected.detach(), rtol=1e-6, atol=1e-9
    )
    for name in formula.differentiated:
        gradient = formula.compute(f"{name}_gradient", case)
        np.testing.assert_allclose(gradient, tensors[name].grad, rtol=1e-6, atol=1e-9)
