"""Sources, edits and findings for which nothing has to run."""

from refppo.oracle.patches.source import Source
from refppo.oracle.patches.tracing import Scene
from refppo.oracle.report import Counterexample, Finding


def source_that_ran(text):
    return Source(text, Scene(lines={number: set() for number in range(1, text.count("\n") + 2)}))


def finding(name="x", message="", place=None, difference=None, kind="fault"):
    return Finding(kind, name, message, Counterexample("", {}, difference), place)
