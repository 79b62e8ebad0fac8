"""The table of checks. Each formula carries its faults and conventions."""

from collections.abc import Sequence
from itertools import chain

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Variant
from refppo.oracle.formulas import advantages, distributions, losses, minibatches, statistics, tokens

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


def accepted(names: Sequence[str]) -> list[str]:
    """The names, or the one name, once each is known to be in the table."""
    known = {variant.name for variant in catalogue()}
    listed = [names] if isinstance(names, str) else [*names]
    for name in listed:
        if name not in known:
            raise InputError(f"no fault or convention is called {name!r}: `refppo explain` lists them")
    return listed


def explain(name: str | None = None) -> str:
    """What the named fault or convention is and how to fix it. With no name, the whole table in Markdown."""
    if name is None:
        return f"## Checks\n\n{_checks_table()}\n\n## Faults and conventions\n\n{_variants_table()}"
    names = accepted(name)
    return "\n\n".join(
        f"{variant.kind}: {name}\n{variant.message}\nFound in: {', '.join(formulas)}"
        for variant, formulas in catalogue().items()
        if variant.name in names
    )


def _checks_table() -> str:
    rows = [
        [
            [f"check_{check}"],
            [each.name],
            each.needs,
            each.extras,
            each.outputs,
            each.axes,
            [f"{each.tolerance:g}"],
        ]
        for check, formulas in CHECKS.items()
        for each in formulas
    ]
    return _table(["Check", "Formula", "Must ask for", "May ask for", "Returns", "Axes", "Tolerance"], rows)


def _variants_table() -> str:
    rows = [
        [[variant.name], [variant.kind], formulas, [variant.message.replace("\n", " ")]]
        for variant, formulas in catalogue().items()
    ]
    return _table(["Name", "Kind", "Found in", "What it is"], rows)


def _table(headings: list[str], rows: Sequence[Sequence[Sequence[str]]]) -> str:
    lines = [headings, ["---"] * len(headings), *([", ".join(cell) for cell in row] for row in rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
