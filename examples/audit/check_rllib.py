"""RLlib's PPO under the oracle: an env runner and a learner, in this process and with no cluster.

It standardises advantages in a connector. The rollout check covers that connector, and the update check
starts after it. The KL penalty is set to 0.
"""

import numpy as np
import torch
import tree
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.connectors.learner import AddOneTsToEpisodesAndTruncate
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.postprocessing.value_predictions import compute_value_targets

from examples.audit.common import load, networks, rollouts, sharpen, updates
from refppo import oracle

MODULE = "default_policy"


class Linear(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.actor, self.critic, self.weights = networks(self.action_space)

    def _forward(self, batch, **ignored):
        outputs, log_std = self.actor(batch["obs"]), self.actor.log_std
        return {"action_dist_inputs": outputs if log_std is None else with_log_std(outputs, log_std)}

    def compute_values(self, batch, embeddings=None):
        return self.critic(batch["obs"]).squeeze(-1)


class Watched(PPOTorchLearner):
    """Keeps what reaches the loss, and takes the kind of optimiser from the configuration."""

    def compute_loss_for_module(self, *, batch, fwd_out, **rest):
        self.batch, self.outputs = batch, fwd_out["action_dist_inputs"]
        return super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **rest)

    def configure_optimizers_for_module(self, module_id, config):
        if config.learner_config_dict.get("optimizer") != "SGD":
            return super().configure_optimizers_for_module(module_id, config)
        weights = self.get_parameters(self.module[module_id])
        optimizer = torch.optim.SGD(weights)
        return self.register_optimizer(
            module_id=module_id, optimizer=optimizer, params=weights, lr_or_lr_schedule=config.lr
        )


def with_log_std(means, log_std):
    return torch.cat([means, log_std.expand_as(means)], dim=-1)


def configure(**settings):
    return PPOConfig().training(**settings).learners(learner_class=Watched).debugging(seed=0)


def targets(rewards, values, next_values, terminated, truncated, gamma, gae_lambda):
    """Each observation is its own value. RLlib's connector adds the extra row of each episode."""
    episodes = []
    for steps in np.split(np.arange(len(rewards)), np.flatnonzero((terminated | truncated)[:-1]) + 1):
        last, paid = steps[-1], list(rewards[steps])
        columns = {"observations": [*values[steps], next_values[last]], "actions": [*paid], "rewards": paid}
        episodes.append(
            SingleAgentEpisode(
                **columns, terminated=terminated[last], truncated=truncated[last], len_lookback_buffer=0
            )
        )
    batch = AddOneTsToEpisodesAndTruncate()(rl_module=None, batch={}, episodes=episodes, shared_data={})
    flags = {name: np.concatenate([*column.values()]) for name, column in batch.items()}
    values = np.concatenate([episode.get_observations()[:-1] for episode in episodes])
    rewards = np.concatenate([episode.get_rewards() for episode in episodes])
    return compute_value_targets(
        values, rewards, flags["terminateds"], flags["truncateds"], gamma, gae_lambda
    )[flags["loss_mask"]]


def rollout(script, run, **model):
    config = configure(gamma=run.gamma, lambda_=run.gae_lambda, lr=0).environment(script.make)
    config.rl_module(model_config={"fcnet_hiddens": [4], "lstm_cell_size": 4, "max_seq_len": 3, **model})
    runner = SingleAgentEnvRunner(config=config.env_runners(num_envs_per_env_runner=run.environments))
    learner = config.build_learner(spaces=runner.get_spaces())
    module = learner.module[MODULE]
    sharpen(module)
    runner.module.set_state(module.get_state(inference_only=True))  # as PPO.training_step does

    def critic(episode):
        blank = tree.map_structure(lambda state: state[None], module.get_initial_state())
        return module.compute_values(
            {"obs": episode[None], "state_in": blank} if module.is_stateful() else {"obs": episode}
        )

    for _ in range(2):
        learner.update(episodes=runner.sample(num_timesteps=run.steps * run.environments))
        batch = learner.batch
        yield oracle.check_rollout(
            script,
            critic,
            framework="torch",
            observations=batch["obs"],
            mask=batch["loss_mask"],
            actions=batch["actions"],
            rewards=batch["rewards"],
            terminated=batch["terminateds"],
            advantages=batch["advantages"],
            returns=batch["value_targets"],
            old_log_probs=batch["action_logp"],
            log_probs=module.get_train_action_dist_cls().from_logits(learner.outputs).logp(batch["actions"]),
            **run.discounts,
        )


def update(case, **options):
    """The batch enters after the connectors, so it has no extra rows and is not standardised."""
    config = configure(
        lr=case.learning_rate,
        clip_param=case.clip_range,
        vf_loss_coeff=case.value_coef,
        entropy_coeff=case.entropy_coef,
        grad_clip=case.max_grad_norm,
        kl_coeff=0.0,
        **options,
    )
    config.learners(learner_config_dict={"optimizer": case.optimizer})
    learner = config.rl_module(rl_module_spec=RLModuleSpec(Linear)).build_learner(env=case.environment)
    weights, acted = learner.module[MODULE].weights, torch.tensor(case.old_outputs)
    load(weights, case.weights)
    if not case.discrete:
        acted = with_log_std(acted, torch.tensor(case.old_weights["log_std"]))
    columns = {"obs": case.observations, "actions": case.actions, "action_logp": case.old_log_probs}
    columns |= {
        "action_dist_inputs": acted.numpy(),
        "advantages": case.advantages,
        "value_targets": case.returns,
    }
    sizes = {
        "num_epochs": case.epochs,
        "minibatch_size": case.minibatch_size,
        "shuffle_batch_per_epoch": True,
    }
    logged = learner.update(SampleBatch(columns).as_multi_agent(), **sizes)[MODULE]
    names = {
        "policy_loss": "policy_loss",
        "value_loss": "vf_loss",
        "entropy": "entropy",
        "kl": "mean_kl_loss",
    }
    return {"weights": weights} | {ours: logged[theirs].peek() for ours, theirs in names.items()}


def reports():
    yield "returns", "`compute_value_targets`", oracle.check_returns(targets, layout="single")
    yield "rollout", "`SingleAgentEnvRunner`, `PPOTorchLearner`", rollouts(rollout)
    yield "rollout", "with `use_lstm`", rollouts(rollout, use_lstm=True)
    yield (
        "rollout",
        "with `use_lstm`, `vf_share_layers`",
        rollouts(rollout, use_lstm=True, vf_share_layers=True),
    )
    unshuffled = ["minibatches-not-shuffled"]
    yield "update", "`PPOTorchLearner`", updates(update, accept=["value-loss-clamped", *unshuffled])
    yield "update", "with `vf_clip_param=inf`", updates(update, accept=unshuffled, vf_clip_param=np.inf)
