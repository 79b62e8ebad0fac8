import io
import os
import sys
from pathlib import Path

import pytest

from refppo.cli.streams import Unfailing, deliver


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


def full_disk():
    return Path("/dev/full").open("w")


def test_a_result_is_a_line_on_standard_output(capsys):
    assert (deliver("yes"), *capsys.readouterr()) == (True, "yes\n", "")


# Leaving each `with` flushes the stream, as Python does when it exits.
def test_a_reader_that_has_left_is_no_failure(capsys, monkeypatch):
    with closed_pipe() as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert (deliver("yes"), capsys.readouterr().err) == (True, "")


def test_a_result_that_does_not_fit_on_the_disk_goes_to_standard_error(capsys, monkeypatch):
    message = (
        "refppo: cannot write to standard output ([Errno 28] No space left on device), so here is the result:"
    )
    with full_disk() as file:
        monkeypatch.setattr(sys, "stdout", file)
        assert (deliver("yes"), capsys.readouterr().err) == (False, f"{message}\nyes\n")


def test_a_letter_that_the_outputs_code_page_lacks_is_shown_as_its_code(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert (deliver("café λ"), sys.stdout.buffer.getvalue()) == (True, b"caf\xe9 \\u03bb\n")


class Broken(io.StringIO):
    def write(self, text):
        raise BrokenPipeError


def test_a_stream_with_no_descriptor_fails_in_the_same_way(monkeypatch):
    monkeypatch.setattr(sys, "stdout", Broken())
    assert deliver("yes")


@pytest.mark.parametrize("make", [closed_pipe, full_disk])
def test_progress_that_nobody_can_see_is_dropped(make):
    with make() as stream:
        Unfailing(stream).writelines(["50%"] * 9999)
        assert Unfailing(stream).write("50%") == 3


def test_otherwise_it_is_the_stream_itself():
    progress = Unfailing(io.StringIO())
    progress.write("5"), progress.writelines("0%")
    assert progress.getvalue() == "50%"
