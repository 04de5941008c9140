import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

import napari_graphseg as gs
from napari_graphseg.core.chunked_arrays import allocate_zeros
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.roi import RoiPolygon
from napari_graphseg.workspace.saving import load_work, refer_to_image, save_work


def save_project(path, work, image_path=None, **options):
    save_work(path, work, refer_to_image(work.source, [image_path]), **options)
    return path


def test_round_trip_retains_settings_and_replays(tmp_path, disks, make_work):
    committed = np.where(disks.truth == 4, 2, 0).astype(np.uint16)
    mask = np.ones(disks.truth.shape, np.uint8)
    mask[40:] = 0
    region = (RoiPolygon((0, 1), ((0, 4), (0, 95), (47, 95), (47, 4))),)
    settings = {"options": {"beta": 9.0}, "region": region, "spacing": (2.0, 1.0)}
    work = make_work(
        disks.image,
        disks.seeds,
        committed=committed,
        mask=SparseLabels.from_array(mask),
        **settings,
    )
    project = load_work(save_project(tmp_path / "a.graphseg", work, view={"live": True}))
    assert (project.work.region, project.work.options) == (region, {"beta": 9.0})
    assert project.view == {"live": True}
    assert_array_equal(project.work.seeds, disks.seeds)
    solver_mask = ((mask > 0) & (committed == 0))[:, 4:]
    expected = gs.segment(
        disks.image[:, 4:],
        disks.seeds[:, 4:],
        "random-walker",
        mask=solver_mask,
        spacing=(2, 1),
        beta=9.0,
    )
    replayed = replay(project.work)
    assert_array_equal(replayed.preview, np.pad(expected.labels, [(0, 0), (4, 0)]))
    assert_array_equal(replayed.labels, np.array([0, 0, 4, 3, 2])[disks.truth])


def test_project_file_is_zarr_group_in_zip(tmp_path, disks, make_work):
    path = save_project(tmp_path / "a.graphseg", make_work(disks.image, disks.seeds))
    with zarr.storage.ZipStore(path, mode="r") as store:
        assert_array_equal(zarr.open_group(store, mode="r")["seeds"], disks.seeds)
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("zarr.json"))["attributes"]["graphseg"]["version"] == 2
        assert len(set(archive.namelist())) == len(archive.namelist())


def test_image_reference_survives_move_and_detects_changes(tmp_path, disks, make_work):
    directory = tmp_path / "one"
    directory.mkdir()
    stack = np.stack([disks.image * 0, disks.image])
    tifffile.imwrite(directory / "cells.tif", stack, imagej=True, metadata={"axes": "CYX"})
    save_project(
        directory / "a.graphseg", make_work(stack[1], disks.seeds), str(directory / "cells.tif")
    )
    directory = shutil.move(directory, tmp_path / "two")
    project = load_work(directory / "a.graphseg")
    assert project.files[1].name == "cells.tif"
    assert_array_equal(replay(project.work).labels, disks.truth)

    tifffile.imwrite(directory / "cells.tif", stack + 1, imagej=True, metadata={"axes": "CYX"})
    with pytest.raises(ValueError, match="has changed"):
        load_work(directory / "a.graphseg")
    (directory / "cells.tif").unlink()
    with pytest.raises(ValueError, match="no longer at"):
        load_work(directory / "a.graphseg")
    assert load_work(directory / "a.graphseg", list(stack)).work.source.arrays[0].any()


def test_image_that_differs_from_its_file_is_embedded(tmp_path, disks, make_work):
    tifffile.imwrite(tmp_path / "cells.tif", disks.image + 1)
    work = make_work(disks.image, disks.seeds)
    path = save_project(tmp_path / "a.graphseg", work, str(tmp_path / "cells.tif"))
    assert_array_equal(load_work(path).work.source.arrays[0], disks.image)
    with pytest.raises(ValueError, match="would change the input"):
        save_project(tmp_path / "cells.tif", work, str(tmp_path / "cells.tif"))


def test_large_sparse_project_saves_only_stored_chunks(tmp_path, make_work):
    shape = (3000, 20_000, 20_000)
    image = np.broadcast_to(np.uint8(7), shape)
    seeds = allocate_zeros(shape, np.uint16)
    seeds[1500, 1020:1030, 19_999] = 5
    path = save_project(tmp_path / "a.graphseg", make_work(image, seeds), max_embedded_bytes=0)
    assert SparseLabels.from_array(load_work(path, [image]).work.seeds).equals(
        SparseLabels.from_array(seeds)
    )
    assert len(SparseLabels.from_array(seeds)) == 10


@pytest.mark.parametrize("defect", ["truncated", "text", "newer", "missing"])
def test_invalid_file_raises_error_with_cause(tmp_path, disks, make_work, monkeypatch, defect):
    if defect == "newer":
        monkeypatch.setattr("napari_graphseg.workspace.project_schema.VERSION", 3)
    path = save_project(tmp_path / "a.graphseg", make_work(disks.image, disks.seeds))
    monkeypatch.undo()
    if defect == "missing":
        path.unlink()
    elif defect != "newer":
        path.write_bytes(path.read_bytes()[:900] if defect == "truncated" else b"hello")
    expected = {"newer": "version 3", "missing": "No such file"}.get(defect, "damaged")
    with pytest.raises(ValueError, match=expected):
        load_work(path)


WRITER_SCRIPT = """
import sys, time
from dataclasses import replace
from napari_graphseg.workspace.saving import load_work, save_work

def block_during_write(fraction):
    if fraction > 0:
        print("writing", flush=True)
        time.sleep(60)

project = load_work(sys.argv[1])
work = replace(project.work, seeds=project.work.seeds * 2)
save_work(sys.argv[1], work, project.references, progress=block_during_write)
"""


def test_kill_during_write_preserves_previous_file(tmp_path, disks, make_work):
    path = save_project(tmp_path / "a.graphseg", make_work(disks.image, disks.seeds))
    with subprocess.Popen(
        [sys.executable, "-c", WRITER_SCRIPT, path], stdout=subprocess.PIPE
    ) as writer:
        assert writer.stdout.readline().strip() == b"writing"
        writer.kill()
    assert list(tmp_path.glob(".*/a.graphseg")), "the process was not killed during the write"
    assert_array_equal(load_work(path).work.seeds, disks.seeds)
