"""Reads the labels of one frame in blocks, each with a margin of its neighbors' pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import ChunkedArray, list_block_boxes
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import InvalidInputError

VOLUME_NDIM = 3


@dataclass(frozen=True, eq=False)
class LabelBlock:
    """A block of labels as a volume. An image with fewer spatial axes gets leading ones.

    Attributes
    ----------
    box : BoundingBox
        The block on the label grid, without the margin.
    corner : (3,) ndarray of int
        The index (z, y, x) of the first pixel of `box`.
    padded : ndarray of uint32 or uint64
        The labels, with a margin on both sides. It is 0 outside the image.
    margins : (3,) ndarray of int
        The width of the margin along each axis. It is 0 for an added axis.
    """

    box: BoundingBox
    corner: np.ndarray
    padded: np.ndarray
    margins: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """The labels without the margin."""
        inner = BoundingBox.from_shape(self.padded.shape).expand(-self.margins)
        return self.padded[inner.slices]


def iter_label_blocks(
    labels: ChunkedArray,
    frame: BoundingBox,
    spatial_axes: Sequence[int],
    background: int,
    progress: ProgressCallback,
    margins: np.ndarray | int = 0,
) -> Iterator[LabelBlock]:
    """Yield the blocks of `frame` that contain an object, with `background` replaced by 0.

    `margins` is one width in pixels, or one for each of `spatial_axes`.
    """
    grid_margins = np.zeros(frame.ndim, int)
    grid_margins[list(spatial_axes)] = margins
    boxes = list_block_boxes(labels, frame, background)
    for box, block_progress in iter_frames(boxes, progress):
        block_progress(0.0)
        padded_box = box.expand(grid_margins)
        read_box = padded_box & frame
        values = np.asarray(labels[read_box.slices])
        if not values.any():
            continue
        padded = np.zeros(padded_box.shape, _get_id_dtype(values))
        padded[read_box.relative_to(padded_box).slices] = values
        if background:
            padded[padded == background] = 0
        block = LabelBlock(
            box=box,
            corner=select_volume_axes(box.start, spatial_axes, 0),
            padded=padded.reshape(select_volume_axes(padded.shape, spatial_axes, 1)),
            margins=select_volume_axes(grid_margins.tolist(), spatial_axes, 0),
        )
        if block.labels.any():
            yield block


def select_volume_axes(values: Sequence[int], spatial_axes: Sequence[int], fill: int) -> np.ndarray:
    """Return the `values` of `spatial_axes` as (z, y, x), with `fill` for the missing axes."""
    missing = [fill] * (VOLUME_NDIM - len(spatial_axes))
    return np.array(missing + [values[axis] for axis in spatial_axes], np.int64)


def _get_id_dtype(values: np.ndarray) -> type[np.unsignedinteger]:
    """Return the dtype that the kernels use for `values`, which must be label ids."""
    if values.dtype.kind not in "buif":
        raise InvalidInputError(
            f"labels has the dtype {values.dtype}: expected integers.", parameter="labels"
        )
    if values.dtype.kind in "if":
        is_valid = values >= 0
        if values.dtype.kind == "f":
            is_valid &= np.isfinite(values) & (values == np.floor(values))
        if not is_valid.all():
            raise InvalidInputError(
                f"labels has the value {values[~is_valid][0]}: expected integers from 0.",
                parameter="labels",
            )
    return np.uint32 if int(values.max()) <= np.iinfo(np.uint32).max else np.uint64
