"""The interface between a prior and the pipeline that corrects it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from napari_graphseg.graph.seeds import NodeSeeds


@dataclass(frozen=True, eq=False)
class PriorPrediction:
    """A prior's labels for one set of seeds.

    Attributes
    ----------
    labels : ndarray of int
        The label indices 1..K of the seeds, in the image's shape. 0 where the prior is undecided.
    merge_key : tuple of int
        Identifies which of the prior's objects the seeds have merged, and is empty if none.
        Predictions with equal keys have the same borders, and so share a distance transform.
    """

    labels: np.ndarray
    merge_key: tuple[int, ...] = ()


class PriorProvider(Protocol):
    """A prior for one image. Its constructor does the work that does not depend on the seeds."""

    def predict(self, seeds: NodeSeeds) -> PriorPrediction:
        """Return the prior's labels, matched to the labels of `seeds`."""
