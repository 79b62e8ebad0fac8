"""The probes' tables as registered Gymnasium environments."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from refppo.oracle.formula import Array
from refppo.oracle.probes.tables import CONTINUOUS, END, MASKS, PROBES, Move, Probe


def visible(state: str) -> str:
    return state.partition(",")[0]


class Choices(gymnasium.Env[Array, Any]):
    """A probe with Discrete actions. The observation is one-hot."""

    def __init__(self, name: str, render_mode: str | None = None) -> None:
        """There is nothing to render, but many trainers pass a mode to every environment."""
        self.probe = PROBES[name]
        self.visible_states = [*dict.fromkeys(map(visible, self.probe.states)), END]
        self.action_count = max(map(len, self.probe.states.values()))
        self.observation_space = Box(0, 1, (len(self.visible_states),))
        self.action_space = self.actions()

    def actions(self) -> gymnasium.Space[Any]:
        return Discrete(self.action_count)

    def read(self, action: float) -> float:
        """An action in the terms of the probe's table."""
        if action not in range(self.action_count):
            raise ValueError(f"the action {action:g} is not in {self.action_space}")
        return action

    def move(self, action: float) -> Move:
        moves = self.probe.states[self.state]
        return moves[int(action) % len(moves)]

    def action_masks(self) -> Array:
        """The legal actions, by the name under which sb3-contrib asks for them."""
        return np.array(self.probe.masks.get(self.state, [1] * self.action_count), np.int8)

    def enter(self, state: str) -> tuple[Array, dict[str, Any]]:
        self.state = state
        observation = np.array([each == visible(state) for each in self.visible_states], np.float32)
        return observation, {"action_mask": self.action_masks()} if self.probe.masks else {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        starts = [*self.probe.best, *self.probe.values]
        return self.enter(starts[self.np_random.integers(len(starts))])

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        move = self.move(self.read(np.asarray(action).item()))
        observation, info = self.enter(move.then)
        return observation, float(move.reward), move.terminated, False, info


class Signs(Choices):
    """The same for a trainer that has only Box actions: a positive one is action 1, and any other is 0."""

    def actions(self) -> Box:
        return Box(-1, 1)

    def read(self, action: float) -> float:
        return action > 0


class Targets(Choices):
    """The continuous probe. The reward is 0 at the bounds, so clipping cannot move the best mean action."""

    def actions(self) -> Box:
        return Box(-4, 4)

    def read(self, action: float) -> float:
        return action

    def move(self, action: float) -> Move:
        return Move(max(1 - abs(action - self.probe.best[self.state]) / 2, 0))


def register(probe: Probe, kind: type[Choices], suffix: str = "") -> str:
    """Returns the id with its module, by which another process can make the environment too."""
    name = f"Probe{probe.name.title().replace('-', '')}{suffix}-v0"
    entry_point = f"{__name__}:{kind.__name__}"
    gymnasium.register(name, entry_point, max_episode_steps=probe.time_limit, kwargs={"name": probe.name})
    return f"{__package__}:{name}"


IDS = {name: register(probe, Targets if probe is CONTINUOUS else Choices) for name, probe in PROBES.items()}
BOX_IDS = {
    name: IDS[name] if probe is CONTINUOUS else register(probe, Signs, "Box")
    for name, probe in PROBES.items()
    if probe is not MASKS
}
