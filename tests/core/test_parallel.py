"""Concurrent jobs give the same results as serial ones."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import numpy as np
import pytest
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.core.parallel import parallel_map, parallel_map_ranges
from napari_graphseg.methods import METHODS


def run_concurrently(jobs):
    start = Barrier(len(jobs))

    def run_job(job):
        start.wait()
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run_job, jobs))


def make_seed_sequence(seeds):
    """Return the seeds unchanged, with a third label, and with that label moved."""
    steps = [seeds.copy() for _ in range(3)]
    steps[1][-6, 5:40] = 3
    steps[2][20:50, -5] = 3
    return steps


def segment_sequence(session, steps):
    """Return the last result of a sequence of seeds, and read its confidence on this thread."""
    result = [session.segment(seeds) for seeds in steps][-1]
    return result.labels, result.confidence


@pytest.mark.parametrize("method", METHODS)
def test_concurrent_sessions_equal_serial_sessions(method):
    # Large images also use the shared pool of threads. Two methods are enough to cover that.
    largest = (700, 600) if method in ("adaptive", "random-walker") else (120, 100)
    balls = [make_ball(shape, 0.1) for shape in (largest, (90, 99), (70, 80))]
    jobs = [
        lambda ball=ball: segment_sequence(
            gs.Session(ball.image, method), make_seed_sequence(ball.seeds)
        )
        for ball in balls
    ]
    for job, ball, (labels, confidence) in zip(jobs, balls, run_concurrently(jobs), strict=True):
        expected = job()
        assert np.array_equal(labels, expected[0])
        assert np.array_equal(confidence, expected[1])
        assert np.mean((labels == 2) == (ball.truth == 2)) > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_shared_session_returns_each_threads_result(method):
    ball = make_ball((90, 100), 0.1)
    session = gs.Session(ball.image, method)
    steps = make_seed_sequence(ball.seeds)
    results = run_concurrently([partial(segment_sequence, session, [step]) for step in steps])
    for step, (labels, confidence) in zip(steps, results, strict=True):
        fresh = gs.segment(ball.image, step, method)
        assert np.mean(labels != fresh.labels) <= 0.005
        assert np.abs(confidence - fresh.confidence).mean() < 0.01


def test_parallel_map_keeps_order_for_concurrent_and_nested_calls():
    def compute_squares():
        return parallel_map(
            lambda n: sum(parallel_map_ranges(lambda a, b: n * (b - a), n, range_size=3)), range(50)
        )

    assert run_concurrently([compute_squares] * 4) == [[n * n for n in range(50)]] * 4


def test_parallel_map_propagates_exceptions():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / n, range(-20, 20))
