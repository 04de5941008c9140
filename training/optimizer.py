"""The Muon optimizer (Jordan et al. 2024), for convolution kernels."""

from collections import defaultdict

import torch
from torch import Tensor

MOMENTUM = 0.9
ITERATION_COUNT = 5
ITERATION_COEFFICIENTS = (3.4445, -4.775, 2.0315)
# Gives an update the root mean square of AdamW's, so that the two can share a learning rate.
UPDATE_SCALE = 0.2


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalized for each kernel.

    `torch.optim.Muon` accepts only matrices. Kernels of one shape are processed as one batch.
    """

    def __init__(self, kernels: list[Tensor], weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for kernel in kernels:
            by_shape[kernel.shape].append(kernel)
        groups = [{"params": group} for group in by_shape.values()]
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            kernels = group["params"]
            gradients = torch.stack([kernel.grad for kernel in kernels])
            if "momentum" not in group:
                group["momentum"] = torch.zeros_like(gradients)
            momentum = group["momentum"].lerp_(gradients, 1 - MOMENTUM)
            updates = _orthogonalize(gradients.lerp(momentum, MOMENTUM).flatten(2))
            step_size = group["lr"] * UPDATE_SCALE * max(updates.shape[1:]) ** 0.5
            for kernel, update in zip(kernels, updates.view(gradients.shape), strict=True):
                kernel.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=step_size)


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of (N, rows, columns) toward 1 by Newton-Schulz iteration."""
    linear, cubic, quintic = ITERATION_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if matrices.is_cuda:
        matrices = matrices.bfloat16()
    for _ in range(ITERATION_COUNT):
        gram = matrices @ matrices.transpose(1, 2)
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
