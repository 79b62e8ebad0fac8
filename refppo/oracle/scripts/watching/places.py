"""Finds the line of someone else's code that is running."""

import os
import sys
import sysconfig
from pathlib import Path

import gymnasium
import torch

# A library's PPO is the code under test, so only the layers beneath any PPO are passed over.
BENEATH = tuple(f"{Path(file).parent}{os.sep}" for file in (torch.__file__, gymnasium.__file__, __file__))
INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))


def place(skipped: tuple[str, ...] = BENEATH) -> str | None:
    """`file:line` of the innermost frame that is not in one of these folders."""
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        if not frame.f_code.co_filename.startswith(skipped):
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
    return None
