"""ND2, LIF, CZI, MRC and HDF5 files give the arrays and the calibration that were written."""

import pickle
import struct
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import h5py
import nrrd
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import basic_indices
from instrument_files import make_values, write_czi, write_hdf5, write_lif, write_mrc
from numpy.testing import assert_array_equal
from pylibCZIrw import czi

from napari_graphseg.errors import FileFormatError, InvalidInputError, TooLargeError
from napari_graphseg.io import ImageFile, formats, lazy_arrays, list_series, read_image, write_image
from napari_graphseg.io.annotations.priors import read_prior
from napari_graphseg.io.plane_stacks import open_plane_stack

VOLUME = make_values((6, 30, 40))
WRITERS = {
    "a.czi": lambda path: write_czi(path, [VOLUME[None, None]]),
    "compressed.czi": lambda path: write_czi(path, [VOLUME[None, None]], "zstd0:"),
    "a.lif": lambda path: write_lif(path, {"stack": ("ZYX", VOLUME)}),
    "a.mrc": lambda path: write_mrc(path, VOLUME),
    "a.map.gz": lambda path: write_mrc(path, VOLUME, "gzip"),
    "a.h5": lambda path: write_hdf5(path, {"volume": VOLUME}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_lazy_array_equals_eager_one_after_pickling(tmp_path, name):
    WRITERS[name](tmp_path / name)
    image = read_image(tmp_path / name)
    assert image.axes == "ZYX"
    assert_array_equal(image.data, VOLUME, strict=True)
    lazy = pickle.loads(pickle.dumps(read_image(tmp_path / name, lazy=True).data))
    assert hasattr(lazy, "dask") or name.endswith(".gz")
    assert_array_equal(lazy[3, 5:20, ::-2], VOLUME[3, 5:20, ::-2])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.8])
def test_truncated_file_is_refused_before_a_lazy_read(tmp_path, name, fraction):
    path = tmp_path / name
    WRITERS[name](path)
    content = path.read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(FileFormatError, match=f"{name}: it is truncated or corrupt"):
        read_image(path, lazy=True)


def test_absurd_headers_are_refused(tmp_path):
    write_mrc(tmp_path / "a.mrc", VOLUME)
    with open(tmp_path / "a.mrc", "r+b") as file:
        file.write(struct.pack("<3i", 10**4, 10**4, 10**4))
    write_lif(tmp_path / "a.lif", {"tiles": ("MYX", VOLUME)})
    content = (tmp_path / "a.lif").read_bytes()
    old, new = (text.encode("utf-16-le") for text in ('"6" Origin="1e-5"', '"9999" Origin="0"'))
    (tmp_path / "a.lif").write_bytes(content.replace(old, new))
    for name in ("a.mrc", "a.lif"):
        with pytest.raises(FileFormatError, match="its header declares"):
            read_image(tmp_path / name)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("empty", (10**6,) * 3, "u1", chunks=(8, 8, 8))
    with pytest.raises(TooLargeError, match="its header declares"):
        read_image(tmp_path / "a.h5")


@pytest.mark.parametrize(("offset", "cause"), [(4, "scattered"), (8, "no tile")])
def test_czi_tile_with_an_absurd_position_or_size_is_refused(tmp_path, offset, cause):
    path = tmp_path / "a.czi"
    with czi.create_czi(str(path)) as file:
        for index, plane in enumerate(VOLUME):
            file.write(plane[..., None], plane={"Z": index})
    content = bytearray(path.read_bytes())
    entry = content.index(b"X\0\0\0", content.index(b"ZISRAWDIRECTORY"))
    struct.pack_into("<i", content, entry + offset, 10**9)
    path.write_bytes(content)
    with pytest.raises(FileFormatError, match=cause):
        read_image(path)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(basic_indices(VOLUME.shape, allow_ellipsis=False))
def test_plane_stack_indexes_like_numpy(key):
    def read_planes(indices, region):
        return (VOLUME[index][region] for index in indices)

    array = open_plane_stack(None, VOLUME.shape[:1], VOLUME.shape[1:], VOLUME.dtype, read_planes)
    assert_array_equal(array[np.index_exp[key]], VOLUME[key], strict=True)


def test_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "liffile", None)
    monkeypatch.delitem(sys.modules, "napari_graphseg.io.formats.lif", raising=False)
    monkeypatch.delattr(formats, "lif", raising=False)
    (tmp_path / "a.lif").touch()
    with pytest.raises(FileFormatError, match=r'liffile.*"napari-graphseg\[instruments\]"'):
        read_image(tmp_path / "a.lif")


def test_instrument_formats_are_not_written(tmp_path):
    with pytest.raises(InvalidInputError, match="its suffix must be one of"):
        write_image(tmp_path / "a.czi", ImageFile(VOLUME, "ZYX"))


def test_czi_scenes_have_their_own_size_and_origin(tmp_path):
    path = tmp_path / "a.czi"
    scenes = [make_values((2, 3, 4, 10, 12)), make_values((2, 3, 4, 7, 9))]
    write_czi(path, scenes)
    with pytest.raises(FileFormatError, match="0: scene 0; 1: scene 1") as error:
        read_image(path)
    assert error.value.parameter == "series"
    assert_array_equal(read_image(path, series=0).data, scenes[0])
    image = read_image(path, series="scene 1")
    assert_array_equal(image.data, scenes[1])
    assert (image.axes, image.channel_names) == ("TCZYX", ("dye 0", "dye 1", "dye 2"))
    assert image.spacing == pytest.approx({"Z": 2, "Y": 0.5, "X": 0.5})
    assert image.origin == pytest.approx({"Y": -10, "X": 50})


def test_czi_color_is_rgb_and_an_unstated_scale_is_missing(tmp_path):
    rgb = make_values((8, 9, 3), np.uint8)
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        file.write(rgb[..., ::-1].copy())
    image = read_image(tmp_path / "a.czi")
    assert (image.axes, image.spacing) == ("YXS", {})
    assert_array_equal(image.data, rgb)


def test_large_czi_scene_has_coarser_levels(tmp_path):
    coarse = make_values((3, 1100))
    write_czi(tmp_path / "a.czi", [coarse.repeat(8, 0).repeat(8, 1)[None, None, None]])
    image = read_image(tmp_path / "a.czi", level=3)
    assert_array_equal(image.data, coarse)
    assert_array_equal(image.data[1:, 700:900], coarse[1:, 700:900])
    assert image.spacing == pytest.approx({"Y": 4, "X": 4})


@pytest.mark.parametrize("axes", ["TZCYX", "CTZYX"])
def test_lif_images_and_tiles_are_series(tmp_path, axes):
    path = tmp_path / "a.lif"
    film = make_values((2, 3, 4, 8, 9))
    tiles = make_values((2, 5, 6, 7))
    write_lif(path, {"film": (axes, film), "scan": ("MλYX", tiles)})
    assert [series.name for series in list_series(path)] == ["film", "scan M0", "scan M1"]
    image = read_image(path, series="film")
    assert image.axes == axes
    assert_array_equal(image.data, film)
    assert image.spacing == pytest.approx({"T": 3, "Z": 0.5, "Y": 0.5, "X": 0.5})
    assert (image.units["T"], image.units["X"]) == ("second", "micrometer")
    assert image.origin["X"] == pytest.approx(10)
    assert image.channel_names[:2] == ("dye 0", "dye 1")
    tile = read_image(path, series=2)
    assert tile.axes == "CYX"
    assert_array_equal(tile.data, tiles[1])


def create_nd2_file(data, frame_count):
    """Substitute `nd2.ND2File` for an array (T, P, Z, C, Y, X): the library cannot write."""
    volume = SimpleNamespace(axesCalibrated=(True, True, False))
    points = [SimpleNamespace(name=name) for name in ("well A", "well B")]

    def read_frame_metadata(index):
        position = SimpleNamespace(stagePositionUm=SimpleNamespace(x=100.0 * index, y=5.0, z=7.0))
        return SimpleNamespace(channels=[SimpleNamespace(position=position)])

    return SimpleNamespace(
        sizes=dict(zip("TPZCYX", data.shape, strict=True)),
        dtype=data.dtype,
        is_legacy=False,
        attributes=SimpleNamespace(sequenceCount=frame_count, compressionType=None),
        experiment=[
            SimpleNamespace(type="TimeLoop", parameters=SimpleNamespace(periodMs=1500)),
            SimpleNamespace(type="XYPosLoop", parameters=SimpleNamespace(points=points)),
        ],
        metadata=SimpleNamespace(
            channels=[
                SimpleNamespace(channel=SimpleNamespace(name=name), volume=volume)
                for name in ("DAPI", "GFP")
            ]
        ),
        voxel_size=lambda: (0.25, 0.5, 1.0),
        frame_metadata=read_frame_metadata,
        read_frame=data.reshape(-1, *data.shape[3:]).__getitem__,
    )


@pytest.mark.parametrize("time_count", [4, 2], ids=["complete", "aborted"])
def test_nd2_position_has_its_frames_and_stage_position(tmp_path, monkeypatch, time_count):
    path = tmp_path / "a.nd2"
    data = make_values((4, 2, 3, 2, 8, 9))
    file = create_nd2_file(data, frame_count=6 * time_count)
    monkeypatch.setattr("nd2.ND2File", lambda _source: nullcontext(file))
    path.write_bytes(data.tobytes())
    assert [series.name for series in list_series(path)] == ["well A", "well B"]
    image = read_image(path, series="well B")
    assert (image.axes, image.channel_names) == ("TZCYX", ("DAPI", "GFP"))
    assert_array_equal(image.data, data[:time_count, 1])
    assert image.spacing == {"T": 1.5, "Y": 0.5, "X": 0.25}
    assert image.origin == {"Y": 5, "X": 300}
    path.write_bytes(bytes(100))
    with pytest.raises(FileFormatError, match="its header declares"):
        read_image(path, series=0, lazy=True)


def test_nd2_without_an_index_is_corrupt(tmp_path):
    (tmp_path / "a.nd2").write_bytes(b"\xda\xce\xbe\x0a" + bytes(5000))
    with pytest.raises(FileFormatError, match="truncated or corrupt"):
        read_image(tmp_path / "a.nd2")


def test_mrc_axis_order_and_start_indices(tmp_path):
    write_mrc(tmp_path / "a.map", VOLUME, mapc=3, maps=1, nxstart=4)
    image = read_image(tmp_path / "a.map")
    assert_array_equal(image.data, VOLUME.T)
    assert image.spacing == {"Z": 2.5, "Y": 1.2, "X": 1.1}
    assert (image.origin, image.units["X"]) == ({"Z": 10, "Y": 0, "X": 0}, "angstrom")


def test_mrc_from_imod_has_unsigned_bytes(tmp_path):
    data = make_values((4, 8, 9), np.uint8)
    write_mrc(tmp_path / "a.rec", data.view(np.int8), origin=(1, 2, 3))
    with open(tmp_path / "a.rec", "r+b") as file:
        file.seek(152)
        file.write(b"IMOD")
        file.seek(208)
        file.write(bytes(4))  # the map id, which old files lack
    image = read_image(tmp_path / "a.rec")
    assert_array_equal(image.data, data, strict=True)
    assert image.origin == {"Z": 3, "Y": 2, "X": 1}


def test_hdf5_dataset_is_selected_by_name_or_path(tmp_path):
    path = tmp_path / "a.h5"
    datasets = {"volumes/raw": VOLUME, "mask": VOLUME > 99, "times": np.arange(5)}
    write_hdf5(path, datasets, element_size_um=(2, 0.5, 0.25))
    for series in (None, "times", "volumes"):
        with pytest.raises(FileFormatError, match=r"0: mask .*1: volumes/raw \(\(6, 30, 40\)"):
            read_image(path, series=series)
    for image in (read_image(path, series="/volumes/raw"), read_image(path / "volumes/raw")):
        assert_array_equal(image.data, VOLUME)
        assert (image.spacing, image.files) == ({"Z": 2, "Y": 0.5, "X": 0.25}, (path,))


@pytest.mark.parametrize("axes", ["zyxc", "cxyz", "tzcyx"])
def test_ilastik_export_is_a_prior_in_any_axis_order(tmp_path, axes):
    probabilities = make_values((1, 2, 7, 7, 7), np.float32) / 200
    stored = np.einsum(f"tczyx->{axes}", probabilities)
    write_hdf5(tmp_path / "a.h5", {"exported_data": stored}, axes)
    prior = read_prior(tmp_path / "a.h5", ImageFile(np.zeros((7, 7, 7)), "ZYX"))
    assert_array_equal(prior, probabilities[0])


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.czi", "a.mrc"])
def test_lazy_chunks_do_not_span_frames(tmp_path, monkeypatch, name):
    series = make_values((4, 8, 16, 16))
    path = tmp_path / name
    if name == "a.czi":
        write_czi(path, [series[:, None]])
    elif name == "a.mrc":
        write_mrc(path, series)
    elif name == "a.nii":
        write_image(path, ImageFile(series, "TZYX"))
    else:
        header = {"encoding": "raw", "kinds": ["space", "space", "space", "time"]}
        nrrd.write(str(path), series, header, index_order="C")
    monkeypatch.setattr(lazy_arrays, "MAX_EAGER_BYTES", series[0].nbytes)
    image = read_image(path)
    assert image.axes == "TZYX"
    assert image.data.chunksize == (1, 8, 16, 16)
    assert_array_equal(image.data, series)
