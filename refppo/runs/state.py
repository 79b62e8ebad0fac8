"""Everything that a trainer's next step depends on: take it down, and put it back."""

from copy import deepcopy

import torch

from refppo.runs.building import check_spaces
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.replay import ReplayableTrainer
from refppo.runs.rounding import restore_rounding, save_rounding
from refppo.runs.settings import Settings
from refppo.runs.weights import load_state, load_weights, save_state, save_weights


def snapshot(trainer: ReplayableTrainer, settings: Settings) -> Checkpoint:
    """A copy, which later steps leave alone."""
    values = {
        "settings": settings.model_dump(),
        "steps": trainer.steps,
        "spaces": (trainer.policy.observation_space, trainer.policy.action_space),
        "signals": trainer.ledger.names,
        "accounts": deepcopy(trainer.ledger.accounts),
        "generators": {
            "learning": trainer.generator.bit_generator.state,
            "acting": trainer.collector.generator.bit_generator.state,
        },
        "players": [trainer.describe(player) for player in trainer.collector.players],
    }
    checkpoint = Checkpoint({}, values | {"state": {}, "module_versions": {}})
    save_rounding(trainer.policy, checkpoint)
    save_weights(trainer.policy, "policy.", checkpoint)
    save_weights(trainer.ledger, "ledger.", checkpoint)
    for number, moments in trainer.optimizer.state_dict()["state"].items():
        save_state(moments, f"adam.{number}.", checkpoint)
    return checkpoint


def restore(trainer: ReplayableTrainer, checkpoint: Checkpoint) -> bool:
    """Bring a new trainer to the checkpoint. False if its environments had to start fresh episodes."""
    values = checkpoint.values
    check_spaces(trainer.collector.players[0].environment, values["spaces"])
    restore_rounding(trainer.policy, checkpoint)
    load_weights(trainer.policy, "policy.", checkpoint)
    load_weights(trainer.ledger, "ledger.", checkpoint)
    for number, parameter in enumerate(trainer.optimizer.param_groups[0]["params"]):
        moments = load_state(f"adam.{number}.", checkpoint)
        for name in moments.keys() - {"step"}:
            # Fused Adam pairs numbers by their place in memory, so a moment must be laid out like its weight.
            moments[name] = torch.empty_like(parameter).copy_(moments[name])
        trainer.optimizer.state[parameter] = moments
    trainer.steps = values["steps"]
    trainer.generator.bit_generator.state = values["generators"]["learning"]
    trainer.collector.generator.bit_generator.state = values["generators"]["acting"]
    is_exact = trainer.replay(values["players"])
    if is_exact:
        trainer.ledger.accounts = values["accounts"]
    return is_exact
