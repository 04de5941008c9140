"""The Segment Anything prior: the real model on one image, and the rest with a fake."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from scipy import ndimage as ndi
from skimage import data
from synthetic_images import compute_iou

import napari_graphseg as gs
from napari_graphseg.methods.priors import sam_fusion, sam_model, sam_prompts


def test_real_model_segments_a_textured_horse():
    pytest.importorskip("torch")
    horse = ~data.horse()[::2, ::2]
    grass = data.grass()[:164, :200, None] * np.array([0.4, 0.8, 0.3])
    image = np.where(horse[..., None], data.astronaut()[280:444, 30:230], grass).astype(np.uint8)
    seeds = np.zeros(horse.shape, np.uint8)
    seeds[4, 5:120] = 1
    seeds[60, 40:140] = 2
    session = gs.Session(image, channel_axis=-1, prior="sam")
    result = session.segment(seeds)
    assert result.diagnostics["prior"] == "sam"
    assert compute_iou(result.labels == 2, horse) > 0.85
    predictor = sam_prompts.SamImagePredictor(
        sam_model.load_model(session.options.sam_model), lambda: np.float32(image / 255)
    )
    prediction = predictor.predict_mask(np.argwhere(seeds), seeds[seeds > 0], 2)
    assert compute_iou(cv2.resize(prediction.logits, horse.shape[::-1]) > 0, horse) > 0.8
    seeds[10:40, 170] = 3
    assert (session.segment(seeds).labels == seeds)[seeds > 0].all()


def test_unloadable_model_is_reported(tmp_path):
    pytest.importorskip("torch")
    with pytest.raises(ValueError, match="Could not load the model"):
        gs.Session(np.eye(9), sam=True, sam_model=str(tmp_path)).prepare()


@pytest.mark.parametrize(
    "model_type, message", [("sam", "model_type is 'sam'"), ("sam2", "tensors are missing")]
)
def test_checkpoint_of_another_model_is_refused(tmp_path, monkeypatch, model_type, message):
    pytest.importorskip("torch")
    from safetensors.numpy import save_file

    directory = tmp_path / "model"
    directory.mkdir()
    (directory / "config.json").write_text(json.dumps({"model_type": model_type}))
    save_file({"other": np.zeros(3, np.float32)}, directory / "model.safetensors", {"format": "pt"})
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(gs.InvalidInputError, match=message):
        sam_model.SamModel("~/model")


def test_missing_extra_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r"napari-graphseg\[sam\]"):
        sam_model.SamModel("any")


def test_torch_is_not_imported_without_sam():
    code = "import sys, napari_graphseg as g; g.warm_up(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


class ThresholdModel:
    """Predicts the bright or dark connected component that contains the first point."""

    def __init__(self, name):
        self.name = name
        self.returns_full_masks = False
        self.embedded_shapes = []
        self.prediction_count = 0

    def embed_image(self, rgb):
        self.embedded_shapes.append(rgb.shape[:2])
        resized = cv2.resize(rgb[..., 0], (256, 256), interpolation=cv2.INTER_AREA)
        return [ndi.median_filter(resized, 3) > 0.25]

    def predict_masks(self, embedding, points):
        self.prediction_count += 1
        index = tuple((points[0] * 256).astype(int))
        components = ndi.label(embedding[0] == embedding[0][index])[0]
        mask = (
            np.ones_like(components) if self.returns_full_masks else components == components[index]
        )
        return np.stack([mask * 20.0 - 10] * 3), np.full(3, 0.95)


@pytest.fixture
def model(monkeypatch, request):
    fake_model = ThresholdModel(request.node.name)
    monkeypatch.setattr(sam_fusion, "load_model", lambda _: fake_model)
    return fake_model


def make_two_tone_square(size=128):
    """Make a square whose dim half is closer to the background than to its seeded half."""
    image = np.zeros((size, size))
    seeds = np.zeros((size, size), np.uint8)
    image[30:100, 30:100] = 0.3
    image[30:100, 30:65] = 1
    seeds[5, 5:120] = 1
    seeds[50:80, 45] = 2
    return image + np.random.default_rng(0).normal(0, 0.01, image.shape), seeds, image > 0


def test_embedding_and_masks_are_cached_across_sessions(model):
    image, seeds, square = make_two_tone_square()
    session = gs.Session(image, sam=True)
    session.prepare()
    assert model.embedded_shapes == [image.shape]
    assert compute_iou(session.segment(seeds).labels == 2, square) > 0.95
    initial_count = model.prediction_count
    gs.segment(image, seeds, sam=True, mask=np.indices(image.shape)[0] < 120)
    assert (len(model.embedded_shapes), model.prediction_count) == (1, initial_count)


def test_seeds_override_the_model(model):
    image, seeds, _ = make_two_tone_square()
    seeds[60:64, 82] = 1
    labels = gs.segment(image, seeds, sam=True).labels
    assert (labels[35:95, 70:95] == 1).mean() > 0.9
    assert (labels[35:95, 35:60] == 2).all()


def test_masks_that_contradict_the_seeds_are_ignored(model):
    image, seeds, _ = make_two_tone_square()
    model.returns_full_masks = True
    assert (gs.segment(image, seeds, sam=True).labels == gs.segment(image, seeds).labels).all()


def test_small_objects_in_a_large_image_use_tiles(model):
    image, seeds, square = make_two_tone_square(1600)
    image[900:, 900:] = 1
    seeds[1200, 1000:1500] = 3
    labels = gs.segment(image, seeds, sam=True).labels
    assert model.embedded_shapes == [image.shape, (1024, 1024)]
    assert compute_iou(labels == 2, square) > 0.9


def test_seeded_slice_is_propagated_through_a_volume(model):
    image, slice_seeds, square = make_two_tone_square()
    seeds = np.zeros((8, *image.shape), np.uint8)
    seeds[3] = slice_seeds
    labels = gs.segment(np.stack([image] * 8), seeds, sam=True).labels
    assert model.embedded_shapes == [image.shape]
    assert compute_iou(labels[7] == 2, square) > 0.9
