"""The assignment, as a student and a teacher use it."""

import ast
import inspect
import json
from pathlib import Path

import pytest

from exercises.assignment import __main__ as command
from exercises.assignment import checks, grading
from exercises.assignment.grading import FAILED, PASSED, grade
from exercises.assignment.skeleton import functions, skeleton
from exercises.assignment.stages import STAGES, TRAINING, WRITTEN
from refppo import plain

REFERENCE = inspect.getsource(plain)
SOLUTION = (
    skeleton(REFERENCE).partition("if __name__")[0] + Path(__file__).with_name("solution.py").read_text()
)
BY_NAME = {stage.name: stage for stage in STAGES}


def edited(old, new):
    assert REFERENCE.count(old) == 1
    return REFERENCE.replace(old, new)


@pytest.fixture
def work(tmp_path):
    return tmp_path / "plain.py"


@pytest.fixture
def assignment(tmp_path, capsys):
    """Runs the command on the folder of `work`, and gives its exit status and standard output."""
    return lambda *words: (command.main([*words, "--folder", str(tmp_path)]), capsys.readouterr().out)


@pytest.fixture
def only(monkeypatch):
    return lambda *names: monkeypatch.setattr(command, "STAGES", [BY_NAME[name] for name in names])


def test_the_skeleton_is_plain_py_without_the_bodies_of_the_stages_functions():
    emptied = {name for stage in WRITTEN for name in stage.tasks}
    ours, theirs = ast.parse(REFERENCE).body, ast.parse(skeleton(REFERENCE)).body
    for full, empty in zip(ours, theirs, strict=True):
        if getattr(full, "name", None) in emptied:
            full.body[bool(ast.get_docstring(full)) :] = ast.parse("raise NotImplementedError").body
        assert ast.dump(full) == ast.dump(empty)
    assert emptied < set(functions(REFERENCE))
    assert "δ" not in skeleton(REFERENCE)  # nor the comments of those bodies


def test_the_first_run_hands_out_the_files_and_points_to_the_first_task(assignment, work):
    status, output = assignment()
    assert (status, output.count("not written"), output.count("Wrote")) == (1, 7, 2)
    line = int(output.rpartition(f"Next, write discounted_returns, at {work}:")[2].rstrip(".\n"))
    function = functions(work.read_text(encoding="utf-8"))["discounted_returns"]
    assert line == function.end_lineno
    assert f"at assignment/plain.py:{line}." in Path("README.md").read_text(encoding="utf-8")


def test_work_is_never_overwritten_even_when_it_is_empty_or_broken(assignment, work):
    work.write_text("def gae(")
    work.with_name("test_plain.py").touch()
    status, output = assignment()
    assert (status, "SyntaxError" in output, "Wrote" in output) == (1, True, False)
    assert (work.read_text(), work.with_name("test_plain.py").read_text()) == ("def gae(", "")


@pytest.mark.parametrize("source", [REFERENCE, SOLUTION], ids=["the reference", "another solution"])
def test_a_correct_solution_passes_every_stage(work, source):
    work.write_text(source, encoding="utf-8-sig", newline="\r\n")
    results = list(grade(work, WRITTEN))
    assert [result.status for result in results] == [PASSED] * 7, [str(each.report) for each in results]


ACT = "actions = agent.sample(current)"
RESET = "observations[n] = from_env(env, env.reset()[0]) if terminated or truncated else next_observation"
SLIPS = [
    ("returns", " * ~dones[t]", "", "trace-crosses-episode"),
    ("returns", "~dones[t]", "(1 - dones[t])", "crashed"),  # as the oracle may pass them, it would work
    ("returns", "torch.empty_like(rewards)", "rewards", "argument-changed"),
    ("returns", "    return returns\n", "", "wrong-shape"),
    (
        "gae",
        "terminated | truncated, gamma * gae_lambda)",
        "terminated | truncated, 0)",
        "wrong-trace-decay",
    ),
    ("log-probs", "math.log(2 * math.pi) / 2).sum(dim=1)", "0).sum(dim=1)", "gaussian-constant"),
    ("clipped-loss", "clipped * advantages).mean()", "clipped * advantages)", "wrong-shape"),
    (
        "clipped-loss",
        "(log_probs - old_log_probs)",
        "(log_probs.detach() - old_log_probs)",
        "gradient-missing",
    ),
    ("value-loss", "(values - returns).square().mean()", "nn.SmoothL1Loss()(values, returns)", "smooth-l1"),
    ("collector", "bool(terminated), bool(truncated)", "bool(truncated), bool(terminated)", "flags-swapped"),
    ("collector", "bool(terminated)", "float(terminated)", "wrong-shape"),
    ("collector", "    rows = []", "    rows, observations = [], observations.copy()", "wrong-row"),
    (
        "collector",
        "    rows = []",
        "    rows, observations[0] = [], from_env(envs[0], envs[0].reset()[0])",
        "episode-interrupted",
    ),
    ("collector", "(steps, len(envs)))", "(len(envs), steps)).transpose(0, 1)", "wrong-row"),
    ("collector", "env.step(to_env(env.action_space, action))", "env.step(action)", "wrong-row"),
    ("collector", ACT, "actions = agent.actor(current).argmax(dim=1)", "actions-not-sampled"),
    ("collector", RESET, "observations[n] = next_observation", "stepped-past-episode-end"),
    ("update", "agent.critic(next_observations)", "agent.critic(observations)", "input-off-by-one"),
    ("collector", "from_env(env, env.reset()[0]) if", "env.reset()[0] if", "crashed"),
    ("update", "(advantages.std() + 1e-8)", "advantages.var()", "wrong-advantages"),
    ("update", "with torch.no_grad():  # targets", "if True:  # targets", "targets-have-gradients"),
    ("update", "optimizer.step()", "torch.optim.Adam(agent.parameters()).step()", "optimizer-ignored"),
    ("update", "    for _epoch in", "    torch.manual_seed(config.seed)\n    for _epoch in", "reseeded"),
    ("update", "if advantages.numel() > 1", "if False", "advantages-not-standardized"),
    ("update", "            optimizer.zero_grad()\n", "", "gradients-not-zeroed"),
    ("update", "torch.randperm(len(actions))", "torch.arange(len(actions))", "minibatches-not-shuffled"),
]


@pytest.mark.parametrize(("stage", "old", "new", "name"), SLIPS, ids=[slip[3] for slip in SLIPS])
def test_a_slip_fails_its_stage_by_name(work, stage, old, new, name):
    work.write_text(edited(old, new), encoding="utf-8")
    [result] = grade(work, [BY_NAME[stage]])
    assert (result.status, result.report.findings[0].name) == (FAILED, name), str(result.report)


def test_a_wrong_update_with_no_name_says_where_to_look(work):
    work.write_text(edited("grad_norm_(agent.parameters()", "grad_norm_(agent.actor.parameters()"), "utf-8")
    [result] = grade(work, [BY_NAME["update"]])
    assert "The step is right only while the gradient is short." in str(result.report)


def test_a_failed_function_is_replaced_under_the_students_names_for_its_parameters(work):
    source = edited("value_loss(values, returns[minibatch])", "value_loss(g=returns[minibatch], v=values)")
    work.write_text(f"{source}\ndef value_loss(v, g): return (v - g).sum()", encoding="utf-8")
    results = grade(work, [BY_NAME["value-loss"], BY_NAME["update"]])
    assert [result.status for result in results] == [FAILED, PASSED]


def test_one_bug_costs_one_stage_and_holds_back_the_training(work):
    work.write_text(edited(" * ~dones[t]", ""), encoding="utf-8")  # gae calls this function
    assert [result.status for result in grade(work, [*STAGES[:2], TRAINING])] == [FAILED, PASSED, "waiting"]


@pytest.mark.patches
def test_the_fix_is_shown_only_when_asked_and_is_not_applied(assignment, only, work):
    only("value-loss")
    work.write_text(
        source := edited("(values - returns).square().mean()", "(values - returns).square().sum()")
    )
    status, output = assignment()
    assert (status, "fault: loss-summed\n" in output, "\nSmallest case: " in output) == (1, True, True)
    assert "Fix" not in output
    assert ".square()" not in output
    assert "\n+    return (values - returns).square().mean()" in assignment("--patch")[1]
    assert work.read_text() == source


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("raise SystemExit(0)", "SystemExit: 0"),
        ("while True: pass", "OutOfTime: still running after 0.5 seconds"),
    ],
)
def test_code_that_crashes_exits_or_hangs_is_graded_with_its_line(
    assignment, only, work, monkeypatch, body, message
):
    only("value-loss")
    monkeypatch.setattr(grading, "STAGE_SECONDS", 0.5)
    work.write_text(f"def value_loss(values, returns):\n    print('debugging')\n    {body}\n")
    status, output = assignment("--json")
    [finding] = json.loads(output)["stages"][0]["findings"]
    assert (status, finding["message"], finding["place"]) == (1, message, f"{work}:3")


def test_a_teacher_gets_each_stages_status_and_the_score(assignment, only, work):
    only("returns", "gae", "value-loss", "training")
    work.write_text(skeleton(REFERENCE) + inspect.getsource(plain.discounted_returns), encoding="utf-8")
    with work.open("a") as file:
        file.write("def value_loss(values, returns): return (values - returns).square().sum() * torch.nan")
    status, output = assignment("--json")
    result = json.loads(output, parse_constant=pytest.fail)
    stages = [(stage["name"], stage["status"]) for stage in result.pop("stages")]
    assert (status, result) == (1, {"version": 1, "part": "code", "score": 1, "out_of": 4})
    assert stages == [
        ("returns", PASSED),
        ("gae", "not written"),
        ("value-loss", FAILED),
        ("training", "waiting"),
    ]
    assert [path.name for path in work.parent.iterdir()] == ["plain.py"]


def test_an_agent_that_does_not_learn_fails_the_last_stage(work, monkeypatch):
    monkeypatch.setattr(checks, "TRAINING_SEEDS", [0])
    work.write_text(edited("total_steps: int = 150_000", "total_steps: int = 0"), encoding="utf-8")
    [result] = grade(work, [TRAINING])
    assert (result.status, result.report.findings[0].name) == (FAILED, "does-not-learn")


@pytest.mark.slow
def test_another_solution_than_ours_gets_full_marks_and_balances_the_pole(assignment, work):
    work.write_text(SOLUTION, encoding="utf-8")
    status, output = assignment()
    assert (status, "8 of 8 stages pass. Your agent's mean return" in output) == (0, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gae", "argument part: invalid choice: 'gae'"),
        ("tests --patch", "--patch is for the code, and not for the tests"),
        ("--json --folder nobody", f"there is no {Path('nobody/plain.py')} to grade"),
        ("--folder README.md", "README.md is a file; give the folder that holds the work"),
        ("--folder refppo", "refppo holds refppo's own files; give a folder for the work alone"),
    ],
)
def test_bad_input_gets_one_line(capsys, words, message):
    assert command.main(words.split()) == 2
    output, errors = capsys.readouterr()
    assert (output, errors.count("\n"), errors.startswith(f"assignment: {message}")) == ("", 1, True)
