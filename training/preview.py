"""Save a contact sheet of generated samples, each beside its target and strokes.

python -m training.preview samples.png --ndim 2 --side 256
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch

from training.generator.batches import Batch, BatchSource
from training.generator.samples import SamplePool
from training.generator.textures import TextureBank

COLUMN_COUNT = 3
TEXTURE_COUNT = 48
BOUNDARY_COLOR = (255, 255, 0)
STROKE_COLORS = ((255, 0, 0), (0, 128, 255))


def draw_sample(batch: Batch, index: int) -> np.ndarray:
    """Draw one sample as RGB; of a volume, the slice with the most positive stroke pixels."""
    layers = torch.cat([batch.image[index], batch.boundary[index], batch.strokes[index]])
    if layers.ndim == 4:
        layers = layers[:, layers[4].sum((1, 2)).argmax()]
    image = np.sinh(layers[:3].permute(1, 2, 0).numpy())
    low, high = np.percentile(image, (0.3, 99.7))
    picture = (255 * ((image - low) / (high - low + 1e-6)).clip(0, 1)).astype(np.uint8)
    annotated = picture.copy()
    for layer, color in zip(layers[3:].numpy(), (BOUNDARY_COLOR, *STROKE_COLORS), strict=True):
        annotated[layer > 0] = color
    return np.pad(np.hstack([picture, annotated]), ((0, 2), (0, 2), (0, 0)))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--ndim", type=int, default=2, choices=(2, 3))
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--rows", type=int, default=6)
    parser.add_argument("--columns", type=int, default=COLUMN_COUNT)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    torch.manual_seed(options.seed)
    pool = SamplePool((options.side,) * options.ndim, 2 * options.columns, options.seed)
    bank = TextureBank(options.ndim, TEXTURE_COUNT, torch.device("cpu"))
    source = BatchSource(pool, options.columns, bank)
    rows = []
    for _ in range(options.rows):
        batch = source.draw_batch()
        rows.append(np.hstack([draw_sample(batch, index) for index in range(options.columns)]))
    cv2.imwrite(str(options.output), np.vstack(rows)[..., ::-1])


if __name__ == "__main__":
    main()
