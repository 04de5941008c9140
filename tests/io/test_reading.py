"""Reading files that other libraries wrote."""

import pickle

import dask.array as da
import imagecodecs
import nibabel as nib
import nrrd
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image, ImageOps, TiffImagePlugin

from napari_graphseg.io import lazy_arrays, read_image


def make_noise(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


def assert_reads_as(path, data, axes, spacing=None, unit=None, /, **options):
    for lazy in (False, True):
        image = read_image(path, lazy=lazy, **options)
        assert image.axes == axes
        assert image.data.dtype.isnative
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(image.data)), data)
        assert image.spacing == pytest.approx(spacing or {})
        units = unit if isinstance(unit, dict) else dict.fromkeys(spacing or {}, unit)
        assert image.units == units
    return image


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"byteorder": ">"},
        {"compression": "zlib", "predictor": True, "byteorder": ">"},
        {"compression": "lzw", "rowsperstrip": 7},
        {"compression": "zstd", "tile": (16, 16)},
        {"compression": "packbits", "metadata": None},
        {"bigtiff": True, "metadata": None},
    ],
)
def test_tiff_stack_is_independent_of_storage_layout(tmp_path, monkeypatch, storage):
    monkeypatch.setattr(lazy_arrays, "MAX_EAGER_BYTES", 2000)
    data = make_noise(5, 40, 50)
    tifffile.imwrite(tmp_path / "a.TIF", data, **storage)
    assert_reads_as(tmp_path / "a.TIF", data, "ZYX")
    lazy_data = read_image(tmp_path / "a.TIF").data
    assert isinstance(lazy_data, da.Array)
    assert lazy_data.npartitions > 1
    np.testing.assert_array_equal(lazy_data[1:4, 5:30:2, 17], data[1:4, 5:30:2, 17])


@pytest.mark.parametrize("unit", ["um", "micron", "microns", r"\u00B5m"])
@pytest.mark.parametrize("truncate", [False, True])
def test_imagej_unit_applies_to_all_spatial_axes(tmp_path, unit, truncate):
    data = make_noise(2, 5, 2, 8, 9)
    metadata = {"axes": "TZCYX", "unit": unit, "spacing": 2.5, "finterval": 4, "tunit": "min"}
    tifffile.imwrite(
        tmp_path / "a.tif",
        data,
        imagej=True,
        resolution=(4, 2),
        metadata=metadata,
        truncate=truncate,
    )
    units = {"T": "minute"} | dict.fromkeys("ZYX", "micrometer")
    assert_reads_as(
        tmp_path / "a.tif", data, "TZCYX", {"T": 4, "Z": 2.5, "Y": 0.5, "X": 0.25}, units
    )


def test_imagej_omitted_z_step_is_one(tmp_path):
    data = make_noise(5, 8, 9)
    metadata = {"axes": "ZYX", "unit": "nm"}
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(4, 4), metadata=metadata)
    assert_reads_as(tmp_path / "a.tif", data, "ZYX", {"Z": 1, "Y": 0.25, "X": 0.25}, "nanometer")


@pytest.mark.parametrize("dialect", [{"imagej": True}, {"ome": True}, {}])
def test_time_axis_is_distinct_from_z(tmp_path, dialect):
    tifffile.imwrite(tmp_path / "a.tif", make_noise(5, 8, 9), metadata={"axes": "TYX"}, **dialect)
    assert_reads_as(tmp_path / "a.tif", make_noise(5, 8, 9), "TYX")
    assert_reads_as(tmp_path / "a.tif", make_noise(5, 8, 9), "ZYX", axes="zyx")


def test_ome_sizes_convert_to_one_unit_and_default_to_micrometers(tmp_path):
    data = make_noise(2, 5, 8, 9)
    metadata = {"axes": "TZYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.3, "TimeIncrement": 7}
    metadata |= {"PhysicalSizeZ": 900, "PhysicalSizeZUnit": "nm", "TimeIncrementUnit": "ms"}
    tifffile.imwrite(tmp_path / "a.ome.tif", data, metadata=metadata)
    units = {"T": "millisecond"} | dict.fromkeys("ZYX", "micrometer")
    assert_reads_as(
        tmp_path / "a.ome.tif", data, "TZYX", {"T": 7, "Z": 0.9, "Y": 0.3, "X": 0.2}, units
    )


def test_resolution_is_spacing_unless_it_is_print_dpi(tmp_path):
    path = tmp_path / "a.tif"
    data = make_noise(8, 9)
    tifffile.imwrite(path, data, resolution=(2e4, 2e4), resolutionunit="centimeter")
    assert_reads_as(path, data, "YX", {"Y": 5e-5, "X": 5e-5}, "centimeter")
    for resolution, unit in ((300, "inch"), (28.35, "centimeter")):
        tifffile.imwrite(path, data, resolution=(resolution,) * 2, resolutionunit=unit)
        assert_reads_as(path, data, "YX")


@pytest.mark.parametrize("shape", [(1, 5, 8, 9), (5, 1, 8, 9), (1, 5, 1, 8, 9, 1)])
def test_unnamed_axes_of_length_one_are_dropped(tmp_path, shape):
    tifffile.imwrite(tmp_path / "a.tif", make_noise(*shape))
    assert_reads_as(tmp_path / "a.tif", make_noise(5, 8, 9), "ZYX")


def test_two_unnamed_axes_require_axes(tmp_path):
    path = tmp_path / "a.tif"
    data = make_noise(5, 2, 8, 9)
    tifffile.imwrite(path, data)
    for axes in (None, "ZYX", "ZZYX", "ZQYX"):
        with pytest.raises(ValueError, match=r"a\.tif.*axes="):
            read_image(path, axes=axes)
    assert_reads_as(path, data, "ZCYX", axes="ZCYX")
    assert_reads_as(path, data.transpose(3, 1, 2, 0), "ZCYX", axes="XCYZ")


@pytest.mark.parametrize("compression", [None, "tiff_lzw", "tiff_adobe_deflate", "packbits"])
@pytest.mark.parametrize("mode", ["L", "RGB", "1"])
def test_libtiff_stack_with_many_strips_is_read(tmp_path, monkeypatch, compression, mode):
    monkeypatch.setattr(TiffImagePlugin, "WRITE_LIBTIFF", True)
    first, *other_planes = (
        Image.fromarray(plane).convert(mode) for plane in make_noise(5, 40, 50, dtype="u1")
    )
    first.save(
        tmp_path / "a.tif",
        save_all=True,
        append_images=other_planes,
        compression=compression,
        strip_size=99,
    )
    data = np.stack([first, *other_planes])
    assert_reads_as(tmp_path / "a.tif", data, "ZYXS"[: data.ndim])


def test_stage_position_axis_requires_axes(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", make_noise(5, 8, 9), metadata={"axes": "RYX"})
    with pytest.raises(ValueError, match="axes="):
        read_image(tmp_path / "a.tif")


def test_imagej_without_a_unit_has_no_slice_step(tmp_path):
    data = make_noise(5, 8, 9)
    metadata = {"axes": "ZYX"}
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(4, 4), metadata=metadata)
    assert_reads_as(tmp_path / "a.tif", data, "ZYX", {"Y": 0.25, "X": 0.25})


def test_appended_slices_form_one_stack(tmp_path):
    for plane in make_noise(5, 8, 9):
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    assert_reads_as(tmp_path / "a.tif", make_noise(5, 8, 9), "ZYX")


def test_several_images_require_series_but_thumbnail_does_not(tmp_path):
    with tifffile.TiffWriter(tmp_path / "two.ome.tif") as file:
        for step in (1, 2):
            file.write(
                make_noise(8, 9) * step, metadata={"PhysicalSizeX": step, "PhysicalSizeY": step}
            )
    with pytest.raises(ValueError, match="2 images.*series="):
        read_image(tmp_path / "two.ome.tif")
    assert_reads_as(
        tmp_path / "two.ome.tif",
        make_noise(8, 9) * 2,
        "YX",
        {"Y": 2, "X": 2},
        "micrometer",
        series=1,
    )

    data = make_noise(64, 64, 3, dtype=np.uint8)
    with tifffile.TiffWriter(tmp_path / "slide.ome.tif") as file:
        file.write(data, subifds=1, tile=(16, 16), compression="zlib")
        file.write(data[::2, ::2], subfiletype=1, tile=(16, 16), compression="zlib")
        file.write(data[::8, ::8])
    (coarse_level,) = assert_reads_as(tmp_path / "slide.ome.tif", data, "YXS").coarser_levels
    np.testing.assert_array_equal(coarse_level, data[::2, ::2])


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_transforms_are_composed_and_axes_sorted(tmp_path, version):
    data = make_noise(1, 9, 8, 5)
    group = zarr.open_group(tmp_path / "a.zarr", zarr_format=version)
    group.create_array("s0", data=data, chunks=(1, 4, 4, 4))
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "xyz"]
    steps = [
        {"type": "scale", "scale": [1, 2, 3, 4]},
        {"type": "translation", "translation": [0, 1, 0, 0]},
    ]
    pyramid = {"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": steps}]}
    pyramid["coordinateTransformations"] = [{"type": "scale", "scale": [1, 10, 10, 10]}]
    metadata = {"multiscales": [pyramid]}
    group.attrs.update(metadata if version == 2 else {"ome": metadata | {"version": "0.5"}})
    image = assert_reads_as(
        tmp_path / "a.zarr", data[0].T, "ZYX", {"Z": 40, "Y": 30, "X": 20}, "nanometer"
    )
    assert image.origin == {"Z": 0, "Y": 0, "X": 10}
    assert isinstance(read_image(tmp_path / "a.zarr").data, da.Array)


def test_plain_zarr_array_and_group_of_one_array_are_read(tmp_path):
    zarr.open_group(tmp_path / "a").create_array("0", data=make_noise(5, 8, 9))
    assert_reads_as(tmp_path / "a" / "0", make_noise(5, 8, 9), "ZYX")
    assert_reads_as(tmp_path / "a", make_noise(5, 8, 9), "ZYX")
    zarr.create_array(tmp_path / "b.zarr", data=make_noise(8, 9, 3))
    with pytest.raises(ValueError, match="color or space.*axes="):
        read_image(tmp_path / "b.zarr")
    assert_reads_as(tmp_path / "b.zarr", make_noise(8, 9, 3), "YXS", axes="YXS")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.img"])
@pytest.mark.parametrize("order", "<>")
def test_nifti_is_reversed_and_its_fourth_axis_is_time(tmp_path, name, order):
    data = make_noise(2, 5, 8, 9, dtype=np.int16)
    header = nib.Nifti1Header(endianness=order)
    volume = nib.Nifti1Image(data.T, np.diag([-0.5, 0.7, 3, 1]), header, dtype=np.int16)
    volume.header.set_xyzt_units("mm", "sec")
    volume.header["xyzt_units"] |= 64
    nib.save(volume, tmp_path / name)
    units = {"T": "second"} | dict.fromkeys("ZYX", "millimeter")
    assert_reads_as(tmp_path / name, data, "TZYX", {"T": 1, "Z": 3, "Y": 0.7, "X": 0.5}, units)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_intensities_are_scaled(tmp_path, name):
    nib.save(
        nib.Nifti2Image(make_noise(9, 8, 5) / 7 - 9, np.eye(4), dtype=np.int16), tmp_path / name
    )
    expected = nib.load(tmp_path / name).get_fdata().T
    np.testing.assert_allclose(read_image(tmp_path / name, lazy=True).data, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
def test_nrrd_spacing_is_the_length_of_each_direction(tmp_path, name, encoding):
    data = make_noise(5, 8, 9, 2, dtype=">i2")
    header = {"encoding": encoding, "space": "left-posterior-superior", "space units": ["mm"] * 3}
    header["space directions"] = np.array([[np.nan] * 3, [0.3, 0.4, 0], [-0.8, 0.6, 0], [0, 0, 3]])
    header["kinds"] = ["list", "domain", "domain", "domain"]
    nrrd.write(str(tmp_path / name), data, header, index_order="C")
    image = assert_reads_as(tmp_path / name, data, "ZYXC", {"Z": 3, "Y": 1, "X": 0.5}, "millimeter")
    np.testing.assert_allclose(image.affine[:3, 0], [-0.3, -0.4, 0])


def test_nrrd_spacings_field_is_read(tmp_path):
    header = {"spacings": [0.5, 2], "units": ["microns"] * 2}
    nrrd.write(str(tmp_path / "a.nrrd"), make_noise(8, 9), header, index_order="C")
    assert_reads_as(tmp_path / "a.nrrd", make_noise(8, 9), "YX", {"Y": 2, "X": 0.5}, "micrometer")


@pytest.mark.parametrize("samples", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_keeps_bit_depth(tmp_path, samples, dtype):
    data = make_noise(8, 9, *samples, dtype=dtype) * dtype(251)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(data))
    assert_reads_as(tmp_path / "a.png", data, "YXS"[: data.ndim])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(make_noise(8, 9, 3, dtype=np.uint8)).save(
        tmp_path / "a.jpg", exif=exif, dpi=(72, 72)
    )
    with Image.open(tmp_path / "a.jpg") as pillow_image:
        assert_reads_as(tmp_path / "a.jpg", np.array(ImageOps.exif_transpose(pillow_image)), "YXS")


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_palette_image_gives_indices(tmp_path, name):
    data = make_noise(8, 9, dtype=np.uint8)
    colors = make_noise(256, 3, dtype=np.uint8)
    pillow_image = Image.fromarray(data)
    pillow_image.putpalette(colors.tobytes())
    pillow_image.save(tmp_path / name)
    np.testing.assert_array_equal(assert_reads_as(tmp_path / name, data, "YX").palette, colors)


@pytest.mark.parametrize("options", [{"lossless": True}, {"quality": 80}])
@pytest.mark.parametrize("shape", [(8, 9), (8, 9, 3), (8, 9, 4)])
def test_webp_opens(tmp_path, shape, options):
    Image.fromarray(make_noise(*shape, dtype=np.uint8)).save(tmp_path / "a.webp", **options)
    with Image.open(tmp_path / "a.webp") as pillow_image:
        assert_reads_as(tmp_path / "a.webp", np.array(pillow_image), "YXS")


@pytest.mark.parametrize(("mode", "key"), [("P", 7), ("L", 7), ("RGB", (7, 7, 7))])
def test_png_transparency_becomes_alpha(tmp_path, mode, key):
    data = np.array([[0, 7], [7, 200]], np.uint8)
    Image.fromarray(data).convert(mode).save(tmp_path / "a.png", transparency=key)
    image = read_image(tmp_path / "a.png")
    samples = image.data if image.palette is None else image.palette[image.data]
    np.testing.assert_array_equal(samples[..., -1], [[255, 0], [0, 255]])
