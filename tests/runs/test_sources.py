import os
import py_compile
import runpy
import shutil
import sys
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from zipfile import ZipFile

import pytest

from refppo.names import import_named
from refppo.runs.sources import Reading, _homes, differing, digest, loaded_code


def hashed(text):
    return sha256(text.encode()).hexdigest()


@cache
def relay():
    """An audit hook cannot be removed, so the tests have one, and change what it calls. It has no frame."""
    sys.addaudithook(hook := partial(slice))
    return hook


def listen_with(hook):
    relay().__setstate__((hook, (), {}, {"__cantrace__": True}))


@pytest.fixture(autouse=True)
def no_lasting_hook(monkeypatch):
    monkeypatch.setattr("refppo.runs.sources.addaudithook", hooks.append)
    yield
    hooks.clear()


hooks = []


def read_by(work, packages=()):
    """The sources of some work, apart from the modules that the tests have loaded."""
    before, reading = loaded_code([]), Reading(packages)
    try:
        listen_with(hooks.pop())
        work()
        sources = reading.sources()
    finally:
        listen_with(slice)
    return {name: found for name, found in sources.items() if name not in before}


def test_the_sources_of_work_are_the_modules_that_it_imports_and_the_data_that_it_reads(project, tmp_path):
    project("mine/__init__.py"), project("mine/rules.py", code := "import helper, json")
    project("helper.py", "A = 1"), project("mine/table", "2"), project("beside", "3"), project("unused.py")

    def work():
        import_named("mine.rules")
        (tmp_path / "mine/table").read_text(), Path("mine/../beside").read_bytes()

    sources = read_by(work)
    assert sources == {
        "mine:mine/__init__.py": hashed(""),
        "mine:mine/rules.py": hashed(code),
        "helper:helper.py": hashed("A = 1"),
        "mine:mine/table": hashed("2"),
        ":beside": hashed("3"),
    }
    assert {name: digest(name) for name in sources} == sources


def test_a_file_is_named_by_its_package_or_the_nearest_beside_it_or_else_by_its_whole_path(project, tmp_path):
    (
        project("a/top.py"),
        project("a/b/low.py"),
        project("a/b/pack/__init__.py"),
        project("a/b/data"),
        project("far"),
    )
    sys.path += [str(tmp_path / "a"), str(tmp_path / "a/b")]

    def work():
        import_named("top"), import_named("low")
        (tmp_path / "a/b/data").read_text(), (tmp_path / "far").read_text()

    assert read_by(work).keys() == {"top:top.py", "low:low.py", "low:data", f":{tmp_path}/far"}


def test_a_relative_path_is_named_from_the_folder_in_which_the_work_began(project):
    project("below/data")
    assert read_by(lambda: (os.chdir("below"), Path("data").read_text())).keys() == {":below/data"}


def test_a_module_that_comes_from_bytecode_counts_as_it_was_when_it_was_imported(project):
    project("mine.py", "A = 1")
    py_compile.compile("mine.py")
    edit = partial(os.system, "echo more >> mine.py")
    assert read_by(lambda: (import_named("mine"), edit())) == {"mine:mine.py": hashed("A = 1")}


def test_a_module_in_a_zip_file_never_passes_for_unchanged(project, tmp_path):
    with ZipFile("code.zip", "w") as archive:
        archive.writestr("zipped.py", "")
    sys.path.append(str(tmp_path / "code.zip"))
    project("zipped")  # so that it is forgotten
    assert read_by(lambda: import_named("zipped"))["zipped:zipped.py"] == "unreadable"


def test_what_the_users_code_looked_for_in_vain_counts_as_missing(project):
    tries = "import local", "from . import extra", "open('override')"
    project("mine/__init__.py", "".join(f"try: {each}\nexcept Exception: pass\n" for each in tries))
    project("site-packages/lib.py", "try: import optional.part\nexcept ImportError: pass")
    sys.path.append(str(Path("site-packages").absolute()))
    sources = read_by(lambda: (import_named("mine"), import_named("lib")))
    missing = [name for name, found in sources.items() if found is None]
    modules = "local:local", "mine:mine/extra"
    assert {*missing} == {":override", *(stem + end for stem in modules for end in (".py", "/__init__.py"))}
    project("local.py"), project("mine/extra/__init__.py"), project("override")
    assert sorted(differing(sources, digest)) == ["local.py", "mine/extra/__init__.py", "override"]


def test_a_module_that_failed_to_import_counts_as_it_is(project):
    project("mine.py", "try: import a.b.c\nexcept Exception: pass"), project("a/b/c.py", "1 / 0")
    assert differing(read_by(lambda: import_named("mine")), digest) == []


@pytest.mark.parametrize("listing", [os.listdir, lambda *folder: [*os.scandir(*folder)]])
def test_the_names_in_a_listed_folder_count_but_bytecode_and_hidden_files_do_not(project, listing):
    project("levels/a")
    sources = read_by(lambda: (listing("levels"), listing()))
    project("levels/.swap"), project("levels/__pycache__/a.pyc")
    assert {name: digest(name) for name in (":levels/", ":./")} == sources
    project("levels/b")
    assert (digest(":levels/") != sources[":levels/"], differing(sources, digest)) == (True, [])


def test_a_folder_that_the_work_adds_to_is_no_source_unless_it_adds_bytecode(project):
    project("before/a"), project("after/a"), project("code/__pycache__/a"), project("gone/a")

    def work():
        Path("before/b").touch(), Path("code/__pycache__/a").write_text("")
        [*map(os.listdir, ["before", "after", "code"])], Path("after/b").mkdir()
        shutil.rmtree("gone")

    assert read_by(work).keys() == {":code/"}


def test_a_file_that_is_opened_to_write_counts_only_if_it_is_read_and_left_as_it_was(project):
    project("table", "1"), project("log")
    assert read_by(lambda: (Path("table").open("r+").close(), Path("log").open("a").close())).keys() == {
        ":table"
    }


@pytest.mark.parametrize(("changed", "is_source"), [(100, True), (101, False), (102, True)])
def test_a_file_from_after_the_start_is_an_output_but_one_from_the_future_is_not(
    project, monkeypatch, changed, is_source
):
    project("weights")
    os.utime("weights", (changed, changed))
    monkeypatch.setattr("refppo.runs.sources.time", partial(next, iter([100]), 102))
    assert (":weights" in read_by(Path("weights").read_text)) == is_source


def test_a_file_counts_as_it_was_when_it_was_first_read(project):
    project("data", "1")
    reading = Reading([])
    reading.note("data"), project("data", "2"), reading.note(b"data")
    assert reading.sources()[":data"] == hashed("1")


def test_code_that_is_run_without_being_imported_counts(project):
    project("script.py")
    assert read_by(lambda: runpy.run_path("script.py")).keys() == {":script.py"}


def test_what_the_work_writes_or_removes_is_no_source(project):
    project("log"), project("state"), project("scratch")

    def work():
        Path("log").read_text(), Path("log").write_text("more")
        with Path("state").open("r+") as state:
            state.write("1")
        with suppress(OSError):
            Path("cache").read_text()
        os.system("touch cache")
        Path("scratch").read_text(), Path("scratch").unlink()
        Path("temporary").open("w+").close(), Path("temporary").unlink()

    assert read_by(work) == {}


def test_nor_is_what_libraries_read_for_themselves(project):
    project(".cache/a:b"), project("a/.b/fonts"), project("__pycache__/mine.pyc"), project(".env")
    files = [".cache/a:b", "a/.b/fonts", "__pycache__/mine.pyc", ".env", "/proc/version", pytest.__file__]
    assert read_by(lambda: [Path(file).read_bytes() for file in files]).keys() == {":.env"}


def test_an_installed_package_counts_if_it_is_named(project, tmp_path):
    (
        project("site-packages/maze/__init__.py"),
        project("site-packages/maze/walls"),
        project("site-packages/lib.py"),
    )
    sys.path.append(str(tmp_path / "site-packages"))

    def work():
        import_named("maze"), import_named("lib"), (tmp_path / "site-packages/maze/walls").read_text()

    assert read_by(work) == {}
    assert read_by(work, ["maze"]).keys() == {"maze:maze/__init__.py", "maze:maze/walls"}


def test_the_running_script_and_pythons_own_modules_are_not_the_users(project, monkeypatch):
    project("script.py")
    before = loaded_code([])
    monkeypatch.setitem(sys.modules, "__mp_main__", import_named("script"))
    del sys.modules["script"]
    assert loaded_code([]) == before
    assert not [name for name in before if name.startswith(("os:", ":"))]


def test_a_descriptor_and_code_from_a_string_are_no_files(project):
    def work():
        os.fdopen(os.dup(0)).close(), exec("1")
        with suppress(OSError):
            os.listdir(0)

    assert read_by(work) == {}


def test_a_package_may_list_a_module_that_has_no_file(project, monkeypatch):
    project("mine.py")
    import_named("mine")
    monkeypatch.setitem(sys.modules, "mine.virtual", ModuleType("virtual"))
    assert [name for name in loaded_code([]) if name.startswith("mine")] == ["mine:mine.py"]


def test_a_name_of_no_readable_file_has_no_digest(project, monkeypatch):
    project("folder/secret")
    assert [digest(name) for name in (":none", "nowhere:folder/secret", ":a\0")] == [None] * 3
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.R_OK)
    assert digest(":folder/secret") is None


def test_a_path_may_have_a_colon_and_a_package_may_be_in_two_places(project, tmp_path):
    project("one/shared/a"), project("two/shared/b:c", "found")
    sys.path += [str(tmp_path / "one"), str(tmp_path / "two")]
    assert digest("shared:shared/b:c") == hashed("found")


def test_files_differ_only_where_both_sides_have_them():
    assert differing({"p:same": "1", "p:a:b": "2", "p:theirs": "3"}, {"p:same": "1", "p:a:b": "9"}.get) == [
        "a:b"
    ]


def test_a_loaded_library_is_a_home_of_sources_only_if_it_is_named():
    assert {"pytest", "json"}.isdisjoint(name for _, name in _homes([]))
    assert {"pytest", "json"} & {name for _, name in _homes(["json"])} == {"json"}
