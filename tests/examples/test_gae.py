"""The GAE in JavaScript, from `refppo vectors` to `refppo check`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from refppo.cli.main import main
from refppo.oracle import vectors

SOURCE = (Path(__file__).parents[2] / "examples/gae.js").read_text()


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_example_conforms_and_a_planted_bug_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    monkeypatch.setattr(vectors, "SUITES", {"gae": vectors.SUITES["gae"]})  # the others take a second

    def graded(source):
        Path("gae.js").write_text(source)
        Path("answers.json").write_bytes(subprocess.check_output(["node", "gae.js", "vectors/gae.json"]))
        capsys.readouterr()
        status = main(["check", "answers.json", "--json"])
        return status, [finding["name"] for finding in json.loads(capsys.readouterr().out)["findings"]]

    assert main(["vectors", "vectors"]) == 0
    assert graded(SOURCE) == (0, [])
    assert graded(SOURCE.replace(") carried = 0;", ");")) == (1, ["trace-crosses-episode"])
