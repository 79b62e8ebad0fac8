"""Play whole episodes with an agent, and score them, record them or make a video."""

from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, NamedTuple

from refppo.arena.play import RETURN
from refppo.arena.self_play import Pool, SelfPlay, make_single
from refppo.arena.whole_games import CUT_OFF, EndlessError, WholeGames, longest_episode
from refppo.core.environments import Environment, closed_on_error, read_reward
from refppo.core.episodes import MEMORY
from refppo.core.seeding import seeded_globals
from refppo.episode import Episode, save_episodes
from refppo.runs.agent import Agent
from refppo.runs.building import check_spaces
from refppo.runs.video import filmed


class Evaluation(NamedTuple):
    mean_return: float
    std_return: float
    returns: list[float]
    lengths: list[int]
    cut_off: int  # how many episodes were stopped before they had ended


def make_test_environment(agent: Agent, **more: Any) -> Environment:
    """A game is played against an empty pool, which means the random agent."""
    name, keywords = agent.config.test_environment()
    environment = make_single(name, Pool(), **keywords | more)
    with closed_on_error(environment):
        check_spaces(environment, (agent.policy.observation_space, agent.policy.action_space))
    if isinstance(environment, SelfPlay):
        environment.redeals = False
    return environment


def play(agent: Agent, environment: WholeGames, seed: int, max_steps: float, is_recorded: bool) -> Episode:
    """An episode that is not recorded keeps only its rewards, since its frames could fill the memory."""

    def kept(value: Any) -> Any:
        return deepcopy(value) if is_recorded else None

    episode = Episode(f"seed{seed}")
    agent.reset()
    observation, info = environment.reset(seed=seed)
    episode.add_env_reset(kept(observation), kept(info))
    if isinstance(table := environment.unwrapped, SelfPlay) and (turn := table.referee.turn).is_last:
        # The game has ended before the agent could move, as when an opponent folds.
        episode.is_terminated, episode.is_truncated = turn.terminated, turn.truncated
        episode.custom_data[RETURN] = turn.reward
    while not episode.is_done and len(episode) < max_steps:
        # A recurrent policy needs the hidden states to learn from a recording.
        outputs = {MEMORY: kept(agent.memory)} if agent.config.memory_size else None
        action = agent.act(observation, info)
        observation, reward, terminated, truncated, info = environment.step(deepcopy(action))
        if environment.lost_life:
            agent.reset()  # as in training
        episode.add_env_step(
            kept(observation),
            kept(action),
            read_reward(reward, f"evaluation with seed {seed}, step {len(episode)}"),
            kept(info),
            terminated=terminated,
            truncated=truncated,
            extra_model_outputs=outputs,
        )
    episode.observation_space, episode.action_space = environment.observation_space, environment.action_space
    return episode


def evaluate(
    agent: Agent, seed: int = 0, record: Path | None = None, video: Path | None = None
) -> Evaluation:
    """Play `agent.config.eval_episodes` episodes, from the seeds `seed`, `seed + 1` and so on."""
    generator = deepcopy(agent.generator)
    try:
        return _evaluate(agent, seed, agent.config.eval_max_steps, record, video)
    except EndlessError:
        agent.generator = generator  # so that the first try leaves no trace
        return _evaluate(agent, seed, CUT_OFF, record, video)


def _evaluate(
    agent: Agent, seed: int, max_steps: int | None, record: Path | None, video: Path | None
) -> Evaluation:
    with ExitStack() as stack:
        stack.enter_context(seeded_globals(seed))
        rendering = {"render_mode": "rgb_array"} if video else {}
        environment = stack.enter_context(make_test_environment(agent, **rendering))
        if video:
            environment = stack.enter_context(filmed(environment, video))
        games, seeds = WholeGames(environment), range(seed, seed + agent.config.eval_episodes)
        played = games.play_whole(
            lambda: [_game(agent, games, each, max_steps, bool(record)) for each in seeds]
        )
    episodes, returns, lengths = map(list, zip(*played))
    if record:
        save_episodes(record, episodes)
    cut_off = sum(not each.is_done for each in episodes)
    return Evaluation(fmean(returns), pstdev(returns), returns, lengths, cut_off)


def _game(
    agent: Agent, environment: WholeGames, seed: int, max_steps: int | None, is_recorded: bool
) -> tuple[Episode, float, int]:
    """An episode, with its true return and length."""
    with seeded_globals(seed):
        episode = play(agent, environment, seed, max_steps or longest_episode(environment), is_recorded)
    if not (max_steps or episode.is_done):
        raise EndlessError
    if RETURN in episode.custom_data:
        return episode, episode.custom_data[RETURN], 0
    return episode, *(environment.score() or (episode.get_return(), len(episode)))
