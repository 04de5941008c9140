import numpy as np
from numpy.testing import assert_array_equal

from napari_graphseg.core.bounding_box import BoundingBox


def test_stroke_removes_only_nearby_conflicting_propagated_seeds(disks, make_work):
    strokes = np.zeros_like(disks.seeds)
    strokes[24, 48] = 7  # on the seed of label 3, and 21 pixels from the background seeds
    strokes[6, 80] = 4  # 3 pixels from the background seeds
    work = make_work(disks.image, strokes, propagated_seeds=disks.seeds)
    actual = work.create_request(BoundingBox.from_shape(strokes.shape)).get_dense_seeds()
    rows, columns = np.indices(strokes.shape)
    is_removed = (disks.seeds == 3) | (np.hypot(rows - 6, columns - 80) < 12)
    assert_array_equal(actual, np.where(is_removed, strokes, disks.seeds))
