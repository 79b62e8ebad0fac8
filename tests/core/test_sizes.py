import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from refppo import Config, InputError, Signal
from refppo.core.sizes import check_fits
from tests.core.helpers import chunk, small_trainer
from tests.environments import Scripted, Showing
from tests.helpers import refuses

IMAGE_AND_VECTOR = spaces.Tuple([spaces.Box(0, 9, (10,), np.uint8), spaces.Box(0, 1, (2,))])  # 18 bytes
THREE = spaces.Discrete(3)


@pytest.fixture
def container(monkeypatch):
    """Sets the cap on memory that Linux shows inside a container."""

    def set_cap(cap):
        files = {Path("/sys/fs/cgroup/memory.max"): f"{cap}\n".encode()}
        monkeypatch.setattr(Path, "read_bytes", lambda path: files[path])

    return set_cap


@pytest.mark.parametrize(
    ("settings", "has_encoder", "rollout", "weights", "minibatch"),
    [
        ({}, False, 10 * (2 * 18 + 4 * 3 + 200), 2 * (12 * 5 + 5 * 7) + 7 * 3, 10 * 12),
        ({"minibatch_size": 1}, True, 10 * (2 * 18 + 4 * 3 + 200), 2 * 5 * 7 + 7 * 3, 12),
        (
            {"memory_size": 1, "sequence_length": 99},
            True,
            10 * (2 * 18 + 4 * 5 + 200),
            4 + 2 * 40 + 7 * 3,
            99 * 12,
        ),
        ({"minibatch_size": 4}, True, 10 * (2 * 18 + 4 * 3 + 200), 2 * 5 * 7 + 7 * 3, 4 * 12),
        (
            {"memory_size": 6},
            False,
            10 * (2 * 18 + 4 * 15 + 200),
            24 * 18 + 2 * (6 * 5 + 5 * 7) + 7 * 3,
            10 * 12,
        ),
    ],
)
def test_training_needs_its_rollout_its_weights_and_a_minibatch(
    container, settings, has_encoder, rollout, weights, minibatch
):
    config = Config(num_envs=2, rollout_steps=5, hidden_sizes=(5, 7), **settings)
    needed = rollout + 16 * weights + 4 * minibatch
    container(needed)
    check_fits(config, IMAGE_AND_VECTOR, THREE, has_encoder)
    container(needed - 1)
    with pytest.raises(InputError, match="not available"):
        check_fits(config, IMAGE_AND_VECTOR, THREE, has_encoder)


@pytest.mark.parametrize(
    ("inputs", "settings", "megabytes", "remedy"),
    [
        (1, {"rollout_steps": 10**12}, 228_000_000, "num_envs or rollout_steps"),
        (1, {"rollout_steps": 10**18}, 228 * 10**12, "num_envs or rollout_steps"),
        (10**14, {"rollout_steps": 1}, (32 + 4) * 10**8, "hidden_sizes or memory_size"),
        (10**14, {"rollout_steps": 100}, (32 + 400) * 10**8, "minibatch_size or sequence_length"),
    ],
)
def test_what_no_machine_holds_is_refused_with_its_size_and_its_largest_part(
    container, inputs, settings, megabytes, remedy
):
    container("max")  # no cap
    with refuses(
        f"training on Discrete({inputs}) and Discrete(3) needs over {megabytes:,} MB of memory, "
        f"which is not available; lower {remedy}, or shrink the spaces"
    ):
        check_fits(Config(num_envs=1, hidden_sizes=(1,), **settings), spaces.Discrete(inputs), THREE, False)


def test_a_trainer_refuses_before_it_makes_its_other_environments():
    made = []
    with pytest.raises(InputError, match="lower num_envs or rollout_steps"):
        small_trainer(lambda: made.append(1) or Scripted(), num_envs=9, rollout_steps=10**15)
    assert made == [1]


def test_an_encoder_may_make_a_wide_observation_fit(container):
    container(10**6)
    environment = partial(Showing, spaces.Discrete(20_000), 0)
    small_trainer(environment, encoder=nn.AdaptiveAvgPool1d(1))
    with pytest.raises(InputError, match="lower hidden_sizes"):
        small_trainer(environment)


@pytest.mark.parametrize("space", [spaces.Space(), spaces.Sequence(THREE)])
def test_actions_of_no_size_are_refused_for_what_they_are(container, space):
    container(8 * (2 * 8 + 200) + 16 * 2 * 2 * 3 + 4 * 8 * 2)
    with pytest.raises(InputError, match=r"^actions from .* are not supported"):
        small_trainer(
            partial(type("Odd", (Scripted,), {"__init__": lambda self: None, "action_space": space}))
        )


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_memory_that_runs_out_later_gets_one_line_too(allocate):
    class Greedy(Signal):
        def rewards(self, steps):
            allocate(10**17)

    trainer = small_trainer(Scripted, signals=[Greedy()])
    starved = small_trainer(Scripted)
    starved.collector.players[0].environment.step = lambda action: allocate(10**17)
    calls = [trainer.step, partial(trainer.update, chunk([1])), starved.collect]
    for call in [*calls, partial(small_trainer, lambda: allocate(10**17))]:
        with refuses("memory ran out; use smaller spaces, networks, rollouts or minibatches"):
            call()


def test_other_errors_of_torch_pass_as_they_are():
    with pytest.raises(RuntimeError, match="negative dimension"):
        small_trainer(lambda: torch.empty(-1))


def test_the_system_is_asked_for_as_many_bytes_as_are_needed():
    tracemalloc.start()
    try:
        check_fits(Config(num_envs=1, rollout_steps=10**6), spaces.Discrete(1), THREE, has_encoder=False)
        _, asked = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert asked == pytest.approx(10**6 * (2 * 8 + 4 * 3 + 200), rel=0.1)
