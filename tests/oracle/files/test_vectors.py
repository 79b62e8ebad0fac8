import json

import jsonschema
import numpy as np
import pytest

from refppo.oracle import InputError
from refppo.oracle.cases import make_cases
from refppo.oracle.files import vectors as module
from refppo.oracle.files.vectors import SUITES, grade, vectors, write_vectors
from refppo.oracle.formulas.advantages import TIME_LIMITS_UNSEEN
from refppo.oracle.formulas.losses import VALUE_LOSS
from tests.oracle.files.helpers import names, refusal

COUNT = len(make_cases(VALUE_LOSS, 0))
EACH_ID = f"answers must be a list with one object for each id from 0 to {COUNT - 1}"


def squared_error(values, returns, mask, **_):
    errors = (np.array(values) - returns) * mask
    return {"loss": np.square(errors).sum() / sum(mask), "values_gradient": (2 * errors / sum(mask)).tolist()}


def answers(function=squared_error):
    listed = [{"id": case["id"]} | function(**case["inputs"]) for case in vectors("value_loss")["cases"]]
    return {"version": 1, "suite": "value_loss", "answers": listed[::-1]}


@pytest.mark.parametrize(
    ("suite", "inputs"),
    [
        ("gae", "rewards values gamma gae_lambda terminated truncated next_values last_value"),
        ("gae_dones", "rewards values gamma gae_lambda dones last_value"),
        ("policy_loss", "log_probs old_log_probs advantages clip_range mask"),
    ],
)
def test_no_input_restates_another(suite, inputs):
    assert SUITES[suite][1] == inputs.split()


def test_a_case_holds_inputs_what_they_give_and_how_near_is_enough():
    suite = vectors("value_loss")
    assert (suite["version"], suite["suite"], suite["axes"]) == (1, "value_loss", ("sample",))
    for number, (case, source) in enumerate(zip(suite["cases"], make_cases(VALUE_LOSS, 0), strict=True)):
        assert (case["id"], case["inputs"]["values"]) == (number, source["values"].tolist())
        assert case["expected"] == {
            name: pytest.approx(each) for name, each in squared_error(**case["inputs"]).items()
        }
        assert 0 < case["tolerance"] <= 1e-3 * max(case["expected"]["loss"], 10)


def test_a_case_exposes_the_faults_that_fail_it_and_no_convention():
    for case in vectors("value_loss")["cases"]:
        assert ("padding-in-mean" in case["exposes"]) == (not all(case["inputs"]["mask"]))
        assert "half-squared-error" not in case["exposes"]


@pytest.mark.parametrize(
    ("suite", "outputs"),
    [
        ("gaussian_log_prob", ["log_probs", "log_std_gradient"]),
        ("policy_loss", ["loss", "log_probs_gradient"]),
    ],
)
def test_only_outputs_that_everyone_has_are_expected(suite, outputs):
    assert [*vectors(suite)["cases"][0]["expected"]] == outputs


def test_cases_on_which_libraries_disagree_are_left_out():
    sizes = [np.abs(case["inputs"]["advantages"]).max() for case in vectors("standardize")["cases"]]
    assert not any(0 < size < 0.01 for size in sizes)


def test_written_vectors_and_their_answers_obey_the_written_schema(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SUITES", {"value_loss": SUITES["value_loss"]})
    folder = tmp_path / "new/folder"
    write_vectors(folder)
    paths = write_vectors(folder)
    assert paths == [folder / "value_loss.json", folder / "schema.json"]
    written, schema = (json.loads(path.read_text()) for path in paths)
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid(written)
    assert validator.is_valid(answers())
    assert not validator.is_valid(answers() | {"version": 2})


def test_no_file_is_written_where_one_of_the_users_would_be_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SUITES", {"value_loss": SUITES["value_loss"]})
    (tmp_path / "schema.json").write_text("mine")
    with pytest.raises(InputError) as refused:
        write_vectors(tmp_path)
    remedy = "delete it, or choose another folder"
    assert str(refused.value) == f"{tmp_path}/schema.json exists and would be replaced; {remedy}"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
@pytest.mark.parametrize("suite", SUITES)
def test_every_suite_is_strict_json_in_the_schema_and_passes_its_own_expectations(suite):
    written = json.loads(json.dumps(vectors(suite), allow_nan=False))
    jsonschema.validate(written, json.loads(module.SCHEMA.read_text()))
    listed = [{"id": case["id"]} | case["expected"] for case in written["cases"]]
    assert grade({"version": 1, "suite": suite, "answers": listed}).verdict == "conforms"


def test_right_answers_conform_in_any_order_with_or_without_gradients():
    report = grade(answers())
    assert (report.verdict, report.checked) == ("conforms", ["value_loss"])
    assert grade(answers(lambda **inputs: {"loss": squared_error(**inputs)["loss"]})).verdict == "conforms"


def test_a_wrong_gradient_is_named_with_its_case():
    report = grade(
        answers(lambda **inputs: squared_error(**inputs) | {"values_gradient": [0] * len(inputs["mask"])})
    )
    assert names(report) == ["gradient-missing"]
    assert [*report.findings[0].counterexample.inputs] == SUITES["value_loss"][1]


def test_answers_for_dones_alone_cannot_show_time_limits():
    cases, _ = module._cases("gae_dones")
    assert not any(case["truncated"].any() for case in cases)
    report = grade(
        {"version": 1, "suite": "gae_dones", "answers": [{"id": each} for each in range(len(cases))]}
    )
    assert (report.verdict, report.not_checked) == ("crashed", [TIME_LIMITS_UNSEEN])


@pytest.mark.parametrize(
    ("loss", "error"),
    [("text", "ValueError"), ({}, "TypeError"), (10**400, "OverflowError")],
    ids=lambda each: type(each).__name__,
)
def test_an_unreadable_answer_is_reported_and_stops_no_other(loss, error):
    contents = answers()
    contents["answers"][0]["loss"] = loss
    (finding,) = grade(contents).findings
    assert finding.message.startswith(f"No answer in 1 of {COUNT} cases. {error}")


def test_null_stands_for_not_a_number():
    contents = answers()
    contents["answers"][0]["loss"] = None
    assert names(grade(contents)) == ["not-finite"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "the answers must say version 1: write the vectors anew, and copy it"),
        ({"suite": "minibatches"}, "unknown suite 'minibatches': copy it from the file of vectors"),
        ({"suite": []}, "unknown suite []: copy it from the file of vectors"),
        ({"answers": 7}, EACH_ID),
        ({"answers": [*range(COUNT)]}, EACH_ID),
        ({"answers": [{"id": number} for number in [*range(COUNT), 0]]}, EACH_ID),
        ({"answers": [{"id": [number]} for number in range(COUNT)]}, EACH_ID),
    ],
)
def test_a_file_that_does_not_answer_these_vectors_is_refused(changes, message):
    assert refusal(grade, {"version": 1, "suite": "value_loss", "answers": []} | changes) == message
