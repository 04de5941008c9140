"""The inputs, outputs and checkpoints of a blockwise job, as its tasks access them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import zarr

from napari_graphseg.blockwise.block_grid import BlockGrid, restore_singleton_axes
from napari_graphseg.blockwise.result_store import CONFIDENCE_ARRAY, CONFIDENCE_SCALE, LABELS_ARRAY
from napari_graphseg.blockwise.scheduling import create_task, run_tasks
from napari_graphseg.blockwise.scratch_storage import ScratchArray, save_arrays
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.normalization import IntensityRanges
from napari_graphseg.graph.seeds import NodeSeeds

_Result = TypeVar("_Result")

BlockFunction = Callable[["BlockContext", int], _Result]
"""Processes the block with the index that it is passed. It must be picklable."""
Checkpoint = Mapping[str, np.ndarray]
"""The named arrays that one step saves for one block."""

_MAX_BLOCKS_PER_BATCH = 8


@dataclass(frozen=True, eq=False)
class BlockContext:
    """The state of one job that every task receives. It is small and picklable.

    Attributes
    ----------
    grid : BlockGrid
    directory : Path
        Contains the checkpoints. Its name is a digest of the inputs, the options and the plan.
    max_concurrent_blocks : int
        How many blocks fit in the memory of one machine.
    input_shape, spacing, rgb
        As in the `NormalizedImage` of the whole image.
    image, seeds, mask : ScratchArray
        The staged inputs. `mask` is None if there is none.
    intensity_ranges : IntensityRanges
        The normalization of the whole image, which all blocks share.
    ids : (K + 1,) ndarray
        The user's id for each label index, as in `NodeSeeds`.
    unpainted_background : bool
        The argument of `segment`.
    committed, previous : ScratchArray or None
    committed_classes : mapping
        These three are the fields of `KnownObjects`.
    """

    grid: BlockGrid
    directory: Path
    max_concurrent_blocks: int
    input_shape: tuple[int, ...]
    spacing: tuple[float, ...]
    rgb: bool
    image: ScratchArray
    seeds: ScratchArray
    mask: ScratchArray | None
    intensity_ranges: IntensityRanges = ()
    ids: np.ndarray = field(default_factory=lambda: np.zeros(1))
    unpainted_background: bool = False
    committed: ScratchArray | None = None
    previous: ScratchArray | None = None
    committed_classes: Mapping[int, int] = field(default_factory=dict)

    @property
    def label_count(self) -> int:
        """The number of labels, K."""
        return len(self.ids) - 1

    def read_mask(self, box: BoundingBox) -> np.ndarray | None:
        """Return the boolean mask in `box`, or None if the job has no mask."""
        return None if self.mask is None else self.mask[box][0] != 0

    def read_image(self, box: BoundingBox) -> NormalizedImage:
        """Return the image in `box`, normalized as the whole image is."""
        return NormalizedImage(
            self.image[box], self.spacing, 0, self.read_mask(box), self.rgb, self.intensity_ranges
        )

    def read_seeds(self, box: BoundingBox) -> NodeSeeds:
        """Return the seeds in `box` and in the mask, with the label indices of the whole job."""
        values = self.seeds[box].reshape(-1)
        indices = np.flatnonzero(values != 0)
        if indices.size and (mask := self.read_mask(box)) is not None:
            indices = indices[mask.ravel()[indices]]
        labels = np.searchsorted(self.ids, values[indices]).astype(np.int32)
        return NodeSeeds(indices, labels, self.ids, box.shape)

    def write_result(self, block_index: int, labels: np.ndarray, confidence: np.ndarray) -> None:
        """Store a block's label indices as label ids, and its confidence as 8-bit integers."""
        box = restore_singleton_axes(self.grid.get_box(block_index), self.input_shape)
        quantized = np.rint(confidence.clip(0, 1) * np.float32(CONFIDENCE_SCALE)).astype(np.uint8)
        quantized[labels == 0] = 0
        for name, values in ((CONFIDENCE_ARRAY, quantized), (LABELS_ARRAY, self.ids.take(labels))):
            output = zarr.open_array(self.directory / name, mode="r+")
            output[box.slices] = values.reshape(box.shape)

    def get_checkpoint_path(self, step_name: str, block_index: int) -> Path:
        """Return the file of a block's checkpoint for `step_name`."""
        return self.directory / step_name / f"{block_index}.arrays"

    def map_blocks(
        self,
        function: BlockFunction[_Result],
        progress: ProgressCallback,
        block_indices: Sequence[int] | None = None,
    ) -> list[_Result]:
        """Return ``function(self, index)`` for each of `block_indices`, by default all blocks."""
        if block_indices is None:
            block_indices = range(len(self.grid))
        tasks = (create_task(partial(function, self), index) for index in block_indices)
        return run_tasks(tasks, len(block_indices), self.max_concurrent_blocks, progress)

    def map_batched(
        self, function: BlockFunction[_Result], progress: ProgressCallback
    ) -> list[_Result]:
        """Like `map_blocks`, but with several blocks per task, for a very cheap `function`."""
        batch_size = len(self.grid) // (2 * self.max_concurrent_blocks)
        batch_size = min(max(batch_size, 1), _MAX_BLOCKS_PER_BATCH)
        batch_starts = range(0, len(self.grid), batch_size)
        batches = self.map_blocks(partial(_run_batch, function, batch_size), progress, batch_starts)
        return list(chain.from_iterable(batches))

    def run_checkpointed(
        self, step_name: str, function: BlockFunction[Checkpoint], progress: ProgressCallback
    ) -> None:
        """Run `function` on each block without a checkpoint for `step_name`; save its arrays."""
        pending_indices = [
            block_index
            for block_index in range(len(self.grid))
            if not self.get_checkpoint_path(step_name, block_index).exists()
        ]
        self.map_blocks(partial(_write_checkpoint, step_name, function), progress, pending_indices)


def _run_batch(
    function: BlockFunction[_Result], batch_size: int, context: BlockContext, start: int
) -> list[_Result]:
    stop = min(start + batch_size, len(context.grid))
    return [function(context, block_index) for block_index in range(start, stop)]


def _write_checkpoint(
    step_name: str, function: BlockFunction[Checkpoint], context: BlockContext, block_index: int
) -> None:
    save_arrays(context.get_checkpoint_path(step_name, block_index), function(context, block_index))
