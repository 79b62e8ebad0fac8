import numpy as np
import pytest

from refppo.oracle.files.limits import bootstrapped_in_rewards


def decide(rewards, bootstraps, others=(3, 7, 3, 7)):
    """The other rewards have a mean of 5 and a variance of 4. The last is at a limit, but terminated."""
    steps = np.arange(len(rewards) + len(others))
    last = (steps == steps[-1]) & bool(others)
    case = {"rewards": np.array([*rewards, *others], float), "gamma": 0.5, "values": 0 * steps}
    case |= {"truncated": (steps < len(rewards)) | last, "terminated": last}
    return bootstrapped_in_rewards(case | {"next_values": 2 * np.array([*bootstraps, *others])})


@pytest.mark.parametrize(
    ("rewards", "bootstraps", "expected"),
    [
        ([11, 9, 7, 5], [6, 4, 2, 0], None),  # 36 + 16 + 4 is just 14 variances
        ([11, 9, 7, 5.5], [6, 4, 2, 0.5], True),
        ([5, 5, 5, 5], [6, 4, 2, 0], None),
        ([5, 5, 5, 5], [6, 4, 2, 0.5], False),
    ],
)
def test_it_takes_odds_of_a_thousand_to_one_over_all_time_limits_to_decide(rewards, bootstraps, expected):
    assert decide(rewards, bootstraps) is expected


@pytest.mark.parametrize(
    ("reward", "bootstrap", "expected"),
    [(25, 14, True), (25, 13.99, None), (105, 90, True), (105, 89.99, None)],
)
def test_without_its_bootstrap_a_reward_must_be_within_three_deviations_or_ten_times_nearer(
    reward, bootstrap, expected
):
    assert decide([reward], [bootstrap]) is expected


@pytest.mark.parametrize(("reward", "expected"), [(1, False), (1.25, True)])
def test_among_constant_rewards_one_time_limit_decides(reward, expected):
    assert decide([reward], [0.25], others=(1, 1)) is expected


def test_with_no_other_rewards_nothing_is_decided():
    assert decide([9, 9], [8, 8], others=()) is None


def test_a_reward_that_is_as_far_from_the_others_either_way_decides_nothing():
    assert decide([25], [40]) is None
