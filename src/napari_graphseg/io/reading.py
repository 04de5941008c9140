"""Read an image from a file or a directory, by dispatching on its format."""

from dataclasses import replace
from pathlib import Path

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.atomic import StrPath
from napari_graphseg.io.axes import create_axes_error, resolve_axes
from napari_graphseg.io.formats.slices import read_slices
from napari_graphseg.io.image_file import UNNAMED, ImageFile
from napari_graphseg.io.paths import split_dataset_path
from napari_graphseg.io.registry import (
    DICOM,
    FORMATS,
    INSTRUMENT_FORMATS,
    ZARR,
    FormatSpec,
    ImageReader,
    find_format,
    get_stem,
    is_dicom_directory,
    list_slice_files,
)
from napari_graphseg.io.selection import (
    SeriesInfo,
    SeriesKey,
    SeriesSelectionError,
    validate_level,
)
from napari_graphseg.io.validation import translate_read_errors


def read_image(
    path: StrPath,
    *,
    axes: str | None = None,
    series: SeriesKey = None,
    level: int | None = None,
    lazy: bool | None = None,
) -> ImageFile:
    """Read an image from a file, a DICOM series or a directory of slices.

    Parameters
    ----------
    path : str or path
        A TIFF, OME-Zarr, NIfTI, NRRD, PNG, JPEG, ND2, LIF, CZI, DICOM, MRC or HDF5 file, whose
        suffix selects the format, or a directory. ``FILE.h5/NAME`` selects an HDF5 dataset.
    axes : str, optional
        One letter per axis, such as ``"ZCYX"``, where the file's metadata is missing or wrong.
    series : int or str, optional
        The index or the name of the image to read, among the scenes, positions, datasets or
        series that `list_series` returns.
    level : int, optional
        The pyramid level to read. The default is 0, the full resolution.
    lazy : bool, optional
        Whether `data` is a Dask array, where the format can be read in chunks. By default it is
        for Zarr, and for any image over 32 MiB.

    Returns
    -------
    ImageFile
        Axes of length 1 are dropped, except Y and X. Spatial axes are in the order Z, Y, X, and
        their steps are in the unit of X.

    Raises
    ------
    FileFormatError
        If the file is missing, corrupt or ambiguous. The message names the cause.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> from napari_graphseg.io import write_image
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "stack.nrrd")
    ...     write_image(path, ImageFile(np.zeros((2, 8, 9)), "ZYX").with_spacing((2, 1, 1), "um"))
    ...     image = read_image(path)
    >>> image.sizes, image.spacing["Z"], image.units["Z"]
    ({'Z': 2, 'Y': 8, 'X': 9}, 2.0, 'micrometer')
    """
    path = Path(path).expanduser()
    stored = read_as_stored(path, series, lazy, level)
    with translate_read_errors(path):
        if axes is None and stored.axes_ambiguity:
            example = stored.axes.replace("S", "C").replace(UNNAMED, "Z")
            raise create_axes_error(stored.axes_ambiguity, stored.axes, stored.data.shape, example)
        return resolve_axes(stored, axes)


def list_series(path: StrPath) -> list[SeriesInfo]:
    """List the images in a file or a directory: its scenes, positions, datasets or series.

    Parameters
    ----------
    path : str or path
        As in `read_image`.

    Returns
    -------
    list of SeriesInfo
        The index of each is a `series` argument of `read_image`. So is its `name`, if there are
        several.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     for name in ("actin1.png", "actin2.png", "dapi1.png", "dapi2.png"):
    ...         pathlib.Path(directory, name).touch()
    ...     [series.name for series in list_series(directory)]
    ['actin#.png', 'dapi#.png']
    """
    path = Path(path).expanduser()
    with translate_read_errors(path):
        try:
            _read_path(path, series=None, lazy=True, level=0)
        except SeriesSelectionError as error:
            return error.choices
    return [SeriesInfo(get_stem(path))]


def read_as_stored(
    path: Path, series: SeriesKey = None, lazy: bool | None = None, level: int | None = None
) -> ImageFile:
    """Read a file with its axes as stored, including unnamed axes and those of length 1."""
    with translate_read_errors(path):
        return _read_path(path, series, lazy, level or 0)


def _read_path(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    path, dataset = split_dataset_path(path)
    path.stat()  # A missing file is reported as such, whatever its suffix.
    file_format = find_format(path)
    path = path.absolute()
    if path.is_dir() and file_format is not ZARR:
        image = _read_directory(path, series, lazy, level)
    elif file_format is None:
        titles = ", ".join(known_format.title for known_format in FORMATS)
        raise InvalidInputError(f"its suffix is not that of a known format. Use {titles}.")
    else:
        image = _load_reader(file_format).read_file(path, dataset or series, lazy, level)
    return replace(image, files=(path, *image.files))


def _read_directory(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    if is_dicom_directory(path):
        return _load_reader(DICOM).read_file(path, series, lazy, level)
    validate_level(1, level)
    paths = list_slice_files(path)
    if not paths:
        raise InvalidInputError("it is a directory with no image file.")
    return read_slices(paths, read_image, series, lazy)


def _load_reader(file_format: FormatSpec) -> ImageReader:
    try:
        return file_format.load_module()
    except ModuleNotFoundError as error:
        if file_format not in INSTRUMENT_FORMATS:
            raise
        raise InvalidInputError(
            f"{file_format.title} needs the package {error.name}. "
            'Install it with: pip install "napari-graphseg[instruments]"'
        ) from error
