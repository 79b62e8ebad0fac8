"""Make a video of an environment. Each frame goes straight to ffmpeg, so memory does not grow."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from refppo.core.environments import Environment
from refppo.errors import InputError
from refppo.extras import require
from refppo.files import drafting, output_path

USUAL_FRAME_RATE = 30
PACKAGES = 'imageio-ffmpeg "gymnasium[classic-control]"'  # the last draws CartPole and its like
# Players slow a GIF down if it has over 50 frames a second, so it keeps no more. A palette for each frame
# is made at once, whereas one for the whole video would wait for the last.
PALETTES = "split[frames][copy];[copy]palettegen=stats_mode=single[colours];[frames][colours]paletteuse=new=1"
FASTEST_GIF = 50
EVEN_SIDES = "pad=ceil(iw/2)*2:ceil(ih/2)*2"  # which H.264 needs


def as_rgb(frame: Any) -> NDArray[np.uint8]:
    """Grey or coloured, in whole numbers up to 255 or in fractions -> [H, W, 3]."""
    pixels = np.atleast_3d(frame)
    if np.ndim(frame) not in (2, 3) or pixels.shape[2] not in (1, 3, 4):
        raise ValueError(f"render gave an array of shape {np.shape(frame)}, not (height, width, 3)")
    if pixels.dtype.kind == "f" and pixels.max() <= 1:
        pixels = (255 * pixels).round()
    return np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3)).astype(np.uint8)


class Camera(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Takes a frame at every reset and step, and writes it as a PPM picture."""

    def __init__(self, environment: Environment, film: Any) -> None:
        super().__init__(environment)
        self.film = film

    def observation(self, observation: Any) -> Any:
        try:
            frame = as_rgb(self.render())
        except (gymnasium.error.Error, NotImplementedError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot film this environment in the render mode rgb_array: {error!r}"
            ) from error
        height, width, _ = frame.shape
        with suppress(BrokenPipeError):  # ffmpeg's status will tell
            self.film.write(f"P6 {width} {height} 255\n".encode() + frame.tobytes())
        return observation


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"cannot write a video to {path}; end its name with .gif or .mp4")


@contextmanager
def filmed(environment: Environment, path: Path) -> Iterator[Environment]:
    check_suffix(path)
    rate = environment.metadata.get("render_fps") or USUAL_FRAME_RATE
    if path.suffix.lower() == ".gif":
        encoding = f"-vf fps={min(rate, FASTEST_GIF)}:round=up,{PALETTES} -f gif"
    else:
        encoding = f"-vf {EVEN_SIDES} -pix_fmt yuv420p -f mp4"
    ffmpeg = require("imageio_ffmpeg", PACKAGES).get_ffmpeg_exe()
    options = f"-y -xerror -loglevel quiet -f ppm_pipe -r {rate} -i - {encoding}".split()
    with drafting(output_path(path)) as draft:
        encoder = Popen([ffmpeg, *options, draft.absolute()], stdin=PIPE)
        try:
            yield Camera(environment, encoder.stdin)
        finally:
            encoder.communicate()
        if encoder.returncode:
            raise InputError(f"ffmpeg could not write {path}; check that the disk has room")
