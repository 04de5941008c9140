"""File > Save of a Labels layer, in competition with napari's built-in writer."""

import npe2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from napari_graphseg.io import read_image

EXPECTED_SPACING = {"Z": 0.75, "Y": 0.25, "X": 0.25}


@pytest.fixture(autouse=True)
def _builtin_writer_first(monkeypatch, pytestconfig):
    """Use a plugin manager in which npe2 ranks napari's writer before this plugin's."""
    manager = npe2.PluginManager()
    manager.register("napari")
    manager.register(npe2.PluginManifest.from_file(pytestconfig.rootpath / "napari.yaml"))
    monkeypatch.setattr(npe2.PluginManager, "instance", lambda: manager)
    assert manager.get_writer("a.tif", ["labels"])[0].plugin_name == "napari"


@pytest.fixture
def image(viewer_model, tmp_path):
    path = tmp_path / "stack.tif"
    metadata = {"axes": "ZYX", "spacing": 0.75, "unit": "um"}
    data = np.zeros((5, 8, 9), np.uint16)
    tifffile.imwrite(path, data, imagej=True, resolution=(4, 4), metadata=metadata)
    return viewer_model.open(path, plugin="napari-graphseg")[0]


@pytest.mark.parametrize("suffix", [".tif", ".tiff", ".ome.tif"])
def test_saved_labels_retain_voxel_size(suffix, viewer_model, image, tmp_path):
    labels = np.arange(image.data.size, dtype=np.uint16).reshape(image.data.shape)
    viewer_model.add_labels(labels, scale=image.scale, units=image.units)
    (path,) = viewer_model.layers.save(str(tmp_path / f"labels{suffix}"), selected=True)
    saved = read_image(path)
    assert saved.spacing == pytest.approx(EXPECTED_SPACING)
    assert_array_equal(saved.data, labels)


def test_widget_prioritizes_labels_writer(widget):
    writer, _ = npe2.PluginManager.instance().get_writer("a.tif", ["labels"])
    assert writer.plugin_name == "napari-graphseg"


@pytest.mark.usefixtures("image")
def test_labels_with_channel_axis_are_saved_as_plain_tiff(viewer_model, tmp_path):
    labels = np.arange(5 * 2 * 8 * 9, dtype=np.uint16).reshape(5, 2, 8, 9)
    viewer_model.add_labels(labels)
    (path,) = viewer_model.layers.save(str(tmp_path / "labels.tif"), selected=True)
    assert_array_equal(tifffile.imread(path), labels)
