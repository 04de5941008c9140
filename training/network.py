"""The stroke-conditioned network.

The encoder runs once for an image. `fit_prototypes` summarizes the strokes in its feature space;
inference repeats that step in NumPy. The decoder maps features, prototypes and strokes to a mask,
the boundaries between its instances, and the depth inside each instance.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from training.layers import (
    CONVOLUTION,
    MAX_POOL,
    UNet,
    build_block,
    build_upsampler,
    upsample,
)

ENCODER_WIDTHS = {2: (32, 64, 96, 128, 160), 3: (32, 48, 80, 128)}
DECODER_WIDTHS = {2: (32, 48, 64, 96, 128), 3: (24, 48, 64, 96)}
EMBEDDING_WIDTH = 32
HIDDEN_WIDTH = 128
HEAD_WIDTH = 32
STROKE_WIDTH = 8
LINEAR_SAMPLE_COUNT = 128
KEY_COUNT = 48
KERNEL_COUNT = 2  # the kernel embedding is split into this many independent parts
KERNEL_CONCENTRATION = 10.0
RIDGE = 0.1
SCORE_SCALE = 4.0
MAX_LINEAR_SCORE = 6.0


class Features(NamedTuple):
    """The encoder's output. Level i has stride 2**(i + 1); `linear` has 2 and `kernel` has 4."""

    levels: list[Tensor]
    linear: Tensor
    kernel: Tensor
    edges: Tensor


class Prototypes(NamedTuple):
    """A summary of the strokes, which applies to any image."""

    slope: Tensor  # (B, EMBEDDING_WIDTH), of a linear discriminant
    offset: Tensor  # (B,)
    keys: Tensor  # (B, 2, KEY_COUNT, EMBEDDING_WIDTH), samples of the kernel embedding
    context: Tensor  # mean level-1 features of each side, then whether each side has strokes


class Prediction(NamedTuple):
    """The decoder's output."""

    logits: Tensor  # mask, boundary and depth, at full resolution
    linear_score: Tensor  # at stride 2
    kernel_score: Tensor  # at stride 4


class Encoder(nn.Module):
    """Computes the features of a normalized (B, 3, *shape) image."""

    def __init__(self, ndim: int) -> None:
        super().__init__()
        widths = ENCODER_WIDTHS[ndim]
        self.stem = build_block(ndim, 3, widths[0], 6 if ndim == 2 else 4, 2)
        self.unet = UNet(ndim, widths)
        self.linear_head = CONVOLUTION[ndim](widths[0], EMBEDDING_WIDTH, 1)
        self.kernel_head = CONVOLUTION[ndim](widths[1], EMBEDDING_WIDTH, 1)
        self.edge_head = build_upsampler(ndim, widths[0], 1)

    def forward(self, image: Tensor) -> Features:
        levels = self.unet(self.stem(image))
        linear = self.linear_head(levels[0])
        return Features(levels, linear, self.kernel_head(levels[1]), self.edge_head(levels[0]))


def fit_prototypes(features: Features, strokes: Tensor) -> Prototypes:
    """Summarize (B, 2, *shape) strokes. The whole image stands in for a side without any."""
    pool = MAX_POOL[strokes.ndim - 2]
    fine = pool(strokes, 2)
    has_strokes = fine.flatten(2).amax(2)
    fine_weights = fine.flatten(2) + (1 - has_strokes[..., None])
    coarse_weights = pool(fine, 2).flatten(2) + (1 - has_strokes[..., None])
    with torch.autocast(strokes.device.type, enabled=False):
        samples = _sample_features(features.linear, fine_weights, LINEAR_SAMPLE_COUNT)
        means = samples.mean(2)
        residuals = (samples - means[:, :, None]).flatten(1, 2)
        covariance = residuals.transpose(1, 2) @ residuals / residuals.shape[1]
        covariance = covariance + RIDGE * torch.eye(EMBEDDING_WIDTH, device=strokes.device)
        gap = means[:, 0] - means[:, 1]
        slope = torch.linalg.solve_ex(covariance, gap[..., None]).result[..., 0]
        slope = slope / ((slope * gap).sum(1, keepdim=True) + 1)
        context = _sample_features(features.levels[1], coarse_weights, KEY_COUNT).mean(2)
        return Prototypes(
            slope=slope,
            offset=-(slope * means.mean(1)).sum(1),
            keys=_sample_features(features.kernel, coarse_weights, KEY_COUNT),
            context=torch.cat([context.flatten(1), has_strokes], 1),
        )


def _sample_features(features: Tensor, weights: Tensor, count: int) -> Tensor:
    """Draw (B, 2, count, C) stratified samples in proportion to (B, 2, cell_count) `weights`."""
    cumulative = weights.cumsum(2)
    jitter = torch.rand(len(weights), 2, count, device=weights.device).clamp(1e-3, 1 - 1e-3)
    quantiles = (torch.arange(count, device=weights.device) + jitter) / count
    indices = torch.searchsorted(cumulative, quantiles * cumulative[..., -1:])
    indices = indices.clamp(max=weights.shape[2] - 1).flatten(1)
    rows = features.movedim(1, -1).flatten(1, -2)
    samples = rows.gather(1, indices[..., None].expand(-1, -1, rows.shape[2]))
    return samples.float().unflatten(1, (2, count))


class Decoder(nn.Module):
    """Predicts the painted objects, or with `is_semantic` everything of their class."""

    def __init__(self, ndim: int) -> None:
        super().__init__()
        convolution = CONVOLUTION[ndim]
        inputs = ENCODER_WIDTHS[ndim]
        widths = DECODER_WIDTHS[ndim]
        self.ndim = ndim
        self.stroke_stem = convolution(2, STROKE_WIDTH, 2, 2)
        self.fusion = build_block(ndim, inputs[0] + 2 * STROKE_WIDTH, widths[0], 1)
        self.context_projection = _build_perceptron(2 * inputs[1] + 3, widths[1])
        self.kernel_projection = convolution(4 * KERNEL_COUNT, widths[1], 1)
        pairs = zip(inputs[1:], widths[1:], strict=True)
        self.laterals = nn.ModuleList(convolution(a, b, 1) for a, b in pairs)
        self.unet = UNet(ndim, widths)
        self.head = build_block(ndim, widths[0] + inputs[0], HEAD_WIDTH, 1)
        self.logit_head = build_upsampler(ndim, HEAD_WIDTH, 3)

    def forward(
        self, features: Features, prototypes: Prototypes, strokes: Tensor, is_semantic: Tensor
    ) -> Prediction:
        levels = features.levels
        dtype = levels[0].dtype
        unit_axes = [1] * self.ndim
        slope = prototypes.slope.to(dtype).view(-1, *unit_axes[1:], EMBEDDING_WIDTH, 1)
        linear = _move_channels_first(_move_channels_last(features.linear) @ slope)
        linear = SCORE_SCALE * (linear + prototypes.offset.view(-1, 1, *unit_axes))
        positive, negative = _estimate_log_densities(features.kernel, prototypes.keys)
        log_odds = positive - negative
        preference = log_odds.tanh()
        mode = is_semantic.view(-1, 1, *unit_axes).expand_as(linear)
        cues = [
            linear.clamp(-MAX_LINEAR_SCORE, MAX_LINEAR_SCORE),
            linear.tanh(),
            upsample(preference),
            MAX_POOL[self.ndim](strokes, 2),
            mode,
            1 - mode,
        ]
        inputs = [levels[0], self.stroke_stem(strokes), torch.cat(cues, 1).to(dtype)]
        additions = [layer(level) for layer, level in zip(self.laterals, levels[1:], strict=True)]
        densities = torch.cat([positive, negative, log_odds], 1) / SCORE_SCALE
        context = self.context_projection(torch.cat([prototypes.context, is_semantic[:, None]], 1))
        additions[0] = additions[0] + self.kernel_projection(torch.cat([densities, preference], 1))
        additions[0] = additions[0] + context.view(-1, context.shape[1], *unit_axes)
        outputs = self.unet(self.fusion(self._concatenate(inputs)), additions)
        logits = self.logit_head(self.head(torch.cat([outputs[0], levels[0]], 1)))
        return Prediction(
            logits=logits,
            linear_score=linear,
            kernel_score=log_odds.mean(1, keepdim=True),
        )

    def _concatenate(self, tensors: list[Tensor]) -> Tensor:
        """Join channels. In training the result is channels-last, which ONNX cannot express."""
        if not self.training:
            return torch.cat(tensors, 1)
        return _move_channels_first(torch.cat(list(map(_move_channels_last, tensors)), -1))


def _move_channels_last(tensor: Tensor) -> Tensor:
    return tensor.permute(0, *range(2, tensor.ndim), 1)


def _move_channels_first(tensor: Tensor) -> Tensor:
    return tensor.permute(0, tensor.ndim - 1, *range(1, tensor.ndim - 1))


def _build_perceptron(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, HIDDEN_WIDTH), nn.ReLU(), nn.Linear(HIDDEN_WIDTH, outputs)
    )


def _estimate_log_densities(embedding: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Estimate each side's (B, KERNEL_COUNT, *shape) log density with von Mises-Fisher kernels."""
    batch_size = embedding.shape[0]
    width = EMBEDDING_WIDTH // KERNEL_COUNT
    queries = F.normalize(embedding.reshape(batch_size, KERNEL_COUNT, width, -1), dim=2)
    keys = F.normalize(keys.reshape(batch_size, -1, KERNEL_COUNT, width), dim=3).transpose(1, 2)
    kernels = ((KERNEL_CONCENTRATION * keys) @ queries).exp()
    # ONNX Runtime sums several times as fast with a matrix product as with a reduction.
    sums = torch.eye(2, device=keys.device).repeat_interleave(KEY_COUNT, 1) @ kernels
    densities = sums.log() - (math.log(KEY_COUNT) + KERNEL_CONCENTRATION)
    densities = densities.view(batch_size, KERNEL_COUNT, 2, *embedding.shape[2:])
    return densities[:, :, 0], densities[:, :, 1]


class StrokeNetwork(nn.Module):
    """The encoder and decoder for images of `ndim` dimensions."""

    def __init__(self, ndim: int) -> None:
        super().__init__()
        self.ndim = ndim
        self.stride = 2 ** len(ENCODER_WIDTHS[ndim])  # image sides are multiples of this
        self.encoder = Encoder(ndim)
        self.decoder = Decoder(ndim)
