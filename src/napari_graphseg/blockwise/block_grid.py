"""The partition of an image into blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Self

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox


@dataclass(frozen=True)
class BlockGrid:
    """Blocks of `block_shape` that tile an image of `shape`, indexed in C order.

    The last block along an axis may be shorter. Iterating yields each block's `BoundingBox`.

    Examples
    --------
    >>> grid = BlockGrid((10, 6), (4, 6))
    >>> len(grid), grid.get_box(2, halo=1)
    (3, BoundingBox(start=(7, 0), stop=(10, 6)))
    """

    shape: tuple[int, ...]
    block_shape: tuple[int, ...]

    @classmethod
    def from_pixel_limit(
        cls, shape: Sequence[int], max_pixels: float, halo: Sequence[int], alignment: Sequence[int]
    ) -> Self:
        """Partition `shape` evenly into blocks of at most `max_pixels`, including their `halo`.

        Block lengths are multiples of `alignment`, and at least two halos even if that exceeds
        `max_pixels`. No block is one pixel thick, because `NormalizedImage` drops such an axis.
        """
        lengths = np.array(shape)
        halos = np.array(halo)
        steps = np.array(alignment)
        block_lengths = divide_ceil(lengths, steps) * steps
        min_lengths = divide_ceil(2 * halos, steps) * steps
        while np.prod(np.minimum(block_lengths + 2 * halos, lengths), dtype=float) > max_pixels:
            is_divisible = block_lengths > min_lengths
            if not is_divisible.any():
                break
            axis = np.argmax(np.where(is_divisible, block_lengths / np.maximum(halos, 1), 0))
            block_count = divide_ceil(lengths[axis], block_lengths[axis] - steps[axis])
            even_length = divide_ceil(lengths[axis], block_count * steps[axis]) * steps[axis]
            block_lengths[axis] = max(even_length, min_lengths[axis])
        while (has_thin_block := (lengths > 1) & (lengths % block_lengths == 1)).any():
            block_lengths[has_thin_block] += steps[has_thin_block]
        return cls(tuple(shape), tuple(block_lengths.tolist()))

    @cached_property
    def block_counts(self) -> tuple[int, ...]:
        """The number of blocks along each axis."""
        return tuple(divide_ceil(np.array(self.shape), np.array(self.block_shape)).tolist())

    def __len__(self) -> int:
        return prod(self.block_counts)

    def __iter__(self) -> Iterator[BoundingBox]:
        return map(self.get_box, range(len(self)))

    def get_box(self, block_index: int, halo: Sequence[int] | int = 0) -> BoundingBox:
        """Return the box of a block, enlarged by `halo` and clipped to the image."""
        corner = np.multiply(np.unravel_index(block_index, self.block_counts), self.block_shape)
        start = np.maximum(corner - halo, 0)
        stop = np.minimum(corner + self.block_shape + halo, self.shape)
        return BoundingBox(tuple(start.tolist()), tuple(stop.tolist()))

    def iter_neighbors(self, block_index: int) -> Iterator[tuple[int, int, int]]:
        """Yield the axis, the side (0 before, 1 after) and the index of each adjacent block."""
        counts = self.block_counts
        for axis, position in enumerate(np.unravel_index(block_index, counts)):
            for side, step in enumerate((-1, 1)):
                if 0 <= position + step < counts[axis]:
                    yield axis, side, block_index + step * prod(counts[axis + 1 :])

    def iter_intersections(self, box: BoundingBox) -> Iterator[tuple[int, BoundingBox]]:
        """Yield the index of each block that overlaps `box`, and their intersection."""
        position_ranges = [
            range(start // length, (stop - 1) // length + 1)
            for start, stop, length in zip(box.start, box.stop, self.block_shape, strict=True)
        ]
        for position in product(*position_ranges):
            block_index = int(np.ravel_multi_index(position, self.block_counts))
            yield block_index, self.get_box(block_index) & box


def divide_ceil(dividend: np.ndarray, divisor: np.ndarray | int) -> np.ndarray:
    """Divide integers, rounding up."""
    quotient: np.ndarray = -(-dividend // divisor)
    return quotient


def restore_singleton_axes(box: BoundingBox, input_shape: Sequence[int]) -> BoundingBox:
    """Convert `box` from the axes of `NormalizedImage.shape` to those of its `input_shape`."""
    input_axes = [axis for axis, length in enumerate(input_shape) if length > 1]
    input_box = BoundingBox.from_shape(input_shape)
    for axis, input_axis in enumerate(input_axes, start=box.ndim - len(input_axes)):
        input_box = input_box.with_axis_range(input_axis, box.start[axis], box.stop[axis])
    return input_box
