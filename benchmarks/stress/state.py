"""The viewer of a stress test, its widgets, and the image files that it opens."""

from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from napari import Viewer
from napari.layers import Labels
from qtpy.QtCore import QCoreApplication, QEvent

from benchmarks.viewer import open_widget, wait_until_idle
from napari_graphseg.io import ImageFile, write_image
from napari_graphseg.plugin.layers.roles import unwrap_proxy
from napari_graphseg.plugin.segment.batch.image_layers import create_image_layers
from napari_graphseg.plugin.segment.project_state import get_layer_path
from napari_graphseg.workspace.image_directory import ImageSettings

SHAPE = (4, 48, 48)
_IMAGES_PER_DIRECTORY = 3
_OBJECT_PERIOD = 3.8  # pixels per radian
_WINDOW_SIZE = (700, 500)  # Software OpenGL is slow in a large window.

ItemT = TypeVar("ItemT")


class ImageKind(StrEnum):
    """The kinds of image, each in a directory of its own. The values are their axes."""

    STACK = "ZYX"
    TIME_LAPSE = "TYX"


class StressState:
    """A viewer with the segmentation widget, on one of the images that it writes to `directory`."""

    def __init__(
        self, viewer: Viewer, directory: Path, random_seed: int, methods: list[str]
    ) -> None:
        self.viewer = viewer
        self.directory = directory
        self.rng = np.random.default_rng(random_seed)
        self.methods = methods
        self.image_kind = ImageKind.TIME_LAPSE
        self.table: Any = None
        self.comparison_count = 0
        for kind in ImageKind:
            self._write_images(kind)
        viewer.window.resize(*_WINDOW_SIZE)
        self.dock, self.widget = open_widget(viewer)
        self.restore_input_layers()

    @property
    def seeds(self) -> Labels:
        return unwrap_proxy(self.widget.inputs.seeds.layer)

    @property
    def image_path(self) -> Path:
        return Path(get_layer_path(self.widget.inputs.image.layer))

    def get_committed_labels(self) -> np.ndarray:
        layer = self.widget.inputs.committed.layer
        return np.zeros(SHAPE, np.uint8) if layer is None else np.asarray(layer.data)

    def choose_item(self, items: list[ItemT]) -> ItemT:
        return items[self.rng.integers(len(items))]

    def choose_pixel(self) -> tuple[int, ...]:
        """Return a random pixel of the displayed slice or frame."""
        return (self.viewer.dims.current_step[0], *self.rng.integers(SHAPE[-1], size=2).tolist())

    def wait_until_idle(self) -> None:
        wait_until_idle(self.widget)
        self.restore_input_layers()
        wait_until_idle(self.widget)

    def restore_input_layers(self) -> None:
        """Open an image and add a seeds layer, if an action has removed them."""
        inputs = self.widget.inputs
        if inputs.image.layer is None:
            path = self.directory / self.image_kind.name / "image0.ome.tif"
            self.viewer.layers.extend(create_image_layers(path, ImageSettings()))
        if inputs.seeds.layer is None:
            self.widget.label_selector.add_seeds_layer()

    def _write_images(self, kind: ImageKind) -> None:
        (self.directory / kind.name).mkdir()
        planes, rows, columns = np.indices(SHAPE)
        for index in range(_IMAGES_PER_DIRECTORY):
            row_wave = np.sin(rows / _OBJECT_PERIOD + index)
            is_object = row_wave * np.sin((columns + planes) / _OBJECT_PERIOD) > 0.3
            pixels = (is_object + self.rng.normal(0, 0.1, SHAPE)).astype(np.float32)
            spacing = (2, 1, 1) if kind is ImageKind.STACK else (1, 1)
            image = ImageFile(pixels, kind.value).with_spacing(spacing, "um")
            write_image(self.directory / kind.name / f"image{index}.ome.tif", image)


def process_deferred_deletions() -> None:
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
