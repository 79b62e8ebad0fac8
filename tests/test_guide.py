"""The guide, and the table of hyperparameters, say what the code does.

Source is read here as text only to compare the quotes. The gate swaps bytecode, so that kills no mutant.
"""

import doctest
import json
import re
import tomllib
from importlib.resources import files
from pathlib import Path
from statistics import fmean

import pytest

from docs.quotes import GUIDE, QUOTE, refresh

ROOT = Path(__file__).parents[1]
PAGE = GUIDE.read_text(encoding="utf-8")
BUGS = re.findall(r"The bug: `([\w-]+)`(?:.*\n>)+ Caught by `(\w+\.py::\w+)`", PAGE)


def test_every_quote_is_in_the_function_that_it_names():
    assert len(QUOTE.findall(PAGE)) == PAGE.count("```python") > 0
    assert refresh(PAGE) == PAGE, "run `python -m docs.quotes`, and read the prose around what changes"


def test_a_quote_that_has_drifted_is_brought_back():
    quote = next(match[0] for match in QUOTE.finditer(PAGE) if match[2] == "policy_loss")
    drifted = quote.replace("minimum", "maximum")
    assert refresh(drifted) == quote != drifted
    with pytest.raises(LookupError, match="quotes gone, which is not in losses"):
        refresh(quote.replace("policy_loss", "gone"))


def test_the_examples_print_what_the_guide_shows():
    text = "\n".join(re.findall(r"^```pycon\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
    examples = doctest.DocTestParser().get_doctest(text, {}, GUIDE.name, None, None)
    assert doctest.DocTestRunner(verbose=False).run(examples) == (0, PAGE.count("\n>>> "))


def test_each_bug_is_a_named_fault_and_its_test_exists():
    """That the test fails on the fault is checked with the exercises."""
    pytest.importorskip("mutation", reason="stock mutmut's copy of the project lacks the gate")
    faults = tomllib.loads((files("mutation") / "faults.toml").read_text(encoding="utf-8"))["fault"]
    assert len(BUGS) == PAGE.count("The bug:") > 0
    for name, test in BUGS:
        file, function = test.split("::")
        assert name in [fault["name"] for fault in faults]
        assert f"\ndef {function}(" in (ROOT / "tests/core" / file).read_text(encoding="utf-8")


def test_the_costs_of_bugs_are_those_that_were_measured():
    scores = {}
    for run in map(json.loads, (ROOT / "benchmarks/results/bug-costs.jsonl").read_text().splitlines()):
        scores.setdefault(run["fault"], []).append(fmean(run["returns"]))
    for fault, seeds in scores.items():
        name = f"`{fault}`" if fault else "none"
        verdict = "yes" if max(seeds) < min(scores[None]) else "no"
        row = f"| {name} | {fmean(seeds):.0f} | {min(seeds):.0f} to {max(seeds):.0f} |"
        assert f"{row} {verdict if fault else '-'} |" in PAGE


def test_the_table_of_hyperparameters_has_every_setting_with_its_default():
    from refppo import Config

    page = (ROOT / "docs/hyperparameters.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r"^\| `(\w+)` \| (.+?) \| ", page, re.MULTILINE))
    others = re.findall(r"`(\w+)`", re.search(r"Its other settings are [^.]*", page)[0])
    defaults = {name: value for name, value in Config() if name not in others}
    assert set(others) < set(Config.model_fields)
    assert shown == {name: as_shown(value) for name, value in defaults.items()}


def as_shown(value):
    if value is None or isinstance(value, bool):
        return "on" if value else "off"
    return str(value).removesuffix(".0")
