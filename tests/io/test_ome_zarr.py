"""OME-Zarr versions, pyramid levels and `labels` groups."""

import numpy as np
import pytest
import yaozarrs
import zarr

from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.errors import FileFormatError, InvalidInputError
from napari_graphseg.io import ImageFile, read_image, write_image, write_labels

DATA = np.random.default_rng(0).integers(0, 250, (2, 21, 30), dtype=np.uint8)
AXES = [
    {"name": "c", "type": "channel"},
    *({"name": name, "type": "space", "unit": "micrometer"} for name in "yx"),
]
VERSIONS = ["0.4", "0.5", "0.6"]


def write_pyramid(path, version):
    """Write two levels at 0.25 and 0.5 micrometers, with the metadata layout of `version`."""
    group = zarr.open_group(path, zarr_format=2 if version == "0.4" else 3)
    datasets = []
    for factor in (1, 2):
        name = f"scale{factor}/image"
        options = {} if version == "0.4" else {"dimension_names": list("cyx")}
        group.create_array(name, data=DATA[:, ::factor, ::factor], **options)
        transforms = [
            {"type": "scale", "scale": [1, factor / 4, factor / 4]},
            {"type": "translation", "translation": [0, 3, 4 + factor]},
        ]
        if version == "0.6":
            endpoints = {"input": {"path": name}, "output": {"name": "physical"}}
            transforms = [{"type": "sequence", "transformations": transforms, **endpoints}]
        datasets.append({"path": name, "coordinateTransformations": transforms})
    multiscale = {"datasets": datasets}
    if version == "0.6":
        multiscale["coordinateSystems"] = [{"name": "physical", "axes": AXES}]
    else:
        multiscale["axes"] = AXES
    omero = {"channels": [{"label": "DAPI"}, {"label": "GFP"}]}
    if version == "0.4":
        group.attrs.update(multiscales=[multiscale | {"version": version}], omero=omero)
    else:
        group.attrs["ome"] = {"version": version, "multiscales": [multiscale], "omero": omero}
    return path


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_and_level_has_its_axes_and_geometry(tmp_path, version):
    path = write_pyramid(tmp_path / "a.zarr", version)
    image = read_image(path)
    assert image.axes == "CYX"
    assert image.spacing == {"Y": 0.25, "X": 0.25}
    assert image.channel_names == ("DAPI", "GFP")
    for level in (read_image(path, level=1), read_image(path / "scale2/image")):
        np.testing.assert_array_equal(level.data, DATA[:, ::2, ::2])
        assert level.spacing == {"Y": 0.5, "X": 0.5}
        assert level.origin == {"Y": 3, "X": 6}


@pytest.mark.parametrize(
    ("multiscale", "shape"),
    [
        ({"version": "0.1"}, (1, 2, 1, 21, 30)),
        ({}, (1, 2, 1, 21, 30)),
        ({"version": "0.3", "axes": list("cyx")}, DATA.shape),
    ],
)
def test_versions_without_transforms_open(tmp_path, multiscale, shape):
    group = zarr.open_group(tmp_path / "a.zarr", zarr_format=2)
    group.create_array("0", data=DATA.reshape(shape))
    group.attrs["multiscales"] = [multiscale | {"datasets": [{"path": "0"}]}]
    image = read_image(tmp_path / "a.zarr")
    assert image.axes == "CYX"
    assert image.spacing == {}


def test_an_unknown_version_is_refused(tmp_path):
    with pytest.raises(FileFormatError, match="0.9"):
        read_image(write_pyramid(tmp_path / "a.zarr", "0.9"))


@pytest.mark.parametrize("version", VERSIONS)
def test_labels_join_the_labels_group(tmp_path, version):
    path = write_pyramid(tmp_path / "a.ome.zarr", version)
    image = read_image(path)
    for name, labels in [("cells", DATA[1]), ("nuclei", DATA[1]), ("cells", DATA[0])]:
        write_labels(path / "labels" / name, labels, image)
    attributes = zarr.open_group(path / "labels", mode="r").attrs
    assert attributes.get("ome", attributes)["labels"] == ["cells", "nuclei"]
    yaozarrs.validate_zarr_store(path / "labels")
    np.testing.assert_array_equal(zarr.open_array(path / "labels/cells/1"), DATA[:1, ::2, ::2])
    np.testing.assert_array_equal(read_image(path).data, DATA)
    cells = read_image(path / "labels/cells")
    assert cells.is_labels
    np.testing.assert_array_equal(cells.data, DATA[0])
    np.testing.assert_array_equal(cells.geometry.matrix, image.geometry.matrix)


def test_the_labels_group_refuses_an_input_and_another_shape(tmp_path):
    path = write_pyramid(tmp_path / "a.ome.zarr", "0.4")
    write_labels(path / "labels/seeds", DATA[0])
    with pytest.raises(InvalidInputError, match="would change the input"):
        write_labels(path / "labels/seeds", DATA[1], inputs=[path / "labels/seeds"])
    with pytest.raises(InvalidInputError, match="match no level"):
        write_labels(path / "labels/cells", DATA[0, :5])


@pytest.mark.parametrize(
    ("shape", "spacing", "expected_factors"),
    [
        ((2048, 2048, 2048), (1, 1, 1), [(2, 2, 2), (4, 4, 4), (8, 8, 8)]),
        ((1001, 2047, 2047), (2, 0.5, 0.5), [(1, 2, 2), (1, 4, 4), (2, 8, 8)]),
        ((12, 3000, 3000), (1, 1, 1), [(1, 2, 2), (1, 4, 4)]),
    ],
)
def test_pyramid_halves_the_finest_axes(tmp_path, shape, spacing, expected_factors):
    block = np.random.default_rng(0).integers(1, 250, (8, 16, 16), dtype=np.uint8)
    pixels = SparseArray(shape, np.uint8)
    pixels[:8, :16, :16] = block
    path = tmp_path / "a.ome.zarr"
    write_image(path, ImageFile(pixels.to_dask(), "ZYX").with_spacing(spacing, "um"))
    assert len(read_image(path).coarser_levels) == len(expected_factors)
    for index, factors in enumerate(expected_factors, 1):
        level = read_image(path, level=index)
        assert [level.spacing[axis] for axis in "ZYX"] == np.multiply(spacing, factors).tolist()
        expected = block[tuple(slice(None, None, factor) for factor in factors)]
        stored = zarr.open_array(path / str(index))[tuple(map(slice, expected.shape))]
        np.testing.assert_array_equal(stored, expected)
