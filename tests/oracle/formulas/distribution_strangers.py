"""Log-probabilities, entropies and KLs in torch, as people write them, with the findings for each."""

import math

import numpy as np
import torch
from torch.distributions import Categorical, Normal, TanhTransform, kl_divergence

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


def rows(check, *pairs):
    return [(check, findings, function, "torch") for findings, function in pairs]


def filled(logits, mask, filling=-1e8):
    return logits.masked_fill(~mask, filling)


def log_softmax(logits, mask):
    return filled(logits, mask).log_softmax(1)


def pick(logs, actions):
    return logs.gather(1, actions[:, None])


def categorical(findings, logs, checks="log_prob entropy kl"):
    """The three quantities from one way to get log-probabilities out of logits and a mask."""

    def log_prob(logits, mask, temperature, actions):
        return pick(logs(logits / temperature, mask), actions)

    def entropy(logits, mask, temperature):
        new = logs(logits / temperature, mask)
        return -(new.exp() * new).sum(1)

    def kl(logits, old_logits, mask, temperature):
        new, old = (logs(each / temperature, mask) for each in (logits, old_logits))
        return (old.exp() * (old - new)).sum(1)

    functions = {"log_prob": log_prob, "entropy": entropy, "kl": kl}
    return [(check, findings, functions[check], "torch") for check in checks.split()]


def of_probs(findings, log):
    """The same from probabilities, with one way to take their log."""
    return [
        *rows("log_prob", (findings, lambda logits, actions: pick(log(logits.softmax(1)), actions))),
        *rows("entropy", (findings, lambda probs, mask: -(probs * log(probs)).sum(1))),
        *rows(
            "kl",
            (
                findings,
                lambda logits, old_logits: (
                    old_logits.softmax(1) * (log(old_logits.softmax(1)) - log(logits.softmax(1)))
                ).sum(1),
            ),
        ),
    ]


def safe_log(probs):
    return probs.where(probs > 0, 1).log()


def normalized(exponentials):
    return exponentials / exponentials.sum(1, keepdim=True)


def scorer(probs):
    return lambda logits, mask, actions: pick(probs(logits, mask), actions).log()


def softmax(logits, mask):
    return filled(logits, mask).softmax(1)


def entropy_with_log_zeroed(logits):
    probs = logits.softmax(1)
    return -(probs * probs.log().where(probs > 0, 0)).sum(1)


CATEGORICAL = [
    *categorical("", log_softmax),
    *categorical("softmax-wrong-axis", lambda logits, mask: filled(logits, mask).log_softmax(0), "log_prob"),
    *categorical("probs-as-logits", lambda logits, mask: softmax(logits, mask).log_softmax(1)),
    *categorical(
        "gradient-missing", lambda logits, mask: log_softmax(logits.detach(), mask), "log_prob entropy"
    ),
    *categorical("kl-without-gradient", lambda logits, mask: log_softmax(logits.detach(), mask), "kl"),
    *of_probs("log-guard", lambda probs: (probs + 1e-4).log()),
    *rows(
        "log_prob",
        ("", lambda logits, actions: Categorical(logits=logits).log_prob(actions)),
        ("", lambda probs, mask, actions: pick(probs, actions).log()),
        ("", lambda probs, actions: Categorical(probs).log_prob(actions)),
        ("", lambda probs, mask, actions: pick(normalized(probs * mask), actions).log()),
        ("", lambda probs, mask, actions: Categorical(probs).log_prob(actions)),
        ("log-guard", lambda logits, actions: pick(logits.softmax(1).clamp(min=1e-8), actions).log()),
        ("log-guard", lambda logits, actions: Categorical(logits.softmax(1)).log_prob(actions)),
        ("gradient-missing", lambda probs, actions: pick(probs.detach(), actions).log()),
        ("probs-as-logits", lambda probs, actions: Categorical(logits=probs).log_prob(actions)),
        ("softmax-missing", lambda logits, actions: pick(logits, actions)),
        ("softmax-missing", lambda logits, actions: pick(logits, actions).log()),
        ("mask-multiplied", lambda logits, mask, actions: pick((logits * mask).log_softmax(1), actions)),
        (
            "mask-too-weak",
            lambda logits, mask, actions: pick(filled(logits, mask, -20).log_softmax(1), actions),
        ),
        ("mask-too-weak", lambda logits, mask, actions: pick((logits - 20 * ~mask).log_softmax(1), actions)),
        ("log-of-softmax", scorer(softmax)),
        ("log-of-softmax", lambda logits, mask, actions: pick(softmax(logits, mask).log(), actions)),
        ("log-of-softmax", lambda probs, mask, actions: pick(probs.log(), actions)),
        ("softmax-overflow log-of-softmax", scorer(lambda logits, mask: normalized(logits.exp() * mask))),
        (
            "mask-after-softmax log-of-softmax",
            scorer(lambda logits, mask: normalized(logits.softmax(1) * mask)),
        ),
        (
            "softmax-overflow",
            lambda logits, mask, temperature, actions: pick(
                logits / temperature - filled(logits / temperature, mask).exp().sum(1, keepdim=True).log(),
                actions,
            ),
        ),
        ("outer-product-broadcast", lambda logits, actions: logits.log_softmax(1)[:, actions]),
        ("outer-product-broadcast", lambda logits, actions: pick(logits, actions) - logits.logsumexp(1)),
    ),
    *rows(
        "entropy",
        ("", lambda logits, mask: Categorical(logits=filled(logits, mask, -math.inf)).entropy()),
        ("", lambda probs: Categorical(probs).entropy()),
        ("", lambda probs, mask: Categorical(probs).entropy()),
        ("", lambda probs, mask: -(probs * safe_log(probs)).sum(1)),
        ("log-guard", lambda probs, mask: -(mask * probs * (probs + 1e-4).log()).sum(1)),
        ("gradient-missing", lambda probs: Categorical(probs.detach()).entropy()),
        ("masked-entropy-nan", lambda probs, mask: -(probs * probs.log()).sum(1)),
        ("log-of-softmax", lambda logits: -(logits.softmax(1) * logits.softmax(1).log()).sum(1)),
        ("log-of-softmax", entropy_with_log_zeroed),
        ("softmax-wrong-axis", lambda logits: -(logits.softmax(0) * logits.log_softmax(0)).sum(1)),
    ),
    *rows(
        "kl",
        (
            "",
            lambda logits, old_logits: kl_divergence(
                Categorical(logits=old_logits), Categorical(logits=logits)
            ),
        ),
        ("", lambda probs, old_probs, mask: (old_probs * (safe_log(old_probs) - safe_log(probs))).sum(1)),
        ("kl-reversed", lambda probs, old_probs: (probs * (probs / old_probs).log()).sum(1)),
        (
            "",
            lambda probs, old_probs: kl_divergence(Categorical(old_probs), Categorical(probs)),
        ),
        (
            "kl-reversed",
            lambda probs, old_probs, mask: kl_divergence(Categorical(probs), Categorical(old_probs)),
        ),
        (
            "softmax-wrong-axis",
            lambda logits, old_logits: (
                old_logits.softmax(0) * (old_logits.log_softmax(0) - logits.log_softmax(0))
            ).sum(1),
        ),
        *(
            (
                findings,
                lambda logits, old_logits, mask, masked=masked: kl_divergence(
                    Categorical(logits=masked(old_logits, mask)), Categorical(logits=masked(logits, mask))
                ),
            )
            for findings, masked in [
                ("mask-multiplied", torch.mul),
                ("mask-too-weak", lambda logits, mask: filled(logits, mask, -20)),
            ]
        ),
    ),
]


def gaussian(findings, normal, checks="log_prob entropy kl"):
    """The three quantities from one way to make a distribution out of a mean and a log_std."""
    functions = {
        "log_prob": lambda mean, log_std, actions: normal(mean, log_std).log_prob(actions).sum(1),
        "entropy": lambda mean, log_std: normal(mean, log_std).entropy().sum(1),
        "kl": lambda mean, log_std, old_mean, old_log_std: kl_divergence(
            normal(old_mean, old_log_std), normal(mean, log_std)
        ).sum(1),
    }
    return [(check, findings, functions[check], "torch") for check in checks.split()]


def by_hand(variance=torch.square, constant=lambda dimensions: dimensions * HALF_LOG_TWO_PI):
    return lambda mean, std, actions: (
        -((actions - mean) ** 2 / variance(std) / 2 + std.log()).sum(1) - constant(mean.shape[1])
    )


def kl_by_hand(mean, std, other_mean, other_std, guard):
    squares = std**2 + (mean - other_mean) ** 2
    return ((other_std / std).log() + squares / (other_std**2 + guard) / 2 - 0.5).sum(1)


def exact_jacobian(before):
    return TanhTransform().log_abs_det_jacobian(before, None)


def guarded_jacobian(guard):
    return lambda before: (1 - before.tanh() ** 2 + guard).log()


def squashed(jacobian):
    return lambda mean, std, actions: (Normal(mean, std).log_prob(actions) - jacobian(actions)).sum(1)


def squashed_entropy(points, jacobian=exact_jacobian):
    """By the physicists' form of the rule, where the oracle has the probabilists'."""
    nodes, weights = map(torch.tensor, np.polynomial.hermite.hermgauss(points))

    def function(mean, log_std):
        before = mean[..., None] + math.sqrt(2) * log_std.exp()[..., None] * nodes
        return (Normal(mean, log_std.exp()).entropy() + jacobian(before) @ weights / math.sqrt(math.pi)).sum(
            1
        )

    return function


def with_axis_kept(mean, std, actions):
    return -(((actions - mean) / std) ** 2).sum(1, keepdim=True) / 2 - (std.log() + HALF_LOG_TWO_PI).sum(1)


GAUSSIAN = [
    *gaussian("", lambda mean, log_std: Normal(mean, log_std.exp())),
    *gaussian("log-std-ceiling", lambda mean, log_std: Normal(mean, log_std.clamp(-20, 2).exp())),
    *gaussian(
        "log-std-floor log-std-ceiling", lambda mean, log_std: Normal(mean, log_std.clamp(-5, 2).exp())
    ),
    *gaussian("std-guard", lambda mean, log_std: Normal(mean, log_std.exp() + 1e-6)),
    *gaussian("std-guard", lambda mean, log_std: Normal(mean, ((2 * log_std).exp() + 1e-6).sqrt())),
    *gaussian("gradient-missing", lambda mean, log_std: Normal(mean, log_std.detach().exp())),
    *gaussian("gradient-missing", lambda mean, log_std: Normal(mean.detach(), log_std.exp()), "log_prob kl"),
    *gaussian("gradient-missing", lambda *both: Normal(both[0].detach(), both[1].detach().exp()), "log_prob"),
    *gaussian("kl-without-gradient", lambda *both: Normal(both[0].detach(), both[1].detach().exp()), "kl"),
    *gaussian("std-as-variance", lambda mean, log_std: Normal(mean, log_std.exp().sqrt()), "log_prob"),
    *rows(
        "log_prob",
        ("", by_hand()),
        ("std-guard", by_hand(lambda std: std**2 + 1e-8)),
        ("std-guard", by_hand(lambda std: (std + 1e-6) ** 2)),
        ("std-as-variance", by_hand(lambda std: std)),
        ("gaussian-constant", by_hand(constant=lambda dimensions: HALF_LOG_TWO_PI)),
        ("gaussian-constant", by_hand(constant=lambda dimensions: 0)),
        ("tanh-correction", squashed(exact_jacobian)),
        ("tanh-guard tanh-correction", squashed(guarded_jacobian(1e-6))),
        ("tanh-correction tanh-saturates", squashed(guarded_jacobian(0))),
        ("log-prob-per-dimension", lambda mean, std, actions: Normal(mean, std).log_prob(actions)),
        ("log-prob-averaged", lambda mean, std, actions: Normal(mean, std).log_prob(actions).mean(1)),
        ("outer-product-broadcast", with_axis_kept),
        ("outer-product-broadcast", lambda mean, std, actions: with_axis_kept(mean, std, actions).T),
        (
            "outer-product-broadcast",
            lambda mean, std, actions: Normal(mean, std).log_prob(actions[:, None]).sum(2),
        ),
    ),
    *rows(
        "entropy",
        ("", lambda std: Normal(0, std).entropy().sum(1)),
        ("gradient-missing", lambda std: Normal(0, std.detach()).entropy().sum(1)),
        ("gaussian-constant", lambda log_std: log_std.sum(1) + HALF_LOG_TWO_PI + 0.5),
        ("gaussian-constant", lambda log_std: (log_std + HALF_LOG_TWO_PI).sum(1)),
        ("gaussian-constant", lambda log_std: log_std.sum(1)),
        ("squashed-entropy", squashed_entropy(20)),
        ("tanh-guard squashed-entropy", squashed_entropy(20, guarded_jacobian(1e-6))),
        ("squashed-entropy", lambda mean, std: (Normal(mean, std).entropy() + exact_jacobian(mean)).sum(1)),
    ),
    *rows(
        "entropy_loss",
        ("", lambda mean, std, entropy_coef: -entropy_coef * Normal(mean, std).entropy().sum(1)),
    ),
    *rows(
        "kl",
        ("std-guard", lambda mean, std, old_mean, old_std: kl_by_hand(old_mean, old_std, mean, std, 1e-8)),
        ("kl-reversed", lambda mean, std, old_mean, old_std: kl_by_hand(mean, std, old_mean, old_std, 0)),
        (
            "std-guard kl-reversed",
            lambda mean, std, old_mean, old_std: kl_by_hand(mean, std, old_mean, old_std, 1e-8),
        ),
    ),
]


def k2(log_ratios):
    return log_ratios**2 / 2


def k3(log_ratios):
    return log_ratios.exp() - 1 - log_ratios


def estimate(term):
    return lambda log_probs, old_log_probs: term(log_probs - old_log_probs).mean()


def all_pairs(term):
    return lambda log_probs, old_log_probs: term(log_probs[:, None] - old_log_probs).mean()


def penalty(term):
    return lambda log_probs, ref_log_probs: term(log_probs - ref_log_probs).mean()


SAMPLED = [
    *rows(
        "kl",
        ("", estimate(k3)),
        ("", lambda ratios: (ratios - 1 - ratios.log()).mean()),
        ("kl-k2", estimate(k2)),
        ("negative-kl-early-stop", estimate(torch.neg)),
        ("kl-without-gradient", estimate(lambda shift: k3(shift.detach()))),
        ("log-ratio-clamped", estimate(lambda shift: k3(shift.clamp(-20, 20)))),
        ("log-ratio-clamped", estimate(lambda shift: k3(shift.clamp(max=20)))),
        ("log-guard", lambda ratios: (ratios - 1 - (ratios + 1e-8).log()).mean()),
        ("kl-capped", estimate(lambda shift: k3(shift).clamp(-10, 10))),
        ("log-ratio-clamped negative-kl-early-stop", estimate(lambda shift: -shift.clamp(-10, 10))),
        ("outer-product-broadcast", all_pairs(k3)),
        ("outer-product-broadcast kl-k2", all_pairs(k2)),
    ),
    *rows(
        "kl_loss",
        ("log-ratio-clamped", penalty(lambda shift: k2(shift.clamp(-20, 20)))),
        ("kl-k3 kl-capped", penalty(lambda shift: k3(-shift.clamp(-20, 20)).clamp(-10, 10))),
        (
            "kl-straight-through kl-capped",
            penalty(lambda shift: k2(shift) - k2(shift).detach() + k3(-shift).clamp(-10, 10).detach()),
        ),
    ),
]
