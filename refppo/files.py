"""Writing a file so that a reader, or a crash, sees the old one or the new one and never a part."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

DRAFT = ".refppo-draft"


def write_whole(path: Path, content: bytes) -> None:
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
