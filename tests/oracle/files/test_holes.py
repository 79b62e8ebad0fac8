import numpy as np
import pytest

from refppo.oracle import check_arrays, explain
from refppo.oracle.files import stages
from refppo.oracle.files.holes import coincidence, is_no_accident, lacks_next_value
from tests.oracle.files.helpers import HALVES, collect, dump, estimate, names, without

pytestmark = pytest.mark.usefixtures("one_variant_at_a_time")


def check(data):
    return check_arrays(without(data, "next_values", "last_value", "returns"))


@pytest.mark.parametrize(
    ("chances", "expected"), [([0.001], False), ([0.0009999], True), ([0.02, 0.04, 5], True), ([], False)]
)
def test_no_accident_means_less_than_once_in_a_thousand(chances, expected):
    assert is_no_accident(np.array(chances)) is expected


@pytest.mark.parametrize(
    ("values", "expected"), [([1, 2, 1, 2, 1], (3 * 2 + 2 * 1 + 1) / 25), ([1, 1, 2, 2, 3, 4], 2 / 6)]
)
def test_coincidence_is_the_share_of_equal_pairs_or_of_equal_neighbours(values, expected):
    assert coincidence(np.array(values)[:, None]) == expected


def test_a_hole_is_a_judged_step_that_needs_an_unknown_value():
    case = HALVES | {"rewards": 0, "values": 0, "next_values": np.array([1, np.nan, np.nan, np.nan])}
    case |= {"terminated": np.array([0, 0, 1, 0]), "judged": np.array([True, True, True, False])}
    assert lacks_next_value(case).tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    "bugs",
    [
        "",
        "stale-bootstrap",
        "bootstrap-from-reset-obs",
        "last-advantage-zero bootstrap-from-current-obs",
        "truncation-not-a-boundary",
        "truncated-step-dropped",
        "trace-crosses-episode truncation-as-termination",
    ],
)
def test_faults_are_named_even_where_the_file_lacks_the_right_value(bugs):
    assert names(check(dump(*bugs.split()))) == bugs.split()


def test_a_fault_found_in_the_holes_is_described_as_explain_describes_it():
    (finding,) = check(dump("bootstrap-from-reset-obs")).findings
    assert finding.message in explain("bootstrap-from-reset-obs")


def test_the_first_step_that_a_fault_accounts_for_is_shown_with_no_expected_value(monkeypatch):
    monkeypatch.setattr(stages, "TILE", 48)
    data = collect(environments=4)
    data["terminated"][:] = data["truncated"][:] = False  # so that swapped flags would give the same numbers
    data["truncated"][[5, 9, 7], [1, 0, 3]] = True
    data = estimate(data, "truncation-as-termination")
    (finding,) = check(data).findings
    assert (finding.kind, finding.name) == ("fault", "truncation-as-termination")
    assert finding.message.startswith("A time limit")
    yours = data["rewards"][5, 1] - data["values"][5, 1]
    assert (
        str(finding.counterexample.difference)
        == f"advantages, step 5, environment 1: yours {yours:g}, expected nan"
    )
    assert finding.counterexample.inputs["truncated"] == [True, False, False]


def test_a_last_advantage_of_zero_is_named_where_no_episode_ends():
    data = collect()
    data["terminated"][:] = data["truncated"][:] = False
    assert names(check(estimate(data, "last-advantage-zero"))) == ["last-advantage-zero"]


def test_a_variant_must_fit_every_tile(monkeypatch):
    monkeypatch.setattr(stages, "TILE", 48)
    data, faulty = dump(environments=4), dump("truncation-as-termination", environments=4)
    data["advantages"][:, :2] = faulty["advantages"][:, :2]
    assert check(data).ok


def test_a_fault_that_correct_code_could_mimic_is_not_named():
    data = collect()
    data["rewards"][1:][(data["terminated"] | data["truncated"])[:-1]] = 0
    assert check(estimate(data, "bootstrap-from-reset-obs")).verdict == "conforms"


def two_lasts(*bugs, level, change, last=None):
    """Two environments whose values zigzag downwards. The last step is a hole; the tolerance is 0.001."""
    data = collect(steps=40, environments=2, dtype=float)
    zigzag = np.arange(40)[:, None] % 2 - np.arange(80).reshape(40, 2) / 1e4
    data |= {"values": level + change * zigzag, "rewards": 0 * data["rewards"], "gamma": 1, "gae_lambda": 0}
    data["terminated"][:] = data["truncated"][:] = False
    data["rewards"][0] = 100 * np.pi / 3.14
    return check(
        estimate(data | {"last_value": data["last_value"] if last is None else np.full(2, last)}, *bugs)
    )


@pytest.mark.parametrize(("change", "expected"), [(0.05, ["stale-bootstrap"]), (0.03, [])])
def test_under_a_flat_critic_a_match_with_the_steps_own_value_may_be_luck(change, expected):
    assert names(two_lasts("stale-bootstrap", level=0, change=change)) == expected


@pytest.mark.parametrize(("level", "expected"), [(1, ["bootstrap-dropped"]), (0.01, [])])
def test_a_match_with_zero_is_no_luck_if_the_values_are_far_from_zero(level, expected):
    assert names(two_lasts(level=level, change=0.001, last=0)) == expected


def test_a_critic_with_few_values_may_repeat_one_by_luck():
    data = collect(environments=1)
    data["terminated"][:] = data["truncated"][:] = False
    data["values"] = np.pi * (np.arange(24)[:, None] % 5)
    assert check(estimate(data | {"last_value": data["values"][-1]})).ok
