"""Validated seeds on the nodes of a graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.core.result import KnownObjects
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.image import NormalizedImage

PriorIdGetter = Callable[[list[int]], np.ndarray | None]
"""Takes the seeded label ids. Returns the ids that a prior supplies, or None without a prior."""


@dataclass(frozen=True, eq=False)
class NodeSeeds:
    """Seeds on a graph of pixels or regions, with their labels renumbered 1..K.

    Attributes
    ----------
    indices : (S,) ndarray of int64
        The seeded nodes, ascending. On a pixel graph these are flat pixel indices.
    labels : (S,) ndarray of int32
        The label, in 1..K, of each seeded node.
    ids : (K + 1,) ndarray
        The user's id for each label, in the user's dtype. ``ids[0]`` is 0.
    shape : tuple of int
        The shape of the image, or ``(node_count,)`` on a region graph.
    has_prior : bool
        Whether a prior supplies a label for every pixel.
    pixel_seeds : NodeSeeds or None
        On a region graph, the seeds from which `map_to_nodes` derived these.
    node_of_pixel : (N,) ndarray of int or None
        On a region graph, the node of each pixel.
    has_unpainted_background : bool
        Whether every label is an object, so that the pixels outside the objects get 0.
    known : KnownObjects or None
        The argument of `Session.segment`.

    Examples
    --------
    >>> seeds = NodeSeeds.from_array([[7, 0], [0, 3]], NormalizedImage(np.eye(2)))
    >>> seeds.indices.tolist(), seeds.labels.tolist(), seeds.ids.tolist()
    ([0, 3], [2, 1], [0, 3, 7])
    """

    indices: np.ndarray
    labels: np.ndarray
    ids: np.ndarray
    shape: tuple[int, ...]
    has_prior: bool = False
    pixel_seeds: "NodeSeeds | None" = None
    node_of_pixel: np.ndarray | None = None
    has_unpainted_background: bool = False
    known: KnownObjects | None = None

    @classmethod
    def from_array(
        cls,
        seeds: ArrayLike,
        image: NormalizedImage,
        get_prior_ids: PriorIdGetter | None = None,
        min_label_count: int = 2,
    ) -> Self:
        """Validate a seed image, and list its seeds inside ``image.mask``.

        Parameters
        ----------
        seeds : array_like
            One label id for each pixel of `image`, with 0 for unseeded pixels.
        image : NormalizedImage
            Supplies the shape and the mask. Its pixels are not read.
        get_prior_ids : callable, optional
            Returns further label ids, which need no seeds.
        min_label_count : {1, 2}
            The number of labels that the method needs.

        Raises
        ------
        InvalidInputError
            If the shape, the dtype or an id is invalid, or there are too few labels.
        """
        flat_seeds = image.validate_shape(seeds, "seeds").reshape(-1)
        _validate_dtype(flat_seeds.dtype)
        indices = np.flatnonzero(flat_seeds != 0)
        unmasked_count = indices.size
        if image.mask is not None:
            indices = indices[image.mask.ravel()[indices]]
        seed_ids = flat_seeds[indices]
        ids = np.unique(seed_ids)
        _validate_values(ids)
        prior_ids = None if get_prior_ids is None else get_prior_ids(ids.tolist())
        if prior_ids is not None:
            ids = _merge_ids(ids, prior_ids)
        _validate_count(ids, indices.size < unmasked_count, min_label_count)
        labels = np.searchsorted(ids, seed_ids).astype(np.int32) + 1
        return cls(
            indices,
            labels,
            np.insert(ids, 0, 0),
            image.shape,
            has_prior=prior_ids is not None,
            has_unpainted_background=ids.size == 1,
        )

    @property
    def label_count(self) -> int:
        """The number of labels, K."""
        return len(self.ids) - 1

    def map_to_nodes(self, node_of_pixel: np.ndarray) -> Self:
        """Transfer pixel seeds to a region graph. A node takes the label of its first seed.

        Parameters
        ----------
        node_of_pixel : (N,) ndarray of int
            The node of each pixel.
        """
        nodes, first_seeds = np.unique(node_of_pixel[self.indices], return_index=True)
        return replace(
            self,
            indices=nodes.astype(np.int64),
            labels=self.labels[first_seeds],
            shape=(int(node_of_pixel.max()) + 1,),
            pixel_seeds=self,
            node_of_pixel=node_of_pixel,
        )

    def find_unreachable_pixels(self, image: NormalizedImage) -> np.ndarray | None:
        """Return a flat mask of the pixels that can get no label, or None without a mask."""
        if self.has_prior and image.mask is not None:
            return ~image.mask.ravel()
        return image.find_unreachable_pixels(self.indices)

    def dense(self) -> np.ndarray:
        """Return a new int32 array of `shape` with the labels 1..K, and 0 at unseeded nodes."""
        labels = np.zeros(self.shape, np.int32)
        labels.ravel()[self.indices] = self.labels
        return labels


def validate_label_ids(
    ids: np.ndarray, has_masked_seeds: bool = False, min_label_count: int = 2
) -> np.ndarray:
    """Validate the label ids of a seed image, without reading the image.

    Parameters
    ----------
    ids : (K,) ndarray
        The distinct nonzero seed values inside the mask, ascending.
    has_masked_seeds : bool
        Whether the mask excluded any seed. If so, the error message mentions the mask.
    min_label_count : {1, 2}
        The number of labels that the method needs.

    Returns
    -------
    (K + 1,) ndarray
        `ids` with a leading 0, as in `NodeSeeds.ids`.

    Raises
    ------
    InvalidInputError
        If an id is not a positive integer, or there are too few.
    """
    _validate_dtype(ids.dtype)
    _validate_values(ids)
    _validate_count(ids, has_masked_seeds, min_label_count)
    return np.insert(ids, 0, 0)


def _validate_dtype(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise InvalidInputError(
            f"seeds has dtype {dtype}: expected whole numbers, with 0 for unseeded pixels."
        )


def _validate_values(ids: np.ndarray) -> None:
    for value in ids.tolist():
        if not (value > 0 and float(value).is_integer()):
            raise InvalidInputError(
                f"seeds contains the value {value}: "
                "expected positive whole numbers, with 0 for unseeded pixels."
            )


def _validate_count(ids: np.ndarray, has_masked_seeds: bool, min_label_count: int) -> None:
    if ids.size >= min_label_count:
        return
    count_text = "one label" if ids.size else "no label"
    location = " inside the mask" if has_masked_seeds else ""
    if min_label_count == 1:
        raise InvalidInputError(
            f"Found no label in the seeds{location}. Paint a stroke on an object."
        )
    raise InvalidInputError(
        f"Found {count_text} in the seeds{location}, and at least two are needed. "
        "Paint the object with one label and the background with a second label."
    )


def _merge_ids(seed_ids: np.ndarray, prior_ids: np.ndarray) -> np.ndarray:
    """Return the sorted union of the ids, in the dtype of `seed_ids` if that can represent it."""
    ids = np.union1d(seed_ids.astype(np.int64), prior_ids)
    if (ids.astype(seed_ids.dtype) == ids).all():
        return ids.astype(seed_ids.dtype)
    return ids.astype(np.min_scalar_type(ids[-1]))
