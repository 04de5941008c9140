"""The header fields that place and scale each frame. No patient field is retained."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.pixels.utils import get_expected_length
from pydicom.tag import Tag
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.validation import translate_decoder_errors, validate_file_size

_ORDER_KEYWORDS = ("TemporalPositionIdentifier", "EchoNumbers", "TriggerTime", "InstanceNumber")
_KEYWORDS = (
    *("SeriesInstanceUID", "SOPInstanceUID", "SeriesNumber", "SeriesDescription", "Modality"),
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PhotometricInterpretation"),
    *("BitsAllocated", "BitsStored", "PixelRepresentation"),
    *("RescaleSlope", "RescaleIntercept", "DoseGridScaling", "ModalityLUTSequence"),
    *("ImagePositionPatient", "ImageOrientationPatient", "GridFrameOffsetVector"),
    *("PixelSpacing", "ImagerPixelSpacing", "SpacingBetweenSlices", "SliceThickness"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    *("FrameTime", "FrameTimeVector"),
    *_ORDER_KEYWORDS,
)
_TAGS = [Tag(keyword) for keyword in _KEYWORDS]
_MIN_ENCODED_FRAME_BYTES = 8
_IMPLICIT_TAG_BYTES = 8  # The bytes that precede the value of the pixel data element
_EXPLICIT_TAG_BYTES = 12


@dataclass(frozen=True)
class Frame:
    """One plane of a file.

    Attributes
    ----------
    index : int
        Its index in the file at `path`.
    position : tuple of float
        The first pixel's center in LPS millimeters. Empty if it is not stated.
    orientation : tuple of float
        The direction of a row, then that of a column. Empty if they are not stated.
    pixel_spacing : tuple of float
        The steps (Y, X) in millimeters. Empty if they are not stated.
    slice_spacing : float
        The nominal distance between slices, or 0.
    order : tuple of float
        Sorts the frames that have the same position.
    """

    path: Path
    index: int
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    slice_spacing: float
    slope: float
    intercept: float
    order: tuple[float, ...]


@contextmanager
def identify_file_in_errors(path: Path) -> Iterator[None]:
    """Translate the decoder's errors, and append the name of the file to the message."""
    try:
        with translate_decoder_errors():
            yield
    except InvalidInputError as error:
        error.args = (f"{error} The file is {path.name}.",)
        raise


def read_header(path: Path) -> tuple[Dataset, int]:
    """Return the fields in `_KEYWORDS`, and the offset of the pixel data element."""
    with path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=list(_TAGS))
        return header, file.tell()


def has_pixels(header: Dataset) -> bool:
    """Return whether `header` describes pixels, unlike that of a report or an index."""
    return all(header.get(name) is not None for name in ("Rows", "Columns", "BitsAllocated"))


def may_be_image(header: Dataset) -> bool:
    """Return whether the storage class of `header` is that of an image, or is unreadable."""
    storage_class = UID(header.file_meta.get("MediaStorageSOPClassUID") or "")
    return "Image Storage" in storage_class.name or "TransferSyntaxUID" not in header.file_meta


def validate_pixel_bytes(path: Path, header: Dataset, offset: int) -> None:
    """Raise InvalidInputError if the file is too short for the pixels that it declares."""
    syntax = header.file_meta.TransferSyntaxUID
    if syntax == DeflatedExplicitVRLittleEndian:
        validate_file_size(path, get_expected_length(header), is_deflated=True)
    elif not syntax.is_compressed:
        offset += _IMPLICIT_TAG_BYTES if syntax.is_implicit_VR else _EXPLICIT_TAG_BYTES
        validate_file_size(path, offset + get_expected_length(header))


def list_frames(path: Path, header: Dataset) -> list[Frame]:
    """Describe each frame of a file that has pixels."""
    frame_count = int(header.get("NumberOfFrames") or 1)
    validate_file_size(path, frame_count * _MIN_ENCODED_FRAME_BYTES)
    return [_describe_frame(path, header, index) for index in range(frame_count)]


def _describe_frame(path: Path, header: Dataset, index: int) -> Frame:
    groups = [
        *header.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1],
        *header.get("SharedFunctionalGroupsSequence", []),
    ]
    find = partial(_find_numbers, header, groups)
    position = find("PlanePositionSequence", "ImagePositionPatient")
    orientation = find("PlaneOrientationSequence", "ImageOrientationPatient")
    if len(position) != 3 or len(orientation) != 6:
        position = ()
        orientation = ()
    elif offsets := _to_numbers(header.get("GridFrameOffsetVector")):
        position = _shift_along_normal(position, orientation, offsets[index] - offsets[0])
    pixel_spacing = find("PixelMeasuresSequence", "PixelSpacing", "ImagerPixelSpacing")
    slice_spacing = find("PixelMeasuresSequence", "SpacingBetweenSlices", "SliceThickness")
    slope = find("PixelValueTransformationSequence", "RescaleSlope", "DoseGridScaling")
    intercept = find("PixelValueTransformationSequence", "RescaleIntercept")
    time_index = find("FrameContentSequence", "TemporalPositionIndex")
    order = [time_index, *(_to_numbers(header.get(keyword)) for keyword in _ORDER_KEYWORDS)]
    return Frame(
        path=path,
        index=index,
        position=position,
        orientation=orientation,
        pixel_spacing=pixel_spacing if len(pixel_spacing) == 2 else (),
        slice_spacing=abs(slice_spacing[0]) if slice_spacing else 0.0,
        slope=slope[0] if slope else 1.0,
        intercept=intercept[0] if intercept else 0.0,
        order=tuple(values[0] if values else 0.0 for values in order),
    )


def _shift_along_normal(
    position: tuple[float, ...], orientation: tuple[float, ...], distance: float
) -> tuple[float, ...]:
    return tuple((position + distance * np.cross(orientation[:3], orientation[3:])).tolist())


def _find_numbers(
    header: Dataset, groups: list[Dataset], sequence: str, *keywords: str
) -> tuple[float, ...]:
    """Return the first of `keywords` in a functional group's `sequence`, or else in `header`."""
    datasets = [item for group in groups for item in group.get(sequence, [])]
    for dataset in (*datasets, header):
        for keyword in keywords:
            if numbers := _to_numbers(dataset.get(keyword)):
                return numbers
    return ()


def _to_numbers(value: Any) -> tuple[float, ...]:
    if value is None or value == "":
        return ()
    return (float(value),) if isinstance(value, int | float) else tuple(map(float, value))
