"""The table of a project, with the names and classes of its objects."""

from collections.abc import Mapping

from napari_graphseg.core.progress import ProgressCallback, ignore_progress, scale_progress
from napari_graphseg.measurement.classes import count_components
from napari_graphseg.measurement.objects import measure_labels
from napari_graphseg.measurement.table import MeasurementTable
from napari_graphseg.workspace.replay import ReplayResult
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import Work

_MEASURING_FRACTION = 0.8


def measure_project(
    result: ReplayResult, work: Work, source: Source, progress: ProgressCallback = ignore_progress
) -> MeasurementTable:
    """Measure the labels of `result` on `source`, which is that of `work` with its geometry.

    In the Classes task, each row also has the number of its connected regions.
    """
    table = measure_labels(
        result.labels,
        source,
        scale_progress(progress, 0, _MEASURING_FRACTION),
        result.background,
        names=result.names,
        classes=resolve_class_names(result.object_classes, work.seed_names),
        parents=work.lineage.parents if work.lineage.has_tracks else None,
    )
    if work.task is not Task.CLASSES:
        return table
    count_progress = scale_progress(progress, _MEASURING_FRACTION, 1)
    counts = count_components(result.labels, source, count_progress, result.background)
    return table.with_column("object_count", counts)


def resolve_class_names(
    object_classes: Mapping[int, int], class_names: Mapping[int, str]
) -> dict[int, str]:
    """Map each object id to the name of its class or, if that has none, to the class's label."""
    return {key: class_names.get(label, str(label)) for key, label in object_classes.items()}
