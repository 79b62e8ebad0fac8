"""skrl: the observation scaler moves between acting and the first gradient step

With an `observation_preprocessor`, which is off by default, each minibatch of the first epoch updates the
statistics before it is scored. So ratios differ from 1 before any weight has changed. The gap is widest in
the first update, and narrows as the statistics settle.
"""

import gymnasium
from skrl.agents.torch.ppo import PPO
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.resources.preprocessors.torch import RunningStandardScaler
from skrl.trainers.torch import SequentialTrainer
from skrl.utils import set_seed
from skrl.utils.model_instantiators.torch import deterministic_model, gaussian_model

for scaler in (None, RunningStandardScaler):
    set_seed(0)
    env = wrap_env(gymnasium.make("Pendulum-v1"), "gymnasium", verbose=False)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space, "device": "cpu"}
    network = [{"name": "net", "input": "OBSERVATIONS", "layers": [], "activations": []}]
    policy = gaussian_model(**spaces, network=network, output="ACTIONS")
    models = {"policy": policy, "value": deterministic_model(**spaces, network=network, output="ONE")}
    for model in models.values():
        model.init_state_dict()
    settings = {"rollouts": 64, "learning_epochs": 1, "mini_batches": 1, "learning_rate": 0}
    settings |= {"observation_preprocessor": scaler, "observation_preprocessor_kwargs": {"size": 3}}
    settings["experiment"] = {"write_interval": 0, "checkpoint_interval": 0}
    memory = RandomMemory(memory_size=64, num_envs=1, device="cpu")
    agent = PPO(models=models, memory=memory, cfg=settings, **spaces)
    quiet = {"headless": True, "disable_progressbar": True, "close_environment_at_exit": False}
    SequentialTrainer(env=env, agents=agent, cfg={"timesteps": 64, **quiet}).train()
    actions, acted = (memory.tensors_view[name][memory.sampling_indexes] for name in ("actions", "log_prob"))
    ratios = (policy.distribution().log_prob(actions) - acted).exp()  # the update's own distribution
    print(f"scaler {bool(scaler)}: first ratios from {ratios.min():.2f} to {ratios.max():.2f}")
    assert ((ratios - 1).abs().max() > 0.01) == bool(scaler)
