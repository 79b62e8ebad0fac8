"""What tests in several folders share."""

import json
import re
from pathlib import Path

import gymnasium
import pytest
from hypothesis import settings

from refppo.errors import InputError


def refuses(message, error=InputError):
    """Like pytest.raises, for the whole message."""
    return pytest.raises(error, match=rf"\A{re.escape(message)}\Z")


def peer_cases(name):
    """Values computed by rlax, Tianshou and TorchRL. Each file says how, and with which versions."""
    cases = json.loads((Path(__file__).parent / "data" / f"{name}.json").read_text())["cases"]
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


needs_autoreset_modes = pytest.mark.skipif(
    not hasattr(gymnasium.vector, "AutoresetMode"), reason="autoreset modes came with Gymnasium 1.1"
)

# For a law whose every example trains or writes files. It draws a fifth as many, under either profile.
costly = settings(max_examples=settings().max_examples // 5)
