"""What was seen of one run of a script. The watchers write it, and the judges read it without torch."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from refppo.oracle.formula import Array


@dataclass
class Moment:
    """An observation that a scripted environment gave out, and the step that was taken from it, if any."""

    environment: int
    episode: int
    step: int
    seed: Any = None  # that of the reset which gave it out
    legal: Any = True  # the action mask
    shown: bool = False  # a network was given it before its step
    is_stale: bool = False  # the network was given an earlier one in its place
    rollout: int | None = None  # how many updates came before its step
    action: Any = None
    on_bound: bool = False
    reward: float = 0
    terminated: bool = False
    truncated: bool = False
    following: "Moment | None" = None
    place: str | None = None  # the line that took the step

    # Moments change, and are kept in sets, so each equals only itself.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


Rows: TypeAlias = list[Moment | None]  # what each row of a batch is about, where that is known


class Sweep(NamedTuple):
    """A loss's gradient in one of its inputs, at S points that the script itself did not reach. [S] each."""

    inputs: Array
    gradients: Array
    targets: Array  # the advantage or the return of each point's sample
    origins: Array  # the input where the script had it


class Jolted(NamedTuple):
    """The policy's K outputs, read as logits, before and after a large random perturbation."""

    old_logits: Array  # [B, K], as the script had them
    logits: Array  # [B, K], far from those
    legal: Array  # [B, K], whether the ratio depends on each
    log_ratios: Array  # [B], at the far ones


@dataclass
class PolicyLoss:
    """The policy's part in one backward pass over B samples. Only first visits are probed."""

    rows: Rows
    outputs: Array  # [B, W], of the network's last layer
    log_ratios: Array  # [B] if probed
    place: str | None = None
    moved: bool = False  # the weights are no longer those with which the update began
    advantages: Array | None = None  # [B], as the loss has them
    gradients: Any = None  # [B, W], of each log-ratio in the outputs of all the policy's last layers
    scores: Any = ()  # [B], the derivative of each log-ratio along a random line of outputs
    curvatures: Any = ()  # [B], the second derivative
    std_scores: Any = ()  # [B], the derivative in a standard deviation that all samples share
    # These are probed once in each update.
    sweep: Sweep | None = None  # in the ratio
    bounds: tuple[float, ...] = ()  # the ratios below and above 1 at which a gradient stops
    clip_place: str | None = None
    jolted: Jolted | None = None
    entropy_coef: float | None = None  # None if the rest of the loss is not recognised
    entropy_place: str | None = None


@dataclass
class ValueLoss:
    """The critic's part in one backward pass over B samples."""

    rows: Rows
    returns: Array  # [B], NaN for a sample that has no weight in the loss
    place: str | None = None
    sweep: Sweep | None = None  # in the value
    radius: float = math.inf  # the distance from the old values at which a gradient first stops


@dataclass
class Update:
    """The backward passes between two rollouts, and the critic's values for the first of those."""

    policy: list[PolicyLoss] = field(default_factory=list)
    value: list[ValueLoss] = field(default_factory=list)
    values: list[tuple[Moment | None, float]] = field(default_factory=list)
    # Of rows that came straight after a step, and are no observation that is known, by that step.
    next_values: dict[Moment, float] = field(default_factory=dict)


class Clipping(NamedTuple):
    """The gradient at an optimiser's first step, for each of P tensors of weights. [P] each."""

    before: Array  # the norms after the backward pass
    after: Array  # and at the step
    turned: Array  # whether the direction changed
    stepped: Array  # whether the tensor is this optimiser's
    place: str | None = None


@dataclass
class Record:
    moments: list[Moment] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    clippings: list[Clipping] = field(default_factory=list)
    signs: dict[Any, str | None] = field(default_factory=dict)  # faults that show in the graph, with lines
    factors: dict[float, str | None] = field(default_factory=dict)  # the first line to multiply by each
    passes_per_step: int = 1  # of the policy, whose gradients are added up
    has_time_limit: bool = False  # the real environment has one
    is_recurrent: bool = False
    has_more_heads: bool = False  # outputs are trained that are neither the policy nor the one critic
    observations_repeat: bool = False
    is_piecemeal: bool = False  # a loss has a ratio or an error for each pass of a loop
