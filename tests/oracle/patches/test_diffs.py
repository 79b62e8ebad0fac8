import linecache
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from refppo.oracle.patches import diffs
from refppo.oracle.report import Counterexample, Finding, Report

BOM = b"\xef\xbb\xbf"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(name)


def test_a_file_is_read_with_its_own_line_endings_and_without_its_byte_order_mark():
    assert diffs.read(write("mine.py", BOM + "γ = 1\r\ny = 2".encode())) == "γ = 1\r\ny = 2"


def test_a_notebooks_cell_is_read_from_the_line_cache(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (12, None, ["x = 1\n", "y = 2\n"], "<cell>"))
    assert diffs.read("<cell>") == "x = 1\ny = 2\n"
    assert diffs.unified({"<cell>": "x = 1\n"}) == (
        "--- a/<cell>\n+++ b/<cell>\n@@ -1,2 +1 @@\n x = 1\n-y = 2\n"
    )


def test_a_patch_applies_in_the_current_folder_if_that_has_all_of_its_files(here):
    assert diffs.folder_for({"src/mine.py": ""}) == here


def test_a_patch_otherwise_applies_in_the_nearest_folder_that_has_them_all(here):
    assert diffs.folder_for({"../lib/ppo/gae.py": ""}) == here.parent / "lib/ppo"
    assert diffs.folder_for({"mine.py": "", "../lib/gae.py": ""}) == here.parent


def test_a_diff_names_each_file_from_that_folder(here):
    files = {write(here / "src/one.py", "a\nb\n"): "a\nc\n", write("two.py", "d\n"): "e\n"}
    assert diffs.unified(files) == (
        "--- a/src/one.py\n+++ b/src/one.py\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
        "--- a/two.py\n+++ b/two.py\n@@ -1 +1 @@\n-d\n+e\n"
    )


def test_a_diff_keeps_the_byte_order_mark_and_ends_lines_only_at_newlines():
    file = write("mine.py", BOM + b"a\fb\r\nc\r\n")
    assert diffs.unified({file: "a\fb\r\nd\r\n"}).encode() == (
        b"--- a/mine.py\n+++ b/mine.py\n@@ -1,2 +1,2 @@\n " + BOM + b"a\fb\r\n-c\r\n+d\r\n"
    )


def test_a_diff_marks_a_missing_final_newline_and_the_end_of_a_name_with_a_space():
    assert diffs.unified({write("my gae.py", "a"): "b"}) == (
        "--- a/my gae.py\t\n+++ b/my gae.py\t\n@@ -1 +1 @@\n"
        "-a\n\\ No newline at end of file\n+b\n\\ No newline at end of file\n"
    )


AWKWARD = {
    "crlf": ("mine.py", "def f(a, b):\r\n\r\n    y = a + b\r\n    return y\r\n"),
    "mixed-endings": ("mine.py", "a = 1\nb = 2\r\ny = a + b\r\nz = y\n"),
    "mark-on-the-edited-line": ("mine.py", "\ufeffy = a + b\nz = y\n"),
    "mark-in-the-context": ("mine.py", "\ufeffa = 1\ny = a + b\n"),
    "no-newline-on-the-edited-line": ("mine.py", "a = 1\ny = a + b"),
    "no-newline-in-the-context": ("mine.py", "y = a + b\nz = y"),
    "form-feeds": ("mine.py", "a = 1\n\f\ny = a + b  # one\ftwo\n\f\n"),
    "tabs": ("mine.py", "def f(a, b):\n\ty = a + b\t# sum\n\treturn y\n"),
    "non-ascii": ("größe.py", "γ = 1  # 割引\N{LINE SEPARATOR}\x85\ny = γ + b\n"),
    "spaces-in-the-name": ("my code/the gae.py", "y = a + b\n"),
    "all-at-once": ("my code/größe 2.py", "\ufeffif γ:\r\n\f\r\n\ty = γ + b"),
}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["git apply", "patch -p1"])
@pytest.mark.parametrize(("name", "text"), AWKWARD.values(), ids=AWKWARD)
def test_real_tools_apply_a_printed_report_and_change_no_other_byte(here, command, name, text):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command} is not installed")
    file = write(name, text)
    report = diffs.patched({file: diffs.read(file).replace("+", "-")}, Report(), [])
    alone = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    alone["GIT_CEILING_DIRECTORIES"] = str(here.parent)
    subprocess.run(command.split(), input=f"{report}\n".encode(), env=alone, check=True, timeout=60)
    assert Path(file).read_bytes() == text.replace("+", "-").encode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\nb\n    x  =  -y\r\nd\n", "mine.py:3: x = -y"),
        ("a\nb\nc\nx = (\n  1)\nd\n", "mine.py:4: insert x = ( 1)"),
        ("a\nc\nd\n", "mine.py:2: delete"),
        ("b\nc\ne\n", "mine.py:1: delete; mine.py:4: e"),
    ],
    ids=["replaced", "inserted", "deleted", "both"],
)
def test_a_summary_gives_each_change_at_its_line_in_the_old_file(text, expected):
    assert diffs.summary({write("src/mine.py", "a\nb\nc\nd\n"): text}) == expected


def test_a_report_has_the_diff_and_the_verdict_with_it():
    assert diffs.patched({write("mine.py", "a\n"): "b\n"}, Report(), []) == Report(
        notes=["With the patch, the verdict is conforms."],
        patch="--- a/mine.py\n+++ b/mine.py\n@@ -1 +1 @@\n-a\n+b\n",
    )


def test_a_report_names_what_is_still_found_and_the_folder_if_that_is_another(here):
    findings = [Finding("convention", name, "", Counterexample("", {}, None)) for name in ("one", "two")]
    assert diffs.patched({write("../lib/gae.py", "a\n"): "b\n"}, Report(findings), []).notes == [
        "With the patch, the verdict is convention (one, two).",
        f"The patch applies in {here.parent / 'lib'}.",
    ]


def test_a_report_lists_the_first_three_rivals_that_differ():
    file = write("mine.py", "a\n")
    rivals = [{file: f"{text}\n"} for text in "cbcdef"]
    assert diffs.patched({file: "b\n"}, Report(), rivals).notes[1:] == [
        "Other edits fit too, so choose the one that you meant:\n"
        "  mine.py:1: c\n  mine.py:1: d\n  mine.py:1: e"
    ]


def test_a_search_that_found_nothing_names_its_timeout():
    assert diffs.not_found(4.0) == Report(notes=["No patch was found, in a search of at most 4 seconds."])
