"""The text field that shows and sets the voxel size of an image."""

import re
from collections.abc import Sequence
from math import inf
from typing import Any

from napari.layers import Image

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import METERS_PER_UNIT
from napari_graphseg.io.units import normalize_unit
from napari_graphseg.plugin.layers.file_metadata import is_z_step_missing
from napari_graphseg.plugin.layers.layer_grid import get_transform_kwargs
from napari_graphseg.plugin.layers.world_transforms import get_unit_symbol

_UNIT_SUFFIX = re.compile(r"[^\W\d]*$")
_SEPARATOR = re.compile(r"[\s×xX*;]+|,\s+")


def format_voxel_size(image: Image, spatial_axes: Sequence[int], steps: Sequence[float]) -> str:
    """Format the `steps` along the layer axes `spatial_axes`, as in "2 × 0.5 × 0.5 µm"."""
    texts = [_format_step(step) for step in steps]
    if texts and is_z_step_missing(image):
        texts = [
            "?" if image.axis_labels[axis] == "z" else text
            for axis, text in zip(spatial_axes, texts, strict=True)
        ]
    symbol = get_unit_symbol(image.units[spatial_axes[-1]]) or ""
    return f"{' × '.join(texts)} {symbol}".strip()


def parse_voxel_size(text: str, axis_count: int) -> tuple[list[float], str | None]:
    """Return the steps in `text`, and its length unit or None if it names no unit."""
    text = text.strip()
    numbers = _UNIT_SUFFIX.sub("", text)
    unit = normalize_unit(text[len(numbers) :])
    try:
        steps = [float(number) for number in _SEPARATOR.split(numbers.strip())]
    except ValueError:
        steps = []
    has_valid_steps = len(steps) == axis_count and all(0 < step < inf for step in steps)
    if not has_valid_steps or (unit is not None and unit not in METERS_PER_UNIT):
        example = " × ".join(["2", "0.5", "0.5"][-axis_count:])
        raise InvalidInputError(
            f"Voxel size is {text!r}. Expected {axis_count} positive numbers and an optional "
            f"length unit, such as {example} µm."
        )
    return steps, unit


def create_rescaled_transforms(
    image: Image, spatial_axes: Sequence[int], current_steps: Sequence[float], text: str
) -> dict[str, Any]:
    """Return the transforms of `image` with the voxel size in `text`, and the same origin.

    `current_steps` are the steps along the layer axes `spatial_axes`, in the unit of the last.
    """
    steps, unit = parse_voxel_size(text, len(spatial_axes))
    transforms = get_transform_kwargs(image)
    units = list(transforms["units"])
    current_unit = units[spatial_axes[-1]]
    for axis, step, current_step in zip(spatial_axes, steps, current_steps, strict=True):
        if _format_step(current_step) == f"{step:g}":
            step = current_step  # the field shows a rounded value
        factor = _get_conversion_factor(str(units[axis]), str(current_unit))
        transforms["scale"][axis] *= factor * step / current_step
        new_unit = unit or str(current_unit)
        transforms["translate"][axis] *= _get_conversion_factor(str(units[axis]), new_unit)
        units[axis] = new_unit
    return transforms | {"units": tuple(units)}


def _format_step(step: float) -> str:
    return f"{step:.4g}"


def _get_conversion_factor(unit: str, new_unit: str) -> float:
    if unit in METERS_PER_UNIT and new_unit in METERS_PER_UNIT:
        return METERS_PER_UNIT[unit] / METERS_PER_UNIT[new_unit]
    return 1.0
