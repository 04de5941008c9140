"""The examples from any number of images, and what the network needs to know about them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.methods.examples.patches import UNLABELED_ID, ExamplePatch
from napari_graphseg.methods.examples.signature import Signature
from napari_graphseg.network.prototypes import FeatureSamples, Prototypes, fit_prototypes

# This selects the second smallest of up to 21 examples. Users correct large objects first, and a
# scale that followed those would lose the small ones.
_REPRESENTATIVE_QUANTILE = 0.05
_MAX_DAB_LENGTH = 1.5  # in thicknesses of the examples
_MIN_SIMILAR_FRACTION = 0.1  # of a stroke: a cut also crosses the background
_MAX_SIMILAR_DISTANCE = 1.5  # in standard deviations of the features along an example's stroke


@dataclass(frozen=True, eq=False, repr=False)
class ExampleSet:
    """Examples, as pixels and sizes that are independent of the network's weights.

    Attributes
    ----------
    projection : (3, C) ndarray of float32
        Maps the channels of every image to those of the patches.
    patches : tuple of ExamplePatch
    thicknesses, sizes : tuple of float
        Those of each example object. Classes have none.
    signatures : tuple of Signature
        One for each painted image of a model.
    pixel_size : float
        The size of a pixel of the first painted image, in the unit of all other lengths.
    """

    projection: np.ndarray
    patches: tuple[ExamplePatch, ...] = ()
    thicknesses: tuple[float, ...] = ()
    sizes: tuple[float, ...] = ()
    signatures: tuple[Signature, ...] = ()
    pixel_size: float = 1.0

    def __repr__(self) -> str:
        """Identify the content, because a blockwise job resumes by the `repr` of its options."""
        hasher = hashlib.sha256(self.projection.tobytes())
        hasher.update(repr((self.thicknesses, self.sizes, self.pixel_size)).encode())
        for patch in self.patches:
            hasher.update(repr((patch.label_id, patch.cell_size)).encode())
            hasher.update(patch.values.tobytes() + patch.mask.tobytes())
        return f"<ExampleSet {hasher.hexdigest()}>"

    @property
    def label_ids(self) -> list[int]:
        """The painted label ids, ascending."""
        return sorted({patch.label_id for patch in self.patches} - {UNLABELED_ID})

    @property
    def thickness(self) -> float:
        """The thickness of a representative example object."""
        return _select_representative(self.thicknesses)

    @property
    def size(self) -> float:
        """The area or volume of a representative example object."""
        return _select_representative(self.sizes)

    def add_patches(self, patches: Sequence[ExamplePatch]) -> Self:
        """Return a copy that also has `patches`."""
        return replace(self, patches=(*self.patches, *patches))

    def scale_lengths(self, factor: float, ndim: int) -> Self:
        """Return a copy whose lengths are multiplied by `factor`, for another pixel size."""
        patches = (replace(patch, cell_size=patch.cell_size * factor) for patch in self.patches)
        signatures = (replace(each, cell_size=each.cell_size * factor) for each in self.signatures)
        return replace(
            self,
            patches=tuple(patches),
            signatures=tuple(signatures),
            thicknesses=tuple(thickness * factor for thickness in self.thicknesses),
            sizes=tuple(size * factor**ndim for size in self.sizes),
            pixel_size=self.pixel_size * factor,
        )

    def remove_contradictions(self, cell_size: float) -> Self:
        """Return a copy without the short background strokes that look like the example objects.

        Users also remove ordinary objects, such as truncated ones, and cut through merged ones.
        As an example of the background, such a stroke would remove the other objects too.
        """
        object_patches = [patch for patch in self.patches if patch.label_id > BACKGROUND_ID]
        objects = np.array([patch.sample_features(cell_size).kernel for patch in object_patches])
        spread = np.sqrt(objects.var(axis=1).sum(axis=1).mean())

        def is_contradiction(patch: ExamplePatch) -> bool:
            if patch.label_id != BACKGROUND_ID:
                return False
            length = np.ptp(np.argwhere(patch.mask), axis=0).max() * patch.cell_size
            distances = cdist(patch.sample_features(cell_size).kernel, np.concatenate(objects)).min(
                axis=1
            )
            is_similar = (
                np.quantile(distances, _MIN_SIMILAR_FRACTION) < _MAX_SIMILAR_DISTANCE * spread
            )
            return bool(is_similar and length < _MAX_DAB_LENGTH * self.thickness)

        return replace(self, patches=tuple(filterfalse(is_contradiction, self.patches)))

    def fit_prototypes(self, label_id: int, cell_size: float, has_background: bool) -> Prototypes:
        """Fit one label against the others and, without a background, against whole images."""
        excluded_ids = {label_id, UNLABELED_ID} if has_background else {label_id}
        positive = [patch for patch in self.patches if patch.label_id == label_id]
        negative = [patch for patch in self.patches if patch.label_id not in excluded_ids]
        return fit_prototypes(
            _pool_samples(positive, cell_size), _pool_samples(negative, cell_size), has_background
        )


def _select_representative(values: Sequence[float]) -> float:
    return float(np.quantile(values, _REPRESENTATIVE_QUANTILE, method="higher"))


def _pool_samples(patches: Sequence[ExamplePatch], cell_size: float) -> FeatureSamples:
    return FeatureSamples.concatenate([patch.sample_features(cell_size) for patch in patches])
