"""The table of image formats, and the identification of a path's format."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.paths import (
    DICOM_INDEX_NAME,
    DICOM_SUFFIXES,
    HDF5_SUFFIXES,
    OME_TIFF_SUFFIXES,
    is_dicom_file,
    is_label_group_member,
    is_zarr,
    iter_dicom_files,
    list_visible_entries,
    split_dataset_path,
)
from napari_graphseg.io.selection import SeriesKey


class ImageReader(Protocol):
    """The function that each format module in `io.formats` defines."""

    def read_file(self, path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
        """Read an image with its axes as stored. The parameters are those of `read_image`."""


class ImageFormat(ImageReader, Protocol):
    """The functions of a format that can also be written."""

    def write_file(self, path: Path, image: ImageFile) -> None:
        """Write `image` to `path`, which does not exist yet."""


@dataclass(frozen=True)
class FormatSpec:
    """The properties of a format that are known without importing its library.

    Attributes
    ----------
    title : str
        The name in messages.
    load_module : callable
        Imports and returns the format's module.
    suffixes : tuple of str
        The suffixes that can be read and written. The first is the default for outputs.
    read_only_suffixes : tuple of str
        The suffixes that can only be read.
    max_label_id : int
        The maximum of the format's widest integer type.
    signatures : tuple of bytes
        The bytes that a file of this format can start with.
    """

    title: str
    load_module: Callable[[], ImageReader]
    suffixes: tuple[str, ...] = ()
    read_only_suffixes: tuple[str, ...] = ()
    max_label_id: int = 2**64 - 1
    signatures: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class WritableFormatSpec(FormatSpec):
    """A format whose module also writes files."""

    load_module: Callable[[], ImageFormat]


# Unlike module names in strings, import statements let mypy check modules against the protocol.
def _load_tiff() -> ImageFormat:
    from napari_graphseg.io.formats import tiff

    return tiff


def _load_ome_zarr() -> ImageFormat:
    from napari_graphseg.io.formats import ome_zarr

    return ome_zarr


def _load_nifti() -> ImageFormat:
    from napari_graphseg.io.formats import nifti

    return nifti


def _load_nrrd() -> ImageFormat:
    from napari_graphseg.io.formats import nrrd

    return nrrd


def _load_pillow() -> ImageFormat:
    from napari_graphseg.io.formats import pillow

    return pillow


def _load_nd2() -> ImageReader:
    from napari_graphseg.io.formats import nd2

    return nd2


def _load_lif() -> ImageReader:
    from napari_graphseg.io.formats import lif

    return lif


def _load_czi() -> ImageReader:
    from napari_graphseg.io.formats import czi

    return czi


def _load_mrc() -> ImageReader:
    from napari_graphseg.io.formats import mrc

    return mrc


def _load_hdf5() -> ImageReader:
    from napari_graphseg.io.formats import hdf5

    return hdf5


def _load_dicom() -> ImageReader:
    from napari_graphseg.io.formats.dicom import reader

    return reader


_TIFF_CONTAINER_SUFFIXES = (
    *(".btf", ".tf2", ".tf8", ".ptif", ".ptiff", ".qptiff"),
    *(".bif", ".lsm", ".ndpi", ".scn", ".stk", ".svs", ".companion.ome"),
)
_GZIP_SIGNATURE = b"\x1f\x8b"
# A NIfTI-1 or NIfTI-2 file starts with the size of its header.
_NIFTI_SIGNATURES = tuple(
    size.to_bytes(4, byte_order) for size in (348, 540) for byte_order in ("little", "big")
)
TIFF = WritableFormatSpec(
    "TIFF",
    _load_tiff,
    suffixes=(*OME_TIFF_SUFFIXES, ".tif", ".tiff"),
    read_only_suffixes=_TIFF_CONTAINER_SUFFIXES,
    max_label_id=2**32 - 1,
    signatures=(b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
)
ZARR = WritableFormatSpec("OME-Zarr", _load_ome_zarr, suffixes=(".ome.zarr", ".zarr"))
NIFTI = WritableFormatSpec(
    "NIfTI",
    _load_nifti,
    suffixes=(".nii.gz", ".nii"),
    read_only_suffixes=(".hdr", ".img"),
    signatures=(_GZIP_SIGNATURE, *_NIFTI_SIGNATURES),
)
NRRD = WritableFormatSpec(
    "NRRD", _load_nrrd, suffixes=(".nrrd",), read_only_suffixes=(".nhdr",), signatures=(b"NRRD",)
)
PILLOW = WritableFormatSpec(
    "PNG, JPEG",
    _load_pillow,
    suffixes=(".png",),
    read_only_suffixes=(".jpg", ".jpeg", ".bmp", ".gif", ".webp"),
    max_label_id=2**16 - 1,
    signatures=(b"\x89PNG",),
)
DICOM = FormatSpec("DICOM", _load_dicom, read_only_suffixes=DICOM_SUFFIXES)
_MRC_SUFFIXES = (".mrc", ".mrcs", ".rec", ".st", ".ali", ".map", ".ccp4", ".mrc.gz", ".map.gz")
WRITABLE_FORMATS = (TIFF, ZARR, NIFTI, NRRD, PILLOW)
INSTRUMENT_FORMATS = (
    FormatSpec("ND2", _load_nd2, read_only_suffixes=(".nd2",)),
    FormatSpec("LIF", _load_lif, read_only_suffixes=(".lif",)),
    FormatSpec("CZI", _load_czi, read_only_suffixes=(".czi",)),
    DICOM,
    FormatSpec("MRC", _load_mrc, read_only_suffixes=_MRC_SUFFIXES),
    FormatSpec("HDF5", _load_hdf5, read_only_suffixes=HDF5_SUFFIXES),
)
"""The formats whose libraries are in the extra ``instruments``."""
FORMATS = (*WRITABLE_FORMATS, *INSTRUMENT_FORMATS)


def find_format(path: Path) -> FormatSpec | None:
    """Identify a format by its suffix, and Zarr and DICOM also by content or location."""
    name = path.name.lower()
    for file_format in FORMATS:
        if name.endswith(file_format.suffixes + file_format.read_only_suffixes):
            return file_format
    if is_zarr(path) or is_label_group_member(path):
        return ZARR
    return DICOM if is_dicom_file(path) else None


def list_slice_files(directory: Path) -> list[Path]:
    """List the image files in `directory`, other than DICOM files."""
    entries = list_visible_entries(directory)
    return [path for path in entries if path.is_file() and find_format(path) not in (None, DICOM)]


def is_dicom_directory(directory: Path) -> bool:
    """Return whether the image of `directory` is in DICOM files, and not in other slices."""
    slice_count = len(list_slice_files(directory))
    if slice_count > 1 and not (directory / DICOM_INDEX_NAME).exists():
        return len(list(iter_dicom_files(directory, depth=0))) >= slice_count
    return any(iter_dicom_files(directory))


def get_output_suffix(image_path: Path) -> str:
    """Return the default suffix for the labels of an image: one that stores its geometry."""
    file_format = find_format(image_path)
    is_directory = file_format is None and image_path.is_dir()
    if file_format is DICOM or (is_directory and is_dicom_directory(image_path)):
        return NIFTI.suffixes[0]
    return (file_format if isinstance(file_format, WritableFormatSpec) else TIFF).suffixes[0]


def get_stem(path: Path) -> str:
    """Return the name of `path` without its format's suffix, which may have two parts.

    Examples
    --------
    >>> get_stem(Path("data/cells.v2.ome.tif"))
    'cells.v2'
    """
    path, _ = split_dataset_path(path)
    for file_format in FORMATS:
        for suffix in file_format.suffixes or file_format.read_only_suffixes:
            if path.name.lower().endswith(suffix):
                return path.name[: -len(suffix)]
    # The name of a directory, or the UID that names a DICOM file, has dots but no suffix.
    has_suffix = not (path.is_dir() or is_dicom_file(path))
    return path.stem if has_suffix else os.path.basename(os.path.abspath(path))
