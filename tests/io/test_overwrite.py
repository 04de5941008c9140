"""What an output may replace, with and without `overwrite`."""

import numpy as np
import pytest
import zarr

from napari_graphseg.errors import InvalidInputError, OverwriteError
from napari_graphseg.io import ImageFile, read_image, write_image, write_labels

LABELS = np.arange(1200 * 8, dtype=np.uint16).reshape(1200, 8)
SUFFIXES = [".tif", ".ome.tif", ".ome.zarr", ".nii", ".nii.gz", ".nrrd", ".png"]


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def create_hierarchy(path):
    zarr.open_group(path).create_array("raw/day1", data=LABELS)


def create_plain_directory(path):
    path.mkdir()
    (path / "thesis.txt").touch()


def create_label_image_with(relative_path):
    def create_label_image(path):
        write_labels(path, LABELS)
        (path / relative_path).parent.mkdir(exist_ok=True)
        (path / relative_path).write_text("{}")

    return create_label_image


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_earlier_output_is_replaced(tmp_path, suffix):
    for labels in (LABELS, LABELS + 1):
        write_labels(tmp_path / f"a{suffix}", labels)
    image = read_image(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(image.data, LABELS + 1)
    assert image.is_labels


@pytest.mark.parametrize(
    ("name", "create_existing"),
    [
        ("a.zarr", create_hierarchy),
        ("a.zarr", create_plain_directory),
        ("a.zarr", lambda path: zarr.create_array(path, data=LABELS)),
        ("a.zarr", lambda path: write_image(path, ImageFile(LABELS, "YX"))),
        ("a.zarr", create_label_image_with("metadata.txt")),
        ("a.zarr", create_label_image_with("0/metadata.txt")),
        ("a.zarr", create_label_image_with("tables/.zgroup")),
        *((f"a{suffix}", lambda path: path.write_text("x,y\n1,2\n")) for suffix in SUFFIXES),
    ],
)
def test_other_data_is_replaced_only_with_overwrite(tmp_path, name, create_existing):
    create_existing(tmp_path / name)
    expected = read_tree(tmp_path)
    with pytest.raises(OverwriteError, match="overwrite=True"):
        write_labels(tmp_path / name, LABELS + 1)
    assert read_tree(tmp_path) == expected
    write_labels(tmp_path / name, LABELS + 1, overwrite=True)
    np.testing.assert_array_equal(read_image(tmp_path / name).data, LABELS + 1)


def test_overwrite_replaces_no_input_and_no_directory_with_a_file(tmp_path):
    write_labels(tmp_path / "a.zarr", LABELS)
    with pytest.raises(InvalidInputError, match="would change the input"):
        write_labels(tmp_path / "a.zarr", LABELS, read_image(tmp_path / "a.zarr"), overwrite=True)
    create_plain_directory(tmp_path / "a.tif")
    with pytest.raises(InvalidInputError, match="existing directory"):
        write_labels(tmp_path / "a.tif", LABELS, overwrite=True)
