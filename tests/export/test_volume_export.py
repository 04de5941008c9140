"""Meshes, checked with trimesh, and 3D Slicer segmentations, checked with SimpleITK."""

import dask.array as da
import numpy as np
import pytest
import SimpleITK
import trimesh
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers, nothing
from numpy.testing import assert_allclose, assert_array_equal

import napari_graphseg as gs
from napari_graphseg.cli import main
from napari_graphseg.core.progress import ignore_progress
from napari_graphseg.export import mesh_formats
from napari_graphseg.export.surfaces import iter_surfaces

AWKWARD_NAME = "Zelle ä\nSegment9_Name:=x\\n"
OBLIQUE_AFFINE = np.array([[0, 0.6, 2.4, 10], [0.5, 0, 0, -20], [0, -0.8, 1.8, 30], [0, 0, 0, 1]])
RAS_TO_LPS = np.array([-1, -1, 1])


@pytest.fixture
def labels():
    """A hollow block at the border, a block that touches it, and one voxel."""
    volume = np.zeros((8, 10, 14), np.uint32)
    volume[:6, :7, :6] = 2
    volume[2:4, 2:4, 2:4] = 0
    volume[1:5, 2:8, 6:11] = 5
    volume[7, 9, 13] = 4_000_000_000
    return volume


@given(
    arrays(bool, array_shapes(min_dims=3, max_dims=3, max_side=6), fill=nothing()).filter(np.any)
)
def test_surface_is_watertight_with_the_volume_of_its_voxels(mask):
    (surface,) = iter_surfaces(mask.astype(np.uint8), ignore_progress)
    mesh = trimesh.Trimesh(surface.vertices, surface.faces)
    assert mesh.is_volume
    assert mesh.volume == pytest.approx(mask.sum(), rel=0.02)


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".obj"])
def test_meshes_are_in_world_coordinates(labels, tmp_path, suffix):
    like = gs.ImageFile(labels, "ZYX", affine=OBLIQUE_AFFINE)
    voxel_volume = abs(np.linalg.det(OBLIQUE_AFFINE))
    paths = gs.export_objects(
        tmp_path / f"a{suffix}", labels, like, names={5: "../b"}, separate=True
    )
    assert [path.stem for path in paths] == ["a-2", "a-5-b", "a-4000000000"]
    for path, label_id in zip(paths, np.unique(labels)[1:], strict=True):
        mesh = trimesh.load_mesh(path)
        indices = np.argwhere(labels == label_id)
        centroid = OBLIQUE_AFFINE[:3] @ [*indices.mean(axis=0)[::-1], 1]
        assert mesh.is_volume
        assert mesh.volume == pytest.approx(len(indices) * voxel_volume, rel=0.02)
        assert_allclose(mesh.center_mass, centroid * RAS_TO_LPS, atol=0.05)
    (path,) = gs.export_objects(tmp_path / f"all{suffix}", da.from_array(labels, 4), like)
    mesh = trimesh.load_mesh(path)
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(np.count_nonzero(labels) * voxel_volume, rel=0.02)


def test_combined_meshes_identify_their_objects(labels, tmp_path):
    (path,) = gs.export_objects(tmp_path / "a.obj", labels, names={5: "b\nv 0 0 0"})
    names = [line for line in path.read_text().splitlines() if line.startswith("o ")]
    assert names == ["o label-2", "o label-5-b_v_0_0_0", "o label-4000000000"]
    (path,) = gs.export_objects(tmp_path / "a.ply", labels)
    vertices = trimesh.load_mesh(path, process=False).metadata["_ply_raw"]["vertex"]["data"]
    assert set(vertices["label"]) == {2, 5, 4_000_000_000}


def test_time_series_gives_one_mesh_for_each_frame(labels, tmp_path):
    paths = gs.export_objects(tmp_path / "a.stl", np.stack([labels, 0 * labels, labels]))
    assert [path.name for path in paths] == ["a-t0.stl", "a-t2.stl"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.stl", np.ones((4, 4)), "needs a volume"),
        ("a.seg.nrrd", np.ones((2, 4, 4, 4)), "holds one volume"),
        ("a.zip", np.zeros((4, 4)), "no object"),
        ("a.zip", np.full((4, 4), 0.5), "fractional"),
        ("a.txt", np.ones((4, 4)), "suffix must be"),
    ],
)
def test_unsuitable_labels_are_refused(tmp_path, name, data, message):
    with pytest.raises(gs.InvalidInputError, match=message):
        gs.export_objects(tmp_path / name, data)
    assert not list(tmp_path.iterdir())


def test_segmentation_has_geometry_names_and_colors(labels, tmp_path):
    labels = labels.clip(0, 9)
    like = gs.ImageFile(labels, "ZYX", affine=OBLIQUE_AFFINE)
    metadata = {"names": {2: "liver", 5: AWKWARD_NAME}, "colors": {2: (1, 0.5, 0)}}
    (path,) = gs.export_objects(tmp_path / "a.seg.nrrd", labels, like, **metadata)
    image = SimpleITK.ReadImage(path)
    assert_array_equal(SimpleITK.GetArrayFromImage(image), labels)
    position = image.TransformIndexToPhysicalPoint((3, 2, 1))
    assert_allclose(position, OBLIQUE_AFFINE[:3] @ [3, 2, 1, 1] * RAS_TO_LPS)
    assert image.GetMetaData("Segment0_Color") == "1 0.5 0"
    assert image.GetMetaData("Segment1_LabelValue") == "5"
    assert image.GetMetaData("Segment1_Name") == AWKWARD_NAME
    seeds = gs.read_seeds(path, like)
    assert seeds.label_names == {2: "liver", 5: AWKWARD_NAME, 9: "Segment_9"}
    assert seeds.colors[2] == (1, 0.5, 0)

    assert main(["export", str(path), "-o", str(tmp_path / "b.ply"), "--separate"]) == 0
    assert (tmp_path / "b-2-liver.ply").exists()


def test_segmentation_of_a_plane_has_three_axes(tmp_path):
    (path,) = gs.export_objects(tmp_path / "a.seg.nrrd", np.eye(4, 5, dtype=int))
    assert SimpleITK.ReadImage(path).GetSize() == (5, 4, 1)


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".obj"])
def test_file_is_independent_of_the_chunk_size(labels, tmp_path, monkeypatch, suffix):
    (path,) = gs.export_objects(tmp_path / f"a{suffix}", labels)
    expected = path.read_bytes()
    monkeypatch.setattr(mesh_formats, "_ROWS_PER_CHUNK", 7)
    gs.export_objects(path, labels)
    assert path.read_bytes() == expected


def test_stl_normals_point_outward(labels, tmp_path):
    (path,) = gs.export_objects(tmp_path / "a.stl", labels)
    with open(path, "rb") as file:
        stored_normals = trimesh.exchange.stl.load_stl(file)["face_normals"]
    expected, _ = trimesh.triangles.normals(trimesh.load_mesh(path).triangles)
    assert_allclose(stored_normals, expected, atol=1e-4)


def test_obj_resolves_voxels_in_a_large_unit(labels, tmp_path):
    like = gs.ImageFile(labels, "ZYX").with_spacing((2e-9, 1e-9, 1e-9), "m")
    (path,) = gs.export_objects(tmp_path / "a.obj", labels, like)
    mesh = trimesh.load_mesh(path, process=False).apply_scale(1e9)
    assert mesh.volume == pytest.approx(2 * np.count_nonzero(labels), rel=0.02)


@given(arrays(np.uint8, array_shapes(min_dims=3, max_dims=3, max_side=5), elements=integers(0, 3)))
def test_each_label_has_the_surface_of_its_own_mask(labels):
    surfaces = list(iter_surfaces(labels, ignore_progress))
    assert [surface.label_id for surface in surfaces] == sorted(set(labels.flat) - {0})
    for surface in surfaces:
        (expected,) = iter_surfaces(np.uint8(labels == surface.label_id), ignore_progress)
        assert_array_equal(surface.vertices[surface.faces], expected.vertices[expected.faces])
