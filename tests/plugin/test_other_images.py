"""Models, and the images of a directory."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_array_equal
from synthetic_images import make_disk_grid

import napari_graphseg as gs
from napari_graphseg.io import ImageFile, write_image
from napari_graphseg.plugin.contributions.image_reader import read_layers
from napari_graphseg.plugin.segment.batch.image_layers import create_image_layers
from napari_graphseg.workspace.image_directory import ImageSettings
from napari_graphseg.workspace.task import Task

DISK_COUNTS = {"well1.tif": 12, "well2.tif": 9, "well10.tif": 6}


@pytest.fixture
def directory(tmp_path):
    """Images whose channel 1 has the disks. Channel 0 is noise, and well3.tif is corrupt."""
    path = tmp_path / "plate"
    path.mkdir()
    for seed, (name, disk_count) in enumerate(DISK_COUNTS.items()):
        image, _ = make_disk_grid(disk_count, seed)
        channels = np.stack([np.random.default_rng(seed).random(image.shape, np.float32), image])
        write_image(path / name, ImageFile(channels, "CYX").with_spacing((0.5, 0.5), "um"))
    (path / "well3.tif").write_bytes(b"II*\0")
    return path


@pytest.fixture
def widget(viewer_model, live_widget, directory, wait_until_idle):
    """The widget with strokes on channel 1 of the first image, and all its disks found."""
    layers = create_image_layers(directory / "well1.tif", ImageSettings(segmented_channels=(1,)))
    viewer_model.layers.extend(layers)
    live_widget.inputs.image.select_layer(layers[0])
    live_widget.inputs.task.buttons[Task.ALL_OBJECTS].native.click()
    for center in make_disk_grid()[1][:2]:
        live_widget.inputs.seeds.layer.paint(center, 2)
    wait_until_idle(live_widget)
    return live_widget


def test_corrections_survive_stepping_and_reach_the_table(
    viewer_model, widget, directory, wait_until_idle, autosave_directory
):
    def press_button(button):
        button.native.click()
        wait_until_idle(widget)
        return widget.count_controller.label.value

    first_strokes = widget.inputs.seeds.layer.data.copy()
    assert press_button(widget.directory.next_button) == "9 objects"
    assert widget.directory.position.value == "Image 2 of 4: well2.tif"
    assert all(layer.name.startswith("well2") for layer in viewer_model.layers)
    widget.inputs.seeds.layer.paint(make_disk_grid()[1][3], 1)
    wait_until_idle(widget)
    assert press_button(widget.directory.next_button) == "8 objects"
    assert "Press again to skip well3.tif" in widget.status.value
    assert press_button(widget.directory.next_button) == "6 objects"
    assert press_button(widget.directory.previous_button) == "8 objects"
    assert press_button(widget.directory.previous_button) == "12 objects"
    assert_array_equal(widget.inputs.seeds.layer.data, first_strokes)
    widget.files.autosave.flush_writes()
    assert not list(autosave_directory.glob("*/*.graphseg"))

    widget.directory.segment_directory(directory)
    wait_until_idle(widget)
    assert "1 file failed. well3.tif" in widget.status.value
    table = pd.read_csv(directory / "graphseg-results-1" / "measurements.csv")
    assert [(table["image"] == name).sum() for name in DISK_COUNTS] == [12, 8, 6]
    assert table.notna().all().all()


def test_directory_is_segmented_without_overwriting(widget, directory, wait_until_idle):
    (earlier := directory / "graphseg-results-1").mkdir()
    widget.directory.segment_directory(directory)
    wait_until_idle(widget)
    assert not list(earlier.iterdir())
    labels = gs.read_image(directory / "graphseg-results-2" / "well10-labels.ome.tif")
    assert (labels.data.max(), labels.spacing["X"]) == (6, 0.5)
    assert (directory / "graphseg-results-2" / "well10-overlay.png").exists()


def test_image_stays_open_if_its_project_cannot_be_saved(widget, directory, wait_until_idle):
    (directory / "well1.graphseg").write_text("the work of another viewer")
    seeds = widget.inputs.seeds.layer
    widget.directory.open_next_image()
    wait_until_idle(widget)
    assert "Not saved" in widget.status.value
    assert widget.inputs.seeds.layer == seeds


def test_saved_model_applies_to_another_image(tmp_path, viewer_model, widget, wait_until_idle):
    widget.models.save_model(path := tmp_path / "disks.graphseg-model")
    wait_until_idle(widget)
    viewer_model.layers.clear()
    widget.inputs.task.value = Task.PAINTED_OBJECTS
    viewer_model.add_image(make_disk_grid(7, seed=5)[0], scale=(500, 500), units="nm")
    widget.models.load_model(path)
    wait_until_idle(widget)
    assert widget.inputs.task.value is Task.ALL_OBJECTS
    assert widget.count_controller.label.value == "7 objects"


def test_painted_objects_have_no_model(tmp_path, live_widget, disk_layers):
    live_widget.models.save_model(tmp_path / "a.graphseg-model")
    assert "Choose All objects or Classes" in live_widget.status.value


def test_classes_carry_over_to_the_next_image(tmp_path, viewer_model, live_widget, wait_until_idle):
    truth = np.repeat(np.uint8([1, 2]), [24, 40])[None].repeat(48, axis=0)
    for name, labels in [("a.png", truth), ("b.png", truth[:, ::-1])]:
        write_image(tmp_path / name, ImageFile(labels * 100, "YX"))
    viewer_model.layers.extend(create_image_layers(tmp_path / "a.png", ImageSettings()))
    live_widget.inputs.task.buttons[Task.CLASSES].native.click()
    for label, column in [(1, 10), (2, 50)]:
        live_widget.inputs.seeds.layer.data_setitem((np.arange(8, 40), np.full(32, column)), label)
    live_widget.directory.open_next_image()
    wait_until_idle(live_widget)
    assert (viewer_model.layers["b labels"].data == truth[:, ::-1]).mean() > 0.95
    live_widget.directory.segment_directory(tmp_path)
    wait_until_idle(live_widget)
    table = pd.read_csv(tmp_path / "graphseg-results-1" / "measurements.csv")
    assert table["area fraction"].tolist() == pytest.approx([0.375, 0.625] * 2, abs=0.05)


def test_inferred_channel_axis_carries_over(tmp_path, viewer_model, live_widget, wait_until_idle):
    for name in ("a.tif", "b.tif"):
        tifffile.imwrite(tmp_path / name, np.zeros((40, 48, 2), np.uint8))
    ((data, keywords, _),) = read_layers(tmp_path / "a.tif")
    viewer_model.add_image(data, metadata={"graphseg_path": str(tmp_path / "a.tif")}, **keywords)
    wait_until_idle(live_widget)
    live_widget.directory.open_next_image()
    wait_until_idle(live_widget)
    assert live_widget.inputs.get_snapshot().work.source.names == ("b channel 0", "b channel 1")


def test_committed_classes_of_a_model_are_exported(
    tmp_path, live_widget, disk, disk_layers, wait_until_idle
):
    live_widget.inputs.task.value = Task.CLASSES
    for action in (live_widget.models.apply_examples, live_widget.commits.commit_objects):
        action()
        wait_until_idle(live_widget)
        assert not live_widget.status.is_error, live_widget.status.value
    live_widget.files.export_labels(tmp_path / "a.tif")
    wait_until_idle(live_widget)
    assert np.mean(tifffile.imread(tmp_path / "a.tif") == disk.truth) > 0.95
