"""Simulate the instrument: optics, illumination, noise, sampling, and the input normalization."""

import torch
from torch import Tensor

from training.generator.rendering import Records
from training.generator.spectra import Grid

BIAS_NODE_COUNT = 4
MIN_CHANNEL_DEVIATION = 1e-4


def acquire_image(specimen: Tensor, records: Records, grid: Grid) -> Tensor:
    """Turn a (B, 3, *shape) specimen into a normalized network input of the same shape."""
    image = _apply_optics(specimen, records, grid)
    image = (records["mixing"] @ image.flatten(2)).view(image.shape)
    absorption = grid.expand(records["absorption"])
    image = torch.where(absorption > 0, torch.exp(-absorption * image.relu()), image)
    image = _apply_illumination(image, records, grid)
    image = _add_noise(image, records, grid)
    image = torch.minimum(image, grid.expand(records["ceiling"]))
    gamma = grid.expand(records["gamma"])
    image = torch.where(gamma == 1, image, image.relu() ** gamma)
    overlay = records["overlay"][:, None]
    for value, level in enumerate(records["overlay_levels"].unbind(1), 1):
        image = torch.where(overlay == value, grid.expand(level), image)
    image = (records["channel_map"] @ image.flatten(2)).view(image.shape)
    return _normalize_image(image, records, grid)


def _apply_optics(image: Tensor, records: Records, grid: Grid) -> Tensor:
    """Blur, add a halo or glow, differentiate, and defocus a part of the image."""
    halo = grid.expand(records["halo"])
    # Two widths give the heavy tail of a real point spread function.
    wide = grid.compute_gaussian(records["halo_size"])
    wide = 0.65 * wide + 0.35 * grid.compute_gaussian(3 * records["halo_size"])
    response = grid.expand(records["transmission"]) * (1 - halo * wide) / (1 + (-halo).relu())
    derivative = grid.expand(records["relief"]) * grid.project(records["light"], grid.frequencies)
    response = torch.complex(response, derivative) * grid.compute_gaussian(records["blur"])
    mean = image.mean(grid.axes, keepdim=True)
    spectrum = torch.fft.rfftn(image - mean, dim=grid.axes) * response
    sharp = torch.fft.irfftn(spectrum, grid.shape, grid.axes)
    spectrum *= grid.compute_gaussian(records["defocus_size"])
    defocused = torch.fft.irfftn(spectrum, grid.shape, grid.axes)
    weight = grid.expand(records["defocus"]) * torch.sigmoid(4 * _sample_bias(len(image), grid))
    return torch.lerp(sharp, defocused, weight) + mean


def _sample_bias(batch_size: int, grid: Grid) -> Tensor:
    """Draw a (B, 1, *shape) field that varies on the scale of the sample."""
    field = torch.randn(batch_size, 1, *[BIAS_NODE_COUNT] * grid.ndim, device=grid.device)
    nodes = torch.arange(BIAS_NODE_COUNT, device=grid.device)
    for size in grid.shape:
        positions = torch.linspace(0, BIAS_NODE_COUNT - 1, size, device=grid.device)
        field = field.movedim(2, -1) @ torch.exp(-((nodes[:, None] - positions) ** 2))
    return 0.8 * field


def _apply_illumination(image: Tensor, records: Records, grid: Grid) -> Tensor:
    """Apply a smooth gain and offset, a ramp, and a gain for each row or slice."""
    bias = _sample_bias(len(image), grid)
    ramp = grid.project(records["ramp"], grid.positions / grid.shape[-1] - 0.5)
    rows = torch.randn(len(image), 1, grid.shape[0], *[1] * (grid.ndim - 1), device=grid.device)
    gain = grid.expand(records["bias_gain"]) * bias + ramp + grid.expand(records["stripes"]) * rows
    return torch.addcmul(grid.expand(records["bias_offset"]) * bias, image, gain.exp())


def _add_noise(image: Tensor, records: Records, grid: Grid) -> Tensor:
    """Add speckle and detector noise, on a pixel grid that can be coarser than the sample's."""
    amplitude = grid.sample_smooth_field(records["speckle_size"], 2).square().mean(1, keepdim=True)
    image = image * (1 + grid.expand(records["speckle"]) * (1.13 * amplitude.sqrt() - 1))
    factors = records["resampling"]
    noise = grid.sample_smooth_field(records["grain"] * factors.sqrt(), 3)
    # The channels of a color camera share most of their noise.
    sharing = 0.75 * grid.expand(records["saturation"] > 0)
    noise = torch.lerp(noise, noise[:, :1], sharing)
    shot_fraction = grid.expand(records["shot_fraction"])
    variance = 1 - shot_fraction + 2 * shot_fraction * image.abs()
    image = torch.addcmul(image, noise, grid.expand(records["noise"]) * variance.sqrt())
    factors = factors[:, -grid.ndim :].unbind(1)
    matrices = [_build_resampler(*pair) for pair in zip(factors, grid.shape, strict=True)]
    return grid.resample_axes(image, matrices)


def _build_resampler(factor: Tensor, size: int) -> Tensor:
    """Build (B, size, size) matrices that bin by `factor` and interpolate back linearly."""
    factor = factor[:, None, None]
    pixels = torch.arange(size, device=factor.device).float()
    distance = (pixels[:, None] * factor - pixels).abs()
    binning = ((factor + 1) / 2 - distance).clamp(0, 1)
    totals = binning.sum(2, keepdim=True)
    interpolation = (1 - distance / factor).relu() * (totals > 0)
    matrix = interpolation.transpose(1, 2) @ (binning / totals.clamp(min=1e-6))
    return matrix / matrix.sum(2, keepdim=True)


def _normalize_image(image: Tensor, records: Records, grid: Grid) -> Tensor:
    """Standardize as inference does, with errors in the statistics."""
    variance, mean = torch.var_mean(image, grid.axes, keepdim=True)
    is_balanced = grid.expand(records["channel_balance"] * (records["saturation"] == 0)) > 0
    variance = torch.where(is_balanced, variance, variance.mean(1, keepdim=True))
    gain = grid.expand(records["output_gain"] * records["polarity"])
    gain = gain / variance.sqrt().clamp(min=MIN_CHANNEL_DEVIATION)
    return torch.asinh(torch.addcmul(grid.expand(records["output_offset"]), image - mean, gain))
