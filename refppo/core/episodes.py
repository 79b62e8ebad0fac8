"""Convert between a rollout and episodes. Episodes may come from anywhere, so they are checked here."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refppo.core.environments import read_reward
from refppo.core.masks import NAMES
from refppo.core.observations import block_size, read_observations, read_together, select
from refppo.core.policy import Policy
from refppo.core.rollout import Chunk, Rollout, blocks, spans
from refppo.core.scores import RECORD, Ending, read_score
from refppo.episode import Episode
from refppo.episode.nested import clone, map_leaves
from refppo.errors import InputError, check_finite

# What an episode keeps from acting time, among its extra model outputs. The first is RLlib's name.
LOG_PROB, MEMORY = "action_logp", "memory"
GOES_ON = "game_goes_on"  # in the custom data of an episode that ended with a lost life


def to_episodes(rollout: Rollout, policy: Policy) -> list[Episode]:
    episodes = []
    for chunk, rows in spans(rollout.chunks):
        positions = [rollout.before[rows.start], *rollout.after[rows]]
        infos = [dict(zip(NAMES, clone(rollout.masks[position]))) for position in positions]
        match chunk.ending:
            case Ending(score=(total, length), game_goes_on=False):
                infos[-1][RECORD] = {"r": total, "l": length}
        episode = Episode(
            chunk.id_,
            observations=[_observation(rollout.observations, position) for position in positions],
            infos=infos,
            actions=policy.head.to_actions(rollout.actions[rows]),
            rewards=rollout.rewards[rows].tolist(),
            terminated=chunk.is_terminated,
            truncated=chunk.is_truncated,
            extra_model_outputs={LOG_PROB: rollout.log_probs[rows].tolist(), MEMORY: [*rollout.memory[rows]]},
            t_started=chunk.t_started,
            len_lookback_buffer=0,
        )
        if chunk.ending and chunk.ending.game_goes_on:
            episode.custom_data[GOES_ON] = True
        episodes.append(episode)
    return episodes


def _observation(stack: Any, position: int) -> Any:
    """A copy, so that one episode does not keep the whole stack alive. A single number is Python's own."""
    return map_leaves(lambda array: array[position].copy() if array.ndim > 1 else array.item(position), stack)


def read_episodes(episodes: Iterable[Episode], policy: Policy) -> Rollout:
    given, space = _with_steps(episodes), policy.observation_space
    chunks = [_chunk(one) for one in given]
    places = [f"episode {one.id_}, step {t}" for one in given for t in range(one.t_started, one.t + 1)]
    observations = [each for one in given for each in one.observations]
    stack = read_observations(space, observations, places)
    masks = list(
        map(policy.masking.find, observations, [info for one in given for info in one.infos], places)
    )

    # Each chunk has one more observation than steps.
    before = np.concatenate([np.r_[rows] + number for number, (_, rows) in enumerate(spans(given))])
    places = [places[position] for position in before]
    legal = np.array([policy.head.legal(masks[position], place) for position, place in zip(before, places)])
    taken = [action for one in given for action in one.actions]
    actions = read_together("action", policy.action_space, policy.head.to_rows, taken, places)
    rewards = np.array(list(map(read_reward, [reward for one in given for reward in one.rewards], places)))
    memory = np.concatenate([_memories(one, policy) for one in given])

    parts = blocks(np.arange(len(before)), block_size(space))
    outputs = [policy.act(select(stack, before[rows]), legal[rows], memory[rows], None)[1] for rows in parts]
    own = policy.acting_log_probs(np.concatenate(outputs), legal, actions)
    log_probs = np.concatenate([_kept_log_probs(one, own[rows]) for one, rows in spans(given)])
    return Rollout(
        chunks, space, stack, masks, before, before + 1, legal, memory, actions, log_probs, rewards
    )


def _chunk(episode: Episode) -> Chunk:
    chunk = Chunk(episode.id_, episode.t_started, episode.t, episode.is_terminated, episode.is_truncated)
    if chunk.is_done:
        score = read_score(episode.infos[-1], chunk.t, chunk)
        chunk.ending = Ending(chunk.is_terminated, score, GOES_ON in episode.custom_data)
    return chunk


def _with_steps(episodes: Iterable[Episode]) -> list[Episode]:
    chunks = []
    for episode in [episodes] if isinstance(episodes, Episode) else episodes:
        if not isinstance(episode, Episode):
            raise InputError(f"cannot learn from a {type(episode).__name__}; give a list of refppo.Episode")
        episode.validate()
        if len(episode):
            chunks.append(episode)
    if not chunks:
        raise InputError("there are no steps to learn from; give an episode with at least one")
    return chunks


def _kept_log_probs(chunk: Episode, own: NDArray[Any]) -> NDArray[Any]:
    """The log-probabilities that the chunk kept. If it kept none, it is taken to be this policy's own."""
    if -np.inf in own:
        raise InputError(f"episode {chunk.id_} has an action that its action_mask forbids")
    kept = np.array(list(chunk.extra_model_outputs.get(LOG_PROB, own)))
    if kept.size != len(chunk):
        raise InputError(f"episode {chunk.id_} has {LOG_PROB} of shape {kept.shape}; give one number a step")
    check_finite(abs(kept).max(), f"episode {chunk.id_}: a log-probability")
    return kept.ravel().astype(np.float32)


def _memories(chunk: Episode, policy: Policy) -> NDArray[np.float32]:
    memories: Any = [policy.blank_memory] * len(chunk)
    if policy.blank_memory.size:
        memories = chunk.extra_model_outputs.get(MEMORY)
    if np.shape(memories) != (len(chunk), len(policy.blank_memory)):
        raise InputError(
            f"episode {chunk.id_} lacks the hidden states of this policy's LSTM; "
            f"give {len(policy.blank_memory)} numbers a step as the extra model output {MEMORY!r}"
        )
    return np.asarray(memories, np.float32)
