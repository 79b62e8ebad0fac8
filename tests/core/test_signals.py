import math
from fractions import Fraction

import numpy as np
import pytest
import torch

from refppo import Config, NotFiniteError, Signal
from refppo.core.episodes import read_episodes
from refppo.core.signals import Ledger
from tests.core.helpers import chunk, near, small_policy
from tests.helpers import refuses


class Arrival(Signal):
    """Pays the first feature of the observation that each step led to."""

    name = "arrival"

    def rewards(self, steps):
        return steps.next_observations[:, 0]


def pay(ledger, *chunks):
    return ledger.rewards(read_episodes(chunks, small_policy()))


def test_a_signal_has_by_default_the_usual_discount_full_strength_and_nothing_to_learn():
    signal = Arrival()
    assert (signal.gamma, signal.strength, signal.outlives_termination) == (0.99, 1, False)
    assert signal.loss(None) is None


def test_strength_scales_each_signals_rewards_but_not_the_tallies():
    arrival = Arrival()
    arrival.strength = 0.5
    ledger = Ledger(Config(reward_strength=3, scale_rewards=False), [arrival])
    rewards, [finished] = pay(ledger, chunk([1, 2], [0, 10, 20], terminated=True))
    assert rewards.tolist() == [[3, 5], [6, 10]]
    assert finished == (3, 2, {"environment": 3, "arrival": 30})


def test_tallies_are_exact_across_rollouts_for_each_episode_separately():
    ledger = Ledger(Config(), [Arrival()])
    assert pay(ledger, chunk([1, 2], [0, 1, 1], id_="a"), chunk([100], [0, 7], id_="b"))[1] == []
    assert pay(ledger, chunk([4], [1, 1], id_="a", t_started=2))[1] == []
    ends = (
        chunk([200], [7, 7], id_="b", t_started=1, truncated=True),
        chunk([8], t_started=3, terminated=True),
    )
    assert pay(ledger, *ends)[1] == [
        (300, 2, {"environment": 300, "arrival": 14}),
        (15, 4, {"environment": 15, "arrival": 4}),
    ]
    assert ledger.accounts == {}


def test_a_tally_keeps_a_small_reward_beside_a_large_one():
    ledger = Ledger(Config(), [])
    pay(ledger, chunk([2**30 + 1]))
    assert pay(ledger, chunk([1], t_started=1, terminated=True))[1][0].total_reward == 2**30 + 2


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_rewards_are_divided_by_the_spread_of_a_running_sum_that_restarts_after_each_episode(ending):
    ledger = Ledger(Config(gamma=0.5), [])
    rewards, _ = pay(ledger, chunk([1, 2], **{ending: True}), chunk([4], id_="b"))
    assert rewards[:, 0].tolist() == near(np.array([1, 2, 4]) / np.std([1, 2 + 1 / 2, 4]))


def test_the_running_sum_goes_on_across_a_cut_with_each_signals_own_gamma():
    arrival = Arrival()
    arrival.gamma = 0.25
    ledger = Ledger(Config(gamma=0.5), [arrival])
    pay(ledger, chunk([8, 8, 8], [0, 16, 16, 16]), chunk([1], id_="b"))
    rewards, _ = pay(ledger, chunk([8], [16, 4], t_started=3))
    assert rewards.tolist() == near([[8 / np.std([8, 12, 14, 1, 15]), 4 / np.std([16, 20, 21, 1, 9.25])]])


def test_two_signals_of_one_name_are_refused():
    with refuses("the signals are named ['environment', 'signal', 'signal']; give each a name of its own"):
        Ledger(Config(), [Signal(), Signal()])


def paying(rewards):
    signal = Arrival()
    signal.rewards = lambda steps: rewards()
    return Ledger(Config(scale_rewards=False), [signal])


def test_rewards_may_come_straight_from_a_network():
    weight = torch.ones(2, requires_grad=True)
    assert pay(paying(lambda: 3 * weight), chunk([1, 2]))[0].tolist() == [[1, 3], [2, 3]]


def test_rewards_may_be_any_numbers_that_convert_to_floats():
    rewards, _ = pay(paying(lambda: [Fraction(1, 2)]), chunk([1]))
    assert (rewards.tolist(), rewards.dtype) == ([[1, 0.5]], np.float64)


def test_rewards_of_the_wrong_shape_are_refused_and_not_broadcast():
    with refuses("the signal arrival gave rewards of shape (2, 1); give one for each of the 2 steps"):
        pay(paying(lambda: [[1], [2]]), chunk([0, 0]))


def test_a_reward_that_is_not_finite_names_its_signal():
    with refuses("a reward of the signal arrival is NaN or infinite", NotFiniteError):
        pay(paying(lambda: [1, -math.inf]), chunk([0, 0]))


def test_a_signal_that_forgot_its_rewards_does_not_inherit_the_environments():
    with refuses("the signal signal has no method `rewards`; give it one"):
        pay(Ledger(Config(), [Signal()]), chunk([1]))


def test_a_class_is_refused_in_place_of_a_signal():
    with refuses(f"{Arrival!r} is not a signal; give an instance of a subclass of refppo.Signal"):
        Ledger(Config(), [Arrival])


def losses(signal, rows):
    return Ledger(Config(), [signal]).losses(
        read_episodes([chunk([2, 4, 8])], small_policy()), np.array(rows)
    )


def test_a_loss_may_be_a_plain_number_or_none():
    signal = Arrival()
    assert losses(signal, [0]) == []
    signal.loss = lambda steps: 0.5
    assert losses(signal, [0])[0].item() == 0.5


def test_a_loss_that_is_not_one_number_is_refused():
    signal = Arrival()
    signal.loss = lambda steps: torch.zeros(3)
    with refuses("a signal's loss has the shape [3]; give one number, such as the mean"):
        losses(signal, [0])


def test_a_signal_that_works_in_place_changes_no_other_reward():
    signal = Arrival()
    signal.rewards = lambda steps: steps.rewards.mul_(10)
    assert pay(Ledger(Config(scale_rewards=False), [signal]), chunk([1]))[0].tolist() == [[1, 10]]


def test_an_episode_whose_start_was_never_seen_is_learnt_from_but_not_reported():
    ledger = Ledger(Config(), [])
    pay(ledger, chunk([1], t_started=4))
    rewards, finished = pay(ledger, chunk([2], t_started=5, terminated=True))
    assert (rewards.item() > 0, finished, ledger.accounts) == (True, [], {})


def test_a_signals_loss_is_of_the_steps_that_it_is_given():
    signal = Signal()
    signal.loss = lambda steps: steps.rewards.sum()
    assert losses(signal, [0, 2]) == [2 + 8]
