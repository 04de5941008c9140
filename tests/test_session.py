"""Input validation and determinism of `segment` and `Session`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.graph.grid_graph import build_conductance_graph, get_neighbor_offsets
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.methods import METHODS

BALL = make_ball()
IMAGE = BALL.image
SEEDS = BALL.seeds


def run_python(code, **environment):
    paths = os.pathsep.join([str(Path(gs.__file__).parents[1]), str(Path(__file__).parent)])
    environment = {**os.environ, "PYTHONPATH": paths, **environment}
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"seeds": SEEDS * 0}, "no label.*second label"),
        ({"seeds": SEEDS > 0}, "one label.*second label"),
        ({"mask": SEEDS != 2}, "inside the mask"),
        ({"seeds": SEEDS * 0.75}, "0.75.*whole numbers"),
        ({"seeds": SEEDS.astype(int) - 1}, "-1.*positive"),
        ({"seeds": np.where(SEEDS == 2, np.nan, SEEDS)}, "nan"),
        ({"seeds": SEEDS[1:]}, r"\(63, 64\).*\(64, 64\)"),
        ({"mask": np.ones((3, 3))}, "mask"),
        ({"image": np.dstack([IMAGE] * 3)}, "channel_axis=-1"),
        ({"image": np.zeros((2, 2, 64, 64))}, "4 spatial axes"),
        ({"image": np.zeros((0, 64))}, "empty"),
        ({"image": IMAGE * 1j}, "real numbers"),
        ({"image": IMAGE * np.nan}, "no finite pixel"),
        ({"channel_axis": 5}, "not an axis"),
        ({"spacing": (1, 0)}, "2 positive numbers"),
        ({"spacing": (1, 1, 1)}, "2 positive numbers"),
        ({"rgb": True}, "3 or 4 channels"),
        ({"method": "random_walker"}, "Unknown method.*random-walker"),
        ({"bita": 3}, "Unknown option 'bita'.*beta"),
        ({"beta": -1}, "out of range"),
        ({"beta": np.nan}, "out of range"),
        ({"beta": "high"}, "expected a number"),
    ],
)
def test_invalid_input_error_names_the_cause(overrides, message):
    with pytest.raises(ValueError, match=message):
        gs.segment(**{"image": IMAGE, "seeds": SEEDS, "method": "random-walker", **overrides})


def test_oversized_job_is_refused_before_it_starts():
    huge = np.broadcast_to(np.uint8(0), (20_000,) * 3)
    with pytest.raises(gs.TooLargeError, match="GB"):
        gs.segment(huge, huge, "random-walker")


def test_conductance_is_cross_section_over_length():
    image = NormalizedImage(np.zeros((2, 2)), spacing=(2, 1))
    offsets = get_neighbor_offsets(image.shape)
    graph = build_conductance_graph(image, offsets, np.zeros((2, 2, 2), np.float32), 5)
    assert dict(zip(offsets, graph.weights[:, 0], strict=True)) == {(0, 1): 1, (1, 0): 0.25}


def test_importing_loads_neither_qt_nor_numba():
    code = "import sys, napari_graphseg, napari_graphseg.methods; print(*sys.modules)"
    assert not {"numba", "qtpy", "napari"} & set(run_python(code).split())


def test_labels_are_independent_of_the_thread_count():
    code = """
import hashlib, napari_graphseg as gs, synthetic_images
from napari_graphseg.methods import METHODS
ball = synthetic_images.make_ball((640, 640), 0.3)
ball.seeds[-9, 9:99] = 3
for method in METHODS:
    print(hashlib.sha1(gs.segment(ball.image, ball.seeds, method).labels).hexdigest())
"""
    assert run_python(code, NUMBA_NUM_THREADS="1") == run_python(code, NUMBA_NUM_THREADS="3")


def test_concurrent_sessions_equal_serial_runs():
    balls = [make_ball((90, 100), 0.2, seed) for seed in range(3)]
    jobs = [(ball.image, ball.seeds, name) for ball in balls for name in METHODS]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: gs.segment(*job).labels, jobs))
    for labels, job in zip(results, jobs, strict=True):
        assert np.array_equal(labels, gs.segment(*job).labels)
