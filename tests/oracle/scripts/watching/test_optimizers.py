import math
from contextlib import ExitStack

import pytest
import torch
from torch.nn import Parameter, utils
from torch.optim import SGD

from refppo.oracle.scripts.faults import gradients_discarded, weights_not_updated
from refppo.oracle.scripts.record import Record
from refppo.oracle.scripts.watching import optimizers
from refppo.oracle.scripts.watching.optimizers import Optimizers, Weight
from refppo.oracle.update.variants import advantage_not_detached, clip_after_step, gradients_not_zeroed
from tests.oracle.scripts.watching.by_hand import above

GAIN = 16384


@pytest.fixture
def watch():
    followed = Optimizers(Record(), lambda: False)
    with ExitStack() as patches:
        followed.take_over(patches)
        yield followed


@pytest.fixture
def actor():
    return Parameter(torch.tensor([1.0, 2.0]))


@pytest.fixture
def critic():
    return Parameter(torch.tensor([5.0, 6.0]))


def loss(*heads, body=(), leaks=None, is_again=False, slope=(3.0, 4.0)):
    """The arguments of a backward pass that gives each of these tensors that gradient."""
    total = sum(each @ torch.tensor(slope) for each in (*heads, *body))
    return lambda gain: (gain * total).backward(), heads, leaks or {}, is_again


def train(watch, optimizer, *heads, steps=1):
    for _ in range(steps):
        optimizer.zero_grad()
        watch.backward(*loss(*heads))
        optimizer.step()


def signs(watch, is_whole=True):
    watch.finish(is_whole)
    return watch.record.signs


def test_nothing_is_said_of_a_weight_that_was_only_followed(watch, actor):
    weight = watch.follow(actor)
    assert weight is watch.follow(actor)
    assert weight.tensor is actor
    assert {weight.is_held, weight.is_maximized, weight.is_copy} == {False}
    assert {weight.was_stepped, weight.is_spent, weight.is_fresh} == {False}
    assert (weight.first_place, weight.amplified, weight.passes, weight.pending) == (None, None, 0, {})


def test_a_gradient_of_zeros_counts_as_none(actor):
    assert Weight(actor).gradient is None
    actor.grad = torch.zeros(2)
    assert Weight(actor).gradient is None
    actor.grad[1] = 3
    assert Weight(actor).gradient is actor.grad


def test_each_group_of_an_optimiser_is_held_and_may_be_maximised(watch, actor, critic):
    optimizer = SGD([{"params": actor}, {"params": iter([critic]), "maximize": True}])
    assert len(optimizer.param_groups) == 2
    states = [(each.is_held, each.is_maximized) for each in map(watch.follow, (actor, critic))]
    assert states == [(True, False), (True, True)]


def test_torch_is_left_as_it_was(actor):
    watch, real = Optimizers(Record(), lambda: True), utils.clip_grad_norm_
    with ExitStack() as patches:
        watch.take_over(patches)
        optimizer = SGD([actor], lr=1)
        train(watch, optimizer, actor)
    train(watch, optimizer, actor)
    assert actor.tolist() == [-2, -2]
    assert utils.clip_grad_norm_ is real


def test_the_first_gradient_is_amplified_and_moves_nothing_and_the_next_is_plain(watch, actor):
    optimizer = SGD([actor], lr=1)
    train(watch, optimizer, actor)
    assert (actor.grad.tolist(), actor.tolist()) == ([3 * GAIN, 4 * GAIN], [1, 2])
    train(watch, optimizer, actor)
    assert (actor.grad.tolist(), actor.tolist()) == ([3, 4], [-2, -2])
    assert signs(watch) == {}


def test_one_head_that_has_had_no_step_amplifies_the_whole_pass(watch, actor, critic):
    optimizer = SGD([actor, critic])
    train(watch, optimizer, actor)
    train(watch, optimizer, actor, critic)
    assert actor.grad.tolist() == [3 * GAIN, 4 * GAIN]
    assert (actor.tolist(), critic.tolist()) == ([1, 2], [5, 6])


def test_a_head_that_no_optimiser_holds_is_not_amplified(watch, actor):
    watch.backward(*loss(actor))
    assert actor.grad.tolist() == [3, 4]


def test_a_body_that_is_first_reached_by_a_plain_pass_moves_at_once(watch, actor, critic):
    optimizer = SGD([actor, critic], lr=1)
    train(watch, optimizer, actor)
    optimizer.zero_grad()
    watch.backward(*loss(actor, body=[critic]))
    optimizer.step()
    assert critic.tolist() == [2, 2]


def test_a_frozen_step_keeps_the_weights_and_their_gradients(watch, actor, critic):
    watch.is_frozen = lambda: True
    train(watch, SGD([actor, critic]), actor, critic, steps=3)
    assert (actor.tolist(), critic.tolist()) == ([1, 2], [5, 6])
    assert actor.grad.tolist() == critic.grad.tolist() == [3, 4]
    assert signs(watch) == {}


def test_a_step_on_a_gradient_from_no_watched_pass_is_left_alone(watch, actor):
    watch.is_frozen, actor.grad = lambda: True, torch.ones(2)
    SGD([actor], lr=1).step()
    assert (actor.tolist(), watch.steps) == ([0, 1], 0)


@pytest.mark.parametrize("set_to_none", [True, False])
def test_a_step_straight_after_zero_grad_updates_nothing(watch, actor, set_to_none):
    optimizer = SGD([actor])
    watch.backward(*loss(actor))
    first = above()
    watch.backward(*loss(actor))
    optimizer.zero_grad(set_to_none)
    optimizer.step()
    assert signs(watch) == {weights_not_updated: first}


def test_a_gradient_that_is_added_to_after_its_step_is_a_fault_at_the_next_step(watch, actor):
    optimizer = SGD([actor])
    train(watch, optimizer, actor)
    watch.backward(*loss(actor))
    line = above()
    assert watch.record.signs == {}
    optimizer.step()
    assert signs(watch) == {gradients_not_zeroed: line}


def test_a_gradient_that_is_added_to_but_zeroed_before_its_next_step_is_no_fault(watch, actor):
    optimizer = SGD([actor])
    train(watch, optimizer, actor)
    watch.backward(*loss(actor))
    train(watch, optimizer, actor)
    assert signs(watch) == {}


def test_two_steps_of_one_optimiser_on_one_gradient_are_a_fault(watch, actor):
    optimizer = SGD([actor])
    train(watch, optimizer, actor)
    optimizer.step()
    assert signs(watch) == {gradients_not_zeroed: above()}


def test_two_optimisers_may_step_after_one_pass(watch, actor, critic):
    first, second = SGD([actor]), SGD([critic])
    watch.backward(*loss(actor, critic))
    first.step()
    second.step()
    assert signs(watch) == {}


def test_a_spent_gradient_may_stay_while_another_network_learns(watch, actor, critic):
    first, second = SGD([actor]), SGD([critic])
    train(watch, first, actor)
    train(watch, second, critic)
    assert (watch.follow(actor).passes, watch.follow(critic).passes) == (1, 1)
    assert signs(watch) == {}


def test_a_leak_is_a_fault_only_if_its_gradient_reaches_a_step(watch, actor, critic):
    first, second = SGD([actor]), SGD([critic])
    watch.backward(*loss(actor, critic, leaks={id(critic): "a.py:1"}))
    first.step()
    train(watch, second, critic)
    assert (watch.record.signs, watch.discarded) == ({}, [])
    second.zero_grad()
    watch.backward(*loss(critic, leaks={id(critic): "a.py:2"}))
    second.step()
    train(watch, second, critic)
    assert signs(watch) == {advantage_not_detached: "a.py:2"}


def test_passes_are_counted_for_the_weight_with_fewest_at_the_first_step_of_all(watch, actor, critic):
    other = Parameter(torch.ones(2))
    first, second = SGD([actor, critic]), SGD([other])
    for heads in [actor, critic], [actor, critic], [actor, critic], [actor, other]:
        watch.backward(*loss(*heads))
    first.step()
    second.step()
    assert watch.record.passes_per_step == 3


def test_backward_passes_of_one_forward_pass_count_as_one(watch, actor):
    optimizer = SGD([actor])
    for is_again in True, True, False, True:
        watch.backward(*loss(actor, is_again=is_again))
    optimizer.step()
    assert watch.record.passes_per_step == 2


def test_passes_that_were_zeroed_are_not_counted(watch, actor):
    optimizer = SGD([actor])
    watch.backward(*loss(actor))
    train(watch, optimizer, actor)
    assert watch.record.passes_per_step == 1


@pytest.mark.parametrize(("steps", "is_fault"), [(0, False), (1, True), (3, True), (4, False)])
def test_gradients_are_discarded_if_more_are_lost_than_half_the_steps(watch, actor, critic, steps, is_fault):
    optimizer = SGD([actor, critic])
    watch.backward(*loss(actor))
    optimizer.zero_grad()
    watch.backward(*loss(actor, critic))
    line = above()
    optimizer.zero_grad()
    watch.backward(*loss(actor, critic))
    for _ in range(steps):
        optimizer.step()
        optimizer.zero_grad()
        watch.backward(*loss(actor, critic))
    assert signs(watch).get(gradients_discarded) == (line if is_fault else None)


def test_a_pass_may_be_zeroed_if_its_forward_pass_gets_another(watch, actor):
    optimizer = SGD([actor])
    watch.backward(*loss(actor))
    optimizer.zero_grad()
    watch.backward(*loss(actor, is_again=True))
    optimizer.step()
    assert signs(watch) == {}


def test_gradients_that_are_added_up_are_not_discarded(watch, actor):
    optimizer = SGD([actor])
    watch.backward(*loss(actor))
    watch.backward(*loss(actor))
    optimizer.step()
    assert signs(watch) == {}


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_head_that_is_in_no_optimiser_is_a_fault_after_a_whole_update(watch, actor, critic, is_whole):
    optimizer = SGD([actor])
    watch.backward(*loss(actor, critic))
    line = above()
    optimizer.step()
    assert signs(watch, is_whole) == ({weights_not_updated: line} if is_whole else {})


def test_weights_are_not_judged_without_any_optimiser(watch, actor):
    watch.backward(*loss(actor))
    assert signs(watch) == {}


def test_a_copy_of_a_held_weight_needs_no_step_nor_does_a_weight_without_a_gradient(watch, actor, critic):
    train(watch, SGD([actor, critic]), actor, Parameter(actor.data.clone()))
    assert signs(watch) == {}


def test_a_held_weight_needs_a_step_even_if_it_equals_another(watch, actor):
    twin = Parameter(actor.data.clone())
    SGD([twin])
    train(watch, SGD([actor]), actor, twin)
    assert [*signs(watch)] == [weights_not_updated]


def test_an_optimiser_that_moves_nothing_is_a_fault_at_its_first_free_step(watch, actor, critic):
    idle = SGD([actor], lr=0)
    train(watch, idle, actor)
    idle.zero_grad()
    watch.backward(*loss(actor))
    idle.step()
    line = above()
    train(watch, idle, actor)
    train(watch, SGD([critic]), critic, steps=2)
    assert signs(watch) == {weights_not_updated: line}


def test_one_weight_that_moves_clears_its_optimiser(watch, actor, critic):
    train(watch, SGD([{"params": [actor], "lr": 0}, {"params": [critic]}]), actor, critic, steps=2)
    assert signs(watch) == {}


def test_a_clip_does_what_torch_would(watch, actor, critic):
    actor.grad, critic.grad = torch.tensor([3.0, 4.0]), torch.tensor([1.0, 2.0])
    assert utils.clip_grad_norm_(iter([actor, critic]), 5, 1) == 10
    assert actor.grad.tolist() == pytest.approx([1.5, 2])
    assert utils.clip_grad_norm_(actor, max_norm=1, norm_type=math.inf).item() == pytest.approx(2)
    assert actor.grad.tolist() == pytest.approx([0.75, 1])


def test_only_the_clip_that_comes_after_the_step_is_a_fault(watch, actor, critic):
    optimizer = SGD([actor, critic])
    watch.backward(*loss(actor))
    utils.clip_grad_norm_([actor, critic], 1)
    utils.clip_grad_norm_(actor, 1)
    optimizer.step()
    utils.clip_grad_norm_([actor, critic], math.inf)
    assert signs(watch) == {}
    utils.clip_grad_norm_([actor, critic], 1)
    assert signs(watch, is_whole=False) == {clip_after_step: above()}


def test_a_line_that_has_once_clipped_in_time_is_no_fault(watch, actor):
    optimizer = SGD([actor])
    watch.backward(*loss(actor))
    for _ in range(2):
        utils.clip_grad_norm_([actor], 1)
        optimizer.step()
        optimizer.zero_grad()
    assert signs(watch) == {}


def test_a_clip_of_a_network_that_the_pass_did_not_reach_is_a_fault_beside_any_other(watch, actor, critic):
    watch.record.signs[gradients_not_zeroed] = "a.py:1"
    watch.follow(critic)
    watch.backward(*loss(actor))
    utils.clip_grad_norm_([critic], 1)
    assert signs(watch) == {clip_after_step: above(), gradients_not_zeroed: "a.py:1"}


def test_the_first_step_notes_each_amplified_gradient_before_and_after_its_clip(watch, actor, critic):
    plain, zeroed = Parameter(torch.ones(2)), Parameter(torch.zeros(2))
    optimizer, _ = SGD([actor]), SGD([critic, zeroed])
    watch.backward(*loss(plain))
    watch.backward(*loss(actor, critic, zeroed))
    actor.grad /= GAIN
    critic.grad.clamp_(max=2)
    zeroed.grad = None
    optimizer.step()
    line = above()
    train(watch, optimizer, actor)
    [clipping] = watch.record.clippings
    assert clipping.before.tolist() == [5 * GAIN] * 2
    assert clipping.after.tolist() == pytest.approx([5, math.sqrt(8)])
    assert (clipping.turned.tolist(), clipping.stepped.tolist()) == ([False, True], [True, False])
    assert clipping.place == line


@pytest.mark.parametrize(("cosine", "is_turned"), [(0.99991, False), (0.99989, True)])
def test_a_gradient_has_turned_if_its_cosine_is_below_four_nines(watch, actor, cosine, is_turned):
    optimizer = SGD([actor])
    watch.backward(*loss(actor, slope=(1.0, 0.0)))
    actor.grad = 7 * torch.tensor([cosine, math.sqrt(1 - cosine**2)])
    optimizer.step()
    assert watch.record.clippings[0].turned.tolist() == [is_turned]


def test_a_gradient_whose_cosine_is_on_the_limit_has_not_turned(watch, actor, monkeypatch):
    monkeypatch.setattr(optimizers, "STRAIGHT", 1)
    train(watch, SGD([actor]), actor)
    assert watch.record.clippings[0].turned.tolist() == [False]
