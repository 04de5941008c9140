"""NIfTI-1 and NIfTI-2, through nibabel. The file's axes X, Y, Z, T are reversed, never flipped."""

from io import IOBase
from math import prod
from pathlib import Path
from typing import Any, cast

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.nifti1 import unit_codes
from nibabel.openers import ImageOpener
from nibabel.volumeutils import array_from_file

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import METERS_PER_UNIT
from napari_graphseg.io.array_layout import iter_slabs, reorder_axes, write_raw_array
from napari_graphseg.io.axes import rename_samples_to_channels
from napari_graphseg.io.image_file import UNNAMED, ImageFile
from napari_graphseg.io.lazy_arrays import open_raw_array
from napari_graphseg.io.selection import SeriesKey, validate_single_image
from napari_graphseg.io.validation import (
    translate_decoder_errors,
    validate_available_memory,
    validate_declared_shape,
    validate_file_size,
)

_LENGTH_UNITS = {"meter": "meter", "millimeter": "mm", "micrometer": "micron"}
_TIME_UNITS = {"second": "sec", "millisecond": "msec", "microsecond": "usec"}
_SECONDS_PER_UNIT = {"minute": 60, "hour": 3600, "day": 86400}
_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_SCANNER_CODE = 1
_MILLIMETER_CODE = 2
_SPACE_UNIT_MASK = 0b000111
_TIME_UNIT_MASK = 0b111000
_MAX_SHEAR = 1e-4  # ITK uses the sform only if its directions are orthogonal to this tolerance.
_MAX_ROUNDED_SLOPE = 0.25  # With a larger slope, quantized integers are not distinguishable.
_MAX_NIFTI1_LENGTH = 2**15 - 1
_MAX_DESCRIPTION_LENGTH = 79


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read a volume with its affine, applying its intensity scaling."""
    validate_single_image(series, level)
    with translate_decoder_errors():
        volume = nib.load(path)
    if not isinstance(volume, nib.AnalyzeImage):
        raise InvalidInputError("it holds data on a surface, and not a volume.")
    header = volume.header
    proxy = cast(ArrayProxy, volume.dataobj)
    axes = ("XYZTC" + 2 * UNNAMED)[: len(proxy.shape)][::-1]
    if proxy.dtype.names:
        axes += "S"
    data = _apply_scaling(_read_voxels(proxy, axes, lazy), float(proxy.slope), float(proxy.inter))
    # str gives the shortest decimal that equals a float32, such as 0.8 for 0.800000012.
    steps = (float(str(step)) for step in header.get_zooms())
    spacing = dict(zip("XYZT", steps, strict=False))
    is_nifti = isinstance(header, nib.Nifti1Header)  # and not its predecessor, Analyze
    units = _decode_units(int(header["xyzt_units"]) if is_nifti else _MILLIMETER_CODE)
    affine, alternate_affine = _read_affines(header, spacing) if is_nifti else (None, None)
    return ImageFile(
        data,
        axes,
        spacing,
        units,
        affine=affine,
        alternate_affine=alternate_affine,
        header=header if is_nifti else None,
        is_labels=is_nifti and int(header["intent_code"]) == nib.nifti1.intent_codes["label"],
        files=tuple(Path(str(holder.filename)) for holder in volume.file_map.values()),
    )


def _decode_units(unit_code: int) -> dict[str, str | None]:
    """Decode `xyzt_units`. nibabel's `get_xyzt_units` fails if a writer sets unused bits."""
    names = cast(dict[int, str], unit_codes.label)
    length_unit = names.get(unit_code & _SPACE_UNIT_MASK)
    time_unit = names.get(unit_code & _TIME_UNIT_MASK)
    return {"T": time_unit, "Z": length_unit, "Y": length_unit, "X": length_unit}


def _read_voxels(proxy: Any, axes: str, lazy: bool | None) -> Any:
    shape = tuple(map(int, proxy.shape[::-1]))
    validate_declared_shape(shape)
    data_path = Path(proxy.file_like)
    dtype = proxy.dtype
    if dtype.names:
        shape = (*shape, len(dtype.names))
        dtype = np.dtype(np.uint8)
    if data_path.suffix.lower() != ".gz":
        return open_raw_array(data_path, proxy.offset, shape, dtype).to_array(lazy, axes)
    validate_file_size(data_path, prod(shape) * dtype.itemsize, is_deflated=True)
    validate_available_memory(2 * prod(shape) * dtype.itemsize)
    with translate_decoder_errors(), ImageOpener(str(data_path)) as file:
        data = array_from_file(shape, dtype, cast(IOBase, file), proxy.offset, "C", False)
        file.read(1)  # gzip compares its checksum only at the end
    return data.astype(dtype.newbyteorder("="), copy=False)


def _apply_scaling(data: Any, slope: float, intercept: float) -> Any:
    """Scale stored values. Integers that nibabel quantized on saving are restored."""
    if (slope, intercept) == (1, 0):
        return data
    scaled = data.astype(np.result_type(data.dtype, np.float32)) * slope
    scaled += intercept
    if data.dtype.kind not in "iu" or abs(slope) > _MAX_ROUNDED_SLOPE:
        return scaled
    for slab in iter_slabs(scaled):
        if np.abs(slab - slab.round()).max() > abs(slope):
            return scaled
    return scaled.round() + 0.0


def _read_affines(
    header: Any, spacing: dict[str, float]
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the affine that ITK uses, and the other one. A missing or singular one is None."""
    with translate_decoder_errors():
        sform, sform_code = header.get_sform(coded=True)
        qform, _ = header.get_qform(coded=True)
    sform = _complete_affine(sform, spacing)
    qform = _complete_affine(qform, spacing)
    if sform is None:
        return qform, None
    directions = sform[:3, :3] / np.linalg.norm(sform[:3, :3], axis=0)
    is_orthogonal = np.allclose(directions.T @ directions, np.eye(3), atol=_MAX_SHEAR)
    if qform is not None and not (sform_code == _SCANNER_CODE and is_orthogonal):
        return qform, sform
    return sform, qform


def _complete_affine(affine: np.ndarray | None, spacing: dict[str, float]) -> np.ndarray | None:
    """Give the columns of `affine` the lengths in `spacing`, or return None if it is singular."""
    if affine is None or not np.isfinite(affine).all():
        return None
    affine = affine.astype(float)
    if not affine[:3, 2].any():
        affine[:3, 2] = np.cross(affine[:3, 0], affine[:3, 1])
    if np.linalg.matrix_rank(affine[:3, :3]) < 3:
        return None
    for column, axis in zip(affine[:3].T, "XYZ", strict=False):
        if spacing.get(axis, 0) > 0:
            column *= spacing[axis] / np.linalg.norm(column)
    return affine


def write_file(path: Path, image: ImageFile) -> None:
    """Write a volume. From a NIfTI source, both of its affines and their codes carry over."""
    source_header = image.header if isinstance(image.header, nib.Nifti1Header) else None
    axes = rename_samples_to_channels(image.axes)
    ndim = max("XYZTC".index(axis) for axis in axes) + 1
    if image.has_z_axis and image.affine is not None:
        ndim = max(ndim, 3)
    data = reorder_axes(image.data, axes, "XYZTC"[:ndim][::-1])
    is_nifti2 = max(data.shape) > _MAX_NIFTI1_LENGTH or isinstance(source_header, nib.Nifti2Header)
    header = (nib.Nifti2Header if is_nifti2 else nib.Nifti1Header)(endianness="<")
    header.set_data_shape(data.shape[::-1])
    header.set_data_dtype(data.dtype.newbyteorder("<"))
    header["descrip"] = image.remark[:_MAX_DESCRIPTION_LENGTH]
    if image.is_labels:
        header.set_intent("label")
    if source_header is None:
        _set_geometry(header, image)
    else:
        for key in _GEOMETRY_FIELDS:
            header[key] = source_header[key]
    with ImageOpener(str(path), "wb") as file:
        header.write_to(file)
        file.write(bytes(header.get_data_offset() - file.tell()))
        write_raw_array(file, data)


def _set_geometry(header: nib.Nifti1Header, image: ImageFile) -> None:
    geometry = image.geometry
    if geometry.unit in METERS_PER_UNIT and geometry.unit not in _LENGTH_UNITS:
        is_small = METERS_PER_UNIT[geometry.unit] < METERS_PER_UNIT["micrometer"]
        geometry = geometry.to_unit("micrometer" if is_small else "millimeter")
    header.set_qform(geometry.to_ras_affine(), "aligned")
    header.set_sform(geometry.to_ras_affine(), "aligned")
    time_unit = image.units.get("T") or ""
    header["pixdim"][4] = image.spacing.get("T", 1.0) * _SECONDS_PER_UNIT.get(time_unit, 1)
    header.set_xyzt_units(
        _LENGTH_UNITS.get(geometry.unit or ""),
        "sec" if time_unit in _SECONDS_PER_UNIT else _TIME_UNITS.get(time_unit),
    )
