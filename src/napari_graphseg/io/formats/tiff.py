"""Read plain, ImageJ, OME, Micro-Manager and vendor TIFF files, through tifffile."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.formats.ome_xml import (
    apply_ome_metadata,
    find_data_file,
    find_metadata_file,
    find_ome_image,
)
from napari_graphseg.io.formats.tiff_metadata import apply_tiff_metadata
from napari_graphseg.io.formats.tiff_validation import (
    validate_series_complete,
    validate_tiff_header,
)
from napari_graphseg.io.formats.tiff_writing import write_file as write_file
from napari_graphseg.io.image_file import UNNAMED, ImageFile
from napari_graphseg.io.lazy_arrays import (
    FileBackedArray,
    Slices,
    open_raw_array,
    should_read_lazily,
)
from napari_graphseg.io.selection import SeriesKey, select_coarser_level, select_series_index
from napari_graphseg.io.validation import (
    translate_decoder_errors,
    validate_available_memory,
    validate_declared_shape,
)

_POSITION_AXIS = "R"
_POSITION_COLUMN = 3
"""The column of stage positions in a Micro-Manager index map."""
_AUXILIARY_NAMES = ("thumbnail", "label", "macro", "overview", "map", "label image", "macro image")
_MIN_THUMBNAIL_RATIO = (
    4  # An auxiliary series is at least this many times smaller than the main one.
)
_ALPHA_SAMPLE_SIDE = 1024  # The side of the crop that is tested for a binary alpha.
_MAX_OPEN_FILE_COUNT = 8
_COLOR_PHOTOMETRICS = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read one image of a TIFF file, or of the multi-file OME-TIFF that it belongs to."""
    if level:
        return select_coarser_level(read_file(path, series, lazy=True, level=0), level, lazy)
    tiff, metadata_path = _open_tiff(path)
    with tiff:
        if tiff.series[0].kind == "mmstack":
            image, ome_index = _read_stage_position(path, tiff, series, lazy)
            tiff_series = tiff.series[0]
        else:
            index = _select_main_series(path, tiff, series)
            image = _read_series(path, tiff, index, lazy)
            ome_index = index
            tiff_series = tiff.series[index]
        image = replace(image, files=(*image.files, metadata_path))
        ome_image = find_ome_image(tiff, ome_index)
        if ome_image is None or tiff_series.kind == "mmstack":
            image = apply_tiff_metadata(image, tiff, tiff_series.keyframe)
        if ome_image is not None:
            image = apply_ome_metadata(image, *ome_image)
        return image


def _open_tiff(path: Path) -> tuple[Any, Path]:
    """Open the TIFF file that lists the images of `path`. Also return the metadata's path."""
    if path.suffix.lower() != ".ome":
        with translate_decoder_errors():
            tiff = tifffile.TiffFile(path)
        if (metadata_name := find_metadata_file(tiff)) is None:
            return _parse_series(tiff), path
        tiff.close()
        path = path.parent / metadata_name
        if not path.is_file():
            raise InvalidInputError(
                f"it is one part of an OME-TIFF whose metadata file, {path}, is missing."
            )
    with translate_decoder_errors():
        if path.suffix.lower() in (".ome", ".xml"):
            xml = path.read_text("utf-8-sig")
            tiff = tifffile.TiffFile(path.parent / find_data_file(xml), omexml=xml)
        else:
            tiff = tifffile.TiffFile(path)
    return _parse_series(tiff), path


def _parse_series(tiff: Any) -> Any:
    """Validate an open file and parse its series. Return it, or the file reopened as a stack."""
    try:
        validate_tiff_header(tiff)
        with translate_decoder_errors():
            layouts = {(series.kind, series.shape, len(series)) for series in tiff.series}
    except Exception:
        tiff.close()
        raise
    # Slices that were appended one at a time are each marked as a complete image.
    if len(tiff.series) > 1 and layouts == {("shaped", tiff.series[0].shape, 1)}:
        tiff.close()
        return tifffile.TiffFile(tiff.filehandle.path, is_shaped=False)
    return tiff


def _select_main_series(path: Path, tiff: Any, series_index: SeriesKey) -> int:
    """Return `series_index`, or else the index of the only main image with pixels in `path`."""
    if series_index is None and len(tiff.series) > 1:
        main_series = max(tiff.series, key=lambda series: prod(series.shape))
        candidates = [
            index
            for index, series in enumerate(tiff.series)
            if not _is_auxiliary(series, main_series) and _has_pages_in(series, path)
        ]
        if len(candidates) == 1:
            series_index = candidates[0]
    return select_series_index(len(tiff.series), series_index)


def _is_auxiliary(series: Any, main_series: Any) -> bool:
    """Return whether `series` is a thumbnail, or the photograph of a slide or its label."""
    if _MIN_THUMBNAIL_RATIO * prod(series.shape) > prod(main_series.shape):
        return False
    if series.keyframe.is_reduced or series.name.lower() in _AUXILIARY_NAMES:
        return True
    return main_series.is_pyramidal and not series.is_pyramidal and len(series) == 1


def _has_pages_in(series: Any, path: Path) -> bool:
    return series.kind != "ome" or path.name in {file.name for file in _list_files(series)}


def _list_files(series: Any) -> set[Path]:
    pages = series if series.is_multifile else [series.keyframe]
    return {Path(page.parent.filehandle.path) for page in pages if page is not None}


def _read_stage_position(
    path: Path, tiff: Any, series_index: SeriesKey, lazy: bool | None
) -> tuple[ImageFile, int]:
    """Read one position of a Micro-Manager stack. Also return its index in the acquisition."""
    tiff_series = tiff.series[0]
    local_positions = np.unique(tiff.micromanager_metadata["IndexMap"][:, _POSITION_COLUMN])
    first_position = 0 if tiff_series.is_multifile else int(local_positions[0])
    if _POSITION_AXIS not in tiff_series.axes:
        select_series_index(1, series_index)
        return _read_series(path, tiff, 0, lazy), first_position
    if series_index is None and len(local_positions) == 1:
        series_index = int(local_positions[0]) - first_position
    axis = tiff_series.axes.index(_POSITION_AXIS)
    index = select_series_index(tiff_series.shape[axis], series_index)
    image = _read_series(path, tiff, 0, lazy=True)
    data = image.data[(slice(None),) * axis + (index,)]
    if not should_read_lazily(data.nbytes, lazy):
        validate_available_memory(data.nbytes)
        data = np.asarray(data)
    axes = image.axes.replace(_POSITION_AXIS, "")
    return replace(image, data=data, axes=axes), first_position + index


def _read_series(path: Path, tiff: Any, index: int, lazy: bool | None) -> ImageFile:
    series = tiff.series[index]
    validate_declared_shape(series.shape)
    validate_series_complete(tiff, series)
    page = series.keyframe
    if page.dtype is None:
        raise InvalidInputError("its sample format is not supported.")
    levels = [_describe_level(path, series, index, level) for level in range(len(series.levels))]
    if should_read_lazily(series.nbytes, lazy):
        data = levels[0].to_array(lazy=True, axes=series.axes)
    else:
        validate_available_memory(series.nbytes)
        with translate_decoder_errors():
            data = series.asarray()
    palette = page.colormap if page.photometric == tifffile.PHOTOMETRIC.PALETTE else None
    if palette is not None:
        palette = (palette.T >> (8 if palette.max() > 255 else 0)).astype(np.uint8)
    axes = "".join(UNNAMED if axis in "QI" else axis for axis in series.axes)
    if "C" not in axes:
        axes = axes.replace("E", "C")  # emission wavelength
    image = ImageFile(
        data,
        axes,
        palette=palette,
        coarser_levels=tuple(level.to_array(lazy=True, axes=series.axes) for level in levels[1:]),
        files=tuple(_list_files(series)),
    )
    return _interpret_samples(image, tiff, index) if "S" in axes and "C" not in axes else image


def _interpret_samples(image: ImageFile, tiff: Any, index: int) -> ImageFile:
    """Decide whether the samples of each pixel are color, channels, or ambiguous."""
    page = tiff.series[index].keyframe
    as_channels = replace(image, axes=image.axes.replace("S", "C"))
    if page.photometric not in _COLOR_PHOTOMETRICS:
        is_gray_with_alpha = page.samplesperpixel == 2 and page.extrasamples in ((1,), (2,))
        return image if is_gray_with_alpha else as_channels
    is_8_bit = image.data.dtype == np.uint8
    if tiff.is_imagej and not is_8_bit:
        return as_channels
    # tifffile tags an array of 3 or 4 planes or channels as RGB unless the caller names its axes.
    if tiff.series[index].kind != "shaped" or "axes" in tiff.shaped_metadata[index]:
        return image
    if is_8_bit and page.samplesperpixel == 3:
        return image
    if not image.axes.endswith("S"):
        cause = f"its {page.samplesperpixel} planes could be channels, slices or color"
        return replace(image, axes_ambiguity=cause)
    if page.samplesperpixel == 3:
        return image
    if not is_8_bit:
        return as_channels
    alpha = np.asarray(image.data[..., :_ALPHA_SAMPLE_SIDE, :_ALPHA_SAMPLE_SIDE, -1])
    if np.isin(alpha, (0, 255)).all():
        return image
    return replace(image, axes_ambiguity="its fourth sample could be alpha or a channel")


def _describe_level(path: Path, series: Any, index: int, level: int) -> FileBackedArray:
    series = series.levels[level]
    page = series.keyframe
    shape = tuple(series.shape)
    if series.dataoffset is not None and not series.is_multifile and series.transform is None:
        dtype = series.dtype.newbyteorder(page.parent.byteorder)
        return open_raw_array(Path(page.parent.filehandle.path), series.dataoffset, shape, dtype)
    by_page = not page.is_tiled and not should_read_lazily(page.nbytes)
    lengths = dict(zip(page.axes, page.shape, strict=True))
    if not by_page:
        lengths["Y"] = page.tilelength or page.rowsperstrip
        lengths["X"] = page.tilewidth or page.imagewidth
    chunk_shape = tuple(lengths.get(axis, 1) for axis in series.axes)
    reader = _TiffReader(path, path.stat().st_mtime_ns, index, level, by_page)
    return FileBackedArray(path, shape, series.dtype, reader, chunk_shape)


@dataclass(frozen=True)
class _TiffReader:
    path: Path
    modification_time: int
    series_index: int
    level: int
    by_page: bool

    def __call__(self, slices: Slices) -> np.ndarray:
        return np.asarray(_open_as_zarr(self)[slices])


@lru_cache(maxsize=_MAX_OPEN_FILE_COUNT)
def _open_as_zarr(reader: _TiffReader) -> Any:
    """Open a level as a Zarr array. It is cached in each process, because listing pages is slow."""
    import zarr

    tiff, _ = _open_tiff(reader.path)
    series = tiff.series[reader.series_index]
    store = series.aszarr(level=reader.level, chunkmode="page" if reader.by_page else "strile")
    return zarr.open_array(store, mode="r")
