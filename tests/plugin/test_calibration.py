"""The voxel size, channels and orientation that the widget takes from an image's file."""

import logging

import npe2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from numpy.testing import assert_array_equal
from qtpy.QtCore import Qt
from synthetic_images import compute_iou

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io import ImageFile, write_labels
from napari_graphseg.measurement.objects import measure_labels
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.controls.voxel_size import parse_voxel_size

METHOD = "random-walker"  # faster than the default, which is not under test
pytestmark = pytest.mark.usefixtures("_manifest")


@pytest.fixture
def _builtin_reader():
    """Register napari's own plugin, which pytest does not discover."""
    manager = npe2.PluginManager.instance()
    if "napari" in manager:
        yield
        return
    manager.register("napari")
    yield
    manager.unregister("napari")


def write_stack(path, data, axes="ZYX"):
    metadata = {"axes": axes, "spacing": 2.0, "unit": "um"}
    tifffile.imwrite(path, data, imagej=True, resolution=(4, 4), metadata=metadata)
    return path


def enter_voxel_size(qtbot, widget, text):
    field = widget.inputs.axes.voxel_size.native
    field.selectAll()
    qtbot.keyClicks(field, text)
    qtbot.keyClick(field, Qt.Key.Key_Return)


@pytest.mark.usefixtures("_builtin_reader")
@pytest.mark.parametrize("is_widget_first", [True, False])
def test_builtin_reader_layer_gets_file_voxel_size(
    is_widget_first, viewer_model, open_widget, wait_until_idle, disk, tmp_path
):
    widget = open_widget(live=True) if is_widget_first else None
    path = write_stack(tmp_path / "a.tif", np.stack([disk.image] * 5))
    viewer_model.open(path, plugin="napari")
    viewer_model.add_labels(np.stack([disk.seeds] * 5))
    widget = widget or open_widget(live=True)
    wait_until_idle(widget)
    assert widget.inputs.axes.voxel_size.value == "2 × 0.25 × 0.25 µm"
    assert widget.inputs.get_snapshot().work.source.spacing == (2, 0.25, 0.25)
    assert (viewer_model.layers["a labels"].data == disk.truth).all()


@pytest.mark.usefixtures("_builtin_reader")
def test_builtin_reader_layer_retains_user_scale(viewer_model, open_widget, tmp_path):
    path = write_stack(tmp_path / "a.tif", np.zeros((5, 8, 9), np.uint8))
    viewer_model.open(path, plugin="napari", scale=(3, 1, 1))
    assert open_widget().inputs.get_snapshot().work.source.spacing == (3, 1, 1)


def test_missing_z_step_must_be_entered(
    viewer_model, live_widget, wait_until_idle, disk, tmp_path, qtbot
):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.stack([disk.image] * 5), metadata=metadata)
    viewer_model.open(tmp_path / "a.ome.tif", plugin="napari-graphseg")
    viewer_model.add_labels(np.stack([disk.seeds] * 5))
    wait_until_idle(live_widget)
    assert live_widget.inputs.axes.voxel_size.value == "? × 0.5 × 0.5 µm"
    assert "no usable Z step. Enter the steps in the Voxel size field" in live_widget.status.value
    assert "a labels" not in viewer_model.layers

    enter_voxel_size(qtbot, live_widget, "3 x 0.5")
    assert "Expected 3 positive numbers" in live_widget.inputs.axes.channel_summary.value
    enter_voxel_size(qtbot, live_widget, "3 x 0.5 x 0.5")
    wait_until_idle(live_widget)
    source = live_widget.inputs.get_snapshot().work.source
    assert (source.spacing, source.unit) == ((3, 0.5, 0.5), "µm")
    assert compute_iou(viewer_model.layers["a labels"].data[2] == 2, disk.truth == 2) > 0.99


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("2 × 0.5 µm", "micrometer"),
        ("2x.5um", "micrometer"),
        (" 2, 5e-1 ", None),
        ("2 .5 px", None),
    ],
)
def test_voxel_size_spellings(text, unit):
    assert parse_voxel_size(text, 2) == ([2, 0.5], unit)


@pytest.mark.parametrize("text", ["", "2", "2,5", "0 x 1", "-1 x 1", "? x 1", "1 x 1 s", "nan x 1"])
def test_invalid_voxel_size_is_refused(text):
    with pytest.raises(InvalidInputError, match="Expected 2 positive numbers"):
        parse_voxel_size(text, 2)


@pytest.mark.parametrize("signal_channel", [0, 1])
def test_all_channels_of_file_are_segmented(
    signal_channel, viewer_model, live_widget, wait_until_idle, disk, tmp_path
):
    data = np.zeros((2, *disk.image.shape), np.float32)
    data[signal_channel] = disk.image
    viewer_model.open(write_stack(tmp_path / "a.tif", data, "CYX"), plugin="napari-graphseg")
    viewer_model.add_labels(disk.seeds)
    wait_until_idle(live_widget)
    summary = live_widget.inputs.axes.channel_summary.value
    assert summary == "Segmenting 2 channels: a channel 0, a channel 1."
    assert_array_equal(viewer_model.layers["a channel 0 labels"].data, disk.truth)


def test_measured_channel_does_not_change_segmentation(
    viewer_model, live_widget, wait_until_idle, disk
):
    other = np.random.default_rng(0).normal(500, 300, disk.image.shape)
    viewer_model.add_image(other, name="other")
    viewer_model.add_image(disk.image, name="disk")
    viewer_model.add_labels(disk.seeds)
    wait_until_idle(live_widget)
    (check_box,) = live_widget.inputs.axes.measured_channels.values()
    check_box.value = True
    wait_until_idle(live_widget)
    labels = viewer_model.layers["disk labels"].data
    assert_array_equal(labels, disk.truth)
    table = measure_labels(labels, live_widget.inputs.get_snapshot().work.source, background=1)
    mean = table.rows.iloc[0, table.list_headers().index("mean other")]
    assert mean == pytest.approx(other[disk.truth == 2].mean())


@pytest.mark.usefixtures("_builtin_reader")
@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_exif_orientation_rotates_photo_and_annotations(
    orientation, viewer_model, open_widget, tmp_path
):
    stored = np.zeros((32, 48, 3), np.uint8)
    stored[:16, :16] = 255
    exif = PIL.Image.Exif()
    exif[PIL.ExifTags.Base.Orientation] = orientation
    PIL.Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    (image,) = viewer_model.open(tmp_path / "a.jpg", plugin="napari")
    seeds = viewer_model.add_labels((stored[..., 0] > 0).astype(np.uint8))
    points = viewer_model.add_points([(4, 6)])
    open_widget()
    with PIL.Image.open(tmp_path / "a.jpg") as photo:
        assert_array_equal(image.data, PIL.ImageOps.exif_transpose(photo))
    assert_array_equal(seeds.data, image.data[..., 0] > 127)
    assert seeds.data[tuple(points.data[0].astype(int))] == 1


def test_tiff_with_unnamed_axes_opens(viewer_model, widget, tmp_path):
    data = np.zeros((5, 2, 16, 17), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="minisblack")
    (layer,) = viewer_model.open(tmp_path / "a.tif", plugin="napari-graphseg")
    assert layer.data.shape == data.shape
    assert widget.inputs.get_snapshot().work.source.roles == "SCSS"


def test_each_series_opens_as_layer(viewer_model, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for value in (1, 2):
            writer.write(np.full((8, 9), value, np.uint8))
    layers = viewer_model.open(tmp_path / "a.ome.tif", plugin="napari-graphseg")
    assert {layer.name: layer.data.max() for layer in layers} == {"a series 0": 1, "a series 1": 2}


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".ome.zarr", ".nii.gz", ".nrrd"])
def test_label_files_open_as_labels_at_origin(suffix, viewer_model, tmp_path):
    labels = np.arange(5 * 8 * 9, dtype=np.uint16).reshape(5, 8, 9)
    spacing = {"Z": 2.0, "Y": 0.5, "X": 0.5}
    origin = {"Z": 4.0, "Y": -3.0, "X": 10.0}
    like = ImageFile(labels, "ZYX", spacing, dict.fromkeys("ZYX", "micrometer"), origin)
    write_labels(tmp_path / f"a{suffix}", labels, like)
    (layer,) = viewer_model.open(tmp_path / f"a{suffix}", plugin="napari-graphseg")
    assert layer.as_layer_data_tuple()[2] == "labels"
    assert layer.data_to_world((1, 2, 4)) == pytest.approx((6, -2, 12))


@pytest.mark.usefixtures("qapp")
def test_status_logs_bugs_and_names_controls(caplog):
    status = StatusLine()
    with caplog.at_level(logging.ERROR), status.catch_errors():
        raise InvalidInputError("Ambiguous prior.", parameter="prior_kind")
    assert status.value == "Ambiguous prior. See the option “Prior kind”."
    assert not caplog.records
    with caplog.at_level(logging.ERROR), status.catch_errors():
        np.zeros(2).reshape(3)
    assert "ValueError" in status.value
    assert caplog.records[0].exc_info[0] is ValueError
