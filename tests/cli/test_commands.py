"""The commands auto, score, run, inpaint and colorize."""

import csv
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

from napari_graphseg import automatic, restoration
from napari_graphseg.io import read_image
from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.saving import refer_to_image, save_work
from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.work import Work


def test_auto_matches_library(graphseg):
    image = data.coins()[:150, :200]
    Image.fromarray(image).save("a.png")
    graphseg("auto a.png -o out.png -n 3")
    expected = automatic.auto_segment(image, n_labels=3).labels
    np.testing.assert_array_equal(Image.open("out.png"), expected)

    frames = np.stack([image, np.roll(image, 3, axis=1)])
    tifffile.imwrite("t.tif", frames, metadata={"axes": "TYX"})
    graphseg("auto t.tif -o out.tif -n 3")
    expected = automatic.auto_segment(frames, n_labels=3, time_axis=0).labels
    np.testing.assert_array_equal(tifffile.imread("out.tif"), expected)


def test_score_prints_and_saves_metrics(graphseg):
    Path("truth").mkdir()
    truth = np.array([[1, 1, 2, 2, 9]] * 4, np.uint8)
    for name, row in {"a": [1, 1, 2, 2, 2], "b": [1, 2, 2, 2, 1]}.items():
        Image.fromarray(truth).save(f"truth/{name}.png")
        tifffile.imwrite(f"{name}-labels.tif", np.array([row] * 4, np.uint8))
    lines = graphseg("score a-labels.tif b-labels.tif truth --ignore 9 -o s.csv").out.splitlines()
    ious = [1, (1 / 2 + 2 / 3) / 2]
    assert f"iou {np.mean(ious):.4f}" in lines[2]
    rows = csv.DictReader(Path("s.csv").read_text("utf-8-sig").splitlines())
    assert [float(row["iou"]) for row in rows] == pytest.approx(ious, abs=1e-4)

    Image.fromarray(np.uint8(255) * (truth > 1)).save("binary.png")
    assert "--foreground" in graphseg("score a-labels.tif binary.png").out
    assert "iou 1.0000" in graphseg("score a-labels.tif binary.png --foreground 2").out
    assert ".csv" in graphseg.get_error_line("score a-labels.tif binary.png -o binary.png")


def save_project_and_replay(path, source, seeds, image_path=None):
    work = Work(source=source, seeds=seeds.reshape(source.shape), method="random-walker")
    save_work(path, work, refer_to_image(source, [image_path]))
    labels = np.asarray(replay(work).labels)
    return np.where(labels == work.background, 0, labels)


def test_run_matches_replay_and_keeps_affine(graphseg, disk):
    affine = nib.affines.from_matvec(np.diag([-0.5, 0.5, 4]), [1, 2, 3])
    nib.save(nib.Nifti1Image(np.stack([disk.image] * 3).T, affine), "a.nii")
    source = Source.from_file(read_image("a.nii"), "a")
    expected = save_project_and_replay("a.graphseg", source, np.stack([disk.seeds] * 3), "a.nii")
    graphseg("run a.graphseg -o out.nii --table t.csv --overlay o.png")
    np.testing.assert_array_equal(nib.load("out.nii").get_fdata().T, expected)
    np.testing.assert_array_equal(nib.load("out.nii").affine, affine)
    assert "would change the input" in graphseg.get_error_line("run a.graphseg -o a.nii")


def test_run_reorders_layer_axes_to_file_order(graphseg, disk):
    frames = np.stack([disk.image, disk.image[::-1]], axis=-1)
    source = Source(
        arrays=(np.stack([frames] * 2),),
        names=("a",),
        roles="CSST",
        spacing=(1, 2, 3, 1),
        unit="µm",
    )
    expected = save_project_and_replay("a.graphseg", source, np.stack([disk.seeds] * 2, axis=-1))
    graphseg("run . -o out/ --table out/ --overlay out/")
    labels = read_image("out/a-labels.ome.tif")
    assert (labels.axes, labels.spacing, labels.units["X"]) == (
        "TYX",
        {"Y": 2, "X": 3},
        "micrometer",
    )
    np.testing.assert_array_equal(labels.data, expected[0].transpose(2, 0, 1))


def test_inpaint_matches_library_and_marks_output(graphseg, disk):
    hole = disk.truth == 2
    Image.fromarray(hole).save("hole.png")
    graphseg("inpaint disk.tif hole.png -o out.png --patch-radius 3")
    expected = restoration.inpaint(disk.image, hole, patch_radius=3)
    np.testing.assert_array_equal(Image.open("out.png"), expected)
    assert "Inpainted" in Image.open("out.png").info["Description"]

    graphseg("inpaint disk.tif seeds.tif --strokes --margin 2 -o out.tif")
    assert tifffile.imread("out.tif").max() < 130
    with tifffile.TiffFile("out.tif") as tiff:
        assert "Inpainted" in tiff.imagej_metadata["Info"]


def test_colorize_takes_colors_from_strokes_or_flags(graphseg, disk):
    Image.fromarray(np.array([[0] * 3, [255, 0, 0], [0, 0, 255]], np.uint8)[disk.seeds]).save(
        "s.png"
    )
    expected = restoration.colorize(disk.image, disk.seeds, {1: (1, 0, 0), 2: (0, 0, 1)})
    for seeds in ("s.png", "seeds.tif --color 1=red --color 2=#0000ff"):
        graphseg(f"colorize disk.tif {seeds} -o out.png")
        np.testing.assert_allclose(np.array(Image.open("out.png")) / 255, expected, atol=0.51 / 255)
    assert "color" in graphseg.get_error_line("colorize disk.tif seeds.tif -o out.png")
