"""What a check found, as data and as text."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

# Each verdict's exit status, the worst first: 1 is shown wrong, 2 cannot tell, and 0 is proven right.
STATUSES = {"fault": 1, "unexplained": 1, "crashed": 1, "inconclusive": 2, "convention": 0, "conforms": 0}
LONGEST_SHOWN = 8
PATCH_TITLE = "Suggested patch, confirmed by checking again:"
VERSION = 1  # of the JSON


def show(value: Any) -> str:
    """A number or nested list as one would write it on paper, with long lists cut short.

    >>> show([[0.25, True], [1 / 3, -0.0]])
    '[[0.25, 1], [0.333333, 0]]'
    """
    if not isinstance(value, list):
        return f"{value:zg}"
    rest = ["..."] if len(value) > LONGEST_SHOWN else []
    return "[" + ", ".join([*map(show, value[:LONGEST_SHOWN]), *rest]) + "]"


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=[*STATUSES].index, default="conforms")


def listing(items: Sequence[Any]) -> str:
    """The first few, and how many there are beyond those.

    >>> listing("ab"), listing(range(10))
    ('a, b', '0, 1, 2, 3, 4, 5, 6, 7 and 2 more')
    """
    rest = items[LONGEST_SHOWN:]
    return ", ".join(map(str, items[:LONGEST_SHOWN])) + (f" and {len(rest):,} more" if rest else "")


def plain(value: Any) -> Any:
    """Arrays, and lists and dictionaries of arrays, with plain lists and numbers in their place."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else np.asarray(value).tolist()


@dataclass(frozen=True)
class Difference:
    """One wrong number: `place` gives its index along each named axis of `output`."""

    output: str
    place: dict[str, int]
    yours: float
    expected: float

    def __str__(self) -> str:
        where = ", ".join([self.output, *(f"{axis} {index}" for axis, index in self.place.items())])
        return f"{where}: yours {show(self.yours)}, expected {show(self.expected)}"


@dataclass(frozen=True)
class Counterexample:
    """Inputs that show a finding. A crash has no `difference`."""

    title: str
    inputs: dict[str, Any]
    difference: Difference | None

    def __str__(self) -> str:
        inputs = ", ".join(f"{name} {show(value)}" for name, value in self.inputs.items())
        return f"{self.title}: {inputs}" + (f"\n  {self.difference}" if self.difference else "")


@dataclass(frozen=True)
class Finding:
    """One fault, convention, crash or unexplained mismatch; `kind` says which."""

    kind: str
    name: str
    message: str
    counterexample: Counterexample
    place: str | None = None  # `file:line` in a script

    def __str__(self) -> str:
        explanation, *fix = self.message.splitlines()
        title = f"{self.kind}: {self.name}" + (f" (at {self.place})" if self.place else "")
        example = [str(self.counterexample)] if self.counterexample.inputs else []
        return "\n".join([title, explanation, *example, *fix])


def _numbers(value: Any) -> Any:
    """NaN and the infinities in place of their names."""
    if isinstance(value, list):
        return [*map(_numbers, value)]
    return float(value) if value in ("NaN", "Infinity", "-Infinity") else value


def _cause(finding: Finding) -> str:
    """Crashes and unexplained numbers have no name of their own."""
    return finding.message if finding.name == finding.kind else finding.name


@dataclass(frozen=True)
class Report:
    """The outcome of a check. Print it for the whole diagnosis."""

    findings: list[Finding] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fitted: dict[str, float] = field(default_factory=dict)
    inconclusive: list[str] = field(default_factory=list)  # what was handed over but proved nothing, and why
    patch: str | None = None  # a unified diff of the code under test, with which it was checked again

    @property
    def verdict(self) -> str:
        """The worst of STATUSES that applies."""
        kinds = [finding.kind for finding in self.findings] + ["inconclusive" for _ in self.inconclusive]
        return worst(kinds)

    @property
    def status(self) -> int:
        """The exit status of `refppo check`."""
        return STATUSES[self.verdict]

    @property
    def ok(self) -> bool:
        """True for "conforms" and "convention"."""
        return self.status == 0

    def assert_ok(self) -> None:
        """Fail a test, with the whole diagnosis as the message, unless the report is ok."""
        if not self.ok:
            raise AssertionError(str(self))

    def accepting(self, names: Collection[str]) -> Self:
        """The same report with the named faults counted as conventions."""
        findings = [
            replace(finding, kind="convention") if finding.name in names else finding
            for finding in self.findings
        ]
        return replace(self, findings=findings)

    def to_json(self) -> str:
        """Strict JSON, in which NaN and the infinities are strings."""
        lenient = json.dumps({"version": VERSION, "verdict": self.verdict, "ok": self.ok, **asdict(self)})
        return json.dumps(json.loads(lenient, parse_constant=str))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The inverse of `to_json`."""
        parts = json.loads(
            text, object_hook=lambda item: {name: _numbers(each) for name, each in item.items()}
        )
        for finding in parts["findings"]:
            example = finding["counterexample"]
            example["difference"] = example["difference"] and Difference(**example["difference"])
            finding["counterexample"] = Counterexample(**example)
        parts["findings"] = [Finding(**finding) for finding in parts["findings"]]
        return cls(**{each.name: parts[each.name] for each in fields(cls) if each.name in parts})

    def __add__(self, other: "Report") -> "Report":
        """One fault often shows in several stages, and is reported where it showed first."""
        known = [*map(_cause, self.findings)]
        return Report(
            self.findings + [each for each in other.findings if _cause(each) not in known],
            self.checked + other.checked,
            self.not_checked + other.not_checked,
            self.notes + other.notes,
            self.fitted | other.fitted,
            self.inconclusive + other.inconclusive,
            self.patch or other.patch,
        )

    def __str__(self) -> str:
        summary = [
            f"Verdict: {self.verdict}. Checked: {', '.join(self.checked) or 'nothing'}.",
            *(f"Inconclusive: {doubt}" for doubt in self.inconclusive),
            *(f"Fitted: {name} = {value}" for name, value in self.fitted.items()),
            *(f"Note: {note}" for note in self.notes),
            *(f"Not checked: {gap}" for gap in self.not_checked),
        ]
        patch = [f"{PATCH_TITLE}\n{self.patch}".removesuffix("\n")] if self.patch else []
        return "\n\n".join([*patch, *map(str, self.findings), "\n".join(summary)])
