"""The geometry of splits and of reopened objects, on analytic shapes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from napari_graphseg.workspace.object_editing import find_contested_pixels, find_core, split_object


def make_ball_points(ndim, radius=10):
    offsets = np.indices((2 * radius + 1,) * ndim) - radius
    return np.argwhere((offsets**2).sum(axis=0) <= radius**2)


@pytest.mark.parametrize(("line_axis", "cut_axis"), [(1, 2), (2, 1), (2, 0), (0, 1)])
def test_cut_extends_through_volume(line_axis, cut_axis):
    points = make_ball_points(3)
    stroke = np.full((21, 3), 10)
    stroke[:, line_axis] = np.arange(21)
    stroke[:, cut_axis] = 13
    parts = split_object(points, stroke, (line_axis, cut_axis), (3, 1, 1))
    is_beside_cut = points[:, cut_axis] != 13
    assert_array_equal(parts[is_beside_cut], points[is_beside_cut, cut_axis] > 13)


def test_diagonal_stroke_of_one_pixel_cuts():
    points = make_ball_points(2)
    stroke = np.stack([np.arange(21), np.arange(21) + 3], axis=1)
    parts = split_object(points, stroke, (0, 1), (1, 1))
    offsets = points[:, 1] - points[:, 0]
    assert_array_equal(parts[offsets != 3], offsets[offsets != 3] > 3)


@pytest.mark.parametrize(("row_count", "column"), [(12, 10), (21, 19)], ids=["short", "grazing"])
def test_stroke_that_does_not_cross_divides_nothing(row_count, column):
    stroke = np.stack([np.arange(row_count), np.full(row_count, column)], axis=1)
    assert not split_object(make_ball_points(2), stroke, (0, 1), (1, 1)).any()


def test_click_separates_disconnected_component():
    points = np.concatenate([make_ball_points(2), make_ball_points(2, radius=4) + 30])
    parts = split_object(points, np.array([[34, 34]]), (0, 1), (1, 1))
    assert_array_equal(parts, points[:, 0] >= 30)


def test_core_of_ring_is_inside_it():
    points = make_ball_points(2, radius=20)
    points = points[np.linalg.norm(points - 20, axis=1) > 10]
    radii = np.linalg.norm(points[find_core(points, (1, 1))] - 20, axis=1)
    assert 12 < radii.min() <= radii.max() < 18


@pytest.mark.parametrize("points", [[[4, 7]], [[0, 3, 3], [1, 3, 3]]])
def test_tiny_object_has_core(points):
    assert find_core(np.array(points), np.ones(len(points[0]))).any()


@pytest.mark.parametrize(("column", "is_removed"), [(10, True), (1, False)])
def test_stroke_on_center_removes_component(column, is_removed):
    points = np.concatenate([make_ball_points(2), make_ball_points(2) + 30])
    is_contested, is_core = find_contested_pixels(points, np.array([[10, column]]), (1, 1))
    is_first = points[:, 0] < 30
    assert is_contested[is_first].all() == is_removed
    assert is_core[is_first].any() != is_removed
    assert not (is_contested | is_core)[~is_first].any()


def test_stroke_contests_only_its_side():
    points = np.argwhere(np.ones((11, 60)))
    is_contested, is_core = find_contested_pixels(points, np.array([[5, 2]]), (1, 1))
    assert is_contested[points[:, 1] < 25].all()
    assert not is_contested[points[:, 1] > 32].any()
    assert points[is_core, 1].min() > 45
