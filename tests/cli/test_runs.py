import json
import re
import sys
from pathlib import Path

import pytest

from refppo import load
from refppo.episode import load_episodes
from refppo.runs.evaluation import evaluate
from refppo.runs.log import read_log
from tests.runs.helpers import Paid, forge, logged_steps, train

PAID = "tests.runs.helpers:Paid"
TINY = "--num-envs 1 --rollout-steps 2 --epochs 1 --hidden-sizes 2 --eval-episodes 2 --seed 5"


def test_training_prints_its_result_on_standard_output_and_its_progress_on_standard_error(refppo):
    status, output, errors = refppo(f"train {PAID} {TINY} --total-steps 6 --out run")
    rows = read_log(Path("run"))
    seconds = [sum(row["seconds"][part] for row in rows) for part in ("environment", "acting", "learning")]
    assert (status, output.splitlines()) == (
        0,
        [
            "Stopped by total_steps at step 6, with seed 5: run",
            "Seconds: environment {:.1f}, acting {:.1f}, learning {:.1f}".format(*seconds),
            "Mean return 6.00 (std 0.00) over 2 episodes",
        ],
    )
    assert re.fullmatch(r"Training in run with seed 5\nreturn 6\.0 \S+ 100% \S+\n", errors)


def test_before_any_episode_has_ended_the_return_is_unknown(refppo):
    assert "\nreturn unknown " in refppo(f"train {PAID} {TINY} --total-steps 2")[2]


def test_a_terminal_sees_the_bar_while_training_runs(refppo, monkeypatch):
    refppo(f"train {PAID} {TINY} --total-steps 2")  # whatever an earlier command wrote to
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    errors = refppo(f"train {PAID} {TINY} --total-steps 6")[2]
    assert errors.index("return unknown") < errors.index("100%")


def test_flags_override_the_config_file_which_may_name_the_environment(refppo):
    Path("a.yaml").write_text(f"env: {PAID}\ngamma: 0.5\ntotal_steps: 99\n")
    refppo(f"train --config a.yaml {TINY} --total-steps 2 --out a")
    refppo(f"train tests.environments:Drift --config a.yaml {TINY} --total-steps 2 --out b")
    assert (load("a").config.env, load("a").config.gamma, load("a").config.total_steps) == (PAID, 0.5, 2)
    assert load("b").config.env == "tests.environments:Drift"


def test_without_out_each_run_gets_a_new_folder_and_the_last_is_resumed_or_overwritten(refppo):
    first, second = Path("runs/tests-environments-Drift"), Path("runs/tests-environments-Drift-2")
    line = f"train tests.environments:Drift {TINY} --total-steps"
    refppo(f"{line} 2"), refppo(f"{line} 4"), refppo(f"{line} 6 --resume")
    assert (logged_steps(first), logged_steps(second)) == ([2], [2, 4, 6])
    refppo(f"{line} 2 --overwrite")
    assert (logged_steps(second), len(list(Path("runs").iterdir()))) == ([2], 2)


def test_an_existing_run_is_not_overwritten_unasked(refppo):
    train(Path("run"), 1)
    assert "already holds a run" in refppo(f"train {PAID} --out run")[2]


def test_resuming_a_finished_run_needs_only_its_folder_and_only_evaluates(refppo):
    train(Path("run"))
    status, output, errors = refppo("train --resume --out run")
    assert (status, len(output.splitlines()), errors) == (0, 2, "")


def test_resuming_says_when_the_environment_does_not_replay(refppo):
    train(Path("run"), 1, env="tests.runs.helpers:Unrepeatable")
    errors = refppo("train --resume --out run")[2]
    assert errors.startswith(
        "From here on the run may differ from an unbroken one: class Unrepeatable.seeds has a count, "
        "which cannot be saved; if its state outlives an episode, save it with methods state_dict and "
        "load_state_dict. The episodes do not replay from their seeds, so fresh episodes begin here.\n"
    )


@pytest.mark.parametrize("line", ["train", "train --resume", "train --out run"])
def test_training_needs_an_environment(refppo, line):
    message = "refppo: no environment was given; name one, as in `refppo train CartPole-v1`\n"
    assert refppo(line) == (2, "", message)


@pytest.mark.parametrize("line", ["CartPole-v1 --gamma 2", "Zzz-v0", f"{PAID} --env-kwargs rewards=[a]"])
def test_bad_input_gets_one_line_and_writes_nothing(refppo, line):
    status, output, errors = refppo(f"train {line}")
    assert (status, output, errors.count("\n"), list(Path().iterdir())) == (2, "", 1, [])


def test_evaluating_prints_json_of_the_likeliest_actions_from_seed_0(refppo):
    train(Path("run"), 1)
    status, output, errors = refppo("evaluate run --json")
    assert (status, json.loads(output), errors) == (0, evaluate(load("run"), seed=0)._asdict(), "")


def test_evaluating_can_sample_actions_from_a_seed(refppo):
    train(Path("run"), 1)
    expected = evaluate(load("run", stochastic=True, seed=3), seed=3)
    assert json.loads(refppo("evaluate run --json --stochastic --seed 3")[1]) == expected._asdict()


def test_evaluating_says_how_many_episodes_were_cut_off(refppo):
    train(Path("run"), 1, env=PAID)
    assert refppo("evaluate run --env tests.runs.test_evaluation:uneven --episodes 3 --max-steps 3")[1] == (
        "Mean return 4.00 (std 2.16) over 3 episodes\n"  # of 3, 7 and 2
        "1 of them had not ended after 3 steps, and were cut off\n"
    )


def test_evaluating_can_change_the_environments_arguments_record_and_film(refppo):
    train(Path("run"), 1, env=PAID)
    refppo("evaluate run --env-kwargs rewards=[4,5] --record played --video film.gif")
    assert [episode.get_return() for episode in load_episodes("played")] == [9, 9]
    assert Path("film.gif").read_bytes().startswith(b"GIF")


@pytest.mark.parametrize(("flag", "least"), [("seed", 0), ("episodes", 1), ("max-steps", 1)])
def test_too_small_a_number_is_refused_by_the_name_that_was_typed(refppo, flag, least):
    train(Path("run"), 1)
    message = f"refppo: {flag} is {least - 1}; give {least} or more\n"
    assert refppo(f"evaluate run --{flag} {least - 1}") == (2, "", message)
    assert refppo(f"evaluate run --{flag} {least}")[0] == 0


def test_a_strangers_run_cannot_call_a_library_function(refppo):
    train(Path("run"), 1)
    forge(Path("run"), env="os:mkdir", env_kwargs={"path": "intruder"})
    assert refppo("evaluate run")[2].endswith('{"path": "intruder"}, give os:mkdir as --env\n')
    assert not Path("intruder").exists()
    assert refppo("evaluate run --env tests.environments:Drift")[0] == 0


def test_a_strangers_environment_is_imported_only_if_the_user_names_it_or_has_trained_with_it(
    refppo, project
):
    train(Path("run"), 1)
    project("theirs.py", "from tests.environments import Drift")
    forge(Path("run"), env="theirs:Drift", env_kwargs={"length": 2})
    assert (refppo("evaluate run")[0], "theirs" in sys.modules) == (2, False)
    assert refppo("evaluate run --env theirs:Drift")[0] == 0
    del sys.modules["theirs"]
    assert refppo("evaluate run")[0] == 2
    assert refppo("train theirs:Drift --resume --out run")[0] == 0
    del sys.modules["theirs"]
    assert refppo("evaluate run")[0] == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--record run/checkpoint-000000000008.safetensors",
            "that name is a checkpoint's; choose another name",
        ),
        (
            "--record a.gif --video run/../a.gif",
            "--record and --video both name a.gif; give each a file of its own",
        ),
    ],
)
def test_an_output_that_would_replace_another_file_is_refused_before_anything_is_played(
    refppo, flags, message
):
    Path("run").mkdir()
    assert refppo(f"evaluate run {flags}")[2].replace(f"{Path.cwd()}/", "").endswith(f" {message}\n")


def test_training_names_an_earlier_checkpoint_that_scored_better(refppo):
    line = f"train {PAID} {TINY} --out run --keep-checkpoints 1 --total-steps"
    refppo(f"{line} 2")
    assert (
        "\nBest checkpoint, at 6.00: run/checkpoint-000000000002.safetensors\n"
        in refppo(f"{line} 4 --resume")[1]
    )


def test_an_encoder_that_has_moved_can_be_named(refppo):
    train(Path("run"), 1, encoder="tests.runs.helpers:encoder")
    forge(Path("run"), encoder="moved:encoder")
    assert refppo("evaluate run")[0] == 2
    assert refppo("evaluate run --encoder tests.runs.helpers:encoder")[0] == 0


def test_plotting_writes_curves_png_and_says_so(refppo):
    train(Path("run"), 1)
    assert refppo("plot run") == (0, "curves.png\n", "")
    assert Path("curves.png").exists()


def test_a_plot_replaces_only_a_file_that_the_user_named(refppo, monkeypatch):
    monkeypatch.setattr("refppo.runs.plots.plot", lambda runs, out: out.touch())
    monkeypatch.setattr(
        "refppo.cli.runs.count", lambda start: range(start, 9)
    )  # so that no search is endless
    printed = [refppo(f"plot run {flags}")[1].strip() for flags in ("", "", "", "--out curves.png")]
    assert printed == ["curves.png", "curves-2.png", "curves-3.png", "curves.png"]


def paid_twice(first=0, second=0):
    return Paid([first, second])


TWICE = f"{__name__}:paid_twice"


def test_a_flag_changes_one_argument_from_the_config_file_and_keeps_the_others(refppo):
    Path("a.yaml").write_text("env_kwargs: {first: 1, second: 2}\neval_env_kwargs: 7")
    flags = "--env-kwargs second=5 --eval-env-kwargs first=3"
    refppo(f"train {TWICE} --config a.yaml {TINY} --total-steps 2 {flags} --out run")
    assert load("run").config.env_kwargs == {"first": 1, "second": 5}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("", 1 + 2), (f"--env {TWICE}", 1 + 2), ("--env-kwargs second=5", 1 + 5), (f"--env {PAID}", 10)],
)
def test_evaluating_keeps_the_stored_arguments_of_whichever_environment_it_plays(refppo, flags, expected):
    testing = {"eval_env": TWICE, "eval_env_kwargs": {"first": 1, "second": 2}}
    train(Path("run"), 1, env=PAID, env_kwargs={"rewards": [10]}, **testing)
    assert json.loads(refppo(f"evaluate run --json {flags}")[1])["mean_return"] == expected


def stored(folder):
    return json.loads(Path(folder, "config.json").read_bytes())


def test_like_takes_their_flags_over_their_file_and_prints_the_differences_before_training(refppo):
    Path("ppo.yml").write_text("n_steps: 64\nbatch_size: 4\nnormalize: true\n")
    flags = "--n-steps 2 --net-arch [2] --no-ortho-init --use-sde --total-timesteps 2 --eval-episodes 1"
    status, output, errors = refppo(f"train {PAID} --like sb3 --config ppo.yml {flags} --out run")
    assert (status, "differs" in output) == (0, False)
    assert errors.startswith("What still differs from Stable-Baselines3's PPO:\n")
    assert "\n- use_sde=True is not applied" in errors
    expected = {"rollout_steps": 2, "minibatch_size": 4, "hidden_sizes": [2], "scale_rewards": True}
    assert stored("run").items() >= (expected | {"orthogonal_init": False, "eval_episodes": 1}).items()


def test_their_flags_are_refused_without_like_and_are_not_in_the_help(refppo):
    status, _, errors = refppo(f"train {PAID} --log-std-init 0.5")
    assert (status, errors) == (
        2,
        "refppo: there is no setting 'log_std_init'; it is one of Stable-Baselines3's PPO, "
        "which `--like sb3` and Config.like('sb3', ...) convert\n",
    )
    assert refppo(f"train {PAID} --like sb3 --n-step 1")[2].endswith("did you mean n_steps?\n")
    assert "log-std-init" not in refppo("train --help")[1]
    assert refppo("evaluate run --log-std-init 1")[2].startswith("refppo: cannot use --log-std-init")


def test_init_needs_no_environment_and_names_the_new_folder_after_the_old_runs(refppo):
    train(Path("old"), env="CartPole-v1")
    assert refppo("train --init ./old/ --total-steps 8")[0] == 0
    assert refppo("train --init ./old/ --total-steps 16 --resume")[0] == 0
    Path("old").rename("gone")
    assert refppo("train CartPole-v1 --init old --total-steps 24 --resume")[0] == 0
    assert stored("runs/CartPole-v1").items() >= {"env": "CartPole-v1", "init": "old"}.items()
