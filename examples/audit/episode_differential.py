"""Run the same random calls on refppo's Episode and on RLlib's SingleAgentEpisode, and compare.

    make audit-episode ARGS="[--operations N] [--seed S]"

Answers are compared by value, shape, nesting and array dtype, refusals by error class, and after each call
so are the two episodes. Before a call runs, it names the differences that its arguments could show, as
docs/episode.md lists them. A difference in a call that named none is unexplained: the exit status is 1.
"""

import argparse
import random
import sys
from collections import Counter
from copy import deepcopy
from inspect import getclosurevars

import numpy as np
from gymnasium import spaces
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from refppo.episode import Column, Episode

BOX = spaces.Box(-9, 9, (2,))
SPACES = [
    spaces.Discrete(4),
    spaces.MultiDiscrete([2, 3]),
    BOX,
    spaces.Tuple([spaces.Discrete(3), BOX]),
    spaces.Dict({"a": BOX, "b": spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 9, (2, 2), np.uint8)])}),
]
COLUMNS = ["observations", "actions", "rewards", "infos", "extra_model_outputs"]
FIELDS = ["id_", "t", "t_started", "is_terminated", "is_truncated", "is_done", "is_reset", "is_numpy"]
FIELDS += ["agent_id", "module_id", "multi_agent_episode_id", "custom_data"]
SPACE_FIELDS = ["observation_space", "action_space"]
WEIGHTS = {"get": 40, "set": 12, "step": 16, "slice": 6, "cut": 3, "concat": 4}
WEIGHTS |= {"to_numpy": 2, "restore": 2, "table": 2, "summary": 2, "reset": 1}
UNEXPLAINED = "unexplained"


def plain(value):
    """A form that `==` compares by value, shape, nesting and array dtype."""
    if hasattr(value, "add_env_step"):
        columns = {name: getattr(value, name) for name in COLUMNS[:4]} | dict(value.extra_model_outputs)
        stored = {name: (plain(column.data), column.lookback) for name, column in columns.items()}
        stored |= {"len": len(value), "spaces": [getattr(value, name) for name in SPACE_FIELDS]}
        return stored | {name: getattr(value, name) for name in FIELDS}
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(plain, value))
    if isinstance(value, (np.ndarray, np.generic)):
        if value.size == 0:
            return "empty array"
        return (value.dtype, value.tolist()) if value.ndim else value.item()
    return value


def batch(items):
    if isinstance(items[0], dict):
        return {key: batch([item[key] for item in items]) for key in items[0]}
    return tuple(map(batch, zip(*items, strict=True))) if isinstance(items[0], tuple) else np.array(items)


class Trial:
    """Two episodes that are equal so far. Each operation returns a call and the differences it may show."""

    def __init__(self, rng):
        self.rng = rng
        self.spaces = {name: deepcopy(rng.choice(SPACES)) for name in COLUMNS[:2]}
        for space in self.spaces.values():
            space.seed(rng.randrange(2**32))
        self.with_spaces, self.with_outputs = rng.random() < 0.7, rng.random() < 0.6
        steps = rng.randrange(9)
        options = self.data(steps)
        if rng.random() < 0.15:
            options = {key: value for key, value in options.items() if key.endswith("space")}
        options |= {"len_lookback_buffer": rng.choice(["auto", 0, 0, 0, 1, 2, 3, 20])}
        options |= {"t_started": rng.choice([None, 0, 7]), "terminated": rng.random() < 0.05}
        if rng.random() < 0.1:
            options |= {"agent_id": "a", "module_id": "m", "multi_agent_episode_id": "e"}
        self.ours, self.theirs = (kind("id", **deepcopy(options)) for kind in (Episode, SingleAgentEpisode))

    def item(self, name):
        if name in self.spaces:
            return self.spaces[name].sample()
        return {"n": self.rng.randrange(9)} if name == "infos" else self.rng.uniform(-1, 1)

    def data(self, steps):
        data = {name: [self.item(name) for _ in range(steps + 1)] for name in ("observations", "infos")}
        data |= {name: [self.item(name) for _ in range(steps)] for name in ("actions", "rewards")}
        if self.with_outputs:
            data["extra_model_outputs"] = {"value": [self.item("value") for _ in range(steps)]}
        if self.with_spaces:
            data |= {"observation_space": self.spaces["observations"], "action_space": self.spaces["actions"]}
        return data

    def indices(self, name):
        """Random indices into a column, the positions of those that miss it, and what they may show."""
        column = getattr(self.ours, name)
        column = column.get("value", self.ours.rewards) if isinstance(column, dict) else column
        rng, size, from_start = self.rng, len(column) + column.lookback, self.rng.random() < 0.3

        def index():
            if rng.random() < 0.2:
                return rng.randint(-size - 3, size + 3)
            return rng.randint(-column.lookback if from_start else -size, max(len(column) - 1, 0))

        def position(index):
            return index + (column.lookback if index >= 0 or from_start else size)

        kind = rng.choice(["none", "int", "int", "list", "slice", "slice"])
        chosen = [index() for _ in range({"none": 0, "int": 1, "slice": 2}.get(kind, rng.randrange(4)))]
        places = list(map(position, chosen))
        indices = None if kind == "none" else chosen
        if kind == "int":
            indices = np.int64(chosen[0]) if rng.random() < 0.05 else chosen[0]
        if kind == "slice":
            start, stop = (None if rng.random() < 0.3 else bound for bound in chosen)
            indices = slice(start, stop, rng.choice([None] * 12 + [1, 2, -1]))
            places = [column.lookback if start is None else places[0], size if stop is None else places[1]]
        known = {
            "NumPy integers": isinstance(indices, np.integer),
            "Negative steps": kind == "slice" and indices.step == -1,
            "Unknown keys": name == "extra_model_outputs" and not self.ours.extra_model_outputs,
            "Empty selections": (self.ours.is_numpy and kind == "list" and not chosen)
            or (kind == "slice" and not size),
        }
        outside = [place for place in places if not 0 <= place < size + (kind == "slice")]
        return column, indices, from_start, places, outside, known

    def construct(self):
        return (lambda episode: None), {}  # the two new episodes are compared as after any call

    def reset(self):
        arguments = self.item("observations"), self.item("infos")
        known = {"Late resets": not self.ours.is_reset and self.ours.t_started > 0}
        return (lambda episode: episode.add_env_reset(*deepcopy(arguments))), known

    def step(self):
        arguments = [self.item(name) for name in COLUMNS[:4]]
        outputs = {"value": self.item("value")} if self.with_outputs and self.rng.random() < 0.97 else {}
        options = {"terminated": self.rng.random() < 0.05, "truncated": self.rng.random() < 0.05}
        options["extra_model_outputs"] = outputs or None
        known = {"Misuse": not self.ours.is_reset or outputs.keys() != self.ours.extra_model_outputs.keys()}
        return (lambda episode: episode.add_env_step(*deepcopy(arguments), **options)), known

    def get(self):
        name, fill = self.rng.choice(COLUMNS), self.rng.choice([None] * 5 + [0, 0.0, 1, 0.1])
        column, indices, from_start, places, outside, known = self.indices(name)
        options = {"neg_index_as_lookback": from_start, "fill": fill}
        if name in self.spaces:
            options["one_hot_discrete"] = self.rng.random() < 0.2
        key = ["value"] if name == "extra_model_outputs" else []
        padded, sliced, arrays = fill is not None and outside, isinstance(indices, slice), self.ours.is_numpy
        all_padding = sliced and (places[1] <= 0 or places[0] >= len(column) + column.lookback)
        known |= {
            "One-hot without a space": options.get("one_hot_discrete") and not self.with_spaces,
            "Indices before the lookback": arrays and not sliced and min(outside, default=0) < 0,
            "Filled slices": padded
            and sliced
            and (len(outside) == 2 or indices.step == 2 or places[0] > places[1]),
            "Rounding": padded and (fill == 0.1 or (arrays and isinstance(indices, list))),
            "The form of a fill": padded
            and ((not self.with_spaces and name in self.spaces) or (arrays and all_padding)),
        }
        return (lambda episode: getattr(episode, f"get_{name}")(*key, indices, **options)), known

    def set(self):
        name = self.rng.choice(["observations", "actions", "rewards", "extra_model_outputs"])
        column, indices, from_start, _, outside, known = self.indices(name)
        new_data, surplus, listed = self.item(name), self.rng.random() < 0.1, isinstance(indices, list)
        if not isinstance(indices, (int, np.integer)):
            places = indices if listed else Column(column.items(), column.lookback).get(indices, from_start)
            new_data = [self.item(name) for _ in range(len(places) + surplus)]
            new_data = batch(new_data) if self.ours.is_numpy and new_data else new_data
        options = {"new_data": new_data, "at_indices": indices, "neg_index_as_lookback": from_start}
        options |= {"key": "value"} if name == "extra_model_outputs" else {}
        known["Empty selections"] |= self.ours.is_numpy and isinstance(new_data, list)
        known["Refused calls"] = listed and (outside or surplus)
        known["Nested arrays"] = listed and isinstance(new_data, (dict, tuple))
        return (lambda episode: getattr(episode, f"set_{name}")(**deepcopy(options))), known

    def slice(self):
        size, lookback = len(self.ours), self.rng.choice([None, None, 0, 1, 5])
        start, stop = (self.rng.choice([None, self.rng.randint(-size - 1, size + 1)]) for _ in range(2))
        first, last, _ = slice(start, stop).indices(size)
        known = {
            "Slice bounds": first > last or any(abs(bound or 0) > size for bound in (start, stop)),
            "Nested arrays": self.outgrows_nesting(
                self.ours.rewards.lookback if lookback is None else lookback
            ),
        }
        return (lambda episode: episode.slice(slice(start, stop), len_lookback_buffer=lookback)), known

    def cut(self):
        lookback = self.rng.choice([0, 0, 1, 2, 20])
        known = {"Nested arrays": self.outgrows_nesting(lookback)}
        return (lambda episode: episode.cut(lookback)), known

    def outgrows_nesting(self, lookback):
        """RLlib fails on a lookback longer than the number of branches in a nested batch."""
        batches = [getattr(self.ours, name).data for name in self.spaces]
        return any(isinstance(data, (dict, tuple)) and lookback > len(data) for data in batches)

    def concat(self):
        options = self.data(self.rng.choice([0, 1, 1, 2, 3, 4])) | {"len_lookback_buffer": 0}
        options["t_started"] = self.ours.t + (self.rng.random() < 0.05)
        options["truncated"] = self.rng.random() < 0.1
        options["id_"] = "other" if self.rng.random() < 0.05 else "id"
        if self.ours.is_reset and self.rng.random() < 0.95:
            options["observations"][0] = deepcopy(self.ours.get_observations(-1))
        as_numpy = self.ours.is_numpy and options["rewards"]

        def call(episode):
            other = type(episode)(**deepcopy(options))
            other.custom_data["from"] = "other"
            return episode.concat_episode(other.to_numpy() if as_numpy else other)

        empty = not (options["rewards"] and len(self.ours))
        return call, {"Misuse": not self.ours.is_reset, "Chunks of no steps": empty}

    def to_numpy(self):
        return (lambda episode: episode.to_numpy()), {"Chunks of no steps": not len(self.ours)}

    def restore(self):
        known = {"Chunks of no steps": not len(self.ours)}
        return (lambda episode: type(episode).from_state(deepcopy(episode.get_state()))), known

    def table(self):
        return (lambda episode: episode.get_data_dict()), {"Chunks of no steps": not len(self.ours)}

    def summary(self):
        def call(episode):
            episode.validate()
            episode.custom_data["seen"] = [episode.t]
            return episode.get_return(), episode.env_steps(), episode.agent_steps(), list(episode.rewards)

        return call, {}


def attempt(call, episode):
    try:
        return call(episode)
    except Exception as error:
        return error


def agree(ours, theirs):
    if isinstance(ours, Exception) or isinstance(theirs, Exception):
        return isinstance(theirs, Exception) and isinstance(ours, type(theirs))
    return plain(ours) == plain(theirs)


def restore_what_rllib_drops(ours, theirs):
    """Put back the ids and custom data that a slice or a cut lost, so that the rest is still compared."""
    if not (isinstance(ours, Episode) and isinstance(theirs, SingleAgentEpisode)):
        return False
    lost = (ours.agent_id and not theirs.agent_id) or (ours.custom_data and not theirs.custom_data)
    if lost:
        theirs.custom_data.update(deepcopy(ours.custom_data))
        for name in ("agent_id", "module_id", "multi_agent_episode_id"):
            setattr(theirs, name, getattr(ours, name))
    return lost


def run(operations, seed):
    rng, calls, differences = random.Random(seed), Counter(), Counter()
    while calls.total() < operations:
        trial = Trial(rng)
        for drawn in ["construct", *rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=40)]:
            name = "reset" if drawn == "step" and not trial.ours.is_reset and rng.random() < 0.8 else drawn
            call, known = getattr(trial, name)()
            ours, theirs = attempt(call, trial.ours), attempt(call, trial.theirs)
            calls[name] += 1
            lost = name in ("slice", "cut") and restore_what_rllib_drops(ours, theirs)
            in_step = agree(trial.ours, trial.theirs)
            if in_step and agree(ours, theirs):
                differences["Ids and custom data"] += bool(lost)
                if isinstance(ours, Episode) and rng.random() < 0.5:
                    trial.ours, trial.theirs = ours, deepcopy(theirs)
                continue
            reason = next((reason for reason in known if known[reason]), UNEXPLAINED)
            differences[reason] += 1
            if reason == UNEXPLAINED:
                print(f"call {calls.total()}, {name}: {getclosurevars(call).nonlocals}", file=sys.stderr)
                print(f"  refppo: {plain(ours)!r}\n  RLlib:  {plain(theirs)!r}", file=sys.stderr)
            if not in_step:
                break
    return calls, differences


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--operations", type=int, default=60_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    calls, differences = run(options.operations, options.seed)
    print(f"{calls.total()} calls:", ", ".join(f"{count} {name}" for name, count in calls.most_common()))
    print(f"{calls.total() - differences.total():7} identical")
    for reason in sorted({*differences, UNEXPLAINED}):
        print(f"{differences[reason]:7} {reason}")
    return int(differences[UNEXPLAINED] > 0)


if __name__ == "__main__":
    sys.exit(main())
