import math

from refppo.oracle.scripts.record import Clipping, Moment, PolicyLoss, Record, Update, ValueLoss


def test_two_moments_that_are_alike_are_still_two():
    first, second = Moment(0, 1, 2), Moment(0, 1, 2)
    assert first != second
    assert len({first, second, first}) == 2


def test_a_new_moment_has_no_step_yet():
    moment = Moment(0, 1, 2)
    assert {moment.rollout, moment.action, moment.following, moment.place} == {None}
    assert {moment.reward, moment.terminated, moment.truncated, moment.on_bound} == {False}


def test_a_new_moment_has_no_seed_and_no_mask_and_has_been_shown_to_no_network():
    moment = Moment(0, 1, 2)
    assert (moment.seed, moment.legal, moment.shown, moment.is_stale) == (None, True, False, False)


def test_a_policy_loss_that_was_not_probed_has_no_measurements():
    loss = PolicyLoss([], None, None)
    assert {loss.advantages, loss.gradients, loss.sweep, loss.jolted, loss.entropy_coef} == {None}
    assert {loss.scores, loss.curvatures, loss.std_scores, loss.bounds} == {()}
    assert loss.moved is False


def test_a_value_loss_that_was_not_swept_is_not_known_to_be_clipped():
    loss = ValueLoss([], None)
    assert (loss.sweep, loss.radius) == (None, math.inf)


def test_no_line_is_known_until_one_is_given():
    policy, value, clipping = PolicyLoss([], None, None), ValueLoss([], None), Clipping(*[None] * 4)
    assert {policy.place, policy.clip_place, policy.entropy_place, value.place, clipping.place} == {None}


def test_a_new_record_is_empty_and_is_of_a_plain_script():
    record, update = Record(), Update()
    assert [record.moments, record.updates, record.clippings, update.policy, update.value, update.values] == [
        []
    ] * 6
    assert [record.signs, record.factors, update.next_values] == [{}] * 3
    traits = {record.has_time_limit, record.is_recurrent, record.has_more_heads, record.observations_repeat}
    assert (record.passes_per_step, traits, record.is_piecemeal) == (1, {False}, False)
