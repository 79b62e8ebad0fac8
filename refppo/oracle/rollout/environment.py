"""A Gymnasium environment that follows a plot, and writes what really happened in its script's log.

Every observation is drawn afresh, so a stored one tells the environment, episode and step that it is from.
"""

from typing import Any

import gymnasium
import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.rollout.script import CENTERS, CHOICES, HIGH, LOW, Script

# The episodes, in turn: each one's length and how it ends. Environment n starts with the nth.
PLOT = (
    (3, "truncated"),
    (2, "terminated"),
    (4, "terminated and truncated"),
    (1, "truncated"),
    (5, "truncated"),
    (1, "terminated"),
    (7, "terminated"),
)


class ScriptedEnvironment(gymnasium.Env[Array, Any]):
    def __init__(self, script: Script) -> None:
        self.script, self.finished = script, 0
        self.observation_space = gymnasium.spaces.Box(np.float32(CENTERS - 1), np.float32(CENTERS + 1))
        is_continuous = script.actions == "continuous"
        self.action_space = (
            gymnasium.spaces.Box(LOW, HIGH) if is_continuous else gymnasium.spaces.Discrete(CHOICES)
        )
        self.now: Case = {"episode": -1}

    def reset(self, *, seed: int | None = None, options: Case | None = None) -> tuple[Array, Case]:
        super().reset(seed=seed)
        if self not in self.script.environments:  # only now, since a copy never runs __init__
            self.script.environments.append(self)
        number = self.script.environments.index(self)
        self.length, self.ending = PLOT[(number + self.finished) % len(PLOT)]
        # Two episodes have the same luck only if they have the same random numbers.
        episode = {"environment": number, "episode": self.now["episode"] + 1, "luck": self.np_random.random()}
        return self._observe(episode | {"step": 0})

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Case]:
        now = self.now
        if "step" not in now or now["step"] == self.length:
            raise InputError("a scripted environment needs a reset before this step: check the adapter")
        is_last = now["step"] + 1 == self.length
        terminated, truncated = (is_last and flag in self.ending for flag in ("terminated", "truncated"))
        # No scaling changes a sign or a 0. So what is stored at a time limit can only be a bootstrap.
        size = self.script.generator.uniform(1, 2)
        reward = 0.0 if truncated else float(self.script.generator.choice([-size, size]))
        now |= {"acted": True, "rewards": reward, "terminated": terminated, "truncated": truncated}
        now["actions"] = np.array(action, float).reshape(now["actions"].shape)
        self.finished += is_last
        observation, info = self._observe(now | {"step": now["step"] + 1})
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> Array:
        """Which actions are legal now. The name is the one that sb3-contrib looks for."""
        return np.array(self.now["legal"])

    def _observe(self, place: Case) -> tuple[Array, Case]:
        generator, is_masked = self.script.generator, self.script.actions == "masked"
        observation = generator.uniform(CENTERS - 1, CENTERS + 1).astype(np.float32)
        forbidden = generator.integers(CHOICES + 1) if is_masked else None  # at times, none of them
        self.now = place | dict.fromkeys(("acted", "terminated", "truncated"), False)
        self.now |= {
            "observations": observation.tolist(),
            "legal": [choice != forbidden for choice in range(CHOICES)],
            "actions": np.zeros(self.action_space.shape or 1),
            "rewards": 0,
        }
        self.script.log.append(self.now)
        return observation, {"action_mask": self.action_masks().astype(np.int8)} if is_masked else {}
