import pytest
from torch.distributions import Categorical, Normal

from refppo.oracle.formulas import distributions
from refppo.oracle.functions import check_function
from tests.oracle.formulas import distribution_strangers as implementations
from tests.oracle.formulas.loss_strangers import DISTRIBUTIONS
from tests.oracle.helpers import each, names, numbers, reproduced


@each(DISTRIBUTIONS)
def test_the_named_variants_give_a_strangers_numbers_and_gradients(stranger):
    assert reproduced(*stranger)


def test_the_entropy_coefficient_is_tried_where_it_changes_nothing_and_where_it_does():
    assert numbers(distributions.ENTROPY_LOSSES[0], "entropy_coef", 1) == {1, 0.5}


@pytest.mark.parametrize(
    ("check", "function", "verdict", "findings"),
    [
        ("entropy", lambda probs: Categorical(probs).entropy(), "conforms", []),
        ("entropy", lambda std: Normal(0, std.detach()).entropy().sum(1), "fault", ["gradient-missing"]),
        (
            "kl",
            lambda ratios: implementations.k3(ratios.log()).detach(),
            "convention",
            ["kl-without-gradient"],
        ),
    ],
)
def test_only_a_kl_may_do_without_its_gradient(check, function, verdict, findings):
    report = check_function(check, function, framework="torch")
    assert (report.verdict, names(report), report.not_checked) == (verdict, findings, [])


def test_a_kl_that_has_a_part_of_its_gradient_is_neither_right_nor_merely_logged():
    for findings in ("", "kl-without-gradient"):
        assert not reproduced("kl", findings, lambda ratios: ratios - 1 - ratios.log().detach(), "torch")


@pytest.mark.slow
@each(implementations.CATEGORICAL + implementations.GAUSSIAN + implementations.SAMPLED)
def test_a_whole_check_gives_each_implementation_its_findings_and_no_others(stranger):
    check, findings, function, framework = stranger
    assert names(check_function(check, function, framework=framework)) == findings.split()
