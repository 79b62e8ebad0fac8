"""Sums over [T, N] arrays: GAE (Schulman et al. 2016), returns, and the reward scaler's running sum."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from refppo.oracle.cases import QUARTERS, SELDOM, settings
from refppo.oracle.formula import Array, Case, Changes, Draw, Formula, convention, fault
from refppo.oracle.formulas.statistics import EPSILON, standardized_unguarded, standardizings
from refppo.oracle.scan import discounted_sum

GAMMAS = (0.5, 0.9, 0.0, 1.0)
LAMBDAS = (0.5, 0.75, 0.0, 1.0)
USUAL = {"gamma": 0.99, "gae_lambda": 0.95}
FLAGS = ("terminated", "truncated", "dones", "episode_starts", "last_done")
LARGE = 4096  # a power of two, so that the quarters stay exact in float32
EPSILONS = (1e-6, 1e-5, 1e-4, 1e-3)
CLIP_BOUNDS = (1, 10, 10_000)
TIME_LIMITS_UNSEEN = (
    "Time limits: these flags cannot tell one from a termination. "
    "To check them, pass terminated, truncated and, for advantages or returns, next_values."
)


def shifted(array: Array, last: Any) -> Array:
    """Row t holds row t + 1 of the array, and the last row holds `last`."""
    moved = np.empty_like(array)
    moved[:-1] = array[1:]
    np.copyto(moved[-1:], last)
    return moved


def with_last(array: Array, last: Any) -> Array:
    changed = array.copy()
    np.copyto(changed[-1:], last)
    return changed


def scaled(case: Case, factor: float, *names: str) -> Case:
    return case | {name: factor * case[name] for name in names}


def _neighbours(array: Array) -> Iterator[Array]:
    """The array read a row early and a row late. At the edge, code keeps the row, wraps around, or has 0."""
    for filling in (array[-1], array[0], 0):
        yield shifted(array, filling)
        yield shifted(array[::-1], filling)[::-1]


def _rollout_standardizings(array: Array, epsilon: float) -> Iterator[Array]:
    yield from standardizings(array, True, epsilon)
    # A minibatch may hold one sample, but no real rollout does, so here a NaN for it is no fault.
    yield standardized_unguarded(array, np.ones_like(array, bool), epsilon)


def _traces(deltas: Array, cuts: Array, decay: float, stored: Array, borrowed: Array) -> Array:
    # If a file lacks what a step needs, its stored advantage is used, so earlier steps are still checked.
    trusted = np.isnan(deltas) | borrowed
    return discounted_sum(np.where(trusted, stored, deltas), cuts | trusted, decay)


def _designed(draw: Draw) -> Iterator[Case]:
    # Every way for three steps to end, side by side, at every setting.
    terminated, truncated = np.array(list(product((False, True), repeat=6))).T.reshape(2, 3, 64)
    for _ in settings(GAE):
        yield draw(3, 64) | {"terminated": terminated, "truncated": truncated}
    # A long episode with large rewards, for code that clips them or looks only so far ahead.
    yield scaled(_long_episode(draw), 8, "rewards") | USUAL


def _extreme(draw: Draw) -> Iterator[Case]:
    yield scaled(draw(4, 4), LARGE, "rewards", "values", "later_values", "final_values") | USUAL
    # gamma^t underflows here even in float64. At the usual settings that takes 1,700 steps in float32.
    yield _long_episode(draw) | USUAL | {"gamma": 0.001}


def _long_episode(draw: Draw) -> Case:
    case = draw(150, 1)
    never = np.zeros(case["rewards"].shape, bool)
    return case | {"terminated": never, "truncated": never}


def _hide_flags(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    terminated, truncated, gaps = case["terminated"], case["truncated"], []
    if "terminated" not in asked:
        truncated = truncated & ~terminated
    if len(asked & {"terminated", "truncated"}) + bool(asked & {"dones", "episode_starts"}) < 2:
        truncated = np.zeros(case["rewards"].shape, bool)
        gaps.append(TIME_LIMITS_UNSEEN)
    sees_inner = bool(asked & {"terminated", "dones", "episode_starts"})
    if not sees_inner:
        gaps.append("Episodes that end within a rollout: the function asks for no flags that mark them.")
    sees_last = bool(asked & {"terminated", "dones", "last_done"})
    if not sees_last:
        gaps.append("An episode that ends on the last step: the function asks for no flag that marks it.")
    visible = with_last(np.full(case["rewards"].shape, sees_inner), sees_last)
    return case | {"terminated": terminated & visible, "truncated": truncated & visible}, gaps


def _hide(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    case, gaps = _hide_flags(case, asked)
    # With an input hidden, a variant about it gives the numbers of a plainer one, and would take its place.
    case["ruled_out"] = ABOUT_TIME_LIMITS if TIME_LIMITS_UNSEEN in gaps else ()
    if asked.isdisjoint(FLAGS):
        case["ruled_out"] += (done_off_by_one,)
    case["sees_values"] = bool(asked & {"values", "next_values"})
    if not case["sees_values"]:
        case["values"] = np.zeros_like(case["values"])
        case["ruled_out"] += ABOUT_VALUES
    case["sees_last_value"] = bool(asked & {"last_value", "next_values"})
    if not case["sees_last_value"]:
        case["ruled_out"] += (bootstrap_dropped,)
    return case, gaps


def _hide_from_returns(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    case, gaps = _hide(case, asked)
    if "gae_lambda" in asked:  # with no advantages to use it for, one step would leave it unused
        case["ruled_out"] += (one_step_returns,)
    return case, gaps


STEPS: dict[str, Callable[..., Any]] = {
    "dones": lambda terminated, truncated: terminated | truncated,
    "episode_starts": lambda dones: shifted(dones[::-1], True)[::-1],
    "last_done": lambda dones: dones[-1],
    "last_value": lambda later_values: later_values[-1],
    "following": lambda values, last_value: shifted(values, last_value),
    "next_values": lambda truncated, final_values, following: np.where(truncated, final_values, following),
    # The next values of code that keeps no final observation, or only while it has yet to reset.
    "after_resets": lambda following, next_values: [following, with_last(following, next_values[-1])],
    # Two questions: is the future worth nothing, and does the sum over later steps end here?
    "stops": lambda terminated: terminated,
    "cuts": lambda dones: dones,
    "bootstraps": lambda stops, next_values: np.where(stops, 0, next_values),
    "baselines": lambda values: values,
    "deltas": lambda rewards, gamma, bootstraps, baselines: rewards + gamma * bootstraps - baselines,
    "decay": lambda gamma, gae_lambda: gamma * gae_lambda,
    "traces": _traces,
    "advantages": lambda traces: traces,
    "returns": lambda traces, values: traces + values,
    "guard": lambda: EPSILON,
    "unbounded": lambda rewards: {"rewards": rewards},
    # Only a function can be without these two.
    "sees_values": lambda: True,
    "sees_last_value": lambda: True,
    # Files replace these three.
    "stored": lambda: np.nan,
    "borrowed": lambda: False,
    "other": lambda: USUAL,
}
GAE = Formula(
    name="gae",
    needs=("rewards", "values", "gamma", "gae_lambda"),
    extras=(*FLAGS, "next_values", "last_value"),
    outputs=("advantages", "returns"),
    steps=STEPS,
    axes=("step", "environment"),
    grids=dict.fromkeys(("terminated", "truncated"), SELDOM)
    | dict.fromkeys(("values", "later_values", "final_values", "rewards"), QUARTERS),
    scalars={"gamma": GAMMAS, "gae_lambda": LAMBDAS},
    tolerance=1e-5,
    reach=6,
    designed=_designed,
    extreme=_extreme,
    hide=_hide,
)
RETURNS = replace(
    GAE,
    name="returns",
    needs=("rewards", "gamma"),
    extras=(*GAE.extras, "values", "gae_lambda"),
    outputs=("returns",),
    neutral={"gae_lambda": 1},
    hide=_hide_from_returns,
    variants=[],
)


@convention(GAE, RETURNS)
def whole_episodes_only(sees_last_value: bool) -> Changes:
    """The function takes no last_value, so it assumes a value of 0 after its last step. That is right only
    for whole episodes. In a buffer that is cut in mid-episode, the steps before the cut lose all the rewards
    after it, so their targets are biased towards 0: there, add gamma * last_value."""
    if not sees_last_value:
        yield {"last_value": 0}


@fault(GAE, RETURNS, input_bound=(0.1, *CLIP_BOUNDS))  # a rollout's rewards may all be below 1
def input_clipped(unbounded: Case, input_bound: float) -> Changes:
    """An input is clipped before it is used, so all its large values count the same. That input is the
    rewards, or in a loss the advantages or the returns.

    Fix: take the clip out, and scale the rewards if they are too large. If the clip is intended, pass this
    fault's name to accept.
    """
    yield {name: np.clip(array, -input_bound, input_bound) for name, array in unbounded.items()}


@fault(GAE, RETURNS)
def input_off_by_one(
    rewards: Array, values: Array, following: Array, next_values: Array, sees_values: bool
) -> Changes:
    """The rewards, the values or the next values are read one step early or late.

    Fix: delta[t] = rewards[t] + gamma * values[t + 1] - values[t], where rewards[t] follows action t.
    """
    for moved in _neighbours(rewards):
        yield {"rewards": moved}
    if sees_values:
        yield {"next_values": values}
        yield {"baselines": following}
        for moved in _neighbours(next_values):
            yield {"next_values": moved}
        for moved in _neighbours(values):
            yield {"baselines": moved}
        for shift in (-1, 1):
            yield {"values": np.roll(values, shift, axis=0)}


@fault(GAE, RETURNS)
def flags_inverted(terminated: Array, dones: Array) -> Changes:
    """The flags are read as 1 while an episode goes on, but they are 1 where it ends.

    Fix: if your function takes such masks, pass it 1 - dones. Otherwise multiply by (1 - done), not by done.
    """
    yield {"stops": ~terminated, "cuts": ~dones}


@fault(GAE, RETURNS)
def flags_swapped(truncated: Array) -> Changes:
    """Terminations are bootstrapped and time limits are not: the two flags are swapped.

    Fix: check the order of terminated and truncated, in the adapter too.
    """
    yield {"stops": truncated}


@fault(GAE, RETURNS)
def truncation_as_termination(cuts: Array) -> Changes:
    """A time limit is handled like a real end, so the value of the future is dropped. Some libraries keep
    this knowingly. Adding gamma * V(final observation) to the reward, before this, is right too.

    Fix: where a step is truncated and not terminated, bootstrap with the value of the final observation.
    """
    yield {"stops": cuts}


@fault(GAE, RETURNS)
def bootstrap_from_reset_obs(after_resets: list[Array]) -> Changes:
    """At a time limit the bootstrap is values[t + 1], which belongs to the next episode. That is right only
    under next-step autoreset, where row t + 1 is the autoreset step and holds the final observation.

    Fix: keep the final observation of a truncated episode, and bootstrap with its value.
    """
    for next_values in after_resets:
        yield {"next_values": next_values}


@fault(GAE, RETURNS)
def truncation_not_a_boundary(terminated: Array, after_resets: list[Array]) -> Changes:
    """Only a termination ends the sum, so the next episode leaks into one that hit a time limit.

    Fix: cut the carried advantage where a step is terminated or truncated.
    """
    for next_values in after_resets:
        yield {"cuts": terminated, "next_values": next_values}
    yield {"cuts": terminated}


@fault(GAE, RETURNS)
def done_off_by_one(stops: Array, cuts: Array) -> Changes:
    """Episodes are cut one step too early or too late: a flag that marks an episode's last step is read as
    marking its first step, or the reverse. If your dones mark first steps, as CleanRL's do, name the
    parameter episode_starts.

    Fix: mask step t with dones[t], which is episode_starts[t + 1].
    """
    flags = np.stack([stops, cuts], axis=1)
    # The row at the edge has no neighbour: code keeps its own flag, wraps around, or fills it in.
    for filling in (flags[-1], flags[0], False, True):
        early, late = shifted(flags, filling), shifted(flags[::-1], filling)[::-1]
        for moved in (early, late, with_last(late, flags[-1])):  # last_done may set the last step right
            yield {"stops": moved[:, 0], "cuts": moved[:, 1]}


@fault(GAE, RETURNS)
def terminal_bootstrapped(stops: Array, truncated: Array) -> Changes:
    """A real termination is bootstrapped: always, or when it falls on a time limit or on the last step.

    Fix: use a next value of 0 wherever a step is terminated, even if it is also truncated or is the rollout's
    last step.
    """
    yield {"stops": stops & ~truncated}
    yield {"stops": with_last(stops, False)}
    yield {"stops": with_last(stops & ~truncated, False)}
    yield {"stops": np.zeros_like(stops)}


@fault(GAE, RETURNS)
def trace_crosses_episode(cuts: Array) -> Changes:
    """Your advantages keep accumulating across an episode's end.

    Fix: multiply the carried advantage by (1 - done[t]).
    """
    yield {"cuts": np.zeros_like(cuts)}


@fault(GAE)
def trace_crosses_environment(deltas: Array, cuts: Array, decay: float) -> Changes:
    """The carried advantage is not reset between environments, so it flows from the first step of one
    environment into the last step of another.

    Fix: start each environment's loop with a carried advantage of 0.
    """
    for order in (np.asarray, np.fliplr):
        end_to_end = discounted_sum(order(deltas).T.ravel(), order(cuts).T.ravel(), decay)
        yield {"traces": order(end_to_end.reshape(deltas.T.shape).T)}


@fault(GAE)
def baseline_discounted(values: Array, gamma: float) -> Changes:
    """Gamma multiplies the step's own value too, as in r + gamma * (V' - V).

    Fix: delta = r + gamma * V' - V.
    """
    yield {"baselines": gamma * values}


@fault(GAE, RETURNS)
def trace_masked_twice(cuts: Array) -> Changes:
    """The carried advantage is masked again after its own step, so an episode's last step, which often holds
    its reward, never reaches the steps before it.

    Fix: at step t, multiply the advantage of step t + 1 by (1 - done[t]) and by no other flag.
    """
    yield {"cuts": cuts | shifted(cuts, False)}


@fault(GAE, RETURNS)
def bootstrap_from_current_obs(truncated: Array, values: Array, next_values: Array) -> Changes:
    """At a time limit the bootstrap is the value of the state before the action. Some libraries keep this
    knowingly.

    Fix: keep the final observation of a truncated episode, and bootstrap with its value.
    """
    yield {"next_values": np.where(truncated, values, next_values)}


@fault(GAE, RETURNS)
def stale_bootstrap(values: Array, next_values: Array, truncated: Array) -> Changes:
    """The rollout's last step is bootstrapped with its own value, one step too early.

    Fix: after the last step, evaluate the critic on the observation that this step returned.
    """
    yield {"next_values": with_last(next_values, values[-1])}
    yield {"next_values": with_last(next_values, np.where(truncated, next_values, values)[-1])}


@fault(GAE, RETURNS)
def bootstrap_dropped(next_values: Array, truncated: Array) -> Changes:
    """The rollout's last step is not bootstrapped, as if every episode ended there.

    Fix: unless that step terminated, add gamma times the value of the observation that it returned.
    """
    yield {"next_values": with_last(next_values, 0)}
    yield {"next_values": with_last(next_values, np.where(truncated, next_values, 0)[-1])}


@fault(GAE)
def gamma_lambda_swapped(gamma: float, gae_lambda: float) -> Changes:
    """Gamma and lambda are swapped.

    Fix: check their order, in the adapter too. Only gamma multiplies the next value.
    """
    yield {"gamma": gae_lambda, "gae_lambda": gamma}


@fault(GAE)
def wrong_trace_decay(gamma: float, gae_lambda: float) -> Changes:
    """The carried advantage is multiplied by gamma alone or by lambda alone, or is left out.

    Fix: multiply it by gamma * lambda.
    """
    for decay in (gamma, gae_lambda, 0):
        yield {"decay": decay}


@fault(GAE, RETURNS)
def other_discount(other: Case) -> Changes:
    """The results match a different gamma or lambda from the one that was passed in. In a function, the
    oracle looks for a gamma fixed at 0.99 or a lambda fixed at 0.95.

    Fix: pass the configured values all the way down; look for a default that is never overridden.
    """
    yield {"gamma": other["gamma"]}
    yield {"gae_lambda": other["gae_lambda"]}
    yield other


@convention(GAE, RETURNS)
def truncated_step_dropped(deltas: Array, truncated: Array, terminated: Array) -> Changes:
    """A step that hits a time limit gets an advantage of 0, so no final observation is needed. As in Brax."""
    yield {"deltas": np.where(truncated, 0, deltas)}
    yield {"deltas": np.where(truncated & ~terminated, 0, deltas)}


@fault(GAE)
def last_advantage_zero(deltas: Array, traces: Array) -> Changes:
    """The rollout's last step gets an advantage of 0, and is trained on all the same.

    Fix: start the loop at the last step, and bootstrap with the value of the observation that it returned.
    """
    yield {"deltas": with_last(deltas, 0)}
    yield {"traces": with_last(traces, 0)}


@convention(GAE)
def one_step_advantage(deltas: Array, gamma: float, traces: Array, cuts: Array) -> Changes:
    """The advantage is r + gamma * (the next step's lambda-return) - V. As in Brax."""
    yield {"advantages": deltas + gamma * np.where(cuts, 0, shifted(traces, 0))}


@convention(GAE, RETURNS, std_epsilon=EPSILONS)
def standardized_with_epsilon(std_epsilon: float) -> Changes:
    """Standardising adds more than the usual 1e-8 to the standard deviation."""
    yield {"guard": std_epsilon}


@convention(GAE)
def standardized_advantages(advantages: Array, guard: float) -> Changes:
    """The advantages come out standardised over the whole batch. As in skrl and rsl_rl."""
    for standardized in _rollout_standardizings(advantages, guard):
        yield {"advantages": standardized}


@convention(GAE, RETURNS)
def reward_to_go(
    deltas: Array, cuts: Array, gamma: float, values: Array, stored: Array, borrowed: Array
) -> Changes:
    """The value target is the discounted sum of rewards, bootstrapped at the end. As in Spinning Up."""
    yield {"returns": _traces(deltas, cuts, gamma, stored, borrowed) + values}


@convention(GAE, RETURNS)
def one_step_returns(deltas: Array, values: Array, stored: Array) -> Changes:
    """The value target is the one-step TD target, r + gamma * V(next observation). As in minimalRL."""
    # With no critic these would be the bare rewards, which are no target.
    yield {"returns": np.where(np.isnan(deltas), stored, deltas) + values} if values.any() else {}


@convention(GAE, RETURNS)
def standardized_returns(returns: Array, guard: float) -> Changes:
    """The returns come out standardised over the whole batch, as in PyTorch's REINFORCE example. A critic
    that learns them is on another scale than the rewards, so do not bootstrap with it."""
    for standardized in _rollout_standardizings(returns, guard):
        yield {"returns": standardized}


@fault(GAE, RETURNS)
def returns_from_stale_advantages(values: Array) -> Changes:
    """The value targets equal the values: they were built before the advantages were filled in.

    Fix: compute returns = advantages + values after the loop.
    """
    yield {"returns": values}


@fault(GAE)
def returns_from_standardized_advantages(traces: Array, values: Array, guard: float) -> Changes:
    """The value targets are built from advantages that were already standardised.

    Fix: compute returns = advantages + values first, and standardise afterwards.
    """
    for standardized in standardizings(traces, True, guard):
        yield {"returns": standardized + values}


@fault(GAE)
def returns_for_advantages(advantages: Array, returns: Array) -> Changes:
    """The function gives the returns where the advantages are expected.

    Fix: return advantages or (advantages, returns). If your order is the reverse, swap them in the adapter.
    """
    yield {"advantages": returns, "returns": advantages}


ABOUT_TIME_LIMITS = (
    flags_swapped,
    truncation_as_termination,
    bootstrap_from_reset_obs,
    truncation_not_a_boundary,
    bootstrap_from_current_obs,
    truncated_step_dropped,
)
ABOUT_VALUES = (bootstrap_from_current_obs, stale_bootstrap, returns_from_stale_advantages)


def running_sum(rewards: Array, restarts: Array, gamma: float) -> Array:
    """R[t] = rewards[t] + gamma * R[t - 1], except where it restarts.

    >>> running_sum(np.array([1, 2, 4]), np.array([True, False, True]), 0.5).tolist()
    [1.0, 2.5, 4.0]
    """
    return discounted_sum(rewards[::-1], restarts[::-1], gamma)[::-1]


REWARD_ACCUMULATOR = Formula(
    name="reward_accumulator",
    needs=("rewards", "gamma"),
    extras=FLAGS,
    outputs=("running_sums",),
    steps=STEPS | {"restarts": lambda episode_starts: episode_starts, "running_sums": running_sum},
    axes=GAE.axes,
    grids={name: GAE.grids[name] for name in ("terminated", "truncated", "rewards")},
    scalars={"gamma": GAMMAS},
    extreme=lambda draw: [scaled(draw(4, 4), LARGE, "rewards")],
    hide=_hide_flags,
)


@fault(REWARD_ACCUMULATOR)
def return_accumulator_reset(terminated: Array, dones: Array, episode_starts: Array) -> Changes:
    """The running sum is cleared before an episode's last reward, and may carry that reward into the next
    episode. Some libraries keep this knowingly.

    Fix: add the reward first, then clear the sum where the step is terminated or truncated.
    """
    yield {"restarts": terminated}
    yield {"restarts": dones}
    yield {"restarts": terminated | episode_starts}


@fault(REWARD_ACCUMULATOR)
def reward_scaler_gamma() -> Changes:
    """The reward scaler discounts by 0.99, whatever gamma the agent has.

    Fix: pass the agent's gamma to the scaler.
    """
    yield {"gamma": USUAL["gamma"]}
