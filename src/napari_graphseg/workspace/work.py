"""The inputs that determine a segmentation. The viewer and the command line both build them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import and_
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import (
    MAX_DENSE_PIXELS,
    ChunkedArray,
    DuckArray,
    compute_checksum,
    compute_fingerprint,
    crop_array,
)
from napari_graphseg.core.sparse_labels import SparseLabels, get_label_ids
from napari_graphseg.methods import DEFAULT_METHOD, get_method
from napari_graphseg.methods.base import MethodCapabilities
from napari_graphseg.windowed.selection import MAX_WHOLE_IMAGE_PIXELS
from napari_graphseg.workspace.label_names import LabelNames
from napari_graphseg.workspace.lineage import Lineage
from napari_graphseg.workspace.roi import Roi, get_roi_bounds, rasterize_roi
from napari_graphseg.workspace.seed_merging import merge_seeds
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.task import (
    CLASSES_OPTION,
    INSTANCES_OPTION,
    OBJECT_FILTER_OPTIONS,
    Task,
)

if TYPE_CHECKING:
    from napari_graphseg.models import Model

DEFAULT_BACKGROUND_ID = 1
ERASED = 2**32 - 1
"""In `Work.corrections`, the value of a pixel that was erased from the preview."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Work:
    """An image, its annotations and the settings. All arrays are on the label grid of `source`.

    It is solved one *box* at a time: a frame, or a slice of a frame, cropped to `region`.

    Attributes
    ----------
    source : Source
    seeds : array_like or SparseLabels
        The user's strokes.
    propagated_seeds : array_like, optional
        Seeds that were propagated from other frames. Strokes override them.
    corrections : array_like, optional
        Manual edits of the preview. Nonzero values replace the solver's labels. An erased pixel
        has the value `ERASED`.
    committed : array_like, optional
        Finished objects, which are excluded from every solve.
    mask : array_like or SparseLabels, optional
        Nonzero at the pixels to segment.
    region : tuple of RoiPolygon
        The region of interest. By default, the whole image.
    method : str
    options : mapping
        The method's options that are not arrays.
    arrays : mapping
        The method's array options. Their trailing axes beyond those of the label grid are passed
        to the method as leading axes.
    slice_axis : int, optional
        The axis along which each slice is solved independently.
    background : int
        The label that is not an object.
    allows_unpainted_background : bool
        Whether a box in which `background` has no seed gives only the painted objects, if the
        method can. Otherwise its labels share all of the box.
    found_objects : array_like, optional
        For `Task.ALL_OBJECTS`, the latest result. An object that is found again retains its id.
    object_classes : mapping of int to int
        The class, as a seed label, of each id in `found_objects` and `committed` that has one.
    model : Model, optional
        Examples from other images. With it every box has labels, and the seeds correct them.
    seed_names, committed_names : mapping
        The names of the labels of `seeds`, which are objects or classes, and of `committed`.
    lineage : Lineage

    Examples
    --------
    >>> seeds = np.zeros((3, 8, 8), np.uint8)
    >>> seeds[2, 0, :2] = 1, 2
    >>> source = Source(arrays=(np.ones((3, 8, 8)),), names=("a",), roles="TSS", spacing=(1, 1, 1))
    >>> Work(source=source, seeds=seeds).list_boxes()
    [BoundingBox(start=(2, 0, 0), stop=(3, 8, 8))]
    """

    source: Source
    seeds: DuckArray
    propagated_seeds: DuckArray = None
    corrections: DuckArray = None
    committed: DuckArray = None
    mask: DuckArray = None
    region: Roi = ()
    method: str = DEFAULT_METHOD
    options: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, DuckArray] = field(default_factory=dict)
    slice_axis: int | None = None
    background: int = DEFAULT_BACKGROUND_ID
    allows_unpainted_background: bool = False
    found_objects: DuckArray = None
    object_classes: Mapping[int, int] = field(default_factory=dict)
    model: "Model | None" = None
    seed_names: LabelNames = field(default_factory=dict)
    committed_names: LabelNames = field(default_factory=dict)
    lineage: Lineage = field(default_factory=Lineage)

    @property
    def task(self) -> Task:
        """The meaning of the seed labels, which follows from `options` and `background`."""
        if self.options.get(INSTANCES_OPTION):
            return Task.ALL_OBJECTS
        if self.options.get(CLASSES_OPTION) or not self.background:
            return Task.CLASSES
        return Task.PAINTED_OBJECTS

    @property
    def capabilities(self) -> MethodCapabilities:
        """What the method can do with these options."""
        return get_method(self.method).get_capabilities({**self.options, **self.arrays})

    @property
    def object_filters(self) -> dict[str, Any]:
        """The size limits and the other options that apply only to `Task.ALL_OBJECTS`."""
        return {name: self.options[name] for name in OBJECT_FILTER_OPTIONS if name in self.options}

    @property
    def preview_background(self) -> int:
        """The id of the background in the solver's labels."""
        return 0 if self.task is Task.ALL_OBJECTS else self.background

    @property
    def stepped_axes(self) -> list[int]:
        """The axes along which each box has length 1: the time axes and `slice_axis`."""
        time_axes = self.source.get_axes(AxisRole.TIME)
        return time_axes if self.slice_axis is None else [*time_axes, self.slice_axis]

    @cached_property
    def prior(self) -> DuckArray:
        """The array option with which the method needs no seeds, or None."""
        for name, array in self.arrays.items():
            if not get_method(self.method).get_capabilities({name: array}).requires_seeds:
                return array
        return None

    @cached_property
    def label_dtype(self) -> np.dtype:
        """A dtype that can represent the ids of the seeds, the corrections and the prior."""
        dtypes = [seeds.dtype for seeds in (self.seeds, self.propagated_seeds) if seeds is not None]
        if self.task is Task.ALL_OBJECTS:
            dtypes.append(np.uint32)
        elif self.model is not None:
            dtypes.append(np.min_scalar_type(max(self.model.label_ids)))
        if self.corrections is not None:
            ids = SparseLabels.from_array(self.corrections).labels
            dtypes.append(np.min_scalar_type(ids[ids != ERASED].max(initial=0)))
        if self.prior is not None:
            has_wide_ids = self.prior.dtype.itemsize > 2 and self.prior.shape == self.source.shape
            dtypes.append(np.uint32 if has_wide_ids else np.uint16)
        return np.result_type(*dtypes)

    @property
    def preview_names(self) -> LabelNames:
        """The names of the solver's labels. Those of instances are unrelated to the seeds' ids."""
        return {} if self.task is Task.ALL_OBJECTS else self.seed_names

    def get_box_at(self, pixel: Sequence[int]) -> BoundingBox:
        """Return the box on the frame and slice of `pixel`, which is empty outside `region`."""
        box = get_roi_bounds(self.region, self.source.shape)
        for axis in self.stepped_axes:
            box &= box.with_axis_range(axis, int(pixel[axis]), int(pixel[axis]) + 1)
        return box

    def find_seeded_boxes(self) -> list[BoundingBox]:
        """Return the boxes that contain a seed or a correction, in C order."""
        bounds = get_roi_bounds(self.region, self.source.shape)
        points = np.concatenate(
            [
                SparseLabels.from_array(labels, bounds).points
                for labels in (self.seeds, self.propagated_seeds, self.corrections)
                if labels is not None
            ]
        )
        box_corners = np.where(self._is_stepped_axis, points, 0)
        box_ids = np.ravel_multi_index(tuple(box_corners.T), self.source.shape)
        _, first_occurrences = np.unique(box_ids, return_index=True)
        return [self.get_box_at(points[index]) for index in first_occurrences]

    def list_boxes(self) -> list[BoundingBox]:
        """Return the boxes that may have labels. Unless only seeds supply labels, that is all."""
        has_examples = self.task is Task.ALL_OBJECTS and self.committed is not None
        if self.prior is None and self.model is None and not has_examples:
            return self.find_seeded_boxes()
        box_shape = np.where(self._is_stepped_axis, 1, self.source.shape).tolist()
        return list(get_roi_bounds(self.region, self.source.shape).iter_tiles(box_shape))

    def create_request(self, box: BoundingBox) -> "SegmentationRequest":
        """Return a request with a snapshot of the seeds and the corrections in `box`."""
        seeds = SparseLabels.from_array(self.seeds, box)
        if self.propagated_seeds is not None:
            propagated = SparseLabels.from_array(self.propagated_seeds, box)
            seeds = merge_seeds(propagated, seeds, self.background, self.source)
        seeds = self._select_active_seeds(seeds, box)
        session_key = self.get_session_key(box)
        return SegmentationRequest(self, box, seeds, session_key, self._read_corrections(box))

    def get_settings_key(self) -> Hashable:
        """Return a value that changes with the image and with every setting."""
        return (
            self.source.compute_fingerprint(),
            self.region,
            self.slice_axis,
            self.background,
            self.allows_unpainted_background,
            self.method,
            id(self.model),
            tuple(sorted(self.options.items())),
        )

    def get_session_key(self, box: BoundingBox) -> Hashable:
        """Return a value that changes with every solver input for `box`, except the seeds."""
        masks = tuple(_compute_mask_fingerprint(mask, box) for mask in (self.mask, self.committed))
        arrays = tuple(
            (name, compute_fingerprint(array, box)) for name, array in self.arrays.items()
        )
        return self.get_settings_key(), box, masks, arrays

    def compute_solver_mask(self, box: BoundingBox) -> DuckArray:
        """Return a mask, on the spatial axes, of the pixels of `box` to label, or None for all."""
        masks = []
        if isinstance(self.mask, SparseLabels):
            dense_mask = self.mask.to_dense(box)
            masks.append(crop_array(dense_mask, BoundingBox.from_shape(box.shape)) != 0)
        elif self.mask is not None:
            masks.append(crop_array(self.mask, box) != 0)
        # For all objects, the committed ones are examples, which the method itself excludes.
        if self.committed is not None and self.task is not Task.ALL_OBJECTS:
            masks.append(crop_array(self.committed, box) == 0)
        roi_mask = rasterize_roi(self.region, box)
        if roi_mask is not None:
            if box.size > MAX_DENSE_PIXELS:
                import dask.array as da

                roi_mask = da.from_array(roi_mask, name=False)
            masks.append(np.broadcast_to(roi_mask, box.shape))
        if not masks:
            return None
        return reduce(and_, masks).reshape(self.source.select_spatial(box.shape))

    def crop_array_options(self, box: BoundingBox) -> dict[str, DuckArray]:
        """Return `box` of each array option, with its trailing axes before the spatial axes."""
        spatial_shape = self.source.select_spatial(box.shape)
        crops = {}
        for name, array in self.arrays.items():
            crop = crop_array(array, box)
            crop = crop.transpose([*range(box.ndim, crop.ndim), *range(box.ndim)])
            crops[name] = crop.reshape(*array.shape[box.ndim :], *spatial_shape)
        return crops

    def _read_corrections(self, box: BoundingBox) -> SparseLabels:
        """Return the corrections in `box`, except those on committed objects."""
        if self.corrections is None:
            return SparseLabels.create_empty(self.source.shape, np.uint16)
        corrections = SparseLabels.from_array(self.corrections, box)
        if self.committed is None:
            return corrections
        return corrections.select(corrections.sample_array(self.committed) == 0)

    def _select_active_seeds(self, seeds: SparseLabels, box: BoundingBox) -> SparseLabels:
        """Return the `seeds` that are inside `mask` and `region`, and on no committed object."""
        is_active = np.ones(len(seeds), bool)
        if isinstance(self.mask, SparseLabels):
            is_active &= self.mask.contains(seeds.indices)
        elif isinstance(self.mask, np.ndarray):
            is_active &= seeds.sample_array(self.mask) != 0
        if self.committed is not None:
            is_active &= seeds.sample_array(self.committed) == 0
        roi_mask = rasterize_roi(self.region, box)
        if roi_mask is not None:
            is_active &= np.broadcast_to(roi_mask, box.shape)[tuple((seeds.points - box.start).T)]
        return seeds.select(is_active)

    @property
    def _is_stepped_axis(self) -> np.ndarray:
        return np.isin(np.arange(len(self.source.shape)), self.stepped_axes)


@dataclass(frozen=True, eq=False)
class SegmentationRequest:
    """One box to segment, with a snapshot of its seeds and corrections.

    Attributes
    ----------
    session_key : hashable
        `Work.get_session_key` at the time of the snapshot. Requests with equal keys can share a
        `Session`.
    """

    work: Work
    box: BoundingBox
    seeds: SparseLabels
    session_key: Hashable
    corrections: SparseLabels

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `box` along the spatial axes, which is the shape of the result."""
        return self.work.source.select_spatial(self.box.shape)

    @property
    def spacing(self) -> tuple[float, ...]:
        """The step along each spatial axis."""
        return self.work.source.select_spatial(self.work.source.spacing)

    @cached_property
    def label_ids(self) -> list[int]:
        """The distinct ids of the seeds, ascending."""
        return list(np.unique(self.seeds.labels).tolist())

    @property
    def is_solvable(self) -> bool:
        """Whether the seeds, a prior or corrections define any labels."""
        return self.needs_solver or len(self.corrections) > 0

    @cached_property
    def committed_ids(self) -> set[int]:
        """The ids of the committed objects in the box."""
        if self.work.committed is None or not self.box.size:
            return set()
        return get_label_ids(self.work.committed, self.box)

    @property
    def needs_solver(self) -> bool:
        """Whether the seeds have enough labels, or a prior, a model or examples may supply them."""
        if self.work.task is Task.ALL_OBJECTS:
            return self._needs_search
        if self.work.model is not None or self.work.prior is not None:
            return self.has_unmasked_pixels
        return len(self.label_ids) > 1 or self.has_unpainted_background

    @cached_property
    def has_unmasked_pixels(self) -> bool:
        """Whether the solver's mask includes a pixel. That is assumed for a large box."""
        if len(self.seeds) or self.box.size > MAX_WHOLE_IMAGE_PIXELS:
            return True
        if not self.box.size:
            return False
        mask = self.work.compute_solver_mask(self.box)
        return mask is None or bool(mask.any())

    @property
    def has_unpainted_background(self) -> bool:
        """Whether only objects are painted, and the method is to find their background."""
        work = self.work
        is_allowed = work.allows_unpainted_background and work.task is Task.PAINTED_OBJECTS
        if not (is_allowed and self.label_ids):
            return False
        is_unpainted = work.background not in self.label_ids
        return is_unpainted and work.capabilities.supports_unpainted_background

    def equals(self, other: "SegmentationRequest | None") -> bool:
        """Return whether `other` has the same inputs, and therefore the same result."""
        if other is None:
            return False
        return self.has_same_solver_inputs(other) and self.corrections.equals(other.corrections)

    def has_same_solver_inputs(self, other: "SegmentationRequest") -> bool:
        """Return whether `other` differs from this request at most in its corrections."""
        return self.session_key == other.session_key and self.seeds.equals(other.seeds)

    def get_seed_points(self) -> np.ndarray:
        """Return the seeded pixels as (N, ndim) indices into an array of `shape`."""
        spatial_axes = self.work.source.get_axes(AxisRole.SPACE)
        return np.asarray(self.seeds.points - self.box.start)[:, spatial_axes]

    def get_dense_seeds(self) -> DuckArray:
        """Return the seeds as an array of `shape`."""
        return self.seeds.to_dense(self.box, self.shape)

    @property
    def _needs_search(self) -> bool:
        """Whether `Task.ALL_OBJECTS` has examples, and a reason to search the box with them."""
        work = self.work
        if set(self.label_ids) - {work.background}:
            return True
        # Committing found objects accepts that result, so only a new stroke starts another search.
        if not self.committed_ids.isdisjoint(work.object_classes):
            return False
        return bool(self.committed_ids) or (work.model is not None and self.has_unmasked_pixels)


def _compute_mask_fingerprint(mask: ChunkedArray | None, box: BoundingBox) -> Hashable:
    if mask is None:
        return None
    if isinstance(mask, SparseLabels):
        return compute_checksum(mask.indices)
    return compute_fingerprint(mask, box, nonzero=True)
