from contextlib import nullcontext
from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.distributions import Bernoulli, Distribution, Normal
from torch.optim import SGD

from refppo.oracle.formulas.losses import gradient_missing
from refppo.oracle.scripts.faults import weights_not_updated
from refppo.oracle.scripts.record import Moment, Update
from refppo.oracle.scripts.watching.losses import noise
from refppo.oracle.scripts.watching.watcher import Enough
from refppo.oracle.update.variants import advantage_not_detached
from tests.oracle.scripts.watching.by_hand import (
    ADVANTAGES,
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


def forms(watcher):
    return [each.tolist() for each in watcher.log.batch.forms]


def test_torch_is_left_as_it_was():
    with watching() as watcher:
        pass
    Normal(0.5 * torch.ones(2), 1)
    assert (len(watcher.distributions), watcher.record.factors) == (0, {})


def test_what_is_sent_to_a_gpu_stays_on_the_cpu(watcher):
    tensor = torch.ones(2, device="cuda")
    assert tensor.cuda() is tensor.to("cuda") is tensor
    assert tensor.device.type == "cpu"


def test_the_first_line_to_multiply_by_each_float_is_noted(watcher):
    tensor = torch.ones(2)
    assert (tensor * 0.75).tolist() == [0.75, 0.75]
    line = above()
    assert (torch.mul(0.75 * tensor * 4, other=tensor) + 0.25).tolist() == [3.25, 3.25]
    assert watcher.record.factors == {0.75: line}


def test_the_latest_256_distributions_are_kept_with_the_newest_first(watcher):
    made = [Distribution(validate_args=False) for _ in range(257)]
    assert [*map(id, watcher.distributions)] == [*map(id, made[:0:-1])]


def test_a_distribution_is_validated_only_while_learning(watcher):
    with pytest.raises(ValueError, match="scale"):
        Normal(0.0, -1.0)
    assert Normal(torch.zeros(2), -1.0, validate_args=False).batch_shape == (2,)
    with torch.no_grad():
        assert Normal(0.0, -1.0)._validate_args is False


def test_a_script_that_runs_no_layer_is_stopped_after_20000_steps(watcher):
    for _ in range(20_000):
        watcher.before_step()
    with pytest.raises(Enough):
        watcher.before_step()
    nn.Linear(3, 2)(torch.ones(3))
    watcher.before_step()


def test_a_script_is_stopped_at_the_step_after_enough_updates_and_cannot_catch_that(watcher):
    watcher.record.updates += [Update()] * 200
    with pytest.raises(Enough) as raised:
        watcher.before_step()
    assert not isinstance(raised.value, Exception)


def test_a_layer_gives_its_usual_output_which_is_taped_with_its_weight_and_line(watcher):
    weight, inputs = nn.Parameter(torch.eye(2, 3)), torch.tensor([[1.0, 2.0, 3.0]])
    outputs = nn.functional.linear(inputs, weight, bias=torch.ones(2))
    line = above()
    [head] = watcher.tape.nodes[id(outputs)].parents
    assert outputs.tolist() == [[2, 3]]
    assert head.weight is weight
    assert (head.batch, head.place) == (watcher.log.batch, line)
    assert not watcher.record.is_recurrent


def test_an_output_without_a_gradient_is_no_head(watcher):
    with torch.no_grad():
        outputs = nn.Linear(3, 2)(torch.ones(4, 3))
    assert not watcher.tape.nodes[id(outputs)].is_live


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
def test_a_narrow_output_is_kept_as_it_was_and_without_its_graph(watcher, mode):
    layer = nn.Linear(3, 31)
    with mode():
        outputs = layer(torch.ones(4, 3))
        before = outputs.tolist()
        outputs += 1
        nn.Linear(31, 32)(outputs)
    [(weight, batch, kept)] = watcher.updates.outputs
    assert weight is layer.weight
    assert (batch.number, kept.tolist(), kept.requires_grad) == (1, before, False)


@pytest.mark.parametrize(("length", "is_flat"), [(0.0999, True), (0.1, False)])
def test_a_layer_that_starts_near_zero_gets_noise_of_unit_length_once(watcher, length, is_flat):
    layer, start = nn.Linear(9, 2), length * torch.eye(2, 9)
    layer.weight.data = start.clone()
    layer(torch.ones(9))
    assert torch.allclose(layer.weight, start + is_flat * noise(start) / 3)
    layer.weight.data.zero_()
    layer(torch.ones(9))
    assert not layer.weight.any()


def test_neither_a_convolution_nor_a_computed_weight_gets_noise(watcher):
    kernel, computed = nn.Parameter(torch.zeros(2, 3, 1)), 0 * nn.Parameter(torch.ones(2, 3))
    nn.functional.conv1d(torch.ones(4, 3, 5), kernel)
    nn.functional.linear(torch.ones(4, 3), computed)
    assert not kernel.any()
    assert not computed.any()


@pytest.mark.parametrize(
    ("kind", "options"),
    [(kind, {}) for kind in (nn.LSTM, nn.GRU, nn.RNN, nn.LSTMCell, nn.GRUCell, nn.RNNCell)]
    + [(kind, {"nonlinearity": "relu"}) for kind in (nn.RNN, nn.RNNCell)],
)
def test_a_memory_is_noted_and_hands_its_batch_to_the_next_layer(watcher, kind, options):
    inputs = torch.randn(4, 3)
    hidden = kind(3, 5, **options)(inputs)
    nn.Linear(5, 2)(hidden[0] if isinstance(hidden, tuple) else hidden)
    assert watcher.record.is_recurrent
    assert (watcher.log.batch.number, forms(watcher)) == (1, [inputs.tolist()])


@pytest.mark.parametrize(("kind", "axes"), [(nn.Conv1d, 1), (nn.Conv2d, 2), (nn.Conv3d, 3)])
def test_each_picture_is_one_row(watcher, kind, axes):
    pictures = torch.randn(4, 3, *[2] * axes)
    nn.Linear(5, 2)(kind(3, 5, 2)(pictures).flatten(1))
    assert (watcher.log.batch.number, forms(watcher)) == (1, [pictures.flatten(1).tolist()])


def test_the_input_of_an_embedding_is_the_batch(watcher):
    nn.Linear(5, 2)(nn.Embedding(7, 5)(torch.tensor([[1, 6, 2], [3, 0, 4]])))
    assert forms(watcher) == [[[1, 6, 2], [3, 0, 4]]]


def test_a_batch_is_a_copy_with_a_row_for_each_vector(watcher):
    inputs = torch.randn(2, 4, 3, requires_grad=True)
    rows = inputs.flatten(0, 1).tolist()
    nn.Linear(3, 5)(inputs)
    inputs.data.zero_()
    assert forms(watcher) == [rows]


def test_a_rescaled_batch_has_its_earlier_form_too_if_that_is_as_large(watcher):
    layer, inputs = nn.Linear(3, 2), torch.randn(4, 3)
    doubled, spread = inputs * 2, torch.ones(3) * inputs
    layer(spread)
    assert forms(watcher) == [inputs.tolist()]
    layer(doubled)
    assert forms(watcher) == [inputs.tolist(), doubled.tolist()]


@pytest.mark.parametrize("mapped", [torch.vmap, lambda run: torch.vmap(torch.vmap(run))], ids=["one", "two"])
def test_rows_and_outputs_are_seen_inside_vmap(watcher, mapped):
    layer, inputs = nn.Linear(3, 5), torch.randn(2, 4, 3)
    outputs = mapped(lambda row: layer(row * 2))(inputs)
    assert forms(watcher) == [each.flatten(0, 1).tolist() for each in (inputs, inputs * 2)]
    assert watcher.updates.outputs[0][2].tolist() == outputs.tolist()


@pytest.mark.parametrize("scale", [lambda inputs: inputs, lambda inputs: inputs * 2], ids=["raw", "rescaled"])
def test_the_first_layer_after_a_step_forgets_all_that_is_older_than_its_input(watcher, scale):
    layer, inputs = nn.Linear(3, 2), torch.randn(4, 3)
    earlier = layer(inputs)
    watcher.log.steps += 1
    scaled = scale(inputs)
    later = layer(scaled)
    assert forms(watcher)[0] == inputs.tolist()
    layer(inputs)
    assert [id(each) in watcher.tape.nodes for each in (earlier, later)] == [False, True]


@pytest.mark.parametrize("is_taped", [False, True])
def test_a_loss_from_no_head_gets_its_plain_gradient_and_is_no_update(watcher, is_taped):
    weight = nn.Parameter(torch.ones(2))
    total = weight * 3 if is_taped else weight.square()
    total.backward(torch.tensor([1.0, 2.0]), retain_graph=True)
    total.backward(torch.tensor([1.0, 2.0]))
    assert weight.grad.tolist() == ([6, 12] if is_taped else [4, 8])
    assert watcher.record.updates == []


def test_autograds_backward_of_one_loss_is_probed_and_may_keep_its_graph(watcher):
    skip_sweeps(watcher)
    total = policy_loss(nn.Linear(3, 2)(rollout(watcher)))
    torch.autograd.backward(total, retain_graph=True)
    torch.autograd.backward([total])
    assert watcher.record.updates[-1].policy[0].advantages == pytest.approx([a / 4 for a in ADVANTAGES])


def test_autograds_backward_of_two_losses_or_with_a_gradient_is_only_run(watcher):
    layer, inputs = nn.Linear(3, 2), rollout(watcher)
    torch.autograd.backward([layer(inputs).sum(), layer(inputs).sum()])
    torch.autograd.backward(layer(inputs).sum(), torch.tensor(3.0))
    assert (layer.bias.grad.tolist(), watcher.record.updates) == ([20, 20], [])


@pytest.mark.parametrize(("maximize", "factor"), [(False, 2), (True, -2)])
def test_advantages_follow_the_given_gradient_and_the_optimisers_direction(watcher, maximize, factor):
    skip_sweeps(watcher)
    actor, critic, inputs = nn.Linear(3, 2), nn.Linear(3, 1), rollout(watcher)
    SGD(actor.parameters(), maximize=maximize)
    total = policy_loss(actor(inputs)) + critic(inputs).sum()
    with torch.no_grad():
        total.backward(torch.tensor(2.0))
    [seen] = watcher.record.updates[-1].policy
    assert seen.advantages == pytest.approx([factor * each / 4 for each in ADVANTAGES])
    assert critic.bias.grad.tolist() == [4 * 2 * 2**14]


def test_a_copy_of_the_policy_that_no_optimiser_holds_is_no_actor(watcher):
    skip_sweeps(watcher)
    actor, inputs = nn.Linear(3, 2), rollout(watcher)
    SGD(actor.parameters())
    old = log_probs(deepcopy(actor)(inputs))
    surrogate(log_probs(actor(inputs)) - old).backward()
    assert [*watcher.updates.actors] == [id(actor.weight)]


def test_the_entropy_is_that_of_the_scripts_own_distribution(watcher):
    coins = Bernoulli(logits=nn.Linear(3, 2)(rollout(watcher)))
    new = coins.log_prob(torch.ones(4, 2)).sum(dim=1)
    (surrogate(new - constant(new)) - 0.25 * coins.entropy().sum(dim=1).mean()).backward()
    assert watcher.record.updates[0].policy[0].entropy_coef == pytest.approx(0.25, rel=1e-3)


def test_a_term_that_went_through_item_is_found(watcher):
    skip_sweeps(watcher)
    logits = nn.Linear(3, 2)(rollout(watcher))
    (policy_loss(logits) - 0.01 * logits.mean().item()).backward()
    assert watcher.record.signs == {gradient_missing: above()}


def test_a_leak_is_followed_to_its_step(watcher):
    skip_sweeps(watcher)
    actor, critic, inputs = nn.Linear(3, 2), nn.Linear(3, 1), rollout(watcher)
    new = log_probs(actor(inputs))
    ((new - constant(new)).exp() * critic(inputs)[:, 0]).mean().backward()
    line = above()
    SGD(critic.parameters()).step()
    assert watcher.record.signs == {advantage_not_detached: line}


def test_passes_are_counted_by_their_forward_passes(watcher):
    layer, inputs = nn.Linear(3, 2), rollout(watcher)
    optimizer = SGD(layer.parameters())
    for _ in range(2):
        total = layer(inputs).sum()
        total.backward(retain_graph=True)
        total.backward()
    optimizer.step()
    assert watcher.record.passes_per_step == 2


def test_a_forward_pass_is_kept_for_three_backward_passes(watcher):
    total, kept = nn.Linear(3, 2)(rollout(watcher)).square().sum(), []
    for _ in range(3):
        total.backward(retain_graph=True)
        kept.append(id(total) in watcher.tape.nodes)
    assert kept == [True, True, False]


def test_the_weights_move_only_once_each_sample_has_been_visited(watcher):
    skip_sweeps(watcher)
    actor, inputs, moved = nn.Linear(3, 2), rollout(watcher, 6), []
    optimizer, start = SGD(actor.parameters()), actor.weight.tolist()
    for minibatch in inputs.split(2):
        optimizer.zero_grad()
        policy_loss(actor(minibatch)).backward()
        optimizer.step()
        moved.append(actor.weight.tolist() != start)
    assert moved == [False, False, True]


def test_a_loss_that_is_built_in_a_loop_ends_the_run_before_its_gradient(watcher):
    actor = nn.Linear(3, 2)
    total = sum(actor(row)[0].exp() for row in rollout(watcher, 7))
    with pytest.raises(Enough):
        total.backward()
    assert watcher.record.is_piecemeal
    assert actor.weight.grad is None


@pytest.mark.parametrize(("updates", "steps", "ends"), [(4, 4, False), (4, 0, True), (199, 4, True)])
def test_a_seen_update_ends_the_run_if_it_is_the_last_or_no_step_was_seen(watcher, updates, steps, ends):
    watcher.record.updates += [Update()] * updates
    actor, critic, inputs = nn.Linear(3, 2), nn.Linear(3, 1), rollout(watcher)
    watcher.log.steps = steps
    for _ in range(4):
        policy_loss(actor(inputs)).backward()
    with pytest.raises(Enough) if ends else nullcontext():
        value_loss(critic(inputs)).backward()


@pytest.mark.parametrize("updates", [1, 2])
def test_a_body_that_is_in_no_optimiser_is_a_fault_once_a_second_update_begins(watcher, updates):
    body, head = nn.Linear(3, 5), nn.Linear(5, 2)
    optimizer = SGD(head.parameters())
    for _ in range(updates):
        optimizer.zero_grad()
        head(body(rollout(watcher))).sum().backward()
        optimizer.step()
    watcher.finish()
    assert [*watcher.record.signs] == [weights_not_updated] * (updates - 1)


def test_a_standard_deviation_that_is_in_no_optimiser_is_a_fault(watcher):
    actor, log_std = nn.Linear(3, 2), nn.Parameter(torch.zeros(2))
    optimizer = SGD(actor.parameters())
    new = -((actor(rollout(watcher)) / log_std.exp()).square() / 2 + log_std).sum(dim=1)
    surrogate(new - constant(new)).backward()
    line = above()
    optimizer.step()
    watcher.record.updates.append(Update())
    watcher.finish()
    assert watcher.record.signs == {weights_not_updated: line}


def test_the_last_step_of_a_run_is_matched_before_its_value_is_noted(watcher):
    skip_sweeps(watcher)
    critic, moment = nn.Linear(3, 1), Moment(0, 0, 0)
    values = critic(torch.ones(1, 3))
    watcher.log.leave(moment)
    value_loss(values).backward()
    watcher.finish()
    assert set(watcher.record.updates[-1].values) == {(moment, values.item())}


def test_autograds_grad_of_a_loss_in_the_weights_is_probed_and_leaves_their_gradients_alone(watcher):
    skip_sweeps(watcher)
    actor, critic, inputs = nn.Linear(3, 2), nn.Linear(3, 1), rollout(watcher)
    critic.bias.grad = torch.tensor([7.0])
    total = policy_loss(actor(inputs)) + critic(inputs).sum()
    torch.autograd.grad(total, [actor.bias], retain_graph=True)
    torch.autograd.grad(total, [actor.bias], retain_graph=True)
    [gradient] = torch.autograd.grad(total, [critic.bias])
    assert watcher.record.updates[-1].policy[0].advantages == pytest.approx([a / 4 for a in ADVANTAGES])
    assert (gradient.tolist(), critic.bias.grad.tolist(), actor.bias.grad, actor.weight.grad) == (
        [4],
        [7],
        None,
        None,
    )


def test_any_other_call_of_autograds_grad_is_only_run(watcher):
    layer, inputs = nn.Linear(3, 2), rollout(watcher).requires_grad_()
    torch.autograd.grad(layer(inputs).sum(), [layer.bias, inputs])
    torch.autograd.grad(layer(inputs).sum(), layer.bias, create_graph=True)
    torch.autograd.grad(layer(inputs).sum(), layer.bias, torch.tensor(3.0))
    [gradient] = torch.autograd.grad([layer(inputs).sum(), layer(inputs).sum()], layer.bias)
    assert (gradient.tolist(), watcher.record.updates) == ([8, 8], [])
