"""Convolutional building blocks for 2 or 3 dimensions."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CONVOLUTION = {2: nn.Conv2d, 3: nn.Conv3d}
MAX_POOL = {2: F.max_pool2d, 3: F.max_pool3d}
AVERAGE_POOL = {2: F.avg_pool2d, 3: F.avg_pool3d}


def build_block(ndim: int, inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    """Build a convolution, a batch normalization and a ReLU.

    Batch normalization is a fixed affine map at inference, so an image can be processed in tiles.
    """
    padding = (kernel - stride + 1) // 2
    return nn.Sequential(
        CONVOLUTION[ndim](inputs, outputs, kernel, stride, padding, bias=False),
        {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}[ndim](outputs),
        nn.ReLU(inplace=True),
    )


def build_upsampler(ndim: int, inputs: int, outputs: int) -> nn.Module:
    """Build a transposed convolution that doubles the resolution."""
    if ndim == 2:
        return nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)
    return nn.ConvTranspose3d(inputs, outputs, 2, 2)


class ResidualStack(nn.Module):
    """A sequence of `count` residual blocks."""

    def __init__(self, ndim: int, width: int, count: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(build_block(ndim, width, width, 3) for _ in range(count))

    def forward(self, features: Tensor) -> Tensor:
        for block in self.blocks:
            features = features + block(features)
        return features


class UNet(nn.Module):
    """A U-Net with `widths[i]` channels at level i, whose stride is 2**i."""

    def __init__(self, ndim: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        kernel = 3 if ndim == 2 else 2
        pairs = list(pairwise(widths))
        # The finest level costs the most, so it has one block on each path.
        stacks = [(width, min(level + 1, 2)) for level, width in enumerate(widths)]
        self.reductions = nn.ModuleList(build_block(ndim, a, b, kernel, 2) for a, b in pairs)
        self.expansions = nn.ModuleList(build_block(ndim, b, a, 1) for a, b in pairs)
        self.descent = nn.ModuleList(ResidualStack(ndim, *stack) for stack in stacks)
        self.ascent = nn.ModuleList(ResidualStack(ndim, *stack) for stack in stacks[:-1])

    def forward(self, features: Tensor, additions: list[Tensor] | None = None) -> list[Tensor]:
        """Return the output of every level. `additions[i]` is added to the input of level i + 1."""
        levels = [self.descent[0](features)]
        for index, reduction in enumerate(self.reductions):
            features = reduction(levels[-1])
            if additions:
                features = features + additions[index]
            levels.append(self.descent[index + 1](features))
        for index in reversed(range(len(self.ascent))):
            coarse = upsample(self.expansions[index](levels[index + 1]))
            levels[index] = self.ascent[index](levels[index] + coarse)
        return levels


def upsample(features: Tensor) -> Tensor:
    """Repeat each cell twice along every axis, keeping the dtype under autocast."""
    with torch.autocast(features.device.type, enabled=False):
        return F.interpolate(features, scale_factor=2.0)
