import os
import py_compile
import runpy
import sys
from hashlib import sha256
from pathlib import Path

import pytest

from refppo.names import import_named
from refppo.runs.sources import READINGS, Reading, differing, digest, hear, loaded_code, watching


def hashed(text):
    return sha256(text.encode()).hexdigest()


def read_by(work, packages=()):
    """The sources of some work, apart from the modules that the tests have loaded."""
    before = loaded_code([])
    with watching(packages) as reading:
        work()
    return {name: found for name, found in reading.sources().items() if name not in before}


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
    assert read_by(lambda: import_named("mine")) == {"mine:mine.py": hashed("A = 1")}
    del sys.modules["mine"]
    with watching([]) as reading:
        import_named("mine"), project("mine.py", "A = 22")
    assert reading.sources()["mine:mine.py"] == hashed("A = 1")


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
        Path("log").read_text(), Path("log").write_text("more"), Path("state").open("r+").close()
        Path("scratch").read_text(), Path("scratch").unlink()

    assert read_by(work) == {}


def test_nor_is_what_libraries_read_for_themselves(project):
    project(".cache/fonts"), project("a/.b/fonts"), project("mine.pyc"), project(".env")
    files = [".cache/fonts", "a/.b/fonts", "mine.pyc", ".env", "/proc/version", pytest.__file__]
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


def test_nothing_is_noted_after_the_work(project):
    project("data")
    with watching([]) as reading:
        pass
    Path("data").read_text()
    assert ":data" not in reading.sources()


@pytest.mark.parametrize(
    ("event", "arguments", "is_noted"),
    [
        ("open", ("data", "r", os.O_RDONLY), True),
        ("open", ("data", None, os.O_WRONLY), False),
        ("open", (0, "r", os.O_RDONLY), False),
        ("exec", (compile("", "data", "exec"),), True),
        ("os.listdir", ("data",), False),
    ],
)
def test_of_pythons_audit_events_only_reading_a_path_and_running_code_count(
    project, event, arguments, is_noted
):
    project("data")
    READINGS.append(reading := Reading([]))
    try:
        hear(event, arguments)
    finally:
        READINGS.pop()
    assert (":data" in reading.sources()) == is_noted


def test_a_name_of_no_readable_file_has_no_digest(project, monkeypatch):
    project("folder/secret")
    assert [digest(name) for name in (":none", ":folder", "nowhere:folder/secret", ":a\0")] == [None] * 4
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
