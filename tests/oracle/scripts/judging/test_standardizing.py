from dataclasses import replace

import numpy as np
import pytest

from refppo.oracle.report import Report
from refppo.oracle.scripts.judging.standardizing import check_standardizing
from tests.oracle.scripts.judging.plotted_tables import changed, names, plotted

OTHER = (
    "standardising: the advantages are shifted by something other than their own mean. Read that code, or "
    "use check_standardize."
)
# Two rollouts, each of two minibatches of three.
RAW = np.array([[1.0, 4, 9, 6, 14, 17], [-8, 3, -1, -12, -20, -5]]).T
MINIBATCHES = np.repeat([[0, 1], [2, 3]], 3, axis=0)


def check(yours, raw=RAW, is_whole=True, **changes):
    table = plotted(*["." * len(raw)] * raw.shape[1])
    changes = {"minibatches": MINIBATCHES if raw.shape == RAW.shape else table.minibatches} | changes
    return check_standardizing(replace(table, advantages=yours, **changes), raw, is_whole)


def by_batch(change, ddof=0):
    return change(RAW, RAW.mean(axis=0), RAW.std(axis=0, ddof=ddof))


def by_minibatch(change, ddof=0):
    return np.vstack([change(own, own.mean(axis=0), own.std(axis=0, ddof=ddof)) for own in np.split(RAW, 2)])


def standard(own, mean, std):
    return (own - mean) / std


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize(
    ("scope", "change", "name"),
    [
        (by_batch, standard, "standardized-advantages"),
        (by_minibatch, standard, "minibatch-scope"),
        (by_batch, lambda own, mean, std: own / std, "mean-kept"),
        (by_minibatch, lambda own, mean, std: own / std, "mean-kept"),
        (by_batch, lambda own, mean, std: (own - mean) / std**2, "normalise-wrong-divisor"),
        (by_batch, lambda own, mean, std: (own - mean) * std, "normalise-wrong-divisor"),
        (by_batch, lambda own, mean, std: own - mean / std, "normalise-wrong-divisor"),
        (by_batch, lambda own, mean, std: 3 * (own - mean) / std, "loss-summed"),
        (by_batch, lambda own, mean, std: (mean - own) / std, "loss-sign"),
        (by_batch, lambda own, mean, std: 0.01 * (own - mean) / std, "standardized-advantages"),
    ],
)
def test_each_known_treatment_is_named(scope, change, name, ddof):
    assert names(check(scope(change, ddof))) == [name]


def test_a_finding_shows_the_first_known_advantage_before_and_after():
    report = check(changed(RAW / 7, 0))
    assert (names(report), report.checked) == (["advantages-not-standardized"], ["standardising"])
    assert report.findings[0].counterexample.inputs == {"advantage": 4, "in_the_loss": 0.5714}


@pytest.mark.parametrize(("error", "found"), [(0.0199, ["advantages-not-standardized"]), (0.03, [])])
def test_advantages_may_be_off_by_a_fiftieth_of_their_standard_deviation(error, found):
    yours = np.array([[-10.0], [0], [0], [10]]) + 50
    assert names(check(yours, yours + error * yours.std() * np.array([[0], [1], [-1], [0]]))) == found


def test_advantages_that_are_unrelated_have_no_wrong_sign():
    assert check(np.array([[1.0], [-2], [1]]), np.array([[1.0], [2], [3]])) == Report(inconclusive=[OTHER])


def test_every_minibatch_must_be_treated_alike():
    assert check(np.vstack([RAW[:3], RAW[3:] + 100])) == Report(inconclusive=[OTHER])


def test_the_treatment_that_fits_every_minibatch_is_named():
    # The first minibatch is a whole rollout, so by itself it could have either scope.
    yours = np.column_stack([by_batch(standard)[:, 0], by_minibatch(standard)[:, 1]])
    assert names(check(yours, minibatches=MINIBATCHES * [0, 1])) == ["minibatch-scope"]


def test_a_minibatch_of_two_has_no_say():
    yours, minibatches = changed(RAW, np.s_[4:, 0], [9, -9]), np.array([[0, 1]] * 4 + [[2, 1]] * 2)
    assert names(check(yours, minibatches=minibatches)) == ["advantages-not-standardized"]


def test_minibatches_that_are_all_too_small_prove_nothing():
    assert check(RAW, minibatches=np.arange(12).reshape(6, 2)) == Report(inconclusive=[OTHER])


def test_padding_is_in_no_mean():
    raw, yours = np.vstack([[99, 99], RAW]), np.vstack([[5, 5], by_batch(standard)])
    report = check(yours, raw, judged=raw != 99, minibatches=np.vstack([[0, 1], MINIBATCHES]))
    assert names(report) == ["standardized-advantages"]


def test_another_shift_is_only_unchecked_if_rows_are_missing():
    unchecked = Report(not_checked=[OTHER])
    assert check(RAW + 100, is_whole=False) == unchecked
    assert check(changed(RAW + 100, (0, 0))) == unchecked
    assert check(RAW + 100, changed(RAW, (0, 0))) == unchecked
