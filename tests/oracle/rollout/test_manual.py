"""The example in docs/oracle-rollouts.md prints what the page says that it prints."""

import re
from pathlib import Path

from tests.helpers import needs_autoreset_modes

PAGE = (Path(__file__).parents[3] / "docs" / "oracle-rollouts.md").read_text(encoding="utf-8")


@needs_autoreset_modes
def test_the_example_prints_what_the_manual_shows(capsys):
    code, text = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    exec(code, {})
    assert capsys.readouterr().out == text
