import numpy as np
import pytest

from refppo.oracle.report import Counterexample, Difference, Report
from refppo.oracle.scripts.judging.sweeps import check_clip, check_value_loss
from refppo.oracle.scripts.record import Record, Sweep, Update
from tests.oracle.scripts.judging.paper_records import (
    clipped,
    names,
    policy_loss,
    ratio_sweep,
    told,
    value_loss,
    value_sweep,
)

RIGHT_CLIP = Report(checked=["clip"], fitted={"clip_range": 0.2})


def swept(share, bounds=(0.8, 1.2), advantages=(0.5, -0.25), clip_place="a.py:2"):
    sweep = ratio_sweep(share, advantages)
    return policy_loss([], sweep=sweep, bounds=bounds, place="a.py:3", clip_place=clip_place)


def clip(*losses, sign=1):
    return check_clip(Record(updates=[Update([policy_loss([]), loss]) for loss in losses]), sign)


def negated(share):
    """The measured advantage has the other sign than the one that the clip went by."""
    return lambda ratio, advantage: share(ratio, -advantage)


def test_the_clipped_objective_is_right_up_to_rounding_and_gives_its_range():
    loss = swept(lambda ratio, advantage: 1.0009 * clipped()(ratio, advantage), (0.8004, 1.200001))
    assert clip(loss) == RIGHT_CLIP


def test_bounds_at_different_distances_from_one_are_a_convention_with_both_ranges():
    report = clip(swept(clipped(0.7, 1.2), (0.7, 1.2)))
    assert told(report) == [("asymmetric-clip", "a.py:2", {})]
    assert (report.checked, report.fitted) == (["clip"], {"clip_range": 0.2, "clip_range_low": 0.3})


def test_a_schedule_may_move_the_bounds_and_the_first_are_reported():
    assert clip(swept(clipped()), swept(clipped(0.95, 1.05), (0.95, 1.05), (2, -1, -3))) == RIGHT_CLIP


def test_minibatches_with_advantages_of_one_sign_each_show_one_bound_each():
    assert (
        clip(swept(clipped(), (np.nan, 1.2), (0.5, 2)), swept(clipped(), (0.8, np.nan), (-3,))) == RIGHT_CLIP
    )


def test_a_minibatch_that_lacks_a_bound_that_another_has_is_held_to_that_one():
    assert names(clip(swept(clipped()), swept(clipped(0, np.inf), (np.nan, np.nan)))) == ["unexplained"]


def test_advantages_that_all_have_one_sign_cannot_show_the_clip():
    assert clip(swept(clipped(), (np.nan, 1.2), (0.5, 2))) == Report(
        inconclusive=["clip: the advantages that were seen all have one sign, so only one bound was tested."]
    )


def test_a_gradient_that_never_stops_and_is_not_the_ratios_alone_has_a_further_term():
    assert clip(swept(lambda ratio, _: 1 + 0.002 * (ratio > 1), (np.nan, np.nan))) == Report(
        inconclusive=[
            "clip: the loss has a further term in the ratio, such as a KL penalty. Use check_policy_loss."
        ]
    )


@pytest.mark.parametrize(
    ("share", "bounds"),
    [(clipped(0, np.inf), (np.nan, np.nan)), (clipped(0), (np.nan, 1.2)), (clipped(high=9), (0.8, np.nan))],
    ids=["both", "lower", "upper"],
)
def test_a_missing_bound_is_wrong_clipping(share, bounds):
    report = clip(swept(share, bounds))
    shown = pytest.approx({"lower_bound": bounds[0], "upper_bound": bounds[1]}, nan_ok=True)
    assert (told(report), report.checked) == ([("wrong-clipping", "a.py:2", shown)], ["clip"])


def test_a_finding_is_at_the_losss_line_if_the_clip_has_none():
    [found] = clip(swept(clipped(0), (np.nan, 1.2), clip_place=None)).findings
    assert found.place == "a.py:3"


def test_the_larger_of_the_two_terms_is_wrong_clipping_at_a_point_that_shows_it():
    [found] = clip(swept(lambda ratio, advantage: ratio > 0.8 if advantage > 0 else ratio < 1.2)).findings
    assert (found.name, found.place) == ("wrong-clipping", "a.py:2")
    assert found.counterexample == Counterexample(
        "The script's own loss at",
        {"ratio": 0.1, "advantages": 0.5},
        Difference("share_of_gradient", {}, 0, pytest.approx(1)),
    )


def test_a_gradient_that_is_lost_inside_the_range_is_found():
    loss = swept(lambda ratio, advantage: ratio < 0.8 if advantage > 0 else ratio > 1.2)
    assert names(clip(loss)) == ["clip-wrong-in-gradient"]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_dual_clip_is_a_convention_with_its_factor_also_if_the_advantages_are_negated(sign):
    report = clip(swept(clipped(dual=3)), sign=sign)
    assert told(report) == [("dual-clip", "a.py:2", {"ratio": 5, "advantages": -0.25})]
    assert (report.checked, report.fitted) == (["clip"], {"dual_clip": 3, "clip_range": 0.2})


def test_the_clip_of_a_loss_that_is_known_to_be_negated_is_judged_as_if_it_were_not():
    assert clip(swept(negated(clipped())), sign=-1) == RIGHT_CLIP
    assert names(clip(swept(negated(clipped())))) == ["wrong-clipping"]


def critic(sweep, **fields):
    first = value_loss([], sweep=sweep, place="a.py:4", **fields)
    updates = [Update(), Update(value=[first, value_loss([])])]
    return check_value_loss(Record(updates=updates, passes_per_step=3))


def squared(value, old, target):
    """The slope of 0.05 (value - target) ** 2."""
    return 0.1 * (value - target)


def huber(delta):
    return lambda value, old, target: 0.1 * np.clip(value - target, -delta, delta)


def value_clip(pick):
    """With a range of 0.5. `pick` chooses between the plain and the clipped error."""

    def slope(value, old, target):
        plain, held = abs(value - target), abs(np.clip(value, old - 0.5, old + 0.5) - target)
        return squared(value, old, target) * (pick(plain, held) == plain)

    return slope


def test_a_squared_error_is_right_and_its_coefficient_is_summed_over_the_passes_of_one_step():
    assert critic(value_sweep(squared)) == Report(checked=["value loss"], fitted={"value_coef": 0.15})


def test_a_value_that_is_all_but_its_target_is_left_out():
    sweep = Sweep(*np.column_stack([value_sweep(squared), (4.0009, 0.001, 4, 1)]))
    assert critic(sweep) == Report(checked=["value loss"], fitted={"value_coef": 0.15})


def test_a_value_loss_with_no_gradient_is_a_fault():
    report = critic(None)
    assert (told(report), report.checked) == ([("gradient-missing", "a.py:4", {})], ["value loss"])


def test_a_negated_value_loss_is_gradient_ascent_also_where_it_is_clipped():
    report = critic(value_sweep(lambda *point: -value_clip(max)(*point)), radius=0.5)
    assert told(report) == [("gradient-ascent", "a.py:4", {})]
    assert (report.checked, report.fitted) == (["value loss"], {"value_coef": -0.15})


@pytest.mark.parametrize(
    ("pick", "name", "value"),
    [
        (max, "value-clip-maximum", 2.5),
        (lambda plain, held: held, "value-clip-only", 2.5),
        (min, "value-clip-minimum", -0.5),
    ],
)
def test_each_way_to_clip_a_value_is_named_at_the_first_point_where_it_stops_the_gradient(pick, name, value):
    report = critic(value_sweep(value_clip(pick)), radius=0.5)
    assert told(report) == [(name, "a.py:4", {"values": value, "old_values": 1, "returns": 4})]
    assert report.findings[0].counterexample.difference == Difference("share_of_gradient", {}, 0, 1)
    assert (report.checked, report.fitted) == (["value loss"], {"value_coef": 0.15})


@pytest.mark.parametrize(
    ("slope", "name", "fitted"),
    [
        (huber(1), "smooth-l1", {}),
        (huber(2), "huber", {"huber_delta": 2}),
        (
            lambda value, old, target: squared(value, old, target) * ((value - target) ** 2 < 10),
            "value-loss-clamped",
            {"value_loss_cap": 10},
        ),
    ],
)
def test_a_loss_that_grows_more_slowly_far_out_is_named_with_its_coefficient_near_zero(slope, name, fitted):
    report = critic(value_sweep(slope))
    assert (names(report), report.fitted) == ([name], {"value_coef": 0.15} | fitted)


def test_a_lower_bound_at_the_clip_range_itself_is_a_slip_unless_that_is_a_half():
    [finding] = clip(swept(clipped(0.2, 1.2), (0.2, 1.2))).findings
    assert (finding.name, finding.counterexample.inputs) == (
        "wrong-clipping",
        {"lower_bound": 0.2, "upper_bound": 1.2},
    )
    assert clip(swept(clipped(0.5, 1.5), (0.5, 1.5))) == Report(checked=["clip"], fitted={"clip_range": 0.5})
