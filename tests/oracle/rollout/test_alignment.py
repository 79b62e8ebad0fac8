import numpy as np
import pytest

from refppo import oracle
from refppo.oracle.rollout.alignment import Grid
from tests.oracle.rollout.collector import aligned, collect, critic, mostly, names, refusal, some

SETTINGS = {"gamma": 0.9, "gae_lambda": 0.7}
SHUFFLE = np.random.default_rng(0).permutation(24)
LAYOUTS = {
    "batch-major": lambda array: array.swapaxes(0, 1),
    "flat and shuffled": lambda array: array.reshape(24, *array.shape[2:])[SHUFFLE],
    "trailing axis": lambda array: array[..., None],
    "lists": lambda array: array.tolist(),
    "padded": lambda array: np.concatenate([array, np.zeros_like(array[:2])]),
}


def flat(stored):
    return {name: array.reshape(-1, *array.shape[2:]) for name, array in stored.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_may_come_in_any_layout(layout):
    script, stored = collect("next-step stale-bootstrap", "continuous", steps=8)
    arrays = some(stored, "advantages actions next_observations")
    arrays = {name: LAYOUTS[layout](array) for name, array in arrays.items()}
    assert names(oracle.check_rollout(script, critic, **arrays, **SETTINGS)) == "stale-bootstrap"


@pytest.mark.parametrize(("steps", "environments"), [(1, 1), (1, 3), (4, 4), (3, 1)])
def test_sizes_that_look_like_another_axis_are_read_rightly(steps, environments):
    script, stored = collect(steps=steps, environments=environments)
    assert names(oracle.check_rollout(script, critic, **some(stored, "actions values rewards"))) == ""


def test_actions_may_be_one_hot():
    script, stored = collect(steps=4)
    assert oracle.check_rollout(script, **some(stored, ""), actions=np.eye(3)[stored["actions"]]).ok


def test_observations_in_float64_may_have_lost_digits_that_float32_lacks():
    script, stored = collect(steps=2)
    assert oracle.check_rollout(script, observations=stored["observations"].astype(float) * (1 + 1e-10)).ok


@pytest.mark.parametrize("fault", ["", "stale-bootstrap"])
def test_without_their_fillers_environments_have_different_lengths(fault):
    script, stored = collect(f"next-step {fault}", steps=7, before=3)
    arrays = {name: array[stored["mask"]] for name, array in some(stored, "advantages dones").items()}
    report = oracle.check_rollout(script, critic, **arrays, **SETTINGS)
    assert (names(report), report.notes) == (fault, [])


def test_a_sum_that_runs_into_a_filler_on_the_last_row_is_named():
    script, stored = collect("next-step truncation-not-a-boundary", steps=4, environments=2)
    report = oracle.check_rollout(script, critic, **some(stored, "advantages"), **SETTINGS)
    assert names(report) == "truncation-not-a-boundary"


@pytest.mark.parametrize("steps", [2, 3])
def test_a_masked_row_for_the_bootstrap_is_no_step_even_if_the_collector_went_on_from_it(steps):
    script, stored = collect(steps=steps, environments=2)
    environment = script.environments[1 if steps == 3 else 0]
    arrays = flat(some(stored, "advantages"))
    row = {"observations": environment.now.observation, "mask": False, "advantages": 99}
    environment.step(0)
    arrays = {name: np.concatenate([array, [row[name]]]) for name, array in arrays.items()}
    report = oracle.check_rollout(script, critic, **arrays, **SETTINGS)
    assert (names(report), report.notes) == ("", [])


def test_of_two_rows_with_one_observation_the_one_that_is_trained_on_counts():
    script, stored = collect(steps=2)
    arrays = {name: np.concatenate([array, array]) for name, array in some(stored, "rewards").items()}
    arrays["mask"][2:], arrays["rewards"][2:] = False, 0
    assert oracle.check_rollout(script, **arrays).ok


def test_spare_environments_and_spare_resets_are_ignored():
    script = oracle.Script()
    spare, used = script.make(), script.make()
    spare.reset(seed=0)
    spare.step(0)
    used.reset()
    observation = used.reset(seed=0)[0]
    reward = used.step(0)[1]
    report = oracle.check_rollout(
        script, observations=observation, rewards=reward, reward_moments=(reward, 0, 1), gamma=0.5
    )
    assert report.ok


def test_a_reset_in_mid_episode_is_a_cut_and_one_after_the_rollout_changes_nothing():
    script = oracle.Script()
    environment, rows = script.make(), []
    for _ in range(2):
        observation = environment.reset()[0]
        for _ in range(2):
            following, reward, *_ = environment.step(0)
            rows.append((observation, reward, reward + 0.5 * critic(following)))
            observation = following
    environment.reset()
    observations, rewards, targets = map(np.array, zip(*rows, strict=True))
    targets[::2] = rewards[::2] + 0.5 * targets[1::2]
    sums = rewards + np.array([0, rewards[0], 0, rewards[2]]) / 2
    stored = {
        "returns": targets,
        "reward_moments": (sums.mean(), sums.var(), 4),
        "gae_lambda": 1,
        "gamma": 0.5,
    }
    assert names(oracle.check_rollout(script, critic, observations=observations, **stored)) == ""
    targets[-2:] += [0.25, 0.5] * (critic(observations[-1]) - critic(following)).repeat(2)
    report = oracle.check_rollout(script, critic, observations=observations, **stored)
    assert (names(report), report.findings[0].counterexample.inputs["truncated"]) == (
        "stale-bootstrap",
        False,
    )


def test_a_counterexample_tells_the_environment_episode_and_step():
    script, stored = collect(steps=6)
    stored["values"][4, 1] = 5
    stored["values"][5, 1] = 6
    [finding] = oracle.check_rollout(script, critic, **some(stored, "values")).findings
    assert str(finding.counterexample) == (
        "What happened: environment 1, episode 1, step 2, terminated 0, truncated 0\n"
        f"  values: yours 5, expected {critic(stored['observations'][4, 1]):g}"
    )
    assert finding.counterexample.difference.place == {}


def test_an_array_that_is_mostly_wrong_is_blamed_on_the_adapter():
    script, stored = collect(steps=4, environments=1)
    stored["values"][:2] = 5
    assert names(oracle.check_rollout(script, critic, **some(stored, "values"))) == "unexplained"
    stored["values"][:3] = 5
    assert refusal(script, critic, **some(stored, "values")) == mostly("values")


def test_arrays_in_two_layouts_are_refused():
    script, stored = collect(steps=2)
    assert refusal(script, **some(stored, ""), rewards=stored["rewards"].T) == (
        "the adapter's rewards have shape (3, 2), not (2, 3): pass every array in one layout"
    )
    assert "observations have shape (2, 3, 2), not (2, 3, 4)" in refusal(
        script, observations=np.ones((2, 3, 2))
    )


@pytest.mark.parametrize("rewards", [{"a": 1}, [[1], [2, 3]]])
def test_what_is_no_array_is_refused(rewards):
    message = "the adapter's rewards must be an array of numbers"
    assert refusal(oracle.Script(), observations=[], rewards=rewards) == message


def test_a_strange_observation_is_refused():
    script, stored = collect(steps=2)
    stored["observations"][1, 1] = 0
    assert refusal(script, observations=stored["observations"]) == (
        "observation 4 is not from this script: make the adapter pass them unnormalised, "
        "mask any padding, and step the environments in this process"
    )


def test_a_step_that_is_repeated_or_missing_is_refused():
    script, stored = collect(steps=6)
    assert refusal(script, observations=stored["observations"][[0, 1, 0]]) == (
        "observation 6 is there twice: make the adapter pass each step once"
    )
    assert refusal(script, observations=stored["observations"][[3, 5], 1]) == (
        "environment 1, episode 1, step 2 is missing between stored steps: "
        "make the adapter pass the whole rollout"
    )


def test_a_mask_that_leaves_no_step_is_refused():
    script, stored = collect("next-step", steps=6)
    assert refusal(script, observations=stored["observations"], mask=~stored["mask"]) == (
        "no row is a step that was taken: check the adapter's observations and mask"
    )


@pytest.mark.parametrize("number", [-0.5, np.nan])
@pytest.mark.parametrize(("name", "allowed"), [("dones", "0 and 1"), ("mask", "0 and positive weights")])
def test_a_flag_or_a_mask_with_one_strange_number_is_refused(name, allowed, number):
    script, stored = collect(steps=1)
    message = refusal(script, observations=stored["observations"], **{name: [0, 1, number]})
    assert message == f"the adapter's {name} must hold only {allowed}"


def test_a_rollout_as_it_was_stored_is_not_tentative():
    assert aligned(*collect(steps=1)).tentative is False


def test_a_grid_is_not_tentative_unless_it_says_so():
    assert Grid().tentative is False
