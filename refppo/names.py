"""From a name such as `module:function` to the code. Runs and games import the user's modules only here."""

import re
import site
import sys
import sysconfig
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from refppo.errors import InputError


def locate(module: str) -> ModuleSpec | None:
    """The top-level package that importing this module would start with. Looking runs none of its code."""
    package = module.partition(".")[0]
    if package in sys.modules:
        return getattr(sys.modules[package], "__spec__", None)
    return find_spec(package) or PathFinder.find_spec(package, [str(Path.cwd())])


def places(module: str) -> list[str]:
    """The file, or the folders, of the module's top-level package."""
    spec = locate(module) if module.partition(".")[0] else None
    return [*(spec.submodule_search_locations or filter(None, [spec.origin]))] if spec else []


def is_module(name: str) -> bool:
    return bool(re.fullmatch(r"(?!__)\w[\w.]*", name) and locate(name))


def import_named(module: str) -> ModuleType:
    """An installed module, or one in the current folder.

    The folder joins the search path only when it is needed. Libraries try to import optional packages, and
    would otherwise run any file there that had such a name.
    """
    package = module.partition(".")[0]
    if package not in sys.modules and not find_spec(package) and locate(package):
        sys.path.append(str(Path.cwd()))
    return import_module(module)


def find(name: str) -> Any:
    try:
        module, attribute = name.split(":")
        return getattr(import_named(module), attribute)
    except Exception as error:
        raise InputError(f"cannot import {name!r} ({error!r}); give module:name, from its folder") from error


def is_installed(path: str) -> bool:
    """Whether a file is Python's, an installed package's or refppo's, and so not one of the user's own."""
    libraries = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    return any(map(Path(path).is_relative_to, [*libraries, str(Path(__file__).parent)]))


@cache
def is_own_file(path: str) -> bool:
    return not (is_installed(path) or "site-packages" in path)  # of another environment, on the path
