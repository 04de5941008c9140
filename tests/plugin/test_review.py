"""The orthogonal views and the anatomical orientation markers."""

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtCore import QPoint, Qt

from napari_graphseg.plugin.contributions.image_reader import get_reader
from napari_graphseg.plugin.review.orientation_markers import (
    get_axis_letters,
    get_orientation_markers,
    orient_plane,
)
from napari_graphseg.plugin.review.plane_view import PlaneView
from napari_graphseg.plugin.segment.widget import SegmentWidget

EDGES = {
    "top_center": (0, 0),
    "bottom_center": (0, -1),
    "middle_left": (1, 0),
    "middle_right": (1, -1),
}
RAS_LETTERS = ("LR", "PA", "IS")


def add_scan(viewer, path, axis_codes):
    """Open a NIfTI file whose voxels hold one bit for each of right, anterior and superior."""
    ras = sum((indices >= 2) << axis for axis, indices in enumerate(np.indices((4, 4, 4))))
    image = nibabel.Nifti1Image(ras.astype(np.uint8), np.diag([1, 2, 3, 1]))
    nibabel.save(image.as_reoriented(nibabel.orientations.axcodes2ornt(axis_codes)), path)
    ((data, kwargs, _),) = get_reader(str(path))(str(path))
    return viewer.add_image(data, **kwargs)


def read_screen(model):
    """Return the 2 x 2 values that a view displays at the corners of its image."""
    layer = model.layers[0]
    limits = np.array([model.dims.range[axis][:2] for axis in model.dims.displayed])
    for index, direction in enumerate(model.scene.camera.orientation2d):
        if str(direction) in ("up", "left"):
            limits[index] = limits[index, ::-1]
    screen = np.zeros((2, 2), int)
    for row, column in np.ndindex(2, 2):
        point = np.array(model.dims.point)
        point[list(model.dims.displayed)] = limits[0, row], limits[1, column]
        screen[row, column] = layer.data[tuple(np.round(layer.world_to_data(point)).astype(int))]
    return screen


@pytest.mark.parametrize("axis_codes", ["RAS", "LPS", "PIL", "RSA", "IRP"])
def test_markers_name_displayed_anatomy(viewer_model, tmp_path, axis_codes):
    letters = get_axis_letters(add_scan(viewer_model, tmp_path / "scan.nii", axis_codes))
    axes, orientation = orient_plane((-3, -1), letters)
    view = PlaneView(viewer_model, axes, min_ndim=3)
    view.model.scene.camera.orientation2d = orientation
    for model in (viewer_model, view.model):
        screen = read_screen(model)
        markers = get_orientation_markers(model, letters)
        for edge, (axis, index) in EDGES.items():
            ras_axis = int(np.log2(screen[0, 0] ^ screen.take(1, axis)[0]))
            is_positive = screen.take(index, axis)[0] >> ras_axis & 1
            assert markers[edge] == RAS_LETTERS[ras_axis][is_positive]
    assert markers["top_center"] in "SA"
    assert markers["middle_left"] in "RA"


def test_image_without_orientation_has_no_markers(viewer_model):
    assert get_axis_letters(viewer_model.add_image(np.zeros((4, 4, 4)))) == {}


def test_view_follows_layers_and_sliders(viewer_model):
    viewer_model.add_image(np.zeros((2, 6, 8, 10)), name="image", scale=(1, 3, 1, 1))
    viewer_model.add_image(np.zeros((8, 10)), name="plane")
    view = PlaneView(viewer_model, (-3, -1), min_ndim=3)
    labels = viewer_model.add_labels(np.zeros((6, 8, 10), np.uint8), name="labels")
    viewer_model.layers.move(2, 0)
    assert [layer.name for layer in view.model.layers] == ["labels", "image"]
    labels.data = labels.data.astype(np.uint16)
    labels.scale = (3, 1, 1)
    assert view.model.layers[0].data is labels.data
    assert_array_equal(view.model.layers[0].scale, (3, 1, 1))
    viewer_model.dims.point = (1, 9, 2, 5)
    assert view.model.dims.point == (1, 9, 2, 5)
    view.model.dims.set_point(2, 7)
    assert viewer_model.dims.point == (1, 9, 7, 5)
    view.disconnect()
    viewer_model.dims.point = (0, 0, 0, 0)
    assert not view.model.layers


def test_stroke_in_side_view_is_one_undo_step(viewer, qtbot, wait_until_idle):
    viewer.add_image(np.zeros((12, 20, 30)), scale=(2, 1, 1))
    widget = SegmentWidget(viewer)
    widget.preview.live.value = False
    viewer.window.add_dock_widget(widget)
    widget.label_selector.add_seeds_layer()
    seeds = widget.inputs.seeds.layer
    seeds.brush_size = 1
    widget.review.toggle_views()
    qtbot.wait(100)
    panel = widget.review.panel
    viewer.dims.point = (6, 13, 21)
    for qt_viewer, crosshair in zip(panel.qt_viewers, panel.crosshairs[1:], strict=True):
        y, x = crosshair.get_position().round().astype(int).tolist()
        qtbot.mouseClick(qt_viewer.canvas.native, Qt.MouseButton.LeftButton, pos=QPoint(x, y))
        assert np.argwhere(seeds.data).tolist() == [[3, 13, 21]]
        qt_viewer.viewer.layers.selection.active.undo()
        assert not seeds.data.any()
    seeds.paint((3, 5, 7), 2)
    assert_allclose(panel.views[0].model.dims.point, (6, 5, 7))
    viewer.layers.remove(seeds)
    widget.review.toggle_views()
    wait_until_idle(widget)
    assert "Orthogonal views" not in viewer.window.dock_widgets
