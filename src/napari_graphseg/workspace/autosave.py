"""Saves projects on a background thread, and finds the autosaves of terminated processes."""

import os
import shutil
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
from platformdirs import user_state_path

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import compute_checksum, copy_labels
from napari_graphseg.core.sparse_labels import SparseLabels, get_label_ids
from napari_graphseg.errors import OverwriteError
from napari_graphseg.workspace.checksums import get_file_signature
from napari_graphseg.workspace.image_reference import ImageReference
from napari_graphseg.workspace.saving import SUFFIX, SaveResult, refer_to_image, save_work
from napari_graphseg.workspace.work import Work

MAX_AUTOSAVE_EMBEDDED_BYTES = 64 << 20
"""The largest image that an autosave embeds. A larger one is too slow to write repeatedly."""


class SaveConflictError(OverwriteError):
    """A file holds a version that this viewer has neither opened nor saved."""


def get_autosave_directory() -> Path:
    """Return ``GRAPHSEG_AUTOSAVE``, or a directory in the user's application data."""
    return Path(os.getenv("GRAPHSEG_AUTOSAVE") or user_state_path("napari-graphseg") / "autosave")


def find_orphaned_autosaves() -> list[Path]:
    """List the autosaves of terminated processes, newest first."""
    autosaves = []
    for directory in get_autosave_directory().glob("*-*"):
        if directory.is_dir() and not _is_process_running(directory.name):
            files = list(directory.glob(f"*{SUFFIX}"))
            autosaves += files
            if not files and directory.name.replace("-", "").isdigit():
                shutil.rmtree(directory, ignore_errors=True)  # holds at most a partial write
    return sorted(autosaves, key=lambda path: path.stat().st_mtime, reverse=True)


def copy_annotations(work: Work) -> Work:
    """Copy the label arrays of `work`, so that another thread reads one consistent state."""
    return replace(
        work,
        seeds=copy_labels(work.seeds),
        propagated_seeds=copy_labels(work.propagated_seeds),
        corrections=copy_labels(work.corrections),
        committed=copy_labels(work.committed),
        found_objects=copy_labels(work.found_objects),
    )


def has_annotations(work: Work) -> bool:
    """Return whether `work` has a stroke, a correction or a committed object."""
    label_arrays = (work.seeds, work.corrections, work.committed)
    return any(get_label_ids(labels) for labels in label_arrays if labels is not None)


def compute_annotation_checksums(work: Work) -> Hashable:
    """Return a value that changes with every label array that the user edits."""
    checksums = []
    for labels in (work.seeds, work.propagated_seeds, work.corrections, work.committed):
        if labels is not None:
            sparse = SparseLabels.from_array(labels)
            checksums.append((compute_checksum(sparse.indices), compute_checksum(sparse.labels)))
    return tuple(checksums)


@dataclass(frozen=True, eq=False)
class SaveRequest:
    """A project as a viewer holds it.

    Attributes
    ----------
    key : str
        Identifies the project within the process, and names its autosave.
    image_paths : sequence
        The file, or None, of each array of `work.source`.
    """

    key: str
    work: Work
    image_paths: Sequence[str | None]
    view: Mapping[str, Any]


class BackgroundSaver:
    """Writes requests on its own thread, in the order of submission."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="graphseg-save")
        self._directory = get_autosave_directory() / _get_process_name(psutil.Process())
        self._saved_states: dict[str, Hashable] = {}
        self._file_signatures: dict[Path, Hashable] = {}
        self._references: dict[Hashable, tuple[ImageReference, ...]] = {}

    def autosave(self, request: SaveRequest, superseded_paths: Sequence[Path] = ()) -> Future:
        """Autosave `request` if it has changed, then delete `superseded_paths`."""
        return self._executor.submit(self._autosave, request, superseded_paths)

    def save(self, request: SaveRequest, path: Path, *, overwrite: bool = False) -> Future:
        """Save the current state of `request` to `path`, and delete its autosave.

        The future gives a `SaveResult`. It raises `SaveConflictError` if `overwrite` is false and
        `path` holds a version that this saver has not seen.
        """
        request = replace(request, work=copy_annotations(request.work))
        return self._executor.submit(self._save, request, path, overwrite)

    def mark_saved(self, request: SaveRequest) -> None:
        """Record that the current state of `request` is stored elsewhere and needs no autosave."""
        self._saved_states[request.key] = _get_state(request)

    def record_file_signature(self, path: Path, signature: Hashable) -> None:
        """Record the version of `path` that was opened, which `save` may then replace."""
        self._file_signatures[path.resolve()] = signature

    def has_seen_file(self, path: Path) -> bool:
        """Return whether any version of `path` was opened or saved."""
        return path.resolve() in self._file_signatures

    def get_autosave_path(self, key: str) -> Path:
        """Return the autosave file of the request with `key`."""
        return self._directory / f"{key}{SUFFIX}"

    def _autosave(self, request: SaveRequest, superseded_paths: Sequence[Path]) -> None:
        request = replace(request, work=copy_annotations(request.work))
        work = request.work
        state = _get_state(request)
        path = self.get_autosave_path(request.key)
        if self._saved_states.get(request.key) != state:
            # Erasing all labels may be accidental, so it leaves the previous autosave.
            if not has_annotations(work):
                return
            self._write(
                request,
                path,
                max_embedded_bytes=MAX_AUTOSAVE_EMBEDDED_BYTES,
                assume_lazy_unchanged=True,
                overwrite=True,
            )
            self._saved_states[request.key] = state
        for superseded_path in set(superseded_paths) - {path}:
            superseded_path.unlink(missing_ok=True)

    def _save(self, request: SaveRequest, path: Path, overwrite: bool) -> SaveResult:
        signature = get_file_signature(path)
        if not overwrite and signature not in (None, self._file_signatures.get(path.resolve())):
            cause = "has changed since" if self.has_seen_file(path) else "exists, and is not what"
            raise SaveConflictError(
                f"Not saved: {path} {cause} this viewer opened or saved. Choose another name."
            )
        result = self._write(request, path, overwrite=overwrite)
        self.record_file_signature(path, get_file_signature(path))
        self.mark_saved(request)
        self.get_autosave_path(request.key).unlink(missing_ok=True)
        return result

    def _write(self, request: SaveRequest, path: Path, **options: Any) -> SaveResult:
        source = request.work.source
        key = source.names, tuple(request.image_paths)
        references = self._references.get(key) or refer_to_image(source, request.image_paths)
        result = save_work(path, request.work, references, view=request.view, **options)
        self._references[key] = result.references
        return result


def _get_state(request: SaveRequest) -> Hashable:
    """Return a value that changes whenever `request` needs saving again."""
    work = request.work
    return (
        work.get_session_key(BoundingBox.from_shape(work.source.shape)),
        work.source.names,
        compute_annotation_checksums(work),
        repr(work.lineage.encode()),
        frozenset(work.seed_names.items()),
        frozenset(work.committed_names.items()),
        tuple(map(get_file_signature, request.image_paths)),
        repr(request.view.get("placement")),
    )


def _get_process_name(process: psutil.Process) -> str:
    return f"{process.pid}-{process.create_time():.0f}"


def _is_process_running(process_name: str) -> bool:
    with suppress(psutil.Error, ValueError):
        pid = int(process_name.split("-")[0])
        return _get_process_name(psutil.Process(pid)) == process_name
    return False
