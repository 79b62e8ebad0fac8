"""The commands in docs/oracle-files.md print what the page says that they print."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/oracle-files.md").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_commands_print_what_the_manual_shows(tmp_path):
    commands, outputs = (
        "".join(re.findall(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)) for kind in ("sh", "text")
    )
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = f'refppo() {{ {shlex.quote(sys.executable)} -m refppo "$@"; }}\n{commands}'
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.check_output(["sh", "-c", script], cwd=tmp_path, env=environment, text=True) == outputs
