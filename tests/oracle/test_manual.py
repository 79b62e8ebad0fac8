"""The examples in docs/oracle.md print what the page says that they print."""

import re
from pathlib import Path

from refppo.oracle.formulas import CHECKS

PAGE = (Path(__file__).parents[2] / "docs" / "oracle.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def test_the_examples_print_what_the_manual_shows(capsys):
    exec("".join(blocks("python")), {})
    assert capsys.readouterr().out == "".join(blocks("text")) != ""


def test_the_manual_lists_every_check():
    assert re.findall(r"^\| `check_(\w+)`", PAGE, re.MULTILINE) == [*CHECKS]
