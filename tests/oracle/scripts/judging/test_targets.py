from dataclasses import replace

import numpy as np
import pytest

from refppo.oracle.diagnosis import UNEXPLAINED
from refppo.oracle.report import Report
from refppo.oracle.scripts.judging import targets
from refppo.oracle.scripts.judging.targets import _compare, _unseen, _with_strays, check_targets
from refppo.oracle.scripts.record import Record
from tests.oracle.scripts.judging.plotted_tables import (
    DECAY,
    GAMMA,
    assert_near,
    changed,
    estimated,
    learnt,
    naive_gae,
    names,
    normalized,
    plotted,
    standardized,
)

RECORD = Record(factors={GAMMA: "a.py:3", DECAY: "a.py:4"}, has_time_limit=True)
RAW = "advantages-not-standardized"
STRAYS = (
    "Which observation a time limit bootstraps from. The script transforms observations, so the final one "
    "could not be identified. Check once without normalising observations."
)


def check(table):
    return check_targets(table, RECORD, True)


@pytest.fixture
def no_search(monkeypatch):
    """With no variants to try, a mismatch is unexplained at once."""
    monkeypatch.setattr(targets, "TARGETS", replace(targets.TARGETS, variants=[]))


def test_right_targets_pass_with_their_discounts(no_search):
    table = learnt(plotted())
    report = check(replace(table, advantages=standardized(table.advantages).astype(np.float32)))
    assert names(report) == ["standardized-advantages"]
    assert report == Report(
        report.findings, ["advantages", "returns", "standardising"], fitted={"gamma": 0.9, "gae_lambda": 0.8}
    )


def earlier(array):
    return np.vstack([array[1:], np.zeros_like(array[:1])])


def at_the_end(table, next_value):
    return learnt(table, next_values=changed(table.next_values, -1, next_value))


def resets_at(table, flags):
    return np.where(flags, table.later_values, table.next_values)


def last_advantage_zero(table):
    return learnt(table, values=changed(table.values, -1, [GAMMA * table.next_values[-1, 0], 0]))


FAULTS = [
    ("input-off-by-one", lambda t: learnt(t, rewards=earlier(t.truth.reward))),
    (
        "flags-swapped",
        lambda t: learnt(t, stops=t.truth.truncated, next_values=resets_at(t, t.truth.terminated)),
    ),
    (
        "done-off-by-one",
        lambda t: learnt(
            t,
            stops=earlier(t.truth.terminated),
            cuts=earlier(t.done),
            next_values=resets_at(t, t.truth.terminated),
        ),
    ),
    (
        "done-off-by-one",
        lambda t: learnt(t, stops=earlier(t.done), cuts=earlier(t.done), next_values=t.later_values),
    ),
    ("truncation-as-termination", lambda t: learnt(t, stops=t.done)),
    ("bootstrap-from-reset-obs", lambda t: learnt(t, next_values=t.later_values)),
    ("truncation-not-a-boundary", lambda t: learnt(t, cuts=t.truth.terminated)),
    ("terminal-bootstrapped", lambda t: learnt(t, stops=~t.judged)),
    (
        "terminal-bootstrapped",
        lambda t: learnt(t, stops=~t.judged, next_values=resets_at(t, t.truth.terminated)),
    ),
    ("trace-crosses-episode", lambda t: learnt(t, cuts=~t.judged)),
    ("trace-masked-twice", lambda t: learnt(t, cuts=t.done | earlier(t.done))),
    (
        "bootstrap-from-current-obs",
        lambda t: learnt(t, next_values=np.where(t.done, t.values, t.next_values)),
    ),
    ("stale-bootstrap", lambda t: at_the_end(t, t.values[-1])),
    ("bootstrap-dropped", lambda t: at_the_end(t, 0)),
    ("last-advantage-zero", last_advantage_zero),
]


@pytest.mark.parametrize(("name", "script"), FAULTS)
def test_each_fault_of_the_loop_is_named(name, script):
    finding, _ = check(script(plotted())).findings
    assert (finding.kind, finding.name) == ("fault", name)


def test_inverted_flags_show_as_a_gamma_of_0_and_errors_at_the_ends(no_search):
    table = plotted()
    report = check(learnt(table, stops=~table.done, cuts=~table.done))
    assert (report.verdict, report.fitted["gamma"]) == ("unexplained", 0)
    assert report.findings[0].message.endswith(" only at terminations and at time limits.")


def test_a_fault_is_placed_at_the_line_of_its_discount():
    table = plotted()
    fault, _ = check(learnt(table, stops=table.done)).findings
    assert (fault.name, fault.place) == ("truncation-as-termination", "a.py:3")
    fault, _ = check(learnt(table, cuts=~table.judged)).findings
    assert (fault.name, fault.place) == ("trace-crosses-episode", "a.py:4")


def test_a_fault_is_shown_at_the_step_that_it_comes_from():
    table = plotted()
    table = at_the_end(table, 0)
    example = check(table).findings[0].counterexample
    value, next_value = table.values[-1, 0], table.next_values[-1, 0]
    step = {"environment": 0, "episode": 3, "step": 6, "terminated": False, "truncated": False}
    assert example.inputs == step | {"rewards": 0, "values": value, "next_values": next_value}
    assert example.difference.output == "returns"
    assert_near([example.difference.yours, example.difference.expected], [0, GAMMA * next_value])


@pytest.mark.parametrize(("name", "decay"), [("reward-to-go", GAMMA), ("one-step-returns", 0)])
def test_other_value_targets_are_conventions_with_no_line(name, decay):
    table = learnt(plotted())
    report = check(replace(table, returns=naive_gae(table, GAMMA, decay) + table.values))
    assert names(report) == [name, RAW]
    assert (report.verdict, report.findings[0].place) == ("convention", None)


def test_dropping_the_step_at_a_time_limit_is_a_convention():
    table = plotted()
    limits = table.truth.truncated
    table = learnt(table, stops=table.done, values=np.where(limits, 0, table.values))
    assert names(check(table)) == ["truncated-step-dropped", RAW]


def test_a_mixed_up_target_ends_the_check():
    table = learnt(plotted())
    report = check(replace(table, returns=table.values))
    assert names(report) == ["returns-from-stale-advantages"]
    assert report == Report(report.findings, ["advantages", "returns"])


def test_a_discount_out_of_range_ends_the_check(no_search):
    report = check(learnt(plotted(), 1.1))
    assert (names(report), report.checked) == (["unexplained"], ["advantages", "returns"])


@pytest.mark.parametrize("series", ["returns", "advantages"])
def test_each_series_needs_24_quiet_steps(series, no_search):
    table = learnt(plotted("." * 25))
    assert check(table).checked == ["advantages", "returns", "standardising"]
    assert check(replace(table, **{series: changed(getattr(table, series), 0)})) == Report(
        inconclusive=[
            "advantages and returns: too few steps were trained on before the weights moved. "
            "Use check_rollout."
        ]
    )


def test_values_that_vary_by_under_a_thousandth_of_the_returns_prove_nothing():
    table = plotted()
    assert check(learnt(table, rewards=1000 * table.truth.reward)) == Report(
        inconclusive=[
            "advantages and returns: the critic's values vary too little, compared with the rewards, to be "
            "checked."
        ]
    )


def test_an_odd_shift_of_the_advantages_is_a_doubt_only_if_no_rows_are_missing(no_search):
    table = learnt(plotted())
    table.advantages = table.advantages + 50
    assert check(table).verdict == "inconclusive"
    assert check_targets(table, RECORD, False).verdict == "conforms"


def test_a_time_limit_must_be_seen_if_the_environment_has_one(no_search):
    table = learnt(plotted("." * 15 + "T" + "." * 15))
    assert check(table).inconclusive == ["advantages: no time limit could be checked."]
    assert check_targets(table, Record(), True).ok


def test_scaled_and_shifted_rewards_are_a_convention(no_search):
    table = plotted()
    report = check(learnt(table, rewards=0.5 * table.truth.reward - 0.25))
    assert (names(report), report.fitted["reward_scale"]) == (["rewards-scaled", RAW], 0.5)


def test_rewards_of_unknown_size_are_taken_on_trust_and_the_other_steps_are_checked():
    table = plotted()
    rewards = table.truth.reward * np.arange(2, 31)[:, None] / 10
    assert names(check(learnt(table, rewards=rewards))) == ["rewards-scaled", RAW]
    report = check(learnt(table, rewards=rewards, stops=table.done))
    assert names(report) == ["rewards-scaled", "truncation-as-termination", RAW]


@pytest.mark.parametrize(("later_means", "later_stds"), [([3, 4], [2, 5]), ([0, 3], [1, 2])])
def test_a_value_normaliser_is_a_convention(later_means, later_stds, no_search):
    report = check(normalized(plotted(), [0, 3], [1, 2], later_means, later_stds))
    assert names(report) == ["normalized-values", "rewards-scaled", "standardized-advantages"]
    assert report.ok


def test_a_next_value_need_not_be_the_value_of_the_next_row(no_search):
    table = plotted()
    assert check(learnt(replace(table, next_values=table.next_values**3))).ok


@pytest.mark.parametrize("series", ["values", "returns", "advantages"])
def test_a_gap_in_any_series_spoils_no_other_step(series, no_search):
    table = learnt(plotted())
    table = replace(table, **{series: changed(getattr(table, series), 4)})
    assert _compare(table, estimated(table), True) == Report()


def test_padding_is_not_compared(no_search):
    table = learnt(plotted())
    table.judged[0], table.returns[0] = False, 9
    assert _compare(table, estimated(table), True) == Report()


def test_a_time_limit_that_was_taken_on_trust_was_not_checked(no_search):
    table = learnt(plotted())
    table.advantages[table.truth.truncated] = np.nan
    report = _compare(table, estimated(table), True)
    assert report == Report(inconclusive=["advantages: no time limit could be checked."])


def with_strays(table, cells):
    """The table if the next observations of these cells were not recognised."""
    strays = [np.array([7, *table.next_values[cells[:, column], column], -7]) for column in range(2)]
    return replace(table, next_values=changed(table.next_values, cells), strays=strays)


def test_a_changed_final_observation_is_found_by_its_value_and_that_is_noted(no_search):
    table = plotted()
    table = learnt(table, rewards=2 * table.truth.reward)
    report = _compare(with_strays(table, table.truth.truncated), estimated(table), True)
    assert (names(report), report.not_checked) == (["rewards-scaled"], [STRAYS])


def test_a_changed_observation_at_a_rollouts_end_needs_no_note(no_search):
    table = learnt(plotted())
    assert _compare(with_strays(table, ~earlier(table.judged)), estimated(table), True) == Report()


def test_a_changed_final_observation_is_found_though_the_trace_runs_past_it():
    table = plotted()
    table = learnt(table, cuts=table.truth.terminated)
    [finding] = _compare(with_strays(table, table.truth.truncated), estimated(table), True).findings
    assert finding.name == "truncation-not-a-boundary"
    assert finding.counterexample.inputs["next_values"] in table.next_values[table.truth.truncated]


def test_strays_are_found_beside_rewards_and_offsets_in_the_values():
    table = learnt(plotted("..r", "r.r"))
    table = replace(table, values=table.values + 3, next_values=table.next_values + 3)
    hidden = with_strays(table, ~earlier(table.judged))
    found = _with_strays(hidden, estimated(table, offsets=3), table.truth.reward)
    assert_near(found, table.next_values)


def test_a_stray_that_does_not_explain_the_advantage_is_not_taken():
    table = learnt(plotted("..."))
    others = table.next_values[-1] + np.array([-DECAY / GAMMA, 0.01])
    hidden = replace(table, next_values=changed(table.next_values, -1), strays=[others])
    assert_near(_with_strays(hidden, estimated(table), table.truth.reward), hidden.next_values)


@pytest.mark.parametrize("highest", [0, 1])
def test_a_bootstrap_that_was_never_asked_for_is_missed_however_low_the_values(highest):
    table = plotted()
    drop = table.values.max() - highest * table.values.std()
    table = replace(
        table, values=table.values - drop, next_values=changed(table.next_values - drop, table.done)
    )
    table = learnt(table, stops=table.done)
    report = _compare(table, estimated(table), True)
    assert (names(report), report.not_checked) == (["truncation-as-termination"], [])
    assert report.findings[0].counterexample.difference is None


def message_for(*rows):
    """That of errors which begin on these rows of the first column, beside some padding that is wrong too."""
    table = plotted("...T..r..L....", "..............")
    table.judged[0, 1] = False
    errors = changed(np.zeros((14, 2)), ([0, *rows], [1] + [0] * len(rows)), -5)
    table = learnt(table, rewards=table.truth.reward + errors)
    table.returns[5, 1] += 1
    [finding] = _compare(table, estimated(table), True).findings
    return finding.message


@pytest.mark.parametrize(
    ("rows", "where"),
    [
        ([3], "at terminations"),
        ([9], "at time limits"),
        ([13], "on a rollout's last step"),
        ([2, 8], "on the step before an episode's last"),
        ([0, 4], "on an episode's first step"),
        ([6], "on steps with a reward"),
        ([6, 3], "at terminations and on steps with a reward"),
    ],
)
def test_an_unexplained_error_is_told_where_it_begins(rows, where, no_search):
    assert message_for(*rows) == f"{UNEXPLAINED} The advantages go wrong only {where}."


@pytest.mark.parametrize("rows", [[], [11], [3, 11]])
def test_an_error_in_the_returns_or_on_ordinary_steps_has_no_whereabouts(rows, no_search):
    assert message_for(*rows) == UNEXPLAINED


NO_TERMINATION = "advantages: no termination could be checked."
NO_LIMIT = "advantages: no time limit could be checked."
NO_MIDDLE = "A rollout that ends in mid-episode: none did."
NO_END = "A rollout that ends on a termination: none did."


@pytest.mark.parametrize(
    ("plots", "inconclusive", "not_checked"),
    [
        (["..L.", "...T"], [], []),
        (["..T."], [NO_LIMIT], [NO_END]),
        (["...L"], [NO_TERMINATION], [NO_MIDDLE, NO_END]),
        (["...B"], [NO_TERMINATION, NO_LIMIT], [NO_MIDDLE]),
    ],
)
def test_endings_that_never_happened_are_listed(plots, inconclusive, not_checked):
    assert _unseen(plotted(*plots), True) == Report(inconclusive=inconclusive, not_checked=not_checked)


def test_endings_that_were_not_judged_count_as_unseen():
    table = plotted("..L.", "...T")
    report = _unseen(replace(table, judged=~table.judged), True)
    assert report == Report(inconclusive=[NO_TERMINATION, NO_LIMIT], not_checked=[NO_MIDDLE, NO_END])
