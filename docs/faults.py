"""Bring the generated part of faults.md up to date: `python -m docs.faults`."""

from collections import defaultdict
from pathlib import Path

from refppo.oracle import explain
from refppo.oracle.formula import TABLE
from refppo.oracle.formulas import CHECKS

PAGE = Path(__file__).parent / "faults.md"
MARK = "<!-- generated -->\n"


def names() -> str:
    """A line for each set of places, with the names that are found there, in the order of the checks."""
    places = defaultdict(list)
    for variant, found_in in TABLE.items():
        name = f"`{variant.name}`" if variant.kind == "fault" else f"*{variant.name}*"
        places[name, variant.message] += found_in
    groups = defaultdict(set)
    for (name, _), found_in in places.items():
        groups[tuple(found_in)].add(name)
    order = {each.name: index for index, formulas in enumerate(CHECKS.values()) for each in formulas}
    lines = []
    for group in sorted(groups, key=lambda group: (order.get(group[0], len(order)), len(group), group)):
        faults_first = sorted(groups[group], key=lambda name: (name.startswith("*"), name))
        lines.append(f"- **{', '.join(group)}:** {', '.join(faults_first)}\n")
    return "".join(lines)


def refresh(page: str) -> str:
    checks = explain().partition("\n\n## Faults")[0]
    return f"{page.partition(MARK)[0]}{MARK}\n{checks}\n\n## Names\n\n{names()}"


if __name__ == "__main__":
    PAGE.write_text(refresh(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
