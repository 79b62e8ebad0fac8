import json
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy
from safetensors.numpy import save_file

from refppo.oracle.files import reading
from tests.oracle.files.helpers import refusal

TOO_LARGE = "it holds more than the limit of {} MiB: save fewer steps"


def read(path):
    contents, notes = reading.read(path)
    assert notes == []
    return contents


@pytest.fixture
def read_json(tmp_path):
    def write_and_read(content, encoding="utf-8"):
        path = tmp_path / "dump.json"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        return read(path)

    return write_and_read


def claiming(path, **shapes):
    """An archive of float32 arrays that have these shapes by their headers, and no data."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, shape in shapes.items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return path


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_the_known_arrays_and_leaves_the_others_unread(tmp_path, save):
    save(tmp_path / "dump.npz", Reward=[1, 2], observations=[3])
    contents = read((tmp_path / "dump.npz").rename(tmp_path / "dump.NPZ"))
    np.testing.assert_equal(contents, {"Reward": [1, 2], "observations": None})


def test_the_second_version_of_the_array_format_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "dump.npz", "w") as archive, archive.open("r.npy", "w") as member:
        npy.write_array(member, np.array([1, 2]), version=(2, 0))
    assert read(tmp_path / "dump.npz")["r"].tolist() == [1, 2]


def test_a_pickle_never_runs_and_is_refused_only_where_numbers_are_needed(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    pickled = np.array([Payload()])
    np.savez(tmp_path / "dump.npz", rewards=[1], infos=pickled, actions=pickled, clip_range_vf=None)
    assert read(tmp_path / "dump.npz") == {
        "rewards": [1],
        "infos": None,
        "actions": None,
        "clip_range_vf": None,
    }
    np.savez(tmp_path / "dump.npz", rewards=pickled)
    message = "'rewards' is pickled, and so is not read: save plain arrays of numbers"
    assert refusal(read, tmp_path / "dump.npz") == message
    assert not (tmp_path / "ran").exists()


def test_other_kinds_of_file_are_refused(tmp_path):
    (tmp_path / "dump.pkl").touch()
    kinds = ".npz, .safetensors, .json, .jsonl, .ndjson, .csv, .tsv, .txt"
    assert refusal(read, tmp_path / "dump.pkl") == f"only {kinds} files are read, and never pickles"


def test_running_out_of_memory_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MOST_MEBIBYTES", 2**50)
    with pytest.raises(MemoryError):
        read(claiming(tmp_path / "dump.npz", rewards=(2**58,)))


@pytest.mark.parametrize(
    "shapes", [{"rewards": (2**14, 2**14), "values": (2**28 + 1,)}, {"values": (2**30,), "r": (-(2**30),)}]
)
def test_an_archive_that_would_unpack_to_over_two_gibibytes_is_refused_by_its_headers(tmp_path, shapes):
    assert refusal(read, claiming(tmp_path / "dump.npz", **shapes)) == TOO_LARGE.format(2048)


def test_the_limit_itself_is_allowed_and_unread_arrays_do_not_count(tmp_path):
    path = claiming(tmp_path / "dump.npz", rewards=(2**29,), observations=(2**40,))
    assert refusal(read, path).startswith("not a readable .npz file: EOF")


@pytest.mark.parametrize(("suffix", "mebibytes"), [("json", 256), ("csv", 2048)])
def test_a_file_over_the_limit_is_refused_by_its_size(tmp_path, monkeypatch, suffix, mebibytes):
    monkeypatch.setattr(reading, "MEBIBYTE", 1)
    (path := tmp_path / f"dump.{suffix}").write_bytes(b" " * (mebibytes + 1))
    assert refusal(read, path) == TOO_LARGE.format(mebibytes)


@pytest.mark.parametrize("suffix", [".npz", ".safetensors", ".json"])
def test_a_damaged_file_is_refused_with_its_parsers_reason(tmp_path, suffix):
    (path := tmp_path / f"dump{suffix}").write_text("neither one thing nor another")
    start, _, reason = refusal(read, path).partition(": ")
    assert start == f"not a readable {suffix} file"
    assert any(word in reason for word in ("zip", "header", "line 1"))


@pytest.mark.parametrize("metadata", [{}, {"gamma": "0.5"}])
def test_safetensors_gives_its_known_tensors_and_its_metadata(tmp_path, metadata):
    save_file(
        {"adv": np.array([1, 2]), "frames": np.zeros(3)}, tmp_path / "dump.safetensors", metadata or None
    )
    np.testing.assert_equal(read(tmp_path / "dump.safetensors"), metadata | {"adv": [1, 2], "frames": None})


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt"])
def test_tables_are_read_by_heading(tmp_path, suffix):
    (path := tmp_path / f"dump.{suffix}").write_text("r\tv\n1\t2\n")
    np.testing.assert_equal(read(path), {"r": [1], "v": [2]})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"], ids=["windows", "macintosh"])
def test_the_encoding_and_the_line_ends_of_a_table_do_not_matter(tmp_path, encoding, newline):
    (path := tmp_path / "dump.csv").write_text("r,v,place\n1,2,café\n", encoding, newline=newline)
    assert read(path) == {"r": [1], "v": [2], "place": None}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_may_have_a_byte_order_mark(read_json, encoding):
    assert read_json({"rewards": [1, 2], "tags": []}, encoding) == {"rewards": [1, 2], "tags": []}


def test_endless_brackets_are_refused(read_json):
    assert refusal(read_json, "[" * 100_000).startswith("not a readable .json file")


def test_a_safetensors_file_that_cannot_be_opened_gives_the_true_cause(tmp_path):
    (tmp_path / "a.safetensors").mkdir()
    with pytest.raises(ValueError, match=r"\[Errno 21\] Is a directory"):
        read(tmp_path / "a.safetensors")
