"""Measure the peak memory of the classical methods, beside their estimates.

Each figure is bytes per pixel, for a session that segments twice and computes the confidence.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import napari_graphseg as gs
from benchmarks.datasets import Case, generate_cells
from benchmarks.timing import measure_peak_memory
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.methods.classical.options import CLASSICAL_METHODS

_SHAPES = ((724, 724), (80, 80, 80))
_WARM_UP_SHAPES = {2: (256, 256), 3: (32, 32, 32)}
_MANY_LABELS = 16
_SCATTERED_SEED_FRACTION = 0.45  # Laplacian Coordinates contracts the seeds from 0.5


def configure_parser(parser: argparse.ArgumentParser) -> None:
    method_names = [method.name for method in CLASSICAL_METHODS]
    parser.add_argument("--methods", nargs="+", choices=method_names, default=method_names)


def run_benchmark(arguments: argparse.Namespace) -> None:
    for method in arguments.methods:
        for shape in _SHAPES:
            for _, case, options in generate_inputs(_WARM_UP_SHAPES[len(shape)]):
                run_session(case, method, options)
            figures = [
                f"{name} {measure_bytes_per_pixel(case, method, options)}"
                for name, case, options in generate_inputs(shape)
            ]
            print(f"{method} {shape}, peak/estimate:", ", ".join(figures), flush=True)


def generate_inputs(shape: tuple[int, ...]) -> Iterator[tuple[str, Case, dict[str, Any]]]:
    """Yield the name, the case and the options of each measurement."""
    cells = generate_cells(shape, 2)
    rng = np.random.default_rng(0)
    scattered_seeds = cells.truth * (rng.random(shape) < _SCATTERED_SEED_FRACTION)
    yield "2 labels", cells, {}
    yield f"{_MANY_LABELS} labels", generate_cells(shape, _MANY_LABELS), {}
    yield "constant", replace(cells, image=np.zeros(shape, np.float32)), {}
    yield "noise", replace(cells, image=rng.random(shape, np.float32)), {"sigma": 0}
    yield "scattered seeds", replace(cells, seeds=scattered_seeds), {}
    yield "superpixels", cells, {"superpixels": 2}
    yield "inner product", cells, {"edges": "inner-product"}


def measure_bytes_per_pixel(case: Case, method: str, options: dict[str, Any]) -> str:
    peak_bytes, session = measure_peak_memory(partial(run_session, case, method, options))
    estimate = session.method.estimate_bytes_per_pixel(NormalizedImage(case.image))
    estimate += session.options.extra_bytes_per_pixel
    return f"{peak_bytes / case.seeds.size:.0f}/{estimate}"


def run_session(case: Case, method: str, options: dict[str, Any]) -> gs.Session:
    session = gs.Session(case.image, method, **options)
    session.segment(case.seeds)
    assert session.segment(case.seeds).confidence.shape == case.seeds.shape
    return session
