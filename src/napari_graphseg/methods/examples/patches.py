"""Small 2D crops of an image around its strokes, from which the network's features are sampled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.methods.examples.strokes import (
    Stroke,
    group_indices,
    sample_indices,
    select_painted_plane,
)
from napari_graphseg.network.channels import INPUT_CHANNEL_COUNT
from napari_graphseg.network.classes import sample_class_features
from napari_graphseg.network.prototypes import FeatureSamples
from napari_graphseg.network.runtime import Standardization
from napari_graphseg.network.sources import ArraySource, ImageSource, PlaneSource
from napari_graphseg.network.tiling import TiledEncoder
from napari_graphseg.network.windows import Window

UNLABELED_ID = 0
"""The `label_id` of a patch that stands for the image as a whole."""
# In cells.
_CORE_SIDE = 160
_MARGIN = 48
_OVERVIEW_SIDE = 160
_OVERVIEW_POSITIONS = np.array([[5, 3, 3], [3, 3, 7], [7, 7, 3], [4, 7, 7]]) / 10  # in the shape
_MAX_PATCH_COUNT = 24  # for one label of one image
# Every patch gives as many samples, so that a short correction weighs as much as a long stroke.
_SAMPLE_COUNT = 128
_UNIT_STANDARDIZATION = Standardization((0.0,) * INPUT_CHANNEL_COUNT, 1.0)
_IDENTITY_PROJECTION = np.eye(INPUT_CHANNEL_COUNT, dtype=np.float32)
_SCALE_DECIMALS = 4


@dataclass(frozen=True, eq=False)
class ExamplePatch:
    """A crop that shows a stroke of `label_id`.

    Attributes
    ----------
    values : (3, M, N) ndarray of float16
        The projected channels, minus the mean of the whole image, divided by its scale.
    mask : (M, N) ndarray of bool
        True under the stroke.
    cell_size : float
        The size of an element of `values`.
    """

    label_id: int
    values: np.ndarray
    mask: np.ndarray
    cell_size: float
    _samples_by_scale: dict[float, FeatureSamples] = field(default_factory=dict, repr=False)

    def sample_features(self, cell_size: float) -> FeatureSamples:
        """Sample the features under the stroke, as the network sees them at `cell_size`."""
        scale = round(cell_size / self.cell_size, _SCALE_DECIMALS)
        if scale not in self._samples_by_scale:
            source = ArraySource(self.values.astype(np.float32), (1.0, 1.0), _IDENTITY_PROJECTION)
            encoder = TiledEncoder(source, _UNIT_STANDARDIZATION, scale)
            (samples,) = sample_class_features(encoder, [np.argwhere(self.mask)])
            rows = sample_indices(len(samples), _SAMPLE_COUNT)
            self._samples_by_scale[scale] = FeatureSamples(
                samples.linear[rows], samples.kernel[rows], samples.context[rows]
            )
        return self._samples_by_scale[scale]


class PatchExtractor:
    """Crops patches from one image, and reuses those whose strokes have not changed."""

    def __init__(self, source: ImageSource, standardization: Standardization) -> None:
        self._source = source
        self._standardization = standardization
        self._cache: dict[tuple[object, ...], ExamplePatch] = {}
        self._used: dict[tuple[object, ...], ExamplePatch] = {}

    def extract_stroke_patches(
        self, strokes: Sequence[Stroke], cell_size: float
    ) -> list[ExamplePatch]:
        """Crop a patch for each label in each square of a grid that its strokes touch.

        A short background stroke has patches of its own, so that it can be dropped as an example.
        """
        parts: dict[int, dict[tuple[ImageSource, int, int], list[np.ndarray]]]
        parts = defaultdict(lambda: defaultdict(list))
        for number, stroke in enumerate(strokes, 1):
            plane, points = select_painted_plane(self._source, stroke.points)
            is_short = (np.ptp(points, axis=0) * plane.spacing).max() < _MARGIN * cell_size
            group = number if is_short and stroke.label_id == BACKGROUND_ID else 0
            squares = (points * plane.spacing // (_CORE_SIDE * cell_size)).astype(int)
            keys = squares @ (int(plane.shape[1] * plane.spacing[1] / cell_size) + 1, 1)
            for members in group_indices(keys):
                parts[stroke.label_id][plane, int(keys[members[0]]), group].append(points[members])
        patches = []
        for label_id, points_by_square in parts.items():
            items = list(points_by_square.items())
            for index in sample_indices(len(items), min(len(items), _MAX_PATCH_COUNT)):
                (plane, *_), point_arrays = items[index]
                points = np.concatenate(point_arrays)
                box = BoundingBox.from_points(points, _MARGIN * cell_size / np.array(plane.spacing))
                patches.append(self._crop_patch(label_id, plane, box, points, cell_size))
        return patches

    def extract_overview_patches(self, cell_size: float) -> list[ExamplePatch]:
        """Crop a few unlabeled patches at fixed positions."""
        boxes = list_overview_boxes(self._source, _OVERVIEW_SIDE * cell_size)
        return [self._crop_patch(UNLABELED_ID, *entry, None, cell_size) for entry in boxes]

    def evict_unused(self) -> None:
        """Drop the cached patches that were not requested since the previous call."""
        self._cache = self._used
        self._used = {}

    def _crop_patch(
        self,
        label_id: int,
        plane: ImageSource,
        box: BoundingBox,
        points: np.ndarray | None,
        cell_size: float,
    ) -> ExamplePatch:
        key = label_id, plane, box, None if points is None else points.tobytes(), cell_size
        if key not in self._cache:
            box &= BoundingBox.from_shape(plane.shape)
            window = Window.from_box(box, plane.spacing, cell_size)
            mean = np.reshape(self._standardization.mean, (-1, 1, 1))
            values = (plane.read_window(window) - mean) / self._standardization.scale
            mask = (
                np.ones(window.shape, bool) if points is None else window.rasterize_points(points)
            )
            self._cache[key] = ExamplePatch(label_id, values.astype(np.float16), mask, cell_size)
        self._used[key] = self._cache[key]
        return self._cache[key]


def list_overview_boxes(source: ImageSource, side: float) -> list[tuple[ImageSource, BoundingBox]]:
    """List a few squares of length `side` that are spread over `source`, with their planes."""
    boxes = []
    for depth, *position in _OVERVIEW_POSITIONS:
        plane = source
        if len(source.shape) == 3:
            axis = int(np.argmax(source.spacing))
            plane = PlaneSource(source, axis, int(depth * source.shape[axis]))
        lengths = np.minimum(np.ceil(side / np.array(plane.spacing)), plane.shape).astype(int)
        corner = np.multiply(position, plane.shape).astype(int) - lengths // 2
        corner = corner.clip(0, plane.shape - lengths)
        boxes.append((plane, BoundingBox.from_corner(corner.tolist(), lengths.tolist())))
    return list(dict.fromkeys(boxes))
