"""The `curiosity` suite of benchmarks.learning: the arms of examples/count_bonus.py, and three ablations."""

import time

import refppo
from examples import count_bonus


class Episodic(refppo.Curiosity):
    outlives_termination = False


class WeakEpisodic(Episodic):
    def __init__(self):
        super().__init__(strength=0.1)


ARMS = count_bonus.ARMS | {
    "curiosity-weak": {"curiosity": 0.1},
    "curiosity-episodic": {"signals": [f"{__name__}:Episodic"]},
    "curiosity-weak-episodic": {"signals": [f"{__name__}:WeakEpisodic"]},
}


def measure(arm, seed):
    start = time.process_time()
    result = count_bonus.trial(seed, **ARMS[arm])
    return {"arm": arm, "seed": seed} | result | {"cpu_seconds": round(time.process_time() - start, 1)}
