"""refppo's trainer, Stable-Baselines3 as the manual runs it, and updates in the manner of tutorials."""

import re

import pytest

from examples.oracle import own_update
from refppo import oracle
from tests.oracle.helpers import names
from tests.oracle.update import tutorials
from tests.oracle.update.helpers import PAGE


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


@pytest.mark.parametrize(
    ("update", "policy", "literals"),
    [
        (tutorials.minimal_rl, "categorical", {"value_coef": 1, "clip_range": 0.1}),
        (tutorials.ppo_pytorch, "categorical", {"value_coef": 0.5, "entropy_coef": 0.01, "clip_range": 0.2}),
        (tutorials.ppo_pytorch, "gaussian", {"value_coef": 0.5, "std": 0.6}),
        (tutorials.phil_tabor, "categorical", {"value_coef": 0.5, "clip_range": 0.2}),
        (tutorials.for_beginners, "gaussian", {"value_coef": 1, "std": 0.5**0.5}),
    ],
)
def test_a_tutorial_passes_and_its_literals_are_fitted(update, policy, literals):
    report = oracle.check_update(update, policy=policy)
    report.assert_ok()
    assert literals.items() <= report.fitted.items()
    assert "adam" in report.checked


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
def test_the_example_prints_what_the_manual_shows(capsys):
    [code], [text] = (re.findall(rf"^```{kind}\n(.*?)^```", PAGE, re.S | re.M) for kind in ("python", "text"))
    exec(code, {})
    assert capsys.readouterr().out == text


@pytest.fixture
def most_outcomes():
    return 1400
