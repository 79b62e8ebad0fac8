import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

from refppo.oracle.files import stages
from refppo.oracle.files.policies import check_log_probs
from refppo.oracle.report import Report
from tests.oracle.files.helpers import names, without

pytestmark = pytest.mark.usefixtures("one_variant_at_a_time")


def gaussian(shape=(4, 3, 2), scale=0.5):
    random = np.random.default_rng(0)
    mean, std = scale * random.normal(size=shape), scale * random.uniform(0.5, 2, shape[-1])
    actions = random.normal(mean, std)
    log_probs = stats.norm.logpdf(actions, mean, std).sum(axis=-1)
    return {"mean": mean, "log_std": np.log(std), "actions": actions, "log_probs": log_probs}


def categorical(samples=6, mask=None):
    logits = np.random.default_rng(0).normal(size=(samples, 4))
    actions = np.arange(samples) % 3
    logs = special.log_softmax(logits if mask is None else np.where(mask, logits, -np.inf), axis=1)
    return {"logits": logits, "actions": actions.astype(float), "log_probs": logs[range(samples), actions]}


GAUSSIAN, CATEGORICAL = gaussian(), categorical()
STD = without(GAUSSIAN, "log_std") | {"std": np.exp(GAUSSIAN["log_std"])}
LEGAL = np.tile([1, 1, 1, 0], (6, 1))


@pytest.mark.parametrize(
    "data",
    [
        GAUSSIAN,
        STD,
        GAUSSIAN | {"log_std": np.tile(GAUSSIAN["log_std"], (12, 1))},
        gaussian((6, 1)),
        {"mean": np.zeros((2, 3)), "std": np.array(2), "actions": np.eye(2, 3)}
        | {"log_probs": stats.norm.logpdf(np.eye(2, 3), scale=2).sum(axis=1)},
        CATEGORICAL,
        categorical(mask=LEGAL) | {"action_mask": LEGAL},
        categorical(mask=LEGAL) | {"logits": np.where(LEGAL, CATEGORICAL["logits"], -1e9)},
    ],
)
def test_log_probabilities_from_scipy_conform(data):
    report = check_log_probs(data)
    assert (report.verdict, report.checked) == ("conforms", ["log_probs"])


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (GAUSSIAN | {"log_probs": GAUSSIAN["log_probs"] / 2}, "log-prob-averaged"),
        (GAUSSIAN | {"log_probs": GAUSSIAN["log_probs"] + np.log(2 * np.pi)}, "gaussian-constant"),
        (gaussian((6, 1)) | {"log_std": 2 * gaussian((6, 1))["log_std"]}, "std-as-variance"),
        (CATEGORICAL | {"action_mask": LEGAL}, "mask-missing-in-update"),
        (GAUSSIAN | {"actions": GAUSSIAN["actions"][::-1]}, "unexplained"),
    ],
)
def test_wrong_ones_are_named(data, name):
    assert names(check_log_probs(data)) == [name]


def test_no_floor_excuses_a_wrong_standard_deviation():
    mean, actions = np.random.default_rng(0).normal(size=(2, 6, 1))
    data = {"mean": mean, "actions": actions, "log_probs": stats.norm.logpdf(actions, mean, np.exp(-1))}
    assert names(check_log_probs(data | {"log_std": np.array(-3.0)})) == ["unexplained"]


def test_a_guard_under_the_log_is_a_convention():
    logits = np.array([[0, -20.0], [1, -18.0], [0.3, 0.2]])
    log_probs = np.log(special.softmax(logits, axis=1)[:, 1] + 1e-8)
    report = check_log_probs({"logits": logits, "actions": np.ones(3), "log_probs": log_probs})
    assert (report.ok, names(report)) == (True, ["log-guard"])


def test_a_wrong_number_is_shown_with_its_whole_sample_however_far_down_it_is():
    data = categorical(samples=2 * stages.SLICE + 1)
    data["log_probs"][[1024, 2048]] += 1
    example = check_log_probs(data).findings[0].counterexample
    assert (example.title, example.difference.place) == ("That sample", {"sample": 1024})
    assert example.inputs == {"logits": data["logits"][1024].tolist(), "actions": [1]}


@pytest.mark.parametrize("name", ["new_log_probs", "log_probs", "old_log_probs"])
def test_the_distribution_may_belong_to_any_of_the_log_probabilities(name):
    right = GAUSSIAN["log_probs"]
    others = dict.fromkeys(["new_log_probs", "log_probs", "old_log_probs"], right[::-1])
    assert check_log_probs(GAUSSIAN | others | {name: right}).checked == [name]
    assert names(check_log_probs(GAUSSIAN | others | {name: right / 2})) == ["log-prob-averaged"]
    assert check_log_probs(GAUSSIAN | dict.fromkeys(others, right / 2) | {name: right}).ok


@pytest.mark.parametrize(("name", "flags"), [("mask", [1, 1, 1, 1, 1, 0]), ("fillers", [0, 0, 0, 0, 0, 1])])
def test_only_samples_that_count_are_judged(name, flags):
    data = gaussian((6, 2)) | {name: np.array(flags)}
    data["mean"][5] = np.nan
    assert check_log_probs(data).verdict == "conforms"
    data["log_probs"][4] += 1
    assert check_log_probs(data).status == 1


def test_a_mask_and_fillers_both_leave_samples_out():
    data = categorical() | {"mask": np.arange(6) != 0, "fillers": np.arange(6) == 1}
    data["log_probs"][:2] = 0
    assert check_log_probs(data).verdict == "conforms"


def test_a_masked_logit_of_minus_a_billion_hides_no_error_of_six_ten_thousandths():
    data = categorical(mask=LEGAL) | {"logits": np.where(LEGAL, CATEGORICAL["logits"], -1e9)}
    data["log_probs"][0] += 6e-4
    assert check_log_probs(data).status == 1


def test_each_samples_logits_may_lie_at_any_height():
    assert check_log_probs(CATEGORICAL | {"logits": CATEGORICAL["logits"] + 100 * np.arange(6)[:, None]}).ok


def test_a_counterexample_shows_the_standard_deviation_as_it_was_saved():
    (finding,) = check_log_probs(STD | {"log_probs": STD["log_probs"] / 2}).findings
    assert [*finding.counterexample.inputs] == ["mean", "std", "actions"]


def test_no_matrix_of_all_pairs_of_samples_is_made():
    data = gaussian((256, 2))
    tracemalloc.start()
    check_log_probs(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 256**2


def test_a_mask_of_another_size_leaves_out_nothing():
    assert check_log_probs(CATEGORICAL | {"mask": LEGAL}).verdict == "conforms"


@pytest.mark.parametrize("data", [without(GAUSSIAN, "log_probs"), {"log_probs": GAUSSIAN["log_probs"]}])
def test_without_actions_and_their_log_probabilities_nothing_is_claimed(data):
    assert check_log_probs(data) == Report()


LACKS = "the file lacks the logits, or the mean and log_std, that gave them."


@pytest.mark.parametrize(
    "data", [GAUSSIAN | {"mean": np.zeros(17)}, CATEGORICAL | {"response_mask": np.ones(6)}]
)
def test_log_probabilities_without_their_distribution_are_listed_as_not_checked(data):
    assert check_log_probs(data) == Report(not_checked=[f"log_probs: {LACKS}"])


def test_log_probabilities_of_another_policy_are_listed_as_not_checked():
    report = check_log_probs(GAUSSIAN | {"new_log_probs": GAUSSIAN["log_probs"][::-1]})
    assert (report.checked, report.not_checked) == (["log_probs"], [f"new_log_probs: {LACKS}"])


def test_each_dimension_may_keep_its_own_log_probability():
    data = gaussian((5, 2))
    data["log_probs"] = stats.norm.logpdf(data["actions"], data["mean"], np.exp(data["log_std"]))
    assert check_log_probs(data).verdict == "conforms"


def test_means_and_actions_may_be_flat():
    assert check_log_probs(GAUSSIAN | {name: GAUSSIAN[name].ravel() for name in ("mean", "actions")}).ok


INDICES = "each action must be the index of one logit, and an action_mask have their shape"
SHAPES = "mean and actions must have one shape, and log_std or std be given for them"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (without(GAUSSIAN, "actions"), "the file has no action for each of them"),
        (
            CATEGORICAL | {"actions": np.array([np.nan, 0, 0, 0, 0, 0])},
            "the distribution or the action is blank in places",
        ),
        (CATEGORICAL | {"actions": np.zeros((6, 2))}, INDICES),
        (CATEGORICAL | {"actions": np.arange(6) % 5}, INDICES),
        (CATEGORICAL | {"action_mask": np.ones(6)}, INDICES),
        (without(GAUSSIAN, "log_std"), SHAPES),
        (GAUSSIAN | {"log_std": np.zeros(12)}, SHAPES),
        (GAUSSIAN | {"actions": np.zeros(12)}, SHAPES),
    ],
)
def test_a_distribution_that_cannot_be_scored_is_inconclusive(data, reason):
    assert check_log_probs(data) == Report(inconclusive=[f"log_probs: {reason}."])


def squashed(saved, guard=0, scale=0.5):
    data = gaussian(scale=scale)
    corrected = data["log_probs"] - np.log(1 - np.tanh(data["actions"]) ** 2 + guard).sum(axis=-1)
    return data | {"actions": saved(data["actions"]), "log_probs": corrected}


def test_a_guarded_tanh_correction_is_a_convention(monkeypatch):
    monkeypatch.undo()
    assert names(check_log_probs(squashed(np.asarray, 1e-6, scale=4))) == ["tanh-guard", "tanh-correction"]


def test_actions_may_be_saved_after_the_tanh_even_where_it_saturates():
    data = squashed(np.tanh)
    data["actions"][0, 0, 0], data["actions"][0, 1, 1] = 1, -0.991
    report = check_log_probs(data)
    assert (report.ok, names(report)) == (True, ["tanh-correction"])
    assert report.notes == [
        "The actions were read as tanh of the sampled ones. Those beyond 0.99 were left out."
    ]
    data["actions"][0, 1, 1] = -0.99
    assert (check_log_probs(data).verdict, check_log_probs(data).notes) == ("unexplained", [])


def test_actions_beyond_one_were_not_saved_after_a_tanh():
    data = squashed(np.tanh)
    data["actions"][0, 0, 0] = -1.5
    assert check_log_probs(data).verdict == "unexplained"


def test_actions_that_are_all_at_a_bound_prove_nothing_right():
    assert check_log_probs(GAUSSIAN | {"actions": np.sign(GAUSSIAN["actions"])}).verdict == "unexplained"


def test_clipped_actions_beside_the_log_probabilities_of_the_sampled_ones_are_ambiguous():
    data = gaussian((24, 2), scale=1)
    report = check_log_probs(data | {"actions": data["actions"].clip([-1, -2], [1, 2])})
    assert (report.checked, report.inconclusive) == (
        ["log_probs"],
        [
            "log_probs: the log-probabilities are right except where an action is at its bound. "
            "If the update scores these clipped actions, that is the fault clipped-action-stored. "
            "If not, save the sampled ones."
        ],
    )


def allowed(data):
    """The error that the report says that rounding could hide."""
    (gap,) = check_log_probs(data).not_checked
    return float(gap.split()[2])


def test_a_rounded_logit_counts_twice():
    logits = np.array([[0.123, 1.456], [2.789, 0.321]])
    exact = special.log_softmax(logits + 0.0004 * np.eye(2), axis=1)[:, 0]
    assert allowed({"logits": logits, "actions": np.zeros(2), "log_probs": exact}) == pytest.approx(
        2 * 0.0005 + 1e-4 * 1.567, abs=5e-5
    )


@pytest.mark.parametrize(("key", "value", "moves"), [("log_std", np.log(0.5), 3), ("std", 0.5, 6)])
def test_rounding_is_magnified_by_the_gradients_of_the_log_probability(key, value, moves):
    """Each of two dimensions lies two deviations from its mean: the gradients are 4, 4 and 3 in log_std."""
    mean = np.array([[0.123, 0.456], [0.789, 0.321]])
    actions = np.add(mean, [[1, -1], [0.5, 0]])
    exact = stats.norm.logpdf(np.add(actions, [0.0004, 0]), mean, 0.5).sum(axis=1)
    data = {"mean": mean, key: np.array(value), "actions": actions, "log_probs": exact}
    assert allowed(data) == pytest.approx(2 * (8 + moves) * 0.0005 + 1e-4 * 4.45, rel=0.04)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("count", "verdict"), [(1, "unexplained"), (2, "inconclusive")])
def test_it_takes_two_equal_actions_on_either_side_to_make_a_bound(side, count, verdict):
    data = gaussian((8, 2))
    data["actions"][:count, 1] = 5 * side
    assert check_log_probs(data).verdict == verdict
