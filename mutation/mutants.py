"""Make the mutants of a module: mutmut's, those in its blind spots, and the bug-like ones."""

import ast
import difflib
import re
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import libcst as cst
import libcst.matchers as match
from libcst.metadata import (
    ExpressionContext,
    ExpressionContextProvider,
    MetadataWrapper,
    PositionProvider,
    WhitespaceInclusivePositionProvider,
)
from mutmut.mutation.file_mutation import create_mutations
from mutmut.mutation.mutators import mutation_operators

from mutation import operators
from mutation.operators import Edits, last_name

MUTMUT, BLIND_SPOTS, BUG_LIKE, NAMED = PASSES = ("mutmut", "blind spots", "bug-like", "named faults")


@dataclass(frozen=True)
class Mutant:
    name: str
    origin: str  # the pass that made it
    file: str
    line: int
    source: str  # the whole module, after the edit
    raises: str | None = None  # for a named fault whose very effect is a crash: the error's name


def is_python(source: str) -> bool:
    """An edit can repeat a keyword, say. Every test would fail on that, and show nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "mutant", "exec")
    except SyntaxError:
        return False
    return True


def alteration(original: str, mutated: str) -> tuple[int, list[str], list[str]]:
    """The number of the first line that differs, and from there to the last, the old lines and the new.

    >>> alteration("a\\nb\\nc\\nd", "a\\nx\\nd")
    (2, ['b', 'c'], ['x'])
    """
    old, new = original.split("\n"), mutated.split("\n")
    head = equal_lines(old, new)
    tail = equal_lines(old[head:][::-1], new[head:][::-1])
    return head + 1, old[head : len(old) - tail], new[head : len(new) - tail]


def equal_lines(old: list[str], new: list[str]) -> int:
    """How many lines at the start are the same."""
    return next(
        (count for count, (one, other) in enumerate(zip(old, new)) if one != other), min(len(old), len(new))
    )


def lines_of(statement: ast.stmt) -> range:
    """The numbers of a statement's lines, with those of its decorators."""
    first = min(part.lineno for part in [statement, *getattr(statement, "decorator_list", [])])
    return range(first, (statement.end_lineno or first) + 1)


def difference(original: str, mutated: str) -> str:
    _, old, new = alteration(original, mutated)
    lines = difflib.unified_diff(old, new, n=0, lineterm="")
    return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))


def running_nodes(
    node: cst.CSTNode, function: cst.FunctionDef | None = None
) -> Iterator[tuple[cst.CSTNode, cst.FunctionDef | None]]:
    """Every node that does something when it runs, with the function around it. Types do nothing."""
    if isinstance(node, cst.Import | cst.ImportFrom):
        return
    if isinstance(node, cst.If) and last_name(node.test) == "TYPE_CHECKING" and not node.orelse:
        return
    if isinstance(node, cst.Assign) and last_name(node.value) in {"TypeVar", "ParamSpec"}:
        return
    is_alias = isinstance(node, cst.AnnAssign) and last_name(node.annotation.annotation) == "TypeAlias"
    if is_alias or isinstance(node, cst.Annotation):
        # A call inside a type is no type: it is the range in `Annotated[float, Field(le=1)]`.
        children = match.findall(node, match.Call())
    else:
        yield node, function
        children = node.children
    for child in children:
        yield from running_nodes(child, node if isinstance(node, cst.FunctionDef) else function)


@cache
def variables(function: cst.FunctionDef | None) -> set[str]:
    if function is None:
        return set()
    tree = ast.parse(cst.Module([]).code_for_node(function))
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return names | {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}


def mutmut_edits(node: cst.CSTNode) -> Edits:
    for node_type, _, operator in mutation_operators:
        if isinstance(node, node_type):
            yield from ((node, replacement) for replacement in operator(node))


def bug_like_edits(tree: MetadataWrapper, attributes: Set[str]) -> Edits:
    contexts = tree.resolve(ExpressionContextProvider)
    for node, function in running_nodes(tree.module):
        for operator in operators.CONTEXT_FREE:
            yield from operator(node)
        if function:
            yield from operators.spoil_result(node, function)
            yield from operators.stop_gradient(node, function)
        if isinstance(node, cst.Attribute):
            yield from operators.swap_paired_name(node, attributes)
        if isinstance(node, cst.Name) and contexts.get(node) == ExpressionContext.LOAD:
            yield from operators.swap_paired_name(node, variables(function))


def edited(tree: MetadataWrapper, lines: list[str], node: cst.CSTNode, replacement: cst.CSTNode) -> str:
    """The module's text with one node replaced."""
    text = tree.module.code_for_node(replacement)
    if "\n" in text and (isinstance(node, cst.BaseCompoundStatement) or '"""' in text or "'''" in text):
        # Here indentation has a meaning, so render the whole tree. That is a hundred times slower.
        return tree.module.code_for_node(tree.module.deep_replace(node, replacement))
    span = tree.resolve(WhitespaceInclusivePositionProvider)[node]
    offsets = [0, *accumulate(map(len, lines))]
    first_line, source = lines[span.start.line - 1], "".join(lines)
    indent = first_line.removesuffix(first_line.lstrip())
    start, end = (offsets[place.line - 1] + place.column for place in (span.start, span.end))
    return source[:start] + text.replace("\n", "\n" + indent) + source[end:]


def statement_at(line: int, starts: list[int], lines: list[str], mutated: str) -> str:
    """The edited top-level statement, which compiles far sooner than its module.

    `lines` are those before the edit, and `starts` has the index of each statement's first.

    >>> statement_at(2, [0, 1, 2], ["a\\n", "b\\n", "c\\n"], "a\\nb + 1\\nc\\n")
    'b + 1\\n'
    """
    first, end = [*starts, len(lines)][bisect_left(starts, line) - 1 :][:2]
    return mutated.removeprefix("".join(lines[:first])).removesuffix("".join(lines[end:]))


def attribute_names(sources: dict[str, str]) -> set[str]:
    return {name for source in sources.values() for name in re.findall(r"\.(\w+)", source)}


def make_mutants(file: str, source: str, attributes: Set[str]) -> list[Mutant]:
    """All mutants of one module. Where two passes make the same edit, the first keeps it."""
    with warnings.catch_warnings(action="ignore"):
        module, mutations, _, _ = create_mutations(file, source)
    tree = MetadataWrapper(module, unsafe_skip_copy=True)
    passes = {
        MUTMUT: [
            (mutation.original_node, mutation.mutated_node)
            for mutation in mutations
            if isinstance(mutation.contained_by_top_level_function, cst.FunctionDef)
        ],
        BLIND_SPOTS: [edit for node, _ in running_nodes(module) for edit in mutmut_edits(node)],
        BUG_LIKE: list(bug_like_edits(tree, attributes)),
    }
    lines = re.split(r"(?<=\n)", source)
    starts = [
        0,
        *(tree.resolve(WhitespaceInclusivePositionProvider)[top].end.line - 1 for top in module.body[:-1]),
    ]
    mutants: dict[str, Mutant] = {}
    for origin, edits in passes.items():
        for node, replacement in edits:
            mutated = edited(tree, lines, node, replacement)
            line = tree.resolve(PositionProvider)[node].start.line
            if (
                mutated != source
                and mutated not in mutants
                and is_python(statement_at(line, starts, lines, mutated))
            ):
                mutants[mutated] = Mutant(f"{file}:{line} #{len(mutants) + 1}", origin, file, line, mutated)
    return list(mutants.values())
