"""The training objective."""

import torch
import torch.nn.functional as F
from torch import Tensor

from training.generator.batches import Batch
from training.layers import AVERAGE_POOL
from training.network import Prediction, StrokeNetwork, fit_prototypes

LOSS_WEIGHTS = {
    "mask": 2.0,
    "dice": 1.0,
    "boundary": 1.0,
    "depth": 3.0,
    "edges": 1.0,
    "prototypes": 0.15,
}
# Boundary and depth are learned inside the mask. Outside it, pixels have this weight.
OUTSIDE_WEIGHT = 0.005


def compute_losses(network: StrokeNetwork, batch: Batch) -> dict[str, Tensor]:
    """Run `network` on `batch`, and return the unweighted loss for each key of `LOSS_WEIGHTS`."""
    with torch.autocast(batch.image.device.type, torch.bfloat16, enabled=batch.image.is_cuda):
        features = network.encoder(batch.image.movedim(1, -1).contiguous().movedim(-1, 1))
        prototypes = fit_prototypes(features, batch.strokes)
        prediction = network.decoder(features, prototypes, batch.local_strokes, batch.is_semantic)
    logits = prediction.logits.to(torch.float32, memory_format=torch.contiguous_format)
    mask_logit, boundary_logit, depth_logit = logits.split(1, 1)
    probability = mask_logit.sigmoid()
    overlap = _sum_pixels(probability * batch.mask)
    # Dividing by the radius keeps large instances from outweighing small ones.
    weight = batch.mask * batch.radius.rsqrt() + OUTSIDE_WEIGHT
    weight = weight / weight.sum(tuple(range(1, weight.ndim)), keepdim=True)
    depth_error = (depth_logit.sigmoid() - batch.depth).abs()
    losses = {
        "mask": _compute_entropy(mask_logit, batch.mask),
        "dice": 1 - (2 * overlap + 1) / (_sum_pixels(probability) + _sum_pixels(batch.mask) + 1),
        "boundary": _sum_pixels(weight * _compute_entropy(boundary_logit, batch.boundary)),
        "depth": _sum_pixels(weight * depth_error) * batch.is_countable,
        "edges": _compute_entropy(features.edges, batch.edges),
        "prototypes": _compute_prototype_loss(prediction, batch) * batch.is_semantic,
    }
    return {name: loss.mean() for name, loss in losses.items()}


def _sum_pixels(values: Tensor) -> Tensor:
    return values.flatten(1).sum(1)


def _compute_entropy(logit: Tensor, target: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logit.float(), target, reduction="none")


def _compute_prototype_loss(prediction: Prediction, batch: Batch) -> Tensor:
    """Make each prototype score a classifier by itself. Returns a loss for each sample."""
    pool = AVERAGE_POOL[batch.image.ndim - 2]
    linear = _compute_entropy(2 * prediction.linear_score, pool(batch.class_mask, 2))
    kernel = _compute_entropy(prediction.kernel_score, pool(batch.class_mask, 4))
    return linear.flatten(1).mean(1) + kernel.flatten(1).mean(1)
