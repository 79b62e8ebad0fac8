import json

import numpy as np
import pytest
import safetensors.numpy
from gymnasium import spaces

from refppo.runs.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from tests.helpers import refuses

VALUES = {"big": 2**100, "by_pair": {("a", 1): [0.1]}, "space": spaces.Box(0, np.inf, (2,)), "odd": b"abc"}


@pytest.fixture
def path(tmp_path):
    write_checkpoint(tmp_path / "one", Checkpoint({"z": np.float32([1, 2]), "a": np.array(3)}, VALUES))
    return tmp_path / "one"


def damaged(path):
    return refuses(f"{path} is damaged, or is not a checkpoint; mend it")


def test_a_checkpoint_reads_back_whole(path):
    tensors, values = read_checkpoint(path, "mend it")
    assert ({name: array.tolist() for name, array in tensors.items()}, values) == (
        {"z": [1, 2], "a": 3},
        VALUES,
    )


def test_it_is_plain_safetensors_with_json_in_the_header(path):
    with safetensors.safe_open(path, "numpy") as file:
        assert json.loads(file.metadata()["refppo"])["format_version"] == 2
        assert file.get_tensor("z").tolist() == [1, 2]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (np.float32(2).tobytes(), np.float32(3).tobytes()),
        (b"0.1", b"0.2"),
        (b'"z"', b'"y"'),
        (b"F32", b"I32"),
    ],
    ids=["weight", "value", "name", "dtype"],
)
def test_any_change_is_noticed(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))
    with damaged(path):
        read_checkpoint(path, "mend it")


@pytest.mark.parametrize("length", [0, 7, 100, -1])
def test_a_file_cut_short_is_refused(path, length):
    path.write_bytes(path.read_bytes()[:length])
    with damaged(path):
        read_checkpoint(path, "mend it")


@pytest.mark.parametrize("header", [None, {"other": ""}, {"refppo": "{"}, {"refppo": "[" * 100_000}])
def test_someone_elses_safetensors_file_is_refused(path, header):
    path.write_bytes(safetensors.numpy.save({}, header))
    with damaged(path):
        read_checkpoint(path, "mend it")


def test_an_unknown_format_version_is_refused_by_name(path):
    path.write_bytes(safetensors.numpy.save({"weight": np.ones(1)}, {"refppo": '{"format_version": 7}'}))
    with refuses(f"{path} has format version 7, and this refppo reads 2; upgrade it"):
        read_checkpoint(path, "mend it")


def test_what_cannot_be_stored_is_named_by_its_place(tmp_path):
    with pytest.raises(ValueError, match=r"cannot store checkpoint\['odd'\]"):
        write_checkpoint(tmp_path / "one", Checkpoint({}, {"odd": object()}))


def test_version_1_had_no_other_state_and_its_default_cut_off_was_nobodys_choice(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("refppo.runs.checkpoint.VERSION", 1)
        write_checkpoint(
            tmp_path / "old", Checkpoint({}, {"settings": {"eval_max_steps": 10_000}, "steps": 3})
        )
    assert read_checkpoint(tmp_path / "old", "").values == {
        "settings": {"eval_max_steps": None},
        "steps": 3,
        "state": {},
        "module_versions": {},
    }


def test_a_version_that_was_damaged_into_1_costs_none_of_the_content(tmp_path):
    values = {"settings": {"eval_max_steps": 10_000}, "state": {"a": 3}, "module_versions": {"b": 2}}
    write_checkpoint(path := tmp_path / "one", Checkpoint({}, values))
    before, after = path.read_bytes().split(rb"format_version\": 2")
    path.write_bytes(before + rb"format_version\": 1" + after)
    assert read_checkpoint(path, "").values == values
