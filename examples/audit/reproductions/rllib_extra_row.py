"""RLlib: each episode's extra row counts when advantages are standardised

The learner adds a row to each episode for its bootstrap. The row is masked out of the losses, and the
real steps' lambda trace rightly stops before it. But the row's own trace runs on into the next episode, and
that meaningless advantage enters the mean and the deviation. Short episodes make it matter more. It is
[reported](https://github.com/ray-project/ray/issues/57989) and labelled as a bug of low priority.
"""

import gymnasium
import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

zeros = np.zeros(4, np.float32)
learner = PPOConfig().debugging(seed=0).build_learner(env=gymnasium.make("CartPole-v1"))
episodes = [SingleAgentEpisode(observations=[zeros]) for _ in range(2)]
for episode, reward in zip(episodes, (10.0, 12.0), strict=True):
    episode.add_env_step(zeros, 0, reward, terminated=True)
batch = learner._learner_connector(rl_module=learner.module, batch={}, episodes=episodes)["default_policy"]
real = batch["advantages"][batch["loss_mask"]].numpy()
print(f"returns 10 and 12 are standardised to {real[0]:.2f} and {real[1]:.2f}, not to -1 and 1")
assert (real > 0).all()
