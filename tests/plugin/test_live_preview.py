"""The preview follows the seeds and the settings by itself."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import napari_graphseg as gs
from napari_graphseg.methods import DEFAULT_METHOD
from napari_graphseg.plugin.segment import drafts
from napari_graphseg.workspace import coarse_preview


def compute_labels(image, seeds, method=DEFAULT_METHOD, **options):
    return gs.segment(image, seeds, method, **options).labels


@pytest.fixture
def session_shapes(monkeypatch):
    """Record the shape of each session's image."""
    shapes, init = [], gs.Session.__init__

    def record_shape(self, image, *args, **kwargs):
        shapes.append(image.shape)
        init(self, image, *args, **kwargs)

    monkeypatch.setattr(gs.Session, "__init__", record_shape)
    return shapes


def test_strokes_fill_erase_undo_and_redo_share_one_session(
    viewer_model, live_widget, disk_layers, wait_until_idle, session_shapes
):
    (image, seeds), displayed = disk_layers, []
    wait_until_idle(live_widget)
    edits = [lambda: seeds.paint((44, 60), 3), lambda: seeds.fill((44, 60), 4)]
    edits += [lambda: seeds.paint((44, 60), 0), seeds.undo, seeds.undo, seeds.redo]
    for edit in edits:
        edit()
        wait_until_idle(live_widget)
        displayed.append((viewer_model.layers["disk labels"].data.copy(), seeds.data.copy()))
    assert len(session_shapes) == 1
    assert [labels.max() for labels, _ in displayed] == [3, 4, 2, 4, 3, 4]
    for labels, painted in displayed:
        assert (labels != compute_labels(image.data, painted)).mean() < 0.005


def test_setting_change_matches_the_library(
    viewer_model, live_widget, disk_layers, disk, wait_until_idle
):
    live_widget.inputs.method.value = "random-walker"
    live_widget.inputs.forms["random-walker"].controls["beta"].value = "0.01"
    wait_until_idle(live_widget)
    assert_array_equal(
        viewer_model.layers[1].data,
        compute_labels(disk.image, disk.seeds, "random-walker", beta=0.01),
    )
    live_widget.inputs.method.value = "forest-prim"
    wait_until_idle(live_widget)
    assert_array_equal(
        viewer_model.layers[1].data, compute_labels(disk.image, disk.seeds, "forest-prim")
    )


def test_single_label_clears_the_preview(viewer_model, live_widget, disk_layers, wait_until_idle):
    wait_until_idle(live_widget)
    disk_layers[1].fill((24, 32), 0)
    wait_until_idle(live_widget)
    assert "second label" in live_widget.status.value
    assert not viewer_model.layers["disk labels"].data.any()


def test_newer_stroke_cancels_the_solve_and_a_redraw_does_not(
    qtbot, monkeypatch, viewer_model, live_widget, disk_layers, solver_gate, wait_until_idle
):
    calls, segment = [], gs.Session.segment
    monkeypatch.setattr(
        gs.Session, "segment", lambda *a, **k: calls.append(a[1]) or segment(*a, **k)
    )
    disk_layers[1].paint((44, 2), 1)
    qtbot.waitUntil(lambda: any(seeds[44, 2] for seeds in calls))
    calls.clear()
    disk_layers[1].refresh()
    qtbot.waitUntil(lambda: not live_widget.inputs.watcher.is_pending)
    assert not calls
    disk_layers[1].paint((44, 60), 3)
    qtbot.waitUntil(lambda: len(calls) == 1)
    solver_gate.set()
    wait_until_idle(live_widget)
    assert viewer_model.layers["disk labels"].data[47, 63] == 3


def test_large_box_gets_a_coarse_preview_first(
    qtbot, monkeypatch, viewer_model, live_widget, disk_layers, disk, wait_until_idle
):
    monkeypatch.setattr(drafts, "COARSE_PREVIEW_THRESHOLD_PIXELS", 1000)
    monkeypatch.setattr(coarse_preview, "MAX_COARSE_PIXELS", 800)
    displayed, show = [], live_widget.preview.layers.show_labels
    monkeypatch.setattr(
        live_widget.preview.layers,
        "show_labels",
        lambda *a, **k: displayed.append(a[2]) or show(*a, **k),
    )
    live_widget.preview.start_segmentation()
    wait_until_idle(live_widget)
    assert len(displayed) == 2
    assert 0 < (displayed[0] != disk.truth).mean() < 0.05
    assert_array_equal(viewer_model.layers["disk labels"].data, disk.truth)


def test_plugin_layers_follow_the_image_transforms(
    viewer_model, live_widget, disk, wait_until_idle
):
    image = viewer_model.add_image(disk.image, name="disk")
    live_widget.label_selector.add_seeds_layer()
    viewer_model.layers["disk seeds"].data = disk.seeds
    wait_until_idle(live_widget)
    image.scale, image.translate, image.units = (3, 2), (10, 0), ("um", "um")
    wait_until_idle(live_widget)
    assert len(viewer_model.layers) == 3
    assert all(layer.data_to_world((1, 1)) == (13, 2) for layer in viewer_model.layers)
    assert_array_equal(viewer_model.layers["disk labels"].data, disk.truth)


def test_in_place_image_change_updates_the_preview(
    viewer_model, live_widget, disk_layers, disk, wait_until_idle
):
    wait_until_idle(live_widget)
    disk_layers[0].data[:] = np.roll(disk.image, 3, axis=1)
    disk_layers[0].refresh()
    wait_until_idle(live_widget)
    assert_array_equal(viewer_model.layers["disk labels"].data, np.roll(disk.truth, 3, axis=1))


def test_view_moves_to_the_uncertain_region(viewer_model, live_widget, wait_until_idle):
    live_widget.inputs.method.value = "random-walker"
    seeds = np.zeros((40, 30, 30), np.uint8)
    seeds[:24], seeds[36:] = 1, 2
    transforms = {"scale": (2, 1, 1), "translate": (100, 0, 0), "units": "um"}
    viewer_model.add_image(np.zeros((3, 3, 3)), units="nm")
    live_widget.inputs.image.select_layer(
        viewer_model.add_image(np.zeros(seeds.shape), rgb=False, **transforms)
    )
    live_widget.inputs.seeds.select_layer(painted := viewer_model.add_labels(seeds, **transforms))
    viewer_model.scene.camera.zoom = 100
    live_widget.uncertainty.show_uncertain_region()
    wait_until_idle(live_widget)
    ((z, y, x),) = viewer_model.layers["uncertain region"].data
    assert 28 <= z <= 31
    assert viewer_model.dims.point[0] == pytest.approx(1000 * (100 + 2 * z))
    assert viewer_model.scene.camera.center[-2:] == pytest.approx((1000 * y, 1000 * x))
    assert viewer_model.layers.selection.active == painted
    viewer_model.scene.camera.zoom, center = 1e-3, viewer_model.scene.camera.center
    live_widget.uncertainty.show_uncertain_region()
    assert viewer_model.scene.camera.center == center
    assert (viewer_model.layers["uncertain region"].data != (z, y, x)).any()


def test_disagreement_map_matches_the_library(
    monkeypatch, viewer_model, live_widget, wait_until_idle
):
    live_widget.inputs.method.value = "random-walker"
    methods = dict.fromkeys(["random-walker", "forest-prim", "forest-kruskal"])
    monkeypatch.setattr("napari_graphseg.workspace.uncertainty.METHODS", methods)
    image, seeds = np.random.default_rng(0).random((30, 30)), np.zeros((30, 30), np.uint8)
    seeds[0], seeds[-1] = 1, 2
    viewer_model.add_image(image, name="noise")
    viewer_model.add_labels(seeds)
    live_widget.uncertainty.compare_methods()
    wait_until_idle(live_widget)
    first, *others = (compute_labels(image, seeds, name) for name in methods)
    assert_array_equal(
        viewer_model.layers["noise disagreement"].data, np.mean(others != first, axis=0)
    )
    viewer_model.layers[-1].paint((15, 15), 1)
    wait_until_idle(live_widget)
    assert "noise disagreement" not in viewer_model.layers


def test_pending_commit_stops_when_an_identical_image_replaces_its_image(
    qtbot, viewer_model, disk_layers, live_widget, solver_gate, disk
):
    live_widget.commits.commit_objects()
    qtbot.waitUntil(lambda: live_widget.preview.jobs.is_busy)
    viewer_model.layers.remove(disk_layers[0])
    viewer_model.add_image(disk.image, name="twin")
    live_widget.inputs.seeds.select_layer(disk_layers[1])
    solver_gate.set()
    qtbot.waitUntil(lambda: not live_widget.is_busy, timeout=120_000)
    assert_array_equal(viewer_model.layers["twin labels"].data, disk.truth)
