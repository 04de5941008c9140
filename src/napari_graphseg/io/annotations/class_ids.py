"""Label ids for classes that a file identifies by name, by color or by a number from 0."""

import colorsys
import re
from collections.abc import Collection, Iterable, Mapping

from napari_graphseg.errors import InvalidInputError

MAX_COLOR_DIFFERENCE = 32
"""Two stroke colors are one class if no 8-bit sample differs by more than this."""
_HEX_COLOR = re.compile(r"#[0-9a-f]{6}")


def normalize_class_name(text: str) -> str:
    """Remove differences of case, of white space and of a final period."""
    return " ".join(text.casefold().rstrip(".").split())


def assign_class_ids(names: Iterable[str]) -> dict[str, int]:
    """Number normalized names from 1: colors by hue, and other names alphabetically.

    The id of a name that is a non-negative integer is that integer plus 1.
    """
    unique_names = set(names)
    numbers = {name for name in unique_names if name.isdecimal()}
    colors = {name for name in unique_names if _HEX_COLOR.fullmatch(name)}
    class_ids = {name: int(name) + 1 for name in sorted(numbers, key=int)}
    for group in (sorted(colors, key=_get_hue_order), sorted(unique_names - numbers - colors)):
        class_ids |= {name: label for label, name in enumerate(group, 1)}
    return class_ids


def merge_class_names(name_lists: Iterable[Iterable[str]]) -> list[str]:
    """List the classes of several files. A color similar to an earlier file's is omitted."""
    merged: list[str] = []
    for names in name_lists:
        merged += [name for name in names if _match_name(name, merged) is None]
    return merged


def get_class_id(name: str, class_ids: Mapping[str, int]) -> int:
    """Look up a normalized name, or the closest similar color, in `class_ids`."""
    match = _match_name(name, class_ids)
    if match is None:
        raise InvalidInputError(
            f"its class {name!r} is not in class_ids, which has {', '.join(class_ids)}.",
            parameter="class_ids",
        )
    return class_ids[match]


def _match_name(name: str, known_names: Collection[str]) -> str | None:
    if name in known_names:
        return name
    if not _HEX_COLOR.fullmatch(name):
        return None
    differences = {
        other: max(abs(a - b) for a, b in zip(_parse_color(name), _parse_color(other), strict=True))
        for other in known_names
        if _HEX_COLOR.fullmatch(other)
    }
    similar = [other for other in differences if differences[other] <= MAX_COLOR_DIFFERENCE]
    return min(similar, key=differences.__getitem__, default=None)


def _get_hue_order(name: str) -> tuple[float, int]:
    """Return the key that sorts colors by hue, then from light to dark."""
    return colorsys.rgb_to_hsv(*_parse_color(name))[0], -int(name[1:], 16)


def _parse_color(name: str) -> bytes:
    return bytes.fromhex(name[1:])
