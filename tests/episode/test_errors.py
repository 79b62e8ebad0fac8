import subprocess
import sys
from pathlib import Path

import refppo
from refppo.episode import Episode, EpisodeError, SingleAgentEpisode
from refppo.errors import InputError


def test_misuse_is_caught_as_bad_input_and_as_rllibs_assertion():
    assert all(issubclass(EpisodeError, kind) for kind in (InputError, ValueError, AssertionError))


def test_rllibs_name_is_the_same_class():
    assert SingleAgentEpisode is Episode


def test_misuse_is_refused_under_python_dash_o_with_no_heavy_import():
    program = (
        "import sys; from refppo.episode import Episode\n"
        "print(sorted({'torch', 'gymnasium', 'ray'} & set(sys.modules)))\n"
        "Episode().add_env_step(1, 0, 0.0)"
    )
    root = Path(refppo.__file__).parents[1]
    result = subprocess.run([sys.executable, "-O", "-c", program], capture_output=True, text=True, cwd=root)
    assert result.stdout == "[]\n"
    assert result.stderr.endswith("EpisodeError: cannot add a step before add_env_reset\n")
