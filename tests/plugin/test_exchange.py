"""Exporting objects, showing their surfaces and importing annotations in the widget."""

import npe2
import numpy as np
import pytest
import trimesh
from napari.layers import Surface
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.cli import main
from napari_graphseg.plugin.layers.label_names import get_label_names, set_label_names
from napari_graphseg.workspace.task import Task

SPACING = (2.0, 0.5, 0.5)


@pytest.mark.usefixtures("_manifest")
def test_volume_is_exported_and_shown_as_surfaces(
    viewer_model, open_widget, wait_until_idle, tmp_path
):
    ball = make_ball((12, 24, 24), noise=0)
    viewer_model.add_image(ball.image, name="ball", scale=SPACING)
    set_label_names(viewer_model.add_labels(ball.seeds, scale=SPACING), {2: "core"})
    widget = open_widget(method="forest-prim")
    widget.exchange.export_objects(tmp_path / "a.stl")
    widget.files.save_project(tmp_path / "a.graphseg")
    widget.exchange.show_surfaces()
    wait_until_idle(widget)
    mesh = trimesh.load_mesh(tmp_path / "a.stl")
    assert mesh.volume == pytest.approx((ball.truth == 2).sum() * np.prod(SPACING), rel=0.02)
    layer = viewer_model.layers["ball surfaces"]
    assert_allclose(layer.extent.world, mesh.bounds[:, ::-1], atol=1e-4)

    assert main(["export", str(tmp_path / "a.graphseg"), "-o", str(tmp_path / "a.seg.nrrd")]) == 0
    npe2.PluginManager.instance().discover()
    (layer,) = viewer_model.open(tmp_path / "a.seg.nrrd", plugin="napari-graphseg")
    assert get_label_names(layer) == {2: "core"}


def test_surfaces_replace_earlier_ones_and_hide_the_labels_in_3d(
    viewer_model, open_widget, wait_until_idle, run_segmentation
):
    ball = make_ball((12, 24, 24), noise=0)
    viewer_model.add_image(ball.image, name="ball")
    viewer_model.add_labels(ball.seeds)
    widget = open_widget(method="forest-prim")
    run_segmentation(widget)
    for _ in range(2):
        widget.exchange.show_surfaces()
        wait_until_idle(widget)
    names = [layer.name for layer in viewer_model.layers if isinstance(layer, Surface)]
    assert names == ["ball surfaces"]
    assert not viewer_model.layers["ball labels"].visible
    viewer_model.dims.ndisplay = 2
    assert viewer_model.layers["ball labels"].visible


@pytest.mark.parametrize("as_prior", [False, True])
def test_imported_rois_become_an_input(
    viewer_model, widget, wait_until_idle, three_disks, tmp_path, as_prior
):
    viewer_model.add_image(three_disks.image)
    (path,) = gs.export_objects(tmp_path / "a.zip", three_disks.seeds, names={2: "left"})
    widget.exchange.import_annotation(path, as_prior=as_prior)
    wait_until_idle(widget)
    layer = (widget.inputs.prior if as_prior else widget.inputs.seeds).layer
    assert_array_equal(layer.data, three_disks.seeds)
    assert get_label_names(layer) == {2: "left"}
    assert (widget.inputs.seeds.layer is layer) != as_prior
    assert widget.inputs.get_snapshot().work.seed_names == {2: "left"}


@pytest.mark.parametrize(
    ("task", "method", "expected_error"),
    [
        (Task.ALL_OBJECTS, "adaptive", "Press Painted objects"),
        (Task.PAINTED_OBJECTS, "forest-prim", "Select adaptive"),
    ],
)
def test_objects_are_not_imported_if_a_prior_is_unsupported(
    viewer_model, open_widget, wait_until_idle, three_disks, tmp_path, task, method, expected_error
):
    viewer_model.add_image(three_disks.image)
    (path,) = gs.export_objects(tmp_path / "a.zip", three_disks.seeds)
    widget = open_widget(method=method)
    widget.inputs.task.value = task
    widget.exchange.import_annotation(path, as_prior=True)
    wait_until_idle(widget)
    assert widget.status.is_error
    assert expected_error in widget.status.value
    assert len(viewer_model.layers) == 1
