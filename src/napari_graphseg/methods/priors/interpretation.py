"""Decide whether a prior with one value per pixel holds label ids or probabilities.

A label occupies solid regions. A level of a probability map stored as integers occupies thin
contours between other levels. The thresholds were set by hand.
"""

import numpy as np

from napari_graphseg.errors import InvalidInputError

LABELS = "labels"
PROBABILITIES = "probabilities"

_ROUNDING_TOLERANCE = 0.01  # how far a probability may lie outside 0..1
_PERCENT = 100
_INTEGER_FULL_SCALES = (255, 65535)
_MAX_PLAIN_VALUE_COUNT = 8  # so few distinct values are always labels,
_MAX_PLAIN_ID = 63  # and so are values that never exceed this
_MIN_SOLID_AREA = 6  # pixels in a connected component
_MAX_COMPONENTS_PER_LABEL = 4
_MIN_ISOLATED_FRACTION = 0.75  # of an object's border that faces the background
_MIN_GRADUAL_FRACTION = 0.9  # of all borders that lie between consecutive values


def validate_prior_values(values: np.ndarray) -> None:
    """Raise `InvalidInputError` unless `values` are finite and, but for rounding, not negative."""
    is_real = values.dtype.kind in "biuf" and values.size > 0
    if not (is_real and values.min() >= -_ROUNDING_TOLERANCE and values.max() < np.inf):
        raise InvalidInputError("prior is invalid: expected finite, non-negative numbers.")


def find_label_ids(values: np.ndarray, prior_kind: str | None) -> np.ndarray | None:
    """Return the ascending ids of a label image, or None if `values` are probabilities.

    Raises
    ------
    InvalidInputError
        If `values` contradict `prior_kind`, or it is None and they are ambiguous.

    Examples
    --------
    >>> find_label_ids(np.array([[0, 7, 7]]), None).tolist()
    [0, 7]
    """
    if prior_kind == PROBABILITIES:
        return None
    if values.dtype.kind == "f" and (values % 1).any():
        if prior_kind == LABELS:
            raise InvalidInputError(
                'prior_kind="labels" needs integers, but the prior has fractions.',
                parameter="prior_kind",
            )
        return None
    ids = np.unique(values).astype(np.int64)
    kind = prior_kind or _infer_kind(values, ids)
    if kind is None:
        raise InvalidInputError(
            f"The prior's {len(ids)} integer values, from {ids[0]} to {ids[-1]}, could be label "
            'ids or probabilities. Set prior_kind to "labels" or "probabilities".',
            parameter="prior_kind",
        )
    return ids if kind == LABELS else None


def scale_probabilities(values: np.ndarray) -> np.ndarray:
    """Convert one probability map, stored in 0..1, 0..100, 0..255 or 0..65535, to 0..1."""
    maximum = float(values.max())
    has_fractions = values.dtype.kind == "f" and (values % 1).any()
    full_scale = 1 if has_fractions else _get_full_scale(maximum)
    if maximum > full_scale + _ROUNDING_TOLERANCE:
        content = "fractions" if has_fractions else "values"
        raise InvalidInputError(
            f"prior contains {content} up to {maximum:g}: "
            "expected integer labels, or probabilities from 0 to 1."
        )
    return (values.astype(np.float64) / full_scale).astype(np.float32).clip(0, 1)


def _get_full_scale(maximum: float) -> int:
    """Return the integer that represents probability 1 in a map with this `maximum`."""
    if maximum <= 1:
        return 1
    if maximum == _PERCENT:
        return _PERCENT
    return next((scale for scale in _INTEGER_FULL_SCALES if maximum <= scale), 1)


def _infer_kind(values: np.ndarray, ids: np.ndarray) -> str | None:
    """Classify integer `values` by the shapes of their level sets. None means ambiguous."""
    if len(ids) <= _MAX_PLAIN_VALUE_COUNT or ids[-1] <= _MAX_PLAIN_ID:
        return LABELS
    from skimage.measure import label  # deferred: the method registry imports this module

    ranks = np.searchsorted(ids, values).astype(np.int32).squeeze()
    areas = np.bincount(ranks.ravel())
    first, second = _find_border_pairs(ranks)
    background = areas.argmax()
    border_counts = np.bincount(first, minlength=len(ids))
    background_counts = np.bincount(first[second == background], minlength=len(ids))
    if np.median(background_counts / border_counts) >= _MIN_ISOLATED_FRACTION:
        return LABELS
    components, component_count = label(ranks, background=-1, return_num=True, connectivity=1)
    component_ranks = np.zeros(component_count + 1, np.int32)
    component_ranks[components] = ranks
    component_counts = np.bincount(component_ranks[1:])
    is_solid = np.median(areas / component_counts) >= _MIN_SOLID_AREA
    is_gradual = np.mean(np.abs(first - second) == 1) >= _MIN_GRADUAL_FRACTION
    is_fragmented = np.median(component_counts) > _MAX_COMPONENTS_PER_LABEL
    if is_solid and not (is_gradual or is_fragmented):
        return LABELS
    # A map that never exceeds half of its full scale would contain no object.
    full_scale = _get_full_scale(ids[-1])
    has_known_scale = full_scale / 2 < ids[-1] <= full_scale
    if has_known_scale and (not is_solid or (is_gradual and is_fragmented)):
        return PROBABILITIES
    return None


def _find_border_pairs(ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the values of adjacent pixels that differ, in both orders."""
    before = []
    after = []
    for axis in range(ranks.ndim):
        lines = np.moveaxis(ranks, axis, 0)
        differs = lines[:-1] != lines[1:]
        before.append(lines[:-1][differs])
        after.append(lines[1:][differs])
    return np.concatenate(before + after), np.concatenate(after + before)
