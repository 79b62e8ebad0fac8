"""Writing a file so that a reader, or a crash, sees the old one or the new one and never a part."""

import os
from pathlib import Path
from uuid import uuid4

DRAFT = ".draft"


def write_whole(path: Path, content: bytes) -> None:
    draft = path.parent / f"{uuid4()}{DRAFT}"
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file)  # or a power cut could leave the new name on an empty file
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
