"""Calls Stable-Baselines3's DiagGaussianDistribution.log_prob."""

from stable_baselines3.common.distributions import DiagGaussianDistribution


def log_prob(mean, log_std, actions):
    distribution = DiagGaussianDistribution(mean.shape[-1])
    return distribution.proba_distribution(mean, log_std).log_prob(actions)
