"""The clipped surrogate from a PPO written without any deep learning library."""

import numpy as np


def probability_ratio(new, old):
    return np.exp(new - old)


def best_case(advantage, epsilon):
    # g(epsilon, A): the most that the objective may gain from one sample
    return np.where(advantage >= 0, (1 + epsilon) * advantage, (1 - epsilon) * advantage)


def ppo_loss(log_probs, old_log_probs, advantages, epsilon=0.2):
    ratio = probability_ratio(log_probs, old_log_probs)
    unclipped = ratio * advantages
    objective = np.minimum(unclipped, best_case(advantages, epsilon))
    return -np.mean(objective)
