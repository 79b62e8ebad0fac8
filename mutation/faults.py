"""Turn the file of named faults into mutants."""

import tomllib

from pydantic import BaseModel, ValidationError

from mutation.mutants import NAMED, Mutant, alteration
from mutation.project import FAULTS, GateError


class Fault(BaseModel, extra="forbid"):
    name: str
    effect: str
    origin: str
    file: str
    old: str
    new: str
    raises: str | None = None


class Absent(BaseModel, extra="forbid"):
    """A known fault that this code has no place for."""

    name: str
    reason: str


class Catalogue(BaseModel, extra="forbid"):
    fault: list[Fault] = []
    absent: list[Absent] = []


def read_catalogue() -> Catalogue:
    if not FAULTS.exists():
        return Catalogue()
    try:
        catalogue = Catalogue.model_validate(tomllib.loads(FAULTS.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise GateError(f"{FAULTS} is not TOML in UTF-8: {error}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        raise GateError(f"{FAULTS}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
    names = [fault.name for fault in catalogue.fault] + [absent.name for absent in catalogue.absent]
    for name in names:
        if names.count(name) > 1:
            raise GateError(f"{FAULTS} has the name {name} twice")
    return catalogue


def plant(fault: Fault, sources: dict[str, str]) -> Mutant:
    source = sources.get(fault.file, "")
    if (count := source.count(fault.old)) != 1:
        raise GateError(
            f"the named fault {fault.name} no longer applies: its old text is in {fault.file} "
            f"{count} times, not once. Update it in {FAULTS}"
        )
    mutated = source.replace(fault.old, fault.new)
    try:
        compile(mutated, fault.file, "exec")
    except SyntaxError as error:
        raise GateError(f"the named fault {fault.name} is not valid Python: {error.msg}") from error
    line, _, _ = alteration(source, mutated)
    return Mutant(fault.name, NAMED, fault.file, line, mutated, fault.raises)
