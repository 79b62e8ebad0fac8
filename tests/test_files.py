import pytest

from refppo.files import write_whole
from tests.disk import fill_after, synced_contents, watch_writes
from tests.helpers import refuses


def test_a_reader_sees_the_old_content_until_the_new_is_whole(tmp_path, monkeypatch):
    path, seen = tmp_path / "file", set()
    path.write_bytes(b"old")
    watch_writes(monkeypatch, lambda: seen.add(path.read_bytes()))
    write_whole(path, b"new")
    assert (seen, path.read_bytes(), list(tmp_path.iterdir())) == ({b"old"}, b"new", [path])


def test_what_a_crash_would_leave_behind_is_named_as_a_draft(tmp_path, monkeypatch):
    suffixes = set()
    watch_writes(monkeypatch, lambda: suffixes.update(path.suffix for path in tmp_path.iterdir()))
    write_whole(tmp_path / "file", b"new")
    assert suffixes == {".refppo-draft"}


def test_the_new_content_survives_a_power_cut(tmp_path, monkeypatch):
    durable = synced_contents(monkeypatch, tmp_path)
    write_whole(tmp_path / "file", b"new")
    assert durable[(tmp_path / "file").stat().st_ino] == b"new"


@pytest.mark.parametrize("moments", range(3))
def test_a_full_disk_leaves_the_old_file_and_is_reported_with_its_name(tmp_path, monkeypatch, moments):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    fill_after(monkeypatch, moments)
    with refuses(f"[Errno 28] No space left on device: '{path}'", OSError):
        write_whole(path, b"new")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_a_link_is_written_through_and_a_private_file_stays_private(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    write_whole(tmp_path / "link", b"new")
    assert ((tmp_path / "file").read_bytes(), (tmp_path / "file").stat().st_mode & 0o777) == (b"new", 0o600)
