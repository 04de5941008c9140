"""Validation of the `spacing` argument."""

from collections.abc import Mapping, Sequence

import numpy as np

from napari_graphseg.errors import InvalidInputError

Spacing = Sequence[float] | Mapping[str, float]
"""The pixel size along each spatial axis: in array order, or by axis letter as in `ImageFile`."""


def validate_spacing(spacing: Spacing | None, shape: Sequence[int]) -> np.ndarray:
    """Return one positive step for each axis of the spatial `shape`. The default is 1.

    Raises
    ------
    InvalidInputError
        If `spacing` has the wrong length, an unknown axis, or a step that is not positive.

    Examples
    --------
    >>> validate_spacing({"Y": 0.5, "X": 0.25}, (64, 64)).tolist()
    [0.5, 0.25]
    """
    if spacing is None:
        return np.ones(len(shape))
    values = _get_spatial_steps(spacing, shape) if isinstance(spacing, Mapping) else spacing
    message = f"spacing={spacing} is invalid: expected {len(shape)} positive numbers."
    try:
        steps = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(message, parameter="spacing") from error
    if steps.shape != (len(shape),) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InvalidInputError(message, parameter="spacing")
    return steps


def _get_spatial_steps(spacing: Mapping[str, float], shape: Sequence[int]) -> list[float]:
    """List the steps of the axes [Z,] Y, X. An axis of length 1 needs none."""
    if unknown_axes := set(spacing) - set("TCZYXS"):
        raise InvalidInputError(
            f"spacing={spacing} has the unknown axis {unknown_axes.pop()!r}. Use Z, Y and X.",
            parameter="spacing",
        )
    axes = "ZYX"[-len(shape) :]
    if not any(axis in spacing for axis in axes):
        return [1.0] * len(shape)
    for axis, length in zip(axes[::-1], shape[::-1], strict=False):
        if length > 1 and axis not in spacing:
            raise InvalidInputError(
                f"spacing={spacing} has no step along {axis}, for an image of shape "
                f"{tuple(shape)}. Pass spacing as {len(shape)} numbers in one unit.",
                parameter="spacing",
            )
    return [spacing.get(axis, 1.0) for axis in axes]
