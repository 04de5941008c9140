"""The labels of a job in windows, and their conversion to a `Result`."""

from collections.abc import Callable
from dataclasses import dataclass

from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.core.result import Result
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.windowed.parts import UNCERTAINTY_SCALE


@dataclass(frozen=True, eq=False)
class WindowedLabels:
    """The objects of a large image.

    Attributes
    ----------
    objects : SparseLabels
        The label id of each pixel of an object.
    background : int
        The id of the other pixels, or 0 for an unpainted background.
    window_count : int
    get_uncertainty : callable
        Returns the uncertainty near the objects, from 0 to `UNCERTAINTY_SCALE`.
    """

    objects: SparseLabels
    background: int
    window_count: int
    get_uncertainty: Callable[[], SparseLabels]

    def create_labels(self, fill_value: int) -> SparseArray:
        """Return the ids of the objects, and `fill_value` elsewhere."""
        labels = SparseArray(self.objects.shape, self.objects.dtype, fill_value)
        self.objects.write_to(labels)
        return labels

    def create_confidence(self) -> SparseArray:
        """Return the confidence as float32. It is 1 far from the objects."""
        uncertainty = self.get_uncertainty()
        confidence = SparseArray(uncertainty.shape, "float32", fill_value=1)
        uncertainty.write_to(confidence, 1 - uncertainty.labels / UNCERTAINTY_SCALE)
        return confidence

    def create_result(self, labels: DuckArray, find_confidence: Callable[[], DuckArray]) -> Result:
        """Return a result with the arguments, and with the description of this job."""
        noun = "window" if self.window_count == 1 else "windows"
        return Result(
            labels,
            find_confidence,
            f"Solved in {self.window_count:,} {noun} around the objects",
            diagnostics={"window_count": self.window_count, "background": self.background},
        )
