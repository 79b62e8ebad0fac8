"""The parts of the audit that can be tested without its libraries. `make audit` runs the rest."""

import re
import runpy
from pathlib import Path

import pytest

from examples.audit import common, language, run
from refppo import oracle
from refppo.oracle.report import Counterexample

AUDIT = Path(__file__).parents[1] / "examples" / "audit"


def finding(name, kind="fault"):
    return oracle.Finding(kind, name, "message", Counterexample("Case", {}, None))


def test_the_single_script_dumps_a_rollout_that_conforms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(AUDIT / "single_script.py"))
    report = oracle.check_file("rollout.npz")
    assert report.verdict == "conforms"
    assert {"advantages", "returns"} <= set(report.checked)


def test_every_reproduction_is_listed_and_needs_no_refppo():
    files = list((AUDIT / "reproductions").glob("*.py"))
    assert {file.stem for file in files} == {*run.REPRODUCTIONS, *language.REPRODUCTIONS}
    assert not [file for file in files if "refppo" in file.read_text()]


@pytest.mark.parametrize("name", [*run.REPRODUCTIONS, *language.REPRODUCTIONS])
def test_the_page_shows_each_reproduction_as_it_is_now(name):
    page = (run if name in run.REPRODUCTIONS else language).PAGE.read_text(encoding="utf-8")
    assert all(part in page for part in run.read(name))


@pytest.mark.parametrize("audit", [run, language])
def test_the_manual_links_to_every_reproduction_and_to_no_other_section(audit):
    manual = (AUDIT.parents[1] / "docs" / "audit.md").read_text(encoding="utf-8")
    links = {f"[]({anchor})" for anchor in re.findall(rf"/{audit.PAGE.name}(#[\w-]+)\)", manual)}
    assert links == {run.link("", name) for name in audit.REPRODUCTIONS}


@pytest.mark.parametrize("audit", [run, language])
def test_a_run_replaces_only_the_generated_part_of_its_page(audit, tmp_path):
    page, before = tmp_path / "page.md", audit.PAGE.read_text(encoding="utf-8")
    page.write_text(before, encoding="utf-8")
    run.main(page, {}, {})
    introduction, _, results = page.read_text(encoding="utf-8").partition(run.MARK)
    assert before.startswith(introduction + run.MARK)
    assert results.startswith("\n\n## Results\n")
    assert "###" not in results


def test_a_fault_without_a_reproduction_is_not_published():
    with pytest.raises(SystemExit, match="confirm this with a reproduction"):
        run.cells("rlax", "`lambda_returns`", oracle.Report([finding("trace-crosses-episode")]))


def test_an_accepted_fault_is_not_listed_as_a_convention():
    findings = [finding("value-loss-clamped"), finding("value-loss-clamped", "convention")]
    (verdict, _, conventions), confirmed = run.cells("rllib", "", oracle.Report(findings))
    assert (verdict, conventions, confirmed) == ("fault", "", {"rllib_value_cap"})


def test_a_convention_is_linked_only_if_it_has_a_reproduction():
    report = oracle.Report([finding("kl-k3", "convention"), finding("kl-capped", "convention")])
    (_, faults, conventions), confirmed = run.cells("verl", "", report, language.REPRODUCTIONS)
    assert (faults, confirmed) == ("", {"verl_kl_clamp"})
    assert conventions == run.link("kl-capped", "verl_kl_clamp") + ", kl-k3"


def test_a_page_is_not_written_once_the_oracle_misses_what_is_reproduced(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Introduction\n")
    with pytest.raises(SystemExit, match=r"no longer finds what these reproduce: seen$"):
        run.main(page, {}, {"seen": ("", ["kl-capped"]), "beyond_the_checks": ("", [])})
    assert page.read_text() == "Introduction\n"


@pytest.mark.parametrize(("other", "expected"), [("second", {"second"}), ("third", {"first", "third"})])
def test_a_doubtful_name_is_dropped_only_if_another_run_settles_it(other, expected):
    def check(script, settings):
        yield oracle.Report([finding("first")], not_checked=["Whether it is first or second."])
        yield oracle.Report([finding(other)], checked=["advantages"])

    assert {each.name for each in common.rollouts(check, common.RUNS[:1]).findings} == expected
