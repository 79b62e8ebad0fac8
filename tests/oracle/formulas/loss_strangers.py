"""Losses, distributions and KL penalties in torch, as people write them. None calls the oracle."""

import math

import torch
from torch.distributions import Categorical, Normal, kl_divergence
from torch.nn import functional


def mean(terms, mask):
    return terms[mask].mean()


def in_denominator(terms, mask):
    return (terms * mask).mean()


def unmasked(terms, mask):
    return terms.mean()


def by_hand(differentiated):
    """The right value, with the gradient of something else."""

    def gain(ratios, clipped, advantages):
        other = differentiated(ratios, clipped, advantages)
        return torch.min(ratios * advantages, clipped * advantages).detach() + (other - other.detach())

    return surrogate(gain=gain)


def surrogate(ratio=lambda new, old: (new - old).exp(), gain=None, reduce=mean):
    def function(log_probs, old_log_probs, advantages, clip_range, mask):
        ratios = ratio(log_probs, old_log_probs)
        clipped = ratios.clamp(1 - clip_range, 1 + clip_range)
        smaller = torch.min(ratios * advantages, clipped * advantages)
        return -reduce(gain(ratios, clipped, advantages) if gain else smaller, mask)

    return function


def one_sided(log_probs, old_log_probs, advantages, clip_range):
    bound = torch.where(advantages > 0, 1 + clip_range, 1 - clip_range) * advantages
    return -torch.min((log_probs - old_log_probs).exp() * advantages, bound).mean()


def of_ratios(ratios, advantages, clip_range):
    return torch.max(-advantages * ratios, -advantages * ratios.clamp(1 - clip_range, 1 + clip_range)).mean()


def standardizing(log_probs, old_log_probs, advantages, clip_range, mask):
    if mask.sum() > 1:
        advantages = (advantages - advantages[mask].mean()) / (advantages[mask].std() + 1e-8)
    return surrogate()(log_probs, old_log_probs, advantages, clip_range, mask)


def columns(*which):
    """The inputs at these places are [B, 1], and the others [B]."""

    def function(log_probs, old_log_probs, advantages, clip_range):
        inputs = enumerate((log_probs, old_log_probs, advantages))
        return one_sided(*(each[:, None] if place in which else each for place, each in inputs), clip_range)

    return function


def dual(ratios, clipped, advantages, most=3):
    smaller = torch.min(ratios * advantages, clipped * advantages)
    return torch.where(advantages < 0, torch.max(smaller, most * advantages), smaller)


def critic(pick=lambda plain, clipped, clip_range: plain, reduce=mean):
    def function(values, old_values, returns, clip_range, mask):
        clipped = old_values + (values - old_values).clamp(-clip_range, clip_range)
        return reduce(pick((values - returns) ** 2, (clipped - returns) ** 2, clip_range), mask)

    return function


def outside(ratios, clip_range):
    return ((ratios - 1).abs() > clip_range).float()


def binding(ratios, advantages, clip_range):
    held = ((ratios > 1 + clip_range) & (advantages > 0)) | ((ratios < 1 - clip_range) & (advantages < 0))
    return held.float().mean()


def on_numpy(function):
    """For checks with no gradient: the same parameters, given NumPy's arrays."""

    def wrapped(**inputs):
        return function(**{name: torch.as_tensor(value) for name, value in inputs.items()})

    wrapped.__wrapped__ = function
    return wrapped


def rows(check, *pairs):
    return [(check, findings, function, "torch") for findings, function in pairs]


def rows_without_gradient(check, *pairs):
    return [(check, findings, on_numpy(function)) for findings, function in pairs]


LOSSES = [
    *rows(
        "policy_loss",
        ("", surrogate()),
        ("", one_sided),
        ("", of_ratios),
        ("ratio-inverted", surrogate(lambda new, old: (old - new).exp())),
        ("ratio-of-logs", surrogate(lambda new, old: new - old)),
        ("ratio-of-logs", surrogate(lambda new, old: new / old)),
        ("standardized-in-loss", standardizing),
        (
            "normalise-one-sample",
            lambda ratios, adv, clip: of_ratios(ratios, (adv - adv.mean()) / (adv.std() + 1e-8), clip),
        ),
        ("wrong-clipping", surrogate(gain=lambda ratios, clipped, advantages: ratios * advantages)),
        ("wrong-clipping", surrogate(gain=lambda ratios, clipped, advantages: clipped * advantages)),
        ("wrong-clipping", surrogate(gain=lambda ratios, clipped, a: torch.max(ratios * a, clipped * a))),
        ("wrong-clipping", surrogate(gain=lambda ratios, clipped, a: torch.min(ratios, clipped) * a)),
        ("dual-clip", surrogate(gain=dual)),
        ("clip-wrong-in-gradient", by_hand(lambda ratios, clipped, a: ratios * a)),
        ("clip-wrong-in-gradient", by_hand(lambda ratios, clipped, a: clipped * a)),
        ("clip-wrong-in-gradient", by_hand(lambda r, c, a: r * a * (r * a < c * a))),
        (
            "ratio-missing-in-gradient",
            surrogate(lambda new, old: (new - old).exp().detach() + (new - new.detach())),
        ),
        *(("outer-product-broadcast", columns(*which)) for which in ([0], [1], [2], [1, 2])),
        (
            "outer-product-broadcast",
            lambda ratios, advantages, clip_range: of_ratios(ratios[:, None], advantages, clip_range),
        ),
        ("padding-in-mean", surrogate(reduce=in_denominator)),
        ("padding-in-mean", surrogate(reduce=unmasked)),
        ("loss-summed", surrogate(reduce=lambda terms, mask: terms[mask].sum())),
        ("loss-sign", surrogate(reduce=lambda terms, mask: -mean(terms, mask))),
        ("gradient-missing", surrogate(lambda new, old: (new.detach() - old).exp())),
    ),
    *rows(
        "value_loss",
        ("", critic()),
        ("", lambda values, returns: functional.mse_loss(values, returns)),
        ("value-clip-maximum", critic(lambda plain, clipped, _: torch.max(plain, clipped))),
        ("value-clip-only", critic(lambda plain, clipped, _: clipped)),
        ("value-clip-minimum", critic(lambda plain, clipped, _: torch.min(plain, clipped))),
        ("smooth-l1", lambda values, returns: functional.smooth_l1_loss(values, returns)),
        ("value-loss-clamped", critic(lambda plain, _, clip_range: plain.clamp(0, clip_range))),
        ("value-loss-clamped", critic(lambda plain, *_: plain.clamp(0, 10))),
        ("outer-product-broadcast", lambda values, returns: ((values[:, None] - returns) ** 2).mean()),
        ("padding-in-mean", critic(reduce=in_denominator)),
        ("loss-summed", lambda values, returns: ((values - returns) ** 2).sum()),
        ("value-clip-maximum half-squared-error", critic(lambda *both: 0.5 * torch.max(*both[:2]))),
        ("gradient-missing", critic(lambda plain, *_: plain.detach())),
    ),
    *rows_without_gradient(
        "clip_fraction",
        ("", lambda ratios, clip_range: outside(ratios, clip_range).mean()),
        ("ratio-inverted", lambda ratios, clip_range: outside(1 / ratios, clip_range).mean()),
        (
            "clip-fraction-metric",
            lambda ratios, clip_range: ratios.clamp(1 - clip_range, 1 + clip_range).abs(),
        ),
        ("binding-clips-only", binding),
        (
            "outer-product-broadcast",
            lambda log_probs, old_log_probs, clip_range: outside(
                (log_probs[:, None] - old_log_probs).exp(), clip_range
            ).mean(),
        ),
        ("padding-in-mean", lambda ratios, clip_range, mask: outside(ratios, clip_range) * mask),
    ),
]


def logs(logits, mask, temperature=1, filling=-1e8):
    return (logits / temperature).masked_fill(~mask, filling).log_softmax(-1)


def chosen(logs, actions):
    return logs.gather(1, actions[:, None])


def entropy(logs):
    return -(logs.exp() * logs).sum(-1)


def divergence(first, second):
    return (first.exp() * (first - second)).sum(-1).mean()


def normal(mean, std):
    return Normal(mean, std, validate_args=False)


def infinite_masks(added, guarded):
    """A mask of -inf, added or filled in, with or without a guard on the product that spares the value."""

    def function(logits, mask):
        masked = logits + mask.log() if added else logits.masked_fill(~mask, -math.inf)
        products = masked.softmax(-1) * masked.log_softmax(-1)
        return -(torch.where(mask, products, 0) if guarded else products).sum(-1)

    return function


HALF_LOG = math.log(2 * math.pi * math.e) / 2


def penalty(estimate, sign=1, reduce=mean):
    return lambda log_probs, ref_log_probs, policy_loss, kl_coef, mask: (
        policy_loss + sign * kl_coef * reduce(estimate(log_probs - ref_log_probs), mask)
    )


def k2(shift):
    return shift**2 / 2


def k3(shift):
    return (-shift).exp() - 1 + shift


DISTRIBUTIONS = [
    *rows(
        "log_prob",
        ("", lambda logits, actions: Categorical(logits=logits).log_prob(actions)),
        ("", lambda probs, actions: chosen(probs, actions).log()),
        ("", lambda logits, actions, mask, temperature: chosen(logs(logits, mask, temperature), actions)),
        ("mask-missing-in-update", lambda logits, actions, mask: chosen(logits.log_softmax(-1), actions)),
        (
            "sampler-scorer-mismatch",
            lambda logits, actions, temperature: chosen(logits.log_softmax(1), actions),
        ),
        ("", lambda mean, log_std, actions: normal(mean, log_std.exp()).log_prob(actions).sum(-1)),
        ("", lambda mean, std, actions: normal(mean, std).log_prob(actions).sum(-1, keepdim=True)),
        (
            "clipped-action-stored",
            lambda mean, std, actions: normal(mean, std).log_prob(actions.clamp(-1, 1)).sum(-1),
        ),
        ("std-as-variance", lambda mean, std, actions: normal(mean, std.sqrt()).log_prob(actions).sum(-1)),
        (
            "std-as-variance",
            lambda mean, std, actions: (
                -((actions - mean) ** 2) / (2 * std) - std.log() - HALF_LOG + 0.5
            ).sum(1),
        ),
        (
            "tanh-correction",
            lambda mean, std, actions: (normal(mean, std).log_prob(actions) + 2 * actions.cosh().log()).sum(
                1
            ),
        ),
        ("log-prob-per-dimension", lambda mean, std, actions: normal(mean, std).log_prob(actions)),
    ),
    *rows(
        "entropy",
        ("", lambda logits: Categorical(logits=logits).entropy()),
        ("", lambda logits, mask, temperature: entropy(logs(logits, mask, temperature)).mean()),
        ("mask-missing-in-update", lambda logits, mask: entropy(logits.log_softmax(-1))),
        ("sampler-scorer-mismatch", lambda logits, mask, temperature: entropy(logs(logits, mask))),
        *(("masked-entropy-nan", infinite_masks(added, guarded)) for added in (0, 1) for guarded in (0, 1)),
        ("entropy-sign", lambda logits: -entropy(logits.log_softmax(-1))),
        ("gradient-missing", lambda logits: entropy(logits.detach().log_softmax(-1))),
        ("", lambda mean, log_std: normal(mean, log_std.exp()).entropy().sum(-1)),
        ("gaussian-entropy", lambda log_std: (HALF_LOG + 0.5 * log_std**2).sum(-1)),
        ("gaussian-entropy", lambda log_std: (HALF_LOG + 0.5 * log_std).sum(-1)),
        ("gaussian-entropy", lambda log_std: (HALF_LOG + (log_std.exp() ** 2).log()).sum(-1)),
        ("gaussian-entropy", lambda log_std: (2 * math.pi * math.e * log_std.exp() ** 2).log().sum(-1)),
        ("entropy-per-dimension", lambda log_std: (HALF_LOG + log_std).mean(-1)),
        ("", lambda log_probs, mask: -mean(log_probs, mask)),
        ("", lambda log_probs: -log_probs),
        ("gradient-missing", lambda log_probs: -log_probs.detach()),
        ("padding-in-mean", lambda log_probs, mask: -in_denominator(log_probs, mask)),
    ),
    *rows(
        "entropy_loss",
        ("", lambda logits, mask, entropy_coef: -entropy_coef * entropy(logs(logits, mask)).mean()),
        ("", lambda logits, temperature: -entropy((logits / temperature).log_softmax(-1))),
        ("", lambda log_std, entropy_coef: -entropy_coef * (HALF_LOG + log_std).sum(-1).mean()),
        ("", lambda log_probs: log_probs.mean()),
        ("entropy-sign", lambda log_probs: -log_probs.mean()),
    ),
    *rows(
        "kl",
        ("", lambda log_probs, old_log_probs, mask: mean(k3(old_log_probs - log_probs), mask)),
        ("", lambda ratios: (ratios - 1 - ratios.log()).mean()),
        ("padding-in-mean", lambda ratios, mask: in_denominator(k3(-ratios.log()), mask)),
        ("negative-kl-early-stop", lambda log_probs, old_log_probs: (old_log_probs - log_probs).mean()),
        ("kl-k2", lambda log_probs, old_log_probs: k2(log_probs - old_log_probs).mean()),
        ("", lambda probs, old_probs: kl_divergence(Categorical(old_probs), Categorical(probs))),
        (
            "masked-entropy-nan",
            lambda probs, old_probs, mask: (old_probs * (old_probs / probs).log()).nansum(1),
        ),
        (
            "",
            lambda logits, old_logits, mask, temperature: divergence(
                logs(old_logits, mask, temperature), logs(logits, mask, temperature)
            ),
        ),
        (
            "mask-missing-in-update",
            lambda logits, old_logits, mask: divergence(old_logits.log_softmax(1), logits.log_softmax(1)),
        ),
        (
            "sampler-scorer-mismatch",
            lambda logits, old_logits, temperature: divergence(
                old_logits.log_softmax(1), logits.log_softmax(1)
            ),
        ),
        ("kl-reversed", lambda probs, old_probs: divergence(probs.log(), old_probs.log())),
        ("kl-against-itself", lambda probs, old_probs: divergence(probs.log(), probs.log())),
        ("kl-sign", lambda probs, old_probs: -divergence(old_probs.log(), probs.log())),
        (
            "",
            lambda mean, std, old_mean, old_std: kl_divergence(
                normal(old_mean, old_std), normal(mean, std)
            ).sum(1),
        ),
        (
            "kl-reversed",
            lambda mean, std, old_mean, old_std: kl_divergence(
                normal(mean, std), normal(old_mean, old_std)
            ).sum(1),
        ),
    ),
    *rows(
        "kl_loss",
        ("", penalty(k2)),
        ("", lambda log_probs, ref_log_probs: k2(log_probs - ref_log_probs)),
        ("padding-in-mean", penalty(k2, reduce=in_denominator)),
        ("kl-estimator-as-loss", penalty(lambda shift: shift)),
        ("kl-k3", penalty(k3)),
        ("kl-straight-through", penalty(lambda shift: k2(shift) + (k3(shift) - k2(shift)).detach())),
        ("kl-straight-through", penalty(lambda shift: k2(shift) + (shift - k2(shift)).detach())),
        (
            "kl-straight-through",
            lambda log_probs, ref_log_probs: (log_probs - ref_log_probs).detach() * log_probs,
        ),
        ("kl-against-itself", penalty(lambda shift: k2(shift - shift))),
        ("kl-sign", penalty(k2, sign=-1)),
        ("gradient-missing", penalty(lambda shift: k2(shift.detach()))),
    ),
    ("kl_loss", "kl-sign", lambda policy_loss, kl_coef, kl: policy_loss - kl_coef * kl),
]
