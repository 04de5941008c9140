import numpy as np
import pytest

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.workspace.roi import RoiPolygon, get_roi_bounds, rasterize_roi

TRIANGLE = RoiPolygon((1, 2), ((1.4, 1.5), (7.5, 1.5), (7.5, 7.6)))
RECTANGLE = RoiPolygon((0, 2), ((2, 0), (2, 30), (4, 30), (4, 0)))


def test_polygons_on_different_planes_are_intersected():
    box = get_roi_bounds((TRIANGLE, RECTANGLE), (9, 9, 9))
    assert box == BoundingBox((2, 2, 2), (5, 8, 8))
    assert (rasterize_roi((TRIANGLE, RECTANGLE), box) == np.tri(6, dtype=bool)).all()


def test_roi_outside_image_is_rejected():
    with pytest.raises(InvalidInputError, match="outside the image"):
        get_roi_bounds((TRIANGLE, RECTANGLE), (2, 9, 9))
