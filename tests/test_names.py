import json
import site
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import refppo
from refppo.names import find, import_named, is_installed, is_module, locate
from tests.helpers import refuses


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("json", True),
        ("JSON", False),
        ("FrozenLake", False),
        ("json.tool", True),
        ("nothing.json", False),
        ("json:loads", False),
        ("__main__", False),
    ],
)
def test_a_name_is_a_modules_if_it_is_dotted_words_and_its_package_exists(name, expected):
    assert is_module(name) is expected


def test_a_name_leads_to_its_attribute_or_is_refused_with_the_cause():
    assert find("json.decoder:JSONDecoder") is json.JSONDecoder
    cause = "ModuleNotFoundError(\"No module named 'nowhere'\")"
    with refuses(f"cannot import 'nowhere:make' ({cause}); give module:name, from its folder"):
        find("nowhere:make")


def test_a_package_in_the_current_folder_is_located_without_running_it_and_then_imported(project):
    project("own_tasks/__init__.py"), project("own_tasks/deep/maze.py", "size = 3")
    assert locate("own_tasks.deep.maze").origin == str(Path("own_tasks/__init__.py").absolute())
    assert "own_tasks" not in sys.modules
    assert import_named("own_tasks.deep.maze").size == 3


def test_the_current_folder_joins_the_search_path_only_for_a_module_that_is_there_alone(project):
    project("colorsys.py", "raise SystemExit"), project("json.py", "raise SystemExit")
    before = sys.path.copy()
    import_named("colorsys"), import_named("json")
    with pytest.raises(ModuleNotFoundError):
        import_named("nowhere")
    assert sys.path == before


def test_a_module_that_a_program_made_itself_is_found_though_it_has_no_place(monkeypatch):
    monkeypatch.setitem(sys.modules, "made_up", made := object())
    assert (locate("made_up"), import_named("made_up")) == (None, made)


def test_python_its_packages_and_refppo_are_installed_and_the_users_files_are_not(tmp_path):
    assert all(is_installed(module.__file__) for module in (json, np, refppo))
    assert is_installed(f"{site.getusersitepackages()}/a.py")
    assert not any(map(is_installed, [__file__, sysconfig.get_path("stdlib") + "-mine/a.py"]))
