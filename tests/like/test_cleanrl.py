"""The expected values were read from the two scripts."""

import pytest

from refppo import Config
from refppo.like import translate
from tests.helpers import refuses
from tests.like.helpers import converted, differences

BOTH = {"seed": 1, "value_clip_range": 0.2, "value_coef": 0.25}
BOTH |= {"standardize_by_minibatch": True, "scale_actions": False}


def test_ppo_py_trains_on_4_minibatches_of_128_steps_with_nothing_normalised():
    sizes = {"total_steps": 500_000, "num_envs": 4, "rollout_steps": 128, "epochs": 4, "minibatch_size": 128}
    raw = {"normalize_observations": False, "scale_rewards": False}
    assert converted("cleanrl") == Config(learning_rate=2.5e-4, entropy_coef=0.01, **sizes, **raw, **BOTH)


def test_the_continuous_script_trains_on_32_minibatches_of_64_steps_and_normalises():
    sizes = {"total_steps": 10**6, "num_envs": 1, "rollout_steps": 2048, "epochs": 10, "minibatch_size": 64}
    assert converted("cleanrl-continuous") == Config(learning_rate=3e-4, **sizes, **BOTH)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"num_envs": 3, "num_steps": 5, "num_minibatches": 4}, {"minibatch_size": 3}),
        ({"num_minibatches": 512}, {"minibatch_size": 1}),
        ({"clip_coef": 0.1}, {"clip_range": 0.1, "value_clip_range": 0.1}),
        ({"clip_vloss": False}, {"value_clip_range": None}),
        ({"vf_coef": 1, "target_kl": 0.02}, {"value_coef": 0.5, "target_kl": 0.02}),
        ({"anneal_lr": False}, {"decay_learning_rate": False, "standardize_advantages": True}),
        ({"norm_adv": False}, {"standardize_advantages": False}),
        ({"gamma": 0.5, "gae_lambda": 0.25}, {"gamma": 0.5, "gae_lambda": 0.25}),
    ],
)
def test_their_numbers_are_converted(theirs, ours):
    assert dict(converted("cleanrl", **theirs)).items() >= ours.items()


def test_more_minibatches_than_steps_are_refused():
    with refuses("num_minibatches is 513, but a rollout has only 512 steps; lower it, or raise num_steps"):
        converted("cleanrl", num_minibatches=513)


def test_the_report_names_the_bug_that_is_not_copied():
    assert translate("cleanrl", [], {}, {"total_timesteps": 1024}).report == (
        "What still differs from CleanRL's ppo.py:\n"
        "- A seed gives other random numbers here, so compare several seeds of each.\n"
        "- A time limit is bootstrapped here. There it counts as a termination, a bug that is not copied.\n"
        "- That script takes only Discrete actions. For Box actions, ask for 'cleanrl-continuous'."
    )


def test_the_continuous_report_has_the_rounding_of_steps_and_the_normalisers():
    title, _, _, rounding, observations, rewards, shared = translate(
        "cleanrl-continuous", [], {}
    ).report.split("\n- ")
    assert title == "What still differs from CleanRL's ppo_continuous_action.py:"
    assert rounding == "total_timesteps is rounded up to whole rollouts here, and down there."
    assert [observations, rewards] == differences("sb3", normalize=True)
    assert shared == "All environments share these statistics here. There each has its own."


def test_an_early_stop_is_reported_as_different():
    assert differences("cleanrl", target_kl=0.01) == [
        "target_kl ends an update before the next minibatch here, and after the epoch there."
    ]


def test_the_scripts_arguments_for_logging_are_accepted():
    given = {"env_id": "CartPole-v1", "capture_video": True, "hf_entity": "", "num_iterations": 0}
    assert converted("cleanrl", **given) == converted("cleanrl")
