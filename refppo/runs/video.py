"""Film an environment as it is played."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium

from refppo.core.environments import Environment
from refppo.errors import InputError
from refppo.extras import require
from refppo.files import write_whole

SUFFIXES = (".gif", ".mp4")
USUAL_FRAME_RATE = 30
PACKAGES = 'imageio imageio-ffmpeg "gymnasium[classic-control]"'  # the last draws CartPole and its like


class Camera(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Takes a frame at every reset and step."""

    def __init__(self, environment: Environment, writer: Any) -> None:
        super().__init__(environment)
        self.writer = writer

    def observation(self, observation: Any) -> Any:
        try:
            self.writer.append_data(self.render())
        except (gymnasium.error.Error, NotImplementedError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot film this environment in the render mode rgb_array: {error!r}"
            ) from error
        return observation


@contextmanager
def filmed(environment: Environment, path: Path) -> Iterator[Environment]:
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"cannot write a video to {path}; end its name with {' or '.join(SUFFIXES)}")
    imageio = require("imageio.v2", PACKAGES)
    require("imageio_ffmpeg", PACKAGES)
    rate = environment.metadata.get("render_fps", USUAL_FRAME_RATE)
    with TemporaryDirectory() as scratch:
        draft = Path(scratch, path.name)
        # The codec needs even sides. Left alone, imageio would stretch them to multiples of 16.
        options = {"duration": 1000 / rate} if suffix == ".gif" else {"fps": rate, "macro_block_size": 2}
        with imageio.get_writer(draft, **options) as writer:
            yield Camera(environment, writer)
        write_whole(path, draft.read_bytes())
