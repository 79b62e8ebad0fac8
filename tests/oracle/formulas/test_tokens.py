import pytest

from refppo.oracle.adapter import as_seen
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas.tokens import MASKED_MEAN, TOKEN_GAE
from tests.oracle.formulas.statistic_strangers import TOKENS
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
