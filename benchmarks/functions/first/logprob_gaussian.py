"""Log-probabilities of a diagonal Gaussian policy through torch.distributions."""

from torch.distributions import Normal


def make_distribution(mean, log_std):
    std = log_std.exp()
    return Normal(mean, std)


def action_log_prob(mean, log_std, actions):
    dist = make_distribution(mean, log_std)
    per_dim = dist.log_prob(actions)
    return per_dim.sum(dim=-1)
