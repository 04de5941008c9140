"""Instrument files and directories open in a viewer, and their projects replay."""

import zipfile

import numpy as np
import pytest
import tifffile
from instrument_files import (
    PATIENT_TEXT,
    write_czi,
    write_dicom_series,
    write_hdf5,
    write_lif,
    write_mrc,
)
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtWidgets import QApplication, QDialog, QListWidget

from napari_graphseg import read_image
from napari_graphseg.cli import main
from napari_graphseg.plugin.contributions.image_reader import read_layers

TRUTH = np.ones((6, 24, 32), np.uint8)
TRUTH[2:, :, 19:] = 2
VOLUME = 100 * TRUTH.astype(np.uint16)
OTHER = VOLUME[::-1].copy()


def write_slices(path):
    path.mkdir()
    for index, plane in enumerate(VOLUME, 7):
        tifffile.imwrite(path / f"slice{index}.tif", plane)


def write_study(path):
    write_dicom_series(path, OTHER, 1)[2].unlink()
    write_dicom_series(path, VOLUME, 2, step=(0, 0.5, 2))


WRITERS = {
    "slices": write_slices,
    "study": write_study,
    "a.czi": lambda path: write_czi(path, [OTHER[None, None], VOLUME[None, None]]),
    "a.lif": lambda path: write_lif(path, {"one": ("ZYX", OTHER), "two": ("ZYX", VOLUME)}),
    "a.h5": lambda path: write_hdf5(path, {"a": OTHER, "b": VOLUME}),
    "a.mrc": lambda path: write_mrc(path, VOLUME),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.usefixtures("_manifest")
def test_moved_project_of_the_last_series_replays(
    tmp_path, viewer_model, open_widget, wait_until_idle, name
):
    directory = tmp_path / "experiment"
    directory.mkdir()
    WRITERS[name](directory / name)
    *other_layers, layer = viewer_model.open(directory / name, plugin="napari-graphseg")
    for other_layer in other_layers:
        viewer_model.layers.remove(other_layer)
    assert_array_equal(layer.data, VOLUME)
    seeds = np.zeros_like(TRUTH)
    seeds[3, 12, [2, 28]] = 1, 2
    viewer_model.add_labels(seeds)
    widget = open_widget(method="forest-prim")
    wait_until_idle(widget)
    widget.files.save_project(directory / "a.graphseg")
    wait_until_idle(widget)
    assert not widget.status.is_error, widget.status.value

    directory = directory.rename(tmp_path / "moved")
    with zipfile.ZipFile(directory / "a.graphseg") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b'"in_file": true' in content and PATIENT_TEXT.encode() not in content
    assert main(["run", str(directory / "a.graphseg"), "-o", str(tmp_path / "labels.nrrd")]) == 0
    labels = read_image(tmp_path / "labels.nrrd")
    assert_array_equal(labels.data == 2, TRUTH == 2)
    image = read_image(directory / name, series=int(name not in ("slices", "a.mrc")))
    assert_allclose(labels.geometry.matrix, image.geometry.matrix, atol=1e-6)


def test_dialog_selects_among_many_series(tmp_path, viewer, monkeypatch):
    def select_second_row(dialog):
        dialog.findChild(QListWidget).setCurrentRow(1)
        return QDialog.DialogCode.Accepted

    write_hdf5(tmp_path / "a.h5", {f"well {index:02}": VOLUME for index in range(20)})
    monkeypatch.setattr(QApplication, "activeWindow", lambda: viewer.window._qt_window)
    monkeypatch.setattr(QDialog, "exec", select_second_row)
    assert [layer[1]["name"] for layer in read_layers(str(tmp_path / "a.h5"))] == ["a well 01"]
    monkeypatch.setattr(QDialog, "exec", lambda _dialog: QDialog.DialogCode.Rejected)
    assert viewer.open(tmp_path / "a.h5", plugin="napari-graphseg") == []
