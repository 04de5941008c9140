import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt

from napari_graphseg.plugin.controls.scatter_plot import ScatterPlot


@pytest.fixture
def plot(qtbot):
    plot = ScatterPlot("Title")
    qtbot.addWidget(plot)
    plot.resize(200, 200)
    plot.set_points([[0, 0], [4, 4], [4, 0]], np.eye(3), draggable=[True, False, False], radius=3)
    return plot


def get_screen_point(plot, point):
    return QPoint(*plot.map_to_screen(point).round().astype(int).tolist())


def drag_point(qtbot, plot, start, stop):
    qtbot.mousePress(plot, Qt.MouseButton.LeftButton, pos=get_screen_point(plot, start))
    qtbot.mouseMove(plot, get_screen_point(plot, stop))
    qtbot.mouseRelease(plot, Qt.MouseButton.LeftButton, pos=get_screen_point(plot, stop))


def test_points_are_drawn_in_their_colors_with_y_up(plot):
    screenshot = plot.grab().toImage()
    names = [screenshot.pixelColor(get_screen_point(plot, point)).name() for point in plot.points]
    assert names == ["#ff0000", "#00ff00", "#0000ff"]
    assert get_screen_point(plot, [4, 4]).y() < get_screen_point(plot, [4, 0]).y()


def test_only_draggable_points_move_and_report(qtbot, plot):
    moves = []
    plot.moved.connect(lambda *move: moves.append(move))
    drag_point(qtbot, plot, [4, 4], [2, 2])
    drag_point(qtbot, plot, [0, 0], [1, 3])
    np.testing.assert_allclose(moves, [[0, 1, 3]], atol=0.05)
    np.testing.assert_allclose(plot.points, [[1, 3], [4, 4], [4, 0]], atol=0.05)


def test_one_point_is_centered_and_missing_ones_are_skipped(plot):
    plot.set_points([[7, 7], [np.nan, 1]], (1, 0, 0))
    assert get_screen_point(plot, [7, 7]).x() == 100
    assert plot.grab().toImage().pixelColor(get_screen_point(plot, [7, 7])).name() == "#ff0000"
