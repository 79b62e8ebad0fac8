import sys
import warnings

import gymnasium
import imageio.v2 as imageio
import pytest
from PIL import Image

from refppo import InputError
from refppo.runs.video import filmed
from tests.environments import Drift
from tests.helpers import refuses
from tests.runs.helpers import Paid


def film(environment, path):
    with filmed(environment, path) as camera:
        return [camera.reset()[0].tolist(), camera.step(0)[0].tolist()]


def test_a_gif_has_a_frame_for_the_reset_and_each_step_at_the_environments_rate(tmp_path):
    environment = Paid(render_mode="rgb_array")
    environment.metadata = {"render_fps": 0.1}
    assert film(environment, tmp_path / "a.GIF") == [[0, 0], [0, 1]]
    assert [frame[0, 0, 0] for frame in imageio.mimread(tmp_path / "a.GIF", mode="RGB")] == [0, 50]
    with Image.open(tmp_path / "a.GIF") as gif:
        assert gif.info["duration"] == 10_000


def test_filming_warns_of_nothing_and_leaves_only_the_film(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "films").mkdir()
    with warnings.catch_warnings(action="error"):
        film(Paid(render_mode="rgb_array"), tmp_path / "films" / "a.gif")
    assert list(tmp_path.rglob("*.*")) == [tmp_path / "films" / "a.gif"]


def test_an_mp4_keeps_the_frames_size_and_by_default_runs_at_thirty_a_second(tmp_path):
    film(Paid(render_mode="rgb_array"), tmp_path / "a.mp4")
    with imageio.get_reader(tmp_path / "a.mp4") as reader:
        assert (reader.get_meta_data()["size"], reader.get_meta_data()["fps"]) == ((10, 4), 30)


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


@pytest.mark.parametrize("module", ["imageio.v2", "imageio_ffmpeg"])
def test_without_the_extra_it_names_the_install_command(tmp_path, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    packages = 'imageio imageio-ffmpeg "gymnasium[classic-control]"'
    with refuses(f"this needs a package that is missing; run: pip install {packages}"):
        film(Paid(), tmp_path / "a.mp4")
