"""Packages that only some features need."""

from importlib import import_module
from types import ModuleType

from refppo.errors import InputError


def require(module: str, packages: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"this needs a package that is missing; run: pip install {packages}") from None
