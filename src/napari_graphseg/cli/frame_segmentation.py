"""Seeded segmentation of an input image, one frame at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from napari_graphseg.cli.input_image import InputImage
from napari_graphseg.cli.scratch_directory import ScratchDirectory
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.core.sparse_seeds import SparseSeeds
from napari_graphseg.io.lazy_arrays import should_read_lazily
from napari_graphseg.methods import Method
from napari_graphseg.methods.base import BACKGROUND_ID


@dataclass(frozen=True)
class SeriesResult:
    """The arrays ([T,] [Z,] Y, X) of all frames, and the notes for the summary line."""

    labels: Any
    confidence: Any
    notes: list[str]


@dataclass(frozen=True)
class FrameSegmenter:
    """Segments each frame of `image` independently.

    Attributes
    ----------
    image : InputImage
    seeds, mask : array
        With or without a time axis. `mask` may be None.
    method : Method
    options, array_options : mapping
        The method's scalar options, and its array options with or without a time axis.
    memory : int or None
        The memory budget in bytes.
    """

    image: InputImage
    seeds: Any
    mask: Any
    method: Method
    options: Mapping[str, Any]
    array_options: Mapping[str, Any]
    memory: int | None

    def segment_frames(
        self, scratch: ScratchDirectory, progress: ProgressCallback, *, with_confidence: bool
    ) -> SeriesResult:
        """Segment all frames. The results of a long series are spilled to `scratch`."""
        spacing = self.image.get_spacing()
        frame_indices = self.image.frame_indices
        skipped_frames = self._find_skipped_frames()
        pixel_count = prod(self.image.file.label_shape)
        is_spilled = len(frame_indices) > 1 and should_read_lazily(pixel_count)

        def store_array(array: Any, name: str) -> Any:
            return scratch.spill_array(array, name) if is_spilled else array

        labels = []
        confidence = []
        first_note = ""
        for index, frame_progress in iter_frames(frame_indices, progress):
            with self.image.identify_frame_in_errors(index):
                if index in skipped_frames:
                    result = _create_empty_result(self.image.select_frame(self.seeds, index))
                else:
                    result = self._segment_frame(index, spacing, scratch, frame_progress)
            first_note = first_note or result.note
            labels.append(store_array(result.labels, f"labels-{index}"))
            if with_confidence:
                confidence.append(store_array(result.confidence, f"confidence-{index}"))
        return SeriesResult(
            self._stack_frames(labels),
            self._stack_frames(confidence) if with_confidence else None,
            [first_note, *_describe_skipped_frames(skipped_frames, len(frame_indices))],
        )

    def _segment_frame(
        self,
        frame_index: int,
        spacing: list[float] | None,
        scratch: ScratchDirectory,
        progress: ProgressCallback,
    ) -> Result:
        from napari_graphseg.session import segment

        return segment(
            self.image.get_frame_pixels(frame_index),
            self.image.select_frame(self.seeds, frame_index),
            self.method.name,
            spacing=spacing,
            mask=self.image.select_frame(self.mask, frame_index),
            memory=self.memory,
            store=scratch.get_store_path(frame_index),
            progress=progress,
            **self.image.channel_keywords,
            **self._get_frame_options(frame_index),
        )

    def _get_frame_options(self, frame_index: int) -> dict[str, Any]:
        frame_arrays = {
            name: self.image.select_frame(array, frame_index)
            for name, array in self.array_options.items()
        }
        return {**self.options, **frame_arrays}

    def _stack_frames(self, arrays: list[Any]) -> Any:
        return np.stack(arrays) if self.image.is_time_series else arrays[0]

    def _find_skipped_frames(self) -> dict[int, int]:
        """Return the label count of each frame that has too few labels to be segmented.

        No frame is skipped if all would be, so that the library reports the cause.
        """
        if not self.image.is_time_series:
            return {}
        label_counts = {}
        for index in self.image.frame_indices:
            seeds = self.image.select_frame(self.seeds, index)
            label_ids = _find_extreme_ids(seeds, self.image.select_frame(self.mask, index))
            options = self.method.options.parse(self._get_frame_options(index))
            has_only_background = self.options.get("instances") and label_ids == {BACKGROUND_ID}
            if len(label_ids) >= max(options.min_label_count, 1) and not has_only_background:
                continue
            supplied_ids = options.get_label_image_ids(seeds.shape)
            if supplied_ids is None or not supplied_ids.any():
                label_counts[index] = len(label_ids)
        return label_counts if len(label_counts) < len(self.image.frame_indices) else {}


def _create_empty_result(seeds: Any) -> Result:
    """Return labels and confidence of 0, as views that take no memory."""
    broadcast = partial(np.broadcast_to, shape=seeds.shape)
    return Result(broadcast(seeds.dtype.type(0)), lambda: broadcast(np.float32(0)))


def _find_extreme_ids(seeds: Any, mask: Any) -> set[float]:
    """Return the lowest and the highest nonzero id of the seeds inside `mask`."""
    if isinstance(seeds, SparseSeeds):
        values = seeds.labels
        if mask is not None:
            indexable_mask = mask if isinstance(mask, np.ndarray) else mask.vindex
            values = values * np.asarray(indexable_mask[tuple(seeds.points.T)])
    else:
        values = seeds if mask is None else seeds * mask
    if not values.any():
        return set()
    max_id = values.max()
    return {float(np.where(values != 0, values, max_id).min()), float(max_id)}


def _describe_skipped_frames(label_counts: dict[int, int], frame_count: int) -> list[str]:
    unseeded_count = sum(count == 0 for count in label_counts.values())
    single_label_frames = [str(index) for index, count in label_counts.items() if count == 1]
    notes = []
    if unseeded_count:
        notes.append(f"{unseeded_count} of {frame_count} frames have no seeds and stay 0")
    if single_label_frames:
        notes.append(f"frames with only one label stay 0: {', '.join(single_label_frames)}")
    return notes
