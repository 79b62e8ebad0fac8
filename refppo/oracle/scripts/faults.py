"""The faults and conventions that only a running script can show. Each function is an entry in the table."""

from refppo.oracle.formula import convention, fault


@fault("check_script")
def stale_observation() -> None:
    """An action was chosen from an earlier observation instead of the current one.

    Fix: act on what the latest step returned, or after an episode's end on what the reset returned.
    """


@fault("check_script")
def observation_not_normalized() -> None:
    """The critic gets an observation raw in one place, and normalised in another.

    Fix: prepare the observation that a bootstrap is taken from just like those that are acted on.
    """


@fault("check_script")
def old_rollout_trained() -> None:
    """An update trains again on steps that an earlier update has used, which an older policy took.

    Fix: empty the buffer after each update.
    """


@fault("check_script")
def actions_not_sampled() -> None:
    """The actions do not follow the distribution that scores them, or the environment gets other ones.

    Fix: draw each action from the policy, send that one with no noise added, and score it by the density
    that it was drawn from.
    """


@fault("check_script")
def target_not_detached() -> None:
    """The value loss sends a gradient into its own target, so the target moves towards the prediction.

    Fix: compute the returns under no_grad, or detach them.
    """


@fault("check_script")
def weights_not_updated() -> None:
    """A layer or a log_std gets a gradient, but no optimiser's step ever moves it.

    Fix: give every parameter to an optimiser with a learning rate above 0, and call zero_grad(), backward()
    and step() in that order. If it is meant to stay fixed, set requires_grad to False.
    """


@fault("check_script")
def next_value_not_discounted() -> None:
    """The TD error has a gamma of 1, but the carried advantage decays as if gamma were below 1.

    Fix: delta = r + gamma * V' - V.
    """


@fault("check_script")
def gradients_discarded() -> None:
    """Gradients are zeroed before any optimiser has stepped with them, so those samples teach nothing.

    Fix: call zero_grad() once for each step(), before the first backward pass that is to count in it.
    """


@convention("check_script")
def sequence_minibatches() -> None:
    """Whole environments are shuffled into minibatches, as a recurrent policy needs. Without one, shuffling
    single steps gives each gradient more varied samples."""


@convention("check_script")
def asymmetric_clip() -> None:
    """The ratio is clipped at different distances below and above 1. The report gives both."""


@convention("check_script")
def normalized_values() -> None:
    """The critic learns returns that are shifted and scaled, and its values are converted back for use."""
