"""Takes an adapter through the stages of an update, as far as the first that goes wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from refppo.oracle.diagnosis import describe
from refppo.oracle.errors import InputError
from refppo.oracle.formula import Explanation
from refppo.oracle.formulas import losses
from refppo.oracle.report import Counterexample, Difference, Finding, Report
from refppo.oracle.trial import Trial
from refppo.oracle.update.answers import TERMS, Adapter, AdapterRaisedError, Answer, ask, check_moved
from refppo.oracle.update.cases import UpdateCase, make_cases
from refppo.oracle.update.shuffling import SIGNS
from refppo.oracle.update.simulation import first_step
from refppo.oracle.update.stages import SIZES, TOLERANCE, VALUE, Sample, Search, Stage, plan, sample
from refppo.oracle.update.step import Found, follows
from refppo.oracle.wishes import Wishes

TERMS_ONLY = "Whether the losses reach the weights, and with which signs: return weights or gradients."


def check_update(
    function: Adapter,
    *,
    policy: str = "categorical",
    accept: Sequence[str] = (),
    expect: Sequence[str] | None = None,
) -> Report:
    """Check a PPO update. `function` gets an `UpdateCase`, runs it, and returns a dict of what it saw.

    policy: "categorical", "masked" for one with illegal actions, or "gaussian".
    accept: the names of faults to count as conventions, so that the stages after them are checked too.
    expect: the names of conventions. The report is then ok only if the code follows exactly these.
    """
    wishes, cases = Wishes.read(accept, expect), make_cases(policy)
    answers = {"plain": ask(function, "plain", cases["plain"])}
    numbers, unread = answers["plain"]
    if not numbers:
        raise InputError("the adapter returned nothing for the case 'plain', on which the others build")
    check_moved(numbers, cases["plain"])
    walk = Walk(function, cases, wishes.accept, answers)
    report = walk.through(plan(unread))
    if report.verdict == "unexplained" and report.checked == [VALUE.title]:
        # The policy loss may reach the critic, and what it sends there is known only once the actor is.
        walk = Walk(function, cases, wishes.accept, answers)
        second = walk.through(plan(unread, actor_first=True))
        if second.verdict != "unexplained" and VALUE.title in second.checked:
            report = second
    if report.ok:
        report += walk.uncompared()
    return wishes.judge(Report(not_checked=[] if numbers.keys() - TERMS else [TERMS_ONLY]) + report)


@dataclass
class Walk:
    """One pass through the stages."""

    adapter: Adapter
    cases: dict[str, UpdateCase]
    accept: list[str]
    answers: dict[str, Answer]  # by case, so that each is run once
    found: Found = field(default_factory=Found)
    explained: list[Sample] = field(default_factory=list)

    @property
    def unread(self) -> list[str]:
        return self.answers["plain"].unread

    def through(self, stages: list[Stage]) -> Report:
        report = Report()
        for position, stage in enumerate(stages):
            try:
                outcome = self._check(stage).accepting(self.accept)
            except AdapterRaisedError as error:
                if stage.settings != SIZES:
                    raise
                # Only the sizes are new, so this may well be the library's doing.
                example = self._example(stage, stage.cases)
                report += Report([Finding("crashed", "crashed", f"At these sizes {error}.", example)])
                continue
            if stage.tentative:
                report += Report(outcome.findings, fitted=outcome.fitted) if outcome.ok else Report()
                continue
            report += outcome
            if not outcome.ok:
                report += self._stopped(stage, stages[position + 1 :])
                break
        return replace(report, checked=_once(report.checked), not_checked=_once(report.not_checked))

    def _check(self, stage: Stage) -> Report:
        if missing := [setting for setting in stage.needs.split() if setting in self.unread]:
            return Report(not_checked=[f"{stage.title}: the adapter never reads {' or '.join(missing)}."])
        samples = [self._sample(stage, name) for name in stage.cases.split()]
        if not (samples := [each for each in samples if each.numbers]):
            return Report(not_checked=[f"{stage.title}: the adapter returned nothing that shows it."])
        if sign := SIGNS.get(stage.title):
            return sign(samples[0], self.found, self._example(stage, stage.cases))
        outcome = self._judge(stage, samples) + Report(checked=[stage.title])
        return (
            outcome + self._meaning(stage, samples, outcome.fitted)
            if outcome.accepting(self.accept).ok
            else outcome
        )

    def _sample(self, stage: Stage, name: str) -> Sample:
        if name not in self.answers:
            self.answers[name] = ask(self.adapter, name, self.cases[name])
        return sample(stage, name, self.cases[name], self.answers[name].numbers)

    def _judge(self, stage: Stage, samples: list[Sample]) -> Report:
        def counterexample(trials: Sequence[Trial], against: Sequence[Explanation]) -> Counterexample:
            trial = next(trial for trial in trials if trial.refutes(*against))
            return self._example(stage, trial.case["name"], next(trial.differences(*against)))

        search = Search(stage, samples, self.explained, self.found)
        if explanations := search.explain(self.unread):
            self.found = search.with_found(explanations[0])
            self.explained += samples
        return describe(search.trials, explanations, counterexample)

    def _example(self, stage: Stage, name: str, difference: Difference | None = None) -> Counterexample:
        settings = {setting: getattr(self.cases[name], setting) for setting in stage.settings.split()}
        return Counterexample(f"Case {name!r}", settings, difference)

    def _stopped(self, stage: Stage, rest: list[Stage]) -> Report:
        unreached = _once([each.title for each in rest if not each.tentative])
        notes = [
            f"The first stage to go wrong is {stage.title}. A wrong adapter looks just the same, so see that "
            "it loads the weights and the batch, and passes on the settings shown."
        ]
        return Report(
            notes=notes + ([f"The adapter never reads {', '.join(self.unread)}."] if self.unread else []),
            not_checked=[f"{', '.join(unreached)}: fix or accept the finding first."] if unreached else [],
        )

    def uncompared(self) -> Report:
        compared = {name for each in self.explained for name in each.numbers}
        returned = _once([name for answer in self.answers.values() for name in answer.numbers])
        return Report(
            inconclusive=[
                f"{name} was returned but never compared: leave it out or, if it is one of the documented "
                "names, return it for every case."
                for name in returned
                if name not in compared
            ]
        )

    def _meaning(self, stage: Stage, samples: list[Sample], fitted: dict[str, float]) -> Report:
        """What a stage that passed says about the user's settings."""
        if stage.title == "adam_step":
            return Report(fitted={"adam_epsilon": first_step(samples[0].case, Found())("epsilon")} | fitted)
        shown = {name for each in samples for name in each.numbers}
        if stage.title != VALUE.title or shown == {"value_loss"} or "value_coef" in self.unread:
            return Report()
        # This case's values are 0, so the error is below any clip, cap or delta.
        critic, error = first_step(self.cases["gentle"], self.found)("critic"), np.float64(TOLERANCE)
        loss = critic._replace(case=critic.case | {"returns": error})("loss")
        factor = float(f"{loss / error**2:g}")
        note = f"A value_coef of 1 here is {factor:g} in Stable-Baselines3 and {2 * factor:g} in CleanRL"
        if follows(self.found, losses.smooth_l1) or follows(self.found, losses.huber):
            note += f", for errors below {fitted.get('huber_delta', 1):g}"
        return Report(notes=[f"{note}."], fitted={"value_loss_factor": factor})


def _once(items: list[str]) -> list[str]:
    return [*dict.fromkeys(items)]
