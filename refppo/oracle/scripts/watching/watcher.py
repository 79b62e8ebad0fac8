"""Sees every torch call of a script: notes what goes into its networks, and probes each loss.

The weights are held still until an update has visited each sample, so every first ratio should be 1, and
every advantage is that of one critic. Then they move, which shows old log-probabilities that do not stay old.
"""

from collections import deque
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode

from refppo.oracle.formulas.losses import gradient_missing, outer_product_broadcast
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.record import MORE_HEADS, RECURRENT, PolicyLoss, Record, Rows, Update, ValueLoss
from refppo.oracle.scripts.watching import critic, machine, policy
from refppo.oracle.scripts.watching.log import Batch, Log
from refppo.oracle.scripts.watching.losses import Loss, by_row, noise, numbers
from refppo.oracle.scripts.watching.optimizers import Optimizers
from refppo.oracle.scripts.watching.places import place
from refppo.oracle.scripts.watching.tape import ORDER, Node, Tape, name_of
from refppo.oracle.update.variants import old_log_probs_not_detached

MEMORIES = {"lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"}
CONVOLUTIONS = {"conv1d", "conv2d", "conv3d"}
LAYERS = {"linear", "embedding"} | CONVOLUTIONS | MEMORIES
FLAT = 0.1  # the length of a unit's weights, below which its output hardly depends on the observation
WIDEST_HEAD = 31  # that may hold a value; hidden layers are wider
ENOUGH_UPDATES, ENOUGH_SAMPLES, MOST_UPDATES = 2, 128, 200
EPOCHS_WATCHED = 3
MOST_STEPS_WITHOUT_TORCH = 20_000


class Enough(BaseException):
    """Ends the script. It is no Exception, so that the script does not catch it."""


class Visits:
    """The samples that one network has been trained on in this update."""

    def __init__(self, steps: set[Any]) -> None:
        self.steps, self.seen, self.is_open, self.count = steps, set[Any](), True, 0

    def add(self, samples: list[Any]) -> None:
        """They are closed by a minibatch that has nothing new, or that completes the rollout."""
        self.is_open &= not self.seen.issuperset(samples)
        self.seen.update(samples)
        self.is_open &= not (self.steps and self.seen >= self.steps)
        self.count += len(samples)


class Watcher(TorchFunctionMode):
    def __init__(self, record: Record) -> None:
        super().__init__()
        self.record, self.log, self.tape = record, Log(record), Tape()
        self.optimizers = Optimizers(record, self.is_frozen)
        self.distributions: deque[Any] = deque(maxlen=32)
        self.layers: dict[int, Tensor] = {}
        self.outputs: list[tuple[Tensor, Batch, Tensor]] = []  # of narrow layers, since the rollout began
        self.valued: list[tuple[Update, Batch, Any]] = []
        self.passes = deque([0], maxlen=3)  # where on the tape the last few ended
        self.steps_at_update, self.steps_at_layer, self.steps_asked, self.samples = -1, 0, 0, 0
        self.actor, self.critic = Visits(set()), Visits(set())
        self.first_weight: Any = None

    def take_over(self, patches: ExitStack) -> None:
        real = Distribution.__init__

        def start(distribution: Any, *args: Any, **options: Any) -> None:
            if not torch.is_grad_enabled():  # checking each action would take most of a rollout's time
                distribution._validate_args = False
            real(distribution, *args, **options)
            self.distributions.appendleft(distribution)

        patches.enter_context(patch.object(Distribution, "__init__", start))
        self.optimizers.take_over(patches)
        patches.enter_context(self)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = name_of(func)
        if name in machine.MOVES:
            return args[0]
        args, kwargs = machine.on_cpu(name, args, kwargs or {})
        if name in LAYERS:
            return self._layer(name, func, args, kwargs)
        if func is Tensor.backward:
            return self._backward(*args, **kwargs)
        if name == "mul" and isinstance(args[-1], float) and args[-1] not in self.record.factors:
            self.record.factors[args[-1]] = place()
        return self.tape.run(func, args, kwargs)

    def is_frozen(self) -> bool:
        return self.actor.is_open or (self.critic.is_open and bool(self.critic.seen))

    def before_step(self) -> None:
        """An environment is about to step."""
        self.steps_asked += 1
        if self._has_enough() or (self.steps_asked > MOST_STEPS_WITHOUT_TORCH and not self.layers):
            raise Enough

    def _has_enough(self) -> bool:
        updates = len(self.record.updates)
        return updates >= MOST_UPDATES or (updates >= ENOUGH_UPDATES and self.samples >= ENOUGH_SAMPLES)

    def _layer(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        inputs, weight, *_ = args
        if self.log.steps != self.steps_at_layer:
            self.steps_at_layer = self.log.steps
            self.tape.forget(self.tape.nodes[id(inputs)].order if id(inputs) in self.tape.nodes else np.inf)
        if name in MEMORIES:
            self.record.traits.add(RECURRENT)
        elif id(weight) not in self.layers and weight.is_leaf:
            self.layers[id(weight)] = weight
            if name == "linear" and weight.norm(dim=1).mean() < FLAT:
                weight.data += noise(weight) / weight.shape[1] ** 0.5
        known = self.tape.nodes.get(id(inputs))
        batch = (known and known.batch) or self._show(name, inputs)
        result = function(*args, **kwargs)
        if name != "linear":
            self.tape.add(Node(result[0] if isinstance(result, tuple) else result, batch))
            return result
        if len(weight) <= WIDEST_HEAD:
            self.outputs.append((weight, batch, _unbatched(result).detach().clone()))
        self.tape.add(Node(result, batch, weight=weight if result.requires_grad else None, place=place()))
        # The script gets a copy, since it may change it in place.
        return self.tape.run(torch.clone, (result,), {}) if result.requires_grad else result

    def _show(self, name: str, inputs: Tensor) -> Batch:
        source, inputs = _unbatched(self.tape.source(inputs)), _unbatched(inputs)
        count = len(inputs) if name in CONVOLUTIONS else inputs.shape[:-1].numel()
        forms = [source, inputs] if source is not inputs and source.numel() == inputs.numel() else [inputs]
        return self.log.show([each.detach().float().numpy().reshape(count, -1).copy() for each in forms])

    def _backward(self, total: Tensor, gradient: Any = None, **options: Any) -> None:
        upstream = torch.ones_like(total) if gradient is None else gradient
        last = self.tape.nodes.get(id(total))
        if not (last and last.is_live):
            return total.backward(upstream, **options)
        loss = Loss(last, self.optimizers.weights, upstream)
        if any(id(head.weight) in self.optimizers.maximized for head in loss.heads):
            loss.sign = -upstream
        if self.log.steps != self.steps_at_update:
            self._begin_update()
        is_watched = self.actor.count <= EPOCHS_WATCHED * len(self.actor.seen) or self.actor.is_open
        with torch.enable_grad():
            leaks = self._probe_policy(loss) if is_watched else {}
            if self.critic.is_open and not leaks:
                self._probe_critic(loss)
        heads = [head.weight for head in loss.heads]
        self.optimizers.backward(lambda gain: total.backward(gain * upstream, **options), heads, leaks)
        self.passes.append(next(ORDER))
        if self.record.updates[-1].value:
            self.outputs.clear()
        self.tape.forget(self.passes[0])  # two losses may share a forward pass
        if not (is_watched or self.critic.is_open) and (self._has_enough() or not self.log.steps):
            raise Enough

    def _begin_update(self) -> None:
        steps = {moment for moment in self.record.moments if moment.rollout == len(self.record.updates)}
        self.actor, self.critic, self.first_weight = Visits(steps), Visits(steps), None
        self.record.updates.append(Update())
        self.steps_at_update = self.log.steps

    def _rows(self, head: Node, visits: Visits) -> Rows:
        count = len(by_row(head.value))
        rows = self.log.rows(head.batch)
        visits.add([moment or keys[0] for moment, keys in zip(rows, head.batch.keys)])
        return rows if len(rows) == count else [None] * count

    def _probe_policy(self, loss: Loss) -> dict[int, str | None]:
        """Gives the critic's weights that the advantage has a gradient in, with the line."""
        update, signs, ratio = self.record.updates[-1], self.record.signs, loss.ratio
        if not ratio:
            return {}
        if not loss.actors:
            if ratio.is_one():
                signs[old_log_probs_not_detached if ratio.node.value.requires_grad else gradient_missing] = (
                    ratio.node.place
                )
            return {}
        head, is_first, is_open = next(iter(loss.actors)), not update.policy, self.actor.is_open
        weight: Any = head.weight
        self.first_weight = weight.detach().clone() if is_first else self.first_weight
        seen = PolicyLoss(
            self._rows(head, self.actor),
            numbers(by_row(head.value)),
            numbers(ratio.logs(ratio.node.value)).ravel(),
            ratio.node.place,
            moved=not torch.equal(weight, self.first_weight),
        )
        update.policy.append(seen)
        if not is_open:
            return {}
        self.samples += len(seen.rows)
        policy.measure_samples(loss, ratio, head, seen)
        if is_first:
            policy.measure_clip(loss, ratio, seen)
            policy.measure_logits(loss, ratio, head, seen)
            if policy.measure_entropy(loss, ratio, self.distributions, seen):
                signs[gradient_missing] = seen.entropy_place
            weights = [*(each.weight for each in loss.actors), *policy.free_weights(loss.values[ratio.node])]
            if len(set(map(id, weights))) < len(weights):
                signs[old_log_probs_not_detached] = seen.place
            if paired := loss.paired(len(seen.rows)):
                signs[outer_product_broadcast] = paired.place
        return {id(each.weight): seen.clip_place for each in policy.leaks_into(loss, ratio)}

    def _probe_critic(self, loss: Loss) -> None:
        update, signs = self.record.updates[-1], self.record.signs
        others = loss.beside_actors(loss.reach(loss.values[loss.last], loss.values))
        found = loss.find_error()
        if not found:
            self.record.traits.update([MORE_HEADS] if others else [])
            return
        error, operand, head, column = found
        rows = self._rows(head, self.critic)
        if paired := loss.paired(len(rows)):
            signs[outer_product_broadcast] = paired.place
        seen = ValueLoss(rows, critic.measure_returns(loss, error, operand, head, column), error.place)
        if not update.value:
            self._note_values(update, head, column)
            if len(self.record.updates) == 1:
                critic.measure_shape(loss, head, column, seen)
        update.value.append(seen)
        self.valued.append((update, head.batch, by_row(head.value.detach())[:, column]))
        for other, other_column in others:
            if other.weight is not head.weight or other_column != column:
                self.record.traits.add(MORE_HEADS)
            elif other is not head:
                signs[faults.target_not_detached] = error.place

    def _note_values(self, update: Update, head: Node, column: int) -> None:
        """What the critic, or a copy of it, has said since the weights last moved."""
        weight: Any = head.weight
        layers = {id(each): each for each, _, _ in self.outputs}
        copies = {number for number, each in layers.items() if torch.equal(each, weight)}
        self.valued += [
            (update, batch, by_row(output)[:, column])
            for each, batch, output in self.outputs
            if id(each) in copies
        ]

    def finish(self) -> None:
        """Only now is it known which observation each valued row was."""
        self.log.match()
        for update, batch, values in self.valued:
            if len(values) == len(batch):
                update.values += zip(self.log.rows(batch), values.tolist())
        self.optimizers.finish(len(self.record.updates) > 1)


def _unbatched(tensor: Tensor) -> Tensor:
    """Inside torch.vmap a tensor hides an axis, and its numbers with it."""
    while torch._C._functorch.is_batchedtensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor
