"""The record of experience, and a replacement for RLlib's `SingleAgentEpisode`. NumPy only."""

from refppo.episode.column import Column
from refppo.episode.episode import Episode
from refppo.episode.errors import EpisodeError
from refppo.episode.files import load_episodes, save_episodes

SingleAgentEpisode = Episode

__all__ = ["Column", "Episode", "EpisodeError", "SingleAgentEpisode", "load_episodes", "save_episodes"]
