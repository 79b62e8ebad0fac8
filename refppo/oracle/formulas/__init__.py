"""The table of checks. Each formula carries its faults and conventions."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Variant
from refppo.oracle.formulas import advantages, distributions, losses, minibatches, statistics, tokens
from refppo.oracle.options import listed

# Where a check has several formulas, a function's parameters choose among them.
CHECKS = {
    "gae": [advantages.GAE],
    "returns": [advantages.RETURNS],
    "standardize": [statistics.STANDARDIZE, statistics.STANDARDIZE_WITH_FILLERS],
    "policy_loss": [losses.POLICY_LOSS],
    "clip_fraction": [losses.CLIP_FRACTION],
    "value_loss": [losses.VALUE_LOSS],
    "log_prob": distributions.LOG_PROBS,
    "entropy": distributions.ENTROPIES,
    "entropy_loss": distributions.ENTROPY_LOSSES,
    "kl": distributions.KLS,
    "kl_loss": [distributions.KL_LOSS],
    "running_moments": [statistics.RUNNING_MOMENTS],
    "reward_accumulator": [advantages.REWARD_ACCUMULATOR],
    "token_gae": [tokens.TOKEN_GAE],
    "masked_mean": [tokens.MASKED_MEAN],
    "minibatches": [minibatches.MINIBATCHES],
}


def catalogue() -> dict[Variant, list[str]]:
    """Every fault and convention, with the formulas that have it."""
    found: dict[Variant, list[str]] = {}
    for formula in chain(*CHECKS.values()):
        for variant in formula.variants:
            found.setdefault(variant, []).append(formula.name)
    return found


def accepted(names: Sequence[str], more: Sequence[Any] = ()) -> list[str]:
    """The names, or the one name, once each is known to be in the table or among `more` variants."""
    known = [variant.name for variant in (*catalogue(), *more)]
    for name in (names := listed(names)):
        if name not in known:
            raise unknown_name(name)
    return names


def unknown_name(name: str) -> InputError:
    return InputError(f"no fault or convention is called {name!r}: `refppo explain` lists them")
