"""Render the specimen of a batch of sample records, before optics and noise."""

import torch
import torch.nn.functional as F
from torch import Tensor

from training.generator.canvas import ID_COUNT, Material
from training.generator.samples import DISTANCE_STEP
from training.generator.spectra import Grid
from training.generator.textures import TextureBank

Records = dict[str, Tensor]
MAX_JITTER = 2.2  # in standard deviations
MEAN_DOME = 0.65
MIN_CONTACT_COVERAGE = 0.65
MIN_ILLUMINATION = 0.08


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """Index a (B, C, N) or (B, N) table with (B, *shape) indices. Returns (B, C, *shape)."""
    table = table.reshape(len(table), -1, table.shape[-1])
    flat = index.reshape(len(index), 1, -1).expand(-1, table.shape[1], -1)
    return table.gather(2, flat).view(*table.shape[:2], *index.shape[1:])


def render_specimen(records: Records, grid: Grid, bank: TextureBank) -> Tensor:
    """Return the (B, 3, *shape) intensities of the materials, their boundaries and shading."""
    instance = records["instance"].long()
    material = records["material"].long()
    dome = records["dome"][:, None] / 255
    image = look_up(records["level"], material)
    power = grid.expand(records["dome_power"])
    thickness = dome**power
    image.addcmul_(look_up(records["profile"], material), thickness - MEAN_DOME**power * (dome > 0))
    envelope = 1 - grid.expand(records["texture_focus"]) * (1 - thickness)
    image.addcmul_(_render_textures(records, grid, bank, instance, material), envelope)

    noise = torch.randn(len(image), 4, ID_COUNT, device=grid.device).clamp(-MAX_JITTER, MAX_JITTER)
    independence = records["independence"][:, None, None]
    jitter = noise[:, :1] * (1 - independence**2).sqrt() + noise[:, 1:] * independence
    jitter = look_up(jitter, instance)
    image *= (look_up(records["gain_jitter"], material) * jitter).exp()
    image.addcmul_(look_up(records["offset_jitter"], material), jitter)

    image = _render_boundaries(image, records, grid, material)
    if grid.ndim == 2:
        image *= _compute_illumination(records, grid, dome)
    positions = [axis.expand_as(dome) for axis in grid.positions]
    haze = bank.sample(grid.expand(bank.get_index(records["haze_choice"])), positions)
    return image.addcmul_(grid.expand(records["haze"]), haze)


def _render_textures(
    records: Records, grid: Grid, bank: TextureBank, instance: Tensor, material: Tensor
) -> Tensor:
    """Sum two texture layers, shifted and rotated for each instance."""
    noise = torch.randn(len(instance), 3, ID_COUNT, device=grid.device)
    shift, rotation, gain = look_up(noise, instance).split(1, 1)
    angle = look_up(records["texture_angle"], material)
    angle.addcmul_(rotation, grid.expand(records["texture_rotation"]))
    shift = 10 * bank.side * shift
    y, x = grid.positions[-2:]
    cosine = angle.cos()
    sine = angle.sin()
    positions = [cosine * y + sine * x + shift, cosine * x - sine * y - 1.7 * shift]
    if grid.ndim == 3:
        positions.insert(0, grid.positions[0] + 0.6 * shift)
    layers = []
    for layer in range(2):
        index = look_up(bank.get_index(records["texture_choice"][..., layer]), material)
        zoom = look_up(1 / records["texture_scale"][..., layer], material)
        has_color = layer == 0 and grid.ndim == 2
        texture = bank.sample(index, [zoom * axis for axis in positions], 3 if has_color else 1)
        if has_color:
            colors = torch.randn(len(instance), 3, 2, device=grid.device)
            colors *= 1.5 * records["saturation"][:, None, None]
            chrominance = colors @ texture[:, 1:].flatten(2)
            texture = texture[:, :1] + chrominance.view(texture.shape)
        layers.append(look_up(records["texture"][..., layer], material) * texture)
    gain = (gain.clamp(-MAX_JITTER, MAX_JITTER) * grid.expand(records["texture_jitter"])).exp()
    return (layers[0] + layers[1]) * gain


def _render_boundaries(image: Tensor, records: Records, grid: Grid, material: Tensor) -> Tensor:
    """Draw lines along the boundaries of instances and of their parts, with uneven strength."""
    distance = records["distance"][:, None] * DISTANCE_STEP
    fields = grid.sample_smooth_field(records["rim_variation_scale"], 2)
    variation = grid.expand(records["rim_variation"]) * fields
    strength = (1 + variation[:, :1]).clamp(min=0)
    is_object = (records["material"][:, None] >= Material.OBJECT).float()
    coverage = grid.apply_filter(is_object, grid.compute_gaussian(records["rim_width"] + 1))
    contact = ((coverage - MIN_CONTACT_COVERAGE) / (1 - MIN_CONTACT_COVERAGE)).clamp(0, 1)
    gains = [grid.expand(records[name]) for name in ("outline_gain", "contact_gain")]
    line_strength = strength * torch.lerp(*gains, contact)
    width = grid.expand(records["rim_width"]) * (0.4 * variation[:, 1:]).exp()
    rim = line_strength * torch.exp(-((distance / width) ** 2))
    opacity = (look_up(records["rim"], material) * rim).clamp(max=1.1)
    image = torch.lerp(image, grid.expand(records["rim_level"]), opacity)

    offset = (distance - grid.expand(records["ring_offset"])) / grid.expand(records["ring_width"])
    image.addcmul_(look_up(records["ring"], material), line_strength * torch.exp(-(offset**2)))

    materials = records["material"][:, None]
    is_edge = torch.zeros_like(materials, dtype=torch.bool)
    for axis in grid.axes:
        differs = materials != materials.roll(1, axis)
        is_edge |= differs | differs.roll(-1, axis)
    part_rim = strength * (is_edge & (distance > 1))
    return image.addcmul_(grid.expand(records["part_rim"]), part_rim)


def _compute_illumination(records: Records, grid: Grid, dome: Tensor) -> Tensor:
    """Compute the gain from the slope of each dome and the shadows of higher shapes."""
    light = records["light"][:, 1:]
    padded = F.pad(dome, (1, 1, 1, 1), mode="replicate")
    slope_y = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    slope_x = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    facing = grid.expand(light[:, 0]) * slope_y + grid.expand(light[:, 1]) * slope_x
    facing = facing / (torch.hypot(slope_y, slope_x) + 1e-2)
    facing = F.avg_pool2d(facing * (1 - dome**2).sqrt(), 3, 1, 1)

    elevation = records["elevation"][:, None] / 255
    size = records["shadow_size"]
    phase = grid.project(light * size[:, None], grid.frequencies)
    response = torch.polar(grid.compute_gaussian(size), -phase)
    shadow = (grid.apply_filter(elevation, response) - elevation).relu()
    gain = 1 + grid.expand(records["shading"]) * facing
    return (gain * torch.exp(-2 * grid.expand(records["shadow"]) * shadow)).clamp(MIN_ILLUMINATION)
