"""Memory budgets, and the sparse seeds of jobs that exceed them."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.core import memory
from napari_graphseg.core.sparse_seeds import SparseSeeds


@pytest.mark.parametrize(
    ("amount", "count"),
    [
        ("2GB", 2 * 10**9),
        (" 512 MiB", 2**29),
        ("1.5g", 15 * 10**8),
        ("4e9", 4 * 10**9),
        (1e9, 10**9),
        (np.int64(7), 7),
    ],
)
def test_parse_memory_accepts_common_notations(amount, count):
    assert memory.parse_memory(amount) == count


@pytest.mark.parametrize("amount", ["", "lots", "2 PB", "-1GB", "1,5GB", 0, np.nan, np.inf, True])
def test_invalid_memory_is_refused(amount):
    with pytest.raises(ValueError, match="2GB"):
        gs.Session(np.zeros((4, 4)), memory=amount)


@pytest.mark.parametrize(
    ("groups", "directory", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        ("0::/", "", ("memory.max", "memory.current", "inactive_file")),
        (
            "5:cpu:/\n4:memory:/docker/abc",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_available_memory_is_cgroup_limit_minus_unreclaimable_usage(
    tmp_path, groups, directory, names
):
    files = {
        "proc/self/cgroup": groups,
        "sys/fs/cgroup/job/step/memory.max": "max",
        f"sys/fs/cgroup/{directory}/{names[0]}": "9000\n",
        f"sys/fs/cgroup/{directory}/{names[1]}": "5000\n",
        f"sys/fs/cgroup/{directory}/memory.stat": f"anon 3000\n{names[2]} 2000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.get_available_memory(tmp_path) == 6000


def test_default_budget_follows_available_memory(monkeypatch):
    image = np.broadcast_to(np.uint8(0), (200,) * 3)
    for available, blockwise in ((10**10, False), (10**9, True)):
        monkeypatch.setattr(memory, "get_available_memory", lambda available=available: available)
        assert gs.Session(image, "random-walker").blockwise is blockwise


def test_memory_estimate_covers_the_measured_peaks_of_volumes():
    volume = np.broadcast_to(np.uint8(0), (200,) * 3)
    assert gs.Session(volume, memory=144 * volume.size).blockwise
    assert not gs.Session(volume, memory=190 * volume.size).blockwise
    assert gs.Session(volume, memory=190 * volume.size, lookalikes=True).blockwise


ADDRESS_LIMIT_SCRIPT = """
import resource, numpy as np, psutil, napari_graphseg as gs
image = np.random.default_rng(0).integers(0, 255, (2048, 2048), np.uint8)
seeds = np.zeros_like(image)
seeds[0], seeds[-1] = 1, 2
gs.Session(image)
limit = psutil.Process().memory_info().vms + 500_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for memory in (None, "100MB", "4GB"):
    try:
        gs.segment(image, seeds, memory=memory)
    except gs.TooLargeError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_low_address_space_limit_is_refused_instead_of_aborting():
    command = [sys.executable, "-c", ADDRESS_LIMIT_SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert process.stdout.count("ulimit -v") == 3


@given(st.tuples(st.slices(9), st.slices(7)))
def test_sparse_seeds_slice_like_the_dense_array(box):
    image = np.random.default_rng(0).integers(0, 3, (9, 7)).astype(np.uint16)
    sparse = SparseSeeds(np.argwhere(image), image[image > 0], image.shape)
    assert np.array_equal(sparse[box], image[box])


def test_sparse_seeds_equal_dense_seeds_in_memory():
    ball = make_ball()
    dense = ball.seeds
    sparse = SparseSeeds(np.argwhere(dense), dense[dense > 0], dense.shape)
    results = [gs.segment(ball.image, seeds, "random-walker").labels for seeds in (sparse, dense)]
    assert np.array_equal(*results)


@pytest.mark.parametrize("point", [(9, 0), (-1, 0), (0.5, 0), (np.nan, 0), (1, 1, 1)])
def test_sparse_seeds_refuse_invalid_coordinates(point):
    with pytest.raises(ValueError, match="coordinates"):
        SparseSeeds([point], [1], (9, 7))
