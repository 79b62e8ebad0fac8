"""The verdict as one HTML page: the source, with each line's mutants and their fate. It needs no script."""

from collections import defaultdict
from html import escape

from mutation.faults import Catalogue
from mutation.judge import KILLED, Result
from mutation.mutants import PASSES
from mutation.report import conclusion, score, score_rows
from mutation.verdict import Verdict

STYLE = """
body { overflow-wrap: anywhere; }
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem auto; max-width: 76rem; padding: 0 1rem; }
table { border-collapse: collapse; }
td, th { border-bottom: 1px solid #ddd; padding: .15rem .7rem; text-align: left; }
td:first-child { white-space: nowrap; }
.line, pre { font: 13px/1.5 ui-monospace, monospace; white-space: pre-wrap; margin: 0; }
summary.line { display: block; cursor: pointer; }
.line span { color: #555; display: inline-block; padding-right: 1ch; text-align: right; width: 6ch; }
.killed > summary { background: #e6f6e6; }
.alive > summary, p.alive { background: #ffd9d9; }
.mutant { border-left: 3px solid #aaa; margin: .4rem 0 .4rem 7rem; padding-left: .7rem; }
"""


def table(header: list[str], rows: list[list[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>"


def link(place: str, text: str) -> str:
    return f'<a href="#{escape(place)}">{escape(text)}</a>'


def source_line(file: str, number: int, text: str, results: list[Result]) -> str:
    content = f"<span>{number}</span><span>{score(results) if results else ''}</span>{escape(text)}"
    if not results:
        return f'<div class="line">{content}</div>'
    mutants = "".join(
        f'<div class="mutant"><b>{result.fate}</b> ({result.origin}) {escape(result.test)}'
        f"<pre>{escape(result.diff)}</pre></div>"
        for result in results
    )
    state = 'class="killed"' if all(result.fate == KILLED for result in results) else 'class="alive" open'
    summary = f'<summary class="line">{content}</summary>'
    return f'<details id="{escape(file)}:{number}" {state}>{summary}{mutants}</details>'


def named_faults(verdict: Verdict, catalogue: Catalogue) -> str:
    results = {result.name: result for result in verdict.results}
    planted = [
        [
            link(f"{result.file}:{result.line}", fault.name),
            escape(fault.effect),
            escape(fault.origin),
            escape(f"{result.fate} {result.test}"),
        ]
        for fault in catalogue.fault
        if (result := results.get(fault.name))
    ]
    absent = [[escape(entry.name), escape(entry.reason)] for entry in catalogue.absent]
    return (
        f"<details><summary>{len(planted)} planted, {len(absent)} absent</summary>"
        f"{table(['fault', 'effect', 'origin', 'fate'], planted)}{table(['absent', 'why'], absent)}</details>"
    )


def render_page(verdict: Verdict, sources: dict[str, str], catalogue: Catalogue) -> str:
    by_line = defaultdict(list)
    for result in verdict.results:
        by_line[result.file, result.line].append(result)
    *rows, total = score_rows(verdict.results)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Mutation gate</title>',
        f"<style>{STYLE}</style>",
        f"<h1>Mutation gate</h1><p>{conclusion(verdict)}</p>",
        *(f'<p class="alive">{escape(problem)}</p>' for problem in verdict.problems),
        *(
            f'<p class="alive">{result.fate}: {link(f"{result.file}:{result.line}", result.name)}</p>'
            for result in verdict.not_killed()
        ),
        table(["killed/made", *PASSES, "all"], [*([link(row[0], row[0]), *row[1:]] for row in rows), total]),
        f"<h2>Named faults</h2>{named_faults(verdict, catalogue)}",
        "<p>Below, click a shaded line to see its mutants.</p>",
    ]
    for file, *_ in rows:
        parts.append(f'<h2 id="{escape(file)}">{escape(file)}</h2>')
        for number, text in enumerate(sources[file].splitlines(), 1):
            parts.append(source_line(file, number, text, by_line[file, number]))
    return "\n".join(parts)
