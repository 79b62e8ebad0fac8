import sys
import threading

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from refppo.runs.board import Board
from refppo.runs.folder import checkpoints
from refppo.runs.log import read_log
from tests.helpers import refuses
from tests.runs.helpers import resume, train


def shown(folder, name):
    return [(event.step, event.value) for event in EventAccumulator(str(folder)).Reload().Scalars(name)]


def test_tensorboard_shows_the_log_in_one_file(tmp_path):
    train(tmp_path, tensorboard=True)
    expected = [(row["steps"], pytest.approx(row["entropy"])) for row in read_log(tmp_path)]
    assert shown(tmp_path, "entropy") == expected
    assert len(list(tmp_path.glob("events.*"))) == 1


def test_a_finished_run_leaves_no_writer_running(tmp_path):
    before = set(threading.enumerate())
    train(tmp_path, 1, tensorboard=True)
    assert set(threading.enumerate()) <= before


def test_steps_that_are_taken_again_after_a_crash_are_shown_once(tmp_path):
    train(tmp_path / "crashed", tensorboard=True)
    checkpoints(tmp_path / "crashed")[-1].unlink()
    [events] = (tmp_path / "crashed").glob("events.*")
    events.rename(events.with_name("events.out.tfevents.0"))  # files are read in the order of their names
    resume(tmp_path / "crashed")
    assert [step for step, _ in shown(tmp_path / "crashed", "entropy")] == [8, 16, 24]


def test_a_board_with_no_rows_writes_nothing(tmp_path):
    Board(tmp_path).close()
    assert not list(tmp_path.iterdir())


def test_without_the_extra_it_names_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with refuses("this needs a package that is missing; run: pip install tensorboard"):
        Board(tmp_path)
