"""Every path here lies under tmp_path, so that a broken redirection harms nothing."""

import builtins
import bz2
import io
import os
import shutil
import stat
import tarfile
import tempfile
from pathlib import Path

import pytest
import safetensors.torch
import torch

from refppo.oracle.scripts.watching import scratch
from refppo.oracle.scripts.watching.scratch import copy_folder, guard, scratch_folder

MANUAL = Path(__file__).parents[4] / "docs" / "oracle-scripts.md"


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def files_in(folder):
    return {str(each.relative_to(folder)): each.read_text() for each in folder.rglob("*") if each.is_file()}


def state_of(folder):
    statuses = {each: each.stat() for each in folder.rglob("*")}
    return files_in(folder), {path: (each.st_mode, each.st_mtime_ns) for path, each in statuses.items()}


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("home", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "home"


@pytest.fixture
def user(tmp_path, monkeypatch):
    """The user's folder, in which `work` is current. Whatever a test does, it must stay as it was."""
    files = {"work/config": "lr", "code/data": "rows", "out/best": "old", "out/logs/first": "log"}
    folder = fill(tmp_path / "user", files)
    monkeypatch.chdir(folder / "work")
    before = state_of(folder)
    yield folder
    assert state_of(folder) == before


def test_the_current_folder_is_a_copy_in_the_home_until_the_end(home, user):
    with scratch_folder(home):
        copy = Path.cwd()
        Path("new").write_text("weights")
    assert copy.is_relative_to(home)
    assert files_in(copy) == {"config": "lr", "new": "weights"}
    assert Path.cwd() == user / "work"


def test_a_file_that_is_opened_only_to_truncate_it_is_emptied_in_the_scratch_folder(home, user):
    with scratch_folder(home):
        os.close(os.open(user / "out/best", os.O_TRUNC))
        assert (user / "out/best").read_text() == ""


def test_each_scratch_folder_starts_afresh(home, user):
    with scratch_folder(home):
        Path("config").write_text("changed")
        (user / "out/best").write_text("changed")
    with scratch_folder(home):
        assert (Path("config").read_text(), (user / "out/best").read_text()) == ("lr", "old")


def test_a_home_inside_the_current_folder_is_not_copied_into_itself(tmp_path, monkeypatch, home):
    monkeypatch.chdir(fill(tmp_path, {"config": "lr", "home/report": "none"}))
    with scratch_folder(home):
        assert files_in(Path.cwd()) == {"config": "lr"}


def test_after_a_change_of_folder_its_files_are_there_and_a_relative_save_spares_them(home, user):
    with scratch_folder(home):
        os.chdir(user / "code")
        assert Path.cwd().is_relative_to(home)
        assert Path("data").read_text() == "rows"
        torch.save(3, "data")
        assert torch.load(user / "code/data") == 3


def test_a_change_of_folder_within_the_copy_copies_nothing(home, user):
    with scratch_folder(home):
        Path("runs").mkdir()
        expected = Path.cwd() / "runs"
        os.chdir("runs")
        assert Path.cwd() == expected


@pytest.mark.parametrize("name", ["missing", "out/best"])
def test_what_is_no_folder_cannot_be_entered(home, user, name):
    with scratch_folder(home), pytest.raises(FileNotFoundError):
        os.chdir(user / name)


@pytest.mark.parametrize("owner", [builtins, io])
@pytest.mark.parametrize("form", [str, os.fsencode, Path])
def test_a_file_that_is_written_by_its_absolute_path_reads_back(home, user, owner, form):
    path = form(user / "out/new")
    with scratch_folder(home):
        with owner.open(path, "w") as file:
            file.write("weights")
        with owner.open(path) as file:
            assert file.read() == "weights"


@pytest.mark.parametrize(("mode", "expected"), [("w", "N"), ("w+", "N"), ("a", "oldN"), ("r+", "Nld")])
def test_each_mode_treats_the_users_file_as_it_would_the_real_one(home, user, mode, expected):
    with scratch_folder(home):
        with (user / "out/best").open(mode) as file:
            file.write("N")
        assert (user / "out/best").read_text() == expected


def test_appending_goes_on_from_what_the_script_has_written(home, user):
    with scratch_folder(home):
        for path in [user / "out/best", user / "out/new", "config"] * 2:
            with Path(path).open("a") as file:
                file.write("+")
        texts = [path.read_text() for path in (user / "out/best", user / "out/new", Path("config"))]
    assert texts == ["old++", "++", "lr++"]


def test_exclusive_creation_fails_only_where_the_user_has_a_file(home, user):
    with scratch_folder(home):
        (user / "out/new").open("x").close()
        with pytest.raises(FileExistsError):
            (user / "out/best").open("x")


def test_reading_copies_nothing(home, user):
    with scratch_folder(home):
        assert (user / "out/best").read_text() == "old"
        os.close(os.open(user / "out/best", os.O_RDONLY))
    assert [*home.rglob("best")] == []


@pytest.mark.parametrize("owner", [builtins, io])
def test_the_other_arguments_of_open_are_kept(home, user, owner):
    with scratch_folder(home):
        with owner.open("new", "w", 1, "utf-16-le", newline="\r") as file:
            file.write("a\n")
        assert file.name == "new"
        assert Path("new").read_bytes() == b"a\0\r\0"


def test_a_descriptor_is_opened_as_it_is(home, user):
    reading, writing = os.pipe()
    with scratch_folder(home):
        with os.fdopen(writing, "w") as file:
            file.write("message")
        with os.fdopen(reading) as file:
            assert file.read() == "message"


def test_a_folder_that_was_not_copied_is_made_for_a_write(home, user):
    with scratch_folder(home):
        Path(".cache/deep/new").write_text("weights")
        assert Path(".cache/deep/new").read_text() == "weights"


@pytest.mark.parametrize("flags", [os.O_WRONLY, os.O_RDWR])
def test_a_low_level_write_changes_a_copy_that_a_low_level_read_sees(home, user, flags):
    with scratch_folder(home):
        with os.fdopen(os.open(user / "out/best", flags), "w") as file:
            file.write("N")
        with os.fdopen(os.open(user / "out/best", os.O_RDONLY)) as file:
            assert file.read() == "Nld"


def test_the_other_arguments_of_a_low_level_open_are_kept(home, user):
    with scratch_folder(home):
        os.close(os.open(user / "out/one", os.O_CREAT, 0o400))
        os.close(os.open(user / "out/other", os.O_CREAT, mode=0o600))
        modes = [stat.S_IMODE((user / "out" / name).stat().st_mode) for name in ("one", "other")]
    assert modes == [0o400, 0o600]


def test_a_written_file_has_its_own_size_and_its_folder_stays_the_users(home, user):
    folder = (user / "out").stat().st_ino
    with scratch_folder(home):
        (user / "out/best").write_text("weights")
        assert (user / "out/best").stat().st_size == 7
        assert (user / "out").stat().st_ino == folder
        assert not (user / "out/missing").exists()


def test_a_link_to_the_latest_checkpoint_is_replaced_without_harm_to_the_checkpoint(home, user):
    with scratch_folder(home):
        latest = Path("latest")
        latest.symlink_to("config")
        assert latest.is_symlink()
        latest.unlink()
        assert files_in(Path.cwd()) == {"config": "lr"}


def test_a_write_through_a_link_spares_the_users_file(home, user):
    with scratch_folder(home):
        Path("link").symlink_to(user / "out/best")
        Path("link").write_text("new")
        assert (user / "out/best").read_text() == "new"


@pytest.mark.parametrize("name", ["rename", "replace"])
def test_an_atomic_save_replaces_only_the_scripts_view(home, user, name):
    with scratch_folder(home):
        with tempfile.NamedTemporaryFile("w", dir=user / "out", delete=False) as file:
            file.write("new")
        getattr(os, name)(file.name, user / "out/best")
        assert (user / "out/best").read_text() == "new"
        assert not Path(file.name).exists()


def test_the_users_file_can_be_renamed_as_a_backup(home, user):
    with scratch_folder(home):
        (user / "out/best").rename(user / "backups/best")
        assert (user / "backups/best").read_text() == "old"


def test_a_rename_can_be_relative_to_an_open_folder(home, user):
    folder = os.open(fill(home / "runs", {"first": "weights"}), os.O_RDONLY)
    with scratch_folder(home):
        os.rename("first", "second", src_dir_fd=folder, dst_dir_fd=folder)
    os.close(folder)
    assert files_in(home / "runs") == {"second": "weights"}


@pytest.mark.parametrize("name", ["copy", "copy2", "move"])
@pytest.mark.parametrize("target", ["best", "other"])
def test_a_checkpoint_can_be_copied_between_absolute_paths(home, user, name, target):
    with scratch_folder(home):
        (user / "out/new").write_text("weights")
        (user / "out/new").chmod(0o640)
        getattr(shutil, name)(user / "out/new", user / "out" / target)
        assert (user / "out" / target).read_text() == "weights"
        assert stat.S_IMODE((user / "out" / target).stat().st_mode) == 0o640


def test_the_status_of_a_link_can_be_copied_without_that_of_its_file(home, user):
    with scratch_folder(home):
        for name, target in {"one": "config", "other": "missing"}.items():
            Path(name).symlink_to(target)
        os.utime("one", (3, 5), follow_symlinks=False)
        shutil.copystat("one", "other", follow_symlinks=False)
        assert Path("other").lstat().st_mtime == 5


def test_times_and_modes_change_only_on_copies(home, user):
    with scratch_folder(home):
        os.utime(user / "out/best", (3, 5))
        (user / "out/logs").chmod(0o750)
        assert (user / "out/best").stat().st_mtime == 5
    assert [stat.filemode(each.stat().st_mode) for each in home.rglob("logs")] == ["drwxr-x---"]


@pytest.mark.parametrize("name", ["remove", "unlink"])
def test_a_deletion_takes_the_scripts_files_and_leaves_the_users(home, user, name):
    with scratch_folder(home):
        (user / "out/new").write_text("weights")
        for path in (user / "out/new", user / "out/best", "config"):
            getattr(os, name)(path)
        assert not (user / "out/new").exists()
        assert not Path("config").exists()
        with pytest.raises(FileNotFoundError):
            getattr(os, name)(user / "out/missing")


def test_removing_a_tree_takes_the_scripts_files_and_leaves_the_users(home, user):
    with scratch_folder(home):
        shutil.rmtree(user / "code")
        (user / "out/logs/second").write_text("log")
        shutil.rmtree(user / "out")
        assert not (user / "out/logs/second").exists()
        shutil.rmtree(user / "missing", True)
        shutil.rmtree(user / "missing", ignore_errors=True)


@pytest.mark.parametrize("owner", [torch, torch.serialization])
def test_what_torch_saves_over_the_users_weights_loads_again(home, user, owner):
    with scratch_folder(home):
        owner.save([2, 3], str(user / "out/best"))
        assert torch.load(user / "out/best") == [2, 3]


def test_the_other_arguments_of_a_save_are_kept(home, user):
    buffer = io.BytesIO()
    with scratch_folder(home):
        torch.save(3, buffer, torch.serialization.pickle, 4, _use_new_zipfile_serialization=False)
    assert buffer.getvalue().startswith(b"\x80\x04")  # a bare pickle of protocol 4


def test_what_safetensors_saves_over_the_users_weights_loads_again(home, user):
    with scratch_folder(home):
        safetensors.torch.save_file({"bias": torch.tensor([2, 3])}, user / "out/best")
        assert safetensors.torch.load_file(user / "out/best")["bias"].tolist() == [2, 3]


def test_an_archive_is_written_by_its_absolute_path_and_reads_back(home, user):
    with scratch_folder(home):
        with tarfile.open(user / "out/code.tar", "w") as archive:
            archive.addfile(tarfile.TarInfo("config"))
        with tarfile.open(user / "out/code.tar") as archive:
            assert archive.getnames() == ["config"]


def test_a_compressed_file_is_written_by_its_absolute_path_and_reads_back(home, user):
    with scratch_folder(home):
        with bz2.open(user / "out/new", "w") as file:
            file.write(b"weights")
        assert bz2.decompress((user / "out/new").read_bytes()) == b"weights"


def test_a_copy_has_no_hidden_folder_no_virtual_environment_and_not_what_is_passed_over(tmp_path):
    kept = {".env": "key", "a/b/deep": "text"}
    left = {".git/HEAD": "main", "venv/pyvenv.cfg": "", "home/report": ""}
    folder = fill(tmp_path / "folder", kept | left)
    (folder / "broken").symlink_to("missing")
    copy_folder(folder, tmp_path / "new/copy", folder / "home")
    assert files_in(tmp_path / "new/copy") == kept
    assert sorted(each.name for each in (tmp_path / "new/copy").iterdir()) == [".env", "a"]


def test_a_copy_keeps_what_it_has_and_gains_the_rest(tmp_path):
    folder = fill(tmp_path / "folder", {"a/one": "1", "a/two": "22", "b/three": "3", "c/four": "4444"})
    copy = fill(tmp_path / "copy", {"a/one": "mine", "b": "a file now"})
    copy_folder(folder, copy, copy)
    assert files_in(copy) == {"a/one": "mine", "a/two": "22", "b": "a file now", "c/four": "4444"}


def test_a_folder_that_cannot_be_listed_is_copied_as_empty(tmp_path):
    copy_folder(tmp_path / "missing", tmp_path / "copy", tmp_path / "home")
    assert [*(tmp_path / "copy").iterdir()] == []


def test_a_copy_has_only_the_nearest_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "MOST_ENTRIES", 3)
    folder = fill(tmp_path / "folder", {"a/one": "1", "a/two": "2", "z": "3"})
    copy_folder(folder, tmp_path / "copy", tmp_path / "home")
    assert files_in(tmp_path / "copy") == {"a/one": "1", "z": "3"}


@pytest.mark.parametrize(("room", "names"), [(4, "c"), (5, "bc"), (8, "bc"), (9, "abc")])
def test_a_copy_has_the_smallest_files_that_fit(tmp_path, monkeypatch, room, names):
    monkeypatch.setattr(scratch, "MOST_BYTES", room)
    folder = fill(tmp_path / "folder", {"a": "4444", "b": "333", "c": "22"})
    copy_folder(folder, tmp_path / "copy", tmp_path / "home")
    assert sorted(files_in(tmp_path / "copy")) == [*names]


def test_the_manual_gives_the_limits_of_a_copy():
    limits = f"nearest {scratch.MOST_ENTRIES:,} entries and at most {scratch.MOST_BYTES / 1024**2:g} MB"
    assert limits in " ".join(MANUAL.read_text().split())


# As in Python's table of audit events. "?" is a path that is changed, and "in" is another in the home.
EVENTS = [
    ("open", ("?", "w", os.O_WRONLY)),
    ("open", ("?", "r+", os.O_RDWR)),
    ("open", ("?", None, os.O_CREAT)),
    ("open", ("?", None, os.O_TRUNC)),
    ("os.truncate", ("?", 0)),
    ("os.remove", ("?", -1)),
    ("os.rmdir", ("?", -1)),
    ("shutil.rmtree", ("?", None)),
    ("os.rename", ("?", "in", -1, -1)),
    ("os.rename", ("in", "?", -1, -1)),
    ("os.link", ("?", "in", -1, -1)),
    ("os.link", ("in", "?", -1, -1)),
    ("os.symlink", ("in", "?", -1)),
]


@pytest.mark.parametrize(("event", "arguments"), EVENTS)
def test_the_guard_refuses_a_change_only_outside_the_home(tmp_path, event, arguments):
    def change(path):
        paths = {"?": os.fsencode(path), "in": tmp_path / "home/other"}
        guard(tmp_path / "home", event, [paths.get(each, each) for each in arguments])

    change(tmp_path / "home/best")
    with pytest.raises(PermissionError) as caught:
        change(tmp_path / "home/../best")
    assert str(caught.value) == f"refppo does not let a script change {tmp_path}/home/../best in this way"


def test_the_guard_allows_what_changes_no_file_of_the_users(tmp_path):
    home = tmp_path / "home"
    guard(home, "open", (tmp_path / "best", "r", os.O_RDONLY | os.O_CLOEXEC))
    guard(home, "os.listdir", (tmp_path,))
    guard(home, "os.symlink", (tmp_path / "best", home / "link", -1))
    for path in (7, "/dev/null", "/proc/self/comm"):
        guard(home, "open", (path, "w", os.O_WRONLY))
