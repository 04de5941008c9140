"""Vector annotations, such as ImageJ ROIs and GeoJSON features, and their rasterization."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.annotations.class_ids import assign_class_ids, normalize_class_name
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.validation import validate_available_memory

_MAX_LABEL_ID = 2**32 - 1
_MIN_LINE_RADIUS = 0.5
_TILE_SHAPE = (1024, 1024)  # bounds the temporary memory for one large outline


@dataclass(frozen=True, eq=False)
class Outline:
    """A polygon, line or point set in one plane.

    Attributes
    ----------
    geometry : shapely.Geometry
        In (x, y), where the first pixel covers the square from (0, 0) to (1, 1).
    position : dict of str to int
        The index along each of the axes T and Z for which the file states one.
    label_id : int or None
        The id that the file states.
    name, class_name : str
        Empty if the file states none.
    line_width : float
        In pixels.
    """

    geometry: shapely.Geometry
    position: dict[str, int]
    label_id: int | None = None
    name: str = ""
    class_name: str = ""
    line_width: float = 0.0


def assign_label_ids(
    outlines: Sequence[Outline], *, by_class: bool
) -> tuple[list[int], dict[int, str]]:
    """Return the id of each outline, and the class names of ids that were assigned by class.

    Stated ids take precedence. If `by_class`, outlines of one class share an id. Any other outline
    gets the next unused id.
    """
    stated_ids = [outline.label_id for outline in outlines if outline.label_id is not None]
    if not all(0 < label_id <= _MAX_LABEL_ID for label_id in stated_ids):
        raise InvalidInputError(f"it has a label id that is not in 1..{_MAX_LABEL_ID}.")
    names = [normalize_class_name(outline.class_name) for outline in outlines]
    if by_class and not stated_ids and any(names):
        if not all(names):
            raise InvalidInputError(
                f"{names.count('')} of its {len(names)} outlines have no class or name. "
                "Give one to each outline, or to none."
            )
        class_ids = assign_class_ids(names)
        return [class_ids[name] for name in names], {key: name for name, key in class_ids.items()}
    unused_ids = iter(range(max(stated_ids, default=0) + 1, 2 * _MAX_LABEL_ID))
    return [outline.label_id or next(unused_ids) for outline in outlines], {}


def rasterize_outlines(
    outlines: Sequence[Outline], label_ids: Sequence[int], like: ImageFile
) -> np.ndarray:
    """Label the pixels of `like` whose centers the outlines cover. Smaller outlines are on top."""
    if not outlines:
        raise InvalidInputError("it has no outline.")
    dtype = np.min_scalar_type(max(label_ids))
    validate_available_memory(int(np.prod(like.label_shape, dtype=float)) * dtype.itemsize)
    labels = np.zeros(like.label_shape, dtype)
    areas = shapely.area([outline.geometry for outline in outlines])
    for index in np.argsort(-areas, kind="stable"):
        outline = outlines[index]
        plane = labels[_get_plane_index(outline, index + 1, like)]
        if not _draw_outline(plane, outline, label_ids[index]):
            raise InvalidInputError(
                f"its outline {index + 1} spans {outline.geometry.bounds} in (x, y), which is "
                f"outside the image of {plane.shape[1]} x {plane.shape[0]} pixels."
            )
    return labels


def _get_plane_index(outline: Outline, number: int, like: ImageFile) -> tuple[int, ...]:
    for axis in "TZ":
        length = like.sizes.get(axis, 1)
        if axis not in outline.position and length > 1:
            raise InvalidInputError(
                f"its outline {number} has no position along {axis}, of length {length}."
            )
        if not 0 <= outline.position.get(axis, 0) < length:
            raise InvalidInputError(
                f"its outline {number} is at index {outline.position[axis]} along {axis}, "
                f"of length {length}."
            )
    return tuple(outline.position.get(axis, 0) for axis in like.label_axes[:-2])


def _draw_outline(plane: np.ndarray, outline: Outline, label_id: int) -> bool:
    """Draw `outline` on `plane`, and return whether it overlaps the plane."""
    geometry = outline.geometry
    if not np.isfinite(geometry.bounds).all():
        return False
    plane_box = BoundingBox.from_shape(plane.shape)
    dimension = shapely.get_dimensions(geometry)
    if dimension == 1:
        geometry = geometry.buffer(max(outline.line_width / 2, _MIN_LINE_RADIUS))
    if dimension > 0:
        corners = np.clip(np.reshape(geometry.bounds, (2, 2))[:, ::-1], 0, plane.shape)
        shapely.prepare(geometry)
        covers_center = False
        for tile in (BoundingBox.from_points(corners - 0.5) & plane_box).iter_tiles(_TILE_SHAPE):
            rows, columns = np.ogrid[tile.slices]
            is_inside = shapely.intersects_xy(geometry, columns + 0.5, rows + 0.5)
            plane[tile.slices][is_inside] = label_id
            covers_center |= bool(is_inside.any())
        if covers_center:
            return True
        geometry = geometry.representative_point()
    points = np.floor(shapely.get_coordinates(geometry)[:, ::-1])
    pixels = points[plane_box.contains(points)].astype(np.intp)
    plane[tuple(pixels.T)] = label_id
    return bool(len(pixels))
