"""Begin a new run from the agent of another."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from refppo.core.actions import Continuous
from refppo.core.policy import Policy
from refppo.core.trainer import Trainer
from refppo.errors import InputError
from refppo.runs import trust
from refppo.runs.agent import load_policy
from refppo.runs.building import check_spaces
from refppo.runs.config_files import merge
from refppo.runs.folder import latest_checkpoint
from refppo.runs.released import restore_ways
from refppo.runs.settings import Settings
from refppo.runs.state import ledger_parts
from refppo.runs.weights import load_weights

# With another value of one of these, the same weights would be another agent.
FIXED = ("hidden_sizes", "memory_size", "activation", "normalize_observations")
# These are not inherited by a run on another environment.
OF_THE_TASK = ("env_kwargs", "eval_env", "eval_env_kwargs", "eval_max_steps", "target_return")


def new_settings(given: Mapping[str, Any]) -> Settings:
    """Those of a new run. With `init`, that run's settings take the place of the defaults."""
    if given.get("init") is None:
        return Settings(**given)
    run = Path(str(given["init"]))
    values = latest_checkpoint(run).values
    stored, (_, *signals) = dict(Settings(**values["settings"])), values["signals"]
    if signals and not any(stored[name] or name in given for name in ("signals", "curiosity")):
        raise InputError(
            f"{run} was saved from Python with the signals {signals}; "
            "give them as --signals or --curiosity, or go on without them by --signals []"
        )
    is_same_task = given.get("env", stored["env"]) == stored["env"]
    dropped = ["seed"] if is_same_task else ["seed", *OF_THE_TASK]
    kept = {name: value for name, value in stored.items() if name not in dropped}
    # Arguments that the user gives now are not the run's, and so need no trust.
    names = {name: given[name] for name in given.keys() - {"init", "env_kwargs", "eval_env_kwargs"}}
    trust.check_run(Settings(**kept | names), run, given)
    return Settings(**merge(kept, given, {"init": str(run)}))


def start_from(trainer: Trainer, run: str | os.PathLike[str]) -> None:
    """Give a new trainer the weights and normalisers in a run's folder or checkpoint."""
    if not isinstance(trainer, Trainer) or trainer.steps:
        raise InputError("call start_from(trainer, run) with a Trainer that has taken no steps")
    checkpoint, policy = latest_checkpoint(Path(run)), trainer.policy
    stored = Settings(**checkpoint.values["settings"])
    check_spaces(trainer.environments[0], checkpoint.values["spaces"])
    for name in [*FIXED, "scale_actions"] if isinstance(policy.head, Continuous) else FIXED:
        if getattr(stored, name) != getattr(trainer.config, name):
            raise InputError(
                f"the agent in {run} has {name} {getattr(stored, name)!r}, "
                f"not {getattr(trainer.config, name)!r}; use its value, or train from scratch"
            )
    if bool(stored.encoder) != bool(trainer.encoder_source):
        advice = "an encoder; give the same one" if stored.encoder else "no encoder; leave yours out"
        raise InputError(f"the agent in {run} has {advice}")
    agent = load_policy(checkpoint, stored, trainer.encoder_source)
    weights, own = agent.state_dict(), policy.state_dict()

    if checkpoint.values["signals"] == trainer.ledger.names:
        for prefix, module in ledger_parts(trainer).items():
            load_weights(module, prefix, checkpoint)
    else:  # only the value head of the environment's reward, which is the first, still has its meaning
        for name, _ in policy.critic[-1].named_parameters(f"critic.{len(policy.critic) - 1}"):
            weights[name] = torch.cat([weights[name][:1], own[name][1:]])
    if "initial_std" in trainer.config.model_fields_set and trainer.config.initial_std != stored.initial_std:
        weights.update({name: own[name] for name, _ in policy.head.named_parameters("head")})
    restore_ways(policy, checkpoint)
    torch.nn.Module.load_state_dict(policy, weights)
    if policy.encoder is not None and not torch.equal(_trial_features(policy), _trial_features(agent)):
        raise InputError(
            f"the encoder keeps random numbers outside its state_dict, so the agent in {run} "
            f"needs its own seed, {stored.seed}; give that, or keep such numbers in buffers"
        )


def _trial_features(policy: Policy) -> Any:
    observations, memory = torch.ones_like(policy.moments.mean[None]), torch.tensor(policy.blank_memory[None])
    return policy.forward(observations, memory)[0]
