"""`PPO` with `VecNormalize` and worker processes"""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

if __name__ == "__main__":
    env = VecNormalize(make_vec_env("Pendulum-v1", 4, vec_env_cls=SubprocVecEnv), gamma=0.9)
    PPO("MlpPolicy", env, n_steps=256, gamma=0.9, ent_coef=0.01, clip_range_vf=0.3).learn(100_000)
