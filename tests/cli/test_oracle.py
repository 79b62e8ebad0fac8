import json
import re
from pathlib import Path

import pytest

from refppo.oracle import Report, vectors
from refppo.oracle.binding import bind
from refppo.oracle.formulas import CHECKS
from tests.oracle.files.helpers import PAPER, without

FRACTION = """
def fraction(ratios, clip_range):
    print("chatter")
    return ratios.clip(1 - clip_range, 1 + clip_range).mean()
"""


def save(contents):
    Path("dump.json").write_text(json.dumps(contents))


def test_a_right_file_passes_and_says_what_was_checked(refppo):
    save(PAPER)
    status, output, errors = refppo("check dump.json")
    assert (status, output.splitlines()[0], errors) == (0, "Verdict: conforms. Checked: advantages.", "")


def test_a_fault_gives_status_one_unless_it_is_accepted(refppo):
    save(PAPER | {"advantages": [0.1875, -3.25, -1]})
    status, output, _ = refppo("check dump.json --json")
    report = json.loads(output)
    assert (status, report["verdict"], report["findings"][0]["name"]) == (1, "fault", "trace-crosses-episode")
    assert refppo("check dump.json --accept trace-crosses-episode")[0] == 0


def test_a_file_must_follow_the_expected_conventions(refppo):
    save(PAPER)
    assert refppo("check dump.json --expect definition")[0] == 0
    status, output, _ = refppo("check dump.json --expect half-squared-error")
    assert (status, output.splitlines()[0]) == (1, "fault: not-as-expected")


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--dtype int8", "unknown dtype 'int8'"), ("--expect grpo", "cannot expect 'grpo'")],
)
def test_a_function_is_refused_a_type_or_a_convention_that_its_check_does_not_know(refppo, flag, message):
    Path("mine.py").write_text(FRACTION)
    status, _, errors = refppo(f"check clip_fraction mine.py:fraction --no-patch {flag}")
    assert (status, errors.split(": ")[1]) == (2, message)


def test_flags_give_a_file_its_settings_and_its_layout(refppo):
    rows = {name: [PAPER[name]] for name in ("rewards", "values", "dones", "advantages")}
    rows["advantages"] = [[1, -3, -1]]  # the deltas, since lambda is 0
    save(without(PAPER, "gamma", "gae_lambda") | rows | {"ratios": [1, 1.5], "clip_fraction": 0.5})
    status, output, _ = refppo("check dump.json --gamma 0.5 --gae-lambda 0 --clip-range 0.2")
    assert (status, output.splitlines()[0]) == (0, "Verdict: conforms. Checked: advantages, clip_fraction.")
    assert "has 1 entries" in refppo("check dump.json --layout time-major")[2]


def test_flags_settle_what_a_file_leaves_open(refppo):
    doubled = {
        name: [each for each in PAPER[name] for _ in "ab"] for name in ("rewards", "values", "advantages")
    }
    save(PAPER | doubled | {"dones": [1, 1, 0, 0, 1, 1], "last_value": [8, 8]})
    assert refppo("check dump.json --num-envs 2 --dones-mark starts")[0] == 0


@pytest.mark.parametrize("words", [". ", "dump.json 12:00.json", "dump.json dump.json 12:00.json"])
def test_several_files_or_a_folder_get_one_summary_and_one_status(refppo, words):
    save(PAPER)
    Path("12:00.json").write_text(json.dumps(without(PAPER, "gamma") | {"advantages": [0.1875, -3.25, -1]}))
    status, output, _ = refppo(f"check {words} --gamma 0.5")
    assert (status, output.splitlines()[-1]) == (1, "Verdict: fault. 1 of 2 files pass.")
    status, output, _ = refppo(f"check {words} --gamma 0.5 --accept trace-crosses-episode --json")
    assert (status, len(json.loads(output)["reports"])) == (0, 2)


@pytest.mark.parametrize("words", ["dump.json absent.json", "dump.json mine:gae absent.json"])
def test_a_missing_file_among_several_is_status_two(refppo, words):
    save(PAPER)
    status, output, _ = refppo(f"check {words}")
    assert (status, "absent.json: inconclusive" in output) == (2, True)


def test_a_function_is_checked_and_what_it_prints_is_kept_from_the_result(refppo, monkeypatch):
    monkeypatch.setattr(
        "refppo.oracle.functions.find_patch", lambda task, seconds: Report(notes=["None found."])
    )
    Path("mine.py").write_text(FRACTION)
    status, output, errors = refppo("check clip-fraction mine.py:fraction --json --no-patch")
    assert (status, json.loads(output)["findings"][0]["name"]) == (1, "clip-fraction-metric")
    assert "chatter" in errors
    assert json.loads(output)["notes"] == []
    assert refppo("check clip_fraction mine.py:fraction --accept clip-fraction-metric")[0] == 0
    assert "'tensorflow'" in refppo("check clip_fraction mine.py:fraction --framework tensorflow")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check absent.npz", "[Errno 2] No such file or directory: 'absent.npz'"),
        (
            "check dump.npz --framework jax",
            "--framework is for a function, as in `refppo check gae MODULE:FUNCTION`",
        ),
        (
            "check dump.npz --dtype float16",
            "--dtype is for a function, as in `refppo check gae MODULE:FUNCTION`",
        ),
        (
            "check gae mine:gae --gamma 0.5",
            "a function is tested with many settings; remove the flags that set them",
        ),
    ],
)
def test_bad_input_gets_one_line_and_status_two(refppo, line, message):
    assert refppo(line) == (2, "", f"refppo: {message}\n")


@pytest.mark.parametrize("flag", ["--gae-lambda", "--clip-range", "--num-envs", "--dones-mark"])
def test_no_setting_goes_with_a_function(refppo, flag):
    assert "remove the flags that set them" in refppo(f"check gae mine:gae {flag} 1")[2]


def test_explain_tells_of_one_fault_or_of_all(refppo):
    status, output, _ = refppo("explain stale-bootstrap")
    assert (status, output.splitlines()[0]) == (0, "fault: stale-bootstrap")
    assert "| stale-bootstrap | fault |" in refppo("explain")[1]


def test_vectors_lists_the_files_that_it_wrote(refppo, monkeypatch):
    monkeypatch.setattr(vectors, "SUITES", {"sampled_kl": vectors.SUITES["sampled_kl"]})
    assert refppo("vectors out") == (0, "out/sampled_kl.json\nout/schema.json\n", "")
    assert Path("out/sampled_kl.json").exists()


def test_a_file_that_proves_nothing_about_one_of_its_columns_gives_status_two_and_says_what_to_add(refppo):
    save(PAPER | {"kl": 0.5})
    status, output, _ = refppo("check dump.json")
    assert (status, output.splitlines()[:2]) == (
        2,
        ["Verdict: inconclusive. Checked: advantages.", "Inconclusive: kl: the file has no log_probs."],
    )


def test_the_help_shows_every_check_with_parameters_that_it_understands(refppo):
    text = refppo("check --help")[1]
    examples = dict(re.findall(r"^  (\w+) +(f\(.*)$", text, re.MULTILINE))
    assert [*examples] == [*CHECKS]
    for check, signatures in examples.items():
        for parameters in re.findall(r"f\((.*?)\)", signatures):
            bind(eval(f"lambda {parameters}: 0"), CHECKS[check])
    assert re.findall(r"oracle\.(check_\w+)\(", text) == ["check_rollout", "check_update", "check_trainer"]


@pytest.fixture
def echo(monkeypatch):
    """In the place of the check of a script, one that reports what it was asked."""

    def check_script(path, args, **options):
        return Report(notes=[json.dumps([path, [*args], options])], inconclusive=["It is only an echo."])

    monkeypatch.setattr("refppo.oracle.check_script", check_script)


@pytest.mark.usefixtures("echo")
@pytest.mark.parametrize(
    ("line", "args", "options"),
    [
        ("", [], {"accept": []}),
        ("--expect dapo token-mean", [], {"accept": [], "expect": ["dapo", "token-mean"]}),
        ("--no-patch --patch-timeout 3", [], {"accept": [], "patch": False, "patch_timeout": 3}),
        ("--accept loss-sign -- --env_id X --json", ["--env_id", "X", "--json"], {"accept": ["loss-sign"]}),
        (
            "--gamma 0 --gae-lambda 0.5 --clip-range 0.25 --timeout 9",
            [],
            {"accept": [], "gamma": 0, "gae_lambda": 0.5, "clip_range": 0.25, "timeout": 9},
        ),
    ],
)
def test_a_script_is_checked_with_its_own_arguments_and_the_settings_that_are_given(
    refppo, line, args, options
):
    status, output, _ = refppo(f"check train.py --json {line}")
    assert (status, json.loads(json.loads(output)["notes"][0])) == (
        2,
        ["train.py", args, {"patch": True, "expect": None} | options],
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.py b.py c.py", "cannot use b.py; check one script at a time, and put its arguments after --"),
        *(
            (f"a.py {flag}", "a script takes no flag that describes arrays: put its own arguments after --")
            for flag in (
                "--num-envs 3",
                "--layout single",
                "--framework torch",
                "--dones-mark ends",
                "--dtype float16",
            )
        ),
        ("a.npz --timeout 3", "--timeout and -- are for a script, as in `refppo check train.py`"),
        ("a.npz -- b", "--timeout and -- are for a script, as in `refppo check train.py`"),
        ("a.npz --no-patch", "--no-patch and --patch-timeout are for a function or a script"),
        ("a.npz --patch-timeout 3", "--no-patch and --patch-timeout are for a function or a script"),
        ("a.py", "there is no script a.py"),
    ],
)
def test_a_mistake_about_a_script_gets_one_line(refppo, line, message):
    assert refppo(f"check {line}") == (2, "", f"refppo: {message}\n")
