"""TorchRL's GAE, collector and ClipPPOLoss under the oracle.

TorchRL leaves epochs, minibatches and the optimiser to its user, so the update here is one step on the loss.
"""

import torch
from tensordict import TensorDict
from tensordict.nn import InteractionType, TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper, SerialEnv
from torchrl.modules import ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE, functional

from examples.audit.common import RUNS, load, networks, rollouts, updates
from refppo import oracle


def gae(estimate):
    def adapter(rewards, values, next_values, dones, terminated, gamma, gae_lambda):
        columns = (column[..., None] for column in (values, next_values, rewards, dones, terminated))
        return tuple(result[..., 0] for result in estimate(gamma, gae_lambda, *columns))

    return oracle.check_gae(adapter, framework="torch", layout="batch-major")


def vectorized_by_step(gamma, gae_lambda, values, *columns):
    """A tensor of gammas takes another path through the function."""
    return functional.vec_generalized_advantage_estimate(
        torch.full_like(values, gamma), gae_lambda, values, *columns
    )


def make(space):
    actor, critic, weights = networks(space)
    policy = ProbabilisticActor(
        TensorDictModule(actor, ["observation"], ["outputs"]),
        in_keys=["outputs"],
        distribution_class=actor.distribution,
        default_interaction_type=InteractionType.RANDOM,
        return_log_prob=True,
    )
    return policy, ValueOperator(critic, ["observation"]), weights


def rollout(script, run, **options):
    policy, critic, _ = make(script.make().action_space)
    envs = SerialEnv(run.environments, lambda: GymWrapper(script.make(), categorical_action_encoding=True))
    envs.set_seed(0)
    size = run.steps * run.environments
    estimator = GAE(gamma=run.gamma, lmbda=run.gae_lambda, value_network=critic, **options)
    for batch in Collector(envs, policy, frames_per_batch=size, total_frames=2 * size):
        batch = estimator(batch)
        yield oracle.check_rollout(
            script,
            critic.module,
            framework="torch",
            observations=batch["observation"],
            next_observations=batch["next", "observation"],
            mask=batch.get("shifted_valid"),
            actions=batch["action"],
            rewards=batch["next", "reward"],
            terminated=batch["next", "terminated"],
            truncated=batch["next", "truncated"],
            dones=batch["next", "done"],
            values=batch["state_value"],
            advantages=batch["advantage"],
            returns=batch["value_target"],
            old_log_probs=batch["action_log_prob"],
            log_probs=policy.get_dist(batch.clone()).log_prob(batch["action"]),
            **run.discounts,
        )


def update(case, **options):
    """TorchRL has the loss and leaves the loop to its user, so only single steps are asked of it."""
    if case.epochs > 1 or case.minibatch_size < case.batch_size or case.max_grad_norm < 1:
        return None
    policy, critic, weights = make(case.environment.action_space)
    load(weights, case.weights)
    coefficients = {"critic_coeff": case.value_coef, "entropy_coeff": case.entropy_coef}
    loss = ClipPPOLoss(policy, critic, clip_epsilon=case.clip_range, **coefficients, **options)
    columns = {
        "observation": case.observations,
        "action": case.actions,
        "action_log_prob": case.old_log_probs,
    }
    targets = {"advantage": case.advantages, "value_target": case.returns, "state_value": case.old_values}
    columns |= {name: column[:, None] for name, column in targets.items()}
    terms = loss(TensorDict(columns, case.batch_size))
    (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
    torch.optim.SGD(weights.values(), case.learning_rate).step()
    names = {"policy_loss": "loss_objective", "weighted_value_loss": "loss_critic", "entropy": "entropy"}
    names |= {"entropy_loss": "loss_entropy", "kl": "kl_approx", "clip_fraction": "clip_fraction"}
    return {"weights": weights} | {ours: terms[theirs] for ours, theirs in names.items()}


def reports():
    yield "GAE", "`generalized_advantage_estimate`", gae(functional.generalized_advantage_estimate)
    yield "GAE", "`vec_generalized_advantage_estimate`", gae(functional.vec_generalized_advantage_estimate)
    yield "GAE", "the same, with a gamma for each step", gae(vectorized_by_step)
    yield "rollout", "`Collector`, `GAE`", rollouts(rollout)
    decaying = [run for run in RUNS if run.gamma * run.gae_lambda]  # the others crash, as the GAE check shows
    yield (
        "rollout",
        "with `vectorized`, gamma and lambda above 0",
        rollouts(rollout, decaying, vectorized=True),
    )
    yield "rollout", "with `shifted`", rollouts(rollout, shifted=True)
    # At a gamma of 1, this option's bootstrap cancels the value and looks like a step that is left out.
    discounting = [run for run in RUNS if run.gamma < 1]
    yield (
        "rollout",
        "with `auto_reset_env`, gamma below 1",
        rollouts(rollout, discounting, auto_reset_env=True),
    )
    yield "update", "`ClipPPOLoss`", updates(update)
    options = {"normalize_advantage": True, "clip_value": True, "loss_critic_type": "l2"}
    yield "update", "with `normalize_advantage`, `clip_value`, `l2`", updates(update, **options)
