import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from refppo.oracle import check_arrays, check_file
from tests.oracle.files.helpers import (
    HALVES,
    PAPER,
    collect,
    dump,
    estimate,
    names,
    refusal,
    rounded,
    without,
)

pytestmark = pytest.mark.usefixtures("one_variant_at_a_time")
CROSSED = PAPER | {"advantages": [0.1875, -3.25, -1]}
TURNED = "With its axes swapped it passes. If it is [N, T], give the layout batch-major."
BUGS = [
    "stale-bootstrap",
    "returns-from-stale-advantages",
    "done-off-by-one",
    "trace-crosses-episode",
    "last-advantage-zero",
    "truncation-as-termination",
    "bootstrap-from-reset-obs",
    "bootstrap-from-current-obs",
    "truncation-not-a-boundary",
    "terminal-bootstrapped",
    "truncated-step-dropped",
]
SAVINGS = {
    "whole": lambda data: data,
    "no next values": lambda data: without(data, "next_values", "last_value"),
    "no settings, rounded": lambda data: rounded(without(data, "gamma", "gae_lambda"), 3),
    "returns alone": lambda data: without(data, "advantages"),
}


def standardize(array, **options):
    return (array - array.mean(**options)) / array.std(**options)


@pytest.mark.slow
@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("bug", BUGS)
def test_each_bug_of_a_rollout_is_named_however_little_was_saved(bug, saving):
    assert names(check_arrays(SAVINGS[saving](dump(bug, steps=64, environments=4)))) == [bug]


def test_two_faults_at_once_are_both_named(monkeypatch):
    monkeypatch.undo()
    bugs = ["trace-crosses-episode", "stale-bootstrap"]
    assert names(check_arrays(dump(*bugs))) == bugs


def write_table(path, data):
    rows = [f"{t};{r};{v};{done};{a};8;0.5;0.5" for t, (r, v, done, a) in enumerate(zip(*data, strict=True))]
    text = "\r\n".join(["My run", ";Reward;value;done;adv;last_value;gamma;lam", *rows])
    path.write_text(text.replace(".", ","), "utf-8-sig")


WRITERS = {
    "npz": lambda path: np.savez(path, **CROSSED),
    "json": lambda path: path.write_text(json.dumps(CROSSED)),
    "safetensors": lambda path: save_file({name: np.array(each) for name, each in CROSSED.items()}, path),
    "csv": lambda path: write_table(
        path, [CROSSED[name] for name in ("rewards", "values", "dones", "advantages")]
    ),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_kind_of_file_gives_the_same_diagnosis(tmp_path, suffix):
    WRITERS[suffix](tmp_path / f"dump.{suffix}")
    (finding,) = check_file(str(tmp_path / f"dump.{suffix}")).findings
    assert finding.name == "trace-crosses-episode"
    assert (
        str(finding.counterexample.difference)
        == "advantages, step 0, environment 0: yours 0.1875, expected 0.25"
    )


def test_a_fault_can_be_accepted_by_name(tmp_path):
    WRITERS["json"](tmp_path / "dump.json")
    assert check_file(tmp_path / "dump.json", accept=["trace-crosses-episode"]).verdict == "convention"
    assert check_arrays(CROSSED, accept=["trace-crosses-episode"]).verdict == "convention"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"answers": []}, "the answers must say version 1"),
        (PAPER, "gamma must be between 0 and 1"),
    ],
)
def test_a_refusal_names_the_file(tmp_path, contents, message):
    (path := tmp_path / "dump.json").write_text(json.dumps(contents))
    assert refusal(check_file, path, gamma=2).startswith(f"{path}: {message}")


def test_settings_take_the_place_of_the_files_and_unknown_ones_are_noted():
    report = check_arrays(PAPER | {"gamma": 0.9, "obs": 1}, gamma=0.5, gae_lambda=None, gama=1)
    assert (report.verdict, report.notes) == ("conforms", ["Ignored: 'obs'.", "Ignored: 'gama'."])


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        (
            {"rewards": [1], "obs": 1},
            "It needs, for example, rewards, values, dones and advantages. Ignored: 'obs'.",
        ),
        ({"advantages": [1], "kl": 1}, "kl: the file has no log_probs."),
    ],
)
def test_arrays_in_which_nothing_can_be_checked_never_pass(contents, reason):
    assert refusal(check_arrays, contents) == f"nothing could be checked. {reason}"


def test_the_layout_may_be_given():
    rows = {name: [PAPER[name]] for name in ("rewards", "values", "dones", "advantages")}
    assert check_arrays(HALVES | rows, layout="batch-major").verdict == "conforms"
    assert check_arrays(PAPER, layout="time-major").verdict == "conforms"
    message = "a file's layout is time-major or batch-major, not 'single'"
    assert refusal(check_arrays, PAPER, layout="single") == message


def test_impossible_ratios_raise_no_warning():
    with np.errstate(all="raise"):
        assert names(check_arrays({"ratios": [-1, 2], "kl": 1})) == ["unexplained"]


def test_the_update_is_checked_after_the_rollout_or_the_tokens():
    loss = {"returns": [2.25, 1, 5], "value_loss": (0.0625 + 9 + 1) / 3}
    assert check_arrays(without(PAPER, "advantages") | loss).checked == ["returns", "value_loss"]
    tokens = {
        "rewards": [[0, 0, 1]],
        "values": [[0, 9, 0]],
        "response_mask": [[1, 0, 1]],
        "gamma": 1,
        "lam": 0.5,
    }
    report = check_arrays(tokens | {"returns": [[0.5, 0, 1]], "value_loss": 0.625})
    assert (report.verdict, report.checked) == ("conforms", ["returns", "value_loss"])


def overwritten(*bugs, **options):
    data = dump(*bugs, steps=8)
    return data | {"advantages": standardize(data["advantages"], **options), "kl": 1}


def test_advantages_that_were_standardised_in_place_are_checked_by_way_of_the_returns():
    report = check_arrays(overwritten(axis=0))
    assert (names(report), report.checked) == (["normalise-wrong-axis"], ["returns", "standardized"])
    assert report.notes == [
        "The advantages look standardised, so they were read as standardized, and returns - values as raw."
    ]


def test_wrong_returns_say_nothing_of_how_advantages_were_standardised():
    report = check_arrays(overwritten("returns-from-stale-advantages"))
    assert (names(report), report.checked) == (["returns-from-stale-advantages"], ["returns"])
    assert report.inconclusive[-1] == "kl: the file has no log_probs."


def test_returns_from_standardised_advantages_are_named():
    advantages = standardize(np.array(PAPER["advantages"]))
    report = check_arrays(PAPER | {"advantages": advantages, "returns": advantages + PAPER["values"]})
    assert names(report) == ["standardized-advantages", "returns-from-standardized-advantages"]


@pytest.mark.parametrize(
    ("absent", "expected"), [("", ["standardized-advantages", "reward-to-go"]), ("gae_lambda", [])]
)
def test_plain_discounted_returns_do_not_hold_the_raw_advantages(absent, expected):
    data = overwritten() | {"returns": estimate(collect(steps=8) | {"gae_lambda": 1})["returns"]}
    assert names(check_arrays(without(data, absent))) == expected


def test_plain_discounted_returns_are_known_in_a_file_too_short_to_fit():
    outputs = {"advantages": standardize(np.array(PAPER["advantages"])), "returns": [1.5, 1, 5]}
    assert names(check_arrays(PAPER | outputs)) == ["standardized-advantages", "reward-to-go"]


def test_standardised_advantages_without_returns_are_a_convention():
    assert names(check_arrays(without(overwritten(), "returns"))) == ["standardized-advantages"]


def sideways(steps, *kept, **changes):
    data = dump(steps=steps, environments=3) | {"next_values": None}
    data = estimate(data | {"truncated": data["truncated"] & False, "next_values": data["values"]})
    data = {name: np.transpose(value) for name, value in without(data, "returns", "next_values").items()}
    return check_arrays(without(data, *({"last_value"} - {*kept})) | changes, layout="time-major")


@pytest.mark.parametrize(("steps", "kept"), [(4, []), (3, ["last_value"])])
def test_a_layout_that_is_in_doubt_is_mentioned_and_not_guessed(steps, kept):
    report = sideways(steps, *kept)
    assert (report.verdict, report.notes) == ("unexplained", [TURNED])


@pytest.mark.parametrize(
    "changes",
    [
        {"last_value": [0] * 4},
        {"last_done": [0] * 4},
        {"next_values": np.full((3, 4), np.nan)},
        {"advantages": np.eye(3, 4)},
    ],
    ids=" ".join,
)
def test_a_layout_that_is_settled_or_no_better_is_not_mentioned(changes):
    assert sideways(4, **changes).notes == []


def test_a_column_is_not_taken_for_a_row_but_may_be_several_environments():
    flat = without(PAPER, "last_value") | {"advantages": [7, -3, 7]}
    assert check_arrays(flat).notes == [
        "This was read as one environment. If it holds several, reshape it to [T, N], or add a column env."
    ]
    message = "read as [N, T], these arrays have only one step: reshape them to [T, N]"
    assert refusal(check_arrays, flat, layout="batch-major") == message


def half_flat(order, *bugs, **changes):
    data = dump(*bugs, steps=8) | changes
    return data | {name: data[name].ravel(order)[:, None] for name in ("values", "advantages", "returns")}


@pytest.mark.parametrize(("order", "words"), [("C", "row by row"), ("F", "column by column")])
@pytest.mark.parametrize("bugs", [[], ["trace-crosses-episode"]])
def test_flat_arrays_beside_a_grid_of_rewards_are_read_in_the_order_that_fits(order, words, bugs):
    report = check_arrays(half_flat(order, *bugs, gamma=0.1), gamma=0.9)
    note = f"Flat arrays were given the shape of the rewards, {words}: values, advantages, returns."
    assert (names(report), report.notes) == (bugs, [note])


def test_the_layout_holds_for_flat_arrays_in_either_order():
    data = estimate(collect(steps=8) | {"truncated": np.zeros((8, 3), bool)})
    grids = {name: data[name].T for name in ("rewards", "terminated")}
    flat = {name: data[name].ravel() for name in ("values", "advantages")}
    assert check_arrays(grids | flat, layout="batch-major", gamma=0.9, gae_lambda=0.8).ok


def test_flat_arrays_that_fit_in_no_order_are_read_row_by_row():
    report = check_arrays(half_flat("F", rewards=np.ones((8, 3))))
    assert (report.verdict, "row by row" in report.notes[0]) == ("unexplained", True)


@pytest.mark.parametrize(
    "flags", [{"dones": [1, 0, 1], "last_done": 0}, {"episode_starts": [1, 0, 1], "dones": [0]}]
)
def test_flags_as_cleanrl_and_stable_baselines3_name_them_conform(flags):
    assert check_arrays(PAPER | flags).verdict == "conforms"
