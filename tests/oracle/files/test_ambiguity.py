import numpy as np
import pytest

from refppo.oracle import check_arrays
from refppo.oracle.files import ambiguity
from tests.oracle.files.helpers import collect, estimate, names

pytestmark = pytest.mark.usefixtures("one_variant_at_a_time")
STEPS = ("rewards", "values", "dones", "advantages")
SETTINGS = {"gamma": 0.9, "gae_lambda": 0.8}


def saved(arrange=np.asarray, steps=12, environments=3, starts=False, bug=""):
    """A rollout with dones alone, and no last value to show its layout."""
    data = collect(steps=steps, environments=environments)
    data = estimate(data | {"truncated": data["truncated"] & False}, bug)
    data["dones"] = np.roll(data["terminated"], int(starts), axis=0)
    return SETTINGS | {name: arrange(data[name]) for name in STEPS}


def doubt(right, wrong, name="unexplained"):
    return f"The rollout is right with {right}, and wrong ({name}) with {wrong}. Pass whichever is true."


@pytest.mark.parametrize(
    ("data", "right", "wrong"),
    [
        (saved(np.transpose), {"layout": "batch-major"}, {"layout": "time-major"}),
        (
            saved(np.transpose, starts=True),
            {"layout": "batch-major", "dones_mark": "starts"},
            {"layout": "time-major", "dones_mark": "ends"},
        ),
        (saved(np.ravel), {"num_envs": 3}, {"num_envs": 1}),
        (saved(np.ravel, environments=2, steps=4), {"num_envs": 2}, {"num_envs": 1}),
        (
            saved(lambda grid: grid.T.ravel()),
            {"num_envs": 3, "layout": "batch-major"},
            {"num_envs": 1, "layout": "time-major"},
        ),
    ],
    ids=["turned", "starts", "flat", "shortest", "one after another"],
)
def test_a_file_that_is_right_in_another_reading_is_inconclusive_until_a_flag_settles_it(data, right, wrong):
    report = check_arrays(data)
    flags = [
        " ".join(f"--{name.replace('_', '-')} {value}" for name, value in each.items())
        for each in (right, wrong)
    ]
    assert (report.checked, report.inconclusive) == (["advantages"], [doubt(*flags)])
    assert (report.verdict, check_arrays(data, **right).status) == ("inconclusive", 0)
    assert check_arrays(data, **wrong).status == 1


def test_dones_of_first_steps_look_just_like_a_known_fault():
    data = saved(starts=True) | {"last_value": collect(steps=12)["last_value"]}
    assert check_arrays(data).inconclusive == [
        doubt("--dones-mark starts", "--dones-mark ends", "done-off-by-one")
    ]
    report = check_arrays(data, dones_mark="ends")
    assert (names(report), report.notes) == (["done-off-by-one"], [])


def test_a_fault_in_the_update_stands_whatever_the_reading():
    report = check_arrays(
        saved(np.transpose) | {"ratios": [2, 4], "log_probs": [0, 0], "old_log_probs": np.log([2, 4])}
    )
    assert (names(report), len(report.inconclusive)) == (["ratio-inverted"], 1)


def test_numbers_that_fit_no_reading_are_unexplained_with_a_word_on_how_they_were_read():
    report = check_arrays(saved() | {"advantages": np.eye(12, 3)})
    assert (report.verdict, report.notes) == (
        "unexplained",
        [
            "The rollout was read as [T, N] = [12, 3]. If that is wrong, see --layout and --num-envs, "
            "or number several rollouts in a column named rollout."
        ],
    )


def test_a_right_rollout_is_not_doubted_for_a_wrong_update():
    report = check_arrays(saved() | {"ratios": [2, 4], "log_probs": [0, 0], "old_log_probs": [0, 0]})
    assert (report.verdict, report.notes, report.inconclusive) == ("unexplained", [], [])


def test_another_fault_is_named_with_no_word_on_the_reading():
    report = check_arrays(saved(bug="trace-crosses-episode"))
    assert (names(report), report.notes) == (["trace-crosses-episode"], [])


def test_environments_of_under_four_steps_are_not_looked_for():
    assert check_arrays(saved(np.ravel, steps=3, environments=5)).verdict == "unexplained"


@pytest.mark.parametrize(("size", "most"), [(4 * 8192, 8192), (4 * 8193, 2 * 2731)])
def test_up_to_8192_environments_are_looked_for(size, most):
    changes = ambiguity._open_changes(ambiguity.Reading("time-major", None, "ends"), size)
    counts = [each["num_envs"] for each in changes if each]
    assert (counts[0], counts[-1]) == (2, most)


def test_tokens_have_one_reading():
    tokens = {"rewards": [[0, 1]], "values": [[0, 0]], "response_mask": [[1, 1]], "advantages": [[7, 9]]}
    report = check_arrays(tokens | SETTINGS)
    assert (report.verdict, report.notes) == ("unexplained", [])


def test_without_flags_wrong_numbers_may_only_be_the_ends_of_episodes():
    report = check_arrays({name.replace("dones", "d"): value for name, value in saved().items()})
    doubt = "The rollout is wrong unless episodes end in it, and the file has no flags: add dones."
    assert (report.verdict, report.inconclusive) == ("inconclusive", [doubt])


def test_without_flags_another_fault_is_still_named():
    data = {"rewards": [1, 1, 1], "values": [2, 4, 7], "last_value": 8, "gamma": 0.5, "gae_lambda": 0.5}
    # The deltas are 1, 0.5 and, with no bootstrap, -6.
    assert names(check_arrays(data | {"advantages": [0.75, -1, -6]})) == ["bootstrap-dropped"]
