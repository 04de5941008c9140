"""The method ``sift``: keypoints, similarity graph, diffusion map, clusters, pixel labels."""

from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import numpy as np
from scipy import ndimage as ndi
from scipy import sparse

from napari_graphseg.automatic.results import KeypointClusters, KeypointResult, NoKeypointsError
from napari_graphseg.automatic.sift.clustering import Linkage, cluster_embedding, cluster_regions
from napari_graphseg.automatic.sift.diffusion_map import (
    Eigenpairs,
    compute_diffusion_map,
    select_dimension,
)
from napari_graphseg.automatic.sift.histograms import HISTOGRAM_DISTANCES, compute_patch_histograms
from napari_graphseg.automatic.sift.keypoint_regions import (
    build_region_graph,
    compute_boundary_map,
    grow_regions,
)
from napari_graphseg.automatic.sift.keypoints import (
    Keypoints,
    compute_descriptors,
    detect_keypoints,
    equalize_keypoint_density,
)
from napari_graphseg.automatic.sift.merge_model import compute_boundary_log_odds, get_merge_weights
from napari_graphseg.automatic.sift.options import SiftOptions
from napari_graphseg.automatic.sift.regularization import regularize_embedding
from napari_graphseg.automatic.sift.similarity import (
    build_adjacency_graph,
    build_embedding_graph,
    build_epsilon_graph,
    build_nearest_neighbor_graph,
)
from napari_graphseg.automatic.sift.small_regions import merge_small_regions
from napari_graphseg.automatic.sift.working_image import WorkingImage
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.region_adjacency import RegionAdjacencyGraph
from napari_graphseg.graph.seeds import NodeSeeds

_EIGENPAIR_COUNTS = {"touching": 16, "epsilon": 10, "nearest": 10}  # by the option `graph`
_BOUNDARY_BAND_RADIUS = 2  # working-image pixels beside a cluster boundary that diffusion relabels
_DIFFUSION_PROGRESS_START = 0.5


class SiftPipeline:
    """The stages from an image to clustered keypoints. Each is computed at its first use.

    Attributes
    ----------
    image : WorkingImage
    n_labels : int or None
    options : SiftOptions
        With the preset applied, so that no stage option is None.
    """

    def __init__(self, image: NormalizedImage, n_labels: int | None, options: SiftOptions) -> None:
        if options.preset == "paper" and n_labels is None:
            raise InvalidInputError(
                "preset='paper' needs the number of labels. Set n_labels, or use preset='default'."
            )
        self.image = WorkingImage.from_image(image)
        self.n_labels = n_labels
        self.options = options.apply_preset()

    @cached_property
    def boundary_map(self) -> np.ndarray:
        """The multiscale gradient magnitude."""
        return compute_boundary_map(self.image)

    @cached_property
    def keypoints(self) -> Keypoints:
        """The seed positions. There are at least as many as labels."""
        channels = self.image.values.reshape(len(self.image.values), -1)
        if not np.ptp(channels, axis=1).any():
            raise NoKeypointsError("Found no keypoints, because the image is constant.")
        keypoints = detect_keypoints(self.image)
        if self.options.fill:
            keypoints = equalize_keypoint_density(self.image, keypoints, self.boundary_map)
        self._validate_keypoint_count(len(keypoints.points))
        return keypoints

    @cached_property
    def region_map(self) -> np.ndarray:
        """The keypoint index of each pixel of the working image."""
        return grow_regions(self.boundary_map, self.keypoints.points)

    @cached_property
    def region_graph(self) -> RegionAdjacencyGraph:
        """The keypoints' regions, with their appearance and boundary attributes."""
        return build_region_graph(self.image, self.region_map)

    @cached_property
    def similarity_graph(self) -> sparse.csr_array:
        """The edge weights between keypoints."""
        distance = HISTOGRAM_DISTANCES[self.options.distance]
        if self.options.graph == "touching":
            return build_adjacency_graph(self.region_graph, distance)
        descriptors = compute_descriptors(self.image, self.keypoints)
        histograms = compute_patch_histograms(self.image, self.keypoints.points)
        if self.options.graph == "epsilon":
            positions = self.keypoints.points * np.array(self.image.spacing)
            return build_epsilon_graph(positions, descriptors, histograms, distance)
        return build_nearest_neighbor_graph(descriptors, histograms, distance)

    @cached_property
    def diffusion_map(self) -> Eigenpairs:
        """The leading eigenvalues, and the keypoint coordinates in all of their dimensions."""
        options = self.options
        count = max(_EIGENPAIR_COUNTS[str(options.graph)], options.dimensions or 0)
        return compute_diffusion_map(
            self.similarity_graph, count, str(options.eigensolver), options.diffusion_time or 0
        )

    @cached_property
    def embedding(self) -> np.ndarray:
        """The retained dimensions of the diffusion map, scaled to a total variance of 1."""
        eigenvalues, coordinates = self.diffusion_map
        dimension = select_dimension(eigenvalues, str(self.options.dimension_rule))
        if self.options.linkage != "border" and self.n_labels is not None:
            dimension = max(dimension, self.n_labels - 1)  # needed to separate K clusters
        retained = coordinates[:, : self.options.dimensions or dimension]
        return retained / (np.sqrt(retained.var(axis=0).sum()) or 1)

    @cached_property
    def regularized_embedding(self) -> np.ndarray:
        """The embedding after p-Laplacian denoising."""
        weights = build_embedding_graph(self.embedding)
        return regularize_embedding(weights, self.embedding, self.options.p, self.options.fidelity)

    @property
    def embedded_region_graph(self) -> RegionAdjacencyGraph:
        """The region graph, with the regularized embedding as the attribute ``embedding``."""
        graph = self.region_graph
        sums = self.regularized_embedding * graph.node_sizes[:, None]
        return replace(graph, node_sums=graph.node_sums | {"embedding": sums})

    @cached_property
    def labels(self) -> np.ndarray:
        """The label of each keypoint, from 1, in order of descending keypoint count."""
        options = self.options
        if options.linkage == "border":
            score_edges = partial(
                compute_boundary_log_odds,
                histogram_distance=HISTOGRAM_DISTANCES[options.distance],
                weights=get_merge_weights(self.image.rgb),
            )
            clusters = cluster_regions(
                self.embedded_region_graph, score_edges, -options.detail, self.n_labels
            )
        else:
            eigenvalues, _ = self.diffusion_map
            cluster_count = self.n_labels or select_dimension(eigenvalues, "eigengap") + 1
            linkage = cast(Linkage, options.linkage)
            clusters = cluster_embedding(self.regularized_embedding, cluster_count, linkage)
        ranks = np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))
        return ranks[clusters].astype(np.int32) + 1

    def cluster_keypoints(self, progress: ProgressCallback) -> KeypointClusters:
        """Run all stages, and return the keypoints in the coordinates of the input image."""
        stages = (
            lambda: self.keypoints,
            lambda: self.similarity_graph,
            lambda: self.embedding,
            lambda: self.regularized_embedding,
            lambda: self.labels,
        )
        for completed_count, run_stage in enumerate(stages, 1):
            run_stage()
            progress(completed_count / len(stages))
        return KeypointClusters(
            points=self.image.map_points_to_input(self.keypoints.points),
            labels=self.labels,
            detected=self.keypoints.is_detected,
            embedding=self.embedding,
            regularised=self.regularized_embedding,
            eigenvalues=self.diffusion_map[0],
        )

    def label_cluster_interiors(self) -> np.ndarray:
        """Return the cluster labels at the input resolution, with 0 in a band along boundaries."""
        labels = self.labels[self.region_map]
        window = [
            2 * max(round(_BOUNDARY_BAND_RADIUS / step), 1) + 1 for step in self.image.spacing
        ]
        is_interior = ndi.minimum_filter(labels, window) == ndi.maximum_filter(labels, window)
        return self.image.resample_to_input(np.where(is_interior, labels, 0))

    def _validate_keypoint_count(self, keypoint_count: int) -> None:
        label_count = self.n_labels or 2
        if keypoint_count >= label_count:
            return
        remedies = []
        if keypoint_count > 1:
            remedies.append("reduce n_labels")
        if not self.options.fill:
            remedies.append("enable fill")
        remedies.append("paint seeds by hand")
        noun = "keypoint" if keypoint_count == 1 else "keypoints"
        raise NoKeypointsError(
            f"Found {keypoint_count or 'no'} {noun}, too few for {label_count} labels. "
            f"{' or '.join(remedies).capitalize()}."
        )


def run(
    image: NormalizedImage, n_labels: int | None, options: SiftOptions, progress: ProgressCallback
) -> KeypointResult:
    """Cluster the keypoints, and diffuse their labels over the image."""
    # Deferred because it loads numba, which `auto_seeds` does not need.
    from napari_graphseg.automatic.sift.label_diffusion import (
        diffuse_iteratively,
        diffuse_to_steady_state,
    )

    pipeline = SiftPipeline(image, n_labels, options)
    options = pipeline.options
    clusters = pipeline.cluster_keypoints(scale_progress(progress, 0, _DIFFUSION_PROGRESS_START))
    keypoint_index = tuple(clusters.points.T)
    if options.linkage == "border":
        seed_image = pipeline.label_cluster_interiors()
    else:
        seed_image = np.zeros(image.shape, np.int32)
    seed_image[keypoint_index] = clusters.labels
    seeds = NodeSeeds.from_array(seed_image.reshape(image.input_shape), image)

    diffusion_progress = scale_progress(progress, _DIFFUSION_PROGRESS_START, 1)
    if options.sweeps:
        diffused = diffuse_iteratively(image, seeds, options.sweeps, diffusion_progress)
    else:
        diffused = diffuse_to_steady_state(image, seeds, diffusion_progress)
    labels = diffused.labels
    is_merged = None
    if options.min_region:
        labels = merge_small_regions(labels, options.min_region, image.spacing)
        is_merged = labels != diffused.labels
        consecutive_labels = np.cumsum(np.bincount(labels.ravel()) > 0, dtype=np.int32)
        labels = consecutive_labels[labels]

    def compute_confidence() -> np.ndarray:
        confidence = diffused.confidence.reshape(image.shape)
        return confidence if is_merged is None else np.where(is_merged, 0, confidence)

    note = (
        f"{labels.max()} labels from {len(clusters.points)} seeds, {clusters.detected.sum()} of "
        f"them SIFT keypoints, in {clusters.embedding.shape[1]} dimensions."
    )
    seedings = (replace(clusters, labels=labels[keypoint_index]),)
    return KeypointResult(labels, compute_confidence, note, seedings=seedings)
