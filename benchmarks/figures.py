"""The manual's example figures, drawn from scikit-image's public domain and CC0 images."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw
from skimage import data
from skimage.color import gray2rgb, rgb2gray
from skimage.segmentation import find_boundaries

from benchmarks.datasets import load_astronaut
from benchmarks.peers import render_seeds
from benchmarks.scoring import segment_case
from napari_graphseg.methods.classical.options import CLASSICAL_METHODS
from napari_graphseg.restoration import colorize, inpaint, select_hole

Polyline = tuple[int, ...]
"""A label, followed by the x and y coordinates of each vertex."""

_JPEG_QUALITY = 88
_TILE_PADDING = ((3, 3), (3, 3), (0, 0))
_LABEL_COLORS = np.array([(0, 0, 0), (0, 114, 178), (240, 228, 66), (0, 158, 115)], np.uint8)
_OVERLAY_OPACITY = 0.45
_PANEL_WIDTH = 288
_PANEL_HEIGHT = 310
_PANEL_IMAGE_SIZE = (284, 284)
_PANELS_PER_ROW = 3

_PORTRAIT_COLORS = ("e0a98c", "8a6240", "d8642c", "a9bdd6", "2c3470", "505058", "a03038")
_PORTRAIT_STROKES = [
    (1, 175, 80, 230, 82),
    (1, 175, 122, 205, 120, 235, 125),
    (1, 185, 165, 215, 168),
    (2, 150, 110, 150, 55, 200, 30, 255, 55, 262, 100),
    (3, 30, 290, 80, 260),
    (3, 30, 330, 80, 390),
    (3, 150, 310, 260, 320, 300, 270),
    (3, 200, 385, 310, 380),
    (4, 105, 15, 105, 190),
    (4, 150, 6, 290, 10, 295, 200),
    (4, 345, 60, 395, 300),
    (5, 15, 20, 50, 30, 20, 120),
    (6, 120, 235, 190, 270, 265, 235),
    (7, 8, 145, 45, 195),
    (7, 10, 255, 25, 268),
]


def save_image(image: Image.Image, path: Path) -> None:
    """Write a JPEG or PNG file, according to the suffix of `path`."""
    if path.suffix == ".jpg":
        image.save(path, quality=_JPEG_QUALITY)
    else:
        image.save(path, optimize=True)


def draw_methods_figure(output_directory: Path) -> None:
    """Draw the results of the six classical methods for the same seeds."""
    case = load_astronaut()
    is_seed = case.seeds > 0
    figure = Image.new("RGB", (_PANELS_PER_ROW * _PANEL_WIDTH, 2 * _PANEL_HEIGHT), "white")
    for index, method in enumerate(CLASSICAL_METHODS):
        labels = segment_case(case, method.name)
        overlay = (1 - _OVERLAY_OPACITY) * case.image + _OVERLAY_OPACITY * _LABEL_COLORS[labels]
        overlay = overlay.astype(np.uint8)
        overlay[find_boundaries(labels)] = 255
        overlay[is_seed] = _LABEL_COLORS[case.seeds[is_seed]]
        row, column = divmod(index, _PANELS_PER_ROW)
        left = column * _PANEL_WIDTH + 2
        top = row * _PANEL_HEIGHT
        figure.paste(Image.fromarray(overlay).resize(_PANEL_IMAGE_SIZE), (left, top + 24))
        ImageDraw.Draw(figure).text((left, top + 4), method.title, "black", font_size=15)
    save_image(figure, output_directory / "methods.jpg")


def draw_inpainting_figure(output_directory: Path) -> None:
    """Draw three inputs, each above its inpainted result."""
    rocket = data.rocket()[127:427, 170:470]
    seeds = _draw_polylines(
        rocket, [(2, 152, 12, 152, 272), (1, 110, 270, 110, 5), (1, 195, 5, 195, 270)]
    )
    seed_colors = render_seeds(seeds, {1: (0, 255, 0), 2: (255, 0, 0)})
    inputs = [np.where(seeds[..., None], seed_colors, rocket)]
    results = [inpaint(rocket, select_hole(rocket, seeds, channel_axis=-1), channel_axis=-1)]

    retina = data.retina()[350:950:2, 150:750:2]
    annotation = _draw_polylines(retina, [(1, 170, 275, 280, 275)], width=9)
    cv2.putText(annotation, "t = 12:30", (14, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, 1, 3)
    annotation = cv2.dilate(annotation, np.ones((2, 2)))

    cat = data.chelsea()[:300, :300]
    scratches = [(1, 20, 290, 120, 150, 290, 60), (1, 200, 10, 215, 290)]
    damage = _draw_polylines(cat, scratches, width=3)
    for x, y, radius in [(60, 70, 24), (110, 240, 16), (255, 170, 9), (30, 170, 6)]:
        cv2.circle(damage, (x, y), radius, 1, cv2.FILLED)

    for image, hole in ((retina, annotation), (cat, damage)):
        damaged_image = np.where(hole[..., None], 255, image)
        inputs.append(damaged_image)
        results.append(inpaint(damaged_image, hole, channel_axis=-1))
    _save_grid([inputs, results], output_directory / "inpainting.jpg")


def draw_colorization_figure(output_directory: Path) -> None:
    """Draw the strokes on a gray portrait, and the result of each method."""
    gray = rgb2gray(data.astronaut()[:400, 20:420])
    seeds = _draw_polylines(gray, _PORTRAIT_STROKES)
    palette = {
        label: np.array(list(bytes.fromhex(hex_color))) / 255
        for label, hex_color in enumerate(_PORTRAIT_COLORS, 1)
    }
    overlay = np.where(seeds[..., None], render_seeds(seeds, palette), gray2rgb(gray))
    is_outline = (cv2.dilate(seeds, np.ones((3, 3))) > 0) & (seeds == 0)
    overlay[is_outline] = 1
    tiles = [overlay, colorize(gray, seeds, palette), colorize(gray, seeds, palette, "projection")]
    _save_grid([[255 * tile for tile in tiles]], output_directory / "colorization.jpg")


def _draw_polylines(image: np.ndarray, polylines: list[Polyline], width: int = 4) -> np.ndarray:
    seeds = np.zeros(image.shape[:2], np.uint8)
    for label, *coordinates in polylines:
        cv2.polylines(seeds, [np.reshape(coordinates, (-1, 2))], False, label, width)
    return seeds


def _save_grid(rows: list[list[np.ndarray]], path: Path) -> None:
    grid = np.vstack(
        [
            np.hstack([np.pad(tile, _TILE_PADDING, constant_values=255) for tile in row])
            for row in rows
        ]
    )
    save_image(Image.fromarray(grid.astype(np.uint8)), path)
