"""The gate takes projects as people lay them out."""

from pathlib import Path

import pytest

from tests.mutation.test_gate import SOURCE, TESTS


def move_to(folder):
    Path(folder).mkdir()
    Path("tiny").rename(Path(folder, "tiny"))


@pytest.mark.parametrize(
    ("folder", "file", "settings"),
    [
        ("src", "setup.cfg", "[mutmut]\nsource_paths = src/tiny\n"),
        ("src", "setup.cfg", "[mutmut]\nsource_paths = ./src/\n"),
        ("src", "setup.cfg", ""),
        ("src", "pyproject.toml", "[tool.mutmut]\nsource_paths = ['src']\n"),
        ("python", "setup.cfg", "[mutmut]\nsource_paths = python/tiny\n"),
    ],
)
def test_a_package_in_a_source_folder(tiny, folder, file, settings):
    move_to(folder)
    Path("setup.cfg").unlink()
    tiny.write(file, settings)
    tiny.write(f"{folder}/tiny/__init__.py", "import tiny.sums\n")
    tiny.passes("The gate passed: 6/6")


def test_a_neighbour_in_the_source_folder_cannot_hide_code(tiny):
    move_to("src")
    tiny.write("setup.cfg", "[mutmut]\nsource_paths = src/tiny\n")
    tiny.write("src/hidden.py", "")
    tiny.append(f"src/{SOURCE}", "import hidden\n")
    tiny.fails("imports hidden, which is this project's code but is not mutated")


def test_a_project_of_one_module_and_one_test_file(tiny):
    Path(SOURCE).rename("sums.py")
    tiny.write("test_sums.py", Path(TESTS).read_text().replace("tiny.sums", "sums"))
    Path(TESTS).unlink()
    tiny.write("setup.cfg", "[mutmut]\nsource_paths = sums.py\n")
    tiny.passes("The gate passed: 6/6")


@pytest.mark.parametrize("conftest", ["conftest.py", "tests/conftest.py"])
def test_a_conftest_may_import_the_package_and_sees_the_mutant(tiny, conftest):
    tiny.write(conftest, "import pytest, tiny.sums\nassert tiny.sums.GAMMA == 0.5\n")
    tiny.append(conftest, "@pytest.fixture\ndef target():\n    return tiny.sums.target\n")
    tiny.write(TESTS, "def test_target(target):\n    assert target(1, 0.0) == 1 < 2 < target(1, 6) < 5\n")
    tiny.passes("The gate passed: 6/6")


@pytest.mark.parametrize(
    ("encoding", "header"), [("utf-8-sig", "# é\r\n"), ("latin-1", "# coding: latin-1\n# é\n")]
)
def test_a_module_is_read_as_python_reads_it(tiny, encoding, header):
    Path(SOURCE).write_bytes((header + Path(SOURCE).read_text()).encode(encoding))
    tiny.passes("The gate passed: 6/6")


@pytest.mark.parametrize(
    ("setting", "line"),
    [
        ("source_paths = tyni", "source_paths has tyni, which does not exist"),
        ("source_paths = .", "mutmut's settings name .; name a file or folder inside the project"),
        (
            "source_paths = tiny\nalso_copy = ../data",
            "mutmut's settings name ../data; name a file or folder inside the project",
        ),
    ],
)
def test_a_bad_path_in_the_settings_gets_one_line(tiny, setting, line):
    tiny.write("setup.cfg", f"[mutmut]\n{setting}\n")
    tiny.refuses(line)
