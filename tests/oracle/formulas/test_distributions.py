import numpy as np
import pytest

from refppo.oracle.formulas import categorical, distributions
from tests.oracle.formulas.loss_strangers import DISTRIBUTIONS
from tests.oracle.helpers import each, forms_of, numbers, reproduced


@each(DISTRIBUTIONS)
def test_the_named_variants_give_a_strangers_numbers_and_gradients(stranger):
    assert reproduced(*stranger)


def test_logits_run_from_minus_two_to_two_and_log_stds_from_minus_one_to_one():
    assert numbers(distributions.CATEGORICAL_LOG_PROB, "logits") == set(np.linspace(-2, 2, 33))
    assert numbers(distributions.GAUSSIAN_LOG_PROB, "log_std") == set(np.linspace(-1, 1, 33))


@pytest.mark.parametrize(
    ("formula", "name", "expected"),
    [
        (distributions.CATEGORICAL_LOG_PROB, "temperature", {1, 2}),
        (distributions.ENTROPY_LOSSES[0], "entropy_coef", {1, 0.5}),
        (distributions.KL_LOSS, "kl_coef", {1, 0.5}),
        (distributions.KL_LOSS, "policy_loss", {0, 1}),
    ],
)
def test_each_setting_is_tried_where_it_changes_nothing_and_where_it_does(formula, name, expected):
    assert numbers(formula, name, 1) == expected


def test_the_action_is_the_most_preferred_of_the_legal_ones():
    case = {"mask": np.array([[False, True, True]]), "preferences": np.array([[3, 1, 2]])}
    assert distributions.CATEGORICAL_LOG_PROB.compute("actions", case).tolist() == [2]


def test_code_that_forgets_the_mask_still_scores_the_legal_action_that_was_drawn():
    case = {"mask": np.array([[False, True]]), "preferences": np.array([[2, 1]]), "temperature": 1}
    case["logits"] = np.log([[3, 1]])
    [scores] = forms_of(distributions.CATEGORICAL_LOG_PROB, "mask-missing-in-update", case, "log_probs")
    assert np.exp(scores) == pytest.approx([1 / 4])


def test_an_illegal_action_has_a_log_of_zero_so_that_products_need_no_guard():
    logs = categorical.log_softmax(np.array([[5.0, 7.0]]), np.array([[True, False]]), 1)
    assert logs.tolist() == [[0, 0]]


@pytest.mark.parametrize(("dimensions", "is_split"), [(1, False), (2, True)])
def test_it_takes_two_dimensions_to_show_that_they_are_kept_apart(dimensions, is_split):
    result = np.ones((3, dimensions))
    assert isinstance(distributions.GAUSSIAN_LOG_PROB.read(result, {"actions": result}), tuple) == is_split
