"""Connects the arrays and the arguments of a `Session` to the segmentation in windows."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from napari_graphseg.core.axes import get_nonsingleton_axes
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import ChunkedArray, DuckArray, crop_array
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.windowed.appearance import WindowAppearance
from napari_graphseg.windowed.grid import WindowGrid
from napari_graphseg.windowed.results import WindowedLabels
from napari_graphseg.windowed.segmenter import WindowedSegmenter
from napari_graphseg.windowed.window import ImageWindow, WindowSession


class WindowedJob:
    """Segments `pixels` in windows. `image` supplies only the geometry.

    `create_session` takes the pixels of a window and the keywords `spacing` and `mask`.
    """

    def __init__(
        self,
        image: NormalizedImage,
        pixels: ChunkedArray,
        channel_axis: int | None,
        mask: Any,
        create_session: Callable[..., WindowSession],
    ) -> None:
        self._image = image
        self._pixels = pixels
        self._channel_axis = channel_axis
        self._mask = None if mask is None else image.validate_array(mask, "mask")
        self._create_session = create_session
        spacing = np.ones(len(image.input_shape))
        axes = get_nonsingleton_axes(image.input_shape)
        spacing[axes] = image.spacing[-len(axes) :]
        self._spacing = tuple(spacing.tolist())
        grid = WindowGrid(image.input_shape, self._spacing)
        self._segmenter = WindowedSegmenter(grid, self._read_window)

    def segment(
        self, seeds: object, background: int | None, progress: ProgressCallback
    ) -> WindowedLabels | None:
        """See `WindowedSegmenter.segment`."""
        seed_array = self._image.validate_array(seeds, "seeds")
        return self._segmenter.segment(seed_array, background, progress)

    def create_result(
        self, labels: WindowedLabels, is_lazy: bool, store: str | os.PathLike[str] | None
    ) -> Result:
        """Return NumPy arrays or, if `is_lazy`, Dask arrays that any `store` also gets."""
        convert = partial(self._convert_array, is_lazy)
        label_array = labels.create_labels(labels.background)
        if is_lazy and store is not None:
            from napari_graphseg.blockwise.result_store import ResultStore  # defers importing Zarr

            ResultStore(store).publish_sparse(label_array, labels.create_confidence(), self._mask)
        return labels.create_result(
            convert(label_array), lambda: convert(labels.create_confidence())
        )

    def _convert_array(self, is_lazy: bool, sparse: SparseArray) -> DuckArray:
        array = sparse.to_dask() if is_lazy else np.asarray(sparse)
        if self._mask is None or not sparse.fill_value:
            return array
        mask = crop_array(self._mask, BoundingBox.from_shape(sparse.shape), lazy=is_lazy)
        return np.where(mask, array, sparse.dtype.type(0))

    def _read_window(self, box: BoundingBox) -> ImageWindow:
        key = list(box.slices)
        if self._channel_axis is not None:
            key.insert(self._channel_axis % self._pixels.ndim, slice(None))
        pixels = np.asarray(self._pixels[tuple(key)])
        mask = None if self._mask is None else np.asarray(self._mask[box.slices]) != 0
        rgb = self._image.declared_rgb
        image = NormalizedImage(pixels, self._spacing, self._channel_axis, rgb=rgb)
        session = self._create_session(pixels, spacing=self._spacing, mask=mask)
        return ImageWindow(box, WindowAppearance(image, self._spacing), mask, session)
