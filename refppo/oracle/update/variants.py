"""The faults and conventions that only a whole update can show, in the order of its steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.formula import Array, Changes, Function, convention, fault
from refppo.oracle.formulas import advantages, gaussian, losses, statistics
from refppo.oracle.formulas.minibatches import MINIBATCHES
from refppo.oracle.frameworks import to_numpy
from refppo.oracle.update.cases import UpdateCase, linear
from refppo.oracle.update.optimizer import ADAM, CLIPPING
from refppo.oracle.update.step import CATEGORICAL as UPDATE
from refppo.oracle.update.step import Part

EPOCH = replace(
    MINIBATCHES,
    name=UPDATE.name,
    steps={
        **MINIBATCHES.steps,
        "cuts": lambda samples_used, minibatch_size: range(minibatch_size, samples_used, minibatch_size),
    },
    variants=[*MINIBATCHES.variants],
)
# The parts' variants that mean something else in an update: it standardises in one place, its ratios are
# those of whole actions, a NaN in its weights is never a convention, and its weights cannot tell a wrong
# gradient of the clip from a wrong clip.
SUPERSEDED = (
    losses.clip_wrong_in_gradient,
    losses.standardized_in_loss,
    gaussian.log_prob_per_dimension,
    losses.normalise_one_sample,
    statistics.normalise_one_sample,
    statistics.normalise_wrong_axis,
    statistics.no_epsilon,
)


class Place(NamedTuple):
    stages: tuple[str, ...]
    unread: set[str]


PLACES: dict[Callable[..., Any], Place] = {}


def shown_in(*stages: str, unread: str = "") -> Callable[[Function], Function]:
    """Name the stages that look for a variant. A literal is looked for only if its setting was never read."""

    def add(change: Function) -> Function:
        PLACES[change] = Place(stages, set(unread.split()))
        return change

    return add


@shown_in("value_loss", unread="value_coef")
@convention(UPDATE, value_coef=(0.001, 0.25, 0.5, 1, 3))
def fixed_value_coef(value_coef: float) -> Changes:
    """The adapter never reads value_coef, and the code has a number of its own, which the report gives under
    "Fitted". It is 1 if the value loss has no coefficient, as is usual with an optimiser for each network."""
    yield {"value_coef": value_coef}


@shown_in("entropy", unread="entropy_coef")
@convention(UPDATE)
def no_entropy_bonus() -> Changes:
    """The adapter never reads entropy_coef, and the entropy has no effect on the update."""
    yield {"entropy_coef": 0}


@shown_in("entropy", unread="entropy_coef")
@convention(UPDATE, entropy_coef=(0.00001, 0.001, 0.01, 1))
def fixed_entropy_coef(entropy_coef: float) -> Changes:
    """The adapter never reads entropy_coef, and the code has a number of its own, which the report gives
    under "Fitted"."""
    yield {"entropy_coef": entropy_coef}


# A gradient shows only which samples are clipped, so a later stage may narrow the number down.
@shown_in("value_loss", "policy_loss", "clip_fraction", "epochs", "adam", unread="clip_range")
@convention(UPDATE, clip_range=(0.05, 0.1, 0.15, 0.2, 0.3, 0.4))
def fixed_clip_range(clip_range: float) -> Changes:
    """The adapter never reads clip_range, and the code has a number of its own, which the report gives under
    "Fitted"."""
    yield {"clip_range": clip_range}


@shown_in("gradient_clipping", unread="max_grad_norm")
@convention(UPDATE)
def no_gradient_clipping() -> Changes:
    """The adapter never reads max_grad_norm, and the gradient is not clipped. As in the PPO paper."""
    yield {"max_grad_norm": np.inf}


@shown_in("gradient_clipping", unread="max_grad_norm")
@convention(UPDATE, max_grad_norm=(0.1, 0.5, 1, 100))
def fixed_max_grad_norm(max_grad_norm: float) -> Changes:
    """The adapter never reads max_grad_norm, and the code has a limit of its own, which the report gives
    under "Fitted"."""
    yield {"max_grad_norm": max_grad_norm}


@shown_in("log_std")
@convention(UPDATE)
def std_not_learned() -> Changes:
    """The Gaussian's standard deviation stays as it is, so the entropy bonus has no effect. If it is meant to
    be learned, see that log_std is among the optimiser's parameters, and that the adapter returns it."""
    yield {"learned": False}


@shown_in("policy_loss", unread="log_std")
@convention(UPDATE, std=(0.1, 0.5, 0.6, 0.5**0.5, 1, 3))
def fixed_std(std: float, outputs: Array, acting: Part) -> Changes:
    """The adapter returns no log_std, and the code has a standard deviation of its own, which the report
    gives under "Fitted"."""
    log_std = {"log_std": np.full_like(outputs, np.log(std))}
    yield log_std
    yield log_std | {"old_log_probs": acting._replace(case=acting.case | log_std)("log_probs")}


@shown_in("value_loss")
@convention(UPDATE)
def standardized_returns(batch: UpdateCase, rows: Array) -> Changes:
    """The returns are standardised over the whole batch. The critic learns those, and the advantage is such a
    return minus the value. As in PPO-PyTorch."""
    for returns in statistics.standardizings(to_numpy(batch.returns), True):
        yield {"returns": returns[rows], "batch": replace(batch, advantages=returns - batch.old_values)}


@shown_in("epochs")
@convention(UPDATE)
def baseline_each_epoch(epoch_weights: dict[str, Array]) -> Changes:
    """The fresh baseline is worked out again for each epoch."""
    yield {"baseline_weights": epoch_weights}


@shown_in("minibatches", "remainder")
@convention(UPDATE)
def baseline_each_minibatch(weights: dict[str, Array]) -> Changes:
    """The fresh baseline is worked out again for each minibatch."""
    yield {"baseline_weights": weights}


@shown_in("policy_loss")
@convention(UPDATE)
def fresh_baseline(batch: UpdateCase, baseline_weights: dict[str, Array]) -> Changes:
    """The advantage is the return minus the critic's present value, not the value that was stored. Any
    baseline that depends only on the state is valid."""
    yield {"all_advantages": batch.returns - linear(baseline_weights, "critic", batch.observations).ravel()}


convention(UPDATE, std_epsilon=advantages.EPSILONS)(advantages.standardized_with_epsilon)
shown_in("policy_loss", "epochs")(advantages.standardized_with_epsilon)


@shown_in("policy_loss")
@convention(UPDATE)
def advantages_not_standardized(all_advantages: Array, rows: Array) -> Changes:
    """The advantages enter the loss as they are. As in TorchRL by default, and wherever they are
    standardised before the code that is checked."""
    yield {"standardized": all_advantages[rows]}


@shown_in("policy_loss")
@fault(UPDATE)
def normalise_wrong_axis(rows: Array) -> Changes:
    """Every advantage is 0 when it reaches the loss, as happens if they are standardised over an axis of
    length 1.

    Fix: take the mean and the standard deviation over all samples together.
    """
    yield {"standardized": np.zeros(len(rows))}


@shown_in("remainder", "one_sample")
@fault(UPDATE)
def normalise_one_sample(standardized: Array, standardizer: Part) -> Changes:
    """A minibatch of one sample has no standard deviation to divide by, so the weights become NaN.

    Fix: skip standardising when there is only one sample. If your sizes never leave one, accept this by name.
    """
    yield {"standardized": np.where(standardizer("advantages").size == 1, np.nan, standardized)}


@shown_in("policy_loss", "epochs")
@fault(UPDATE)
def old_log_probs_refreshed(log_probs: Array, last_log_probs: Array) -> Changes:
    """The old log-probabilities are worked out again during the update, so the clip does not keep the policy
    near the one that acted.

    Fix: keep them fixed through all epochs. If your library computes them before its first step, have it
    do so with case.old_weights.
    """
    yield {"old_log_probs": log_probs}
    yield {"old_log_probs": last_log_probs}


@shown_in("policy_loss")
@fault(UPDATE)
def old_log_probs_not_detached(log_probs: Array, scores: Array, acting: Part) -> Changes:
    """The gradient flows through the old log-probabilities too, and cancels that of the new ones, wholly or
    in part.

    Fix: work them out under no_grad, or detach them.
    """
    yield {"old_log_probs": log_probs, "ratio_scores": 0}
    yield {"ratio_scores": scores - acting("scores")}


@shown_in("value_loss")
@fault(UPDATE)
def advantage_not_detached(
    critic_gradient: Array, surrogate: Part, standardized: Array, standardizer: Part
) -> Changes:
    """The policy loss sends a gradient into the critic, through the value in the advantage. The critic then
    learns to make advantages large as well as to predict returns.

    Fix: detach the advantages, or work them out under no_grad.
    """
    # Each term of the policy loss is proportional to its advantage.
    gradient = surrogate("weights") * surrogate("terms") / standardized
    along = standardized * (standardized @ gradient) / (standardized @ standardized)
    divisor = standardizer("divisor").mean()
    # Past the standardising, through it, and through its mean and standard deviation too.
    for leak in (gradient, gradient / divisor, (gradient - gradient.mean() - along) / divisor):
        yield {"critic_gradient": critic_gradient - leak}


@shown_in("entropy")
@convention(UPDATE)
def sampled_entropy(log_probs: Array, scores: Array) -> Changes:
    """The entropy is estimated as -mean(log_probs), as Stable-Baselines3 does where it has no formula."""
    yield {"entropy": -log_probs.mean(), "entropy_gradient": -scores / len(scores)}


@shown_in("entropy")
@fault(UPDATE)
def entropy_sign(entropy_coef: float) -> Changes:
    """The entropy is added to the loss, so the bonus makes the policy less random.

    Fix: loss = policy loss + value_coef * value loss - entropy_coef * entropy.
    """
    yield {"entropy_coef": -entropy_coef}


@shown_in("kl")
@convention(UPDATE)
def kl_analytic(exact_kl: Part) -> Changes:
    """The KL comes from the two whole distributions, not from the sampled actions. As in RLlib."""
    yield {"kl": exact_kl("kl")}


@shown_in("value_loss")
@fault(UPDATE, ADAM)
def gradient_ascent(learning_rate: float, fresh: Array) -> Changes:
    """The step goes up the loss, so the critic moves away from the returns.

    Fix: minimise policy loss + value_coef * value loss. Look for a stray minus, or maximize=True.
    """
    yield {"learning_rate": -learning_rate}
    yield {"fresh": -fresh}


@shown_in("epochs", "minibatches")
@fault(UPDATE)
def gradients_not_zeroed(fresh: Array, last_gradients: Array, position: int) -> Changes:
    """Each step's gradient is added to those of the steps before.

    Fix: call optimizer.zero_grad() before each backward pass.
    """
    yield {"accumulated": fresh + last_gradients}
    yield {"accumulated": fresh + last_gradients if position else fresh}  # zeroed once in each epoch


@shown_in("gradient_clipping")
@convention(UPDATE)
def networks_clipped_apart(weights: dict[str, Array]) -> Changes:
    """The actor's gradient and the critic's are each clipped to max_grad_norm, as with an optimiser for each.
    Stable-Baselines3 and CleanRL clip them as one."""
    yield {"groups": np.repeat([name.startswith("critic") for name in weights], _sizes(weights)).astype(int)}


@shown_in("gradient_clipping")
@convention(UPDATE)
def tensors_clipped_apart(weights: dict[str, Array]) -> Changes:
    """Each weight matrix and each bias is clipped to max_grad_norm by itself, as Keras's clipnorm does."""
    yield {"groups": np.repeat(range(len(weights)), _sizes(weights))}


def _sizes(weights: dict[str, Array]) -> list[int]:
    return [array.size for array in weights.values()]


@shown_in("gradient_clipping")
@fault(UPDATE, CLIPPING)
def clip_wrong_norm(accumulated: Array) -> Changes:
    """The gradient's norm is taken as the sum of its squares, or of its absolute values.

    Fix: norm = sqrt(sum(gradient^2)), over all the weights together.
    """
    yield {"norms": accumulated @ accumulated}
    yield {"norms": np.abs(accumulated).sum()}


@shown_in("value_loss")
@fault(UPDATE, CLIPPING)
def clip_scales_up(accumulated: Array, norms: Array, max_grad_norm: float) -> Changes:
    """Every gradient is scaled to max_grad_norm, even one that was shorter.

    Fix: multiply it by min(1, max_grad_norm / norm).
    """
    scaled = accumulated * max_grad_norm / norms
    yield {"gradients": scaled}
    yield {"gradients": np.nan_to_num(scaled)}  # with a guard, a gradient of 0 stays 0


@shown_in("gradient_clipping")
@fault(UPDATE, CLIPPING)
def clip_by_value(accumulated: Array, max_grad_norm: float) -> Changes:
    """Each number of the gradient is clipped by itself, which changes its direction and does not bound its
    norm.

    Fix: scale the whole gradient, as clip_grad_norm_ does. If this is meant, accept it by name.
    """
    yield {"gradients": np.clip(accumulated, -max_grad_norm, max_grad_norm)}


@shown_in("gradient_clipping")
@fault(UPDATE, CLIPPING)
def clip_after_step(accumulated: Array) -> Changes:
    """max_grad_norm has no effect: the clip comes after the step, before the backward pass, or not at all.

    Fix: clip between backward() and step(). If your library has no such clip, do not read case.max_grad_norm.
    """
    yield {"applied": accumulated}
    yield {"gradients": accumulated}


@shown_in("adam")
@fault(UPDATE, ADAM)
def optimizer_state_reset() -> Changes:
    """Adam starts afresh at each epoch, so every weight moves by the whole learning rate each time.

    Fix: make the optimiser once, and keep it for the whole run.
    """
    yield {"last_moments": 0, "count": 1}


@shown_in("adam_step", "adam")
@fault(UPDATE, ADAM)
def adam_step_count(count: int) -> Changes:
    """The step count in Adam's bias correction is off by one, or never rises.

    Fix: add 1 to it before each step, so that it is 1 in the first, and keep it with the moments.
    """
    for wrong in (count + 1, count - 1, 1):
        yield {"count": wrong}


@shown_in("adam_minibatches")
@fault(UPDATE)
def adam_counts_epochs(count: int, position: int) -> Changes:
    """The step count in Adam's bias correction does not rise from one minibatch to the next.

    Fix: add 1 to it before each step of the optimiser, not before each epoch.
    """
    yield {"count": count - position}


@shown_in("adam")
@fault(UPDATE, ADAM)
def adam_correction_stored(unbiased: Array) -> Changes:
    """Adam keeps its corrected running means for the next step, so they are corrected again and again.

    Fix: store the means as they were before the division by 1 - beta^t.
    """
    yield {"moments": unbiased, "unbiased": unbiased}


@shown_in("adam")
@fault(UPDATE, ADAM)
def adam_betas_swapped(beta1: float, beta2: float) -> Changes:
    """Adam's two betas have changed places.

    Fix: 0.9 averages the gradient, and 0.999 its square.
    """
    yield {"beta1": beta2, "beta2": beta1}


@shown_in("adam")
@convention(UPDATE, ADAM, adam_beta1=(0.1, 0.5, 0.99))
def adam_beta1(adam_beta1: float) -> Changes:
    """Adam's first beta is not the 0.9 of its paper; the report gives it under "Fitted"."""
    yield {"beta1": adam_beta1}


@shown_in("adam")
@convention(UPDATE, ADAM, adam_beta2=(0.5, 0.95, 0.99, 0.99999))
def adam_beta2(adam_beta2: float) -> Changes:
    """Adam's second beta is not the 0.999 of its paper; the report gives it under "Fitted"."""
    yield {"beta2": adam_beta2}


@shown_in("adam_step")
@fault(UPDATE, ADAM)
def adam_bias_uncorrected(moments: Array, unbiased: Array) -> Changes:
    """One or both of Adam's running means are not corrected for starting at 0, so its first steps have the
    wrong length.

    Fix: at step t, divide each by 1 - beta^t.
    """
    for wrong in (moments, [moments[0], unbiased[1]], [unbiased[0], moments[1]]):
        yield {"unbiased": wrong}


@shown_in("adam_step", "adam")
@convention(UPDATE, ADAM, adam_epsilon=(1e-12, 1e-7, 1e-6, 1e-5, 1))
def adam_epsilon(adam_epsilon: float) -> Changes:
    """Adam's epsilon is not the 1e-8 of its paper and of torch; the report gives it under "Fitted". It is
    1e-5 in baselines, Stable-Baselines3, CleanRL and purejaxrl."""
    yield {"epsilon": adam_epsilon}


@shown_in("adam_step", "adam")
@convention(UPDATE, ADAM)
def adam_epsilon_uncorrected(epsilon: float, beta2: float, count: int) -> Changes:
    """Adam's epsilon is added before the correction for starting at 0. As in TensorFlow and Keras."""
    yield {"epsilon": epsilon / np.sqrt(1 - beta2**count)}


@shown_in("adam_step")
@fault(UPDATE, ADAM)
def adam_wrong_root(unbiased: Array, epsilon: float) -> Changes:
    """Adam's square root is missing, or has epsilon under it, where 1e-8 damps every gradient below 1e-4.

    Fix: divide by sqrt(second moment) + epsilon.
    """
    yield {"divisor": unbiased[1] + epsilon}
    yield {"divisor": np.sqrt(unbiased[1] + epsilon)}


@shown_in("minibatches", unread="minibatch_size")
@convention(EPOCH)
def no_minibatches() -> Changes:
    """The adapter never reads minibatch_size, and each step uses the whole of the case's small batch."""
    yield {"cuts": []}


@shown_in("remainder")
@convention(EPOCH)
def remainder_merged(cuts: range, remainder: int) -> Changes:
    """Samples that do not fill a minibatch join the last full one. As in Tianshou."""
    yield {"cuts": cuts[:-1] if remainder else cuts}


@shown_in("remainder")
@convention(EPOCH)
def remainder_filled(batch_size: int, minibatch_size: int) -> Changes:
    """A short last minibatch is filled up with samples from the next pass over the batch."""
    yield {"samples_used": batch_size + -batch_size % minibatch_size}
