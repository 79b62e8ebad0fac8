"""skrl's PPO for torch under the oracle, with and without `time_limit_bootstrap`.

This is the feed-forward agent. With `time_limit_bootstrap`, `compute_gae` gets only `dones`, since the
collector adds the bootstrap.
"""

import torch
from gymnasium.vector import SyncVectorEnv
from skrl.agents.torch.ppo import PPO
from skrl.agents.torch.ppo.ppo import compute_gae
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.models.torch import CategoricalMixin, DeterministicMixin, GaussianMixin, Model
from skrl.resources.preprocessors.torch import RunningStandardScaler
from skrl.trainers.torch import SequentialTrainer

from examples.audit.common import RUNS, load, networks, rollouts, updates
from refppo import oracle


def model(mixin, layer, spaces, **options):
    class Linear(mixin, Model):
        def __init__(self):
            Model.__init__(self, **spaces)
            mixin.__init__(self, **options)
            self.layer = layer

        def act(self, inputs, *, role=""):
            actions, outputs = super().act(inputs, role=role)
            self.log_probs = outputs.get("log_prob")  # the last call is the update's
            return actions, outputs

        def compute(self, inputs, role):
            return layer(inputs["observations"]), {"log_std": getattr(layer, "log_std", None)}

    return Linear()


def make(env, steps, environments, clip_actions=False, **settings):
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space, "device": "cpu"}
    actor, critic, weights = networks(env.action_space)
    if actor.log_std is None:
        policy = model(CategoricalMixin, actor, spaces)
    else:
        policy = model(GaussianMixin, actor, spaces, clip_actions=clip_actions)
    models = {"policy": policy, "value": model(DeterministicMixin, critic, spaces)}
    memory = RandomMemory(memory_size=steps, num_envs=environments, device="cpu")
    settings |= {"rollouts": steps, "experiment": {"write_interval": 0, "checkpoint_interval": 0}}
    return PPO(models=models, memory=memory, cfg=settings, **spaces), weights


def gae(rewards, values, terminated, truncated, last_value, gamma, gae_lambda, time_limit_bootstrap=False):
    settings = {
        "discount_factor": gamma,
        "lambda_coefficient": gae_lambda,
        "time_limit_bootstrap": time_limit_bootstrap,
    }
    flags = {"terminated": terminated, "truncated": truncated}
    returns, advantages = compute_gae(
        rewards=rewards, values=values, last_values=last_value, **flags, **settings
    )
    return advantages, returns


def gae_with_option(rewards, values, dones, last_value, gamma, gae_lambda):
    """The collector adds the bootstrap to the rewards, so the function only has to stop at every end."""
    return gae(rewards, values, torch.zeros_like(dones), dones, last_value, gamma, gae_lambda, True)


def moments(batches):
    scaler = RunningStandardScaler(batches[0].shape[1], device="cpu")
    for batch in batches:
        scaler(batch, train=True)
    return scaler.running_mean, scaler.running_variance


def rollout(script, run, autoreset=None, **options):
    env = (
        SyncVectorEnv([script.make] * run.environments, autoreset_mode=autoreset)
        if autoreset
        else script.make()
    )
    env = wrap_env(env, "gymnasium", verbose=False)
    discounts = {"discount_factor": run.gamma, "gae_lambda": run.gae_lambda}
    agent, _ = make(
        env,
        run.steps,
        run.environments,
        learning_rate=0,
        learning_epochs=1,
        mini_batches=1,
        **discounts,
        **options,
    )
    settings = {"timesteps": run.steps, "headless": True, "disable_progressbar": True}
    SequentialTrainer(env=env, agents=agent, cfg=settings | {"close_environment_at_exit": False}).train()
    rows = agent.memory.tensors_view
    names = (
        "observations",
        "actions",
        "rewards",
        "terminated",
        "truncated",
        "values",
        "advantages",
        "returns",
    )
    yield oracle.check_rollout(
        script,
        agent.value.layer,
        framework="torch",
        old_log_probs=rows["log_prob"],
        log_probs=agent.policy.log_probs[agent.memory.sampling_indexes.argsort()],
        **{name: rows[name] for name in names},
        **run.discounts,
    )


def update(case):
    """Episodes of one step, whose reward is the return. skrl takes the old values from its memory."""
    agent, weights = make(
        case.environment,
        1,
        case.batch_size,
        learning_epochs=case.epochs,
        mini_batches=-(-case.batch_size // case.minibatch_size),
        ratio_clip=case.clip_range,
        value_clip=case.clip_range,
        value_loss_scale=case.value_coef,
        entropy_loss_scale=case.entropy_coef,
        grad_norm_clip=case.max_grad_norm,
    )
    agent.init()
    load(weights, case.weights)
    agent.optimizer = getattr(torch.optim, case.optimizer)(weights.values(), case.learning_rate)
    columns = {"observations": case.observations, "actions": case.actions, "rewards": case.returns}
    columns |= {"log_prob": case.old_log_probs, "values": case.old_values}
    rows = {name: torch.tensor(column).reshape(case.batch_size, -1) for name, column in columns.items()}
    agent.memory.add_samples(**rows, terminated=torch.ones(case.batch_size, 1, dtype=torch.bool))
    agent._current_next_observations = rows["observations"]
    agent.update(timestep=0, timesteps=1)
    return {"weights": weights}


def reports():
    one, several = ([run for run in RUNS if (run.environments > 1) == many] for many in (False, True))
    yield "GAE", "`compute_gae`", oracle.check_gae(gae, framework="torch")
    yield "GAE", "with `time_limit_bootstrap`", oracle.check_gae(gae_with_option, framework="torch")
    yield (
        "running moments",
        "`RunningStandardScaler`",
        oracle.check_running_moments(moments, framework="torch"),
    )
    for option, note in [(False, ""), (True, ", `time_limit_bootstrap`")]:
        yield "rollout", f"one environment{note}", rollouts(rollout, one, time_limit_bootstrap=option)
        for mode in ("SameStep", "NextStep"):
            yield (
                "rollout",
                f"{mode} autoreset{note}",
                rollouts(rollout, several, autoreset=mode, time_limit_bootstrap=option),
            )
    options = {"runs": one, "time_limit_bootstrap": True}
    scaler = {
        "observation_preprocessor": RunningStandardScaler,
        "observation_preprocessor_kwargs": {"size": 4},
    }
    note = "one environment, `time_limit_bootstrap`"
    yield "rollout", f"{note}, `clip_actions`", rollouts(rollout, **options, clip_actions=True)
    yield "rollout", f"{note}, `observation_preprocessor`", rollouts(rollout, **options, **scaler)
    yield "update", "`PPO`", updates(update)
