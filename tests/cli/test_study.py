import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from distributed import Client
from matplotlib.figure import Figure

from refppo.cli.study import describe
from refppo.runs.studies import executors
from tests.environments import Drift
from tests.runs.studies.helpers import STEADY, TILL, at_once

ROOT = Path(__file__).parents[2]
HEADER = "variant finished IQM 95% interval range beats baseline reached target steps episodes ms/step"


@pytest.fixture
def study(refppo, monkeypatch):
    """Runs a study of one seed. For speed, it starts no process, and a title stands for the picture."""
    monkeypatch.setitem(sys.modules, "distributed", None)  # so that no mistake can reach a network
    monkeypatch.setattr(executors.Here, "__call__", staticmethod(at_once))
    monkeypatch.setattr(
        Figure, "savefig", lambda self, file, **_: file.write(self.axes[0].get_title().encode())
    )

    def run(flags="", **variants):
        settings = {"learner": STEADY, "total_steps": 2, "eval_episodes": 1}
        content = {"seeds": [1], "settings": settings, "environments": {"../e": {"env": TILL}}}
        Path("mine.json").write_text(json.dumps(content | {"variants": variants or "a"}))
        return refppo(f"study mine.json {flags}")

    return run


def words(output):
    return [" ".join(line.split()) for line in output.splitlines()]


def test_a_study_prints_its_table_and_keeps_its_files_under_the_files_name(study):
    status, output, errors = study()
    assert (status, errors) == (0, "0 of 1 runs\n1 of 1 runs\n")
    name, header, row, remark, _, last = words(output)
    assert (name, header, last) == ("../e", HEADER, "Every run and the curves are in runs/mine")
    assert (row.startswith("a 1/1 2.00 - 2.00 to 2.00 - "), remark) == (
        True,
        "A 95% interval needs 10 seeds.",
    )
    assert sorted(path.name for path in Path("runs/mine").iterdir()) == [
        "curves.png",
        "results",
        "summary.json",
    ]
    assert Path("runs/mine/curves.png").read_text() == "../e"


def test_json_is_the_stored_summary_and_a_failed_run_sets_the_exit_status(study):
    status, output, _ = study("--json --out there", a={}, b={"failing_seed": 1})
    summary = json.loads(output)
    assert (status, summary) == (1, json.loads(Path("there/summary.json").read_text()))
    assert summary["format_version"] == 2
    assert [variant["scores"] for variant in summary["environments"]["../e"].values()] == [[2], []]


def test_a_study_replaces_its_own_summary_and_curves_but_nobody_elses(study):
    Path("curves.png").write_text("mine")
    assert (study("--out .")[0], Path("curves.png").read_text()) == (2, "mine")
    assert study()[0] == study()[0] == 0


def test_with_a_scheduler_the_runs_go_to_its_cluster(study, monkeypatch):
    @contextmanager
    def cluster(address):
        yield lambda work: at_once(lambda: {}[address])

    monkeypatch.setattr(executors, "cluster", cluster)
    status, output, _ = study("--scheduler there")
    assert (status, "a, seed 1, failed: KeyError: 'there'" in output) == (1, True)


@pytest.mark.parametrize(
    ("flags", "variant", "message"),
    [
        ("--workers 0", {}, "workers is 0; give 1 to 256"),
        ("", {"seed": 1}, "a on ../e: seed has no place in a study; remove it"),
        (
            "--workers 0 --scheduler there",
            {},
            "--workers starts processes here, and --scheduler uses a cluster's; choose one",
        ),
    ],
)
def test_bad_input_gets_one_line_and_nothing_is_written(study, flags, variant, message):
    assert study(flags, a=variant) == (2, "", f"refppo: {message}\n")
    assert not Path("runs").exists()


@pytest.mark.parametrize("module", ["scipy.stats", "matplotlib.figure"])
def test_a_missing_extra_is_named_whole_before_anything_runs(study, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    remedy = "run: pip install joblib matplotlib scipy"
    assert study() == (2, "", f"refppo: this needs a package that is missing; {remedy}\n")


def test_the_table_shows_each_figure_or_a_dash_and_names_stay_text_however_long():
    full = {
        "scores": [1, 2],
        "iqm": 1.5,
        "interval": [1, 2],
        "range": [0, 3],
        "beats_baseline": 0,
        "seconds_per_step": 0.25,
    }
    full |= {"target_return": 0, "reached_target": 1, "steps_to_target": 1e6, "episodes_to_target": 30.0}
    failure = {"seed": 7, "status": "timed out", "error": "too\nslow"}
    name = "[red]:smile:" * 20
    empty = dict.fromkeys(full) | {"scores": [], "runs": [failure], "cautions": ["mind"], "target_return": 1}
    text = describe("[/e]", {name: full | {"runs": [{}] * 10, "cautions": []}, "b": empty})
    assert words(text) == [
        "[/e]",
        HEADER,
        f"{name} 2/10 1.50 1.00 to 2.00 0.00 to 3.00 0.00 1/10 1000000 30 250.000",
        "b 0/1 - - - - - - - -",
        "b: mind",
        "b, seed 7, timed out: too slow",
    ]


class Held(Drift):
    """In a folder that has a file named hold, it stops in the middle of a run, and says so."""

    def step(self, action):
        if self.time == 3 and Path("hold").exists():
            Path("holding").touch()
            time.sleep(600)
        return super().step(action)


def wait_for(condition):
    for _ in range(1800):
        if condition():
            return
        time.sleep(0.1)
    raise TimeoutError


def start_dask(stack, folder, *arguments):
    """A process with a folder of its own, which ends with the stack."""
    folder.mkdir(exist_ok=True)
    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    command = [sys.executable, "-m", "dask", *arguments, *loopback]
    process = subprocess.Popen(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)})
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def results(folder):
    return {path.name: json.loads(path.read_text()) | {"seconds": None} for path in folder.glob("results/*")}


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_midway_gives_the_numbers_of_local_processes(refppo, tmp_path):
    Path("s.yaml").write_text(
        f"seeds: 4\nenvironments: {__name__}:Held\nvariants: {{a: , b: {{vary: learning_rate}}}}\n"
        "settings: {total_steps: 256, num_envs: 2, rollout_steps: 32}"
    )
    doomed_folder, spare_folder, contact = tmp_path / "doomed", tmp_path / "spare", tmp_path / "head/contact"
    doomed_folder.mkdir()
    (doomed_folder / "hold").touch()
    with ThreadPoolExecutor() as background, ExitStack() as stack:
        start_dask(stack, contact.parent, "scheduler", "--port", "0", "--scheduler-file", contact.name)
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        worker = "worker", address, "--no-nanny", "--nthreads", "2"
        doomed = start_dask(stack, doomed_folder, *worker)
        start_dask(stack, spare_folder, *worker)
        with Client(address) as client:
            client.wait_for_workers(2, timeout=180)
        background.submit(lambda: (wait_for((doomed_folder / "holding").exists), doomed.kill()))
        assert refppo(f"study s.yaml --scheduler {address} --out remote")[0] == 0
        assert doomed.poll() == -9
    assert refppo("study s.yaml --workers 2 --out local")[0] == 0
    assert len(results(Path("local"))) == 8
    assert results(Path("remote")) == results(Path("local"))
    assert not list(spare_folder.iterdir())
