import numpy as np
import pytest
import torch
from torch import nn

from refppo.core.networks import network, run, tanh
from refppo.core.seeding import seeded_globals
from tests.core.helpers import near


@pytest.mark.parametrize("rows", [3, 2500])
def test_running_a_network_gives_torchs_outputs_and_gradients(rows):
    with seeded_globals(0):
        layers, inputs = network([3, 4, 4], 2, gain=1).append(nn.ELU()), torch.randn(rows, 3)
    ours, theirs = run(layers, inputs), layers(inputs)
    assert ours.detach().numpy() == near(theirs.detach())
    gradients = [torch.autograd.grad(each.square().mean(), [*layers.parameters()]) for each in (ours, theirs)]
    for our_gradient, their_gradient in zip(*gradients):
        assert our_gradient.numpy() == near(their_gradient)
    with torch.no_grad():
        assert run(layers, inputs).numpy() == near(theirs)


@pytest.mark.parametrize(("size", "is_learning", "is_numpy"), [(9_999, 1, 0), (10_000, 1, 1), (999, 0, 1)])
def test_the_bits_are_numpys_unless_a_gradient_is_wanted_of_few_numbers(size, is_learning, is_numpy):
    """The two round differently, so this decides whether a seed repeats a stored result."""
    inputs = torch.linspace(-3, 3, size)
    expected = np.tanh(inputs.numpy()) if is_numpy else inputs.tanh()
    inputs.requires_grad_(bool(is_learning))
    assert tanh(inputs).tolist() == run(nn.Sequential(nn.Tanh()), inputs).tolist() == expected.tolist()


def test_the_second_derivative_is_that_of_tanh_too():
    inputs = torch.linspace(-2, 2, 10_000, requires_grad=True)
    [first] = torch.autograd.grad(tanh(inputs).sum(), inputs, create_graph=True)
    [second] = torch.autograd.grad(first.sum(), inputs)
    value = inputs.detach().tanh()
    assert second.numpy() == near(-2 * value * (1 - value.square()))


def test_a_network_starts_orthogonal_unless_it_is_told_otherwise():
    [layer] = network([3], 3, gain=2)
    assert (layer.weight @ layer.weight.T).tolist() == near((4 * torch.eye(3)).tolist(), 1e-5)
