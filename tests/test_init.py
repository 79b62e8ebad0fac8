import subprocess
import sys

import refppo
from tests.helpers import refuses


def test_a_star_import_gives_every_public_name():
    names = {}
    exec("from refppo import *", names)
    public = "Config Curiosity Episode InputError NotFiniteError Signal Trainer"
    public += " discounted_returns gae load save start_from"
    assert {name: names[name].__name__ for name in names.keys() - {"__builtins__"}} == {
        name: name for name in public.split()
    }


def test_an_unknown_name_is_an_attribute_error():
    with refuses("module 'refppo' has no attribute 'Tranier'", AttributeError):
        _ = refppo.Tranier


def test_episodes_returns_configs_and_help_load_no_torch():
    program = (
        "import sys, refppo, refppo.episode\n"
        "from refppo.cli.main import main\n"
        "refppo.gae([1], [1]), refppo.Config(), main(['--help'])\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0
