"""The colors of labels for which the user has chosen none."""

import colorsys
from typing import TypeAlias

Color: TypeAlias = tuple[float, ...]
"""Red, green and blue, each in 0..1."""

SATURATION = 0.8
HUE_STEP = 0.618034
"""The inverse golden ratio, which separates the hues of consecutive ids."""


def get_default_color(label_id: int) -> Color:
    """Return the color that overlays and exports give to `label_id`."""
    return colorsys.hsv_to_rgb(label_id * HUE_STEP % 1, SATURATION, 1.0)


def convert_to_uint8(color: Color) -> list[int]:
    """Return the red, green and blue of `color` in 0..255."""
    return [round(255 * level) for level in color]
