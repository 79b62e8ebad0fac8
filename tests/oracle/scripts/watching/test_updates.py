import math
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from refppo.oracle.formulas.losses import gradient_missing, outer_product_broadcast, ratio_of_logs
from refppo.oracle.scripts.faults import observation_not_normalized, target_not_detached
from refppo.oracle.scripts.record import Moment, Update
from refppo.oracle.scripts.watching.log import key
from refppo.oracle.scripts.watching.losses import Loss
from refppo.oracle.scripts.watching.updates import Visits
from refppo.oracle.update.variants import old_log_probs_not_detached
from tests.oracle.scripts.watching.by_hand import (
    ADVANTAGES,
    RETURNS,
    above,
    constant,
    log_probs,
    policy_loss,
    rollout,
    skip_sweeps,
    surrogate,
    value_loss,
    watching,
)


@pytest.fixture
def watcher():
    with watching() as started:
        yield started


@pytest.fixture
def late(watcher):
    """A watcher that is past the updates with sweeps."""
    skip_sweeps(watcher)
    return watcher


@pytest.fixture
def actor(watcher):
    return nn.Linear(3, 2)


@pytest.fixture
def critic(watcher):
    return nn.Linear(3, 1)


def probe(watcher, total):
    with torch._C.DisableTorchFunction():  # a watcher does not see its own calls
        return watcher.updates.probe(Loss(watcher.tape.nodes[id(total)], ()), [], watcher.tape.floats)


def latest(watcher):
    return watcher.record.updates[-1]


def visit(visits, *minibatches):
    """Whether they are open after each minibatch."""
    states = []
    for samples in minibatches:
        visits.add(SimpleNamespace(calls=[object()]), samples)
        states.append(visits.is_open)
    return states


def test_visits_begin_open_and_empty():
    visits = Visits("abc")
    assert (visits.is_open, visits.count, visits.calls) == (True, 0, [])


def test_visits_close_for_good_with_the_minibatch_that_completes_the_rollout():
    assert visit(Visits("abcd"), "ab", "bc", "d", "e") == [True, True, False, False]


@pytest.mark.parametrize("steps", ["", "abcdef"])
def test_visits_close_for_good_with_a_minibatch_that_has_nothing_new(steps):
    assert visit(Visits(steps), "ab", "bc", "ca", "d") == [True, True, False, False]


def test_a_second_backward_pass_of_a_forward_pass_is_no_visit():
    visits, head = Visits("abc"), SimpleNamespace(calls=[object()])
    visits.add(head, "ab")
    visits.add(head, "ab")
    assert (visits.is_open, visits.count) == (True, 2)


def test_closed_visits_are_watched_for_three_epochs():
    visits = Visits("ab")
    visit(visits, "ab", "ab", "ab")
    assert visits.is_watched()
    visit(visits, "a")
    assert not visits.is_watched()


def test_open_visits_are_watched_however_often_a_sample_comes():
    visits = Visits("ab")
    visit(visits, "aaaa")
    assert visits.is_watched()


@pytest.mark.parametrize(
    ("count", "samples", "are_enough"),
    [
        (1, 512, False),
        (2, 511, False),
        (2, 512, True),
        (199, 1, False),
        (200, 1, True),
        (9, 0, False),
        (10, 0, True),
    ],
)
def test_two_updates_with_512_samples_are_enough_and_so_are_200_or_10_with_no_ratio(
    watcher, count, samples, are_enough
):
    watcher.record.updates += [Update()] * count
    watcher.updates.samples += samples
    assert watcher.updates.are_enough() == are_enough


def test_weights_are_frozen_until_the_actor_and_any_critic_that_has_begun_are_through(late, actor, critic):
    inputs, frozen = rollout(late), [late.updates.is_frozen()]
    for rows in inputs[:2], inputs[2:]:
        probe(late, policy_loss(actor(rows)))
        frozen.append(late.updates.is_frozen())
    for rows in inputs[:2], inputs[2:]:
        probe(late, value_loss(critic(rows)))
        frozen.append(late.updates.is_frozen())
    assert frozen == [True, True, False, True, False]


def test_an_update_is_seen_when_the_critic_is_through_and_the_actor_past_three_epochs(late, actor, critic):
    inputs, seen = rollout(late), []
    for _ in range(5):
        probe(late, policy_loss(actor(inputs)) + value_loss(critic(inputs)))
        seen.append(late.updates.is_seen())
    assert seen == [False, False, False, True, True]
    assert (len(latest(late).policy), len(latest(late).value)) == (4, 1)


def test_each_rollout_begins_an_update_that_needs_only_its_own_steps(late, actor):
    for _ in range(2):
        inputs = rollout(late)
        probe(late, policy_loss(actor(inputs[:2])))
        assert late.updates.is_frozen()
        probe(late, policy_loss(actor(inputs[2:])))
        assert not late.updates.is_frozen()
    assert [len(update.policy) for update in late.record.updates[4:]] == [2, 2]
    assert late.updates.samples == 8


def test_a_policy_loss_has_its_rows_outputs_ratios_advantages_and_line(late, actor):
    logits = actor(rollout(late).flip(0))
    new = log_probs(logits)
    log_ratios = new - (constant(new) - 0.25)
    line = above()
    assert probe(late, surrogate(log_ratios)) == {}
    [seen] = latest(late).policy
    assert (seen.rows, seen.outputs.tolist()) == (late.record.moments[::-1], logits.tolist())
    assert seen.log_ratios == pytest.approx([0.25] * 4, rel=1e-5)
    assert seen.advantages == pytest.approx(np.divide(ADVANTAGES, 4))
    assert (seen.place, seen.moved, seen.sweep) == (line, False, None)
    assert (late.record.signs, late.record.has_more_heads) == ({}, False)


def test_a_second_visit_has_only_its_ratios_and_whether_the_weights_have_moved(late, actor):
    inputs = rollout(late)
    probe(late, policy_loss(actor(inputs)))
    actor.weight.data += 1
    new = log_probs(actor(inputs))
    probe(late, surrogate(new - (constant(new) + 0.5)))
    seen = latest(late).policy[1]
    assert seen.log_ratios == pytest.approx([-0.5] * 4, rel=1e-5)
    assert (seen.moved, seen.advantages, late.updates.samples) == (True, None, 4)
    probe(late, policy_loss(actor(rollout(late))))
    assert not latest(late).policy[0].moved


def test_a_later_loss_of_the_same_forward_pass_takes_the_place_of_the_earlier(late, actor):
    inputs = rollout(late)
    for _ in range(2):
        total = policy_loss(actor(inputs))
        probe(late, total)
        probe(late, 4 * total)
    first, second = latest(late).policy
    assert first.advantages == pytest.approx(ADVANTAGES)
    assert second.advantages is None


def test_unknown_rows_are_told_apart_by_their_numbers(late, actor):
    inputs, frozen = torch.randn(4, 3), []
    for rows in inputs[:2], inputs[2:], inputs[1:3]:
        probe(late, policy_loss(actor(rows)))
        frozen.append(late.updates.is_frozen())
    assert frozen == [True, True, False]
    assert latest(late).policy[0].rows == [None, None]


def test_the_calls_of_an_unrolled_network_make_one_minibatch(watcher, actor):
    probe(watcher, policy_loss(torch.cat([actor(rows) for rows in rollout(watcher).split(2)])))
    assert latest(watcher).policy[0].rows == watcher.record.moments
    assert not watcher.updates.is_frozen()
    assert watcher.record.signs == {}


def test_rows_are_unknown_if_the_network_changes_their_number(late, critic):
    probe(late, value_loss(critic(nn.Linear(3, 3)(rollout(late))[:2])))
    late.updates.finish()
    assert (latest(late).value[0].rows, latest(late).values) == ([None, None], [])


def test_only_the_first_policy_loss_of_the_first_four_updates_is_swept(watcher, actor):
    watcher.record.updates += [Update() for _ in range(3)]
    for _ in range(2):
        for rows in rollout(watcher).split(2):
            probe(watcher, policy_loss(actor(rows)))
    losses = [loss for update in watcher.record.updates for loss in update.policy]
    probed = [(loss.sweep is not None, loss.jolted is not None, loss.entropy_coef) for loss in losses]
    assert probed == [(True, True, 0)] + [(False, False, None)] * 3
    assert watcher.record.signs == {}


@pytest.mark.parametrize(
    ("compare", "fault"),
    [
        (lambda new: (new, new), old_log_probs_not_detached),
        (lambda new: (new.detach(), constant(new)), gradient_missing),
        (lambda new: (new.detach(), constant(new) + 1), None),
    ],
)
def test_a_ratio_of_one_without_a_gradient_is_a_fault(watcher, actor, compare, fault):
    new, old = compare(log_probs(actor(rollout(watcher))))
    probe(watcher, surrogate(new - old))
    assert watcher.record.signs == ({fault: above()} if fault else {})
    assert latest(watcher).policy == []


def test_old_log_probabilities_from_a_second_live_call_are_a_fault(watcher, actor):
    inputs = rollout(watcher)
    probe(watcher, surrogate(log_probs(actor(inputs)) - log_probs(actor(inputs))))
    assert watcher.record.signs == {old_log_probs_not_detached: above()}


def test_old_log_probabilities_that_still_have_actings_graph_are_a_fault(watcher, actor):
    inputs = rollout(watcher)
    old = log_probs(actor(inputs))
    watcher.log.steps += 1
    probe(watcher, surrogate(log_probs(actor(inputs)) - old))
    assert watcher.record.signs == {old_log_probs_not_detached: above()}


def test_a_log_ratio_that_no_exp_follows_is_a_fault(watcher, actor):
    new = actor(rollout(watcher)).exp()[:, 0].log()
    log_ratios = new - constant(new)
    line = above()
    probe(watcher, (log_ratios + 0 * log_ratios.clamp(0.8, 1.2)).mean())
    assert watcher.record.signs == {ratio_of_logs: line}


def test_a_quotient_of_probabilities_needs_no_exp(watcher, actor):
    new = actor(rollout(watcher)).softmax(dim=1)[:, 0]
    probe(watcher, (new / constant(new)).mean())
    assert (len(latest(watcher).policy), watcher.record.signs) == (1, {})


@pytest.mark.parametrize("is_dead", [False, True])
def test_an_entropy_bonus_is_a_fault_if_it_is_detached(watcher, actor, is_dead):
    logits = actor(rollout(watcher))
    entropy = -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1).mean()
    probe(watcher, policy_loss(logits) - 0.25 * (entropy.detach() if is_dead else entropy))
    assert watcher.record.signs == ({gradient_missing: above()} if is_dead else {})
    assert latest(watcher).policy[0].entropy_coef == pytest.approx(0 if is_dead else 0.25, rel=1e-3)


@pytest.mark.parametrize("is_first", [True, False])
def test_a_float_from_the_graph_is_looked_for_until_the_first_policy_loss(late, actor, is_first):
    inputs = rollout(late)
    if not is_first:
        probe(late, policy_loss(actor(inputs)))
    logits = actor(inputs)
    total = policy_loss(logits) - 0.01 * logits.mean().item()
    probe(late, 2 * total)
    assert late.record.signs == ({gradient_missing: above(2)} if is_first else {})


def test_a_column_of_ratios_times_a_row_of_advantages_is_a_fault(watcher, actor):
    new = log_probs(actor(rollout(watcher)))
    ratios = (new - constant(new)).exp()[:, None]
    probe(watcher, (ratios * torch.tensor(ADVANTAGES)).mean())
    assert watcher.record.signs == {outer_product_broadcast: above()}


@pytest.mark.parametrize("is_critic_through", [False, True])
def test_a_live_advantage_leaks_into_the_critic_and_is_no_value_loss(late, actor, critic, is_critic_through):
    inputs = rollout(late)
    if is_critic_through:
        probe(late, value_loss(critic(inputs)))
    new, advantages = log_probs(actor(inputs)), torch.tensor(RETURNS) - critic(inputs)[:, 0]
    leaks = probe(late, ((new - constant(new)).exp() * advantages).mean())
    assert leaks == {id(critic.weight): above()}
    assert len(latest(late).value) == is_critic_through


def test_leaks_are_not_looked_for_once_both_networks_are_through(late, actor, critic):
    inputs = rollout(late)
    probe(late, policy_loss(actor(inputs)) + value_loss(critic(inputs)))
    new = log_probs(actor(inputs))
    assert probe(late, ((new - constant(new)).exp() * critic(inputs)[:, 0]).mean()) == {}


def test_a_critic_that_is_through_is_not_probed_again(late, critic):
    inputs = rollout(late)
    for _ in range(2):
        probe(late, value_loss(critic(inputs)))
    assert len(latest(late).value) == 1


def test_a_loss_with_a_term_for_each_sample_is_not_probed(watcher, critic):
    assert probe(watcher, sum((critic(row) - torch.ones(1)).square() for row in rollout(watcher, 7))) == {}
    assert watcher.record.is_piecemeal
    assert latest(watcher).value == []


def test_a_loss_with_an_error_for_each_pass_of_a_loop_is_piecemeal(late, critic):
    probe(late, sum(value_loss(critic(rows)) for rows in rollout(late, 14).split(2)))
    assert late.record.is_piecemeal


def test_a_value_loss_has_its_rows_returns_and_line(late, critic):
    errors = critic(rollout(late))[:, 0] - torch.tensor(RETURNS)
    line = above()
    probe(late, errors.square().mean())
    [seen] = latest(late).value
    assert (seen.rows, seen.place, seen.sweep, seen.radius) == (late.record.moments, line, None, math.inf)
    assert seen.returns == pytest.approx(RETURNS)
    assert (late.record.signs, late.record.has_more_heads, late.record.is_piecemeal) == ({}, False, False)


def test_only_the_first_value_loss_of_all_is_swept(watcher, critic):
    for _ in range(2):
        for rows in rollout(watcher).split(2):
            probe(watcher, value_loss(critic(rows)))
    swept = [loss.sweep is not None for update in watcher.record.updates for loss in update.value]
    assert swept == [True, False, False, False]


def test_an_output_that_is_compared_with_nothing_is_a_further_head(late, critic):
    probe(late, critic(rollout(late)).sum())
    assert (late.record.has_more_heads, latest(late).value) == (True, [])


def test_another_layer_beside_the_critic_is_a_further_head(late, critic):
    inputs = rollout(late)
    probe(late, value_loss(critic(inputs)) + nn.Linear(3, 1)(inputs).sum())
    assert (late.record.has_more_heads, late.record.signs) == (True, {})


def test_another_column_beside_the_value_is_a_further_head(late):
    outputs = nn.Linear(3, 2)(rollout(late))
    probe(late, value_loss(outputs) + outputs[:, 0].sum())
    assert late.record.has_more_heads


def test_a_target_that_the_critic_has_a_gradient_in_is_a_fault(late, critic):
    inputs = rollout(late)
    errors = critic(inputs[:3]) - 0.9 * critic(inputs[1:])
    probe(late, errors.square().mean())
    assert late.record.signs == {target_not_detached: above(2)}


def test_a_column_of_values_less_a_row_of_returns_is_a_fault(late, critic):
    probe(late, (critic(rollout(late)) - torch.tensor(RETURNS)).square().mean())
    assert late.record.signs == {outer_product_broadcast: above()}


def test_values_are_what_the_critic_or_its_copy_said_since_the_last_update_and_in_each_loss(late, actor):
    critic = nn.Linear(3, 2)
    for _ in range(2):
        inputs = rollout(late)
        with torch.no_grad():
            said = deepcopy(critic)(inputs[2:])[:, 1].tolist()
        probe(late, policy_loss(actor(inputs)))
        first = critic(inputs[:2])
        probe(late, value_loss(first))
        second = critic(inputs[2:])
        probe(late, value_loss(second))
    late.updates.finish()
    moments = late.record.moments[4:]
    expected = [
        *zip(moments[2:], said),
        *2 * [*zip(moments[:2], first[:, 1].tolist())],  # as an output, and as a part of the loss
        *zip(moments[2:], second[:, 1].tolist()),
    ]
    assert latest(late).values == expected
    assert len(late.record.updates[-2].values) == len(expected)


def test_the_first_unknown_rows_that_fit_the_latest_steps_are_their_next_values(late, critic):
    inputs, steps = rollout(late), [Moment(each, 0, 0, following=Moment(each, 0, 1)) for each in range(2)]
    for step in steps:
        late.log.leave(step)
    with torch.no_grad():
        critic(torch.randn(3, 3))
        critic(torch.stack([inputs[0], torch.randn(3)]))
        values = critic(torch.randn(2, 3))[:, 0].tolist()
        critic(torch.randn(2, 3))
    probe(late, value_loss(critic(inputs)))
    late.updates.finish()
    assert latest(late).next_values == dict(zip(steps, values))


def train_actor(watcher, actor, width=1):
    """An update in which a second network runs, but is in no loss."""
    inputs = rollout(watcher)
    nn.Linear(3, width)(inputs)
    probe(watcher, policy_loss(actor(inputs)))


@pytest.mark.parametrize("is_first_empty", [False, True])
def test_a_critic_that_is_in_no_loss_is_a_fault_at_the_sum_of_the_first_loss(watcher, actor, is_first_empty):
    watcher.record.updates += [Update()] * is_first_empty
    logits = actor(rollout(watcher))
    probe(watcher, policy_loss(logits) + torch.ones(()))
    line = above()
    train_actor(watcher, actor)
    watcher.updates.finish()
    assert watcher.record.signs == {gradient_missing: line}


def test_one_update_does_not_show_that_a_critic_is_idle(watcher, actor):
    train_actor(watcher, actor)
    watcher.updates.finish()
    assert watcher.record.signs == {}


def test_a_layer_of_two_outputs_is_no_idle_critic(late, actor):
    train_actor(late, actor, width=2)
    late.updates.finish()
    assert late.record.signs == {}


def test_an_actor_of_one_output_is_no_idle_critic(late):
    new = -nn.Linear(3, 1)(rollout(late)).square()[:, 0]
    probe(late, surrogate(new - constant(new)))
    late.updates.finish()
    assert late.record.signs == {}


@pytest.mark.parametrize("loss", [value_loss, torch.sum])
def test_a_critic_that_was_in_any_loss_is_not_idle(late, actor, critic, loss):
    probe(late, loss(critic(rollout(late))))
    train_actor(late, actor)
    late.updates.finish()
    assert late.record.signs == {}


def test_a_critic_is_not_called_idle_without_an_actor(late, critic):
    critic(rollout(late))
    late.updates.finish()
    assert late.record.signs == {}


def test_a_critic_is_not_called_idle_beside_another_fault(late, actor):
    late.record.signs[ratio_of_logs] = "a.py:1"
    train_actor(late, actor)
    late.updates.finish()
    assert late.record.signs == {ratio_of_logs: "a.py:1"}


def test_returns_that_are_already_a_matrix_are_a_fault_and_no_value_loss(late, critic):
    probe(late, (critic(rollout(late)) - torch.ones(4, 4)).square().mean())
    assert (late.record.signs, latest(late).value) == ({outer_product_broadcast: above()}, [])


@pytest.mark.parametrize(
    ("factors", "is_wrong"), [((2, 1), True), ((2, 2), False), ((1, 1), False), ((3, 1), False)]
)
def test_a_critic_must_get_an_observation_in_one_form(late, critic, factors, is_wrong):
    inputs = rollout(late)
    raw, doubled = (torch.tensor(factor * inputs.numpy()) for factor in (1, 2))
    late.log.changed |= {key(row): moment for row, moment in zip(doubled, late.record.moments)}
    with torch.no_grad():
        critic(torch.tensor(factors[0] * raw.numpy()))
    probe(late, value_loss(critic(torch.tensor(factors[1] * raw.numpy()))))
    late.updates.finish()
    assert late.record.signs == ({observation_not_normalized: None} if is_wrong else {})


def test_rows_that_are_not_known_have_no_form(late, critic):
    late.record.observations_repeat = True
    inputs = rollout(late)
    probe(late, value_loss(critic(torch.tensor([*inputs[:2].tolist(), [9.0, 9.0, 9.0]]))))
    late.updates.finish()
    assert late.record.signs == {}


def test_some_observations_may_be_changed_and_others_not(late, critic):
    first, second = rollout(late, 2).tolist()
    changed = [2 * each for each in second]
    late.log.changed[key(changed)] = late.record.moments[1]
    probe(late, value_loss(critic(torch.tensor([first, changed]))))
    late.updates.finish()
    assert (len(dict(latest(late).values)), late.record.signs) == (2, {})
