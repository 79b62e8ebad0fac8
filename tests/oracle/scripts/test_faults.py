from inspect import getmembers, isfunction

from refppo.oracle import explain
from refppo.oracle.scripts import faults


def test_each_is_explained_as_found_in_the_check_of_a_script():
    names = [name for name, each in getmembers(faults, isfunction) if each.__module__ == faults.__name__]
    assert {explain(name.replace("_", "-")).splitlines()[-1] for name in names} == {"Found in: check_script"}
