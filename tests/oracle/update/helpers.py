import re
from pathlib import Path

from refppo.oracle.update.answers import ask
from refppo.oracle.update.check import Walk
from refppo.oracle.update.stages import plan
from tests.oracle.update.strangers import CASES, Stranger

PAGE = (Path(__file__).parents[3] / "docs" / "oracle-updates.md").read_text(encoding="utf-8")
TITLES = [stage.title for stage in plan([]) if not stage.tentative]


def table(first_heading):
    """The rows of one of the manual's tables, each as a list of cells."""
    [text] = re.findall(rf"^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in text.splitlines()]


def start(adapter, policy="categorical", accept=()):
    cases = CASES[policy]
    return Walk(adapter, cases, list(accept), {"plain": ask(adapter, "plain", cases["plain"])})


def through(titles, stranger, accept=()):
    """The report of these stages alone, which is quicker than a whole check."""
    stranger = Stranger(stranger) if isinstance(stranger, str) else stranger
    walk = start(stranger, getattr(stranger, "policy", "categorical"), accept)
    return walk.through([stage for stage in plan(walk.unread) if stage.title in titles.split()])


def up_to(title, stranger):
    return through(" ".join(["log_std", *TITLES[: TITLES.index(title) + 1]]), stranger)
