"""The role of each axis of an image.

The roles of an image are written as a string with one `AxisRole` value per axis, such as "TSCSS".
That string is an argument of `Source` and is stored in project files. It is unrelated to the axis
letters of `ImageFile`, in which "S" denotes color samples.
"""

from collections.abc import Sequence
from enum import StrEnum

from napari_graphseg.errors import InvalidInputError

MAX_SPATIAL_AXIS_COUNT = 3
_MAX_INFERRED_CHANNEL_COUNT = 4  # a longer unnamed axis is never inferred to be a channel axis


class AxisRole(StrEnum):
    """The meaning of an axis. The values are stored in project files."""

    SPACE = "S"
    CHANNEL = "C"
    TIME = "T"

    @property
    def display_name(self) -> str:
        """The name of the role in controls and messages."""
        return self.name.lower()


_ROLE_BY_AXIS_NAME = {
    **dict.fromkeys(["t", "time", "frame", "frames", "timepoint"], AxisRole.TIME),
    **dict.fromkeys(["c", "ch", "channel", "channels", "s", "wavelength"], AxisRole.CHANNEL),
    **dict.fromkeys(["x", "y", "z", "depth", "slice", "plane", "row", "column"], AxisRole.SPACE),
}


def get_roles_from_names(names: Sequence[str]) -> list[AxisRole | None]:
    """Return the role that each axis name implies, or None for an unknown name."""
    return [_ROLE_BY_AXIS_NAME.get(name.strip().lower()) for name in names]


def guess_roles(
    shape: Sequence[int], names: Sequence[str], hints: Sequence[AxisRole | None]
) -> str:
    """Infer the roles from the axis names, then from `hints`, then from `shape`.

    The last unnamed axes become spatial until there are three spatial axes. If more remain, a
    short one becomes the channel axis and the others become time axes.

    Parameters
    ----------
    shape : sequence of int
    names : sequence of str
        The label of each axis.
    hints : sequence of AxisRole or None
        The role that the unit of each axis implies.

    Examples
    --------
    >>> guess_roles((30, 20, 2, 64, 64), [""] * 5, [None] * 5)
    'TSCSS'
    """
    named_roles = get_roles_from_names(names)
    roles = [role or hint for role, hint in zip(named_roles, hints, strict=True)]
    axes = get_nonsingleton_axes(shape)
    candidates = [
        axis for axis in axes if not named_roles[axis] and roles[axis] in (None, AxisRole.SPACE)
    ]
    named_spatial_count = sum(named_roles[axis] is AxisRole.SPACE for axis in axes)
    max_candidate_count = MAX_SPATIAL_AXIS_COUNT - named_spatial_count
    if len(candidates) > max_candidate_count and AxisRole.CHANNEL not in roles:
        shortest = min(candidates, key=lambda axis: (roles[axis] == AxisRole.SPACE, shape[axis]))
        if shape[shortest] <= _MAX_INFERRED_CHANNEL_COUNT:
            roles[shortest] = AxisRole.CHANNEL
            candidates.remove(shortest)
    excess_count = max(len(candidates) - max_candidate_count, 0)
    for axis in candidates[:excess_count]:
        roles[axis] = AxisRole.TIME
    return "".join(role or AxisRole.SPACE for role in roles)


def validate_roles(roles: str, shape: Sequence[int]) -> None:
    """Raise `InvalidInputError` unless `roles` gives `shape` 1 to 3 non-singleton spatial axes."""
    if len(roles) != len(shape) or set(roles) - set(AxisRole):
        raise InvalidInputError(
            f"roles={roles!r} is invalid: expected S, C or T for each of {len(shape)} axes."
        )
    spatial_count = sum(roles[axis] == AxisRole.SPACE for axis in get_nonsingleton_axes(shape))
    if not 1 <= spatial_count <= MAX_SPATIAL_AXIS_COUNT:
        raise InvalidInputError(
            f"The image of shape {tuple(shape)} has {spatial_count} spatial axes, "
            f"expected 1 to {MAX_SPATIAL_AXIS_COUNT}.",
            parameter="axes",
        )


def get_nonsingleton_axes(shape: Sequence[int]) -> list[int]:
    """Return the indices of the axes that are longer than 1."""
    return [axis for axis, length in enumerate(shape) if length > 1]


def get_label_shape(shape: Sequence[int], roles: str) -> tuple[int, ...]:
    """Return the shape of the labels of an image: `shape`, with length 1 on each channel axis."""
    return tuple(
        1 if role == AxisRole.CHANNEL else int(length)
        for length, role in zip(shape, roles, strict=False)
    )
