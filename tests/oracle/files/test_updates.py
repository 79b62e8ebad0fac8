import numpy as np
import pytest

from refppo.oracle.files import stages, updates
from refppo.oracle.files.updates import check_tokens, check_updates
from tests.oracle.files.helpers import names, tidy

# The ratios are 1, 1.5, 0.5 and 1.1, so the terms are 2, 1.2 * 3, 0.8 * -1 and 1.1 * -4.
RATIOS = np.array([1, 1.5, 0.5, 1.1])
OLD = np.array([-1, -2, -0.5, -3])
POLICY = {
    "log_probs": OLD + np.log(RATIOS),
    "old_log_probs": OLD,
    "advantages": [2, 3, -1, -4],
    "clip_range": 0.2,
}
LOSS = -(2 + 3.6 - 0.8 - 4.4) / 4
# The errors are -3 and 4; with predictions held within 0.5 of the old values they are -2.5 and 4.
CRITIC = {"values": [-1, 5], "returns": [2, 1], "old_values": [0, 5]}
TOKENS = {"rewards": [[0, 0, 1]], "values": [[0, 9, 0]], "response_mask": [[1, 0, 1]], "gamma": 1, "lam": 0.5}


def check(data, function=check_updates):
    with np.errstate(all="ignore"):
        return function(tidy(data)[0])


def found(data, function=check_updates):
    report = check(data, function)
    assert report.checked
    return " ".join(names(report))


def test_each_stage_is_checked_in_the_order_of_an_update():
    outputs = {"ratios": RATIOS, "policy_loss": LOSS, "value_loss": 1.5, "clip_fraction": 0.5}
    outputs |= {"kl": np.mean(RATIOS - 1 - np.log(RATIOS)), "values": [1, 2, 0, 1], "returns": [0] * 4}
    report = check(POLICY | outputs)
    assert (report.verdict, report.checked) == (
        "conforms",
        ["ratios", "policy_loss", "value_loss", "kl", "clip_fraction"],
    )


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (POLICY | {"policy_loss": -LOSS}, "loss-sign"),
        (
            POLICY
            | {"policy_loss": -(0.8 + 1.2 + 0.5 + 1.1 + 0.2) * 5 / 16 + (1 + 1.5 + 0.8 + 1.1) * 5 / 16},
            "outer-product-broadcast",
        ),
        (POLICY | {"policy_loss": -5.6 / 4, "mask": [1, 1, 0, 0]}, "padding-in-mean"),
        (POLICY | {"policy_loss": LOSS, "mask": [1, 0]}, ""),
        (POLICY | {"clip_fraction": 1.025, "advantages": None}, "clip-fraction-metric"),
        (POLICY | {"clip_fraction": 0.25, "advantages": [1, -1, -1, 1]}, "binding-clips-only"),
        (POLICY | {"kl": -np.log(RATIOS).mean(), "ratios": RATIOS}, "negative-kl-early-stop"),
        (CRITIC | {"value_loss": 5, "returns": [-1, 1], "old_values": None}, "value-loss-clamped"),
        (CRITIC | {"value_loss": 11.125, "clip_range": 0.5}, "value-clip-only"),
        (CRITIC | {"value_loss": 11.125, "clip_range": 0.2, "value_clip_range": 0.5}, "value-clip-only"),
        (POLICY | {"policy_loss": LOSS, "value_clip_range": 0.5}, ""),
        (CRITIC | {"value_loss": 2.5, "returns": [-1, 1]}, "value-loss-clamped half-squared-error"),
        ({"advantages": [3], "standardized": [np.nan]}, "normalise-one-sample"),
        ({"advantages": [1, 2, 3], "standardized": [-1, 0, 1]}, "sample-std"),
        ({"advantages": [[1, 3]], "standardized": [[0, 0]]}, "normalise-wrong-axis"),
        ({"advantages": [0, 2, 4, 6], "standardized": [-1, 1, -1, 1]}, "per-shard-whitening"),
        (
            {"advantages": [0, 2, 4, 6], "standardized": [-1, 1, -1, 1], "minibatch_size": 2},
            "minibatch-scope",
        ),
        ({"advantages": [1, -7, 3], "standardized": [-1, 9, 1], "fillers": [0, 1, 0]}, ""),
        (
            {"advantages": [1, -7, 3], "standardized": [0.46291, 0, 0.92582], "fillers": [0, 1, 0]},
            "autoreset-row-trained",
        ),
        (POLICY | {"ratios": [1, 1.5, 9, 1.1], "fillers": [0, 0, 1, 0]}, ""),
    ],
)
def test_faults_and_conventions_of_an_update_are_named(data, expected):
    assert found(data) == expected


def test_a_wrong_ratio_is_found_once_and_at_its_place():
    (finding,) = check(POLICY | {"ratios": 1 / RATIOS, "policy_loss": -(2 + 2 - 2 - 4 / 1.1) / 4}).findings
    assert (finding.name, finding.counterexample.difference.place) == (
        "ratio-inverted",
        {"step": 1, "environment": 0},
    )


def test_ratios_stand_in_for_log_probabilities():
    report = check({"ratios": RATIOS, "advantages": [2, 3, -1, -4], "clip_range": 0.2, "policy_loss": LOSS})
    assert (report.verdict, report.checked) == ("conforms", ["policy_loss"])
    assert report.not_checked[0] == "ratios: the file has no log_probs."


def test_a_loss_needs_more_than_ratios():
    assert (
        check({"ratios": RATIOS, "policy_loss": 1}).inconclusive[0]
        == "policy_loss: the file has no advantages."
    )


def test_the_critics_clip_range_is_the_critics_alone():
    data = CRITIC | {"value_loss": 12.5, "value_clip_range": 0.6, "clip_range": 0.2}
    assert found(data | {"ratios": RATIOS, "clip_fraction": 0.5}) == ""


def test_a_halved_loss_that_rounding_lands_on_a_fault_is_still_the_convention():
    # Halved, (0.04 + 2.0408) / 4 is 0.5202. With each error capped at 1, (0.04 + 1) / 2 is 0.52.
    assert found({"values": [0, 0], "returns": [0.2, 10 / 7], "value_loss": 0.52}) == "half-squared-error"


def test_without_advantages_no_clip_is_taken_to_bind():
    assert found({"ratios": RATIOS, "clip_range": 0.2, "clip_fraction": 0.25}) == "unexplained"


def test_rows_are_not_taken_for_shards():
    report = check({"advantages": np.arange(10).reshape(5, 2), "standardized": [[-1, 1]] * 5})
    assert (names(report), report.not_checked) == (["normalise-wrong-axis"], [])


def test_a_ratio_just_twice_the_noise_from_the_clip_is_off_the_edge():
    data = {"ratios": [1.5 + 2**-21, 2], "clip_range": 0.5, "clip_fraction": 0.5}
    assert found(data) != ""


def test_one_number_is_not_explained_by_two_faults():
    assert (
        found(
            POLICY
            | {"policy_loss": -4 * LOSS / 7 * np.pi, "advantages": np.array(POLICY["advantages"]) / 7 * np.pi}
        )
        == "unexplained"
    )


@pytest.mark.parametrize(("excess", "expected"), [(0.0107, "unexplained"), (0.0109, "value-loss-clamped")])
def test_a_fault_is_named_for_one_number_only_if_it_is_off_by_ten_tolerances(excess, expected):
    # A tolerance is 1e-4 of the loss, 5, and 4 * 2**-23 * 4 * (1 + 3.16) * 5 more: 0.00054 in all.
    errors = [np.sqrt(10 + excess), 0]
    assert found({"values": errors, "returns": [0, 0], "value_loss": 5}) == expected


def test_a_fault_is_named_for_an_array_however_near():
    ratios = np.exp([1e-4 * np.pi, -1e-4 * np.e, 1e-4 * np.sqrt(7), 1e-4 * np.sqrt(5)])
    assert (
        found({"log_probs": np.log(ratios), "old_log_probs": [0] * 4, "ratios": 1 / ratios})
        == "ratio-inverted"
    )


def test_an_array_may_be_explained_by_a_fault_and_two_conventions():
    data = {"advantages": [1, 2, 3, 5], "standardized": [1, 2, 3, np.nan], "minibatch_size": 3}
    assert found(data) == "minibatch-scope normalise-one-sample mean-kept"


def test_the_loss_is_made_from_the_standardised_advantages():
    data = {"ratios": [1, 1.1], "advantages": [1, 5], "standardized": [-1, 1], "clip_range": 0.2}
    report = check(data | {"policy_loss": -0.05})
    assert (report.verdict, report.checked) == ("conforms", ["standardized", "policy_loss"])


@pytest.mark.parametrize(
    "data",
    [
        {"new_log_probs": POLICY["log_probs"], "log_probs": OLD, "ratios": RATIOS},
        {"new_log_probs": POLICY["log_probs"], "old_log_probs": OLD, "ratios": RATIOS},
        {"new_values": [-1, 5], "values": [0, 5], "returns": [2, 1], "value_loss": 12.5},
    ],
)
def test_beside_a_new_array_the_plain_one_is_the_old(data):
    assert found(data) == ""


@pytest.mark.parametrize("changes", [{"old_log_probs": [0]}, {"ratios": [1]}])
def test_arrays_of_different_shapes_are_not_checked(changes):
    report = check(POLICY | {"ratios": RATIOS} | changes)
    assert (report.checked, report.inconclusive) == (
        [],
        ["ratios: the arrays that it needs differ in shape."],
    )


@pytest.mark.parametrize(
    ("name", "data", "gap"),
    [
        (
            "value_loss",
            {"values": [2.01, -2.01], "returns": [0, 0], "value_loss": 4.05},
            4 * (1 + 2.01) * 0.005 + 0.01 + 0.0004,
        ),
        (
            "standardized",
            {"advantages": [1.01, 5.01], "standardized": [-1.01, 1.01]},
            4 * (1 + 1 / 2) * 0.005 + 0.01 + 0.001,
        ),
        (
            "standardized",
            {"advantages": [3.02, 3.02], "standardized": [3.01, 3.01]},
            4 * (1 + 1) * 0.005 + 0.01 + 0.003,
        ),
    ],
)
def test_rounding_is_magnified_by_the_inputs_size_or_by_one_over_their_spread(name, data, gap):
    assert f"Errors below {gap:.2g} in {name}: the numbers look rounded." in check(data).not_checked


@pytest.mark.parametrize(
    ("ratio", "clip_range", "expected"),
    [
        (1.201, 0.2001, ""),  # within twice the rounding, 0.0005
        (0.799, 0.2001, ""),
        (0.799, 0.1999, "unexplained"),
        (0.7654322, 0.2345675, ""),  # within twice float32's precision at the largest ratio, 1.507
        (0.7654322, 0.2345674, "unexplained"),
    ],
)
def test_a_ratio_that_rounding_could_put_on_either_side_of_the_clip_may_count_either_way(
    ratio, clip_range, expected
):
    data = {"ratios": [ratio, *[1.507] * 5, 1.013, 9], "clip_range": clip_range}
    data["ratios"][-1], data["mask"] = ratio, [1] * 7 + [0]
    assert found(data | {"clip_fraction": 5.0002 / 7}) == expected
    assert found(data | {"clip_fraction": 4.8 / 7}) == "unexplained"


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(updates, "LARGEST_WHOLE", 3)
    monkeypatch.setattr(stages, "TILE", 1)


def test_large_arrays_are_standardised_by_the_moments_of_the_whole(small):
    data = {"advantages": [[1, 5, 9, 1, 5]], "standardized": [[-1, 1, 7, -1, 1]], "mask": [[1, 1, 0, 1, 1]]}
    assert check(data).findings == []
    assert found({"advantages": [[1, 1, 3, 5, 5]], "standardized": [[-1, -1, 0, 1, 1]]}) == "sample-std"
    assert found(POLICY | {"ratios": RATIOS}) == ""


def test_a_large_array_is_shown_only_to_the_end_of_its_tile(small):
    (finding,) = check(POLICY | {"ratios": [7, 1.5, 0.5, 1.1]}).findings
    assert finding.counterexample.inputs["old_log_probs"] == [-1, -2]


def test_the_roundings_of_both_log_probabilities_add_up():
    # The first ratio, 1.1972, is 0.0015 from the clip: within twice 0.0005 + 0.0005.
    data = {
        "log_probs": [-1.821, *[-1.401] * 5, -2.002, -2.002],
        "old_log_probs": [-2.001] * 8,
        "clip_range": 0.1957,
    }
    assert found(data | {"clip_fraction": 0.6251}) == ""


def test_the_largest_whole_array_is_still_held_together(small):
    assert found({"values": [1, 2, 2], "returns": [0, 0, 0], "value_loss": 3}) == ""
    assert found({"advantages": [[1, 3, 2]], "standardized": [[0, 0, 0]]}) == "normalise-wrong-axis"


@pytest.mark.parametrize("name", ["value_loss", "standardized"])
def test_a_loss_or_minibatches_over_a_quarter_of_a_million_samples_are_not_checked(name):
    zeros = np.zeros(2**18 + 1, np.float32)
    data = {
        "value_loss": {"values": zeros, "returns": zeros, name: 0},
        "standardized": {"adv": zeros, name: zeros, "minibatch_size": 2},
    }
    assert check(data[name]).inconclusive == [
        f"{name}: it spans more than 262144 samples, so save one minibatch."
    ]


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ({"advantages": [[0.5, 7, 1]], "returns": [[0.5, 7, 1]]}, ""),
        ({"advantages": [[0, 0, 1]], "returns": [[0, 0, 1]]}, "mask-as-terminal"),
        ({"advantages": [[4.75, 0, 1]]}, "masked-value-leaks"),
        ({"returns": [[1.5, 0, 1]], "values": [[3, 9, 2]]}, ""),
        ({"returns": [[1, 0, 1]], "values": None, "lam": None}, ""),
    ],
)
def test_tokens_are_checked_where_the_mask_is_set(outputs, expected):
    assert found(TOKENS | outputs, check_tokens) == expected


def test_both_outputs_of_tokens_are_checked():
    outputs = {"advantages": [[0.5, 0, 1]], "returns": [[0.5, 0, 1]]}
    assert check(TOKENS | outputs, check_tokens).checked == ["advantages", "returns"]


def test_returns_of_tokens_with_values_need_lambda():
    report = check(TOKENS | {"lam": None, "returns": [[1, 0, 1]]}, check_tokens)
    assert report.inconclusive == ["returns: the file has no gae_lambda."]


def test_advantages_of_tokens_need_values():
    report = check(TOKENS | {"values": None, "advantages": [[1, 0, 1]]}, check_tokens)
    assert report.inconclusive == ["advantages: the file has no values."]


@pytest.mark.parametrize("stage", ["kl", "clip_fraction"])
def test_ratios_without_log_probabilities_pass_only_as_the_input_of_another_stage(stage):
    data = {"ratios": [1, np.e], "clip_range": 0.2, "values": [0, 1], "returns": [4, 1], "value_loss": 8}
    assert check(data).inconclusive == ["ratios: the file has no log_probs."]
    assert check(data | {stage: {"kl": (np.e - 2) / 2, "clip_fraction": 0.5}[stage]}).ok


def test_standardised_advantages_without_the_raw_ones_may_be_the_input_of_the_loss():
    data = {"standardized": [-1, 1], "ratios": [1, 1.5], "clip_range": 0.2, "policy_loss": -0.1}
    assert check(data).verdict == "conforms"


@pytest.mark.parametrize(
    ("setting", "cause"), [("clip_range", "own-value-clip-range"), ("value_clip_range", "clip-range-ignored")]
)
def test_a_critic_may_have_a_range_of_its_own_unless_the_file_says_which(setting, cause):
    # Clipped to 0.2 from the old value, the prediction is 0.2, and its error 3.1.
    data = {"values": [1.0], "old_values": [0.0], "returns": [3.3], "value_loss": 3.1**2, setting: 0.7}
    assert cause in found(data).split()


@pytest.mark.parametrize("stage", ["policy_loss", "clip_fraction"])
def test_one_stored_number_cannot_reveal_the_clip_range(stage):
    report = check(POLICY | {"clip_range": None, stage: 0.5})
    assert report.inconclusive == [f"{stage}: the file has no clip_range."]
