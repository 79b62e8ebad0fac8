"""refppo's own Trainer under the oracle's update check: `python -m examples.oracle.own_update`."""

import numpy as np
import torch

from refppo import Config, Episode, Trainer, oracle

SETTINGS = {
    "minibatch_size",
    "epochs",
    "learning_rate",
    "clip_range",
    "value_coef",
    "entropy_coef",
    "max_grad_norm",
}


class Drifted(Trainer):
    """Makes its targets with the weights that acted, and then learns from the case's weights."""

    def __init__(self, case, config):
        super().__init__(lambda: case.environment, config)
        actor, critic = self.policy.actor[0], self.policy.critic[0]
        self.weights = {"actor_weight": actor.weight, "actor_bias": actor.bias}
        self.weights |= {"critic_weight": critic.weight, "critic_bias": critic.bias}
        self.weights |= dict(self.policy.head.named_parameters())  # log_std, if there is one
        self.load(case.old_weights)
        self.waiting = case.weights
        if case.optimizer == "SGD":
            self.optimizer = torch.optim.SGD(self.weights.values())

    @torch.no_grad()
    def load(self, arrays):
        for name, array in arrays.items():
            self.weights[name].copy_(torch.from_numpy(array))

    def loss(self, rollout, targets, sequences):
        self.load(self.waiting)
        self.waiting = {}
        return super().loss(rollout, targets, sequences)


def episodes(case):
    """One step each and then the end, so the reward is the return, and the advantage what the case says."""
    for row, observation in enumerate(case.observations):
        episode = Episode()
        episode.add_env_reset(observation, {"action_mask": case.mask[row]} if case.discrete else {})
        episode.add_env_step(
            np.zeros_like(observation), case.actions[row], case.returns[row], terminated=True
        )
        yield episode


def update(case, **settings):
    config = Config(
        **{name: getattr(case, name) for name in SETTINGS},
        **settings,
        hidden_sizes=(),
        num_envs=1,
        normalize_observations=False,
        scale_rewards=False,
    )
    trainer = Drifted(case, config)
    report = trainer.update(episodes(case))
    return {
        "policy_loss": report.policy_loss,
        "value_loss": report.value_loss,
        "entropy": report.entropy,
        "kl": report.approximate_kl,
        "clip_fraction": report.clip_fraction,
        "gradients": {name: weight.grad for name, weight in trainer.weights.items()},
        "weights": trainer.weights,
    }


def reports():
    def with_options(case):
        return update(case, seed=3, value_clip_range=case.clip_range, standardize_advantages=False)

    return {
        "categorical": oracle.check_update(lambda case: update(case, seed=0)),
        "masked": oracle.check_update(lambda case: update(case, seed=1), policy="masked"),
        "gaussian": oracle.check_update(lambda case: update(case, seed=2), policy="gaussian"),
        "value clip, raw advantages": oracle.check_update(with_options),
    }


if __name__ == "__main__":
    for name, report in reports().items():
        print(f"== {name}\n{report}\n")
