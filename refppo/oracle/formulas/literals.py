"""The fault of a function that is given a setting, and uses a number of its own in its place."""

from collections.abc import Collection, Sequence

from refppo.oracle.formula import Changes, Formula, fault


def add_ignored(formula: Formula, name: str, step: str, usual: Sequence[float]) -> None:
    """`name` is the input, and `step` what the formula makes of it."""

    def setting_ignored(asked: Collection[str], value_used: float) -> Changes:
        if name in asked:
            yield {step: value_used}

    setting_ignored.__doc__ = f"""The numbers fit another {name} than the one given.

    Fix: pass the configured value all the way down; look for a literal, or a default never overridden.
    """
    fault(formula, value_used=usual)(setting_ignored)
