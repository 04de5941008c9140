"""The first pass over the blocks, which finds the label ids and the intensity normalization."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_graphseg.blockwise.context import BlockContext
from napari_graphseg.blockwise.sampling import get_sample_indices, locate_sample
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.graph.color import count_signal_channels, is_color_image
from napari_graphseg.graph.normalization import IntensityRanges, estimate_intensity_ranges
from napari_graphseg.graph.seeds import validate_label_ids

# A sample in which one value is this frequent is treated as constant.
_CONSTANT_SAMPLE_FRACTION = 0.99


@dataclass(frozen=True, eq=False)
class _BlockStatistics:
    sample_slices: tuple[slice, ...]  # the block's part of the whole image's sample
    sample: np.ndarray
    sample_mask: np.ndarray | bool
    extrema: np.ndarray  # (C, 2): each channel's finite minimum and maximum, or NaN
    label_ids: np.ndarray
    has_masked_seeds: bool


def measure_inputs(
    context: BlockContext, rgb: bool | None, min_label_count: int, progress: ProgressCallback
) -> BlockContext:
    """Return `context` with the `ids`, `rgb` and `intensity_ranges` of an in-memory job.

    If the argument `rgb` is None, it is inferred from the pixels.

    Raises
    ------
    InvalidInputError
        If the seeds are invalid, or the image has no finite pixel.
    """
    sample_indices = get_sample_indices(context.grid.shape)
    blocks = context.map_batched(partial(_measure_block, sample_indices), progress)
    sample_shape = [len(indices) for indices in sample_indices]
    sample = np.empty((context.image.channel_count, *sample_shape), context.image.dtype)
    sample_mask = np.empty(sample_shape, bool)
    for block in blocks:
        sample[:, *block.sample_slices] = block.sample
        sample_mask[block.sample_slices] = block.sample_mask
    block_extrema = np.concatenate([block.extrema for block in blocks], axis=1)
    minima = np.fmin.reduce(block_extrema, axis=1)
    maxima = np.fmax.reduce(block_extrema, axis=1)
    extrema = np.stack([minima, maxima], axis=1)

    channel_count = count_signal_channels(extrema, None, rgb)
    sample = sample[:channel_count]
    if rgb is None:
        rgb = is_color_image(sample, sample_mask)
    label_ids = np.unique(np.concatenate([block.label_ids for block in blocks]))
    return replace(
        context,
        rgb=rgb,
        ids=validate_label_ids(
            label_ids, any(block.has_masked_seeds for block in blocks), min_label_count
        ),
        intensity_ranges=_estimate_ranges(sample, sample_mask, extrema[:channel_count], rgb),
    )


def _measure_block(
    sample_indices: list[np.ndarray], context: BlockContext, block_index: int
) -> _BlockStatistics:
    box = context.grid.get_box(block_index)
    channels = context.image[box]
    seeds = context.seeds[box][0]
    mask = context.read_mask(box)
    is_seed = seeds != 0
    sample_slices, box_index = locate_sample(sample_indices, box, box)
    extrema = np.full((len(channels), 2), np.nan)
    for channel_index, channel in enumerate(channels):
        values = channel if mask is None else channel[mask]
        if values.dtype.kind == "f":
            values = values[np.isfinite(values)]
        if values.size:
            extrema[channel_index] = values.min(), values.max()
    return _BlockStatistics(
        sample_slices,
        sample=channels[box_index],
        sample_mask=True if mask is None else mask[box_index],
        extrema=extrema,
        label_ids=np.unique(seeds[is_seed if mask is None else is_seed & mask]),
        has_masked_seeds=mask is not None and bool((is_seed & ~mask).any()),
    )


def _estimate_ranges(
    sample: np.ndarray, sample_mask: np.ndarray, extrema: np.ndarray, rgb: bool
) -> IntensityRanges:
    """Estimate the ranges from `sample`, or from `extrema` where the sample is nearly constant."""
    ranges = list(estimate_intensity_ranges(extrema, None, rgb))
    channel_groups = (
        [slice(3)] if rgb else [slice(index, index + 1) for index in range(len(sample))]
    )
    for channels in channel_groups:
        values = sample[channels][:, sample_mask]
        _, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        if counts.size and counts.max() < _CONSTANT_SAMPLE_FRACTION * counts.sum():
            ranges[channels] = estimate_intensity_ranges(sample[channels], sample_mask, rgb)
    return tuple(ranges)
