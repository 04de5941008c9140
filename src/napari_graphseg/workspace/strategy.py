"""How a request is solved when its box is too large for a pass over it after each stroke."""

from napari_graphseg.methods import get_method
from napari_graphseg.windowed import selection
from napari_graphseg.workspace.task import CLASSES_OPTION, INSTANCES_OPTION
from napari_graphseg.workspace.work import SegmentationRequest, Work


def is_large(request: SegmentationRequest) -> bool:
    """Return whether a pass over the whole box is too slow to follow each stroke."""
    return request.box.size > selection.MAX_WHOLE_IMAGE_PIXELS


def uses_examples(work: Work) -> bool:
    """Return whether the strokes or a model are examples, so any pixel may get their labels."""
    has_option = any(map(work.options.get, (INSTANCES_OPTION, CLASSES_OPTION)))
    return (has_option or work.model is not None) and work.capabilities.supports_blockwise


def uses_windows(request: SegmentationRequest) -> bool:
    """Return whether the box is large, and its objects are first solved in windows around them."""
    work = request.work
    has_background = request.has_unpainted_background or work.background in request.label_ids
    if uses_examples(work) or not has_background:
        return False
    options = {**work.options, **work.arrays}
    return selection.uses_windows(get_method(work.method), options, request.box.size)


def previews_view_only(request: SegmentationRequest) -> bool:
    """Return whether a stroke updates only the visible pixels, and the rest waits for Segment."""
    return is_large(request) and uses_examples(request.work)
