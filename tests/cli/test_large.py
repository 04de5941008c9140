"""Images that exceed the memory budget."""

import os
import socket
from pathlib import Path

import dask
import numpy as np
import pytest
import tifffile
from distributed import LocalCluster

import napari_graphseg as gs
from napari_graphseg.cli import outputs
from napari_graphseg.core.sparse_seeds import SparseSeeds
from napari_graphseg.io import lazy_arrays, read_image

SEGMENT_COMMAND = "segment a.tif s.csv --memory 20MB"


@pytest.fixture
def expected_labels(graphseg, monkeypatch):
    """Save an image that is read lazily, and return the labels of an in-memory segmentation."""
    monkeypatch.setattr(lazy_arrays, "MAX_EAGER_BYTES", 2**16)
    y, x = np.indices((500, 600))
    image = np.random.default_rng(0).normal(80 + 80 * (np.hypot(y - 250, x - 300) < 150), 8)
    tifffile.imwrite("a.tif", image.astype(np.uint8))
    Path("s.csv").write_text("x,y,label\n20,20,1\n580,480,1\n300,250,9\n")
    seeds = SparseSeeds([(20, 20), (480, 580), (250, 300)], [1, 1, 9], image.shape)
    return gs.segment(image.astype(np.uint8), seeds).labels


def test_failed_write_keeps_scratch_directory_until_next_run(
    graphseg, expected_labels, monkeypatch
):
    def raise_disk_full(path, labels, like, overwrite):
        assert not isinstance(labels, np.ndarray)
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_labels", raise_disk_full)
        assert "No space left" in graphseg.get_error_line(f"{SEGMENT_COMMAND} -o out.zarr")
    assert sorted(os.listdir()) == ["a.tif", "out.zarr.graphseg-work", "s.csv"]
    graphseg(f"{SEGMENT_COMMAND} -o out.zarr --overlay o.png --table t.csv --confidence c.tif")
    assert sorted(os.listdir()) == ["a.tif", "c.tif", "o.png", "out.zarr", "s.csv", "t.csv"]
    assert np.mean(read_image("out.zarr").data == expected_labels) > 0.995


def test_blocks_are_submitted_to_scheduler(graphseg, expected_labels):
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        graphseg(f"{SEGMENT_COMMAND} -o out.nii.gz --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 4
    assert np.mean(read_image("out.nii.gz").data == expected_labels) > 0.995


def test_method_without_blockwise_support_exits_with_status_4(graphseg, expected_labels):
    assert "random-walker" in graphseg.get_error_line(
        f"{SEGMENT_COMMAND} -o out.tif -m graph-cut", 4
    )
    assert sorted(os.listdir()) == ["a.tif", "s.csv"]


def test_unreachable_scheduler_is_one_error_line(graphseg):
    with (
        socket.socket() as unlistening_socket,
        dask.config.set({"distributed.comm.timeouts.connect": "200ms"}),
    ):
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        assert f"scheduler at {address}" in graphseg.get_error_line(
            f"{SEGMENT_COMMAND} -o o.tif --scheduler {address}"
        )
