"""refppo's own formulas under the function checks: python -m examples.oracle.own_functions"""

import torch

import refppo
from refppo import oracle
from refppo.core import losses
from refppo.core.distributions import Categorical, Gaussian
from refppo.core.normalize import RunningMoments


def gae(rewards, values, last_value, gamma, gae_lambda):
    """It asks for no flags, since a chunk never crosses the end of an episode."""
    return refppo.gae(rewards, values, last_value, gamma, gae_lambda)


def returns(rewards, last_value, gamma):
    return refppo.discounted_returns(rewards, last_value, gamma)


def categorical(logits, mask):
    return Categorical(logits[:, None], mask[:, None])


def moments(batches):
    running = RunningMoments(batches[0].shape[1])
    for batch in batches:
        running.update(batch)
    return running.mean, running.variance


# For each check, the functions that take tensors.
TORCH = {
    "standardize": [lambda advantages: losses.standardize(advantages.flatten()).view_as(advantages)],
    "policy_loss": [losses.policy_loss],
    "value_loss": [losses.value_loss, lambda values, returns: losses.value_loss(values, None, returns, None)],
    "clip_fraction": [losses.clip_fraction],
    "kl": [losses.approximate_kl],
    "log_prob": [
        lambda logits, mask, actions: categorical(logits, mask).log_prob(actions[:, None]),
        lambda mean, log_std, actions: Gaussian(mean, log_std).log_prob(actions),
    ],
    "entropy": [
        lambda logits, mask: categorical(logits, mask).entropy(),
        lambda log_std: Gaussian(torch.zeros_like(log_std), log_std).entropy(),
    ],
    "running_moments": [moments],
}


def reports():
    found = {
        "gae": oracle.check_gae(gae, layout="single"),
        "returns": oracle.check_returns(returns, layout="single"),
    }
    for check, functions in TORCH.items():
        for number, function in enumerate(functions, 1):
            found[f"{check} {number}"] = oracle.check_function(check, function, framework="torch")
    return found


if __name__ == "__main__":
    for name, report in reports().items():
        print(f"{name}: {report.verdict}", *(finding.name for finding in report.findings))
        report.assert_ok()
