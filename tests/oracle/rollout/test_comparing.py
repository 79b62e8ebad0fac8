from dataclasses import replace

import numpy as np
import pytest

from refppo import oracle
from refppo.oracle.diagnosis import UNEXPLAINED
from refppo.oracle.formula import Formula, Variant
from refppo.oracle.rollout import comparing, shifts, targets
from refppo.oracle.rollout.critic import Critic
from refppo.oracle.trial import Trial
from tests.oracle.rollout.collector import aligned, collect, critic, names, remembering, some


@pytest.mark.parametrize(("kind", "tolerance"), [("discrete", 1e-4), ("continuous", 1e-3)])
@pytest.mark.parametrize(("share", "ok"), [(0.995, True), (-1.005, False), (np.nan, False)])
def test_a_ratio_may_be_off_by_float32_noise_and_no_more(kind, tolerance, share, ok):
    script, stored = collect(kind=kind, steps=2)
    log_probs = stored["old_log_probs"] + np.array([share, 0, 0]) * tolerance
    assert oracle.check_rollout(script, **some(stored, "old_log_probs"), log_probs=log_probs).ok == ok


def test_an_error_with_no_known_cause_is_unexplained():
    script, stored = collect(steps=2)
    report = oracle.check_rollout(script, **some(stored, ""), episode_returns=[99])
    assert (report.verdict, names(report)) == ("unexplained", "unexplained")
    assert report.findings[0].message == UNEXPLAINED


def check_long(switches, steps=60, environments=2, **changes):
    script, stored = collect(switches, steps=steps, environments=environments)
    changed = {name: change(stored[name]) for name, change in changes.items()}
    return oracle.check_rollout(
        script, critic, **some(stored, "advantages returns gamma gae_lambda") | changed
    )


@pytest.mark.parametrize(("steps", "environments"), [(60, 2), (5, 14)])
@pytest.mark.usefixtures("few_variants")
def test_two_faults_are_named_in_a_rollout_too_large_to_search_whole(steps, environments):
    report = check_long(
        "standardized-advantages truncation-as-termination stale-bootstrap", steps, environments
    )
    assert names(report) == "standardized-advantages truncation-as-termination stale-bootstrap"


@pytest.mark.usefixtures("few_variants")
def test_one_wrong_number_at_the_start_of_a_long_rollout_is_found():
    [finding] = check_long("", environments=1, returns=lambda array: array + np.eye(60, 1)).findings
    assert (finding.name, finding.counterexample.inputs["step"]) == ("unexplained", 0)


@pytest.mark.usefixtures("few_variants")
def test_conventions_that_take_in_the_whole_of_a_long_rollout_are_known():
    script, stored = collect(steps=50, environments=1)
    returns = stored["rewards"] + 0.9 * critic(stored["next_observations"]) * ~stored["terminated"]
    rows = some(stored, "gamma gae_lambda") | {"returns": (returns - returns.mean()) / returns.std()}
    report = oracle.check_rollout(script, critic, **rows)
    assert (names(report), report.ok) == ("one-step-returns standardized-returns", True)


def test_what_a_rollout_could_not_show_is_listed_beside_its_findings():
    script, stored = collect("truncation-as-termination", steps=5, environments=1)  # whole episodes
    rows = some(stored, "advantages gamma gae_lambda")
    report = oracle.check_rollout(script, critic, **rows, accept=["truncation-as-termination"])
    [listed] = [
        gap for gap in report.not_checked if gap.startswith("Faults that this rollout could not show")
    ]
    assert "bootstrap-dropped" in listed
    assert "truncation-as-termination" not in listed
    assert "wrong-trace-decay" not in listed


def test_the_search_sees_the_last_48_steps_of_the_first_12_environments(monkeypatch):
    searched = []
    monkeypatch.setattr(comparing, "explain", lambda trials, *_: searched.append(trials[0].answer) or [])
    script, stored = collect(steps=49, environments=13)
    stored["values"][0, 0] += 1
    oracle.check_rollout(script, critic, **some(stored, "values"))
    assert np.array_equal(searched[0]["values"], stored["values"][1:, :12])


@pytest.mark.parametrize(
    ("steps", "environments", "unseen"),
    [
        (3, 1, ["in mid-episode", "on a termination"]),  # the first episode has a time limit of 3
        (4, 1, ["on a termination"]),
        (2, 2, []),  # the second environment's first episode terminates after 2
    ],
)
def test_the_endings_that_no_environments_last_step_has_are_not_checked(steps, environments, unseen):
    script, stored = collect(steps=steps, environments=environments)
    report = oracle.check_rollout(script, critic, **some(stored, "mask advantages gamma gae_lambda"))
    assert [gap for gap in report.not_checked if gap.startswith("A rollout")] == [
        f"A rollout that ends {ending}: none does here, so check one of another length too."
        for ending in unseen
    ]


def adding(kind, amount):
    def change(total):
        yield {"total": total + amount}

    change.__name__ = f"plus_{amount}"
    return Variant(kind, change)


def off_by(error):
    """A trial in which conventions add 1, 2 and 4, and a fault adds 8. So each error has one explanation."""
    variants = [*(adding("convention", amount) for amount in (1, 2, 4)), adding("fault", 8)]
    formula = Formula("total", (), (), ("total",), {}, ("step", "environment"), {}, variants=variants)
    return Trial(formula, {"total": np.zeros((2, 1))}, {"total": np.full((2, 1), error)})


@pytest.mark.parametrize(("error", "is_explained"), [(3, True), (7, False), (8, True), (9, False)])
def test_a_brief_search_finds_two_conventions_or_one_fault_and_no_more(error, is_explained):
    assert bool(comparing._explain_briefly([off_by(error)])) == is_explained


@pytest.mark.parametrize(("error", "ok"), [(3, True), (8, False)])
def test_a_column_that_was_moved_may_fit_by_conventions_but_not_by_a_fault(error, ok):
    rollout = replace(aligned(*collect(steps=2, environments=1)), tentative=True)
    report, _ = comparing.compare(rollout, {"total": off_by(error)})
    assert [finding.counterexample.inputs["step"] for finding in report.findings] == ([] if ok else [0])


def test_three_conventions_explain_a_column_only_where_it_was_stored():
    def check(rollout, _):
        return comparing.compare(rollout, {"total": off_by(7)})[0]

    rollout = aligned(*collect(steps=2, environments=1))
    assert check(rollout, {}).ok
    assert shifts._is_wrong(check, rollout, {})


def test_the_critic_is_asked_about_lost_memory_only_for_the_last_48_steps():
    script, stored = collect("memory", steps=49, environments=1)
    rollout = aligned(script, stored)
    recurrent = Critic(rollout, remembering)
    report = targets.check_values(rollout, recurrent, stored["values"] + np.eye(49, 1))
    assert (names(report), {len(values) for values in recurrent.recalled.values()}) == ("unexplained", {48})


@pytest.mark.usefixtures("few_variants")
def test_what_a_rollout_could_not_show_is_listed_even_if_its_numbers_are_unexplained():
    script, stored = collect(steps=2, environments=1)  # no episode ends
    report = oracle.check_rollout(script, critic, **some(stored, "gamma gae_lambda"), returns=[[9], [np.nan]])
    assert names(report) == "unexplained"
    assert any("could not show" in gap and "terminal-bootstrapped" in gap for gap in report.not_checked)
