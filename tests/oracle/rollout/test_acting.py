import numpy as np
import pytest

from refppo import oracle
from tests.oracle.rollout.collector import check, collect, critic, gaps, mostly, names, refusal, some

LOW, HIGH = np.array([[-2, -0.5], [2, 3]])
RATIO = "old_log_probs log_probs"
FLAT = (
    "first_ratio: the policy is too near uniform or too near certain to show dropout, a temperature or a "
    "lost hidden state, so give its logits a size of about 1."
)
SAMPLES = np.random.default_rng(0).normal(size=(12, 2))


def send(sent, kind="continuous", **stored):
    """The report on one environment that was sent these actions."""
    script, observations = oracle.Script(kind), []
    environment = script.make()
    for action in sent:
        if not observations or not environment.steps_left:
            environment.reset()
        observations.append(environment.now.observation)
        environment.step(action)
    return oracle.check_rollout(script, observations=observations, **stored)


def stretched(actions):
    return LOW + (actions + 1) / 2 * (HIGH - LOW)


def test_one_seed_in_every_environment_is_named():
    report = check("same-seed-everywhere", "", steps=2, seed=5)
    assert (names(report), report.verdict) == ("same-seed-everywhere", "fault")
    assert "Fix: give each environment a seed of its own" in report.findings[0].message
    assert (
        report.findings[0].counterexample.inputs["first_random_number"] == np.random.default_rng(5).random()
    )


def test_one_seed_at_every_reset_is_named_too():
    script = oracle.Script()
    environment, observations = script.make(), []
    for _ in range(2):
        observations.append(environment.reset(seed=3)[0])
        environment.step(0)
    assert names(oracle.check_rollout(script, observations=observations)) == "same-seed-everywhere"


def test_one_environment_cannot_show_a_shared_seed():
    report = check(only="", environments=1, steps=5)
    assert (gaps(report), report.checked) == (["seeds: the rows are from one environment."], ["fillers"])


@pytest.mark.parametrize(
    ("switches", "kind", "only"),
    [
        ("mask-ignored-when-acting", "masked", "actions"),
        ("clipped-action-stored", "continuous", "actions"),
        ("squashed-not-rescaled tanh", "continuous", "actions"),
        ("mask-missing-in-update", "masked", RATIO),
        ("sampler-scorer-mismatch", "masked", f"{RATIO} actions"),
        ("replay-resets-early", "discrete", RATIO),
        ("replay-resets-early", "continuous", f"{RATIO} actions"),
        ("tanh-term-one-side tanh", "continuous", f"{RATIO} actions"),
        ("memory-outlives-episode memory", "discrete", "values"),
    ],
)
@pytest.mark.parametrize("mode", ["", "next-step"])
def test_each_fault_of_acting_is_named_and_its_absence_passes(switches, kind, only, mode):
    fault, *rest = switches.split()
    assert names(check(f"{switches} {mode}", only, kind=kind, steps=9)) == fault
    assert names(check(" ".join([*rest, mode]), only, kind=kind, steps=9)) == ""


@pytest.mark.parametrize(
    ("stored", "sent"),
    [
        (3 * SAMPLES, 3 * SAMPLES),
        (SAMPLES, SAMPLES.clip(LOW, HIGH)),
        (2 * SAMPLES, stretched((2 * SAMPLES).clip(-1, 1))),
        (SAMPLES, stretched(np.tanh(SAMPLES))),
        (np.tanh(SAMPLES) / 2 + 0.5, stretched(np.tanh(SAMPLES))),
    ],
)
def test_an_action_may_be_stored_at_any_stage_before_clipping(stored, sent):
    assert names(send(sent, actions=stored)) == ""


@pytest.mark.parametrize("side", [1, -1])
def test_actions_that_are_clipped_to_1_and_not_rescaled_are_named(side):
    [finding] = send([[0.1, 0.2], [side, 0.3]], actions=[[0.1, 0.2], [1.5 * side, 0.3]]).findings
    assert (finding.name, finding.counterexample.inputs["stored"]) == ("squashed-not-rescaled", [0.1, 0.2])


@pytest.mark.parametrize(
    ("steps", "crowding", "size", "name"),
    [
        (9, 11, 0.76, "squashed-not-rescaled"),
        (9, 11, -0.99, "squashed-not-rescaled"),
        (9, 10, 0.76, ""),
        (9, 11, 0.75, ""),
        (9, 11, -1.01, ""),
        (36, 12, 0.76, ""),
        (36, 13, 0.76, "squashed-not-rescaled"),
    ],
)
def test_a_squashed_action_shows_as_more_than_ten_and_a_sixth_near_1_and_none_beyond(
    steps, crowding, size, name
):
    actions = np.where(np.arange(2 * steps) < crowding, size, 0.1).reshape(steps, 2)
    assert names(send(actions, actions=actions)) == name


def test_a_tanh_that_rounds_to_1_is_still_squashed():
    actions = np.full((6, 2), 0.9)
    actions[0, 0] = 1
    assert names(send(actions, actions=actions)) == "squashed-not-rescaled"


@pytest.mark.parametrize("bound", [-2, 2, -1, 1])
def test_one_action_on_a_bound_may_be_chance_and_two_are_clipped(bound):
    actions = SAMPLES.copy()
    actions[3, 0] = bound
    assert names(send(actions, actions=actions)) == ""
    actions[5, 0] = bound
    assert names(send(actions, actions=actions)) == "clipped-action-stored"


def test_a_stored_action_that_was_not_sent_is_shown():
    [finding] = send([0, 1, 2], "discrete", actions=[0, 2, 2]).findings
    assert (finding.name, str(finding.counterexample)) == (
        "unexplained",
        "What happened: environment 0, episode 0, step 1, terminated 0, truncated 0, stored 2, sent 1",
    )
    stored = SAMPLES.copy()
    stored[0, 0] -= 0.01
    assert names(send(SAMPLES, actions=stored)) == "unexplained"


def test_actions_in_another_order_are_blamed_on_the_adapter():
    script, stored = collect(kind="continuous", steps=4)
    assert refusal(script, **some(stored, ""), actions=stored["actions"][::-1]) == mostly("actions")


def test_a_ratio_is_shown_against_1():
    report = send([0, 0], "discrete", old_log_probs=[-1, -2], log_probs=[-1, -2 + np.log(3)])
    assert str(report.findings[0].counterexample.difference) == "ratio: yours 3, expected 1"


def test_a_ratio_that_is_off_only_on_the_bounds_is_due_to_clipping():
    actions, old = SAMPLES[:3].copy(), np.array([-1, -2, -3])
    actions[1, 1] = 3
    stored = {"actions": actions, "old_log_probs": old}
    assert names(send(actions, **stored, log_probs=[-1, 0, -3])) == "clipped-action-stored"
    assert names(send(actions, **stored, log_probs=[-1, 0, 0])) == "sampler-scorer-mismatch"
    assert names(send(actions, old_log_probs=old, log_probs=[-1, 0, -3])) == "sampler-scorer-mismatch"


@pytest.mark.parametrize("sign", [1, -1])
def test_the_tanh_term_is_named_on_either_side_with_the_squashed_action_stored(sign):
    squashed = np.tanh(SAMPLES)
    term = np.log(1 - squashed**2).sum(axis=1)
    report = send(stretched(squashed), actions=squashed, old_log_probs=0 * term, log_probs=sign * term)
    assert names(report) == "tanh-term-one-side"


@pytest.mark.filterwarnings("error")
def test_errors_that_only_average_to_the_tanh_term_are_not_due_to_it():
    actions = np.full((3, 2), 1.5)
    log_probs = 2 * np.log(1 - np.tanh(1.5) ** 2) + np.arange(-1, 2)
    report = send(actions, actions=actions, old_log_probs=[0, 0, 0], log_probs=log_probs)
    assert names(report) == "sampler-scorer-mismatch"


def test_a_ratio_below_1_where_all_actions_are_legal_is_not_blamed_on_a_missing_mask():
    script, stored = collect(kind="masked", steps=5)
    stored["log_probs"] -= 0.1
    assert names(oracle.check_rollout(script, **some(stored, RATIO))) == "sampler-scorer-mismatch"


def test_a_ratio_above_1_is_not_blamed_on_a_missing_mask():
    script, stored = collect("mask-missing-in-update", "masked", steps=5)
    swapped = {"log_probs": stored["old_log_probs"], "old_log_probs": stored["log_probs"]}
    assert names(oracle.check_rollout(script, **some(stored, ""), **swapped)) == "sampler-scorer-mismatch"


@pytest.mark.parametrize(
    ("cells", "name"),
    [
        ([(2, 0), (1, 1)], "replay-resets-early"),
        ([(3, 0), (2, 1), (3, 1), (0, 2)], "memory-outlives-episode"),
        ([(2, 0), (2, 1)], "unexplained"),
        ([(2, 0)], "unexplained"),
    ],
)
def test_memory_is_blamed_if_two_environments_or_more_all_go_wrong_at_one_edge_of_an_episode(cells, name):
    script, stored = collect(steps=5)
    for cell in cells:
        stored["values"][cell] += 1
    assert names(oracle.check_rollout(script, critic, **some(stored, "values"))) == name


def test_a_policy_that_is_uniform_over_the_legal_actions_cannot_show_every_mismatch():
    script, stored = collect(kind="masked", steps=3)
    legal = {entry.observation: entry.legal.sum() for entry in script.log}
    uniform = -np.log([[legal[tuple(each)] for each in line] for line in stored["observations"].tolist()])
    acting = uniform + 0.00097
    report = oracle.check_rollout(script, **some(stored, ""), old_log_probs=acting, log_probs=acting + 5e-5)
    assert (report.inconclusive, "first_ratio" in report.checked) == ([FLAT], False)
    acting[0, 0] -= 0.01
    assert oracle.check_rollout(script, **some(stored, ""), old_log_probs=acting, log_probs=acting).ok


def test_log_probabilities_that_are_mostly_nan_are_blamed_on_the_adapter():
    script, stored = collect(steps=2)
    message = refusal(script, **some(stored, "old_log_probs"), log_probs=np.full((2, 3), np.nan))
    assert message == mostly("log-probabilities")


@pytest.mark.parametrize(("heeded", "step", "terminated"), [(2, 2, 0), (3, 1, 1)])
def test_stepping_on_past_an_end_is_named_unless_those_rows_are_masked(heeded, step, terminated):
    script, rows = oracle.Script(), []
    environments = [script.make(), script.make()]
    now, over = (
        [environment.reset(seed=seed)[0] for seed, environment in enumerate(environments)],
        [False] * 2,
    )
    for _ in range(4):
        for number, environment in enumerate(environments):
            outcome = environment.step(0)
            rows.append((now[number], not over[number]))
            now[number], over[number] = outcome[0], any(outcome[2:4])
            if outcome[heeded]:
                now[number], over[number] = environment.reset()[0], False
    observations, mask = zip(*rows, strict=True)
    report = oracle.check_rollout(script, observations=observations, accept="stepped-past-episode-end")
    assert (names(report), report.verdict) == ("stepped-past-episode-end", "inconclusive")
    assert str(report.findings[0].counterexample) == (
        f"What happened: environment {terminated}, episode 0, step {step}, "
        f"terminated {terminated}, truncated {1 - terminated}"
    )
    assert oracle.check_rollout(script, observations=observations, mask=mask).ok


@pytest.mark.parametrize(
    ("stored", "sent", "is_narrow"),
    [
        ([[0.1, -0.995]], [[0.1, -0.995]], True),
        ([[0.1, 1.005]], [[0.1, 1.005]], False),
        ([[0.1, -0.4]], stretched(np.array([[0.1, -0.4]])), False),
    ],
)
def test_actions_that_are_stored_as_sent_must_leave_the_range_of_a_tanh(stored, sent, is_narrow):
    doubt = (
        "actions: none left [-1, 1], where a missing rescale looks like a narrow policy, so give the policy "
        "a standard deviation of 1 or more."
    )
    report = send(sent, actions=stored)
    assert (names(report), report.inconclusive) == ("", [doubt] * is_narrow)


def test_one_action_on_a_bound_is_inconclusive():
    doubt = "actions: one lies exactly on a bound, by chance or by clipping, so pass a longer rollout."
    assert send([[2, 0]], actions=[[2, 0]]).inconclusive == [doubt]
    assert send([[2, 0], [2, 0]], actions=[[2, 0], [2, 0]]).inconclusive == []


def test_a_policy_that_is_certain_cannot_show_every_mismatch():
    certain = [1e-4, -0.00099]
    report = send([0, 1], "discrete", old_log_probs=certain, log_probs=certain)
    assert (names(report), report.inconclusive) == ("", [FLAT])


def test_probabilities_are_no_log_probabilities_but_a_density_may_pass_1():
    given = {"old_log_probs": [-1, 0.5], "log_probs": [-1, 0.5]}
    [finding] = send([0, 1], "discrete", **given).findings
    message = "A discrete action has a log-probability above 0, so these may be probabilities or logits."
    assert (finding.message, finding.counterexample.inputs["old_log_probs"]) == (message, 0.5)
    assert send(SAMPLES[:2], **given).ok


@pytest.mark.parametrize(
    ("before", "steps", "wrong", "name"),
    [
        (17, 6, [0, 1, 2], "memory-lost-at-cut"),  # the steps are 7, 8, 9, 0, 0, 1
        (17, 6, [0, 1], "memory-lost-at-cut"),
        (17, 6, [0, 1, 5], "memory-reset-each-step"),
        (17, 6, [0, 5], "sampler-scorer-mismatch"),
        (17, 6, [0, 1, 2, 3], "sampler-scorer-mismatch"),
        (17, 4, [0, 1, 2], "sampler-scorer-mismatch"),
        (19, 3, [0], "sampler-scorer-mismatch"),
        (0, 5, [1, 2], "memory-reset-each-step"),
    ],
)
def test_a_ratio_that_is_off_only_where_there_is_a_past_to_forget_is_due_to_that(before, steps, wrong, name):
    script, stored = collect(before=before, steps=steps, environments=1)
    stored["log_probs"][wrong] -= 0.1
    assert names(oracle.check_rollout(script, **some(stored, RATIO))) == name


def test_rescaled_actions_are_not_taken_for_a_narrow_policy_where_one_is_clipped_to_the_same():
    stored = np.array([[0, -1.5], [0.1, -0.4]])  # the first is sent as [0, -0.5], rescaled or not
    report = send(stretched(stored.clip(-1, 1)), actions=stored)
    assert (names(report), report.inconclusive) == ("", [])


def test_probabilities_that_only_the_rollout_stores_are_shown_as_they_were_stored():
    [finding] = send([0, 1], "discrete", old_log_probs=[-1, 0.5], log_probs=[-1, np.log(0.5)]).findings
    assert (finding.name, finding.counterexample.inputs.get("old_log_probs")) == ("unexplained", 0.5)


def test_it_is_the_acting_policy_that_may_be_too_certain():
    report = send([0], "discrete", old_log_probs=[-0.00098], log_probs=[-0.00102])
    assert (names(report), report.inconclusive) == ("", [FLAT])
