"""The fault of a function that is given a setting, and uses a number of its own in its place."""

from collections.abc import Collection, Sequence

from refppo.oracle.formula import Changes, Formula, fault


def add_ignored(formula: Formula, name: str, step: str, usual: Sequence[float]) -> None:
    """`name` is the input, and `step` what the formula makes of it."""

    def setting_ignored(asked: Collection[str], value_used: float) -> Changes:
        if name in asked:
            yield {step: value_used}

    setting_ignored.__doc__ = f"""The results match a different {name} from the one that was passed in.

    Fix: pass the configured value all the way down; look for a hard-coded number, or a default that is never
    overridden.
    """
    fault(formula, value_used=usual)(setting_ignored)
