"""All that defines a run: the algorithm's Config, and what surrounds it."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, JsonValue

from refppo.arena.self_play import POOL_SIZE
from refppo.core.config import Config
from refppo.errors import InputError
from refppo.validation import Count, Fraction, Positive, Weight

# They decide when a run stops and what is noted on the way, so a resumed run may change them.
ADJUSTABLE = (
    "total_steps max_seconds target_return patience window checkpoint_every keep_checkpoints tensorboard "
    "eval_every eval_episodes eval_max_steps eval_env eval_env_kwargs"
)


class Settings(Config):
    env: str
    """A Gymnasium id, module:Id or module:function, or a PettingZoo game for self-play."""
    env_kwargs: dict[str, JsonValue] = Field({})
    """Arguments for the environment, as key=value."""
    init: str | None = None
    """The run whose agent and normalisers this one began with."""
    encoder: str | None = None
    """module:function that makes a torch module from the observation space."""
    signals: tuple[str, ...] = ()
    """module:Class of each further reward signal."""
    curiosity: Positive | None = None
    """The strength of the curiosity reward. Off, since a dense reward needs no help."""
    curiosity_gamma: Fraction = 0.99
    """Its discount."""
    curiosity_eta: Weight = 1.0
    """The bonus for a unit of forward error. scale_rewards divides it out again."""
    curiosity_beta: Fraction = 0.2
    """The forward model's share of the curiosity loss. As in Pathak et al. 2017."""
    pool_size: Count = POOL_SIZE
    """On a game, how many of the latest snapshots are kept as opponents. Few, so that all are strong."""
    snapshot_every: Count = 2048
    """Steps between those snapshots: one for each update of the usual size."""

    max_seconds: Positive | None = None
    """Stop after this much time on the clock, counted from this start or resumption."""
    target_return: float | None = None
    """Stop once the mean return over a full window reaches this."""
    patience: Count | None = None
    """Stop once that mean has set no record for this many steps."""
    window: Annotated[Count, Field(le=sys.maxsize)] = 100
    """The latest training episodes that make that mean. Gym's thresholds were set for 100."""

    checkpoint_every: Count = 50_000
    """Steps between checkpoints: seconds of work for a small task."""
    keep_checkpoints: Count = 3
    """How many of the latest to keep."""
    tensorboard: bool = False
    """Also write the log for TensorBoard."""

    eval_every: Count | None = None
    """Steps between evaluations during training. There is always one at the end."""
    eval_episodes: Count = 20
    """Episodes in an evaluation."""
    eval_max_steps: Count | None = None
    """Cut an evaluation episode off here. Otherwise it runs to the environment's own time limit."""
    eval_env: str | None = None
    """The environment to evaluate on, if it is not env."""
    eval_env_kwargs: dict[str, JsonValue] = Field({})
    """Its arguments. Where it is env, it also gets those of env_kwargs that are not named here."""

    def test_environment(self) -> tuple[str, dict[str, Any]]:
        name = self.eval_env or self.env
        inherited = self.env_kwargs if name == self.env else {}
        return name, inherited | self.eval_env_kwargs


def resumed_settings(stored: Settings, given: Mapping[str, Any]) -> Settings:
    settings = Settings(**{**dict(stored), **given})
    for name, before in stored:
        if name not in ADJUSTABLE.split() and getattr(settings, name) != before:
            raise InputError(
                f"this run has {name} {before!r}, not {getattr(settings, name)!r}; "
                "go back to that value, or start another run"
            )
    return settings
