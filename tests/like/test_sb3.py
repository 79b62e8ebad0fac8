"""Stable-Baselines3 itself gives the names and defaults. tests/core/test_witness.py compares the updates."""

import inspect
import math

import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy

from refppo import Config, InputError
from refppo.like import translate
from tests.helpers import refuses
from tests.like.helpers import converted, differences


def defaults(function):
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def test_every_argument_of_ppo_and_its_policy_is_known_and_has_the_same_default():
    of_ppo, of_policy = defaults(PPO), defaults(ActorCriticPolicy)
    del of_ppo["_init_setup_model"], of_ppo["policy_kwargs"], of_policy["use_sde"]
    given = of_ppo | {"policy": "MlpPolicy", "policy_kwargs": of_policy | {"normalize_images": False}}
    assert converted("sb3", **given) == converted("sb3", policy_kwargs=None) == converted("sb3")
    assert differences("sb3", **given) == [
        "These do not affect learning, and are not applied: "
        "stats_window_size, tensorboard_log, verbose, device."
    ]


def test_by_default_there_is_one_environment_with_nothing_normalised_scaled_or_decayed():
    off = "decay_learning_rate normalize_observations scale_rewards scale_actions pessimistic_value_clip"
    sizes = {"num_envs": 1, "rollout_steps": 2048, "minibatch_size": 64, "learning_rate": 3e-4}
    expected = Config(standardize_by_minibatch=True, **sizes, **dict.fromkeys(off.split(), False))
    assert converted("sb3") == expected
    assert translate("sb3", [], {}).report.split("\n- ")[1:] == [
        "A seed gives other random numbers here, so compare several seeds of each.",
        "Images, if any, are not divided by 255 here, and a bit of a MultiBinary action has two logits.",
    ]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"n_timesteps": 1e6, "n_envs": 8, "seed": 0}, {"total_steps": 10**6, "num_envs": 8, "seed": 0}),
        ({"total_timesteps": 5, "target_kl": 0.5}, {"total_steps": 5, "target_kl": 0.75}),
        ({"learning_rate": "lin_0.5"}, {"learning_rate": 0.5, "decay_learning_rate": True}),
        ({"clip_range": "lin_0.5"}, {"clip_range": 0.5, "decay_clip_range": True}),
        ({"normalize": True}, {"normalize_observations": True, "scale_rewards": True}),
        ({"normalize": False}, {"normalize_observations": False, "scale_rewards": False}),
        ({"normalize": "{'norm_obs': False}"}, {"normalize_observations": False, "scale_rewards": True}),
        ({"normalize": {"norm_reward": False}}, {"normalize_observations": True, "scale_rewards": False}),
        ({"log_std_init": -50}, {"initial_std": math.exp(-50)}),
        ({"log_std_init": 50}, {"initial_std": math.exp(50)}),
        ({"net_arch": {"pi": [8], "vf": [4]}}, {"hidden_sizes": (8,)}),
        ({"net_arch": []}, {"hidden_sizes": ()}),
        (
            {"policy_kwargs": "dict(ortho_init=False,\n activation_fn=nn.GELU, net_arch=[9])"},
            {"orthogonal_init": False, "activation": "gelu", "hidden_sizes": (9,)},
        ),
    ],
)
def test_their_numbers_are_converted(theirs, ours):
    assert dict(converted("sb3", **theirs)).items() >= ours.items()


@pytest.mark.parametrize("arguments", [None, {}, {"eps": 0.5}])
def test_adams_epsilon_is_the_one_that_stable_baselines3_ends_up_with(arguments):
    peer = PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"optimizer_kwargs": arguments})
    assert converted("sb3", optimizer_kwargs=arguments).adam_epsilon == peer.policy.optimizer.defaults["eps"]


@pytest.mark.parametrize(
    ("value", "rule"), [(50.5, "less than or equal to 50"), (-50.5, "greater than or equal to -50")]
)
def test_a_standard_deviation_that_could_overflow_is_refused(value, rule):
    with refuses(f"log_std_init is {value}: Input should be {rule}"):
        converted("sb3", log_std_init=value)


@pytest.mark.parametrize("name", ["learning_rate", "clip_range", "clip_range_vf"])
def test_a_schedule_that_refppo_lacks_is_refused_by_name(name):
    with refuses(f"{name} is a schedule that refppo lacks; give a number, or one that falls linearly to 0"):
        converted("sb3", **{name: math.sqrt})


def test_a_setting_under_two_names_is_refused():
    with refuses("total_timesteps is given twice, once under another name; keep one"):
        converted("sb3", n_timesteps=1, total_timesteps=2)


@pytest.mark.parametrize("name", ["normalize", "policy_kwargs"])
def test_nested_settings_that_are_no_mapping_are_refused(name):
    with refuses(f"{name} is 3; give a mapping, or text such as 'dict(key=1)'"):
        converted("sb3", **{name: 3})


def test_the_normalisers_discount_is_not_taken_for_ppos():
    with refuses(
        "normalize has the key 'gamma'; refppo takes only norm_obs, norm_reward, clip_obs, clip_reward"
    ):
        converted("sb3", normalize={"gamma": 0.5})


SCHEDULE = "A schedule is read before each rollout here, and after it there: one update later."


@pytest.mark.parametrize(
    ("theirs", "line"),
    [
        ({"learning_rate": "lin_1"}, SCHEDULE),
        ({"clip_range": "lin_1"}, SCHEDULE),
        ({"clip_range_vf": "lin_1"}, "clip_range_vf stays at its first value."),
        ({"net_arch": {"pi": [8], "vf": [4]}}, "The critic has the actor's layers, [8], and not [4]."),
        (
            {"optimizer_kwargs": {"eps": 1, "betas": (0, 0), "amsgrad": True}},
            "These optimizer_kwargs are not applied: betas, amsgrad.",
        ),
        ({"norm_obs": True}, "Observation statistics change after each update here, and at each step there."),
        (
            {"norm_reward": True},
            "The reward scale changes once a rollout here, and at each step there. Here it is also at least "
            "a fifth of the mean discounted sum, and recovers from an outlier.",
        ),
        ({"optimizer_class": torch.optim.SGD}, "optimizer_class='SGD' is not applied: refppo uses Adam."),
    ],
)
def test_what_is_only_nearly_the_same_is_reported(theirs, line):
    assert differences("sb3", **theirs) == [line]


LACKING = {
    "give an encoder to get other features than the flat observation": {
        "policy": "CnnPolicy",
        "features_extractor_class": "NatureCNN",
        "features_extractor_kwargs": {"features_dim": 8},
    },
    "refppo has no gSDE, and the same log_std_init gives its plain Gaussian another amount of noise": {
        "use_sde": True,
        "sde_sample_freq": 4,
        "full_std": False,
        "use_expln": True,
    },
    "wrap the environment yourself, in a function that you give as the environment": {
        "env_wrapper": ["minigrid.wrappers.FlatObsWrapper"],
        "vec_env_wrapper": "mine.Wrapper",
        "frame_stack": 4,
    },
    "refppo has one kind of rollout": {"rollout_buffer_class": "Mine", "rollout_buffer_kwargs": {"a": 1}},
    "refppo clips at 10": {"clip_obs": 5, "clip_reward": 11},
    "refppo clips actions": {"squash_output": True},
    "actor and critic share any encoder": {"share_features_extractor": False},
    "use normalize_observations, or divide in an encoder": {"normalize_images": True},
    "write a loop of your own around trainer.step()": {"callback": "mine.Callback"},
}


@pytest.mark.parametrize("advice", LACKING)
def test_what_refppo_lacks_changes_nothing_and_is_reported_with_advice(advice):
    given = LACKING[advice]
    assert converted("sb3", **given) == converted("sb3")
    assert differences("sb3", **given) == [
        f"{name}={given[name]!r} is not applied: {advice}." for name in given
    ]


def test_what_refppo_does_anyway_is_not_reported():
    normalize = {"clip_obs": 10.0, "clip_reward": 10}
    given = {"policy": "MultiInputPolicy", "optimizer_class": "th.optim.Adam", "normalize": normalize}
    assert differences("sb3", clip_range_vf=0.5, **given) == differences("sb3", normalize=True)


def test_a_setting_in_the_wrong_place_or_left_empty_is_refused():
    with pytest.raises(
        InputError, match=r"^policy_kwargs has the key 'learning_rate'; refppo takes only net_"
    ):
        converted("sb3", policy_kwargs={"learning_rate": 0.1})
    with refuses("max_grad_norm is None: Input should be a valid number"):
        converted("sb3", max_grad_norm=None)


@pytest.mark.parametrize("name", ["n_timesteps", "normalize"])
def test_a_name_of_the_zoos_is_recognised_in_an_ordinary_config(name):
    with pytest.raises(InputError, match="it is one of Stable-Baselines3's PPO"):
        Config(**{name: 1})
