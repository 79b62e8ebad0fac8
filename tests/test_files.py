import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from refppo.files import check_version, open_tensors, output_path, write_whole
from tests.disk import fill_after, synced_contents, watch_writes
from tests.helpers import refuses


def test_a_reader_sees_the_old_content_until_the_new_is_whole(tmp_path, monkeypatch):
    path, seen = tmp_path / "file", []
    path.write_bytes(b"old")
    watch_writes(monkeypatch, lambda: seen.append(path.read_bytes()))
    write_whole(path, b"new")
    assert (seen, list(tmp_path.iterdir())) == ([b"old"] * 3 + [b"new"], [path])


def test_what_a_crash_would_leave_behind_is_named_as_a_draft(tmp_path, monkeypatch):
    suffixes = set()
    watch_writes(monkeypatch, lambda: suffixes.update(path.suffix for path in tmp_path.iterdir()))
    write_whole(tmp_path / "file", b"new")
    assert suffixes == {".refppo-draft", ""}


def test_the_new_content_survives_a_power_cut(tmp_path, monkeypatch):
    durable = synced_contents(monkeypatch, tmp_path)
    write_whole(tmp_path / "file", b"new")
    assert durable[(tmp_path / "file").stat().st_ino] == b"new"
    assert durable[tmp_path.stat().st_ino] == {"file"}


def test_a_folder_that_cannot_be_synced_still_gets_its_file_and_no_descriptor_stays_open(
    tmp_path, monkeypatch
):
    descriptors = len([*Path("/dev/fd").iterdir()])
    fill_after(monkeypatch, 3)
    write_whole(tmp_path / "file", b"new")
    assert ((tmp_path / "file").read_bytes(), len([*Path("/dev/fd").iterdir()])) == (b"new", descriptors)


def test_a_missing_folder_is_reported_with_the_files_name_and_not_the_drafts(tmp_path):
    with refuses(f"[Errno 2] No such file or directory: '{tmp_path}/no/file'", FileNotFoundError):
        write_whole(tmp_path / "no/file", b"")


@pytest.mark.parametrize("moments", range(3))
def test_a_full_disk_leaves_the_old_file_and_is_reported_with_its_name(tmp_path, monkeypatch, moments):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    fill_after(monkeypatch, moments)
    with refuses(f"[Errno 28] No space left on device: '{path}'", OSError):
        write_whole(path, b"new")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_a_link_that_the_user_named_is_written_through_and_a_private_file_stays_private(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    write_whole(output_path(tmp_path / "link"), b"new")
    assert ((tmp_path / "file").read_bytes(), (tmp_path / "file").stat().st_mode & 0o777) == (b"new", 0o600)


def test_any_other_link_is_replaced_and_what_it_points_to_is_left_alone(tmp_path):
    (tmp_path / "file").write_bytes(b"theirs")
    (tmp_path / "link").symlink_to("file")
    write_whole(tmp_path / "link", b"new")
    assert [(tmp_path / name).read_bytes() for name in ("file", "link")] == [b"theirs", b"new"]


@pytest.mark.parametrize("name", ["checkpoint-000000000008.safetensors", "renamed.png", "link"])
def test_no_output_may_take_a_checkpoints_name_or_replace_one_under_any_name(tmp_path, name):
    (tmp_path / "renamed.png").write_bytes(safetensors.numpy.save({"a": np.ones(1)}, {"refppo": "{}"}))
    (tmp_path / "link").symlink_to("checkpoint-000000000009.safetensors")
    with refuses(f"cannot write {tmp_path / name}: that name is a checkpoint's; choose another name"):
        output_path(tmp_path / name)


@pytest.mark.parametrize("content", [b"", b"text", safetensors.numpy.save({"a": np.ones(1)})], ids=range(3))
def test_an_output_may_replace_any_other_file_that_the_user_named(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert output_path(tmp_path / "file") == tmp_path / "file"


def test_an_output_needs_a_folder_and_replaces_no_folder_or_device(tmp_path):
    with refuses(f"cannot write {tmp_path}/no/file; make its folder first"):
        output_path(tmp_path / "no/file")
    with refuses(f"cannot write {os.devnull}: it exists and is not a plain file"):
        output_path(Path(os.devnull))


def test_a_file_of_tensors_that_cannot_be_opened_gives_the_true_cause(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="Too many levels of symbolic links"):
        open_tensors(tmp_path / "loop")


@pytest.mark.parametrize("found", [0, 3, "1", None])
def test_every_version_up_to_ours_is_read_and_no_other(found):
    check_version(Path("a"), 1, 2), check_version(Path("a"), 2, 2)
    with refuses(f"a has format version {found!r}, and this refppo reads 2; upgrade it"):
        check_version(Path("a"), found, 2)
