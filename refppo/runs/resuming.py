"""Bring a new trainer's environments and signals to a checkpoint, and say if they did not get there."""

from collections.abc import Iterator
from typing import Any

from refppo.core.environments import layers
from refppo.core.seeding import set_states
from refppo.runs.holdings.fingerprints import is_own
from refppo.runs.holdings.holders import Difference, Holders, Saved
from refppo.runs.replay import ReplayableTrainer

AFRESH = "fresh episodes begin here"


def resume_environments(
    trainer: ReplayableTrainer, descriptions: list[dict[str, Any]], global_states: dict[str, Any]
) -> tuple[bool, str | None]:
    """Whether their episodes go on, and why the run may differ from an unbroken one, if it may."""
    players, pairs = (
        trainer.collector.players,
        [*zip(trainer.holders, (each["holdings"] for each in descriptions))],
    )
    # A new trainer has just begun its first episodes, from a state that nothing else can bring back.
    are_begun = [player.seed == saved["seed"] for player, saved in zip(players, descriptions)]
    replays = [False] * len(players)

    def replay(number: int) -> None:
        if start := descriptions[number]["start"]:
            trainer.holders[number].load(start)
        replays[number] = trainer.replay(players[number], descriptions[number], are_begun[number])

    for number, (holders, saved) in enumerate(pairs):
        if not are_begun[number]:
            _load(holders, saved)
        if are_begun[number] or holders.differences(saved):
            replay(number)
    for pair in pairs:  # after every replay, since environments may share objects
        _load(*pair)
    set_states(global_states)

    left = [
        (holders.differences(saved), holders, replayed) for (holders, saved), replayed in zip(pairs, replays)
    ]
    for differences, _, replayed in left:
        if differences and not replayed:
            return (
                False,
                f"{_explain(differences[0])}. The episodes do not replay from their seeds, so {AFRESH}",
            )
    doubts = (each for differences, holders, _ in left for each in _unvouched(holders, differences))
    return True, next(map(_explain, doubts), None)


def resume_released(
    trainer: ReplayableTrainer, descriptions: list[dict[str, Any]]
) -> tuple[bool, str | None]:
    """The same from a checkpoint of version 0.1.0, which has only the seeds and actions."""
    players = trainer.collector.players
    if not all(trainer.replay(*pair, is_begun=False) for pair in zip(players, descriptions)):
        return False, f"the episodes do not replay from their seeds, so {AFRESH}"
    for each in [*layers(players[0].environment), *trainer.ledger.signals]:
        if is_own(type(each).__module__):
            return True, f"version 0.1.0 did not save what {type(each).__name__} keeps between episodes"
    return True, None


def resume_signals(trainer: ReplayableTrainer, saved: Saved) -> str | None:
    holders = trainer.signal_holders
    _load(holders, saved)
    return next(map(_explain, _unvouched(holders, holders.differences(saved))), None)


def _load(holders: Holders, saved: Saved) -> None:
    holders.load(saved)
    holders.drop_unsaved(saved)


def _unvouched(holders: Holders, differences: list[Difference]) -> Iterator[Difference]:
    return (each for each in differences if not holders.vouches_for(each))


def _explain(difference: Difference) -> str:
    key, name = difference.place
    if difference.opaque:
        return (
            f"{key}.{name} has a {difference.opaque}, which cannot be saved; "
            "if its state outlives an episode, save it with methods state_dict and load_state_dict"
        )
    return f"{key}.{name} is not as it was"
