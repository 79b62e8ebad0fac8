import json
from pathlib import Path

import pytest

from tests.arena.helpers import Bids
from tests.environments import TERMINATED, Scripted
from tests.runs.helpers import train

BIDS = "tests.arena.helpers:Bids"
UNEVEN = "--env-kwargs bonuses=[1,0]"
MADE = f'{BIDS} was made with {{"bonuses": [1, 0]}}\n'
NO_INTERVAL = (
    "An interval needs 30 episodes or deals, with returns that differ. "
    "A deal is one seed, played from every seat."
)


def test_a_tournament_prints_the_rows_score_against_the_column(refppo):
    assert refppo(f"tournament {BIDS} fixed:0 fixed:01 --episodes 2 {UNEVEN}") == (
        0,
        "          fixed:0  fixed:01\nfixed:0   0.500    0.250\nfixed:01  0.750    0.500\n" + MADE,
        "",
    )
    assert not list(Path().iterdir())


def test_columns_line_up_under_a_name_of_wide_characters(refppo):
    train(Path("基线基线"), 1, env=BIDS)
    assert refppo(f"tournament {BIDS} 基线基线")[1] == f"{' ' * 10}基线基线\n基线基线  0.500\n"


def test_a_tournament_as_json(refppo):
    status, output, _ = refppo(f"tournament {BIDS} fixed:0 fixed:1 --episodes 2 --json")
    expected = {
        "game": BIDS,
        "env_kwargs": {},
        "agents": ["fixed:0", "fixed:1"],
        "episodes": 2,
        "matrix": [[0.5, 0], [1, 0.5]],
    }
    assert (status, json.loads(output)) == (0, expected)


def test_a_tournament_is_played_in_this_process_unless_workers_are_asked_for(refppo, monkeypatch):
    monkeypatch.setattr("tests.arena.helpers.Local", Bids, raising=False)
    assert refppo("tournament tests.arena.helpers:Local random fixed:1 --episodes 1")[0] == 0


def test_a_tournament_draws_a_heat_map(refppo):
    assert refppo(f"tournament {BIDS} fixed:3 --plot map.svg")[0] == 0
    assert all(f"<!-- {text} -->" in Path("map.svg").read_text() for text in ("fixed:3", "0.50"))


def test_a_benchmark_of_a_game_prints_wins_draws_and_losses(refppo):
    assert refppo(f"benchmark {BIDS} fixed:1 fixed:2 --episodes 2 {UNEVEN}") == (
        0,
        "task                      agent    mean return  95% interval  wins  draws  losses\n"
        "tests.arena.helpers:Bids  fixed:1  1.500        unknown       0     1      1\n"
        "tests.arena.helpers:Bids  fixed:2  2.500        unknown       1     1      0\n"
        f"{MADE}{NO_INTERVAL}\n",
        "",
    )


def test_a_benchmark_of_one_agent_tasks_has_a_row_for_each_and_says_what_was_cut_off(refppo):
    _, output, _ = refppo(
        "benchmark tests.environments:Scripted,CartPole-v1 random --episodes 1 --max-steps 3"
    )
    assert output.splitlines() == [
        "task                         agent   mean return  95% interval",
        "tests.environments:Scripted  random  6.000        unknown",
        "CartPole-v1                  random  3.000        unknown",
        "CartPole-v1: 1 of 1 episodes were cut off before they had ended",
        NO_INTERVAL,
    ]


def test_a_benchmark_of_one_task_is_a_table_of_one_row(refppo):
    _, output, _ = refppo(f"benchmark {__name__}:alternating random --episodes 30")
    # With two more zeros, the mean is 30 / 32, s is 1.014 and tables give t = 2.040.
    assert output.splitlines()[1:] == [f"{__name__}:alternating  random  1.000        0.572 to 1.428"]
    _, output, _ = refppo(
        f"benchmark {__name__}:alternating,tests.environments:Scripted random --episodes 30"
    )
    assert output.splitlines()[-1] == NO_INTERVAL


def alternating():
    return Scripted(([0], TERMINATED), ([2], TERMINATED))


@pytest.mark.parametrize("command", ["tournament", "benchmark"])
def test_a_run_plays_its_game_as_it_trained_and_the_output_says_so(refppo, monkeypatch, command):
    train(Path("run"), 1, env=BIDS, env_kwargs={"bonuses": [1, 0]})
    assert MADE in refppo(f"{command} {BIDS} run random --episodes 1")[1]
    monkeypatch.setattr("tests.arena.helpers.Other", Bids, raising=False)
    unused = f'A run trained on {BIDS} with {{"bonuses": [1, 0]}}; other tasks do not get these'
    assert unused in refppo(f"{command} tests.arena.helpers:Other run random --episodes 1")[1].splitlines()
    assert unused not in refppo(f"benchmark {BIDS},tests.arena.helpers:Other run random --episodes 1")[1]


def test_a_benchmark_as_json_with_one_agent_in_every_seat(refppo):
    status, output, _ = refppo(f"benchmark {BIDS} fixed:1 --every-seat --episodes 2 {UNEVEN} --json")
    same = {"task": BIDS, "env_kwargs": {"bonuses": [1, 0]}, "draws": 0, "cut_off": 0}
    scores = [
        same | {"agent": "fixed:1 in seat 0", "mean_return": 2, "interval": None, "wins": 2, "losses": 0},
        same | {"agent": "fixed:1 in seat 1", "mean_return": 1, "interval": None, "wins": 0, "losses": 2},
    ]
    assert (status, json.loads(output)) == (0, {"episodes": 2, "scores": scores})


@pytest.mark.parametrize("command", ["tournament", "benchmark"])
class TestBoth:
    def test_a_run_takes_its_likeliest_action_unless_told_to_sample(self, refppo, command):
        train(Path("run"), 1, env=BIDS)
        line = f"{command} {BIDS} run run --episodes 5 --env-kwargs rounds=9 --json"
        likeliest, sampled = (json.loads(refppo(line + flag)[1]) for flag in ("", " --stochastic"))
        # Two copies that do not sample make the same bid, and draw every game.
        assert likeliest.get("matrix") == [[0.5] * 2] * 2 or likeliest["scores"][0]["draws"] == 5
        assert sampled != likeliest

    def test_a_runs_encoder_can_be_named(self, refppo, command):
        train(Path("run"), 1, env=BIDS)
        assert "cannot import 'moved:away'" in refppo(f"{command} {BIDS} run random --encoder moved:away")[2]

    @pytest.mark.parametrize(
        ("words", "message"),
        [
            ("rando", "there is no agent 'rando'; give a run's folder, random or fixed:ACTION"),
            ("fixed:5", "the fixed action 5 is not in Discrete(5); give one that is"),
            ("random --episodes 0", "episodes is 0: Input should be greater than or equal to 1"),
            ("random --seed -1", "seed is -1: Input should be greater than or equal to 0"),
            ("random --max-steps 0", "max_steps is 0: Input should be greater than or equal to 1"),
        ],
    )
    def test_bad_input_gets_one_line(self, refppo, command, words, message):
        assert refppo(f"{command} {BIDS} random {words}") == (2, "", f"refppo: {message}\n")


def test_a_bad_number_of_workers_leaves_no_picture(refppo):
    assert refppo(f"tournament {BIDS} random --workers 0 --plot a.png") == (
        2,
        "",
        "refppo: workers is 0; give 1 or more\n",
    )
    assert not list(Path().iterdir())


@pytest.mark.parametrize("command", ["tournament", "benchmark"])
def test_the_help_explains_the_arguments_that_both_commands_take(refppo, command):
    text = " ".join(refppo(f"{command} --help")[1].split())
    for explained in [
        "AGENTS Each is a run's folder, random, or fixed:ACTION. options:",
        "SEED The first seed. Later episodes or deals count up from it. Default: 0",
        "MAX_STEPS The most moves that one seat may make;",
        "...] Arguments for the game or task, as key=value; they replace those that a run trained with. --",
        "--stochastic Runs sample their actions as in training, instead of acting deterministically. --",
        "ENCODER The runs' encoder, as module:function, if it has moved or is not trusted. --",
    ]:
        assert explained in text
    assert text.endswith("--json Print the result as JSON.")
