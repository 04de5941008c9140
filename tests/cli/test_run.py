"""``graphseg run`` writes objects on a background of 0, with the image's geometry."""

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

from napari_graphseg.io import read_image
from napari_graphseg.workspace.saving import refer_to_image, save_work
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.work import Work


def save_project(disk, spacing=(1, 1), unit="px", image_path=None, **settings):
    source = Source(arrays=(disk.image,), names=("a",), roles="SS", spacing=spacing, unit=unit)
    work = Work(source=source, seeds=disk.seeds, **{"method": "random-walker"} | settings)
    save_work("a.graphseg", work, refer_to_image(source, [image_path]))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 2]),
        ({"background": 0}, [1, 2]),
        ({"method": "adaptive", "options": {"lookalikes": True}}, [1, 2]),
    ],
)
def test_background_is_zero_unless_labels_are_classes(graphseg, disk, settings, expected):
    save_project(disk, **settings)
    graphseg("run a.graphseg -o out.tif --table out.csv")
    assert np.unique(tifffile.imread("out.tif")).tolist() == expected
    rows = np.loadtxt("out.csv", delimiter=",", skiprows=1, usecols=1, ndmin=1, encoding="utf-8")
    assert_array_equal(rows, np.trim_zeros(expected))


def test_coarse_level_keeps_the_origin(graphseg, disk):
    group = zarr.open_group("a.ome.zarr", mode="w", zarr_format=2)
    group["0"] = disk.image.repeat(2, axis=0).repeat(2, axis=1)
    group["1"] = disk.image
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": [0.5 * 2**level] * 2},
                {"type": "translation", "translation": [1000 + level / 4, 2000 + level / 4]},
            ],
        }
        for level in range(2)
    ]
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    save_project(disk, unit="µm", image_path="a.ome.zarr")
    graphseg("run a.graphseg -o out.ome.zarr")
    labels = read_image("out.ome.zarr")
    assert labels.spacing == {"Y": 1, "X": 1}
    assert labels.origin == {"Y": 1000.25, "X": 2000.25}
