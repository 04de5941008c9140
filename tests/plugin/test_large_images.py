"""Live previews of images that are too large for a pass over them after each stroke."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from napari.layers import Labels
from numpy.testing import assert_array_equal
from synthetic_images import ProceduralImage, compute_iou, is_in_disk_lattice, make_disk_grid

import napari_graphseg as gs
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.io import ImageFile, write_image
from napari_graphseg.plugin.contributions.image_reader import read_layers
from napari_graphseg.plugin.layers.multiscale_labels import create_paintable_labels
from napari_graphseg.plugin.segment import drafts
from napari_graphseg.plugin.segment.preview_layers import PreviewLayers
from napari_graphseg.windowed import grid, selection
from napari_graphseg.workspace import coarse_preview, view_preview
from napari_graphseg.workspace.task import Task


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(grid, "_WINDOW_SIDES", {2: (128,), 3: (48,)})


@pytest.fixture
def shown_labels(monkeypatch):
    """The labels of each update of the preview."""
    show_labels = PreviewLayers.show_labels
    updates = []

    def record_update(self, snapshot, request, labels, **keywords):
        updates.append(labels)
        show_labels(self, snapshot, request, labels, **keywords)

    monkeypatch.setattr(PreviewLayers, "show_labels", record_update)
    return updates


def test_multiscale_layer_paints_like_a_single_scale_layer():
    multiscale = create_paintable_labels(SparseArray((20_000, 20_000), np.uint16))
    reference = Labels(np.zeros((60, 60), np.uint16))
    for layer in (multiscale, reference):
        layer.mode = "paint"
        layer.paint((20, 20), 2)
        layer.paint_polygon([(5, 5), (5, 50), (30, 50)], 3)
        layer.paint((40, 40), 4)
        layer.undo()
        layer._draw(5, (50, 5), (50, 55))
    assert multiscale.as_layer_data_tuple()[2] == "labels"
    assert_array_equal(multiscale.data[0][:45, :60], reference.data[:45])
    assert_array_equal(multiscale.data[1][:22, :30], reference.data[:44:2, ::2])
    assert (multiscale.data[0][48:53, 5:56] == 5).all()


def test_whole_slide_is_painted_committed_saved_and_reopened(
    viewer_model, live_widget, wait_until_idle, tmp_path
):
    key = np.s_[30_000:30_200, 40_000:40_200]
    pixels = SparseArray((50_000, 50_000), np.float32)
    pixels[key] = ProceduralImage(pixels.shape, is_in_disk_lattice)[key]
    write_image(tmp_path / "slide.ome.zarr", ImageFile(pixels.to_dask(), "YX"))
    ((levels, keywords, _),) = read_layers(tmp_path / "slide.ome.zarr")
    keywords["metadata"]["graphseg_path"] = str(tmp_path / "slide.ome.zarr")
    viewer_model.add_image(levels, **keywords)
    live_widget.label_selector.add_seeds_layer()
    live_widget.preview.show_confidence.value = True
    viewer_model.layers["slide seeds"].paint((30_050, 40_050), 2)
    wait_until_idle(live_widget)
    labels = viewer_model.layers["slide labels"].data[0][key]
    rows, columns = np.ogrid[:200, :200]
    assert compute_iou(labels == 2, np.hypot(rows - 50, columns - 50) < 15) > 0.9
    assert viewer_model.layers["slide confidence"].multiscale
    live_widget.uncertainty.show_uncertain_region()
    wait_until_idle(live_widget)
    assert np.abs(viewer_model.layers["uncertain region"].data - (30_050, 40_050)).max() < 25

    for action in (
        live_widget.commits.commit_objects,
        lambda: viewer_model.layers["slide seeds"].paint((30_150, 40_050), 3),
        lambda: live_widget.files.export_measurements(tmp_path / "table.csv"),
        lambda: live_widget.files.export_labels(tmp_path / "labels.ome.zarr"),
        lambda: live_widget.files.save_project(tmp_path / "slide.graphseg"),
        viewer_model.layers.clear,
        lambda: live_widget.open_file(tmp_path / "slide.graphseg"),
    ):
        action()
        wait_until_idle(live_widget)
        assert not live_widget.status.is_error, live_widget.status.value
    saved = gs.read_image(tmp_path / "labels.ome.zarr").data[key].compute()
    assert pd.read_csv(tmp_path / "table.csv")["pixels"].tolist() == [*np.bincount(saved.flat)[2:]]
    assert len(viewer_model.layers["slide"].data) == len(levels)
    assert_array_equal(viewer_model.layers["slide committed"].data[0][key], labels)
    assert_array_equal(labels + viewer_model.layers["slide labels"].data[0][key], saved)


def test_points_are_imported_onto_a_whole_slide(viewer_model, widget, wait_until_idle, tmp_path):
    levels = [da.zeros((50_000, 60_000), "u1"), da.zeros((500, 600), "u1")]
    viewer_model.add_image(levels, name="slide")
    (tmp_path / "points.csv").write_text("y,x,label\n30000,55000,7\n")
    widget.exchange.import_annotation(tmp_path / "points.csv", as_prior=False)
    wait_until_idle(widget)
    assert viewer_model.layers["slide seeds"].data[0][30_000, 54_999:55_001].tolist() == [0, 7]


def test_stroke_in_a_large_volume_shows_its_section_first(
    viewer_model, live_widget, shown_labels, wait_until_idle
):
    volume = da.from_array(ProceduralImage((2000,) * 3, is_in_disk_lattice), 100, name=False)
    viewer_model.add_image([volume, da.zeros((2000, 20, 20), "f4")], contrast_limits=(0, 1))
    live_widget.label_selector.add_seeds_layer()
    viewer_model.dims.set_point(0, 1050)
    viewer_model.layers[-1].paint((1050, 1050, 1050), 2)
    wait_until_idle(live_widget)
    section, whole = shown_labels
    assert np.count_nonzero(section) == pytest.approx(np.pi * 15**2, rel=0.15)
    key = (slice(1000, 1100),) * 3
    assert compute_iou(whole[key] == 2, is_in_disk_lattice(*np.ogrid[key])) > 0.8


def test_method_without_windows_selects_a_coarser_level(
    viewer_model, live_widget, disk, wait_until_idle
):
    live_widget.inputs.method.value = "random-walker"
    levels = [da.zeros((4800, 6400), "f4"), disk.image]
    viewer_model.add_image(levels, name="disk", contrast_limits=(0, 200))
    live_widget.label_selector.add_seeds_layer()
    viewer_model.layers["disk seeds"].paint((250, 250), 1)
    viewer_model.layers["disk seeds"].paint((2450, 3250), 2)
    wait_until_idle(live_widget)
    assert_array_equal(viewer_model.layers["disk labels"].data, disk.truth)


@pytest.mark.parametrize("task", [Task.ALL_OBJECTS, Task.CLASSES])
def test_only_the_view_is_previewed_until_segment_is_pressed(
    monkeypatch, viewer_model, live_widget, run_segmentation, wait_until_idle, task
):
    monkeypatch.setattr(selection, "MAX_WHOLE_IMAGE_PIXELS", 128**2)
    monkeypatch.setattr(view_preview, "_MAX_VIEW_SIDE", 128)
    monkeypatch.setattr(view_preview, "_EXAMPLE_SIDE", 96)
    tile, centers = make_disk_grid()
    viewer_model.add_image(np.tile(tile, 2), name="cells")
    live_widget.inputs.task.buttons[task].native.click()

    def count_found_disks():
        wait_until_idle(live_widget)
        labels = viewer_model.layers["cells labels"].data
        is_found = labels > 0 if task is Task.ALL_OBJECTS else labels == 2
        return [np.count_nonzero(half[*centers.T]) for half in np.hsplit(is_found, 2)]

    viewer_model.scene.camera.center = (48, 64)
    viewer_model.layers["cells seeds"].paint(centers[5], 2)
    for column in range(10, 60):
        viewer_model.layers["cells seeds"].paint((32, column), 1)
    assert count_found_disks() == [12, 0]
    viewer_model.scene.camera.center = (48, 192)
    assert count_found_disks() == [0, 12]
    run_segmentation(live_widget)
    viewer_model.scene.camera.center = (48, 64)
    assert count_found_disks() == [12, 12]
    viewer_model.layers["cells seeds"].paint(centers[6], 2)
    assert count_found_disks() == [12, 0]
    viewer_model.layers["cells seeds"].data = np.zeros((96, 256), np.uint16)
    assert count_found_disks() == [0, 0]
    assert len(viewer_model.layers) == 3


def test_classes_in_a_stack_show_the_displayed_slice_first(
    viewer_model, live_widget, disk, shown_labels, wait_until_idle
):
    viewer_model.add_image(np.stack([disk.image] * 4), name="stack", scale=(8, 1, 1))
    live_widget.inputs.task.buttons[Task.CLASSES].native.click()
    viewer_model.dims.set_point(0, 0)
    viewer_model.layers["stack seeds"].data[2] = disk.seeds
    viewer_model.layers["stack seeds"].refresh()
    wait_until_idle(live_widget)
    section, whole = shown_labels
    assert section.shape == (1, *disk.truth.shape)
    assert np.mean(section == disk.truth) > 0.95
    assert np.mean(whole == disk.truth) > 0.95


def test_classes_show_a_coarse_preview_first(
    monkeypatch, viewer_model, live_widget, disk, disk_layers, shown_labels, wait_until_idle
):
    monkeypatch.setattr(drafts, "CLASS_PREVIEW_THRESHOLD_PIXELS", 1000)
    monkeypatch.setattr(coarse_preview, "MAX_COARSE_PIXELS", 800)
    live_widget.inputs.task.value = Task.CLASSES
    wait_until_idle(live_widget)
    coarse, exact = shown_labels
    assert_array_equal(coarse[::2], coarse[1::2])
    assert 0.9 < np.mean(coarse == disk.truth) < np.mean(exact == disk.truth)
