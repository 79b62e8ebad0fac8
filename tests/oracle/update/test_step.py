"""The hand-made gradients and optimisers, against autograd and torch's."""

import numpy as np
import pytest

from refppo.oracle.update.answers import TERMS, ask
from refppo.oracle.update.simulation import first_step, orders, simulate
from refppo.oracle.update.step import Found
from tests.oracle.helpers import names
from tests.oracle.update.helpers import through
from tests.oracle.update.strangers import CASES, Stranger


@pytest.mark.parametrize("policy", CASES)
@pytest.mark.parametrize("name", ["entropy", "clipping", "adam"])
def test_terms_gradients_and_weights_are_those_of_torch(policy, name):
    case = CASES[policy][name]
    theirs = ask(Stranger(), name, case).numbers
    ours = simulate(case, Found(), *orders(case, Found()))
    if case.epochs == 1:
        ours |= {term: first_step(case, Found())(term) for term in TERMS}
    assert len(ours) >= 8
    for output, array in ours.items():
        np.testing.assert_allclose(array, theirs[output], atol=3e-6, err_msg=output)


@pytest.mark.parametrize("quirks", ["", "minibatch-scope"])
def test_a_minibatch_takes_its_own_rows_of_advantages_standardised_in_either_scope(quirks):
    assert names(through("minibatches", quirks)) == quirks.split()


def test_variants_apply_in_the_order_of_the_update_whichever_was_found_first():
    report = through("policy_loss epochs", "fresh-baseline baseline-each-epoch")
    assert (report.ok, names(report)) == (True, ["fresh-baseline", "baseline-each-epoch"])


def test_nothing_is_added_to_the_standard_deviation_beyond_the_usual():
    assert first_step(CASES["categorical"]["plain"], Found())("guard") == 0
