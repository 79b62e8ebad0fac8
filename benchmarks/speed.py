"""refppo beside Stable-Baselines3 and SBX on CartPole. Each has a process of its own, on the same core.

The equal settings are Stable-Baselines3's defaults, apart from the sizes. Each learner gets two updates to
warm up and compile. They then take ten turns each, since the machine's speed drifts. The recurrent case has
one LSTM of 64 units for actor and critic. From each library's own defaults, the time runs until the last 100
training episodes average 475, without imports but with SBX's compilation.

`make bench` installs SBX into .venv, and takes about a quarter of an hour.

python -m benchmarks.speed [--rounds N] [--only NAME ...] [--out FILE]
"""

import argparse
import json
import os
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median
from time import process_time
from typing import NamedTuple

import gymnasium

from benchmarks.common import alone, commit, new_process, peak_megabytes

TASK, SOLVED, WINDOW, PATIENCE = "CartPole-v1", 475, 100, 300_000
TURNS = 10  # that are timed, after two updates that warm up and compile


class Shape(NamedTuple):
    environments: int
    rollout: int
    epochs: int
    minibatch: int
    updates: int  # in each turn
    memory: int = 0


SHAPES = {
    "4x128": Shape(4, 128, 4, 128, 8),
    "1x2048": Shape(1, 2048, 10, 64, 1),
    "64x128": Shape(64, 128, 4, 2048, 1),
    "16x128": Shape(16, 128, 10, 256, 2),
    "lstm": Shape(4, 128, 4, 128, 2, memory=64),
}


def ours(shape, seed, make, **changes):
    """A function that does one update. With no shape, the library's own defaults apply."""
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
    return refppo.Trainer(make, refppo.Config(seed=seed, **(settings or {}) | changes)).step


def peer(algorithm, policy, shape, seed, make, **settings):
    import torch
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_num_threads(1)
    environments = DummyVecEnv([make] * (shape.environments if shape else 1))
    if shape:
        settings |= {"n_steps": shape.rollout, "n_epochs": shape.epochs, "batch_size": shape.minibatch}
    model = algorithm(policy, environments, seed=seed, device="cpu", **settings)
    model.set_logger(Logger(None, []))  # or each call of `learn` would make a folder for logs
    return lambda: model.learn(1, reset_num_timesteps=False)


def sb3(shape, seed, make):
    if shape and shape.memory:
        from sb3_contrib import RecurrentPPO

        one_lstm = {"lstm_hidden_size": shape.memory, "shared_lstm": True, "enable_critic_lstm": False}
        return peer(RecurrentPPO, "MlpLstmPolicy", shape, seed, make, policy_kwargs=one_lstm)
    from stable_baselines3 import PPO

    return peer(PPO, "MlpPolicy", shape, seed, make)


def sbx(shape, seed, make):
    from sbx import PPO

    return peer(PPO, "MlpPolicy", shape, seed, make)


def environment_only(shape, seed, make):
    """No learner could be faster than this."""
    environment = make()
    environment.reset(seed=seed)

    def play():
        for step in range(shape.environments * shape.rollout):
            if any(environment.step(step % 2)[2:4]):
                environment.reset()

    return play


def make_task():
    return gymnasium.make(TASK, disable_env_checker=True)


def start(learner, shape, seed):
    global update  # of this process's one learner
    update = learner(shape, seed, make_task)
    update()
    update()


def time_updates(count):
    before = process_time()
    for _ in range(count):
        update()
    return process_time() - before


def race(learners, shape, seed):
    """Each one's steps per CPU second, and peak memory. They take turns, since a machine's speed drifts."""
    with ExitStack() as stack:
        pools = {name: stack.enter_context(new_process()) for name in learners}
        for name, pool in pools.items():
            pool.apply(start, (learners[name], shape, seed))
        seconds = dict.fromkeys(learners, 0.0)
        for _ in range(TURNS):
            for name, pool in pools.items():
                seconds[name] += pool.apply(time_updates, [shape.updates])
        steps = TURNS * shape.updates * shape.environments * shape.rollout
        return {name: (steps / seconds[name], pool.apply(peak_megabytes)) for name, pool in pools.items()}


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

    update = learner(None, seed, lambda: Recorded(make_task()))
    before = process_time()
    while len(lengths) < WINDOW or fmean(lengths[-WINDOW:]) < SOLVED:
        if sum(lengths) > PATIENCE:
            return None
        update()
    return {"cpu_seconds": round(process_time() - before, 1), "steps_in_finished_episodes": sum(lengths)}


def compare(shape, rounds):
    others = {} if shape.memory else {"sbx": sbx, "environment": environment_only}  # SBX has no LSTM
    learners = {"refppo": ours, "sb3": sb3} | others
    runs = [race(learners, shape, seed) for seed in range(rounds)]
    return {
        "ratios_to_sb3": {
            name: [round(run[name][0] / run["sb3"][0], 2) for run in runs] for name in ("refppo", *others)
        },
        "steps_per_cpu_second": {name: round(median(run[name][0] for run in runs)) for name in learners},
        "peak_megabytes": {name: round(max(run[name][1] for run in runs)) for name in learners},
    }


def solve(rounds):
    learners = {"refppo": ours, "sb3": sb3, "sbx": sbx}
    runs = [
        {name: alone(time_to_solve, each, seed) for name, each in learners.items()} for seed in range(rounds)
    ]
    return {name: [run[name] for run in runs] for name in learners}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, choices=range(1, 21), default=3, metavar="N")
    parser.add_argument("--only", nargs="+", choices=[*SHAPES, "solve"], default=[*SHAPES, "solve"])
    parser.add_argument("--out", type=Path)
    given, results = parser.parse_args(argv), {"format_version": 2, "commit": commit()}
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # or JAX would spend CPU time on idle threads
    for name in given.only:
        results[name] = compare(SHAPES[name], given.rounds) if name in SHAPES else solve(given.rounds)
        print(name, json.dumps(results[name]), flush=True)
    if given.out:
        given.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
