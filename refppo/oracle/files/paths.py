"""Checks a file by its path, or several files and folders with one summary."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from refppo.oracle.errors import InputError
from refppo.oracle.files.dumps import check_arrays
from refppo.oracle.files.reading import SUFFIXES, read
from refppo.oracle.files.records import is_vectors
from refppo.oracle.options import listed
from refppo.oracle.report import STATUSES, VERSION, Report, listing, worst
from refppo.oracle.vectors import grade
from refppo.oracle.wishes import Wishes


class VectorsError(InputError):
    """The file is one that `refppo vectors` wrote."""


def check_file(
    path: str | PathLike[str],
    *,
    accept: Sequence[str] = (),
    expect: Sequence[str] | None = None,
    **options: Any,
) -> Report:
    """Check a dump as `check_arrays` does, or grade answers to vectors."""
    wishes = Wishes.read(accept, expect)
    try:
        contents, notes = read(Path(path))
        if "answers" in contents:
            return wishes.judge(grade(contents, wishes.accept))
        if is_vectors(contents):
            raise VectorsError("it holds vectors or their schema: check your answers to them")
        return Report(notes=notes) + check_arrays(contents, **wishes._asdict(), **options)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except MemoryError as error:
        raise InputError(f"{path}: there is not enough memory to check it: save fewer steps") from error


@dataclass
class Summary:
    """A report for each file. One that could not be read is `inconclusive`, with the reason."""

    reports: dict[str, Report]
    skipped: list[str]  # the vectors themselves, and a folder's files of other kinds

    @property
    def verdict(self) -> str:
        """The worst of any file."""
        return worst(report.verdict for report in self.reports.values())

    @property
    def status(self) -> int:
        return STATUSES[self.verdict]

    @property
    def ok(self) -> bool:
        return self.status == 0

    def to_json(self) -> str:
        reports = {path: json.loads(report.to_json()) for path, report in self.reports.items()}
        whole = {"version": VERSION, "verdict": self.verdict, "ok": self.ok}
        return json.dumps(whole | {"reports": reports, "skipped": self.skipped})

    def __str__(self) -> str:
        details = [f"== {path}\n{report}" for path, report in self.reports.items() if not report.ok]
        lines = [_line(path, report) for path, report in self.reports.items()]
        if self.skipped:
            lines.append(f"Skipped: {listing(self.skipped)}.")
        passed = sum(report.ok for report in self.reports.values())
        lines.append(f"Verdict: {self.verdict}. {passed} of {len(self.reports)} files pass.")
        return "\n\n".join([*details, "\n".join(lines)])


def _line(path: str, report: Report) -> str:
    """What was not checked is given by its first words, such as "Time limits"."""
    names = ", ".join(finding.name for finding in report.findings if finding.name != finding.kind)
    gaps = "; ".join(gap.partition(":")[0].removesuffix(".") for gap in report.not_checked)
    return (
        f"{path}: {report.verdict}"
        + (f" ({names})" if names else "")
        + (f". Not checked: {gaps}" if gaps else "")
    )


def check_files(
    paths: Iterable[str | PathLike[str]],
    *,
    accept: Sequence[str] = (),
    expect: Sequence[str] | None = None,
    **options: Any,
) -> Summary:
    """Check each file as `check_file` does, and each dump or file of answers in or below each folder."""
    summary, wishes = Summary({}, []), Wishes.read(accept, expect)
    for given in map(Path, listed(paths)):
        for path in _files_in(given) if given.is_dir() else [given]:
            try:
                if path != given and path.suffix.lower() not in SUFFIXES:
                    summary.skipped.append(str(path))
                else:
                    summary.reports[str(path)] = check_file(path, **wishes._asdict(), **options)
            except VectorsError:
                summary.skipped.append(str(path))
            except (InputError, OSError) as error:
                summary.reports[str(path)] = Report(inconclusive=[str(error)])
        if not any(Path(path).is_relative_to(given) for path in summary.reports) and given.is_dir():
            summary.reports[str(given)] = Report(inconclusive=["The folder holds no dump and no answers."])
    if not summary.reports:
        raise InputError("there is no dump and no file of answers to check")
    return summary


def _files_in(folder: Path) -> list[Path]:
    """Hidden files and folders are left out."""
    paths = [path for path in folder.rglob("*") if not path.is_dir()]
    return sorted(
        path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
