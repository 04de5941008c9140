"""Write compressed ImageJ TIFF and OME-TIFF, through tifffile."""

import zlib
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import Calibration
from napari_graphseg.io.array_layout import MAX_SLAB_BYTES, TILE_SIDE, iter_slabs, reorder_axes
from napari_graphseg.io.formats.ome_xml import build_ome_metadata
from napari_graphseg.io.formats.private_metadata import encode_private_metadata
from napari_graphseg.io.formats.tiff_metadata import NO_Z_STEP_KEY
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.paths import is_ome_tiff_name
from napari_graphseg.io.units import convert_length, get_ascii_symbol

_MAX_RATIONAL = 2**32 - 1
_MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**27
"""Uncompressed data up to this size fits a classic TIFF, even if it does not compress."""
_MAX_CLASSIC_OME_TIFF_BYTES = 2**31
_STRIP_ROWS = 64
_TILES_PER_READ = 32


def write_file(path: Path, image: ImageFile) -> None:
    """Write OME-TIFF if the suffix asks for it or ImageJ's format cannot hold `image`."""
    image = image.in_one_unit()
    if is_ome_tiff_name(path) or not _fits_imagej(image):
        _write_ome_tiff(path, image)
    else:
        _write_imagej_tiff(path, image)


def _fits_imagej(image: ImageFile) -> bool:
    dtype = image.data.dtype.newbyteorder("=")
    if "S" in image.axes and (dtype != np.uint8 or image.sizes["S"] != 3 or "C" in image.axes):
        return False
    steps = [image.spacing.get(axis, 1.0) for axis in "XY"]
    return (
        dtype in (np.uint8, np.uint16, np.float32)
        and image.data.nbytes <= _MAX_CLASSIC_TIFF_BYTES
        and all(1 / _MAX_RATIONAL < step < _MAX_RATIONAL for step in steps)
    )


def _write_imagej_tiff(path: Path, image: ImageFile) -> None:
    """Write a hyperstack. ImageJ's own reader supports neither tiles nor BigTIFF."""
    axes = "".join(axis for axis in "TZCYXS" if axis in image.axes)
    data = reorder_axes(image.data, image.axes, axes)
    row_axis = axes.index("Y")
    is_large = _has_large_planes(data, row_axis)
    tifffile.imwrite(
        path,
        _iter_compressed_strips(data, row_axis) if is_large else _iter_planes(data, row_axis),
        shape=data.shape,
        dtype=data.dtype.newbyteorder("="),
        imagej=True,
        bigtiff=False,
        photometric="rgb" if "S" in axes else "minisblack",
        compression="zlib",
        rowsperstrip=_STRIP_ROWS if is_large else None,
        resolution=(1 / image.spacing.get("X", 1.0), 1 / image.spacing.get("Y", 1.0)),
        resolutionunit="centimeter" if image.units.get("X") == "centimeter" else "none",
        metadata=_build_imagej_metadata(image, axes),
    )


def _build_imagej_metadata(image: ImageFile, axes: str) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": axes, **encode_private_metadata(image)}
    geometry = image.geometry
    if geometry.unit:
        metadata["unit"] = get_ascii_symbol(geometry.unit)
    if "Z" in axes and "Z" in image.spacing:
        metadata["spacing"] = image.spacing["Z"]
    elif "Z" in axes:
        metadata[NO_Z_STEP_KEY] = True
    if geometry.calibration >= Calibration.ORIGIN:
        for axis, start in zip(image.spatial_axes, geometry.origin, strict=True):
            metadata[f"{axis.lower()}origin"] = -start / image.spacing.get(axis, 1.0) + 0.0
    if "T" in axes and "T" in image.spacing and image.units.get("T"):
        metadata["finterval"] = image.spacing["T"]
        time_unit = image.units["T"]
        metadata["tunit"] = "sec" if time_unit == "second" else get_ascii_symbol(time_unit)
    if image.remark:
        metadata["Info"] = image.remark
    if "C" in axes and len(image.channel_names) == image.sizes["C"]:
        repeat_count = prod(image.sizes.get(axis, 1) for axis in "TZ")
        metadata["Labels"] = list(image.channel_names) * repeat_count
    return metadata


def _write_ome_tiff(path: Path, image: ImageFile) -> None:
    axes = "".join(axis for axis in "TCZYXS" if axis in image.axes)
    data = reorder_axes(image.data, image.axes, axes)
    if data.dtype.kind in "iu" and data.dtype.itemsize == 8:
        raise InvalidInputError("OME-TIFF cannot hold 64-bit integers. Use .ome.zarr.")
    row_axis = axes.index("Y")
    is_tiled = _has_large_planes(data, row_axis)
    sample_count = image.sizes.get("S", 0)
    resolution = [
        1 / step
        for axis in "XY"
        if (step := convert_length(image.spacing.get(axis, 0), image.units.get(axis), "centimeter"))
    ]
    has_resolution = len(resolution) == 2 and max(resolution) < _MAX_RATIONAL
    tifffile.imwrite(
        path,
        _iter_tiles(data, row_axis) if is_tiled else _iter_planes(data, row_axis),
        shape=data.shape,
        dtype=data.dtype.newbyteorder("="),
        ome=True,
        bigtiff=data.nbytes > _MAX_CLASSIC_OME_TIFF_BYTES,
        photometric="rgb" if sample_count > 2 else "minisblack",
        planarconfig="contig" if sample_count else None,
        extrasamples=["unassalpha"] if sample_count in (2, 4) else None,
        tile=(TILE_SIDE, TILE_SIDE) if is_tiled else None,
        compression="zlib",
        resolution=(resolution[0], resolution[1]) if has_resolution else None,
        resolutionunit="centimeter" if has_resolution else None,
        metadata=build_ome_metadata(image, axes, data.shape),
    )


def _has_large_planes(data: Any, row_axis: int) -> bool:
    return bool(prod(data.shape[row_axis:]) * data.dtype.itemsize > MAX_SLAB_BYTES)


def _iter_planes(data: Any, row_axis: int) -> Iterator[np.ndarray]:
    plane_shape = data.shape[row_axis:]
    for slab in iter_slabs(data, len(plane_shape)):
        yield from slab.reshape(-1, *plane_shape)


def _iter_compressed_strips(data: Any, row_axis: int) -> Iterator[bytes]:
    row_shape = data.shape[row_axis + 1 :]
    strip_bytes = _STRIP_ROWS * prod(row_shape) * data.dtype.itemsize
    band_rows = _STRIP_ROWS * max(MAX_SLAB_BYTES // strip_bytes, 1)
    band_shape = (1,) * row_axis + (band_rows, *row_shape)
    for box in BoundingBox.from_shape(data.shape).iter_tiles(band_shape):
        band = np.asarray(data[box.slices]).astype(data.dtype.newbyteorder("="))[(0,) * row_axis]
        for start in range(0, len(band), _STRIP_ROWS):
            yield zlib.compress(band[start : start + _STRIP_ROWS].tobytes())


def _iter_tiles(data: Any, row_axis: int) -> Iterator[np.ndarray]:
    band_shape = (1,) * row_axis + (
        TILE_SIDE,
        _TILES_PER_READ * TILE_SIDE,
        *data.shape[row_axis + 2 :],
    )
    for box in BoundingBox.from_shape(data.shape).iter_tiles(band_shape):
        band = np.asarray(data[box.slices])[(0,) * row_axis]
        yield from np.split(band, range(TILE_SIDE, band.shape[1], TILE_SIDE), axis=1)
