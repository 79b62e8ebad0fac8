"""A tiny program stands in for the child, except in the slow tests."""

import errno
import fcntl
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from refppo.oracle import scripts
from refppo.oracle.errors import InputError
from refppo.oracle.patches.diffs import not_found
from refppo.oracle.report import Counterexample, Difference, Finding, Report
from refppo.oracle.scripts import check_script

ROOT = Path(__file__).parents[3]
ENDED = "The script could not be judged: its process ended with status {}."


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current one, with a script. No signal can reach the test's own group."""
    killpg = os.killpg

    def kill_another_group(group, number):
        assert group > 1
        assert group != os.getpgrp()
        killpg(group, number)

    monkeypatch.setattr(os, "killpg", kill_another_group)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.chdir(tmp_path)
    Path("train.py").touch()


@pytest.fixture
def check(monkeypatch):
    def check(code, *args, report=None, **options):
        if report:
            code += (
                f"\nwith open(sys.argv[1] + '/refppo-report.json', 'w') as f: f.write({report.to_json()!r})"
            )
        monkeypatch.setattr(scripts, "CHILD", ["-I", "-S", "-u", "-c", f"import os, sys\n{code}"])
        return check_script("train.py", *args, **options)

    return check


@pytest.fixture
def compare(monkeypatch):
    """Checks a script of which the report is given, with no process."""

    def compare(fitted, names=(), **options):
        findings = [Finding("fault", name, "Wrong.", Counterexample("", {}, None)) for name in names]
        monkeypatch.setattr(scripts, "_run", lambda *ignored: Report(findings, fitted=fitted))
        return check_script("train.py", **options)

    return compare


def printed(report):
    (note,) = report.notes
    return note.split("\n  ")[1:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"args": "--seed 3"}, "args is the text '--seed 3': pass a list, with an item for each argument"),
        ({"timeout": 0}, "the timeout is 0: it must be a positive number of seconds"),
        ({"timeout": math.nan}, "the timeout is nan: it must be a positive number of seconds"),
        ({"patch_timeout": -1}, "the patch timeout is -1: it must be a positive number of seconds"),
        ({"lr": 0.1}, "a script has no setting lr to compare: choose from gamma, gae_lambda, clip_range"),
        ({"gamma": 1.01}, "gamma is 1.01: it must be a number from 0 to 1"),
        ({"clip_range": -0.2}, "clip_range is -0.2: it must be a number from 0 to 1"),
        ({"accept": ["typo"]}, "no fault or convention is called 'typo': `refppo explain` lists them"),
    ],
)
def test_a_bad_option_is_refused(compare, options, message):
    with pytest.raises(InputError) as caught:
        compare({}, **options)
    assert str(caught.value) == message


@pytest.mark.parametrize("name", ["missing.py", "temporary"])
def test_what_is_no_file_is_refused(monkeypatch, name):
    monkeypatch.setattr(scripts, "CHILD", ["-S", "-c", ""])
    with pytest.raises(InputError) as caught:
        check_script(Path(name))
    assert str(caught.value) == f"there is no script {name}"


def test_settings_that_match_to_three_places_add_nothing(compare):
    fitted = {"gamma": 0.9996, "gae_lambda": 0.0004, "clip_range": 0.2}
    assert compare(fitted, gamma=1, gae_lambda=0, clip_range=0.2) == Report(fitted=fitted)


@pytest.mark.parametrize(
    ("setting", "fault"),
    [("gamma", "other-discount"), ("gae_lambda", "other-discount"), ("clip_range", "clip-range-ignored")],
)
def test_a_setting_that_differs_in_the_third_place_is_a_fault(compare, setting, fault):
    (finding,) = compare({setting: 0.501}, **{setting: 0.5}).findings
    assert (finding.kind, finding.name) == ("fault", fault)
    assert finding.counterexample == Counterexample(
        "Given", {setting: 0.5}, Difference(setting, {}, 0.501, 0.5)
    )


def test_every_setting_is_compared_or_said_not_to_be(compare):
    report = compare({"gamma": 0.9, "clip_range": 0.3}, gamma=0.99, gae_lambda=0.95, clip_range=0.2)
    assert [each.name for each in report.findings] == ["other-discount", "clip-range-ignored"]
    assert report.inconclusive == ["gae_lambda: it could not be fitted, so it was not compared."]


@pytest.mark.parametrize("guess", ["wrong-trace-decay", "next-value-not-discounted"])
@pytest.mark.parametrize(
    ("settings", "is_kept"),
    [({"gae_lambda": 0.7}, False), ({"gae_lambda": 0.8}, True), ({"gamma": 0.9}, True)],
)
def test_only_a_lambda_that_is_given_and_matches_overrules_a_guess(compare, guess, settings, is_kept):
    report = compare({"gamma": 0.9, "gae_lambda": 0.7}, [guess, "loss-sign"], **settings)
    names = [each.name for each in report.findings]
    assert (guess in names, "loss-sign" in names) == (is_kept, True)


def test_an_accepted_fault_counts_as_a_convention(compare):
    report = compare({"gamma": 0.9}, ["loss-sign"], gamma=0.99, accept=["other-discount"])
    assert [each.kind for each in report.findings] == ["fault", "convention"]


def test_a_script_must_do_just_what_is_expected(compare):
    assert compare({}, ["loss-sign"], expect=["loss-sign"]).verdict == "convention"
    assert [each.name for each in compare({}, expect=["half-squared-error"]).findings] == ["not-as-expected"]


WRONG = Report([Finding("fault", "loss-sign", "Wrong.", Counterexample("", {}, None))], fitted={"gamma": 0.5})
PATCHED = Report(notes=["It conforms now."], patch="-a\n+b\n")


@pytest.fixture
def search(monkeypatch):
    """Gives the report, and the request and timeout of each process. The time is 1000."""

    def search(first, second, **options):
        asked = []

        def run(command, root, timeout):
            assert command[-2:] == [str(root), str(Path("train.py").resolve())]
            request = root / "refppo-request.json"
            asked.append((json.loads(request.read_bytes()) if request.exists() else None, timeout))
            return second if request.exists() else first

        monkeypatch.setattr(scripts, "_run", run)
        monkeypatch.setattr(scripts, "time", lambda: 1000)
        return check_script("train.py", **options), asked

    return search


def test_a_wrong_scripts_report_gets_the_patch_and_its_notes(search):
    report, _ = search(WRONG, PATCHED)
    assert report == Report(WRONG.findings, notes=PATCHED.notes, fitted=WRONG.fitted, patch=PATCHED.patch)


def test_the_search_has_its_own_time_and_is_told_the_options_even_as_numpy_numbers(search):
    options = {"accept": ["entropy-sign"], "gamma": np.float32(0.5), "timeout": 5, "patch_timeout": 7}
    request = {"accept": ["entropy-sign"], "settings": {"gamma": 0.5}, "deadline": 1007}
    assert search(WRONG, PATCHED, **options)[1] == [(None, 5), (request, 7)]


def test_a_search_that_fails_adds_only_that_a_minute_gave_no_patch(search):
    report, _ = search(WRONG, Report(inconclusive=["It died."]))
    assert report == WRONG + not_found(60)


@pytest.mark.parametrize(
    ("first", "options"),
    [
        (WRONG, {"patch": False}),
        (WRONG, {"accept": ["loss-sign"]}),
        (Report(inconclusive=["It died."]), {}),
        (Report(), {}),
    ],
)
def test_only_a_wrong_script_is_run_again_and_only_if_a_patch_is_wanted(search, first, options):
    report, asked = search(first, PATCHED, **options)
    assert (report.patch, report.notes, len(asked)) == (None, [], 1)


def test_the_manual_gives_the_default_timeout():
    assert f"updates. The default is {scripts.TIMEOUT}. |" in (ROOT / "docs/oracle-scripts.md").read_text()


def test_the_child_gets_a_temporary_home_the_whole_path_and_the_arguments_as_text(check, tmp_path):
    report = check("print(os.environ['TMPDIR'], *sys.argv[1:], sep='\\n')", ["--seed", 3])
    temporary, home, *rest = printed(report)
    assert home == temporary
    assert home.startswith(f"{tmp_path}/temporary/refppo-")
    assert rest == [f"{tmp_path}/train.py", "--seed", "3"]
    assert [*Path("temporary").iterdir()] == []


def test_a_home_that_cannot_be_deleted_does_not_cost_the_report(compare, monkeypatch):
    def refuse(*args, **options):
        raise OSError(errno.EBUSY, "busy")

    with monkeypatch.context() as patches:
        patches.setattr(os, "rmdir", refuse)
        assert compare({"gamma": 0.9}).fitted == {"gamma": 0.9}


def test_the_real_child_is_not_taken_from_the_current_folder_and_loses_no_output(monkeypatch):
    for place in ("installed", "."):
        package = Path(place, "refppo/oracle/scripts")
        package.mkdir(parents=True)
        Path(place, "refppo/__init__.py").touch()
        (package / "child.py").write_text(f"import os\ndef main(): print({place!r}); os._exit(3)")
    monkeypatch.setenv("PYTHONPATH", "installed")
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    assert printed(check_script("train.py")) == ["installed"]


def test_the_users_variables_are_passed_on_but_trackers_windows_gpus_and_compilers_are_off(
    check, monkeypatch
):
    off = {
        "WANDB_MODE": "disabled",
        "SWANLAB_MODE": "disabled",
        "NEPTUNE_MODE": "debug",
        "COMET_START_ONLINE": "0",
        "CLEARML_OFFLINE_MODE": "1",
        "MLFLOW_TRACKING_URI": "mlruns",
        "CUDA_VISIBLE_DEVICES": "",
        "MPLBACKEND": "Agg",
        "SDL_VIDEODRIVER": "dummy",
        "TORCHDYNAMO_DISABLE": "1",
        "PYTORCH_JIT": "0",
        "OMP_NUM_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    names = [*off, "DATA_FOLDER"]
    for name in names:
        monkeypatch.setenv(name, "mine")
    report = check(f"print(*map(os.environ.get, {names}), sep=',')")
    assert printed(report) == [",".join([*off.values(), "mine"])]


def test_the_import_path_is_made_absolute(check, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", "my code::lib")
    assert printed(check("print(os.environ['PYTHONPATH'])")) == [f"{tmp_path}/my code:{tmp_path}/lib"]


def test_no_import_path_is_made_up(check, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert printed(check("print([os.environ['PYTHONPATH']])")) == ["['']"]


def test_the_childs_input_is_a_pipe_of_its_own_that_stays_open(check):
    code = "import select, stat; print(stat.S_ISFIFO(os.fstat(0).st_mode), select.select([0], [], [], 0)[0])"
    assert printed(check(code)) == ["True []"]


def test_a_silent_death_is_told_by_its_status(check):
    assert check("sys.exit(3)") == Report(inconclusive=[ENDED.format(3)])


def test_a_death_is_shown_with_the_last_five_lines_of_both_streams_that_are_not_blank(check):
    report = check(r"os.write(1, b'1\n2\n3 3\n \n\n'); os.write(2, b'4\n5\xff\n6\n')")
    note = "The script's last output was:\n  2\n  3 3\n  4\n  5\N{REPLACEMENT CHARACTER}\n  6"
    assert report == Report(inconclusive=[ENDED.format(0)], notes=[note])


@pytest.mark.parametrize(
    ("error", "checked", "notes"),
    [
        ("SystemExit: 2", [], ["The script's last output was:\n  usage"]),
        ("SystemExit: 2", ["clip"], []),
        ("KeyError: 2", [], []),
    ],
)
def test_a_report_gets_the_output_only_if_the_script_exited_before_any_check(check, error, checked, notes):
    report = check("print('usage')", report=Report(checked=checked, inconclusive=[error]))
    assert report == Report(checked=checked, inconclusive=[error], notes=notes)


def test_a_patch_that_mentions_an_exit_is_not_taken_for_one(check):
    report = Report(patch=" raise SystemExit(main())\n")
    assert check("print('usage')", report=report) == report


def test_a_slow_script_is_stopped(check):
    report = check("import time; time.sleep(1); open('finished', 'w')", timeout=1 / 300)
    assert report.inconclusive == [
        "The script could not be judged: it had not made its first updates after 0.00333333 seconds. "
        "Shorten its rollouts, or raise the timeout."
    ]
    assert not Path("finished").exists()


# A worker that holds a lock for as long as it lives, and leaves a file if it is not killed in time.
WORKER = """
import fcntl, os, time
lock = open({lock!r})
fcntl.flock(lock, fcntl.LOCK_EX)
if not os.fork():
    time.sleep({seconds})
    os.mkdir({lock!r} + '.survived')
    os._exit(0)
"""


def worker_was_killed():
    with Path("train.py").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    return not Path("train.py.survived").exists()


def test_what_the_child_has_started_ends_with_it(check):
    check(WORKER.format(lock="train.py", seconds=1))
    assert worker_was_killed()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_script_and_its_workers_end_after_ctrl_c_or_the_death_of_the_check(tmp_path, number):
    worker = WORKER.format(lock=str(tmp_path / "train.py"), seconds=30)
    Path("train.py").write_text(f"{worker}os.mkdir('{tmp_path}/started')\ntime.sleep(30)")
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from refppo.oracle import check_script; check_script('train.py')"
    )
    variables = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path / "temporary")}
    with subprocess.Popen([sys.executable, "-c", code], env=variables, stderr=subprocess.DEVNULL) as parent:
        while parent.poll() is None and not Path("started").exists():
            time.sleep(0.05)
        parent.send_signal(number)
    assert parent.returncode == -number
    assert worker_was_killed()
    assert number == signal.SIGKILL or [*Path("temporary").iterdir()] == []


SAVING = """
import os, pathlib, shutil, sys, tarfile, tempfile
import safetensors.torch, torch
here = pathlib.Path(__file__).parent
best = here / "best.pt"
torch.save(1, "best.pt")
os.chdir(here)
torch.save(2, "best.pt")
assert torch.load(best) == 2
torch.save(3, here / "new.pt")
os.replace(here / "new.pt", best)
shutil.copy2(best, here / "copy.pt")
assert torch.load(here / "copy.pt") == 3
safetensors.torch.save_file({"bias": torch.ones(2)}, best)
assert safetensors.torch.load_file(best)["bias"].tolist() == [1, 1]
with tarfile.open(here / "code.tar", "w") as archive:
    archive.add("train.py")
with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as file:
    torch.save(4, folder + "/last.pt")
shutil.rmtree(here / "temporary")
assert sys.stdin.read() == ""
os.truncate(best, 0)
"""


@pytest.mark.slow
def test_the_users_weights_stay_as_they_were_however_a_script_saves(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("train.py").write_text(SAVING)
    Path("best.pt").write_text("weeks of training")
    (reason,) = check_script("train.py").inconclusive
    assert reason.startswith("The script failed: PermissionError: refppo does not let a script change")
    assert reason.endswith(f"(at {tmp_path}/train.py:{len(SAVING.splitlines())})")
    assert Path("best.pt").read_text() == "weeks of training"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["best.pt", "temporary", "train.py"]
