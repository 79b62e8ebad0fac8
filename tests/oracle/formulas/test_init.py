import pytest

from docs.faults import PAGE, refresh
from refppo.oracle.binding import bind
from refppo.oracle.formulas import CHECKS


def test_the_page_of_faults_says_what_each_check_takes_and_finds():
    page = PAGE.read_text(encoding="utf-8")
    assert refresh(page) == page, "run `python -m docs.faults`, and read what changes"


@pytest.mark.parametrize(
    ("check", "function", "formula"),
    [
        ("kl_loss", lambda log_probs, ref_log_probs: 0, "kl_loss"),
        ("kl_loss", lambda log_probs, ref_log_probs, old_log_probs: 0, "off_policy_kl_loss"),
        ("group_advantages", lambda rewards, group_size: 0, "group_advantages"),
        ("token_loss", lambda log_probs, advantages, mask: 0, "token_loss"),
        ("token_log_probs", lambda logits, tokens: 0, "token_log_probs"),
        ("token_rewards", lambda scores, mask: 0, "token_rewards"),
        ("response_mask", lambda tokens, pad_token_id: 0, "response_mask"),
    ],
)
def test_each_check_for_language_models_has_a_formula_for_its_usual_signature(check, function, formula):
    assert bind(function, CHECKS[check])[0].formula.name == formula
