"""refppo beside Stable-Baselines3 on CartPole, in turn, each run in a fresh process with one thread.

python -m benchmarks.speed [--rounds N] [--only NAME ...] [--out FILE]
"""

import argparse
import json
import multiprocessing
import resource
from pathlib import Path
from statistics import fmean, median
from time import process_time
from typing import NamedTuple

import gymnasium

TASK, SOLVED, WINDOW, PATIENCE = "CartPole-v1", 475, 100, 300_000


class Shape(NamedTuple):
    environments: int
    rollout: int
    epochs: int
    minibatch: int
    updates: int  # that are timed, after one that warms up
    memory: int = 0


SHAPES = {
    "4x128": Shape(4, 128, 4, 128, 20),
    "1x2048": Shape(1, 2048, 10, 64, 2),
    "64x128": Shape(64, 128, 4, 2048, 6),
    "lstm": Shape(4, 128, 4, 128, 6, memory=64),
}


def our_config(shape, seed):
    import refppo

    settings = shape and {
        "num_envs": shape.environments,
        "rollout_steps": shape.rollout,
        "epochs": shape.epochs,
        "minibatch_size": shape.minibatch,
        "memory_size": shape.memory,
        # The rest are Stable-Baselines3's defaults, where ours differ.
        "learning_rate": 3e-4,
        "decay_learning_rate": False,
        "normalize_observations": False,
        "scale_rewards": False,
    }
    return refppo.Config(seed=seed, **settings or {})


def ours(shape, seed, make):
    """A function that does one update. With no shape, the library's own defaults apply."""
    import refppo

    return refppo.Trainer(make, our_config(shape, seed)).step


def bare(shape, seed, make):
    from benchmarks.bare import Bare

    return Bare(make, our_config(shape, seed)).step


def theirs(shape, seed, make):
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_num_threads(1)
    environments = DummyVecEnv([make] * (shape.environments if shape else 1))
    settings = {"seed": seed, "device": "cpu"}
    if shape:
        settings |= {"n_steps": shape.rollout, "n_epochs": shape.epochs, "batch_size": shape.minibatch}
    if shape and shape.memory:
        from sb3_contrib import RecurrentPPO

        one_lstm = {"lstm_hidden_size": shape.memory, "shared_lstm": True, "enable_critic_lstm": False}
        model = RecurrentPPO("MlpLstmPolicy", environments, policy_kwargs=one_lstm, **settings)
    else:
        model = PPO("MlpPolicy", environments, **settings)
    model.set_logger(Logger(None, []))  # or each call of `learn` would make a folder for logs
    return lambda: model.learn(1, reset_num_timesteps=False)


def environment_only(shape, seed, make):
    """No learner could be faster than this."""
    environment = make()
    environment.reset(seed=seed)

    def play():
        for step in range(shape.environments * shape.rollout):
            if any(environment.step(step % 2)[2:4]):
                environment.reset()

    return play


def speed(learner, shape, seed):
    update = learner(shape, seed, lambda: gymnasium.make(TASK, disable_env_checker=True))
    update()
    start = process_time()
    for _ in range(shape.updates):
        update()
    rate = shape.updates * shape.environments * shape.rollout / (process_time() - start)
    return rate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes


def time_to_solve(learner, seed):
    """CPU seconds and steps until the last 100 training episodes average 475, which is Gymnasium's bar."""
    lengths = []

    class Recorded(gymnasium.Wrapper):
        length = 0

        def step(self, action):
            outcome, self.length = self.env.step(action), self.length + 1
            if any(outcome[2:4]):
                lengths.append(self.length)  # CartPole pays 1 a step
                self.length = 0
            return outcome

    update = learner(None, seed, lambda: Recorded(gymnasium.make(TASK, disable_env_checker=True)))
    start = process_time()
    while len(lengths) < WINDOW or fmean(lengths[-WINDOW:]) < SOLVED:
        if sum(lengths) > PATIENCE:
            return None
        update()
    return {"cpu_seconds": round(process_time() - start, 1), "steps_in_finished_episodes": sum(lengths)}


def alone(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def compare(shape, rounds):
    ceilings = {"environment": environment_only} | ({} if shape.memory else {"bare": bare})
    learners = {"refppo": ours, "peer": theirs} | ceilings
    runs = [
        {name: alone(speed, each, shape, seed) for name, each in learners.items()} for seed in range(rounds)
    ]
    return {
        "ratios_to_peer": {
            name: sorted(round(run[name][0] / run["peer"][0], 2) for run in runs)
            for name in ("refppo", *ceilings)
        },
        "steps_per_cpu_second": {name: round(median(run[name][0] for run in runs)) for name in learners},
        "peak_megabytes": {name: round(max(run[name][1] for run in runs)) for name in ("refppo", "peer")},
    }


def solve(rounds):
    runs = [(alone(time_to_solve, ours, seed), alone(time_to_solve, theirs, seed)) for seed in range(rounds)]
    return dict(zip(("refppo", "peer"), zip(*runs, strict=True), strict=True))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, choices=range(1, 21), default=3, metavar="N")
    parser.add_argument("--only", nargs="+", choices=[*SHAPES, "solve"], default=[*SHAPES, "solve"])
    parser.add_argument("--out", type=Path)
    given, results = parser.parse_args(argv), {"format_version": 1}
    for name in given.only:
        results[name] = compare(SHAPES[name], given.rounds) if name in SHAPES else solve(given.rounds)
        print(name, json.dumps(results[name]), flush=True)
    if given.out:
        given.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
