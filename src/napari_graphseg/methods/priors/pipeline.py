"""The adaptive method, combined with a prior if the options select one.

With a prior, ``Result.diagnostics["prior"]`` is ``"array"`` or ``"sam"``. It is None if Segment
Anything was selected but does not suit the image.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.core.result import Result
from napari_graphseg.graph.edge_costs import compute_edge_costs
from napari_graphseg.graph.grid_graph import build_conductance_graph, get_neighbor_offsets
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.adaptive import pipeline as adaptive
from napari_graphseg.methods.adaptive.options import BRIGHT_MEMBRANES, DARK_MEMBRANES, EDGES
from napari_graphseg.methods.base import Segmenter
from napari_graphseg.methods.priors.correction import (
    apply_seed_corrections,
    compute_border_distances,
    extract_cores,
    select_snapped_regions,
)
from napari_graphseg.methods.priors.label_matching import LabelPrior
from napari_graphseg.methods.priors.options import AdaptivePriorOptions
from napari_graphseg.methods.priors.probabilities import ProbabilityPrior
from napari_graphseg.methods.priors.provider import PriorProvider
from napari_graphseg.methods.priors.sam_fusion import SamPrior
from napari_graphseg.solvers.graph_types import GridGraph

_BETA = 4.0  # the edge sensitivity of the graph on which corrections are solved
_EDGE_MODELS = {EDGES: "step", DARK_MEMBRANES: "dark-membrane", BRIGHT_MEMBRANES: "bright-membrane"}
_FULL_CONFIDENCE_DEPTH = 10.0  # pixels from a border at which a prior's label has confidence 1
# SAM's masks of packed cells stop short of the membranes and cross faint ones, so on an image of
# membranes it is used only up to this many labels.
_MAX_SAM_MEMBRANE_LABELS = 4
_BACKGROUND_DEPTH = 0.5  # of the greatest distance from the objects
_EROSION_WIDTH = 5  # pixels; thinner changes by SAM are not propagated through a volume


def prepare(image: NormalizedImage, options: AdaptivePriorOptions) -> Segmenter:
    """Do the work that does not depend on the seeds, which includes SAM's image embedding."""
    if options.prior_values is not None:
        provider = _create_provider(options.prior_values, image, options)
        return _prepare_with_provider(image, options, provider)
    if options.uses_sam and not options.lookalikes:  # SAM segments objects, not classes
        return _prepare_with_sam(image, options, SamPrior(image, options.sam_model))
    return adaptive.prepare(image, options)


def _create_provider(
    values: np.ndarray, image: NormalizedImage, options: AdaptivePriorOptions
) -> PriorProvider:
    is_snapped = options.snap_distance != 0
    ids = options.get_label_image_ids(image.input_shape)
    if ids is None:
        return ProbabilityPrior(values, image, is_snapped)
    return LabelPrior(values, ids, image, is_snapped)


def _prepare_with_provider(
    image: NormalizedImage, options: AdaptivePriorOptions, provider: PriorProvider
) -> Segmenter:
    """Correct the prior near the seeds, then segment its undecided pixels and border bands."""
    get_segmenter = cache(partial(adaptive.prepare, image, options))
    get_graph = cache(partial(_build_correction_graph, image, options.sigma))
    band_width = options.snap_distance
    depth_cache: dict[tuple[int, ...], np.ndarray] = {}  # holds one entry

    def segment_with_prior(seeds: NodeSeeds, progress: ProgressCallback) -> Result:
        prediction = provider.predict(seeds)
        if prediction.merge_key not in depth_cache:
            depth_cache.clear()
            depths = compute_border_distances(prediction.labels, image.spacing)
            depth_cache[prediction.merge_key] = depths
        labels = apply_seed_corrections(
            prediction.labels,
            depth_cache[prediction.merge_key],
            seeds,
            get_graph(options.boundary or EDGES),
            image,
            scale_progress(progress, 0, 0.3),
        )
        if band_width == 0 and labels.all():
            return _build_result(labels, image, "Prior corrected only near the strokes", "array")
        if band_width == 0:
            fixed_labels = labels.copy()
        else:
            fixed_labels = extract_cores(labels, image.spacing, band_width)
        original_labels, extended_seeds = _extend_seeds(seeds, fixed_labels, image)
        if extended_seeds.label_count < 2:
            uniform_labels = np.full_like(labels, original_labels[-1])
            return _build_result(uniform_labels, image, "The prior has one label", "array")
        result = get_segmenter()(extended_seeds, scale_progress(progress, 0.3, 1))
        snapped_labels = original_labels[result.labels].reshape(image.shape)
        if band_width is None:
            graph = get_graph(result.boundary_type)
            snapped_labels = select_snapped_regions(labels, snapped_labels, graph)
        snapped_result = replace(result, labels=snapped_labels.ravel())
        return _annotate_result(snapped_result, "with the prior", "array")

    return segment_with_prior


def _prepare_with_sam(
    image: NormalizedImage, options: AdaptivePriorOptions, sam_prior: SamPrior
) -> Segmenter:
    """Segment without SAM, refine those labels with its masks, then enforce the seeds."""
    segmenter = adaptive.prepare(image, options)
    get_graph = cache(partial(_build_correction_graph, image, options.sigma, EDGES))

    def segment_with_sam(seeds: NodeSeeds, progress: ProgressCallback) -> Result:
        result = segmenter(seeds, scale_progress(progress, 0, 0.2))
        if seeds.has_unpainted_background:
            return segment_with_derived_background(seeds, result, progress)
        labels = result.labels.reshape(image.shape).clip(min=1)
        labels.ravel()[seeds.indices] = seeds.labels
        sam_labels = None
        if result.boundary_type == EDGES or seeds.label_count <= _MAX_SAM_MEMBRANE_LABELS:
            sam_labels = sam_prior.refine_labels(labels, seeds, scale_progress(progress, 0.2, 0.8))
        if sam_labels is None:
            return _annotate_result(result, "Segment Anything does not suit this image", None)

        final_progress = scale_progress(progress, 0.8, 1)
        annotated = _annotate_result(result, "with Segment Anything", "sam")
        if image.ndim == 3:
            _, extended_seeds = _extend_seeds(seeds, _erode_changes(sam_labels, labels), image)
            propagated = segmenter(extended_seeds, final_progress)
            return replace(propagated, note=annotated.note, diagnostics=annotated.diagnostics)
        sam_labels = _revert_contradicted_changes(sam_labels, labels, seeds)
        sam_depths = compute_border_distances(sam_labels, image.spacing)
        labels = apply_seed_corrections(
            sam_labels, sam_depths, seeds, get_graph(), image, final_progress
        )
        return replace(_build_result(labels, image, annotated.note, "sam"), maps=result.maps)

    def segment_with_derived_background(
        seeds: NodeSeeds, result: Result, progress: ProgressCallback
    ) -> Result:
        """Seed the background, as the last label, wherever `result` is far from every object."""
        is_background = result.labels.reshape(image.shape) == 0
        depths = ndi.distance_transform_edt(is_background, image.spacing)
        background_label = seeds.label_count + 1
        fixed_labels = np.int32(background_label) * (depths > _BACKGROUND_DEPTH * depths.max())
        painted = replace(seeds, ids=np.append(seeds.ids, 0), has_unpainted_background=False)
        _, extended_seeds = _extend_seeds(painted, fixed_labels, image)
        if extended_seeds.label_count < background_label:
            return result
        result = segment_with_sam(extended_seeds, scale_progress(progress, 0.2, 1))
        return replace(result, labels=result.labels * (result.labels < background_label))

    return segment_with_sam


def _revert_contradicted_changes(
    sam_labels: np.ndarray, labels: np.ndarray, seeds: NodeSeeds
) -> np.ndarray:
    """Restore `labels` in each wide region that SAM changed against a seed, in 2D."""
    square = np.ones((_EROSION_WIDTH, _EROSION_WIDTH), bool)
    components = ndi.label(ndi.binary_opening(sam_labels != labels, square))[0]
    is_reverted = np.isin(components, components.ravel()[seeds.indices]) & (components > 0)
    return np.where(is_reverted, labels, sam_labels)


def _erode_changes(sam_labels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `sam_labels` in the interior of the regions that SAM changed, and 0 elsewhere."""
    is_changed = (sam_labels > 0) & (sam_labels != labels)
    is_interior = np.zeros_like(is_changed)
    square = np.ones((_EROSION_WIDTH, _EROSION_WIDTH), bool)
    for axis in range(3):
        is_interior |= ndi.binary_erosion(is_changed, np.expand_dims(square, axis))
    return np.where(is_interior, sam_labels, 0)


def _extend_seeds(
    seeds: NodeSeeds, fixed_labels: np.ndarray, image: NormalizedImage
) -> tuple[np.ndarray, NodeSeeds]:
    """Add the nonzero `fixed_labels` to `seeds`. `fixed_labels` is overwritten at the seeds.

    Returns
    -------
    original_labels : ndarray of int32
        The label in `seeds` for each new label, since the new labels are consecutive.
    extended_seeds : NodeSeeds
    """
    fixed_labels.ravel()[seeds.indices] = seeds.labels
    is_fixed = fixed_labels != 0
    indices = np.flatnonzero(is_fixed if image.mask is None else is_fixed & image.mask)
    labels = fixed_labels.ravel()[indices]
    is_used = np.bincount(labels, minlength=1) > 0
    original_labels = np.append(0, np.flatnonzero(is_used)).astype(np.int32)
    new_labels = np.cumsum(is_used, dtype=np.int32)[labels]
    ids = seeds.ids[original_labels]
    return original_labels, replace(seeds, indices=indices, labels=new_labels, ids=ids)


def _build_result(labels: np.ndarray, image: NormalizedImage, note: str, prior: str) -> Result:
    """Wrap labels that have no scores. Their confidence grows with the distance from a border."""

    def compute_confidence() -> np.ndarray:
        return compute_border_distances(labels, image.spacing).ravel() / _FULL_CONFIDENCE_DEPTH

    return Result(labels.ravel(), compute_confidence, note, diagnostics={"prior": prior})


def _annotate_result(result: Result, remark: str, prior: str | None) -> Result:
    diagnostics = {**result.diagnostics, "prior": prior}
    return replace(result, note=f"{result.note}; {remark}", diagnostics=diagnostics)


def _build_correction_graph(
    image: NormalizedImage, sigma: float | None, boundary_type: str
) -> GridGraph:
    offsets = get_neighbor_offsets(image.shape)
    costs = compute_edge_costs(image, offsets, sigma, _EDGE_MODELS[boundary_type])
    return build_conductance_graph(image, offsets, costs, _BETA)
