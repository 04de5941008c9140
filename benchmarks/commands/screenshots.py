"""Regenerate the manual's screenshots and example figures.

The group `tutorial` needs a display, or xvfb-run.
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from napari import Viewer
from PIL import Image
from qtpy.QtTest import QTest

from benchmarks import figures
from benchmarks.viewer import open_widget, redirect_autosaves, wait_until_idle
from napari_graphseg.plugin.controls.table_button import show_object_table
from napari_graphseg.plugin.segment.controller import Section
from napari_graphseg.workspace.task import Task

_WINDOW_SIZE = (1440, 900)
_REPAINT_MILLISECONDS = 400


@contextmanager
def open_viewer() -> Iterator[tuple[Viewer, Any]]:
    """Yield a viewer and its segmentation widget."""
    viewer = Viewer()
    viewer.window.resize(*_WINDOW_SIZE)
    dock, widget = open_widget(viewer)
    yield viewer, widget
    dock.destroyOnClose()
    viewer.close()


def save_screenshot(viewer: Viewer, widget: Any, path: Path) -> None:
    wait_until_idle(widget)
    QTest.qWait(_REPAINT_MILLISECONDS)
    screenshot = viewer.screenshot(canvas_only=False, flash=False)
    figures.save_image(Image.fromarray(screenshot[..., :3]), path)


def capture_tutorial(output_directory: Path) -> None:
    """Perform the tutorial's steps, and capture its screenshots. The README shows the second."""
    with open_viewer() as (viewer, widget):
        viewer.open_sample("napari-graphseg", "monolayer")
        widget.inputs.task.buttons[Task.ALL_OBJECTS].native.click()
        QTest.qWait(_REPAINT_MILLISECONDS)  # The docks must have their final size.
        viewer.reset_view()
        save_screenshot(viewer, widget, output_directory / "tutorial-count.jpg")

        table = show_object_table(viewer)
        wait_until_idle(table)
        QTest.qWait(_REPAINT_MILLISECONDS)
        viewer.reset_view()
        save_screenshot(viewer, widget, output_directory / "tutorial-table.jpg")

    with open_viewer() as (viewer, widget):
        viewer.open_sample("napari-graphseg", "nuclei")
        wait_until_idle(widget)
        widget.exchange.show_surfaces()
        wait_until_idle(widget)
        for layer in viewer.layers[:-1]:
            layer.visible = False
        widget.sections[Section.FILES].set_expanded(True)
        viewer.scene.camera.angles = (-15, 25, -35)
        save_screenshot(viewer, widget, output_directory / "tutorial-surfaces.jpg")


IMAGE_GROUPS = {
    "tutorial": capture_tutorial,
    "methods": figures.draw_methods_figure,
    "inpainting": figures.draw_inpainting_figure,
    "colorization": figures.draw_colorization_figure,
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output_directory", type=Path, nargs="?", default=Path("docs/images"))
    parser.add_argument("--only", nargs="+", choices=IMAGE_GROUPS, default=list(IMAGE_GROUPS))


@redirect_autosaves()
def run_benchmark(arguments: argparse.Namespace) -> None:
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        IMAGE_GROUPS[name](arguments.output_directory)
