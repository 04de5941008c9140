"""Filter batches of images in the frequency domain, on the training device."""

import math

import torch
from torch import Tensor


class Grid:
    """The pixel positions and frequencies of (B, C, *shape) tensors."""

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self.shape = shape
        self.ndim = len(shape)
        self.device = device
        self.axes = tuple(range(-self.ndim, 0))
        positions = [torch.arange(size, device=device).float() for size in shape]
        frequencies = [torch.fft.fftfreq(size, device=device) for size in shape[:-1]]
        frequencies.append(torch.fft.rfftfreq(shape[-1], device=device))
        self.positions = torch.stack(torch.meshgrid(*positions, indexing="ij"))
        self.frequencies = 2 * math.pi * torch.stack(torch.meshgrid(*frequencies, indexing="ij"))
        self.squared_frequency = self.frequencies.square().sum(0)

    def expand(self, values: Tensor) -> Tensor:
        """Reshape (B,) or (B, C) values to broadcast against (B, C, *shape)."""
        return values.reshape(len(values), -1, *[1] * self.ndim)

    def project(self, vectors: Tensor, field: Tensor) -> Tensor:
        """Take the dot product of (B, >= ndim) `vectors` with an (ndim, ...) vector field."""
        return torch.tensordot(vectors[:, -self.ndim :], field, 1)[:, None]

    def compute_gaussian(self, sigma: Tensor) -> Tensor:
        """Compute the frequency response for a (B,) or per-axis (B, 3) `sigma`."""
        if sigma.ndim == 1:
            return torch.exp(-0.5 * self.expand(sigma) ** 2 * self.squared_frequency)
        return torch.exp(-0.5 * self.project(sigma.square(), self.frequencies.square()))

    def apply_filter(self, image: Tensor, response: Tensor) -> Tensor:
        """Filter with periodic boundaries."""
        spectrum = torch.fft.rfftn(image, dim=self.axes)
        return torch.fft.irfftn(spectrum * response, self.shape, self.axes)

    def standardize(self, image: Tensor) -> Tensor:
        deviation, mean = torch.std_mean(image, self.axes, keepdim=True)
        return (image - mean) / (deviation + 1e-12)

    def sample_field(self, response: Tensor, channel_count: int = 1) -> Tensor:
        """Draw filtered white noise with unit variance."""
        noise = torch.randn(len(response), channel_count, *self.shape, device=self.device)
        return self.standardize(self.apply_filter(noise, response))

    def sample_smooth_field(self, sigma: Tensor, channel_count: int = 1) -> Tensor:
        return self.sample_field(self.compute_gaussian(sigma), channel_count)

    def resample_axes(self, image: Tensor, matrices: list[Tensor]) -> Tensor:
        """Multiply each spatial axis by its (B, size, size) matrix."""
        for matrix in reversed(matrices):
            rows = image.reshape(len(image), -1, image.shape[-1])
            image = (rows @ matrix.transpose(1, 2)).view(image.shape).movedim(-1, 2)
        return image.contiguous()
