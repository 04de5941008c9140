"""The orchestration of a blockwise segmentation.

1. `planning` divides the memory budget, and partitions the image into blocks.
2. `staging` copies the inputs into the store, and `input_statistics` measures them.
3. The method's `backend` reduces each block to a part of one small graph, solves that graph in
   memory, and returns to the blocks to label their pixels.
4. `result_store` publishes the labels and the confidence.
"""

import os
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
import zarr

from napari_graphseg.blockwise.backend import load_backend
from napari_graphseg.blockwise.block_grid import restore_singleton_axes
from napari_graphseg.blockwise.context import BlockContext
from napari_graphseg.blockwise.input_statistics import measure_inputs
from napari_graphseg.blockwise.planning import make_plan
from napari_graphseg.blockwise.result_store import (
    CONFIDENCE_ARRAY,
    CONFIDENCE_SCALE,
    LABELS_ARRAY,
    ResultStore,
)
from napari_graphseg.blockwise.scratch_storage import compute_digest
from napari_graphseg.blockwise.staging import stage_array
from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.memory import MAX_BLOCKWISE_PIXELS, format_bytes
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.core.result import KnownObjects, Result
from napari_graphseg.errors import TooLargeError
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.methods import METHODS, Method
from napari_graphseg.options import Options

# A default budget is capped at the larger of these two sizes.
_DEFAULT_BUDGET_CAP = 1 << 32
_DEFAULT_BUDGET_CAP_PER_PIXEL = 4


@dataclass(frozen=True, eq=False)
class JobInputs:
    """The unread arrays of a job. `image` supplies only the geometry of `pixels`."""

    image: NormalizedImage
    pixels: ChunkedArray
    channel_axis: int | None
    mask: ChunkedArray | None


@dataclass(frozen=True)
class MemoryBudget:
    """The bytes that a job may use, the bytes it would need in memory, and who set the limit."""

    limit: int
    in_memory_bytes: float
    is_explicit: bool


class BlockwiseJob:
    """Segments one image within a memory budget. Construction reads no pixel.

    Raises
    ------
    TooLargeError
        If the method or its options do not support blocks, or the budget is too small for them.
    """

    def __init__(
        self,
        inputs: JobInputs,
        method: Method,
        options: Options,
        budget: MemoryBudget,
        store: str | os.PathLike[str] | None,
    ) -> None:
        image = inputs.image
        self._backend = load_backend(_get_backend_module(image, method, options, budget))
        self._store_path = store
        self._rgb = image.declared_rgb
        if inputs.mask is not None:
            inputs = replace(inputs, mask=image.validate_array(inputs.mask, "mask"))
        substitute, self._options = self._backend.select_input(options)
        if substitute is not None:
            pixels = image.validate_array(substitute, "boundary map")
            inputs = replace(inputs, pixels=pixels, channel_axis=None)
            self._rgb = False
        self._inputs = inputs
        requirements = self._backend.get_requirements(image, self._options)
        self.plan = make_plan(image, requirements, _get_plan_budget(budget, image.size))

    def segment(
        self,
        seeds: object,
        unpainted_background: bool,
        known: KnownObjects,
        progress: ProgressCallback,
    ) -> Result:
        """Label the image from `seeds`, resuming from the store's checkpoints of the same job."""
        seed_array = self._inputs.image.validate_array(seeds, "seeds")
        store = ResultStore(self._store_path)
        with store.acquire_lock():
            progress(0.0)
            context = self._stage_inputs(
                seed_array, unpainted_background, known, store, scale_progress(progress, 0, 0.08)
            )
            context = measure_inputs(
                context,
                self._rgb,
                self._options.min_label_count,
                scale_progress(progress, 0.08, 0.1),
            )
            report = self._backend.segment_blocks(
                context, self.plan, self._options, scale_progress(progress, 0.1, 1)
            )
            progress(1.0)
            store.publish_results(context.directory)
            labels = store.open_result(LABELS_ARRAY)
            quantized_confidence = store.open_result(CONFIDENCE_ARRAY)
        block_count = len(context.grid)
        return Result(
            labels,
            lambda: quantized_confidence.astype(np.float32) / np.float32(CONFIDENCE_SCALE),
            f"{report.note} Worked in {block_count:,} blocks.".strip(),
            diagnostics={**report.diagnostics, "block_count": block_count},
            objects=report.objects,
        )

    def _stage_inputs(
        self,
        seeds: ChunkedArray,
        unpainted_background: bool,
        known: KnownObjects,
        store: ResultStore,
        progress: ProgressCallback,
    ) -> BlockContext:
        """Copy the inputs into `store`, and create or reopen the job's directory in it."""
        image = self._inputs.image
        sources = {"seeds": seeds, "mask": self._inputs.mask, "image": self._inputs.pixels}
        for name, labels in (("committed", known.committed), ("previous", known.previous)):
            if labels is not None:
                sources[name] = image.validate_array(labels, f"{name} labels")
        staged = {}
        digests = []
        for index, (name, source) in enumerate(sources.items()):
            if source is None:
                continue
            channel_axis = self._inputs.channel_axis if name == "image" else None
            part = scale_progress(progress, index / len(sources), (index + 1) / len(sources))
            staged[name], digest = stage_array(
                source, name, image, channel_axis, store.work_directory, self.plan, part
            )
            digests.append(digest)
        directory = store.work_directory / compute_digest(
            version("napari-graphseg"),
            digests,
            image.spacing,
            self._rgb,
            self._options,
            self.plan,
            unpainted_background,
            list(staged),
            sorted(known.committed_classes.items()),
        )
        store.remove_work_except([directory, *(array.path for array in staged.values())])
        chunks = restore_singleton_axes(self.plan.grid.get_box(0), image.input_shape).shape
        label_dtype = self._options.get_label_dtype(staged["seeds"].dtype)
        for name, dtype in ((CONFIDENCE_ARRAY, np.uint8), (LABELS_ARRAY, label_dtype)):
            zarr.open_array(
                directory / name, mode="a", shape=image.input_shape, chunks=chunks, dtype=dtype
            )
        return BlockContext(
            self.plan.grid,
            directory,
            self.plan.max_concurrent_blocks,
            image.input_shape,
            image.spacing,
            bool(self._rgb),
            staged["image"],
            staged["seeds"],
            staged.get("mask"),
            unpainted_background=unpainted_background,
            committed=staged.get("committed"),
            previous=staged.get("previous"),
            committed_classes=dict(known.committed_classes),
        )


def _get_backend_module(
    image: NormalizedImage, method: Method, options: Options, budget: MemoryBudget
) -> str:
    """Return `method.blockwise_module`, or raise `TooLargeError` if the job cannot use it."""
    demand = f"This job of {image.size:,} pixels needs about {format_bytes(budget.in_memory_bytes)}"
    if image.size > MAX_BLOCKWISE_PIXELS:
        raise TooLargeError(
            f"{demand}, and exceeds the blockwise limit of {MAX_BLOCKWISE_PIXELS:,} pixels. "
            f"Check its shape, {image.input_shape}, or use a coarser pyramid level."
        )
    limit = format_bytes(budget.limit)
    if method.blockwise_module is None:
        names = ", ".join(name for name, entry in METHODS.items() if entry.blockwise_module)
        raise TooLargeError(
            f"{demand} with {method.name}, and may use {limit}. Crop the image, "
            f"allow more memory, or use a method that works in blocks: {names}."
        )
    if not method.get_capabilities(vars(options)).supports_blockwise:
        raise TooLargeError(
            f"{demand}, and may use {limit}. {method.blockwise_restriction} "
            "Crop the image, allow more memory, or change the options."
        )
    return method.blockwise_module


def _get_plan_budget(budget: MemoryBudget, pixel_count: int) -> int:
    """Return the limit, rounded down to a power of two unless the user set it.

    The available memory varies between runs, and a job resumes only under an identical plan.
    """
    if budget.is_explicit:
        return budget.limit
    power_of_two = 1 << max(budget.limit.bit_length() - 1, 0)
    return min(power_of_two, max(_DEFAULT_BUDGET_CAP, _DEFAULT_BUDGET_CAP_PER_PIXEL * pixel_count))
