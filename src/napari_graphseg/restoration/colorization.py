"""Stroke-based colorization that preserves lightness (Casaca, Colnago and Nonato, 2015)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.progress import ProgressCallback, ignore_progress, scale_progress
from napari_graphseg.core.spacing import Spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.edge_costs import compute_edge_costs
from napari_graphseg.graph.grid_graph import build_conductance_graph, get_neighbor_offsets
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.inputs import ImageLike, LabelsLike, resolve_frame
from napari_graphseg.restoration.color_regions import ColorRegionSegmenter
from napari_graphseg.restoration.color_space import (
    compute_chroma,
    compute_lightness,
    compute_luminance,
    convert_to_rgb,
)
from napari_graphseg.restoration.options import COLORIZE_METHODS, REGIONS_METHOD, ColorizeOptions
from napari_graphseg.restoration.projection import ControlPoint, LampProjector, ProjectionLayout
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.multigrid import LaplacianSystem

Colors = Mapping[int, Sequence[float]]

_EDGE_BETA = 3.0  # higher values stop the chroma diffusion at fainter edges
_BLEND_RADIUS_FRACTION = 0.1  # the diffusion length at blend=1, relative to the longest axis
_BLOCKS_PER_BLEND_RADIUS = 4  # the diffusion must cover the error of the downsampled regions
_MIN_CONFIDENCE = np.float32(0.01)  # added, so that every pixel has a data term
_SOLVER_TOLERANCE = 5e-3
_BYTES_PER_PIXEL = 220
_UNBLENDED_BYTES_PER_PIXEL = 320  # the regions are then solved at full resolution
_BLEND_PROGRESS_START = 0.7
_MAX_LISTED_LABELS = 5  # in an error message


@dataclass(frozen=True, eq=False)
class ColorizationResult:
    """The result of `Colorizer.colorize`.

    Attributes
    ----------
    rgb : ([P,] M, N, 3) ndarray of float32
        sRGB in [0, 1].
    layout : ProjectionLayout or None
        The 2D projection, if the method is ``projection`` and there are at least two labels.
    """

    rgb: np.ndarray
    layout: ProjectionLayout | None = None


class Colorizer:
    """Colorizes one image repeatedly, caching everything that does not depend on the strokes.

    An instance is not thread-safe.

    Parameters
    ----------
    image, method, spacing, channel_axis, **options
        As for `colorize`.
    """

    def __init__(
        self,
        image: ImageLike,
        method: str = REGIONS_METHOD,
        *,
        spacing: Spacing | None = None,
        channel_axis: int | None = None,
        **options: object,
    ) -> None:
        if method not in COLORIZE_METHODS:
            raise InvalidInputError(
                f"Unknown method {method!r}: expected one of {', '.join(COLORIZE_METHODS)}."
            )
        source = resolve_frame(image, spacing, channel_axis)
        self.method = method
        self.options = ColorizeOptions.parse(source.resolve_options(options))
        self._source = source
        self._image = NormalizedImage(
            source.data, source.spacing, source.channel_axis, rgb=self.options.rgb
        )
        valid_channel_counts = (1,) if self.options.rgb is False else (1, 3, 4)
        if self._image.channel_count not in valid_channel_counts:
            raise InvalidInputError(
                f"image has {self._image.channel_count} channels that are not RGB. "
                "Pass one channel, or an RGB image to recolor."
            )
        bytes_per_pixel = _BYTES_PER_PIXEL if self.options.blend else _UNBLENDED_BYTES_PER_PIXEL
        require_memory(self._image.size, bytes_per_pixel)

    def colorize(
        self,
        seeds: LabelsLike,
        colors: Colors,
        *,
        moved: Mapping[ControlPoint, tuple[float, float]] | None = None,
        progress: ProgressCallback | None = None,
    ) -> ColorizationResult:
        """Colorize the image.

        Parameters
        ----------
        seeds, colors, progress
            As for the function `colorize`.
        moved : mapping, optional
            New 2D positions for entries of ``layout.controls`` of an earlier result.

        Returns
        -------
        result : ColorizationResult
        """
        progress = progress or ignore_progress
        strokes = self._image.validate_shape(self._source.resolve_labels(seeds, "seeds"), "seeds")
        palette = _build_palette(strokes, colors)
        progress(0.0)
        if len(palette) == 1:
            chroma = np.broadcast_to(palette.T, (2, strokes.size))
            layout = None
        else:
            node_seeds = NodeSeeds.from_array(strokes, self._lightness)
            chroma, layout = self._propagate_chroma(node_seeds, palette, moved or {}, progress)
        rgb = convert_to_rgb(self._luminance.ravel(), chroma)
        progress(1.0)
        return ColorizationResult(rgb.reshape(*self._image.input_shape, 3), layout)

    def _propagate_chroma(
        self,
        seeds: NodeSeeds,
        palette: np.ndarray,
        moved: Mapping[ControlPoint, tuple[float, float]],
        progress: ProgressCallback,
    ) -> tuple[np.ndarray, ProjectionLayout | None]:
        """Return the (2, N) chroma of all pixels, and the layout if the method has one."""
        if self.method == REGIONS_METHOD:
            layout = None
            labels, confidence = self._region_segmenter.segment(
                seeds, scale_progress(progress, 0, _BLEND_PROGRESS_START)
            )
            chroma = palette.T.take(labels - 1, axis=1)
        else:
            layout, nearest_chroma, mean_chroma = self._projector.project(seeds, palette, moved)
            sample_chroma = mean_chroma if self.options.blend else nearest_chroma
            chroma = sample_chroma.T.take(self._nearest_sample, axis=1)
            confidence = np.ones(self._image.size, np.float32)
        chroma = chroma.astype(np.float32, copy=False)
        chroma[:, seeds.indices] = palette[seeds.labels - 1].T
        if self.options.blend:
            blend_progress = scale_progress(progress, _BLEND_PROGRESS_START, 1)
            self._diffuse_chroma(chroma, confidence, seeds, blend_progress)
        return chroma, layout

    def _diffuse_chroma(
        self,
        chroma: np.ndarray,
        confidence: np.ndarray,
        seeds: NodeSeeds,
        progress: ProgressCallback,
    ) -> None:
        """Apply edge-aware diffusion to (2, N) `chroma` in place, with the seeds fixed."""
        data_scale = np.float32(max(self._blend_radius, 1e-3) ** -2)
        data_weights = (confidence + _MIN_CONFIDENCE) * data_scale
        system = LaplacianSystem(self._hierarchy, seeds.indices, data_weights)
        for index, channel in enumerate(chroma):
            channel_progress = scale_progress(progress, index / 2, (index + 1) / 2)
            low = channel.min()
            high = channel.max()
            if high > low:
                solution = system.solve(
                    channel, data_weights * channel, _SOLVER_TOLERANCE, channel_progress
                )
                solution.clip(low, high, out=channel)

    @property
    def _blend_radius(self) -> float:
        """The diffusion length in pixels."""
        return _BLEND_RADIUS_FRACTION * self.options.blend * max(self._lightness.shape)

    @cached_property
    def _luminance(self) -> np.ndarray:
        return compute_luminance(self._image.raw[:3], self.options.black, self.options.white)

    @cached_property
    def _lightness(self) -> NormalizedImage:
        return NormalizedImage(compute_lightness(self._luminance), self._image.spacing)

    @cached_property
    def _region_segmenter(self) -> ColorRegionSegmenter:
        return ColorRegionSegmenter(self._lightness, self._blend_radius / _BLOCKS_PER_BLEND_RADIUS)

    @cached_property
    def _projector(self) -> LampProjector:
        return LampProjector(self._lightness)

    @cached_property
    def _nearest_sample(self) -> np.ndarray:
        """For each pixel, the index of the nearest projected pixel."""
        sample_pixels = self._projector.sample_pixels
        sample_indices = np.full(self._lightness.shape, -1)
        sample_indices.flat[sample_pixels] = np.arange(len(sample_pixels))
        nearest = ndi.distance_transform_edt(
            sample_indices < 0, return_distances=False, return_indices=True
        )
        return sample_indices[tuple(nearest)].ravel()

    @cached_property
    def _hierarchy(self) -> MultigridHierarchy:
        image = self._lightness
        offsets = get_neighbor_offsets(image.shape)
        costs = compute_edge_costs(image, offsets, sigma=None)
        return MultigridHierarchy(build_conductance_graph(image, offsets, costs, _EDGE_BETA))


def colorize(
    image: ImageLike,
    seeds: LabelsLike,
    colors: Colors,
    method: str = REGIONS_METHOD,
    *,
    spacing: Spacing | None = None,
    channel_axis: int | None = None,
    progress: ProgressCallback | None = None,
    **options: object,
) -> np.ndarray:
    """Propagate the colors of a few strokes over a grayscale image.

    Parameters
    ----------
    image : ([P,] M, N[, C]) array_like or ImageFile
        A grayscale image or stack of any real dtype. Of an RGB image, only the lightness is used.
    seeds : ([P,] M, N) array_like
        Positive integers are labels; 0 is unpainted.
    colors : mapping of int to (r, g, b)
        The color of each label, in [0, 1]. Its lightness is ignored.
    method : {"laplacian-coordinates", "projection"}
        Color the regions that the strokes segment, or the pixels that resemble the strokes.
    spacing, channel_axis, progress
        As for `segment`.
    **options
        The fields of `ColorizeOptions`.

    Returns
    -------
    rgb : ([P,] M, N, 3) ndarray of float32
        sRGB in [0, 1], with the CIE lightness of `image`.

    Raises
    ------
    InvalidInputError
        If `seeds` is empty, a label has no color, or the shapes differ.

    Examples
    --------
    >>> image = np.tile([0.3] * 8 + [0.7] * 8, (16, 1))
    >>> seeds = np.zeros((16, 16), int)
    >>> seeds[8, [2, 13]] = [1, 2]
    >>> rgb = colorize(image, seeds, {1: (1, 0, 0), 2: (0, 0, 1)})
    >>> rgb[0, [0, 15]].argmax(axis=1).tolist()
    [0, 2]
    """
    colorizer = Colorizer(image, method, spacing=spacing, channel_axis=channel_axis, **options)
    return colorizer.colorize(seeds, colors, progress=progress).rgb


def _build_palette(strokes: np.ndarray, colors: Colors) -> np.ndarray:
    """Validate the colors of the painted labels, and return their (K, 2) chroma by ascending id."""
    if strokes.dtype.kind not in "biuf":
        raise InvalidInputError(
            f"seeds has dtype {strokes.dtype}: expected integers, with 0 for unpainted pixels."
        )
    if not isinstance(colors, Mapping):
        raise InvalidInputError(
            f"colors has type {type(colors).__name__}: expected a mapping from label to color, "
            "such as {1: (1, 0, 0), 2: (0, 0.5, 1)}."
        )
    label_ids = np.unique(strokes[strokes != 0]).tolist()
    if not label_ids:
        raise InvalidInputError("seeds is empty. Paint a stroke on each object to colorize.")
    missing_ids = [f"{label_id:.12g}" for label_id in label_ids if label_id not in colors]
    if len(missing_ids) > _MAX_LISTED_LABELS:
        missing_ids[_MAX_LISTED_LABELS:] = ["…"]
    if missing_ids:
        raise InvalidInputError(
            f"colors has no color for label {', '.join(missing_ids)}. "
            "Assign a color to every painted label, or erase its strokes."
        )
    for label_id in label_ids:
        color = np.asarray(colors[label_id])
        is_triplet = color.shape == (3,) and color.dtype.kind in "iuf"
        if not (is_triplet and ((color >= 0) & (color <= 1)).all()):
            raise InvalidInputError(
                f"The color of label {label_id:.12g} is {colors[label_id]!r}: expected red, green "
                "and blue in 0..1. Divide 8-bit values by 255."
            )
    return compute_chroma(np.array([colors[label_id] for label_id in label_ids], float))
