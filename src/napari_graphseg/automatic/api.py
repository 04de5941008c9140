"""The public functions for segmentation without seeds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from numbers import Integral
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from napari_graphseg.automatic.base import AutomaticMethod, load_segmenter
from napari_graphseg.automatic.registry import get_automatic_method
from napari_graphseg.automatic.results import KeypointClusters, KeypointResult, NoKeypointsError
from napari_graphseg.automatic.sift.options import SIFT_METHOD, SiftOptions
from napari_graphseg.core.frames import iter_frames
from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.core.result import Result
from napari_graphseg.core.spacing import Spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.inputs import ImageInput, ImageLike, resolve_image
from napari_graphseg.options import Options

if TYPE_CHECKING:
    from napari_graphseg.graph.image import NormalizedImage

_OptionsT = TypeVar("_OptionsT", bound=Options)

_SERIES_BYTES_PER_PIXEL = 24  # the results of all frames, and their stacked copy


def auto_segment(
    image: ImageLike,
    method: str | None = None,
    *,
    n_labels: int | None = None,
    spacing: Spacing | None = None,
    channel_axis: int | None = None,
    time_axis: int | None = None,
    progress: ProgressCallback | None = None,
    **options: object,
) -> Result:
    """Partition an image into regions, without seeds.

    Parameters
    ----------
    image : ([T,] [P,] M, N[, C]) array_like or ImageFile
        A 2D image or a 3D stack of any real dtype. It is never modified. An `ImageFile` supplies
        `spacing`, `channel_axis`, `time_axis` and `rgb`.
    method : str, optional
        A key of `napari_graphseg.automatic.AUTOMATIC_METHODS`. The default is ``sift``.
    n_labels : int, optional
        The number of labels. By default the method chooses it.
    spacing : sequence of float, optional
        The pixel size along each spatial axis, in one unit. The time axis has no entry.
    channel_axis, time_axis : int, optional
        The channel and time axes of `image`. Frames are segmented independently, and a region
        retains its label while it overlaps its position in the previous frame.
    progress : callable, optional
        Called with the completed fraction. An exception raised by it cancels the job.
    **options
        The options of `method`.

    Returns
    -------
    result : Result
        Its `labels` start at 1. They are 0 in frames that have too few keypoints.

    Raises
    ------
    InvalidInputError
        If an argument is invalid, or the image has too few keypoints.

    Examples
    --------
    >>> image = np.tile([0] * 40 + [1] * 24, (48, 1))
    >>> auto_segment(image).labels[0, 38:42].tolist()
    [1, 1, 2, 2]
    """
    entry = get_automatic_method(method)
    progress = progress or ignore_progress
    source = resolve_image(image, spacing, channel_axis, time_axis)
    parsed_options = entry.options.parse(source.resolve_options(options))
    _validate_label_count(n_labels)
    progress(0.0)
    if source.time_axis is None:
        result = _segment_frame(source, entry, n_labels, parsed_options, progress)
    else:
        result = _segment_series(
            source, source.time_axis, entry, n_labels, parsed_options, progress
        )
    progress(1.0)
    return result


def auto_seeds(
    image: ImageLike,
    *,
    n_labels: int | None = None,
    spacing: Spacing | None = None,
    channel_axis: int | None = None,
    time_axis: int | None = None,
    progress: ProgressCallback | None = None,
    **options: object,
) -> tuple[np.ndarray, np.ndarray]:
    """Detect and cluster the keypoints of an image, for use as seeds.

    Parameters
    ----------
    image, n_labels, spacing, channel_axis, time_axis, progress
        As for `auto_segment`.
    **options
        The options of the method ``sift``.

    Returns
    -------
    points : (N, D) ndarray of int
        Distinct pixel coordinates, with one column for each axis except the channel axis.
    labels : (N,) ndarray of int32
        The cluster of each point, from 1.

    Raises
    ------
    InvalidInputError
        If an argument is invalid, or the image has too few keypoints.

    Examples
    --------
    >>> image = np.tile([0] * 40 + [1] * 24, (48, 1))
    >>> points, labels = auto_seeds(image)
    >>> seeds = np.zeros(image.shape, int)
    >>> seeds[tuple(points.T)] = labels
    >>> np.unique(seeds).tolist()
    [0, 1, 2]
    """
    from napari_graphseg.automatic.sift.pipeline import SiftPipeline  # loads OpenCV

    progress = progress or ignore_progress
    source = resolve_image(image, spacing, channel_axis, time_axis)
    parsed_options = SiftOptions.parse(source.resolve_options(options))
    _validate_label_count(n_labels)
    if source.time_axis is None:
        frame = _normalize_frame(source, SIFT_METHOD, parsed_options)
        pipeline = SiftPipeline(frame, n_labels, parsed_options)
        clusters = _restore_singleton_axes(pipeline.cluster_keypoints(progress), frame)
        return clusters.points, clusters.labels
    # Matching clusters across frames requires their regions, so the series is segmented.
    seedings = _segment_series(
        source, source.time_axis, SIFT_METHOD, n_labels, parsed_options, progress
    ).seedings
    points = np.vstack([clusters.points for clusters in seedings])
    labels = np.concatenate([clusters.labels for clusters in seedings])
    return points, labels


def _validate_label_count(n_labels: int | None) -> None:
    if n_labels is not None and not (isinstance(n_labels, Integral) and n_labels >= 2):
        raise InvalidInputError(f"n_labels={n_labels!r} is invalid: expected an integer >= 2.")


def _normalize_frame(
    source: ImageInput, method: AutomaticMethod, options: Options
) -> "NormalizedImage":
    """Validate one frame, and check that `method` has enough memory for it."""
    from napari_graphseg.graph.image import NormalizedImage  # loads SciPy

    image = NormalizedImage(source.data, source.spacing, source.channel_axis, rgb=options.rgb)
    # There are no seeds to compare shapes with, so an RGB image could be taken for a thin stack.
    has_axis_metadata = source.channel_axis is not None or source.spacing is not None
    if not has_axis_metadata and image.ndim == 3 and image.shape[2] in (3, 4):
        raise InvalidInputError(
            f"The image shape {image.input_shape} is ambiguous. If the last axis is the channels, "
            "set channel_axis=-1. If the image is a stack, pass its spacing."
        )
    require_memory(image.size, method.estimate_bytes_per_pixel(image))
    return image


def _segment_frame(
    source: ImageInput,
    method: AutomaticMethod,
    n_labels: int | None,
    options: Options,
    progress: ProgressCallback,
) -> Result:
    """Run `method` on one frame, and return arrays with the caller's spatial shape."""
    image = _normalize_frame(source, method, options)
    result = load_segmenter(method)(image, n_labels, options, progress)
    shape = image.input_shape

    def compute_reshaped(compute_map: Callable[[], np.ndarray]) -> np.ndarray:
        return compute_map().reshape(shape)

    if isinstance(result, KeypointResult):
        seedings = tuple(_restore_singleton_axes(clusters, image) for clusters in result.seedings)
        result = replace(result, seedings=seedings)
    return replace(
        result,
        labels=result.labels.reshape(shape),
        find_confidence=partial(compute_reshaped, result.find_confidence),
        maps={name: partial(compute_reshaped, compute) for name, compute in result.maps.items()},
    )


def _segment_series(
    source: ImageInput,
    time_axis: int,
    method: AutomaticMethod,
    n_labels: int | None,
    options: Options,
    progress: ProgressCallback,
) -> KeypointResult:
    """Segment each frame, and match the labels of consecutive frames."""
    from napari_graphseg.automatic.label_tracking import stack_frame_results  # loads SciPy

    shape = source.data.shape
    time_axis = _normalize_axis("time_axis", time_axis, shape)
    label_time_axis = time_axis
    frame_channel_axis = None
    channel_count = 1
    if source.channel_axis is not None:
        channel_axis = _normalize_axis("channel_axis", source.channel_axis, shape)
        if channel_axis == time_axis:
            raise InvalidInputError(
                f"time_axis and channel_axis are both {time_axis}. They must differ."
            )
        channel_count = shape[channel_axis]
        label_time_axis = time_axis - 1 if channel_axis < time_axis else time_axis
        frame_channel_axis = channel_axis - 1 if time_axis < channel_axis else channel_axis
    require_memory(prod(shape) // channel_count, _SERIES_BYTES_PER_PIXEL)

    frame_count = shape[time_axis]
    results: list[Result | None] = []
    for frame_index, frame_progress in iter_frames(range(frame_count), progress):
        pixels = source.data[(slice(None),) * time_axis + (frame_index,)]
        frame = replace(source, data=pixels, channel_axis=frame_channel_axis)
        frame_options = _select_frame_options(options, frame_index, label_time_axis)
        try:
            results.append(_segment_frame(frame, method, n_labels, frame_options, frame_progress))
        except NoKeypointsError:
            if frame_index == frame_count - 1 and not any(results):
                raise
            results.append(None)
    return stack_frame_results(results, label_time_axis, n_labels)


def _normalize_axis(name: str, axis: int, shape: tuple[int, ...]) -> int:
    """Validate the argument `name`, and return it as a non-negative axis index."""
    if not -len(shape) <= axis < len(shape) or shape[axis] == 0:
        raise InvalidInputError(f"{name}={axis} is not an axis of an image of shape {shape}.")
    return axis % len(shape)


def _select_frame_options(options: _OptionsT, frame_index: int, time_axis: int) -> _OptionsT:
    """Replace each option that is a series of images by one of its frames."""
    frames = {
        name: np.take(value, frame_index, time_axis)
        for name, value in vars(options).items()
        if np.ndim(value) > 2
    }
    return replace(options, **frames)


def _restore_singleton_axes(
    clusters: KeypointClusters, image: "NormalizedImage"
) -> KeypointClusters:
    """Convert the points from ``image.shape`` to ``image.input_shape`` coordinates."""
    flat_indices = np.ravel_multi_index(tuple(clusters.points.T), image.shape)
    points = np.stack(np.unravel_index(flat_indices, image.input_shape), axis=1)
    return replace(clusters, points=points)
