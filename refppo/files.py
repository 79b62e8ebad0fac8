"""What every stored file has in common: it is written whole, and it carries a version."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from refppo.errors import InputError

DRAFT = ".refppo-draft"


def write_whole(path: Path, content: bytes) -> None:
    """A reader, or a crash, sees the old file or the new one, and never a part."""
    target = path.resolve()  # a link stays a link
    draft = target.parent / f"{uuid4()}{DRAFT}"
    try:
        with draft.open("wb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)  # and a private file stays private
            file.write(content)
            file.flush()
            os.fsync(file)  # or a power cut could leave the new name on an empty file
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def check_version(path: Path, found: object, ours: int) -> None:
    if found != ours:
        raise InputError(f"{path} has format version {found!r}, and this refppo reads {ours}; upgrade it")
