"""A PPO update in float32 torch, with autograd and torch's optimisers, and a switch for each quirk.

A quirk is the oracle's name for it, with a suffix where it is met in several forms.
"""

import numpy as np
import torch
from torch.distributions import Categorical, Independent, Normal, kl_divergence
from torch.nn.functional import huber_loss, linear, smooth_l1_loss
from torch.nn.utils import clip_grad_norm_, clip_grad_value_

from refppo.oracle.update import make_cases

CASES = {policy: make_cases(policy) for policy in ("categorical", "masked", "gaussian")}
# For each stage: the quirks, and the policy if it is not the categorical one.
QUIRKS = {
    "value_loss": [
        "value-clip-maximum",
        "value-clip-only",
        "value-clip-minimum",
        "smooth-l1",
        "value-loss-clamped:0.25",
        "value-loss-clamped:10",
        "value-loss-clamped:1000",
        "outer-product-broadcast:value",
        "loss-summed:value",
        "half-squared-error",
        "gradient-missing:value",
        "gradient-ascent:step",
        "gradient-ascent:loss",
        "clip-scales-up",
        "value-clip-maximum half-squared-error",
        "value-clip-maximum smooth-l1",
        "advantage-not-detached:after",
        "advantage-not-detached:through",
        "advantage-not-detached:scaled",
        "advantage-not-detached:through sample-std fresh-baseline",
        "huber:10",
        "value-clip-only own-value-clip-range:1",
        "fixed-value-coef:0.5",
    ],
    "policy_loss": [
        "advantages-not-standardized",
        "sample-std",
        "mean-kept",
        "normalise-wrong-axis",
        "mask-missing-in-update @masked",
        "clipped-action-stored @gaussian",
        "old-log-probs-refreshed:now",
        "ratio-inverted",
        "ratio-of-logs",
        "wrong-clipping",
        "dual-clip",
        "dual-clip @gaussian",
        "loss-sign",
        "outer-product-broadcast:policy",
        "loss-summed:policy",
        "gradient-missing:policy",
        "sample-std wrong-clipping",
        "advantages-not-standardized old-log-probs-not-detached:now",
        "old-log-probs-not-detached:before @gaussian",
        "std-not-learned @gaussian",
        "fixed-clip-range:0.2",
        "fresh-baseline",
        "standardized-with-epsilon:1e-3 @gaussian",
        "probs-as-logits",
        "log-prob-averaged @gaussian",
        "clip-range-ignored:0.2",
    ],
    "entropy": [
        "sampled-entropy",
        "sampled-entropy @gaussian",
        "entropy-per-dimension @gaussian",
        "gaussian-entropy @gaussian",
        "entropy-sign:loss",
        "entropy-sign:entropy",
        "gradient-missing:entropy",
        "gradient-missing:entropy @gaussian",
        "no-entropy-bonus:0",
        "fixed-entropy-coef:0.01",
    ],
    "kl": [
        "negative-kl-early-stop",
        "kl-k2",
        "kl-analytic @masked",
        "kl-analytic @gaussian",
        "kl-analytic kl-reversed",
        "kl-against-itself",
        "kl-sign",
    ],
    "clip_fraction": ["binding-clips-only", "clip-fraction-metric"],
    "gradient_clipping": [
        "networks-clipped-apart @gaussian",
        "tensors-clipped-apart",
        "clip-by-value",
        "clip-wrong-norm",
        "clip-after-step:late",
        "clip-after-step:never",
        "no-gradient-clipping:inf",
        "fixed-max-grad-norm:0.5",
        "fixed-max-grad-norm:1 networks-clipped-apart",
    ],
    "epochs": [
        "gradients-not-zeroed:ever",
        "old-log-probs-refreshed:later",
        "fresh-baseline baseline-each-epoch",
    ],
    "adam_step": [
        *(f"adam-epsilon:{epsilon}" for epsilon in (1e-12, 1e-5)),
        "adam-bias-uncorrected",
        "adam-step-count:ahead",
        "adam-wrong-root",
    ],
    "adam": [
        "adam-beta1:0.5",
        "adam-beta2:0.99",
        "adam-epsilon:1e-7 adam-epsilon-uncorrected",
        "optimizer-state-reset",
        "adam-step-count:stuck",
        "adam-betas-swapped",
        "adam-correction-stored",
    ],
    "minibatches": [
        "minibatch-scope",
        "minibatch-coverage",
        "gradients-not-zeroed:within",
        "no-minibatches:16",
        "fresh-baseline baseline-each-epoch baseline-each-minibatch",
    ],
    "adam_minibatches": ["adam-counts-epochs"],
    "remainder": [
        "remainder-dropped",
        "remainder-merged",
        "remainder-filled",
        "minibatch-scope one-sample-skipped",
        "minibatch-scope normalise-one-sample",
    ],
    "one_sample": ["one-sample-skipped", "normalise-one-sample"],
    "coverage": ["minibatch-coverage:large"],
    "shuffling": [f"minibatches-not-shuffled:{form}" for form in ("slices", "blocks", "strides")],
    "reshuffling": ["shuffled-once"],
}
# The setting that each of these quirks keeps as a literal, and so never reads.
LITERALS = {
    "fixed-value-coef": "value_coef",
    "fixed-entropy-coef": "entropy_coef",
    "no-entropy-bonus": "entropy_coef",
    "fixed-clip-range": "clip_range",
    "fixed-max-grad-norm": "max_grad_norm",
    "no-gradient-clipping": "max_grad_norm",
    "no-minibatches": "minibatch_size",
}


class WithLiterals:
    def __init__(self, case, **literals):
        vars(self).update(literals, case=case)

    def __getattr__(self, name):
        return getattr(self.case, name)


class UnderTheRoot(torch.optim.Optimizer):
    """Adam's first step, with epsilon under the root."""

    def step(self):
        for weight in self.param_groups[0]["params"]:
            weight.data -= self.defaults["lr"] * weight.grad / (weight.grad**2 + self.defaults["eps"]).sqrt()


class Stranger:
    def __init__(self, description="", keys=None, seed=0):
        quirks, _, policy = description.partition("@")
        self.quirks = dict(quirk.partition(":")[::2] for quirk in quirks.split())
        self.policy, self.keys, self.seed = policy or "categorical", keys, seed
        self.seen = []  # each step's ratios, advantages, and the moves and errors of its values

    def has(self, name, form=None):
        return name in self.quirks and form in (None, self.quirks[name])

    def distribution(self, weights, observations, mask):
        outputs = linear(observations, weights["actor_weight"], weights["actor_bias"])
        if "log_std" in weights:
            return Independent(Normal(outputs, weights["log_std"].exp(), False), 1, False)
        if not self.has("mask-missing-in-update"):
            outputs = outputs.masked_fill(~mask, -1e9)
        outputs = outputs.softmax(1) if self.has("probs-as-logits") else outputs
        return Categorical(logits=outputs, validate_args=False)

    def standardize(self, advantages):
        if self.has("advantages-not-standardized") or (
            self.has("one-sample-skipped") and len(advantages) == 1
        ):
            return advantages
        if self.has("normalise-wrong-axis"):
            return advantages - advantages[None].mean(dim=0)
        lone = len(advantages) == 1
        if self.has("normalise-one-sample") and lone:
            return advantages * torch.nan
        std = advantages.std(correction=int(self.has("sample-std") and not lone))
        std = std + float(self.quirks.get("standardized-with-epsilon", 1e-8))
        mean = 0 if self.has("mean-kept") else advantages.mean()
        if self.has("advantage-not-detached", "scaled"):
            mean, std = mean.detach(), std.detach()
        return (advantages - mean) / std

    def reduce(self, terms, which):
        loss = terms.sum() if self.has("loss-summed", which) else terms.mean()
        return loss.detach() if self.has("gradient-missing", which) else loss

    def policy_loss(self, log_ratios, advantages, clip):
        clip = float(self.quirks.get("clip-range-ignored", clip))
        ratios = (-log_ratios if self.has("ratio-inverted") else log_ratios).exp()
        ratios = log_ratios if self.has("ratio-of-logs") else ratios
        if self.has("outer-product-broadcast", "policy"):
            ratios = ratios[:, None]
        gains = ratios.clamp(1 - clip, 1 + clip) * advantages
        if not self.has("wrong-clipping"):
            gains = torch.min(gains, ratios * advantages)
        if self.has("dual-clip"):
            gains = torch.where(advantages < 0, torch.max(gains, 3 * advantages), gains)
        return self.reduce(gains if self.has("loss-sign") else -gains, "policy")

    def value_loss(self, values, old_values, returns, clip):
        clip = float(self.quirks.get("own-value-clip-range", clip))

        def error(predictions):
            if self.has("huber"):
                return huber_loss(predictions, returns, reduction="none", delta=float(self.quirks["huber"]))
            if self.has("smooth-l1"):
                return smooth_l1_loss(predictions, returns, reduction="none")
            return (predictions - returns).square()

        terms = error(values[:, None] if self.has("outer-product-broadcast", "value") else values)
        clipped = error(old_values + (values - old_values).clamp(-clip, clip))
        terms = torch.max(terms, clipped) if self.has("value-clip-maximum") else terms
        terms = torch.min(terms, clipped) if self.has("value-clip-minimum") else terms
        terms = clipped if self.has("value-clip-only") else terms
        terms = terms.clamp(max=float(self.quirks.get("value-loss-clamped", "inf")))
        return self.reduce(terms / 2 if self.has("half-squared-error") else terms, "value")

    def entropy(self, distribution, log_probs):
        terms = -log_probs if self.has("sampled-entropy") else distribution.entropy()
        if self.has("entropy-per-dimension"):
            terms = distribution.base_dist.entropy()
        if self.has("gaussian-entropy"):
            terms = (np.log(2 * np.pi * np.e) + distribution.stddev.log().square()).sum(dim=1) / 2
        return self.reduce(-terms if self.has("entropy-sign", "entropy") else terms, "entropy")

    def kl(self, log_ratios, old, new):
        if self.has("kl-analytic"):
            return kl_divergence(new, old()) if self.has("kl-reversed") else kl_divergence(old(), new)
        k3 = log_ratios.exp() - 1 - log_ratios
        others = {"negative-kl-early-stop": -log_ratios, "kl-k2": log_ratios**2 / 2}
        others |= {"kl-against-itself": 0 * k3, "kl-sign": -k3}
        return next((others[name] for name in others if self.has(name)), k3)

    def clip_fraction(self, ratios, advantages, clip):
        if self.has("clip-fraction-metric"):
            return ratios.clamp(1 - clip, 1 + clip)
        return (ratios - 1) * (
            advantages.sign() if self.has("binding-clips-only") else (ratios - 1).sign()
        ) > clip

    def minibatches(self, case, generator):
        rows, size = generator.permutation(case.batch_size).tolist(), case.minibatch_size
        if size >= case.batch_size:
            return [rows]
        if self.has("minibatches-not-shuffled", "strides"):
            rows = np.argsort(np.arange(len(rows)) % -(-len(rows) // size), stable=True).tolist()
        elif self.has("minibatches-not-shuffled"):
            rows = sorted(rows, reverse=self.has("minibatches-not-shuffled", "blocks"))
        if self.has("minibatch-coverage", "") or (self.has("minibatch-coverage") and size > 2):
            rows[-1] = rows[0]
        if self.has("remainder-filled"):
            rows += rows[: -len(rows) % size]
        batches = [rows[start : start + size] for start in range(0, len(rows), size)]
        if len(batches[-1]) < size and self.has("remainder-merged"):
            return [*batches[:-2], batches[-2] + batches[-1]]
        return [batch for batch in batches if len(batch) == size or not self.has("remainder-dropped")]

    def optimizer(self, case, weights):
        options = {"lr": case.learning_rate, "maximize": self.has("gradient-ascent", "step")}
        if case.optimizer == "Adam":
            options["eps"] = float(self.quirks.get("adam-epsilon", 1e-8))
            options["betas"] = (
                float(self.quirks.get("adam-beta1", 0.9)),
                float(self.quirks.get("adam-beta2", 0.999)),
            )[:: -1 if self.has("adam-betas-swapped") else 1]
            if self.has("adam-wrong-root"):
                return UnderTheRoot(weights.values(), options)
        return getattr(torch.optim, case.optimizer)(weights.values(), **options)

    def descend(self, optimizer, weights, limit):
        groups = [list(weights.values())]
        if self.has("networks-clipped-apart"):
            groups = [
                [weights[name] for name in weights if ("critic" in name) == side] for side in (True, False)
            ]
        if self.has("tensors-clipped-apart"):
            groups = list(weights.values())
        if (
            self.quirks.keys() & {"adam-bias-uncorrected", "adam-step-count"}
            and "betas" in optimizer.defaults
        ):
            # After a million steps there is nothing left to correct.
            before = {"ahead": 1.0, "stuck": 0.0, None: 1e6}[self.quirks.get("adam-step-count")]
            for weight in weights.values():
                zeros = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
                optimizer.state[weight] = zeros | optimizer.state[weight] | {"step": torch.tensor(before)}
        if (
            self.has("adam-counts-epochs") and len(self.seen[-1][0]) == 2
        ):  # the cases with several minibatches
            for state in optimizer.state.values():
                state["step"].zero_()
        norm = torch.cat([weight.grad.ravel() for weight in weights.values()]).norm()
        if self.has("clip-wrong-norm"):
            limit = limit / norm
        if self.has("clip-scales-up"):
            for weight in weights.values():
                weight.grad *= limit / norm
        if self.has("adam-epsilon-uncorrected") and isinstance(optimizer, torch.optim.Adam):
            # Kingma and Ba, section 2: their epsilon with a hat.
            count = int(optimizer.state[weights["actor_bias"]].get("step", 0)) + 1
            optimizer.param_groups[0]["eps"] = optimizer.defaults["eps"] / (1 - 0.999**count) ** 0.5
        if self.has("std-not-learned"):
            weights["log_std"].grad.zero_()
        if self.has("clip-after-step"):
            optimizer.step()
        for group in [] if self.has("clip-after-step", "never") else groups:
            (clip_grad_value_ if self.has("clip-by-value") else clip_grad_norm_)(group, limit)
        if not self.has("clip-after-step"):
            optimizer.step()
        for state in optimizer.state.values() if self.has("adam-correction-stored") else []:
            state["exp_avg"] /= 1 - 0.9 ** state["step"].item()
            state["exp_avg_sq"] /= 1 - 0.999 ** state["step"].item()

    def values(self, case, weights):
        return linear(torch.tensor(case.observations), weights["critic_weight"], weights["critic_bias"])[:, 0]

    def terms(self, case, weights, rows, stored, baseline):
        observations, actions, mask, old_values, returns = (
            torch.tensor(getattr(case, name)[rows])
            for name in ("observations", "actions", "mask", "old_values", "returns")
        )
        all_values = self.values(case, weights)
        baseline = all_values.detach() if self.has("baseline-each-minibatch") else baseline
        fresh = self.has("fresh-baseline")
        advantages = torch.tensor(case.returns) - baseline if fresh else torch.tensor(case.advantages)
        leak = all_values.detach() - all_values
        if self.quirks.get("advantage-not-detached") in ("through", "scaled"):
            advantages = advantages + leak
        scoped = self.has("minibatch-scope")
        advantages = self.standardize(advantages[rows]) if scoped else self.standardize(advantages)[rows]
        if self.has("advantage-not-detached", "after"):
            advantages = advantages + leak[rows]
        distribution = self.distribution(weights, observations, mask)
        log_probs = distribution.log_prob(
            actions.clamp(-1, 1) if self.has("clipped-action-stored") else actions
        )
        log_probs = log_probs / 3 if self.has("log-prob-averaged") else log_probs
        log_ratios = log_probs - (
            log_probs.detach() if self.has("old-log-probs-refreshed", "now") else stored[rows]
        )
        if self.has("old-log-probs-not-detached", "now"):
            log_ratios = log_probs - log_probs
        if self.has("old-log-probs-not-detached", "before"):
            # The old numbers, in a graph that leads to the same parameters.
            old = {
                name: torch.tensor(case.old_weights[name]) + (now - now.detach())
                for name, now in weights.items()
            }
            log_ratios = log_probs - self.distribution(old, observations, mask).log_prob(actions)
        if self.has("old-log-probs-refreshed", "later"):
            stored[rows] = log_probs.detach()
        values = all_values[rows]
        self.seen.append(
            torch.stack([log_ratios.exp(), advantages, values - old_values, values - returns]).detach()
        )

        def old():
            old_weights = {name: torch.tensor(array) for name, array in case.old_weights.items()}
            return self.distribution(old_weights, observations, mask)

        value_loss = self.value_loss(values, old_values, returns, case.clip_range)
        entropy = self.entropy(distribution, log_probs)
        return {
            "policy_loss": self.policy_loss(log_ratios, advantages, case.clip_range),
            "value_loss": value_loss,
            "weighted_value_loss": case.value_coef * value_loss,
            "entropy": entropy,
            "entropy_loss": case.entropy_coef * (entropy if self.has("entropy-sign", "loss") else -entropy),
            "kl": self.kl(log_ratios, old, distribution),
            "clip_fraction": self.clip_fraction(log_ratios.exp(), advantages, case.clip_range),
        }

    def __call__(self, case):
        case = WithLiterals(
            case, **{LITERALS[name]: float(self.quirks[name]) for name in self.quirks if name in LITERALS}
        )
        weights = {name: torch.tensor(array, requires_grad=True) for name, array in case.weights.items()}
        optimizer, stored = self.optimizer(case, weights), torch.tensor(case.old_log_probs)
        generator = np.random.default_rng(self.seed)
        for epoch in range(case.epochs):
            if self.has("optimizer-state-reset"):
                optimizer = self.optimizer(case, weights)
            if self.has("shuffled-once"):
                generator = np.random.default_rng(self.seed)
            if not epoch or self.has("baseline-each-epoch"):
                baseline = self.values(case, weights).detach()
            for number, rows in enumerate(self.minibatches(case, generator)):
                terms = self.terms(case, weights, rows, stored, baseline)
                loss = terms["policy_loss"] + terms["weighted_value_loss"] + terms["entropy_loss"]
                kept = {"ever": epoch or number, "within": number}.get(
                    self.quirks.get("gradients-not-zeroed")
                )
                for weight in [] if kept else weights.values():
                    weight.grad = torch.zeros_like(weight)
                (-loss if self.has("gradient-ascent", "loss") else loss).backward()
                self.descend(optimizer, weights, case.max_grad_norm)
        result = terms | {"weights": weights, "gradients": {name: weights[name].grad for name in weights}}
        return {key: result[key] for key in self.keys or result}
