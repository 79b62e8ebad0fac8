import sys
from itertools import count
from queue import SimpleQueue

import jax.numpy as jnp
import numpy as np
import pytest
import torch

from refppo.oracle.adapter import failed_trial, make_trial
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas import CHECKS
from refppo.oracle.functions import check_function, judge, load_function, refutation
from refppo.oracle.patches.guard import Guard
from refppo.oracle.report import Counterexample, Difference
from tests.oracle.helpers import names, refuses, toy

SINGLE = "Several environments at once: the function was given one at a time."
FRAMEWORK = 'It was given NumPy arrays. For others, pass framework="torch" or "jax".'
READ = "v_next was read as last_value."
ORIGIN = {"step": 0, "environment": 0}


@pytest.fixture(autouse=True)
def toys(monkeypatch):
    summed = toy(
        hide=lambda case, asked: (case, [] if "values" in asked else [f"Values at {case['gamma']}."])
    )
    summed.steps["scaled"] = lambda rewards, gamma: gamma * rewards.cumsum(axis=0)
    sloped = toy(axes=("sample",), differentiated=("rewards", "values"), outputs=("mean",))
    sloped.steps.update(
        mean=lambda total: total.mean(),
        rewards_gradient=lambda gamma, rewards: gamma / len(rewards) + 0 * rewards,
    )
    for name, formula in {"toy": toy(), "summed": summed, "sloped": sloped}.items():
        monkeypatch.setitem(CHECKS, name, [formula])
    monkeypatch.setattr(sys, "path", [*sys.path])


def once():
    """1 for the first array that holds a single number, and otherwise 0."""
    calls = count()
    return lambda rewards: rewards.size == 1 and next(calls) == 0


def along(axis):
    return lambda rewards, gamma, values: gamma * rewards.cumsum(axis) + values


def test_a_right_function_conforms_and_the_report_says_what_it_could_not_see():
    report = check_function("summed", lambda rewards, gamma: gamma * rewards.cumsum(0))
    assert (report.verdict, report.checked, report.not_checked) == ("conforms", ["toy"], ["Values at 1.0."])


def test_a_fault_comes_with_its_smallest_case_and_may_be_accepted():
    def negated(rewards, gamma, values):
        return values - gamma * rewards

    [finding] = check_function("toy", negated).findings
    inputs = {"rewards": [-1], "gamma": 1, "values": [0]}
    expected = [
        Counterexample(
            "Smallest case", inputs | {"rewards": [sign]}, Difference("total", ORIGIN, -sign, sign)
        )
        for sign in (1, -1)
    ]
    assert finding.counterexample in expected
    assert check_function("toy", negated, accept=["rewards-negated"]).verdict == "convention"


def test_only_a_failing_report_lists_the_parameters_left_at_their_defaults():
    def scaled(rewards, gamma=0.99, sign=-1, shift=0):
        return sign * gamma * rewards + shift

    note = "Left at their defaults: sign, shift. If one is an input, pass it in a lambda."
    report = check_function("toy", scaled)
    assert (names(report), report.notes) == (["rewards-negated"], [note])
    assert check_function("toy", scaled, accept=["rewards-negated"]).notes == []


def test_a_case_that_needs_two_environments_keeps_them():
    report = check_function("toy", lambda rewards, gamma: gamma * rewards[:, ::-1])
    assert (np.shape(report.findings[0].counterexample.inputs["rewards"]), report.notes) == ((1, 2), [])


def test_the_seed_is_zero_unless_another_is_given():
    def drawn(**options):
        seen = []
        check_function(
            "toy", lambda rewards, gamma: seen.append(rewards.tolist()) or gamma * rewards, **options
        )
        return seen

    assert drawn() == drawn(seed=0) != drawn(seed=1)


def test_a_function_for_one_environment_is_given_one():
    def loop(rewards, gamma, values):
        return [gamma * float(sum(rewards[: t + 1].reshape(t + 1))) + value for t, value in enumerate(values)]

    report = check_function("summed", loop)
    assert (report.verdict, report.checked, report.not_checked) == ("conforms", ["toy"], [SINGLE])


def test_a_function_that_needs_lists_is_given_lists():
    assert check_function("toy", lambda rewards, gamma: [gamma * row for row in rewards + rewards[:0]]).ok


def test_a_wrong_layout_is_pointed_out():
    assert check_function("summed", along(1), layout="batch-major").verdict == "conforms"
    report = check_function("summed", along(1))
    assert (report.verdict, report.notes) == (
        "unexplained",
        ['It conforms with layout="batch-major". If that is its layout, say so.'],
    )
    report = check_function("summed", along(1), layout="single")
    assert (report.verdict, report.notes) == (
        "crashed",
        [FRAMEWORK, 'It conforms with layout="batch-major". If that is its layout, say so.'],
    )


def test_a_function_that_fails_only_once_is_not_told_to_take_the_layout_that_it_has():
    slip = once()
    report = check_function("summed", lambda rewards, gamma: gamma * rewards.cumsum(0) + slip(rewards))
    assert report.verdict == "unexplained"
    assert 'layout="time-major"' not in str(report)


def test_a_layout_is_not_suggested_if_it_only_trades_one_finding_for_another():
    assert check_function("summed", lambda rewards, gamma: -gamma * rewards.cumsum(1)).notes == []


def test_a_layout_is_not_suggested_if_the_function_sometimes_crashes_in_it():
    report = check_function(
        "summed", lambda rewards, gamma: gamma * rewards.cumsum(1) if rewards.size > 1 else None
    )
    assert (report.verdict, report.notes) == ("unexplained", [])


def test_a_crash_on_some_cases_stops_no_other():
    def fragile(rewards, gamma):
        return -gamma * rewards * (1 // (len(rewards) < 2))

    report = check_function("toy", fragile, layout="time-major")
    assert names(report) == ["rewards-negated", "crashed"]
    crash = report.findings[1]
    message = "No answer in 12 of 24 cases. ZeroDivisionError: integer division or modulo by zero"
    assert (crash.kind, crash.message) == ("crashed", message)
    assert crash.counterexample == Counterexample("Smallest case", {"rewards": [0, 0], "gamma": 1}, None)


def test_a_function_that_never_runs_is_reported_in_the_first_layout():
    report = check_function("toy", lambda rewards, gamma: None)
    assert (names(report), report.not_checked, report.notes) == (["crashed"], [], [FRAMEWORK])


def test_the_framework_option_is_pointed_out_only_if_numpys_arrays_never_work():
    assert check_function("toy", lambda rewards, gamma: gamma * rewards.clone(), framework="numpy").notes == [
        FRAMEWORK
    ]
    assert check_function("toy", lambda rewards, gamma: gamma * rewards.clone()).notes == []
    assert check_function("toy", lambda rewards, gamma: None, framework="torch").notes == []
    assert check_function("toy", lambda rewards, gamma: rewards[1] + rewards).notes == []


def test_a_crash_on_a_disputed_case_is_no_finding(monkeypatch):
    monkeypatch.setitem(CHECKS["toy"][0].steps, "disputed", lambda rewards: rewards.size == 1)
    assert check_function("toy", lambda rewards, gamma: gamma * rewards if rewards.size > 1 else None).ok


def test_shrinking_does_not_turn_a_wrong_number_into_a_nan():
    report = check_function("toy", lambda rewards, gamma: 7 * rewards / rewards)
    assert report.findings[0].counterexample.difference.yours == 7


def test_a_function_that_fails_only_once_keeps_the_case_that_it_failed():
    slip = once()
    report = check_function("toy", lambda rewards, gamma: gamma * rewards + slip(rewards))
    assert report.findings[0].counterexample.inputs["rewards"] in ([1], [2], [-3])


def test_answers_that_cannot_be_asked_again_are_shown_by_their_smallest_wrong_case():
    cases = [
        {"rewards": np.full(shape, 3), "values": np.zeros(shape), "gamma": 1}
        for shape in [(2, 3), (5, 1), (3, 2)]
    ]
    trials = [make_trial(toy(), case, {"total": -case["rewards"]}) for case in cases]
    [finding] = judge(trials, ["rewards"], None).findings
    assert (finding.name, finding.counterexample.inputs) == ("rewards-negated", {"rewards": [3] * 5})


def test_gradients_are_checked_only_in_a_framework_that_has_them():
    gap = 'Gradients: ask for rewards or values, return an array, and pass framework="torch" or "jax".'
    assert check_function("sloped", lambda rewards, gamma: gamma * rewards).not_checked == [gap]
    report = check_function("sloped", lambda rewards, gamma: gamma * rewards.detach())
    example = report.findings[0].counterexample
    assert (example.inputs["rewards"], example.difference.output, report.not_checked) == (
        [0],
        "rewards_gradient",
        [],
    )


def test_a_crash_on_some_cases_leaves_the_gradients_of_the_others_checked():
    report = check_function(
        "sloped", lambda rewards, gamma: gamma * rewards + 0 * rewards[1], framework="torch"
    )
    assert (names(report), report.not_checked) == (["crashed"], [])


def test_a_framework_that_is_given_wins():
    def detached(rewards, gamma):
        return gamma * torch.as_tensor(rewards).detach()

    assert not check_function("sloped", detached).ok
    report = check_function("sloped", detached, framework="numpy")
    assert (report.verdict, report.checked, len(report.not_checked)) == ("conforms", ["toy"], 1)


def test_the_framework_of_a_function_for_one_environment_is_told_too():
    report = check_function("toy", lambda rewards, gamma: gamma * rewards.detach().reshape(len(rewards)))
    assert (report.verdict, report.not_checked) == ("conforms", [SINGLE])


def test_a_function_that_runs_on_numpy_in_any_way_stays_there():
    def rows(rewards, gamma):
        return gamma * np.array(rewards) if isinstance(rewards, list) else -rewards.clone()

    assert check_function("toy", rows).ok


def test_a_result_or_a_parameter_that_escapes_the_comparison_makes_it_inconclusive():
    assert check_function("toy", lambda rewards, gamma: {"total": gamma * rewards, "kl": 1}).status == 2
    assert check_function("toy", lambda rewards, r, gamma: gamma * rewards).status == 2


def test_a_parameter_that_is_switched_off_is_tried_on_the_largest_case_where_most_can_show():
    def shifted(rewards, gamma, extra=0.0):
        return gamma * rewards.cumsum(0) + extra * (rewards.size == 16)

    assert check_function("summed", shifted).verdict == "inconclusive"


def test_a_function_that_never_runs_is_reported_with_the_flags_as_they_are(monkeypatch):
    def refusing(rewards, gamma):
        raise ValueError(np.asarray(rewards).dtype)

    monkeypatch.setitem(CHECKS, "toy", [toy(grids={"rewards": (True, False), "values": (1.0,)})])
    assert check_function("toy", refusing).findings[0].message.endswith("ValueError: bool")


def test_extreme_cases_are_checked_too(monkeypatch):
    formula = toy(extreme=lambda draw: [draw(2, 2) | {"rewards": np.full((2, 2), 1e3)}])
    monkeypatch.setitem(CHECKS, "toy", [formula])
    assert not check_function("toy", lambda rewards, gamma: gamma * rewards.clip(-100, 100)).ok


def on_one_case(monkeypatch, **changes):
    """The toy, with one random case of two rows and three columns."""
    monkeypatch.setattr("refppo.oracle.cases.SHAPES", [(2, 3)])
    monkeypatch.setattr("refppo.oracle.cases.DRAWS_PER_SHAPE", 1)
    monkeypatch.setitem(CHECKS, "toy", [formula := toy(**changes)])
    return formula


def product(rewards, gamma):
    return gamma * rewards


def test_a_function_must_follow_the_expected_conventions(monkeypatch):
    on_one_case(monkeypatch, known_as=("plain",))
    assert check_function("toy", product, expect=["plain"]).verdict == "conforms"
    assert names(check_function("toy", product, expect=["shifted"])) == ["not-as-expected"]
    assert check_function("toy", lambda rewards, gamma: gamma * rewards + 10, expect=["shifted"]).ok


def test_a_convention_of_another_check_cannot_be_expected(monkeypatch):
    on_one_case(monkeypatch, name="renamed")
    with refuses("cannot expect 'grpo': choose from definition, precision-lost, shifted"):
        check_function("toy", product, expect=["grpo"])


@pytest.mark.parametrize("dtype", ["bfloat16", torch.bfloat16])
def test_half_precision_is_checked_on_request_and_its_finding_can_be_expected(monkeypatch, dtype):
    on_one_case(monkeypatch, grids={"rewards": (1.0,), "values": (0.0,)}, scalars={"gamma": (1 / 3,)})
    report = check_function("toy", product, dtype=dtype, expect=["precision-lost"])
    assert (report.verdict, report.checked) == ("convention", ["toy", "bfloat16"])
    assert report.findings[0].counterexample.inputs == {"rewards": [1], "gamma": 1 / 3}
    assert check_function("toy", product, dtype="float32").checked == ["toy"]


def test_half_precision_is_checked_on_the_cases_of_the_seed(monkeypatch):
    [case], seen = make_cases(on_one_case(monkeypatch), 3), []

    def noting(rewards, gamma):
        seen.append(rewards)
        return gamma * rewards

    check_function("toy", noting, dtype="float16", seed=3)
    assert [each.tolist() for each in seen if each.dtype == torch.float16] == [case["rewards"].tolist()]


def test_a_function_for_one_response_is_given_one(monkeypatch):
    on_one_case(monkeypatch, axes=("response", "token"))
    report = check_function("toy", lambda rewards, gamma: gamma * rewards.reshape(len(rewards)))
    gap = "Several responses at once: the function was given one at a time."
    assert (report.verdict, report.not_checked) == ("conforms", [gap])


def test_a_function_that_fails_on_every_table_of_groups_has_crashed():
    report = check_function("group_advantages", lambda grouped_rewards: 1 // 0, framework="numpy")
    assert (names(report), report.not_checked) == (["crashed"], [])


def test_a_function_of_samples_is_not_given_one_at_a_time(monkeypatch):
    on_one_case(monkeypatch, axes=("sample",))
    report = check_function("toy", lambda rewards, gamma: None)
    assert (report.verdict, report.not_checked) == ("crashed", [])


@pytest.fixture
def hazards(monkeypatch):
    """Two hard cases, in which the last step's rewards are masked, and hold 77 and then 99."""

    def hard(draw):
        for junk in (77, 99):
            yield draw(2, 3) | {"stage": 1, "is_hazard": True, "padding": {"rewards": junk}}

    steps = {"mask": lambda rewards: np.indices(rewards.shape)[0] < len(rewards) - 1}
    return on_one_case(monkeypatch, hard=hard, steps=toy().steps | steps)


def refusing_junk(rewards, gamma):
    if rewards.max() > 9:
        raise ValueError(f"{rewards.max():g} is junk")
    return gamma * rewards


@pytest.mark.usefixtures("hazards")
def test_a_function_that_refuses_a_hazard_passes_and_the_first_refusal_is_quoted():
    report = check_function("toy", lambda rewards, gamma: refusing_junk(rewards, gamma) + 10)
    gap = "Extreme numbers at masked positions, or an empty response: it raises ValueError: 77 is junk"
    assert (names(report), report.not_checked) == (["shifted"], [gap])


@pytest.mark.usefixtures("hazards")
def test_a_function_that_always_crashes_is_not_said_to_refuse_hazards():
    report = check_function("toy", lambda rewards, gamma: None)
    assert (report.findings[0].message[:26], report.not_checked) == ("No answer in 1 of 3 cases.", [])


@pytest.mark.usefixtures("hazards")
def test_a_counterexample_shows_the_junk_that_the_function_was_given():
    report = check_function("toy", product)
    assert report.findings[0].counterexample.inputs == {"rewards": [77], "gamma": 1}
    assert report.not_checked == []


def test_hazards_do_not_stop_a_layout_from_being_pointed_out(hazards):
    hazards.steps["scaled"] = lambda rewards, gamma: gamma * rewards.cumsum(axis=0)
    report = check_function("toy", lambda rewards, gamma: refusing_junk(rewards, gamma).cumsum(1))
    assert report.notes == ['It conforms with layout="batch-major". If that is its layout, say so.']


def test_a_crash_on_a_disputed_case_is_not_taken_for_the_refusal_of_a_hazard():
    trials = [failed_trial(toy(), {"disputed": True, "stage": 1}, ValueError())]
    assert "Junk" not in str(judge(trials, [], None))


@pytest.mark.parametrize(("answer", "is_finite"), [(7, True), (np.nan, False)])
def test_a_wrong_number_is_shown_before_a_smaller_case_with_a_nan(answer, is_finite):
    def run(case):
        rewards = case["rewards"]
        return make_trial(toy(), case, {"total": rewards + (answer if rewards.size > 1 else np.nan)})

    trials = [
        run({"rewards": np.ones((size, 1)), "values": np.zeros((size, 1)), "gamma": 1}) for size in (1, 3)
    ]
    example = refutation(["rewards"], run, trials, [()])
    assert np.isfinite(example.difference.yours) == is_finite
    assert example.inputs == {"rewards": [0, 0] if is_finite else [0]}


@pytest.fixture
def following(monkeypatch):
    """A toy whose `values` are offered for each step, and as one row that stands for all."""
    formula = toy(extras=("next_values", "last_value"), neutral={})
    formula.steps.update(next_values=lambda values: values, last_value=lambda values: values[-1])
    formula.steps["total"] = lambda scaled, last_value: scaled + last_value
    monkeypatch.setitem(CHECKS, "toy", [formula])


@pytest.mark.usefixtures("following")
@pytest.mark.parametrize(
    ("function", "findings", "notes"),
    [
        (lambda r, gamma, v_next: gamma * r + v_next[-1:], [], []),
        (lambda r, gamma, v_next: gamma * r + v_next, [], [READ]),
        (lambda r, gamma, v_next: -gamma * r + v_next, ["rewards-negated"], [READ]),
        (lambda r, gamma, v_next: 3 * r + v_next, ["unexplained"], []),
        (lambda r, gamma, v_next: 3 * r + v_next.reshape(r.shape[1]), ["unexplained"], [READ]),
        (lambda r, gamma, v_next: 3 * r if v_next.ndim == 1 else None, ["unexplained"], [READ]),
    ],
)
def test_an_ambiguous_name_is_read_as_the_table_explains_or_else_as_the_function_runs(
    function, findings, notes
):
    report = check_function("toy", function, layout="time-major")
    assert (names(report), report.notes) == (findings, notes)


@pytest.mark.usefixtures("following")
def test_of_two_readings_that_are_as_wrong_the_one_that_passes_the_simpler_cases_is_reported(monkeypatch):
    def simpler(draw):
        yield draw(2, 3) | {"stage": -1, "rewards": np.zeros((2, 3)), "values": np.arange(6.0).reshape(2, 3)}

    on_one_case(
        monkeypatch,
        extras=("next_values", "last_value"),
        steps=CHECKS["toy"][0].steps,
        neutral={},
        hard=simpler,
    )
    report = check_function("toy", lambda r, gamma, v_next: 3 * r + v_next, layout="time-major")
    assert report.notes == ["On simpler cases the numbers are those of the definition.", READ]


@pytest.fixture
def searches(monkeypatch):
    """A search on a clock that each reading moves on by 10 ms, with no audit hook left behind."""
    ticks = count()
    for module in ("functions", "search"):
        monkeypatch.setattr(f"refppo.oracle.patches.{module}.monotonic", lambda: next(ticks) / 100)
    monkeypatch.setattr("refppo.oracle.patches.guard.addaudithook", lambda hook: None)
    monkeypatch.setattr("refppo.oracle.patches.bench.GUARD", Guard())


def mended(function, check="toy", **options):
    """The line that the patch puts in, if there is one."""
    patch = check_function(check, function, **options).patch
    return patch and patch.split("\n+ ")[1].split("\n")[0].strip()


@pytest.fixture
def subtracting():
    def subtracting(rewards, gamma, values):
        return values - gamma * rewards

    return subtracting


@pytest.mark.patches
@pytest.mark.usefixtures("searches")
class TestPatches:
    def test_a_wrong_function_gets_a_patch_unless_that_is_turned_off_or_there_is_no_time(self, subtracting):
        assert mended(subtracting) == "return values + gamma * rewards"
        assert mended(subtracting, patch=False) is mended(subtracting, patch_timeout=0.001) is None

    def test_an_accepted_fault_is_not_patched_and_does_not_stand_in_the_way_of_a_patch(self, subtracting):
        def twice_wrong(rewards, gamma, values):
            return values - gamma * rewards.clip(-1, 1)

        assert check_function("toy", subtracting, accept=["rewards-negated"]).notes == []
        assert mended(twice_wrong, accept=["rewards-negated"]) == "return values - gamma * rewards"

    def test_a_function_that_is_right_in_another_layout_is_patched_only_for_a_layout_that_was_given(self):
        def across(rewards, gamma):
            return gamma * rewards.cumsum(1)

        def as_rows(rewards, gamma):
            return gamma * rewards.cumsum(0)

        assert mended(across, "summed") is None
        assert mended(as_rows, "summed", layout="batch-major") == "return gamma * rewards.cumsum(1)"

    def test_a_patch_is_confirmed_on_the_cases_of_the_next_seed_in_the_same_framework(self):
        seen = SimpleQueue()  # which the search does not restore

        def noting(rewards, gamma, values):
            _ = seen.put((type(rewards), rewards.tolist()))
            return values - gamma * rewards

        assert mended(noting, seed=3, framework="torch") == "return values + gamma * rewards"
        cases = make_cases(CHECKS["toy"][0], 4)
        assert [seen.get() for _ in range(seen.qsize())][-len(cases) :] == [
            (torch.Tensor, case["rewards"].tolist()) for case in cases
        ]

    def test_the_search_begins_on_the_cases_that_the_function_failed(self):
        [*_, unlucky] = (case["rewards"].tolist() for case in make_cases(CHECKS["toy"][0], 3))

        def rarely_wrong(rewards, gamma):
            return gamma * rewards + (rewards.tolist() == unlucky)

        assert mended(rarely_wrong, seed=3, layout="time-major", patch_timeout=40)

    def test_a_patch_that_fails_its_second_check_is_not_offered(self):
        [*_, unlucky] = (case["rewards"].tolist() for case in make_cases(CHECKS["toy"][0], 1))

        def doomed(rewards, gamma):
            assert rewards.tolist() != unlucky
            return -gamma * rewards

        report = check_function("toy", doomed, patch_timeout=0.2)
        assert (report.patch, report.notes) == (
            None,
            ["No patch was found, in a search of at most 0.2 seconds."],
        )

    @pytest.mark.usefixtures("following")
    def test_each_reading_that_explains_as_much_is_searched_and_no_other(self):
        def for_the_last_step(r, gamma, v_next):
            return gamma + r + v_next

        def named_for_the_last_step(r, gamma, v_next):
            return v_next - gamma * r

        assert mended(for_the_last_step, layout="time-major") == "return gamma * r + v_next"
        assert mended(named_for_the_last_step, layout="time-major") == "return v_next + gamma * r"

    @pytest.mark.usefixtures("following")
    def test_a_reading_that_explains_less_is_not_searched(self):
        axes = SimpleQueue()

        def for_the_last_step(r, gamma, v_next):
            _ = axes.put(v_next.ndim)
            return v_next - gamma * r

        def calls_with_a_table(**options):
            check_function("toy", for_the_last_step, layout="time-major", **options)
            return [axes.get() for _ in range(axes.qsize())].count(2)

        assert calls_with_a_table(patch_timeout=0.001) == calls_with_a_table(patch=False)


def test_jax_code_that_also_takes_numpy_arrays_is_compiled_unless_that_changes_its_answer(monkeypatch):
    monkeypatch.setattr("refppo.oracle.cases.SHAPES", [(2, 2)])
    kinds = []

    def on_any(rewards, gamma):
        kinds.append(type(rewards))
        return jnp.multiply(gamma, rewards)

    def aliasing(rewards, gamma):
        total = rewards
        total *= 0  # which spoils the rewards only in NumPy
        return jnp.add(total, gamma * rewards)

    assert check_function("toy", on_any).ok
    assert kinds[-1] is not np.ndarray
    assert check_function("toy", aliasing).verdict == "unexplained"


def test_bad_options_are_refused():
    with refuses("the patch timeout is 0: it must be a positive number of seconds"):
        check_function("toy", along(0), patch_timeout=0)
    with refuses("unknown dtype 'int8': choose from float32, bfloat16, float16"):
        check_function("toy", along(0), dtype="int8")
    with refuses("unknown framework 'keras': choose from numpy, torch, jax"):
        check_function("toy", along(0), framework="keras")
    with refuses(f"unknown check 'gay': choose from {', '.join(CHECKS)}"):
        check_function("gay", along(0))
    with refuses("toy has no layout 'flat': choose from time-major, batch-major, single"):
        check_function("toy", along(0), layout="flat")
    with refuses("sloped has no layout 'single': choose from time-major"):
        check_function("sloped", along(0), layout="single")


def test_a_function_is_loaded_from_a_file_whose_neighbours_come_before_other_modules(tmp_path):
    folder = tmp_path / "a:b"
    folder.mkdir()
    (folder / "mine.py").write_text("import sys\nfirst = sys.path[0]")
    assert load_function(f"{folder}/mine.py:first") == str(folder)


def test_a_function_is_loaded_from_a_module_with_the_current_folder_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_function("sys:path")[0] == str(tmp_path)


def test_what_cannot_be_loaded_is_refused(tmp_path):
    with refuses("'mine' is not of the form MODULE:FUNCTION"):
        load_function("mine")
    with refuses("cannot load math:gae: AttributeError: module 'math' has no attribute 'gae'"):
        load_function("math:gae")
    (tmp_path / "script.py").write_text("raise SystemExit(2)")
    with refuses(f"cannot load {tmp_path}/script.py:gae: SystemExit: 2"):
        load_function(f"{tmp_path}/script.py:gae")


def test_a_softmax_that_subtracts_nothing_is_right_in_float64_and_overflows_in_float32():
    def log_prob(logits, actions, dtype):
        exponentials = np.exp(logits.astype(dtype))
        return np.log(exponentials[range(len(actions)), actions]) - np.log(exponentials.sum(axis=1))

    assert check_function("log_prob", lambda logits, actions: log_prob(logits, actions, np.float64)).ok
    assert not check_function("log_prob", lambda logits, actions: log_prob(logits, actions, np.float32)).ok
