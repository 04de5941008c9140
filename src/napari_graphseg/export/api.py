"""`export_objects`, which selects the format and protects existing files."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.label_colors import Color
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.errors import InvalidInputError, OverwriteError
from napari_graphseg.export.objects import LabeledObjects
from napari_graphseg.inputs import get_label_array
from napari_graphseg.io import ImageFile, validate_no_overlap, write_atomically, write_labels
from napari_graphseg.io.atomic import StrPath
from napari_graphseg.io.formats.slicer_segments import SEGMENTATION_SUFFIX
from napari_graphseg.io.writing import describe_label_array, find_max_label_id

EXPORT_FORMATS = {
    ".zip": "ImageJ ROI set",
    ".geojson": "GeoJSON for QuPath",
    ".stl": "STL mesh",
    ".ply": "PLY mesh",
    ".obj": "OBJ mesh",
    SEGMENTATION_SUFFIX: "3D Slicer segmentation",
}
"""The title of each format, by suffix."""
MESH_SUFFIXES = (".stl", ".ply", ".obj")

_PROBE_BYTES = 512
_TEXT_SIGNATURES = {
    ".geojson": re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]"),
    ".stl": re.compile(rb"solid"),
    ".ply": re.compile(rb"ply"),
    ".obj": re.compile(rb"\s*(#|(o|g|v|mtllib) )"),
    SEGMENTATION_SUFFIX: re.compile(rb"NRRD"),
}
_STL_HEADER_BYTES = 84  # ending with the triangle count
_STL_TRIANGLE_BYTES = 50


def export_objects(
    path: StrPath,
    labels: ArrayLike | ChunkedArray | ImageFile,
    like: ImageFile | None = None,
    *,
    names: Mapping[int, str] | None = None,
    classes: Mapping[int, str] | None = None,
    colors: Mapping[int, Color] | None = None,
    separate: bool = False,
    inputs: Iterable[StrPath] = (),
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> list[Path]:
    """Export labels as outlines, surface meshes or a 3D Slicer segmentation.

    Parameters
    ----------
    path : str or path
        Its suffix selects the format: ``.zip`` (ImageJ ROI set), ``.geojson``, ``.stl``,
        ``.ply``, ``.obj`` or ``.seg.nrrd``.
    labels : ([T,] [Z,] Y, X) array or ImageFile
        0 is the background. The result of `read_image` supplies its own geometry and names.
    like : ImageFile, optional
        The image whose axes and geometry the labels have. It is never overwritten.
    names, classes : mapping of int to str, optional
        The name, and the class name, of each id that has one. Only GeoJSON stores classes.
    colors : mapping of int to (r, g, b), optional
        Colors in 0..1. Other ids get a default color.
    separate : bool
        Whether to write one mesh file for each object, named ``STEM-ID``.
    inputs : iterable of paths
        Other files that must not be overwritten.
    overwrite : bool
        Whether to replace a file of another format.
    progress : callable, optional
        Called with the completed fraction. Raising from it cancels the export.

    Returns
    -------
    list of Path
        The files that were written. A time series gives one mesh file for each frame.

    Raises
    ------
    InvalidInputError
        If the format cannot hold these labels, or `path` is an input.
    OverwriteError
        If `path` holds other data and `overwrite` is False.

    Examples
    --------
    >>> import json, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     (path,) = export_objects(f"{directory}/cells.geojson", [[0, 7]], names={7: "cell"})
    ...     json.loads(path.read_text())["features"][0]["properties"]["name"]
    'cell'
    """
    path = Path(path).expanduser()
    image = _describe_labels(labels, like, names, colors)
    inputs = (*image.files, *inputs)
    suffix = validate_export_path(path, inputs=inputs, overwrite=overwrite)
    if separate and suffix not in MESH_SUFFIXES:
        raise InvalidInputError(
            f"separate=True applies only to meshes, and not to {suffix}.", parameter="separate"
        )
    max_label_id = find_max_label_id(image.data)
    if not max_label_id:
        raise InvalidInputError("labels has no object to export: every value is 0.")
    image = replace(image, data=image.data.astype(np.min_scalar_type(max_label_id)))
    objects = LabeledObjects(image, classes or {})
    if suffix in MESH_SUFFIXES:
        return _export_meshes(path, objects, progress, inputs, separate, overwrite)
    if suffix == SEGMENTATION_SUFFIX:
        write_labels(
            path,
            image.data,
            image,
            names=image.label_names,
            colors=image.label_colors,
            overwrite=overwrite,
        )
    else:
        _export_outlines(path, objects, progress)
    return [path]


def validate_export_path(
    path: Path, *, inputs: Iterable[StrPath] = (), overwrite: bool = False
) -> str:
    """Return the suffix of the format of `path`, or raise the error that writing it would raise."""
    validate_no_overlap(path, inputs)
    suffix = next((key for key in EXPORT_FORMATS if path.name.lower().endswith(key)), None)
    if suffix is None:
        suffixes = ", ".join(EXPORT_FORMATS)
        raise InvalidInputError(f"Cannot write {path}: its suffix must be one of {suffixes}.")
    if path.is_dir():
        raise InvalidInputError(f"Cannot write {path}: it is an existing directory.")
    if path.exists() and path.stat().st_size and not (overwrite or _has_format(path, suffix)):
        raise OverwriteError(
            f"Cannot write {path}: the existing file is no {EXPORT_FORMATS[suffix]}. "
            "overwrite=True replaces it."
        )
    return suffix


def _describe_labels(
    labels: ArrayLike | ChunkedArray | ImageFile,
    like: ImageFile | None,
    names: Mapping[int, str] | None,
    colors: Mapping[int, Color] | None,
) -> ImageFile:
    if not isinstance(labels, ImageFile):
        return describe_label_array(labels, like, names, colors)
    image = describe_label_array(
        get_label_array(labels, "labels"),
        like or labels,
        {**labels.label_names, **(names or {})},
        {**labels.label_colors, **(colors or {})},
    )
    return replace(image, files=(*image.files, *labels.files))


def _has_format(path: Path, suffix: str) -> bool:
    if suffix == ".zip":
        from napari_graphseg.io.annotations.imagej_rois import is_roi_set

        return is_roi_set(path)
    with open(path, "rb") as file:
        probe = file.read(_PROBE_BYTES)
    triangle_count = int.from_bytes(probe[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    binary_stl_size = _STL_HEADER_BYTES + _STL_TRIANGLE_BYTES * triangle_count
    is_binary_stl = suffix == ".stl" and path.stat().st_size == binary_stl_size
    return is_binary_stl or bool(_TEXT_SIGNATURES[suffix].match(probe))


def _export_outlines(path: Path, objects: LabeledObjects, progress: ProgressCallback) -> None:
    from napari_graphseg.export.geojson import write_geojson
    from napari_graphseg.export.imagej_rois import write_roi_set

    write_outlines = write_roi_set if path.suffix.lower() == ".zip" else write_geojson
    with write_atomically(path) as temporary_path:
        write_outlines(temporary_path, objects, progress)


def _export_meshes(
    path: Path,
    objects: LabeledObjects,
    progress: ProgressCallback,
    inputs: Iterable[StrPath],
    separate: bool,
    overwrite: bool,
) -> list[Path]:
    from napari_graphseg.export.meshes import iter_mesh_files, validate_volume, write_mesh

    validate_volume(objects)
    paths = []
    for mesh_path, mesh in iter_mesh_files(path, objects, progress, separate=separate):
        validate_export_path(mesh_path, inputs=inputs, overwrite=overwrite)
        with write_atomically(mesh_path) as temporary_path:
            write_mesh(temporary_path, mesh, objects)
        paths.append(mesh_path)
    return paths
