import numpy as np
import pandas as pd
import pytest
from napari.utils._proxies import PublicOnlyProxy
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from napari_graphseg.plugin.controls.table_button import show_object_table
from napari_graphseg.plugin.layers.label_names import set_label_names
from napari_graphseg.plugin.table.coloring import SELECTION_COLOR
from napari_graphseg.plugin.table.widget import TableWidget

LEFT_BUTTON = Qt.MouseButton.LeftButton


def make_squares(ids=(1, 2, 3), dtype=np.uint8):
    """Return squares of 36, 4 and 16 pixels. The last touches the border."""
    labels = np.zeros((20, 30), dtype)
    labels[2:8, 2:8] = ids[0]
    labels[10:12, 12:14] = ids[1]
    labels[16:, 20:24] = ids[2]
    return labels


def get_displayed_ids(table):
    return table.measurement.result.table.rows["label"][table.view.displayed_rows].tolist()


@pytest.fixture
def table(qtbot, viewer_model):
    widget = TableWidget(PublicOnlyProxy(viewer_model))
    qtbot.addWidget(widget.native)
    yield widget
    widget.set_open(False)


def test_export_has_the_filtered_rows_in_their_order(
    table, viewer_model, wait_until_idle, tmp_path
):
    transforms = {"scale": (0.5, 0.5), "units": ("um", "um")}
    viewer_model.add_image(make_squares() * 10, name="a", **transforms)
    layer = viewer_model.add_labels(make_squares(), **transforms)
    set_label_names(layer, {1: "=big"})
    wait_until_idle(table)
    assert table.count_label.value == "3 objects"
    table.view.sortByColumn(2, Qt.SortOrder.AscendingOrder)
    assert get_displayed_ids(table) == [2, 3, 1]
    table.filters.minimum.value = "2"
    table.filters.minimum.native.editingFinished.emit()
    assert table.count_label.value == "2 of 3 objects"
    table.export_rows(tmp_path / "a.csv")
    wait_until_idle(table)
    rows = pd.read_csv(tmp_path / "a.csv").fillna("")[["area (µm²)", "mean a", "name"]]
    assert rows.to_numpy().tolist() == [[4, 30, ""], [9, 10, "'=big"]]
    table.filters.exclude_border.value = True
    assert get_displayed_ids(table) == [1]
    table.filters.maximum.value = "1,5"
    table.filters.maximum.native.editingFinished.emit()
    assert table.filters.summary.is_error
    table.filters.clear_button.native.click()
    assert get_displayed_ids(table) == [2, 3, 1]


def test_table_follows_edits_and_removal(table, viewer_model, wait_until_idle):
    layer = viewer_model.add_labels(make_squares())
    wait_until_idle(table)
    table.filters.set_range(10, np.inf)
    layer.fill((2, 2), 0)
    wait_until_idle(table)
    assert table.count_label.value == "1 of 2 objects"
    layer.undo()
    wait_until_idle(table)
    assert get_displayed_ids(table) == [1, 3]
    viewer_model.layers.remove(layer)
    wait_until_idle(table)
    assert table.count_label.value == "No labels"
    viewer_model.add_labels(np.stack([make_squares()] * 2))
    wait_until_idle(table)
    assert table.count_label.value == "3 objects"  # A volume has no area to filter by.


@pytest.mark.parametrize(("ids", "dtype"), [((1, 2, 255), np.uint8), ((1, 2, 70000), np.int32)])
def test_colors_show_values_and_are_restored(table, viewer_model, wait_until_idle, ids, dtype):
    layer = viewer_model.add_labels(make_squares(ids, dtype))
    original = layer.colormap
    wait_until_idle(table)
    table.filters.use_colors.value = True
    largest, smallest, _ = layer.colormap.map(np.array(ids, dtype))
    assert_allclose(largest, (0.993, 0.906, 0.144, 1), atol=0.02)  # the ends of viridis
    assert_allclose(smallest, (0.267, 0.005, 0.329, 1), atol=0.02)
    table.filters.exclude_border.value = True
    assert_array_equal(layer.colormap.map(np.array(ids, dtype))[:, 3], [1, 1, 0])
    table.set_open(False)
    assert layer.colormap is original


def test_preview_is_listed_with_the_committed_objects(
    table, widget, viewer_model, three_disks, run_segmentation, wait_until_idle
):
    viewer_model.add_image(three_disks.image)
    seeds = viewer_model.add_labels(np.where(three_disks.seeds == 4, 0, three_disks.seeds))
    widget.inputs.method.value = "random-walker"
    run_segmentation(widget)
    wait_until_idle(table)
    assert get_displayed_ids(table) == [2, 3]
    widget.commits.commit_objects()
    wait_until_idle(widget)
    seeds.data = np.where(np.isin(three_disks.seeds, (1, 4)), three_disks.seeds, 0)
    run_segmentation(widget)
    wait_until_idle(table)
    assert get_displayed_ids(table) == [2, 3, 4]


def test_clicks_link_rows_and_objects(viewer, wait_until_idle):
    frames = np.stack([make_squares(), make_squares()[::-1]])
    layer = viewer.add_labels(frames, axis_labels=("t", "y", "x"))
    table = show_object_table(viewer)
    assert show_object_table(viewer) is table
    wait_until_idle(table)
    assert table.count_label.value == "6 objects on 2 frames"
    view = table.view
    QTest.mouseClick(
        view.viewport(), LEFT_BUTTON, pos=view.visualRect(view.model().index(4, 0)).center()
    )
    assert viewer.dims.current_step[0] == 1
    assert_allclose(layer.get_color(2), SELECTION_COLOR)

    viewer.scene.camera.center = (0, 14.5, 4.5)
    canvas = viewer.window._qt_viewer.canvas.native
    QTest.mouseClick(canvas, LEFT_BUTTON, pos=canvas.rect().center())
    assert view.currentIndex().row() == 3

    histogram = table.filters.histogram
    QTest.mousePress(histogram, LEFT_BUTTON, pos=histogram.rect().center())
    QTest.mouseRelease(histogram, LEFT_BUTTON, pos=QPoint(histogram.width() - 1, 5))
    assert get_displayed_ids(table) == [1, 1]
