"""The geometry and channel names of a TIFF without OME-XML: ImageJ, LSM, STK, SVS or plain."""

import re
from dataclasses import replace
from typing import Any

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.formats.private_metadata import apply_private_metadata
from napari_graphseg.io.image_file import SPATIAL_AXES, UNNAMED, ImageFile
from napari_graphseg.io.units import convert_length, normalize_unit
from napari_graphseg.io.validation import translate_decoder_errors

NO_Z_STEP_KEY = "graphseg_no_z_step"
"""Marks an ImageJ file whose omitted `spacing` is unknown, rather than 1."""

_PRINT_DPI = (72, 96, 100, 150, 200, 300, 600)
_CENTIMETERS_PER_INCH = 2.54
_RESOLUTION_UNITS = {3: "centimeter", 4: "millimeter", 5: "micrometer"}
_IMPLIED_Z_RATIO_RANGE = (0.5, 50)
"""The plausible ratios of ImageJ's implied Z step of 1 to the pixel size."""
_POSITION_LABEL = re.compile(r"c:\d+/\d+")
"""Bio-Formats labels a plane as "c:1/2 - TITLE", which names the file and not the channel."""
_MAX_PIXELS_PER_IMAGEJ_UNIT = 1000


def apply_tiff_metadata(image: ImageFile, tiff: Any, page: Any) -> ImageFile:
    """Add the geometry and channel names that `tiff` states for the series of `page`."""
    with translate_decoder_errors():
        # Scripts often put ImageJ's keys in tifffile's own description.
        description = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
        lsm_metadata = tiff.lsm_metadata
        stk_metadata = tiff.stk_metadata or {}
        resolution = dict(zip("XY", page.resolution, strict=True))
    if lsm_metadata:
        steps = {axis: 1e6 * lsm_metadata[f"VoxelSize{axis}"] for axis in SPATIAL_AXES}
        names = lsm_metadata.get("ChannelColors", {}).get("ColorNames", ())
        return replace(_set_spacing(image, steps, "micrometer"), channel_names=tuple(names))
    if stk_metadata.get("SpatialCalibration") and "XCalibration" in stk_metadata:
        steps = {axis: stk_metadata.get(f"{axis}Calibration", 0) for axis in "YX"}
        steps["Z"] = abs(stk_metadata.get("ZDistance", [0])[0])
        return _set_spacing(image, steps, normalize_unit(stk_metadata.get("CalibrationUnits")))
    if (
        tiff.is_svs
        and page.index == 0
        and (mpp := re.search(r"MPP = (\d*\.?\d+)", page.description))
    ):
        return _set_spacing(image, dict.fromkeys("YX", float(mpp[1])), "micrometer")
    steps = {axis: 1 / resolution[axis] for axis in "YX" if resolution[axis] > 0}
    resolution_unit = _RESOLUTION_UNITS.get(page.resolutionunit)
    has_imagej_keys = "unit" in description and isinstance(
        description.get("spacing", 1), int | float
    )
    if tiff.is_imagej or has_imagej_keys:
        return _apply_imagej_description(image, description, steps, resolution_unit)
    dpi = round(_CENTIMETERS_PER_INCH * resolution["X"])
    is_for_print = resolution_unit == "centimeter" and dpi in _PRINT_DPI
    if resolution_unit is None or is_for_print or set(steps.values()) == {1.0}:
        return image
    return _set_spacing(image, steps, resolution_unit)


def _set_spacing(image: ImageFile, steps: dict[str, float], unit: str | None) -> ImageFile:
    return replace(image, spacing=steps, units=dict.fromkeys(steps, unit))


def _apply_imagej_description(
    image: ImageFile,
    description: dict[str, Any],
    steps: dict[str, float],
    resolution_unit: str | None,
) -> ImageFile:
    unit = normalize_unit(description.get("unit"))
    # Micro-Manager writes pixels per centimeter beside "unit=um". Other writers mean the
    # description's unit whatever the ResolutionUnit tag is, unless that makes no sense.
    is_implausible = steps.get("X", 1) * _MAX_PIXELS_PER_IMAGEJ_UNIT < 1
    if resolution_unit and (description.get("unit") == "um" or is_implausible):
        unit = unit or resolution_unit
        factor = convert_length(1, resolution_unit, unit) or 1
        steps = {axis: step * factor for axis, step in steps.items()}
    if "spacing" in description:
        steps["Z"] = abs(_get_number(description, "spacing"))
    elif unit and _implies_z_step(description, steps.get("X", 1)):
        steps["Z"] = 1.0
    if unit is None and set(steps.values()) == {1.0}:
        steps = {}
    # ImageJ omits the units of Y and Z where they are that of X.
    units = {axis: normalize_unit(description.get(f"{axis.lower()}unit", unit)) for axis in steps}
    # ImageJ's origin is the pixel index at which the world coordinate is 0.
    origin = {
        axis: -_get_number(description, key) * step
        for axis, step in steps.items()
        if (key := f"{axis.lower()}origin") in description
    }
    if "finterval" in description:
        steps["T"] = _get_number(description, "finterval")
        units["T"] = description.get("tunit", "second")
    axes = image.axes
    if "Z" not in axes and "Z" in steps and axes.count(UNNAMED) == 1:
        axes = axes.replace(UNNAMED, "Z")
    image = replace(
        image,
        axes=axes,
        spacing=steps,
        units=units,
        origin=origin,
        channel_names=_get_imagej_channel_names(description),
    )
    return apply_private_metadata(image, description)


def _implies_z_step(description: dict[str, Any], pixel_size: float) -> bool:
    """Return whether an omitted `spacing` is 1. ImageJ omits both that and an unknown step."""
    if "ImageJ" not in description or NO_Z_STEP_KEY in description:
        return False
    min_ratio, max_ratio = _IMPLIED_Z_RATIO_RANGE
    has_same_unit = description.get("zunit", description["unit"]) == description["unit"]
    return has_same_unit and min_ratio <= 1 / pixel_size <= max_ratio


def _get_imagej_channel_names(description: dict[str, Any]) -> tuple[str, ...]:
    """Return the slice labels, if they depend on the channel alone."""
    labels = description.get("Labels")
    count = description.get("channels", 1)
    if not isinstance(labels, list) or not isinstance(count, int) or count < 2:
        return ()
    names = [str(label).partition("\n")[0] for label in labels]
    if any(map(_POSITION_LABEL.match, names)):
        return ()
    is_periodic = names == names[:count] * (len(names) // count)
    return tuple(names[:count]) if is_periodic and len(set(names)) == count else ()


def _get_number(description: dict[str, Any], key: str) -> float:
    if not isinstance(description[key], int | float):
        raise InvalidInputError(f"its description has {key}={description[key]!r}, not a number.")
    return float(description[key])
