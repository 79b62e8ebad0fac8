"""Looks for a known reward scaler that turns the true rewards into the stored ones, to a thousandth of each.

A running scaler is replayed from the script's first step. There may be one for each environment or one for
all, with a discount of gamma or 0.99, and with any of the usual times at which to clear the running return.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.formula import Array, Case, Changes, convention, fault
from refppo.oracle.formulas.advantages import USUAL, running_sum, with_last
from refppo.oracle.formulas.statistics import EPSILON, standardizings
from refppo.oracle.rollout.alignment import Rollout, by_environment, lay_out, previous
from refppo.oracle.rollout.comparing import LOOSE, within

PRIOR = 1e-4  # the count with which Gymnasium and Stable-Baselines3 start, at a mean of 0 and a variance of 1


class Scaling(NamedTuple):
    """The variant at work, if any, and the rewards that it gives on the grid."""

    cause: Callable[..., Any] | None
    rewards: Array


def history(rollout: Rollout) -> Case:
    """Every step that the environments ever took, as a case of the reward accumulator."""
    log = rollout.log
    cells, inside = lay_out(by_environment(log, log.acted))
    # The earlier rollouts are taken to be as long as this one.
    since_cut = np.arange(len(cells))[:, None] - (cells < rollout.cells[0]).sum(axis=0)
    return {
        "cells": cells,
        "inside": inside,
        "rewards": inside * log.reward[cells],
        "terminated": log.terminated[cells],
        "truncated": log.truncated[cells] | with_last(log.abandoned[cells], False),
        "after_cuts": since_cut % len(rollout.cells) == 0,
    }


@fault("check_rollout")
def running_return_lost_at_cut(restarts: Array, after_cuts: Array) -> Changes:
    """The reward scaler's running return starts from 0 in each rollout, although the episode began earlier.

    Fix: keep each environment's running return from one rollout to the next.
    """
    yield {"restarts": restarts | after_cuts}


@fault("check_rollout")
def rewards_as_integers(rewards: Array) -> Iterator[Array]:
    """The rewards have lost their fractions, so one that is smaller than 1 would be stored as 0.

    Fix: give the buffer a floating-point dtype. One made from an integer 0, or like the actions, has none.
    """
    yield np.trunc(rewards)


@convention("check_rollout")
def rewards_scaled(rollout: Rollout, ratios: Array, gamma: float | None) -> Iterator[Array]:
    """The rewards are multiplied by one factor, standardised over the rollout, or divided by a running
    standard deviation of the rewards or of their discounted sums. They may be clipped as well."""
    true = rollout.truth.reward
    yield np.median(ratios) * true
    yield ratios.max() * true  # clipping only lowers a ratio
    yield from standardizings(true, rollout.steps)
    past = history(rollout)
    terminated, dones = past["terminated"], past["terminated"] | past["truncated"]
    # Libraries clear the sum after an episode's last reward, or before it, or never.
    clearings = [previous(dones), terminated, terminated | previous(dones), dones, np.zeros_like(dones)]
    # Gymnasium's vector scaler clears every sum at any explicit reset.
    clearings.append(terminated | previous(dones.any(axis=1, keepdims=True)))
    discounts = dict.fromkeys([gamma or USUAL["gamma"], USUAL["gamma"]])
    sums = (running_sum(past["rewards"], *each) for each in product(clearings, discounts))
    yield from _normalized(rollout, past, chain([past["rewards"]], sums))


def _normalized(rollout: Rollout, past: Case, series: Iterable[Array]) -> Iterator[Array]:
    """The rewards over the standard deviation of a series so far, for each way to pool its samples."""
    log, inside = rollout.log, past["inside"]
    places = past["cells"][inside]
    turns, ended = inside.cumsum(axis=0), previous(log.done[past["cells"]] & inside).cumsum(axis=0)
    poolings: list[Callable[[Array], Array]] = [
        lambda samples: (inside * samples).cumsum(axis=0)[inside],  # a scaler for each environment
        _pooled(turns, inside),  # one for a vector of them
        _pooled(turns + ended, inside),  # the same, where each autoreset takes a turn
        _pooled(log.order[past["cells"] + 1], inside),  # one that takes a sample at a time
    ]
    for samples, total in product(series, poolings):
        count, first, second = (total(samples**power) for power in range(3))
        squares = second - first**2 / count
        # Without a prior, one sample has no variance, and libraries differ in what they then give.
        variances = [squares / np.where(count > 1, each, np.nan) for each in (count, count - 1)]
        variances.append((second + PRIOR - first**2 / (count + PRIOR)) / (count + PRIOR))
        for variance in variances:
            rewards = np.zeros_like(log.reward)
            rewards[places] = log.reward[places] / np.sqrt(variance + EPSILON)
            yield rewards[rollout.cells]


def _pooled(times: Array, inside: Array) -> Callable[[Array], Array]:
    """Gives for each sample that is no padding the sum of all those up to its time, that time included."""
    times = times[inside]
    order = np.argsort(times)
    last = times[order].searchsorted(times, "right") - 1
    return lambda samples: samples[inside][order].cumsum()[last]


def _bound(rewards: Array) -> float:
    """The largest reward, if it looks like a clip: it is positive, and either round or reached twice."""
    top = rewards.max()
    is_clip = top > 0 and (np.float32(top) == np.float32(top.round(2)) or (rewards == top).sum() > 1)
    return float(top) if is_clip else np.inf


def _scalings(rollout: Rollout, ratios: Array, gamma: float | None) -> Iterator[Scaling]:
    for rewards in rewards_scaled(rollout, ratios, gamma):
        yield Scaling(rewards_scaled, rewards)
    yield Scaling(rewards_as_integers, *rewards_as_integers(rollout.truth.reward))
    past = history(rollout)
    [lost] = running_return_lost_at_cut(previous(past["terminated"] | past["truncated"]), past["after_cuts"])
    sums = running_sum(past["rewards"], lost["restarts"], gamma or USUAL["gamma"])
    for rewards in _normalized(rollout, past, [sums]):
        yield Scaling(running_return_lost_at_cut, rewards)


def find_scaling(rollout: Rollout, stored: Array, gamma: float | None) -> Scaling:
    """The scaling that gives the most of the stored rewards, if it gives over half, and otherwise none.

    Time limits are left out, since a bootstrap may have been added there.
    """
    true, paid = rollout.truth.reward, rollout.judged & ~rollout.truth.truncated
    best, most = Scaling(None, true), within(stored - true, LOOSE)[paid].sum()
    ratios = np.abs(stored[paid] / true[paid])
    if most == paid.sum() or not (np.isfinite(ratios).all() and np.median(ratios)):
        return best
    low, high = -_bound(-stored[paid]), _bound(stored[paid])
    for cause, unclipped in _scalings(rollout, ratios, gamma):
        rewards = unclipped.clip(low, high)
        matches = paid & within(stored - rewards, LOOSE * np.abs(rewards))
        fits = matches | (paid & np.isnan(rewards))  # a scaler's first reward, which is no evidence
        if fits.sum() > most and matches.sum() > paid.sum() / 2:
            best, most = Scaling(cause, np.where(fits, stored, np.nan_to_num(rewards))), fits.sum()
        if most == paid.sum():
            break
    return best
