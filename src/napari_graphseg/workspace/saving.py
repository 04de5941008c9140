"""Saving and loading projects. docs/saved-work.md specifies the file format."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_graphseg.core.chunked_arrays import ChunkedArray, DuckArray
from napari_graphseg.core.memory import MAX_IN_MEMORY_PIXELS, get_available_memory
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.errors import FileFormatError, InvalidInputError, OverwriteError
from napari_graphseg.io import validate_no_overlap, write_atomically
from napari_graphseg.workspace import project_schema as schema
from napari_graphseg.workspace.checksums import ChecksumKind, count_bytes
from napari_graphseg.workspace.image_reference import (
    ImageReference,
    MissingImageError,
    create_reference,
    list_candidate_paths,
    resolve_reference,
    update_reference,
)
from napari_graphseg.workspace.project_archive import read_arrays, read_header, write_archive
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.work import Work

SUFFIX = ".graphseg"


@dataclass(frozen=True, eq=False)
class LoadedWork:
    """The contents of a project file.

    Attributes
    ----------
    references : tuple of ImageReference
        One for each array of `work.source`, with the path at which it was found.
    view : mapping
        The viewer's state, such as the transform of the layers.
    files : tuple of Path
        The project file, then the files that its image was read from.
    missing_images : mapping of int to str
        The cause for each index of `work.source.arrays` that holds only a placeholder of zeros.
    """

    work: Work
    references: tuple[ImageReference, ...]
    view: Mapping[str, Any] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    missing_images: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SaveResult:
    """The outcome of `save_work`.

    Attributes
    ----------
    references : tuple of ImageReference
        The validated references. Passing them to the next `save_work` saves reading the files.
    omitted_images : tuple of str
        The names of the images that are neither in their files nor embedded.
    """

    references: tuple[ImageReference, ...]
    omitted_images: tuple[str, ...]


def refer_to_image(source: Source, paths: Sequence[str | None]) -> tuple[ImageReference, ...]:
    """Create the references for `save_work`. `paths` has the file, or None, of each array."""
    entries = zip(source.arrays, source.names, paths, strict=True)
    return tuple(create_reference(array, name, path, source.roles) for array, name, path in entries)


def save_work(
    path: str | PathLike[str],
    work: Work,
    references: Sequence[ImageReference],
    *,
    view: Mapping[str, Any] | None = None,
    max_embedded_bytes: float = np.inf,
    assume_lazy_unchanged: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> SaveResult:
    """Write `work` to a project file, atomically.

    Each reference is validated against the current pixels and the current file. An image that its
    file does not hold is embedded, unless it is unreadable, exceeds `max_embedded_bytes`, or is
    lazy and exceeds the free memory. `update_reference` describes `assume_lazy_unchanged`.

    Raises
    ------
    InvalidInputError
        If `path` is a file of the image.
    OverwriteError
        If `path` exists and is not a project, and `overwrite` is false.
    """
    path = Path(path).expanduser()
    source = work.source
    references = [
        update_reference(
            reference, array, source.roles, assume_lazy_unchanged=assume_lazy_unchanged
        )
        for reference, array in zip(references, source.arrays, strict=True)
    ]
    validate_no_overlap(path, [file for reference in references for file in reference.files])
    if path.is_file() and path.stat().st_size and not (overwrite or _is_project(path)):
        raise OverwriteError(f"Cannot write {path}: it exists and is not a GraphSeg project.")
    images = {}
    omitted_images = []
    for index, (array, reference) in enumerate(zip(source.arrays, references, strict=True)):
        is_readable = reference.validated_state is not None
        if is_readable and reference.in_file:
            continue
        if is_readable and _can_embed(array, max_embedded_bytes):
            images[schema.get_image_key(index)] = array
        else:
            omitted_images.append(reference.name)
    directory = path.absolute().parent
    stored_references = [reference.with_relative_path(directory) for reference in references]
    header = schema.encode_header(work, stored_references, view or {})
    with write_atomically(path) as temporary_path:
        write_archive(temporary_path, header, schema.encode_arrays(work), images, progress)
    return SaveResult(tuple(references), tuple(omitted_images))


def load_work(
    path: str | PathLike[str],
    open_arrays: Sequence[ChunkedArray] = (),
    *,
    allow_missing_images: bool = False,
) -> LoadedWork:
    """Read a project file of any released version.

    Parameters
    ----------
    path : str or path
    open_arrays : sequence of array_like
        An array in here that has the image's pixels is used instead of the image's file.
    allow_missing_images : bool
        Replace an image that cannot be found with zeros, and list it in `missing_images`.

    Raises
    ------
    FileFormatError
        If the file is not a project, is damaged, or has a newer version.
    MissingImageError
        If an image is missing or has changed, and `allow_missing_images` is false.
    """
    path = Path(path).expanduser()
    with _translate_header_errors(path):
        header = schema.migrate_header(read_header(path), path)
        references = schema.decode_references(header)
    image_keys = [schema.get_image_key(index) for index in range(len(references))]
    arrays = read_arrays(path, header, image_keys)
    unused_arrays = list(open_arrays)
    images = []
    missing_images = {}
    for index, key in enumerate(image_keys):
        try:
            image, references[index] = _find_image(
                references[index], arrays.get(key), unused_arrays, path, header["roles"]
            )
        except MissingImageError as error:
            if not allow_missing_images:
                raise
            missing_images[index] = str(error)
            image = np.broadcast_to(np.uint8(0), references[index].shape)
        images.append(image)
        unused_arrays = [array for array in unused_arrays if array is not image]
    with _translate_header_errors(path):
        work = schema.decode_work(header, arrays, images)
    label_shapes = {arrays[key].shape for key in schema.LABEL_ARRAY_KEYS if key in arrays}
    if label_shapes != {work.source.shape}:
        raise FileFormatError(
            f"Cannot read {path}: its labels have the shapes {sorted(label_shapes)}, "
            f"expected {work.source.shape}."
        )
    files = dict.fromkeys(file for reference in references for file in reference.files)
    view = header.get("view", {})
    return LoadedWork(work, tuple(references), view, (path, *files), missing_images)


def read_image_names(path: Path) -> list[str]:
    """Read the names of a project's images. The list is empty if the file is unreadable."""
    with suppress(InvalidInputError), _translate_header_errors(path):
        return [entry["name"] for entry in read_header(path)["images"]]
    return []


def _find_image(
    reference: ImageReference,
    embedded: ChunkedArray | None,
    open_arrays: list[ChunkedArray],
    path: Path,
    roles: str,
) -> tuple[DuckArray, ImageReference]:
    directory = path.absolute().parent
    image = embedded
    # A sampled checksum cannot tell embedded, edited pixels from the original ones.
    if embedded is None or reference.checksum_kind is ChecksumKind.FULL:
        image = next(filter(reference.matches_array, open_arrays), embedded)
    if image is None:
        return resolve_reference(reference, directory, roles)
    if image_paths := list_candidate_paths(reference, directory):
        reference = replace(reference, path=str(image_paths[0]), files=(image_paths[0],))
    return image, reference


def _can_embed(array: ChunkedArray, max_bytes: float) -> bool:
    byte_count = count_bytes(array)
    # load_work reads an embedded image into memory, with these limits.
    if byte_count > max_bytes or prod(array.shape) > MAX_IN_MEMORY_PIXELS:
        return False
    return type(array) is np.ndarray or byte_count <= get_available_memory()


def _is_project(path: Path) -> bool:
    """Return whether `path` is a project, or by its suffix and container a damaged one."""
    return bool(read_image_names(path)) or (path.suffix == SUFFIX and zipfile.is_zipfile(path))


@contextmanager
def _translate_header_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidInputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise FileFormatError(f"Cannot read {path}: its header is damaged ({error!r}).") from error
