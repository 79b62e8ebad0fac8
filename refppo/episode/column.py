"""One column of an episode, such as its rewards: lookback items, then the chunk's own.

An index counts from the end of the lookback. A position counts from the start of the stored rows.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self, SupportsIndex

import numpy as np

from refppo.episode import spaces
from refppo.episode.errors import EpisodeError
from refppo.episode.nested import branches, clone, leaves, map_leaves, narrow, same, stack

Indices = SupportsIndex | Sequence[SupportsIndex] | slice | None


class Column:
    """A column whose `data` is a list of items."""

    def __init__(self, data: Any, lookback: int = 0, space: Any = None) -> None:
        self.rows, self.lookback, self.space = data, lookback, space

    @property
    def data(self) -> Any:
        """All that is stored, with the lookback."""
        return self.rows.batch if isinstance(self.rows, NestedRows) else self.rows

    @property
    def finalized(self) -> bool:
        """Whether the items are stacked into arrays."""
        return not isinstance(self.rows, list)

    def len_incl_lookback(self) -> int:
        return len(self.rows)

    def get(
        self,
        indices: Any = None,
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
        if isinstance(indices, int):
            position = self._position(indices, neg_index_as_lookback)
            if 0 <= position < len(self.rows):
                item = self.rows[position]
                return spaces.one_hot(self.space, item) if one_hot_discrete else item
            if fill is None:
                raise IndexError(f"no index {indices} in {len(self)} items and {self.lookback} of lookback")
            return self._padding(fill, one_hot_discrete)
        if indices is None or isinstance(indices, slice):
            span = self._span(indices, neg_index_as_lookback, fill)
            if span.step == 1 and fill is None and not one_hot_discrete:
                return self.rows[span.start : span.stop]
            return self.get([position - self.lookback for position in span], True, fill, one_hot_discrete)
        if not np.iterable(indices):
            return self.get(operator.index(indices), neg_index_as_lookback, fill, one_hot_discrete)
        items = []
        for index in indices:
            items.append(self.get(operator.index(index), neg_index_as_lookback, fill, one_hot_discrete))
        return self._batch(items)

    def set(self, new_data: Any, at_indices: Any = None, neg_index_as_lookback: bool = False) -> None:
        """Replace what `get` would return with a copy of the new data: an item, or a list or batch."""
        self.get(at_indices, neg_index_as_lookback)  # refuses an index that holds nothing
        if at_indices is None or isinstance(at_indices, slice):
            positions: Sequence[int] = self._span(at_indices, neg_index_as_lookback)
        else:
            if not np.iterable(at_indices):
                at_indices, new_data = [at_indices], [new_data]
            positions = [self._position(operator.index(index), neg_index_as_lookback) for index in at_indices]
        # A tuple is a batch only where the items are tuples. Elsewhere it lists them.
        holds_tuples = all(isinstance(self.rows[position], tuple) for position in positions)
        items = column_of(new_data, holds_tuples).items()
        if len(items) != len(positions):
            raise IndexError(f"cannot put {len(items)} items in {len(positions)} places")
        self._put(positions, clone(items))

    def append(self, item: Any) -> None:
        self.extend([item])

    def extend(self, items: Any) -> None:
        """Add a list of items, a batch, or another column's items without its lookback."""
        self._add(self._listed(items))

    concat = extend

    def pop(self, index: SupportsIndex = -1) -> Any:
        """Remove and return `self[index]`. The lookback cannot be removed."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"cannot pop index {index} of {len(self)} items")
        position = range(self.lookback, len(self.rows))[index]
        item = self.rows[position]
        self._delete(position)
        return item

    def items(self) -> list[Any]:
        """Every item, with the lookback."""
        return list(self.rows)

    def window(self, start: int, stop: int, lookback: int | None, copy: bool = True) -> Self:
        """The items from start to stop, after as much of the wanted lookback as there is."""
        first = self.lookback + start
        kept = min(self.lookback if lookback is None else lookback, first)
        rows = self.rows[first - kept : self.lookback + stop]
        return type(self)(clone(rows) if copy else rows, kept, self.space)

    def __len__(self) -> int:
        return len(self.rows) - self.lookback

    def __iter__(self) -> Iterator[Any]:
        return map(self.rows.__getitem__, range(self.lookback, len(self.rows)))

    __getitem__ = get

    def __setitem__(self, indices: Indices, new_data: Any) -> None:
        self.set(new_data, indices)

    def __add__(self, items: Any) -> Self:
        """A copy of this column, extended by a copy of the items."""
        joined = self.window(0, len(self), None)
        joined._add(clone(self._listed(items)))
        return joined

    def __iadd__(self, items: Any) -> Self:
        self.extend(items)
        return self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Column) or (self.lookback, self.space) != (other.lookback, other.space):
            return False
        return same(self.items(), other.items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.data!r}, lookback={self.lookback})"

    def _position(self, index: int, from_start: bool) -> int:
        return index + (self.lookback if index >= 0 or from_start else len(self.rows))

    def _span(self, indices: slice | None, from_start: bool, fill: Any = None) -> range:
        """The positions of a slice. Only with a fill may they lie outside the rows."""
        size = len(self.rows)
        if indices is None:
            return range(self.lookback, size)
        start, stop, step = slice(None, None, indices.step).indices(size - self.lookback)
        start, stop = start + self.lookback, stop + self.lookback
        if indices.start is not None:
            start = self._position(operator.index(indices.start), from_start)
        if indices.stop is not None:
            stop = self._position(operator.index(indices.stop), from_start)
        if fill is not None:
            return range(start, stop, step)
        # Counted from the end, a position before the rows clamps. Left as it is, it would wrap.
        return range(size)[
            start - size if start < size else start : stop - size if stop < size else stop : step
        ]

    def _padding(self, fill: Any, one_hot: bool) -> Any:
        """The fill in the form of an item, so that it stacks with the real ones."""
        if self.space is None and not len(self.rows):
            return clone(fill)
        like = self.rows[0] if len(self.rows) else spaces.example(self.space)
        like = spaces.one_hot(self.space, like) if one_hot else like
        return map_leaves(_broadcast, fill, like)

    def _listed(self, items: Any) -> list[Any]:
        if isinstance(items, Column):
            return list(items)
        tuples = isinstance(self.rows[-1], tuple) if len(self.rows) else spaces.may_hold_tuples(self.space)
        return column_of(items, tuples).items()

    def _add(self, items: list[Any]) -> None:
        self.rows.extend(items)

    def _delete(self, position: int) -> None:
        self.rows.pop(position)

    def _batch(self, items: list[Any]) -> Any:
        return items

    def _put(self, positions: Sequence[int], items: list[Any]) -> None:
        for position, item in zip(positions, items):
            self.rows[position] = item


class InfoColumn(Column):
    """Infos differ from step to step, so they stay in a list and are padded with the fill as given."""

    def _padding(self, fill: Any, one_hot: bool) -> Any:
        return clone(fill)


class NestedRows:
    """Lets dicts and tuples of arrays be measured, indexed and assigned to like one array."""

    def __init__(self, batch: Any) -> None:
        self.batch, self.length = batch, len(leaves(batch)[0])

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self.length))

    def __getitem__(self, where: Any) -> Any:
        return map_leaves(lambda leaf: leaf[where], self.batch)

    def __setitem__(self, where: Any, batch: Any) -> None:
        map_leaves(lambda leaf, new: operator.setitem(leaf, where, new), self.batch, batch)


class ArrayColumn(Column):
    """A column whose `data` is a batch: an array, or dicts and tuples of arrays."""

    def __init__(self, data: Any, lookback: int = 0, space: Any = None) -> None:
        self.rows = data if isinstance(data, np.ndarray) else NestedRows(data)
        self.lookback, self.space = lookback, space

    def extended(self, items: list[Any]) -> Self:
        """A longer column, leaving this one as it is."""
        tail = self._fitted(items)
        if tail is None:
            return type(self)(stack(self.items() + items), self.lookback, self.space)
        batch = map_leaves(lambda *parts: np.concatenate(parts), self.data, tail)
        return type(self)(batch, self.lookback, self.space)

    def _add(self, items: list[Any]) -> None:
        if items:  # an empty column would lose its shape and dtype
            self.rows = self.extended(items).rows

    def _delete(self, position: int) -> None:
        self.rows = ArrayColumn(map_leaves(lambda leaf: np.delete(leaf, position, axis=0), self.data)).rows

    def _batch(self, items: list[Any]) -> Any:
        return stack(items) if items else self.rows[:0]

    def _put(self, positions: Sequence[int], items: list[Any]) -> None:
        batch = self._fitted(items)
        if batch is None:
            listed = Column(self.items())
            listed._put(positions, items)
            self.rows = ArrayColumn(self._batch(listed.rows)).rows
        else:
            self.rows[positions] = batch

    def _fitted(self, items: list[Any]) -> Any:
        """The items as a batch of this column's dtypes, or None if they need wider ones."""
        if not len(self.rows):
            return None
        like = self.rows[0]  # stacking with a real row checks the nesting and the shapes
        batch = map_leaves(narrow, like, stack([like, *items]))
        if [leaf.dtype for leaf in leaves(batch)] != [leaf.dtype for leaf in leaves(self.data)]:
            return None
        return map_leaves(lambda leaf: leaf[1:], batch)


def column_of(data: Any, may_hold_tuples: bool = True) -> Column:
    """A column of the given items or batch. The list or the arrays are its own."""
    data = data.data if isinstance(data, Column) else data
    parts = leaves(data) if may_hold_tuples or not isinstance(data, tuple) else []
    if parts and all(isinstance(part, np.ndarray) and part.ndim for part in parts):
        if len({len(part) for part in parts}) > 1:
            raise EpisodeError("the arrays of one batch differ in length")
        return ArrayColumn(clone(data))
    if isinstance(data, (dict, str)) or not np.iterable(data):
        raise EpisodeError(f"expected a list of items or a batch of arrays, got {type(data).__name__}")
    return Column(list(data))


def _broadcast(value: Any, like: Any) -> Any:
    """The value at every place of every leaf."""
    if branches(like) is not None:
        return map_leaves(lambda leaf: _broadcast(value, leaf), like)
    value, shape = narrow(like, value), np.shape(like)
    return np.full(shape, value) if shape else clone(value)
