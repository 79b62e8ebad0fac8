import numpy as np
import pytest

from refppo.oracle.cases import make_cases
from refppo.oracle.formulas.advantages import TIME_LIMITS_UNSEEN
from refppo.oracle.formulas.losses import VALUE_LOSS
from refppo.oracle.vectors import SUITES, grade
from tests.oracle.files.helpers import names
from tests.oracle.vectors.helpers import answers, graded, inputs_of, squared_error, unmasked

COUNT = len(make_cases(VALUE_LOSS, 0, extreme=True))


@pytest.mark.parametrize(
    ("suite", "inputs"),
    [
        ("gae", "rewards values gamma gae_lambda terminated truncated next_values last_value"),
        ("gae_dones", "rewards values gamma gae_lambda dones last_value"),
        ("policy_loss", "log_probs old_log_probs advantages clip_range mask"),
        ("gradient_clipping", "gradient max_grad_norm"),
        ("masked_mean", "values mask"),
    ],
)
def test_no_input_restates_another(suite, inputs):
    assert SUITES[suite].inputs == inputs.split()


def test_a_case_holds_inputs_what_they_give_and_how_near_is_enough():
    entries = SUITES["value_loss_masked"].entries()
    for case, source in zip(entries, make_cases(VALUE_LOSS, 0, extreme=True), strict=True):
        assert case["inputs"]["values"] == source["values"].tolist()
        right = squared_error(**{name: np.array(value) for name, value in case["inputs"].items()})
        assert case["expected"] == {name: pytest.approx(value.tolist()) for name, value in right.items()}
        assert 0 < case["tolerance"] <= 1e-3 * max(case["expected"]["loss"], 10, *np.abs(source["values"]))


def test_a_case_exposes_the_faults_that_fail_it_and_no_convention():
    for case in [*SUITES["value_loss_masked"].entries()][:-2]:  # the extreme ones have a wide tolerance
        assert ("padding-in-mean" in case["exposes"]) == (not all(case["inputs"]["mask"]))
        assert "half-squared-error" not in case["exposes"]


@pytest.mark.parametrize(
    ("suite", "outputs"),
    [
        ("gaussian_log_prob", ["log_probs", "log_std_gradient", "mean_gradient"]),
        ("policy_loss", ["loss", "log_probs_gradient"]),
    ],
)
def test_only_outputs_that_everyone_has_are_expected(suite, outputs):
    assert [*next(SUITES[suite].entries())["expected"]] == outputs


def test_cases_on_which_libraries_disagree_are_left_out():
    assert not any(0 < np.abs(inputs["advantages"]).max() < 0.01 for inputs in inputs_of("standardize"))


def test_a_port_without_padding_passes_and_only_the_masked_suite_tells_it_from_one_with():
    assert graded("value_loss", unmasked).verdict == graded("value_loss", squared_error).verdict == "conforms"
    assert names(graded("value_loss_masked", unmasked)) == ["padding-in-mean"]
    assert "gae_masked" not in SUITES


def test_only_the_masked_suite_has_temperatures():
    plain, masked = (inputs_of(f"categorical_entropy{ending}") for ending in ("", "_masked"))
    assert ({float(each["temperature"]) for each in plain}, {each["temperature"] for each in masked}) == (
        {1},
        {1, 2},
    )


@pytest.mark.parametrize(
    ("count", "verdict", "gaps", "doubts"),
    [
        (0, "conforms", ["values_gradient: no answer has it."], []),
        (1, "inconclusive", [], [f"values_gradient: only 1 of {COUNT} answers have it."]),
    ],
)
def test_a_gradient_that_was_not_answered_shows_in_the_report(count, verdict, gaps, doubts):
    contents = answers("value_loss", unmasked)
    for answer in contents["answers"][count:]:
        del answer["values_gradient"]
    report = grade(contents)
    assert (report.verdict, report.not_checked, report.inconclusive) == (verdict, gaps, doubts)


def test_an_output_that_is_expected_of_no_one_is_not_missed():
    listed = [
        {"id": number} | case["expected"] for number, case in enumerate(SUITES["policy_loss"].entries())
    ]
    assert grade({"version": 2, "suite": "policy_loss", "answers": listed}).not_checked == []


def test_a_wrong_gradient_is_named_with_its_case():
    report = graded(
        "value_loss", lambda **inputs: unmasked(**inputs) | {"values_gradient": 0 * inputs["values"]}
    )
    assert names(report) == ["gradient-missing"]
    assert [*report.findings[0].counterexample.inputs] == SUITES["value_loss"].inputs


def test_answers_for_dones_alone_cannot_show_time_limits():
    assert not any(case["truncated"].any() for case in SUITES["gae_dones"].cases)
    report = graded("gae_dones", lambda **inputs: {})
    assert (report.verdict, report.not_checked) == (
        "crashed",
        [TIME_LIMITS_UNSEEN, "returns: no answer has it."],
    )
    assert report.inconclusive == []


@pytest.mark.parametrize(
    ("loss", "error"),
    [("text", "ValueError"), ({}, "TypeError"), (10**400, "OverflowError")],
    ids=lambda each: type(each).__name__,
)
def test_an_unreadable_answer_is_reported_and_stops_no_other(loss, error):
    contents = answers("value_loss", unmasked)
    contents["answers"][0]["loss"] = loss
    (finding,) = grade(contents).findings
    assert finding.message.startswith(f"No answer in 1 of {COUNT} cases. {error}")


def test_a_missing_first_output_is_a_crash_and_nothing_more():
    contents = answers("value_loss", unmasked)
    del contents["answers"][0]["loss"]
    assert (names(grade(contents)), grade(contents).inconclusive) == (["crashed"], [])


def test_null_stands_for_not_a_number():
    contents = answers("value_loss", unmasked)
    contents["answers"][0]["loss"] = None
    assert names(grade(contents)) == ["not-finite"]


def test_of_the_checks_for_language_models_only_three_have_vectors():
    assert {"token_gae", "masked_mean", "kl_loss"} <= set(SUITES)
    assert {"token_loss", "group_advantages", "token_log_probs", "token_rewards"}.isdisjoint(SUITES)
