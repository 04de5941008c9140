"""Axis-aligned boxes of pixel indices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Self

import numpy as np


@dataclass(frozen=True)
class BoundingBox:
    """The pixel indices from `start` (inclusive) to `stop` (exclusive) along each axis.

    ``first & second`` is the intersection, whose `size` is 0 if the boxes are disjoint.

    Examples
    --------
    >>> box = BoundingBox((2, 6), (5, 12)) & BoundingBox.from_shape((8, 8))
    >>> box.shape
    (3, 2)
    >>> np.zeros((8, 8))[box.slices].shape
    (3, 2)
    """

    start: tuple[int, ...]
    stop: tuple[int, ...]

    @classmethod
    def from_shape(cls, shape: Sequence[int]) -> Self:
        """Return the box that covers an array of `shape`."""
        return cls((0,) * len(shape), tuple(map(int, shape)))

    @classmethod
    def from_corner(cls, corner: Sequence[int], shape: Sequence[int]) -> Self:
        """Return the box of `shape` whose first pixel is `corner`."""
        stop = tuple(start + length for start, length in zip(corner, shape, strict=True))
        return cls(tuple(corner), stop)

    @classmethod
    def from_slices(cls, slices: Sequence[slice]) -> Self:
        """Return the box of `slices`, which have an explicit start and stop, and no step."""
        return cls(tuple(key.start for key in slices), tuple(key.stop for key in slices))

    @classmethod
    def from_points(cls, points: np.ndarray, margin: float | np.ndarray = 0) -> Self:
        """Return the smallest box that contains the (N, ndim) `points`, enlarged by `margin`."""
        first = np.floor(points.min(axis=0) - margin + 0.5).astype(int)
        last = np.floor(points.max(axis=0) + margin + 0.5).astype(int)
        return cls(tuple(first.tolist()), tuple((last + 1).tolist()))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.start)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length along each axis."""
        return tuple(
            max(stop - start, 0) for start, stop in zip(self.start, self.stop, strict=True)
        )

    @property
    def size(self) -> int:
        """The number of pixels."""
        return prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        """The key that selects this box from an array."""
        ranges = zip(self.start, self.shape, strict=True)
        return tuple(slice(start, start + length) for start, length in ranges)

    def __and__(self, other: "BoundingBox") -> "BoundingBox":
        return BoundingBox(
            tuple(map(max, self.start, other.start)), tuple(map(min, self.stop, other.stop))
        )

    def expand(self, margin: int | Sequence[int] | np.ndarray) -> "BoundingBox":
        """Return this box enlarged on both sides by `margin`, a scalar or one value per axis."""
        start = np.subtract(self.start, margin)
        stop = np.add(self.stop, margin)
        return BoundingBox(tuple(start.tolist()), tuple(stop.tolist()))

    def relative_to(self, other: "BoundingBox") -> "BoundingBox":
        """Return this box in the indices of ``array[other.slices]``."""
        corner = [start - origin for start, origin in zip(self.start, other.start, strict=True)]
        return BoundingBox.from_corner(corner, self.shape)

    def translate(self, offset: Sequence[int]) -> "BoundingBox":
        """Return this box moved by `offset`."""
        return BoundingBox.from_corner(np.add(self.start, offset).tolist(), self.shape)

    def with_axis_range(self, axis: int, start: int, stop: int) -> "BoundingBox":
        """Return this box with its range along `axis` replaced."""
        starts = list(self.start)
        stops = list(self.stop)
        starts[axis] = start
        stops[axis] = stop
        return BoundingBox(tuple(starts), tuple(stops))

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return a boolean mask of the (N, ndim) `points` that are inside this box."""
        return np.asarray(((points >= self.start) & (points < self.stop)).all(axis=1))

    def iter_tiles(self, shape: Sequence[int]) -> Iterator["BoundingBox"]:
        """Yield the intersections with a grid of tiles of `shape` at index 0, in C order."""
        corner_ranges = [
            range(start - start % length, stop, length)
            for start, stop, length in zip(self.start, self.stop, shape, strict=True)
        ]
        for corner in product(*corner_ranges):
            yield self & BoundingBox.from_corner(corner, shape)
