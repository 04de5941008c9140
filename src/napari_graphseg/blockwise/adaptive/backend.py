"""The adaptive method, block by block.

For painted objects, the blocks build the region graph in pieces. It is labeled whole, by the same
code as in memory, and the blocks then label their pixels. Where the budget cannot hold as many
regions as the method would use, they are merged further. Classes need no graph: their prototypes
are fitted once, and applied to each block.
"""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from napari_graphseg.blockwise.adaptive.oversegmentation import BlockwiseOversegmenter
from napari_graphseg.blockwise.adaptive.source import BlockwiseSource, read_lines, read_seed_points
from napari_graphseg.blockwise.backend import BackendReport, BlockwiseBackend
from napari_graphseg.blockwise.context import BlockContext, Checkpoint
from napari_graphseg.blockwise.node_index import GlobalNodeIndex
from napari_graphseg.blockwise.planning import ExecutionPlan, ResourceRequirements
from napari_graphseg.blockwise.random_walker.edge_weights import compute_filter_radius
from napari_graphseg.blockwise.scratch_storage import map_arrays, save_arrays
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.progress import ProgressCallback, ignore_progress, scale_progress
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.methods.adaptive.boundary_refinement import BoundaryModel
from napari_graphseg.methods.adaptive.class_labels import (
    CELL_SIZES,
    ClassModel,
    fit_class_model,
    label_classes,
)
from napari_graphseg.methods.adaptive.image_features import ImageFeatures
from napari_graphseg.methods.adaptive.options import AdaptiveOptions
from napari_graphseg.methods.adaptive.oversegmentation import (
    get_cell_shape,
    get_target_region_count,
)
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.methods.adaptive.pixel_labels import finish_pixels
from napari_graphseg.methods.adaptive.prediction_cache import PredictionCache
from napari_graphseg.methods.adaptive.preprocessing import MAX_AUTOMATIC_SIGMA, Preprocessing
from napari_graphseg.methods.adaptive.region_graph import RegionGraph
from napari_graphseg.methods.adaptive.region_labels import RegionLabeler
from napari_graphseg.network.tiling import TiledEncoder, measure_standardization

_BYTES_PER_PIXEL = 90
_BYTES_PER_PIXEL_AND_CHANNEL = 16
_BYTES_PER_NODE = 4400
_BYTES_PER_NODE_AND_CHANNEL = 20
_MIN_REGION_COUNT = 100_000  # these take no more than the libraries do, so fewer would save little
_NODES_PER_REGION = 2  # so that the last merges cross the sides of the blocks
_LABELS_STEP = "pixel-labels"
_NODE_VALUES_FILE = "node-values.arrays"
# The fractions of the time after the sampling, the region graph, and its labels.
_SAMPLED, _GRAPH_BUILT, _GRAPH_LABELED = 0.03, 0.7, 0.88


class AdaptiveBackend(BlockwiseBackend[AdaptiveOptions]):
    """The blockwise implementation of the method ``"adaptive"``."""

    def get_requirements(
        self, image: NormalizedImage, options: AdaptiveOptions
    ) -> ResourceRequirements:
        """Return the memory and the halo that the plan must provide."""
        sigma = MAX_AUTOMATIC_SIGMA if options.sigma is None else options.sigma
        return ResourceRequirements(
            _BYTES_PER_PIXEL + _BYTES_PER_PIXEL_AND_CHANNEL * image.channel_count,
            _BYTES_PER_NODE + _BYTES_PER_NODE_AND_CHANNEL * image.channel_count,
            compute_filter_radius(image.spacing, sigma),
            get_cell_shape(image.shape, image.spacing),
            _MIN_REGION_COUNT,
        )

    def segment_blocks(
        self,
        context: BlockContext,
        plan: ExecutionPlan,
        options: AdaptiveOptions,
        progress: ProgressCallback,
    ) -> BackendReport:
        """Write the labels of all blocks."""
        lines = read_lines(context, scale_progress(progress, 0, _SAMPLED / 2))
        preprocessing = Preprocessing.from_lines(lines, context.rgb, options.sigma)
        job = _AdaptiveJob(context, plan, options, preprocessing)
        seeds = read_seed_points(context, scale_progress(progress, _SAMPLED / 2, _SAMPLED))
        segment = job.segment_classes if options.lookalikes else job.segment_objects
        return segment(seeds, progress)


BACKEND = AdaptiveBackend()


class _AdaptiveJob:
    """The state of one run that its tasks share. It is small and picklable."""

    def __init__(
        self,
        context: BlockContext,
        plan: ExecutionPlan,
        options: AdaptiveOptions,
        preprocessing: Preprocessing,
    ) -> None:
        self._context = context
        self._plan = plan
        self._options = options
        self._preprocessing = preprocessing
        self._source = BlockwiseSource(context, preprocessing.projection)

    def segment_objects(self, seeds: SeedPoints, progress: ProgressCallback) -> BackendReport:
        context = self._context
        nodes, graph, region_of_node = self._build_graph(progress)
        labeler = RegionLabeler(
            ImageFeatures(graph, context.rgb, context.grid.shape, context.spacing),
            PredictionCache(self._source, self._preprocessing.min_cell_size),
            self._options.boundary,
        )
        seed_regions = region_of_node[_find_seed_nodes(nodes, seeds.points)]
        decision = labeler.label_regions(
            seeds, seed_regions, scale_progress(progress, _GRAPH_BUILT, _GRAPH_LABELED)
        )
        labels = decision.labels * _find_reachable_regions(graph, seed_regions)
        self._save_node_values(
            labels=labels[region_of_node], margins=decision.margins[region_of_node]
        )
        report = BackendReport(
            f"{self._preprocessing.describe_result(decision.boundary_type)}, "
            f"on {graph.region_count:,} regions.",
            {"boundary_type": decision.boundary_type, "region_count": graph.region_count},
        )
        label_block = partial(self._label_objects, nodes, decision.boundary_model)
        del graph, labeler, decision
        context.run_checkpointed(
            _LABELS_STEP, label_block, scale_progress(progress, _GRAPH_LABELED, 1)
        )
        return report

    def segment_classes(self, seeds: SeedPoints, progress: ProgressCallback) -> BackendReport:
        nodes = None
        start = _SAMPLED
        if self._context.mask is not None:  # the graph tells which parts of it the seeds reach
            nodes, graph, region_of_node = self._build_graph(scale_progress(progress, 0, 0.3))
            seed_regions = region_of_node[_find_seed_nodes(nodes, seeds.points)]
            is_reachable = _find_reachable_regions(graph, seed_regions)
            self._save_node_values(reachable=is_reachable[region_of_node])
            start = 0.3
        create_encoder = partial(TiledEncoder, self._source, measure_standardization(self._source))
        encoders = [create_encoder(size) for size in CELL_SIZES[len(self._source.shape)]]
        model = fit_class_model(encoders, seeds, self._options.boundary)
        label_block = partial(self._label_classes, nodes, create_encoder, model)
        self._context.run_checkpointed(
            _LABELS_STEP, label_block, scale_progress(progress, start, 1)
        )
        return BackendReport(f"{self._preprocessing.describe_result(None)}.")

    def _build_graph(
        self, progress: ProgressCallback
    ) -> tuple[GlobalNodeIndex, RegionGraph, np.ndarray]:
        """Return the blocks' nodes, the graph of the regions, and each node's region."""
        shape = self._context.grid.shape
        max_count = self._plan.max_node_count
        cell_shape = get_cell_shape(shape, self._context.spacing)
        builder = BlockwiseOversegmenter(
            self._preprocessing, cell_shape, _NODES_PER_REGION * max_count
        )
        nodes = builder.find_nodes(self._context, scale_progress(progress, _SAMPLED, _GRAPH_BUILT))
        target_count = min(get_target_region_count(prod(shape)), max_count)
        return nodes, *builder.merge_nodes(nodes, target_count)

    def _label_objects(
        self, nodes: GlobalNodeIndex, model: BoundaryModel, context: BlockContext, block_index: int
    ) -> Checkpoint:
        box = context.grid.get_box(block_index, self._plan.halo)
        labels, margins = self._load_node_values(nodes, box, "labels", "margins")
        seeds = context.read_seeds(box)
        labels[seeds.indices] = seeds.labels
        if labels.min(where=labels > 0, initial=len(model.background)) < labels.max():
            image = context.read_image(box)
            denoised = self._preprocessing.denoise_channels(image.values, image.spacing)
            anchors = _find_cut_faces(box, context.grid.shape)
            radius_factor = self._preprocessing.radius_factor
            finish_pixels(labels, image, denoised, seeds, model, radius_factor, box.start, anchors)
        margins[seeds.indices] = 1
        return _write_block(context, block_index, box, labels, margins)

    def _label_classes(
        self,
        nodes: GlobalNodeIndex | None,
        create_encoder: Callable[..., TiledEncoder],
        model: ClassModel,
        context: BlockContext,
        block_index: int,
    ) -> Checkpoint:
        box = context.grid.get_box(block_index, self._plan.halo)
        image = context.read_image(box)
        denoised = self._preprocessing.denoise_channels(image.values, image.spacing)
        seeds = context.read_seeds(box)
        encoders = [create_encoder(size, box) for size in CELL_SIZES[box.ndim]]
        labels, margins = label_classes(encoders, model, image, denoised, seeds, ignore_progress)
        margins[seeds.indices] = 1
        if nodes is not None:
            labels *= self._load_node_values(nodes, box, "reachable")[0]
        return _write_block(context, block_index, box, labels, margins)

    def _save_node_values(self, **arrays: np.ndarray) -> None:
        save_arrays(self._context.directory / _NODE_VALUES_FILE, arrays)

    def _load_node_values(
        self, nodes: GlobalNodeIndex, box: BoundingBox, *names: str
    ) -> list[np.ndarray]:
        """Read saved values of the nodes at the pixels of `box`, flat."""
        node_ids, inverse = nodes.read_nodes(box)
        arrays = map_arrays(self._context.directory / _NODE_VALUES_FILE)
        return [arrays[name][node_ids][inverse] for name in names]


def _find_seed_nodes(nodes: GlobalNodeIndex, points: np.ndarray) -> np.ndarray:
    """Look up the global node of each of the (S, D) `points`."""
    grid = nodes.context.grid
    block_indices = np.ravel_multi_index(tuple((points // grid.block_shape).T), grid.block_counts)
    seed_nodes = np.empty(len(points), np.int64)
    for block_index in np.unique(block_indices).tolist():
        is_in_block = block_indices == block_index
        box = BoundingBox.from_points(points[is_in_block])
        local_nodes = nodes.local_nodes[box][0][tuple((points[is_in_block] - box.start).T)]
        seed_nodes[is_in_block] = local_nodes + nodes.block_offsets[block_index]
    return seed_nodes


def _find_reachable_regions(graph: RegionGraph, seed_regions: np.ndarray) -> np.ndarray:
    """Flag the regions that are connected to any of `seed_regions`."""
    components = graph.find_components(np.ones(graph.region_count, bool))
    return np.isin(components, components[seed_regions])


def _find_cut_faces(box: BoundingBox, image_shape: tuple[int, ...]) -> np.ndarray:
    """List the flat indices of the faces of `box` that the image continues beyond."""
    is_cut = np.zeros(box.shape, bool)
    for axis, length in enumerate(image_shape):
        planes = np.moveaxis(is_cut, axis, 0)
        planes[0] |= box.start[axis] > 0
        planes[-1] |= box.stop[axis] < length
    return np.flatnonzero(is_cut)


def _write_block(
    context: BlockContext,
    block_index: int,
    box: BoundingBox,
    labels: np.ndarray,
    margins: np.ndarray,
) -> Checkpoint:
    """Write a block's part of the flat arrays over `box`. An unpainted background becomes 0."""
    core = context.grid.get_box(block_index).relative_to(box).slices
    labels = labels.reshape(box.shape)[core]
    labels = labels * (labels <= context.label_count)
    context.write_result(block_index, labels, margins.reshape(box.shape)[core])
    return {}
