"""The interface of automatic methods."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Protocol

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.methods.base import MethodSpec
from napari_graphseg.options import Options

if TYPE_CHECKING:
    from napari_graphseg.graph.image import NormalizedImage

# The graph of cells or keypoints stops growing once the image is downsampled.
_MAX_GRAPH_BYTES = 160_000_000
_MAX_GRAPH_BYTES_PER_PIXEL = 4000


class AutomaticSegmenter(Protocol):
    """The function ``run`` that the module of an `AutomaticMethod` defines."""

    def __call__(
        self,
        image: "NormalizedImage",
        n_labels: int | None,
        options: Options,
        progress: ProgressCallback,
        /,
    ) -> Result:
        """Return labels 1..K of shape ``image.shape``. If `n_labels` is None, choose K."""


@dataclass(frozen=True)
class AutomaticMethod(MethodSpec):
    """The registry entry of a method that needs no seeds.

    Its `module` is the absolute name of a module that defines ``run``, an `AutomaticSegmenter`.
    """

    def estimate_bytes_per_pixel(self, image: "NormalizedImage") -> int:
        """Return the peak memory for each pixel of `image`, including its downsampled graph."""
        graph_bytes = min(_MAX_GRAPH_BYTES // image.size, _MAX_GRAPH_BYTES_PER_PIXEL)
        return super().estimate_bytes_per_pixel(image) + graph_bytes


def load_segmenter(method: MethodSpec) -> AutomaticSegmenter:
    """Import the implementation of an automatic method."""
    segmenter: AutomaticSegmenter = import_module(method.module).run
    return segmenter
