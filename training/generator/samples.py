"""Generate sample records, and keep a pool of them that worker processes refresh."""

import mmap
import multiprocessing
import os
import time

import cv2
import numpy as np

from training.generator.appearance import BORDER, sample_appearance, sample_overlay
from training.generator.canvas import Canvas
from training.generator.measurements import compute_boundary_distance
from training.generator.prompts import sample_prompt
from training.generator.recipes import choose_recipe
from training.generator.sampler import Sampler

DISTANCE_STEP = 0.25  # the resolution of the stored distance to a boundary
# Geometry costs more than appearance, so a record holds several appearances. Their fields have
# this prefix and a first axis of this length.
VARIANT_PREFIX = "variants_"
VARIANT_COUNT = 4
WORKER_NICENESS = 10
POLL_SECONDS = 0.05
# The fraction of the pool ahead of the write position that is not read, as it is overwritten next.
GUARD_FRACTION = 0.25


def generate_sample(
    seed: tuple[int, ...], shape: tuple[int, ...], only_classes: bool = False
) -> dict[str, np.ndarray]:
    """Generate the geometry, strokes and appearance parameters of one sample.

    Parameters
    ----------
    seed : tuple of int
    shape : tuple of int
        (Y, X) or (Z, Y, X), with equal sides.
    only_classes : bool
        Whether to leave out the samples whose target is the painted objects.

    Returns
    -------
    sample : dict of ndarray
        Its keys, shapes and dtypes depend only on `shape`.
    """
    s = Sampler(seed, shape)
    prompt = None
    while prompt is None:
        recipe = choose_recipe(s)
        is_semantic = s.bernoulli(recipe.semantic_probability)
        if only_classes and not is_semantic:
            continue
        canvas = Canvas(s)
        recipe.draw(canvas)
        overlay = sample_overlay(s)
        prompt = sample_prompt(canvas, overlay != BORDER, is_semantic)
    distance = compute_boundary_distance(canvas.instance)
    images = {
        "instance": canvas.instance,
        "material": canvas.material,
        "overlay": overlay,
        "distance": (distance / DISTANCE_STEP).clip(max=255).astype(np.uint8),
        "dome": (255 * canvas.dome).astype(np.uint8),
        "elevation": (255 * canvas.elevation).astype(np.uint8),
        "target_distance": (prompt.distance / DISTANCE_STEP).astype(np.int16),
        "target": prompt.target,
        "class_mask": prompt.class_mask,
    }
    # Strokes can lie in another block or image, and then reach the decoder only as prototypes.
    is_hidden = prompt.is_semantic and s.bernoulli(0.4)
    values = {
        "radii": prompt.radii,
        "is_semantic": prompt.is_semantic,
        "is_countable": prompt.is_countable,
        "is_local": (not is_hidden, not (is_hidden or s.bernoulli(0.12))),
    }
    radius = float(np.sum(prompt.radii**2) / (np.sum(prompt.radii) + 1e-6))
    variants = [sample_appearance(canvas, recipe, radius) for _ in range(VARIANT_COUNT)]
    return (
        {VARIANT_PREFIX + name: np.stack([v[name] for v in variants]) for name in variants[0]}
        | {name: np.asarray(value, np.float32) for name, value in values.items()}
        | {name: image.reshape(shape) for name, image in images.items()}
        | {"strokes": prompt.strokes.reshape(2, *shape)}
    )


class SamplePool:
    """A ring buffer of sample records in shared memory.

    Rendering is random, so a record that is drawn again gives another image.

    Parameters
    ----------
    shape : tuple of int
        Of one sample.
    capacity : int
        Number of records.
    seed : int
    only_classes : bool
        As in `generate_sample`.
    """

    def __init__(
        self, shape: tuple[int, ...], capacity: int, seed: int, only_classes: bool = False
    ) -> None:
        self.only_classes = only_classes
        self.shape = shape
        self.seed = seed
        self.rng = np.random.default_rng(seed)
        example = generate_sample((seed,), shape)
        layout = [(name, value.dtype, value.shape) for name, value in example.items()]
        self.dtype = np.dtype(layout, align=True)
        self.records = np.frombuffer(mmap.mmap(-1, capacity * self.dtype.itemsize), self.dtype)
        self.counter = multiprocessing.Value("q", 0)
        self.workers: list[multiprocessing.process.BaseProcess] = []

    @property
    def generated_count(self) -> int:
        return self.counter.get_obj().value

    def start_workers(self, worker_count: int) -> None:
        """Fork processes that refresh the pool until `stop_workers`. Call before using CUDA."""
        for index in range(1, worker_count + 1):
            context = multiprocessing.get_context("fork")
            self.workers.append(context.Process(target=self._run_worker, args=[index], daemon=True))
            self.workers[-1].start()

    def stop_workers(self) -> None:
        for worker in self.workers:
            worker.terminate()
            worker.join()

    def draw_records(self, output: np.ndarray) -> None:
        """Fill the (batch_size, record_size) uint8 array `output` with random records."""
        if not self.workers:
            for _ in output:
                self._add_sample((self.seed, 0, self.generated_count))
        while True:
            if not all(worker.is_alive() for worker in self.workers):
                raise RuntimeError("A sample worker exited; its traceback is above.")
            if self.generated_count >= len(output):
                break
            time.sleep(POLL_SECONDS)
        count = self.generated_count
        window = min(count, int((1 - GUARD_FRACTION) * len(self.records)))
        if not self.workers:
            window = len(output)
        indices = count - 1 - self.rng.choice(window, len(output), replace=False)
        rows = self.records.view(np.uint8).reshape(len(self.records), -1)
        rows.take(indices, 0, output, "wrap")

    def _add_sample(self, seed: tuple[int, ...]) -> None:
        sample = generate_sample(seed, self.shape, self.only_classes)
        with self.counter.get_lock():
            self.records[self.counter.value % len(self.records)] = tuple(sample.values())
            self.counter.value += 1

    def _run_worker(self, worker_index: int) -> None:
        os.nice(WORKER_NICENESS)
        cv2.setNumThreads(0)
        for sample_index in range(2**62):
            self._add_sample((self.seed, worker_index, sample_index))
