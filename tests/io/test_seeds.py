import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_graphseg.io import ImageFile, read_image, read_mask, read_seeds
from napari_graphseg.io.annotations.priors import read_prior

PHOTO = np.random.default_rng(0).integers(60, 200, (60, 80, 3), dtype=np.uint8)
PLANE = ImageFile(PHOTO, "YXS")
STACK = ImageFile(np.zeros((5, 60, 80)), "ZYX")
RED = (255, 0, 0)
GREEN = (0, 160, 0)
BLUE = (0, 0, 255)


def draw_strokes(background, width, is_antialiased):
    stroke_image = background.copy()
    truth = np.zeros(background.shape[:2], np.uint8)
    for label, color in enumerate((RED, GREEN, BLUE), 1):
        for endpoints in (
            ((5, 16 * label - 8), (30, 16 * label)),
            ((45, 16 * label), (75, 16 * label - 5)),
        ):
            cv2.line(
                stroke_image,
                *endpoints,
                (*color, 255),
                width,
                cv2.LINE_AA if is_antialiased else cv2.LINE_8,
            )
            cv2.line(truth, *endpoints, label, width + 3)
    return stroke_image, truth


@pytest.mark.parametrize("is_antialiased", [False, True])
@pytest.mark.parametrize("width", [1, 5])
@pytest.mark.parametrize("background", ["black", "white", "transparent", "image"])
def test_each_stroke_color_is_one_label(tmp_path, background, width, is_antialiased):
    backgrounds = {"black": PHOTO * 0, "white": PHOTO * 0 + 255, "image": PHOTO}
    stroke_image, truth = draw_strokes(
        backgrounds.get(background, np.zeros((60, 80, 4), np.uint8)), width, is_antialiased
    )
    Image.fromarray(stroke_image).save(tmp_path / "a.png")
    seeds = read_seeds(tmp_path / "a.png", PLANE)
    assert np.unique(seeds.data).tolist() == [0, 1, 2, 3]
    assert (seeds.data == truth)[seeds.data > 0].all()
    np.testing.assert_allclose(
        list(seeds.colors.values()), np.divide([RED, GREEN, BLUE], 255), atol=0.15
    )
    for half in (seeds.data[:, :40], seeds.data[:, 40:]):
        assert np.bincount(half.ravel())[1:].min() >= 10 * width


def test_palette_background_may_have_nonzero_index(tmp_path):
    indices = np.full((60, 80), 2, np.uint8)
    indices[5] = 0
    indices[20] = 1
    stroke_image = Image.fromarray(indices)
    stroke_image.putpalette([*RED, *BLUE, 255, 255, 255])
    stroke_image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_seeds(tmp_path / "a.png", PLANE).data, (indices + 1) % 3)


def test_photograph_and_jpeg_are_refused_as_seeds(tmp_path):
    Image.fromarray(PHOTO[::-1]).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="separate layer"):
        read_seeds(tmp_path / "a.png", PLANE)
    Image.fromarray(PHOTO).save(tmp_path / "a.jpg")
    with pytest.raises(ValueError, match="as PNG"):
        read_seeds(tmp_path / "a.jpg", PLANE)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "LA", "I;16"])
def test_label_image_keeps_ids_in_any_mode(tmp_path, mode):
    labels = np.zeros((60, 80), np.uint8)
    labels[5] = 3
    labels[9] = 255
    Image.fromarray(labels).convert(mode).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_seeds(tmp_path / "a.png", PLANE).data, labels)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png", PLANE), labels > 0)


def test_seed_axes_are_resolved_from_image(tmp_path):
    labels = np.arange(2 * 3 * 8 * 9).astype(np.uint8).reshape(2, 3, 8, 9)
    tifffile.imwrite(tmp_path / "a.tif", labels, photometric="rgb", planarconfig="separate")
    seeds = read_seeds(tmp_path / "a.tif", ImageFile(labels, "TZYX"))
    np.testing.assert_array_equal(seeds.data, labels)
    transposed = read_image(tmp_path / "a.tif", axes="TXYZ")
    np.testing.assert_array_equal(
        read_seeds(tmp_path / "a.tif", transposed, axes="TXYZ").data, transposed.data
    )
    with pytest.raises(ValueError, match="color planes.*axes"):
        read_seeds(tmp_path / "a.tif", read_image(tmp_path / "a.tif"))
    with pytest.raises(ValueError, match=r"\(5, 60, 80\).*axes"):
        read_seeds(tmp_path / "a.tif", STACK)


def save_in_mode(path, rgb, mode):
    stroke_image = Image.fromarray(rgb)
    if mode == "adaptive":
        stroke_image = stroke_image.convert("P", palette=Image.Palette.ADAPTIVE)
    elif mode == "bilevel":
        stroke_image = stroke_image.convert("1")
    else:
        stroke_image = stroke_image.convert(mode)
    stroke_image.save(path)


@pytest.mark.parametrize("mode", ["RGB", "P", "adaptive", "L", "LA"])
@pytest.mark.parametrize("background", [255, 204])
def test_strokes_on_a_light_background_in_any_mode(tmp_path, mode, background):
    rgb = np.full((60, 80, 3), background, np.uint8)
    rgb[1:4, 5:35] = 0
    rgb[18:22, 15:25] = RED
    save_in_mode(tmp_path / "a.png", rgb, mode)
    seeds = read_seeds(tmp_path / "a.png", PLANE).data
    assert sorted(np.unique(seeds, return_counts=True)[1]) == [40, 90, 4670]
    assert seeds[0, 0] == 0


@pytest.mark.parametrize("mode", ["adaptive", "L"])
def test_antialiased_edges_get_no_labels_in_any_mode(tmp_path, mode):
    rgb = np.zeros((60, 80, 3), np.uint8)
    cv2.line(rgb, (5, 5), (70, 22), (255, 255, 0), 5, cv2.LINE_AA)
    cv2.line(rgb, (5, 35), (70, 52), (255, 0, 0), 5, cv2.LINE_AA)
    save_in_mode(tmp_path / "a.png", rgb, mode)
    assert np.unique(read_seeds(tmp_path / "a.png", PLANE).data).tolist() == [0, 1, 2]


def test_a_transparent_palette_entry_is_unmarked(tmp_path):
    indices = np.full((60, 80), 1, np.uint8)
    indices[5:9] = 0
    indices[20:24] = 2
    stroke_image = Image.fromarray(indices)
    stroke_image.putpalette([*RED, 10, 200, 90, *BLUE])
    stroke_image.save(tmp_path / "a.png", transparency=1)
    seeds = read_seeds(tmp_path / "a.png", PLANE)
    np.testing.assert_array_equal(seeds.data, np.array([1, 0, 2])[indices])
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png", PLANE), indices != 1)


@pytest.mark.parametrize("mode", ["RGB", "P", "adaptive", "L", "bilevel"])
@pytest.mark.parametrize("invert", [False, True])
def test_black_is_false_in_a_mask_of_any_mode(tmp_path, mode, invert):
    expected = np.full((60, 80), invert)
    expected[10:20, 10:20] = not invert
    save_in_mode(tmp_path / "a.png", np.dstack([expected * np.uint8(255)] * 3), mode)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png", PLANE), expected)


def test_a_mostly_white_prior_keeps_its_values(tmp_path):
    labels = np.full((60, 80), 255, np.uint8)
    labels[:5] = 0
    Image.fromarray(labels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_prior(tmp_path / "a.png", PLANE), labels)
