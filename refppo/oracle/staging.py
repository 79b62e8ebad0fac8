"""Explains trials a stage at a time, where one search over all of them would need too many variants.

A loss over tokens can follow six conventions at once. So its cases are designed to show one thing after
another, and each stage adds at most two variants to the explanation of the stages before. Random cases are
stage 0. A formula with no stage before that has those searched as a whole.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations, groupby, islice
from typing import NamedTuple

import numpy as np

from refppo.oracle.formula import Explanation, Form
from refppo.oracle.search import count_faults, ranked, refits, survivor_test, without
from refppo.oracle.trial import Trial, errors_in

MOST_ADDED = 2  # variants, by one stage
MOST_SHOWN = 2  # trials, in which a variant must change something to be tried
MOST_GROWN = 4  # explanations that are grown, of those that the stages so far cannot tell apart


class Progress(NamedTuple):
    passed: list[Trial]
    explanations: list[Explanation]  # of those, ranked
    stuck: list[Trial]  # the trials of the next stage that refute the first explanation


def is_staged(trials: Sequence[Trial]) -> bool:
    return any(trial.stage < 0 for trial in trials)


def advance(passed: Sequence[Trial], explanations: Sequence[Explanation], later: Sequence[Trial]) -> Progress:
    """Take the explanations of some trials through as many later stages as they can be grown to fit."""
    progress = Progress([*passed], [*explanations], [])
    answered = sorted((trial for trial in later if not trial.error), key=lambda trial: trial.stage)
    for _, members in groupby(answered, key=lambda trial: trial.stage):
        passed, explanations, _ = progress
        # What a fault does with extreme masked numbers is not worth a finding of its own.
        stage = [trial for trial in members if not (trial.is_hazard and count_faults(explanations[0]))]
        fitting = [*filter(survivor_test(stage), explanations)]
        if not fitting:
            stuck = [trial for trial in stage if trial.refutes(explanations[0])]
            fitting = _grown(explanations, stuck, [*stage, *passed])
            if not fitting:
                return progress._replace(stuck=stuck)
        progress = Progress([*passed, *stage], fitting, [])
    return progress


def _grown(
    explanations: Sequence[Explanation], stuck: Sequence[Trial], trials: Sequence[Trial]
) -> list[Explanation]:
    """The smallest extensions that fit all the trials, without the variants that they no longer need."""
    survives = survivor_test([*stuck, *trials])

    def pruned(explanation: Explanation) -> Explanation:
        for form in explanation:
            if survives(rest := without(explanation, form)):
                explanation = rest
        return explanation

    # Of those that differ only in a free number one is enough, since that is fitted anew.
    unlike = {tuple((form.variant, form.number) for form in each): each for each in explanations}
    for tier in zip(*(_tiers(each, stuck) for each in islice(unlike.values(), MOST_GROWN))):
        found = [next(filter(survives, ways), None) for ways in chain(*tier)]
        if fitting := dict.fromkeys(pruned(each) for each in found if each is not None):
            break
    return ranked(fitting, stuck[0].formula.forms(stuck[0].case))


def _tiers(explanation: Explanation, stuck: Sequence[Trial]) -> Iterator[Iterable[Iterable[Explanation]]]:
    """Ways to extend the explanation, conventions before faults. In each list, the first that fits is
    enough."""
    trial, shown = stuck[0], stuck[:MOST_SHOWN]
    wider, errors = trial.formula.widened(trial.answered_case, explanation), errors_in(shown, explanation)

    def matters(form: Form) -> bool:
        return not np.array_equal(errors_in(shown, wider[form]), errors, equal_nan=True)

    for is_fault in (False, True):
        forms = [form for form in wider if (form.variant.kind == "fault") == is_fault]
        excuses = {form: wider[form] for form in forms if form.variant.is_excuse}
        yield [[wider[form]] for form in forms if form not in excuses]
        yield [excuses.values()]
        if not is_fault:
            yield [refits(stuck, explanation, form) for form in explanation if form.value]
        free = {(form.variant, form.number): form for form in forms if form.value and matters(form)}
        yield [refits(stuck, wider[form], form) for form in free.values()]
    pairs = combinations(filter(matters, wider), MOST_ADDED)
    yield (
        [trial.formula.in_order([*explanation, *pair])]
        for pair in pairs
        if pair[0].variant != pair[1].variant
    )
