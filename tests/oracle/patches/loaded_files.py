"""A user's source files, written and loaded without touching `sys.modules`."""

import gc
import sys
from contextlib import contextmanager
from textwrap import dedent
from types import ModuleType


def load(path, text, **variables):
    """The module of this text, which finds the `variables` there as if it had imported them."""
    text = dedent(text).lstrip()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    module = ModuleType(path.stem)
    vars(module).update(variables, __file__=str(path))
    exec(compile(text, str(path), "exec"), vars(module))
    return module


@contextmanager
def small_heap():
    """Hides older objects from the collector. With torch and JAX loaded, a walk through them all is slow."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@contextmanager
def profiling(tracer):
    """Shows a tracer each call, as `tracing` does, but without displacing coverage's own trace function."""
    earlier = sys.getprofile()
    sys.setprofile(lambda frame, event, argument: event == "call" and tracer(frame, event, argument))
    try:
        yield
    finally:
        sys.setprofile(earlier)
