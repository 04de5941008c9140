import numpy as np
import pytest
import tifffile

from napari_graphseg.io import ImageFile, read_image, write_image, write_labels
from napari_graphseg.plugin.contributions.image_reader import get_reader


def open_layers(viewer, path):
    return viewer.open(str(path), plugin="napari-graphseg")


def test_hyperstack_and_its_labels_open_with_same_calibration(viewer, tmp_path):
    data = np.random.default_rng(0).integers(0, 999, (2, 5, 2, 8, 9), dtype=np.uint16)
    metadata = {"axes": "TZCYX", "unit": "um", "zunit": "nm", "spacing": 2500, "finterval": 4}
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(4, 2), metadata=metadata)
    write_labels(tmp_path / "b.zarr", data[:, :, 0], read_image(tmp_path / "a.tif"))
    layers = [*open_layers(viewer, tmp_path / "a.tif"), *open_layers(viewer, tmp_path / "b.zarr")]
    assert [layer.name for layer in layers] == ["a channel 0", "a channel 1", "b"]
    for layer, channel in zip(layers, (0, 1, 0), strict=True):
        np.testing.assert_array_equal(layer.data, data[:, :, channel])
        assert layer.axis_labels == ("t", "z", "y", "x")
        assert tuple(layer.scale) == pytest.approx((4, 2.5, 0.5, 0.25))
        assert [str(unit) for unit in layer.units] == ["second", *["micrometer"] * 3]
    assert layers[2].editable


def test_reader_handles_rgb_pyramids_and_unknown_units(viewer, tmp_path):
    write_image(tmp_path / "a.nrrd", ImageFile(np.ones((8, 9, 3), np.uint8), "YXS"))
    write_image(tmp_path / "b.nii.gz", ImageFile(np.ones((8, 9, 3), np.uint8), "ZYX"))
    write_image(
        tmp_path / "c.zarr", ImageFile(np.ones((8, 1100), np.uint8), "YX", {"X": 2}, {"X": "cells"})
    )
    color, narrow, pyramid = (open_layers(viewer, path)[0] for path in sorted(tmp_path.glob("?.*")))
    assert color.rgb
    assert not narrow.rgb
    assert pyramid.multiscale
    assert tuple(pyramid.scale) == (2, 2)


def test_reader_declines_formats_without_spacing(tmp_path):
    for path in ("a.png", "a.csv", "a.graphseg", str(tmp_path), ["a.tif", "b.tif"]):
        assert get_reader(path) is None
