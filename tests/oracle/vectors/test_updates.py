import json

import numpy as np
import pytest

from refppo.oracle.report import plain
from refppo.oracle.update import UpdateCase
from refppo.oracle.vectors import SUITES, grade, vectors
from tests.oracle.helpers import names
from tests.oracle.update.conftest import most_outcomes as most_outcomes
from tests.oracle.update.conftest import short_search as short_search
from tests.oracle.update.strangers import Stranger


def from_json(inputs):
    """The case as a port has it after reading the file."""

    def numbers(value):
        if isinstance(value, dict):
            return {name: numbers(each) for name, each in value.items()}
        array = np.array(value)
        return value if not array.ndim else array.astype(np.float32) if array.dtype == float else array

    case = UpdateCase(**{name: numbers(value) for name, value in inputs.items() if name != "returns"})
    assert case.returns.tolist() == inputs["returns"]
    return case


def in_torch(inputs, quirks=""):
    answer = Stranger(quirks)(from_json(inputs))
    return json.loads(json.dumps(answer, default=lambda tensor: tensor.tolist()))


def cases_of(suite):
    return json.loads(json.dumps(vectors(suite)))["cases"]


@pytest.mark.parametrize(
    ("suite", "discrete", "masked"),
    [("update", True, False), ("update_masked", True, True), ("update_gaussian", False, False)],
)
def test_each_policy_has_a_suite(suite, discrete, masked):
    first, *_ = SUITES[suite].cases
    assert SUITES[suite].axes == ("row", "column")
    assert (first.discrete, not first.mask.all()) == (discrete, masked)


def test_what_a_case_expects_is_what_torch_gives_and_a_shuffled_case_expects_nothing():
    for case in cases_of("update"):
        inputs, expected = case["inputs"], case["expected"]
        if inputs["minibatch_size"] < len(inputs["advantages"]):
            assert case == {"id": case["id"], "inputs": inputs, "expected": {}, "tolerance": 0, "exposes": []}
            continue
        answer = in_torch(inputs)
        means = {name: np.mean(value) for name, value in answer.items() if not isinstance(value, dict)}
        logged = (
            {"policy_loss", "value_loss", "entropy", "kl", "clip_fraction"}
            if inputs["epochs"] == 1
            else set()
        )
        assert (expected.keys(), expected["weights"].keys()) == (
            {"weights", *logged},
            inputs["weights"].keys(),
        )
        assert 2e-5 <= case["tolerance"] < 0.1
        for name, numbers in (expected.pop("weights") | expected).items():
            assert np.abs(np.subtract((means | answer["weights"])[name], numbers)).max() <= case["tolerance"]


def test_a_case_exposes_the_faults_that_change_its_weights():
    for case in [case for case in cases_of("update") if case["expected"]]:
        inputs = case["inputs"]
        assert ("clip-by-value" in case["exposes"]) == (inputs["max_grad_norm"] < 1)
        assert ("adam-step-count" in case["exposes"]) == (inputs["optimizer"] == "Adam")
        assert ("normalise-one-sample" in case["exposes"]) == (len(inputs["advantages"]) == 1)
        assert "advantages-not-standardized" not in case["exposes"]


def answered(quirks, suite="update", count=99):
    listed = [
        {"id": number}
        | (in_torch(plain({**vars(case), "returns": case.returns}), quirks) if number < count else {})
        for number, case in enumerate(SUITES[suite].cases)
    ]
    return {"version": 2, "suite": suite, "answers": listed}


def test_a_torch_update_conforms_at_every_stage_and_needs_no_case_for_literals():
    report = grade(answered("", "update_gaussian"))
    assert (report.verdict, report.checked[0], report.checked[-1]) == (
        "conforms",
        "update_gaussian",
        "reshuffling",
    )
    assert all(case.learning_rate < 1 for case in SUITES["update"].cases)


def test_a_fault_is_named_and_once_it_is_accepted_the_later_stages_are_checked():
    contents = answered("clip-by-value", count=5)
    assert (names(grade(contents)), grade(contents).checked[-1]) == (["clip-by-value"], "gradient_clipping")
    report = grade(contents, ["clip-by-value"])
    assert (report.verdict, report.checked[-1]) == ("convention", "epochs")
    assert "adam: the adapter returned nothing that shows it." in report.not_checked
