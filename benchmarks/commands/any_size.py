"""Compare the cost of a stroke on a small image and on a huge one, which have the same nuclei.

library   gs.segment on a lazy image, with one stroke on a nucleus, and on a long diagonal tube.
viewer    A whole job on a multiscale OME-Zarr of SHAPE: strokes, commit, measure, save and reopen.
          It needs a display, or xvfb-run. Run it once for each shape, since it reports the peak
          memory of its process.

The nuclei are a case of CASES/nuclei-2d or CASES/nuclei-3d, repeated by reflection. The file has
them around its center and is empty elsewhere, so that it is quick to write.
"""

import argparse
import resource
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from scipy import ndimage

import napari_graphseg as gs
from benchmarks.datasets import Case, read_cases
from benchmarks.timing import time_call
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.io import ImageFile, write_image

_SMALL_SIDE = 1024
_HUGE_SIDE = 102_400
_FILLED_SIDE = {2: 4096, 3: 512}  # the part of a file that has nuclei
_STROKE_COUNT = 5
_STROKE_RADIUS = 5
_BACKGROUND_LABEL = 1
_OBJECT_LABEL = 2
_TUBE_RADIUS = 4
_TUBE_LENGTH = 10_000
_ZOOM = {2: 1, 3: 3}
_BRUSH_SIZE = {2: 6, 3: 3}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mode", choices=["library", "viewer"])
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("shape", type=int, nargs="*", metavar="SHAPE", default=[50_000, 50_000])
    parser.add_argument("--screenshots", type=Path, metavar="DIRECTORY")


def run_benchmark(arguments: argparse.Namespace) -> None:
    gs.warm_up()
    shape = tuple(arguments.shape)
    case = next(iter(read_cases(arguments.cases, f"nuclei-{len(shape)}d")))
    if arguments.mode == "library":
        report_nuclei(case)
        report_tube()
        return
    from benchmarks.viewer import redirect_autosaves

    with tempfile.TemporaryDirectory() as directory, redirect_autosaves():
        report_viewer_job(case, shape, Path(directory), arguments.screenshots)


def repeat_by_reflection(array: np.ndarray, side: int) -> np.ndarray:
    return np.pad(array, [(0, side - length) for length in array.shape], mode="symmetric")


def find_nucleus_centers(case: Case) -> np.ndarray:
    """Return the centers of the largest nuclei."""
    ids, counts = np.unique(case.truth[case.truth > case.background], return_counts=True)
    largest_ids = ids[np.argsort(-counts)[:_STROKE_COUNT]]
    return np.rint(ndimage.center_of_mass(case.truth > 0, case.truth, largest_ids)).astype(int)


def create_lazy_image(side: int, read_chunk: Callable[..., np.ndarray], dtype: Any) -> da.Array:
    chunks = ((_SMALL_SIDE,) * (side // _SMALL_SIDE),) * 2
    return da.map_blocks(read_chunk, chunks=chunks, dtype=dtype, meta=np.empty((0, 0), dtype))


def report_nuclei(case: Case) -> None:
    tile = repeat_by_reflection(case.image, _SMALL_SIDE)
    background_points = np.argwhere(case.seeds == case.background)
    for has_background in (False, True):
        for side in (_SMALL_SIDE, _HUGE_SIDE):
            image = create_lazy_image(side, tile.copy, tile.dtype)
            corner = side // 2 // _SMALL_SIDE * _SMALL_SIDE
            durations = []
            scores = []
            for y, x in find_nucleus_centers(case):
                points = [(y, x + step) for step in range(-_STROKE_RADIUS, _STROKE_RADIUS + 1)]
                labels = [_OBJECT_LABEL] * len(points)
                if has_background:
                    points += background_points.tolist()
                    labels += [_BACKGROUND_LABEL] * len(background_points)
                seeds = gs.SparseSeeds(np.add(points, corner), np.uint8(labels), image.shape)
                seconds, result = time_call(partial(gs.segment, image, seeds))
                crop = BoundingBox.from_corner((corner, corner), case.truth.shape)
                found = np.asarray(result.labels[crop.slices]) == _OBJECT_LABEL
                truth = case.truth == case.truth[y, x]
                durations.append(seconds)
                scores.append(2 * np.sum(found & truth) / (found.sum() + truth.sum()))
            background = _BACKGROUND_LABEL if has_background else 0
            measure = partial(gs.measure_objects, result.labels, image, background=background)
            measure_seconds, _ = time_call(measure)
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "labels.ome.zarr")
                save_seconds, _ = time_call(partial(gs.write_labels, path, result.labels))
            print(
                f"{side}², background stroke {has_background}: "
                f"segment {np.median(durations):.2f} s, Dice {np.mean(scores):.3f}, "
                f"measure {measure_seconds:.2f} s, save {save_seconds:.2f} s",
                flush=True,
            )


def report_tube() -> None:
    def generate_chunk(block_id: tuple[int, int]) -> np.ndarray:
        corner = np.multiply(block_id, _SMALL_SIDE).tolist()
        y, x = np.ogrid[BoundingBox.from_corner(corner, (_SMALL_SIDE,) * 2).slices]
        is_tube = (np.abs(y - x) <= _TUBE_RADIUS * 2**0.5) & (x < _TUBE_LENGTH)
        noise = np.random.default_rng(block_id).integers(0, 40, is_tube.shape, np.uint8)
        return np.uint8(100) * is_tube + noise

    image = create_lazy_image(_HUGE_SIDE, generate_chunk, np.uint8)
    seeds = gs.SparseSeeds([(step, step) for step in range(10, 20)], [2] * 10, image.shape)
    seconds, result = time_call(partial(gs.segment, image, seeds))
    area = gs.measure_objects(result.labels)["area"].item()
    true_area = _TUBE_LENGTH * (2 * int(_TUBE_RADIUS * 2**0.5) + 1)
    reaches_end = bool(result.labels[_TUBE_LENGTH - 5, _TUBE_LENGTH - 5].compute())
    print(
        f"tube across {_TUBE_LENGTH}²: {seconds:.1f} s, {result.diagnostics['window_count']} "
        f"windows, {area / true_area:.3f} of its area, end reached: {reaches_end}, "
        f"peak {get_peak_gigabytes():.2f} GB"
    )


def get_peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def write_nuclei(case: Case, shape: tuple[int, ...], path: Path) -> np.ndarray:
    """Write the image, and return the centers of some nuclei in it."""
    side = min(*shape, _FILLED_SIDE[len(shape)])
    box = BoundingBox.from_corner([(length - side) // 2 for length in shape], [side] * len(shape))
    pixels = SparseArray(shape, case.image.dtype)
    pixels[box.slices] = repeat_by_reflection(case.image, side)
    axes = "ZYX"[-len(shape) :]
    write_image(path, ImageFile(pixels.to_dask(), axes, dict(zip(axes, case.spacing, strict=True))))
    period = 2 * np.array(case.image.shape)
    return find_nucleus_centers(case) + box.start + side // 2 // period * period


def report_viewer_job(
    case: Case, shape: tuple[int, ...], directory: Path, screenshot_directory: Path | None
) -> None:
    from napari import Viewer
    from qtpy.QtWidgets import QOpenGLWidget

    from benchmarks.commands.brush import time_stroke
    from benchmarks.viewer import open_widget, wait_until_idle

    def run_step(name: str, action: Callable[[], object]) -> None:
        seconds, _ = time_call(lambda: (action(), wait_until_idle(widget)))
        peak = get_peak_gigabytes()
        print(f"  {name}: {seconds:.2f} s, peak {peak:.2f} GB. {widget.status.value}", flush=True)
        if screenshot_directory is not None:
            viewer.screenshot(screenshot_directory / f"{name}.png", canvas_only=False, flash=False)

    def look_at(point: np.ndarray) -> None:
        position = viewer.layers[0].data_to_world(point)
        viewer.dims.set_point(0, position[0])
        viewer.scene.camera.center = position
        viewer.scene.camera.zoom = _ZOOM[len(shape)] / case.spacing[-1]

    centers = write_nuclei(case, shape, directory / "nuclei.ome.zarr")
    viewer = Viewer()
    viewer.window.resize(1500, 950)
    viewer.open(directory / "nuclei.ome.zarr", plugin="napari-graphseg")
    viewer.layers[0].contrast_limits = (0, case.image.max())
    dock, widget = open_widget(viewer)
    canvas = max(dock.window().findChildren(QOpenGLWidget), key=lambda child: child.width())
    widget.label_selector.add_seeds_layer()
    viewer.layers["nuclei seeds"].brush_size = _BRUSH_SIZE[len(shape)]
    updates: list[object] = []

    def watch_preview(event: Any) -> None:
        if event.value.name == "nuclei labels":
            event.value.events.set_data.connect(lambda update: updates.append(update))
            updates.append(event)

    viewer.layers.events.inserted.connect(watch_preview)
    latencies = []
    for center in centers:
        look_at(center)
        canvas.repaint()
        wait_until_idle(widget)
        latencies.append(time_stroke(widget, canvas, canvas.rect().center(), updates))
        widget.label_selector.select_next_label()
    first, exact, stall = 1000 * np.median(latencies[1:], axis=0)
    print(
        f"{' x '.join(map(str, shape))}: first stroke {1000 * latencies[0][0]:.0f} ms; later ones: "
        f"first {first:.0f} ms, exact {exact:.0f} ms, stall {stall:.0f} ms"
    )
    run_step("preview", lambda: None)
    run_step("commit", widget.commits.commit_objects)
    run_step("table", partial(widget.files.export_measurements, directory / "table.csv"))
    run_step("labels", partial(widget.files.export_labels, directory / "labels.ome.zarr"))
    run_step("project", partial(widget.files.save_project, directory / "nuclei.graphseg"))
    viewer.layers.clear()
    run_step("reopen", partial(widget.open_file, directory / "nuclei.graphseg"))
    run_step("reopened", partial(look_at, centers[-1]))
    dock.destroyOnClose()
    viewer.close()
