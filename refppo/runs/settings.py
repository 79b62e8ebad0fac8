"""All that defines a run: the algorithm's Config, and what surrounds it."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, JsonValue

from refppo.arena.self_play import POOL_SIZE
from refppo.core.config import Config
from refppo.errors import InputError
from refppo.validation import Count, Fraction, Positive, Weight

# They decide when a run stops and what it records, so a resumed run may change them.
ADJUSTABLE = (
    "total_steps",
    "max_seconds",
    "target_return",
    "patience",
    "window",
    "checkpoint_every",
    "keep_checkpoints",
    "tensorboard",
    "eval_every",
    "eval_episodes",
    "eval_max_steps",
    "eval_env",
    "eval_env_kwargs",
)


class Settings(Config):
    env: str
    """A Gymnasium id, module:Id or module:function, or a PettingZoo game for self-play."""
    env_kwargs: dict[str, JsonValue] = Field({})
    """Arguments for the environment, as key=value."""
    init: str | None = None
    """The run or checkpoint whose weights and normalisers this run started from."""
    encoder: str | None = None
    """An encoder for observations, as a module:function that makes a torch module from their space."""
    signals: tuple[str, ...] = ()
    """module:Class of each further reward signal."""
    curiosity: Positive | None = None
    """The weight of the curiosity reward. It is off by default, since dense rewards do not need it."""
    curiosity_gamma: Fraction = 0.99
    """The discount of the curiosity reward."""
    curiosity_eta: Weight = 1.0
    """The curiosity reward for each unit of the forward model's error. scale_rewards cancels it out."""
    curiosity_beta: Fraction = 0.2
    """The forward model's share of the curiosity loss, as in Pathak et al. 2017."""
    pool_size: Count = POOL_SIZE
    """In self-play, the number of recent snapshots that are kept as opponents. Older ones are weaker."""
    snapshot_every: Count = 2048
    """In self-play, the steps between snapshots. The default is one update of the default size."""

    max_seconds: Positive | None = None
    """Stop after this many seconds of wall-clock time, counted from this start or resume."""
    target_return: float | None = None
    """Stop once the mean return of the last `window` training episodes reaches this."""
    patience: Count | None = None
    """Stop once that mean return has not improved for this many steps."""
    window: Annotated[Count, Field(le=sys.maxsize)] = 100
    """The number of episodes in that mean return. Gym's reward thresholds assume 100."""

    checkpoint_every: Count = 50_000
    """The steps between checkpoints. On a small task, the default takes seconds."""
    keep_checkpoints: Count = 3
    """The number of recent checkpoints to keep. The best one is kept as well."""
    tensorboard: bool = False
    """Also write the log for TensorBoard."""

    eval_every: Count | None = None
    """The steps between evaluations during training. There is always one at the end."""
    eval_episodes: Count = 20
    """The number of episodes in an evaluation."""
    eval_max_steps: Count | None = None
    """The step limit of an evaluation episode. By default the environment's own time limit applies."""
    eval_env: str | None = None
    """The environment to evaluate on, if it is not env."""
    eval_env_kwargs: dict[str, JsonValue] = Field({})
    """Arguments for the evaluation environment. If that is env, they override env_kwargs key by key."""

    def test_environment(self) -> tuple[str, dict[str, Any]]:
        name = self.eval_env or self.env
        inherited = self.env_kwargs if name == self.env else {}
        return name, inherited | self.eval_env_kwargs


def resumed_settings(stored: Settings, given: Mapping[str, Any]) -> Settings:
    settings = Settings(**{**dict(stored), **given})
    for name, before in stored:
        if name not in ADJUSTABLE and getattr(settings, name) != before:
            raise InputError(
                f"this run has {name} {before!r}, not {getattr(settings, name)!r}; "
                "go back to that value, or start another run"
            )
    return settings
