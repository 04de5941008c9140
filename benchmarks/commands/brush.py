"""Time a stroke in a real viewer, from the mouse release to the repainted preview.

first     The first repaint after the stroke. For a large volume it shows a downsampled result.
exact     The end of the full-resolution job.
stall     The longest interval without event processing, including napari's drawing.
library   Session.segment alone, on the same strokes.
redraw    napari alone, redrawing the preview layer.

It needs a display, or xvfb-run.
"""

import argparse
import time
from functools import partial
from typing import Any

import numpy as np
from napari import Viewer
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget

import napari_graphseg as gs
from benchmarks.datasets import generate_cells
from benchmarks.timing import time_call
from benchmarks.viewer import open_widget, redirect_autosaves, wait_until_idle

_DEFAULT_SHAPES = [(1024, 1024), (256, 256, 256)]
_CELL_COUNT = 12
_STROKE_COUNT = 6
_STROKE_VECTOR = QPoint(12, 6)  # in screen pixels
_BRUSH_SIZE = 6
_DRAG_MILLISECONDS = 50
_POLL_INTERVAL_SECONDS = 0.001


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shape", type=int, nargs="*", help="default: 1024², and then 256³")


@redirect_autosaves()
def run_benchmark(arguments: argparse.Namespace) -> None:
    shapes = [tuple(arguments.shape)] if arguments.shape else _DEFAULT_SHAPES
    for shape in shapes:
        report_latency(shape)


def report_latency(shape: tuple[int, ...]) -> None:
    case = generate_cells(shape, _CELL_COUNT)
    viewer = Viewer()
    gs.warm_up()
    viewer.add_image(case.image, name="cells")
    seeds = viewer.add_labels(np.where(case.seeds, 1 + case.seeds % 2, case.seeds))
    dock, widget = open_widget(viewer)
    canvas = max(dock.window().findChildren(QOpenGLWidget), key=lambda child: child.width())
    wait_until_idle(widget)
    preview = viewer.layers["cells labels"]
    preview_updates: list[object] = []
    preview.events.set_data.connect(lambda event: preview_updates.append(event))
    seeds.mode = "paint"
    seeds.brush_size = _BRUSH_SIZE
    viewer.reset_view()

    rng = np.random.default_rng(0)
    latencies = []
    seed_history = [seeds.data.copy()]
    for stroke_index in range(_STROKE_COUNT):
        seeds.selected_label = 1 + stroke_index % 2
        max_offset = min(canvas.width(), canvas.height()) // 3
        start = canvas.rect().center() + QPoint(*rng.integers(-max_offset, max_offset, 2).tolist())
        latencies.append(time_stroke(widget, canvas, start, preview_updates))
        seed_history.append(seeds.data.copy())

    def redraw_preview() -> None:
        preview.refresh()
        canvas.repaint()

    redraw_seconds, _ = time_call(redraw_preview, 3)
    dock.destroyOnClose()
    session = gs.Session(case.image)
    durations = [time_call(partial(session.segment, array))[0] for array in seed_history]
    library_seconds = np.median(durations[1:])  # The first call includes the session's setup.
    first, exact, stall = 1000 * np.median(latencies, axis=0)
    print(
        f"{' x '.join(map(str, shape))}: first {first:.0f} ms, exact {exact:.0f} ms, "
        f"stall {stall:.0f} ms; library {1000 * library_seconds:.0f} ms, "
        f"redraw {1000 * redraw_seconds:.0f} ms",
        flush=True,
    )
    viewer.close()


def time_stroke(
    widget: Any, canvas: QOpenGLWidget, start: QPoint, preview_updates: list[object]
) -> tuple[float, float, float]:
    """Drag the mouse, and return the first, exact and stall times in seconds.

    The caller appends to `preview_updates` whenever the preview's data changes.
    """
    end = start + _STROKE_VECTOR
    QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=start)
    QTest.mouseMove(canvas, end)
    QTest.qWait(_DRAG_MILLISECONDS)
    preview_updates.clear()
    repaint_times = []
    release_time = time.perf_counter()
    poll_times = [release_time]
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=end)
    while widget.is_busy or not repaint_times:
        QApplication.processEvents()
        if preview_updates:
            preview_updates.clear()
            canvas.repaint()
            repaint_times.append(time.perf_counter())
        poll_times.append(time.perf_counter())
        time.sleep(_POLL_INTERVAL_SECONDS)
    return repaint_times[0] - release_time, poll_times[-1] - release_time, np.diff(poll_times).max()
