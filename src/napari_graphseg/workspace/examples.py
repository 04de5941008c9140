"""Fits a model to the strokes and the committed objects of a project."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.workspace.found_objects import get_known_objects
from napari_graphseg.workspace.session_cache import squeeze_channel_axis
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import SegmentationRequest, Work

if TYPE_CHECKING:
    from napari_graphseg.models import Model


def fit_model(
    work: Work, *, instances: bool | None = None, boxes: Sequence[BoundingBox] | None = None
) -> "Model":
    """Fit a model to the examples on all frames of `work`, in addition to those of its model.

    Parameters
    ----------
    work : Work
    instances : bool, optional
        Whether the model finds objects instead of classes. By default it does for
        `Task.ALL_OBJECTS`. This is ignored if `work` has a model.
    boxes : sequence of BoundingBox, optional
        The parts of the image that supply the examples. By default, all of `work.list_boxes`.

    Raises
    ------
    InvalidInputError
        If `work` has neither examples nor a model.
    """
    from napari_graphseg.models import fit  # defers importing numba

    if work.model is not None:
        instances = work.model.instances
    elif instances is None:
        instances = work.task is Task.ALL_OBJECTS
    requests = _list_annotated_requests(work, boxes, includes_committed=instances)
    spacing = work.source.physical_spacing
    images = []
    channel_axis = None
    for request in requests:
        image, channel_axis = squeeze_channel_axis(work.source.read_box(request.box))
        images.append(image)
    seeds = [request.get_dense_seeds() for request in requests]
    known = [get_known_objects(request) if instances else None for request in requests]
    if work.model is not None:
        model = work.model
        for image, image_seeds, objects in zip(images, seeds, known, strict=True):
            model = model.add_examples(
                image, image_seeds, spacing=spacing, channel_axis=channel_axis, known=objects
            )
        options = replace(model.options, **work.object_filters)
        return replace(model, options=options, class_names={**model.class_names, **work.seed_names})
    if not requests:
        raise InvalidInputError("There are no examples to fit a model to. Paint some strokes.")
    filters = work.object_filters if instances else {}
    return fit(
        images,
        seeds,
        spacing=spacing,
        channel_axis=channel_axis,
        rgb=work.source.rgb,
        instances=instances,
        known=known,
        class_names=work.seed_names,
        **filters,
    )


def _list_annotated_requests(
    work: Work, boxes: Sequence[BoundingBox] | None, *, includes_committed: bool
) -> list[SegmentationRequest]:
    if not includes_committed:
        work = replace(work, committed=None)
    requests = map(work.create_request, boxes or replace(work, model=None).list_boxes())
    return [request for request in requests if len(request.seeds) or request.committed_ids]
