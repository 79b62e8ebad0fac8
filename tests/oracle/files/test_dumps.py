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


def test_a_dump_must_show_just_what_is_expected():
    assert check_arrays(CROSSED, expect=["trace-crosses-episode"]).verdict == "convention"
    [finding] = check_arrays(PAPER, expect=["half-squared-error"]).findings
    assert finding.name == "not-as-expected"


def test_a_fault_can_be_accepted_by_name(tmp_path):
    WRITERS["json"](tmp_path / "dump.json")
    assert check_file(tmp_path / "dump.json", accept=["trace-crosses-episode"]).verdict == "convention"
    assert check_arrays(CROSSED, accept=["trace-crosses-episode"]).verdict == "convention"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"answers": []}, "the answers must say version 2"),
        (PAPER, "gamma must be between 0 and 1"),
    ],
)
def test_a_refusal_names_the_file(tmp_path, contents, message):
    (path := tmp_path / "dump.json").write_text(json.dumps(contents))
    assert refusal(check_file, path, gamma=2).startswith(f"{path}: {message}")


def test_settings_take_the_place_of_the_files_and_unknown_ones_are_noted():
    report = check_arrays(PAPER | {"gamma": 0.9, "obs": 1}, gamma=0.5, gae_lambda=None, gama=1)
    assert (report.verdict, report.notes) == ("conforms", ["Ignored: 'obs', 'gama'."])


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        (
            {"rewards": [1], "obs": 1},
            "It needs, for example, rewards, values, dones and advantages. Ignored: 'obs'.",
        ),
        ({"advantages": [1], "kl": 1}, "kl: the file has no log_probs. advantages: the file has no rewards."),
    ],
)
def test_arrays_in_which_nothing_can_be_checked_never_pass(contents, reason):
    assert refusal(check_arrays, contents) == f"nothing could be checked. {reason}"


def test_the_layout_may_be_given():
    rows = {name: [PAPER[name]] for name in ("rewards", "values", "dones", "advantages")}
    assert check_arrays(HALVES | rows, layout="batch-major").verdict == "conforms"
    assert check_arrays(PAPER, layout="time-major", num_envs=1).verdict == "conforms"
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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_envs": 0}, "the number of environments must be a whole number above 0, not 0"),
        ({"num_envs": "2"}, "the number of environments must be a whole number above 0, not '2'"),
        ({"dones_mark": "first"}, "unknown mark of dones 'first': choose from ends, starts"),
        ({"layout": "batch-major"}, "read as [N, T], these arrays have only one step: pass --num-envs too"),
    ],
)
def test_a_reading_that_cannot_be_meant_is_refused(options, message):
    assert refusal(check_arrays, PAPER, **options) == message


def test_the_note_of_ignored_names_stays_short():
    others = {"x" * 50: 0, "": 0} | {f"obs_{number}": 0 for number in range(7056)}
    (note,) = check_arrays(PAPER | others).notes
    assert note.startswith(f"Ignored: '{'x' * 40}', 'obs_0', ")
    assert note.endswith("'obs_6' and 7,049 more.")


def test_advantages_under_an_unknown_name_are_not_passed_over():
    data = without(PAPER, "advantages") | {"returns": [2.25, 1, 5], "obs": 0, "Raw_Advantages": [7, 7, 7]}
    doubt = "'Raw_Advantages' was ignored: rename it advantages, or leave it out."
    report = check_arrays(data)
    assert (report.inconclusive, report.notes) == ([doubt], ["Ignored: 'obs', 'Raw_Advantages'."])
    assert check_arrays(data | PAPER).ok
    assert check_arrays(without(data, "Raw_Advantages")).ok
    assert check_arrays(without(data, "rewards") | {"value_loss": (0.0625 + 9 + 1) / 3}).ok


RATIOS = {"log_probs": [-1, -2], "old_log_probs": [-1, -1], "ratios": [1, np.exp(-1)], "clip_range": 0.2}


@pytest.mark.parametrize("name", ["advantages", "returns"])
def test_a_result_without_its_rewards_is_unproven(name):
    assert check_arrays(RATIOS | {name: [3, 1]}).inconclusive == [f"{name}: the file has no rewards."]


@pytest.mark.parametrize("later", [{"standardized": [1, -1]}, {"policy_loss": -(3 + np.exp(-1)) / 2}])
def test_advantages_without_rewards_may_be_the_input_of_a_later_stage(later):
    assert check_arrays(RATIOS | {"advantages": [3, 1]} | later).ok


def several(*rollouts):
    """Rollouts of three steps each, in one table."""
    columns = {name: np.ravel([each[name] for each in rollouts]) for name in PAPER if name not in HALVES}
    return (
        HALVES
        | columns
        | {"last_value": [8] * 3 * len(rollouts), "rollout": np.repeat(range(len(rollouts)), 3)}
    )


@pytest.mark.parametrize(
    ("rollouts", "accept", "verdict", "note"),
    [
        ([PAPER, PAPER], [], "conforms", "Of 2 rollouts, 2 were checked. This is the report on number 1."),
        (
            [PAPER, CROSSED, PAPER],
            [],
            "fault",
            "Of 3 rollouts, 2 were checked. This is the report on number 2.",
        ),
        (
            [PAPER, CROSSED, PAPER],
            ["trace-crosses-episode"],
            "convention",
            "Of 3 rollouts, 3 were checked. This is the report on number 2.",
        ),
    ],
)
def test_several_rollouts_get_the_report_of_the_worst(rollouts, accept, verdict, note):
    report = check_arrays(several(*rollouts), accept=accept)
    assert (report.verdict, report.notes) == (verdict, [note])


def test_a_number_of_environments_settles_the_order_of_rows_whose_steps_repeat():
    doubled = {name: np.repeat(PAPER[name], 2) for name in ("rewards", "values", "dones", "advantages")}
    table = HALVES | doubled | {"step": [0, 0, 1, 1, 2, 2]}
    assert refusal(check_arrays, table).startswith("steps repeat")
    assert check_arrays(table, num_envs=2).verdict == "conforms"


POLICY = {"logits": np.log([[0.25, 0.75], [0.5, 0.5], [0.125, 0.875]]), "Action": [0, 1, 1]}


def test_a_distribution_is_checked_beside_the_rollout_and_its_faults_can_be_accepted():
    report = check_arrays(PAPER | POLICY | {"log_probs": np.log([0.25, 0.5, 0.875])})
    assert (report.verdict, report.checked, report.notes) == ("conforms", ["advantages", "log_probs"], [])
    doubled = POLICY | {"logits": POLICY["logits"] + 1, "log_probs": np.log([0.25, 0.5, 0.875]) + 1}
    assert check_arrays(doubled, accept=["softmax-missing"]).verdict == "convention"


def test_a_distribution_without_log_probabilities_is_listed_as_ignored():
    assert check_arrays(PAPER | POLICY | {"obs": 0}).notes == ["Ignored: 'obs', 'Action', 'logits'."]


def test_an_array_may_be_given_as_a_setting():
    cleanrl = PAPER | {"dones": [1, 0, 1]}
    assert check_arrays(cleanrl, next_done=0).verdict == "conforms"


@pytest.mark.parametrize("options", [{"layout": "batch-major"}, {"num_envs": 3}])
def test_a_table_that_labels_its_environments_needs_no_flag_and_obeys_none(options):
    doubled = {name: PAPER[name][::-1] * 2 for name in ("rewards", "values", "dones", "advantages")}
    table = HALVES | doubled | {"env": [0, 0, 0, 1, 1, 1], "step": [2, 1, 0] * 2}
    assert check_arrays(table, **options).verdict == "conforms"


def test_labels_of_whole_rows_leave_the_layout_to_the_user():
    rows = {name: [PAPER[name]] * 2 for name in ("rewards", "values", "dones", "advantages")}
    assert check_arrays(HALVES | rows | {"env": [0, 1]}, layout="batch-major").verdict == "conforms"


def test_rollouts_that_fit_different_settings_are_inconclusive():
    parts = [without(estimate(collect() | {"gae_lambda": each}), "gae_lambda") for each in (0.8, 0.5, 0.8)]
    stacked = {name: [part[name] for part in parts] for name in parts[0]}
    report = check_arrays(stacked | {"rollout": [0, 1, 2]})
    assert report.inconclusive == ["gae_lambda fits as 0.5, 0.8 in different rollouts: give it."]
    assert check_arrays({name: each[::2] for name, each in stacked.items()} | {"rollout": [0, 1]}).ok


def test_a_distribution_may_have_more_axes_than_a_rollout():
    assert check_arrays(PAPER | {"logits": np.zeros((3, 1, 4))}).verdict == "conforms"
