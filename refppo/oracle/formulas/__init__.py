"""The table of checks. Each formula carries its faults and conventions."""

from collections.abc import Sequence

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Variant
from refppo.oracle.formulas import advantages, distributions, losses, minibatches, statistics, tokens

# Where a check has several formulas, a function's parameters choose among them.
CHECKS = {
    "gae": [advantages.GAE],
    "returns": [advantages.RETURNS],
    "standardize": [statistics.STANDARDIZE],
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
    """Every fault and convention, with the checks that find it."""
    found: dict[Variant, list[str]] = {}
    for check, formulas in CHECKS.items():
        for variant in dict.fromkeys(variant for formula in formulas for variant in formula.variants):
            found.setdefault(variant, []).append(check)
    return found


def accepted(names: Sequence[str]) -> list[str]:
    """The names, once each is known to be in the table."""
    known = {variant.name for variant in catalogue()}
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if name not in known:
            raise InputError(f"no fault or convention is called {name!r}: `refppo explain` lists them")
    return listed


def explain(name: str | None = None) -> str:
    """What the named fault or convention is and how to fix it. With no name, the whole table in Markdown."""
    if name is None:
        rows = [
            f"| `{variant.name}` | {variant.kind} | {', '.join(checks)} | {' '.join(variant.message.split())} |"
            for variant, checks in catalogue().items()
        ]
        return "\n".join(["| Name | Kind | Checks | What it is |", "|---|---|---|---|", *rows])
    names = accepted(name)
    return "\n\n".join(
        f"{variant.kind}: {name}\n{variant.message}\nChecks: {', '.join(checks)}"
        for variant, checks in catalogue().items()
        if variant.name in names
    )
