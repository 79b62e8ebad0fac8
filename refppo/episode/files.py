"""Episodes in one safetensors file: their states as JSON, the bytes of their arrays, and a checksum.

The metadata has `format`, `version`, and the `sha256` of the tensor `states` followed by the tensor `arrays`.
`codec.py` defines what those two hold. The JSON may have Python's NaN and Infinity.
"""

import json
import os
from collections.abc import Iterable
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from refppo.episode.codec import decode, encode
from refppo.episode.episode import Episode
from refppo.errors import InputError
from refppo.files import open_tensors, output_path, write_whole

FORMAT, VERSION = "refppo-episodes", "1"


def save_episodes(path: str | os.PathLike[str], episodes: Iterable[Episode]) -> None:
    """Write the episodes to a file. If that fails, a file that was there before is left as it was."""
    target, states = output_path(Path(path)), []
    for episode in [episodes] if isinstance(episodes, Episode) else episodes:
        if not isinstance(episode, Episode):
            raise InputError(f"expected episodes to save, got {type(episode).__name__}")
        episode.validate()
        try:
            states.append(episode.unpacked_state())
        except RecursionError:
            raise InputError(f"cannot store {episode}: its data is too deep, or contains itself") from None
    stream = BytesIO()
    text = json.dumps(encode(states, stream, ("episodes",))).encode()
    arrays = stream.getvalue()
    content = safetensors.numpy.save(
        {"states": np.frombuffer(text, np.uint8), "arrays": np.frombuffer(arrays, np.uint8)},
        {"format": FORMAT, "version": VERSION, "sha256": sha256(text + arrays).hexdigest()},
    )
    try:
        write_whole(target, content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def load_episodes(path: str | os.PathLike[str]) -> list[Episode]:
    """Read what `save_episodes` wrote. Any other file raises an InputError that says what is wrong."""
    text, arrays = _read(path)
    try:
        return [Episode.from_state(state) for state in decode(json.loads(text), BytesIO(arrays))]
    except Exception as error:  # NumPy, Gymnasium and json each refuse bad values in their own way
        raise InputError(f"{path} holds no valid episodes: {error}") from None


def _read(path: str | os.PathLike[str]) -> tuple[bytes, bytes]:
    if not Path(path).is_file():
        raise InputError(f"cannot read {path}: there is no such file")
    try:
        with open_tensors(Path(path)) as file:
            header = file.metadata() or {}
            if header.get("format") != FORMAT:
                raise InputError(f"{path} is a safetensors file, but not one of episodes")
            if (version := header.get("version")) != VERSION:
                raise InputError(f"{path} has format version {version}, and this refppo reads {VERSION}")
            text, arrays = (file.get_tensor(name).tobytes() for name in ("states", "arrays"))
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is unreadable, cut short or not an episode file: {error}") from None
    if sha256(text + arrays).hexdigest() != header.get("sha256"):
        raise InputError(f"{path} is damaged: its checksum does not match")
    return text, arrays
