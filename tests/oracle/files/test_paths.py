import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from refppo.oracle import Finding, check_file, check_files
from refppo.oracle.files import paths
from refppo.oracle.report import Counterexample
from refppo.oracle.vectors import SUITES, vectors
from tests.oracle.files.helpers import PAPER, refusal, without

pytestmark = pytest.mark.usefixtures("one_variant_at_a_time")
CROSSED = PAPER | {"advantages": [0.1875, -3.25, -1]}
VECTORS = {"version": 2, "suite": "gae", "cases": [{"id": 0, "exposes": []}]}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, contents):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(contents))
    return name


def answers():
    cases = vectors("value_loss")["cases"]
    listed = [{"id": case["id"], "loss": case["expected"]["loss"]} for case in cases]
    return {"version": 2, "suite": "value_loss", "answers": listed}


def test_the_notes_of_a_table_come_first():
    Path("dump.csv").write_text("Run 3\nr,v,done,adv,obs\n1,2,0,0.25,0\n1,4,1,-3,0\n")
    notes = check_file("dump.csv", gamma=0.5, gae_lambda=0.5).notes
    assert notes == ["These lines hold no step, and were skipped: 1.", "Ignored: 'obs'."]


def test_a_fault_in_answers_can_be_accepted():
    summed = answers()
    for answer, case in zip(summed["answers"], vectors("value_loss")["cases"]):
        answer["loss"] *= len(case["inputs"]["values"])
    assert check_file(save("answers.json", summed), accept="loss-summed").verdict == "convention"


@pytest.mark.parametrize("check", [check_file, check_files])
@pytest.mark.parametrize("contents", [lambda: PAPER, answers], ids=["dump", "answers"])
def test_a_file_that_lacks_an_expected_convention_fails(check, contents):
    assert check(save("file.json", contents()), expect=["half-squared-error"]).verdict == "fault"


def test_once_a_fault_in_answers_is_accepted_the_later_stages_are_checked(monkeypatch):
    def grade(answers, accept):
        """As the suite of an update does, it stops at a fault."""
        first = paths.Report([Finding("fault", "loss-sign", "", None)])
        return first + paths.Report(checked=["later"] if "loss-sign" in accept else [])

    monkeypatch.setitem(SUITES, "toy", SimpleNamespace(cases=[], grade=grade))
    name = save("answers.json", {"version": 2, "suite": "toy", "answers": []})
    assert check_file(name, accept="loss-sign").checked == ["toy", "later"]


def test_vectors_are_not_answers():
    message = "gae.json: it holds vectors or their schema: check your answers to them"
    assert refusal(check_file, save("gae.json", VECTORS)) == message


def test_running_out_of_memory_is_bad_input(monkeypatch):
    monkeypatch.setattr(paths, "read", lambda path: bytearray(2**62))
    assert (
        refusal(check_file, "dump.npz")
        == "dump.npz: there is not enough memory to check it: save fewer steps"
    )


@pytest.mark.parametrize(
    ("contents", "verdict", "status"),
    [([PAPER, PAPER], "conforms", 0), ([PAPER, {}], "inconclusive", 2), ([{}, CROSSED, PAPER], "fault", 1)],
)
def test_several_files_get_the_worst_verdict(contents, verdict, status):
    summary = check_files([save(f"{number}.json", each) for number, each in enumerate(contents)])
    assert (summary.verdict, summary.status, summary.ok) == (verdict, status, not status)


def test_options_reach_every_dump():
    name = save("dump.json", without(CROSSED, "gamma"))
    assert check_files(name, gamma=0.5, accept=["trace-crosses-episode"]).verdict == "convention"


def test_a_folder_is_searched_to_the_bottom_in_order_and_what_is_skipped_is_listed():
    for name in ("b.JSON", "a/c.json", "a/notes.md", ".hidden.json", ".git/d.json"):
        save(f".out/{name}", PAPER)
    save(".out/gae.json", VECTORS)
    summary = check_files([save("first.json", PAPER), ".out"])
    assert [*summary.reports] == ["first.json", str(Path(".out/a/c.json")), str(Path(".out/b.JSON"))]
    assert summary.skipped == [str(Path(".out/a/notes.md")), str(Path(".out/gae.json"))]


def test_a_file_that_was_named_and_cannot_be_read_is_inconclusive_with_the_reason():
    summary = check_files([save("dump.pt", {}), "absent.npz", save("gae.json", VECTORS)])
    unknown, absent = (report.inconclusive[0] for report in summary.reports.values())
    assert (unknown[:18], absent) == (
        "dump.pt: only .npz",
        "[Errno 2] No such file or directory: 'absent.npz'",
    )


def test_nothing_to_check_never_passes():
    save("out/gae.json", VECTORS)
    summary = check_files([save("dump.json", PAPER), "out"])
    assert summary.reports["out"].inconclusive == ["The folder holds no dump and no answers."]
    assert refusal(check_files, ["out/gae.json"]) == "there is no dump and no file of answers to check"


def test_the_text_has_each_failure_whole_then_a_line_for_each_file_then_the_verdict():
    example = Counterexample("Case", {"a": 1}, None)
    odd = paths.Report([Finding("unexplained", "unexplained", "Odd.", example)], not_checked=["kl: none"])
    reports = {"right": paths.Report(), "odd": odd, "none": paths.Report(inconclusive=["Empty."])}
    assert str(paths.Summary(reports, ["gae.json"])) == (
        f"== odd\n{odd}\n\n== none\n{reports['none']}\n\n"
        "right: conforms\n"
        "odd: unexplained. Not checked: kl\n"
        "none: inconclusive\n"
        "Skipped: gae.json.\n"
        "Verdict: unexplained. 1 of 3 files pass."
    )


def test_a_line_names_every_finding_and_begins_every_gap():
    report = paths.Report(
        [Finding("fault", name, "", None) for name in ("one", "two")],
        not_checked=["Time limits: add them: all.", "Whether it is so."],
    )
    first, _ = str(paths.Summary({"a": report.accepting(["one", "two"])}, [])).splitlines()
    assert first == "a: convention (one, two). Not checked: Time limits; Whether it is so"


def test_the_json_holds_each_report_by_its_path():
    summary = check_files([save("dump.json", CROSSED), save("gae.json", VECTORS)])
    assert json.loads(summary.to_json()) == {
        "version": 1,
        "verdict": "fault",
        "ok": False,
        "reports": {"dump.json": json.loads(check_file("dump.json").to_json())},
        "skipped": ["gae.json"],
    }


@pytest.mark.parametrize("contents", [{"suite": "gae", "cases": [{"id": 0}]}, CROSSED | {"suite": "mujoco"}])
def test_a_file_that_only_looks_like_vectors_is_not_skipped(contents):
    assert not check_files([save("dump.json", PAPER), save("other.json", contents)]).ok
