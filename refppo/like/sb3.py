"""The arguments of Stable-Baselines3's PPO, of its policy and of VecNormalize, and those that RL Zoo adds."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field

from refppo.errors import InputError
from refppo.like.library import OBSERVATION_STATISTICS, RANDOM_NUMBERS, REWARD_STATISTICS, Library
from refppo.like.spellings import (
    read_activation,
    read_class,
    read_layers,
    read_mapping,
    read_schedule,
)
from refppo.validation import Count, Positive, Size, Weight

IDLE = "verbose device tensorboard_log stats_window_size monitor_kwargs"
OF_THE_POLICY = (
    "net_arch activation_fn ortho_init log_std_init full_std use_expln squash_output normalize_images "
    "features_extractor_class features_extractor_kwargs share_features_extractor "
    "optimizer_class optimizer_kwargs"
)
GSDE = "refppo has no gSDE, and the same log_std_init gives its plain Gaussian another amount of noise"
WRAP = "wrap the environment yourself, in a function that you give as the environment"
ENCODER = "give an encoder to get other features than the flat observation"
BUFFER = "refppo has one kind of rollout"
CLIPS_AT_10 = "refppo clips at 10"
NORMALIZERS = "norm_obs", "norm_reward"


class SB3(Library):
    title = "Stable-Baselines3's PPO"
    idle = IDLE.split()
    lacking: ClassVar[dict[str, tuple[Any, ...]]] = {
        "policy": (ENCODER, "MlpPolicy", "MultiInputPolicy"),
        "features_extractor_class": (ENCODER, "FlattenExtractor"),
        "features_extractor_kwargs": (ENCODER,),
        "share_features_extractor": ("actor and critic share any encoder", True),
        "normalize_images": ("use normalize_observations, or divide in an encoder", False),
        "use_sde": (GSDE, False),
        "sde_sample_freq": (GSDE, -1),
        "full_std": (GSDE, True),
        "use_expln": (GSDE, False),
        "squash_output": ("refppo clips actions", False),
        "optimizer_class": ("refppo uses Adam", "Adam"),
        "rollout_buffer_class": (BUFFER,),
        "rollout_buffer_kwargs": (BUFFER,),
        "clip_obs": (CLIPS_AT_10, 10),
        "clip_reward": (CLIPS_AT_10, 10),
        "env_wrapper": (WRAP,),
        "vec_env_wrapper": (WRAP,),
        "frame_stack": (WRAP,),
        "callback": ("write a loop of your own around trainer.step()",),
    }

    # Those of type Any have several forms, or have the same name in a Config, which checks them.
    seed: Any = None
    total_timesteps: Count | None = None
    n_envs: Size = 1
    n_steps: Count = 2048
    n_epochs: Count = 10
    batch_size: Count = 64
    learning_rate: Any = 3e-4
    max_grad_norm: Any = 0.5
    target_kl: Positive | None = None
    gamma: Any = 0.99
    gae_lambda: Any = 0.95
    clip_range: Any = 0.2
    clip_range_vf: Any = None
    vf_coef: Weight = 0.5
    ent_coef: Weight = 0.0
    normalize_advantage: bool = True
    norm_obs: bool = False
    norm_reward: bool = False
    net_arch: Any = None
    activation_fn: Any = "Tanh"
    ortho_init: bool = True
    log_std_init: Annotated[float, Field(ge=-50, le=50)] = 0.0
    optimizer_kwargs: dict[str, Any] | None = None

    @classmethod
    def names(cls) -> list[str]:
        return [*super().names(), "n_timesteps", "normalize", "policy_kwargs"]

    @classmethod
    def flatten(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for outer, value in settings.items():
            for name, part in _unpacked(outer, value).items():
                if name in flat:
                    raise InputError(f"{name} is given twice, once under another name; keep one")
                flat[name] = read_class(part) if part and name.endswith("_class") else part
        return flat

    def schedule(self, name: str) -> tuple[Any, bool]:
        return read_schedule(name, getattr(self, name))

    def decays(self, name: str) -> bool:
        return self.schedule(name)[1]

    def convert(self) -> dict[str, Any]:
        learning_rate, decay_learning_rate = self.schedule("learning_rate")
        clip_range, decay_clip_range = self.schedule("clip_range")
        settings: dict[str, Any] = {
            "seed": self.seed,
            "num_envs": self.n_envs,
            "rollout_steps": self.n_steps,
            "epochs": self.n_epochs,
            "minibatch_size": self.batch_size,
            "learning_rate": learning_rate,
            "decay_learning_rate": decay_learning_rate,
            # Any optimizer_kwargs replace its epsilon, which leaves torch's own.
            "adam_epsilon": 1e-5 if self.optimizer_kwargs is None else self.optimizer_kwargs.get("eps", 1e-8),
            "max_grad_norm": self.max_grad_norm,
            "target_kl": self.target_kl and 1.5 * self.target_kl,  # it stops at 1.5 times its target
            "gamma": self.gamma,
            "gae_lambda": self.gae_lambda,
            "clip_range": clip_range,
            "decay_clip_range": decay_clip_range,
            "value_clip_range": self.schedule("clip_range_vf")[0],
            "pessimistic_value_clip": False,
            "value_coef": self.vf_coef,
            "entropy_coef": self.ent_coef,
            "standardize_advantages": self.normalize_advantage,
            "standardize_by_minibatch": True,
            "normalize_observations": self.norm_obs,
            "scale_rewards": self.norm_reward,
            "hidden_sizes": read_layers(self.net_arch)[0],
            "activation": read_activation(self.activation_fn),
            "orthogonal_init": self.ortho_init,
            "scale_actions": False,
            "initial_std": math.exp(self.log_std_init),
        }
        return settings | ({"total_steps": self.total_timesteps} if self.total_timesteps is not None else {})

    def differences(self) -> Iterator[str]:
        yield RANDOM_NUMBERS
        yield "Images, if any, are not divided by 255 here, and a bit of a MultiBinary action has two logits."
        if self.decays("learning_rate") or self.decays("clip_range"):
            yield "A schedule is read before each rollout here, and after it there: one update later."
        if self.decays("clip_range_vf"):
            yield "clip_range_vf stays at its first value."
        actor, critic = read_layers(self.net_arch)
        if actor != critic:
            yield f"The critic has the actor's layers, {actor}, and not {critic}."
        if others := [name for name in self.optimizer_kwargs or {} if name != "eps"]:
            yield f"These optimizer_kwargs are not applied: {', '.join(others)}."
        if self.norm_obs:
            yield OBSERVATION_STATISTICS
        if self.norm_reward:
            yield REWARD_STATISTICS


def _unpacked(name: str, value: Any) -> dict[str, Any]:
    """The plain settings that this one expands to."""
    if name == "n_timesteps":
        return {"total_timesteps": value}
    if name == "policy_kwargs":
        return {} if value is None else read_mapping(name, value, OF_THE_POLICY.split())
    if name == "normalize":
        if isinstance(value, bool):
            return dict.fromkeys(NORMALIZERS, value)
        return dict.fromkeys(NORMALIZERS, True) | read_mapping(
            name, value, [*NORMALIZERS, "clip_obs", "clip_reward"]
        )
    return {name: value}
