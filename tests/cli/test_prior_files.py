"""Label and probability priors, and Segment Anything, on the command line."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_graphseg as gs
from napari_graphseg.io import ImageFile, read_image
from napari_graphseg.io.annotations.priors import read_prior
from napari_graphseg.methods.priors import pipeline

SEGMENT_COMMAND = "segment disk.tif seeds.tif -o out.tif --prior"


def get_imagej_options(axes):
    return {"imagej": True, "metadata": {"axes": axes}}


@pytest.mark.filterwarnings("ignore:.*photometric:DeprecationWarning")
@pytest.mark.parametrize("map_count", [2, 3, 4, 5, 7])
@pytest.mark.parametrize("shape", [(9, 11), (7, 9, 11)])
def test_read_prior_finds_class_axis_at_any_position(tmp_path, shape, map_count):
    like = ImageFile(np.zeros(shape), "ZYX"[-len(shape) :])
    maps = np.random.default_rng(0).random((map_count, *shape), np.float32)
    tifffile.imwrite(tmp_path / "first.tif", maps)
    tifffile.imwrite(tmp_path / "last.tif", np.moveaxis(maps, 0, -1))
    tifffile.imwrite(
        tmp_path / "fiji.tif", np.moveaxis(maps, 0, -3), **get_imagej_options("ZCYX"[-maps.ndim :])
    )
    nib.save(nib.Nifti1Image(maps.T, np.eye(4)), tmp_path / "scan.nii.gz")
    for path in tmp_path.iterdir():
        assert np.array_equal(read_prior(path, like), maps), path.name


def test_read_prior_takes_color_as_labels_unless_blended(tmp_path):
    like = ImageFile(np.zeros((20, 30)), "YX")
    color_image = np.zeros((20, 30, 3), np.uint8)
    color_image[:, :10, 0] = color_image[:, 10:20, 1] = color_image[:, 20:, 2] = 255
    Image.fromarray(color_image).save(tmp_path / "a.png")
    assert read_prior(tmp_path / "a.png", like).shape == (20, 30)
    color_image[:, 10] = 127, 128, 0
    Image.fromarray(color_image).save(tmp_path / "a.png")
    assert np.array_equal(read_prior(tmp_path / "a.png", like), np.moveaxis(color_image, -1, 0))


@pytest.mark.parametrize("kind", ["labels", "one map", "maps"])
def test_prior_file_matches_library(graphseg, disk, kind):
    shifted_truth = np.roll(disk.truth, 2, 1)
    probability = np.float32(0.1) + np.float32(0.8) * (shifted_truth == 2)
    prior = {
        "labels": shifted_truth,
        "one map": probability,
        "maps": np.dstack([1 - probability, probability]),
    }[kind]
    tifffile.imwrite("prior.tif", prior)
    assert "prior" in graphseg(f"{SEGMENT_COMMAND} prior.tif --snap-borders").out
    labels = read_image("out.tif").data
    expected = gs.segment(disk.image, disk.seeds, prior=prior, snap_borders=True).labels
    assert np.array_equal(labels, expected)
    assert np.mean(labels != disk.truth) < np.mean(shifted_truth != disk.truth) / 2


def test_prior_is_selected_per_frame(graphseg, disk):
    seeds = np.stack([disk.seeds, 0 * disk.seeds, disk.seeds])
    truth = np.stack([disk.truth] * 3)
    probabilities = np.stack([truth == 1, truth == 2], axis=1).astype(np.float32)
    tifffile.imwrite("disk.tif", np.stack([disk.image] * 3), **get_imagej_options("TYX"))
    tifffile.imwrite("seeds.tif", seeds, **get_imagej_options("TYX"))
    tifffile.imwrite("labels.tif", truth, **get_imagej_options("TYX"))
    tifffile.imwrite("maps.tif", probabilities, **get_imagej_options("TCYX"))
    graphseg(f"{SEGMENT_COMMAND} labels.tif")
    assert np.mean(read_image("out.tif").data == truth) > 0.99
    assert "1 of 3 frames have no seeds" in graphseg(f"{SEGMENT_COMMAND} maps.tif").out
    assert np.mean(read_image("out.tif").data[::2] == disk.truth) > 0.99


def test_prior_of_wrong_shape_is_one_error_line(graphseg, disk):
    tifffile.imwrite("prior.tif", np.zeros((2, 48, 60), np.float32))
    line = graphseg.get_error_line(f"{SEGMENT_COMMAND} prior.tif")
    assert "prior.tif" in line
    assert "(48, 64)" in line


@pytest.mark.parametrize("flag", ["--prior sam", "--sam"])
def test_sam_uses_named_model(graphseg, disk, monkeypatch, flag):
    class ShiftingSamPrior:
        def __init__(self, image, model_name):
            assert model_name == "custom-model"

        def refine_labels(self, labels, seeds, progress):
            return np.roll(labels, 5, 0)

    monkeypatch.setattr(pipeline, "SamPrior", ShiftingSamPrior)
    # The disk is dark, because SAM's masks are only partly applied to fluorescence images.
    tifffile.imwrite("dark.tif", 255 - disk.image)
    captured = graphseg(f"segment dark.tif seeds.tif -o out.tif {flag} --sam-model custom-model")
    assert "with Segment Anything" in captured.out
    assert np.mean(read_image("out.tif").data == np.roll(disk.truth, 5, 0)) > 0.99


@pytest.mark.parametrize("prior", ["sam", "seeds.tif"])
def test_prior_is_refused_over_memory_budget(graphseg, disk, prior):
    line = graphseg.get_error_line(f"{SEGMENT_COMMAND} {prior} --memory 100kB", 4)
    assert "needs about" in line
    assert "prior" in line
