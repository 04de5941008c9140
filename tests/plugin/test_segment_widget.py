import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import napari_graphseg as gs


@pytest.mark.parametrize("widget_first", [True, False])
def test_widget_opened_before_or_after_the_image(
    viewer_model, open_widget, disk, run_segmentation, widget_first
):
    image, seeds, truth = (disk.image, disk.seeds, disk.truth)
    widget = open_widget() if widget_first else None
    viewer_model.add_image(image, name="disk")
    viewer_model.add_labels(seeds.copy(), name="strokes")
    run_segmentation(widget if widget_first else open_widget())
    assert [layer.name for layer in viewer_model.layers] == ["disk", "disk labels", "strokes"]
    assert_array_equal(viewer_model.layers["disk labels"].data, truth)
    assert_array_equal(viewer_model.layers["strokes"].data, seeds)
    assert viewer_model.layers.selection.active.name == "strokes"


def test_status_names_each_missing_input(viewer_model, widget, disk, run_segmentation):
    run_segmentation(widget, expected_error="Open an image")
    viewer_model.add_image(disk.image)
    run_segmentation(widget, expected_error="New seeds layer")
    widget.label_selector.new_seeds_button.native.click()
    run_segmentation(widget, expected_error="inside an object")
    widget.inputs.seeds.layer.paint((5, 5), 1)
    run_segmentation(widget, expected_error="label")
    widget.inputs.seeds.layer.paint((24, 32), 60000)
    run_segmentation(widget)
    assert set(np.unique(viewer_model.layers[1].data)) == {1, 60000}


def test_seeds_and_preview_have_the_image_transforms(viewer_model, widget, disk, run_segmentation):
    image = viewer_model.add_image(
        disk.image,
        scale=(20_000, 30_000),
        translate=(5e5, -7e4),
        rotate=20,
        shear=[0.2],
        affine=[[1, 0.1, 40], [-0.2, 1, 9], [0, 0, 1]],
        units="nm",
    )
    widget.label_selector.add_seeds_layer()
    widget.inputs.seeds.layer.data[:] = disk.seeds
    run_segmentation(widget)
    assert len(viewer_model.layers) == 3
    for layer in viewer_model.layers:
        assert layer.units == image.units
        for corner in [(0, 0), (47, 0), (0, 63)]:
            assert_allclose(layer.data_to_world(corner), image.data_to_world(corner))


def test_seeds_on_another_grid_are_resampled(viewer_model, widget, disk, run_segmentation):
    viewer_model.add_image(disk.image, name="disk", scale=(2, 2), translate=(100, 0))
    seeds = viewer_model.add_labels(np.zeros((250, 150), np.uint8))
    seeds.data[105, 5:40], seeds.data[149, 55:70] = 1, 2
    run_segmentation(widget)
    assert_array_equal(viewer_model.layers["disk labels"].data, disk.truth)
    seeds.translate = (5000, 0)
    run_segmentation(widget, expected_error="outside the image")


def test_spacing_comes_from_the_layer(viewer_model, widget, run_segmentation):
    widget.inputs.method.value = "random-walker"
    image = np.random.default_rng(0).random((6, 20, 20))
    seeds = np.zeros(image.shape, np.uint8)
    seeds[0, :4, :4], seeds[-1, -4:, 4:9] = 1, 2
    transforms = {"scale": (2, 250, 250), "units": ("um", "nm", "nm")}
    viewer_model.add_image(image, **transforms)
    viewer_model.add_labels(seeds, **transforms)
    run_segmentation(widget)
    expected = gs.segment(image, seeds, "random-walker", spacing=(8, 1, 1)).labels
    assert (expected != gs.segment(image, seeds, "random-walker").labels).any()
    assert_array_equal(viewer_model.layers[1].data, expected)


@pytest.mark.parametrize("image_type", ["rgb", "rgba", "lazy", "multiscale"])
def test_rgb_lazy_and_multiscale_images_are_segmented(
    viewer_model, widget, disk, run_segmentation, image_type
):
    image, seeds, truth = (disk.image, disk.seeds, disk.truth)
    gray = image.astype(np.uint8)
    alpha = np.random.default_rng(0).integers(0, 256, gray.shape, np.uint8)
    data = {
        "rgb": np.dstack([gray, gray // 2, 0 * gray]),
        "rgba": np.dstack([gray, gray // 2, 0 * gray, alpha]),
        "lazy": da.from_array(image, chunks=16),
        "multiscale": [image, image[::2, ::2]],
    }
    viewer_model.add_image(data[image_type])
    viewer_model.add_labels(seeds)
    run_segmentation(widget)
    assert_array_equal(viewer_model.layers[1].data, truth)


def test_singleton_axes_are_ignored(viewer_model, widget, disk, run_segmentation):
    image, seeds, truth = (array[None, None] for array in (disk.image, disk.seeds, disk.truth))
    viewer_model.add_image(image, units=("s", "um", "um", "um"))
    viewer_model.add_labels(seeds, units=("s", "um", "um", "um"))
    run_segmentation(widget)
    assert_array_equal(viewer_model.layers[1].data, truth)


def test_seeds_with_other_axes_are_refused(viewer_model, widget, disk, run_segmentation):
    viewer_model.add_image(np.stack([disk.image] * 5))
    viewer_model.add_labels(disk.seeds)
    run_segmentation(widget, expected_error="has 2 axes")


def test_preview_layer_is_reused_after_renaming(
    viewer_model, widget, disk_layers, disk, run_segmentation
):
    run_segmentation(widget)
    for index, layer in enumerate(viewer_model.layers):
        layer.name = f"<b>{index}"
    disk_layers[1].paint((44, 60), 3)
    run_segmentation(widget)
    assert 3 in viewer_model.layers[1].data
    disk_layers[1].undo()
    run_segmentation(widget)
    assert len(viewer_model.layers) == 3
    assert_array_equal(viewer_model.layers[1].data, disk.truth)


def test_option_change_matches_the_library(
    viewer_model, widget, disk_layers, disk, run_segmentation
):
    widget.inputs.method.value = "random-walker"
    run_segmentation(widget)
    widget.inputs.forms["random-walker"].controls["beta"].value = "0.01"
    run_segmentation(widget)
    expected = gs.segment(disk.image, disk.seeds, "random-walker", beta=0.01).labels
    assert (expected != disk.truth).any()
    assert_array_equal(viewer_model.layers[1].data, expected)
    widget.inputs.forms["random-walker"].controls["beta"].value = "-1"
    run_segmentation(widget, expected_error="beta")


def test_preview_modified_by_a_script_is_never_overwritten(
    viewer_model, widget, disk_layers, run_segmentation
):
    run_segmentation(widget)
    result = viewer_model.layers["disk labels"]
    result.data[0, 0] = 9
    disk_layers[1].paint((44, 60), 3)
    run_segmentation(widget)
    assert len(viewer_model.layers) == 4
    assert set(np.unique(result.data)) == {1, 2, 9}


def test_map_layers_are_not_selected_as_inputs(
    viewer_model, widget, disk_layers, disk, run_segmentation
):
    widget.inputs.method.value = "random-walker"
    widget.preview.show_confidence.value = True
    run_segmentation(widget)
    count = len(viewer_model.layers)
    run_segmentation(widget)
    assert len(viewer_model.layers) == count
    assert widget.inputs.image.layer == disk_layers[0]
    assert_allclose(
        viewer_model.layers["disk confidence"].data,
        gs.segment(disk.image, disk.seeds, "random-walker").confidence,
    )


def test_cancelled_job_adds_no_layer(
    qtbot, viewer_model, widget, disk_layers, disk, solver_gate, run_segmentation
):
    widget.preview.start_segmentation()
    qtbot.waitUntil(lambda: widget.preview.jobs.progress_bar.value == 50)
    widget.preview.jobs.cancel_button.native.click()
    assert widget.status.value == "Cancelled."
    assert not widget.preview.is_busy
    solver_gate.set()
    assert len(viewer_model.layers) == 2
    run_segmentation(widget)
    assert_array_equal(viewer_model.layers[1].data, disk.truth)


@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_image_change_stops_the_job(
    qtbot, viewer_model, widget, disk_layers, solver_gate, run_segmentation, change
):
    widget.preview.start_segmentation()
    assert widget.preview.jobs.is_busy
    if change == "deleted":
        viewer_model.layers.remove(disk_layers[0])
    else:
        disk_layers[0].data = np.zeros((10, 10))
    solver_gate.set()
    qtbot.waitUntil(lambda: not widget.is_busy)
    assert not widget.status.is_error
    assert "disk labels" not in viewer_model.layers


@pytest.mark.parametrize("name", ["disk labels", "strokes"])
def test_job_survives_deletion_of_preview_or_seeds(
    viewer_model, widget, disk_layers, disk, solver_gate, run_segmentation, wait_until_idle, name
):
    solver_gate.set()
    run_segmentation(widget)
    solver_gate.clear()
    widget.preview.start_segmentation()
    viewer_model.layers.remove(name)
    solver_gate.set()
    wait_until_idle(widget)
    assert_array_equal(viewer_model.layers["disk labels"].data, disk.truth)


def test_each_image_has_separate_seeds_and_preview(
    viewer_model, widget, disk_layers, disk, run_segmentation
):
    run_segmentation(widget)
    widget.inputs.image.select_layer(viewer_model.add_image(disk.image.T, name="next"))
    run_segmentation(widget, expected_error="no seeds")
    widget.label_selector.add_seeds_layer()
    widget.inputs.seeds.layer.data[:] = disk.seeds.T
    run_segmentation(widget)
    assert_array_equal(viewer_model.layers["next labels"].data, disk.truth.T)
    assert_array_equal(viewer_model.layers["disk labels"].data, disk.truth)
    widget.inputs.image.select_layer(disk_layers[0])
    assert widget.inputs.seeds.layer == disk_layers[1]


@pytest.mark.parametrize(
    ("error", "text"), [(RuntimeError("boom"), "boom"), (MemoryError, "memory")]
)
def test_any_failure_in_the_worker_is_shown(
    monkeypatch, widget, disk_layers, run_segmentation, error, text
):
    def fail(*args, **kwargs):
        raise error

    monkeypatch.setattr(gs.Session, "segment", fail)
    run_segmentation(widget, expected_error=text)
