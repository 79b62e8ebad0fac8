"""refppo's own trainer under the rollout check: python -m examples.oracle.own_rollout

The trainer runs as it always does, but with a learning rate of 0, so that every minibatch is a first one.
The rows are taken from where they end up: the arguments of the losses.
"""

from copy import deepcopy
from unittest.mock import patch

import numpy as np
import torch

from refppo import Config, Signal, Trainer, oracle
from refppo.core import losses, trainer
from refppo.core.rollout import Steps, spans
from refppo.oracle.report import Counterexample


class Echo(Signal):
    """Repeats the environment's reward, under a discount of its own."""

    name, gamma = "echo", 0.6

    def rewards(self, steps):
        return steps.rewards


PLAIN = {"normalize_observations": False, "scale_rewards": False, "standardize_advantages": False}
MEMORY = {"memory_size": 5, "sequence_length": 3}
# The kind of actions, the settings, the trainer's other arguments, and the number of rollouts.
CASES = {
    "discrete": ("discrete", PLAIN, {}, 2),
    "one environment": ("discrete", PLAIN | {"num_envs": 1, "rollout_steps": 32}, {}, 1),
    "masked": ("masked", {}, {}, 2),
    "continuous": ("continuous", {}, {}, 2),
    "lstm": ("discrete", PLAIN | MEMORY, {}, 2),
    # Once the normaliser has moved, a hidden state from the previous rollout can no longer be replayed.
    "lstm, normalised": ("masked", MEMORY, {}, 1),
    "dropout": ("discrete", PLAIN, {"encoder": torch.nn.Dropout(0.5)}, 1),
    # The first and the seventh environment have the same episodes, so both are cut at the same step.
    "second signal": ("discrete", {"num_envs": 7, "rollout_steps": 6}, {"signals": [Echo()]}, 2),
}
SETTINGS = {"num_envs": 3, "rollout_steps": 13, "epochs": 1, "minibatch_size": 16, "hidden_sizes": (8,)}
SETTINGS |= {"learning_rate": 0, "gamma": 0.9, "gae_lambda": 0.7, "seed": 0}


def spy(module, name):
    return patch.object(module, name, wraps=getattr(module, name))


def arguments(function, position):
    """One argument of every call, end to end."""
    return torch.cat([call.args[position] for call in function.call_args_list])


def check_step(script, learner):
    """Of several signals, the last is checked. The policy's advantage is then a blend, and is left out."""
    policy, config, ledger = deepcopy(learner.policy), learner.config, learner.ledger
    with (
        spy(trainer, "make_targets") as make_targets,
        spy(ledger, "losses") as signal_losses,
        spy(losses, "policy_loss") as policy_loss,
        spy(losses, "value_loss") as value_loss,
    ):
        finished = learner.step().episodes
    rollout, rewards, *_ = make_targets.call_args.args
    rows = np.concatenate([call.args[1] for call in signal_losses.call_args_list])
    steps = Steps(rollout, rows)
    # A chunk's flags are those of its last step.
    flags = torch.zeros(len(rewards), 2)
    for chunk, span in spans(rollout.chunks):
        flags[span.stop - 1] = torch.tensor([chunk.is_terminated, chunk.is_truncated])
    observed, scaler = learner.policy.moments, ledger.moments
    signal, is_alone = ledger.signals[-1], len(ledger.signals) == 1

    def critic(episode):
        return policy.critic(policy(episode, torch.tensor(policy.blank_memory)[None])[0])[..., -1]

    return oracle.check_rollout(
        script,
        None if isinstance(policy.encoder, torch.nn.Dropout) else critic,  # the ratio checks dropout
        framework="torch",
        observations=steps.observations,
        next_observations=steps.next_observations,
        actions=steps.actions,
        rewards=rewards[rows, -1],
        terminated=flags[rows, 0],
        truncated=flags[rows, 1],
        log_probs=arguments(policy_loss, 0),
        old_log_probs=arguments(policy_loss, 1),
        advantages=arguments(policy_loss, 2) if is_alone else None,
        values=arguments(value_loss, 1)[:, -1],
        returns=arguments(value_loss, 2)[:, -1],
        gamma=config.gamma if is_alone else signal.gamma,
        gae_lambda=config.gae_lambda,
        episode_returns=[each.total_reward if is_alone else each.signals[signal.name] for each in finished],
        observation_moments=(observed.mean, observed.variance),
        reward_moments=(scaler.mean[-1], scaler.variance[-1], scaler.count) if config.scale_rewards else None,
    )


def reports():
    """A report on each rollout of each case."""
    found = {}
    for name, (actions, settings, extras, rollouts) in CASES.items():
        script = oracle.Script(actions)
        learner = Trainer(script.make, Config(**SETTINGS | settings), **extras)
        with torch.no_grad():
            learner.policy.actor[-1].weight *= 100  # a fresh policy is too near uniform to show much
        for number in range(1, rollouts + 1):
            try:
                report = check_step(script, learner)
            except oracle.InputError as error:  # this adapter is right, so the trainer has mixed up its rows
                example = Counterexample("Rollout", {"number": number}, None)
                report = oracle.Report([oracle.Finding("crashed", "misaligned", str(error), example)])
            found[f"{name}, rollout {number}"] = report
    return found


if __name__ == "__main__":
    for name, report in reports().items():
        print(f"{name}: {report.verdict}", *(finding.name for finding in report.findings))
        report.assert_ok()
