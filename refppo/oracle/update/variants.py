"""The faults and conventions that only a whole update can show."""

from dataclasses import replace

import numpy as np

from refppo.oracle.formula import Array, Changes, convention, fault
from refppo.oracle.formulas import distributions
from refppo.oracle.formulas.minibatches import MINIBATCHES
from refppo.oracle.update.step import CATEGORICAL as UPDATE
from refppo.oracle.update.step import Part

EPOCH = replace(
    MINIBATCHES,
    steps={
        **MINIBATCHES.steps,
        "cuts": lambda samples_used, minibatch_size: range(minibatch_size, samples_used, minibatch_size),
    },
    variants=[*MINIBATCHES.variants],
)
BORROWED = [distributions.mask_missing_in_update, distributions.clipped_action_stored]
for change in BORROWED:
    fault(UPDATE)(change)


@convention(UPDATE)
def advantages_not_standardized(advantages: Array) -> Changes:
    """The advantages enter the loss as they are. As in TorchRL by default, and wherever they are
    standardised before the code that the adapter runs."""
    yield {"standardized": advantages}


@fault(UPDATE)
def normalise_wrong_axis(advantages: Array) -> Changes:
    """Every advantage is 0 when it reaches the loss, as happens if they are standardised over an axis of
    length 1.

    Fix: take the mean and the standard deviation over all samples together.
    """
    yield {"standardized": np.zeros_like(advantages)}


@fault(UPDATE)
def old_log_probs_refreshed(log_probs: Array, last_log_probs: Array) -> Changes:
    """The old log-probabilities are worked out again during the update, so the clip does not hold the policy
    near the one that acted.

    Fix: keep them fixed through all epochs. If your library computes them before its first step, have it
    do so with case.old_weights.
    """
    yield {"old_log_probs": log_probs}
    yield {"old_log_probs": last_log_probs}


@convention(UPDATE)
def sampled_entropy(log_probs: Array, scores: Array) -> Changes:
    """The entropy is estimated as -mean(log_probs), as Stable-Baselines3 does where it has no formula."""
    yield {"entropy": -log_probs.mean(), "entropy_slopes": -scores / len(scores)}


@fault(UPDATE)
def entropy_sign(entropy_coef: float) -> Changes:
    """The entropy is added to the loss, so the bonus makes the policy less random.

    Fix: loss = policy loss + value_coef * value loss - entropy_coef * entropy.
    """
    yield {"entropy_coef": -entropy_coef}


@convention(UPDATE)
def kl_analytic(exact_kl: Part) -> Changes:
    """The KL comes from the two whole distributions, not from the sampled actions. As in RLlib."""
    yield {"kl": exact_kl("kl")}


@fault(UPDATE)
def gradient_ascent(learning_rate: float, fresh: Array) -> Changes:
    """The step goes up the loss, so the critic moves away from the returns.

    Fix: minimise policy loss + value_coef * value loss. Look for a stray minus, or maximize=True.
    """
    yield {"learning_rate": -learning_rate}
    yield {"fresh": -fresh}


@fault(UPDATE)
def gradients_not_zeroed(fresh: Array, last_gradients: Array) -> Changes:
    """Each step's gradient is added to those of the steps before.

    Fix: call optimizer.zero_grad() before each backward pass.
    """
    yield {"accumulated": fresh + last_gradients}


@convention(UPDATE)
def networks_clipped_apart(weights: dict[str, Array]) -> Changes:
    """The actor's gradient and the critic's are each clipped to max_grad_norm, as with an optimiser for each.
    Stable-Baselines3 and CleanRL clip them as one."""
    yield {"groups": np.repeat([name.startswith("critic") for name in weights], _sizes(weights)).astype(int)}


@convention(UPDATE)
def tensors_clipped_apart(weights: dict[str, Array]) -> Changes:
    """Each weight matrix and each bias is clipped to max_grad_norm by itself, as Keras's clipnorm does."""
    yield {"groups": np.repeat(range(len(weights)), _sizes(weights))}


def _sizes(weights: dict[str, Array]) -> list[int]:
    return [array.size for array in weights.values()]


@fault(UPDATE)
def clip_by_value(accumulated: Array, max_grad_norm: float) -> Changes:
    """Each number of the gradient is clipped by itself, which turns the gradient and does not bound its norm.

    Fix: scale the whole gradient, as clip_grad_norm_ does. If this is meant, accept it by name.
    """
    yield {"gradients": np.clip(accumulated, -max_grad_norm, max_grad_norm)}


@fault(UPDATE)
def clip_after_step(accumulated: Array) -> Changes:
    """max_grad_norm has no effect: the clip comes after the step, before the backward pass, or not at all.

    Fix: clip between backward() and step(). If your library has no such clip, return None for this case.
    """
    yield {"applied": accumulated}
    yield {"gradients": accumulated}


@fault(UPDATE)
def optimizer_state_reset() -> Changes:
    """Adam starts afresh at each epoch, so every weight moves by the whole learning rate each time.

    Fix: make the optimiser once, and keep it for the whole run.
    """
    yield {"last_moments": 0, "count": 1}


@fault(UPDATE)
def adam_bias_uncorrected(moments: Array) -> Changes:
    """Adam's running means are not corrected for starting at 0, so its first steps are too long.

    Fix: at step t, divide each by 1 - beta^t.
    """
    yield {"unbiased": moments}


@convention(UPDATE)
def adam_epsilon() -> Changes:
    """Adam's epsilon is larger than the 1e-8 of its paper and of torch; the report gives it under "Fitted".
    It is 1e-5 in baselines, Stable-Baselines3, CleanRL and purejaxrl."""
    for exponent in range(3, 8):
        yield {"epsilon": 1 / 10**exponent}


@convention(EPOCH)
def remainder_merged(cuts: range, remainder: int) -> Changes:
    """Samples that do not fill a minibatch join the last full one. As in Tianshou."""
    yield {"cuts": cuts[:-1] if remainder else cuts}


@convention(EPOCH)
def remainder_filled(batch_size: int, minibatch_size: int) -> Changes:
    """A short last minibatch is filled up with samples from the next pass over the batch."""
    yield {"samples_used": batch_size + -batch_size % minibatch_size}


VARIANTS = [each for each in UPDATE.variants + EPOCH.variants if each.change.__module__ == __name__]
