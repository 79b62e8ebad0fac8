"""Whole checks, from a stranger's function to the names in the report."""

import pytest

from refppo import oracle
from tests.oracle.formulas import (
    advantage_strangers,
    distribution_strangers,
    loss_strangers,
    statistic_strangers,
)
from tests.oracle.helpers import each, names
from tests.oracle.styled_strangers import STYLED

STRANGERS = [
    *advantage_strangers.STRANGERS,
    *loss_strangers.LOSSES,
    *loss_strangers.DISTRIBUTIONS,
    *distribution_strangers.CATEGORICAL,
    *distribution_strangers.GAUSSIAN,
    *distribution_strangers.SAMPLED,
    *statistic_strangers.STATISTICS,
    *statistic_strangers.CANCELLING,
    *statistic_strangers.TOKENS,
    *statistic_strangers.MINIBATCHES,
]
# Many strangers multiply by their mask, as real code does. Each formula's own tests say when that is named.
UNGUARDED = ("masked-nonfinite", "masked-overflow")


def check(name, findings, function, framework=None):
    report = getattr(oracle, f"check_{name}")(function, framework=framework)
    found = [word for word in names(report) if word not in UNGUARDED or word in findings.split()]
    assert (found, report.inconclusive) == (findings.split(), [])


@each([*{row[0]: row for row in STRANGERS if " " not in row[1]}.values()])
def test_each_check_names_what_a_stranger_does(stranger):
    check(*stranger)


@pytest.mark.slow
@each(STRANGERS + STYLED)
def test_every_stranger_gets_the_names_of_what_it_does_and_no_others(stranger):
    check(*stranger)


@pytest.mark.slow
@each([row for row in STYLED if len(row) == 4])
def test_a_stranger_gets_the_same_names_when_its_framework_is_left_to_be_told(stranger):
    check(*stranger[:3])


@pytest.mark.parametrize(
    "name", ["group_advantages", "token_loss", "token_log_probs", "token_rewards", "response_mask"]
)
def test_each_check_for_language_models_reads_a_signature_by_its_own_inputs(name):
    with pytest.raises(oracle.InputError, match=f"^{name} has no input called odd: it offers "):
        getattr(oracle, f"check_{name}")(lambda odd: 0)
