"""Real scripts in a real child process. Each takes seconds, so none is in the gate."""

import doctest
import re
import tomllib
from pathlib import Path

import pytest

from refppo import oracle

ROOT = Path(__file__).parents[3]
SETS = ROOT / "benchmarks" / "scripts"

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project")]


def test_the_reference_is_clean_and_does_what_its_settings_say():
    report = oracle.check_script(
        ROOT / "refppo" / "plain.py", ["Pendulum-v1"], gamma=0.95, gae_lambda=0.95, clip_range=0.2
    )
    report.assert_ok()


def test_the_readme_shows_what_its_example_gets():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    shown = re.search(r'"examples/train.py --no-patch"\n(.*?)```', readme, re.DOTALL)[1]
    report = str(oracle.check_script(ROOT / "examples" / "train.py", patch=False))
    assert doctest.OutputChecker().check_output(shown, f"{report}\n", doctest.ELLIPSIS)
    assert report.count("fault: ") == shown.count("fault: ")


LOSSES = """\
import torch
def surrogate(ratios, advantages):
    return torch.max(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
"""


def test_a_bug_in_a_module_from_another_folder_is_patched_but_not_on_disk(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    example = (ROOT / "examples" / "train.py").read_text().replace("+ 0.01 *", "- 0.01 *")
    script = re.sub(r"gains = .*", "gains = losses.surrogate(ratios, advantages[rows])", example)
    project("run/train.py", f"import sys\nsys.path.append('{tmp_path}/lib')\nimport losses\n{script}")
    project("lib/losses.py", LOSSES)
    report = oracle.check_script("run/train.py", accept=["truncation-as-termination"], patch_timeout=300)
    assert report.patch == (
        "--- a/lib/losses.py\n"
        "+++ b/lib/losses.py\n"
        "@@ -1,3 +1,3 @@\n"
        " import torch\n"
        " def surrogate(ratios, advantages):\n"
        "-    return torch.max(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)\n"
        "+    return torch.min(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)\n"
    )
    assert Path("lib/losses.py").read_text() == LOSSES


@pytest.mark.parametrize("name", tomllib.loads((SETS / "fourth" / "bugs.toml").read_bytes().decode()))
def test_right_scripts_in_many_styles_pass(name):
    oracle.check_script(SETS / "fourth" / f"{name}.py").assert_ok()
