import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import refppo
from refppo.oracle.patches import guard
from refppo.oracle.patches.guard import Guard, refuse_contact

# These are only the names of audit events, handed to the hooks. Nothing is started or opened.
CONTACTS = [
    "os.system",
    "os.exec",
    "os.posix_spawn",
    "os.kill",
    "os.killpg",
    "subprocess.Popen",
    "socket.connect",
    "socket.sendto",
    "socket.sendmsg",
]
CHANGES = ["os.remove", "os.rename", "os.mkdir", "shutil.rmtree", "sqlite3.connect"]
REFUSAL = "edited code may not use {} during the search for a patch"
PROMPTS = ["builtins.input", "builtins.breakpoint"]


@pytest.fixture(autouse=True)
def hooks(monkeypatch):
    added = []
    monkeypatch.setattr(guard, "addaudithook", added.append)
    return added


def refusal(hook, event, *arguments):
    try:
        hook(event, arguments)
    except PermissionError as error:
        return str(error)
    return None


def test_a_script_may_not_start_or_signal_a_process_or_use_the_network():
    for event in CONTACTS:
        assert refusal(refuse_contact, event) == REFUSAL.format(event)


def test_a_script_may_change_files():
    assert refusal(refuse_contact, "open", "log.txt", "w", os.O_WRONLY) is None
    assert not any(refusal(refuse_contact, event) for event in CHANGES)


def test_a_function_may_not_make_contact_change_files_or_wait_for_the_keyboard():
    hook = Guard()
    with hook.raised():
        for event in CONTACTS + CHANGES + PROMPTS:
            assert refusal(hook, event) == REFUSAL.format(event)


@pytest.mark.parametrize("flag", ["O_WRONLY", "O_RDWR", "O_CREAT", "O_TRUNC"])
def test_a_function_may_not_open_a_file_in_a_way_that_can_change_it(flag):
    hook = Guard()
    with hook.raised():
        message = refusal(hook, "open", "log.txt", None, getattr(os, flag))
    assert message == REFUSAL.format("open")


def test_a_function_may_read_and_import():
    hook = Guard()
    with hook.raised():
        assert refusal(hook, "open", "table.txt", "r", os.O_RDONLY | os.O_CLOEXEC) is None
        assert not any(refusal(hook, event) for event in ["os.listdir", "os.scandir", "import"])


def test_nothing_is_refused_outside_a_search():
    assert refusal(guard.GUARD, "os.remove") is None


def test_the_guard_is_lowered_after_an_error():
    hook = Guard()
    with pytest.raises(KeyError), hook.raised():
        raise KeyError
    assert refusal(hook, "os.remove") is None


def test_a_guard_that_is_raised_twice_holds_until_both_have_ended():
    hook = Guard()
    with hook.raised():
        with hook.raised():
            pass
        assert refusal(hook, "os.remove")
    assert refusal(hook, "os.remove") is None


def test_another_thread_is_not_held_back():
    hook = Guard()
    with hook.raised(), ThreadPoolExecutor() as pool:
        assert pool.submit(refusal, hook, "os.remove").result() is None


def test_python_gets_the_hook_when_it_is_first_needed_and_only_then(hooks):
    hook = Guard()
    assert hooks == []
    for _ in range(2):
        with hook.raised():
            assert hooks == [hook]


EDITOR = """
import os
from pathlib import Path

from refppo.oracle.patches.bench import Bench
from refppo.oracle.patches.state import Snapshot
from refppo.oracle.patches.finding import find_units


def function():
    return Path("kept.txt").read_text()


[unit] = find_units(function)
bench = Bench([unit], [], Snapshot(None, []))
for edit in [
    "open('new.txt', 'w')",
    "open('kept.txt', 'a')",
    "os.open('kept.txt', os.O_TRUNC)",
    "os.remove('kept.txt')",
    "Path('kept.txt').read_text().upper()",
]:
    try:
        with bench.edited({unit: f"def function(): return {edit}"}):
            result = function()
    except PermissionError as error:
        result = error
    print(result)
Path("afterwards.txt").write_text(function())
"""


@pytest.mark.slow
def test_under_the_real_hook_an_edited_function_cannot_write_or_delete_a_file(tmp_path):
    (tmp_path / "editor.py").write_text(EDITOR)
    folder = tmp_path / "files"
    folder.mkdir()
    (folder / "kept.txt").write_text("kept")
    done = subprocess.run(
        [sys.executable, tmp_path / "editor.py"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(Path(refppo.__file__).parents[1])},
        capture_output=True,
        text=True,
        check=True,
    )
    events = ["open", "open", "open", "os.remove"]
    refusals = [REFUSAL.format(event) for event in events]
    assert done.stdout.splitlines() == [*refusals, "KEPT"]
    files = {path.name: path.read_text() for path in folder.iterdir()}
    assert files == {"kept.txt": "kept", "afterwards.txt": "kept"}
