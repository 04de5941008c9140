"""The watershed region of each keypoint, and the region adjacency graph with its attributes."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from skimage.segmentation import watershed

from napari_graphseg.automatic.sift.histograms import count_region_codewords
from napari_graphseg.automatic.sift.working_image import WorkingImage
from napari_graphseg.graph.filters import apply_gaussian_filter
from napari_graphseg.graph.grid_graph import get_edge_slices, get_neighbor_offsets
from napari_graphseg.graph.region_adjacency import RegionAdjacencyGraph, find_unique_pairs

# Sigmas and radii are in units of the finest spacing.
_FINE_GRADIENT_SIGMA = 1.0
_COARSE_GRADIENT_SIGMA = 2.0
_CHROMA_WEIGHT = 2  # of a* and b* in the boundary map, relative to lightness
_TEXTURE_GRADIENT_SIGMA = 0.7
_TEXTURE_RESIDUAL_SIGMA = 1.0
_TEXTURE_POOLING_SIGMA = 2.0
_TEXTURE_FLOOR = np.float32(0.003)  # the noise level, added before the logarithm
_SURROUND_SIGMA = 6.0  # of the mean gradient by which edge strength is normalized
_SURROUND_FLOOR = np.float32(0.004)
_SUPPRESSION_RADIUS = 2  # of the non-maximum suppression of edge strength
_CONTRAST_SIGMA = 0.5
_CHROMA_CONTRAST_SIGMA = 3.0
_LIGHTNESS_FLOOR = np.float32(0.15)  # limits chroma / lightness in dark areas


@dataclass(frozen=True, eq=False)
class BoundaryFaces:
    """The F pairs of neighboring pixels that lie in different regions.

    Attributes
    ----------
    sources, targets : (F,) ndarray of int
        The flat index of the pixel with the lower region index, and of the other pixel.
    distances : (F,) ndarray
        The distance between the two pixels.
    edges : (2, E) ndarray of int
        The distinct pairs of adjacent regions.
    edge_of_face : (F,) ndarray of int
        The column of `edges` that each face belongs to.
    """

    sources: np.ndarray
    targets: np.ndarray
    distances: np.ndarray
    edges: np.ndarray
    edge_of_face: np.ndarray

    def sum_by_edge(self, values: np.ndarray) -> np.ndarray:
        """Sum (F,) values over the boundary of each pair of regions."""
        return np.bincount(self.edge_of_face, values)


def find_boundary_faces(region_map: np.ndarray, spacing: tuple[float, ...]) -> BoundaryFaces:
    """Find the boundaries of an image of region indices."""
    shape = region_map.shape
    face_groups = []
    for offset in get_neighbor_offsets(shape):
        source_slices, target_slices = get_edge_slices(offset)
        is_boundary = region_map[source_slices] != region_map[target_slices]
        pixels = np.ravel_multi_index(np.nonzero(is_boundary), shape)
        neighbors = pixels + np.ravel_multi_index(offset, shape)
        face_groups.append((pixels, neighbors, np.full(len(pixels), np.dot(offset, spacing))))
    pixels, neighbors, distances = map(np.concatenate, zip(*face_groups, strict=True))
    region_of_pixel = region_map.ravel()
    is_reversed = region_of_pixel[pixels] > region_of_pixel[neighbors]
    sources = np.where(is_reversed, neighbors, pixels)
    targets = np.where(is_reversed, pixels, neighbors)
    edges, edge_of_face = find_unique_pairs(region_of_pixel[sources], region_of_pixel[targets])
    return BoundaryFaces(sources, targets, distances, edges, edge_of_face)


def compute_boundary_map(image: WorkingImage) -> np.ndarray:
    """Return the sum of the gradient magnitudes at two scales."""
    values = image.values.copy()
    values[len(image.intensity) :] *= _CHROMA_WEIGHT
    fine = _compute_gradient_magnitude(values, _FINE_GRADIENT_SIGMA, image.spacing)
    coarse = _compute_gradient_magnitude(values, _COARSE_GRADIENT_SIGMA, image.spacing)
    return fine + coarse


def grow_regions(boundary_map: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Run a marker-based watershed, and return for each pixel the index of one of the `points`."""
    markers = np.zeros(boundary_map.shape, np.int32)
    markers[tuple(points.T)] = np.arange(1, len(points) + 1)
    return watershed(boundary_map, markers).astype(np.intp) - 1


def build_region_graph(image: WorkingImage, region_map: np.ndarray) -> RegionAdjacencyGraph:
    """Measure the regions of `region_map` and their boundaries.

    Node sizes are fractions of the image, and edge sizes are fractions of its cross-section.
    The node attributes are ``histogram``, ``color`` and ``texture``. The edge attributes are
    ``edge_strength``, ``contrast`` and ``chroma_contrast``.
    """
    spacing = image.spacing
    pixel_count = region_map.size
    region_of_pixel = region_map.ravel()
    faces = find_boundary_faces(region_map, spacing)
    cross_section = (pixel_count * np.prod(spacing)) ** (1 - 1 / region_map.ndim)
    face_sizes = np.prod(spacing) / faces.distances / cross_section
    edge_sizes = faces.sum_by_edge(face_sizes)

    def sum_by_region(channels: np.ndarray) -> np.ndarray:
        sums = [np.bincount(region_of_pixel, channel.ravel()) for channel in channels]
        return np.stack(sums, axis=1) / pixel_count

    def sum_contrast(channels: np.ndarray, sigma: float) -> np.ndarray:
        # The differences are signed, so that the oscillations of a texture cancel.
        smoothed = apply_gaussian_filter(channels, sigma, spacing).reshape(len(channels), -1)
        weights = face_sizes / faces.distances
        sums = [
            faces.sum_by_edge(weights * (channel[faces.sources] - channel[faces.targets]))
            for channel in smoothed
        ]
        return np.linalg.norm(sums, axis=0)

    strength = _compute_edge_strength(image).ravel()
    face_strengths = face_sizes * (strength[faces.sources] + strength[faces.targets]) / 2
    if image.rgb:
        # Dividing by lightness makes the chroma contrast insensitive to shadows.
        relative_chroma = image.values[1:] / (image.intensity + _LIGHTNESS_FLOOR)
        chroma_contrast = sum_contrast(relative_chroma, _CHROMA_CONTRAST_SIGMA)
    else:
        chroma_contrast = np.zeros_like(edge_sizes)
    return RegionAdjacencyGraph(
        node_sizes=np.bincount(region_of_pixel) / pixel_count,
        node_sums={
            "histogram": count_region_codewords(image, region_map) / pixel_count,
            "color": sum_by_region(image.values),
            "texture": sum_by_region(_compute_texture_features(image)),
        },
        edges=faces.edges,
        edge_sizes=edge_sizes,
        edge_sums={
            "edge_strength": faces.sum_by_edge(face_strengths),
            "contrast": sum_contrast(image.values, _CONTRAST_SIGMA),
            "chroma_contrast": chroma_contrast,
        },
        image_shape=region_map.shape,
    )


def _compute_texture_features(image: WorkingImage) -> np.ndarray:
    """Return the (3, ...) log intensity variation: along the two finest axes, and isotropic."""
    intensity = image.intensity
    gradients = _compute_gradients(intensity, _TEXTURE_GRADIENT_SIGMA, image.spacing)
    residual = intensity - apply_gaussian_filter(intensity, _TEXTURE_RESIDUAL_SIGMA, image.spacing)
    norms = [_compute_norm(vectors) for vectors in (gradients[-2], gradients[-1], residual)]
    variation = np.stack(norms) / len(intensity) ** 0.5
    pooled = apply_gaussian_filter(variation, _TEXTURE_POOLING_SIGMA, image.spacing)
    return np.log(pooled + _TEXTURE_FLOOR)


def _compute_edge_strength(image: WorkingImage) -> np.ndarray:
    """Return the gradient magnitude after soft non-maximum suppression, over its local mean."""
    magnitude = _compute_gradient_magnitude(image.intensity, _FINE_GRADIENT_SIGMA, image.spacing)
    magnitude = magnitude / len(image.intensity) ** 0.5
    local_mean = apply_gaussian_filter(magnitude, _SURROUND_SIGMA, image.spacing)
    window = [2 * max(int(_SUPPRESSION_RADIUS / step), 1) + 1 for step in image.spacing]
    local_maximum = ndi.maximum_filter(magnitude, window)
    suppressed = magnitude * np.square(magnitude / (local_maximum + np.float32(1e-6)))
    return suppressed / (local_mean + _SURROUND_FLOOR)


def _compute_gradients(
    channels: np.ndarray, sigma: float, spacing: tuple[float, ...]
) -> np.ndarray:
    """Return the (D, C, ...) derivatives of Gaussian-smoothed (C, ...) channels."""
    smoothed = apply_gaussian_filter(channels, sigma, spacing)
    gradients = np.zeros((len(spacing), *smoothed.shape), np.float32)
    for axis, step in enumerate(spacing):
        if smoothed.shape[axis + 1] > 1:
            gradients[axis] = np.gradient(smoothed, step, axis=axis + 1)
    return gradients


def _compute_gradient_magnitude(
    channels: np.ndarray, sigma: float, spacing: tuple[float, ...]
) -> np.ndarray:
    gradients = _compute_gradients(channels, sigma, spacing)
    return _compute_norm(gradients.reshape(-1, *channels.shape[1:]))


def _compute_norm(vectors: np.ndarray) -> np.ndarray:
    """Return the Euclidean norm along the first axis."""
    return np.sqrt(np.einsum("i...,i...->...", vectors, vectors))
