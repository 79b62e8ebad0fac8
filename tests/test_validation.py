import math

import pydantic
import pytest

from refppo import Config
from tests.helpers import refuses

THEIR_WORDS = {
    "Stable-Baselines3": {
        "n_steps": "rollout_steps",
        "n_epochs": "epochs",
        "n_envs": "num_envs",
        "batch_size": "minibatch_size",
        "ent_coef": "entropy_coef",
        "vf_coef": "value_coef",
        "total_timesteps": "total_steps",
        "clip_range_vf": "value_clip_range",
        "normalize_advantage": "standardize_advantages",
        "net_arch": "hidden_sizes",
        "log_std_init": "initial_std",
    },
    "CleanRL": {
        "clip_coef": "clip_range",
        "update_epochs": "epochs",
        "num_steps": "rollout_steps",
        "num_minibatches": "minibatch_size",
        "anneal_lr": "decay_learning_rate",
        "clip_vloss": "value_clip_range",
        "norm_adv": "standardize_advantages",
    },
    "RLlib": {
        "lr": "learning_rate",
        "lambda_": "gae_lambda",
        "clip_param": "clip_range",
        "entropy_coeff": "entropy_coef",
        "vf_loss_coeff": "value_coef",
        "num_epochs": "epochs",
        "num_env_runners": "num_envs",
        "num_envs_per_env_runner": "num_envs",
        "train_batch_size_per_learner": "rollout_steps",
        "grad_clip": "max_grad_norm",
        "kl_target": "target_kl",
        "vf_clip_param": "value_clip_range",
        "fcnet_hiddens": "hidden_sizes",
        "use_lstm": "memory_size",
        "lstm_cell_size": "memory_size",
        "max_seq_len": "sequence_length",
    },
    "ML-Agents": {
        "lambd": "gae_lambda",
        "beta": "entropy_coef",
        "epsilon": "clip_range",
        "num_epoch": "epochs",
        "time_horizon": "rollout_steps",
        "max_steps": "total_steps",
        "buffer_size": "rollout_steps",
        "learning_rate_schedule": "decay_learning_rate",
        "normalize": "normalize_observations",
        "strength": "reward_strength",
        "num_layers": "hidden_sizes",
        "hidden_units": "hidden_sizes",
    },
    "others": {"gae_tau": "gae_lambda", "lam": "gae_lambda", "eps_clip": "clip_range"},
}


@pytest.mark.parametrize("library", THEIR_WORDS)
def test_another_librarys_word_is_answered_with_ours(library):
    for theirs, ours in THEIR_WORDS[library].items():
        with refuses(f"there is no setting '{theirs}'; here it is called {ours}"):
            Config(**{theirs: 1})


def test_a_misspelt_setting_is_answered_with_the_nearest():
    with refuses("there is no setting 'gama'; did you mean gamma?"):
        Config(gama=0.9)


@pytest.mark.parametrize("name", ["colour", "self", "l"])
def test_an_unknown_setting_points_to_the_list(name):
    with refuses(f"there is no setting '{name}'; `refppo train --help` lists them"):
        Config(**{name: 1})


@pytest.mark.parametrize("number", [math.nan, math.inf])
def test_a_number_that_is_not_finite_is_refused(number):
    with refuses(f"learning_rate is {number}: Input should be a finite number"):
        Config(learning_rate=number)


@pytest.mark.parametrize("name", ["epochs", "gamma", "seed"])
def test_true_is_no_number(name):
    with refuses(f"{name} is True: it is no switch, and takes a value"):
        Config(**{name: True})


def test_a_count_may_be_written_as_a_float_only_if_it_is_whole():
    assert Config(total_steps=1e6).total_steps == 1_000_000
    with refuses("epochs is 2.5: Input should be a valid integer, got a number with a fractional part"):
        Config(epochs=2.5)


def test_a_config_cannot_change_behind_a_trainers_back():
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        Config().gamma = 2


def test_every_setting_carries_its_reason():
    assert all(field.description for field in Config.model_fields.values())


@pytest.mark.parametrize("word", ["None", "none"])
def test_the_word_none_turns_off_a_setting_that_can_be_off_and_is_refused_for_any_other(word):
    assert Config(target_kl=word).target_kl is None
    with refuses(f"gamma is '{word}': Input should be a valid number, unable to parse string as a number"):
        Config(gamma=word)
