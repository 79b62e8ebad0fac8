"""Put a mutant into a module that is loaded already, if importing the mutant would give the same result.

That is so when the edit lies in the body of a function that has not run yet. Then all that has run would
have run alike, and the only difference is the code that the functions hold.
"""

import gc
import inspect
import sys
from collections import defaultdict
from multiprocessing.process import BaseProcess
from subprocess import Popen
from threading import Thread
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, FunctionType, GeneratorType

# What runs in another thread or process cannot be watched.
OUT_OF_SIGHT = [Thread.start.__code__, BaseProcess.start.__code__, Popen.__init__.__code__]
HELD_CODE = {GeneratorType: "gi_code", CoroutineType: "cr_code", AsyncGeneratorType: "ag_code"}


class SwapError(Exception):
    """Only importing the mutant can show what it does."""


def inner(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def steps(code: CodeType) -> CodeType:
    """What the code itself does, without its place in the file or the bodies of its functions."""
    constants = tuple(CodeType if isinstance(constant, CodeType) else constant for constant in code.co_consts)
    return code.replace(co_consts=constants, co_firstlineno=1, co_linetable=b"")


def outside(code: CodeType) -> tuple[object, ...]:
    """What is known of a function before it runs: name, kind, parameters, closure and docstring."""
    first = code.co_consts[0] if code.co_consts else None
    counts = code.co_argcount, code.co_posonlyargcount
    docstring = first if isinstance(first, str) else None
    return code.co_qualname, code.co_flags, counts, inspect.getargs(code), code.co_freevars, docstring


class Watch:
    """Notes the code that runs from now on. Code goes by `id`, since two may be equal."""

    def __init__(self) -> None:
        self.ran: dict[int, CodeType] = {}
        self.earlier = sys.gettrace()
        sys.settrace(self)

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        self.ran[id(frame.f_code)] = frame.f_code


class Loaded:
    """What ran under a watch, which ends here, and the functions that it left."""

    def __init__(self, watch: Watch) -> None:
        self.ran = watch.ran
        self.saw_all = sys.gettrace() is watch and not any(id(code) in self.ran for code in OUT_OF_SIGHT)
        sys.settrace(watch.earlier)
        self.modules: dict[str, list[CodeType]] = defaultdict(list)  # these three go by file
        self.functions: dict[str, list[FunctionType]] = defaultdict(list)
        self.suspended: set[str] = set()
        for code in self.ran.values():
            if code.co_name == "<module>":
                self.modules[code.co_filename].append(code)
        for thing in gc.get_objects():
            if type(thing) is FunctionType:
                self.functions[thing.__code__.co_filename].append(thing)
            elif type(thing) in HELD_CODE:
                self.suspended.add(getattr(thing, HELD_CODE[type(thing)]).co_filename)

    def pair(self, old: CodeType, new: CodeType) -> dict[int, CodeType]:
        """The new code for `old`, and for each function that it has made."""
        if id(old) not in self.ran:
            if outside(old) != outside(new):
                raise SwapError(f"{old.co_qualname} looks different from outside")
            return {id(old): new}
        if steps(old) != steps(new):
            raise SwapError(f"{old.co_qualname} has run already")
        pairs = {id(old): new}
        for one, other in zip(inner(old), inner(new), strict=True):
            pairs |= self.pair(one, other)
        return pairs

    def swaps(self, mutant: CodeType) -> list[tuple[FunctionType, CodeType]]:
        """Each function of the mutant's module, with the code that it is to have. An edit moves them all."""
        file = mutant.co_filename
        if not self.saw_all:
            raise SwapError("code may have run unseen")
        if file in self.suspended:
            raise SwapError("a generator holds the old code")
        pairs = {old: new for module in self.modules[file] for old, new in self.pair(module, mutant).items()}
        if any(id(function.__code__) not in pairs for function in self.functions[file]):
            raise SwapError("a function holds a copy of the old code")
        return [(function, pairs[id(function.__code__)]) for function in self.functions[file]]
