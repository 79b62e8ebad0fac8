"""The true return, where wrappers scale rewards or end an episode at each lost life.

A recorder beneath those wrappers gives it as `info["episode"]` when the whole game ends.

A recorder of the user's own is known only from its first record. From that update on, an episode that
terminates without a record is taken for a lost life, and an evaluation needs enough episodes to finish one
game. Such a recorder has no running score, so a game that is cut off has the sum of the wrappers' rewards.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from gymnasium import Wrapper
from gymnasium.wrappers import RecordEpisodeStatistics

from refppo.core.environments import Environment, layers, read_reward

RECORD = "episode"


class Score(NamedTuple):
    total_reward: float
    length: int


def read_score(info: Mapping[str, Any], length: int, place: object) -> Score | None:
    """From an episode's last info. `length` stands in if the record has none."""
    record = info.get(RECORD)
    if not (isinstance(record, Mapping) and "r" in record):  # some environments number their episodes there
        return None
    place = f"{place}, in info[{RECORD!r}]"
    return Score(read_reward(record["r"], place), int(read_reward(record.get("l", length), place)))


def find_recorder(environment: Environment) -> Any:
    """Gymnasium's RecordEpisodeStatistics or Stable-Baselines3's Monitor, the innermost of several."""
    for layer in reversed([*layers(environment)]):
        is_monitor = isinstance(layer, Wrapper) and hasattr(layer, "get_episode_rewards")
        if is_monitor or isinstance(layer, RecordEpisodeStatistics):
            return layer
    return None


def running_score(environment: Environment) -> Score | None:
    """What the recorder has counted of the game so far."""
    match find_recorder(environment):
        case RecordEpisodeStatistics(episode_returns=total, episode_lengths=length):
            return Score(read_reward(total, "RecordEpisodeStatistics"), length)
        case object(rewards=list(rewards)):
            return Score(sum(rewards), len(rewards))
    return None


@dataclass
class Ending:
    """The end of an episode, which may or may not be the end of the game."""

    is_terminated: bool
    score: Score | None
    game_goes_on: bool

    def settle(self, environment: Environment) -> None:
        """Call this after the next reset. The game goes on only if the recorder has kept its count."""
        if self.game_goes_on and self.score and (now := running_score(environment)):
            self.game_goes_on = now.length >= self.score.length

    def is_lost_life(self, has_scores: bool) -> bool:
        """With a recorder that we cannot look into, a life is known only by its lack of a score."""
        return self.game_goes_on or (has_scores and self.is_terminated and not self.score)


def read_ending(
    environment: Environment, terminated: bool, info: Mapping[str, Any], length: int, place: object
) -> Ending:
    """An end that the recorder did not see is a lost life, or the work of a wrapper such as a time limit."""
    recorded = read_score(info, length, place)
    score = recorded or running_score(environment)
    return Ending(terminated, score, game_goes_on=score != recorded)
