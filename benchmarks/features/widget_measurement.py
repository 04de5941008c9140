"""Measurement of the features in a real viewer, from the button press to the output layer."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari import Viewer
from qtpy.QtTest import QTest

from benchmarks.datasets import Case
from benchmarks.features.definitions import (
    TIMEOUT_SECONDS,
    Measurement,
    create_hole,
    create_palette,
)
from benchmarks.features.inputs import generate_warm_up_case, is_rgb
from benchmarks.timing import measure_peak_memory, time_call
from benchmarks.viewer import open_widget, redirect_autosaves
from napari_graphseg.methods import METHODS
from napari_graphseg.plugin.restoration.palette import set_label_color

_SETUP_MILLISECONDS = 50
_POLL_INTERVAL_MILLISECONDS = 2


@redirect_autosaves()
def measure_widgets(names: list[str], case: Case) -> dict[str, Measurement]:
    """Measure each feature in its widget, after a warm-up on a small case."""
    viewer = Viewer()
    measurements = {}
    for name in names:
        _measure_widget(viewer, name, generate_warm_up_case(case))
        measurements[name] = _measure_widget(viewer, name, case)
    viewer.close()
    return measurements


def _measure_widget(viewer: Viewer, name: str, case: Case) -> Measurement:
    widget, start_job = _prepare_widget(viewer, name, case)
    deadline = time.monotonic() + TIMEOUT_SECONDS

    def wait_for_job() -> None:
        while widget.is_busy and time.monotonic() < deadline:
            QTest.qWait(_POLL_INTERVAL_MILLISECONDS)

    def run_job() -> None:
        start_job()
        wait_for_job()

    QTest.qWait(_SETUP_MILLISECONDS)
    wait_for_job()
    peak_bytes, (seconds, _) = measure_peak_memory(partial(time_call, run_job))
    if widget.status.is_error:
        raise RuntimeError(f"The widget for {name} reported: {widget.status.value}")
    measurement = Measurement(seconds, peak_bytes, is_lower_bound=widget.is_busy)
    viewer.window.remove_dock_widget("all")
    viewer.layers.clear()
    return measurement


def _prepare_widget(viewer: Viewer, name: str, case: Case) -> tuple[Any, Callable[[], None]]:
    """Open a feature's widget on `case`, and return it with the action of its main button."""
    if case.channel_axis and not is_rgb(case):
        axis_labels = ["c", *"zyx"[-case.seeds.ndim :]]
        viewer.add_image(np.moveaxis(case.image, -1, 0), axis_labels=axis_labels)
    else:
        viewer.add_image(case.image)
    if name in METHODS:
        _, widget = open_widget(viewer)
        widget.preview.live.value = False
        widget.inputs.method.value = name
        widget.inputs.seeds.select_layer(viewer.add_labels(case.seeds))
        return widget, widget.preview.start_segmentation
    if name == "inpaint":
        _, widget = open_widget(viewer, "Inpaint")
        widget.hole.select_layer(viewer.add_labels(create_hole(case)))
        return widget, widget.start_inpainting
    if name == "colorize":
        _, widget = open_widget(viewer, "Colorize")
        strokes = viewer.add_labels(case.seeds)
        widget.live.value = False
        for label, color in create_palette(case).items():
            set_label_color(strokes, label, color)
        widget.strokes.select_layer(strokes)
        return widget, widget.start_colorization
    _, widget = open_widget(viewer, "Segment automatically")
    widget.method.value = name
    return widget, widget.start_segmentation
