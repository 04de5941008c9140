"""The examples on which the adaptive method's coefficients are fitted: one for each window."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.commands.robustness import ALTERATIONS
from benchmarks.datasets import Case, read_cases, read_science_cases
from benchmarks.shapes import GENERATORS
from benchmarks.strokes import apply_few_style
from napari_graphseg.core.progress import ignore_progress
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.adaptive.object_features import ObjectFeatures
from napari_graphseg.methods.adaptive.options import AdaptiveOptions
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.methods.adaptive.pipeline import ObjectSegmenter

NO_BACKGROUND = "no background"
VARIANTS: dict[str, Callable[[Case], Case]] = {
    "few": lambda case: apply_few_style(case, 0),
    **ALTERATIONS,
    NO_BACKGROUND: lambda case: replace(case, seeds=case.seeds * (case.seeds != case.background)),
}
"""Changes to the seeds or the image of a case."""


@dataclass(frozen=True)
class Source:
    """The first `case_count` cases of a `dataset`, and their `weight` in the fit."""

    dataset: str
    weight: float
    case_count: int = 4
    variant: str = "original"


@dataclass(frozen=True, eq=False)
class Example:
    """One label's `features`, and (2, R) `true_counts` of unpainted pixels in it and outside."""

    features: ObjectFeatures
    true_counts: np.ndarray


def iter_examples(directory: Path, source: Source) -> Iterator[Example]:
    """Yield the windows of each object, grown as they would be for its true mask."""
    for case in map(VARIANTS[source.variant], _iter_cases(directory, source)):
        image = NormalizedImage(case.image, case.spacing, case.channel_axis)
        segmenter = ObjectSegmenter(image, AdaptiveOptions())
        regions = segmenter.region_of_pixel
        seeds = NodeSeeds.from_array(case.seeds, image, min_label_count=1)
        seeds = replace(seeds, has_unpainted_background=source.variant == NO_BACKGROUND)
        builder = segmenter.labeler.create_builder(
            SeedPoints.from_seeds(seeds), regions[seeds.indices], ignore_progress
        )
        region_count = builder.image.graph.region_count
        truth = (case.truth * (case.seeds == 0)).ravel()
        totals = np.bincount(regions[truth > 0], minlength=region_count)
        for label in builder.objects.object_labels:
            counts = np.bincount(regions[truth == seeds.ids[label]], minlength=region_count)
            true_counts = np.float32([counts, totals - counts])
            true_regions = np.flatnonzero(2 * counts > totals)
            is_in_window = builder.select_window(label)
            while seeds.ids[label] != case.background and len(true_regions):
                problem = builder.build_problem(label, is_in_window)
                features = ObjectFeatures(builder.image, problem)
                yield Example(features, true_counts[:, problem.regions] * problem.is_in_window)
                if not np.isin(problem.regions[features.is_cut], true_regions).any():
                    break
                found_regions = true_regions[is_in_window[true_regions]]
                is_in_window = builder.grow_window(is_in_window, found_regions)


def _iter_cases(directory: Path, source: Source) -> Iterator[Case]:
    if source.dataset in GENERATORS:
        return map(GENERATORS[source.dataset], range(source.case_count))
    if (directory / "science" / source.dataset).is_dir():
        cases = read_science_cases(directory / "science", source.dataset, "objects")
    else:
        cases = read_cases(directory / "cases", source.dataset)
    return iter(list(cases)[: source.case_count])
