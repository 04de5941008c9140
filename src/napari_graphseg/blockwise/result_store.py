"""The directory that contains a job's checkpoints while it runs, and then its result."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.array as da
import locket
import numpy as np
import zarr

from napari_graphseg.blockwise.scratch_storage import is_disk_full_error
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.sparse_array import SparseArray
from napari_graphseg.errors import InvalidInputError

LABELS_ARRAY = "labels.zarr"
CONFIDENCE_ARRAY = "confidence.zarr"
CONFIDENCE_SCALE = 255
"""The stored value of a confidence of 1."""

# The labels are published last, so their presence implies a complete result.
_PUBLICATION_ORDER = (CONFIDENCE_ARRAY, LABELS_ARRAY)
_LOCK_FILE = "graphseg.lock"  # also identifies a directory as a store
_JOB_ATTRIBUTE = "graphseg_job"  # the digest of the inputs and options that produced an array


class ResultStore:
    """The directory `path` or, for None, a temporary one that is removed with its last reference.

    Attributes
    ----------
    path : Path
        Contains the published arrays.
    work_directory : Path
        Contains the staged inputs and the checkpoints until the result is published.
    """

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._remove_directory: Callable[[], object] | None = None
        if path is None:
            path = tempfile.mkdtemp(prefix="graphseg-")
            self._remove_directory = weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)
        self.path = Path(path).expanduser().resolve()
        self.work_directory = self.path / "unfinished"

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the store for one run. If the run fails, a temporary store is removed.

        Raises
        ------
        InvalidInputError
            If the directory contains unrelated files, or another run has locked it.
        OSError
            With a remedy, if the disk becomes full during the run.
        """
        self._validate_directory()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with locket.lock_file(str(self.path / _LOCK_FILE), timeout=0):
                self.work_directory.mkdir(exist_ok=True)
                yield
        except locket.LockError:
            raise InvalidInputError(
                f"Another run is using store={self.path}. Choose another directory."
            ) from None
        except BaseException as error:
            remedy = "and run again to resume"
            if self._remove_directory:
                self._remove_directory()
                remedy = "or choose a store on another disk"
            if isinstance(error, OSError) and is_disk_full_error(error):
                message = f"The disk that contains {self.path} is full. Free some space, {remedy}."
                raise OSError(error.errno, message) from error
            raise

    def remove_work_except(self, paths: list[Path]) -> None:
        """Remove all of `work_directory` but `paths`, such as the checkpoints of other jobs."""
        for path in set(self.work_directory.iterdir()) - set(paths):
            shutil.rmtree(path, ignore_errors=True)

    def publish_results(self, job_directory: Path) -> None:
        """Move the result arrays from `job_directory` to `path`, and remove the checkpoints."""
        for partial_file in list(job_directory.glob("*.zarr/**/*.partial")):  # of killed workers
            partial_file.unlink(missing_ok=True)
        for name in _PUBLICATION_ORDER:
            array = zarr.open_array(job_directory / name, mode="r+")
            array.attrs[_JOB_ATTRIBUTE] = job_directory.name
        # After this rename, no run can resume from a directory whose arrays were moved away.
        finished_directory = job_directory.rename(job_directory.with_name("finished"))
        for name in reversed(_PUBLICATION_ORDER):
            if (self.path / name).exists():
                (self.path / name).rename(finished_directory / f"old-{name}")
        for name in _PUBLICATION_ORDER:
            (finished_directory / name).rename(self.path / name)
        shutil.rmtree(self.work_directory, ignore_errors=True)

    def publish_sparse(
        self, labels: SparseArray, confidence: SparseArray, mask: ChunkedArray | None
    ) -> None:
        """Publish a result that was computed in memory, with 0 where `mask` is 0."""
        with self.acquire_lock():
            self.remove_work_except([])
            directory = self.work_directory / uuid4().hex
            outputs = (
                (LABELS_ARRAY, labels, labels.dtype, 1),
                (CONFIDENCE_ARRAY, confidence, np.dtype(np.uint8), CONFIDENCE_SCALE),
            )
            for name, array, dtype, scale in outputs:
                output = zarr.create_array(
                    directory / name,
                    shape=array.shape,
                    chunks=array.block_shape,
                    dtype=dtype,
                    fill_value=dtype.type(array.fill_value * scale),
                )
                boxes = array.list_stored_boxes()
                if mask is not None and array.fill_value:
                    boxes = list(BoundingBox.from_shape(array.shape).iter_tiles(array.block_shape))
                for box in boxes:
                    values = array[box.slices]
                    if mask is not None:
                        values *= np.asarray(mask[box.slices]) != 0
                    output[box.slices] = values if scale == 1 else np.rint(values * scale)
            self.publish_results(directory)

    def open_result(self, name: str) -> Any:
        """Return the published array `name` as a Dask array that keeps this store alive."""
        array = _PublishedArray(self.path / name, self)
        return da.from_array(array, array.chunks, name=False, meta=np.empty(0, array.dtype))

    def _validate_directory(self) -> None:
        if not self.path.exists() or (self.path / _LOCK_FILE).exists():
            return
        if not self.path.is_dir() or any(self.path.iterdir()):
            raise InvalidInputError(
                f"store={self.path} holds other files. Choose a new or empty directory."
            )

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_remove_directory": None}  # a worker's copy must not remove it


class _PublishedArray:
    """A Zarr array that keeps its store from being removed, and never reads a later job's data."""

    def __init__(self, path: Path, store: ResultStore) -> None:
        self._path = path
        self._store = store
        self._array = zarr.open_array(path, mode="r")
        self.shape = self._array.shape
        self.dtype = self._array.dtype
        self.chunks = self._array.chunks
        self.ndim = self._array.ndim

    def __getitem__(self, index: tuple[slice | int, ...]) -> object:
        try:
            return self._array[index]
        finally:  # after the read, which a replacement may have interrupted
            self._validate_job()

    def _validate_job(self) -> None:
        try:
            stored_job = zarr.open_array(self._path, mode="r").attrs.get(_JOB_ATTRIBUTE)
        except FileNotFoundError:
            stored_job = None
        if stored_job != self._array.attrs[_JOB_ATTRIBUTE]:
            raise InvalidInputError(
                f"This result is no longer in store={self._store.path}: it was deleted, or a later "
                "job replaced it. Use a separate store for each job whose result you still need.",
                parameter="store",
            )
