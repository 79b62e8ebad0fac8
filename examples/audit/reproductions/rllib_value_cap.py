"""RLlib: the squared value error is capped, so large errors teach the critic nothing

At the default `vf_clip_param` of 10, a sample whose value is off by more than 3.17 gives the critic no
gradient. The cap is intended: it came with a [change](https://github.com/ray-project/ray/pull/22171) to
the earlier clip, the maintainers [chose to keep it](https://github.com/ray-project/ray/issues/8908), and the
setting's documentation says to raise it for large values. `vf_clip_param=float("inf")` removes it.
"""

import gymnasium
import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

zeros = np.zeros(4, np.float32)  # a fresh critic values this at about 0
for reward in (3.0, 4.0):
    learner = PPOConfig().debugging(seed=0).build_learner(env=gymnasium.make("CartPole-v1"))
    episode = SingleAgentEpisode(observations=[zeros])
    acted = {"action_logp": np.log(0.5), "action_dist_inputs": zeros[:2]}
    episode.add_env_step(zeros, 0, reward, terminated=True, extra_model_outputs=acted)
    learner.update(episodes=[episode])
    gradient = sum(
        weight.grad.abs().sum().item() for weight in learner.module["default_policy"].vf.parameters()
    )
    print(f"return {reward}: size of the value head's gradient {gradient:.1f}")
    assert (gradient == 0) == (reward == 4)
