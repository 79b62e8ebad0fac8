"""Settings that are checked once, and refused in one line."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from refppo.errors import InputError

OTHER_LIBRARIES = {
    "clip_range": "clip_coef clip_param epsilon eps_clip",
    "decay_learning_rate": "anneal_lr learning_rate_schedule",
    "entropy_coef": "beta ent_coef entropy_coeff",
    "epochs": "n_epochs num_epoch num_epochs update_epochs",
    "gae_lambda": "gae_tau lam lambd lambda lambda_",
    "hidden_sizes": "fcnet_hiddens hidden_units net_arch num_layers",
    "initial_std": "log_std_init",
    "learning_rate": "lr",
    "max_grad_norm": "grad_clip",
    "memory_size": "lstm_cell_size use_lstm",
    "minibatch_size": "batch_size num_minibatches",
    "normalize_observations": "normalize",
    "num_envs": "n_envs num_env_runners num_envs_per_env_runner",
    "reward_strength": "strength",
    "rollout_steps": "buffer_size n_steps num_steps time_horizon train_batch_size_per_learner",
    "sequence_length": "max_seq_len",
    "standardize_advantages": "norm_adv normalize_advantage",
    "target_kl": "kl_target",
    "total_steps": "max_steps total_timesteps",
    "value_clip_range": "clip_range_vf clip_vloss vf_clip_param",
    "value_coef": "vf_coef vf_loss_coeff",
}


def unknown_setting(name: str, known: Collection[str]) -> InputError:
    for ours, theirs in OTHER_LIBRARIES.items():
        if name in theirs.split():
            return InputError(f"there is no setting {name!r}; here it is called {ours}")
    if similar := get_close_matches(name, known):
        return InputError(f"there is no setting {name!r}; did you mean {similar[0]}?")
    return InputError(f"there is no setting {name!r}; `refppo train --help` lists them")


class Checked(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    def __init__(self, /, **settings: Any) -> None:
        fields = type(self).model_fields
        for name, value in settings.items():
            if name not in fields:
                raise unknown_setting(name, fields)
            if isinstance(value, bool) and fields[name].annotation is not bool:
                raise InputError(f"{name} is {value}: it is no switch, and takes a value")
            # In YAML, Python's None is a word like any other.
            if isinstance(value, str) and value.lower() == "none" and fields[name].default is None:
                settings[name] = None
        try:
            super().__init__(**settings)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"{problem['loc'][0]} is {problem['input']!r}: {problem['msg']}") from None
