import pytest

from mutation.audit import text_that_is_run


@pytest.mark.parametrize(
    ("file", "source", "lines"),
    [
        ("tiny/runner.py", "exec(theirs)", []),
        ("tiny/runner.py", "compile(tree, 'name', 'exec')", []),
        ("tiny/other.py", "exec(theirs)", [1]),
        ("tiny/runner.py", "exec(theirs)\neval(more)", [1, 2]),
        ("tiny/runner.py", "exec('x = ' + theirs)", [1]),
        ("tiny/runner.py", "run = exec", [1]),
    ],
)
def test_a_listed_file_may_run_a_users_code_in_one_call(tmp_path, monkeypatch, file, source, lines):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "setup.cfg").write_bytes(b"[gate]\nruns_users_code = tiny/runner.py\n")
    assert [problem.split(":")[1] for problem in text_that_is_run(file, source)] == [*map(str, lines)]
