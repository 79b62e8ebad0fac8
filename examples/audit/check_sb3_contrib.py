"""sb3-contrib's RecurrentPPO and MaskablePPO under the oracle.

The rollout check uses the real LSTM. The update check bypasses it, but keeps the sequences and their padding.
`MaskablePPO` is checked with a masked policy.
"""

import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.env_util import make_vec_env

from examples.audit.check_stable_baselines3 import stored, update
from examples.audit.common import RUNS, rollouts, sharpen, updates
from refppo import oracle

MEMORY = {"lstm_hidden_size": 4}


class Forgetful(RecurrentActorCriticPolicy):
    """The oracle's model is linear, so the LSTM is bypassed. Sequences, padding and losses stay."""

    @staticmethod
    def _process_sequence(features, lstm_states, episode_starts, lstm):
        return features, lstm_states


def make(algorithm, policy, script, run, **options):
    envs = make_vec_env(script.make, run.environments, seed=0)
    model = algorithm(
        policy, envs, seed=0, learning_rate=0, n_epochs=1, n_steps=run.steps, **run.discounts, **options
    )
    sharpen(model.policy)
    return model


def recurrent_rollout(script, run):
    model = make(RecurrentPPO, "MlpLstmPolicy", script, run, policy_kwargs=MEMORY)
    policy, buffer, blank = model.policy, model.rollout_buffer, torch.zeros(1, 1, 4)

    def critic(episode):
        return policy.predict_values(episode, (blank, blank), torch.zeros(len(episode)))

    for _ in range(2):
        model.learn(1, reset_num_timesteps=False)
        yield oracle.check_rollout(
            script, critic, framework="torch", **stored(buffer) | {"old_log_probs": None}
        )
        # The same rows as the update sees them: cut into padded sequences, and replayed from stored memory.
        batch = next(buffer.get())
        actions = batch.actions.squeeze(1)
        values, log_probs, _ = policy.evaluate_actions(
            batch.observations, actions, batch.lstm_states, batch.episode_starts
        )
        columns = {
            "observations": batch.observations,
            "mask": batch.mask,
            "old_log_probs": batch.old_log_prob,
        }
        yield oracle.check_rollout(
            script, critic, framework="torch", values=values, log_probs=log_probs, **columns
        )


def masked_rollout(script, run):
    model = make(MaskablePPO, "MlpPolicy", script, run).learn(1)
    policy, buffer = model.policy, model.rollout_buffer
    observations, actions = torch.tensor(buffer.observations), torch.tensor(buffer.actions).ravel()
    log_probs = policy.evaluate_actions(observations, actions, buffer.action_masks)[1]
    yield oracle.check_rollout(
        script, policy.predict_values, framework="torch", log_probs=log_probs, **stored(buffer)
    )


def reports():
    yield "rollout", "`RecurrentPPO`", rollouts(recurrent_rollout)
    yield (
        "update",
        "`RecurrentPPO`",
        updates(update, algorithm=RecurrentPPO, policy=Forgetful, network=MEMORY),
    )
    yield (
        "rollout",
        "`MaskablePPO`",
        rollouts(masked_rollout, [run._replace(actions="masked") for run in RUNS]),
    )
    yield "update", "`MaskablePPO`", updates(update, ["masked"], algorithm=MaskablePPO)
