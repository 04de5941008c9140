"""Normalize the spellings of units to the names that OME-Zarr and napari use."""

from napari_graphseg.geometry import METERS_PER_UNIT

UNIT_SYMBOLS = {
    "picometer": "pm",
    "angstrom": "Å",
    "nanometer": "nm",
    "micrometer": "µm",
    "millimeter": "mm",
    "centimeter": "cm",
    "inch": "in",
    "meter": "m",
    "kilometer": "km",
    "microsecond": "µs",
    "millisecond": "ms",
    "second": "s",
    "minute": "min",
    "hour": "h",
    "day": "d",
}
_UNITS_BY_SPELLING = {
    **{name: name for name in UNIT_SYMBOLS},
    **{symbol.casefold(): name for name, symbol in UNIT_SYMBOLS.items()},
    **dict.fromkeys(("um", "micron", r"\u00b5m"), "micrometer"),
    r"\u00c5": "angstrom",
    "inches": "inch",
    "usec": "microsecond",
    "msec": "millisecond",
    "sec": "second",
    "hr": "hour",
}


def get_ascii_symbol(unit: str | None) -> str:
    """Return an ASCII spelling of `unit` that `normalize_unit` accepts. It is empty for None."""
    symbol = UNIT_SYMBOLS.get(unit or "", unit or "").replace("µ", "u")
    return (symbol if symbol.isascii() else str(unit)).encode("unicode_escape").decode()


def convert_length(value: float, unit: str | None, target_unit: str | None) -> float | None:
    """Convert `value` to `target_unit`. Return None if the units are not comparable."""
    if unit == target_unit:
        return value
    if unit in METERS_PER_UNIT and target_unit in METERS_PER_UNIT:
        return value * METERS_PER_UNIT[unit] / METERS_PER_UNIT[target_unit]
    return None


def normalize_unit(text: object) -> str | None:
    """Return the full name of a unit, an unknown unit unchanged, and None for pixels.

    Examples
    --------
    >>> normalize_unit("Microns"), normalize_unit("px"), normalize_unit("furlong")
    ('micrometer', None, 'furlong')
    """
    spelling = str(text or "").strip()
    key = spelling.casefold().replace("metre", "meter")
    if key in ("", "pixel", "pixels", "px", "unknown", "none", "reference frame"):
        return None
    return _UNITS_BY_SPELLING.get(key) or _UNITS_BY_SPELLING.get(key.removesuffix("s")) or spelling
