"""Segmentation from examples, block by block.

For objects, each block reduces its maps to a graph of basins. The graphs are joined across the
faces of the blocks and grouped whole, by the same code as in memory, so an object of any size
keeps one id. Classes need no graph.
"""

from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from napari_graphseg.blockwise.adaptive.source import BlockwiseSource, read_lines, read_seed_points
from napari_graphseg.blockwise.backend import BackendReport, BlockwiseBackend
from napari_graphseg.blockwise.context import BlockContext, Checkpoint
from napari_graphseg.blockwise.known_objects import (
    read_committed_examples,
    read_committed_ids,
    read_previous_ids,
)
from napari_graphseg.blockwise.planning import ExecutionPlan, ResourceRequirements
from napari_graphseg.blockwise.random_walker.edge_weights import compute_filter_radius
from napari_graphseg.blockwise.scratch_storage import (
    ScratchArray,
    load_arrays,
    open_scratch_array,
    save_arrays,
)
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.progress import ProgressCallback, ignore_progress, scale_progress
from napari_graphseg.core.result import KnownObjects
from napari_graphseg.graph.filters import compute_gaussian_radius
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.methods.adaptive.class_labels import ClassModel, label_classes
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.methods.adaptive.preprocessing import MAX_AUTOMATIC_SIGMA, Preprocessing
from napari_graphseg.methods.examples.agglomeration import group_basins
from napari_graphseg.methods.examples.basin_graph import (
    NO_BASIN,
    BasinGraph,
    build_basin_graph,
    find_saddles,
)
from napari_graphseg.methods.examples.collection import ExampleCollector
from napari_graphseg.methods.examples.example_set import ExampleSet
from napari_graphseg.methods.examples.instance_maps import InstancePredictor
from napari_graphseg.methods.examples.object_ids import assign_object_ids
from napari_graphseg.methods.examples.options import ExampleOptions
from napari_graphseg.methods.examples.pipeline import (
    compute_confidence,
    describe_examples,
    describe_novelty,
    fit_example_classes,
    list_objects,
)
from napari_graphseg.network.runtime import Standardization
from napari_graphseg.network.tiling import TiledEncoder

_BYTES_PER_PIXEL = 90
_BYTES_PER_PIXEL_AND_CHANNEL = 16
_BYTES_PER_BASIN = 400
_BASINS_STEP = "basins"
_OBJECTS_STEP = "objects"
_LABELS_STEP = "pixel-labels"
_GRAPH_FIELDS = [field.name for field in fields(BasinGraph)]
# The fractions of the time after the examples are collected, and after the maps are predicted.
_COLLECTED = 0.05
_PREDICTED = 0.95


class ExampleBackend(BlockwiseBackend[ExampleOptions]):
    """The blockwise implementation of ``instances=True`` and of a model."""

    def get_requirements(
        self, image: NormalizedImage, options: ExampleOptions
    ) -> ResourceRequirements:
        """Return the memory and the halo that the plan must provide."""
        return ResourceRequirements(
            _BYTES_PER_PIXEL + _BYTES_PER_PIXEL_AND_CHANNEL * image.channel_count,
            _BYTES_PER_BASIN,
            compute_filter_radius(image.spacing, MAX_AUTOMATIC_SIGMA),
            alignment=(1,) * image.ndim,
        )

    def segment_blocks(
        self,
        context: BlockContext,
        plan: ExecutionPlan,
        options: ExampleOptions,
        progress: ProgressCallback,
    ) -> BackendReport:
        """Write the labels of all blocks."""
        report = scale_progress(progress, 0, _COLLECTED)
        preprocessing = Preprocessing.from_lines(read_lines(context, report), context.rgb, None)
        examples = options.example_set or ExampleSet(preprocessing.projection)
        context = replace(context, ids=np.union1d(context.ids, [0, *examples.label_ids]))
        seeds = read_seed_points(context, lambda _: progress(_COLLECTED))
        source = BlockwiseSource(context, examples.projection)
        collector = ExampleCollector(source, examples)
        job = _ExampleJob(source, collector.standardization)
        report = scale_progress(progress, _COLLECTED, 1)
        if options.instances:
            return job.segment_objects(collector, seeds, options, report)
        guidance = collector.collect_classes(seeds)
        model = fit_example_classes(guidance, seeds)
        label_block = partial(job.label_classes, model, guidance.cell_sizes, preprocessing, plan)
        context.run_checkpointed(_LABELS_STEP, label_block, report)
        diagnostics = collector.diagnostics
        return BackendReport(describe_novelty(diagnostics), diagnostics)


BACKEND = ExampleBackend()


@dataclass(frozen=True, eq=False)
class _ExampleJob:
    """The state of one run that its tasks share. It is small and picklable."""

    source: BlockwiseSource
    standardization: Standardization

    def segment_objects(
        self,
        collector: ExampleCollector,
        seeds: SeedPoints,
        options: ExampleOptions,
        progress: ProgressCallback,
    ) -> BackendReport:
        context = self.source.context
        report_start = scale_progress(progress, 0, 0)
        committed_ids = read_committed_ids(context, report_start)
        committed = read_committed_examples(context, committed_ids, report_start)
        known = KnownObjects(committed, context.committed_classes)
        guidance = collector.collect_objects(seeds, known, report_start)
        predictor = InstancePredictor.from_guidance(guidance)
        basins, foreground = [
            open_scratch_array(context.directory / f"block-{name}", context.grid, dtype)
            for name, dtype in (("basins", np.int32), ("foreground", np.float16))
        ]
        find_basins = partial(self._find_basins, predictor, basins, foreground)
        context.run_checkpointed(_BASINS_STEP, find_basins, scale_progress(progress, 0, _PREDICTED))
        graph, offsets = _join_graphs(context)
        grouping = group_basins(graph, predictor, context.spacing, options)
        for block_index in range(len(context.grid)):
            objects = grouping.object_of_basin[offsets[block_index] : offsets[block_index + 1]]
            path = context.get_checkpoint_path(_OBJECTS_STEP, block_index)
            save_arrays(path, {"objects": np.append(objects, 0)})
        previous_ids, max_id = read_previous_ids(
            context, grouping.peak_indices, scale_progress(progress, _PREDICTED, _PREDICTED)
        )
        ids = assign_object_ids(previous_ids, grouping.pixel_counts, committed_ids, max_id)
        replace(context, ids=np.insert(ids, 0, 0)).run_checkpointed(
            _LABELS_STEP,
            partial(_write_objects, basins, foreground),
            scale_progress(progress, _PREDICTED, 1),
        )
        diagnostics = collector.diagnostics
        objects_found = list_objects(grouping, ids, context.input_shape)
        note = describe_examples(guidance, diagnostics)
        return BackendReport(note, diagnostics, objects_found)

    def label_classes(
        self,
        model: ClassModel,
        cell_sizes: tuple[float, ...],
        preprocessing: Preprocessing,
        plan: ExecutionPlan,
        context: BlockContext,
        block_index: int,
    ) -> Checkpoint:
        box = context.grid.get_box(block_index, plan.halo)
        image = context.read_image(box)
        denoised = preprocessing.denoise_channels(image.values, image.spacing)
        seeds = context.read_seeds(box)
        encoders = self._create_encoders(cell_sizes, box)
        labels, margins = label_classes(encoders, model, image, denoised, seeds, ignore_progress)
        labels[seeds.indices] = seeds.labels
        margins[seeds.indices] = 1
        labels *= labels <= context.label_count
        if image.mask is not None:
            labels *= image.mask.ravel()
        core = context.grid.get_box(block_index).relative_to(box).slices
        context.write_result(
            block_index, labels.reshape(box.shape)[core], margins.reshape(box.shape)[core]
        )
        return {}

    def _create_encoders(self, sizes: tuple[float, ...], box: BoundingBox) -> list[TiledEncoder]:
        return [TiledEncoder(self.source, self.standardization, size, box) for size in sizes]

    def _find_basins(
        self,
        predictor: InstancePredictor,
        basin_array: ScratchArray,
        foreground_array: ScratchArray,
        context: BlockContext,
        block_index: int,
    ) -> Checkpoint:
        """Store a block's basins, and return its graph with the pixels of its faces."""
        box = context.grid.get_box(block_index)
        halo = [compute_gaussian_radius(predictor.sigma / step) for step in context.spacing]
        outer = context.grid.get_box(block_index, halo)
        encoders = self._create_encoders(predictor.guidance.cell_sizes, outer)
        maps = predictor.predict_maps(encoders, box, context.spacing, ignore_progress)
        if (mask := context.read_mask(box)) is not None:
            maps.is_foreground[~mask] = False
        if context.committed is not None:
            maps.is_foreground[context.committed[box][0] != 0] = False
        graph, basins = build_basin_graph(maps, context.grid.shape, predictor.guidance.strokes)
        basin_array[box] = basins
        foreground_array[box] = maps.probabilities.sum(axis=0)
        checkpoint = dict(vars(graph))
        for axis in range(box.ndim):
            checkpoint[f"face_basins_{axis}"] = basins.take([0, -1], axis).swapaxes(0, axis)
            checkpoint[f"face_heights_{axis}"] = maps.height.take([0, -1], axis).swapaxes(0, axis)
        return checkpoint


def _join_graphs(context: BlockContext) -> tuple[BasinGraph, np.ndarray]:
    """Return the graph of the whole image, and the index at which each block's basins start."""
    grid = context.grid
    paths = [context.get_checkpoint_path(_BASINS_STEP, index) for index in range(len(grid))]
    parts = [BasinGraph(*load_arrays(path, *_GRAPH_FIELDS)) for path in paths]
    offsets = np.cumsum([0, *map(len, parts)])
    graph = BasinGraph.concatenate(parts)

    def read_face(block_index: int, axis: int, side: int) -> tuple[np.ndarray, np.ndarray]:
        names = f"face_basins_{axis}", f"face_heights_{axis}"
        basins, heights = (faces[side] for faces in load_arrays(paths[block_index], *names))
        return np.where(basins == NO_BASIN, NO_BASIN, basins + offsets[block_index]), heights

    saddles = [(graph.edges, graph.saddle_heights)]
    for block_index in range(len(grid)):
        for axis, side, neighbor_index in grid.iter_neighbors(block_index):
            if side == 1:
                faces = read_face(block_index, axis, 1), read_face(neighbor_index, axis, 0)
                basins, heights = map(np.stack, zip(*faces, strict=True))
                saddles.append(find_saddles(basins, heights, axes=[0]))
    edges, saddle_heights = map(np.concatenate, zip(*saddles, strict=True))
    return replace(graph, edges=edges, saddle_heights=saddle_heights), offsets


def _write_objects(
    basin_array: ScratchArray,
    foreground_array: ScratchArray,
    context: BlockContext,
    block_index: int,
) -> Checkpoint:
    box = context.grid.get_box(block_index)
    (objects,) = load_arrays(context.get_checkpoint_path(_OBJECTS_STEP, block_index), "objects")
    labels = objects[basin_array[box][0]]
    confidence = compute_confidence(foreground_array[box].astype(np.float32), labels)
    context.write_result(block_index, labels, confidence)
    return {}
