import math
from functools import partial

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from refppo import NotFiniteError
from refppo.core.optimizer import backward, clip_gradients, step
from tests.core.helpers import near, small_trainer, weights
from tests.helpers import refuses


def with_gradients(*gradients):
    parameters = [nn.Parameter(torch.zeros(1, 1)) for _ in gradients]
    for parameter, gradient in zip(parameters, gradients):
        parameter.grad = None if gradient is None else torch.tensor([[gradient]])
    return parameters


@pytest.mark.parametrize(("limit", "expected"), [(1, [0.6, -0.8]), (5, [3, -4]), (9, [3, -4])])
def test_gradients_are_shortened_together_and_never_lengthened(limit, expected):
    first, unused, second = with_gradients(3.0, None, -4.0)
    clip_gradients([first, unused, second], limit, "it")
    assert [first.grad.item(), second.grad.item()] == near(expected)


def test_a_gradient_that_is_not_finite_is_named():
    with refuses("it is NaN or infinite", NotFiniteError):
        clip_gradients(with_gradients(1.0, math.nan), 1, "it")


def test_no_gradient_outlives_its_step():
    used, unused = with_gradients(1.0, 2.0)
    backward(3 * used.sum(), [used, unused])
    assert (used.grad.item(), unused.grad) == (3, None)


def test_a_sparse_gradient_becomes_dense():
    table = nn.Embedding(3, 1, sparse=True)
    backward(table(torch.tensor([2, 2, 0])).sum(), [table.weight])
    assert table.weight.grad.tolist() == [[1], [0], [2]]


LAYOUTS = {
    "dense": lambda numbers: numbers,
    "sliced": lambda numbers: numbers[:, :1],
    "every other": lambda numbers: numbers[..., ::2],
    "transposed": lambda numbers: numbers.transpose(0, 1),
    "channels last": lambda numbers: numbers.to(memory_format=torch.channels_last),
    "float64": torch.Tensor.double,
    "complex": torch.Tensor.cfloat,
}


@pytest.mark.parametrize(
    "kind", [torch.optim.Adam, torch.optim.AdamW, partial(torch.optim.Adam, amsgrad=True)]
)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_steps_are_torchs_own_for_any_weights_even_one_that_is_first_used_late(layout, kind):
    def after_steps(take_step):
        early, late = (
            nn.Parameter(layout(torch.arange(24.0).reshape(2, 3, 2, 2))),
            nn.Parameter(torch.ones(2)),
        )
        optimizer = kind([early, late], lr=0.5, betas=(0.6, 0.8), eps=0.1, weight_decay=0.1)
        for number in range(5):
            optimizer.zero_grad()
            (early.sin().real.sum() + (late.square().sum() if number > 1 else 0)).backward()
            take_step(optimizer)
        return [*early.real.ravel().tolist(), *late.tolist()]

    assert after_steps(step) == near(after_steps(lambda optimizer: optimizer.step()), 1e-4)


def test_a_weight_that_is_a_slice_learns_as_a_dense_one_and_leaves_its_neighbours_alone():
    def trained(layout):
        layer, whole = nn.Linear(2, 3, bias=False), torch.arange(15.0).reshape(3, 5) / 15
        layer.weight = nn.Parameter(layout(whole[:, :2]))
        trainer = small_trainer(encoder=lambda space: layer, epochs=4)
        trainer.step()
        return [*weights(trainer.policy).tolist(), *whole[:, 2:].ravel().tolist()]

    assert trained(lambda weight: weight) == near(trained(torch.Tensor.contiguous))


def test_an_adam_step_takes_no_more_operations_for_a_deeper_network():
    def operations(hidden_sizes):
        names = []

        class Counter(TorchFunctionMode):
            def __torch_function__(self, function, types, arguments=(), keywords=None):
                names.append(function.__name__)
                return function(*arguments, **keywords or {})

        trainer = small_trainer(hidden_sizes=hidden_sizes, encoder=nn.Linear(2, 2).requires_grad_(False))
        trainer.step()
        with Counter():
            step(trainer.optimizer)
        return sum(name.endswith("_") and not name.endswith("__") for name in names)  # those that write

    assert 0 < operations((2,)) == operations((2, 2, 2))
