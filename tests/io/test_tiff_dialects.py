"""The geometry, axes and series of TIFF files from ImageJ, Micro-Manager, OME and scripts."""

import json
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_graphseg.errors import FileFormatError
from napari_graphseg.io import ImageFile, read_image, write_image, write_labels

OME_ROOT = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"{}>{}</OME>'
STACK = np.random.default_rng(0).integers(0, 250, (5, 8, 9), dtype=np.uint8)


def write_imagej(path, resolution, **keys):
    metadata = {"axes": "ZYX", **keys}
    tifffile.imwrite(path, STACK, imagej=True, resolution=(resolution,) * 2, metadata=metadata)


def format_ome_image(children, depth=5, attributes=""):
    return (
        '<Image><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="9" SizeY="8" SizeC="1" '
        f'SizeT="1" SizeZ="{depth}" {attributes}>{children}</Pixels></Image>'
    )


def write_micro_manager(path, stacks, position_count):
    """Write {position: (Z, Y, X) array} in Micro-Manager's layout: 162-byte IFDs, an index map."""
    summary = {"MicroManagerVersion": "2.0", "Frames": 1, "Slices": 5, "Positions": position_count}
    summary_json = json.dumps(summary).encode().ljust(200)
    plane = '<Plane TheZ="0" PositionX="{}" PositionXUnit="mm"/>'
    sizes = 'PhysicalSizeX="0.5" PhysicalSizeY="0.5" PhysicalSizeZ="2"'
    images = [format_ome_image(plane.format(n), attributes=sizes) for n in range(position_count)]
    xml = OME_ROOT.format("", "".join(images)).encode() + b"\0"
    content = bytearray(40) + summary_json
    blobs = [xml, struct.pack("<II", 20000, 1), b'{"Camera": "Demo"}\0']
    xml_offset, resolution_offset, json_offset = np.cumsum([len(content), *map(len, blobs[:2])])
    content += b"".join(blobs)
    link_offset = 4
    index_map = []
    for position, stack in stacks.items():
        for z_index, pixels in enumerate(stack):
            offset = len(content)
            struct.pack_into("<I", content, link_offset, offset)
            tags = [(256, 4, 1, 9), (257, 4, 1, 8), (258, 3, 1, 8), (259, 3, 1, 1), (262, 3, 1, 1)]
            tags += [(270, 2, len(xml), xml_offset), (273, 4, 1, offset + 162), (278, 4, 1, 8)]
            tags += [(279, 4, 1, 72), *((code, 5, 1, resolution_offset) for code in (282, 283))]
            tags += [(296, 3, 1, 3), (51123, 2, len(blobs[2]), json_offset)]
            content += struct.pack("<H", 13) + b"".join(struct.pack("<HHII", *t) for t in tags)
            link_offset = len(content)
            content += bytes(4) + pixels.tobytes()
            index_map.append(struct.pack("<5I", 0, z_index, 0, position, offset))
    content[:4] = b"II*\0"
    header = (54773648, len(content), 483765892, 0, 99384722, 0, 2355492, len(summary_json))
    struct.pack_into("<8I", content, 8, *header)
    path.write_bytes(content + struct.pack("<II", 3453623, len(index_map)) + b"".join(index_map))


def test_micro_manager_positions_are_series_with_the_ome_geometry(tmp_path):
    path = tmp_path / "a_MMStack.ome.tif"
    write_micro_manager(path, {0: STACK, 1: STACK + 1}, position_count=2)
    with tifffile.TiffFile(path) as tiff:
        assert tiff.series[0].kind == "mmstack"
    with pytest.raises(FileFormatError, match="2 images") as caught:
        read_image(path)
    assert caught.value.parameter == "series"
    image = read_image(path, series=1)
    np.testing.assert_array_equal(image.data, STACK + 1)
    assert image.spacing == {"Z": 2, "Y": 0.5, "X": 0.5}
    assert image.origin == pytest.approx({"X": 1000})


@pytest.mark.parametrize("positions", [(0, 1), (1,)])
def test_a_micro_manager_position_file_opens_its_own_position(tmp_path, positions):
    for position in positions:
        path = tmp_path / f"a_MMStack_Pos{position}.ome.tif"
        write_micro_manager(path, {position: STACK + position}, position_count=2)
    image = read_image(tmp_path / "a_MMStack_Pos1.ome.tif")
    np.testing.assert_array_equal(image.data, STACK + 1)
    assert image.origin == pytest.approx({"X": 1000})


@pytest.mark.parametrize(("unit", "resolution"), [("um", 20000), ("micron", 20000), ("micron", 2)])
def test_imagej_unit_beside_a_resolution_in_centimeters(tmp_path, unit, resolution):
    tifffile.imwrite(
        tmp_path / "a.tif",
        STACK,
        metadata=None,
        resolution=(resolution,) * 2,
        resolutionunit="centimeter",
        description=f"ImageJ=1.53\nimages=5\nslices=5\nunit={unit}\nspacing=2.0\n",
    )
    image = read_image(tmp_path / "a.tif")
    assert image.spacing == pytest.approx({"Z": 2, "Y": 0.5, "X": 0.5})
    assert image.units == dict.fromkeys("ZYX", "micrometer")


@pytest.mark.parametrize(
    ("unit", "resolution", "expected"),
    [("um", 1, 1), ("um", 10, 1), ("cm", 1e4, None), ("nm", 1 / 650, None), ("mm", 2000, None)],
)
def test_imagej_implies_a_z_step_only_where_it_is_plausible(tmp_path, unit, resolution, expected):
    write_imagej(tmp_path / "a.tif", resolution, unit=unit)
    assert read_image(tmp_path / "a.tif").spacing.get("Z") == expected


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".ome.zarr"])
def test_an_unknown_z_step_is_not_written(tmp_path, suffix):
    like = ImageFile(STACK, "ZYX", {"Y": 0.5, "X": 0.5}, dict.fromkeys("YX", "micrometer"))
    write_labels(tmp_path / f"a{suffix}", STACK, like)
    assert read_image(tmp_path / f"a{suffix}").spacing == like.spacing


def test_imagej_origin_is_the_index_of_world_zero(tmp_path):
    write_imagej(tmp_path / "a.tif", 4, unit="um", spacing=2, xorigin=-20, yorigin=8, zorigin=-1)
    assert read_image(tmp_path / "a.tif").origin == {"Z": 2, "Y": -2, "X": 5}


def test_svs_states_microns_per_pixel(tmp_path):
    description = "Aperio Image Library v12\n16x16 JPEG/RGB Q=70|AppMag = 20|MPP = 0.4990"
    pixels = np.zeros((16, 16, 3), np.uint8)
    tifffile.imwrite(
        tmp_path / "a.svs", pixels, description=description, metadata=None, tile=(16, 16)
    )
    assert read_image(tmp_path / "a.svs").spacing == {"Y": 0.499, "X": 0.499}


@pytest.mark.parametrize("suffix", [".qptiff", ".stk", ".tf8", ".scn", ".ndpi"])
def test_tiff_containers_open_by_suffix(tmp_path, suffix):
    tifffile.imwrite(tmp_path / "a.tif", STACK, bigtiff=suffix in (".tf8", ".ndpi"))
    path = (tmp_path / "a.tif").rename(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_image(path).data, STACK)


@pytest.mark.parametrize("metadata_name", ["a.companion.ome", "z0.ome.tif"])
@pytest.mark.parametrize("lazy", [False, True])
def test_any_file_of_a_multi_file_ome_tiff_opens_all_of_it(tmp_path, metadata_name, lazy):
    reference = '<TiffData FirstZ="{0}" IFD="0"><UUID FileName="z{0}.ome.tif">{0}</UUID></TiffData>'
    image_xml = format_ome_image("".join(map(reference.format, range(5))), 5, 'PhysicalSizeX="2"')
    is_companion = metadata_name.endswith(".ome")
    xml = OME_ROOT.format(' UUID="c"' if is_companion else ' UUID="0"', image_xml)
    for index, plane in enumerate(STACK):
        name = f"z{index}.ome.tif"
        stub = OME_ROOT.format(f' UUID="{index}"', f'<BinaryOnly MetadataFile="{metadata_name}"/>')
        description = xml if name == metadata_name else stub
        tifffile.imwrite(tmp_path / name, plane, description=description, metadata=None)
    if is_companion:
        (tmp_path / metadata_name).write_text(xml + "\n")
    for name in (metadata_name, "z3.ome.tif"):
        image = read_image(tmp_path / name, lazy=lazy)
        np.testing.assert_array_equal(image.data, STACK)
        assert image.spacing == {"X": 2}
        assert {tmp_path / metadata_name, tmp_path / "z4.ome.tif"} <= set(image.files)
    (tmp_path / metadata_name).unlink()
    with pytest.raises(FileFormatError, match=f"{metadata_name}, is missing"):
        read_image(tmp_path / "z3.ome.tif")


def test_a_much_smaller_second_image_needs_series(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(STACK[0])
        file.write(STACK, metadata={"axes": "CYX"})
    with pytest.raises(FileFormatError, match="2 images"):
        read_image(tmp_path / "a.ome.tif")


def test_a_tiff_pyramid_level_covers_the_same_extent(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 250, (64, 64), dtype=np.uint8)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(pixels, subifds=1, metadata={"PhysicalSizeX": 2, "PhysicalSizeY": 2})
        file.write(pixels[::4, ::4], subfiletype=1)
    image = read_image(tmp_path / "a.ome.tif", level=1)
    np.testing.assert_array_equal(image.data, pixels[::4, ::4])
    assert image.spacing == {"Y": 8, "X": 8}
    assert image.origin == {"Y": 3, "X": 3}
    with pytest.raises(FileFormatError, match="2 pyramid levels") as caught:
        read_image(tmp_path / "a.ome.tif", level=2)
    assert caught.value.parameter == "level"


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "axes"),
    [
        ((4, 64, 64), "u2", {"photometric": "rgb", "planarconfig": "separate"}, "CYX"),
        ((3, 64, 64), "f4", {"photometric": "rgb", "planarconfig": "separate"}, "ZYX"),
        ((64, 80, 2), "u2", {}, "YXC"),
        ((64, 80, 5), "u2", {}, "YXC"),
        ((64, 80, 12), "u1", {}, "YXC"),
        ((64, 80, 4), "u1", {}, "YXC"),
    ],
)
def test_ambiguous_script_arrays_need_axes(tmp_path, shape, dtype, options, axes):
    data = np.random.default_rng(0).integers(0, 250, shape).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", data, **options)
    with pytest.raises(FileFormatError, match="axes=") as caught:
        read_image(tmp_path / "a.tif")
    assert caught.value.parameter == "axes"
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif", axes=axes).data, data)


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "expected"),
    [
        ((8, 9, 3), "u1", {}, "YXS"),
        ((8, 9, 4), "u1", {}, "YXS"),
        ((8, 9, 4), "u2", {}, "YXC"),
        ((8, 9, 3), "u2", {"metadata": None, "description": "ImageJ=1.53\n"}, "YXC"),
    ],
)
def test_samples_are_color_or_channels(tmp_path, shape, dtype, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", np.full(shape, 255, dtype), photometric="rgb", **options)
    assert read_image(tmp_path / "a.tif").axes == expected


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif"])
def test_channel_names_are_written_and_read(tmp_path, suffix):
    image = ImageFile(np.stack([STACK] * 2), "CZYX", channel_names=("DAPI", "α-tubulin"))
    write_image(tmp_path / f"a{suffix}", image)
    assert read_image(tmp_path / f"a{suffix}").channel_names == image.channel_names


def test_plain_tif_labels_are_an_imagej_hyperstack(tmp_path):
    labels = np.stack([STACK] * 2).astype(np.int32) * 200
    units = {"T": "second"} | dict.fromkeys("ZYX", "micrometer")
    like = ImageFile(labels, "TZYX", {"T": 3, "Z": 2.0, "Y": 0.5, "X": 0.25}, units)
    write_labels(tmp_path / "a.tif", labels, like)
    with Image.open(tmp_path / "a.tif") as pillow_image:
        keys = set(pillow_image.tag_v2[270].split())
        assert {"slices=5", "frames=2", "spacing=2.0", "unit=um", "finterval=3"} <= keys
        assert (pillow_image.tag_v2[282], pillow_image.tag_v2[283]) == (4, 2)
        pillow_image.seek(6)
        np.testing.assert_array_equal(pillow_image, labels[1, 1])
    write_labels(tmp_path / "b.tif", labels * 200, like)
    with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
        assert tiff.is_ome
        np.testing.assert_array_equal(tiff.asarray(), labels * 200)


def test_an_unknown_unit_is_not_written_as_pixel(tmp_path):
    write_labels(tmp_path / "a.ome.tif", STACK, ImageFile(STACK, "ZYX").with_spacing([2, 1, 1]))
    assert 'PhysicalSizeZUnit="reference frame"' in tifffile.tiffcomment(tmp_path / "a.ome.tif")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["DAPI", "GFP"], ("DAPI", "GFP")), (["c:1/2 - a.czi #1", "c:2/2 - a.czi #1"], ())],
)
def test_slice_labels_name_channels_unless_they_are_positions(tmp_path, labels, expected):
    metadata = {"axes": "CYX", "Labels": labels}
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 8, 9), "u1"), imagej=True, metadata=metadata)
    assert read_image(tmp_path / "a.tif").channel_names == expected
