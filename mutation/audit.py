"""Look for code that is kept away from the mutants. Each function yields what it finds, in words."""

import ast
import re
import tomllib
from collections.abc import Iterator
from configparser import ConfigParser
from pathlib import Path

from mutmut.configuration import config

from mutation.mutants import NAMED, Mutant
from mutation.project import Project, import_root

PRAGMA = re.compile(r"#.*\bno\s*(mutate|cover|branch)\b", re.IGNORECASE)
HIDING_SETTINGS = [
    "disable_mutation_types",
    "do_not_mutate",
    "do_not_mutate_patterns",
    "mutate_only_covered_lines",
    "only_mutate",
    "type_check_command",
]
RUNNERS = {"compile", "eval", "exec"}
COMPILED = {".pyc", ".pyd", ".pyx", ".so"}


def hidden_by_settings(project: Project) -> Iterator[str]:
    for key in HIDING_SETTINGS:
        if getattr(config(), key):
            yield f"the mutmut setting {key} hides mutants; remove it"
    pyproject, setup = Path("pyproject.toml"), ConfigParser()
    if pyproject.exists() and "mutmut" in tomllib.loads(pyproject.read_text("utf-8")).get("tool", {}):
        setup.read("setup.cfg", encoding="utf-8")
        if setup.has_section("mutmut"):
            yield "[tool.mutmut] in pyproject.toml silently overrides setup.cfg; keep one of the two"
    for package in project.packages:
        if import_root(package) not in (package, package.parent):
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


def is_left_out(project: Project, name: str) -> bool:
    """Whether `import name` finds code of this project's in which nothing is mutated."""
    places = [root / name for root in project.import_roots()]
    files = {file.as_posix() for place in places for file in [place.with_suffix(".py"), *place.rglob("*.py")]}
    return any(Path(file).exists() for file in files) and files.isdisjoint(project.sources)


def hidden_in_source(project: Project, file: str) -> Iterator[str]:
    source = project.sources[file]
    for number, line in enumerate(source.splitlines(), 1):
        if PRAGMA.search(line):
            yield f"{file}:{number}: a pragma hides this code; remove it"
    for node in ast.walk(ast.parse(source)):
        for name in imported_roots(node):
            if is_left_out(project, name):
                yield f"{file} imports {name}, which is this project's code but is not mutated"
    yield from text_that_is_run(file, source)


def text_that_is_run(file: str, source: str) -> Iterator[str]:
    """A file whose job is to run a user's code may do so in one call, if setup.cfg names it."""
    setup = ConfigParser(interpolation=None)
    setup.read("setup.cfg", encoding="utf-8")
    nodes = list(ast.walk(ast.parse(source)))
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id in RUNNERS]
    if file in setup.get("gate", "runs_users_code", fallback="").split() and len(uses) == 1:
        calls = [node for node in nodes if isinstance(node, ast.Call) and node.func is uses[0]]
        if any(call.args and not has_text(call.args[0]) for call in calls):
            return
    for node in uses:
        yield f"{file}:{node.lineno}: {node.id} runs text, which cannot be mutated as code"


def has_text(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Constant) and isinstance(each.value, str) for each in ast.walk(node))


def is_declaration(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Whether the body is only a docstring, `...` or `pass`, as in a protocol or an overload."""
    return all(
        isinstance(statement, ast.Pass)
        or (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        for statement in function.body
    )


def unmutated_functions(file: str, source: str, mutants: list[Mutant]) -> Iterator[str]:
    lines = {mutant.line for mutant in mutants if mutant.origin != NAMED}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not is_declaration(node):
            body = range(node.body[0].lineno, (node.end_lineno or node.lineno) + 1)
            if lines.isdisjoint(body):
                yield f"{file}:{node.lineno}: no pass mutated {node.name}, so nothing shows that it is tested"


def audit(project: Project, mutants: dict[str, list[Mutant]]) -> list[str]:
    """`mutants` has all the mutants of each file to look at."""
    problems = list(hidden_by_settings(project))
    for file in mutants:
        problems += hidden_in_source(project, file)
        problems += unmutated_functions(file, project.sources[file], mutants[file])
    return problems
