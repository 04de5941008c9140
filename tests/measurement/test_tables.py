import csv

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose
from synthetic_images import make_three_disks

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.errors import InvalidInputError, OverwriteError
from napari_graphseg.io import ImageFile, read_image, read_seeds
from napari_graphseg.measurement.objects import measure_labels
from napari_graphseg.measurement.table import MeasurementTable, concatenate_tables
from napari_graphseg.workspace.source import Source


@pytest.fixture
def disks():
    return make_three_disks()


@pytest.mark.parametrize("name", ["=1+1", "@SUM(A1)", " -2", "\t+cmd"])
def test_csv_has_units_and_no_formula(tmp_path, disks, name):
    metadata = {"axes": "YX", "unit": "um"}
    tifffile.imwrite(
        tmp_path / "a.tif", disks.image, imagej=True, resolution=(2, 2), metadata=metadata
    )
    source = Source.from_file(read_image(tmp_path / "a.tif"), name)
    measure_labels(disks.truth, source).save(tmp_path / "a.csv")
    with open(tmp_path / "a.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert dict(list(rows[1].items())[:7]) == {
        "image": f"'{name}",
        "label": "2",
        "pixels": "305",
        "area (µm²)": "76.25",
        "centroid y (µm)": "12",
        "centroid x (µm)": "8",
        f"mean {name}": "200",
    }


@pytest.mark.parametrize(
    ("spacing", "expected"),
    [((1, 1), ["area (px²)", "centroid y (px)"]), ((0.5, 0.5), ["area", "centroid y"])],
)
def test_spacing_without_unit_is_not_called_pixels(disks, spacing, expected):
    source = Source(arrays=(disks.image,), names=("a",), roles="SS", spacing=spacing)
    assert measure_labels(disks.truth, source).list_headers()[3:5] == expected


def test_measured_channels_are_not_segmented(disks):
    image = disks.image
    source = Source(
        arrays=(image, image / 2), names=("a", "b"), roles="SS", spacing=(1, 1), segmented_count=1
    )
    pixels = source.read_box(BoundingBox.from_shape(source.shape))
    assert pixels.shape == (*image.shape, 1)
    table = measure_labels(disks.truth, source)
    assert table.list_headers()[6:8] == ["mean a", "mean b"]
    assert table.rows.iloc[1, 6:8].tolist() == [200, 100]


def test_table_replaces_only_text_files(tmp_path):
    table = MeasurementTable(pd.DataFrame({"label": [1]}))
    path = tmp_path / "a.csv"
    with pytest.raises(InvalidInputError, match=r"end with \.csv"):
        table.save(tmp_path / "a.tif")
    tifffile.imwrite(path, np.zeros((4, 4), np.uint8))
    with pytest.raises(OverwriteError):
        table.save(path)
    with pytest.raises(InvalidInputError, match="would change the input"):
        table.save(path, inputs=[path], overwrite=True)
    table.save(path, overwrite=True)
    table.save(path)
    assert path.read_text(encoding="utf-8-sig").split() == ["label", "1"]


def test_centroids_read_back_as_the_same_points(tmp_path):
    labels = np.zeros((200, 200), np.uint8)
    labels[100, 110] = 1
    labels[150, 160] = 2
    units = dict.fromkeys("YX", "micrometer")
    image = ImageFile(labels, "YX", {"Y": 0.25, "X": 0.25}, units, {"Y": 10.0, "X": 10.0})
    measure_labels(labels, Source.from_file(image, "a")).save(tmp_path / "a.csv")
    assert read_seeds(tmp_path / "a.csv", image).data.points.tolist() == [[100, 110], [150, 160]]


def test_centroids_of_a_scan_are_lps_coordinates(tmp_path):
    affine = np.array([[0, 0.6, 2.4, 10], [-0.5, 0, 0, -20], [0, -0.8, 1.8, 30], [0, 0, 0, 1]])
    labels = np.zeros((6, 7, 8), np.uint8)
    labels[1, 2, 3] = 1
    nib.save(nib.Nifti1Image(labels, affine), tmp_path / "a.nii")
    table = measure_labels(labels.T, Source.from_file(read_image(tmp_path / "a.nii"), "a"))
    right, anterior, superior = nib.affines.apply_affine(affine, (1, 2, 3))
    assert_allclose(table.rows.iloc[0, 4:7].tolist(), (superior, -anterior, -right), atol=1e-5)


def test_names_and_classes_stay_text(tmp_path, disks):
    source = Source(arrays=(disks.image,), names=("a",), roles="SS", spacing=(1, 1))
    table = measure_labels(disks.truth, source, names={2: '=1,"2"'}, classes={3: "@x"})
    table.save(tmp_path / "a.csv")
    rows = pd.read_csv(tmp_path / "a.csv", keep_default_na=False)
    assert rows["name"].tolist() == ["", '\'=1,"2"', "", ""]
    assert rows["class"].tolist() == ["", "", "'@x", ""]


def test_concatenated_tables_share_columns_and_state_their_units(disks):
    tables = [
        measure_labels(
            disks.truth,
            Source(arrays=(disks.image,), names=(name,), roles="SS", spacing=(1, 1), unit=unit),
        )
        for name, unit in (("a", "µm"), ("b", "µm"), ("c", "mm"))
    ]
    headers = concatenate_tables(tables[:2]).list_headers()
    assert (headers[3], headers[6]) == ("area (µm²)", "mean intensity")
    mixed = concatenate_tables(tables)
    assert mixed.list_headers()[3] == "area"
    assert mixed.rows["unit"].tolist() == ["µm"] * 8 + ["mm"] * 4
