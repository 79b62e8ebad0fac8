import sys
from pathlib import Path

import pytest

from refppo import InputError
from refppo.names import places
from refppo.runs.settings import Settings
from refppo.runs.trust import Code, check_stored, named_by, remember
from tests.arena.helpers import Bids
from tests.environments import Drift
from tests.helpers import refuses

EXPLOSIVE = "raise SystemExit('it ran')"
LIBRARY_FUNCTION = "this run asks to call a function of an installed package; if you trust that, give"


def check(name, run="run", **arguments):
    Path("run").mkdir(exist_ok=True)
    check_stored(Code(name, arguments), Path(run), "--env")


def refuses_import(module):
    return pytest.raises(InputError, match=f"^this run asks to import {module} from ")


@pytest.mark.parametrize(
    "name",
    [
        "CartPole-v1",
        "classic/rps_v2",
        "gymnasium.envs.classic_control:CartPoleEnv",
        "gymnasium.envs.phys2d_is_not_there:CartPole-v1",
        "gymnasium:CartPole-v1",
        "torch.nn:Identity",
        f"{Drift.__module__}:Drift",  # these three this program has imported itself
        f"{__name__}:check",
        Bids.__module__,
        "nowhere:make",
        ".relative:make",
    ],
)
def test_an_id_an_installed_class_and_code_that_is_loaded_or_absent_need_no_naming(project, name):
    assert check(name) is None


@pytest.mark.parametrize(
    "name", ["subprocess:run", "builtins:print", "numpy:memmap", "refppo.files:write_whole"]
)
def test_a_function_of_an_installed_package_must_be_named(project, name):
    with refuses(f"{LIBRARY_FUNCTION} {name} as --env"):
        check(name)


def test_the_refusal_shows_the_arguments_that_the_code_would_get(project):
    with pytest.raises(InputError) as refused:
        check("os:mkdir", path="a\n")
    assert str(refused.value).endswith(
        'trust that and the arguments {"path": "a\\n"}, give os:mkdir as --env'
    )


def test_a_game_of_pettingzoos_needs_no_naming_but_another_librarys_module_does(project, monkeypatch):
    for module in ("json", "pettingzoo.utils"):
        monkeypatch.setattr(f"{module}.env", print, raising=False)
    check("pettingzoo.utils")
    with refuses(f"{LIBRARY_FUNCTION} json as --env"):
        check("json")


def test_an_installed_module_may_be_imported_unless_it_is_a_program(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    check("colorsys:Colours-v0")
    with refuses_import("zoneinfo.__main__"):
        check("zoneinfo.__main__:A-v0")


@pytest.mark.parametrize("name", ["theirs:make", "theirs:Maze-v0", "theirs"])
def test_a_module_that_the_user_never_named_is_not_imported(project, tmp_path, name):
    project("theirs.py", EXPLOSIVE)
    place = tmp_path / "theirs.py"
    with refuses(f"this run asks to import theirs from {place}; if you trust that, give {name} as --env"):
        check(name)


def test_a_package_in_two_places_is_refused_unless_both_are_installed_and_a_name_stays_text(
    project, tmp_path
):
    project("one/shared/a.py"), project("two/shared/b.py")
    sys.path += [str(tmp_path / "one"), str(tmp_path / "two")]
    folders = f"{tmp_path}/one/shared, {tmp_path}/two/shared"
    with refuses(
        f"this run asks to import shared.a from {folders}; if you trust that, give 'shared.a:b;c' as --env"
    ):
        check("shared.a:b;c")


def test_code_that_was_named_is_trusted_after_an_edit_and_with_its_arguments_in_any_order(project):
    project("mine.py")
    remember(Code("mine:make", {"a": 1, "b": 2})), remember(Code("os:getcwd", {}))
    project("mine.py", EXPLOSIVE)
    assert check("mine:make", b=2, a=1) is check("os:getcwd") is None


def test_that_trust_covers_no_other_name_arguments_or_place(project, monkeypatch):
    project("mine.py"), project("elsewhere/mine.py", EXPLOSIVE)
    remember(Code("mine:make", {"a": 1}))
    with refuses_import("mine"):
        check("mine:wipe", a=1)
    with refuses_import("mine"):
        check("mine:make", a=2)
    monkeypatch.chdir("elsewhere")
    with refuses_import("mine"):
        check("mine:make", a=1)


@pytest.mark.parametrize(
    ("module", "run"),
    [("run.helper", "run"), ("run.helper", "run/inner"), ("helper", "."), ("helper", "one.safetensors")],
)
def test_code_that_lies_with_the_run_is_named_each_time_since_a_download_may_replace_both(
    project, module, run
):
    project("run/helper.py", EXPLOSIVE), project("helper.py", EXPLOSIVE), project("run/inner/config.json")
    remember(Code(f"{module}:make", {}))
    with refuses_import(module):
        check(f"{module}:make", run)


def test_a_note_is_an_empty_file_in_the_users_state_folder_and_a_plain_id_needs_none(project, state_folder):
    remember(Code("CartPole-v1", {}))
    assert not state_folder.exists()
    remember(Code("os:getcwd", {}))
    assert [note.read_bytes() for note in (state_folder / "refppo/named-code-1").iterdir()] == [b""]


def test_without_a_usable_state_folder_the_user_is_asked_again(project, monkeypatch):
    project("mine.py")
    monkeypatch.setenv("XDG_STATE_HOME", "/" + "x" * 300)  # too long a name for any file system
    remember(Code("mine:make", {}))
    with refuses_import("mine"):
        check("mine:make")


def test_every_setting_that_names_code_is_listed_with_the_arguments_that_it_gets():
    settings = Settings(env="a:A", env_kwargs={"x": 1}, eval_env="b:B", encoder="c:C", signals=["d:D", "e:E"])
    assert named_by(settings) == [
        ("env", ("a:A", {"x": 1})),
        ("eval_env", ("b:B", {})),
        ("encoder", ("c:C", {})),
        ("signals", ("d:D", {})),
        ("signals", ("e:E", {})),
    ]
    assert named_by(Settings(env="a:A", eval_env_kwargs={"y": 2})) == [
        ("env", ("a:A", {})),
        ("env", ("a:A", {"y": 2})),
    ]


def test_a_package_with_one_of_its_folders_in_the_run_is_named_each_time(project, tmp_path):
    project("run/shared/a.py", EXPLOSIVE), project("elsewhere/shared/b.py")
    sys.path += [str(tmp_path / "run"), str(tmp_path / "elsewhere")]
    remember(Code("shared.a:make", {}))
    with refuses_import("shared.a"):
        check("shared.a:make")


@pytest.mark.parametrize("name", ["CartPole-v1", ".relative:make"])
def test_a_name_with_no_package_works_beside_an_import_hook_that_fails_on_an_empty_one(monkeypatch, name):
    class Hook:  # as pytest's does
        def find_spec(self, package, *_):
            if not package:
                raise ValueError("an empty name")

    monkeypatch.setattr(sys, "meta_path", [Hook(), *sys.meta_path])
    assert places(Code(name, {}).module) == []
