"""Stand-ins for a disk that fills up or loses power."""

import errno
import os
from pathlib import Path


def synced_contents(monkeypatch, folder):
    """What a power cut would leave, by inode: a file's content, or a folder's names, when last synced."""
    durable = {}

    def sync(descriptor):
        inode = os.fstat(descriptor).st_ino
        path = next(path for path in [folder, *folder.rglob("*")] if path.stat().st_ino == inode)
        durable[inode] = {each.name for each in path.iterdir()} if path.is_dir() else path.read_bytes()

    monkeypatch.setattr(os, "fsync", sync)
    return durable


def watch_writes(monkeypatch, moment):
    """Call `moment` halfway through each write, and before each sync and rename."""
    real_open = Path.open

    class Halting:
        def __init__(self, file):
            self.file, self.flush, self.fileno = file, file.flush, file.fileno

        def __enter__(self):
            return self

        def __exit__(self, *error):
            self.file.close()

        def write(self, content):
            self.file.write(content[: len(content) // 2])
            self.file.flush()
            moment()
            self.file.write(content[len(content) // 2 :])

    def open_watched(path, mode="r", *more, **options):
        file = real_open(path, mode, *more, **options)
        return file if "r" in mode else Halting(file)

    monkeypatch.setattr(Path, "open", open_watched)
    monkeypatch.setattr(os, "fsync", lambda file: moment())
    real_replace = os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: (moment(), real_replace(*paths)))


def fill_after(monkeypatch, moments):
    """The disk is full after this many moments, and stays so."""
    left = iter(range(moments))

    def moment():
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    watch_writes(monkeypatch, moment)
