"""Bring a new trainer's environments and signals to a checkpoint, and say if they did not get there.

Each unfinished episode is replayed, the plain data is restored, and every attribute is compared with what
was saved, by a fingerprint where it could not be saved. There are five outcomes:

1. Everything matches, as with MuJoCo. The episodes continue, and the run is exact.
2. The replay matched, and what cannot be compared belongs to an object with a state_dict. Exact too.
3. The replay matched, but something differs or cannot be compared, as with Box2D. They continue, inexact.
4. The replay did not match, but all is plain data and a step taken twice comes out the same. Exact.
5. Otherwise, as with Atari after a lost life, new episodes begin with the plain data restored. Inexact.
"""

from typing import Any

from refppo.core.collect import Player
from refppo.core.environments import layers
from refppo.core.seeding import set_states
from refppo.runs.holdings.fingerprints import is_own
from refppo.runs.holdings.holders import Difference, Holders, Saved
from refppo.runs.replay import ReplayableTrainer

AFRESH = "episodes do not replay from their seeds, so fresh episodes begin here"


def resume_environments(
    trainer: ReplayableTrainer, descriptions: list[dict[str, Any]], global_states: dict[str, Any]
) -> tuple[bool, str | None]:
    """Whether their episodes go on, and why the run may differ from an unbroken one, if it may."""
    players = trainer.collector.players
    # Even where all seems to be plain data, since a library or another process may hold the simulator.
    replays = [_replay(trainer, *pair) for pair in zip(players, descriptions)]
    holdings = [saved["holdings"] for saved in descriptions]
    for holders, saved in zip(trainer.holders, holdings):  # only now, since environments may share objects
        holders.restore(saved)
    set_states(global_states)

    doubts = []
    for player, holders, saved, is_replayed in zip(players, trainer.holders, holdings, replays):
        if not (is_replayed or holders.opaque or _is_all_saved(trainer, player, saved, global_states)):
            return False, f"the environment depends on more than its attributes. The {AFRESH}"
        differences = holders.differences(saved)
        if differences and not is_replayed:
            return False, f"{_explain(differences[0])}. The {AFRESH}"
        doubts += _doubts(holders, differences)
    return True, next(iter(doubts), None)


def _replay(trainer: ReplayableTrainer, player: Player, saved: dict[str, Any]) -> bool:
    # A new trainer has just begun its first episodes, from a state that nothing else can bring back.
    if player.seed == saved["seed"]:
        return trainer.follow(player, saved)
    trainer.holders[player.number].load(saved["start"] or saved["holdings"])
    return trainer.replay(player, saved)


def _is_all_saved(
    trainer: ReplayableTrainer, player: Player, saved: Saved, global_states: dict[str, Any]
) -> bool:
    """If it is, then a step that is taken back and taken again comes out the same."""
    outcomes = []
    for _ in range(2):
        outcomes.append(trainer.try_step(player))
        trainer.holders[player.number].restore(saved)
        set_states(global_states)
    first, again = outcomes
    return first is not None and first == again


def resume_released(
    trainer: ReplayableTrainer, descriptions: list[dict[str, Any]]
) -> tuple[bool, str | None]:
    """The same from a checkpoint of version 0.1.0, which has only the seeds and actions."""
    players = trainer.collector.players
    if not all(trainer.replay(*pair) for pair in zip(players, descriptions)):
        return False, f"the {AFRESH}"
    for each in [*layers(players[0].environment), *trainer.ledger.signals]:
        if is_own(type(each).__module__):
            return True, f"version 0.1.0 did not save what {type(each).__name__} keeps between episodes"
    return True, None


def resume_signals(trainer: ReplayableTrainer, saved: Saved) -> str | None:
    holders = trainer.signal_holders
    holders.restore(saved)
    return next(iter(_doubts(holders, holders.differences(saved))), None)


def _doubts(holders: Holders, differences: list[Difference]) -> list[str]:
    return [_explain(each) for each in differences if not holders.vouches_for(each)]


def _explain(difference: Difference) -> str:
    key, name = difference.place
    if difference.opaque:
        return (
            f"{key}.{name} has a {difference.opaque}, which cannot be saved; "
            "if its state outlives an episode, save it with methods state_dict and load_state_dict"
        )
    return f"{key}.{name} is not as it was"
