"""Everything that a trainer's next step depends on: take it down, and put it back."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from refppo.core.collect import Player
from refppo.core.trainer import Trainer
from refppo.errors import InputError
from refppo.runs.building import check_spaces
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.settings import Settings


def snapshot(trainer: Trainer, settings: Settings) -> Checkpoint:
    """A copy, which later steps leave alone."""
    tensors = trainer.policy.state_dict(prefix="policy.") | trainer.ledger.state_dict(prefix="ledger.")
    for number, moments in trainer.optimizer.state_dict()["state"].items():
        tensors |= {f"adam.{number}.{name}": tensor for name, tensor in moments.items()}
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
    return Checkpoint({name: tensor.numpy().copy() for name, tensor in tensors.items()}, values)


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


def _tensors_under(prefix: str, checkpoint: Checkpoint) -> dict[str, torch.Tensor]:
    items = checkpoint.tensors.items()
    return {
        name.removeprefix(prefix): torch.tensor(array) for name, array in items if name.startswith(prefix)
    }


def load_weights(module: nn.Module, prefix: str, checkpoint: Checkpoint) -> None:
    try:
        module.load_state_dict(_tensors_under(prefix, checkpoint))
    except RuntimeError:
        raise InputError(
            "the saved weights do not fit; restore the encoder and signals that were trained"
        ) from None


def restore(trainer: Trainer, checkpoint: Checkpoint) -> bool:
    """Bring a new trainer to the checkpoint. False if its environments had to start fresh episodes."""
    values = checkpoint.values
    check_spaces(trainer.collector.players[0].environment, values["spaces"])
    load_weights(trainer.policy, "policy.", checkpoint)
    load_weights(trainer.ledger, "ledger.", checkpoint)
    for number, parameter in enumerate(trainer.optimizer.param_groups[0]["params"]):
        trainer.optimizer.state[parameter] = _tensors_under(f"adam.{number}.", checkpoint)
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
