"""ImageJ ROI sets and GeoJSON, checked with other readers than ours, and read as annotations."""

import json
import zipfile

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from roifile import ROI_TYPE, ImagejRoi, roiread, roiwrite
from skimage.draw import polygon2mask

import napari_graphseg as gs
from napari_graphseg.cli import main
from napari_graphseg.export.outlines import trace_outlines
from napari_graphseg.io import read_mask
from napari_graphseg.io.annotations.priors import read_prior

AWKWARD_NAME = '../=Zelle ä\n"x": 1\\n 🙂'
PLANE = gs.ImageFile(np.zeros((20, 30)), "YX")


@pytest.fixture
def series():
    """Labels with the axes TZYX, with holes, corner contacts and an id above 16 bits."""
    values = np.random.default_rng(0).choice([0, 3, 70_000], (2, 3, 9, 11), p=[0.3, 0.5, 0.2])
    values[1, 1] = 0
    values[1, 1, 2:5, 3:9] = 3
    return values


def create_feature(geometry, **properties):
    mapping = shapely.geometry.mapping(geometry)
    return {"type": "Feature", "geometry": mapping, "properties": properties}


def write_features(directory, *features):
    path = directory / "features.geojson"
    path.write_text(json.dumps(features))
    return path


@given(
    arrays(
        np.uint8,
        array_shapes(min_dims=2, max_dims=2, max_side=9),
        elements=st.integers(0, 2),
        fill=st.nothing(),
    )
)
def test_outlines_are_valid_and_equal_the_union_of_pixels(plane):
    outlines = trace_outlines(plane)
    assert set(outlines.polygons) == set(plane.ravel()) - {0}
    for label_id, polygons in outlines.polygons.items():
        rings = [list(map(outlines.get_ring, polygon)) for polygon in polygons]
        outline = shapely.MultiPolygon([(shell, holes) for shell, *holes in rings])
        assert all(polygon.exterior.is_ccw for polygon in outline.geoms)
        rows, columns = np.nonzero(plane == label_id)
        assert outline.is_valid
        assert outline.equals(shapely.union_all(shapely.box(columns, rows, columns + 1, rows + 1)))


def test_roi_set_rasterizes_to_the_labels(series, tmp_path):
    (path,) = gs.export_objects(tmp_path / "rois.zip", series, names={3: AWKWARD_NAME})
    actual = np.zeros_like(series)
    for roi in roiread(path):
        rings = [polygon2mask((9, 11), ring[:, ::-1] - 0.5) for ring in roi.coordinates(multi=True)]
        plane = actual[roi.t_position - 1, roi.z_position - 1]
        plane[np.logical_xor.reduce(rings)] = roi.properties["graphseg_label"]
    assert_array_equal(actual, series)
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist()[0] == "t1-z1-label-3-Zelle_ä_x_1_n.roi"


def test_geojson_has_planes_classes_and_calibration(series, tmp_path):
    like = gs.ImageFile(series, "TZYX", origin={"X": 10.0}).with_spacing((2, 0.5, 0.25), "um")
    (path,) = gs.export_objects(tmp_path / "a.geojson", series, like, classes={3: "tumor"})
    collection = json.loads(path.read_text())
    for feature in collection["features"]:
        position = feature["geometry"]["plane"]
        mask = series[position["t"], position["z"]] == feature["properties"]["label"]
        assert shapely.geometry.shape(feature["geometry"]).area == mask.sum()
    assert collection["features"][0]["properties"]["classification"] == {"name": "tumor"}
    matrix = np.array(collection["calibration"]["pixel_to_world"])
    assert_allclose(matrix @ [4.5, 2.5, 1, 1], [11, 1, 2])


@pytest.mark.parametrize("suffix", [".zip", ".geojson"])
def test_export_reads_back_as_seeds_prior_and_mask(series, tmp_path, suffix):
    like = gs.ImageFile(series, "TZYX")
    (path,) = gs.export_objects(tmp_path / f"a{suffix}", series, names={3: AWKWARD_NAME})
    seeds = gs.read_seeds(path, like)
    assert_array_equal(seeds.data, series)
    assert seeds.label_names == {3: AWKWARD_NAME}
    assert_array_equal(read_prior(path, like), series)
    assert_array_equal(read_mask(path, like), series != 0)


def test_qupath_classes_are_seeds_and_its_objects_are_a_prior(tmp_path):
    path = write_features(
        tmp_path,
        create_feature(shapely.box(2, 2, 4, 4), classification={"name": "Tumor"}),
        create_feature(shapely.box(0, 0, 10, 10), classification={"name": "Stroma"}),
        create_feature(
            shapely.LineString([(15, 5.5), (25, 5.5)]), classification={"name": "Tumor"}
        ),
        create_feature(shapely.Point(20.2, 15.7), classification={"name": "Stroma"}),
    )
    pixels = ([3, 8, 5, 15, 4], [3, 8, 20, 20, 20])
    seeds = gs.read_seeds(path, PLANE)
    assert seeds.class_names == {1: "stroma", 2: "tumor"}
    assert seeds.data[pixels].tolist() == [2, 1, 2, 1, 0]
    assert read_prior(path, PLANE)[pixels].tolist() == [1, 2, 3, 4, 0]


def test_imagej_shapes_are_placed_on_their_slices(tmp_path):
    bounds = {"left": 4, "top": 2, "right": 14, "bottom": 8}
    rois = [
        ImagejRoi(roitype=ROI_TYPE.RECT, name="0001-0005-0009", **bounds),
        ImagejRoi(roitype=ROI_TYPE.OVAL, name="0005-0009", position=2, **bounds),
        ImagejRoi(roitype=ROI_TYPE.LINE, name="0001-0002", x1=1, y1=1, x2=5, y2=1, z_position=3),
    ]
    roiwrite(tmp_path / "a.zip", rois)
    actual = gs.read_seeds(tmp_path / "a.zip", gs.ImageFile(np.zeros((3, 20, 30)), "ZYX")).data
    rows, columns = np.ogrid[:20, :30]
    expected = np.zeros_like(actual)
    expected[0, 2:8, 4:14] = 1
    expected[1] = 2 * (((rows - 4.5) / 3) ** 2 + ((columns - 8.5) / 5) ** 2 < 1)
    expected[2, 1, 1:6] = 3
    assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([create_feature(shapely.box(100, 100, 110, 110))], "outside the image"),
        (
            [create_feature(shapely.Point(1, 1), name="a"), create_feature(shapely.Point(2, 2))],
            "no class",
        ),
        (
            [{"geometry": {"type": "Point", "coordinates": [1, 1], "plane": {"z": 4}}}],
            "index 4 along Z",
        ),
        ([{"geometry": {"type": "Polygon"}}, 5], "corrupt"),
        ([], "no outline"),
    ],
)
def test_invalid_geojson_names_the_cause(tmp_path, features, message):
    with pytest.raises(gs.FileFormatError, match=message):
        gs.read_seeds(write_features(tmp_path, *features), PLANE)


@pytest.mark.parametrize("suffix", [".zip", ".geojson", ".stl", ".ply", ".obj", ".seg.nrrd"])
def test_export_replaces_only_its_own_format(series, tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("raw.tif", "data")
    with pytest.raises(gs.OverwriteError):
        gs.export_objects(path, series[0])
    gs.export_objects(path, series[0], overwrite=True)
    assert gs.export_objects(path, series[1]) == [path]


def test_command_exports_a_batch(series, tmp_path):
    for name, labels in zip("ab", series, strict=True):
        gs.write_labels(tmp_path / f"{name}.ome.tif", labels)
    assert main(["export", str(tmp_path), "-o", str(tmp_path / "out" / "{name}.zip")]) == 0
    seeds = gs.read_seeds(tmp_path / "out" / "b.zip", gs.ImageFile(series[1], "ZYX"))
    assert_array_equal(seeds.data, series[1])


@pytest.mark.parametrize("left", [3, 40_000, 70_000])
def test_roi_has_its_coordinates_and_metadata_at_any_offset(tmp_path, left):
    labels = np.zeros((2, 2, left + 2), np.uint8)
    labels[1, 1, left:] = 9
    metadata = {"names": {9: "𠀀a"}, "colors": {9: (1, 0, 0.2)}}
    (roi,) = roiread(gs.export_objects(tmp_path / "a.zip", labels, **metadata)[0])
    (ring,) = roi.coordinates(multi=True)
    assert shapely.Polygon(ring).equals(shapely.box(left, 1, left + 2, 2))
    assert (roi.name, roi.position, roi.z_position) == ("z2-label-9-𠀀a", 2, 2)
    assert roi.stroke_color == bytes([255, 255, 0, 51])
