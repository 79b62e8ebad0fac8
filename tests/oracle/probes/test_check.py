import sys
from itertools import cycle

import numpy as np
import pytest

from refppo import oracle
from refppo.oracle.report import Counterexample, Difference, Finding
from tests.helpers import refuses
from tests.oracle.probes.helpers import but, trainer

OPTIONAL = ["credit", "discount", "time-limit", "continuous", "masks", "memory"]
REWARD_ID = "refppo.oracle.probes:ProbeReward-v0"


def check(probe, train, **options):
    """One probe, beside the reward probe that always runs."""
    return oracle.check_trainer(train, skip=[name for name in OPTIONAL if name != probe], **options)


def names(report):
    return [finding.name for finding in report.findings]


def always(action):
    return lambda observation, info: action


def by_observation(*actions):
    return lambda observation, info: actions[observation.argmax()]


def test_an_exact_trainer_conforms_on_every_probe():
    values = ["discount", "discount values", "time-limit", "time-limit values"]
    checked = ["reward", "credit", *values, "continuous", "masks", "memory"]
    assert oracle.check_trainer(trainer()) == oracle.Report(checked=checked)


def test_a_trainer_with_only_box_actions_and_no_critic_is_told_what_went_unchecked():
    def train(env_id, gamma, seed):
        assert env_id.endswith(("Box-v0", "Continuous-v0"))
        return trainer(critic=None)(env_id, gamma, seed)

    assert oracle.check_trainer(train, discrete=False, skip="memory") == oracle.Report(
        checked=["reward", "credit", "discount", "time-limit", "continuous"],
        not_checked=[
            "Values on the discount probe: to check them too, return (act, value).",
            "Values on the time-limit probe: to check them too, return (act, value).",
            "The masks probe: it was left out.",
            "The memory probe: it was left out.",
        ],
    )


def test_a_trainer_that_learns_nothing_gets_one_finding():
    report = oracle.check_trainer(lambda env_id, gamma, seed: always(0))
    assert str(report).splitlines() == [
        "unexplained: unexplained",
        "The agent did not learn to take the action that is rewarded at once.",
        f'{REWARD_ID}, from "cue 1": gamma 0.5, seed 0',
        "  mean action: yours 0, expected 1",
        "",
        "Verdict: unexplained. Checked: reward.",
        "Note: Too little training can look like a fault. A real one stays with more updates.",
        *(f"Not checked: The {name} probe: it depends on the reward probe." for name in OPTIONAL),
    ]


def test_the_seed_reaches_the_trainer_and_the_finding():
    [finding] = oracle.check_trainer(lambda env_id, gamma, seed: always(seed % 2), seed=1).findings
    assert finding.counterexample == Counterexample(
        f'{REWARD_ID}, from "cue 0"', {"gamma": 0.5, "seed": 1}, Difference("mean action", {}, 1, 0)
    )


@pytest.mark.parametrize(("unlucky", "notes"), [([5], 1), ([6], 0), ([4, 5, 7], 1)])
def test_a_probe_that_passes_with_the_next_seed_gets_a_note_and_no_finding(unlucky, notes):
    def train(env_id, gamma, seed):
        return always(0) if seed in unlucky and "Reward" in env_id else trainer()(env_id, gamma, seed)

    report = check("credit", train, seed=5)
    assert (report.findings, report.checked) == ([], ["reward", "credit"])
    assert report.notes == notes * ["The reward probe failed with seed 5 but passed with 6: train longer."]


@pytest.mark.parametrize(
    ("discount", "cause", "spared"),
    [(0.1, "credit", ["discount", "time-limit"]), (0.9, "discount", ["time-limit"])],
)
def test_a_wrong_discount_is_not_found_again_by_the_probes_that_rest_on_it(discount, cause, spared):
    report = oracle.check_trainer(trainer(discount=discount))
    assert len(report.findings) == 1
    assert report.not_checked == [f"The {name} probe: it depends on the {cause} probe." for name in spared]


@pytest.mark.parametrize(
    "fault",
    [
        "truncation-as-termination",
        "bootstrap-from-reset-obs",
        "bootstrap-from-current-obs",
        "terminal-bootstrapped",
    ],
)
def test_each_time_limit_fault_is_named_from_actions_alone(fault):
    [finding] = check("time-limit", trainer(fault, critic=None)).findings
    assert (finding.kind, finding.name) == ("fault", fault)
    assert finding.message in oracle.explain(fault)


@pytest.mark.parametrize(
    ("discount", "by_actions", "by_values"),
    [
        (0.29, ["unexplained"], ["unexplained"]),
        (0.31, [], ["unexplained"]),
        (0.41, [], []),
        (0.59, [], []),
        (0.69, [], ["unexplained"]),
        (0.71, ["discount-ignored"], ["discount-ignored"]),
    ],
)
def test_actions_bound_the_discount_and_values_bound_it_more_tightly(discount, by_actions, by_values):
    assert names(check("discount", trainer(discount=discount, critic=None))) == by_actions
    assert names(check("discount", trainer(discount=discount))) == by_values


def test_values_show_a_bootstrap_that_is_not_discounted_in_any_unit():
    report = check("time-limit", trainer("bootstrap-undiscounted", critic=lambda value: 8 * value - 3))
    assert report.findings == [
        Finding(
            "unexplained",
            "unexplained",
            "The agent acts well, but its critic is wrong, in units where rich is 1 and poor is 0.",
            Counterexample(
                'refppo.oracle.probes:ProbeTimeLimit-v0, from "always cut"',
                {"gamma": 0.5, "seed": 0},
                Difference("value", {}, 2, 1.5),
            ),
        )
    ]
    assert report.checked == ["reward", "time-limit", "time-limit values"]


@pytest.mark.parametrize(("critic", "rich"), [(lambda value: 3, 0), (lambda value: -2 * value, -1)])
def test_a_critic_that_is_flat_or_upside_down_fails(critic, rich):
    [finding] = check("discount", trainer(critic=critic)).findings
    assert finding.counterexample.difference == Difference("value", {}, rich, 1)


@pytest.mark.parametrize(("error", "ok"), [(0.0999, True), (-0.0999, True), (0.1001, False)])
@pytest.mark.parametrize(("probe", "value"), [("discount", 0.5), ("discount", 0.25), ("time-limit", 1.5)])
def test_a_value_may_be_off_by_a_tenth(probe, value, error, ok):
    assert check(probe, trainer(critic=lambda each: each + error * (each == value))).ok == ok


@pytest.mark.parametrize(("low", "high", "ok"), [(-2.75, 1.25, True), (-2, 2.76, False), (-1, 1, False)])
def test_a_continuous_action_may_be_off_by_three_quarters(low, high, ok):
    assert check("continuous", but("Continuous", by_observation([low], [high]))).ok == ok


@pytest.mark.parametrize(("slips", "ok"), [(35, True), (36, False)])
def test_an_agent_that_samples_may_slip_35_times_in_100(slips, ok):
    answers = cycle([1] * 19 + [0] * (100 - slips) + [1] * (slips - 19))

    def act(observation, info):
        return next(answers) if observation[0] else observation.argmax() % 2

    assert check("reward", but("Reward", act)).ok == ok


@pytest.mark.parametrize(("steady", "ok"), [(20, True), (19, False)])
def test_twenty_equal_answers_settle_a_question(steady, ok):
    answers = iter([0] * steady + [1] * 120)

    def act(observation, info):
        return next(answers) if observation[0] else observation.argmax() % 2

    assert check("reward", but("Reward", act)).ok == ok


@pytest.mark.parametrize(
    "act",
    [always(0), lambda observation, info: info["action_mask"].argmax(), always(2)],
    ids=["never masked", "masked only in acting", "masked only in training"],
)
def test_a_mask_that_is_ignored_in_training_or_in_acting_is_named(act):
    assert names(check("masks", but("Masks", act))) == ["mask-ignored"]


@pytest.mark.parametrize("action", [0, 1])
def test_an_agent_that_ignores_the_cue_is_named(action):
    assert names(check("memory", but("Memory", always(action)))) == ["memory-unused"]


def test_an_agent_that_tosses_a_coin_fails_and_gets_no_name():
    tosses = cycle([0, 1])
    [finding] = check("memory", but("Memory", lambda observation, info: next(tosses))).findings
    assert (finding.name, finding.counterexample.difference.yours) == ("unexplained", 0.5)
    assert finding.message == (
        'The agent did not learn to act on a cue from two steps before. With no memory, pass skip=["memory"].'
    )


@pytest.mark.parametrize(
    ("probe", "action", "message"),
    [
        (
            "credit",
            1,
            "The agent did not learn to take the actions that are rewarded one and two steps later.",
        ),
        ("discount", 0, "The agent does not weigh a later reward by gamma."),
        ("time-limit", 1, "The agent does not value the last observation before a time limit as it should."),
        ("continuous", 1, "The agent did not find the best actions in a range other than ±1."),
        ("masks", 1, "The agent did not learn to take the best action that the mask allows."),
    ],
)
def test_a_wrong_action_that_fits_no_fault_says_what_was_not_learnt(probe, action, message):
    [finding] = check(probe, but(probe.title().replace("-", ""), always(action))).findings
    assert (finding.kind, finding.message) == ("unexplained", message)


@pytest.mark.parametrize("accept", ["discount-ignored", ["truncation-as-termination", "discount-ignored"]])
def test_an_accepted_fault_is_a_convention(accept):
    report = check("discount", trainer(discount=1), accept=accept)
    assert (report.verdict, report.notes) == ("convention", [])


def test_a_trainer_must_do_just_what_is_expected():
    assert check("discount", trainer(discount=1), expect=["discount-ignored"]).verdict == "convention"
    [finding] = check("discount", trainer(), expect=["discount-ignored"]).findings
    assert finding.name == "not-as-expected"


def test_an_unknown_fault_is_refused_before_any_training():
    with refuses("no fault or convention is called 'typo': `refppo explain` lists them", oracle.InputError):
        oracle.check_trainer(None, accept=["typo"])


@pytest.mark.parametrize("name", ["reward", "mask"])
def test_the_reward_probe_or_an_unknown_one_cannot_be_skipped(name):
    with refuses(f"cannot skip '{name}': choose from {', '.join(OPTIONAL)}", oracle.InputError):
        oracle.check_trainer(None, skip=[name])


def train_fails(cause):
    return refuses(
        f"your train(env_id, gamma, seed) failed on {REWARD_ID} ({cause}); "
        "fix it, or leave the probe out with skip or discrete",
        oracle.InputError,
    )


def test_a_training_function_that_raises_or_exits_is_blamed_and_keeps_its_traceback():
    with train_fails("ZeroDivisionError: division by zero") as caught:
        oracle.check_trainer(lambda env_id, gamma, seed: 1 / seed)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with train_fails("SystemExit: 2"):
        oracle.check_trainer(lambda env_id, gamma, seed: sys.exit(2))


@pytest.mark.parametrize(
    ("result", "shown"),
    [(None, "None"), ((abs, 1), "(<built-in function abs>, 1)"), ((), "()"), ("ab", "'ab'")],
)
def test_a_training_function_that_returns_no_functions_is_blamed(result, shown):
    with train_fails(f"TypeError: it returned {shown}, not a function act or a pair (act, value)"):
        oracle.check_trainer(but("Reward", result))


@pytest.mark.parametrize("action", [None, (0, None), np.array([0.4, 0.6]), float("inf")])
def test_an_action_that_is_not_one_number_is_blamed_on_act(action):
    with refuses(
        f"your act(observation, info) failed on {REWARD_ID} (ValueError: it returned {action!r}, "
        "not one finite number); let it return one action for env.step",
        oracle.InputError,
    ):
        oracle.check_trainer(but("Reward", always(action)))


def test_a_value_that_is_not_a_number_is_blamed_on_value():
    with refuses(
        "your value(observation) failed on refppo.oracle.probes:ProbeDiscount-v0 "
        "(ValueError: it returned nan, not one finite number); "
        "let it return the critic's output, or return only act",
        oracle.InputError,
    ):
        check("discount", trainer(critic=lambda value: float("nan")))


def test_a_value_may_be_a_tensor_with_a_gradient():
    torch = pytest.importorskip("torch")
    check("discount", trainer(critic=lambda value: torch.tensor([[value]], requires_grad=True))).assert_ok()


def test_a_seed_that_is_none_is_refused_before_any_training():
    with pytest.raises(oracle.InputError, match="the seed is None"):
        oracle.check_trainer(None, seed=None)
