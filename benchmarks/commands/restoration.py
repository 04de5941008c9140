"""Score and time inpainting and colorization beside their peers."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage
from skimage import data
from skimage.color import lab2rgb, rgb2gray, rgb2lab
from skimage.restoration import inpaint_biharmonic

from benchmarks.datasets import fill_unlabeled_pixels, read_cases
from benchmarks.peers import Palette, colorize_by_levin, render_seeds
from benchmarks.real_images import iter_real_stacks
from benchmarks.timing import time_alternately, time_call
from napari_graphseg.restoration import Colorizer, colorize, inpaint

_HOLES_PER_PHOTO = 4
_HOLE_SIDE = 40
_HOLE_MARGIN = 10  # from the image border
_STACK_HOLE_SIDES = (4, 8, 16, 32)
_TELEA_RADIUS = 3
_DASH_LENGTH = 20
_DASH_WIDTH = 3


def configure_parser(parser: argparse.ArgumentParser) -> None:
    modes = parser.add_subparsers(dest="mode", required=True)
    inpainting = modes.add_parser("inpaint", help="detail error and PSNR on the suite photos")
    inpainting.add_argument("cases", type=Path, metavar="CASES")
    colorization = modes.add_parser("colorize", help="chroma error on photos and scenes")
    colorization.add_argument("cases", type=Path, metavar="CASES")
    colorization.add_argument("--count", type=int, default=8, help="photographs per table row")
    stacks = modes.add_parser("stacks", help="times and PSNR on the 3D suites")
    stacks.add_argument("cases", type=Path, metavar="CASES")
    modes.add_parser("speed", help="times on scikit-image's sample images")


def run_benchmark(arguments: argparse.Namespace) -> None:
    match arguments.mode:
        case "inpaint":
            report_inpainting_scores(arguments.cases)
        case "colorize":
            report_colorization_scores(arguments.cases, arguments.count)
        case "stacks":
            report_stack_inpainting(arguments.cases)
        case "speed":
            report_inpainting_speed()
            report_colorization_speed()


def report_inpainting_speed() -> None:
    for name in ("camera", "grass", "astronaut", "coffee"):
        image = getattr(data, name)()
        hole = create_square_hole(image, top=120, left=150, side=200)
        channel_axis = -1 if image.ndim == 3 else None
        seconds, _ = time_call(partial(inpaint, image, hole, channel_axis=channel_axis), 3)
        peer_seconds, _ = time_call(
            partial(inpaint_biharmonic, image, hole, channel_axis=channel_axis), 3
        )
        print(
            f"{name:10} inpaint {seconds:.3f} s, biharmonic {peer_seconds:.3f} s: "
            f"{peer_seconds / seconds:.1f}x"
        )


def report_stack_inpainting(directory: Path) -> None:
    """Fill a central square in every slice. The peer is called on each slice."""
    for name, stack in iter_real_stacks(directory):
        channel_axis = -1 if stack.ndim == 4 else None
        height, width = stack.shape[1:3]
        for side in (side for side in _STACK_HOLE_SIDES if 2 * side <= min(height, width)):
            hole = create_square_hole(stack[0], (height - side) // 2, (width - side) // 2, side)
            fill_stack = partial(inpaint, stack, hole, channel_axis=channel_axis)
            error = np.square(fill_stack().astype(float) - stack)[:, hole].mean()
            seconds, peer_seconds = time_alternately(
                [fill_stack, partial(inpaint_slices_biharmonically, stack, hole, channel_axis)], 3
            )
            print(
                f"{name:24}{stack.shape!s:20} hole {side:2}: {1000 * seconds / len(stack):.2f} ms "
                f"per slice, {peer_seconds / seconds:.1f}x, "
                f"PSNR {10 * np.log10(float(np.ptp(stack)) ** 2 / error):.2f} dB",
                flush=True,
            )


def inpaint_slices_biharmonically(
    stack: np.ndarray, hole: np.ndarray, channel_axis: int | None
) -> list[np.ndarray]:
    return [inpaint_biharmonic(plane, hole, channel_axis=channel_axis) for plane in stack]


def report_colorization_speed() -> None:
    photo = data.astronaut()
    gray = rgb2gray(photo)
    seeds = draw_random_dashes(gray.shape, 6, np.random.default_rng(0))
    palette = compute_palette(photo, seeds)
    peer_seconds, _ = time_call(partial(colorize_by_levin, gray, seeds, palette))
    for method in ("laplacian-coordinates", "projection"):
        first_seconds, _ = time_call(partial(colorize, gray, seeds, palette, method), 3)
        update_seconds, _ = time_call(partial(Colorizer(gray, method).colorize, seeds, palette), 3)
        print(
            f"{method:22} {first_seconds:.2f} s, the next stroke {update_seconds:.2f} s; "
            f"Levin {peer_seconds:.2f} s"
        )


def report_inpainting_scores(directory: Path) -> None:
    inpainters = {"inpaint": partial(inpaint, channel_axis=-1), "Telea": inpaint_by_telea}
    rng = np.random.default_rng(0)
    scores = defaultdict(list)
    for case, _ in product(read_cases(directory, "photos"), range(_HOLES_PER_PHOTO)):
        corner_limit = np.array(case.image.shape[:2]) - _HOLE_SIDE - _HOLE_MARGIN
        top, left = rng.integers(_HOLE_MARGIN, corner_limit)
        hole = create_square_hole(case.image, top, left, _HOLE_SIDE)
        for name, fill_hole in inpainters.items():
            result = fill_hole(np.where(hole[..., None], 0, case.image), hole)
            scores[name].append(score_inpainting(case.image, result, hole))
    for name, rows in scores.items():
        detail_error, psnr = np.mean(rows, axis=0)
        print(f"{name:8} {len(rows)} holes: detail error {detail_error:.2f}, PSNR {psnr:.2f} dB")


def score_inpainting(
    original: np.ndarray, result: np.ndarray, hole: np.ndarray
) -> tuple[float, float]:
    """Return the absolute log ratio of the mean absolute Laplacians in `hole`, and the PSNR."""

    def compute_detail(image: np.ndarray) -> float:
        return np.abs(ndimage.laplace(rgb2gray(image)))[hole].mean() + 1e-6

    detail_error = abs(np.log(compute_detail(result) / compute_detail(original)))
    mean_squared_error = np.square(result[hole].astype(float) - original[hole]).mean() + 1e-3
    return detail_error, 10 * np.log10(255**2 / mean_squared_error)


def report_colorization_scores(directory: Path, photo_count: int) -> None:
    colorizers = {
        "coordinates": colorize,
        "projection": partial(colorize, method="projection"),
        "nearest stroke": colorize_by_nearest_seed,
        "Levin": colorize_by_levin,
    }
    errors = defaultdict(list)
    for stroke_type, photo, seeds in iter_colorization_inputs(directory, photo_count):
        gray = rgb2gray(photo)
        palette = compute_palette(photo, seeds)
        results = [colorizer(gray, seeds, palette) for colorizer in colorizers.values()]
        errors[stroke_type].append([compute_chroma_error(result, photo) for result in results])
    print(f"{'mean a*b* distance':28}", *(f"{name:>15}" for name in colorizers))
    for stroke_type, rows in errors.items():
        means = (f"{mean:15.2f}" for mean in np.mean(rows, axis=0))
        print(f"{stroke_type:23} ({len(rows):2})", *means)


def iter_colorization_inputs(
    directory: Path, photo_count: int
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the stroke type, the photograph and the seeds."""
    rng = np.random.default_rng(0)
    for case in islice(read_cases(directory, "photos"), photo_count):
        yield "object and background", case.image, case.seeds
    for case in islice(read_cases(directory, "scenes"), photo_count):
        yield "one label per region", case.image, case.seeds
        yield "30 random dashes", case.image, draw_random_dashes(case.seeds.shape, 30, rng)


def create_square_hole(image: np.ndarray, top: int, left: int, side: int) -> np.ndarray:
    hole = np.zeros(image.shape[:2], bool)
    hole[top : top + side, left : left + side] = True
    return hole


def draw_random_dashes(shape: tuple[int, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` short strokes with distinct labels."""
    seeds = np.zeros(shape, np.uint8)
    for label in range(1, count + 1):
        start = rng.uniform(0, shape[::-1])
        angle = rng.uniform(0, 2 * np.pi)
        end = start + _DASH_LENGTH * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(seeds, start.astype(int), end.astype(int), label, _DASH_WIDTH)
    return seeds


def compute_palette(photo: np.ndarray, seeds: np.ndarray) -> Palette:
    """Return the mean color under each label's seeds."""
    labels = np.unique(seeds[seeds > 0]).tolist()
    return {label: photo[seeds == label].mean(axis=0) / 255 for label in labels}


def compute_chroma_error(rgb: np.ndarray, expected: np.ndarray) -> float:
    return np.linalg.norm((rgb2lab(rgb) - rgb2lab(expected))[..., 1:], axis=-1).mean()


def inpaint_by_telea(image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    return cv2.inpaint(image, hole.view(np.uint8), _TELEA_RADIUS, cv2.INPAINT_TELEA)


def colorize_by_nearest_seed(gray: np.ndarray, seeds: np.ndarray, palette: Palette) -> np.ndarray:
    lab = rgb2lab(render_seeds(fill_unlabeled_pixels(seeds), palette))
    lab[..., 0] = rgb2lab(np.dstack([gray] * 3))[..., 0]
    return lab2rgb(lab)
