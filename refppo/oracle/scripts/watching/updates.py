"""Follows a script's updates, and decides what to probe in each backward pass.

The weights are held still until an update has visited each sample. So every first ratio should be 1, and
every advantage is that of one critic. Then they move, which shows old log-probabilities that do not stay old.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from refppo.oracle.formulas.losses import gradient_missing, outer_product_broadcast, ratio_of_logs
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.record import Moment, PolicyLoss, Record, Rows, Update, ValueLoss
from refppo.oracle.scripts.watching import critic, policy
from refppo.oracle.scripts.watching.log import Batch, Log
from refppo.oracle.scripts.watching.losses import EXPS, Error, Head, Loss, Ratio, by_row, numbers
from refppo.oracle.scripts.watching.tape import Node, history
from refppo.oracle.update.variants import old_log_probs_not_detached

ENOUGH_UPDATES, ENOUGH_SAMPLES = 2, 512
MOST_UPDATES, MOST_UPDATES_WITHOUT_RATIO = 200, 10
UPDATES_SWEPT = 4  # one minibatch may have advantages of only one sign
EPOCHS_WATCHED = 3


class Visits:
    """The samples that one network has been trained on in this update."""

    def __init__(self, steps: Iterable[Moment]) -> None:
        self.steps, self.seen, self.is_open, self.count = set(steps), set[Any](), True, 0
        self.calls: list[Node] = []  # of the latest forward pass, which may have several backward passes

    def add(self, head: Head, samples: list[Any]) -> None:
        """They are closed by a minibatch that has nothing new, or that completes the rollout."""
        if head.calls == self.calls:
            return
        self.calls = head.calls
        self.is_open &= not self.seen.issuperset(samples)
        self.seen.update(samples)
        self.is_open &= not (self.steps and self.seen >= self.steps)
        self.count += len(samples)

    def is_watched(self) -> bool:
        return self.is_open or self.count <= EPOCHS_WATCHED * len(self.seen)


class Updates:
    def __init__(self, record: Record, log: Log) -> None:
        self.record, self.log = record, log
        self.actor, self.critic = Visits([]), Visits([])
        self.outputs: list[tuple[Tensor, Batch, Tensor]] = []  # of narrow layers, since the last value loss
        self.valued: list[tuple[Update, Batch, list[float]]] = []
        self.actors: dict[int, Tensor] = {}  # the policy's last layers, as they were when this update began
        self.beginnings: set[int] = set()  # how many steps had been taken before each update
        self.free: list[Tensor] = []  # the policy's weights outside its layers
        self.samples = 0

    def is_frozen(self) -> bool:
        return self.actor.is_open or (self.critic.is_open and bool(self.critic.seen))

    def is_seen(self) -> bool:
        """Whether the rest of this update could show nothing more."""
        return not (self.actor.is_watched() or self.critic.is_open)

    def are_enough(self) -> bool:
        count = len(self.record.updates)
        most = MOST_UPDATES if self.samples else MOST_UPDATES_WITHOUT_RATIO
        return count >= most or (count >= ENOUGH_UPDATES and self.samples >= ENOUGH_SAMPLES)

    def probe(
        self, loss: Loss, distributions: Iterable[Any], floats: Iterable[float]
    ) -> dict[int, str | None]:
        """Gives the ids of the critic's weights that the advantages have a gradient in, with the line."""
        if self.log.steps not in self.beginnings:
            self.beginnings.add(self.log.steps)
            steps = [each for each in self.record.moments if each.rollout == len(self.record.updates)]
            self.actor, self.critic, self.actors = Visits(steps), Visits(steps), {}
            self.record.updates.append(Update())
        leaks: dict[int, str | None] = {}
        if loss.is_piecemeal():
            self.record.is_piecemeal = True
            return leaks
        if not self.record.updates[-1].policy and policy.has_float_term(loss, floats):
            self.record.signs[gradient_missing] = loss.last_place(lambda node: node.name in policy.SUMS)
        if self.actor.is_open or self.critic.is_open:
            others = loss.beside_actors(loss.heads(loss.last))
            if loss.ratio:
                leaks = {
                    id(head.weight): loss.ratio.node.place
                    for head in policy.leaks_into(loss, loss.ratio, others)
                }
            if self.critic.is_open and not leaks:
                self._probe_critic(loss, others)
        if self.actor.is_watched() and loss.ratio:
            self._probe_policy(loss, loss.ratio, distributions)
        if self.record.updates[-1].value:
            self.outputs.clear()
        return leaks

    def _rows(self, head: Head) -> tuple[Rows, list[Any]]:
        """What each row is about, and something that is the same whenever that sample comes again."""
        rows: Rows = []
        samples = []
        for call in head.calls:
            found, count = self.log.rows(call.batch), len(by_row(call.value))
            samples += [moment or keys[0] for moment, keys in zip(found, call.batch.keys)]
            rows += found if len(found) == count else [None] * count
        return rows, samples

    def _probe_policy(self, loss: Loss, ratio: Ratio, distributions: Iterable[Any]) -> None:
        update, signs = self.record.updates[-1], self.record.signs
        if not loss.actors:
            if ratio.is_one():
                cause = old_log_probs_not_detached if ratio.node.value.requires_grad else gradient_missing
                signs[cause] = ratio.node.place
            return
        head: Any = next(iter(loss.actors))
        rows, samples = self._rows(head)
        first_weight = self.actors.setdefault(id(head.weight), head.weight.data.clone())
        log_ratios = numbers(ratio.logs(ratio.node.value)).ravel()
        seen = PolicyLoss(
            rows,
            numbers(head.value),
            log_ratios,
            ratio.node.place,
            not torch.equal(head.weight, first_weight),
        )
        # An earlier backward pass of the same forward pass was only to log a gradient's norm.
        replaced = update.policy.pop() if head.calls == self.actor.calls else None
        update.policy.append(seen)
        if self.actor.is_open or (replaced and replaced.advantages is not None):
            self.samples += len(rows)
            policy.measure_samples(loss, ratio, head, seen)
        self.actor.add(head, samples)
        if len(update.policy) > 1 or len(self.record.updates) > UPDATES_SWEPT:
            return
        if ratio.is_log and not any(node.name in EXPS and ratio.node in history(node) for node in loss.nodes):
            signs[ratio_of_logs] = seen.place
        policy.measure_clip(loss, ratio, seen)
        policy.measure_logits(loss, ratio, head, seen)
        policy.measure_entropy(loss, ratio, distributions, seen)
        if seen.entropy_coef == 0 and policy.has_dead_term(loss, ratio):
            signs[gradient_missing] = seen.entropy_place
        # The old log-probabilities come from a second call on the same rows, or still have acting's graph.
        is_twice = len({tuple(call.batch.keys) for call in head.calls}) < len(head.calls)
        self.free = policy.free_weights(loss.values[ratio.node])
        if is_twice or any(each is head.weight for each in self.free):
            signs[old_log_probs_not_detached] = seen.place
        if paired := loss.paired(len(rows)):
            signs[outer_product_broadcast] = paired.place

    def _probe_critic(self, loss: Loss, others: list[tuple[Head, int]]) -> None:
        update, signs, error = self.record.updates[-1], self.record.signs, loss.find_error()
        for head, column in others:
            if not error or head.weight is not error.head.weight or column != error.column:
                self.record.has_more_heads = True
            elif set(head.calls) - set(error.head.calls):
                signs[faults.target_not_detached] = error.call.place
        if not error:
            return
        self.record.is_piecemeal = loss.is_in_loop(error.call)
        rows, samples = self._rows(error.head)
        self.critic.add(error.head, samples)
        if paired := loss.paired(len(rows)):
            signs[outer_product_broadcast] = paired.place
        if error.target.numel() > error.operand.value.numel():  # the returns are already a matrix
            signs[outer_product_broadcast] = error.call.place
            return
        seen = ValueLoss(rows, critic.measure_returns(loss, error), error.call.place)
        if not update.value:
            self._note_values(update, error)
            if len(self.record.updates) == 1:
                critic.measure_shape(loss, error, seen)
        update.value.append(seen)
        self.valued += [
            (update, call.batch, by_row(call.value)[:, error.column].tolist()) for call in error.head.calls
        ]

    def _note_values(self, update: Update, error: Error) -> None:
        """The outputs of the critic, or of a copy of it, since the last update."""
        weight: Any = error.head.weight
        layers = {id(each): each for each, _, _ in self.outputs}
        copies = {key for key, each in layers.items() if torch.equal(each, weight)}
        self.valued += [
            (update, batch, by_row(output)[:, error.column].tolist())
            for each, batch, output in self.outputs
            if id(each) in copies
        ]

    def finish(self) -> None:
        """Only now is it known which observation each valued row was."""
        for update, batch, values in self.valued:
            if len(values) == len(batch):
                rows = self.log.rows(batch)
                update.values += zip(rows, values)
                if len(batch.after) == len(batch) and not any(rows):
                    for step, value in zip(batch.after, values):
                        update.next_values.setdefault(step, value)
        self._check_forms()
        has_critic = any(len(weight) == 1 and id(weight) not in self.actors for weight, _, _ in self.outputs)
        is_idle = len(self.record.updates) > 1 and not (self.valued or self.record.has_more_heads)
        if has_critic and is_idle and self.actors and not self.record.signs:
            first = next(loss for update in self.record.updates for loss in update.policy)
            self.record.signs[gradient_missing] = first.entropy_place

    def _check_forms(self) -> None:
        """The critic has been given one observation both as it came and as the script changes it."""
        forms: dict[Moment, bool] = {}
        for _, batch, _ in self.valued:
            for moment, keys in zip(self.log.rows(batch), batch.keys):
                is_changed = self.log.unchanged.keys().isdisjoint(keys)
                if moment and forms.setdefault(moment, is_changed) != is_changed:
                    self.record.signs[faults.observation_not_normalized] = None
