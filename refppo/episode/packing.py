"""States that msgpack, with msgpack-numpy, gives back as they were.

msgpack turns a tuple into a list, refuses spaces and sets, and does not read an integer key. msgpack-numpy
pickles an array of objects. So each such value becomes `{TAG: [JSON, bytes]}`, encoded as in an episode file.
"""

import json
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np

from refppo.episode.codec import decode, encode
from refppo.episode.errors import EpisodeError
from refppo.episode.nested import REAL_KINDS

TAG = "__refppo__"


class PackedSpace(dict[str, Any]):
    """msgpack sees only the dict. A state that stays in Python keeps the space, with its class and seed."""

    space: Any


@dataclass
class Unpackable:
    """Makes msgpack refuse a container that we cannot encode and it would alter, such as a named tuple."""

    value: Any


def pack(value: Any) -> Any:
    """The value in the types that msgpack keeps, or else in one that it refuses."""
    if type(value) is list:
        return list(map(pack, value))
    if type(value) is dict and all(type(key) is str and key != TAG for key in value):
        return {key: pack(part) for key, part in value.items()}
    if _survives_msgpack(value):
        return value
    stream = BytesIO()
    try:
        text = json.dumps(encode(value, stream, (TAG,)))
    except EpisodeError:
        return Unpackable(value) if isinstance(value, (dict, list, tuple, np.ndarray)) else value
    packed = {TAG: [text, stream.getvalue()]}
    if text.startswith('["space"'):
        packed = PackedSpace(packed)
        packed.space = value
    return packed


def unpack(value: Any) -> Any:
    """The value that `pack` was given."""
    if isinstance(value, PackedSpace):
        return value.space
    if isinstance(value, Unpackable):
        return value.value
    if type(value) in (list, tuple):  # msgpack can be told to read lists as tuples
        return list(map(unpack, value))
    if type(value) is not dict:
        return value
    if TAG not in value:
        return {key: unpack(part) for key, part in value.items()}
    try:
        text, arrays = value[TAG]
        return decode(json.loads(text), BytesIO(arrays))
    except Exception as error:  # NumPy, Gymnasium and json each refuse bad values in their own way
        raise EpisodeError(f"the state holds a damaged value: {error}") from None


def _survives_msgpack(value: Any) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in REAL_KINDS
    if isinstance(value, int):
        return value.bit_length() < 64
    return value is None or isinstance(value, (float, str, bytes))
