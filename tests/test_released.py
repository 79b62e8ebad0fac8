"""The two promises: what a release's manual showed keeps working, and what it stored opens whole."""

import inspect
import json
import pkgutil
import re
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import safetensors.numpy

from refppo import load
from refppo.episode import load_episodes
from refppo.runs.log import read_log
from refppo.runs.studies import executors
from refppo.runs.training import open_run
from tests.cli.conftest import refppo as refppo
from tests.core.helpers import weights
from tests.runs.studies.helpers import at_once

RELEASE = Path(__file__).parent / "data/released/22a71da"
RUNS = ["plain", "memory", "selfplay", "masked"]
LAST = "checkpoint-000000000096.safetensors"


def stored(name):
    return json.loads((RELEASE / name).read_bytes())


def copy_of(name, folder):
    """Gymnasium has only one version of an environment at a time, so a run may need a later Gymnasium."""
    env = stored(f"{name}/config.json")["env"]
    if env == "Taxi-v4" and env not in gymnasium.registry:
        pytest.skip("this Gymnasium has no Taxi-v4")
    return shutil.copytree(RELEASE / name, folder / name)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_loads_with_every_weight_and_acts_as_it_did(refppo, tmp_path, name):
    folder = copy_of(name, tmp_path)
    saved = safetensors.numpy.load_file(folder / LAST)
    loaded = load(folder).policy.state_dict(prefix="policy.")
    assert {key: tensor.tolist() for key, tensor in loaded.items()} == {
        key: array.tolist() for key, array in saved.items() if key.startswith("policy.")
    }
    status, output, _ = refppo(f"evaluate {name} --episodes 3 --json")
    result, expected = json.loads(output), stored(f"{name}.json")
    assert (status, result["lengths"]) == (0, expected["lengths"])
    assert result["returns"] == pytest.approx(expected["returns"], rel=1e-4)  # processors round differently


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_with_its_episodes_and_keeps_its_log(tmp_path, name):
    folder = copy_of(name, tmp_path)
    with open_run(folder, {"total_steps": 128}, resume=True) as run:
        [row] = run
    # Pendulum's own arithmetic differs under NumPy 1, so there it cannot be replayed.
    assert run.is_exact or (name == "memory" and np.__version__ < "2")
    assert row["steps"] == 128
    assert read_log(folder) == [*read_log(RELEASE / name), row]


@pytest.mark.parametrize("name", ["plain", "selfplay"])
def test_a_run_resumed_from_an_earlier_checkpoint_ends_where_the_release_did(tmp_path, name):
    folder = copy_of(name, tmp_path)
    (folder / LAST).unlink()
    with open_run(folder, {}, resume=True) as run:
        list(run)
    expected = weights(load(RELEASE / name).policy).tolist()
    assert weights(load(folder).policy).tolist() == pytest.approx(expected, abs=1e-4)


def test_a_runs_config_starts_a_new_run_and_its_log_is_plotted(refppo, tmp_path):
    copy_of("plain", tmp_path)
    assert refppo("train --config plain/config.json --total-steps 32 --eval-episodes 1 --out new")[0] == 0
    assert read_log(Path("new"))[0]["episodes"] == read_log(Path("plain"))[0]["episodes"]
    assert refppo("plot plain --out plain.svg")[0] == 0


def test_episodes_open_with_their_steps():
    episodes = load_episodes(RELEASE / "plain.episodes")
    assert [(len(each), each.get_return(), each.is_terminated) for each in episodes] == [
        (25, 25, True),
        (36, 36, True),
    ]


def test_a_study_reuses_every_result(refppo, tmp_path, monkeypatch):
    monkeypatch.setattr(executors.Here, "__call__", staticmethod(at_once))
    shutil.copytree(RELEASE / "study", "study")
    status, output, errors = refppo(f"study {RELEASE}/study.yaml --out study --json")
    assert (status, errors) == (0, "4 of 4 runs\n")
    now, then = (
        each["environments"]["CartPole-v1"] for each in (json.loads(output), stored("study/summary.json"))
    )
    assert {name: now[name]["runs"] for name in now} == {name: then[name]["runs"] for name in then}


def test_answers_to_the_vectors_are_still_right(refppo):
    assert refppo(f"check {RELEASE}/answers.json")[0] == 0


def parameters(thing):
    if isinstance(thing, type) and issubclass(thing, Exception):
        return []
    return list(getattr(thing, "model_fields", None) or inspect.signature(thing).parameters)


def test_every_name_takes_the_parameters_that_it_took_in_the_same_order():
    for name, expected in stored("interface.json")["names"].items():
        found = [each for each in parameters(pkgutil.resolve_name(name)) if each in expected]
        assert (name, found) == (name, expected)


@pytest.mark.parametrize("command", stored("interface.json")["flags"])
def test_every_command_takes_the_flags_that_it_took(refppo, command):
    text = refppo(f"{command} --help")[1]
    assert set(stored("interface.json")["flags"][command]) <= set(re.findall(r"--[\w-]+", text))
