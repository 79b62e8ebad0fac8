"""Play whole episodes with an agent, and measure, record or film them."""

from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, NamedTuple

from refppo.arena.self_play import Pool, make_single
from refppo.core.collect import MEMORY
from refppo.core.environments import Environment, reset, step
from refppo.core.observations import read_reward
from refppo.episode import Episode, save_episodes
from refppo.runs.agent import Agent
from refppo.runs.building import check_spaces
from refppo.runs.video import filmed


class Evaluation(NamedTuple):
    mean_return: float
    std_return: float
    returns: list[float]
    lengths: list[int]
    cut_off: int  # how many episodes had not ended by eval_max_steps


def make_test_environment(agent: Agent, **more: Any) -> Environment:
    """A game is played against an empty pool, which means the random agent."""
    name, keywords = agent.config.test_environment()
    environment = make_single(name, Pool(), **keywords | more)
    check_spaces(environment, (agent.policy.observation_space, agent.policy.action_space))
    return environment


def play(agent: Agent, environment: Environment, seed: int, keep_infos: bool) -> Episode:
    episode = Episode(
        f"seed{seed}", observation_space=environment.observation_space, action_space=environment.action_space
    )
    agent.reset()
    observation, info = reset(environment, seed)
    episode.add_env_reset(deepcopy(observation), deepcopy(info) if keep_infos else None)
    for time in range(agent.config.eval_max_steps):
        # With its memory, a recording can be learnt from by a policy that has one.
        outputs = {MEMORY: agent.memory} if agent.config.memory_size else None
        action = agent.act(observation, info)
        observation, reward, terminated, truncated, info = step(environment, deepcopy(action))
        episode.add_env_step(
            deepcopy(observation),
            action,
            read_reward(reward, f"evaluation with seed {seed}, step {time}"),
            deepcopy(info) if keep_infos else None,
            terminated=terminated,
            truncated=truncated,
            extra_model_outputs=outputs,
        )
        if episode.is_done:
            break
    return episode


def evaluate(
    agent: Agent, seed: int = 0, record: Path | None = None, video: Path | None = None
) -> Evaluation:
    """Play `agent.config.eval_episodes` episodes, from the seeds `seed`, `seed + 1` and so on."""
    returns, lengths, cut_off, kept = [], [], 0, []
    with ExitStack() as stack:
        rendering = {"render_mode": "rgb_array"} if video else {}
        environment = stack.enter_context(make_test_environment(agent, **rendering))
        if video:
            environment = stack.enter_context(filmed(environment, video))
        for number in range(agent.config.eval_episodes):
            episode = play(agent, environment, seed + number, keep_infos=bool(record))
            returns.append(episode.get_return())
            lengths.append(len(episode))
            cut_off += not episode.is_done
            if record:
                kept.append(episode)
    if record:
        save_episodes(record, kept)
    return Evaluation(fmean(returns), pstdev(returns), returns, lengths, cut_off)
