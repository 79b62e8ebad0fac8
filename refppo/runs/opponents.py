"""The pool of a run that trains on a game: add to it, save it, and put it back. Other runs have none."""

from itertools import chain

from refppo.arena.self_play import SelfPlay
from refppo.core.trainer import Trainer
from refppo.runs.agent import Agent
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.released import restore_ways
from refppo.runs.settings import Settings
from refppo.runs.weights import load_weights, save_weights


def _tables(trainer: Trainer) -> list[SelfPlay]:
    """The environments that are games. They share one pool."""
    environments = [player.environment for player in trainer.collector.players]
    return [environment for environment in environments if isinstance(environment, SelfPlay)]


def add_snapshot(trainer: Trainer, settings: Settings) -> None:
    if tables := _tables(trainer):
        # Acting clears the graph that a hook such as spectral_norm keeps, and that torch cannot copy.
        policy, [player, *_] = trainer.policy, trainer.collector.players
        policy.act(*policy.read([player.observation], [()], [player]), policy.blank_memory[None], None)
        # With a generator it samples its moves, so that the learner meets more than one line of play.
        tables[0].pool.add(Agent(trainer.policy, settings, trainer.generator))


def save_pool(trainer: Trainer, checkpoint: Checkpoint) -> None:
    """An unfinished game needs the pool as it was when that game began, which may have changed since."""
    if tables := _tables(trainer):
        pools = [tables[0].pool.members, *(table.candidates for table in tables)]
        agents = list(dict.fromkeys(chain(*pools)))
        checkpoint.values["pools"] = [[agents.index(agent) for agent in members] for members in pools]
        for number, agent in enumerate(agents):
            save_weights(agent.policy, f"pool.{number}.", checkpoint)


def restore_pool(trainer: Trainer, settings: Settings, checkpoint: Checkpoint) -> None:
    """Call this before the unfinished games are replayed."""
    if tables := _tables(trainer):
        pool, agents = tables[0].pool, {}
        for number in set(chain(*checkpoint.values["pools"])):
            add_snapshot(trainer, settings)
            agents[number] = pool.members[-1]
            restore_ways(agents[number].policy, checkpoint)
            load_weights(agents[number].policy, f"pool.{number}.", checkpoint)
        pool.members, *earlier = [tuple(map(agents.get, numbers)) for numbers in checkpoint.values["pools"]]
        for table, candidates in zip(tables, earlier):
            table.replayed.append(candidates)
