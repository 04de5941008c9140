"""Read the rescaled pixels and the geometry of a series."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, get_decoder, iter_pixels

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.formats.dicom.frames import Frame, identify_file_in_errors
from napari_graphseg.io.formats.dicom.series import (
    Series,
    arrange_frames,
    compute_affine,
    find_series,
)
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.lazy_arrays import Slices
from napari_graphseg.io.paths import iter_dicom_files
from napari_graphseg.io.plane_stacks import PlaneIndices, open_plane_stack
from napari_graphseg.io.selection import SeriesKey, validate_level
from napari_graphseg.io.validation import translate_decoder_errors

_PALETTE_COLOR = "PALETTE COLOR"
_MILLISECONDS_PER_SECOND = 1000
_MAX_UNDEFERRED_BYTES = 2**22


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read one file, or one series among the files below a directory."""
    validate_level(1, level)
    with translate_decoder_errors():
        selected = find_series(iter_dicom_files(path) if path.is_dir() else [path], series)
        header = selected.header
        _validate_decoder(header)
        volumes = arrange_frames(selected.frames)
        if _is_film(header, volumes[0]):
            volumes = [[frame] for frame in volumes[0]]
        plane_shape = [header.Rows, header.Columns]
        dtype = _choose_dtype(selected)
        is_color = header.SamplesPerPixel > 1 or header.PhotometricInterpretation == _PALETTE_COLOR
        if is_color:
            plane_shape.append(3)
        reader = _FrameReader(volumes)
        stack_shape = (len(volumes), len(volumes[0]))
        array = open_plane_stack(path, stack_shape, plane_shape, dtype, reader)
        image = _apply_geometry(ImageFile(None, "TZYXS"[: array.ndim]), header, volumes[0])
    return replace(image, data=array.to_array(lazy, image.axes))


@dataclass(frozen=True)
class _FrameReader:
    volumes: list[list[Frame]]

    def __call__(self, indices: PlaneIndices, region: Slices) -> Iterator[np.ndarray]:
        frames = (self.volumes[time][depth] for time, depth in indices)
        for path, group in groupby(frames, lambda frame: frame.path):
            file_frames = list(group)
            with identify_file_in_errors(path):
                planes = _decode_frames(path, [frame.index for frame in file_frames])
                for frame, plane in zip(file_frames, planes, strict=True):
                    yield _rescale(plane[region], frame)


def _decode_frames(path: Path, indices: list[int]) -> Iterator[np.ndarray]:
    """Yield frames of one file, after its lookup table, if it has one."""
    dataset = pydicom.dcmread(path, defer_size=_MAX_UNDEFERRED_BYTES)
    # From a path, pydicom reads only the frames at `indices`, but it cannot inflate the file.
    is_multiframe = int(dataset.get("NumberOfFrames") or 1) > 1
    is_deflated = dataset.file_meta.TransferSyntaxUID.is_deflated
    source = path if is_multiframe and not is_deflated else dataset
    for plane in iter_pixels(source, indices=indices):
        if dataset.PhotometricInterpretation == _PALETTE_COLOR:
            yield apply_color_lut(plane, dataset)[..., :3]
        elif dataset.get("ModalityLUTSequence"):
            yield apply_modality_lut(plane, dataset)
        else:
            yield plane


def _rescale(plane: np.ndarray, frame: Frame) -> np.ndarray:
    if (frame.slope, frame.intercept) == (1, 0):
        return plane
    values = plane * frame.slope
    values += frame.intercept
    return values


def _choose_dtype(series: Series) -> np.dtype:
    """Return a type that holds every rescaled value. It is an integer type if possible."""
    header = series.header
    if header.PhotometricInterpretation == _PALETTE_COLOR or header.get("ModalityLUTSequence"):
        return next(_decode_frames(series.frames[0].path, [0])).dtype
    byte_count = max(header.BitsAllocated // 8, 1)
    if "PixelRepresentation" not in header:  # Only floating-point pixels lack it.
        return np.dtype(f"f{byte_count}")
    is_signed = bool(header.PixelRepresentation)
    scalings = np.array([(frame.slope, frame.intercept) for frame in series.frames])
    if (scalings == (1, 0)).all():
        return np.dtype(f"{'i' if is_signed else 'u'}{byte_count}")
    if (scalings % 1).any():
        return np.dtype(np.float32 if byte_count <= 2 else np.float64)
    value_count = 2.0**header.BitsStored
    lowest = -value_count / 2 if is_signed else 0
    extremes = scalings @ [[lowest, lowest + value_count - 1], [1, 1]]
    for dtype in (np.int16, np.int32):
        if np.iinfo(dtype).min <= extremes.min() and extremes.max() <= np.iinfo(dtype).max:
            return np.dtype(dtype)
    return np.dtype(np.float64)


def _validate_decoder(header: Dataset) -> None:
    syntax = header.file_meta.TransferSyntaxUID
    with suppress(NotImplementedError):
        if get_decoder(syntax).is_available:
            return
    raise InvalidInputError(
        f"no installed decoder reads its compression, {syntax.name}. Export it uncompressed."
    )


def _is_film(header: Dataset, frames: list[Frame]) -> bool:
    """Return whether `frames`, which `arrange_frames` did not separate, are time points."""
    if frames[0].position != frames[-1].position:
        return False
    is_timed = "FrameTime" in header or "FrameTimeVector" in header
    return is_timed or (bool(frames[0].position) and frames[0].path != frames[-1].path)


def _apply_geometry(image: ImageFile, header: Dataset, volume: list[Frame]) -> ImageFile:
    first = volume[0]
    affine = compute_affine(volume)
    spacing = dict(zip("YX", first.pixel_spacing, strict=False))
    if affine is not None:
        spacing["Z"] = float(np.linalg.norm(affine[:3, 2]))
    elif spacing:
        spacing["Z"] = first.slice_spacing
    units: dict[str, str | None] = dict.fromkeys(spacing, "millimeter")
    if header.get("FrameTime"):
        spacing["T"] = float(header.FrameTime) / _MILLISECONDS_PER_SECOND
        units["T"] = "second"
    return replace(image, spacing=spacing, units=units, affine=affine)
