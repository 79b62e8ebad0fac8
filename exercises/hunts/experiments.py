"""What both checkups share: a toy environment, and the printing of results. It is copied beside them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces


@dataclass
class Toy(gymnasium.Env[Any, Any]):
    """`observe` maps the time to an observation of three numbers. `reward` takes the time and the action."""

    length: int = 1
    observe: Callable[[int], Any] = lambda time: [0, 0, 0]
    reward: Callable[[int, Any], float] = lambda time, action: 0
    ends_by_time_limit: bool = False
    continuous: bool = False
    mask: Sequence[int] | None = None

    def __post_init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = spaces.Box(-1, 1, (1,)) if self.continuous else spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.time = 0
        return self.observe(0), {"action_mask": self.mask}

    def step(self, action: Any) -> Any:
        reward = self.reward(self.time, action)
        self.time += 1
        over = self.time == self.length
        terminated, truncated = over and not self.ends_by_time_limit, over and self.ends_by_time_limit
        return self.observe(self.time), reward, terminated, truncated, {"action_mask": self.mask}


def show(numbers: Any) -> str:
    return ", ".join(f"{round(number, 1) + 0:g}" for number in np.ravel(numbers))


def run(answers: Mapping[Callable[[], Any], Any]) -> None:
    """Print each experiment's docstring and result, and the right answer if that differs."""
    torch.set_num_threads(1)
    for experiment, expected in answers.items():
        torch.manual_seed(0)
        result = experiment()
        is_right = np.allclose(result, expected, rtol=0.02, atol=0.05)
        remark = "" if is_right else f" (should be {show(expected)})"
        print(f"{'ok' if is_right else 'WRONG':5} {experiment.__doc__} {show(result)}{remark}", flush=True)
