import math

import pytest

from refppo import Config
from tests.helpers import refuses

COUNTS = "total_steps num_envs rollout_steps epochs minibatch_size sequence_length action_repeat threads"
FRACTIONS = "gamma gae_lambda"
POSITIVE = "adam_epsilon max_grad_norm target_kl clip_range value_clip_range initial_std"
FROM_ZERO = "learning_rate value_coef entropy_coef reward_strength memory_size seed"


def test_the_defaults_that_come_from_the_ppo_paper():
    config = Config()
    # Schulman et al. 2017, table 3 (MuJoCo) and section 6.1.
    assert (config.gamma, config.gae_lambda, config.clip_range, config.epochs) == (0.99, 0.95, 0.2, 10)
    assert (config.hidden_sizes, config.entropy_coef) == ((64, 64), 0)
    # Table 5 (Atari), where a minibatch is 32 x 8.
    assert (config.rollout_steps, config.minibatch_size, config.decay_learning_rate) == (128, 32 * 8, True)


def test_the_defaults_that_are_shared_with_stable_baselines3():
    from stable_baselines3 import PPO

    peer, config = PPO("MlpPolicy", "CartPole-v1"), Config()
    assert (config.max_grad_norm, config.value_coef) == (peer.max_grad_norm, peer.vf_coef)
    assert config.initial_std == math.exp(peer.policy.log_std_init)
    assert config.adam_epsilon == peer.policy.optimizer.defaults["eps"]


def test_the_defaults_are_those_with_which_the_published_scores_were_measured():
    config = Config()
    assert (config.total_steps, config.num_envs, config.learning_rate) == (100_000, 16, 1e-3)
    assert (config.sequence_length, config.threads) == (8, 1)
    assert config.standardize_advantages is config.normalize_observations is config.scale_rewards is True


def test_the_default_is_plain_ppo_with_no_fixed_seed():
    config = Config()
    assert (config.memory_size, config.action_repeat, config.reward_strength) == (0, 1, 1)
    assert config.decay_clip_range is config.standardize_by_minibatch is False
    assert config.pessimistic_value_clip is config.orthogonal_init is config.scale_actions is True
    assert config.target_kl is config.value_clip_range is config.seed is None


@pytest.mark.parametrize(
    ("names", "allowed", "refused", "rule"),
    [
        (COUNTS, 1, 0, "greater than or equal to 1"),
        (FRACTIONS, 0, -0.001, "greater than or equal to 0"),
        (FRACTIONS, 1, 1.001, "less than or equal to 1"),
        (POSITIVE, 1e-9, 0, "greater than 0"),
        (FROM_ZERO, 0, -1, "greater than or equal to 0"),
        ("num_envs sequence_length memory_size", 100_000, 100_001, "less than or equal to 100000"),
        ("threads", 1024, 1025, "less than or equal to 1024"),
        (f"{POSITIVE} learning_rate value_coef", 1e30, 2e30, f"less than or equal to 1{30 * '0'}"),
    ],
)
def test_each_range_ends_where_the_setting_stops_making_sense(names, allowed, refused, rule):
    for name in names.split():
        assert getattr(Config(**{name: allowed}), name) == allowed
        with refuses(f"{name} is {refused}: Input should be {rule}"):
            Config(**{name: refused})


def test_a_layer_of_no_width_or_of_a_huge_one_is_refused():
    with refuses("hidden_sizes is 100001: Input should be less than or equal to 100000"):
        Config(hidden_sizes=[100_001])
    with refuses("hidden_sizes is 0: Input should be greater than or equal to 1"):
        Config(hidden_sizes=[64, 0])


def test_like_gives_an_ordinary_config_and_prints_the_differences_on_standard_error(capsys):
    config = Config.like("sb3", n_steps=512, log_std_init=-1, threads=2)
    assert (config.rollout_steps, config.initial_std, config.threads) == (512, math.exp(-1), 2)
    assert config == Config(**dict(config))
    output, errors = capsys.readouterr()
    assert (output, errors.splitlines()[0]) == ("", "What still differs from Stable-Baselines3's PPO:")


def test_like_prints_nothing_for_settings_that_it_refuses(capsys):
    with refuses("gamma is 2: Input should be less than or equal to 1"):
        Config.like("sb3", gamma=2)
    with refuses("there is no setting 'library'; `refppo train --help` lists them"):
        Config.like("sb3", library=2)
    assert capsys.readouterr() == ("", "")


def test_another_librarys_setting_is_sent_to_be_converted_and_never_renamed():
    with refuses(
        "there is no setting 'num_minibatches'; it is one of CleanRL's ppo.py, "
        "which `--like cleanrl` and Config.like('cleanrl', ...) convert"
    ):
        Config(num_minibatches=4)
