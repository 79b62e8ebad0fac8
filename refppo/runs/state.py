"""Everything that a trainer's next step depends on: take it down, and put it back."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from refppo.core.collect import Player
from refppo.core.trainer import Trainer
from refppo.runs.building import check_spaces
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.settings import Settings
from refppo.runs.weights import load_state, load_weights, save_state, save_weights


def snapshot(trainer: Trainer, settings: Settings) -> Checkpoint:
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
        "players": [_describe(player) for player in trainer.collector.players],
    }
    checkpoint = Checkpoint({}, values | {"state": {}, "module_versions": {}})
    save_weights(trainer.policy, "policy.", checkpoint)
    save_weights(trainer.ledger, "ledger.", checkpoint)
    for number, moments in trainer.optimizer.state_dict()["state"].items():
        save_state(moments, f"adam.{number}.", checkpoint)
    return checkpoint


def _describe(player: Player) -> dict[str, Any]:
    """An environment cannot be saved, but the way to its present state can."""
    return {
        "seed": player.seed,
        "actions": np.array([row for row, _ in player.history]),
        "rewards": np.array([reward for _, reward in player.history]),
        "observation": _flat_observation(player),
        "memory": player.memory,
    }


def _flat_observation(player: Player) -> NDArray[np.float32]:
    return player.policy.read([player.situation()])[0][0].numpy()


def restore(trainer: Trainer, checkpoint: Checkpoint) -> bool:
    """Bring a new trainer to the checkpoint. False if its environments had to start fresh episodes."""
    values = checkpoint.values
    check_spaces(trainer.collector.players[0].environment, values["spaces"])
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
    if all(map(_replay, trainer.collector.players, values["players"])):
        trainer.ledger.accounts = values["accounts"]
        return True
    for player in trainer.collector.players:
        trainer.collector.begin_episode(player)
    return False


def _replay(player: Player, saved: dict[str, Any]) -> bool:
    """Whether the same seed and actions give the same rewards, and lead to the same observation."""
    player.reset(saved["seed"])
    for row, reward in zip(saved["actions"], saved["rewards"]):
        player.step(row)
        if player.chunk.is_done or player.chunk.get_rewards(-1) != reward:
            return False
    player.chunk, player.memory = player.chunk.cut(), saved["memory"]
    return np.array_equal(_flat_observation(player), saved["observation"])
