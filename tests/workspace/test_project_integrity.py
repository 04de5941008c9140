"""A saved project opens with the saved pixels, and a damaged one raises an error."""

import zipfile
from dataclasses import replace
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

from napari_graphseg.errors import FileFormatError, OverwriteError
from napari_graphseg.io import read_image
from napari_graphseg.workspace import checksums
from napari_graphseg.workspace.image_reference import MissingImageError
from napari_graphseg.workspace.saving import load_work, refer_to_image, save_work

VERSION_1_PROJECT = Path(__file__).parent / "data" / "version_1" / "embedded.graphseg"


@pytest.fixture
def image_path(tmp_path, disks):
    tifffile.imwrite(tmp_path / "cells.tif", disks.image)
    return tmp_path / "cells.tif"


@pytest.fixture
def project_path(tmp_path):
    return tmp_path / "cells.graphseg"


@pytest.mark.parametrize("change", ["none", "overwrite", "rename", "truncate", "edit"])
def test_stale_reference_embeds_pixels(image_path, project_path, disks, make_work, change):
    image = disks.image.copy()
    work = make_work(image, disks.seeds)
    references = refer_to_image(work.source, [image_path])
    if change == "overwrite":
        tifffile.imwrite(image_path, image + 1)
    elif change == "rename":
        image_path.rename(image_path.with_name("other.tif"))
    elif change == "truncate":
        image_path.write_bytes(image_path.read_bytes()[:300])
    elif change == "edit":
        image[3, 5] += 1
    result = save_work(project_path, work, references)
    assert result.references[0].in_file == (change == "none")
    assert_array_equal(load_work(project_path).work.source.arrays[0], image)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_edit_of_large_image_is_saved(tmp_path, project_path, make_work, monkeypatch, is_lazy):
    monkeypatch.setattr(checksums, "MAX_FULL_CHECKSUM_BYTES", 100)
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, np.full((8, 16, 16), 7, np.uint8), imagej=True, metadata={"axes": "ZYX"})
    image = read_image(path, lazy=is_lazy).data
    work = make_work(image, np.zeros(image.shape, np.uint8))
    (reference,) = refer_to_image(work.source, [path])
    assert reference.in_file
    assert reference.checksum_kind == ("sampled" if is_lazy else "full")
    image[0, 0, 0] = 0
    save_work(project_path, work, [reference])
    assert_array_equal(load_work(project_path).work.source.arrays[0][0, 0, :2], [0, 7])


def test_lazy_image_in_no_file_is_embedded(project_path, disks, make_work):
    work = make_work(da.from_array(disks.image, chunks=20), disks.seeds)
    save_work(project_path, work, refer_to_image(work.source, [None]))
    assert_array_equal(load_work(project_path).work.source.arrays[0], disks.image)


def test_unreadable_lazy_image_is_reported(image_path, project_path, disks, make_work):
    def read_block(_):
        return tifffile.imread(image_path)

    image = da.from_array(disks.image).map_blocks(read_block, meta=disks.image[:0])
    work = make_work(image, disks.seeds)
    references = refer_to_image(work.source, [image_path])
    moved_path = image_path.rename(image_path.with_name("other.tif"))
    assert save_work(project_path, work, references).omitted_images == ("cells",)
    assert_array_equal(load_work(project_path, allow_missing_images=True).work.seeds, disks.seeds)
    moved_path.rename(image_path)
    assert_array_equal(load_work(project_path).work.source.arrays[0], disks.image)


def test_second_series_is_referenced(tmp_path, project_path, disks, make_work):
    path = tmp_path / "two.ome.tif"
    with tifffile.TiffWriter(path) as writer:
        writer.write(disks.image + 1)
        writer.write(disks.image)
    work = make_work(disks.image, disks.seeds)
    save_work(project_path, work, refer_to_image(work.source, [path]))
    project = load_work(project_path)
    assert project.references[0].series == 1
    assert_array_equal(project.work.source.arrays[0], disks.image)


def test_missing_image_leaves_annotations(image_path, project_path, disks, make_work):
    work = make_work(disks.image, disks.seeds, committed=disks.truth, corrections=disks.seeds * 2)
    save_work(project_path, work, refer_to_image(work.source, [image_path]))
    image_path.unlink()
    with pytest.raises(MissingImageError):
        load_work(project_path)
    project = load_work(project_path, allow_missing_images=True)
    assert "no longer at" in project.missing_images[0]
    assert_array_equal(project.work.committed, disks.truth)
    assert_array_equal(project.work.corrections, disks.seeds * 2)


def test_save_replaces_only_projects(image_path, disks, make_work):
    work = make_work(disks.image, disks.seeds)
    references = refer_to_image(work.source, [None])
    with pytest.raises(OverwriteError):
        save_work(image_path, work, references)
    save_work(image_path, work, references, overwrite=True)
    save_work(image_path, replace(work, background=3), references)
    assert load_work(image_path).work.background == 3


@pytest.mark.parametrize("version", [1, 2])
def test_bit_flip_is_detected_or_harmless(project_path, version):
    expected = load_work(VERSION_1_PROJECT)
    project_path.write_bytes(VERSION_1_PROJECT.read_bytes())
    if version == 2:
        save_work(project_path, expected.work, expected.references)
    content = project_path.read_bytes()
    with zipfile.ZipFile(project_path) as archive:
        directory_start = archive.start_dir
    rng = np.random.default_rng(version)
    offsets = [content.rindex(b"seeds/c/") + 6, content.rindex(b"carried/zarr.json")]
    offsets += [
        *rng.integers(directory_start, len(content), 50),
        *rng.integers(0, len(content), 15),
    ]
    for offset in offsets:
        damaged = bytearray(content)
        damaged[offset] ^= 1 << rng.integers(8)
        project_path.write_bytes(damaged)
        try:
            work = load_work(project_path).work
        except FileFormatError:
            continue
        for name in ("seeds", "propagated_seeds", "mask", "prior"):
            assert_array_equal(getattr(work, name), getattr(expected.work, name))
        assert_array_equal(work.source.arrays, expected.work.source.arrays)


def test_truncated_zip_directory_is_detected(project_path):
    content = bytearray(VERSION_1_PROJECT.read_bytes())
    # The high byte of an entry's comment length: the comment then includes all later entries.
    content[content.rindex(b"image_0/zarr.json") - 13] ^= 1
    project_path.write_bytes(content)
    with pytest.raises(FileFormatError, match="omits an entry"):
        load_work(project_path)


def test_removed_chunk_is_detected(tmp_path, project_path, disks, make_work):
    work = make_work(disks.image, disks.seeds)
    save_work(project_path, work, refer_to_image(work.source, [None]))
    copy_path = tmp_path / "copy.graphseg"
    with zipfile.ZipFile(project_path) as archive, zipfile.ZipFile(copy_path, "w") as copy:
        for name in set(archive.namelist()) - {"seeds/c/0/0"}:
            copy.writestr(name, archive.read(name))
    with pytest.raises(FileFormatError, match="damaged"):
        load_work(copy_path)


def test_in_place_edit_of_zarr_array_is_saved(image_path, project_path, disks, make_work):
    image = zarr.array(disks.image)
    work = make_work(image, disks.seeds)
    references = refer_to_image(work.source, [image_path])
    image[0, 0] = 99
    result = save_work(project_path, work, references, assume_lazy_unchanged=True)
    assert result.references[0].in_file
    save_work(project_path, work, result.references)
    assert load_work(project_path).work.source.arrays[0][0, 0] == 99


def test_large_computed_image_is_sampled_and_names_no_file(tmp_path, make_work, monkeypatch):
    monkeypatch.setattr(checksums, "MAX_FULL_CHECKSUM_BYTES", 100)
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, np.ones((8, 16, 16), np.uint8), imagej=True, metadata={"axes": "ZYX"})
    computed = read_image(path, lazy=True).data.map_blocks(np.abs)
    work = make_work(computed, np.zeros(computed.shape, np.uint8))
    (reference,) = refer_to_image(work.source, [path])
    assert (reference.checksum_kind, reference.path, reference.in_file) == ("sampled", None, False)
