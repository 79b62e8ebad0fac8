"""Finds what a function hands over that comparing its values would miss: gradients, results, parameters."""

import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from refppo.oracle.adapter import Adapter, as_seen
from refppo.oracle.formula import Case, Formula
from refppo.oracle.formulas import CHECKS
from refppo.oracle.frameworks import detaches, framework_returned
from refppo.oracle.names import our_name
from refppo.oracle.report import Report

CONVERTED = (
    "Gradients: the function returns a {} array, but converts its inputs in a way that no gradient passes. "
    'Use torch.as_tensor or jnp.asarray, or no conversion. To compare values alone, pass framework="numpy".'
)
PLAIN_NUMBER = (
    "Gradients: the loss comes back as a plain number, as from .item(), so nothing could learn from it. "
    "Return it as your optimiser gets it."
)


def with_gradients(adapter: Adapter, case: Case) -> tuple[Adapter, Report]:
    """The adapter that differentiates the function, if that returns a torch or JAX array and can be."""
    differentiating = adapter.differentiating(case)
    inputs = adapter.inputs(adapter.seen(case))
    returned = differentiating.sources and (
        framework_returned(adapter.caller, inputs) or _framework_stopped(differentiating, case, inputs)
    )
    if not returned:
        if differentiating.sources and adapter.framework != "numpy" and "loss" in adapter.formula.outputs:
            return adapter, Report(inconclusive=[PLAIN_NUMBER])
        return adapter, no_gradients(adapter.formula)
    differentiating = replace(differentiating, framework=returned)
    if returned == adapter.framework or _survives_conversion(differentiating, case):
        return differentiating, Report()
    return adapter, Report(inconclusive=[CONVERTED.format(returned)])


def no_gradients(formula: Formula) -> Report:
    inputs = " or ".join(formula.differentiated)
    gap = f'Gradients: ask for {inputs}, return an array, and pass framework="torch" or "jax".'
    return Report(not_checked=[gap] if inputs else [])


def _framework_stopped(adapter: Adapter, case: Case, inputs: Case) -> str | None:
    """Code that runs on any array is meant for tensors if it holds a no_grad, which acts only on those."""
    on_tensors = replace(adapter, framework="torch")
    if "torch" in sys.modules and detaches(partial(on_tensors.run, case)):
        return framework_returned(on_tensors.caller, inputs)
    return None


def _survives_conversion(adapter: Adapter, case: Case) -> bool:
    """Whether gradients can be compared. An adapter that copies its inputs loses them, which is no fault."""
    trial = adapter.run(case)
    is_cut = any(
        not yours.any() and adapter.formula.compute(name, trial.case).any()
        for name, yours in trial.answer.items()
    )
    if is_cut and adapter.framework == "torch":  # JAX raises instead
        return detaches(partial(adapter.run, case))
    return not trial.error


def unused_results(adapter: Adapter, case: Case) -> Report:
    """A result that is named as some check's output calls for a comparison. Any other is only listed."""
    outputs = {name for formula in chain(*CHECKS.values()) for name in (formula.name, *formula.outputs)}
    report = Report()
    for key in adapter.unread(case):
        if (our_name(key) or key) in outputs:
            report += Report(
                inconclusive=[
                    f"{key} was returned but not compared: check it by itself, and leave it out here."
                ]
            )
        else:
            report += Report(not_checked=[f"{key}, which the function also returns."])
    return report


def unused_parameters(adapter: Adapter, case: Case) -> Report:
    """Parameters that could hide a mistake: two that got one input, and an input left switched off."""
    binding, doubts = adapter.binding, []
    for name, count in Counter(binding.meanings.values()).items():
        if count > 1:
            twins = " and ".join(each for each, meaning in binding.meanings.items() if meaning == name)
            doubts.append(f"{twins} were each given {name}, so a mix-up would not show: ask for it once.")
    for parameter, default in binding.defaults.items():
        if (default is None or (isinstance(default, float) and default == 0)) and _is_input(
            adapter, case, parameter
        ):
            doubts.append(f"{parameter} takes an array, but was left at {default}: pass it in a lambda.")
    return Report(inconclusive=doubts)


def _is_input(adapter: Adapter, case: Case, parameter: str) -> bool:
    """Whether the answer changes when this parameter is given an array that the check has had to hide."""
    binding, formula = adapter.binding, adapter.formula
    _, gaps = as_seen(formula, case, binding.asked)
    for name in formula.extras:
        if np.ndim(formula.compute(name, case)) and as_seen(formula, case, [*binding.asked, name])[1] != gaps:
            given = replace(binding, meanings=binding.meanings | {parameter: name})
            trial = replace(adapter, binding=given).run(case)
            control = replace(adapter, binding=replace(given, withheld=[parameter])).run(case)
            if not all(map(np.array_equal, trial.answer.values(), control.answer.values())):
                return True
    return False
