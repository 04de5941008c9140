"""Recognize OME-TIFF, Zarr, HDF5 and DICOM paths without their libraries, and sort paths."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

OME_TIFF_SUFFIXES = (".ome.tif", ".ome.tiff")
ZARR_METADATA_NAMES = ("zarr.json", ".zgroup", ".zarray", ".zattrs", ".zmetadata")
LABEL_GROUP_NAME = "labels"
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
DICOM_INDEX_NAME = "DICOMDIR"
_DICOM_PREAMBLE_BYTES = 128
_DICOM_SIGNATURE = b"DICM"
_MAX_DICOM_DEPTH = 4  # A disc has directories for its root, patient, study and series.


def is_ome_tiff_name(path: Path) -> bool:
    """Return whether the suffix of `path` selects OME-TIFF rather than ImageJ TIFF."""
    return path.name.lower().endswith(OME_TIFF_SUFFIXES)


def has_zarr_suffix(path: Path) -> bool:
    """Return whether the name of `path`, which need not exist, ends with ``.zarr``."""
    return path.suffix.lower() == ".zarr"


def is_zarr(path: Path) -> bool:
    """Return whether `path` is a Zarr group or array."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_label_group_member(path: Path) -> bool:
    """Return whether `path` has the form ``IMAGE/labels/NAME``, where IMAGE is a Zarr group.

    Neither the `labels` group nor NAME has to exist. NAME has no suffix other than ``.zarr``.
    """
    group_path = path.absolute().parent
    return (
        group_path.name == LABEL_GROUP_NAME
        and path.suffix.lower() in ("", ".zarr")
        and not path.name.startswith(".")
        and is_zarr(group_path.parent)
    )


def get_sort_key(path: Path) -> tuple[list[str | int], str]:
    """Return a key that orders the numbers in file names by value.

    Examples
    --------
    >>> get_sort_key(Path("well2.tif")) < get_sort_key(Path("well10.tif"))
    True
    """
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def split_dataset_path(path: Path) -> tuple[Path, str | None]:
    """Split ``FILE.h5/GROUP/NAME`` into the file and the dataset. Other paths have no dataset."""
    for parent in path.parents:
        if parent.suffix.lower() in HDF5_SUFFIXES and parent.is_file():
            return parent, path.relative_to(parent).as_posix()
    return path, None


def is_dicom_file(path: Path) -> bool:
    """Return whether `path` is a DICOM file other than an index. Many have no suffix."""
    if not path.is_file() or path.name.upper() == DICOM_INDEX_NAME:
        return False
    if path.suffix.lower() in DICOM_SUFFIXES:
        return True
    with suppress(PermissionError), path.open("rb") as file:
        file.seek(_DICOM_PREAMBLE_BYTES)
        return file.read(len(_DICOM_SIGNATURE)) == _DICOM_SIGNATURE
    return False


def list_visible_entries(directory: Path) -> list[Path]:
    """List the entries of `directory` in sorted order, without hidden ones."""
    return sorted(path for path in directory.iterdir() if not path.name.startswith("."))


def iter_dicom_files(directory: Path, depth: int = _MAX_DICOM_DEPTH) -> Iterator[Path]:
    """Yield the DICOM files in `directory`, and in `depth` levels of its subdirectories."""
    for path in list_visible_entries(directory):
        if is_dicom_file(path):
            yield path
        elif depth and path.is_dir() and not is_zarr(path):
            with suppress(PermissionError):
                yield from iter_dicom_files(path, depth - 1)
