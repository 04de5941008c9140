"""Seeded segmentation of one image, with a cache of the work that does not depend on the seeds."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.core.memory import (
    MAX_IN_MEMORY_PIXELS,
    get_memory_budget,
    limit_blockwise_budget,
)
from napari_graphseg.core.parallel import parallel_take
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.core.result import KnownObjects, Result
from napari_graphseg.core.spacing import Spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.inputs import ImageLike, LabelsLike, resolve_frame
from napari_graphseg.methods import Segmenter, get_method
from napari_graphseg.windowed.selection import uses_windows

if TYPE_CHECKING:
    from napari_graphseg.blockwise.job import BlockwiseJob
    from napari_graphseg.windowed.job import WindowedJob
    from napari_graphseg.windowed.results import WindowedLabels


class Session:
    """Segment one image repeatedly as the seeds change.

    The parameters are those of `segment`, except `seeds` and `progress`. The image is read at the
    first call of `prepare` or `Session.segment`. If its pixels change later, create a new session.
    A session may be shared between threads; their calls run one at a time.

    Attributes
    ----------
    method : Method
        The selected entry of `napari_graphseg.methods.METHODS`.
    options : Options
        The validated options, including the defaults.
    blockwise : bool
        Whether the job exceeds its memory budget, and so returns Dask arrays.

    Examples
    --------
    >>> session = Session(np.array([[0, 0, 9, 9, 4, 4]]), "random-walker")
    >>> session.segment(np.array([[1, 0, 0, 2, 0, 3]])).labels.tolist()
    [[1, 1, 2, 2, 3, 3]]
    """

    def __init__(
        self,
        image: ImageLike,
        method: str | None = None,
        *,
        spacing: Spacing | None = None,
        channel_axis: int | None = None,
        mask: LabelsLike | None = None,
        memory: float | str | None = None,
        store: str | os.PathLike[str] | None = None,
        unpainted_background: bool = False,
        **options: Any,
    ) -> None:
        self.method = get_method(method)
        source = resolve_frame(image, spacing, channel_axis)
        mask_array = source.resolve_labels(mask, "mask")
        option_values = source.resolve_options(options, self.method.options)
        self.options = self.method.options.parse(option_values)
        self._unpainted_background = unpainted_background
        self._variant = self.method.select_variant(self.options)
        self._source = source
        self._segmenter: Segmenter | None = None
        self._mask = mask_array
        self._store = store
        self._lock = Lock()

        # The mask is read only once the whole image is known to be solved in memory.
        self._create_image = partial(
            NormalizedImage, source.data, source.spacing, source.channel_axis, rgb=self.options.rgb
        )
        self._geometry = self._create_image()
        pixel_count = self._geometry.size
        method_bytes = self._variant.estimate_bytes_per_pixel(self._geometry)
        self._required_bytes = pixel_count * (method_bytes + self.options.extra_bytes_per_pixel)
        self._budget = get_memory_budget(self._required_bytes, memory)
        self._has_explicit_budget = memory is not None
        self.blockwise = self._required_bytes > self._budget or pixel_count > MAX_IN_MEMORY_PIXELS
        self._windowed_job: WindowedJob | None = None
        if uses_windows(self.method, option_values, pixel_count):
            from napari_graphseg.windowed import job  # defers the import of the method

            create_session = partial(
                Session, method=method, channel_axis=source.channel_axis, memory=memory
            )
            self._windowed_job = job.WindowedJob(
                self._geometry,
                source.data,
                source.channel_axis,
                mask_array,
                partial(create_session, **option_values),
            )
        else:  # invalid arguments are reported here, and not by the first call
            _ = self._blockwise_job if self.blockwise else self._image

    def prepare(self) -> None:
        """Do the work that does not depend on the seeds now, unless the job is in parts."""
        if not self.blockwise and self._windowed_job is None:
            self._get_segmenter()

    def segment(
        self,
        seeds: LabelsLike,
        *,
        unpainted_background: bool | None = None,
        known: KnownObjects | None = None,
        progress: ProgressCallback | None = None,
    ) -> Result:
        """Label the image from `seeds`.

        Parameters
        ----------
        seeds : array_like
            As in `segment`.
        unpainted_background : bool, optional
            As in `segment`. By default, the session's.
        known : KnownObjects, optional
            With ``instances=True``, committed objects and earlier ids.
        progress : callable, optional
            Called with the completed fraction. Raising from it cancels this call, and the session
            remains usable.

        Returns
        -------
        Result
        """
        progress = progress or ignore_progress
        if unpainted_background is None:
            unpainted_background = self._unpainted_background
        if unpainted_background and self.options.min_label_count > 1:
            raise InvalidInputError(
                f"unpainted_background=True is not supported by {self.method.name} with these "
                "options. Paint the background, or use the method adaptive without a prior.",
                parameter="unpainted_background",
            )
        seed_array = self._source.resolve_labels(seeds, "seeds")
        if self._windowed_job is not None:
            background = 0 if unpainted_background else None
            if labels := self.segment_windows(seed_array, background, progress):
                return self._windowed_job.create_result(labels, self.blockwise, self._store)
        if self.blockwise:
            known = known or KnownObjects()
            with self._lock:
                return self._blockwise_job.segment(
                    seed_array, unpainted_background, known, progress
                )
        return self._segment_in_memory(seed_array, unpainted_background, known, progress)

    def segment_windows(
        self, seeds: object, background: int | None, progress: ProgressCallback
    ) -> "WindowedLabels | None":
        """Return the objects that `segment` finds in windows, or None if it solves the whole image.

        `background` is the background's label id, 0 if it is unpainted, or None to infer it.
        """
        if self._windowed_job is None:
            return None
        with self._lock:
            labels = self._windowed_job.segment(seeds, background, progress)
        progress(0.0 if labels is None else 1.0)
        return labels

    @cached_property
    def _image(self) -> NormalizedImage:
        return self._geometry if self._mask is None else self._create_image(mask=self._mask)

    @cached_property
    def _blockwise_job(self) -> "BlockwiseJob":
        limit = limit_blockwise_budget(self._budget)
        from napari_graphseg.blockwise import job  # defers the import of Dask and Zarr

        return job.BlockwiseJob(
            job.JobInputs(self._geometry, self._source.data, self._source.channel_axis, self._mask),
            self._variant,
            self.options,
            job.MemoryBudget(limit, self._required_bytes, self._has_explicit_budget),
            self._store,
        )

    def _get_segmenter(self) -> Segmenter:
        with self._lock:
            if self._segmenter is None:
                self._segmenter = self._variant.prepare(self._image, self.options)
            return self._segmenter

    def _segment_in_memory(
        self,
        seed_array: ArrayLike,
        unpainted_background: bool,
        known: KnownObjects | None,
        progress: ProgressCallback,
    ) -> Result:
        get_prior_ids = partial(self.options.get_prior_ids, self._image.input_shape)
        node_seeds = NodeSeeds.from_array(
            seed_array, self._image, get_prior_ids, self.options.min_label_count
        )
        if unpainted_background:
            node_seeds = replace(node_seeds, has_unpainted_background=True)
        progress(0.0)
        segmenter = self._get_segmenter()
        with self._lock:
            result = segmenter(replace(node_seeds, known=known), progress)
        progress(1.0)
        if result.objects is not None:  # its labels are object ids, and not those of the seeds
            return result
        return _finalize_result(result, node_seeds, self._image)


def _finalize_result(result: Result, seeds: NodeSeeds, image: NormalizedImage) -> Result:
    """Convert a segmenter's result to the user's label ids and shape.

    Seeds keep their labels with confidence 1, and pixels that no seed can reach are 0.
    """
    is_unreachable = seeds.find_unreachable_pixels(image)

    def apply_constraints(values: np.ndarray, seed_values: ArrayLike) -> np.ndarray:
        values = values.reshape(-1)
        values[seeds.indices] = seed_values
        if is_unreachable is not None:
            values[is_unreachable] = 0
        return values.reshape(image.input_shape)

    def compute_confidence() -> np.ndarray:
        return apply_constraints(np.clip(result.confidence, 0, 1, dtype=np.float32), 1)

    def reshape_map(compute_map: Callable[[], np.ndarray]) -> np.ndarray:
        return compute_map().reshape(image.input_shape)

    labels = parallel_take(seeds.ids, result.labels.reshape(-1))
    return replace(
        result,
        labels=apply_constraints(labels, seeds.ids[seeds.labels]),
        find_confidence=compute_confidence,
        maps={name: partial(reshape_map, compute_map) for name, compute_map in result.maps.items()},
    )


def segment(
    image: ImageLike,
    seeds: LabelsLike,
    method: str | None = None,
    *,
    spacing: Spacing | None = None,
    channel_axis: int | None = None,
    mask: LabelsLike | None = None,
    memory: float | str | None = None,
    store: str | os.PathLike[str] | None = None,
    unpainted_background: bool = False,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Result:
    """Label every pixel of an image from a few labeled seed pixels.

    Above 2²⁴ pixels, the default method reads and solves only windows around the painted objects.

    Parameters
    ----------
    image : ([P,] M, N[, C]) array_like or ImageFile
        A 2D image or a 3D stack of any real dtype, in NumPy, Dask or Zarr. It is never modified.
        The result of `read_image` supplies its own `spacing`, `channel_axis` and `rgb`.
    seeds : ([P,] M, N) array_like
        0 is unlabeled; positive integers are label ids. With one label, that is the object, and
        the other pixels get 0; only the method ``"adaptive"`` accepts this.
        It may also be a chunked array, `SparseSeeds`, or the result of `read_seeds`.
    method : str, optional
        A name in `napari_graphseg.methods.METHODS`.
    spacing : sequence of float or mapping, optional
        The size of a pixel along each spatial axis, in any one unit, or `ImageFile.spacing`.
    channel_axis : int, optional
        The axis of `image` that holds its channels, if it has one.
    mask : ([P,] M, N) array_like, optional
        True where to segment. Other pixels, and components without a seed, are labeled 0.
    memory : int or str, optional
        The memory budget, in bytes or as a size such as "2GB". The default is 70% of the available
        memory. A larger job is processed block by block, and its labels are a Dask array.
    store : path, optional
        The directory for a blockwise job's checkpoints and result. An interrupted job resumes from
        it. The default is a temporary directory that exists as long as the labels do.
    unpainted_background : bool
        Whether every label is an object, so that the pixels outside the objects get 0. By default,
        two or more labels share all the pixels.
    progress : callable, optional
        Called with the completed fraction. Raising from it cancels the job.
    **options
        The options of `method`. With ``instances=True``, every object that looks like a painted
        example gets its own id, and `Result.objects` describes them.

    Returns
    -------
    Result
        Its `labels` have the shape, dtype and label ids of `seeds`.

    Raises
    ------
    InvalidInputError
        If an argument is invalid. This is a `ValueError`.
    TooLargeError
        If the job exceeds `memory` and cannot be processed in blocks.

    Examples
    --------
    >>> image = np.array([[0, 0, 0, 9, 9]])
    >>> segment(image, np.array([[5, 0, 0, 0, 7]]), "random-walker").labels.tolist()
    [[5, 5, 5, 7, 7]]
    """
    options.update(spacing=spacing, channel_axis=channel_axis, mask=mask)
    session = Session(image, method, memory=memory, store=store, **options)
    return session.segment(seeds, unpainted_background=unpainted_background, progress=progress)


def warm_up(method: str | None = None) -> None:
    """Load a method's libraries and network, and compile its kernels, before its first job."""
    image = np.random.default_rng(0).random((96, 96), dtype=np.float32)
    seeds = np.zeros(image.shape, np.uint8)
    seeds[8:12, 8:40] = 1
    seeds[80:84, 8:40] = 2
    segment(image, seeds, method)
