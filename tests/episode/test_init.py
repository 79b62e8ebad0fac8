import subprocess
import sys
from pathlib import Path

import refppo
from refppo.episode import Episode, SingleAgentEpisode


def test_rllibs_name_is_the_same_class():
    assert SingleAgentEpisode is Episode


def test_a_star_import_brings_the_public_names():
    names = {}
    exec("from refppo.episode import *", {}, names)
    public = {"Column", "Episode", "EpisodeError", "SingleAgentEpisode", "load_episodes", "save_episodes"}
    assert set(names) == public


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
