"""The examples in docs/oracle.md and docs/oracle-language-models.md print what the pages say."""

import re
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from refppo.oracle.formulas import CHECKS

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "oracle.md").read_text(encoding="utf-8")
LANGUAGE_PAGE = (DOCS / "oracle-language-models.md").read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


@pytest.mark.patches
@pytest.mark.parametrize(
    "page",
    [pytest.param(PAGE, id="functions"), pytest.param(LANGUAGE_PAGE, id="language", marks=pytest.mark.slow)],
)
def test_the_examples_print_what_the_manual_shows(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("refppo.oracle.patches.bench.GUARD", SimpleNamespace(raised=nullcontext))
    ticks = count()
    for module in ("functions", "search"):
        monkeypatch.setattr(f"refppo.oracle.patches.{module}.monotonic", lambda: next(ticks) / 1000)
    mine, *others = blocks(page, "python")
    Path("mine.py").write_bytes(mine.encode())
    variables = {}
    exec(compile(mine, "mine.py", "exec"), variables)
    exec("".join(others), variables)
    assert capsys.readouterr().out == "".join(blocks(page, "text")) != ""


def test_the_manual_lists_every_check():
    listed = re.findall(r"^(?:\| )?`check_(\w+)` (?:\||passes)", PAGE + LANGUAGE_PAGE, re.MULTILINE)
    assert sorted(listed) == sorted(CHECKS)
