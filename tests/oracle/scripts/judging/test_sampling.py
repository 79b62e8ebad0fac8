import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refppo.oracle.report import Difference, Report
from refppo.oracle.scripts.judging.sampling import check_sampling
from refppo.oracle.scripts.record import Jolted, Record, Update
from tests.oracle.scripts.judging.paper_records import about, episode, names, policy_loss, told

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NOT_SAMPLED = [("actions-not-sampled", "a.py:3", {})]
OLD = np.array([[0.5, 0.3, 0.2], [0.1, 0.3, 0.6], [0.25, 0.35, 0.4], [0.7, 0.2, 0.1]])
NEW = np.array([[0.1, 0.6, 0.3], [0.5, 0.4, 0.1], [0.8, 0.05, 0.15], [0.2, 0.3, 0.5]])
ACTIONS = [1, 2, 0, 2]
LEGAL = np.array([[False, True, True], [True, True, True], [True, False, True], [True, True, True]])


def check(*losses):
    return check_sampling(Record(updates=[Update([loss]) for loss in losses]))


def shares(weights):
    return weights / weights.sum(axis=1, keepdims=True)


def quotient(new, old):
    return new / old


def quotient_of_logs(new, old):
    return np.log(new) / np.log(old)


def discrete(actions=ACTIONS, old=OLD, new=NEW, legal=True, ratio=quotient, read=shares):
    """A loss whose logits are the logs of these weights, which `read` turns into probabilities."""
    steps, legal = episode(len(actions)), np.broadcast_to(legal, old.shape)
    for step, action, own in zip(steps, actions, legal):
        step.action, step.legal, step.place = np.array(action), own, "a.py:7"
    ratios = ratio(*(read(legal * each)[range(len(actions)), actions] for each in (new, old)))
    return policy_loss(steps, place="a.py:3", jolted=Jolted(np.log(old), np.log(new), legal, np.log(ratios)))


def softmax_twice(weights):
    return shares(np.exp(shares(weights)))


@pytest.mark.parametrize("legal", [True, LEGAL], ids=["free", "masked"])
def test_the_ratio_of_a_softmax_over_the_legal_actions_is_right(legal):
    assert told(check(discrete(legal=legal))) == []


@given(arrays(float, (2, 4, 3), elements=st.floats(0.1, 10)), arrays(int, 4, elements=st.integers(0, 2)))
def test_the_true_ratio_of_any_logits_and_actions_is_right(weights, actions):
    assert told(check(discrete(actions, *weights))) == []


def test_a_quotient_of_log_probabilities_is_shown_beside_the_true_ratio():
    report = check(discrete(ratio=quotient_of_logs))
    shown = {"old_logits": np.log(OLD[0]).tolist(), "logits": np.log(NEW[0]).tolist()}
    assert told(report) == [("ratio-of-logs", "a.py:3", shown)]
    yours, right = pytest.approx(np.log(0.6) / np.log(0.3)), pytest.approx(0.6 / 0.3)
    assert report.findings[0].counterexample.difference == Difference("ratio", {}, yours, right)


def test_the_true_ratio_is_one_actions_though_two_would_give_the_scripts():
    old, new = np.array([[0.5, 0.25, 0.25]]), np.array([[0.8, 0.1, 0.1]])
    [found] = check(discrete([1], old, new, ratio=quotient_of_logs)).findings
    assert found.counterexample.difference.expected == pytest.approx(0.1 / 0.25)


@pytest.mark.parametrize("legal", [True, LEGAL], ids=["free", "masked"])
def test_a_softmax_of_a_softmax_is_found_in_any_update(legal):
    assert names(check(discrete(), discrete(legal=legal, read=softmax_twice))) == ["probs-as-logits"]


def test_outputs_that_are_no_plain_logits_are_not_judged_as_such():
    loss = discrete(ratio=quotient_of_logs)
    loss.jolted.log_ratios[2] += 0.01
    assert told(check(loss)) == []


def test_a_right_ratio_is_not_blamed_on_a_fault_that_would_give_it_too():
    assert told(check(discrete(new=OLD))) == []


def test_an_illegal_action_is_found_at_its_step():
    loss = discrete(legal=LEGAL)
    loss.rows[2].action = np.array(1)
    assert told(check(loss)) == [("mask-ignored-when-acting", "a.py:7", about(loss.rows[2]))]


@pytest.mark.parametrize("legal", [True, LEGAL], ids=["free", "masked"])
def test_one_action_that_was_sent_in_place_of_the_scored_one_is_found(legal):
    loss = discrete(legal=legal)
    loss.rows[1].action = np.array([0])
    assert told(check(loss)) == NOT_SAMPLED


def test_actions_that_are_not_numbered_as_the_logits_are_not_compared_with_them():
    loss = discrete()
    for step in loss.rows:
        step.action += 1
    assert told(check(loss)) == []


@pytest.mark.parametrize("flaw", ["unknown", "no step", "other space", "no weight"])
def test_a_row_with_no_known_choice_among_the_logits_is_left_out(flaw):
    loss = discrete(ratio=quotient_of_logs)
    loss.jolted.log_ratios[3] = 5
    if flaw == "unknown":
        loss.rows[3] = None
    elif flaw == "no step":
        loss.rows[3].following = None
    elif flaw == "other space":
        loss.rows[3].legal = True
    else:
        loss.advantages[3] = 0
    assert names(check(loss)) == ["ratio-of-logs"]


def test_a_loss_with_no_known_row_shows_nothing_about_its_logits():
    loss = discrete(ratio=quotient_of_logs)
    loss.rows = [None] * 4
    assert told(check(loss)) == []


def greedy(count, last=1):
    """Action 1 is the likeliest legal one, with a probability of 1/2, but was not so after the jolt."""
    old, new = (np.tile(each, (count, 1)) for each in ([3, 5, 2, 30], [8, 1, 4, 2]))
    return discrete([1] * (count - 1) + [last], old, new, [True, True, True, False])


def test_always_the_likeliest_action_is_a_fault_once_its_chance_is_below_that_of_six_standard_errors():
    assert 0.5**26 < np.exp(-(6**2) / 2) < 0.5**25
    assert told(check(greedy(26))) == NOT_SAMPLED
    assert told(check(greedy(25))) == []


def test_the_likeliest_action_is_each_rows_own():
    old, new = (np.tile(each, (8, 1)) for each in (OLD, NEW))
    assert told(check(discrete([0, 2, 2, 0] * 8, old, new))) == NOT_SAMPLED


def test_one_action_that_is_not_the_likeliest_shows_that_they_are_drawn():
    assert told(check(greedy(30, last=2))) == []


def waves(count):
    """Six rows of +1 and -1, which are orthogonal and have a mean of 0 if 64 divides their length."""
    return (-1.0) ** (np.arange(count) >> np.arange(6)[:, None])


def continuous(correlation, count=256):
    """Only the first action's noise is in a gradient. That gradient also has what is no noise in it."""
    noise, other_noise, mean, other_mean, rest, _ = waves(count)
    actions = np.transpose([2 * noise + 3 * mean + 5, 10 * other_noise + other_mean])
    related = correlation * noise + (1 - correlation**2) ** 0.5 * (0.6 * mean + 0.8)
    steps = episode(count)
    for step, action in zip(steps, actions):
        step.action = action[None]
    outputs, gradients = np.transpose([mean, other_mean]), np.transpose([3 * related, 20 * rest, rest])
    return policy_loss(steps, outputs=outputs, gradients=gradients, place="a.py:3")


@pytest.mark.parametrize(("correlation", "found"), [(0.24, NOT_SAMPLED), (0.26, []), (-0.26, [])])
def test_some_continuous_actions_noise_must_have_a_correlation_of_a_quarter_with_a_gradient(
    correlation, found
):
    assert told(check(continuous(correlation))) == found


def test_fewer_than_256_continuous_actions_cannot_show_that_others_were_sent():
    assert check(continuous(0, 255)) == Report()


def test_rows_with_no_continuous_action_do_not_count_in_the_correlation():
    [whole] = episode(1)
    whole.action = np.array(1)
    assert check(continuous(0, 255), policy_loss([None, whole, whole.following])) == Report()


def scored(scores, curvatures, dimensions=1, count=64, **fields):
    """`scores` are the mean and the standard deviation. A curvature varies by as much as its mean."""
    steps, (first, second, *_) = episode(count), waves(count)
    for step in steps:
        step.action = np.zeros(dimensions)
    return policy_loss(
        steps,
        place="a.py:3",
        scores=scores[0] + scores[1] * first,
        curvatures=curvatures * (1 + second),
        **fields,
    )


def moments(name, squares, information):
    shown = {"mean_squared_score": squares, "fisher_information": information}
    return [(name, "a.py:3", pytest.approx(shown))]


def test_scores_with_a_mean_of_zero_and_the_fisher_information_as_their_variance_are_right():
    assert check(scored((0, 3), -9)) == Report()


def test_fewer_than_64_samples_with_a_weight_cannot_show_how_actions_are_drawn():
    loss = scored((0, 3), 9)
    loss.advantages[5] = 0
    assert check(loss) == Report(inconclusive=["ratio: 63 samples cannot show how actions are drawn."])


def test_a_log_ratio_that_bends_upwards_is_inverted():
    assert told(check(scored((0, 3), 9))) == moments("ratio-inverted", 9, -9)


@pytest.mark.parametrize(("spread", "squares"), [(5, 25), (0, 0)])
def test_actions_that_spread_more_or_less_than_their_distribution_are_not_drawn_from_it(spread, squares):
    assert told(check(scored((0, spread), -9))) == moments("actions-not-sampled", squares, 9)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_mean_score_may_be_six_standard_errors_from_zero_and_no_more(sign):
    # The standard error is 2 / sqrt(64).
    assert check(scored((sign * 1.49, 2), -6.25)) == Report()
    assert names(check(scored((sign * 1.51, 2), -6.25))) == ["actions-not-sampled"]


def test_a_bias_in_the_score_of_a_shared_standard_deviation_counts_from_64_samples_on():
    assert names(check(scored((0, 3), -9, std_scores=np.ones(64)))) == ["actions-not-sampled"]
    assert check(scored((0, 3), -9, std_scores=np.ones(63))) == Report()


@pytest.mark.parametrize("spread", [2, 0.002])
def test_an_information_of_the_variance_times_the_dimensions_shows_an_averaged_log_probability(spread):
    loss = scored((0, spread), -2.1 * spread**2, dimensions=2, count=192)
    assert told(check(loss)) == moments("log-prob-averaged", spread**2, 2.1 * spread**2)


def test_another_multiple_than_the_dimensions_shows_no_average():
    assert names(check(scored((0, 2), -20, dimensions=3))) == ["actions-not-sampled"]


def test_scores_as_small_as_rounding_show_no_average():
    assert names(check(scored((0, 1e-4), -5e-8, dimensions=5))) == ["actions-not-sampled"]


def test_the_dimensions_are_those_of_the_rows_whose_action_is_known():
    loss = scored((0, 2), -8, dimensions=2, count=192)
    loss.rows[:2] = None, loss.rows[-1].following
    assert names(check(loss)) == ["log-prob-averaged"]
    loss.rows = [None] * 192
    assert names(check(loss)) == ["actions-not-sampled"]
