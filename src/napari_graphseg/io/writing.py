"""Write labels and images with the geometry of the image that they came from."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.label_colors import Color
from napari_graphseg.core.sparse_array import find_sparse_array
from napari_graphseg.errors import InvalidInputError, OverwriteError
from napari_graphseg.io.array_layout import as_array, iter_slabs
from napari_graphseg.io.atomic import StrPath, validate_no_overlap, write_atomically
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.paths import is_label_group_member, is_ome_tiff_name, is_zarr
from napari_graphseg.io.registry import (
    PILLOW,
    TIFF,
    WRITABLE_FORMATS,
    ZARR,
    FormatSpec,
    WritableFormatSpec,
    find_format,
)

_MAX_SIGNATURE_BYTES = 4


def write_labels(
    path: StrPath,
    labels: ArrayLike | ChunkedArray,
    like: ImageFile | None = None,
    *,
    names: Mapping[int, str] | None = None,
    colors: Mapping[int, Color] | None = None,
    inputs: Iterable[StrPath] = (),
    overwrite: bool = False,
) -> None:
    """Write labels as TIFF, OME-Zarr, NIfTI, NRRD or PNG, by the suffix of `path`.

    The write is atomic: after a failure, `path` is unchanged.

    Parameters
    ----------
    path : str or path
        ``image.ome.zarr/labels/NAME`` adds the labels to that image's `labels` group.
    labels : ([T,] [Z,] Y, X) array
        Dask and Zarr arrays are written in chunks, without being loaded whole.
    like : ImageFile, optional
        The image whose axes and geometry the labels take. It is never overwritten.
    names, colors : mapping of int to str, mapping of int to (r, g, b), optional
        The names and the colors, in 0..1, of the segments of a ``.seg.nrrd`` file.
    inputs : iterable of paths
        Other files that must not be overwritten.
    overwrite : bool
        Whether to replace a file of another format, or a directory that holds more than a label
        image.

    Raises
    ------
    InvalidInputError
        If the format cannot hold these axes or ids, or `path` is an input.
    OverwriteError
        If `path` holds other data and `overwrite` is False.
    OSError
        If writing fails.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from napari_graphseg.io import read_image
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "labels.png")
    ...     write_labels(path, np.array([[0, 1], [2, 300]]))
    ...     read_image(path).data.tolist()
    [[0, 1], [2, 300]]
    """
    like = describe_label_array(labels, like, names, colors)
    data = like.data
    inputs = (*like.files, *inputs)
    validate_no_overlap(Path(path).expanduser(), inputs)
    file_format = validate_output_path(path, like.label_axes, overwrite=overwrite)
    # PNG and ImageJ TIFF hold only uint8 and uint16.
    is_imagej = file_format is TIFF and not is_ome_tiff_name(Path(path))
    if file_format is PILLOW or is_imagej:
        is_storable = data.dtype.kind == "u" and data.dtype.itemsize <= 2
    else:
        is_storable = data.dtype.kind in "iu" and data.dtype.itemsize <= 4
    if not is_storable:
        max_label_id = find_max_label_id(data)
        validate_output_path(path, like.label_axes, max_label_id, overwrite=overwrite)
        dtype = np.min_scalar_type(max_label_id)
        data = as_array((find_sparse_array(data) or data).astype(dtype))
    _write_atomically(path, replace(like, data=data), inputs, overwrite)


def describe_label_array(
    labels: ArrayLike | ChunkedArray,
    like: ImageFile | None,
    names: Mapping[int, str] | None = None,
    colors: Mapping[int, Color] | None = None,
) -> ImageFile:
    """Return `labels` with the axes and geometry of `like`, after validating their shape."""
    data = as_array(labels)
    if like is None:
        if not 2 <= data.ndim <= 4:
            raise InvalidInputError(
                f"labels has the shape {data.shape}: expected ([T,] [Z,] Y, X)."
            )
        like = ImageFile(data, "TZYX"[-data.ndim :])
    if data.shape != like.label_shape:
        raise InvalidInputError(
            f"labels has the shape {data.shape}: expected that of the image, {like.label_shape}."
        )
    return replace(
        like,
        data=data,
        axes=like.label_axes,
        is_labels=True,
        channel_names=(),
        label_names=names or {},
        label_colors=colors or {},
    )


def write_image(
    path: StrPath, image: ImageFile, *, inputs: Iterable[StrPath] = (), overwrite: bool = False
) -> None:
    """Write an image atomically as TIFF, OME-Zarr, NIfTI, NRRD or PNG, by the suffix of `path`.

    Parameters
    ----------
    path : str or path
        The destination.
    image : ImageFile
        The pixels, axes and geometry. Its `files` are never overwritten.
    inputs, overwrite
        As in `write_labels`.

    Raises
    ------
    InvalidInputError
        If the format cannot hold the image's axes or dtype, or `path` is an input.
    OverwriteError
        If `path` holds other data and `overwrite` is False.
    OSError
        If writing fails.
    """
    data = as_array(image.data)
    if data.dtype in (np.bool_, np.float16):
        data = data.astype(np.uint8 if data.dtype == np.bool_ else np.float32)
    _write_atomically(path, replace(image, data=data, is_labels=False), inputs, overwrite)


def validate_output_path(
    path: StrPath, axes: str = "YX", max_label_id: int = 0, *, overwrite: bool = False
) -> WritableFormatSpec:
    """Return the format of an output, or raise the error that writing it would raise."""
    path = Path(path).expanduser()
    file_format = find_format(path)
    is_member = is_label_group_member(path)
    if not isinstance(file_format, WritableFormatSpec) or not (
        is_member or path.name.lower().endswith(file_format.suffixes)
    ):
        suffixes = ", ".join(known_format.suffixes[0] for known_format in WRITABLE_FORMATS)
        raise InvalidInputError(f"Cannot write {path}: its suffix must be one of {suffixes}.")
    if path.is_dir() and file_format is not ZARR:
        raise InvalidInputError(f"Cannot write {path}: it is an existing directory.")
    if not overwrite and path.exists():
        _validate_replacement(path, file_format)
    if file_format is PILLOW and not set(axes) <= set("YXS"):
        raise InvalidInputError(
            f"Cannot write {path}: PNG holds one plane, and the axes are {axes}. Use .ome.tif."
        )
    if max_label_id > file_format.max_label_id:
        raise InvalidInputError(
            f"Cannot write {path}: the label {max_label_id} exceeds this format's maximum, "
            f"{file_format.max_label_id}. Use .ome.zarr or smaller labels."
        )
    return file_format


def _validate_replacement(path: Path, file_format: FormatSpec) -> None:
    """Raise OverwriteError unless the existing `path` can be an earlier output of this kind."""
    if path.is_dir():
        if not any(path.iterdir()) or (is_zarr(path) and _holds_only_labels(path)):
            return
        cause = "the directory holds other data than a label image"
    else:
        with open(path, "rb") as file:
            signature = file.read(_MAX_SIGNATURE_BYTES)
        if not signature or signature.startswith(file_format.signatures):
            return
        cause = "the existing file has another format"
    raise OverwriteError(f"Cannot write {path}: {cause}. overwrite=True replaces it.")


def _holds_only_labels(path: Path) -> bool:
    from napari_graphseg.io.formats.ome_zarr import holds_only_labels

    return holds_only_labels(path)


def _write_atomically(
    path: StrPath, image: ImageFile, inputs: Iterable[StrPath], overwrite: bool
) -> None:
    path = Path(path).expanduser()
    validate_no_overlap(path, (*image.files, *inputs))
    file_format = validate_output_path(path, image.axes, overwrite=overwrite)
    if is_label_group_member(path):
        from napari_graphseg.io.formats.ome_zarr import write_to_label_group

        write_to_label_group(path.absolute(), image)
        return
    with write_atomically(path) as temporary_path:
        file_format.load_module().write_file(temporary_path, image)


def find_max_label_id(labels: ChunkedArray) -> int:
    """Return the largest id. Raise InvalidInputError for a negative or fractional value."""
    max_label_id = 0
    slabs: Iterable[np.ndarray] = iter_slabs(labels)
    if (sparse := find_sparse_array(labels)) is not None:
        stored_values = (sparse[box.slices] for box in sparse.list_stored_boxes())
        slabs = chain([np.array(sparse.fill_value)], stored_values)
    for slab in slabs:
        if not (slab.min() >= 0 and (slab.dtype.kind != "f" or (slab % 1 == 0).all())):
            raise InvalidInputError(
                "labels has negative or fractional values: expected integers >= 0."
            )
        max_label_id = max(max_label_id, int(slab.max()))
    return max_label_id
