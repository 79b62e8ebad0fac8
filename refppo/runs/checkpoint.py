"""A checkpoint is one safetensors file, so that it appears whole or not at all.

Weights are tensors under their own names. Everything else is JSON in the file's header, and the bytes of
any arrays in that JSON (the bounds of a space, say) are one more tensor. Nothing is pickled.

The tensors are `policy.*`, `ledger.*` (signals and reward scale), `adam.*`, `pool.N.*` (self-play opponents)
and `arrays`. The values are encoded as in an episode file. Among them:

- `players` has each environment's seed, actions and attributes. An episode too long to replay has no seed.
- `pools` lists the numbers N of the present pool, then of the pool that each unfinished game began with.
- `state` has the entries of a state_dict that are not ordinary tensors, and `module_versions` its metadata.
- `masked` says whether training had masks. `acts_as_0.1.0` is absent or true where `released.py` applies.

A file from `refppo.save` has no Adam state, generators or players, and has `<unnamed>` for nameless code.
"""

import json
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from refppo.episode.codec import decode, encode
from refppo.errors import InputError
from refppo.files import CHECKPOINT_KEY, check_version, open_tensors, write_whole
from refppo.runs.config_files import upgraded

VERSION = 2


class Checkpoint(NamedTuple):
    tensors: dict[str, NDArray[Any]]
    values: dict[str, Any]


def _checksum(tensors: dict[str, NDArray[Any]], values: Any) -> str:
    digest = sha256(json.dumps(values).encode())
    for name in sorted(tensors):
        digest.update(repr((name, tensors[name].dtype.str, tensors[name].shape)).encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    stream = BytesIO()
    values = encode(checkpoint.values, stream, ("checkpoint",))
    tensors = checkpoint.tensors | {"arrays": np.frombuffer(stream.getvalue(), np.uint8)}
    header = {"format_version": VERSION, "sha256": _checksum(tensors, values), "values": values}
    write_whole(path, safetensors.numpy.save(tensors, {CHECKPOINT_KEY: json.dumps(header)}))


def read_checkpoint(path: Path, remedy: str) -> Checkpoint:
    """`remedy` ends the message if the file cannot be used."""
    try:
        with open_tensors(path) as file:
            header = json.loads(file.metadata()[CHECKPOINT_KEY])
            check_version(path, header["format_version"], VERSION)
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
        if header["sha256"] == _checksum(tensors, header["values"]):
            values = decode(header["values"], BytesIO(tensors.pop("arrays").tobytes()))
            # The checksum does not cover the version, so the content must agree that it is the first.
            if header["format_version"] == 1 and "state" not in values:
                values |= {"settings": upgraded(values["settings"]), "state": {}, "module_versions": {}}
            return Checkpoint(tensors, values)
    except InputError:
        raise
    except (safetensors.SafetensorError, LookupError, RecursionError, TypeError, ValueError):
        pass
    raise InputError(f"{path} is damaged, or is not a checkpoint; {remedy}")
