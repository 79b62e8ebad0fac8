"""Takes an adapter through the stages of an update, as far as the first that goes wrong."""

from collections.abc import Sequence
from functools import cache

from refppo.oracle.catalogue import accepted
from refppo.oracle.diagnosis import Trial, describe, explain
from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Explanation
from refppo.oracle.formulas import losses
from refppo.oracle.report import Counterexample, Difference, Finding, Report
from refppo.oracle.update.answers import TERMS, Adapter, AdapterRaisedError, ask, check_moved
from refppo.oracle.update.cases import UpdateCase, make_cases
from refppo.oracle.update.simulation import first_step
from refppo.oracle.update.stages import SIZES, STAGES, Expectation, Stage, make_trial
from refppo.oracle.update.step import Found, follows

TERMS_ONLY = "Whether the losses reach the weights, and with which signs: return weights or gradients."


def check_update(function: Adapter, *, policy: str = "categorical", accept: Sequence[str] = ()) -> Report:
    """Check a PPO update. `function` gets an `UpdateCase`, runs it, and returns a dict of what it saw.

    policy: "categorical", "masked" for one with illegal actions, or "gaussian".
    accept: the names of faults to count as conventions, so that the stages after them are checked too.
    """
    names, cases = accepted(accept), make_cases(policy)

    @cache
    def answer(name: str) -> dict[str, Array]:
        return ask(function, name, cases[name])

    if not answer("plain"):
        raise InputError("the adapter returned nothing for the case 'plain', on which the others build")
    check_moved(answer("plain"), cases["plain"])
    report = Report(not_checked=[] if answer("plain").keys() - TERMS else [TERMS_ONLY])
    unreached = [*STAGES]
    found: Found = {}
    for title, stage in STAGES.items():
        unreached.remove(title)
        try:
            trials = [
                make_trial(stage, name, cases[name], found, answer(name)) for name in stage.cases.split()
            ]
        except AdapterRaisedError as error:
            if stage.settings != SIZES:
                raise
            # Only the sizes are new, so this may well be the library's doing.
            example = _example(stage, stage.cases, cases, None)
            report += Report([Finding("crashed", "crashed", f"At these sizes {error}.", example)])
            continue
        if not (trials := [trial for trial in trials if trial.answer]):
            report += Report(not_checked=[f"{title}: the adapter returned nothing that shows it."])
            continue
        outcome, found = _judge(stage, trials, cases)
        outcome = outcome.accepting(names)
        report += outcome + Report(checked=[title])
        if not outcome.ok:
            return report + _stopped(title, unreached)
        shown = {name for trial in trials for name in trial.answer}
        shows_a_coefficient = shown != {"value_loss"}
        if shows_a_coefficient:
            report += _meaning(title, found, cases["plain"])
    return report


def _judge(stage: Stage, trials: list[Trial], cases: dict[str, UpdateCase]) -> tuple[Report, Found]:
    """The stage's findings, and all the variants that are known after it."""

    def witness(trials: Sequence[Trial], against: Sequence[Explanation]) -> Counterexample:
        trial = next(trial for trial in trials if trial.refutes(*against))
        return _example(stage, trial.case["name"], cases, next(trial.differences(*against)))

    explanations, expectation = explain(trials), trials[0].formula
    assert isinstance(expectation, Expectation)
    return describe(trials, explanations, witness), expectation.with_found(next(iter(explanations), ()))


def _example(
    stage: Stage, name: str, cases: dict[str, UpdateCase], difference: Difference | None
) -> Counterexample:
    settings = {setting: getattr(cases[name], setting) for setting in stage.settings.split()}
    return Counterexample(f"Case {name!r}", settings, difference)


def _stopped(title: str, unreached: list[str]) -> Report:
    return Report(
        notes=[
            f"The first stage to go wrong is {title}. A wrong adapter looks just the same, so see that it "
            "loads the weights and the batch, and passes on the settings shown."
        ],
        not_checked=[f"{', '.join(unreached)}: fix or accept the finding first."] if unreached else [],
    )


def _meaning(title: str, found: Found, case: UpdateCase) -> Report:
    """What a stage that passed says about the user's settings."""
    if title == "adam":
        return Report(fitted={"adam_epsilon": first_step(case, found)("epsilon")})
    if title != "value_loss":
        return Report()
    smooth = follows(found, losses.smooth_l1)
    factor = 0.5 ** (smooth + follows(found, losses.half_squared_error))
    note = f"A value_coef of 1 here is {factor:g} in Stable-Baselines3 and {2 * factor:g} in CleanRL"
    return Report(
        notes=[note + (", for errors below 1." if smooth else ".")], fitted={"value_loss_factor": factor}
    )
