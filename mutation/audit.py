"""Look for code that is kept away from the mutants. Each function yields what it finds, in words."""

import ast
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from mutmut.configuration import config

from mutation.mutants import NAMED, Mutant
from mutation.project import Project

PRAGMA = re.compile(r"#.*\bno\s*(mutate|cover|branch)\b", re.IGNORECASE)
HIDING_SETTINGS = [
    "disable_mutation_types",
    "do_not_mutate",
    "do_not_mutate_patterns",
    "mutate_only_covered_lines",
    "only_mutate",
    "type_check_command",
]
COMPILED = {".pyc", ".pyd", ".pyx", ".so"}


def hidden_by_settings(project: Project) -> Iterator[str]:
    for key in HIDING_SETTINGS:
        if getattr(config(), key):
            yield f"the mutmut setting {key} hides mutants; remove it"
    pyproject = Path("pyproject.toml")
    if pyproject.exists() and "mutmut" in tomllib.loads(pyproject.read_text("utf-8")).get("tool", {}):
        yield "[tool.mutmut] in pyproject.toml silently overrides setup.cfg; remove it"
    for package in project.packages:
        if not package.is_dir() or len(package.parts) != 1:
            yield f"source_paths has {package}, which is not a whole top-level package"
        for path in sorted(package.rglob("*")):
            if "__pycache__" not in path.parts and (path.suffix in COMPILED or path.is_symlink()):
                yield f"{path} is compiled or a link, so it cannot be mutated"


def imported_roots(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [node.module.partition(".")[0]]
    return []


def hidden_in_source(project: Project, file: str) -> Iterator[str]:
    source = project.sources[file]
    for number, line in enumerate(source.splitlines(), 1):
        if PRAGMA.search(line):
            yield f"{file}:{number}: a pragma hides this code; remove it"
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name) and node.id in {"eval", "exec"}:
            yield f"{file}:{node.lineno}: {node.id} runs text, which cannot be mutated as code"
        for root in imported_roots(node):
            is_local = Path(f"{root}.py").exists() or any(Path(root).rglob("*.py"))
            if is_local and Path(root) not in project.packages:
                yield f"{file} imports {root}, which is this project's code but is not mutated"


def is_declaration(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Whether the body is only a docstring, `...` or `pass`, as in a protocol or an overload."""
    return all(
        isinstance(statement, ast.Pass)
        or (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        for statement in function.body
    )


def unmutated_functions(file: str, source: str, mutants: list[Mutant]) -> Iterator[str]:
    lines = {mutant.line for mutant in mutants if mutant.file == file and mutant.origin != NAMED}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not is_declaration(node):
            body = range(node.body[0].lineno, (node.end_lineno or node.lineno) + 1)
            if lines.isdisjoint(body):
                yield f"{file}:{node.lineno}: no pass mutated {node.name}, so nothing shows that it is tested"


def audit(project: Project, files: list[str], mutants: list[Mutant]) -> list[str]:
    problems = list(hidden_by_settings(project))
    for file in files:
        problems += hidden_in_source(project, file)
        problems += unmutated_functions(file, project.sources[file], mutants)
    return problems
