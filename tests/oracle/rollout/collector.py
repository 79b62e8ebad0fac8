"""A small collector in NumPy, with a switch for each fault and convention. Its maths is its own."""

import numpy as np
import pytest

from refppo import oracle
from refppo.oracle.rollout.alignment import align, read_rows

GAMMA, LAMBDA = 0.9, 0.7


def critic(observations):
    return np.sin(observations @ [1.0, 2.0, -1.5, 0.5]) * 2


def remembering(observations):
    """A critic with memory: half of the last value stays."""
    values = critic(observations)
    for step in range(1, len(values)):
        values[step] += values[step - 1] / 2
    return values


def choice_log_probs(observation, legal, shift=0.0):
    logits = np.where(legal, observation[:3] + shift * np.arange(3), -np.inf)
    return logits - np.log(np.exp(logits).sum())


class Column:
    """One environment's part of a collector."""

    def __init__(self, script, number, switches, seed):
        self.on = switches.__contains__
        self.environment, self.kind = script.make(), script.actions
        self.generator = np.random.default_rng([seed, number])
        self.memory = self.replay = self.running = self.tally = 0.0
        self.sums, self.returns, self.seen = [], [], []
        self.begin(seed=seed if self.on("same-seed-everywhere") else seed + number)
        self.ended = False

    def begin(self, seed=None):
        self.observation, _ = self.environment.reset(seed=seed)
        self.starts = True
        if not self.on("memory-outlives-episode"):
            self.memory = 0.0

    def value(self, observation):
        return critic(observation) + (self.memory / 2 if self.on("memory") else 0)

    def choose(self):
        legal = self.environment.action_masks()
        logs = choice_log_probs(self.observation, legal | self.on("mask-ignored-when-acting"))
        action = self.generator.choice(3, p=np.exp(logs))
        legal |= self.on("mask-missing-in-update") or self.on("mask-ignored-when-acting")
        again = choice_log_probs(self.observation, legal, shift=self.on("sampler-scorer-mismatch"))
        return action, action, logs[action], again[action]

    def control(self):
        space, sample = self.environment.action_space, self.generator.normal(size=2)
        stored, sent = sample, sample.clip(space.low, space.high)
        if self.on("tanh"):
            sent = np.tanh(sample)
            if not self.on("squashed-not-rescaled"):
                sent = space.low + (sent + 1) / 2 * (space.high - space.low)
        if self.on("clipped-action-stored"):
            stored = sent
        again = -(stored**2).sum() / 2
        if self.on("tanh-term-one-side"):
            again -= np.log(1 - np.tanh(sample) ** 2 + 1e-6).sum()
        return stored, sent, -(sample**2).sum() / 2, again

    def step(self):
        stored, sent, old_log_prob, log_prob = self.control() if self.kind == "continuous" else self.choose()
        row = {"observations": self.observation, "actions": stored, "episode_starts": self.starts}
        row |= {"mask": not self.ended, "values": self.value(self.observation)}
        self.memory, self.starts = row["values"], False
        if self.ended:  # the filler of next-step autoreset
            self.begin()
            reached, reward, terminated, truncated = self.observation, 0.0, False, False
            self.ended = False
            self.sums += [0.0] * self.on("reward-stats-autoreset")
        else:
            self.seen.append(self.observation)
            reached, reward, terminated, truncated, _ = self.environment.step(sent)
            self.observation = reached
            self.count(reward, terminated, truncated)
        done = terminated or truncated
        if self.on("replay-resets-early"):  # the update's memory differs from here until it is next cleared
            self.replay = self.replay or (done and not row["episode_starts"])
        row |= {"old_log_probs": old_log_prob, "log_probs": log_prob + self.replay / 10}
        row |= {"rewards": reward, "terminated": terminated, "truncated": truncated, "dones": done}
        row |= {"next_observations": reached, "final": self.value(reached)}
        if done and self.on("next-step"):
            self.ended = True
        elif done:
            self.begin()
        return row | {"following": self.value(self.observation)}

    def count(self, reward, terminated, truncated):
        gamma = 0.99 if self.on("reward-scaler-gamma") else GAMMA
        if self.on("return-accumulator-reset"):
            self.running = gamma * self.running * (not terminated) + reward
        else:
            self.running = gamma * self.running + reward
        self.sums.append(self.running)
        self.tally += reward
        if terminated or truncated:
            self.returns.append(self.tally)
            self.tally = 0.0
            self.running *= self.on("return-accumulator-reset")


def add_targets(rows, on):
    """GAE over [T, N], as a library would write it."""
    values, terminated, truncated = rows["values"], rows["terminated"], rows["truncated"]
    following, final = rows.pop("following"), rows.pop("final")
    if on("scaled"):
        rows["rewards"] = rows["rewards"] / 2
    if on("bootstrap-from-reset-obs"):
        final = following
    if on("bootstrap-from-current-obs"):
        final = values
    stops = terminated & ~truncated if on("terminal-bootstrapped") else terminated
    cuts, next_values = rows["dones"], np.where(truncated, final, following)
    if on("bootstrap-in-reward"):
        rows["rewards"] = rows["rewards"] + GAMMA * final * (truncated & ~stops)
    if on("bootstrap-in-reward") or on("truncation-as-termination"):
        stops = cuts
    if on("truncation-not-a-boundary"):
        cuts, next_values = terminated, following
    if on("done-off-by-one"):
        stops, cuts = np.roll(stops, -1, axis=0), np.roll(cuts, -1, axis=0)
    if on("stale-bootstrap"):
        next_values[-1] = values[-1]
    advantages, carried = np.zeros_like(values), 0
    for t in reversed(range(len(values))):
        delta = rows["rewards"][t] + GAMMA * next_values[t] * ~stops[t] - values[t]
        advantages[t] = carried = delta + GAMMA * LAMBDA * ~cuts[t] * carried
    rows["returns"] = advantages + values
    if on("standardized-advantages") or on("fillers-counted"):
        counted = advantages[rows["mask"] | on("fillers-counted")]
        advantages = (advantages - counted.mean()) / counted.std(ddof=1)
    rows["advantages"] = advantages


def collect(switches="", kind="discrete", steps=14, environments=3, seed=0, before=0):
    """The script, and all that can be passed about a rollout that follows `before` earlier steps."""
    script, switches = oracle.Script(kind, seed), switches.split()
    columns = [Column(script, number, switches, seed) for number in range(environments)]
    for column in columns:
        for _ in range(before):
            column.step()
        column.tally *= "tally-lost-at-cut" not in switches
    table = [[column.step() for column in columns] for _ in range(steps)]
    rows = {name: np.array([[row[name] for row in line] for line in table]) for name in table[0][0]}
    add_targets(rows, switches.__contains__)
    if "autoreset-row-trained" in switches:
        del rows["mask"]
    sums, seen, returns = (
        np.array([each for column in columns for each in getattr(column, name)], float)
        for name in ("sums", "seen", "returns")
    )
    axis = None if "stats-over-features" in switches else 0
    return script, rows | {
        "gamma": GAMMA,
        "gae_lambda": LAMBDA,
        "episode_returns": returns,
        "reward_moments": (sums.mean(), sums.var(), len(sums) + 1e-4),
        "observation_moments": (seen.mean(axis), seen.var(axis)),
    }


def check(switches="", only=None, **sizes):
    """The report on a rollout, of which `only` these are passed, beside the observations and the mask."""
    script, stored = collect(switches, **sizes)
    function = remembering if "memory" in switches.split() else critic
    return oracle.check_rollout(script, function, **(stored if only is None else some(stored, only)))


def some(stored, names):
    return {name: stored[name] for name in ["observations", "mask", *names.split()] if name in stored}


def aligned(script, stored):
    return align(script, read_rows(some(stored, ""), script))


def names(report):
    return " ".join(finding.name for finding in report.findings)


def gaps(report):
    """What is not checked, for another reason than that it was not passed."""
    return [gap for gap in report.not_checked if ": pass " not in gap and not gap.startswith("A rollout")]


def refusal(*arguments, **stored):
    with pytest.raises(oracle.InputError) as caught:
        oracle.check_rollout(*arguments, **stored)
    return str(caught.value)


def mostly(name):
    return (
        f"most {name} do not go with their observations: make the adapter pass those that were acted on, "
        "every array in one order, and the critic as it was then"
    )
