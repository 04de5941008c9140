"""Outputs that destroy no data, ids that agree across a batch, and errors that name their flag."""

import csv
import os
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from napari_graphseg.io import ImageFile, read_image, write_image

METHOD_FLAG = "-m random-walker"


@pytest.mark.parametrize("output", ["experiment.zarr", "experiment.zarr/"])
def test_zarr_hierarchy_is_replaced_only_with_overwrite(graphseg, disk, output):
    zarr.open_group("experiment.zarr", mode="w")["raw/day1"] = disk.image
    files = sorted(Path("experiment.zarr").rglob("*"))
    command = f"segment disk.tif seeds.tif -o {output} {METHOD_FLAG}"
    assert "--overwrite" in graphseg.get_error_line(command)
    assert sorted(Path("experiment.zarr").rglob("*")) == files
    graphseg(f"{command} --overwrite")
    graphseg(command)
    assert np.mean(np.asarray(read_image("experiment.zarr").data) == disk.truth) > 0.95


def test_labels_are_written_to_label_group(graphseg, disk):
    write_image("a.ome.zarr", ImageFile(disk.image, "YX"))
    graphseg(f"segment a.ome.zarr seeds.tif -o a.ome.zarr/labels/cells {METHOD_FLAG}")
    assert np.mean(np.asarray(read_image("a.ome.zarr/labels/cells").data) == disk.truth) > 0.95
    np.testing.assert_array_equal(read_image("a.ome.zarr").data, disk.image)


@pytest.mark.parametrize(
    "command", ["segment disk.tif seeds.tif -o out.tif --table", "score seeds.tif seeds.tif -o"]
)
def test_table_never_replaces_an_image(graphseg, disk, command):
    shutil.copy("disk.tif", "other.tif")
    assert ".csv" in graphseg.get_error_line(f"{command} other.tif")
    np.testing.assert_array_equal(tifffile.imread("other.tif"), disk.image)
    assert not Path("out.tif").exists()


def test_unusable_output_path_is_a_user_error(graphseg, disk):
    assert "is empty" in graphseg.get_error_line("segment disk.tif seeds.tif --output=", 2)
    os.symlink("loop.tif", "loop.tif")
    assert "symbolic links: loop.tif" in graphseg.get_error_line(
        "segment disk.tif seeds.tif -o loop.tif"
    )


def test_internal_error_keeps_its_traceback(graphseg, disk, monkeypatch):
    def raise_error(*arguments, **options):
        raise ValueError("operands could not be broadcast")

    monkeypatch.setattr("napari_graphseg.session.segment", raise_error)
    stderr = graphseg("segment disk.tif seeds.tif -o out.tif", 1).err
    assert "in raise_error" in stderr
    assert "Unexpected ValueError" in stderr


def test_error_names_the_flag_that_resolves_it(graphseg, disk):
    Path("a.csv").write_text("axis-0,axis-1,label\n1,1,1\n12,15,2")
    command = f"segment disk.tif a.csv -o out.tif --spacing 0.5,0.5 {METHOD_FLAG}"
    assert graphseg.get_error_line(command).endswith("See --points-in.")
    graphseg(f"{command} --points-in units")
    assert tifffile.imread("out.tif")[24, 30] == 2


def test_level_flag_selects_pyramid_level(graphseg, disk):
    with tifffile.TiffWriter("pyramid.ome.tif") as writer:
        writer.write(disk.image.repeat(2, 0).repeat(2, 1), subifds=1, tile=(16, 16))
        writer.write(disk.image, subfiletype=1, tile=(16, 16))
    graphseg(f"segment pyramid.ome.tif seeds.tif -o out.tif --level 1 {METHOD_FLAG}")
    assert np.mean(tifffile.imread("out.tif") == disk.truth) > 0.95
    assert "--level" in graphseg.get_error_line(
        "segment pyramid.ome.tif seeds.tif -o out.tif --level 2"
    )


def test_frame_with_one_label_is_skipped_and_reported(graphseg, disk):
    options = {"imagej": True, "metadata": {"axes": "TYX"}}
    seeds = np.stack([disk.seeds, disk.seeds == 1, disk.seeds])
    tifffile.imwrite("movie.tif", np.stack([disk.image] * 3), **options)
    tifffile.imwrite("seeds.tif", seeds, **options)
    command = f"segment movie.tif seeds.tif -o out.tif {METHOD_FLAG}"
    assert "frames with only one label stay 0: 1" in graphseg(command).out
    assert read_image("out.tif").data[:, 24, 30].tolist() == [2, 0, 2]
    tifffile.imwrite("seeds.tif", np.minimum(seeds, 1), **options)
    assert "Frame 0: " in graphseg.get_error_line(command)


@pytest.mark.parametrize(
    "classes",
    [("background", "cell", "nucleus"), ("0", "1", "2"), ("#ff0000", "#00ff00", "#0000ff")],
)
@pytest.mark.parametrize("omitted", [0, 1])
def test_class_ids_agree_across_batch(graphseg, disk, classes, omitted):
    Path("seeds").mkdir()
    positions = [(2, 2), (58, 42), (30, 24)]
    for name, omitted_index in {"a": None, "b": omitted}.items():
        shutil.copy("disk.tif", f"{name}.tif")
        points = [(*positions[i], classes[i]) for i in range(3) if i != omitted_index]
        if classes[0].startswith("#"):
            color_image = Image.new("RGB", (64, 48))
            for x, y, color in points:
                color_image.paste(color, (x, y, x + 4, y + 4))
            color_image.save(f"seeds/{name}.png")
        else:
            rows = [f"{x},{y},{class_name}" for x, y, class_name in points]
            Path(f"seeds/{name}.csv").write_text("\n".join(["x,y,class", *rows]))
    graphseg(f"segment a.tif b.tif seeds -o out/{{name}}.tif --table out/ {METHOD_FLAG}")
    for name in "ab":
        assert tifffile.imread(f"out/{name}.tif")[24, 30] == 3
        rows = list(csv.DictReader(Path(f"out/{name}-table.csv").read_text().splitlines()))
        assert (rows[-1]["label"], rows[-1]["class"]) == ("3", classes[2])
        with tifffile.TiffFile(f"out/{name}.tif") as tiff:
            assert f'"3": "{classes[2]}"' in tiff.imagej_metadata["Info"]


def test_class_ids_flag_sets_label_ids(graphseg, disk):
    Path("a.csv").write_text("x,y,class\n2,2,background\n30,24,nucleus")
    graphseg(f"segment disk.tif a.csv -o out.tif --class-ids background=1,nucleus=7 {METHOD_FLAG}")
    assert np.unique(tifffile.imread("out.tif")).tolist() == [1, 7]


def test_seeds_and_earlier_labels_stay_aligned_when_spacing_is_overridden(graphseg, disk):
    affine = nib.affines.from_matvec(np.eye(3), [5, 6, 7])
    for name, array in {"image": disk.image, "seeds": disk.seeds}.items():
        nib.save(nib.Nifti1Image(np.stack([array] * 3).T, affine), f"{name}.nii")
    options = f"--spacing 4,0.5,0.5 {METHOD_FLAG}"
    graphseg(f"segment image.nii seeds.nii -o out.nii {options}")
    graphseg(f"segment image.nii out.nii -o again.nii {options}")
    assert nib.load("again.nii").header.get_zooms() == (0.5, 0.5, 4)
    assert np.mean(read_image("again.nii").data == disk.truth) > 0.95


def test_default_method_segments_a_frame_with_one_label(graphseg, disk):
    options = {"imagej": True, "metadata": {"axes": "TYX"}}
    tifffile.imwrite("movie.tif", np.stack([disk.image] * 2), **options)
    tifffile.imwrite("seeds.tif", np.stack([disk.seeds & 2, 0 * disk.seeds]), **options)
    assert "1 of 2 frames have no seeds" in graphseg("segment movie.tif seeds.tif -o out.tif").out
    labels = read_image("out.tif").data
    assert np.mean(labels[0] == disk.truth & 2) > 0.98
    assert not labels[1].any()
