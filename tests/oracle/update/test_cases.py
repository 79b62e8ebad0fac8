from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn.functional import linear

from refppo.oracle.update import make_cases
from tests.oracle.helpers import refuses
from tests.oracle.update.strangers import CASES, Stranger

policies = pytest.mark.parametrize("policy", CASES)
ARRAYS = ["observations", "actions", "mask", "old_outputs", "old_log_probs", "old_values", "advantages"]


def seen(policy, name, quirks=""):
    stranger = Stranger(quirks)
    stranger(CASES[policy][name])
    return torch.cat(stranger.seen, dim=1).numpy()


@policies
@pytest.mark.parametrize("quirks", ["", "advantages-not-standardized"])
def test_the_batch_has_both_signs_of_advantage_below_inside_and_above_the_clip(policy, quirks):
    ratios, advantages, _, _ = seen(policy, "plain", quirks)
    branches = set(zip(np.digitize(ratios, [0.75, 1.25]), np.sign(advantages), strict=True))
    assert branches == set(product(range(3), (-1, 1)))
    assert ((ratios > 3) & (advantages < 0)).any()  # the dual clip


@policies
def test_the_batch_has_values_inside_the_clip_and_on_each_side_where_either_error_is_the_larger(policy):
    _, _, moves, errors = seen(policy, "plain")
    clipped_errors = errors - (moves - moves.clip(-0.25, 0.25))
    branches = set(zip(np.digitize(moves, [-0.25, 0.25]), abs(clipped_errors) > abs(errors), strict=True))
    assert branches == {(0, False), (0, True), (1, False), (2, False), (2, True)}
    assert set(np.digitize(errors**2, [0.25, 1, 10])) == {0, 1, 2, 3}
    assert (seen(policy, "large")[3] ** 2).max() > 1000


@policies
@pytest.mark.parametrize("quirks", ["", "advantages-not-standardized value-clip-maximum", "value-clip-only"])
def test_no_step_comes_near_a_boundary_on_which_frameworks_disagree(policy, quirks):
    for name in ("plain", "epochs", "adam"):
        ratios, _, moves, _ = seen(policy, name, quirks)
        assert abs(abs(np.array([ratios - 1, moves])) - 0.25).min() > 1e-4


@policies
@pytest.mark.parametrize("quirks", ["", "advantages-not-standardized", "minibatch-scope"])
def test_no_clip_hides_a_sample_of_the_small_cases(policy, quirks):
    stranger = Stranger(quirks)
    for stranger.seed, name in product(range(4), ("minibatches", "remainder", "one_sample")):
        stranger(CASES[policy][name])
    ratios, _, moves, _ = torch.cat(stranger.seen, dim=1).numpy()
    assert abs(np.array([ratios - 1, moves])).max() < 0.24


@policies
@pytest.mark.parametrize("name", ["plain", "remainder", "gentle", "steep"])
def test_the_old_arrays_are_what_the_old_weights_give(policy, name):
    case = CASES[policy][name]
    old = {name: torch.tensor(array) for name, array in case.old_weights.items()}
    distribution = Stranger().distribution(old, torch.tensor(case.observations), torch.tensor(case.mask))
    for ours, theirs in [
        (case.old_log_probs, distribution.log_prob(torch.tensor(case.actions))),
        (case.old_outputs, linear(torch.tensor(case.observations), old["actor_weight"], old["actor_bias"])),
        (case.old_values, torch.tensor(case.observations) @ old["critic_weight"][0] + old["critic_bias"]),
    ]:
        np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-5)
    assert (case.returns == case.advantages + case.old_values).all()


@policies
def test_arrays_have_the_shapes_and_types_that_the_manual_gives(policy):
    case, gaussian = CASES[policy]["plain"], policy == "gaussian"
    shapes = {"actor_weight": (3, 4), "actor_bias": (3,), "critic_weight": (1, 4), "critic_bias": (1,)}
    for weights in (case.weights, case.old_weights):
        assert {name: weights[name].shape for name in weights} == shapes | (
            {"log_std": (3,)} if gaussian else {}
        )
        assert {array.dtype.name for array in weights.values()} == {"float32"}
    assert [(getattr(case, name).shape, getattr(case, name).dtype.kind) for name in ARRAYS[:3]] == [
        ((16, 4), "f"),
        ((16, 3), "f") if gaussian else ((16,), "i"),
        ((16, 3), "b"),
    ]
    assert {getattr(case, name).dtype.name for name in [ARRAYS[0], *ARRAYS[3:]]} == {"float32"}
    assert case.discrete is not gaussian


def test_only_the_masked_policy_has_illegal_actions_and_it_takes_none():
    case = CASES["masked"]["plain"]
    assert case.mask.sum(axis=1).tolist() == [2] * 16
    assert case.mask[range(16), case.actions].all()
    assert CASES["categorical"]["plain"].mask.all()


def test_each_case_has_its_settings():
    names = "optimizer batch_size minibatch_size epochs learning_rate entropy_coef max_grad_norm"
    cases = CASES["categorical"]
    assert {name: [getattr(case, each) for each in names.split()] for name, case in cases.items()} == {
        "plain": ["SGD", 16, 16, 1, 0.1, 0, 1e6],
        "large": ["SGD", 16, 16, 1, 0.1, 0, 1e6],
        "entropy": ["SGD", 16, 16, 1, 0.1, 0.3, 1e6],
        "clipping": ["SGD", 16, 16, 1, 0.1, 0, 0.125],
        "epochs": ["SGD", 16, 16, 3, 0.1, 0, 1e6],
        "adam_step": ["Adam", 16, 16, 1, 0.1, 0, 1e6],
        "adam": ["Adam", 16, 16, 3, 0.1, 0, 1e6],
        "minibatches": ["SGD", 4, 2, 1, 0.005, 0, 1e6],
        "adam_minibatches": ["Adam", 4, 2, 1, 0.005, 0.3, 1e6],
        "remainder": ["SGD", 3, 2, 1, 0.005, 0, 1e6],
        "one_sample": ["SGD", 1, 1, 1, 0.005, 0, 1e6],
        "coverage": ["SGD", 16, 4, 1, 1e-7, 0, 1e6],
        "shuffling": ["SGD", 16, 4, 1, 0.02, 0, 1e6],
        "reshuffling": ["SGD", 4, 2, 10, 0.02, 0, 1e6],
        "balanced": ["SGD", 16, 16, 1, 16, 0, 1e6],
        "gentle": ["SGD", 16, 16, 1, 16, 0, 1e6],
        "near": ["SGD", 16, 16, 1, 0.1, 0, 1e6],
        "steep": ["SGD", 16, 16, 1, 0.1, 0, 1e6],
    }
    assert {(case.clip_range, case.value_coef) for case in cases.values()} == {(0.25, 0.7)}


def test_each_cases_data_are_those_of_the_first_scaled():
    cases = CASES["categorical"]
    factors = {"large": 16, "balanced": 1 / 4, "gentle": 1 / 4}
    factors |= dict.fromkeys(["coverage", "shuffling", "reshuffling"], 1 / 64)
    second_halves = {"balanced": -1, "gentle": -7 / 8}
    for name, case in cases.items():
        expected = factors.get(name, 1) * cases["plain"].advantages[: case.batch_size]
        if name in second_halves:
            expected[8:] = second_halves[name] * expected[:8]
        assert np.array_equal(case.advantages, expected), name
    assert np.array_equal(cases["steep"].observations, 1024 * cases["plain"].observations)
    for name, times in {"minibatches": 32, "near": 3}.items():
        far, near = (
            cases[each].weights["actor_bias"] - cases[each].old_weights["actor_bias"]
            for each in ("plain", name)
        )
        assert far / near == pytest.approx(times, rel=1e-3)


@policies
@pytest.mark.parametrize("quirks", ["", "fresh-baseline advantages-not-standardized"])
def test_the_clip_holds_other_samples_at_each_of_the_commonest_ranges(policy, quirks):
    ratios, advantages, _, _ = np.hstack([seen(policy, name, quirks) for name in ("plain", "near")])
    held = [((ratios - 1) * np.sign(advantages) > clip_range).sum() for clip_range in (0.1, 0.2, 0.3)]
    assert held[0] > held[1] > held[2]


def gradient_norm(policy, name, quirks):
    case = replace(CASES[policy][name], max_grad_norm=np.inf)
    return torch.cat([each.ravel() for each in Stranger(quirks)(case)["gradients"].values()]).norm()


@policies
@pytest.mark.parametrize("quirks", ["", "advantages-not-standardized smooth-l1", "fresh-baseline mean-kept"])
def test_the_cases_for_literals_have_no_gradient_one_below_any_limit_and_one_above(policy, quirks):
    assert gradient_norm(policy, "balanced", quirks) < 1e-6
    assert gradient_norm(policy, "gentle", quirks) < 0.25
    assert gradient_norm(policy, "steep", quirks) > 100


@pytest.mark.parametrize(
    ("policy", "seed", "drift"), [("categorical", 1254, 0.5), ("masked", 578, 0.5), ("gaussian", 1863, 0.25)]
)
def test_the_cases_never_change_so_reports_can_be_compared_between_versions(policy, seed, drift):
    # NumPy's legacy generator, seeded with a list, is Python's Mersenne Twister.
    stream, case = iter(np.random.RandomState([seed]).uniform(-1, 1, 200)), CASES[policy]["plain"]

    def expect(array, scale):
        drawn = np.fromiter(stream, float, array.size).reshape(array.shape)
        np.testing.assert_allclose(array / np.array(scale), drawn, atol=1e-5)

    for array in case.old_weights.values():
        expect(array, 0.5)
    for name, array in case.weights.items():
        expect(array - case.old_weights[name], drift)
    expect(case.observations, [2, 2, 2, 1e-6])
    if case.discrete:
        assert (case.actions == np.fromiter(stream, float, 48).reshape(16, 3).argmax(axis=1)).all()
    else:
        expect(case.actions - case.old_outputs, 1.5)
    expect(case.advantages, 4)


def test_the_environment_has_the_spaces_of_the_model_and_can_be_reset():
    environment = CASES["masked"]["plain"].environment
    observation, info = environment.reset(seed=1, options=None)
    assert environment.observation_space == spaces.Box(-np.inf, np.inf, (4,))
    assert observation in environment.observation_space
    assert info == {}
    assert environment.action_space == spaces.Discrete(3)
    assert CASES["gaussian"]["plain"].environment.action_space == spaces.Box(-1, 1, (3,))


@policies
def test_the_steep_case_has_the_outputs_of_the_plain_one(policy):
    np.testing.assert_allclose(seen(policy, "steep"), seen(policy, "plain"), atol=1e-5)


def test_an_adapter_that_trains_the_weights_in_place_leaves_the_old_ones_alone():
    case = CASES["categorical"]["gentle"]
    assert not np.shares_memory(case.weights["actor_bias"], case.old_weights["actor_bias"])


def test_an_unknown_policy_is_refused():
    with refuses("unknown policy 'beta': choose from categorical, masked, gaussian"):
        make_cases("beta")
