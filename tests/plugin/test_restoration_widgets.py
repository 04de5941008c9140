import threading

import dask.array as da
import numpy as np
import pytest
from napari.utils._proxies import PublicOnlyProxy
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog

from napari_graphseg import restoration
from napari_graphseg.plugin.restoration.colorize_widget import ColorizeWidget
from napari_graphseg.plugin.restoration.inpaint_widget import InpaintWidget
from napari_graphseg.restoration import colorize, inpaint

Y, X = np.mgrid[:48, :64]
DISK = np.hypot(Y - 24, X - 32) < 10
IMAGE = np.where(DISK, 200, 60).astype(np.uint8)
COLORS = {1: (0.2, 0.4, 1.0), 2: (1.0, 0.6, 0.2)}


@pytest.fixture
def wait_for_status(qtbot):
    def wait_and_check(widget, expected_message=None):
        qtbot.waitUntil(lambda: not widget.is_busy, timeout=300_000)
        if expected_message is None:
            assert widget.status.value.startswith(("Added", "Colorized")), widget.status.value
        else:
            assert expected_message in widget.status.value

    return wait_and_check


@pytest.fixture
def open_restoration_widget(qtbot, viewer_model):
    def create_widget(widget_class):
        widget = widget_class(PublicOnlyProxy(viewer_model))
        qtbot.addWidget(widget.native)
        return widget

    return create_widget


@pytest.fixture
def dialog_colors(monkeypatch):
    """The colors that the color dialog gives, in turn."""
    queue = list(COLORS.values())
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor.fromRgbF(*queue.pop(0)))
    return queue


def press(button):
    button.native.click()


def mark_disk(viewer_model, widget):
    for button, position in (
        (widget.object_button, (24, 32)),
        (widget.surroundings_button, (4, 4)),
    ):
        press(button)
        layer = viewer_model.layers.selection.active
        layer.paint(position, layer.selected_label)
    return layer


def color_disk(viewer_model, widget):
    for position in ((4, 4), (24, 32)):
        press(widget.add_button)
        layer = viewer_model.layers.selection.active
        layer.paint(position, layer.selected_label)
    return layer


def test_object_marked_with_strokes_is_removed_into_a_tagged_layer(
    viewer_model, open_restoration_widget, wait_for_status
):
    widget = open_restoration_widget(InpaintWidget)
    image = viewer_model.add_image(
        IMAGE.copy(), name="disk", scale=(2e4, 2e4), translate=(5, 7), gamma=2
    )
    mark_disk(viewer_model, widget)
    press(widget.run_button)  # before the hole has been selected
    wait_for_status(widget)
    result = viewer_model.layers["disk inpainted"]
    assert_array_equal(result.data, np.full_like(IMAGE, 60), strict=True)
    assert_array_equal(image.data, IMAGE)
    assert_array_equal(result.metadata["inpainted"]["hole"], viewer_model.layers["disk hole"].data)
    assert_allclose(result.data_to_world((47, 63)), image.data_to_world((47, 63)))
    assert (result.gamma, result.contrast_limits) == (2, image.contrast_limits)
    assert [layer.name for layer in viewer_model.layers if layer.visible] == [
        "disk",
        "disk inpainted",
    ]


def test_axis_of_channels_shares_its_strokes_and_is_filled_as_one(
    viewer_model, open_restoration_widget, wait_for_status
):
    noise = np.random.default_rng(0).integers(0, 9, (2, *IMAGE.shape), np.uint8)
    channels = np.stack([IMAGE, IMAGE // 2]) + noise
    viewer_model.add_image(channels, name="disk", axis_labels=["c", "y", "x"])
    widget = open_restoration_widget(InpaintWidget)
    for button, position in (
        (widget.object_button, (0, 24, 32)),
        (widget.surroundings_button, (1, 4, 4)),
    ):
        press(button)
        strokes = viewer_model.layers.selection.active
        strokes.paint(position, strokes.selected_label)
    press(widget.run_button)
    wait_for_status(widget)
    hole = viewer_model.layers["disk hole"].data
    assert hole[:, DISK].all()
    assert_array_equal(hole[0], hole[1])
    expected = inpaint(channels, hole[0], channel_axis=0)
    assert_array_equal(viewer_model.layers["disk inpainted"].data, expected)


def test_hole_follows_undo_and_the_margin_and_keeps_edits(
    viewer_model, open_restoration_widget, wait_for_status
):
    viewer_model.add_image(IMAGE, name="disk")
    widget = open_restoration_widget(InpaintWidget)
    strokes = mark_disk(viewer_model, widget)
    widget.selection_form.controls["margin"].value = "0"
    wait_for_status(widget, "press Inpaint")
    hole = widget.hole.layer
    assert_array_equal(hole.data, DISK)
    strokes.undo()
    wait_for_status(widget, "Mark both")
    assert not hole.data.any()
    strokes.redo()
    wait_for_status(widget, "press Inpaint")
    hole.paint((40, 55), 1)
    press(widget.run_button)
    wait_for_status(widget)
    assert viewer_model.layers["disk inpainted"].metadata["inpainted"]["hole"][40, 55]


def test_any_labels_layer_is_a_hole_for_every_slice_of_a_lazy_stack(
    viewer_model, open_restoration_widget, wait_for_status
):
    stack = np.random.default_rng(0).integers(0, 255, (2, 48, 64, 3), np.uint8)
    viewer_model.add_image(da.from_array(stack), name="stack", rgb=True)
    labels = viewer_model.add_labels(DISK + 1)
    widget = open_restoration_widget(InpaintWidget)
    widget.hole.select_layer(labels)
    press(widget.run_button)
    wait_for_status(widget, "covers every")
    widget.selected_label_only.value, labels.selected_label = True, 2
    for name in ("stack inpainted", "stack inpainted [1]"):
        press(widget.run_button)
        wait_for_status(widget)
        assert_array_equal(viewer_model.layers[name].data, inpaint(stack, DISK, channel_axis=-1))


def test_inpainting_names_each_missing_step(viewer_model, open_restoration_widget, wait_for_status):
    widget = open_restoration_widget(InpaintWidget)
    for button in (widget.run_button, widget.object_button, widget.paint_button):
        press(button)
        wait_for_status(widget, "Open an image")
    viewer_model.add_image(IMAGE)
    press(widget.run_button)
    wait_for_status(widget, "no hole yet")
    press(widget.paint_button)
    press(widget.run_button)
    wait_for_status(widget, "hole is empty")
    assert len(viewer_model.layers) == 2


@pytest.mark.parametrize("event", ["remove", "replace", "cancel"])
def test_interrupted_inpainting_adds_no_layer(
    viewer_model, open_restoration_widget, wait_for_status, monkeypatch, event
):
    def run_until_cancelled(*_, progress, **__):
        while not threading.Event().wait(0.005):
            progress(0.5)

    monkeypatch.setattr(restoration, "inpaint", run_until_cancelled)
    image = viewer_model.add_image(IMAGE)
    viewer_model.add_labels(DISK)
    widget = open_restoration_widget(InpaintWidget)
    press(widget.run_button)
    assert widget.jobs.is_busy
    if event == "remove":
        viewer_model.layers.remove(image)
    elif event == "replace":
        image.data = IMAGE[:20]
    else:
        press(widget.jobs.cancel_button)
    wait_for_status(widget, "Cancelled" if event == "cancel" else "Stopped")
    assert not any("inpainted" in layer.name for layer in viewer_model.layers)


def test_colors_follow_the_strokes_the_palette_and_the_image(
    viewer_model, open_restoration_widget, wait_for_status, dialog_colors
):
    image = viewer_model.add_image(IMAGE, name="disk", contrast_limits=(0, 255))
    widget = open_restoration_widget(ColorizeWidget)
    strokes = color_disk(viewer_model, widget)

    def check(colors, **options):
        wait_for_status(widget)
        assert [layer.name for layer in viewer_model.layers] == [
            "disk",
            "disk colorized",
            "disk colors",
        ]
        expected = colorize(image.data, strokes.data, colors, **options)
        assert_allclose(viewer_model.layers[1].data, expected, atol=0.01)

    check(COLORS)
    assert_allclose(strokes.get_color(2)[:3], COLORS[2], atol=0.01)
    dialog_colors.append((0, 1, 0))
    widget.palette_list.label_double_clicked.emit(1)
    colors = COLORS | {1: (0, 1, 0)}
    check(colors)
    image.data = 255 - IMAGE
    check(colors)
    image.contrast_limits = (20, 220)
    check(colors, black=20, white=220)
    strokes.undo()
    check(colors, black=20, white=220)
    strokes.undo()
    wait_for_status(widget, "Add color")
    assert not viewer_model.layers[1].visible


def test_label_without_a_color_is_named(
    viewer_model, open_restoration_widget, wait_for_status, dialog_colors
):
    widget = open_restoration_widget(ColorizeWidget)
    press(widget.run_button)
    wait_for_status(widget, "Open an image")
    viewer_model.add_image(IMAGE)
    press(widget.run_button)
    wait_for_status(widget, "no strokes")
    color_disk(viewer_model, widget).paint((40, 50), 7)
    wait_for_status(widget, "no color for label 7")
    assert widget.palette_list.item(2).text() == "7: no color"
    dialog_colors.append((1, 0, 0))
    widget.palette_list.itemDoubleClicked.emit(widget.palette_list.item(2))
    wait_for_status(widget)


def test_colorization_without_live_waits_for_the_button(
    viewer_model, open_restoration_widget, wait_for_status, dialog_colors
):
    viewer_model.add_image(IMAGE)
    widget = open_restoration_widget(ColorizeWidget)
    widget.live.value = False
    color_disk(viewer_model, widget)
    wait_for_status(widget, "Add color")
    assert (len(viewer_model.layers), widget.palette_list.count()) == (2, 2)
    press(widget.run_button)
    wait_for_status(widget)


def test_dragging_a_control_point_in_a_real_viewer(viewer, qtbot, wait_for_status, dialog_colors):
    viewer.add_image(IMAGE + (X // 2).astype(np.uint8), name="disk")
    widget = ColorizeWidget(viewer)
    dock = viewer.window.add_dock_widget(widget)
    widget.method.value = "projection"
    strokes = color_disk(viewer, widget)
    wait_for_status(widget)
    plot, result = widget.plot, viewer.layers["disk colorized"]
    before, start = result.data.copy(), plot.points[0].copy()
    qtbot.mousePress(
        plot, Qt.MouseButton.LeftButton, pos=QPoint(*map(int, plot.map_to_screen(start)))
    )
    other = QPoint(*map(int, plot.map_to_screen(plot.points[len(widget._projection.controls) - 1])))
    qtbot.mouseMove(plot, other)
    qtbot.mouseRelease(plot, Qt.MouseButton.LeftButton, pos=other)
    dropped = plot.points.copy()
    wait_for_status(widget)
    assert np.abs(result.data - before).max() > 0.02
    assert_allclose(plot.points[0], dropped[0])
    press(widget.reset_button)
    wait_for_status(widget)
    assert_array_equal(result.data, before)
    viewer.window.remove_dock_widget(dock)
    strokes.paint((40, 50), 2)
    assert not widget.is_busy
    assert_array_equal(result.data, before)
