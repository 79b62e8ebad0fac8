"""Log-probability, entropy and KL, with the variants that do not depend on the kind of distribution."""

from dataclasses import replace

from refppo.oracle.formula import Array, Changes, Formula, convention, fault
from refppo.oracle.formulas import categorical, gaussian, sampled
from refppo.oracle.formulas.categorical import mask_missing_in_update as mask_missing_in_update
from refppo.oracle.formulas.gaussian import clipped_action_stored as clipped_action_stored
from refppo.oracle.formulas.penalties import KL_LOSSES

CATEGORICAL_LOG_PROB, CATEGORICAL_ENTROPY, CATEGORICAL_KL = categorical.ALL
GAUSSIAN_LOG_PROB, GAUSSIAN_ENTROPY, GAUSSIAN_KL = gaussian.ALL
SAMPLED_KL = sampled.KL
LOG_PROBS = [CATEGORICAL_LOG_PROB, GAUSSIAN_LOG_PROB]
ENTROPIES = [CATEGORICAL_ENTROPY, GAUSSIAN_ENTROPY, sampled.ENTROPY]
KLS = [SAMPLED_KL, CATEGORICAL_KL, GAUSSIAN_KL]


def _as_loss(entropy: Formula) -> Formula:
    """The term that a loss adds for an entropy bonus, -entropy_coef * entropy. It shares the variants."""
    return replace(
        entropy,
        name=f"{entropy.name}_loss",
        extras=(*entropy.extras, "entropy_coef"),
        outputs=("loss",),
        steps={
            **entropy.steps,
            "loss": lambda entropy, entropy_coef: -entropy_coef * entropy,
            "upstream": lambda weights, entropy_coef: -entropy_coef * weights,
        },
        scalars={**entropy.scalars, "entropy_coef": (1.0, 0.5)},
        neutral=entropy.neutral | {"entropy_coef": 1},
    )


ENTROPY_LOSSES = [_as_loss(entropy) for entropy in ENTROPIES]


@fault(*ENTROPIES)
def entropy_sign(weights: Array) -> Changes:
    """The entropy has the wrong sign, so the bonus makes the policy less random. check_entropy expects the
    entropy, and check_entropy_loss the term that is added to the loss.

    Fix: entropy = -mean(log_probs), and loss = policy loss - entropy_coef * entropy.
    """
    yield {"weights": -weights}


@fault(*KLS, *KL_LOSSES)
def kl_against_itself() -> Changes:
    """The KL is always 0: the policy is compared with itself.

    Fix: copy the old distribution's parameters before the network runs again.
    """
    yield {"weights": 0}


@fault(*KLS, *KL_LOSSES)
def kl_sign(weights: Array) -> Changes:
    """The KL has the wrong sign, so a penalty rewards drifting away.

    Fix: add kl_coef * KL to the loss, and check the order of the two distributions.
    """
    yield {"weights": -weights}


@convention(*KLS)
def kl_without_gradient() -> Changes:
    """No gradient flows from the KL. That is right for one that is logged or stops an update early. It must
    not serve as a penalty, which would have no effect."""
    yield {"upstream": 0}


@fault(*LOG_PROBS, *ENTROPIES, *KL_LOSSES)
def gradient_missing() -> Changes:
    """The value is right but no gradient flows from it.

    Fix: look for a detach, stop_gradient or no_grad between the network's output and the loss.
    """
    yield {"upstream": 0}
