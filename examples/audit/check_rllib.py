"""RLlib's PPO under the oracle: an env runner and a learner, in this process and with no cluster."""

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.postprocessing.value_predictions import compute_value_targets

from examples.audit.common import load, name_weights, rollouts, sharpen, updates
from refppo import oracle

MODULE = "default_policy"


class Watched(PPOTorchLearner):
    """Keeps what reaches the loss."""

    def compute_loss_for_module(self, *, batch, fwd_out, **rest):
        self.batch, self.outputs = batch, fwd_out["action_dist_inputs"]
        return super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **rest)


def configure(**settings):
    model = DefaultModelConfig(fcnet_hiddens=[], free_log_std=True, vf_share_layers=False)
    return PPOConfig().training(**settings).learners(learner_class=Watched).debugging(seed=0).rl_module(model_config=model)


def targets(rewards, values, next_values, terminated, truncated, gamma, gae_lambda):
    """Each episode, finished or cut, is followed by a row for its last observation, as the learner lays them out."""
    rows, real = [], []
    for t, is_last in enumerate(np.arange(len(rewards)) == len(rewards) - 1):
        real.append(len(rows))
        rows.append((values[t], rewards[t], terminated[t], truncated[t] or is_last))
        if terminated[t] or truncated[t] or is_last:
            rows.append((next_values[t], 0, 0, 0))
    return compute_value_targets(*np.transpose(rows), gamma, gae_lambda)[real]


def rollout(script, run):
    config = configure(gamma=run.gamma, lambda_=run.gae_lambda, lr=0).environment(script.make)
    config.rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[4]))
    runner = SingleAgentEnvRunner(config=config.env_runners(num_envs_per_env_runner=run.environments))
    learner = config.build_learner(spaces=runner.get_spaces())
    module = learner.module[MODULE]
    sharpen(module)
    runner.module.set_state(module.get_state(inference_only=True))
    for _ in range(2):
        learner.update(episodes=runner.sample(num_timesteps=run.steps * run.environments))
        batch = learner.batch
        yield oracle.check_rollout(
            script,
            lambda episode: module.compute_values({"obs": episode}),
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
    config = configure(
        lr=case.learning_rate,
        clip_param=case.clip_range,
        vf_loss_coeff=case.value_coef,
        entropy_coeff=case.entropy_coef,
        grad_clip=case.max_grad_norm,
        kl_coeff=0,
        **options,
    )
    config.model_config["free_log_std"] = not case.discrete
    learner = config.build_learner(env=case.environment)
    module = learner.module[MODULE]
    print(module); raise SystemExit


def reports():
    yield "returns", "`compute_value_targets`", oracle.check_returns(targets, layout="single")
    yield "rollout", "`SingleAgentEnvRunner`, `PPOTorchLearner`", rollouts(rollout)
