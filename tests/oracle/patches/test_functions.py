import subprocess
import sys
from types import SimpleNamespace

import pytest

from refppo import oracle
from refppo.oracle import Report
from refppo.oracle.formula import convention
from refppo.oracle.formulas import CHECKS
from refppo.oracle.patches import bench, functions, search
from refppo.oracle.patches.bench import Bench
from refppo.oracle.patches.functions import Task, _extra_cost, _files, find_patch
from refppo.oracle.patches.queue import Candidate
from refppo.oracle.wishes import Wishes
from tests.oracle.helpers import toy
from tests.oracle.patches.toy_searches import Clock, ToyJax, adapter_of, case, isolate, load

HEAD = "def total(rewards, values, gamma):\n"
WRONG = HEAD + "    print('noise')\n    return gamma * rewards - values\n"
MENDED = ["    return gamma * rewards + values"]
# The sign can be put right in either line.
NEGATED = HEAD + "    gains = -rewards\n    return values + gamma * gains\n"
NOT_FOUND = Report(notes=["No patch was found, in a search of at most 2 seconds."])
REFUSED = Report(inconclusive=["It is wrong."])


@pytest.fixture
def clock(monkeypatch):
    clock = Clock(tick=1 / 32)
    monkeypatch.setattr(functions, "monotonic", clock)
    monkeypatch.setattr(search, "monotonic", clock)
    return clock


@pytest.fixture
def loaded(tmp_path, monkeypatch, clock):
    """The `total` of some code. Its units are handed over, since finding them walks all of memory."""
    isolate(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def write(code, **variables):
        variables, units = load(tmp_path / "mine.py", code, **variables)

        def find_units(call):
            call()
            return units

        monkeypatch.setattr(bench, "find_units", find_units)
        return variables["total"]

    return write


def check_again(function):
    trial = adapter_of(function).run(case(0.375))
    return REFUSED if trial.error or trial.refutes(()) else Report()


def approve(function):
    return Report()


def patch_for(function, check=check_again, cases=None, **options):
    return find_patch(
        Task(Report(), [adapter_of(function, **options)], cases or [case()], Wishes([], None), check), 2
    )


def added(report):
    return [line[1:] for line in report.patch.splitlines()[2:] if line.startswith("+")]


def test_a_wrong_sign_gets_its_diff_and_neither_the_file_nor_the_function_changes(loaded, tmp_path):
    total = loaded(WRONG)
    report = patch_for(total)
    assert report.patch == (
        "--- a/mine.py\n+++ b/mine.py\n@@ -1,3 +1,3 @@\n"
        " def total(rewards, values, gamma):\n"
        "     print('noise')\n"
        "-    return gamma * rewards - values\n"
        "+    return gamma * rewards + values\n"
    )
    assert report.notes[0] == "With the patch, the verdict is conforms."
    assert (tmp_path / "mine.py").read_text() == WRONG
    assert total(4, 1, 0.5) == 1


def test_the_other_edits_that_fit_are_listed(loaded):
    report = patch_for(loaded(NEGATED))
    assert added(report) == ["    gains = rewards"]
    assert "  mine.py:3: return values - gamma * gains" in report.notes[1].splitlines()


def test_a_function_without_source_is_told_why_it_has_no_patch(loaded):
    report = patch_for(loaded("total = lambda rewards, gamma: rewards"))
    assert report == Report(
        notes=[
            "No patch was sought for the function, because its source cannot be read. "
            "If its file has changed, load it again."
        ]
    )


def test_a_search_lasts_four_seconds_by_default(loaded, clock, monkeypatch):
    monkeypatch.setitem(CHECKS, "toy", [toy()])
    monkeypatch.setattr(oracle.functions, "find_patch", find_patch)
    monkeypatch.setattr(oracle.functions, "make_cases", lambda *_, **__: [case(shape=(2, 2))])
    clock.tick = 4
    report = oracle.check_function("toy", loaded(HEAD + "    return values - gamma * rewards\n"))
    assert report.notes == ["No patch was found, in a search of at most 4 seconds."]


@pytest.mark.parametrize(("time", "is_found"), [(2, True), (2.01, False)])
def test_if_the_second_check_fails_the_next_edit_is_checked_unless_time_is_up(loaded, clock, time, is_found):
    verdicts = [REFUSED, Report()]

    def check(function):
        clock.now = time
        return verdicts.pop(0)

    report = patch_for(loaded(NEGATED), check)
    assert (report != NOT_FOUND) is is_found
    assert "+    gains = rewards" not in str(report)


def test_edited_code_is_ended_if_it_runs_on_in_the_second_check(loaded, monkeypatch):
    monkeypatch.setattr(functions, "MOST_STEPS", 1)
    assert patch_for(loaded(WRONG)) == NOT_FOUND


@pytest.mark.parametrize(("needed", "is_found"), [(1_000_000, True), (1_000_001, False)])
def test_a_call_may_take_a_million_steps_in_the_second_check(loaded, clock, monkeypatch, needed, is_found):
    monkeypatch.setattr(functions, "limited", lambda function, steps: SimpleNamespace(ends=needed <= steps))

    def check(function):
        clock.now = 3
        return Report() if function.ends else REFUSED

    assert bool(patch_for(loaded(WRONG), check).patch) is is_found


def test_a_patch_may_keep_an_accepted_fault_and_a_fitted_number(loaded):
    formula = toy()

    @convention(formula, factor=(2, 3))
    def weighted(total, factor):
        yield {"total": factor * total}

    adapter = adapter_of(loaded(HEAD + "    return 7 * (values - gamma / rewards)\n"), formula)
    task = Task(Report(fitted={"factor": 7}), [adapter], [case()], Wishes(["rewards-negated"], None), approve)
    assert added(find_patch(task, 2)) == ["    return 7 * (values - gamma * rewards)"]


def test_a_patch_must_follow_the_expected_conventions(loaded):
    adapter = adapter_of(loaded(HEAD + "    return gamma * rewards + values - 10\n"))
    task = Task(Report(), [adapter], [case()], Wishes([], ["shifted"]), approve)
    assert added(find_patch(task, 2)) == ["    return gamma * rewards + values + 10"]


def test_no_patch_is_sought_for_conventions_that_cannot_be_followed(loaded):
    @convention("toy")
    def unheard_of():
        pass

    task = Task(Report(), [adapter_of(loaded(WRONG))], [case()], Wishes([], ["unheard-of"]), approve)
    assert find_patch(task, 2) == Report(
        notes=["No patch was sought, because these parameters cannot express the expected conventions."]
    )


def test_a_patch_may_fit_another_reading_of_the_parameters(loaded):
    total = loaded(WRONG)
    hopeless = toy(steps=toy().steps | {"total": lambda values: values**3})
    task = Task(
        Report(), [adapter_of(total, hopeless), adapter_of(total)], [case()], Wishes([], None), approve
    )
    assert added(find_patch(task, 2)) == MENDED


@pytest.mark.parametrize(("gamma", "is_found"), [(0.25, True), (1, False)])
def test_only_code_that_runs_on_the_two_most_telling_cases_is_edited(loaded, gamma, is_found):
    code = WRONG.replace("total", "rare") + (
        f"total = lambda rewards, values, gamma: rare(rewards, values, gamma) if gamma == {gamma} "
        "else gamma * rewards + values\n"
    )
    assert bool(patch_for(loaded(code), cases=[case(1), case(0.5), case(0.25)]).patch) is is_found


def test_code_that_never_answers_is_called_in_the_way_that_gets_furthest(loaded):
    code = HEAD + (
        "    rows = list.copy(rewards)\n"
        "    t = len(rows)\n"
        "    return [gamma * rows[0] + values[0], gamma * rows[t] + values[1]]\n"
    )
    assert "- 1" in added(patch_for(loaded(code), approve))[0]


def test_code_that_answers_some_case_is_called_as_it_was(loaded):
    code = HEAD + (
        "    if isinstance(rewards, list):\n"
        "        message = 'no lists'\n"
        "        raise TypeError(message)\n"
        "    return values + 1 / gamma * rewards\n"
    )
    report = patch_for(loaded(code), cases=[case(), case(0.0)])
    assert report.patch


def test_jax_compiles_the_patch_anew_for_its_check_and_the_original_anew_afterwards(loaded, monkeypatch):
    jax = ToyJax(monkeypatch)
    code = WRONG.replace("total", "inner").replace("    print('noise')\n", "") + (
        "jitted = jax.jit(inner)\ntotal = lambda rewards, values, gamma: jitted(rewards, values, gamma)\n"
    )
    total = loaded(code, jax=jax)

    def check(function, framework):
        assert (framework, jax.compiled) == ("jax", {})
        return check_again(function)

    assert added(patch_for(total, check, framework="jax")) == MENDED
    assert total(4, 1, 0.5) == 1


CALLS = "def calls(x):\n    return sums(x)\n"
SUMS = "def sums(x):\n    return x + 1\n"


@pytest.mark.parametrize(
    ("name", "code", "costs"),
    [
        ("mine.py", CALLS, [0]),
        ("mine.py", CALLS + SUMS, [1, 0]),
        ("mine.py", SUMS + CALLS, [0, 0]),
        ("site-packages/theirs/code.py", CALLS + SUMS, [2, 1]),
    ],
    ids=["alone", "adapter", "helper", "library"],
)
def test_an_edit_costs_more_in_a_library_and_in_an_adapter_that_does_no_sums(tmp_path, name, code, costs):
    _, units = load(tmp_path / name, code)
    assert [_extra_cost(unit, Bench(units, (), None)) for unit in units] == costs


@pytest.mark.parametrize("step", [1, -1])
def test_edits_of_two_functions_in_one_file_both_land_in_place(tmp_path, step):
    _, units = load(tmp_path / "mine.py", CALLS + SUMS)
    texts = {unit: unit.text.replace("x", "longer") for unit in units[::step]}
    assert _files(Candidate(0, texts, ())) == {
        str(tmp_path / "mine.py"): (CALLS + SUMS).replace("x", "longer")
    }


RETURNS = """\
import numpy as np


def returns(rewards, terminated, gamma):
    result = np.zeros(len(rewards))
    running = 0.0
    for t in reversed(range(len(rewards))):
        running = rewards[t] + gamma * running * (1 - terminated[t])
        result[t] = running
    return result
"""
# Without its `t -= 1`, which is among the first edits to be tried, this loop never ends.
WHILE = RETURNS.replace(
    "    for t in reversed(range(len(rewards))):\n",
    "    t = len(rewards)\n    while t > 0:\n        t -= 1\n",
)
HELPER = RETURNS.replace("(1 - terminated[t])", "alive(terminated[t])") + (
    "\n\ndef alive(flag):\n    return 1 - flag\n"
)
TORCH = """\
import torch


def policy_loss(log_probs, old_log_probs, advantages, clip_range):
    ratio = torch.exp(log_probs - old_log_probs)
    clipped = torch.clip(ratio, 1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratio * advantages, clipped * advantages).mean()
"""
JAX = (
    TORCH.replace("torch.", "jnp.")
    .replace("import torch", "import jax\nimport jax.numpy as jnp")
    .replace("def ", "@jax.jit\ndef ")
)
FORWARDS = {"reversed(range(len(rewards)))": "range(len(rewards))"}
SEARCHES = {
    "numpy": ("returns", RETURNS, FORWARDS),
    "while": ("returns", WHILE, {"(1 - terminated[t])": "terminated[t]"}),
    "helper": ("returns", HELPER, {"1 - flag": "1 + flag"}),
    "pair": ("returns", RETURNS, FORWARDS | {"gamma * running": "running"}),
    "torch": ("policy_loss", TORCH, {"exp(log_probs -": "exp(log_probs.detach() -"}),
    "jax": ("policy_loss", JAX, {"minimum": "maximum"}),
}


@pytest.mark.slow
@pytest.mark.patches
@pytest.mark.parametrize(("name", "code", "bugs"), SEARCHES.values(), ids=SEARCHES)
def test_a_whole_search_changes_nothing_and_its_patch_mends_the_file(tmp_path, monkeypatch, name, code, bugs):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for good, bad in bugs.items():
        code = code.replace(good, bad)
    (tmp_path / "mine.py").write_text(code)
    function, check = oracle.load_function(f"mine.py:{name}"), getattr(oracle, f"check_{name}")

    report = check(function, patch_timeout=60)

    assert len(added(report)) == len(bugs)
    assert check(function, patch=False).findings == report.findings
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.py", code)]
    subprocess.run(["git", "apply"], input=report.patch, text=True, check=True)
    assert check(oracle.load_function(f"mine.py:{name}"), seed=7).ok


@pytest.mark.slow
@pytest.mark.patches
def test_right_code_gets_no_patch_and_no_word_of_one(tmp_path):
    variables, _ = load(tmp_path / "mine.py", RETURNS)
    report = oracle.check_returns(variables["returns"])
    assert report.ok
    assert report == oracle.check_returns(variables["returns"], patch=False)
