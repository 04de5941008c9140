"""Merge basins into objects of about the examples' size, and select the plausible ones.

The constants were selected by a coarse search on the 2D and 3D images of the instances benchmark.
Sizes are relative to the typical object, and heights to the peaks that they separate.
"""

from dataclasses import dataclass

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.methods.examples.basin_graph import BasinGraph
from napari_graphseg.methods.examples.instance_maps import InstancePredictor
from napari_graphseg.methods.examples.options import ExampleOptions
from napari_graphseg.solvers.connected_components import find_root

# Two regions merge if their saddle exceeds a fraction of the lower peak. The fraction rises with
# each doubling of the smaller region and of the union. Averaging planes makes valleys shallower.
_SADDLE_RATIO = {2: 0.6, 3: 0.74}
_RATIO_PER_PART_OCTAVE = 0.1
_RATIO_PER_UNION_OCTAVE = 0.04
_PART_OCTAVE_RANGE = (-4.0, 1.0)
_UNION_OCTAVE_RANGE = (-2.0, 2.0)
_MAX_SADDLE_RATIO = 0.92
_SAME_STROKE_SADDLE_RATIO = 0.15
_MIN_PROMINENCE = 0.02
_PASS_COUNT = 2  # a merge changes the sizes, so rejected edges are examined again

# An object's evidence is its peak height, times its mean probability, times a power of its size.
_MIN_EVIDENCE = 0.26
_SIZE_EXPONENT = 0.25
_MIN_SIZE = 0.08

_NO_STROKE = -1
_MIN_STROKE_SHARE = 0.2  # a stroke claims the basins that contain this fraction of it
# The heights at which a background stroke acts, relative to a saddle or to an object's peak.
_CUT_HEIGHT = 0.75
_REMOVAL_HEIGHT = 0.5
_PEAK_HEIGHT = 0.85
_OUTLINE_HEIGHT = 0.25  # a cut through the middle of an object descends to this
_MIN_WHOLE_SIZE = 0.65  # well above the half of an object that a stroke through its peak leaves


@dataclass(frozen=True, eq=False)
class Grouping:
    """N objects, in the order of their peaks in the image.

    Attributes
    ----------
    object_of_basin : (B + 1,) ndarray of int
        The object 1..N of each basin, or 0. The last entry is for `NO_BASIN`.
    peak_indices, pixel_counts, class_ids, scores : (N,) ndarray
    """

    object_of_basin: np.ndarray
    peak_indices: np.ndarray
    pixel_counts: np.ndarray
    class_ids: np.ndarray
    scores: np.ndarray


def group_basins(
    graph: BasinGraph,
    predictor: InstancePredictor,
    spacing: tuple[float, ...],
    options: ExampleOptions,
) -> Grouping:
    """Find the objects. The contacts of `graph` refer to `Guidance.strokes`.

    A few examples give only a rough size. So the typical size is the geometric mean of theirs and
    of that of the objects in a first pass.
    """
    example_count = predictor.guidance.examples.size / np.prod(spacing)
    saddle_ratio = _SADDLE_RATIO[len(spacing)]
    first_pass = _find_objects(graph, predictor, saddle_ratio, example_count, ExampleOptions())
    counts = np.sort(first_pass.pixel_counts)
    found_count = example_count
    if counts.size:  # the median, weighted by size so that debris does not count
        found_count = counts[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    typical_count = np.sqrt(example_count * found_count)
    return _find_objects(graph, predictor, saddle_ratio, typical_count, options)


def _find_objects(
    graph: BasinGraph,
    predictor: InstancePredictor,
    saddle_ratio: float,
    typical_count: float,
    options: ExampleOptions,
) -> Grouping:
    strokes = predictor.guidance.object_strokes
    is_background = graph.contact_strokes >= len(strokes)
    owners = _claim_basins(graph, ~is_background)
    order = np.argsort(-graph.saddle_heights, kind="stable")
    order = order[~_flag_cut_edges(graph, is_background)[order]]
    roots = np.arange(len(graph), dtype=np.uint32)
    _merge_basins(
        roots,
        graph.edges[order].astype(np.uint32),
        graph.saddle_heights[order],
        graph.peak_heights,
        graph.pixel_counts / typical_count,
        owners,
        saddle_ratio,
    )

    # These arrays have an entry for each basin, which is meaningful at the root of each object.
    pixel_counts = np.bincount(roots, graph.pixel_counts, len(graph))
    class_sums = np.array([np.bincount(roots, sums, len(graph)) for sums in graph.class_sums.T])
    scores = np.minimum(class_sums.sum(axis=0) / np.maximum(pixel_counts, 1), 1)
    sizes = pixel_counts / typical_count
    evidence = graph.peak_heights * scores * np.minimum(sizes, 1) ** _SIZE_EXPONENT
    is_object = (evidence > _MIN_EVIDENCE) & (sizes > _MIN_SIZE)
    is_painted = (owners != _NO_STROKE) & (pixel_counts > 0)
    is_contact = is_background & (is_object | is_painted)[roots[graph.contact_basins]]
    is_object[_find_struck_objects(graph, is_contact, roots, sizes)] = False
    is_object |= is_painted
    is_object &= pixel_counts >= (options.min_size or 0)
    is_object &= pixel_counts <= (options.max_size or np.inf)
    if options.exclude_border:
        is_object[roots[graph.is_on_border]] = False

    class_ids = np.array(predictor.class_ids)[class_sums.argmax(axis=0)]
    class_ids[is_painted] = [strokes[owner].label_id for owner in owners[is_painted]]
    objects = np.flatnonzero(is_object)
    objects = objects[np.argsort(graph.peak_indices[objects])]
    object_of_root = np.zeros(len(graph), np.int32)
    object_of_root[objects] = np.arange(1, len(objects) + 1)
    return Grouping(
        np.append(object_of_root[roots], np.int32(0)),
        graph.peak_indices[objects],
        pixel_counts[objects],
        class_ids[objects],
        scores[objects],
    )


def _claim_basins(graph: BasinGraph, is_selected: np.ndarray) -> np.ndarray:
    """Return the stroke that owns each basin, among the selected contacts, or `_NO_STROKE`."""
    strokes = graph.contact_strokes[is_selected]
    counts = graph.contact_counts[is_selected]
    max_counts = np.zeros(strokes.max(initial=0) + 1, np.int64)
    np.maximum.at(max_counts, strokes, counts)
    shares = counts / np.bincount(strokes, counts)[strokes]
    order = np.argsort(shares, kind="stable")  # the largest share is assigned last
    order = order[((shares >= _MIN_STROKE_SHARE) | (counts == max_counts[strokes]))[order]]
    owners = np.full(len(graph), _NO_STROKE)
    owners[graph.contact_basins[is_selected][order]] = strokes[order]
    return owners


def _flag_cut_edges(graph: BasinGraph, is_background: np.ndarray) -> np.ndarray:
    """Flag the edges whose basins both touch a background stroke at about their saddle."""
    heights = np.zeros(len(graph), np.float32)
    np.maximum.at(
        heights, graph.contact_basins[is_background], graph.contact_heights[is_background]
    )
    return np.asarray(heights[graph.edges].min(axis=1) > _CUT_HEIGHT * graph.saddle_heights)


def _find_struck_objects(
    graph: BasinGraph, is_selected: np.ndarray, roots: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """List the objects whose interior a background stroke reaches, unless it is a cut.

    A cut leaves at least two whole objects: ones that are large, or whose peak it misses. A stroke
    that passes near a peak and stays away from the outline is not a cut.
    """
    strokes = graph.contact_strokes[is_selected]
    objects = roots[graph.contact_basins[is_selected]]
    ratios = graph.contact_heights[is_selected] / graph.peak_heights[objects]
    is_fragment = (sizes < _MIN_WHOLE_SIZE) & np.isin(
        np.arange(len(graph)), objects[ratios > _PEAK_HEIGHT]
    )
    is_whole = ~is_fragment[objects]
    whole_strokes, _ = np.unique([strokes[is_whole], objects[is_whole]], axis=1)
    is_cut = np.bincount(whole_strokes, minlength=strokes.max(initial=0) + 1)[strokes] > 1
    min_heights = np.full(graph.contact_strokes.max(initial=0) + 1, np.inf)
    np.minimum.at(min_heights, graph.contact_strokes, graph.contact_min_heights)
    is_interior = min_heights[strokes] > _OUTLINE_HEIGHT * graph.peak_heights[objects]
    is_cut &= ~(is_interior & (ratios > _CUT_HEIGHT))
    return np.asarray(objects[(ratios > _REMOVAL_HEIGHT) & ~(is_cut & is_whole)])


@jit_kernel
def _merge_basins(
    parents: np.ndarray,
    edges: np.ndarray,
    saddles: np.ndarray,
    peaks: np.ndarray,
    sizes: np.ndarray,
    owners: np.ndarray,
    base_ratio: float,
) -> None:
    """Point `parents` at the roots, which have the highest peaks. Updates `sizes` and `owners`."""
    for _ in range(_PASS_COUNT):
        for edge in range(len(edges)):
            high = find_root(parents, edges[edge, 0])
            low = find_root(parents, edges[edge, 1])
            if high == low:
                continue
            if peaks[high] < peaks[low]:
                high, low = low, high
            ratio = _compute_saddle_ratio(sizes[high], sizes[low], base_ratio)
            if owners[high] != _NO_STROKE and owners[low] != _NO_STROKE:
                if owners[high] != owners[low]:
                    continue
                ratio = min(ratio, _SAME_STROKE_SADDLE_RATIO)
            if saddles[edge] > min(ratio * peaks[low], peaks[low] - _MIN_PROMINENCE):
                parents[low] = high
                sizes[high] += sizes[low]
                owners[high] = max(owners[high], owners[low])
    for basin in range(len(parents)):
        parents[basin] = find_root(parents, np.uint32(basin))


@jit_kernel
def _compute_saddle_ratio(first_size: float, second_size: float, base_ratio: float) -> float:
    part = np.log2(min(first_size, second_size))
    union = np.log2(first_size + second_size)
    part = min(max(part, _PART_OCTAVE_RANGE[0]), _PART_OCTAVE_RANGE[1])
    union = min(max(union, _UNION_OCTAVE_RANGE[0]), _UNION_OCTAVE_RANGE[1])
    ratio = base_ratio + _RATIO_PER_PART_OCTAVE * part + _RATIO_PER_UNION_OCTAVE * union
    return float(min(ratio, _MAX_SADDLE_RATIO))
