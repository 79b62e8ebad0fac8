"""The manual's links lead somewhere, its index and API page are whole, and its tables are current."""

import json
import re
from pathlib import Path
from statistics import fmean, median

import pytest

import refppo
from refppo import episode, oracle

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
BENCHMARKS = (DOCS / "benchmarks.md").read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.skipif(not (ROOT / "Makefile").exists(), reason="the gate's copy has only some of the files")
def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *DOCS.glob("*.md"), *ROOT.glob("examples/audit/*.md")]:
        for link in links(page):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_index_lists_every_page():
    assert {page.name for page in DOCS.glob("*.md")} - {*links(DOCS / "README.md")} == {"README.md"}


def test_the_api_page_has_every_exported_name():
    checks = [name for name, item in vars(oracle).items() if callable(item) and name != "partial"]
    shown = re.findall(r"`(\w+)", (DOCS / "api.md").read_text(encoding="utf-8"))
    assert {*refppo.__all__, *episode.__all__, *checks} - {*shown} == set()


def test_the_table_of_healthy_and_sick_runs_is_what_was_measured():
    runs = [*map(json.loads, (ROOT / "benchmarks/results/diagnostics.jsonl").read_text().splitlines())]
    for variant in {run["variant"] for run in runs}:
        seeds = [run for run in runs if run["variant"] == variant]
        finals = [run["returns"][-1] for run in seeds]
        names = "approximate_kl", "clip_fraction", "entropy", "explained_variance"
        medians = [f"{median(value for run in seeds for value in run[name]):.2g}" for name in names]
        assert f"| {variant} | {min(finals):.0f} to {max(finals):.0f} | {' | '.join(medians)} |" in BENCHMARKS


def test_the_costs_of_bugs_are_those_that_were_measured():
    scores = {}
    for run in map(json.loads, (ROOT / "benchmarks/results/bug-costs.jsonl").read_text().splitlines()):
        scores.setdefault(run["fault"], []).append(fmean(run["returns"]))
    for fault, seeds in scores.items():
        name = f"`{fault}`" if fault else "none"
        verdict = "yes" if max(seeds) < min(scores[None]) else "no"
        row = f"| {name} | {fmean(seeds):.0f} | {min(seeds):.0f} to {max(seeds):.0f} |"
        assert f"{row} {verdict if fault else '-'} |" in BENCHMARKS


def test_the_table_of_hyperparameters_has_every_setting_with_its_default():
    page = (ROOT / "docs/hyperparameters.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r"^\| `(\w+)` \| (.+?) \| ", page, re.MULTILINE))
    others = re.findall(r"`(\w+)`", re.search(r"Its other settings are [^.]*", page)[0])
    defaults = {name: value for name, value in refppo.Config() if name not in others}
    assert set(others) < set(refppo.Config.model_fields)
    assert shown == {name: as_shown(value) for name, value in defaults.items()}


def as_shown(value):
    if value is None or isinstance(value, bool):
        return "on" if value else "off"
    return str(value).removesuffix(".0")
