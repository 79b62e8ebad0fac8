"""GAE, returns and reward scalers as people write them, right and wrong. None calls the oracle."""

import numpy as np


def loop(rewards, values, next_values, stop, cut, gamma, decay):
    advantages, carried = np.zeros_like(rewards), 0
    for t in reversed(range(len(rewards))):
        delta = rewards[t] + gamma * next_values[t] * (1 - stop[t]) - values[t]
        advantages[t] = carried = delta + decay * (1 - cut[t]) * carried
    return advantages


def after(array, last):
    return np.concatenate([array[1:], np.broadcast_to(last, array[:1].shape)])


def before(array, first):
    return np.concatenate([np.broadcast_to(first, array[:1].shape), array[:-1]])


def ending(array, last):
    return np.concatenate([array[:-1], np.broadcast_to(last, array[:1].shape)])


def whiten(array, ddof=0, skip=False):
    if array.size == 1:
        return array if skip else 0 * array
    return (array - array.mean()) / (array.std(ddof=ddof) + 1e-8)


def gae(finish=lambda advantages, values, **_: (advantages, advantages + values), **slips):
    """The usual backward loop. Each slip replaces one of its arguments, given all of them by name."""

    def function(rewards, values, next_values, last_value, terminated, truncated, gamma, gae_lambda):
        right = {"rewards": rewards, "values": values, "next_values": next_values, "gamma": gamma}
        right |= {"stop": terminated, "cut": terminated | truncated, "decay": gamma * gae_lambda}
        known = right | {"truncated": truncated, "following": after(values, last_value), "lam": gae_lambda}
        advantages = loop(**right | {name: slip(**known) for name, slip in slips.items()})
        return finish(advantages, right=right, **known)

    return function


def moved(move):
    return gae(stop=lambda stop, **_: move(stop), cut=lambda cut, **_: move(cut))


def with_flags_of_starts(rewards, values, episode_starts, last_done, last_value, gamma, gae_lambda):
    dones = after(episode_starts, last_done)
    return loop(rewards, values, after(values, last_value), dones, dones, gamma, gamma * gae_lambda)


def with_dones(rewards, values, dones, last_value, gamma, gae_lambda):
    return loop(rewards, values, after(values, last_value), dones, dones, gamma, gamma * gae_lambda)


def starts_read_as_dones(rewards, values, episode_starts, last_done, last_value, gamma, gae_lambda):
    return with_dones(rewards, values, ending(episode_starts, last_done), last_value, gamma, gae_lambda)


def bootstrap_in_the_reward(rewards, values, next_values, terminated, truncated, last_value, gamma, lam):
    rewards += gamma * next_values * (truncated & ~terminated)
    return with_dones(rewards, values, terminated | truncated, last_value, gamma, lam)


def one_whole_episode(rewards, values, gamma, gae_lambda):
    steps = np.arange(len(rewards))
    weights = np.triu((gamma * gae_lambda) ** np.abs(steps - steps[:, None]))
    return weights @ (rewards + gamma * after(values, 0) - values)


def told_by_dones(rewards, values, next_values, dones, truncated, gamma, gae_lambda):
    return loop(rewards, values, next_values, dones & ~truncated, dones, gamma, gamma * gae_lambda)


def discounted(rewards, dones, last_value, gamma):
    returns, running = [], last_value
    for reward, done in zip(rewards[::-1], dones[::-1], strict=True):
        running = reward + gamma * np.where(done, 0, running)
        returns.insert(0, running)
    return returns


def dropping(dropped):
    """The steps that `dropped` picks get a reward that makes their TD error 0."""

    def rewards(rewards, values, next_values, stop, gamma, truncated, **_):
        return np.where(dropped(truncated, stop), values - gamma * next_values * ~stop, rewards)

    return gae(rewards=rewards)


def one_step(advantages, values, rewards, next_values, stop, cut, gamma, **_):
    targets = np.where(ending(cut, True), next_values * ~stop, after(advantages + values, 0))
    return rewards + gamma * targets - values, advantages + values


def reward_to_go(advantages, values, right, gamma, **_):
    return advantages, loop(**right | {"decay": gamma}) + values


def td_target(advantages, rewards, next_values, stop, gamma, **_):
    return advantages, rewards + gamma * next_values * ~stop


def last_zeroed(advantages, values, **_):
    return ending(advantages, 0), ending(advantages, 0) + values


def one_carry_for_all(order):
    def function(rewards, values, dones, last_value, gamma, gae_lambda):
        deltas = rewards + gamma * after(values, last_value) * ~dones - values
        advantages, carried = np.zeros_like(rewards), 0
        for n in order(range(rewards.shape[1])):
            for t in reversed(range(len(rewards))):
                advantages[t, n] = carried = deltas[t, n] + gamma * gae_lambda * ~dones[t, n] * carried
        return advantages

    return function


# These show in the returns as well as in the advantages.
IN_BOTH = [
    ("", gae()),
    ("flags-inverted", gae(stop=lambda stop, **_: ~stop, cut=lambda cut, **_: ~cut)),
    ("flags-swapped", gae(stop=lambda truncated, **_: truncated)),
    ("truncation-as-termination", gae(stop=lambda cut, **_: cut)),
    ("truncation-not-a-boundary", gae(cut=lambda stop, **_: stop)),
    ("done-off-by-one", moved(lambda flags: after(flags, False))),
    ("terminal-bootstrapped", gae(stop=lambda stop, truncated, **_: stop & ~truncated)),
    ("trace-crosses-episode", gae(cut=lambda cut, **_: 0 * cut)),
    ("bootstrap-from-reset-obs", gae(next_values=lambda following, **_: following)),
    (
        "bootstrap-from-current-obs",
        gae(next_values=lambda truncated, values, following, **_: np.where(truncated, values, following)),
    ),
    ("stale-bootstrap", gae(next_values=lambda next_values, values, **_: ending(next_values, values[-1]))),
    ("bootstrap-dropped", gae(next_values=lambda next_values, **_: ending(next_values, 0))),
    ("other-discount", gae(gamma=lambda **_: 0.99, decay=lambda lam, **_: 0.99 * lam)),
    ("truncated-step-dropped", dropping(lambda truncated, terminated: truncated)),
    ("trace-masked-twice", gae(cut=lambda cut, **_: cut | after(cut, False))),
    ("input-off-by-one", gae(rewards=lambda rewards, **_: before(rewards, 0))),
    ("reward-to-go", gae(reward_to_go)),
    ("standardized-returns", gae(lambda advantages, values, **_: (advantages, whiten(advantages + values)))),
    ("returns-from-stale-advantages", gae(lambda advantages, values, **_: (advantages, values))),
]


def last_bootstrap(fallback):
    """Right at a time limit, but not on a last step that goes on."""

    def next_values(next_values, truncated, values, **_):
        return ending(next_values, np.where(truncated, next_values, fallback(values))[-1])

    return gae(next_values=next_values)


def whitened(**options):
    return gae(lambda advantages, values, **_: (whiten(advantages, **options), advantages + values))


def before_the_reset(following, next_values, **_):
    return ending(following, next_values[-1])


def masked_twice(rewards, values, dones, last_value, gamma, gae_lambda):
    advantages, carried, next_values = np.zeros_like(rewards), 0, after(values, last_value)
    for t in reversed(range(len(rewards))):
        alive = 1 - dones[t]
        advantages[t] = rewards[t] + gamma * alive * (next_values[t] + gae_lambda * carried) - values[t]
        carried = advantages[t] * alive
    return advantages


def values_rolled(shift):
    return lambda rewards, values, dones, last_value, gamma, gae_lambda: with_dones(
        rewards, np.roll(values, shift, axis=0), dones, last_value, gamma, gae_lambda
    )


IN_GAE = [
    ("trace-masked-twice", masked_twice),
    ("input-off-by-one", gae(next_values=lambda values, **_: values)),
    ("input-off-by-one", gae(values=lambda following, **_: following)),
    ("input-off-by-one", values_rolled(1)),
    ("input-off-by-one", values_rolled(-1)),
    ("one-step-returns", gae(td_target)),
    ("trace-crosses-episode one-step-returns", gae(td_target, cut=lambda cut, **_: 0 * cut)),
    ("bootstrap-from-reset-obs", gae(next_values=before_the_reset)),
    ("truncation-not-a-boundary", gae(cut=lambda stop, **_: stop, next_values=before_the_reset)),
    ("", with_dones),
    ("", with_flags_of_starts),
    ("", bootstrap_in_the_reward),
    ("whole-episodes-only", one_whole_episode),
    ("", told_by_dones),
    (
        "truncation-not-a-boundary",
        gae(cut=lambda stop, **_: stop, next_values=lambda following, **_: following),
    ),
    ("done-off-by-one", moved(lambda flags: after(flags, True))),
    ("done-off-by-one", moved(lambda flags: after(flags, flags[-1]))),
    ("done-off-by-one", moved(lambda flags: after(flags, flags[0]))),
    ("done-off-by-one", moved(lambda flags: before(flags, False))),
    ("done-off-by-one", moved(lambda flags: before(flags, flags[-1]))),
    ("done-off-by-one", moved(lambda flags: ending(before(flags, flags[-1]), flags[-1]))),
    ("done-off-by-one", starts_read_as_dones),
    ("terminal-bootstrapped", gae(stop=lambda stop, **_: ending(stop, False))),
    ("terminal-bootstrapped", gae(stop=lambda stop, truncated, **_: ending(stop & ~truncated, False))),
    ("terminal-bootstrapped", gae(stop=lambda stop, **_: 0 * stop)),
    ("stale-bootstrap", last_bootstrap(lambda values: values)),
    ("bootstrap-dropped", last_bootstrap(lambda values: 0)),
    ("gamma-lambda-swapped", gae(gamma=lambda lam, **_: lam)),
    ("wrong-trace-decay", gae(decay=lambda gamma, **_: gamma)),
    ("wrong-trace-decay", gae(decay=lambda lam, **_: lam)),
    ("wrong-trace-decay", gae(decay=lambda **_: 0)),
    ("other-discount", gae(decay=lambda gamma, **_: gamma * 0.95)),
    ("other-discount", gae(gamma=lambda **_: 0.99, decay=lambda **_: 0.99 * 0.95)),
    ("truncated-step-dropped", dropping(lambda truncated, terminated: truncated & ~terminated)),
    ("trace-crosses-environment", one_carry_for_all(iter)),
    ("trace-crosses-environment", one_carry_for_all(reversed)),
    ("baseline-discounted", gae(values=lambda values, gamma, **_: gamma * values)),
    ("last-advantage-zero", dropping(lambda truncated, terminated: ending(0 * truncated, 1))),
    ("last-advantage-zero", gae(last_zeroed)),
    ("one-step-advantage", gae(one_step)),
    (
        "one-step-advantage standardized-advantages",
        gae(lambda *raw, **known: whiten(one_step(*raw, **known)[0])),
    ),
    ("standardized-advantages", whitened()),
    ("standardized-advantages", gae(lambda raw, **_: (raw - raw.mean()) / (raw.std(ddof=1) + 1e-8))),
    ("standardized-advantages", whitened(ddof=1, skip=True)),
    (
        "returns-from-standardized-advantages",
        gae(lambda advantages, values, **_: (advantages, whiten(advantages) + values)),
    ),
    ("returns-for-advantages", gae(lambda advantages, values, **_: (advantages + values, advantages))),
    (
        "truncation-as-termination truncation-not-a-boundary",
        gae(stop=lambda cut, **_: cut, cut=lambda stop, **_: stop),
    ),
    (
        "bootstrap-from-reset-obs trace-crosses-episode",
        gae(next_values=lambda following, **_: following, cut=lambda cut, **_: 0 * cut),
    ),
    (
        "truncation-as-termination trace-crosses-episode",
        gae(stop=lambda cut, **_: cut, cut=lambda cut, **_: 0 * cut),
    ),
]


def returns_of(function):
    return lambda rewards, values, next_values, last_value, terminated, truncated, gamma, gae_lambda: (
        function(rewards, values, next_values, last_value, terminated, truncated, gamma, gae_lambda)[1]
    )


def scaler(rewards, gamma, clear_before, clear_after):
    sums, running = [], 0
    for reward, early, late in zip(rewards, clear_before, clear_after, strict=True):
        running = gamma * running * (1 - early) + reward
        sums.append(running)
        running = running * (1 - late)
    return sums


STRANGERS = [
    *(("gae", *row) for row in IN_BOTH + IN_GAE),
    *(("returns", findings, returns_of(function)) for findings, function in IN_BOTH),
    ("returns", "", discounted),
    (
        "returns",
        "one-step-returns",
        lambda rewards, next_values, dones, gamma: rewards + gamma * next_values * (1 - dones),
    ),
    (
        "returns",
        "whole-episodes-only standardized-returns",
        lambda rewards, dones, gamma: whiten(np.array(discounted(rewards, dones, 0, gamma)), ddof=1),
    ),
    (
        "gae",
        "whole-episodes-only wrong-trace-decay",
        lambda rewards, values, dones, gamma, gae_lambda: discounted(rewards, dones, 0, gamma) - values,
    ),
    ("returns", "whole-episodes-only", lambda rewards, gamma: discounted(rewards, 0 * rewards, 0, gamma)),
    (
        "returns",
        "",
        lambda rewards, next_values, terminated, gamma: discounted(
            rewards, terminated, next_values[-1], gamma
        ),
    ),
    ("reward_accumulator", "", lambda rewards, gamma, dones: scaler(rewards, gamma, 0 * dones, dones)),
    (
        "reward_accumulator",
        "",
        lambda rewards, gamma, episode_starts: scaler(rewards, gamma, episode_starts, 0 * rewards),
    ),
    (
        "reward_accumulator",
        "return-accumulator-reset",
        lambda rewards, gamma, terminated, truncated: scaler(rewards, gamma, terminated, 0 * rewards),
    ),
    (
        "reward_accumulator",
        "return-accumulator-reset",
        lambda rewards, gamma, dones, truncated: scaler(rewards, gamma, dones, 0 * dones),
    ),
    (
        "reward_accumulator",
        "return-accumulator-reset",
        lambda rewards, gamma, terminated, dones: scaler(rewards, gamma, terminated, dones),
    ),
    (
        "reward_accumulator",
        "reward-scaler-gamma",
        lambda rewards, gamma, dones: scaler(rewards, 0.99, 0 * dones, dones),
    ),
]
