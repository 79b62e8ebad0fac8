import math
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from refppo import Curiosity
from refppo.core.actions import action_head
from refppo.core.observations import read_together
from tests.core.helpers import near, scripted, small_trainer
from tests.environments import Scripted
from tests.helpers import refuses

PARTS = spaces.MultiDiscrete([2, 3])


@pytest.mark.parametrize(
    ("space", "row", "action"),
    [
        (spaces.Discrete(3, start=-5), [2], -3),
        (
            spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 10], [20, 30]]),
            [1, 2, 3, 4],
            [[1, 12], [23, 34]],
        ),
        (spaces.MultiBinary([2, 1]), [1, 0], [[1], [0]]),
        (spaces.Box(-9, 9, (2, 1)), [0.5, 2], [[0.5], [2]]),
        (spaces.Box(-9, 9, ()), [0.5], 0.5),
    ],
)
def test_a_row_becomes_an_action_of_the_space_and_back(space, row, action):
    head = action_head(space)
    [made] = head.for_environments(np.array([row]))
    assert np.asarray(made).tolist() == action
    assert made in space
    assert head.to_rows([made, made]).tolist() == [row, row]


def test_a_discrete_action_is_a_plain_int_and_others_have_their_spaces_dtype():
    assert type(action_head(spaces.Discrete(2)).to_actions(np.array([[1]]))[0]) is int
    assert action_head(spaces.MultiBinary(1)).to_actions(np.array([[1]]))[0].dtype == np.int8


def test_rows_have_the_dtypes_that_the_distributions_take():
    assert action_head(spaces.MultiBinary(1)).to_rows([np.int8([1])]).dtype == np.int64
    assert action_head(spaces.Box(0, 1)).to_rows([[0.5]]).dtype == np.float32


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (spaces.Discrete(2), 0, 2),
        (spaces.Discrete(2), 1, -1),
        (spaces.Discrete(2), 1, 0.5),
        (PARTS, [1, 2], [2, 2]),
        (spaces.Box(0, 1, (2,)), [0, 0], [1]),
    ],
)
def test_an_action_that_does_not_fit_is_refused(space, good, bad):
    with refuses(f"here: the action {bad} does not fit {space}; correct the action or the action_space"):
        read_together(
            "action", space, action_head(space).to_rows, [good, bad, good], ["before", "here", "after"]
        )


def test_an_unsupported_action_space_is_refused():
    remedy = "wrap the environment to take Discrete, MultiDiscrete, MultiBinary or Box"
    with refuses(f"actions from Tuple(Discrete(2)) are not supported; {remedy}"):
        action_head(spaces.Tuple([spaces.Discrete(2)]))


@pytest.mark.parametrize(
    ("space", "count"), [(PARTS, 6), (spaces.MultiBinary(3), 8), (spaces.Discrete(5), 5)]
)
def test_equal_logits_spread_evenly_over_the_actions_that_exist(space, count):
    head = action_head(space)
    distribution = head(torch.zeros(1, head.outputs), torch.tensor(head.legal([], "here")[None]))
    assert distribution.entropy().item() == near(math.log(count))


@pytest.mark.parametrize("mask", [[0, 1, 1, 0, 1], np.bool_([0, 1, 1, 0, 1]), ([0, 1], np.int8([1, 0, 1]))])
def test_a_mask_is_flat_or_a_tuple_of_parts(mask):
    assert action_head(PARTS).legal([mask], "here").tolist() == [[0, 1, 0], [1, 0, 1]]


@pytest.mark.parametrize("mask", [[1, 1, 1, 1], [1, 1, 1, 1, 2], ()])
def test_a_mask_of_the_wrong_form_is_refused(mask):
    remedy = "give 5 flags of 0 or 1, one for each choice of each part of the action"
    with refuses(f"here: the action_mask is {mask}; {remedy}"):
        action_head(PARTS).legal([mask], "here")


def test_a_mask_must_leave_a_choice_in_every_part():
    with refuses("here: the action_mask leaves no legal action; allow one, or end the episode"):
        action_head(PARTS).legal([[0, 0, 1, 1, 1]], "here")


def test_a_mask_on_box_actions_is_refused_and_not_ignored():
    head = action_head(spaces.Box(0, 1))
    assert (head.legal([], "here").size, head.legal([], "here").dtype) == (0, bool)
    with refuses("here: Box actions cannot obey an action_mask; remove it from the environment"):
        head.legal([[1], [1, 0]], "here")


@pytest.mark.parametrize(
    ("low", "high", "center", "radius"),
    [
        (2, 8, 5, 3),
        (0, 0.5, 0.25, 0.25),
        (0, 1e6, 5e5, 5e5),
        (-9.95e37, 0, -4.975e37, 4.975e37),
        (0, 1.005e38, 0, 1),  # as good as no bound
        (-math.inf, math.inf, 0, 1),
        (4, math.inf, 4, 1),
        (-math.inf, -4, -4, 1),
        (4, 4, 4, 1),
    ],
)
def test_the_networks_unit_is_half_the_range_where_there_is_one(low, high, center, radius):
    distribution = action_head(spaces.Box(low, high))(torch.tensor([[0.0], [1.0]]), torch.empty(0))
    assert distribution.means.flatten().tolist() == pytest.approx([center, center + radius])
    assert distribution.log_stds[0].exp().item() == pytest.approx(radius, rel=1e-5)


def test_a_larger_log_std_widens_the_distribution():
    head = action_head(spaces.Box(-2, 2))
    head.log_std.data += math.log(3)
    assert head(torch.zeros(1, 1), torch.empty(0)).log_stds.exp().item() == near(6)


def test_the_environment_gets_box_actions_clipped_and_for_whole_numbers_rounded():
    sample = np.array([[-7, 1.75, 7]])
    assert action_head(spaces.Box(-2, 3, (3,))).for_environments(sample)[0].tolist() == [-2, 1.75, 3]
    assert action_head(spaces.Box(-2, 3, (3,), int)).for_environments(sample)[0].tolist() == [-2, 2, 3]


@pytest.mark.parametrize("space", [PARTS, spaces.Box(-2, 2, (2,))])
def test_an_environment_that_changes_its_action_does_not_change_ours(space):
    rows = np.ones((1, 2), space.dtype)
    action_head(space).for_environments(rows)[0][:] = 0
    assert rows.tolist() == [[1, 1]]


@pytest.mark.parametrize("space", [spaces.MultiDiscrete([2, 2], start=[5, -3]), spaces.MultiBinary(2)])
def test_an_action_is_allowed_only_if_the_mask_has_each_of_its_parts(space):
    head, mask = action_head(space), [0, 1, 1, 0]
    actions = head.to_actions(np.array([[1, 0], [1, 1], [0, 0]]))
    assert [head.allows(action, [mask], "here") for action in actions] == [True, False, False]


def test_an_action_is_legal_only_if_every_mask_allows_it():
    head = action_head(spaces.Discrete(3))
    assert head.legal([[1, 1, 0], [0, 1, 1]], "here").tolist() == [[0, 1, 0]]
    assert head.legal([], "here").all()


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiBinary([2, 2]), np.int8([[0, 1], [2, 0]])),
        (spaces.MultiDiscrete([[2], [3]]), ((np.int8([0, 1]),), (np.int8([1, 0, 1]),))),
    ],
)
def test_a_mask_in_gymnasiums_form_allows_just_what_gymnasium_samples(space, mask):
    space.seed(0)
    samples = np.array([space.sample(mask).ravel() for _ in range(30)])
    legal = action_head(space).legal([mask], "here")
    assert [set(np.flatnonzero(part)) for part in legal] == [set(part) for part in samples.T]


@pytest.mark.parametrize("mask", [[True, False], [0, 3], [0, 1, 2]])
def test_a_mask_of_bits_that_could_mean_something_else_is_refused(mask):
    remedy = "one for each choice of each part of the action (or for each bit 0, 1, or 2 for either)"
    with refuses(f"here: the action_mask is {mask}; give 4 flags of 0 or 1, {remedy}"):
        action_head(spaces.MultiBinary(2)).legal([mask], "here")


def test_only_bits_take_one_number_for_each_part():
    assert not action_head(PARTS).fits([1, 0])
    assert action_head(spaces.MultiBinary(2)).fits([1, 0])
    assert not action_head(spaces.Box(0, 1, (2,))).fits([1, 0])


def test_a_mask_that_forbids_nothing_does_no_harm_to_box_actions():
    assert action_head(spaces.Box(0, 1)).legal([[1, 1]], "here").size == 0


@pytest.mark.parametrize(
    ("space", "radius"),
    [
        (spaces.Box(-np.inf, np.inf, dtype=np.int32), 1),
        (spaces.Box(-(2**63), 0, dtype=np.int64), 1),
        (spaces.Box(0, 2_140_000_000, dtype=np.int32), 1.07e9),
        (spaces.Box(0, 255, dtype=np.uint8), 127.5),
        (spaces.Box(-1e38, 0, dtype=float), 1),
    ],
)
def test_about_the_largest_number_of_a_wide_dtype_is_no_bound(space, radius):
    assert action_head(space).radius.item() == pytest.approx(radius)


@pytest.mark.parametrize(
    ("middles", "dtype"), [([-2000, 0], np.float32), ([-2001, 0], np.float64), ([1e12, 1e12], np.float64)]
)
def test_a_box_over_a_thousand_units_from_zero_has_its_actions_in_float64(middles, dtype):
    space = spaces.Box(np.array(middles) - 2.0, np.array(middles) + 2.0, dtype=float)
    trainer, environment = scripted(action_space=space, initial_std=0.1, signals=[Curiosity()])
    report = trainer.update(episodes := trainer.collect())
    assert episodes[0].actions[0].dtype == dtype
    assert len({action[0] for action in environment.actions}) == 4
    assert report.approximate_kl == near(0)


@pytest.mark.parametrize("top", [2.0**-60, 2.0**20, 2.0**60])
def test_what_is_learnt_does_not_depend_on_the_range(top):
    def learnt(top):
        trainer, _ = scripted(action_space=spaces.Box(0, top), epochs=3)
        trainer.step()
        return trainer.policy.actor[-1].bias.item()

    assert learnt(top) == pytest.approx(learnt(1), rel=1e-3)


@pytest.mark.parametrize("bound", [1e20, 9.99e37])
def test_a_trainer_refuses_a_bound_that_may_stand_for_none(bound):
    space = spaces.Box(np.array([-bound, 0]), np.ones(2), dtype=float)
    with refuses(
        f"the actions from {' '.join(repr(space).split())} have a bound so large that it may stand for none; "
        "write inf if it does, and otherwise use gymnasium.wrappers.RescaleAction"
    ):
        small_trainer(partial(Scripted, action_space=space))


@pytest.mark.parametrize(("bound", "radius"), [(9.99e19, 4.995e19), (1e38, 1)])
def test_a_trainer_takes_a_bound_on_either_side_of_those(bound, radius):
    trainer, _ = scripted(action_space=spaces.Box(0, bound, dtype=float))
    assert trainer.policy.head.radius.item() == pytest.approx(radius)


def test_every_whole_number_of_a_box_far_from_zero_can_be_taken():
    head = action_head(spaces.Box(10**12, 10**12 + 2, dtype=np.int64))
    means = head(torch.tensor([[-1.0], [0.0], [1.0]]), torch.empty(0)).means.numpy()
    assert [action.item() - 10**12 for action in head.for_environments(means)] == [0, 1, 2]
