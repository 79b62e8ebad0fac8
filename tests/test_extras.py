from refppo.extras import require
from tests.helpers import refuses


def test_a_missing_extra_names_its_install_command():
    assert require("json", "").loads("1") == 1
    with refuses("this needs a package that is missing; run: pip install one two"):
        require("nowhere", "one two")
