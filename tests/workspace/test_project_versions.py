"""Projects that released versions saved open completely.

The files in data/version_1 were saved by the widget of d05cd33, from crops of the bundled samples.
Never regenerate them.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

from napari_graphseg import samples
from napari_graphseg.workspace import project_schema
from napari_graphseg.workspace.checksums import ChecksumKind
from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.roi import RoiPolygon
from napari_graphseg.workspace.saving import load_work, save_work


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(Path(__file__).parent / "data" / "version_1", tmp_path / "projects")


def read_with_zarr(path):
    with zarr.storage.ZipStore(path, mode="r") as store:
        group = zarr.open_group(store, mode="r")
        return group.attrs["graphseg"], {key: array[...] for key, array in group.arrays()}


def test_version_1_with_referenced_image(directory):
    project = load_work(directory / "referenced.graphseg")
    work = project.work
    _, arrays = read_with_zarr(directory / "referenced.graphseg")
    channels = tifffile.imread(directory / "nuclei.tif").swapaxes(0, 1)
    assert_array_equal(work.source.segmented_arrays, channels)
    assert project.files[1] == directory / "nuclei.tif"
    assert work.source.names == ("nuclei channel 0", "nuclei channel 1")
    assert work.source.spacing == (0.75, 0.25, 0.25)
    assert (work.source.roles, work.source.unit) == ("SSS", "µm")
    assert (work.method, work.options["beta"], work.slice_axis) == ("random-walker", 9, 0)
    assert_array_equal(work.seeds, arrays["seeds"])
    assert_array_equal(work.committed, arrays["kept"])
    assert work.seed_names == work.committed_names == {}
    assert np.unique(replay(work).export_labels()).tolist() == [0, 2, 3]


def test_version_1_with_embedded_image(directory):
    project = load_work(directory / "embedded.graphseg")
    work = project.work
    _, arrays = read_with_zarr(directory / "embedded.graphseg")
    assert_array_equal(work.source.arrays[0][0], samples.coins().image[:90, :130])
    assert_array_equal(work.seeds, arrays["seeds"])
    assert_array_equal(work.propagated_seeds, arrays["carried"])
    assert_array_equal(work.mask, arrays["mask"])
    assert_array_equal(work.prior, arrays["option_prior"])
    assert (work.source.roles, work.method, work.background) == ("TSS", "adaptive", 5)
    assert work.region == (RoiPolygon((1, 2), ((2, 2), (2, 128), (88, 128), (88, 2))),)
    assert project.view["placement"]["translate"] == [0, 7, 9]


@pytest.mark.parametrize("name", ["referenced.graphseg", "embedded.graphseg"])
def test_migration_retains_every_array_and_attribute(directory, name):
    path = directory / name
    old_header, old_arrays = read_with_zarr(path)
    project = load_work(path)
    save_work(path, project.work, project.references, view=project.view)
    header, arrays = read_with_zarr(path)
    assert (old_header.pop("version"), header["version"]) == (1, 2)
    for old_entry, entry in zip(old_header.pop("images"), header["images"], strict=True):
        del old_entry["path"]
        assert old_entry.items() <= entry.items()
    assert old_header.items() <= header.items()
    np.testing.assert_equal(arrays, old_arrays)


@pytest.mark.parametrize(("depth", "expected"), [(64, "FULL"), (65, "SAMPLED")])
def test_version_1_checksum_is_sampled_above_its_limit(directory, depth, expected):
    header, _ = read_with_zarr(directory / "embedded.graphseg")
    header["images"][0]["shape"] = [depth, 1024, 1024]
    (reference,) = project_schema.decode_references(project_schema.migrate_header(header, Path()))
    assert reference.checksum_kind is ChecksumKind[expected]


def test_version_1_unit_pixel_is_no_unit(directory):
    header, _ = read_with_zarr(directory / "embedded.graphseg")
    assert project_schema.migrate_header(header | {"unit": "pixel"}, Path())["unit"] == "px"
