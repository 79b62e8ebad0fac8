"""The machinery of a stage, on a formula that only doubles its input."""

from itertools import count

import numpy as np
import pytest

from refppo.oracle import check_arrays
from refppo.oracle.diagnosis import NOT_FINITE, faults_shown
from refppo.oracle.files import stages
from refppo.oracle.files.stages import examine, sampled, slices, tiles, whole
from refppo.oracle.formula import Formula, convention, fault
from refppo.oracle.report import Counterexample, Difference
from tests.oracle.files.helpers import collect, estimate, names, without

NUMBERS = np.arange(1, 16).reshape(5, 3)


def doubling(*variants, axes=("step", "environment")):
    calls = count()

    def product(numbers, factor):
        assert next(calls) < 2000, "a few tiles must not take thousands of trials"
        return numbers * factor

    steps = {"product": product}
    formula = Formula("doubling", ("numbers", "factor"), (), ("product",), steps, axes, {}, tolerance=0)
    for kind, change in variants or [(fault, tripled)]:
        kind(formula)(change)
    return formula


def tripled():
    """Three times."""
    yield {"factor": 3}


def thrice():
    yield {"factor": 3}


def flags_swapped():
    yield {"factor": 3}


def more():
    yield {"factor": 4}
    yield {"factor": 3}


def one_over(product):
    yield {"product": product + 1}


def unchanged():
    yield {}


def stage(answer, *variants, numbers=NUMBERS, tiled=True, slack=(), **options):
    case = {"numbers": numbers, "factor": 2, "answer": answer}
    return examine("twice", doubling(*variants, **options), case, 1, tiles if tiled else whole, *slack)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(stages, "TILE", 2)


def test_right_numbers_are_checked():
    report = stage(2 * NUMBERS).report()
    assert (report.verdict, report.checked, report.not_checked) == ("conforms", ["twice"], [])


def test_numbers_that_no_fault_would_change_are_not_called_checked():
    report = stage(2 * NUMBERS, (fault, unchanged), (convention, tripled)).report()
    assert (report.checked, report.inconclusive) == (
        [],
        ["twice: no known fault would have changed these numbers, so save some from later in training."],
    )


def test_a_fault_is_shown_if_it_changes_any_tile_beside_what_was_found(small_tiles):
    numbers = NUMBERS * (NUMBERS == 15)
    found = stage(
        2 * numbers + 1, (fault, tripled), (convention, one_over), (fault, unchanged), numbers=numbers
    )
    assert faults_shown(found.telling, found.explanations[0]) == {"tripled"}


@pytest.mark.parametrize("tiled", [True, False])
def test_the_first_wrong_step_is_shown_with_the_three_inputs_from_there(tiled):
    answer = 2 * NUMBERS
    answer[1, 2] = answer[3, 0] = 0
    (finding,) = stage(answer, tiled=tiled).report().findings
    difference = Difference("twice", {"step": 1, "environment": 2}, 0, 12)
    assert finding.name == "unexplained"
    assert finding.counterexample == Counterexample(
        "From there on", {"numbers": [6, 9, 12], "factor": 2}, difference
    )


def test_tokens_run_along_the_rows():
    answer = np.where(NUMBERS == 5, 0, 2 * NUMBERS)
    (finding,) = stage(answer, tiled=False, axes=("response", "token")).report().findings
    assert finding.counterexample.inputs["numbers"] == [5, 6]


def test_the_first_wrong_step_is_counted_across_tiles(small_tiles):
    answer = 2 * NUMBERS
    answer[3, 0] = answer[2, 1] = answer[4, 0] = 0
    (finding,) = stage(answer).report().findings
    assert finding.counterexample.difference == Difference("twice", {"step": 2, "environment": 1}, 0, 16)


def test_a_number_that_is_not_finite_is_a_crash(small_tiles):
    (finding,) = stage(np.where(NUMBERS == 8, np.nan, 2 * NUMBERS)).report().findings
    assert (finding.kind, finding.name, finding.message) == ("crashed", "not-finite", NOT_FINITE)
    assert finding.counterexample.difference.place == {"step": 2, "environment": 1}


@pytest.mark.parametrize(("kind", "expected"), [(fault, "spoiled"), (convention, "not-finite")])
def test_a_fault_can_explain_such_a_number_but_a_convention_cannot(small_tiles, kind, expected):
    def spoiled(product):
        yield {"product": np.where(product == 30, np.nan, product)}

    assert names(stage(np.where(NUMBERS == 15, np.nan, 2 * NUMBERS), (kind, spoiled)).report()) == [expected]


def test_a_fault_that_shows_in_one_unsampled_tile_is_named(small_tiles):
    numbers = NUMBERS * (NUMBERS == 2)
    assert names(stage(3 * numbers, numbers=numbers).report()) == ["tripled"]


@pytest.mark.parametrize(
    ("variants", "expected"),
    [
        ([(fault, tripled), (convention, more)], "more"),
        ([(fault, flags_swapped), (fault, more)], "more"),
        ([(fault, more), (fault, thrice)], "thrice"),
    ],
)
def test_a_convention_comes_first_then_a_common_fault_then_a_usual_form(variants, expected):
    report = stage(3 * NUMBERS, *variants).report()
    assert names(report) == [expected]
    assert len(report.not_checked) == 1  # the rival


def test_rounded_numbers_pass_with_the_error_that_could_hide_in_them():
    numbers = NUMBERS / 7
    report = stage((2 * numbers).round(2), numbers=numbers).report()
    assert (report.ok, report.not_checked) == (
        True,
        ["Errors below 0.01 in twice: the numbers look rounded."],
    )


def test_the_inputs_rounding_counts_too():
    numbers = NUMBERS * 10 / 7
    assert stage((2 * numbers).round(3), numbers=numbers.round(1), slack=[0.05]).report().ok


def test_short_numbers_that_one_variant_gives_exactly_are_not_called_rounded():
    report = stage(3 * NUMBERS / 2, numbers=NUMBERS / 2).report()
    assert (names(report), report.not_checked) == (["tripled"], [])


@pytest.mark.parametrize(
    ("number", "answer", "kind", "expected"),
    [
        (0.1, 0.3, fault, []),
        (0.2, 0.6, fault, ["tripled"]),
        (0.1, 0.3, convention, ["tripled"]),
        (0.1, [[0.3]], fault, ["tripled"]),
    ],
)
def test_a_lone_number_that_rounding_could_have_made_is_no_fault(number, answer, kind, expected):
    numbers = np.full(np.shape(answer), number)
    case = {"numbers": numbers, "factor": 2, "answer": np.array(answer)}
    assert names(examine("twice", doubling((kind, tripled)), case, 3, whole).report()) == expected


def test_two_variants_are_tried_only_once_rounding_is_allowed_for():
    report = stage(3 * NUMBERS / 2 + 1, (fault, tripled), (fault, one_over), numbers=NUMBERS / 2).report()
    assert (names(report), len(report.not_checked)) == (["tripled", "one-over"], 1)


@pytest.mark.parametrize(("slack", "checked"), [(7.5, ["twice"]), (7.51, [])])
def test_a_stage_passes_only_if_its_tolerance_is_at_most_a_quarter_of_its_largest_number(slack, checked):
    case = {"numbers": NUMBERS, "factor": 2, "answer": 2 * NUMBERS}
    assert examine("twice", doubling((fault, tripled)), case, 0, tiles, slack).report().checked == checked


def test_a_wide_tolerance_passes_no_convention_and_says_why():
    report = stage(4 * NUMBERS, (convention, more), slack=[15.4]).report()
    assert (report.findings, report.inconclusive) == (
        [],
        ["twice: rounding could hide errors of 15 in numbers of at most 60, so save more digits."],
    )


def test_an_error_beyond_a_wide_tolerance_is_still_found():
    assert names(stage(-NUMBERS, slack=[10]).report()) == ["unexplained"]


def test_numbers_that_are_masked_out_do_not_make_a_tolerance_look_narrow():
    numbers = NUMBERS / 64
    case = {"numbers": numbers, "factor": 2, "answer": np.where(NUMBERS == 1, 99, 2 * numbers)}
    report = examine("twice", doubling(), case | {"mask": NUMBERS > 1}, 1, tiles, 0.2).report()
    assert "numbers of at most 0.47," in report.inconclusive[0]


@pytest.mark.parametrize(("number", "checked"), [(0, ["twice"]), (0.0125, [])])
def test_zeros_pass_unless_it_takes_rounding_to_excuse_them(number, checked):
    def far_over(product):
        yield {"product": product + 1000}

    case = {"numbers": np.array([[number]]), "factor": 2, "answer": np.zeros((1, 1))}
    assert examine("twice", doubling((fault, far_over)), case, 1000, tiles, 0.001).report().checked == checked


def test_slack_is_allowed_only_when_asked_for():
    assert stage(2 * NUMBERS + 1, slack=[1]).report().ok
    assert not stage(2 * NUMBERS + 1).report().ok


def test_a_stage_that_is_not_tiled_is_one_trial(small_tiles):
    assert len(stage(2 * NUMBERS, tiled=False).trials) == 1


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((2**14, 1), [(2**14, 1)]),
        ((2**14 + 1, 1), [(2**14 + 1, 1), (2, 1)]),
        ((2**13, 3), [(2**13, 2), (2**13, 1)]),
    ],
)
def test_a_tile_has_sixteen_thousand_steps_in_whole_columns_if_they_fit(shape, expected):
    assert [tile["answer"].shape for tile in tiles({"answer": np.zeros(shape)})] == expected


def test_a_tile_cut_in_time_borrows_its_neighbours_rows_and_does_not_judge_them(small_tiles):
    numbers = np.arange(14).reshape(7, 2)
    cut = tiles({"answer": numbers, "mask": numbers != 7, "last_value": np.array([8, 9]), "gamma": 0.5})
    tile = {name: np.ravel(value).tolist() for name, value in cut[3].items()}
    assert (tile["answer"], tile["last_value"], tile["gamma"]) == ([3, 5, 7, 9], [9], [0.5])
    assert (tile["borrowed"], tile["judged"]) == ([1, 0, 0, 1], [0, 1, 0, 0])


@pytest.mark.parametrize(
    ("count", "expected"), [(8, [*range(8)]), (9, [0, 2, 4, 6, 8]), (10, [1, 3, 5, 7, 9])]
)
def test_a_sample_is_at_most_eight_in_order_up_to_the_last(count, expected):
    assert sampled([*range(count)]) == expected


def test_flags_do_not_widen_the_tolerance_of_small_numbers(one_variant_at_a_time):
    data = collect(scale=1e-6)
    data = without(estimate(data | {"rewards": 1e-6 * data["rewards"]}), "returns")
    assert check_arrays(data).verdict == "conforms"
    data["advantages"][5, 1] += 1e-7
    assert check_arrays(data).verdict == "unexplained"


def test_a_right_dump_of_millionths_can_be_checked():
    rewards, values = np.array([[1.2573022, -1.3210487, 6.4042265], [1.0490012, -5.3566937, 3.6159506]]) / 1e6
    data = {"rewards": rewards, "values": values, "dones": [0, 0, 1], "advantages": rewards - values}
    assert check_arrays(data, gamma=0, gae_lambda=0).verdict == "conforms"


def test_slices_have_1024_samples_and_share_what_is_one_number():
    cut = slices({"answer": np.arange(2049), "temperature": 2})
    assert [(each["origin"], len(each["answer"]), each["temperature"]) for each in cut] == [
        ({"sample": 0}, 1024, 2),
        ({"sample": 1024}, 1024, 2),
        ({"sample": 2048}, 1, 2),
    ]
