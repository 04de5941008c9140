"""The OME-XML of an OME-TIFF: geometry, channel names and references to other files."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import Calibration
from napari_graphseg.io.formats.private_metadata import (
    apply_private_metadata,
    encode_private_metadata,
)
from napari_graphseg.io.image_file import SPATIAL_AXES, ImageFile
from napari_graphseg.io.units import UNIT_SYMBOLS, convert_length, normalize_unit

_STEP_ATTRIBUTES = {"T": "TimeIncrement"} | {axis: f"PhysicalSize{axis}" for axis in SPATIAL_AXES}
_UNKNOWN_LENGTH_UNIT = "reference frame"


def find_metadata_file(tiff: Any) -> str | None:
    """Return the name of the file that holds the OME-XML, if `tiff` holds only pixels."""
    root = _parse_root(tiff)
    reference = None if root is None else root.find("{*}BinaryOnly")
    return None if reference is None else reference.get("MetadataFile")


def find_data_file(xml: str) -> str:
    """Return the name of the first TIFF file that a companion file lists."""
    reference = ElementTree.fromstring(xml).find(".//{*}TiffData/{*}UUID[@FileName]")
    if reference is None:
        raise InvalidInputError("its OME-XML lists no TIFF file.")
    return reference.attrib["FileName"]


def find_ome_image(tiff: Any, index: int) -> tuple[Element, Element] | None:
    """Return the root and the Image element of a series, or of a Micro-Manager position."""
    root = _parse_root(tiff)
    if root is None or tiff.series[0].kind not in ("ome", "mmstack"):
        return None
    elements = root.findall("{*}Image")
    if tiff.series[0].kind == "ome" and len(elements) != len(tiff.series):
        # tifffile makes no series of an Image whose planes it cannot find.
        directory = Path(tiff.filehandle.dirname)
        elements = [element for element in elements if _has_planes(element, root, directory)]
        if len(elements) != len(tiff.series):
            raise InvalidInputError("its OME-XML lists images that do not match its planes.")
    return (root, elements[index]) if index < len(elements) else None


def _has_planes(image_element: Element, root: Element, directory: Path) -> bool:
    for tiff_data in image_element.iterfind("{*}Pixels/{*}TiffData"):
        uuid = tiff_data.find("{*}UUID")
        if uuid is None or uuid.text == root.get("UUID"):
            return True
        if (directory / uuid.get("FileName", "")).is_file():
            return True
    return False


def _parse_root(tiff: Any) -> Element | None:
    try:
        return ElementTree.fromstring(tiff.ome_metadata or "")
    except ElementTree.ParseError:
        return None  # tifffile then reads it as an ImageJ or plain TIFF


def apply_ome_metadata(image: ImageFile, root: Element, image_element: Element) -> ImageFile:
    """Add the geometry and channel names of an Image element to those that `image` has."""
    pixels = image_element.find("{*}Pixels")
    if pixels is None:
        return image
    spacing = dict(image.spacing)
    units = dict(image.units)
    for axis, name in _STEP_ATTRIBUTES.items():
        if step := _parse_number(pixels, name):
            spacing[axis] = step
            units[axis] = normalize_unit(pixels.get(f"{name}Unit", "s" if axis == "T" else "µm"))
    origin = {}
    planes = pixels.findall("{*}Plane")
    plane = min(planes, key=lambda plane: _parse_number(plane, "TheZ") or 0, default=pixels)
    for axis in spacing.keys() & set(SPATIAL_AXES):
        if (position := _parse_number(plane, f"Position{axis}")) is not None:
            position_unit = normalize_unit(plane.get(f"Position{axis}Unit"))
            if (position := convert_length(position, position_unit, units[axis])) is not None:
                origin[axis] = position
    names = tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
    image = replace(
        image,
        spacing=spacing,
        units=units,
        origin=origin,
        channel_names=names if names and all(names) else image.channel_names,
    )
    entries = root.iterfind("{*}StructuredAnnotations/{*}MapAnnotation/{*}Value/{*}M")
    return apply_private_metadata(image, {entry.get("K", ""): entry.text for entry in entries})


def _parse_number(element: Element, name: str) -> float | None:
    if not (text := element.get(name)):
        return None
    try:
        return float(text)
    except ValueError as error:
        raise InvalidInputError(f"its OME-XML has {name}={text!r}, not a number.") from error


def build_ome_metadata(image: ImageFile, axes: str, shape: tuple[int, ...]) -> dict[str, Any]:
    """Return tifffile's `metadata` argument for `image`, stored with `axes` and `shape`."""
    metadata: dict[str, Any] = {"axes": axes}
    if image.remark:
        metadata["Description"] = image.remark
    if private_metadata := encode_private_metadata(image):
        metadata["MapAnnotation"] = {"Namespace": "napari-graphseg", **private_metadata}
    if "C" in axes and len(image.channel_names) == image.sizes["C"]:
        metadata["Channel"] = {"Name": list(image.channel_names)}
    if "T" in axes and "T" in image.spacing and image.units.get("T") in UNIT_SYMBOLS:
        metadata["TimeIncrement"] = image.spacing["T"]
        metadata["TimeIncrementUnit"] = UNIT_SYMBOLS[str(image.units["T"])]
    geometry = image.geometry
    plane_grid = shape[: axes.index("Y")]
    for axis, origin in zip(image.spatial_axes, geometry.origin, strict=True):
        if axis not in image.spacing:
            continue
        # An omitted unit would default to micrometers.
        symbol = UNIT_SYMBOLS.get(image.units.get(axis) or "", _UNKNOWN_LENGTH_UNIT)
        metadata[f"PhysicalSize{axis}"] = image.spacing[axis]
        metadata[f"PhysicalSize{axis}Unit"] = symbol
        if geometry.calibration >= Calibration.ORIGIN:
            positions = np.full(prod(plane_grid), origin)
            if axis == "Z":
                positions += image.spacing["Z"] * np.indices(plane_grid)[axes.index("Z")].ravel()
            plane = metadata.setdefault("Plane", {})
            plane[f"Position{axis}"] = positions.tolist()
            plane[f"Position{axis}Unit"] = [symbol] * len(positions)
    return metadata
