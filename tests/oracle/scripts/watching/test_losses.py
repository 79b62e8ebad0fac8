import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from refppo.oracle.scripts.watching.losses import Head, Loss, Ratio, bisect, by_row, gradients, noise, numbers
from refppo.oracle.scripts.watching.tape import Node
from tests.oracle.scripts.watching.taped_losses import (
    Recorder,
    assert_near,
    doubles,
    line_of,
    named,
    ratios_of,
    taped,
    unrolled,
)

TABLE = [[1, 2, 3], [4, 5, 7]]
COLUMN = [[1], [2], [4]]
OLD = doubles([0.5, 0.25])
TARGETS = doubles([[3], [1], [9]])


def test_numbers_are_doubles_whatever_the_tensor_was():
    found = numbers(torch.tensor([1.5, 2], dtype=torch.bfloat16, requires_grad=True))
    assert (found.tolist(), found.dtype) == ([1.5, 2], np.float64)


def test_all_axes_but_the_last_become_rows():
    assert_near(by_row(torch.arange(24).view(2, 3, 4)), np.arange(24).reshape(6, 4))


def test_gradients_are_of_the_weighted_sum_and_zero_where_none_flows():
    used, unused = doubles([2, 3]).requires_grad_(), doubles([1, 1, 1]).requires_grad_()
    squares = used.square()
    plain, nothing = gradients(squares, [used, unused])
    assert_near(plain, [4, 6])
    assert_near(nothing, [0, 0, 0])
    assert not plain.requires_grad
    assert_near(*gradients(squares, [used], doubles([10, 100])), [40, 600])
    assert_near(*gradients(squares.detach(), [used]), [0, 0])
    assert gradients(squares, []) == []


def test_a_gradient_can_be_differentiated_again():
    inputs = doubles([2, 3]).requires_grad_()
    [slopes] = gradients(inputs**3, [inputs], again=True)
    assert_near(*gradients(slopes, [inputs]), [12, 18])


def test_noise_is_standard_normal_repeats_itself_and_leaves_the_global_generator_alone():
    state, like = torch.get_rng_state(), torch.zeros(40, 50, dtype=torch.float64)
    drawn = noise(like)
    assert (drawn.shape, drawn.dtype) == (like.shape, torch.float64)
    assert torch.equal(drawn, torch.empty_like(like).normal_(generator=torch.Generator()))
    assert torch.equal(state, torch.get_rng_state())


def test_the_calls_of_an_unrolled_layer_are_one_table():
    loss = unrolled(lambda first, second: first.square().sum() + 3 * second.sum(), [[[1, 2], [3, 4]]], [5, 6])
    head = Head(loss.calls)
    assert head.weight is loss.calls[0].weight
    assert not head.value.requires_grad
    assert_near(head.value, [[1, 2], [3, 4], [5, 6]])
    assert_near(head.gradient(*loss.at({})), [[2, 4], [6, 8], [3, 3]])
    assert_near(head.gradient(*loss.at({}), 10), [[20, 40], [60, 80], [30, 30]])
    first, second = map(head.changes(head.value + 10).get, loss.calls)
    assert_near(first, [[[11, 12], [13, 14]]])
    assert_near(second, [15, 16])


def test_a_loss_is_multiplied_by_its_sign():
    assert taped(torch.sum, TABLE).at({})[0] == 22
    assert taped(torch.sum, TABLE, sign=-2).at({})[0] == -44


def test_a_loss_goes_past_a_detach_only_on_request():
    loss = taped(lambda outputs: outputs * outputs.detach(), 2)
    changes = {loss.calls[0]: doubles(5)}
    assert (loss.at(changes)[0], loss.at(changes, past_detach=True)[0]) == (10, 25)


def test_a_copy_of_an_optimised_layer_is_left_out_and_other_layers_come_last():
    recorder, weights = Recorder(), [doubles([each]) for each in (1, 2, 1, 3)]
    outputs = [recorder.head([5], weight) for weight in weights]
    _, other, actor, critic = map(recorder.node, outputs)
    with recorder:
        total = torch.cat(outputs).sum()
    assert Loss(recorder.node(total), {id(actor.weight), id(critic.weight)}).calls == [actor, critic, other]


def test_a_nodes_heads_are_those_that_it_has_a_gradient_in():
    def formula(first, detached, second):
        return first[0, 1:].sum() + detached.detach().sum() + second.sum()

    loss = taped(formula, TABLE, TABLE, COLUMN)
    found = [(head.calls, used.tolist()) for head, used in loss.heads(loss.last).items()]
    assert found == [
        (loss.calls[:1], [[False, True, True], [False] * 3]),
        (loss.calls[2:], [[True]] * 3),
    ]


def test_outputs_count_even_if_their_gradients_cancel_in_a_sum():
    loss = unrolled(
        lambda first, second: torch.cat([first, -first, second[:, :1] * doubles([1, 1])]), [[1, 2]], [[3, 4]]
    )
    [(head, used)] = loss.heads(loss.last).items()
    assert (head.calls, used.tolist()) == (loss.calls, [[True, True], [True, False]])


def test_numbers_go_back_to_the_rows_that_they_came_from():
    loss = taped(lambda outputs: (outputs @ doubles([3, -4]))[[2, 0]], [[1, 2], [3, 4], [5, 6]])
    assert_near(loss.to_rows(loss.last, Head(loss.calls), doubles([10, 20])), [20, np.nan, 10])


@given(st.permutations(range(5)), st.floats(0.1, 10))
def test_any_shuffle_and_scale_of_the_rows_is_undone(order, scale):
    loss = taped(lambda outputs: scale * outputs.sum(dim=1)[order], np.ones((5, 2)))
    assert_near(loss.to_rows(loss.last, Head(loss.calls), doubles(order)), np.arange(5))


@pytest.mark.parametrize("name", ["sub", "rsub", "subtract", "add"])
def test_a_difference_under_an_exp_is_a_log_ratio(name):
    loss = taped(lambda new: getattr(torch, name)(new, OLD).exp().mean(), [1, 2])
    assert (loss.ratio.node, loss.ratio.is_log) == (named(loss, name), True)


@pytest.mark.parametrize("name", ["div", "divide", "true_divide"])
def test_a_quotient_of_two_tensors_is_a_ratio(name):
    loss = taped(lambda new: getattr(torch, name)(new, OLD).mean(), [1, 2])
    assert (loss.ratio.node, loss.ratio.is_log) == (named(loss, name), False)


def test_a_ratio_may_be_of_one_sample():
    loss = taped(lambda new: (new - doubles([2])).exp(), [1])
    assert loss.ratio.node is named(loss, "sub")


def test_a_ratio_may_be_written_as_its_excess_over_one():
    loss = taped(lambda new: (new - OLD).expm1(), [1, 2])
    assert (loss.ratio.node, loss.ratio.is_log) == (named(loss, "sub"), True)


def test_a_log_ratio_is_found_behind_calls_that_change_no_small_number():
    def formula(new):
        bounded = (new - OLD).clamp(-20, 20).clip(-10, 10)
        shaped = bounded.view(1, 2).reshape(2, 1).flatten().unsqueeze(0).squeeze()
        return shaped.float().double().to(torch.float32).exp()

    loss = taped(formula, [1, 2])
    assert loss.ratio.node is named(loss, "sub")


@pytest.mark.parametrize("name", ["sum", "neg"])
def test_a_log_ratio_may_be_summed_or_negated(name):
    loss = taped(lambda new: getattr(torch, name)(new - OLD).exp(), [1, 2])
    assert loss.ratio.node is named(loss, name)


NO_RATIOS = {
    "no exp": lambda new: new - OLD,
    "another function": lambda new: (new - OLD).tanh(),
    "an exp of a head": lambda new: new.exp(),
    "an exp of a product": lambda new: (new * OLD).exp(),
    "an exp of a sum of products": lambda new: (new * OLD).sum().exp(),
    "a shift by a number": lambda new: (new - 1).exp(),
    "a shift by one tensor for all": lambda new: (new - doubles([1])).exp(),
    "a masked mean": lambda new: (new * OLD).sum() / OLD.sum(),
    "a division by a number": lambda new: new / 2,
    "a division by one tensor for all": lambda new: new / doubles(2),
}


@pytest.mark.parametrize("name", NO_RATIOS)
def test_other_calls_are_no_ratio(name):
    loss = taped(NO_RATIOS[name], [1, 2])
    assert (loss.ratio, loss.actors) == (None, {})


def test_of_several_candidates_the_first_that_is_one_is_the_ratio():
    loss = taped(lambda new: new / OLD + ratios_of(new) + new.divide(new.detach()), [1, 2])
    assert loss.ratio.node is named(loss, "sub")


def test_of_several_candidates_that_are_not_one_the_last_is_the_ratio():
    loss = taped(lambda new: new / OLD + new / OLD + (new - OLD).exp(), [1, 2])
    assert loss.ratio.node is named(loss, "sub")


@pytest.mark.parametrize("clip", [lambda x: x.clamp(0.8, 1.2), lambda x: x.clip(max=1.2, min=0.8)])
def test_a_difference_that_is_clipped_around_one_is_a_log_ratio_if_it_is_zero(clip):
    loss = taped(lambda new: clip(new - OLD), [0.5, 0.25])
    assert (loss.ratio.node, loss.ratio.is_log) == (named(loss, "sub"), True)
    assert taped(lambda new: clip(new - OLD), [1, 2]).ratio is None


@pytest.mark.parametrize("bounds", [(0.0, 1.2), (1.0, 1.2), (0.8, 1.0), (0.8, None), (-1, 1)])
def test_other_bounds_show_no_ratio(bounds):
    assert taped(lambda new: (new - OLD).clamp(*bounds), [0.5, 0.25]).ratio is None


def test_two_numbers_around_one_show_no_ratio_outside_a_clamp():
    assert taped(lambda new: functional.softplus(new - OLD, 0.8, 1.2), [0.5, 0.25]).ratio is None


@pytest.mark.parametrize(("log", "is_one"), [(0.995e-4, True), (1e-4, False), (-0.5, False)])
def test_a_ratio_is_one_if_its_median_log_is_nearer_to_zero_than_a_ten_thousandth(log, is_one):
    assert Ratio(Node(doubles([0, log, 3])), True).is_one() is is_one


def test_a_ratio_and_its_log_are_told_apart():
    node = Node(doubles([1, 1]))
    plain, log = Ratio(node, False), Ratio(node, True)
    assert (plain.is_one(), log.is_one()) == (True, False)
    assert_near(plain.logs(doubles([2])), [math.log(2)])
    assert_near(log.logs(doubles([2])), [2])
    assert_near(plain.filled(3), [3, 3])
    assert_near(log.filled(3), [math.log(3)] * 2)
    assert plain.filled(3).requires_grad


def test_the_columns_beside_the_policy_are_those_that_count_but_not_in_the_ratio():
    def formula(shared, critic):
        return ratios_of(shared[:, 0]).sum() + shared[0, 2] + critic.sum()

    loss = taped(formula, TABLE, COLUMN)
    assert [head.calls for head in loss.actors] == [loss.calls[:1]]
    found = [(head.calls, column) for head, column in loss.beside_actors(loss.heads(loss.last))]
    assert found == [(loss.calls[:1], 2), (loss.calls[1:], 0)]


@pytest.mark.parametrize("name", ["sub", "mse_loss", "smooth_l1_loss", "huber_loss", "l1_loss"])
def test_a_call_that_compares_values_with_targets_is_the_error(name):
    compare = getattr(functional, name, torch.sub)
    loss = taped(lambda values: compare(TARGETS, values).mean(), COLUMN)
    error = loss.find_error()
    assert (error.call, error.operand) == (named(loss, name), loss.calls[0])
    assert (error.head.calls, error.column) == (loss.calls, 0)


def test_the_error_is_the_last_comparison_of_a_column_that_is_not_the_policys():
    def formula(shared):
        early = shared[:, 1] - OLD
        late = shared[:, 2].flip(0).subtract(OLD)
        return early + late + ratios_of(shared[:, 0])

    loss = taped(formula, TABLE)
    assert (loss.find_error().call, loss.find_error().column) == (named(loss, "subtract"), 2)


def test_values_may_be_compared_in_only_some_rows():
    loss = taped(lambda values: values[:2, 0] - OLD, COLUMN)
    assert loss.find_error().call is loss.last


NO_ERRORS = {
    "a product": lambda outputs: outputs[:, 0] * OLD,
    "a number for a target": lambda outputs: outputs[:, 0] - 1,
    "two columns": lambda outputs: outputs[:, :2] - OLD,
    "one value changed": lambda outputs: outputs[:, 0] * doubles([1, 0.5]) - OLD,
}


@pytest.mark.parametrize("name", NO_ERRORS)
def test_other_calls_are_no_error(name):
    assert taped(NO_ERRORS[name], TABLE).find_error() is None


@pytest.mark.parametrize(("shift", "is_error"), [(1e-4, True), (1.005e-4, False)])
def test_a_value_is_unchanged_to_within_a_ten_thousandth(shift, is_error):
    loss = taped(lambda values: (values[:, 0] + shift) - OLD, [[0], [0]])
    assert (loss.find_error() is not None) is is_error


def looped(term, passes, size):
    return unrolled(lambda *outputs: sum(term(each) for each in outputs), *[[0.5] * size] * passes)


@pytest.mark.parametrize(
    ("term", "size"),
    [(torch.exp, 1), (lambda value: value - 1, 1), (ratios_of, 2)],
    ids=["exp", "error", "ratio"],
)
def test_a_loss_is_piecemeal_from_seven_passes_of_a_loop(term, size):
    assert looped(term, 7, size).is_piecemeal() is True
    assert looped(term, 6, size).is_piecemeal() is False


def test_a_loop_of_whole_batches_or_of_other_calls_is_not_piecemeal():
    assert not looped(torch.exp, 7, 2).is_piecemeal()
    assert not looped(torch.tanh, 7, 1).is_piecemeal()


def test_a_loop_over_one_call_of_the_network_is_not_piecemeal():
    assert not taped(lambda outputs: sum(outputs[row].exp() for row in range(7)), range(7)).is_piecemeal()


def test_calls_are_counted_by_line_and_by_name():
    def formula(*outputs):
        looping = [each.exp() for each in outputs]
        return torch.stack([each.tanh() for each in looping]).sum().exp()

    loss = unrolled(formula, *[[0.5]] * 7)
    assert not loss.is_in_loop(loss.last)
    assert loss.is_piecemeal()


def test_the_last_place_is_that_of_the_last_call_that_is_wanted():
    def formula(outputs):
        first = outputs.exp()
        second = first.exp()
        return second.sum()

    loss = taped(formula, [1, 2])
    assert loss.last_place(lambda node: node.name == "exp") == line_of(formula, 2)
    assert loss.last_place(lambda node: node.name == "log") is None


@pytest.mark.parametrize("name", ["sub", "div", "mul"])
def test_a_column_that_meets_a_row_of_constants_is_paired(name):
    loss = taped(lambda values: getattr(torch, name)(values, TARGETS.flatten()).mean(), COLUMN)
    assert loss.paired(3) is named(loss, name)
    assert loss.paired(2) is None


NO_PAIRS = {
    "two columns": lambda values: values * TARGETS,
    "two with gradients": lambda values: values * values.flatten(),
    "a row of another size": lambda values: values * OLD,
    "a sum": lambda values: values + TARGETS.flatten(),
}


@pytest.mark.parametrize("name", NO_PAIRS)
def test_other_calls_are_not_paired(name):
    assert taped(NO_PAIRS[name], COLUMN).paired(3) is None


def patient(holds):
    """It raises when asked more often than a bisection needs."""
    turns = iter(range(40))
    return lambda point: (next(turns), holds(point))[1]


@pytest.mark.parametrize(
    ("near", "edge", "far"), [(1, 1.2, 2.5), (1, 0.8, 0.01), (-1, -300, -1000), (0, 0, 0)]
)
def test_bisection_finds_the_edge_to_a_millionth_in_either_direction(near, edge, far):
    found = bisect(patient(lambda point: abs(point - near) < abs(edge - near)), near, far)
    assert found == pytest.approx(edge, rel=1.1e-6)
    assert abs(found - near) >= abs(edge - near)


def test_bisection_stops_when_the_gap_is_a_millionth_of_the_far_end():
    assert bisect(patient(lambda point: False), 1000 - 0.995e-3, 1000) == 1000
    assert_near(bisect(patient(lambda point: False), 1000 - 1.005e-3, 1000), 1000 - 1.005e-3 / 2)


def test_numbers_in_an_unchanged_order_keep_their_digits_where_a_gradient_has_lost_its_own():
    large, small = doubles([[1], [2**45], [0]]), doubles([[1], [2 - 2**45], [0]])
    loss = taped(lambda new: new * large + new * small, [[1]] * 3)
    moved = loss.to_rows(loss.last, Head(loss.calls), doubles([[3], [0.3], [9]]))
    np.testing.assert_array_equal(moved, [3, 0.3, np.nan])


@pytest.mark.parametrize(("other", "expected"), [(17, [3, 16, 17]), (17.005, [3, 17.005, 16])])
def test_rows_have_changed_places_if_their_numbers_differ_by_more_than_a_sixteenth(other, expected):
    loss = taped(lambda new: new[[0, 2, 1]], [[1]] * 3)
    assert_near(loss.to_rows(loss.last, Head(loss.calls), doubles([[3], [16], [other]])), expected)
