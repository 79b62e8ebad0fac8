"""refppo: a small PPO that can be read in one sitting, and trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from refppo.core.returns import discounted_returns, gae
from refppo.episode import Episode
from refppo.errors import InputError, NotFiniteError

if TYPE_CHECKING:
    from refppo.core.config import Config as Config
    from refppo.core.signals import Signal as Signal
    from refppo.core.trainer import Trainer as Trainer
    from refppo.curiosity import Curiosity as Curiosity
    from refppo.runs.agent import load as load
    from refppo.runs.saving import save as save
    from refppo.runs.starting import start_from as start_from

__version__ = "0.2.0"

# These load on first use, so that the rest can be had without waiting for torch.
_HOMES = {
    "Config": "refppo.core.config",
    "Curiosity": "refppo.curiosity",
    "Signal": "refppo.core.signals",
    "Trainer": "refppo.core.trainer",
    "load": "refppo.runs.agent",
    "save": "refppo.runs.saving",
    "start_from": "refppo.runs.starting",
}

__all__ = ["Episode", "InputError", "NotFiniteError", "discounted_returns", "gae", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'refppo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
