"""The plugin in a real napari window, driven through its menus and with the mouse."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QOpenGLContext
from qtpy.QtTest import QTest

from benchmarks.stress import actions, checks
from benchmarks.stress.driver import StressDriver
from benchmarks.stress.state import StressState
from napari_graphseg import samples
from napari_graphseg.methods import DEFAULT_METHOD
from napari_graphseg.plugin.contributions.demo import start_demo
from napari_graphseg.plugin.contributions.project_reader import get_reader


def drag_mouse(qtbot, viewer, layer, start, end):
    """Drag the mouse between two of a layer's pixels."""
    canvas = viewer.window._qt_viewer.canvas
    to_screen = canvas.view.transform * canvas.view.scene.transform
    path = [layer.data_to_world(pixel)[::-1] for pixel in np.linspace(start, end, 4)]
    points = [QPoint(*(round(x) for x in to_screen.map(world)[:2])) for world in path]
    QTest.mousePress(canvas.native, Qt.MouseButton.LeftButton, pos=points[0])
    for point in points[1:]:
        qtbot.wait(30)
        QTest.mouseMove(canvas.native, point)
    qtbot.wait(30)
    QTest.mouseRelease(canvas.native, Qt.MouseButton.LeftButton, pos=points[-1])


def press_key(viewer, key, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.keyClick(viewer.window._qt_viewer.canvas.native, key, modifier)


def test_canvas_has_its_context_after_a_new_status(qtbot, viewer):
    """Or removing a layer at that moment would crash napari."""
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    canvas = viewer.window._qt_viewer.canvas.native
    viewer.add_image(np.eye(8))
    qtbot.wait(200)
    widget.status.set_message("Something new")
    widget.status.native.repaint()
    qtbot.waitUntil(lambda: QOpenGLContext.currentContext() is canvas.context())


@pytest.mark.parametrize(("operation", "toggle_count"), [("clear", 3), ("pop", 2)])
def test_layers_are_freed_in_their_own_context(qtbot, viewer, monkeypatch, operation, toggle_count):
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    viewer.add_image(np.random.default_rng(0).random((12, 16, 16)))
    qtbot.wait(100)
    for _ in range(toggle_count):
        widget.review.toggle_views()
        qtbot.wait(50)
    canvas = viewer.window._qt_viewer.canvas
    canvas.native.doneCurrent()
    context = canvas._scene_canvas.context
    finish = context.finish
    current_contexts = []

    def record_context():
        current_contexts.append(QOpenGLContext.currentContext())
        finish()

    monkeypatch.setattr(context, "finish", record_context)
    getattr(viewer.layers, operation)()
    assert current_contexts == [canvas.native.context()]


def test_mouse_strokes_and_keys_on_a_transformed_image(qtbot, viewer, disk, wait_until_idle):
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    image = viewer.add_image(
        disk.image,
        name="disk",
        scale=(20_000, 20_000),
        translate=(3e5, -1e5),
        affine=[[0.96, 0.28, 500], [-0.28, 0.96, 0], [0, 0, 1]],
    )
    QTest.mouseClick(widget.label_selector.new_seeds_button.native, Qt.MouseButton.LeftButton)
    seeds = viewer.layers["disk seeds"]
    qtbot.wait(100)
    viewer.reset_view()
    press_key(viewer, Qt.Key.Key_G)
    drag_mouse(qtbot, viewer, image, (4, 5), (4, 55))
    press_key(viewer, Qt.Key.Key_G)
    drag_mouse(qtbot, viewer, image, (24, 26), (24, 38))
    assert (seeds.data[4, 5:56] == 1).all()
    assert (seeds.data[24, 26:39] == 2).all()
    assert np.count_nonzero(seeds.data) < 300
    wait_until_idle(widget)
    assert_array_equal(viewer.layers["disk labels"].data, disk.truth)

    seeds.selected_label = 3
    drag_mouse(qtbot, viewer, image, (44, 5), (44, 55))
    wait_until_idle(widget)
    assert viewer.layers["disk labels"].data[47, 30] == 3
    assert len(viewer.layers) == 3

    control = Qt.KeyboardModifier.ControlModifier
    press_key(viewer, Qt.Key.Key_Z, control)
    wait_until_idle(widget)
    assert_array_equal(viewer.layers["disk labels"].data, disk.truth)
    press_key(viewer, Qt.Key.Key_K)
    wait_until_idle(widget)
    assert_array_equal(viewer.layers["disk committed"].data, (disk.truth == 2) * 2)
    press_key(viewer, Qt.Key.Key_G)
    assert seeds.selected_label == 1
    press_key(viewer, Qt.Key.Key_G)
    assert seeds.selected_label == 3
    press_key(viewer, Qt.Key.Key_N)
    assert seeds.selected_label == 3
    press_key(viewer, Qt.Key.Key_Z, control)
    wait_until_idle(widget)
    assert not viewer.layers["disk committed"].data.any()


@pytest.mark.parametrize("menu", ["napari/plugins", "napari/layers/segment"])
def test_menus_open_the_widget(viewer, menu):
    from napari._app_model import get_app_model

    app = get_app_model()
    items = list(app.menus.get_menu(menu))
    items += [
        item for x in items if hasattr(x, "submenu") for item in app.menus.get_menu(x.submenu)
    ]
    commands = [item.command for item in items if hasattr(item, "command")]
    (command_id,) = [command.id for command in commands if "Segment from seeds" in command.title]
    app.commands.execute_command(command_id).result()
    assert list(viewer.window.dock_widgets) == ["Segment from seeds (GraphSeg)"]


def test_other_samples_are_segmented_after_the_demo(viewer, wait_until_idle):
    widget = start_demo(viewer)
    wait_until_idle(widget)
    widget.inputs.method.value = "forest-prim"
    for name in ("coffee", "nuclei"):
        viewer.open_sample("napari-graphseg", name)
        wait_until_idle(widget)
    for sample in (samples.coins(), samples.coffee(), samples.nuclei()):
        result = viewer.layers[f"{sample.name} labels"]
        assert tuple(result.scale) == (sample.spacing or (1, 1))
        assert result.data.all()
        for label in np.unique(sample.seeds)[1:]:
            assert (result.data == label).sum() > 2 * (sample.seeds == label).sum()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int64])
def test_preview_has_stroke_colors_and_a_transparent_background(
    viewer, disk, wait_until_idle, dtype
):
    viewer.add_image(disk.image, visible=False)
    seeds = viewer.add_labels(
        np.where(disk.seeds == 2, 99, disk.seeds).astype(dtype), visible=False
    )
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    wait_until_idle(widget)
    viewer.layers[1].opacity = 1
    viewer.reset_view()
    screenshot = viewer.screenshot(flash=False)[..., :3]
    foreground = screenshot[screenshot.any(axis=-1)]
    assert np.abs(foreground - 255 * seeds.get_color(99)[:3]).max() <= 1


def test_uncertainty_marker_is_drawn_in_a_stack_with_units(viewer, disk, wait_until_idle):
    transforms = {"scale": (0.3, 0.1, 0.1), "units": "um"}
    seeds = np.zeros((9, 48, 64), np.uint8)
    seeds[0], seeds[-1] = 1, 2
    viewer.add_image(np.zeros(seeds.shape), **transforms)
    viewer.add_labels(seeds, **transforms)
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    widget.inputs.method.value = "random-walker"
    widget.uncertainty.show_uncertain_region()
    wait_until_idle(widget)
    assert (viewer.screenshot(flash=False)[..., :3] == (255, 0, 0)).all(axis=-1).any()


def test_status_reports_the_boundary_type(viewer, disk, wait_until_idle):
    viewer.add_image(disk.image, name="disk")
    viewer.add_labels(disk.seeds)
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    widget.preview.show_maps.value = True
    wait_until_idle(widget)
    assert "between edges" in widget.status.value
    assert [layer.name for layer in viewer.layers][1:3] == ["disk boundaries", "disk labels"]
    widget.inputs.forms["adaptive"].controls["boundary"].value = "dark-membranes"
    wait_until_idle(widget)
    assert "dark membranes" in widget.status.value


def test_project_reader_opens_the_project(tmp_path, viewer, disk, wait_until_idle):
    viewer.add_image(disk.image, name="disk")
    viewer.add_labels(disk.seeds)
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    viewer.layers.clear()
    get_reader(path := str(tmp_path / "a.graphseg"))(path)
    wait_until_idle(widget)
    assert_array_equal(viewer.layers["disk labels"].data, disk.truth)


def test_long_status_is_not_truncated(qtbot, viewer):
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    widget.status.set_message("Many words. " * 20, is_error=True)
    label = widget.status.native
    qtbot.waitUntil(lambda: label.height() >= label.heightForWidth(label.width()))


def test_closing_the_widget_mid_run_stops_the_run(qtbot, viewer, disk, solver_gate):
    viewer.add_image(disk.image)
    viewer.add_labels(disk.seeds)
    dock, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    widget.preview.start_segmentation()
    dock.destroyOnClose()
    qtbot.waitUntil(lambda: not widget.is_busy)
    solver_gate.set()
    assert len(viewer.layers) == 2
    viewer.layers.clear()
    viewer.add_image(disk.image)


def test_stress_actions_preserve_seeds_and_preview(viewer, tmp_path):
    """A short form of ``python -m benchmarks stress`` that waits after each action."""
    state = StressState(viewer, tmp_path, 0, [DEFAULT_METHOD])
    driver = StressDriver(state)
    for action in (
        *(checks.verify_preview, actions.commit_objects, actions.use_table, checks.verify_table),
        *(actions.paint_seeds, actions.apply_edit_tool, actions.undo_or_redo),
        *(actions.delete_layer, actions.reopen_widget, checks.verify_preview),
    ):
        driver.run_action(action)
        state.wait_until_idle()
    state.dock.destroyOnClose()
    assert state.comparison_count == 2
