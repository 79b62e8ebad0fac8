"""Play whole episodes with an agent, and measure, record or film them."""

from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, NamedTuple

from refppo.arena.self_play import Pool, make_single
from refppo.arena.time_limits import CUT_OFF, EndlessError, longest_episode
from refppo.core.environments import Environment, read_reward, reset, step
from refppo.core.episodes import MEMORY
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
    check_spaces(environment, (agent.policy.observation_space, agent.policy.action_space))
    return environment


def play(agent: Agent, environment: Environment, seed: int, max_steps: float, is_recorded: bool) -> Episode:
    """An episode that is not recorded keeps only its rewards, since its frames could fill the memory."""

    def kept(value: Any) -> Any:
        return deepcopy(value) if is_recorded else None

    episode = Episode(f"seed{seed}")
    agent.reset()
    observation, info = reset(environment, seed)
    episode.add_env_reset(kept(observation), kept(info))
    while not episode.is_done and len(episode) < max_steps:
        # With its memory, a recording can be learnt from by a policy that has one.
        outputs = {MEMORY: kept(agent.memory)} if agent.config.memory_size else None
        action = agent.act(observation, info)
        observation, reward, terminated, truncated, info = step(environment, deepcopy(action))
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
    episodes = []
    with ExitStack() as stack:
        rendering = {"render_mode": "rgb_array"} if video else {}
        environment = stack.enter_context(make_test_environment(agent, **rendering))
        if video:
            environment = stack.enter_context(filmed(environment, video))
        limit = max_steps or longest_episode(environment)
        for number in range(agent.config.eval_episodes):
            episodes.append(play(agent, environment, seed + number, limit, bool(record)))
            if not (max_steps or episodes[-1].is_done):
                raise EndlessError
    if record:
        save_episodes(record, episodes)
    returns, cut_off = [each.get_return() for each in episodes], sum(not each.is_done for each in episodes)
    return Evaluation(fmean(returns), pstdev(returns), returns, [*map(len, episodes)], cut_off)
