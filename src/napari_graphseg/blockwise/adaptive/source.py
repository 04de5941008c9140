"""The staged image and seeds, as the adaptive method reads them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_graphseg.blockwise.context import BlockContext
from napari_graphseg.blockwise.sampling import get_sample_indices, locate_sample
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.graph.normalization import normalize_channels
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.network.channels import get_line_count, select_line_axis
from napari_graphseg.network.windows import Window

_MAX_SEED_COUNT = 2_000_000  # of one label
_MIN_BLOCK_SEED_COUNT = 2000


@dataclass(frozen=True, eq=False)
class BlockwiseSource:
    """An `ImageSource` that reads a window one block at a time, with a (3, C) `projection`."""

    context: BlockContext
    projection: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of pixels along each spatial axis."""
        return self.context.grid.shape

    @property
    def spacing(self) -> tuple[float, ...]:
        """The pixel size along each spatial axis."""
        return self.context.spacing

    def read_window(self, window: Window) -> np.ndarray:
        """Resample the image to the cells of `window`, as (3, ...) float32."""
        cells = np.zeros((self.projection.shape[1], *window.shape), np.float32)
        for _, box in self.context.grid.iter_intersections(window.box):
            raw = self.context.image[box][: len(cells)]
            values = normalize_channels(raw, self.context.intensity_ranges, self.context.rgb)
            cells += window.resample_to_cells(values, box)
        return np.asarray(np.einsum("oc,c...->o...", self.projection, cells))


def read_lines(context: BlockContext, progress: ProgressCallback) -> np.ndarray:
    """Gather the (C, L, N) lines that `sample_lines` would take from the whole image."""
    shape = context.grid.shape
    axis = select_line_axis(shape, context.spacing)
    indices = get_sample_indices(shape[:axis] + shape[axis + 1 :], get_line_count(shape[axis]))
    indices.insert(axis, np.arange(shape[axis]))
    raw = np.empty((context.image.channel_count, *map(len, indices)), context.image.dtype)
    for part, pixels in context.map_batched(partial(_read_sample, indices), progress):
        raw[:, *part] = pixels
    ranges = context.intensity_ranges
    lines = np.moveaxis(normalize_channels(raw[: len(ranges)], ranges, context.rgb), axis + 1, 1)
    return lines.reshape(*lines.shape[:2], -1)


def _read_sample(
    indices: list[np.ndarray], context: BlockContext, block: int
) -> tuple[tuple[slice, ...], np.ndarray]:
    box = context.grid.get_box(block)
    part, index = locate_sample(indices, box, box)
    return part, context.image[box][index]


def read_seed_points(context: BlockContext, progress: ProgressCallback) -> SeedPoints:
    """Gather the seeds of all blocks, in the order of the whole image's pixels."""
    parts = context.map_batched(_read_block_seeds, progress)
    points, labels = map(np.concatenate, zip(*parts, strict=True))
    has_unpainted_background = context.unpainted_background or context.label_count == 1
    order = np.lexsort(points.T[::-1])
    return SeedPoints(points[order], labels[order], context.ids, has_unpainted_background)


def _read_block_seeds(context: BlockContext, block_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Read a block's seeds. Those of a label that fills much of it are subsampled."""
    box = context.grid.get_box(block_index)
    seeds = SeedPoints.from_seeds(context.read_seeds(box))
    max_count = max(_MAX_SEED_COUNT // len(context.grid), _MIN_BLOCK_SEED_COUNT)
    is_kept = np.ones(len(seeds.labels), bool)
    for label in np.flatnonzero(np.bincount(seeds.labels) > max_count):
        indices = np.flatnonzero(seeds.labels == label)
        is_kept[np.random.default_rng(0).permutation(indices)[max_count:]] = False
    return seeds.points[is_kept] + box.start, seeds.labels[is_kept]
