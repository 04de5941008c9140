import threading

import numpy as np
import pytest
from napari.utils._proxies import PublicOnlyProxy

import napari_graphseg as gs
from napari_graphseg.plugin.automatic import job
from napari_graphseg.plugin.automatic.widget import AutoWidget


@pytest.fixture
def auto_widget(qtbot, viewer_model):
    widget = AutoWidget(PublicOnlyProxy(viewer_model))
    qtbot.addWidget(widget.native)
    return widget


@pytest.fixture
def press_segment(qtbot):
    def press_and_wait(widget, expected_error=None):
        widget.segment_button.native.click()
        qtbot.waitUntil(lambda: not widget.is_busy, timeout=300_000)
        assert widget.status.is_error == (expected_error is not None), widget.status.value
        assert (expected_error or "Segmented") in widget.status.value

    return press_and_wait


def get_layer_names(viewer):
    return [layer.name for layer in viewer.layers]


def test_labels_keypoints_and_plots_are_consistent(auto_widget, viewer_model, disk, press_segment):
    image = viewer_model.add_image(disk.image, name="disk", scale=(2e4, 2e4), translate=(5, -7))
    press_segment(auto_widget)
    assert get_layer_names(viewer_model) == ["disk", "disk sift", "disk keypoints"]
    _, labels, points = viewer_model.layers
    np.testing.assert_array_equal(labels.data, disk.truth)
    classes = points.features["label"].to_numpy()
    np.testing.assert_array_equal(labels.data[tuple(points.data.astype(int).T)], classes)
    np.testing.assert_allclose(points.face_color, [labels.get_color(k) for k in classes], atol=0.01)
    for layer in (labels, points):
        np.testing.assert_allclose(layer.data_to_world((3, 4)), image.data_to_world((3, 4)))
    assert (
        len(auto_widget.plots.embedding.points)
        == len(auto_widget.plots.regularized.points)
        == len(classes)
    )
    assert (np.diff(auto_widget.plots.eigenvalues.points[:, 1]) <= 0).all()


def test_result_replaces_only_unmodified_layers(auto_widget, viewer_model, disk, press_segment):
    viewer_model.add_image(disk.image, name="disk")
    press_segment(auto_widget)
    auto_widget.region_count.value = "3"
    press_segment(auto_widget)
    assert get_layer_names(viewer_model) == ["disk", "disk sift", "disk keypoints"]
    _, labels, points = viewer_model.layers
    assert labels.data.max() == points.features["label"].max() == 3
    labels.paint((0, 0), 9)
    points.remove([0])
    point_count = len(points.data)
    press_segment(auto_widget)
    assert len(viewer_model.layers) == 5
    assert (labels.data[0, 0], len(points.data)) == (9, point_count)


def test_relabeled_and_added_points_get_the_label_color(
    auto_widget, viewer_model, disk, press_segment
):
    viewer_model.add_image(disk.image, name="disk")
    press_segment(auto_widget)
    _, labels, points = viewer_model.layers
    points.selected_data = {0, 5}
    auto_widget.point_label.value = 7
    auto_widget.relabel_button.native.click()
    points.add([1, 1])
    changed = np.flatnonzero(points.features["label"] == 7)
    assert changed.tolist() == [0, 5, len(points.data) - 1]
    np.testing.assert_allclose(points.face_color[changed], [labels.get_color(7)] * 3, atol=0.01)


def test_constant_image_is_reported_and_keypoints_remain(
    auto_widget, viewer_model, disk, press_segment
):
    press_segment(auto_widget, "Open an image")
    image = viewer_model.add_image(disk.image, name="disk")
    press_segment(auto_widget)
    before = viewer_model.layers["disk keypoints"].data.copy()
    image.data = np.zeros_like(disk.image)
    press_segment(auto_widget, "no keypoints")
    np.testing.assert_array_equal(viewer_model.layers["disk keypoints"].data, before)


def test_channel_and_time_axes_are_restored(auto_widget, viewer_model, disk, press_segment):
    frames = np.stack([disk.image, np.roll(disk.image, 5, axis=1)])
    viewer_model.add_image(np.stack([frames, -frames]), name="film", axis_labels=tuple("ctyx"))
    press_segment(auto_widget)
    _, labels, points = viewer_model.layers
    np.testing.assert_array_equal(labels.data, (frames[None] > 0) + 1)
    indices = tuple(points.data.astype(int).T)
    np.testing.assert_array_equal(labels.data[indices], points.features["label"])
    for time in (0, 1):
        viewer_model.dims.set_point(1, time)
        assert len(auto_widget.plots.regularized.points) == (indices[1] == time).sum()


def test_spectral_cut_gives_its_maps_and_follows_a_boundary(
    auto_widget, viewer_model, disk, press_segment, qtbot
):
    viewer_model.add_image(disk.image, name="disk")
    auto_widget.method.value, auto_widget.add_maps.value, auto_widget.region_count.value = (
        "spectral",
        True,
        "3",
    )
    press_segment(auto_widget)
    assert {"disk cartoon", "disk texture", "disk spectral"} <= set(get_layer_names(viewer_model))
    auto_widget.boundary_button.native.click()
    strokes = viewer_model.layers["disk missed boundaries"]
    strokes.data_setitem((np.arange(48), np.full(48, 8)), 1)
    qtbot.waitUntil(lambda: not auto_widget.is_busy, timeout=60_000)
    expected = gs.auto_segment(disk.image, "spectral", n_labels=3, strokes=strokes.data).labels
    np.testing.assert_array_equal(viewer_model.layers["disk spectral"].data, expected)
    assert expected[24, 4] != expected[24, 12]


@pytest.mark.parametrize("interrupt", ["cancel", "remove"])
def test_interrupted_run_adds_nothing(auto_widget, viewer_model, disk, monkeypatch, interrupt):
    started, stopped = threading.Event(), threading.Event()

    def run_until_cancelled(*_, progress, **__):
        try:
            while True:
                started.set()
                progress(0.5)
        finally:
            stopped.set()

    monkeypatch.setattr(job, "auto_segment", run_until_cancelled)
    viewer_model.add_image(disk.image, name="disk")
    auto_widget.start_segmentation()
    assert started.wait(30)
    if interrupt == "cancel":
        auto_widget.jobs.cancel_button.native.click()
    else:
        viewer_model.layers.pop()
    assert stopped.wait(30)
    assert not auto_widget.jobs.is_busy
    assert set(get_layer_names(viewer_model)) <= {"disk"}


def test_keypoints_are_passed_to_the_segment_widget(viewer, disk, press_segment, qtbot):
    viewer.add_image(disk.image, name="disk")
    auto_widget = AutoWidget(PublicOnlyProxy(viewer))
    viewer.window.add_dock_widget(auto_widget)
    press_segment(auto_widget)
    points = viewer.layers["disk keypoints"]

    def displays_label(label):
        previews = [x for x in viewer.layers if x.metadata.get("graphseg_role") == "output"]
        return any(x.visible and x.data[24, 32] == label for x in previews)

    auto_widget.edit_points_button.native.click()
    qtbot.waitUntil(lambda: displays_label(2), timeout=120_000)
    points.selected_data = set(np.flatnonzero(points.features["label"] == 2).tolist())
    auto_widget.point_label.value = 5
    auto_widget.relabel_keypoints()
    qtbot.waitUntil(lambda: displays_label(5), timeout=30_000)

    auto_widget.add_strokes_button.native.click()
    seeds = viewer.layers["disk seeds"]
    assert np.count_nonzero(seeds.data) == len(points.data)
    seeds.paint((24, 32), 8)
    qtbot.waitUntil(lambda: displays_label(8), timeout=30_000)


def test_only_the_latest_method_and_one_map_are_shown(
    auto_widget, viewer_model, disk, press_segment
):
    viewer_model.add_image(disk.image, name="disk")
    press_segment(auto_widget)
    auto_widget.method.value, auto_widget.add_maps.value = "spectral", True
    press_segment(auto_widget)
    assert [x.name for x in viewer_model.layers if x.visible] == [
        "disk",
        "disk cartoon",
        "disk spectral",
    ]
    viewer_model.layers["disk texture"].visible = True
    press_segment(auto_widget)
    assert viewer_model.layers["disk texture"].visible
    auto_widget.method.value, auto_widget.add_maps.value = "sift", False
    press_segment(auto_widget)
    assert [x.name for x in viewer_model.layers if x.visible][-2:] == [
        "disk sift",
        "disk keypoints",
    ]


def test_boundary_strokes_are_rejected_in_3d(auto_widget, viewer_model, disk):
    viewer_model.add_image(np.stack([disk.image] * 5), name="stack")
    auto_widget.method.value = "spectral"
    auto_widget.draw_boundary()
    assert "2D images only" in auto_widget.status.value
    assert get_layer_names(viewer_model) == ["stack"]


def test_deleted_keypoints_can_be_restored(auto_widget, viewer_model, disk, press_segment):
    viewer_model.add_image(disk.image, name="disk")
    press_segment(auto_widget)
    assert auto_widget.count_label.value.endswith("regions")
    points = viewer_model.layers["disk keypoints"]
    expected = points.data.copy()
    points.selected_data = {0, 1}
    points.remove_selected()
    points.undo()
    assert np.array_equal(points.data, expected)
