"""Laws of the oracle, on drawn inputs. Every expected value comes from a definition in `reference`."""

import csv
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.numpy import save_file

from refppo import oracle
from refppo.oracle import reference
from refppo.oracle.files import rollouts
from refppo.oracle.files.reading import read
from refppo.oracle.formulas import distributions, losses, statistics, tokens
from tests.helpers import costly

FRACTIONS = st.floats(0, 1)
SCALES = st.integers(-6, 6).map(lambda power: 10.0**power)
DTYPES = st.sampled_from([np.float32, np.float64])
SEEDS = st.integers(0, 2**32 - 1)
CONTAINERS = st.sampled_from([np.asarray, np.ndarray.tolist, torch.tensor])
SHAPES = st.tuples(st.integers(1, 20), st.integers(1, 3))
STEPS = ("rewards", "values", "next_values", "terminated", "truncated")


@st.composite
def tables(draw, count, flags=0, largest=100):
    """So many arrays of numbers, and then of flags, all of one shape."""
    shape = draw(SHAPES)
    numbers = draw(arrays(float, (count, *shape), elements=st.floats(-largest, largest)))
    return [*numbers, *draw(arrays(bool, (flags, *shape)))]


ROLLOUTS = tables(3, flags=2)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9, equal_nan=False)
    assert np.shape(found) == np.shape(expected)


def chained(values, next_values, ends):
    """Next values as a collector has them: within an episode, the value of the next row."""
    return np.where(ends, next_values, np.vstack([values[1:], next_values[-1]]))


# Each fast form equals its definition.


@given(ROLLOUTS, FRACTIONS, FRACTIONS, CONTAINERS)
def test_gae_is_its_naive_sum(rollout, gamma, gae_lambda, container):
    found = reference.gae(*map(container, rollout), gamma, gae_lambda)
    assert_close(found, reference.naive_gae(*rollout, gamma, gae_lambda))


@given(tables(2, flags=2), FRACTIONS)
def test_discounted_returns_are_their_naive_sum(rollout, gamma):
    found = reference.discounted_returns(*rollout, gamma)
    assert_close(found, reference.naive_discounted_returns(*rollout, gamma))


@given(tables(2, flags=1), FRACTIONS, FRACTIONS)
def test_token_gae_is_its_naive_sum(batch, gamma, gae_lambda):
    batch = [array.T for array in batch]  # a few long responses
    found = reference.token_gae(*batch, gamma, gae_lambda)
    assert_close(found, reference.naive_token_gae(*batch, gamma, gae_lambda))


@costly
@given(tables(3, largest=3), FRACTIONS)
def test_the_checks_expect_the_losses_and_the_kl_as_defined(batch, clip_range):
    new, old, advantages = (array.ravel() for array in batch)
    case = {"log_probs": new, "old_log_probs": old, "advantages": advantages, "clip_range": clip_range}
    case |= {"values": new, "returns": old, "mask": np.ones(new.shape, bool)}
    loss, gradient = reference.policy_loss(new, old, advantages, clip_range)
    assert_close(losses.POLICY_LOSS.compute("loss", case), loss)
    assert_close(losses.POLICY_LOSS.compute("log_probs_gradient", case), gradient)
    loss, gradient = reference.value_loss(new, old)
    assert_close(losses.VALUE_LOSS.compute("loss", case), loss)
    assert_close(losses.VALUE_LOSS.compute("values_gradient", case), gradient)
    assert_close(distributions.SAMPLED_KL.compute("kl", case), reference.approximate_kl(new, old))


@costly
@given(tables(1, flags=1, largest=1000))
def test_the_checks_expect_the_categorical_as_defined(batch):
    logits, mask = (array.T for array in batch)
    actions = logits.argmin(axis=1)
    mask[np.arange(len(mask)), actions] = True  # the checks only ever ask about a legal action
    case = {"logits": logits, "actions": actions, "mask": mask, "temperature": 1}
    log_probs = distributions.CATEGORICAL_LOG_PROB.compute("log_probs", case)
    assert_close(log_probs, reference.categorical_log_prob(logits, actions, mask))
    entropies = distributions.CATEGORICAL_ENTROPY.compute("terms", case)
    assert_close(entropies, reference.categorical_entropy(logits, mask))


@costly
@given(tables(3, largest=5))
def test_the_checks_expect_the_gaussian_as_defined(batch):
    case = dict(zip(("mean", "log_std", "actions"), batch))
    log_probs = distributions.GAUSSIAN_LOG_PROB.compute("log_probs", case)
    assert_close(log_probs, reference.gaussian_log_prob(**case))
    entropies = distributions.GAUSSIAN_ENTROPY.compute("terms", case)
    assert_close(entropies, reference.gaussian_entropy(case["log_std"]))


@costly
@given(tables(1, flags=1))
def test_the_checks_expect_the_masked_statistics_as_defined(batch):
    values, mask = batch
    mask[0, 0] = True
    case = {"values": values, "advantages": values, "mask": mask}
    assert_close(tokens.MASKED_MEAN.compute("loss", case), reference.masked_mean(values, mask))
    # Where all are equal, the last digit of their mean is divided by 1e-8.
    standardized = statistics.STANDARDIZE.compute("standardized", case)
    np.testing.assert_allclose(standardized, reference.standardize(values, mask), rtol=1e-4, atol=1e-4)


# What follows from the definition of GAE.


@given(ROLLOUTS, FRACTIONS)
def test_gae_at_lambda_1_is_the_return_minus_the_value(rollout, gamma):
    rewards, values, next_values, terminated, truncated = rollout
    next_values = chained(values, next_values, terminated | truncated)
    returns = reference.naive_discounted_returns(rewards, next_values, terminated, truncated, gamma)
    for gae in (reference.naive_gae, reference.gae):
        assert_close(gae(rewards, values, next_values, terminated, truncated, gamma, 1), returns - values)


@costly
@given(ROLLOUTS, FRACTIONS)
def test_gae_at_lambda_0_is_the_td_error(rollout, gamma):
    rewards, values, next_values, terminated, _ = rollout
    for gae in (reference.naive_gae, reference.gae):
        assert_close(gae(*rollout, gamma, 0), rewards + gamma * ~terminated * next_values - values)


@given(ROLLOUTS, FRACTIONS, FRACTIONS)
def test_environments_do_not_affect_each_other(rollout, gamma, gae_lambda):
    columns = zip(*(array.T for array in rollout))
    alone = np.column_stack([reference.naive_gae(*column, gamma, gae_lambda) for column in columns])
    for gae in (reference.naive_gae, reference.gae):
        assert_close(gae(*rollout, gamma, gae_lambda), alone)


# A right function passes.


@costly
@given(
    st.sampled_from(["time-major", "batch-major", "single"]),
    st.sampled_from(["numpy", "torch"]),
    CONTAINERS,
    DTYPES,
    SCALES,
    SEEDS,
)
def test_a_right_gae_conforms_at_any_scale_dtype_and_layout(layout, framework, container, dtype, scale, seed):
    def turned(array):
        return array.T if layout == "batch-major" else array

    # The oracle chooses the inputs, so the scale is that of the units in which the function works.
    def gae(rewards, values, next_values, terminated, truncated, gamma, gae_lambda):
        rewards, values, next_values = (
            turned(np.asarray(array, dtype)) * scale for array in (rewards, values, next_values)
        )
        terminated, truncated = turned(np.asarray(terminated)), turned(np.asarray(truncated))
        advantages = rewards + gamma * np.where(terminated, 0, next_values) - values
        for t in reversed(range(len(rewards) - 1)):
            advantages[t] += np.where(terminated[t] | truncated[t], 0, gamma * gae_lambda * advantages[t + 1])
        return container(turned(advantages) / scale)

    assert oracle.check_gae(gae, layout=layout, framework=framework, seed=seed).verdict == "conforms"


@costly
@given(DTYPES, SCALES, SEEDS)
def test_a_right_policy_loss_and_its_gradient_conform_at_any_scale_and_dtype(dtype, scale, seed):
    def policy_loss(log_probs, old_log_probs, advantages, clip_range):
        kind = getattr(torch, dtype.__name__)
        ratios, advantages = (log_probs.to(kind) - old_log_probs).exp(), advantages.to(kind) * scale
        clipped = ratios.clamp(1 - clip_range, 1 + clip_range)
        return -torch.min(ratios * advantages, clipped * advantages).mean() / scale

    report = oracle.check_policy_loss(policy_loss, framework="torch", seed=seed)
    assert (report.verdict, report.not_checked) == ("conforms", [])


# Dumps.


@st.composite
def right_dumps(draw):
    """A rollout of noise, as a real one is, with the advantages of the definition."""
    random = np.random.default_rng(draw(SEEDS))
    shape, dtype = (draw(st.integers(2, 20)), draw(st.integers(1, 3))), draw(DTYPES)
    rewards = (draw(SCALES) * random.normal(size=shape)).astype(dtype)
    values, next_values = (draw(SCALES) * random.normal(size=(2, *shape))).astype(dtype)
    terminated, truncated = random.random((2, *shape)) < 0.15
    next_values = chained(values, next_values, terminated | truncated)
    dump = dict(zip(STEPS, (rewards, values, next_values, terminated, truncated)))
    dump |= {"gamma": draw(FRACTIONS), "gae_lambda": draw(FRACTIONS)}
    return dump | {"advantages": reference.naive_gae(**dump).astype(dtype)}


@costly
@given(right_dumps(), st.sampled_from(["time-major", "batch-major"]), CONTAINERS)
def test_a_right_dump_conforms_at_any_scale_dtype_layout_and_given_discount(dump, layout, container):
    for name in (*STEPS, "advantages"):
        dump[name] = container(dump[name].T if layout == "batch-major" else dump[name])
    assert oracle.check_arrays(dump, layout=layout).verdict == "conforms"


@costly
@given(right_dumps(), st.integers(0, 59), st.sampled_from([-1, 1]))
def test_a_dump_with_one_advantage_clearly_changed_is_never_ok(dump, place, sign):
    largest = max(np.abs(dump[name]).max() for name in ("rewards", "values", "next_values", "advantages"))
    dump["advantages"].flat[place % dump["advantages"].size] += sign * largest / 100
    # Only conventions can excuse a wrong number, and trying every pair of faults takes most of a second.
    conventions = [variant for variant in rollouts.GAE.variants if variant.kind == "convention"]
    with patch.object(rollouts, "GAE", replace(rollouts.GAE, variants=conventions)):
        assert not oracle.check_arrays(dump).ok


def save_table(dump, path, delimiter):
    with path.open("w", newline="") as file:
        rows = zip(*(array.ravel().tolist() for array in dump.values()))
        csv.writer(file, delimiter=delimiter).writerows([dump, *rows])


WRITERS = {
    ".npz": lambda dump, path: np.savez(path, **dump),
    ".safetensors": save_file,
    ".json": lambda dump, path: path.write_text(json.dumps(dump, default=np.ndarray.tolist)),
    ".csv": partial(save_table, delimiter=","),
    ".tsv": partial(save_table, delimiter="\t"),
}


@costly
@given(SHAPES, DTYPES, st.data())
def test_any_dump_comes_back_from_disk_as_it_went_in(shape, dtype, data):
    numbers, flags = data.draw(arrays(dtype, (3, *shape))), data.draw(arrays(bool, (2, *shape)))
    dump = dict(zip(STEPS, [*numbers, *flags]))
    with TemporaryDirectory() as folder:
        for suffix in WRITERS:
            path = Path(folder, f"dump{suffix}")
            WRITERS[suffix](dump, path)
            is_table = suffix in (".csv", ".tsv")
            expected = {name: array.ravel() if is_table else array for name, array in dump.items()}
            np.testing.assert_equal(read(path), (expected, []))
