"""A directory of numbered files is one image."""

import numpy as np
import pytest
import tifffile
from instrument_files import make_values
from numpy.testing import assert_array_equal
from PIL import Image

from napari_graphseg.errors import FileFormatError, InvalidInputError
from napari_graphseg.io import list_series, read_image, write_labels

VOLUME = make_values((12, 10, 14), np.uint8)


def write_slices(directory, names, planes=VOLUME):
    for name, plane in zip(names, planes, strict=False):
        Image.fromarray(plane).save(directory / name)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("names", "axes"),
    [
        ([f"scan2 {index}.tif" for index in range(12)], "ZYX"),
        ([f"t{index}.png" for index in (1, 2, 10, 11, 100)], "TYX"),
        ([f"2020-{month}-{day}.png" for month, day in ((9, 30), (10, 1), (10, 2))], "ZYX"),
        (["a.tif", "B.tif", "c.tif", "d.tif", "e.tif", "f.tif", "g.tif", "h.tif"], "ZYX"),
    ],
)
def test_slices_are_in_natural_order_without_stray_files(tmp_path, names, axes, lazy):
    write_slices(tmp_path, names)
    write_slices(tmp_path, ["preview.jpg"], VOLUME[:, :4])
    for name in ("notes.txt", "Thumbs.db", f"._{names[0]}"):
        (tmp_path / name).write_text("not an image")
    (tmp_path / "results").mkdir()
    image = read_image(tmp_path, lazy=lazy)
    assert (image.axes, hasattr(image.data, "dask")) == (axes, lazy)
    assert_array_equal(image.data, VOLUME[: len(names)])


def test_projection_beside_the_slices_is_ignored(tmp_path):
    write_slices(tmp_path, ["s1.tif", "s2.tif", "s3.tif", "MAX_s.tif"])
    assert_array_equal(read_image(tmp_path).data, VOLUME[:3])


def test_several_numbers_are_several_axes(tmp_path):
    names = [f"a_t{t}_z{z}_ch{c}.tif" for t, z, c in np.ndindex(2, 3, 2)]
    write_slices(tmp_path, names)
    image = read_image(tmp_path)
    assert image.axes == "TZCYX"
    assert_array_equal(image.data, VOLUME.reshape(2, 3, 2, 10, 14))
    (tmp_path / names[4]).unlink()
    with pytest.raises(FileFormatError, match="TZC 2x3x2 planes, and it has 11 files"):
        read_image(tmp_path)


def test_each_name_pattern_is_a_series(tmp_path):
    write_slices(tmp_path, [f"{name}{index}.png" for name in ("image", "mask") for index in (1, 2)])
    assert [series.name for series in list_series(tmp_path)] == ["image#.png", "mask#.png"]
    assert_array_equal(read_image(tmp_path, series="mask#.png").data, VOLUME[2:4])


def test_volumes_are_a_film_with_their_calibration(tmp_path):
    metadata = {"axes": "ZYX", "spacing": 2, "unit": "um"}
    for index in range(2):
        path = tmp_path / f"{index}.tif"
        tifffile.imwrite(path, VOLUME + index, imagej=True, resolution=(2, 2), metadata=metadata)
    image = read_image(tmp_path)
    assert (image.axes, image.spacing) == ("TZYX", {"Z": 2, "Y": 0.5, "X": 0.5})
    assert_array_equal(image.data, [VOLUME, VOLUME + 1])


def test_missing_number_requires_axes(tmp_path):
    write_slices(tmp_path, [f"{index}.png" for index in range(13) if index != 7])
    with pytest.raises(FileFormatError, match="the file numbered 7 is missing"):
        read_image(tmp_path)
    assert_array_equal(read_image(tmp_path, axes="ZYX").data, VOLUME)


@pytest.mark.parametrize("lazy", [False, True])
def test_mismatched_or_truncated_slice_is_named(tmp_path, lazy):
    write_slices(tmp_path, [f"{index}.tif" for index in range(5)])
    write_slices(tmp_path, ["3.tif"], VOLUME[:, :4])
    with pytest.raises(FileFormatError, match="3.tif is YX 4x14 uint8, and 0.tif is YX 10x14"):
        read_image(tmp_path, lazy=lazy)
    (tmp_path / "3.tif").write_bytes((tmp_path / "2.tif").read_bytes()[:-20])
    with pytest.raises(FileFormatError, match="3.tif: it is truncated"):
        read_image(tmp_path, lazy=lazy)


def test_labels_cannot_replace_a_slice(tmp_path):
    write_slices(tmp_path, ["1.tif", "2.tif"])
    with pytest.raises(InvalidInputError, match="would change the input"):
        write_labels(tmp_path / "1.tif", VOLUME[:2], read_image(tmp_path))


def test_empty_directory_is_refused(tmp_path):
    with pytest.raises(FileFormatError, match="no image file"):
        read_image(tmp_path)


def test_multi_file_ome_tiff_is_not_stacked_again(tmp_path):
    references = "".join(
        f'<TiffData FirstZ="{index}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="z{index}.ome.tif">urn:uuid:{index}</UUID></TiffData>'
        for index in range(2)
    )
    for index in range(2):
        description = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{index}" '
            'xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0">'
            '<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" SizeX="14" SizeY="10" '
            f'SizeZ="2" SizeC="1" SizeT="1">{references}</Pixels></Image></OME>'
        )
        path = tmp_path / f"z{index}.ome.tif"
        tifffile.imwrite(path, VOLUME[index], description=description, metadata=None)
    assert_array_equal(read_image(tmp_path).data, VOLUME[:2], strict=True)
