"""The directory beside an output that holds intermediate results, so that a long run can resume."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_graphseg.cli.batch import BatchItem
from napari_graphseg.io import validate_no_overlap
from napari_graphseg.io.lazy_arrays import open_raw_array
from napari_graphseg.io.paths import is_zarr

_SUFFIX = ".graphseg-work"


@dataclass(frozen=True)
class ScratchDirectory:
    """The layout of a scratch directory. It is created only when something is written to it."""

    path: Path

    @property
    def spill_directory(self) -> Path:
        """The subdirectory of `spill_array`. A later run does not reuse its files."""
        return self.path / "frames"

    def get_store_path(self, frame_index: int) -> Path:
        """Return the `store` argument for the blockwise segmentation of a frame."""
        return self.path / f"blocks-{frame_index}"

    def spill_array(self, array: Any, name: str) -> Any:
        """Move a NumPy array to a file, and return it as a lazy array. A lazy one is unchanged."""
        if not isinstance(array, np.ndarray):
            return array
        self.spill_directory.mkdir(parents=True, exist_ok=True)
        path = self.spill_directory / name
        path.write_bytes(np.ascontiguousarray(array).data)
        return open_raw_array(path, 0, array.shape, array.dtype).to_array(lazy=True, axes="")


@contextmanager
def open_scratch_directory(item: BatchItem) -> Iterator[ScratchDirectory]:
    """Yield the directory for `item`. Success removes it, and failure keeps the resumable data."""
    scratch = ScratchDirectory(_get_scratch_path(item.outputs["labels"].absolute()))
    validate_no_overlap(scratch.path, item.input_paths)
    try:
        yield scratch
    except BaseException:
        shutil.rmtree(scratch.spill_directory, ignore_errors=True)
        with suppress(OSError):
            scratch.path.rmdir()  # This succeeds only if the directory is empty.
        raise
    shutil.rmtree(scratch.path, ignore_errors=True)


def _get_scratch_path(output: Path) -> Path:
    """Return a sibling of `output`, or of the outermost Zarr store that contains it."""
    stores = [parent for parent in output.parents if is_zarr(parent)]
    if not stores:
        return output.with_name(output.name + _SUFFIX)
    return stores[-1].with_name(f"{stores[-1].name}-{output.name}{_SUFFIX}")
