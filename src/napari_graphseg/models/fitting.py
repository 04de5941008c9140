"""Fit a model to the strokes on one image or several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_graphseg.core.result import KnownObjects
from napari_graphseg.core.spacing import Spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.inputs import ImageLike, LabelsLike, get_label_array, resolve_frame
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.methods.examples.options import ExampleOptions
from napari_graphseg.models.acquisition import Acquisition
from napari_graphseg.models.model import Model, collect_examples, load_image


def fit(
    image: ImageLike | Sequence[ImageLike],
    seeds: LabelsLike | Sequence[LabelsLike],
    *,
    spacing: Spacing | None = None,
    channel_axis: int | None = None,
    lookalikes: bool = False,
    instances: bool = False,
    min_size: int | None = None,
    max_size: int | None = None,
    exclude_border: bool = False,
    rgb: bool | None = None,
    known: KnownObjects | Sequence[KnownObjects | None] | None = None,
    class_names: Mapping[int, str] | None = None,
) -> Model:
    """Fit a model that labels other images as the strokes label these.

    Parameters
    ----------
    image, seeds : array_like or ImageFile, or lists of them
        As in `segment`. With lists, an image need not have strokes of every label.
    spacing, channel_axis, rgb
        As in `segment`, for every image.
    lookalikes : bool
        Has no effect, because a model labels classes unless `instances` is True.
    instances, min_size, max_size, exclude_border
        As in `segment`.
    known : KnownObjects or list of them, optional
        With `instances`, the committed objects of each image, which are examples too.
    class_names : mapping of int to str, optional
        Names for the seed labels, which the tables of ``graphseg predict`` show.

    Returns
    -------
    Model

    Raises
    ------
    InvalidInputError
        If there is no example, or the images have different channels.

    Examples
    --------
    >>> rows, columns = np.indices((96, 96)) % 32 - 16
    >>> image = np.hypot(rows, columns) < 10
    >>> seeds = np.zeros(image.shape, np.uint8)
    >>> seeds[16, 12:20] = 2
    >>> seeds[32, 8:88] = 1
    >>> model = fit(image, seeds, instances=True)
    >>> len(model.predict(image[:64]).objects)
    6
    """
    options = ExampleOptions(
        instances=instances, min_size=min_size, max_size=max_size, exclude_border=exclude_border
    )
    first, *others = _list_painted_images(image, seeds, known, instances)
    first_image, first_seeds, first_known = first
    source = resolve_frame(first_image, spacing, channel_axis)
    # With an explicit rgb, every image has the same channels, even if a fourth one is constant.
    normalized = load_image(source, load_image(source, source.rgb if rgb is None else rgb).rgb)
    seed_array = source.resolve_labels(first_seeds, "seeds")
    examples = collect_examples(normalized, seed_array, first_known, None, instances)
    acquisition = Acquisition.from_input(source, spacing, normalized.rgb)
    model = Model(examples, acquisition, options)
    for other_image, other_seeds, other_known in others:
        model = model.add_examples(
            other_image, other_seeds, spacing, channel_axis, known=other_known
        )
    return replace(model, class_names=dict(class_names or {}))


def _list_painted_images(
    image: Any, seeds: Any, known: Any, instances: bool
) -> list[tuple[ImageLike, LabelsLike, KnownObjects | None]]:
    """Pair the arguments. An image with an example is first, because it sets the scale."""
    if not _is_image_list(image):
        return [(image, seeds, known)]
    known = [None] * len(image) if known is None else known
    for name, values in (("seeds", seeds), ("known", known)):
        if not isinstance(values, list | tuple) or len(values) != len(image):
            raise InvalidInputError(
                f"image is a list of {len(image)} images, so {name} must be a list of that length."
            )
    max_unpainted_id = BACKGROUND_ID if instances else 0
    return sorted(
        zip(image, seeds, known, strict=True),
        key=lambda entry: np.asarray(get_label_array(entry[1], "seeds")).max() <= max_unpainted_id,
    )


def _is_image_list(image: object) -> bool:
    """Return whether `image` is a list of images, as opposed to a list of one image's rows."""
    if not (isinstance(image, list | tuple) and image):
        return False
    return isinstance(image[0], ImageFile) or getattr(image[0], "ndim", 0) >= 2
