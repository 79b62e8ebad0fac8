import json

import jsonschema
import pytest

from refppo.oracle import vectors as module
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas.losses import VALUE_LOSS
from refppo.oracle.vectors import SUITES, grade, vectors, write_vectors
from tests.oracle.files.helpers import names, refusal
from tests.oracle.vectors.helpers import answers, squared_error, unmasked

COUNT = len(make_cases(VALUE_LOSS, 0, extreme=True))
EACH_ID = f"answers must be a list with one object for each id, a number from 0 to {COUNT - 1}"


def test_a_suite_says_what_it_is_and_numbers_its_cases():
    suite = vectors("value_loss")
    assert (suite["version"], suite["suite"], suite["axes"]) == (2, "value_loss", ("sample",))
    assert [case["id"] for case in suite["cases"]] == [*range(COUNT)]


def test_written_vectors_and_their_answers_obey_the_written_schema(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SUITES", {"value_loss": SUITES["value_loss"]})
    folder = tmp_path / "new/folder"
    write_vectors(folder)
    paths = write_vectors(folder)
    assert paths == [folder / "value_loss.json", folder / "schema.json"]
    written, schema = (json.loads(path.read_text()) for path in paths)
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid(written)
    assert validator.is_valid(answers("value_loss", unmasked))
    assert not validator.is_valid(answers("value_loss", unmasked) | {"version": 3})


def test_no_file_is_written_where_one_of_the_users_would_be_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SUITES", {"value_loss": SUITES["value_loss"]})
    (tmp_path / "schema.json").write_text("mine")
    with pytest.raises(ValueError, match="exists") as refused:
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
    assert grade({"version": 2, "suite": suite, "answers": listed}).verdict == "conforms"


def test_right_answers_conform_in_any_order():
    report = grade(answers("value_loss", unmasked))
    assert (report.verdict, report.checked, report.not_checked) == ("conforms", ["value_loss"], [])


def as_version_one(contents, suite):
    mild = len(make_cases(SUITES[suite].formula, 0))
    listed = [answer for answer in contents["answers"] if answer["id"] < mild]
    return {"version": 1, "suite": suite, "answers": listed}


def test_answers_to_version_one_are_graded_against_its_cases_which_were_masked_and_mild():
    report = grade(as_version_one(answers("value_loss_masked", squared_error), "value_loss"))
    assert (report.verdict, report.checked) == ("conforms", ["value_loss"])
    assert names(grade(as_version_one(answers("value_loss_masked", unmasked), "value_loss"))) == [
        "padding-in-mean"
    ]


def test_a_suite_without_optional_masks_has_no_other_name_in_version_one():
    listed = [{"id": case["id"]} | case["expected"] for case in vectors("masked_mean")["cases"]]
    assert grade(as_version_one({"answers": listed}, "masked_mean")).verdict == "conforms"


def test_a_suite_that_version_one_lacked_has_only_its_own_cases():
    assert "from 0 to 13" in refusal(grade, {"version": 1, "suite": "update", "answers": []})


def test_an_unknown_key_is_refused_by_name():
    contents = answers("value_loss", unmasked)
    contents["answers"][-3] |= {"value_gradient" + "!" * 99: 0, "other": 0}
    assert refusal(grade, contents) == (
        f"answer 2 has the unknown key 'value_gradient{'!' * 26}': value_loss takes loss, values_gradient"
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "the answers must say version 2: write the vectors again, and copy theirs"),
        ({"suite": "minibatches"}, "unknown suite 'minibatches': copy it from the file of vectors"),
        ({"suite": []}, "unknown suite []: copy it from the file of vectors"),
        ({"answers": 7}, EACH_ID),
        ({"answers": [*range(COUNT)]}, EACH_ID),
        ({"answers": [{"id": number} for number in [*range(COUNT), 0]]}, EACH_ID),
        ({"answers": [{"id": [number]} for number in range(COUNT)]}, EACH_ID),
    ],
)
def test_a_file_that_does_not_answer_these_vectors_is_refused(changes, message):
    assert refusal(grade, {"version": 2, "suite": "value_loss", "answers": []} | changes) == message
