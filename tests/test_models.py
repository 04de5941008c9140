"""`fit`, `Model.predict`, and the model's file."""

import io
import json
import zipfile

import numpy as np
import pytest
from example_images import assert_same_objects, make_field, paint_dab
from scipy import ndimage as ndi
from synthetic_images import compute_iou, make_honeycomb

import napari_graphseg as gs

PAINTED, PAINTED_CENTERS = make_field()
TARGET, TARGET_CENTERS = make_field(seed=1, grid_shape=(2, 3))
HEADER_NAME = "graphseg-model.json"


@pytest.fixture(scope="module")
def model():
    return gs.fit(PAINTED.image, PAINTED.seeds, spacing=(0.5, 0.5), instances=True)


def edit_header(data, **values):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(
                name, json.dumps(json.loads(content) | values) if name == HEADER_NAME else content
            )
    return buffer.getvalue()


def test_model_applies_to_another_exposure(model):
    result = model.predict((TARGET.image * 900 + 300).astype(np.uint16))
    assert_same_objects(TARGET.truth, result.labels)
    assert result.diagnostics["unlike_examples"] is False


def test_model_adapts_to_the_pixel_size_of_a_file_in_another_unit(model):
    image = gs.ImageFile(ndi.zoom(TARGET.image, 4, order=1), "YX").with_spacing((125, 125), "nm")
    result = model.predict(image)
    assert_same_objects(ndi.zoom(TARGET.truth, 4, order=0), result.labels)
    assert int(result.note.split("about ")[1].split()[0]) == pytest.approx(88, abs=12)


@pytest.mark.parametrize(
    "image",
    [
        make_honeycomb(side=132, cells_per_side=4).image,
        np.random.default_rng(0).normal(size=(96, 96)),
        -TARGET.image,
    ],
    ids=["tissue", "noise", "inverted"],
)
def test_image_unlike_the_examples_is_flagged(model, image):
    result = model.predict(image)
    assert result.diagnostics["unlike_examples"] is True
    assert "unlike" in result.note


def test_corrections_on_the_target_do_not_change_the_model(model):
    data = model.to_bytes()
    seeds = np.zeros_like(TARGET.seeds)
    paint_dab(seeds, TARGET_CENTERS[4], 1)
    labels = model.predict(TARGET.image, seeds=seeds).labels
    assert_same_objects(TARGET.truth * (TARGET.truth != 5), labels)
    assert model.to_bytes() == data


def test_removing_an_ordinary_object_does_not_remove_those_of_other_images(model):
    seeds = np.zeros_like(PAINTED.seeds)
    paint_dab(seeds, PAINTED_CENTERS[6], 1)
    extended = model.add_examples(PAINTED.image, seeds)
    assert_same_objects(TARGET.truth, extended.predict(TARGET.image).labels)


@pytest.mark.parametrize("memory", [None, "1.5MB"])
def test_classes_from_two_images_keep_their_ids(memory):
    seeds = [(PAINTED.seeds == 1) * np.uint16(4), (PAINTED.seeds == 2) * np.uint16(300)]
    result = gs.fit([PAINTED.image] * 2, seeds).predict(TARGET.image, memory=memory)
    labels = np.asarray(result.labels)
    assert np.unique(labels).tolist() == [4, 300]
    assert compute_iou(labels == 300, TARGET.truth > 0) > 0.8
    assert result.objects is None
    assert ("block_count" in result.diagnostics) == (memory is not None)


def test_saved_model_is_small_and_predicts_the_same(model, tmp_path):
    path = tmp_path / "disks.graphseg-model"
    model.save(path)
    model.save(path)
    assert path.stat().st_size < 500_000
    expected = model.predict(TARGET.image).labels
    np.testing.assert_array_equal(gs.load_model(path).predict(TARGET.image).labels, expected)


def test_saving_does_not_replace_other_data(model, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("results")
    with pytest.raises(gs.OverwriteError, match="not a model"):
        model.save(path)
    with pytest.raises(gs.FileFormatError, match=r"notes\.txt is not a model"):
        gs.load_model(path)
    assert path.read_text() == "results"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"version": 2}, "format version 2"),
        ({"patches": []}, "no example"),
        ({"sizes": [-1]}, "not a positive number"),
        ({"projection": None}, "corrupt"),
    ],
)
def test_invalid_header_is_refused(model, values, message):
    with pytest.raises(gs.FileFormatError, match=message):
        gs.Model.from_bytes(edit_header(model.to_bytes(), **values))


def test_corrupt_pixels_are_refused(model):
    data = bytearray(model.to_bytes())
    data[len(data) // 2] ^= 0xFF
    with pytest.raises(gs.FileFormatError, match="corrupt"):
        gs.Model.from_bytes(bytes(data))


@pytest.mark.parametrize(
    ("shape", "keywords", "message"),
    [
        ((40, 40, 2), {"channel_axis": -1}, "fitted on 1 channel, but this image has 2 channels"),
        ((8, 40, 40), {}, "fitted on 2D images, but this image is 3D"),
        ((40, 40), {"spacing": (500, 500)}, "pixel size of 0.5, but this image has 500"),
    ],
)
def test_incompatible_image_is_refused(model, shape, keywords, message):
    with pytest.raises(gs.InvalidInputError, match=message):
        model.predict(np.zeros(shape), **keywords)


def test_channels_in_another_order_are_refused():
    pixels = np.stack([PAINTED.image] * 2)
    model = gs.fit(gs.ImageFile(pixels, "CYX", channel_names=("DAPI", "GFP")), PAINTED.seeds)
    with pytest.raises(gs.InvalidInputError, match=r"\(DAPI, GFP\), but .* \(GFP, DAPI\)"):
        model.predict(gs.ImageFile(pixels, "CYX", channel_names=("GFP", "DAPI")))


def test_lists_of_different_lengths_are_refused():
    with pytest.raises(gs.InvalidInputError, match="list of 2 images"):
        gs.fit([PAINTED.image] * 2, [PAINTED.seeds])


def test_a_channel_that_is_empty_in_the_painted_image_is_not_taken_for_alpha():
    noise = np.random.default_rng(0).random((*TARGET.image.shape, 2))
    image = np.dstack([TARGET.image, noise, np.zeros_like(TARGET.image)])
    model = gs.fit(image, TARGET.seeds, channel_axis=-1, instances=True)
    assert_same_objects(TARGET.truth, model.predict(image, channel_axis=-1).labels)


def test_correction_may_contradict_the_only_background_example():
    image = np.stack([PAINTED.image, PAINTED.image * (PAINTED.truth == 5)], axis=-1)
    seeds = np.where(PAINTED.seeds == 1, 0, PAINTED.seeds)
    paint_dab(seeds, PAINTED_CENTERS[4], 1)
    model = gs.fit(image, seeds, channel_axis=-1, instances=True)
    assert model.examples.label_ids == [1, 2]
    result = model.predict(image, seeds=2 * (seeds == 1), channel_axis=-1)
    assert_same_objects(PAINTED.truth, result.labels)
