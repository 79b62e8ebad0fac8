import pytest
import torch
from torch.nn import functional

from refppo.oracle.scripts.watching.tape import Node, history, name_of, replay
from tests.oracle.scripts.watching.taped_losses import Recorder, assert_near, doubles, line_of, named, taped


def replayed(formula, first, second, **options):
    """What a formula that was recorded on one output gives on another, and that other."""
    loss, changed = taped(formula, first), doubles(second).requires_grad_()
    return replay(loss.nodes, {loss.calls[0]: changed}, **options)[loss.last], changed


def test_a_bare_node_is_a_constant_that_came_from_nowhere():
    node = Node(doubles([1, 2]))
    assert not node.is_live
    assert (node.batch, node.source, node.place, node.operands) == (None, None, None, [])


def test_nodes_with_equal_fields_are_different_keys():
    value = doubles([1])
    first, second = Node(value, order=3), Node(value, order=3)
    assert first != second
    assert len({first, second, first}) == 2


@pytest.mark.parametrize("function", [torch.sub, torch.Tensor.sub_, torch.Tensor.__sub__])
def test_each_spelling_of_a_call_has_one_name(function):
    assert name_of(function) == "sub"


def test_only_underscores_are_taken_off_a_name():
    assert name_of(type("_XLA_call_X_", (), {})) == "XLA_call_X"


def test_operands_are_the_tensors_among_the_arguments_and_parents_are_their_nodes():
    first, second, constant = Node(doubles([1])), Node(doubles([2])), doubles([3])
    node = Node(doubles([4]), args=([first, constant], 5, (second,)), kwargs={"other": first, "dim": 0})
    assert [*map(id, node.operands)] == [*map(id, (first, constant, second, first))]
    assert node.parents == [first, second, first]


def test_a_call_on_a_head_is_noted_with_its_line():
    def formula(outputs):
        return torch.mul(doubles([5, 7]), other=outputs)

    loss = taped(formula, [2, 3])
    assert (loss.last.name, loss.last.parents, loss.last.place) == ("mul", loss.calls, line_of(formula, 1))
    assert loss.last.is_live
    assert_near(loss.last.value, [10, 21])


def test_work_on_constants_leaves_nothing_on_the_tape():
    with Recorder() as recorder:
        constant = torch.zeros(2).exp()
        constant.fill_(3)
        constant[0] = 5
        assert constant.sum().item() == 8
    assert not recorder.tape.nodes
    assert not recorder.tape.floats


def test_a_tensor_that_is_handed_back_keeps_its_node_and_the_results_after_it_are_noted():
    recorder = Recorder()
    outputs = recorder.head([1, 2])
    head = recorder.node(outputs)
    _, _, doubled = recorder.tape.run(lambda each: [None, each, 2 * each], (outputs,), {})
    assert recorder.node(outputs) is head
    assert_near(
        replay(history(recorder.node(doubled)), {head: doubles([3, 4])})[recorder.node(doubled)], [6, 8]
    )
    assert len(recorder.tape.nodes) == 2


def test_the_last_sixteen_floats_that_left_the_graph_are_kept():
    recorder = Recorder()
    outputs, constant = recorder.head(range(20)), doubles(99)
    recorder.tape.add(Node(constant, batch=1))
    with recorder:
        taken = [outputs[index].item() for index in range(20)]
        assert (constant.item(), outputs.numel()) == (99, 20)
    assert taken == [*range(20)]
    assert [*recorder.tape.floats] == [*range(4, 20)]


def test_a_float_is_kept_if_any_argument_is_live_even_a_named_one():
    recorder = Recorder()
    outputs, constant = recorder.head(3), doubles(5)
    recorder.tape.add(Node(constant, batch=1))
    recorder.tape.run(lambda first, second: (first * second).item(), (constant,), {"second": outputs})
    assert [*recorder.tape.floats] == [15]


def test_forgotten_tensors_become_constants():
    recorder = Recorder()
    old, new = recorder.head([1]), recorder.head([2])
    recorder.tape.forget(recorder.node(new).order)
    with recorder:
        total = old + new
    assert recorder.node(total).parents == [recorder.node(new)]


def test_a_result_comes_from_the_latest_batch_of_floats_that_went_into_it():
    recorder = Recorder()
    early, late, unknown, actions = doubles([1]), doubles([2]), doubles([3]), torch.tensor([4])
    for tensor, batch in [(early, 1), (late, 2), (unknown, None), (actions, 3)]:
        recorder.tape.add(Node(tensor, batch))
    with recorder:
        joined = torch.cat([early, late, unknown, actions])
    assert recorder.node(joined).batch == 2
    assert not recorder.node(joined).is_live


def test_a_tensor_without_a_gradient_is_no_parent():
    recorder = Recorder()
    outputs, hidden = recorder.head([1], batch=1), doubles([2])
    recorder.tape.add(Node(hidden, batch=2))
    with recorder:
        total = outputs * hidden
    assert (recorder.node(total).parents, recorder.node(total).batch) == ([recorder.node(outputs)], 2)


RESCALINGS = {
    "shift and scale": lambda rows: ((rows - 1) / 2 + 3) * 4,
    "bounds": lambda rows: rows.clamp(-5, 5).clip(-4, 4),
    "types": lambda rows: rows.to(torch.float16).float(),
    "layer norm": lambda rows: functional.layer_norm(rows, [3]),
    "batch norm": lambda rows: functional.batch_norm(rows, doubles([0, 0, 0]), doubles([1, 1, 1])),
}


@pytest.mark.parametrize("name", RESCALINGS)
def test_a_rescaled_observation_is_traced_to_the_raw_one(name):
    rows = doubles([[1, 2, 3], [4, 5, 7]])
    with Recorder() as recorder:
        rescaled = RESCALINGS[name](rows)
    assert recorder.tape.source(rescaled) is rows


def test_anything_else_is_its_own_source():
    recorder, rows, hidden = Recorder(), doubles([1, 2]), doubles([3, 4])
    recorder.tape.add(Node(hidden, batch=1))
    with recorder:
        results = [rows, rows.exp(), hidden * 2, torch.mul(2, rows), torch.clamp(input=rows, min=0)]
    assert all(recorder.tape.source(each) is each for each in results)


def test_a_history_has_each_ancestor_once_in_the_order_that_they_ran():
    def formula(outputs):
        shared = outputs.exp()
        outputs.cos()
        return shared.sin().tanh() * shared.sqrt()

    loss = taped(formula, [1, 2])
    head, *calls = history(loss.last)
    assert head.weight is not None
    assert [each.name for each in calls] == ["exp", "sin", "tanh", "sqrt", "mul"]


def test_a_replay_begins_a_new_graph_at_the_heads():
    loss = taped(lambda outputs: outputs.square().sum(), [2, 3])
    values, [head] = replay(loss.nodes, {}), loss.calls
    values[loss.last].backward()
    assert_near(values[head].grad, [4, 6])
    assert head.value.grad is None


def test_a_call_that_is_written_out_gives_its_first_result_with_a_gradient():
    head = Node(doubles([2, 3]), weight=doubles([1]))
    call = Node(doubles(2), function=torch.unbind, args=(head,))
    values = replay([head, call], {})
    assert values[call] == 2
    assert_near(*torch.autograd.grad(values[call], values[head]), [1, 0])


def test_a_replay_follows_lists_named_arguments_and_the_second_of_two_results():
    def formula(outputs):
        first, second = outputs.unbind(dim=0)
        return torch.sub(torch.stack([first, second]), other=second, alpha=2)

    assert_near(replayed(formula, [1, 2], [5, 7])[0], [5 - 14, 7 - 14])


def test_a_reflected_operator_overwrites_nothing():
    assert_near(replayed(lambda outputs: (10 - outputs) * outputs, [1, 2], [3, 4])[0], [21, 24])


def test_a_replay_has_what_was_overwritten_and_leaves_it_as_it_is():
    def formula(outputs):
        tripled = outputs * 3
        early = tripled + 1
        late = tripled.sub_(outputs, alpha=2)
        return torch.stack([early, late, tripled])

    loss = taped(formula, [1, 2])
    values = replay(loss.nodes, {loss.calls[0]: doubles([5, 7])})
    assert_near(loss.last.value, [[4, 7], [1, 2], [1, 2]])
    assert_near(named(loss, "mul").value, [3, 6])
    assert_near(values[loss.last], [[16, 22], [5, 7], [5, 7]])
    assert_near(values[named(loss, "mul")], [15, 21])


def test_an_overwritten_tensor_is_a_parent_of_what_it_became():
    assert_near(replayed(lambda outputs: (outputs * 3).add_(1), [1, 2], [5, 7])[0], [16, 22])


def test_a_buffer_that_is_filled_from_a_head_is_replayed():
    def formula(outputs):
        buffer = doubles([10, 20, 30])
        buffer[1] = outputs[0]
        return buffer

    assert_near(replayed(formula, [1, 2], [5, 7])[0], [10, 5, 30])


def test_a_rescaled_constant_that_a_head_is_added_to_is_replayed():
    def formula(outputs):
        return (doubles([1, 2]) * 10).add_(other=outputs)

    assert_near(replayed(formula, [1, 2], [5, 7])[0], [15, 27])


def test_overwriting_a_rescaled_observation_keeps_its_source():
    rows = doubles([1, 2])
    with Recorder() as recorder:
        rescaled = (rows - 1).abs_()
    assert recorder.tape.source(rescaled) is rows


def without_gradient(outputs):
    with torch.no_grad():
        return outputs * doubles([1, 1])


def beside_a_detached_one(outputs):
    held = outputs.detach()
    with torch.no_grad():
        return torch.maximum(outputs, held)


@pytest.mark.parametrize("detach", [torch.detach, without_gradient, beside_a_detached_one])
def test_what_was_detached_stays_unless_the_replay_goes_past_it(detach):
    def formula(outputs):
        return outputs * detach(outputs)

    assert_near(replayed(formula, [1, 2], [5, 7])[0], [5, 14])
    product, changed = replayed(formula, [1, 2], [5, 7], past_detach=True)
    assert_near(product, [25, 49])
    assert_near(*torch.autograd.grad(product.sum(), changed), [5, 7])


def test_overwriting_a_tensor_without_a_gradient_does_not_cut_it_off_from_its_head():
    def formula(outputs):
        tripled = outputs * 3
        with torch.no_grad():
            tripled.clamp_(max=20)
        return tripled

    bounded, changed = replayed(formula, [1, 2], [5, 7])
    assert_near(bounded, [15, 20])
    assert_near(*torch.autograd.grad(bounded.sum(), changed), [3, 3])


def test_a_comparison_is_made_anew_though_it_has_no_gradient():
    assert_near(replayed(lambda outputs: outputs * (outputs > 3), [1, 4], [5, 2])[0], [5, 0])


def test_what_follows_a_detached_tensor_follows_a_change_to_it():
    loss = taped(lambda outputs: outputs.detach() * 3, [1, 2])
    assert_near(replay(loss.nodes, {named(loss, "detach"): doubles([5, 7])})[loss.last], [15, 21])
