"""The stages of the assignment: what each asks for, and how it is checked."""

from collections.abc import Callable
from typing import Any, NamedTuple

from exercises.assignment.checks import check_functions, check_training
from exercises.assignment.collector import check_collector
from exercises.assignment.update import check_update
from refppo.oracle import Report


class Stage(NamedTuple):
    name: str
    tasks: dict[str, str]  # each function that the student writes, and what it must do
    check: Callable[[Any, "Stage", bool], Report]  # takes the student's module, and whether to seek a patch
    conventions: tuple[str, ...] = ()  # those of the oracle's that still do what the tasks ask for


RETURNS = Stage(
    "returns",
    {
        "discounted_returns": "Return each step's reward plus the discounted rewards that follow it in the "
        "same episode. `dones` is a tensor of booleans, true where a step ends its episode. Nothing follows "
        "the last step."
    },
    check_functions,
    ("whole-episodes-only",),
)
GAE = Stage(
    "gae",
    {
        "gae": "Return each step's advantage, not standardised. `next_values` holds V(s') of each step's "
        "true next observation. The flags are tensors of booleans: `terminated` marks the end of the task, "
        "and `truncated` a time limit. If both are set, the step counts as terminated."
    },
    check_functions,
)
LOG_PROBS = Stage(
    "log-probs",
    {
        "categorical_log_probs": "Return the log-probability of each action, under a softmax of its logits. "
        "It must stay finite for very improbable actions.",
        "gaussian_log_probs": "Return the log-density of each action, under a Gaussian with this mean and "
        "the standard deviation exp(log_std).",
    },
    check_functions,
    ("log-guard", "std-guard", "log-std-floor", "log-std-ceiling"),
)
CLIPPED_LOSS = Stage(
    "clipped-loss",
    {
        "clipped_loss": "Return one number to minimise: the negative mean of PPO's clipped objective. The "
        "advantages are standardised already. It must stay finite for log-probabilities of -1000."
    },
    check_functions,
    ("log-ratio-clamped",),
)
VALUE_LOSS = Stage(
    "value-loss",
    {"value_loss": "Return one number: the mean squared error of the values, [B], from the returns, [B]."},
    check_functions,
    ("half-squared-error",),
)
COLLECTOR = Stage(
    "collector",
    {
        "collect": "Sample actions from the agent, and return a Rollout as described above, with no "
        "gradients. Its flags are booleans, its Discrete actions int64, and all else is float32. Convert "
        "with to_env and from_env. Reset an environment when its episode ends, and only then: the next call "
        "goes on where this one stopped, from the list `observations`, which you update in place."
    },
    check_collector,
)
UPDATE = Stage(
    "update",
    {
        "make_batch": "Compute the advantages with the agent's critic, and from them the critic's targets, "
        "the λ-returns. Then standardise the advantages. The batch holds constants, with no gradients.",
        "update": "In each of config.epochs epochs, shuffle the batch and cut it into minibatches of "
        "config.minibatch_size. On each, take one step of this optimizer on the sum of three terms: the "
        "clipped loss, the value loss with config.value_coef, and the entropy bonus with "
        "config.entropy_coef. First clip the gradient's norm at config.max_grad_norm.",
    },
    check_update,
    (
        *LOG_PROBS.conventions,
        *CLIPPED_LOSS.conventions,
        *VALUE_LOSS.conventions,
        *("standardized-advantages", "standardized-with-epsilon", "minibatch-scope", "sample-std"),
        *("no-epsilon", "smaller-epsilon", "std-floor", "epsilon-under-root"),
        *("one-sample-skipped", "normalise-one-sample"),  # no rollout of the assignment is one step long
        *("networks-clipped-apart", "remainder-dropped", "remainder-merged", "remainder-filled"),
    ),
)
TRAINING = Stage("training", {}, check_training)

WRITTEN = [RETURNS, GAE, LOG_PROBS, CLIPPED_LOSS, VALUE_LOSS, COLLECTOR, UPDATE]
STAGES = [*WRITTEN, TRAINING]
