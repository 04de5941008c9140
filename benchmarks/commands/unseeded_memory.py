"""Compare the peak memory of the automatic and restoration methods with their estimates."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from unittest.mock import patch

import numpy as np
import psutil
from scipy import ndimage
from skimage import data

import napari_graphseg as gs
from benchmarks.timing import measure_peak_memory
from napari_graphseg.automatic import AUTOMATIC_METHODS
from napari_graphseg.restoration.options import COLORIZE_METHODS

_INPUTS = {
    "2d": ((1024, 1024), 1),
    "rgb": ((768, 768), 3),
    "2d-7": ((768, 768), 7),
    "3d": ((80, 80, 80), 1),
    "3d-7": ((64, 64, 64), 7),
}
"""The shape and the channel count of each input."""
_WARM_UP_SIDE = 24
_CHECKING_MODULES = (
    "automatic.api",
    "automatic.spectral.downsampling",
    "automatic.spectral.wave_atoms",
    "restoration.colorization",
    "restoration.inpainting",
)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--inputs", nargs="+", choices=_INPUTS, default=list(_INPUTS))
    parser.add_argument("--only", nargs="+", choices=_JOBS, default=list(_JOBS))


def run_benchmark(arguments: argparse.Namespace) -> None:
    for input_name in arguments.inputs:
        shape, channel_count = _INPUTS[input_name]
        image = _create_image(shape, channel_count)
        for job_name in arguments.only:
            if job_name.startswith("colorize") and channel_count > 3:
                continue
            run_job = _JOBS[job_name]
            run_job(image[(slice(_WARM_UP_SIDE),) * len(shape)])
            peak, estimate = _measure_job(partial(run_job, image))
            pixel_count = np.prod(shape)
            print(
                f"{input_name:5}{job_name:32} peak {peak / pixel_count:4.0f}, estimate "
                f"{estimate / pixel_count:4.0f} bytes per pixel: {peak / estimate:.2f}",
                flush=True,
            )


def _measure_job(run_job: Callable[[], object]) -> tuple[int, float]:
    """Return the peak bytes, and the most that a call of `require_memory` allows for.

    A call sees the memory that is still available, so it allows for what is in use as well.
    """
    estimates = []
    process = psutil.Process()
    resident_sizes = []

    def record_estimate(pixel_count: int, bytes_per_pixel: float) -> None:
        resident_sizes.append(process.memory_info().rss)
        estimates.append(resident_sizes[-1] - resident_sizes[0] + pixel_count * bytes_per_pixel)

    with ExitStack() as stack:
        for name in _CHECKING_MODULES:
            module = import_module(f"napari_graphseg.{name}")
            stack.enter_context(patch.object(module, "require_memory", record_estimate))
        peak, _ = measure_peak_memory(run_job)
    return peak, max(estimates)


def _create_image(shape: tuple[int, ...], channel_count: int) -> np.ndarray:
    """Resample a photograph. Channels beyond its three, and slices, are shifted copies."""
    photo = data.astronaut()
    plane = ndimage.zoom(photo, (*np.divide(shape[-2:], photo.shape[:2]), 1), order=1)
    channels = [np.roll(plane[..., index % 3], index // 3 * 9, 0) for index in range(channel_count)]
    plane = np.stack(channels, axis=-1)
    if len(shape) == 2:
        return plane
    return np.stack([np.roll(plane, index, axis=1) for index in range(shape[0])])


def _run_automatic(
    method: str, image: np.ndarray, map_names: tuple[str, ...] = (), **options: object
) -> object:
    result = gs.auto_segment(image, method, channel_axis=-1, **options)
    return result.confidence, [result.maps[name]() for name in map_names if name in result.maps]


def _run_inpaint(image: np.ndarray, hole_fraction: float) -> object:
    """Fill a central square whose side is `hole_fraction` of the image's."""
    side = image.shape[-2]
    margin = round(side * (1 - hole_fraction) / 2)
    hole = np.pad(np.ones((side - 2 * margin,) * 2, bool), margin)
    return gs.inpaint(image, hole, channel_axis=-1)


def _run_colorize(
    method: str, image: np.ndarray, color_count: int = 12, **options: object
) -> object:
    rng = np.random.default_rng(0)
    seeds = np.zeros(image.shape[:-1], np.uint8)
    seeds.flat[rng.choice(seeds.size, color_count, replace=False)] = range(1, color_count + 1)
    colors = {label: rng.random(3) for label in range(1, color_count + 1)}
    return gs.colorize(image, seeds, colors, method, channel_axis=-1, **options)


_JOBS: dict[str, Callable[[np.ndarray], object]] = {
    **{method: partial(_run_automatic, method) for method in AUTOMATIC_METHODS},
    "spectral-maps": partial(_run_automatic, "spectral", map_names=("texture", "wave atoms")),
    "spectral-40-labels": partial(_run_automatic, "spectral", n_labels=40),
    "ncut-40-labels": partial(_run_automatic, "ncut", n_labels=40),
    "inpaint": partial(_run_inpaint, hole_fraction=0.7),
    **{f"colorize-{method}": partial(_run_colorize, method) for method in COLORIZE_METHODS},
    "colorize-unblended": partial(_run_colorize, "laplacian-coordinates", color_count=2, blend=0),
}
