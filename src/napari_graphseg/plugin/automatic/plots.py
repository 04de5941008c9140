"""Plots of the embedding in which keypoints are clustered."""

import numpy as np
from qtpy.QtWidgets import QGridLayout, QWidget

from napari_graphseg.automatic.results import KeypointClusters
from napari_graphseg.plugin.automatic.keypoint_layers import get_label_colors
from napari_graphseg.plugin.controls.scatter_plot import ScatterPlot

_USED_EIGENVALUE_COLOR = (1.0, 0.65, 0.1)
_UNUSED_EIGENVALUE_COLOR = (0.55, 0.55, 0.55)
_EMBEDDING_PLOT_HEIGHT = 150
_EIGENVALUE_PLOT_HEIGHT = 90
_MIN_INTERQUARTILE_RANGE = 1e-3


class EmbeddingPlots(QWidget):
    """The diffusion map before and after regularization, above its eigenvalues."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = ScatterPlot("Embedding", equal_axes=False)
        self.embedding.setToolTip(
            "The first two dimensions of the keypoints' diffusion map, on arcsinh axes."
        )
        self.embedding.setFixedHeight(_EMBEDDING_PLOT_HEIGHT)
        self.regularized = ScatterPlot("Regularized", equal_axes=False)
        self.regularized.setToolTip("The embedding after p-Laplacian regularization.")
        self.regularized.setFixedHeight(_EMBEDDING_PLOT_HEIGHT)
        self.eigenvalues = ScatterPlot(equal_axes=False)
        self.eigenvalues.setToolTip("Each orange eigenvalue is a dimension of the embedding.")
        self.eigenvalues.setFixedHeight(_EIGENVALUE_PLOT_HEIGHT)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.embedding, 0, 0)
        layout.addWidget(self.regularized, 0, 1)
        layout.addWidget(self.eigenvalues, 1, 0, 1, 2)

    def show_clusters(self, clusters: KeypointClusters | None) -> None:
        """Plot the keypoints of one frame, or hide the plots if `clusters` is None."""
        self.setVisible(clusters is not None)
        if clusters is None:
            return
        colors = get_label_colors(clusters.labels)
        self.embedding.set_points(_project_points(clusters.embedding, clusters.embedding), colors)
        self.regularized.set_points(
            _project_points(clusters.regularised, clusters.embedding), colors
        )
        self._plot_eigenvalues(clusters.eigenvalues, clusters.embedding.shape[1])

    def _plot_eigenvalues(self, eigenvalues: np.ndarray, used_count: int) -> None:
        ranks = np.arange(len(eigenvalues))
        is_used = ranks < used_count
        colors = np.where(is_used[:, None], _USED_EIGENVALUE_COLOR, _UNUSED_EIGENVALUE_COLOR)
        self.eigenvalues.title = (
            f"Eigenvalues, {eigenvalues[0]:.3f} to {eigenvalues[-1]:.3f}: {used_count} used"
        )
        self.eigenvalues.set_points(np.c_[ranks, eigenvalues], colors, radius=3)


def _project_points(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return (N, 2) plot coordinates, scaled by the quartiles of `reference`."""
    lower_quartile, median, upper_quartile = np.percentile(reference, (25, 50, 75), axis=0)
    scale = np.maximum(upper_quartile - lower_quartile, _MIN_INTERQUARTILE_RANGE)
    # On linear axes, one small and distant cluster would compress the others to a point.
    coordinates = np.arcsinh((points - median) / scale)
    # A one-dimensional embedding gets the keypoint index as its second coordinate.
    return np.c_[coordinates, np.arange(len(coordinates))][:, :2]
