"""Time `read_image` beside the call of each format's own library, in CPU time.

It reads the ND2, LIF and CZI files in DIRECTORY, and writes one volume in each other format.
"""

import argparse
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import liffile
import mrcfile
import nd2
import numpy as np
import pydicom
import tifffile
from pydicom.pixels import apply_rescale
from pydicom.uid import CTImageStorage, generate_uid
from pylibCZIrw import czi

from napari_graphseg import read_image

VOLUME_SHAPE = (128, 512, 512)
REPEAT_COUNT = 5

LibraryCall = Callable[[Path], np.ndarray]


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")


def run_benchmark(arguments: argparse.Namespace) -> None:
    library_calls = {".nd2": nd2.imread, ".lif": liffile.imread, ".czi": read_czi}
    print("| file | MiB | library, ms | `read_image`, ms | ratio | lazy opening, ms |")
    print("|---|---|---|---|---|---|")
    for path in sorted(arguments.directory.iterdir()):
        if path.suffix in library_calls:
            print_times(path, library_calls[path.suffix])
    with tempfile.TemporaryDirectory() as directory:
        for path, library_call in write_volumes(Path(directory)):
            print_times(path, library_call)


def print_times(path: Path, library_call: LibraryCall) -> None:
    """Print one row, after checking that both readers give the same values."""
    data = read_image(path, series=0, lazy=False).data
    np.testing.assert_array_equal(data, library_call(path).squeeze())
    library_time = measure_milliseconds(partial(library_call, path))
    eager_time = measure_milliseconds(partial(read_image, path, series=0, lazy=False))
    lazy_time = measure_milliseconds(partial(read_image, path, series=0, lazy=True))
    print(
        f"| {path.name} | {data.nbytes / 2**20:.1f} | {library_time:.1f} | {eager_time:.1f} "
        f"| {eager_time / library_time:.2f} | {lazy_time:.1f} |",
        flush=True,
    )


def measure_milliseconds(function: Callable[[], object]) -> float:
    return 1000 * min(
        timeit.repeat(function, timer=time.process_time, number=1, repeat=REPEAT_COUNT)
    )


def write_volumes(directory: Path) -> Iterator[tuple[Path, LibraryCall]]:
    """Write one volume in each format, and yield its path with the library's reader."""
    volume = np.random.default_rng(0).integers(0, 4096, VOLUME_SHAPE, np.uint16)
    mrcfile.write(directory / "volume.mrc", volume)
    yield directory / "volume.mrc", mrcfile.read
    with h5py.File(directory / "volume.h5", "w") as file:
        file.create_dataset("raw", data=volume, chunks=(32, 64, 64))
    yield directory / "volume.h5", read_hdf5
    with czi.create_czi(str(directory / "volume.czi")) as writer:
        for index, plane in enumerate(volume):
            writer.write(plane[..., None], plane={"Z": index})
    yield directory / "volume.czi", read_czi
    (directory / "slices").mkdir()
    for index, plane in enumerate(volume):
        tifffile.imwrite(directory / "slices" / f"{index}.tif", plane)
    yield directory / "slices", lambda path: tifffile.imread(str(path / "*.tif"))
    write_dicom_series(directory / "dicom", volume)
    yield directory / "dicom", read_dicom_series


def write_dicom_series(directory: Path, volume: np.ndarray) -> None:
    directory.mkdir()
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = CTImageStorage
    dataset.SeriesInstanceUID = generate_uid()
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.PixelSpacing = [0.5, 0.5]
    dataset.RescaleSlope = 1
    dataset.RescaleIntercept = -1024
    for index, plane in enumerate(volume):
        dataset.ImagePositionPatient = [0, 0, index]
        dataset.set_pixel_data(plane, "MONOCHROME2", 12)
        dataset.save_as(directory / f"{index}.dcm", enforce_file_format=True)


def read_dicom_series(directory: Path) -> np.ndarray:
    datasets = sorted(
        map(pydicom.dcmread, directory.iterdir()), key=lambda each: each.ImagePositionPatient[2]
    )
    return np.stack([apply_rescale(dataset.pixel_array, dataset) for dataset in datasets])


def read_hdf5(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return file["raw"][()]


def read_czi(path: Path) -> np.ndarray:
    """Read the first scene as (T, C, Z, Y, X, S)."""
    with czi.open_czi(str(path)) as file:
        shape = [file.total_bounding_box[axis][1] for axis in "TCZ"]
        scene = min(file.scenes_bounding_rectangle, default=None)
        planes = [
            file.read(plane=dict(zip("TCZ", index, strict=True)), scene=scene)
            for index in np.ndindex(*shape)
        ]
    return np.reshape(planes, (*shape, *planes[0].shape))[..., ::-1]
