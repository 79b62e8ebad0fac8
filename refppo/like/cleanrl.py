"""The arguments of CleanRL's ppo.py and ppo_continuous_action.py."""

from collections.abc import Iterator
from typing import Any, ClassVar

from refppo.errors import InputError
from refppo.like.library import OBSERVATION_STATISTICS, RANDOM_NUMBERS, REWARD_STATISTICS, Library
from refppo.validation import Count, Positive, Size, Weight

IDLE = (
    "env_id exp_name torch_deterministic cuda track wandb_project_name wandb_entity capture_video save_model "
    "upload_model hf_entity batch_size num_iterations"  # the script overwrites the last two
)


class CleanRL(Library):
    title = "CleanRL's ppo.py"
    idle = IDLE.split()
    normalizes: ClassVar[bool] = False

    # Those of type Any have the same name in a Config, which checks them.
    seed: Any = 1
    total_timesteps: Count = 500_000
    learning_rate: Any = 2.5e-4
    num_envs: Size = 4
    num_steps: Count = 128
    anneal_lr: bool = True
    gamma: Any = 0.99
    gae_lambda: Any = 0.95
    num_minibatches: Count = 4
    update_epochs: Count = 4
    norm_adv: bool = True
    clip_coef: Positive = 0.2
    clip_vloss: bool = True
    ent_coef: Weight = 0.01
    vf_coef: Weight = 0.5
    max_grad_norm: Any = 0.5
    target_kl: Any = None

    @property
    def steps_per_update(self) -> int:
        return self.num_envs * self.num_steps

    def convert(self) -> dict[str, Any]:
        if self.num_minibatches > self.steps_per_update:
            raise InputError(
                f"num_minibatches is {self.num_minibatches}, but a rollout has only "
                f"{self.steps_per_update} steps; lower it, or raise num_steps"
            )
        return {
            "seed": self.seed,
            "total_steps": self.total_timesteps,
            "num_envs": self.num_envs,
            "rollout_steps": self.num_steps,
            "epochs": self.update_epochs,
            "minibatch_size": self.steps_per_update // self.num_minibatches,
            "learning_rate": self.learning_rate,
            "decay_learning_rate": self.anneal_lr,
            "max_grad_norm": self.max_grad_norm,
            "target_kl": self.target_kl,
            "gamma": self.gamma,
            "gae_lambda": self.gae_lambda,
            "clip_range": self.clip_coef,
            "value_clip_range": self.clip_coef if self.clip_vloss else None,
            "value_coef": self.vf_coef / 2,  # its value loss is half the mean squared error
            "entropy_coef": self.ent_coef,
            "standardize_advantages": self.norm_adv,
            "standardize_by_minibatch": True,
            "normalize_observations": self.normalizes,
            "scale_rewards": self.normalizes,
            "scale_actions": False,
        }

    def differences(self) -> Iterator[str]:
        yield RANDOM_NUMBERS
        yield "A time limit is bootstrapped here. There it counts as a termination, a bug that is not copied."
        if self.total_timesteps % self.steps_per_update:
            yield "total_timesteps is rounded up to whole rollouts here, and down there."
        if self.target_kl:
            yield "target_kl ends an update before the next minibatch here, and after the epoch there."
        if self.normalizes:
            yield from (OBSERVATION_STATISTICS, REWARD_STATISTICS)
            yield "All environments share these statistics here. There each has its own."
        else:
            yield "That script takes only Discrete actions. For Box actions, ask for 'cleanrl-continuous'."


class CleanRLContinuous(CleanRL):
    title = "CleanRL's ppo_continuous_action.py"
    normalizes = True

    total_timesteps: Count = 1_000_000
    learning_rate: Any = 3e-4
    num_envs: Size = 1
    num_steps: Count = 2048
    num_minibatches: Count = 32
    update_epochs: Count = 10
    ent_coef: Weight = 0.0
