"""Looks things up in the table of faults and conventions, and prints it for `refppo explain`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from refppo.oracle.diagnosis import UNEXPLAINED
from refppo.oracle.errors import InputError
from refppo.oracle.formula import TABLE, Formula, Variant
from refppo.oracle.formulas import CHECKS
from refppo.oracle.options import listed
from refppo.oracle.report import Counterexample, Finding, Report


def named(name: str) -> list[Variant]:
    """One bug may take several shapes, each with a message of its own."""
    variants = [variant for variant in TABLE if variant.name == name]
    if not variants:
        raise InputError(f"no fault or convention is called {name!r}: `refppo explain` lists them")
    return variants


def accepted(names: Sequence[str]) -> list[str]:
    """The names, or the one name, once each is known to be in the table."""
    names = listed(names)
    for name in names:
        named(name)
    return names


def variants_of(formula: Formula, *places: str) -> list[Variant]:
    """All that a check of this formula can find, with those of some other places."""
    return [
        variant
        for variant, found_in in TABLE.items()
        if variant in formula.variants or {formula.name, *places} & {*found_in}
    ]


def found(cause: Callable[..., Any] | None, example: Counterexample, otherwise: str = UNEXPLAINED) -> Report:
    """The finding of a variant, given by its function, or of none."""
    for variant in TABLE:
        if variant.change is cause:
            return Report([Finding(variant.kind, variant.name, variant.message, example)])
    return Report([Finding("unexplained", "unexplained", otherwise, example)])


def explain(name: str | None = None) -> str:
    """Describe a fault or a convention, or say what a check such as "gae" takes and can find.

    With no name, it gives Markdown tables of all the checks, faults and conventions.
    """
    if name is None:
        return f"## Checks\n\n{_checks_table()}\n\n## Faults and conventions\n\n{_variants_table()}"
    if formulas := CHECKS.get(name.removeprefix("check_")):
        return "\n\n".join([*map(_signature, formulas), _findable(formulas)])
    return "\n\n".join(
        f"{kind}: {name}\n{message}\nFound in: {', '.join(places)}"
        for (_, kind, message), places in _entries(named(name)).items()
    )


def _signature(formula: Formula) -> str:
    return "\n".join(
        [
            f"formula: {formula.name}",
            f"Must ask for: {', '.join(formula.needs)}",
            f"May ask for: {', '.join(formula.extras) or 'nothing else'}",
            f"Returns: {', '.join(formula.outputs)}",
            f"Tolerance: {formula.tolerance}",
        ]
    )


def _findable(formulas: Sequence[Formula]) -> str:
    variants = [variant for formula in formulas for variant in variants_of(formula)]
    faults = sorted({variant.name for variant in variants if variant.kind == "fault"})
    conventions = sorted({variant.name for variant in variants if variant.kind == "convention"})
    return f"Faults: {', '.join(faults)}\nConventions: {', '.join(conventions)}"


def _entries(variants: Iterable[Variant]) -> dict[tuple[str, str, str], list[str]]:
    """Variants that differ only in the range of their free number read as one."""
    entries: dict[tuple[str, str, str], list[str]] = {}
    for variant in variants:
        entries.setdefault((variant.name, variant.kind, variant.message), []).extend(TABLE[variant])
    return entries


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
        [[name], [kind], places, [message.replace("\n", " ")]]
        for (name, kind, message), places in sorted(_entries(TABLE).items())
    ]
    return _table(["Name", "Kind", "Found in", "What it is"], rows)


def _table(headings: list[str], rows: Sequence[Sequence[Sequence[str]]]) -> str:
    lines = [headings, ["---"] * len(headings), *([", ".join(cell) for cell in row] for row in rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
