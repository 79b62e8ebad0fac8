import json
import sys
from pathlib import Path

import gymnasium
import pytest
import torch

from refppo.oracle.scripts.watching import places
from refppo.oracle.scripts.watching.places import INSTALLED, place
from tests.oracle.scripts.watching.taped_losses import line_of


def asked_from(file, *args):
    """The place, as code on the second line of this file is told it."""
    return eval(compile("\nplace(*args)", str(file), "eval"), {"place": place, "args": args})


def test_the_place_is_the_callers_file_and_line():
    assert asked_from("train.py") == "train.py:2"


@pytest.mark.parametrize("module", [torch, gymnasium, places], ids=["torch", "gymnasium", "watching"])
def test_the_layers_beneath_any_ppo_are_passed_over(module):
    assert asked_from(Path(module.__file__).with_name("__init__.py")) == line_of(asked_from, 2)


def test_a_library_whose_name_begins_like_torchs_is_not_passed_over():
    file = f"{Path(torch.__file__).parent}rl/ppo.py"
    assert asked_from(file) == f"{file}:2"


@pytest.mark.parametrize("module", [json, pytest], ids=["standard", "installed"])
def test_other_libraries_are_passed_over_only_on_request(module):
    assert asked_from(module.__file__) == f"{module.__file__}:2"
    assert asked_from(module.__file__, INSTALLED) == line_of(asked_from, 2)


def test_there_is_no_place_if_every_frame_is_passed_over():
    frame, files = sys._getframe(), []
    while frame:
        files.append(frame.f_code.co_filename)
        frame = frame.f_back
    assert place(tuple(files)) is None
