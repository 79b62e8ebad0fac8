"""Where environments say which actions are legal: in the info, in a Dict observation, or by a method."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from refppo.errors import InputError

MASK = "action_mask"
METHOD = "action_masks"  # as sb3-contrib calls it. It may be a key too
NAMES = MASK, METHOD
LIKE_A_MASK = re.compile("mask|legal|valid|avail|allowed")


def _entries(observation: Any, info: dict[str, Any]) -> Iterable[tuple[Any, Any]]:
    return [*info.items(), *observation.items()] if isinstance(observation, dict) else info.items()


def find_masks(observation: Any, info: dict[str, Any]) -> list[Any]:
    """All that were given. An action is legal if each of them allows it.

    >>> find_masks({"board": 0, "action_mask": [1, 0]}, {"action_masks": [1, 1]})
    [[1, 1], [1, 0]]
    """
    return [value for key, value in _entries(observation, info) if key in NAMES and value is not None]


class Masking:
    """Finds and checks a policy's masks. `fits` says whether a value could be a mask of its actions."""

    def __init__(self, fits: Callable[[Any], bool]) -> None:
        self.fits = fits
        self.in_training: set[bool] = set()  # True once a mask has forbidden an action, False once none came

    def note(self, masks: Sequence[Any], has_forbidden: bool) -> None:
        """Record the masks of the steps that were learnt from, and whether any forbade an action."""
        if has_forbidden:
            self.in_training.add(True)
        if not all(masks):
            self.in_training.add(False)

    def given(self, observation: Any, info: dict[str, Any]) -> list[Any]:
        return find_masks(observation, info)

    def find(self, observation: Any, info: dict[str, Any], place: object) -> list[Any]:
        if not (masks := self.given(observation, info)):
            self.refuse_lookalikes(observation, info, place)
        return masks

    def refuse_lookalikes(self, observation: Any, info: dict[str, Any], place: object) -> None:
        """Under another name, a 1 in a mask could mean either legal or illegal, so we do not guess."""
        for key, value in _entries(observation, info):
            if LIKE_A_MASK.search(str(key).lower()) and self.fits(value):
                raise InputError(
                    f"{place}: {key!r} looks like a mask of the actions, and would be ignored; "
                    f"give the legal actions as {MASK!r}, or rename it if it is no such mask"
                )

    def require(self, observation: Any, info: dict[str, Any] | None, place: object) -> list[Any]:
        """For a trained policy, which has learnt nothing of the actions that masks kept from it.

        If some steps in training had no mask, an info without one still means that all actions are legal.
        """
        if not isinstance(info, Mapping | None):
            raise InputError(
                f"{place}: the info is a {type(info).__name__}; give a mask as {{{MASK!r}: flags}}"
            )
        masks = self.find(observation, info or {}, place)
        is_optional = info is not None and False in self.in_training
        if True in self.in_training and not (masks or is_optional):
            raise InputError(
                f"{place}: this agent was trained with masks, and got none; give act an info that holds "
                f"one as its second argument, such as {{{MASK!r}: env.{METHOD}()}}"
            )
        return masks
