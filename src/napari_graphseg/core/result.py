"""The result of a segmentation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from napari_graphseg.core.chunked_arrays import DuckArray


@dataclass(frozen=True, eq=False)
class FoundObjects:
    """The N objects of a result of ``instances=True``, in the order of their ids.

    Attributes
    ----------
    ids : (N,) ndarray of int
        The values in `Result.labels`.
    classes : (N,) ndarray of int
        The seed label of the examples that each object looks like.
    points : (N, D) ndarray of int
        The found seeds: the index of a central pixel of each object.
    scores : (N,) ndarray of float
        The mean probability, in [0, 1], that an object's pixels are not background.
    """

    ids: np.ndarray
    classes: np.ndarray
    points: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def class_by_id(self) -> dict[int, int]:
        """The class of each id."""
        return dict(zip(self.ids.tolist(), self.classes.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class KnownObjects:
    """Objects from earlier work on an image, for ``instances=True``.

    Attributes
    ----------
    committed : array_like, optional
        The labels of finished objects. They are examples, their pixels are 0 in the result, and
        their ids are not reused.
    committed_classes : mapping of int to int
        The class of each committed id. The default is the lowest class.
    previous : array_like, optional
        The labels of an earlier result, whose ids the objects keep. The default is the previous
        result of the session, unless that is blockwise.
    """

    committed: DuckArray = None
    committed_classes: Mapping[int, int] = field(default_factory=dict)
    previous: DuckArray = None


@dataclass(frozen=True, eq=False)
class Result:
    """A segmentation with its confidence.

    Attributes
    ----------
    labels : ndarray
        Has the shape, dtype and label ids of the seeds. It is 0 outside the mask and in components
        of the mask that contain no seed. For a blockwise job, it and `confidence` are Dask arrays.
    find_confidence : callable
        Computes `confidence`. It is called at the first access.
    note : str
        One line for the user on what the method selected, or empty.
    maps : mapping of str to callable
        Intermediate images of the method, each computed when called.
    diagnostics : mapping of str to object
        The facts of `note` for programs, such as ``"block_count"``. The keys depend on the method.
    objects : FoundObjects or None
        With ``instances=True``, the class and position of each object. `labels` then holds the
        objects' ids as int32, with 0 for the background.
    """

    labels: np.ndarray
    find_confidence: Callable[[], np.ndarray] = field(repr=False)
    note: str = ""
    maps: Mapping[str, Callable[[], np.ndarray]] = field(default_factory=dict, repr=False)
    diagnostics: Mapping[str, object] = field(default_factory=dict, repr=False, kw_only=True)
    objects: FoundObjects | None = field(default=None, repr=False, kw_only=True)

    @cached_property
    def confidence(self) -> np.ndarray:
        """The margin between the two highest label scores at each pixel, as float32 in [0, 1]."""
        return self.find_confidence()
