"""MRC and CCP4 maps, through mrcfile. Lengths are in angstroms."""

import warnings
from math import prod
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np
from mrcfile.utils import data_dtype_from_header, data_shape_from_header

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.lazy_arrays import open_raw_array
from napari_graphseg.io.selection import SeriesKey, validate_single_image
from napari_graphseg.io.validation import (
    translate_decoder_errors,
    validate_available_memory,
    validate_declared_shape,
    validate_file_size,
)

_IMOD_STAMP = 1146047817
_IMOD_STAMP_OFFSET = 40  # within the header field `extra2`. IMOD's flags follow the stamp.
_IMOD_SIGNED_BYTES_FLAG = 1


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read an image, a volume or a stack of volumes."""
    validate_single_image(series, level)
    with translate_decoder_errors():
        header, _ = _open_permissively(path, header_only=True)
        shape = tuple(map(int, data_shape_from_header(header)))
        dtype = _get_dtype(header)
    validate_declared_shape(shape)
    if dtype.kind == "c":
        raise InvalidInputError("it holds a Fourier transform, and not an image.")
    spatial_axes = _get_spatial_axes(header)
    axes = f"T{spatial_axes}"[-len(shape) :]
    if path.suffix.lower() == ".gz":
        data = _read_compressed_voxels(path, shape, dtype)
    else:
        offset = header.nbytes + int(header.nsymbt)
        data = open_raw_array(path, offset, shape, dtype).to_array(lazy, axes)
    spacing, origin = _get_geometry(header, spatial_axes)
    units: dict[str, str | None] = dict.fromkeys(spacing, "angstrom")
    return ImageFile(data, axes, spacing, units, origin)


def _open_permissively(path: Path, *, header_only: bool) -> tuple[Any, Any]:
    """Return the header and the data. Many microscopes omit the map id and the machine stamp."""
    with (
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
        mrcfile.open(path, permissive=True, header_only=header_only) as file,
    ):
        return file.header, file.data


def _read_compressed_voxels(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    byte_count = prod(shape) * dtype.itemsize
    validate_file_size(path, byte_count, is_deflated=True)
    validate_available_memory(2 * byte_count)
    with translate_decoder_errors():
        _, data = _open_permissively(path, header_only=False)
        return np.array(data.view(dtype), dtype.newbyteorder("="))


def _get_dtype(header: Any) -> np.dtype:
    """Return the data type. Bytes are signed, unless IMOD's header fields say otherwise."""
    dtype: np.dtype = data_dtype_from_header(header)
    stamp, flags = np.frombuffer(header.extra2.tobytes(), header.mode.dtype, 2, _IMOD_STAMP_OFFSET)
    is_unsigned = stamp == _IMOD_STAMP and not flags & _IMOD_SIGNED_BYTES_FLAG
    return np.dtype(np.uint8) if dtype == np.int8 and is_unsigned else dtype


def _get_spatial_axes(header: Any) -> str:
    """Return the letters of the sections, the rows and the columns."""
    numbers = [int(header.maps), int(header.mapr), int(header.mapc)]
    if sorted(numbers) != [1, 2, 3] or header.nz == 1:
        return "ZYX"
    return "".join("XYZ"[number - 1] for number in numbers)


def _get_geometry(header: Any, axes: str) -> tuple[dict[str, float], dict[str, float]]:
    """Return the spacing and the origin, which is `origin`, or else the start indices."""
    sample_counts = {axis: int(header[f"m{axis.lower()}"]) for axis in axes}
    # str gives the shortest decimal that equals a float32.
    spacing = {
        axis: float(str(header.cella[axis.lower()] / np.float32(count)))
        for axis, count in sample_counts.items()
        if count > 0
    }
    origin = {axis: float(str(header.origin[axis.lower()])) for axis in spacing}
    if not any(origin.values()):
        starts = dict(zip(axes, (header.nzstart, header.nystart, header.nxstart), strict=True))
        origin = {axis: int(starts[axis]) * step for axis, step in spacing.items()}
    is_stated = any(origin.values()) and np.isfinite(list(origin.values())).all()
    return spacing, origin if is_stated else {}
