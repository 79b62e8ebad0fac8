"""How often each 95% interval contains the true value, over samples whose distribution is known.

Coverage counts only the samples that got an interval. A failed run ranks below all others. Two distributions
are 10,000 real results each: a fixed player against the random agent at tic-tac-toe, and random actions on
CartPole.

python -m benchmarks.intervals > benchmarks/intervals.json
"""

import json

import gymnasium
import numpy as np
from scipy import stats

from refppo.arena.agents import RandomAgent
from refppo.arena.games import make_game
from refppo.arena.matches import Schedule, play_match
from refppo.intervals import iqm_interval, mean_interval

SAMPLES, POPULATION, PLAYED = 4000, 1_000_000, 10_000


class FirstFree:
    def act(self, observation, info):
        return info["action_mask"].argmax()


def tic_tac_toe_deals():
    game, agents = make_game("classic/tictactoe_v3"), [FirstFree(), RandomAgent()]
    returns = play_match(game, agents, Schedule(episodes=2 * PLAYED), rotate=True)
    game.close()
    return returns[:, 0].reshape(PLAYED, 2).mean(axis=1)


def cartpole_episodes(generator):
    with gymnasium.make("CartPole-v1") as environment:
        for seed in range(PLAYED):
            environment.reset(seed=seed)
            steps = 1
            while not any(environment.step(generator.integers(2))[2:4]):
                steps += 1
            yield float(steps)


def populations(generator):
    """Each stands for a distribution: its statistic is the true value, and samples are drawn from it."""
    normal, chance = generator.normal(size=POPULATION), generator.random(POPULATION)
    return {
        "normal": normal,
        "log-normal": np.exp(normal),
        "62% at a ceiling": np.minimum(normal + 0.3, 0),
        "2% losses, else wins": 1.0 * (chance > 0.02),
        **{f"{share}% collapse": (chance > share / 100) + 0.03 * normal for share in (2, 10, 26, 50)},
        "10% fail": np.where(chance < 0.1, -np.inf, normal),
        "tic-tac-toe deals": tic_tac_toe_deals(),
        "CartPole episodes": np.array([*cartpole_episodes(generator)]),
    }


def students(values):
    return stats.t.interval(0.95, len(values) - 1, np.mean(values), stats.sem(values) or 1e-12)


def tukey_mclaughlin(values):
    return stats.mstats.trimmed_mean_ci(values, limits=(0.25, 0.25))


def coverage(interval, population, truth, size):
    """In percent: of the samples, those that got an interval, and of these, those in which it was right."""
    samples = np.random.default_rng(size).choice(population, (SAMPLES, size)).tolist()
    found = [ends for ends in map(interval, samples) if ends is not None]
    covered = sum(low <= truth <= high for low, high in found)
    return {"given": round(100 * len(found) / SAMPLES, 1), "covered": round(100 * covered / len(found), 1)}


def main():
    figures = {}
    for name, population in populations(np.random.default_rng(0)).items():
        mean, iqm = population.mean(), stats.trim_mean(population, 0.25)
        cases = [(iqm_interval, iqm, size) for size in (10, 13, 20, 50)]
        if np.isfinite(mean):
            cases += [(tukey_mclaughlin, iqm, 5), (students, mean, 50)]
            cases += [(mean_interval, mean, size) for size in (30, 50, 100, 500)]
        figures[name] = {
            f"{interval.__name__}, {size}": coverage(interval, population, truth, size)
            for interval, truth, size in cases
        }
    print(json.dumps({"format_version": 1, "samples": SAMPLES, "coverage": figures}, indent=1))


if __name__ == "__main__":
    main()
