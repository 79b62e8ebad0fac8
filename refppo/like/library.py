"""What refppo must know of another library to train like it."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from refppo.validation import Checked

RANDOM_NUMBERS = "A seed gives other random numbers here, so compare several seeds of each."
OBSERVATION_STATISTICS = "Observation statistics change after each update here, and at each step there."
REWARD_STATISTICS = (
    "The reward scale changes once a rollout here, and at each step there. Here it is also at least a fifth "
    "of the mean discounted sum, and recovers from an outlier."
)


class Library(Checked):
    """Its fields are the settings that refppo converts, under that library's names and with its defaults."""

    title: ClassVar[str]
    idle: ClassVar[list[str]]  # settings for logging, devices and the like
    # Settings that refppo lacks: the advice, then any values besides None that ask for what it does anyway.
    lacking: ClassVar[dict[str, tuple[Any, ...]]] = {}

    @classmethod
    def names(cls) -> list[str]:
        return [*cls.model_fields, *cls.idle, *cls.lacking]

    @classmethod
    def flatten(cls, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """With any settings that are nested in others brought to the top."""
        return settings

    @abstractmethod
    def convert(self) -> dict[str, Any]:
        """refppo's settings for the same algorithm."""

    @abstractmethod
    def differences(self) -> Iterator[str]:
        """What refppo still does differently with those settings."""
