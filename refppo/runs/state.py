"""Everything that a trainer's next step depends on: save it, and restore it."""

from copy import deepcopy

import torch
from torch import nn

from refppo.core.trainer import Trainer
from refppo.runs.building import check_spaces
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.released import restore_ways, save_ways
from refppo.runs.replay import ReplayableTrainer
from refppo.runs.resuming import resume_environments, resume_released, resume_signals
from refppo.runs.settings import Settings
from refppo.runs.weights import load_state, load_weights, save_state, save_weights


def save_agent(trainer: Trainer, settings: Settings) -> Checkpoint:
    """A copy of the networks and normalisers: enough to act, or to start a new run."""
    values = {
        "settings": settings.model_dump(),
        "steps": trainer.steps,
        "spaces": (trainer.policy.observation_space, trainer.policy.action_space),
        "signals": trainer.ledger.names,
    }
    checkpoint = Checkpoint({}, values | {"state": {}, "module_versions": {}})
    save_ways(trainer.policy, checkpoint)
    save_weights(trainer.policy, "policy.", checkpoint)
    for prefix, module in ledger_parts(trainer).items():
        save_weights(module, prefix, checkpoint)
    return checkpoint


def is_resumable(checkpoint: Checkpoint) -> bool:
    return "players" in checkpoint.values


def snapshot(trainer: ReplayableTrainer, settings: Settings) -> Checkpoint:
    """A copy, which later steps leave alone."""
    with trainer.working():  # so that a stored method of a global generator sees the run's state
        players = [trainer.describe(player) for player in trainer.collector.players]
        signal_holdings = trainer.signal_holders.save()
    checkpoint = save_agent(trainer, settings)
    checkpoint.values.update(
        accounts=deepcopy(trainer.ledger.accounts),
        generators={
            "learning": trainer.generator.bit_generator.state,
            "acting": trainer.collector.generator.bit_generator.state,
            "global": trainer.globals.states,
        },
        players=players,
        signal_holdings=signal_holdings,
        reward_doubt=trainer.ledger.moments.doubt.copy(),
        has_scores=trainer.ledger.has_scores,
    )
    for number, moments in trainer.optimizer.state_dict()["state"].items():
        save_state(moments, f"adam.{number}.", checkpoint)
    return checkpoint


def restore(trainer: ReplayableTrainer, checkpoint: Checkpoint) -> str | None:
    """Bring a new trainer to the checkpoint. If it may not go on as an unbroken one would, say why."""
    values = checkpoint.values
    check_spaces(trainer.collector.players[0].environment, values["spaces"])
    restore_ways(trainer.policy, checkpoint)
    load_weights(trainer.policy, "policy.", checkpoint)
    for prefix, module in ledger_parts(trainer).items():
        load_weights(module, prefix, checkpoint)
    for number, parameter in enumerate(trainer.optimizer.param_groups[0]["params"]):
        moments = load_state(f"adam.{number}.", checkpoint)
        for name in moments.keys() - {"step"}:
            # Fused Adam pairs numbers by their place in memory, so a moment must be laid out like its weight.
            moments[name] = torch.empty_like(parameter).copy_(moments[name])
        trainer.optimizer.state[parameter] = moments
    trainer.steps = values["steps"]
    trainer.generator.bit_generator.state = values["generators"]["learning"]
    trainer.collector.generator.bit_generator.state = values["generators"]["acting"]
    trainer.ledger.moments.doubt += values.get("reward_doubt", 0)
    trainer.ledger.has_scores = values.get("has_scores", False)
    with trainer.working():
        if "signal_holdings" in values:
            goes_on, doubt = resume_environments(trainer, values["players"], values["generators"]["global"])
            signal_doubt = resume_signals(trainer, values["signal_holdings"])
        else:
            (goes_on, doubt), signal_doubt = resume_released(trainer, values["players"]), None
        if goes_on:
            trainer.go_on(values["players"])
            trainer.ledger.accounts = values["accounts"]
        else:
            trainer.start_afresh()
    return doubt or signal_doubt


def ledger_parts(trainer: Trainer) -> dict[str, nn.Module]:
    """Each by itself, since a signal's own state_dict may not take the arguments that torch would give it."""
    signals = {f"ledger.networks.{number}.": each for number, each in enumerate(trainer.ledger.signals)}
    return {"ledger.moments.": trainer.ledger.moments, **signals}
