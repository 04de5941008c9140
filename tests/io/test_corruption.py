"""Truncated files, corrupt headers and full disks."""

import errno
import gzip
import json
import struct
import zlib
from contextlib import contextmanager

import nibabel as nib
import nrrd
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from napari_graphseg.errors import FileFormatError, TooLargeError
from napari_graphseg.io import read_image, write_atomically, write_labels

DATA = np.random.default_rng(0).integers(1, 250, (6, 32, 32), dtype=np.uint8)


def create_tiff_writer(**options):
    return lambda path: tifffile.imwrite(path, DATA, **options)


def write_tiff_with_libtiff(path):
    planes = [Image.fromarray(plane) for plane in DATA]
    planes[0].save(path, save_all=True, append_images=planes[1:], compression="tiff_lzw")


WRITERS = {
    "shaped.tif": create_tiff_writer(),
    "plain.tif": create_tiff_writer(metadata=None),
    "deflate.tif": create_tiff_writer(compression="zlib"),
    "plain-deflate.tif": create_tiff_writer(compression="zlib", metadata=None),
    "tiled.tif": create_tiff_writer(tile=(16, 16)),
    "imagej.tif": create_tiff_writer(imagej=True, metadata={"axes": "ZYX"}),
    "imagej-deflate.tif": create_tiff_writer(
        imagej=True, metadata={"axes": "ZYX"}, compression="zlib"
    ),
    "a.ome.tif": create_tiff_writer(metadata={"axes": "TYX", "PhysicalSizeX": 2}),
    "deflate.ome.tif": create_tiff_writer(
        metadata={"axes": "TYX", "PhysicalSizeX": 2}, compression="zlib"
    ),
    "libtiff.tif": write_tiff_with_libtiff,
    "a.nii": lambda path: nib.save(nib.Nifti1Image(DATA.T, np.eye(4)), path),
    "a.nii.gz": lambda path: nib.save(nib.Nifti1Image(DATA.T, np.eye(4)), path),
    "raw.nrrd": lambda path: nrrd.write(str(path), DATA.T, {"encoding": "raw"}),
    "gzip.nrrd": lambda path: nrrd.write(str(path), DATA.T),
    "a.png": lambda path: Image.fromarray(DATA[0]).save(path),
    "a.jpg": lambda path: Image.fromarray(DATA[0]).save(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_file_is_refused_unless_all_data_is_present(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    expected = read_image(path)
    content = path.read_bytes()
    refused_count = 0
    for length in np.linspace(0, len(content) - 1, 60, dtype=int):
        path.write_bytes(content[:length])
        try:
            image = read_image(path)
        except ValueError as error:
            assert name in str(error)
            assert "truncated" in str(error)
            refused_count += 1
        else:
            np.testing.assert_array_equal(image.data, expected.data, f"truncated at {length}")
            assert (image.axes, image.spacing) == (expected.axes, expected.spacing), length
    assert refused_count > 40


def test_truncated_chunk_error_names_its_file(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=DATA, chunks=(3, 32, 32))
    chunk = tmp_path / "a.zarr/c/1/0/0"
    chunk.write_bytes(chunk.read_bytes()[:100])
    with pytest.raises(ValueError, match=r"a\.zarr.*truncated"):
        read_image(tmp_path / "a.zarr").data.compute()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing.tif", "No such file"), ("a.vsi", "known format"), ("a.zarr", "not a complete")],
)
def test_unreadable_path_error_names_the_cause(tmp_path, name, cause):
    (tmp_path / "a.vsi").touch()
    (tmp_path / "a.zarr").mkdir()
    with pytest.raises(ValueError, match=cause):
        read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "module"),
    [("a.png", "pillow"), ("shaped.tif", "tiff"), ("a.nii", "nifti"), ("raw.nrrd", "nrrd")],
)
@pytest.mark.parametrize("error_type", [AttributeError, ValueError])
def test_reader_bug_is_not_reported_as_corruption(tmp_path, monkeypatch, name, module, error_type):
    def raise_bug(*args, **kwargs):
        raise error_type("A bug.")

    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(f"napari_graphseg.io.formats.{module}.ImageFile", raise_bug)
    with pytest.raises(error_type) as caught:
        read_image(tmp_path / name)
    assert type(caught.value) is error_type


@pytest.mark.parametrize("name", WRITERS)
def test_corrupt_header_raises_only_file_format_errors(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    content = np.fromfile(path, np.uint8)
    rng = np.random.default_rng(0)
    for _ in range(25):
        corrupt = content.copy()
        corrupt[rng.integers(0, 350, 3)] = rng.integers(0, 256, 3)
        corrupt.tofile(path)
        try:
            image = read_image(path)
        except FileFormatError as error:
            assert name in str(error)
        else:
            assert len(image.axes) == image.data.ndim


def write_oversized_header(path, side):
    """Write a few bytes under a header that declares `side` pixels along each axis."""
    if ".nii" in path.name:
        header = nib.Nifti2Header()
        header.set_data_shape((side,) * 3)
        with (gzip.open if path.suffix == ".gz" else open)(path, "wb") as file:
            header.write_to(file)
            file.write(bytes(64))
    elif path.suffix == ".nrrd":
        fields = f"type: uchar\ndimension: 3\nsizes: {side} {side} {side}\nencoding: {path.stem}"
        path.write_bytes(f"NRRD0004\n{fields}\n\n".encode() + gzip.compress(bytes(64)))
    elif path.suffix == ".zarr":
        zarr.create_array(path, data=DATA)
        metadata = json.loads((path / "zarr.json").read_text())
        (path / "zarr.json").write_text(json.dumps(metadata | {"shape": [side] * 3}))
    elif path.suffix == ".png":
        Image.fromarray(DATA[0]).save(path)
        content = path.read_bytes()
        chunk = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
        path.write_bytes(content[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:])
    elif path.name == "ome.tif":
        xml = tifffile.OmeXml()
        xml.addimage(np.uint8, (32, 32), (1, 1, 1, 32, 32, 1), axes="YX")
        text = (
            xml.tostring()
            .replace('SizeZ="1"', f'SizeZ="{side}"')
            .replace('SizeT="1"', f'SizeT="{side}"')
        )
        tifffile.imwrite(path, DATA[0], description=text, metadata=None)
    else:
        tifffile.imwrite(
            path, DATA[0], metadata=None, compression=None if path.stem == "raw" else "zlib"
        )
        with tifffile.TiffFile(path, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                file.pages.first.tags[tag].overwrite(side, dtype=4)


OVERSIZED_FILE_NAMES = [
    "a.nii",
    "a.nii.gz",
    "raw.nrrd",
    "gzip.nrrd",
    "a.png",
    "raw.tif",
    "deflate.tif",
    "ome.tif",
]


@pytest.mark.parametrize("name", [*OVERSIZED_FILE_NAMES, "a.zarr"])
def test_declared_size_over_limit_is_refused(tmp_path, name):
    write_oversized_header(tmp_path / name, 2**30)
    with pytest.raises(TooLargeError, match="limit"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("name", OVERSIZED_FILE_NAMES)
def test_declared_size_over_file_size_is_refused(tmp_path, name):
    write_oversized_header(tmp_path / name, 9000)
    with pytest.raises(ValueError, match="truncated"):
        read_image(tmp_path / name)


@contextmanager
def limit_file_size(size):
    """Make the system refuse to grow any file past `size`, as a full disk does."""
    resource = pytest.importorskip("resource")
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


@pytest.mark.parametrize(
    "suffix", [".tif", ".ome.tif", ".ome.zarr", ".nii", ".nii.gz", ".nrrd", ".png"]
)
def test_full_disk_leaves_existing_output_unchanged(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    labels = DATA.reshape(96, 64)
    write_labels(path, labels[:4])
    with pytest.raises(OSError, match=f"Cannot write .*out{suffix}"), limit_file_size(3000):
        write_labels(path, labels)
    assert list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(read_image(path).data, labels[:4])


def test_full_disk_on_fsync_leaves_no_files(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space left") as caught:
        write_labels(tmp_path / "out.tif", DATA)
    assert caught.value.errno == errno.ENOSPC
    assert not list(tmp_path.iterdir())


def test_interrupted_directory_write_leaves_existing_directory(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").touch()
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "out") as temporary_path:
        temporary_path.mkdir()
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "old"]
