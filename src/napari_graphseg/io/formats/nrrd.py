"""NRRD, through pynrrd. The file's axes are reversed, never flipped."""

import re
from dataclasses import replace
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from isal import igzip

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import Calibration
from napari_graphseg.io.array_layout import reorder_axes, write_raw_array
from napari_graphseg.io.formats.private_metadata import (
    apply_private_metadata,
    encode_private_metadata,
)
from napari_graphseg.io.formats.slicer_segments import (
    SEGMENTATION_SUFFIX,
    apply_segments,
    encode_segments,
)
from napari_graphseg.io.image_file import UNNAMED, ImageFile
from napari_graphseg.io.lazy_arrays import open_raw_array
from napari_graphseg.io.selection import SeriesKey, validate_single_image
from napari_graphseg.io.units import get_ascii_symbol
from napari_graphseg.io.validation import (
    create_corruption_error,
    translate_decoder_errors,
    validate_available_memory,
    validate_declared_shape,
    validate_file_size,
)

_COLOR_KINDS = ("rgb-color", "rgba-color", "3-color", "4-color")
_DOMAIN_KINDS = ("domain", "space", "none", "???")
_PER_AXIS_FIELDS = ("sizes", "kinds", "space directions", "spacings", "axis mins", "centerings")
_LPS = "left-posterior-superior"
_SPACE_NAMES = {"lps": _LPS, "las": "left-anterior-superior", "ras": "right-anterior-superior"}
_SIGNS_TO_RAS = {
    _LPS: (-1, -1, 1, 1),
    "left-anterior-superior": (-1, 1, 1, 1),
    "right-anterior-superior": (1, 1, 1, 1),
}


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read a volume with its geometry."""
    validate_single_image(series, level)
    with open(path, "rb") as file:
        with translate_decoder_errors():
            # pynrrd would drop the non-ASCII characters of units and segment names.
            header = nrrd.read_header(line.decode(errors="replace") for line in file)
            dtype = _read_dtype(header)
        _validate_header(header)
        shape = tuple(map(int, header["sizes"][::-1]))
        validate_declared_shape(shape)
        axes = _name_axes(header)[::-1]
        detached_name = header.get("data file", header.get("datafile"))
        data_path = path.parent / detached_name if detached_name else path
        has_skips = any(
            header.get(key) for key in ("line skip", "lineskip", "byte skip", "byteskip")
        )
        if header["encoding"] == "raw" and not has_skips:
            offset = 0 if detached_name else file.tell()
            data = open_raw_array(data_path, offset, shape, dtype).to_array(lazy, axes)
        else:
            if header["encoding"] in ("gzip", "gz"):
                validate_file_size(data_path, prod(shape) * dtype.itemsize, is_deflated=True)
            validate_available_memory(2 * prod(shape) * dtype.itemsize)
            with translate_decoder_errors():
                data = nrrd.read_data(header, file, str(path), index_order="C")
            data = data.astype(dtype.newbyteorder("="), copy=False)
    image = ImageFile(
        data,
        axes,
        header=header,
        files=(data_path,),
    )
    if any(direction is not None for direction in _get_directions(header)):
        image = _apply_space_directions(image, header)
    else:
        image = _apply_spacings(image, header)
    return apply_segments(apply_private_metadata(image, header))


def _read_dtype(header: dict[str, Any]) -> np.dtype:
    """Return the dtype of a header. pynrrd exposes it only by decoding data, so decode one zero."""
    scalar = {"dimension": 1, "sizes": np.array([1]), "encoding": "raw", "type": header["type"]}
    scalar["endian"] = header.get("endian", "little")
    return np.dtype(nrrd.read_data(scalar, BytesIO(bytes(8))).dtype)


def _validate_header(header: dict[str, Any]) -> None:
    for key in ("dimension", "sizes", "encoding"):
        if key not in header:
            raise create_corruption_error(f"its header has no {key!r} field")
    for key in _PER_AXIS_FIELDS:
        if key in header and len(header[key]) != header["dimension"]:
            raise create_corruption_error(
                f"its {key!r} field does not have one value for each axis"
            )


def _get_directions(header: dict[str, Any]) -> list[np.ndarray | None]:
    """Return each axis's step in space, or None where it has none."""
    steps = header.get("space directions", [None] * header["dimension"])
    return [None if step is None or np.isnan(step).any() else np.asarray(step) for step in steps]


def _get_anatomical_space(header: dict[str, Any]) -> str | None:
    """Return the long name of the header's anatomical space, without a time suffix."""
    name = re.sub("-time$|(?<=^...)t$", "", header.get("space", "").lower())
    name = _SPACE_NAMES.get(name, name)
    return name if name in _SIGNS_TO_RAS else None


def _name_axes(header: dict[str, Any]) -> str:
    """Name the axes, in the file's order. A fourth axis with a direction is time, as in ITK."""
    directions = _get_directions(header)
    kinds = [kind.lower() for kind in header.get("kinds", ["none"] * len(directions))]
    if any(direction is not None for direction in directions):
        is_domain = [direction is not None for direction in directions]
        domain_names = "XYZ" if "time" in kinds else "XYZT"
    else:
        is_domain = [kind in _DOMAIN_KINDS for kind in kinds]
        domain_names = "XYZ" if sum(is_domain) <= 3 else ""
    unused_names = iter(domain_names)
    axes = ""
    for kind, is_domain_axis in zip(kinds, is_domain, strict=True):
        if kind == "time":
            axes += "T"
        elif is_domain_axis:
            axes += next(unused_names, UNNAMED)
        else:
            axes += "S" if kind in _COLOR_KINDS else "C"
    return axes


def _apply_spacings(image: ImageFile, header: dict[str, Any]) -> ImageFile:
    """Apply the per-axis geometry fields, which a file without `space directions` has."""
    axes = image.axes[::-1]
    steps = dict(zip(axes, header.get("spacings", ()), strict=False))
    centerings = dict(zip(axes, header.get("centerings", ()), strict=False))
    origin = {
        axis: start + (0 if centerings.get(axis) == "node" else steps[axis] / 2)
        for axis, start in zip(axes, header.get("axis mins", ()), strict=False)
        if axis in steps and np.isfinite(start)
    }
    image = replace(
        image,
        spacing={axis: abs(step) for axis, step in steps.items()},
        units=dict(zip(axes, header.get("units", ()), strict=False)),
        origin=origin,
    )
    signed_steps = np.nan_to_num([steps.get(axis) or 1.0 for axis in "XYZ"], nan=1.0)
    if signed_steps.min() > 0:
        return image
    affine = np.diag([*signed_steps, 1.0])
    affine[:3, 3] = [origin.get(axis, 0.0) for axis in "XYZ"]
    return replace(image, affine=np.diag(_SIGNS_TO_RAS[_LPS]) @ affine, is_anatomical=False)


def _apply_space_directions(image: ImageFile, header: dict[str, Any]) -> ImageFile:
    """Apply `space directions` and `space origin`. A space without a name is LPS, as in ITK."""
    axes = image.axes[::-1]
    directions = dict(zip(axes, _get_directions(header), strict=True))
    spacing = dict(zip(axes, np.abs(header.get("spacings", ())), strict=False))
    units = dict(zip(axes, header.get("units", ()), strict=False))
    space_units = header.get("space units") or [None]
    spatial_ndim = min(3, *(len(step) for step in directions.values() if step is not None))
    if (time_direction := directions.get("T")) is not None:
        spatial_ndim = min(spatial_ndim, len(time_direction) - 1)
        time_step = np.linalg.norm(time_direction)
        if space_units[-1] or time_step != 1:
            spacing["T"] = time_step
            units["T"] = space_units[-1]
    affine = np.eye(4)
    for column, axis in enumerate("XYZ"):
        if (direction := directions.get(axis)) is not None:
            affine[:spatial_ndim, column] = direction[:spatial_ndim]
            spacing[axis] = np.linalg.norm(affine[:3, column])
            units[axis] = space_units[0]
    origin = np.nan_to_num(header.get("space origin", ()))[:spatial_ndim]
    affine[: len(origin), 3] = origin
    if "Z" not in axes and (normal := np.cross(affine[:3, 0], affine[:3, 1])).any():
        affine[:3, 2] = normal / np.linalg.norm(normal)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InvalidInputError("its space directions are not linearly independent.")
    space = _get_anatomical_space(header)
    return replace(
        image,
        spacing=spacing,
        units=units,
        affine=np.diag(_SIGNS_TO_RAS[space or _LPS]) @ affine,
        is_anatomical=space is not None,
    )


def write_file(path: Path, image: ImageFile) -> None:
    """Write a gzip NRRD, in the source's own space if that is a NRRD too."""
    segment_fields = b""
    if image.is_labels and path.name.lower().endswith(SEGMENTATION_SUFFIX):
        image = _convert_to_volume(image)
        segment_fields = encode_segments(image)
    is_from_nifti = image.header is not None and not isinstance(image.header, dict)
    # ITK converts the lengths of a NIfTI file to millimeters, and ignores the units of a NRRD.
    image = image.in_one_unit("millimeter" if is_from_nifti else None)
    stored_axes = image.axes + ("Z" if _needs_z_axis(image) else "")
    axes = "".join(axis for axis in "SCXYZT" if axis in stored_axes)
    data = reorder_axes(image.data, image.axes, axes[::-1])
    color_kind = {3: "RGB-color", 4: "RGBA-color"}.get(data.shape[-1], "list")
    kinds = {"S": color_kind, "C": "list", "T": "time"}
    header: dict[str, Any] = {"kinds": [kinds.get(axis, "domain") for axis in axes]}
    if image.remark:
        header["content"] = image.remark
    if image.geometry.calibration > Calibration.NONE:
        header |= _encode_geometry(image, axes)
    elif "T" in axes and "T" in image.spacing:
        header["spacings"] = [image.spacing["T"] if axis == "T" else np.nan for axis in axes]
        time_unit = get_ascii_symbol(image.units.get("T"))
        header["units"] = [time_unit if axis == "T" else "" for axis in axes]
    header |= encode_private_metadata(image, include_affine="Z" not in axes and image.is_anatomical)
    # pynrrd writes only whole arrays, so it makes the header from a single value.
    sample = BytesIO()
    nrrd.write(sample, np.zeros((1,) * data.ndim, data.dtype.newbyteorder("<")), header)
    sizes = " ".join(map(str, data.shape[::-1])).encode()
    text = re.sub(rb"(?m)^sizes: .*", b"sizes: " + sizes, sample.getvalue().split(b"\n\n")[0])
    with open(path, "wb") as file:
        file.write(text + b"\n" + segment_fields + b"\n")
        with igzip.IGzipFile("", "wb", fileobj=file, mtime=0) as stream:
            write_raw_array(stream, data)


def _convert_to_volume(image: ImageFile) -> ImageFile:
    """Give `image` the three axes and the directions that a Slicer segmentation requires."""
    if "T" in image.axes:
        raise InvalidInputError(
            f"A {SEGMENTATION_SUFFIX} file holds one volume, and the labels have the axes "
            f"{image.axes}. Use .nrrd or .nii.gz."
        )
    if image.affine is None:
        image = image.with_geometry(replace(image.geometry, calibration=Calibration.DIRECTION))
    return replace(image, has_z_axis=True)


def _needs_z_axis(image: ImageFile) -> bool:
    """Return whether a 2D image is a slice of a volume, or is tilted out of the XY plane."""
    if image.affine is None:
        return False
    return image.has_z_axis or not np.allclose(image.affine[2, :2], 0)


def _encode_geometry(image: ImageFile, axes: str) -> dict[str, Any]:
    """Return the space fields. ITK requires one space dimension for each of X, Y, Z and T."""
    geometry = image.geometry
    spatial_ndim = 3 if "Z" in axes else 2
    ndim = spatial_ndim + ("T" in axes)
    source_header = image.header if isinstance(image.header, dict) else {}
    space = _get_anatomical_space(source_header) or _LPS
    if geometry.is_anatomical and spatial_ndim == 3:
        header: dict[str, Any] = {"space": f"{space}-time" if "T" in axes else space}
    else:
        space = _LPS
        header = {"space dimension": ndim}
    affine = np.diag(_SIGNS_TO_RAS[space]) @ geometry.to_ras_affine()
    directions = np.zeros((len(axes), ndim))
    for direction, axis in zip(directions, axes, strict=True):
        if axis in "XYZ":
            direction[:spatial_ndim] = affine[:spatial_ndim, "XYZ".index(axis)]
        elif axis == "T":
            direction[-1] = image.spacing.get("T", 1.0)
        else:
            direction[:] = np.nan
    header["space directions"] = directions + 0.0
    header["space origin"] = np.append(affine[:spatial_ndim, 3], 0)[:ndim] + 0.0
    units = [*[geometry.unit] * spatial_ndim, image.units.get("T")][:ndim]
    if any(units):
        header["space units"] = [get_ascii_symbol(unit) for unit in units]
    return header
