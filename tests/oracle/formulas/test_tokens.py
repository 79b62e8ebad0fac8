import numpy as np
import pytest

from refppo.oracle.adapter import as_seen
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas.tokens import MASKED_MEAN, TOKEN_GAE
from tests.oracle.formulas.statistic_strangers import TOKENS, carried
from tests.oracle.formulas.sum_helpers import extremes, fitted
from tests.oracle.helpers import each, reproduced


@each(TOKENS)
def test_the_named_variants_give_a_strangers_numbers(stranger):
    assert reproduced(*stranger)


@pytest.mark.parametrize("formula", [TOKEN_GAE, MASKED_MEAN])
def test_one_case_has_sixteen_responses_of_eight_tokens(formula):
    assert make_cases(formula, 0)[0]["values"].shape == (16, 8)


def test_only_a_valid_token_has_a_reward():
    assert TOKEN_GAE.compute("rewards", {"mask": [True, False], "scores": [2, 3]}).tolist() == [2, 0]


def test_a_function_that_takes_no_batches_gets_the_whole_as_one():
    case, _ = as_seen(MASKED_MEAN, make_cases(MASKED_MEAN, 0)[0], ["values", "mask"])
    assert len(MASKED_MEAN.compute("batches", case)) == 1


@pytest.mark.parametrize("divisor", [lambda mask: mask.sum(), lambda mask: mask.numel() ** 2])
def test_a_column_of_values_times_a_row_of_flags_is_named(divisor):
    def function(values, mask):
        return (values.reshape(-1, 1) * mask.ravel()).sum() / divisor(mask)

    assert reproduced("masked_mean", "outer-product-broadcast", function, "torch")


def test_a_hidden_clip_of_the_rewards_is_named_with_its_bound():
    def function(rewards, values, mask, gamma, gae_lambda):
        return carried(rewards.clip(-10, 10), values, mask, gamma, gae_lambda)

    assert fitted("token_gae", "input-clipped", function) == {"input_bound": 10}


def test_the_epsilon_of_whitening_is_fitted():
    def function(rewards, values, mask, gamma, gae_lambda):
        advantages, _ = carried(rewards, values, mask, gamma, gae_lambda)
        return (advantages - advantages[mask].mean()) / (advantages[mask].std() + 1e-3)

    findings = "standardized-with-epsilon whitened-advantages"
    assert fitted("token_gae", findings, function) == {"std_epsilon": 1e-3}


@pytest.mark.parametrize(
    ("formula", "name"), [(TOKEN_GAE, "scores"), (TOKEN_GAE, "values"), (MASKED_MEAN, "values")]
)
def test_one_extreme_case_has_numbers_beyond_ten_thousand(formula, name):
    [case] = extremes(formula)
    assert case[name].shape == (4, 4)
    assert np.abs(case[name]).max() > 10_000


def test_a_masked_mean_without_its_gradient_does_not_conform():
    assert not reproduced("masked_mean", "", lambda values, mask: values.detach()[mask].mean(), "torch")
