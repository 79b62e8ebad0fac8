import json

import numpy as np
import pytest

from refppo.oracle.report import Counterexample, Difference, Finding, Report, plain, show
from tests.helpers import refuses

EXAMPLE = Counterexample("Case", {"a": [0, 1], "b": 0.5}, Difference("total", {"step": 0, "env": 1}, 0.25, 0))


def finding(kind, name="slip", example=EXAMPLE):
    return Finding(kind, name, "It slips.\nFix: grip.", example)


def test_numbers_are_shown_as_on_paper_and_long_lists_are_cut_after_eight():
    assert show([[0.25, True], [1 / 3, -0.0]]) == "[[0.25, 1], [0.333333, 0]]"
    assert show([*range(8)]) == "[0, 1, 2, 3, 4, 5, 6, 7]"
    assert show([*range(9)]) == "[0, 1, 2, 3, 4, 5, 6, 7, ...]"


def test_batches_of_unequal_length_become_plain_lists():
    assert json.dumps(plain([np.array([1]), np.array([2, 3])])) == "[[1], [2, 3]]"


@pytest.mark.parametrize(
    ("kinds", "verdict", "ok"),
    [
        ("", "conforms", True),
        ("convention", "convention", True),
        ("convention crashed", "crashed", False),
        ("crashed unexplained", "unexplained", False),
        ("unexplained fault", "fault", False),
    ],
)
def test_the_verdict_is_the_worst_finding(kinds, verdict, ok):
    report = Report([finding(kind) for kind in kinds.split()])
    assert (report.verdict, report.ok) == (verdict, ok)


def test_the_text_has_each_finding_with_its_case_and_fix_and_then_the_summary():
    crash = Finding("crashed", "boom", "It raised.", Counterexample("Case", {"a": 1}, None))
    report = Report([finding("fault"), crash], ["a", "b"], ["gap"], ["note"], {"gamma": 0.9})
    assert str(report).splitlines() == [
        "fault: slip",
        "It slips.",
        "Case: a [0, 1], b 0.5",
        "  total, step 0, env 1: yours 0.25, expected 0",
        "Fix: grip.",
        "",
        "crashed: boom",
        "It raised.",
        "Case: a 1",
        "",
        "Verdict: fault. Checked: a, b.",
        "Fitted: gamma = 0.9",
        "Note: note",
        "Not checked: gap",
    ]


def test_a_failed_assertion_carries_the_whole_diagnosis():
    Report().assert_ok()
    report = Report([finding("fault")])
    with refuses(str(report), AssertionError):
        report.assert_ok()


def test_only_the_accepted_faults_become_conventions():
    report = Report([finding("fault"), finding("fault", "other")], ["a"]).accepting(["slip"])
    assert report == Report([finding("convention"), finding("fault", "other")], ["a"])


def test_reports_add_up_field_by_field():
    first, second = (Report([finding(x, x + "0")], [x + "1"], [x + "2"], [x + "3"], {x: 1}) for x in "ab")
    expected = (
        [finding("a", "a0"), finding("b", "b0")],
        ["a1", "b1"],
        ["a2", "b2"],
        ["a3", "b3"],
        {"a": 1, "b": 1},
    )
    assert first + second == Report(*expected)


def test_the_json_is_versioned_and_strict():
    example = Counterexample("Case", {"a": np.nan}, None)
    described = {"title": "Case", "inputs": {"a": "NaN"}, "difference": None}
    assert json.loads(Report([finding("fault", example=example)]).to_json()) == {
        "version": 1,
        "verdict": "fault",
        "ok": False,
        "findings": [
            {
                "kind": "fault",
                "name": "slip",
                "message": "It slips.\nFix: grip.",
                "counterexample": described,
                "place": None,
            }
        ],
        "checked": [],
        "not_checked": [],
        "notes": [],
        "fitted": {},
        "inconclusive": [],
        "patch": None,
    }


def test_the_patch_is_printed_first_and_kept_by_a_sum_and_by_the_json():
    patch = "--- a/f.py\n+++ b/f.py\n@@ -1,2 +1,2 @@\n-a\n+b\n \n"
    found, mended = Report([finding("fault")]), Report(patch=patch)
    assert str(found + mended) == f"Suggested patch, confirmed by checking again:\n{patch}\n{found}"
    assert Report.from_json((mended + found).to_json()).patch == patch


def test_a_report_that_was_saved_with_no_patch_field_opens():
    saved = json.loads(Report([finding("fault")], notes=["Mind."]).to_json())
    del saved["patch"]
    assert Report.from_json(json.dumps(saved)) == Report([finding("fault")], notes=["Mind."])


@pytest.mark.parametrize("part", [EXAMPLE, EXAMPLE.difference, finding("fault"), Report()])
def test_a_report_cannot_be_altered(part):
    with pytest.raises(AttributeError):
        part.anything = 1


@pytest.mark.parametrize(
    ("kinds", "doubts", "verdict", "status"),
    [
        ("", [], "conforms", 0),
        ("convention", [], "convention", 0),
        ("convention", ["add more"], "inconclusive", 2),
        ("crashed", ["add more"], "crashed", 1),
        ("unexplained", ["add more"], "unexplained", 1),
        ("fault", ["add more"], "fault", 1),
    ],
)
def test_a_doubt_stops_a_pass_but_hides_no_error(kinds, doubts, verdict, status):
    report = Report([finding(kind) for kind in kinds.split()]) + Report(inconclusive=doubts)
    assert (report.verdict, report.status, report.ok) == (verdict, status, status == 0)


def test_an_inconclusive_report_says_what_to_add():
    report = Report(inconclusive=["add this"]) + Report(inconclusive=["and that"])
    assert str(report).splitlines() == [
        "Verdict: inconclusive. Checked: nothing.",
        "Inconclusive: add this",
        "Inconclusive: and that",
    ]


def test_a_fault_that_shows_again_is_reported_where_it_showed_first():
    first = [finding("fault"), finding("crashed", "crashed")]
    again, crash = (Finding(each.kind, each.name, "Elsewhere.", EXAMPLE) for each in first)
    assert (Report(first) + Report([again, crash, *first])).findings == [*first, crash]


def test_arrays_within_dictionaries_become_lists():
    assert json.dumps(plain({"weights": {"bias": np.arange(2)}})) == '{"weights": {"bias": [0, 1]}}'


def test_a_finding_says_its_line_and_leaves_out_a_case_with_no_inputs():
    placed = Finding("fault", "slip", "It slips.\nFix: hold on.", Counterexample("Case", {}, None), "a.py:7")
    assert str(placed).splitlines() == ["fault: slip (at a.py:7)", "It slips.", "Fix: hold on."]


def test_a_report_comes_back_from_its_json():
    inputs = {"rewards": [[1.5, np.inf], [-np.inf, 0]], "gamma": 0.5}
    findings = [
        Finding(
            "fault",
            "slip",
            "It slips.",
            Counterexample("Case", inputs, Difference("x", {"step": 2}, 1, 3)),
            "a.py:7",
        ),
        Finding("convention", "habit", "So it is.", Counterexample("Other", {}, None)),
    ]
    report = Report(findings, ["seen"], ["unseen"], ["note"], {"gamma": 0.9}, ["doubt"])
    assert Report.from_json(report.to_json()) == report
    assert np.isnan(Report.from_json(Report(fitted={"gamma": np.nan}).to_json()).fitted["gamma"])
