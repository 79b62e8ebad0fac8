"""Time refppo's Episode beside RLlib's SingleAgentEpisode, and its own cost as episodes grow.

`make bench-episode` runs it. Calls are timed in CPU time. The two classes take turns and each keeps its best
round, so that a busy machine slows both alike.

Observations are four float32 numbers, held in lists unless a call's name says arrays. The calls marked shared
pass `copy=False`, and so do the same work as RLlib. refppo's constructor makes lists of its own, and each
padded item gets its own array, checked for rounding.
"""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
from copy import deepcopy
from pathlib import Path
from time import process_time
from timeit import Timer

import numpy as np
import ray
from gymnasium.spaces import Box
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from refppo.episode import Episode, load_episodes, save_episodes

ROUNDS = 15
CALLS = {  # name: statement, and how often a round runs it
    "add a step": ("plain.add_env_step(observation, 1, 1.0, {})", 20_000),
    "add a step with an output": ("lists.add_env_step(observation, 1, 1.0, {}, **outputs)", 20_000),
    "get one": ("lists.get_observations(-1)", 20_000),
    "get one, arrays": ("arrays.get_observations(-1)", 20_000),
    "get a list of 3": ("lists.get_observations([1, 5, 9])", 10_000),
    "get a slice": ("lists.get_observations(slice(-10, None))", 10_000),
    "get all, arrays": ("arrays.get_observations()", 10_000),
    "get 4, 2 of them filled": ("lists.get_observations(slice(-2, 2), **filled)", 1_000),
    "slice 10 steps": ("lists[100:110]", 500),
    "slice 100 steps": ("lists[100:200]", 200),
    "slice 1,000 steps": ("lists[:]", 50),
    "slice 1,000 steps, shared": ("lists.slice(slice(None), **shared)", 200),
    "slice 100 steps, arrays": ("arrays[100:200]", 200),
    "slice 1,000 steps, arrays": ("arrays[:]", 100),
    "slice 1,000 steps, arrays, shared": ("arrays.slice(slice(None), **shared)", 200),
    "cut": ("lists.cut(1)", 500),
    "construct, empty": ("kind()", 1_000),
    "construct from 1,000 steps": ("kind(**data)", 200),
}


def data_of(steps):
    """CartPole's shapes, with one extra model output."""
    return {
        "observations": [np.zeros(4, np.float32) for _ in range(steps + 1)],
        "infos": [{} for _ in range(steps + 1)],
        "actions": [1] * steps,
        "rewards": [1.0] * steps,
        "extra_model_outputs": {"log_prob": [-0.5] * steps},
        "len_lookback_buffer": 0,
    }


def names_for(kind):
    data, observation = data_of(1_000) | {"observation_space": Box(-1, 1, (4,))}, np.zeros(4, np.float32)
    return {
        "kind": kind,
        "data": data,
        "observation": observation,
        "outputs": {"extra_model_outputs": {"log_prob": -0.5}},
        "filled": {"fill": 0.0, "neg_index_as_lookback": True},
        "shared": {"copy": False} if kind is Episode else {},  # RLlib's slices always share
        "plain": kind(observations=[observation]),
        "lists": kind(**deepcopy(data)),
        "arrays": kind(**deepcopy(data)).to_numpy(),
    }


def time_call(statement, number):
    best = dict.fromkeys((Episode, SingleAgentEpisode), float("inf"))
    for _ in range(ROUNDS):
        for kind in best:
            seconds = Timer(statement, timer=process_time, globals=names_for(kind)).timeit(number)
            best[kind] = min(best[kind], seconds / number * 1e6)
    ours, theirs = best.values()
    return {"refppo_us": round(ours, 2), "rllib_us": round(theirs, 2), "ratio": round(ours / theirs, 2)}


def time_import(module):
    """Seconds on the wall clock that the import takes in a new interpreter: the best of five."""
    program = f"from time import perf_counter as now; start = now(); import {module}; print(now() - start)"
    return round(min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(5)), 2)


def time_growth(steps, path):
    """Microseconds for each step, which stay level if the cost is linear."""
    episode, observation = Episode(), np.zeros(4, np.float32)

    def record():
        episode.add_env_reset(observation)
        for _ in range(steps):
            episode.add_env_step(observation, 1, 1.0)

    def rejoin():
        joined = episode[:0]
        for start in range(0, steps, 100):
            joined.concat_episode(episode[start : start + 100])

    stages = {
        "record": record,
        "slice into hundreds and concat": rejoin,
        "state round trip": lambda: Episode.from_state(episode.get_state()),
        "save and load": lambda: (save_episodes(path, [episode]), load_episodes(path)),
        "to_numpy": episode.to_numpy,
    }
    return {
        name: round(Timer(call, timer=process_time).timeit(1) / steps * 1e6, 2)
        for name, call in stages.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, help="also write the results to this file")
    parser.add_argument("--only", metavar="WORD", help="just print the calls whose names hold this word")
    options = parser.parse_args()
    if options.only:
        for name, call in CALLS.items():
            if options.only in name:
                print(f"{name}: {time_call(*call)}")
        return
    results = {
        "versions": {"python": platform.python_version(), "numpy": np.__version__, "ray": ray.__version__},
        "calls": {name: time_call(*call) for name, call in CALLS.items()},
        "import_s": {
            "refppo": time_import("refppo.episode"),
            "numpy alone": time_import("numpy"),
            "rllib": time_import(SingleAgentEpisode.__module__),
        },
    }
    with tempfile.TemporaryDirectory() as folder:
        results["us_per_step"] = {
            steps: time_growth(steps, Path(folder, "file")) for steps in (10**4, 10**5, 10**6)
        }
    text = json.dumps(results, indent=1) + "\n"
    print(text, end="")
    if options.out:
        options.out.write_text(text)


if __name__ == "__main__":
    main()
