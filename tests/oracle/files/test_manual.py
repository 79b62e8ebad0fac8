"""The commands in the pages on files and vectors print what each page says that they print."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from refppo import oracle
from tests.oracle.files.helpers import PAPER

ROOT = Path(__file__).parents[3]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize("name", ["oracle-files.md", "oracle-vectors.md"])
def test_the_commands_print_what_the_manual_shows(tmp_path, name):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    commands, outputs = (
        "".join(re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)) for kind in ("sh", "text")
    )
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = f'refppo() {{ {shlex.quote(sys.executable)} -m refppo "$@"; }}\n{commands}'
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        ["sh", "-c", script], cwd=tmp_path, env=environment, text=True, capture_output=True
    )
    assert (result.stdout, result.stderr) == (outputs, "")


def test_the_lines_for_a_script_save_a_dump_that_can_be_checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "oracle-files.md").read_text(encoding="utf-8")
    [code] = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    exec(code, {"np": np, "update": 5} | PAPER)
    assert oracle.check_file("rollout.npz").verdict == "conforms"
