"""Right updates in the manner of popular tutorials, which keep most of their settings as literals."""

import torch
from torch.distributions import Categorical, MultivariateNormal
from torch.nn.functional import linear, mse_loss, smooth_l1_loss


class Model:
    def __init__(self, case):
        self.weights = {name: torch.tensor(array, requires_grad=True) for name, array in case.weights.items()}
        self.weights.pop("log_std", None)  # none of these learns it
        self.states, self.actions = torch.tensor(case.observations), torch.tensor(case.actions)
        self.old_log_probs, self.returns = torch.tensor(case.old_log_probs), torch.tensor(case.returns)

    def layer(self, network, rows=...):
        return linear(self.states[rows], self.weights[f"{network}_weight"], self.weights[f"{network}_bias"])

    def optimizer(self, case, network=""):
        weights = [weight for name, weight in self.weights.items() if name.startswith(network)]
        return getattr(torch.optim, case.optimizer)(weights, lr=case.learning_rate)


def surrogate(log_ratios, advantages, clip):
    ratios = log_ratios.exp()
    return -torch.min(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)


def descend(loss, *optimizers):
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()


def minimal_rl(case):
    model = Model(case)
    optimizer = model.optimizer(case)
    for _ in range(case.epochs):
        values = model.layer("critic")[:, 0]
        log_probs = model.layer("actor").softmax(1).gather(1, model.actions[:, None])[:, 0].log()
        loss = surrogate(log_probs - model.old_log_probs, model.returns - values.detach(), 0.1)
        descend((loss + smooth_l1_loss(values, model.returns)).mean(), optimizer)
    return {"weights": model.weights}


def ppo_pytorch(case):
    if case.batch_size == 1:
        return None
    model = Model(case)
    returns = (model.returns - model.returns.mean()) / (model.returns.std() + 1e-7)
    optimizer = model.optimizer(case)
    for _ in range(case.epochs):
        outputs, values = model.layer("actor"), model.layer("critic")[:, 0]
        policy = (
            Categorical(logits=outputs) if case.discrete else MultivariateNormal(outputs, 0.36 * torch.eye(3))
        )
        log_ratios = policy.log_prob(model.actions) - model.old_log_probs
        loss = surrogate(log_ratios, returns - torch.tensor(case.old_values), 0.2)
        descend((loss + 0.5 * mse_loss(values, returns) - 0.01 * policy.entropy()).mean(), optimizer)
    return {"weights": model.weights}


def phil_tabor(case):
    model, advantages = Model(case), torch.tensor(case.advantages)
    optimizers = model.optimizer(case, "actor"), model.optimizer(case, "critic")
    generator = torch.Generator().manual_seed(0)
    for _ in range(case.epochs):
        for rows in torch.randperm(case.batch_size, generator=generator).split(case.minibatch_size):
            log_probs = Categorical(logits=model.layer("actor", rows)).log_prob(model.actions[rows])
            loss = surrogate(log_probs - model.old_log_probs[rows], advantages[rows], 0.2).mean()
            errors = model.returns[rows] - model.layer("critic", rows)[:, 0]
            descend(loss + 0.5 * errors.square().mean(), *optimizers)
    return {"weights": model.weights}


def for_beginners(case):
    model, covariance = Model(case), 0.5 * torch.eye(3)
    actor, critic = model.optimizer(case, "actor"), model.optimizer(case, "critic")
    old = [torch.tensor(case.old_weights[name]) for name in ("actor_weight", "actor_bias")]
    old_log_probs = MultivariateNormal(linear(model.states, *old), covariance).log_prob(model.actions)
    advantages = model.returns - model.layer("critic")[:, 0].detach()
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-10)
    for _ in range(case.epochs):
        log_probs = MultivariateNormal(model.layer("actor"), covariance).log_prob(model.actions)
        descend(surrogate(log_probs - old_log_probs, advantages, 0.2).mean(), actor)
        descend(mse_loss(model.layer("critic")[:, 0], model.returns), critic)
    return {"weights": model.weights}
