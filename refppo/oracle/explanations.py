"""What `refppo explain` prints: one fault or convention, or the tables of them all."""

from collections.abc import Sequence

from refppo.oracle import probes, rollout, update
from refppo.oracle.formula import Variant
from refppo.oracle.formulas import CHECKS, catalogue, unknown_name
from refppo.oracle.probes.faults import Fault


def _everything() -> list[tuple[Variant | Fault, list[str]]]:
    """Each fault and convention, with where it is found. A trainer check lists only those it adds."""
    return [
        *catalogue().items(),
        *((each, ["check_rollout"]) for each in rollout.VARIANTS),
        *((each, ["check_update"]) for each in update.VARIANTS),
        *((each, ["check_trainer"]) for each in probes.VARIANTS),
    ]


def explain(name: str | None = None) -> str:
    """What the named fault or convention is and how to fix it. With no name, the whole table in Markdown."""
    if name is None:
        return f"## Checks\n\n{_checks_table()}\n\n## Faults and conventions\n\n{_variants_table()}"
    parts = [
        f"{variant.kind}: {name}\n{variant.message}\nFound in: {', '.join(places)}"
        for variant, places in _everything()
        if variant.name == name
    ]
    if not parts:
        raise unknown_name(name)
    return "\n\n".join(parts)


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
        [[variant.name], [variant.kind], places, [variant.message.replace("\n", " ")]]
        for variant, places in _everything()
    ]
    return _table(["Name", "Kind", "Found in", "What it is"], rows)


def _table(headings: list[str], rows: Sequence[Sequence[Sequence[str]]]) -> str:
    lines = [headings, ["---"] * len(headings), *([", ".join(cell) for cell in row] for row in rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
