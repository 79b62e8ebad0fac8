"""The hand-made gradients and optimisers, against autograd and torch's."""

import numpy as np
import pytest

from refppo.oracle.update.answers import TERMS, ask
from refppo.oracle.update.simulation import first_step, orders, simulate
from tests.oracle.update.helpers import found_for
from tests.oracle.update.strangers import CASES, Stranger


@pytest.mark.parametrize("policy", CASES)
@pytest.mark.parametrize("name", ["entropy", "clipping", "adam"])
@pytest.mark.parametrize("quirks", ["", "value-clip-maximum half-squared-error minibatch-scope"])
def test_terms_gradients_and_weights_are_those_of_torch(policy, name, quirks):
    case = CASES[policy][name]
    theirs, found = ask(Stranger(quirks), name, case), found_for(quirks, case)
    [order] = orders(case, found)
    ours = simulate(case, found, order)
    if case.epochs == 1:
        ours |= {term: first_step(case, found)(term) for term in TERMS}
    assert len(ours) >= 8
    for output, array in ours.items():
        np.testing.assert_allclose(array, theirs[output], atol=3e-6, err_msg=output)


@pytest.mark.parametrize("quirks", ["", "minibatch-scope"])
def test_a_minibatch_takes_its_own_rows_of_advantages_standardised_in_either_scope(quirks):
    case = CASES["categorical"]["minibatches"]
    ours = simulate(case, found_for(quirks, case), ((2, 0), (1, 3)))  # the stranger's shuffle
    theirs = ask(Stranger(quirks), "minibatches", case)
    np.testing.assert_allclose(ours["actor_weight"], theirs["actor_weight"], atol=1e-6)


def test_variants_apply_in_the_order_of_the_update_whichever_was_found_first():
    case = CASES["categorical"]["clipping"]
    found = found_for("clip-by-value advantages-not-standardized", case)
    theirs = ask(Stranger("clip-by-value advantages-not-standardized"), "clipping", case)
    ours = simulate(case, found, *orders(case, found))
    np.testing.assert_allclose(ours["actor_weight"], theirs["actor_weight"], atol=1e-6)
