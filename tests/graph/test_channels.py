"""Labels depend on the values of an image's channels, never on its dtype."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage as ndi
from synthetic_images import compute_iou

import napari_graphseg as gs
from napari_graphseg import samples
from napari_graphseg.graph.image import NormalizedImage

TRUTH = np.hypot(*(np.indices((96, 96)) - 48)) < 25
SEEDS = np.zeros(TRUTH.shape, np.uint8)
SEEDS[1:3, 1:-1] = 1
SEEDS[47:49, 44:52] = 2


@pytest.fixture(scope="module")
def photo():
    coffee = samples.coffee()
    return coffee.image[::2, ::2], coffee.seeds[::2, ::2]


def create_dim_channel_image(channel_index=2, channel_count=3):
    """Return bright uninformative textures, and the object in one dim channel."""
    rng = np.random.default_rng(0)
    textures = ndi.gaussian_filter(rng.normal(size=(channel_count - 1, 96, 96)), (0, 3, 3))
    channels = list(128 + 40 * textures / textures.std())
    channels.insert(channel_index, 4 + 10 * TRUTH + rng.normal(0, 1, TRUTH.shape))
    return np.dstack(channels).clip(0, 255).astype(np.uint8)


def add_opaque_alpha(image):
    return np.dstack([image, np.full(image.shape[:2], 255, image.dtype)])


def segment_channels(image, seeds=SEEDS, **options):
    return np.asarray(gs.segment(image, seeds, channel_axis=-1, **options).labels)


@pytest.mark.parametrize("channel_index, channel_count", [(0, 3), (1, 3), (2, 3), (3, 4)])
def test_dim_channel_is_not_lost(channel_index, channel_count):
    image = create_dim_channel_image(channel_index, channel_count)
    assert compute_iou(segment_channels(image) == 2, TRUTH) > 0.97


def test_dim_channel_of_a_declared_rgb_image_is_not_lost():
    assert compute_iou(segment_channels(create_dim_channel_image(), rgb=True) == 2, TRUTH) > 0.95


@pytest.mark.parametrize("method", ["adaptive", "random-walker"])
@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float16, np.float32, np.float64])
def test_labels_do_not_depend_on_dtype(photo, dtype, method):
    for image, seeds in (photo, (create_dim_channel_image(), SEEDS), (photo[0][..., :1], photo[1])):
        expected = segment_channels(image, seeds, method=method)
        assert_array_equal(segment_channels(image.astype(dtype), seeds, method=method), expected)


def test_photo_is_color_in_any_encoding(photo):
    image, seeds = photo
    expected = segment_channels(image, seeds, rgb=True)
    rgba = add_opaque_alpha(image)
    for encoded in (image, rgba, image / 255, rgba / 255, image.astype(np.uint16) * 257):
        assert_array_equal(segment_channels(encoded, seeds), expected)


def test_constant_fourth_channel_is_ignored():
    image = create_dim_channel_image()
    assert_array_equal(segment_channels(add_opaque_alpha(image)), segment_channels(image))


def test_sparse_fourth_channel_is_kept(photo):
    image = add_opaque_alpha(photo[0])
    image[0, 0, 3] = 0
    assert len(NormalizedImage(image, channel_axis=-1).values) == 4


def test_color_inference_ignores_pixels_outside_the_mask(photo):
    image = np.random.default_rng(0).integers(0, 256, photo[0].shape, np.uint8)
    mask = np.zeros(image.shape[:2], bool)
    mask[50:90, 100:160] = True
    image[mask] = photo[0][mask]
    assert NormalizedImage(image, channel_axis=-1, mask=mask).rgb
    assert not NormalizedImage(image, channel_axis=-1, mask=~mask).rgb


def test_blockwise_jobs_infer_the_same_channels(photo):
    options = {"method": "random-walker", "memory": "6MB"}
    image, seeds = photo
    rgba = add_opaque_alpha(image).astype(np.float32)
    assert gs.Session(rgba, channel_axis=-1, **options).blockwise
    expected = segment_channels(rgba, seeds, rgb=True, **options)
    assert_array_equal(segment_channels(rgba, seeds, **options), expected)
    labels = segment_channels(create_dim_channel_image(), memory="1.2MB")
    assert compute_iou(labels == 2, TRUTH) > 0.97
