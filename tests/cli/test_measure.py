import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_graphseg.cli import main


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.zeros((8, 10), np.uint8)
    labels[1:3, 1:3] = labels[5:7, 6:9] = 3
    for directory in ("images", "labels"):
        (tmp_path / directory).mkdir()
    for name, value in (("a", 5), ("b", 7)):
        tifffile.imwrite(f"labels/{name}-labels.tif", labels)
        metadata = {"axes": "YX", "unit": "um"}
        tifffile.imwrite(
            f"images/{name}.tif", labels * value, imagej=True, resolution=(2, 2), metadata=metadata
        )


def test_batch_writes_one_table_and_a_class_table():
    assert main(["measure", "labels", "images", "-o", "a.csv", "--class-table", "c.csv"]) == 0
    rows = pd.read_csv("a.csv")[["image", "area (µm²)", "mean intensity"]]
    assert rows.to_numpy().tolist() == [["a.tif", 2.5, 15], ["b.tif", 2.5, 21]]
    classes = pd.read_csv("c.csv")[["object count", "area fraction"]]
    assert classes.to_numpy().tolist() == [[2, 0.125]] * 2


def test_labels_alone_have_no_intensities():
    arguments = ["labels/a-labels.tif", "-o", "a.csv", "--spacing", "2,1", "--unit", "mm"]
    assert main(["measure", *arguments]) == 0
    rows = pd.read_csv("a.csv")
    assert rows["area (mm²)"].tolist() == [20]
    assert not any(name.startswith("mean") for name in rows)


def test_image_of_another_shape_is_refused(tmp_path, capsys):
    tifffile.imwrite("c.tif", np.zeros((9, 9), np.uint8))
    assert main(["measure", "labels/a-labels.tif", "c.tif", "-o", "a.csv"]) != 0
    assert "(9, 9)" in capsys.readouterr().err
    assert not (tmp_path / "a.csv").exists()
