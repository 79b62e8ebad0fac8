import numpy as np
import pytest

from refppo import oracle
from refppo.oracle.rollout import shifts
from refppo.oracle.rollout.alignment import read_rows
from tests.oracle.rollout.collector import collect, critic, mostly, names, refusal, some

DIRECTIONS = [("late", 1), ("early", -1)]
NO_FURTHER = "nothing else can be compared until the rows are the steps that were taken."


def title(report):
    [finding] = [finding for finding in report.findings if finding.kind == "fault"]
    assert finding.name == "column-off-by-one"
    return finding.counterexample.title


@pytest.mark.parametrize(("direction", "rows"), DIRECTIONS)
@pytest.mark.parametrize(
    ("name", "others"),
    [
        ("rewards", ""),
        ("values", ""),
        ("actions", ""),
        ("next_observations", ""),
        ("old_log_probs", "log_probs"),
        ("terminated", "truncated"),
        ("truncated", "terminated"),
    ],
)
def test_a_column_that_is_a_step_early_or_late_is_named(name, others, direction, rows):
    script, stored = collect(steps=8)
    report = oracle.check_rollout(
        script, critic, **some(stored, others), **{name: np.roll(stored[name], rows, 0)}
    )
    assert str(report.findings[0].counterexample) == f"One step {direction} in {name}: rows 21"
    assert (names(report), len(report.checked), report.notes) == ("column-off-by-one", 3, [])


@pytest.mark.usefixtures("few_variants")
def test_advantages_and_returns_that_moved_together_are_named_through_their_conventions():
    script, stored = collect("standardized-advantages", steps=6, environments=1)
    stored["returns"] = stored["rewards"] + 0.9 * critic(stored["next_observations"]) * ~stored["terminated"]
    moved = {name: np.roll(stored[name], 1, 0) for name in ("advantages", "returns")}
    report = oracle.check_rollout(script, critic, **some(stored, "gamma gae_lambda"), **moved)
    assert title(report) == "One step late in advantages and returns"


@pytest.mark.parametrize(
    ("direction", "rows", "edge"), [("late", 1, "episode_starts"), ("early", -1, "dones")]
)
def test_scaled_rewards_that_moved_within_each_episode_are_named(direction, rows, edge):
    script, stored = collect("scaled", steps=10)
    rewards = np.roll(stored["rewards"], rows, 0) * ~stored[edge]
    report = oracle.check_rollout(script, critic, **some(stored, "gamma"), rewards=rewards)
    assert title(report) == f"One step {direction} in rewards"


def test_a_column_that_is_wrong_only_at_an_edge_has_not_moved():
    script, stored = collect(steps=6)
    flat, wrong = np.full((6, 3), -1.0), np.full((6, 3), -1.0)
    wrong[0] = -2
    report = oracle.check_rollout(script, **some(stored, ""), old_log_probs=wrong, log_probs=flat)
    assert "One step early in old_log_probs" not in str(report)


@pytest.mark.parametrize("steps", [3, 4])
def test_a_shift_takes_three_rows_to_show(steps):
    script, stored = collect(steps=steps, environments=1, before=10)
    rows = some(stored, "") | {"values": np.roll(stored["values"], 1, 0)}
    if steps == 3:
        assert refusal(script, critic, **rows) == mostly("values")
    else:
        assert title(oracle.check_rollout(script, critic, **rows)) == "One step late in values"


@pytest.mark.parametrize("mode", ["", "next-step"])
@pytest.mark.parametrize("others", ["rewards actions", "terminated truncated actions values"])
@pytest.mark.parametrize(("direction", "rows"), DIRECTIONS)
def test_if_all_the_other_columns_seem_to_have_moved_the_observations_have(direction, rows, others, mode):
    script, stored = collect(mode, steps=10, before=1)
    stored["observations"] = np.roll(stored["observations"], rows, 0)
    report = oracle.check_rollout(script, critic, **some(stored, others))
    assert (title(report), report.inconclusive) == (f"One step {direction} in observations", [NO_FURTHER])


@pytest.mark.parametrize("how", ["after the step", "after any reset", "first twice", "first blank"])
def test_observations_that_cannot_be_aligned_as_they_are_may_have_moved(how):
    script, stored = collect("scaled", steps=8, environments=2)
    seen, in_hand = stored["observations"], [[each.now.observation for each in script.environments]]
    observations = {
        "after the step": stored["next_observations"],
        "after any reset": np.concatenate([seen[1:], in_hand]),
        "first twice": np.concatenate([seen[:1], seen[:-1]]),
        "first blank": np.concatenate([0 * seen[:1], seen[:-1]]),
    }[how]
    [finding] = oracle.check_rollout(script, observations=observations, rewards=stored["rewards"]).findings
    direction, rows = ("early", 12) if "after" in how else ("late", 10)
    assert str(finding.counterexample) == f"One step {direction} in observations: rows {rows}"


def test_a_constant_column_cannot_tell_that_the_observations_moved():
    script = oracle.Script()
    environment, seen = script.make(), []
    for _ in range(6):
        seen.append(environment.reset()[0])
        environment.step(0)
    assert "is not from this script" in refusal(script, observations=[*seen, np.zeros(4)], actions=[0] * 7)


def test_two_wrong_columns_are_not_blamed_on_the_observations():
    script, stored = collect(steps=8)
    rows = {"rewards": np.roll(stored["rewards"], 1, 0), "dones": ~stored["dones"]}
    assert (
        names(oracle.check_rollout(script, **some(stored, ""), **rows)) == "column-off-by-one flags-inverted"
    )


@pytest.mark.parametrize(
    ("name", "spoil"), [("actions", lambda array: (array + 1) % 3), ("rewards", np.tanh)]
)
def test_the_observations_have_not_moved_if_a_column_is_wrong_either_way(name, spoil):
    script, stored = collect(steps=8, environments=2)
    late = np.concatenate([0 * stored["observations"][:1], stored["observations"][:-1]])
    rows = {"observations": late, "gamma": 0.9, name: stored[name]}
    assert title(oracle.check_rollout(script, **rows)) == "One step late in observations"
    assert "is not from this script" in refusal(script, **rows | {name: spoil(stored[name])})


@pytest.mark.parametrize(("rows", "is_enough"), [(8, True), (9, False)])
def test_a_shift_must_keep_half_of_the_rows(rows, is_enough):
    assert shifts._is_enough(np.arange(rows) < 4, np.ones(rows, bool)) == is_enough


@pytest.mark.parametrize(("order", "before", "mask"), [(1, 0, [0, 1, 1, 1, 0]), (-1, 2, [0, 1, 1, 0])])
def test_of_two_rows_at_an_edge_that_come_to_one_step_the_inner_one_counts(order, before, mask):
    # The observation that ends the first episode has the same neighbour as the row at the edge.
    script, stored = collect("next-step", steps=len(mask), environments=1, before=before)
    rows = read_rows({"observations": stored["observations"]}, script)
    assert shifts._moved_observations(script, rows, order)["mask"].tolist() == mask
