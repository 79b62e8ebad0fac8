"""One column of an episode, such as its rewards: lookback items, then the chunk's own.

An index counts from the end of the lookback. A position counts from the start of the stored data.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self, SupportsIndex

import numpy as np

from refppo.episode import spaces
from refppo.episode.errors import EpisodeError
from refppo.episode.nested import clone, leaves, map_leaves, narrow, same, stack

Indices = SupportsIndex | Sequence[SupportsIndex] | slice | None


class Column:
    """A column whose `data` is a list of items."""

    def __init__(self, data: Any, lookback: int = 0, space: Any = None) -> None:
        self.data = data
        self.lookback = lookback
        self.space = space

    def get(
        self,
        indices: Indices = None,
        *,
        neg_index_as_lookback: bool = False,
        fill: Any = None,
        one_hot_discrete: bool = False,
    ) -> Any:
        """One item for an integer; several for a list, a slice or None (all but the lookback).

        A negative index counts from the end, or with `neg_index_as_lookback` from index 0.
        `fill` pads the places that hold nothing.

        >>> rewards = Column([4, 5, 6, 7], lookback=2)
        >>> rewards.get(), rewards.get(-1), rewards.get(-1, neg_index_as_lookback=True)
        ([6, 7], 7, 5)
        >>> rewards.get(slice(-5, 3), fill=0)
        [0, 4, 5, 6, 7, 0]
        """
        where = self._locate(indices, neg_index_as_lookback, fill)
        if fill is None and not one_hot_discrete:
            return self._item(where) if isinstance(where, int) else self._take(where)
        if one_hot_discrete and self.space is None:
            raise EpisodeError("one_hot_discrete needs the episode's observation_space or action_space")
        if isinstance(where, int):
            return self._dressed(where, fill, one_hot_discrete)
        return self._batch([self._dressed(position, fill, one_hot_discrete) for position in where])

    def set(self, new_data: Any, *, at_indices: Indices = None, neg_index_as_lookback: bool = False) -> None:
        """Replace what `get` would return, with a copy of the new data."""
        where = self._locate(at_indices, neg_index_as_lookback)
        positions, items = (
            ([where], [new_data]) if isinstance(where, int) else (where, column_of(new_data).items())
        )
        if len(items) != len(positions):
            raise IndexError(f"cannot put {len(items)} items in {len(positions)} places")
        self._put(positions, clone(items))

    def size(self) -> int:
        """How many items are stored, with the lookback."""
        return len(self.data)

    def items(self) -> list[Any]:
        """Every item, with the lookback."""
        return [self._item(position) for position in range(self.size())]

    def window(self, start: int, stop: int, lookback: int | None) -> Self:
        """A copy of the items from start to stop, after as much of the wanted lookback as there is."""
        first = self.lookback + start
        kept = min(self.lookback if lookback is None else lookback, first)
        return type(self)(clone(self._take(range(first - kept, self.lookback + stop))), kept, self.space)

    def __len__(self) -> int:
        return self.size() - self.lookback

    def __iter__(self) -> Iterator[Any]:
        return map(self._item, range(self.lookback, self.size()))

    def __getitem__(self, indices: Indices) -> Any:
        return self.get(indices)

    def __setitem__(self, indices: Indices, new_data: Any) -> None:
        self.set(new_data, at_indices=indices)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Column):
            return NotImplemented
        return (self.lookback, self.space) == (other.lookback, other.space) and same(
            self.items(), other.items()
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.data!r}, lookback={self.lookback})"

    def _locate(self, indices: Any, from_start: bool, fill: Any = None) -> int | Sequence[int]:
        """Turn indices into positions. Only with a fill may these lie outside the data."""
        if isinstance(indices, (int, np.integer)):
            position = self._position(indices, from_start)
            if fill is None and not 0 <= position < self.size():
                raise IndexError(
                    f"index {indices} is outside {len(self)} items and {self.lookback} of lookback"
                )
            return position
        if indices is None:
            return range(self.lookback, self.size())
        if isinstance(indices, slice):
            start, stop, step = slice(None, None, indices.step).indices(len(self))
            start = (
                self.lookback + start if indices.start is None else self._position(indices.start, from_start)
            )
            stop = self.lookback + stop if indices.stop is None else self._position(indices.stop, from_start)
            if fill is not None:
                return range(start, stop, step)
            # A position before the data must clamp, where a negative bound would wrap to the end.
            size = self.size()
            return range(size)[
                start - size if start < 0 else start : stop - size if stop < 0 else stop : step
            ]
        if not np.iterable(indices):
            return self._locate(operator.index(indices), from_start, fill)
        positions: list[Any] = [self._locate(operator.index(index), from_start, fill) for index in indices]
        return positions

    def _position(self, index: Any, from_start: bool) -> int:
        return operator.index(index) + (self.lookback if index >= 0 or from_start else self.size())

    def _dressed(self, position: int, fill: Any, one_hot: bool) -> Any:
        if 0 <= position < self.size():
            return spaces.one_hot(self.space, self._item(position)) if one_hot else self._item(position)
        return spaces.blank_one_hot(self.space, self._padding(fill)) if one_hot else self._padding(fill)

    def _padding(self, fill: Any) -> Any:
        """The fill in the form of an item, so that it stacks with the real ones."""
        if isinstance(fill, (dict, tuple)) or (self.space is None and not self.size()):
            return clone(fill)
        like = self._item(0) if self.size() else spaces.blank(self.space)
        return map_leaves(lambda leaf: _spread(narrow(leaf, fill), np.shape(leaf)), like)

    # The rest is all that depends on the storage.

    def _item(self, position: int) -> Any:
        return self.data[position]

    def _take(self, positions: Sequence[int]) -> Any:
        if isinstance(positions, range) and positions.step == 1:
            return self.data[positions.start : positions.stop]
        return [self.data[position] for position in positions]

    def _batch(self, items: list[Any]) -> Any:
        return items

    def _put(self, positions: Sequence[int], items: list[Any]) -> None:
        for number, position in enumerate(positions):
            self.data[position] = items[number]


class InfoColumn(Column):
    """Infos differ from step to step, so they stay in a list and are padded with the fill as given."""

    def _padding(self, fill: Any) -> Any:
        return clone(fill)


class ArrayColumn(Column):
    """A column whose `data` is a batch: an array, or dicts and tuples of arrays."""

    def size(self) -> int:
        return len(self.data if isinstance(self.data, np.ndarray) else leaves(self.data)[0])

    def extended(self, items: list[Any]) -> "ArrayColumn":
        """A longer column, leaving this one as it is."""
        rows = self._as_rows(items)
        if rows is None:
            return ArrayColumn(stack(self.items() + items), self.lookback, self.space)
        return ArrayColumn(
            map_leaves(lambda *parts: np.concatenate(parts), self.data, rows), self.lookback, self.space
        )

    def _item(self, position: int) -> Any:
        return map_leaves(lambda leaf: leaf[position], self.data)

    def _take(self, positions: Sequence[int]) -> Any:
        if isinstance(positions, range) and positions.step == 1:
            return map_leaves(lambda leaf: leaf[positions.start : positions.stop], self.data)
        return map_leaves(lambda leaf: leaf[positions], self.data)

    def _batch(self, items: list[Any]) -> Any:
        return stack(items) if items else self._take([])

    def _put(self, positions: Sequence[int], items: list[Any]) -> None:
        rows = self._as_rows(items)
        if rows is None:
            listed = Column(self.items())
            listed._put(positions, items)
            self.data = self._batch(listed.data)
        else:
            map_leaves(lambda leaf, new: operator.setitem(leaf, positions, new), self.data, rows)

    def _as_rows(self, items: list[Any]) -> Any:
        """The items as a batch of this column's dtypes, or None if they need wider ones."""
        if not self.size():
            return None
        like = self._item(0)
        rows = stack([like, *(map_leaves(narrow, like, item) for item in items)])
        if [leaf.dtype for leaf in leaves(rows)] != [leaf.dtype for leaf in leaves(self.data)]:
            return None
        return map_leaves(lambda leaf: leaf[1:], rows)


def column_of(data: Any) -> Column:
    """A column of the given items or batch. The list or the arrays are its own."""
    if isinstance(data, Column):
        return type(data)(clone(data.data))
    parts = leaves(data)
    if parts and all(isinstance(part, np.ndarray) and part.ndim for part in parts):
        if len({len(part) for part in parts}) > 1:
            raise EpisodeError("the arrays of one batch differ in length")
        return ArrayColumn(clone(data))
    if isinstance(data, (dict, str)) or not np.iterable(data):
        raise EpisodeError(f"expected a list of items or a batch of arrays, got {type(data).__name__}")
    return Column(list(data))


def _spread(value: Any, shape: tuple[int, ...]) -> Any:
    return np.full(shape, value) if shape else value
