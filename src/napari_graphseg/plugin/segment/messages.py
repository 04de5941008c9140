"""The status messages of the preview."""

import numpy as np
from napari.layers import Labels

from napari_graphseg.core.sparse_labels import get_label_ids
from napari_graphseg.plugin.controls.status import format_count
from napari_graphseg.plugin.segment.input_panel import InputSnapshot
from napari_graphseg.plugin.segment.preview_state import PendingRequest
from napari_graphseg.workspace.preview_result import PreviewResult
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.view_preview import ViewPreview
from napari_graphseg.workspace.work import SegmentationRequest

NO_SEEDS_MESSAGE = "There are no seeds yet. Choose a task or press New seeds layer, then paint."
TOO_LARGE_MESSAGE = (
    "This is too large for a live preview. Press Segment, or select a region, one slice or a "
    "coarser level."
)
COARSER_LEVEL_MESSAGE = "This method is too slow at full resolution. Selecting a coarser Level…"
_PAINT_IN_2D_MESSAGE = (
    "Switch to the 2D view to paint seeds. In 3D, the brush paints only on labels."
)
_NEXT_STEPS = {
    Task.PAINTED_OBJECTS: "Correct it with more strokes, or commit it.",
    Task.ALL_OBJECTS: "Paint a missed object, or press G and paint a false one.",
    Task.CLASSES: "Correct it with more strokes, or export it.",
}


def describe_missing_seeds(
    snapshot: InputSnapshot, request: SegmentationRequest, *, is_3d_view: bool = False
) -> str:
    """Return what the user must paint before `request` can be solved."""
    work = request.work
    if request.box.size == 0:
        return "This slice is outside the region."
    if not request.has_unmasked_pixels:
        return "Every pixel here is committed or masked."
    if snapshot.seeds is None:
        return NO_SEEDS_MESSAGE
    if is_3d_view and isinstance(snapshot.seeds, Labels):
        return _PAINT_IN_2D_MESSAGE
    is_restricted = work.stepped_axes or work.region or work.mask is not None
    location = " here" if is_restricted else ""
    if work.task is Task.ALL_OBJECTS:
        if request.committed_ids:
            return "These objects are committed. Paint a missed one to search again."
        if request.label_ids:
            return f"Now press G and paint a stroke inside each of a few objects{location}."
        return f"Paint a stroke inside each of a few objects{location}, as examples."
    if not work.background:
        return f"Paint at least two classes{location}. N selects an unused label."
    if not len(request.seeds) and work.capabilities.supports_unpainted_background:
        return f"No seeds{location} yet. Paint a stroke inside an object."
    if not len(request.seeds):
        return (
            f"No seeds{location} yet. "
            f"Paint the background with label {work.background}, then press N."
        )
    if request.label_ids == [work.background] and request.committed_ids:
        return f"Paint the next object{location}. N selects an unused label."
    if request.label_ids == [work.background]:
        return f"Now paint an object{location} with a second label. N selects an unused one."
    return f"Now press G and paint the background{location}, as a second label."


def describe_result(request: SegmentationRequest, result: PreviewResult) -> str:
    """Return what was segmented, the elapsed time, the method's note and the next step."""
    task = request.work.task
    count_text = format_label_count(result.label_count, task)
    sentences = [f"Segmented {count_text} in {result.elapsed_seconds:.2f} s."]
    if note := result.solution.note.rstrip("."):
        sentences.append(f"{note[0].upper()}{note[1:]}.")
    return " ".join([*sentences, _NEXT_STEPS[task]])


def describe_draft(pending: PendingRequest, draft: np.ndarray | ViewPreview) -> str:
    """Return what an approximate preview has, and what follows it."""
    if not isinstance(draft, ViewPreview):
        return "Showing a coarse preview. Refining…"
    if not pending.ends_with_draft:
        return "Showing a preview on this slice. Segmenting the rest…"
    work = pending.request.work
    count = len(get_label_ids(draft.labels) - {work.preview_background})
    size = " × ".join(str(length) for length in draft.box.shape if length > 1)
    return (
        f"Previewing {format_label_count(count, work.task)} in {size} pixels of the view. "
        "Segment, Commit and saving labels process the whole image."
    )


def format_label_count(count: int, task: Task) -> str:
    """Format the number of objects or classes.

    Examples
    --------
    >>> format_label_count(3, Task.CLASSES), format_label_count(1, Task.ALL_OBJECTS)
    ('3 classes', '1 object')
    """
    if task is not Task.CLASSES:
        return format_count(count, "object")
    return "1 class" if count == 1 else f"{count} classes"
