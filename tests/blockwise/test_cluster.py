"""Blockwise jobs on a Dask cluster, including failures."""

import errno
import os

import dask.array as da
import numpy as np
import psutil
import pytest
import zarr
from distributed import Client, LocalCluster
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.blockwise import scheduling
from napari_graphseg.methods import METHODS

BALL = make_ball((150, 170), 0.1)
IMAGE = BALL.image
SEEDS = BALL.seeds
BLOCKWISE_METHODS = [name for name, method in METHODS.items() if method.blockwise_module]
CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}
each_backend = pytest.mark.parametrize("method", BLOCKWISE_METHODS)


def compute_labels(image=IMAGE, method="adaptive", **options):
    return gs.segment(image, SEEDS, method, memory="2.5MB", **options).labels.compute()


@pytest.fixture(scope="module")
def local_labels():
    return {method: compute_labels(method=method) for method in BLOCKWISE_METHODS}


@pytest.fixture(scope="module")
def client(local_labels):
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **CLUSTER_OPTIONS) as cluster,
        Client(cluster) as cluster_client,
    ):
        yield cluster_client


def test_cluster_without_workers_is_refused(monkeypatch):
    monkeypatch.setattr(scheduling, "_WORKER_TIMEOUT", 0.2)
    with (
        LocalCluster(n_workers=0, **CLUSTER_OPTIONS) as cluster,
        Client(cluster),
        pytest.raises(gs.InvalidInputError, match="no workers"),
    ):
        compute_labels()


def count_executed_tasks(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@each_backend
def test_all_workers_run_tasks_and_labels_equal_the_local_run(
    client, local_labels, method, tmp_path
):
    initial_counts = count_executed_tasks(client)
    image = client.persist(da.from_array(IMAGE, 64))
    gs.segment(image, SEEDS, method, memory="2.5MB", store=tmp_path)
    assert np.array_equal(zarr.open(tmp_path / "labels.zarr")[:], local_labels[method])
    assert all(
        count > initial_counts[worker] + 10
        for worker, count in count_executed_tasks(client).items()
    )


@each_backend
def test_interrupted_run_resumes_from_checkpoints(client, local_labels, method, tmp_path):
    def cancel_late(fraction):
        if fraction > 0.6:
            raise KeyboardInterrupt

    def get_checkpoint_times():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("unfinished/**/*.arrays")}

    with pytest.raises(KeyboardInterrupt):
        compute_labels(method=method, store=tmp_path, progress=cancel_late)
    assert not (tmp_path / "labels.zarr").exists()
    interrupted = get_checkpoint_times()
    resumed = {}
    labels = compute_labels(
        method=method, store=tmp_path, progress=lambda _: resumed.update(get_checkpoint_times())
    )
    assert len(resumed) > len(interrupted) > 5
    assert interrupted.items() <= resumed.items()
    assert np.array_equal(labels, local_labels[method])


@each_backend
def test_full_disk_is_reported_and_the_run_resumes(client, local_labels, method, tmp_path):
    resource = pytest.importorskip("resource")
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit_file_size(fraction):
        if fraction > 0.3:  # the system then refuses the workers' writes
            client.run(resource.setrlimit, resource.RLIMIT_FSIZE, (100, original_limits[1]))

    try:
        with pytest.raises(OSError, match="is full.*resume") as raised:
            compute_labels(method=method, store=tmp_path, progress=limit_file_size)
    finally:
        client.run(resource.setrlimit, resource.RLIMIT_FSIZE, original_limits)
    assert raised.value.errno == errno.EFBIG
    assert not (tmp_path / "labels.zarr").exists()
    assert np.array_equal(compute_labels(method=method, store=tmp_path), local_labels[method])


def test_truncated_file_is_reported(client, tmp_path):
    zarr.create_array(tmp_path / "image", data=IMAGE, chunks=(64, 64))
    chunk = tmp_path / "image/c/1/1"
    chunk.write_bytes(chunk.read_bytes()[:99])
    for image in (da.from_zarr(tmp_path / "image"), zarr.open(tmp_path / "image")):
        with pytest.raises(ValueError, match="Cannot read the image.*truncated"):
            compute_labels(image, store=tmp_path / "store")
        assert not (tmp_path / "store/labels.zarr").exists()


def test_oversized_shape_is_refused_before_any_task(client, tmp_path):
    zarr.create_array(tmp_path / "image.zarr", shape=(10**7,) * 3, chunks=(64,) * 3, dtype="u1")
    initial_counts = count_executed_tasks(client)
    image = zarr.open(tmp_path / "image.zarr")
    with pytest.raises(gs.TooLargeError, match="limit of 1,099,511,627,776 pixels"):
        gs.segment(image, image, store=tmp_path / "store")
    assert count_executed_tasks(client) == initial_counts
    assert not (tmp_path / "store").exists()


@each_backend
def test_killed_worker_does_not_change_the_labels(client, local_labels, method):
    client.wait_for_workers(2)
    pending_pids = [min(client.run(os.getpid).values())]

    def kill_worker(fraction):
        if fraction > 0.55 and pending_pids:
            psutil.Process(pending_pids.pop()).kill()

    assert np.array_equal(compute_labels(method=method, progress=kill_worker), local_labels[method])
    assert not pending_pids
