"""The options `accept` and `expect`, which every check takes, and what they make of a report."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from refppo.oracle.catalogue import accepted
from refppo.oracle.errors import InputError
from refppo.oracle.formula import TABLE, Variant, fault
from refppo.oracle.options import listed
from refppo.oracle.report import Counterexample, Finding, Report

DEFINITION = "definition"  # to expect only this is to expect no convention


@fault("expect")
def not_as_expected() -> None:
    """The code does not follow exactly the conventions that were expected.

    Fix: change the code or, if it does what you intend, change the names in expect.
    """


class Wishes(NamedTuple):
    accept: list[str]  # the faults that count as conventions: those accepted, and those expected
    expect: list[str] | None

    @classmethod
    def read(
        cls,
        accept: Sequence[str],
        expect: Sequence[str] | None,
        variants: Collection[Variant] = TABLE,
        known_as: Collection[str] = (),
    ) -> Self:
        """`variants` are those that the check can find, and `known_as` the names of its definition."""
        if expect is None:
            return cls(accepted(accept), None)
        known_as = [DEFINITION, *known_as]
        names = [name for name in listed(expect) if name not in known_as]
        for name in names:
            if name not in [variant.name for variant in variants]:
                known = {variant.name for variant in variants if variant.kind == "convention"} | {*known_as}
                raise InputError(f"cannot expect {name!r}: choose from {', '.join(sorted(known))}")
        faults = [variant.name for variant in variants if variant.kind == "fault" and variant.name in names]
        return cls([*accepted(accept), *faults], names)

    def judge(self, report: Report) -> Report:
        """The report with the accepted faults as conventions, and a fault if those are not as expected."""
        report = report.accepting(self.accept)
        if self.expect is None or report.status == 1:
            return report
        followed = [finding.name for finding in report.findings]
        unexpected = [name for name in followed if name not in [*self.expect, *self.accept]]
        missing = [name for name in self.expect if name not in followed]
        unchecked = re.findall(r"[\w-]+", " ".join(report.not_checked))
        if missing and not unexpected and {*missing} <= {*unchecked}:
            return report + Report(inconclusive=[f"expect: these numbers cannot show {', '.join(missing)}."])
        # An inconclusive check may not have reached the stage that would have shown them.
        if unexpected or (missing and report.ok):
            return report + _mismatch(unexpected, missing)
        return report


def _mismatch(unexpected: Sequence[str], missing: Sequence[str]) -> Report:
    variant = Variant("fault", not_as_expected)
    summary, fix = variant.message.splitlines()
    details = [
        f"{words}: {', '.join(names)}."
        for words, names in (("Found but not expected", unexpected), ("Expected but not found", missing))
        if names
    ]
    message = f"{' '.join([summary, *details])}\n{fix}"
    return Report([Finding(variant.kind, variant.name, message, Counterexample("", {}, None))])
