"""A bank of textures on the training device, sampled at arbitrary positions."""

import math

import cv2
import numpy as np
import skimage.data
import torch
import torch.nn.functional as F
from torch import Tensor

from training.generator.spectra import Grid

TEXTURE_SIDE = {2: 256, 3: 64}
PHOTOGRAPH_FRACTION = 0.3
MAX_AMPLITUDE = 5.0
# Unlabeled pictures in scikit-image's wheel, all in the public domain or under CC0.
PHOTOGRAPHS = (
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "coffee",
    "grass",
    "gravel",
    "hubble_deep_field",
    "immunohistochemistry",
    "rocket",
)


class TextureBank:
    """`count` textures, each with a luminance and two chrominance channels of unit variance."""

    def __init__(self, ndim: int, count: int, device: torch.device) -> None:
        self.side = TEXTURE_SIDE[ndim]
        grid = Grid((self.side,) * ndim, device)
        self.photograph_count = math.ceil(PHOTOGRAPH_FRACTION * count) if ndim == 2 else 0
        self.procedural_count = count - self.photograph_count
        textures = _generate_textures(grid, self.procedural_count)
        if self.photograph_count:
            photographs = _crop_photographs(self.side, self.photograph_count)
            textures = torch.cat([textures, grid.standardize(photographs.to(device))])
        # The textures lie end to end along the first spatial axis, for one `grid_sample` call.
        self.atlas = textures.clamp(-MAX_AMPLITUDE, MAX_AMPLITUDE).transpose(0, 1).flatten(1, 2)

    def get_index(self, choice: Tensor) -> Tensor:
        """Map 0..1 to the procedural textures, and -1..0 to the photographs if there are any."""
        index = (choice.abs() * self.procedural_count).floor()
        if not self.photograph_count:
            return index
        photograph = self.procedural_count + (-choice * self.photograph_count).floor()
        return torch.where(choice < 0, photograph, index)

    def sample(self, index: Tensor, positions: list[Tensor], channel_count: int = 1) -> Tensor:
        """Interpolate the textures `index` at `positions`, all (B, 1, *shape), with mirroring."""
        last = self.side - 1
        folded = [(position % (2 * last) - last).abs() for position in positions]
        folded[0] = folded[0] + index * self.side
        sizes = self.atlas.shape[1:]
        scaled = [value * (2 / (size - 1)) - 1 for value, size in zip(folded, sizes, strict=True)]
        coordinates = torch.stack(scaled[::-1], -1).flatten(0, 2)[None]
        atlas = self.atlas[None, :channel_count]
        values = F.grid_sample(atlas, coordinates, padding_mode="border", align_corners=True)
        return values[0].unflatten(1, (len(index), -1)).transpose(0, 1).contiguous()


def _generate_textures(grid: Grid, count: int) -> Tensor:
    """Apply a random nonlinearity and envelope to noise of a random spectrum."""

    def draw_uniform(low: float, high: float) -> Tensor:
        return grid.expand(torch.empty(count, device=grid.device).uniform_(low, high))

    def draw_log_uniform(low: float, high: float) -> Tensor:
        return draw_uniform(math.log(low), math.log(high)).exp()

    def choose_among(options: list[Tensor]) -> Tensor:
        choice = draw_uniform(0, len(options))
        result = options[0]
        for index, option in enumerate(options[1:], 1):
            result = torch.where(choice >= index, option, result)
        return result

    scale = draw_log_uniform(0.6, 6)
    frequency = grid.squared_frequency.sqrt()
    smooth = torch.exp(-0.5 * (scale * frequency) ** 2)
    power_law = (frequency**2 + draw_log_uniform(0.02, 0.4) ** 2) ** -draw_uniform(0.4, 1.2)
    band = torch.exp(-(((scale * frequency - 1.2) / draw_uniform(0.2, 0.8)) ** 2))
    direction = F.normalize(torch.randn(count, grid.ndim, device=grid.device), dim=1)
    stretch = scale * draw_log_uniform(1, 8) * (draw_uniform(0, 1) < 0.3)
    streaks = torch.exp(-((grid.project(direction, grid.frequencies) * stretch) ** 2))
    field = grid.sample_field(choose_among([smooth, smooth, power_law, band]) * streaks + 1e-9)

    threshold = draw_uniform(0.5, 2.3)
    spots = (3 * (field - threshold)).relu().tanh()
    vesicles = torch.exp(-(((field - threshold) / draw_uniform(0.25, 0.5)) ** 2))
    ridges = torch.exp(-((field / draw_uniform(0.15, 0.6)) ** 2))
    patches = (3 * field).tanh()
    skewed = (field * draw_uniform(0.3, 0.8)).exp()
    texture = choose_among([field, field, field, spots, spots, vesicles, ridges, patches, skewed])
    envelope = grid.sample_smooth_field(draw_log_uniform(4, grid.shape[0] / 8).flatten())
    texture = texture * torch.sigmoid(envelope * draw_uniform(-3, 4).relu())
    chrominance = grid.sample_field(power_law, 2)
    return torch.cat([0.8 * grid.standardize(texture), chrominance], 1)


def _crop_photographs(side: int, count: int) -> Tensor:
    """Cut (count, 3, side, side) crops at random zooms, as luminance and chrominance."""
    rng = np.random.default_rng(torch.initial_seed())
    pictures = [np.atleast_3d(getattr(skimage.data, name)()) for name in PHOTOGRAPHS[:count]]
    crops = []
    for index in range(count):
        picture = pictures[index % len(pictures)]
        size = rng.integers(side // 2, min(picture.shape[:2]))
        top, left = rng.integers(0, np.subtract(picture.shape[:2], size))
        crop = picture[top : top + size, left : left + size, np.arange(3) % picture.shape[2]]
        crop = cv2.resize(np.ascontiguousarray(crop), (side, side), interpolation=cv2.INTER_AREA)
        red, green, blue = crop.astype(np.float32).transpose(2, 0, 1)
        crops.append([red + green + blue, red - green, green - blue])
    return torch.from_numpy(np.array(crops))
