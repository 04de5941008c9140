"""Exemplar-based inpainting (Casaca, de Almeida, Boaventura and Nonato, 2014)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from threading import get_ident

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.parallel import get_thread_count, parallel_map
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.inputs import ImageLike, LabelsLike, get_label_array, resolve_image
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.restoration.guide_channels import compute_guide_channels
from napari_graphseg.restoration.options import InpaintOptions
from napari_graphseg.restoration.patch_search import find_source_pixels

_MAX_PART_LENGTH = 160  # a hole longer than this many pixels is split, if it has a thin section
_MAX_SPLIT_THICKNESS = 16  # the thickness in pixels up to which a section counts as thin
_NEGLIGIBLE_BYTES = 1 << 20
_MASK_BYTES_PER_PIXEL = 3
_COORDINATE_BYTES = 16  # of each hole pixel
_SPLIT_COPY_COUNT = 4  # of one slice's coordinates, while its hole is split
_TASK_BYTES_PER_PIXEL = 110
_TASK_BYTES_PER_CHANNEL = 32


@dataclass(frozen=True, eq=False)
class _InpaintTask:
    """One part of a hole, in a crop of one slice that includes its search region."""

    hole_coordinates: np.ndarray
    """(2, S) row and column indices in the crop."""
    pixels: np.ndarray
    """(M, N, C) view of the output array."""
    is_known: np.ndarray
    """(M, N) mask of the pixels that may be copied."""


def inpaint(
    image: ImageLike,
    hole: LabelsLike,
    *,
    channel_axis: int | None = None,
    progress: ProgressCallback | None = None,
    **options: object,
) -> np.ndarray:
    """Fill a hole with patches copied from its surroundings.

    Parameters
    ----------
    image : (..., M, N[, C]) array_like or ImageFile
        An image of any real dtype, or a stack, which is filled slice by slice.
    hole : (..., M, N) array_like
        Nonzero at the pixels to fill. An (M, N) hole applies to every slice of a stack.
    channel_axis : int, optional
        The channel axis of `image`.
    progress : callable, optional
        Called with the completed fraction. An exception raised by it cancels the job.
    **options
        The fields of `InpaintOptions`.

    Returns
    -------
    inpainted : ndarray
        A copy of `image` in which each hole pixel is a copy of a finite pixel outside the hole,
        from the same slice. The original values in the hole have no effect. For an `ImageFile`,
        the axis order is that of ``image.data``.

    Raises
    ------
    InvalidInputError
        If the shapes differ, or the hole covers every finite pixel of a slice.

    Examples
    --------
    >>> stripes = np.tile([0, 0, 9, 9], (40, 10))
    >>> hole = np.pad(np.ones((8, 8), bool), 16)
    >>> np.array_equal(inpaint(stripes * ~hole, hole), stripes)
    True
    """
    progress = progress or ignore_progress
    if isinstance(image, ImageFile):
        return _inpaint_file(image, hole, channel_axis, progress, options)
    return _inpaint_array(image, hole, channel_axis, progress, InpaintOptions.parse(options))


def _inpaint_file(
    image: ImageFile,
    hole: LabelsLike,
    channel_axis: int | None,
    progress: ProgressCallback,
    options: Mapping[str, object],
) -> np.ndarray:
    """Inpaint every channel and sample of a file, and restore the file's axis order."""
    source = resolve_image(image, channel_axis=channel_axis)
    axes = image.label_axes + "".join(axis for axis in "CS" if axis in image.axes)
    data = np.asarray(image.data).transpose([image.axes.index(axis) for axis in axes])
    if options.get("rgb") is None:
        options = {**options, "rgb": source.rgb and image.palette is None}
    inpainted = _inpaint_array(
        data.reshape(*image.label_shape, -1),
        source.resolve_labels(hole, "hole"),
        -1,
        progress,
        InpaintOptions.parse(options),
    )
    return inpainted.reshape(data.shape).transpose([axes.index(axis) for axis in image.axes])


def _inpaint_array(
    image: ArrayLike,
    hole: LabelsLike,
    channel_axis: int | None,
    progress: ProgressCallback,
    options: InpaintOptions,
) -> np.ndarray:
    data = resolve_image(image).data
    require_memory(prod(data.shape), data.dtype.itemsize + _MASK_BYTES_PER_PIXEL)
    inpainted = np.array(data)
    stack = _move_channels_last(inpainted, channel_axis)
    holes = _validate_hole(get_label_array(hole, "hole"), stack.shape[:-1], channel_axis)
    first_index = (0,) * (stack.ndim - 3)
    rgb = NormalizedImage(
        stack[first_index], channel_axis=-1, mask=~holes[first_index], rgb=options.rgb
    ).rgb
    hole_size = int(np.count_nonzero(holes))
    slice_fraction = min(prod(holes.shape[-2:]) / max(hole_size, 1), 1)
    _require_working_memory(hole_size, _COORDINATE_BYTES * (1 + _SPLIT_COPY_COUNT * slice_fraction))
    tasks = list(_iter_tasks(stack, holes, rgb, options))
    max_task_size = max((task.is_known.size for task in tasks), default=0)
    _require_working_memory(
        max_task_size * min(get_thread_count(), len(tasks)),
        _TASK_BYTES_PER_PIXEL + _TASK_BYTES_PER_CHANNEL * stack.shape[-1],
    )
    _run_tasks(tasks, rgb, options, progress)
    progress(1.0)
    return inpainted


def _require_working_memory(pixel_count: int, bytes_per_pixel: float) -> None:
    """Call `require_memory`, unless its system query would take longer than the work."""
    if pixel_count * bytes_per_pixel > _NEGLIGIBLE_BYTES:
        require_memory(pixel_count, bytes_per_pixel)


def _move_channels_last(image: np.ndarray, channel_axis: int | None) -> np.ndarray:
    """Return a (..., M, N, C) view of `image`."""
    if channel_axis is None:
        stack = image[..., None]
    elif -image.ndim <= channel_axis < image.ndim:
        stack = np.moveaxis(image, channel_axis, -1)
    else:
        raise InvalidInputError(
            f"channel_axis={channel_axis} is not an axis of an image of shape {image.shape}."
        )
    if stack.ndim < 3 or stack.size == 0:
        raise InvalidInputError(f"image has shape {image.shape}: expected rows and columns.")
    return stack


def _validate_hole(hole: ArrayLike, shape: tuple[int, ...], channel_axis: int | None) -> np.ndarray:
    """Validate `hole` against the image's spatial `shape`, and return a mask of that shape."""
    hole = np.asarray(hole)
    if hole.dtype.kind not in "biuf" or (hole.dtype.kind == "f" and np.isnan(hole).any()):
        raise InvalidInputError(
            "hole contains NaN or non-numeric values: expected 0 to keep a pixel and any other "
            "number to fill it."
        )
    if hole.ndim < 2 or hole.shape != shape[-hole.ndim :]:
        if channel_axis is None and hole.shape == shape[:-1]:
            remedy = "If the image's last axis is its channels, set channel_axis=-1."
        else:
            remedy = "Pass a hole with the shape of the image or of one slice."
        raise InvalidInputError(
            f"hole has shape {hole.shape}, but image has shape {shape}. {remedy}"
        )
    return np.broadcast_to(hole != 0, shape)


def _iter_tasks(
    stack: np.ndarray, holes: np.ndarray, rgb: bool, options: InpaintOptions
) -> Iterator[_InpaintTask]:
    """Yield one task for each part of the hole in each slice of a (..., M, N, C) stack."""
    margin = options.search_radius + 2 * options.patch_radius
    for slice_index in np.ndindex(stack.shape[:-3]):
        hole = holes[slice_index]
        hole_indices = np.flatnonzero(hole)
        if not hole_indices.size:
            continue
        pixels = stack[slice_index]
        is_known = ~hole
        if pixels.dtype.kind == "f":
            is_known &= np.isfinite(_drop_alpha(pixels, rgb)).all(axis=-1)
        if not is_known.any():
            location = "the image"
            if prod(stack.shape[:-3]) > 1:
                location = f"slice {', '.join(map(str, slice_index))}"
            raise InvalidInputError(
                f"hole covers every finite pixel of {location}, so there is no pixel to copy. "
                "Set hole to 0 at the pixels to keep."
            )
        for coordinates in _split_hole(np.array(np.divmod(hole_indices, hole.shape[1]))):
            crop = _find_search_crop(coordinates, is_known, margin)
            origin = [[axis_slice.start] for axis_slice in crop]
            yield _InpaintTask(coordinates - origin, pixels[crop], is_known[crop])


def _run_tasks(
    tasks: list[_InpaintTask], rgb: bool, options: InpaintOptions, progress: ProgressCallback
) -> None:
    """Fill the tasks' pixels in parallel. `progress` is called only on the calling thread."""
    hole_size = sum(task.hole_coordinates.size for task in tasks)
    completed_by_thread: dict[int, float] = {}
    calling_thread = get_ident()

    def run_task(task: _InpaintTask) -> None:
        thread = get_ident()
        initial_fraction = completed_by_thread.get(thread, 0.0)

        def report_progress(fraction: float) -> None:
            task_fraction = fraction * task.hole_coordinates.size / hole_size
            completed_by_thread[thread] = initial_fraction + task_fraction
            if thread == calling_thread:
                progress(min(sum(completed_by_thread.copy().values()), 1.0))

        is_known = np.ascontiguousarray(task.is_known)
        values = compute_guide_channels(_drop_alpha(task.pixels, rgb), is_known, rgb)
        sources = find_source_pixels(
            values, is_known, task.hole_coordinates, options, report_progress
        )
        task.pixels[task.hole_coordinates[0], task.hole_coordinates[1]] = task.pixels[sources]

    parallel_map(run_task, tasks)


def _split_hole(coordinates: np.ndarray) -> Iterator[np.ndarray]:
    """Split (2, S) hole coordinates at thin sections.

    The run time then depends on the area of the hole, not on the area of its bounding box.
    """
    starts = coordinates.min(axis=1).tolist()
    lengths = (coordinates.max(axis=1) - starts).tolist()
    for axis in sorted((0, 1), key=lengths.__getitem__, reverse=True):
        longitudinal = coordinates[axis]
        transverse = coordinates[1 - axis]
        start = starts[axis]
        length = lengths[axis]
        if length <= _MAX_PART_LENGTH:
            continue
        candidates = np.arange(length // 4, 3 * length // 4)
        thicknesses = np.bincount(longitudinal - start)[candidates]
        split_position = start + candidates[thicknesses.argmin()]
        section = transverse[longitudinal == split_position]  # in ascending order
        spans = section[_MAX_SPLIT_THICKNESS:] - section[:-_MAX_SPLIT_THICKNESS]
        if not (spans == _MAX_SPLIT_THICKNESS).any():
            yield from _split_hole(coordinates[:, longitudinal <= split_position])
            yield from _split_hole(coordinates[:, longitudinal > split_position])
            return
    yield coordinates


def _find_search_crop(
    coordinates: np.ndarray, is_known: np.ndarray, margin: int
) -> tuple[slice, ...]:
    """Return a crop around (2, S) `coordinates`, doubling `margin` until it has a known pixel."""
    bounds = list(
        zip(coordinates.min(axis=1).tolist(), coordinates.max(axis=1).tolist(), strict=True)
    )
    while True:
        crop = tuple(slice(max(first - margin, 0), last + margin + 1) for first, last in bounds)
        if is_known[crop].any():
            return crop
        margin *= 2


def _drop_alpha(pixels: np.ndarray, rgb: bool) -> np.ndarray:
    return pixels[..., :3] if rgb else pixels
