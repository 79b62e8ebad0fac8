import sys
import warnings
from contextlib import closing
from pathlib import Path

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image
from PIL.ImageSequence import Iterator

from refppo import InputError
from refppo.runs.video import as_rgb, filmed
from tests.environments import Drift
from tests.helpers import refuses
from tests.runs.helpers import Paid


def film(environment, path):
    with filmed(environment, path) as camera:
        return [camera.reset()[0].tolist(), camera.step(0)[0].tolist()]


class Flicker(Drift):
    """Renders the given frame, or else one that differs at each step."""

    def __init__(self, rate=None, frame=None):
        super().__init__(length=999)
        self.metadata, self.frame = {"render_fps": rate}, frame

    def render(self):
        return np.full((4, 6, 3), self.time, np.uint8) if self.frame is None else self.frame


def gif_frames(path):
    """The milliseconds and the first pixel of each."""
    with Image.open(path) as gif:
        return [(each.info["duration"], each.convert("RGB").getpixel((0, 0))) for each in Iterator(gif)]


def test_a_gif_has_a_frame_for_the_reset_and_each_step_at_the_environments_rate(tmp_path):
    environment = Paid(render_mode="rgb_array")
    environment.metadata = {"render_fps": 0.1}
    assert film(environment, tmp_path / "a.GIF") == [[0, 0], [0, 1]]
    assert gif_frames(tmp_path / "a.GIF") == [(10_000, (0, 0, 0)), (10_000, (50, 50, 50))]


@pytest.mark.parametrize("rate", [1 / 3, 30, 60, 125, 1000])
def test_a_video_lasts_as_long_as_its_episode_at_any_rate(tmp_path, rate):
    for name in "a.gif", "a.mp4":
        with filmed(Flicker(rate), tmp_path / name) as camera:
            camera.reset()
            for _ in range(239):
                camera.step(0)
    delays = [delay for delay, _ in gif_frames(tmp_path / "a.gif")]
    assert (sum(delays), min(delays) >= 20) == (pytest.approx(240_000 / rate, abs=20), True)
    assert mp4_facts(tmp_path / "a.mp4")["duration"] == pytest.approx(240 / rate, abs=0.02)


def test_a_gif_shorter_than_one_of_its_frames_still_has_one(tmp_path):
    film(Flicker(rate=1000), tmp_path / "a.gif")
    assert len(gif_frames(tmp_path / "a.gif")) == 1


@pytest.mark.parametrize(
    ("frame", "pixel"),
    [
        (np.full((2, 5), 7), [7, 7, 7]),
        ([[[1]] * 5] * 2, [1, 1, 1]),
        (np.full((2, 5, 4), [1, 2, 3, 255]), [1, 2, 3]),
        (np.full((2, 5, 3), [0, 0.25, 1]), [0, 64, 255]),
        (np.full((2, 5, 3), [0, 1, 2.0]), [0, 1, 2]),
    ],
    ids=["grey", "one channel", "alpha", "fractions", "whole floats"],
)
def test_any_usual_kind_of_frame_becomes_rgb(frame, pixel):
    assert (as_rgb(frame).dtype, as_rgb(frame).tolist()) == (np.uint8, [[pixel] * 5] * 2)


@pytest.mark.parametrize("shape", [(3,), (3, 8, 2), (2, 2, 3, 3)])
def test_any_other_is_refused(shape):
    with refuses(f"render gave an array of shape {shape}, not (height, width, 3)", ValueError):
        as_rgb(np.zeros(shape))


def test_a_failure_of_ffmpeg_is_reported_and_leaves_the_old_film(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", "false")
    (tmp_path / "a.mp4").write_text("old")
    with refuses(f"ffmpeg could not write {tmp_path}/a.mp4; check that the disk has room"):
        film(Flicker(frame=np.zeros((500, 500))), tmp_path / "a.mp4")  # more than a pipe holds
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_name_is_a_files_whatever_ffmpeg_could_take_it_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("-pipe:1").mkdir()
    film(Flicker(), Path("-pipe:1/a.gif"))
    assert len(gif_frames("-pipe:1/a.gif")) == 2


def test_no_film_replaces_a_checkpoint(tmp_path):
    (tmp_path / "a.gif").symlink_to("checkpoint-000000000008.safetensors")
    with pytest.raises(InputError, match="that name is a checkpoint's"):
        film(Flicker(), tmp_path / "a.gif")


def test_filming_warns_of_nothing_and_leaves_only_the_film(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "films").mkdir()
    with warnings.catch_warnings(action="error"):
        film(Paid(render_mode="rgb_array"), tmp_path / "films" / "a.gif")
    assert list(tmp_path.rglob("*.*")) == [tmp_path / "films" / "a.gif"]


def mp4_facts(path):
    with closing(imageio_ffmpeg.read_frames(str(path))) as reader:
        return next(reader)


def test_an_mp4_is_one_that_any_player_takes_and_by_default_runs_at_thirty_a_second(tmp_path):
    film(Flicker(frame=np.zeros((3, 10))), tmp_path / "a.mp4")
    facts = mp4_facts(tmp_path / "a.mp4")
    assert (facts["size"], facts["fps"], facts["codec"], facts["pix_fmt"][:7]) == (
        (10, 4),
        30,
        "h264",
        "yuv420p",
    )


def test_another_kind_of_file_is_refused(tmp_path):
    with refuses(f"cannot write a video to {tmp_path}/a.txt; end its name with .gif or .mp4"):
        film(Paid(), tmp_path / "a.txt")


class Blind(Drift):
    def render(self):
        raise gymnasium.error.DependencyNotInstalled("no pygame")


@pytest.mark.parametrize(
    ("kind", "cause"),
    [(Paid, "(Type|Value)Error"), (Drift, "NotImplementedError"), (Blind, "DependencyNotInstalled")],
)
@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_an_environment_that_cannot_render_is_refused_and_leaves_no_file(tmp_path, kind, cause, name):
    with pytest.raises(
        InputError, match=f"^cannot film this environment in the render mode rgb_array: {cause}"
    ):
        film(kind(), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_without_the_extra_it_names_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    packages = 'imageio-ffmpeg "gymnasium[classic-control]"'
    with refuses(f"this needs a package that is missing; run: pip install {packages}"):
        film(Paid(), tmp_path / "a.mp4")
