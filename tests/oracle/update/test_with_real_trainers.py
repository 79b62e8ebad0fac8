"""Two real trainers: refppo's, and Stable-Baselines3 as the manual runs it."""

import re

import pytest

from examples.oracle import own_update
from tests.oracle.helpers import names
from tests.oracle.update.test_stages import PAGE


def test_refppo_passes_every_stage_with_just_its_own_conventions():
    reports = own_update.reports()
    usual = ["sample-std", "adam-epsilon", "one-sample-skipped"]
    assert {name: names(report) for name, report in reports.items()} == {
        "categorical": usual,
        "masked": usual,
        "gaussian": usual,
        "value clip, raw advantages": ["value-clip-maximum", "advantages-not-standardized", "adam-epsilon"],
    }
    for report in reports.values():
        assert (report.ok, report.not_checked) == (True, [])
        assert report.fitted == {"value_loss_factor": 1, "adam_epsilon": 1e-5}


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
def test_the_example_prints_what_the_manual_shows(capsys):
    [code], [text] = (re.findall(rf"^```{kind}\n(.*?)^```", PAGE, re.S | re.M) for kind in ("python", "text"))
    exec(code, {})
    assert capsys.readouterr().out == text
