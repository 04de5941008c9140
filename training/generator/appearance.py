"""Draw every parameter that `rendering` and `acquisition` need for one sample."""

import copy
from dataclasses import fields

import cv2
import numpy as np

from training.generator.canvas import MATERIAL_COUNT, Canvas, Material
from training.generator.modalities import MODALITIES, Contrast, sample_nuclear_stain
from training.generator.recipes import Recipe
from training.generator.sampler import Sampler

RARE_MODALITY_WEIGHT = 0.1
COLOR_PROBABILITY = {"photograph": 0.9, "surface": 0.55, "pavement": 0.5, "generic": 0.35}
MULTICHANNEL_PROBABILITY = {"fluorescence": 0.3, "membrane": 0.3, "phase": 0.3, "relief": 0.3}
MAX_NOISE_PER_RADIUS = 0.025
BORDER = 1  # in the overlay image
ANNOTATION = 2
# The matrix that gives the network's 3 channels from 1, 2 or 3 acquired ones.
CHANNEL_MAPS = {1: [[1, 0, 0]] * 3, 2: [[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0]], 3: np.eye(3)}


def sample_appearance(canvas: Canvas, recipe: Recipe, radius: float) -> dict[str, np.ndarray]:
    """Draw the parameters of one image. A per-channel parameter has a first axis of 3.

    Noise and blur are limited so that a target of this `radius` usually stays visible.
    """
    s = canvas.sampler
    modality = s.choose_key(dict.fromkeys(MODALITIES, RARE_MODALITY_WEIGHT) | recipe.modalities)
    first = MODALITIES[modality](s, recipe.is_dense)
    first.noise = min(first.noise, MAX_NOISE_PER_RADIUS * (radius + 1))
    contrasts = [first] * 3
    channel_count = 1
    saturation = 0.0
    independence = 0.0
    mixing = np.eye(3)
    if s.ndim == 3:
        first.shading = first.shadow = 0
    if modality == "stain" or s.bernoulli(
        MULTICHANNEL_PROBABILITY.get(modality, 0.04) / (s.ndim - 1)
    ):
        contrasts = [first, *(_sample_counterstain(canvas, recipe) for _ in range(2))]
        channel_count = s.integer(2, 3)
        independence = 1.0
        if modality == "stain":
            mixing = s.uniform(0.15, 1, (3, 3)) * [1.5, 1, 0.2]
            channel_count = 3
        else:
            contrasts[:channel_count] = s.rng.permutation(np.array(contrasts[:channel_count]))
    elif s.bernoulli(COLOR_PROBABILITY.get(modality, 0.06) / (s.ndim - 1) ** 2):
        saturation = s.uniform(0.05, 0.3) if modality == "photograph" else s.log_uniform(0.02, 0.25)
        contrasts = [_tint_contrast(s, first, saturation) for _ in range(3)]
        channel_count = 3
        independence = min(4 * saturation, 0.6)
    if s.bernoulli(0.06):
        # One channel is only noise, or empty.
        channel_count = max(channel_count, s.integer(2, 3))
        index = s.integer(0, channel_count - 1)
        mixing[index] = 0
        contrasts[index] = copy.copy(contrasts[index])
        contrasts[index].noise = s.uniform(0.02, 0.4) * s.bernoulli(0.7)
        contrasts[index].shot_fraction = 0
    parameters: dict[str, object] = {
        field.name: [getattr(contrast, field.name) for contrast in contrasts]
        for field in fields(Contrast)
    }
    parameters |= {
        "mixing": mixing,
        "independence": independence,
        "saturation": saturation,
        "channel_map": CHANNEL_MAPS[channel_count],
        "absorption": s.uniform(0.7, 2) * (modality == "stain"),
    }
    parameters |= _sample_textures(s, modality) | _sample_optics(canvas, modality, radius)
    return {name: np.asarray(value, np.float32) for name, value in parameters.items()}


def _sample_counterstain(canvas: Canvas, recipe: Recipe) -> Contrast:
    s = canvas.sampler
    if s.bernoulli(0.7 if canvas.is_core.any() else 0.05):
        return sample_nuclear_stain(s, recipe.is_dense)
    modality = s.choose_key({"fluorescence": 4, "membrane": 1, "generic": 1})
    return MODALITIES[modality](s, recipe.is_dense)


def _tint_contrast(s: Sampler, contrast: Contrast, saturation: float) -> Contrast:
    tinted = copy.copy(contrast)
    tinted.level = np.abs(contrast.level + s.normal(0.7 * saturation, MATERIAL_COUNT))
    tinted.texture = contrast.texture * (1 + s.normal(1.5 * saturation, contrast.texture.shape))
    tinted.rim_level = contrast.rim_level + s.normal(0.5 * saturation)
    return tinted


def _sample_textures(s: Sampler, modality: str) -> dict[str, object]:
    """Choose two layers of the texture bank for each material."""
    size = (MATERIAL_COUNT, 2)
    # A negative choice selects a photograph.
    is_photograph = s.bernoulli(0.55 if modality == "photograph" else 0.12, size)
    choice = s.uniform(0.001, 0.999, size) * np.where(is_photograph, -1, 1)
    scale = s.log_uniform(0.6, 1.8) * s.log_uniform(0.7, 1.4, size)
    if s.bernoulli(0.8 if modality == "pavement" else 0.25):
        choice[:] = choice[0]
        scale[:] = scale[0]
    elif s.bernoulli(0.3):
        choice[Material.OBJECT : Material.CORE] = choice[Material.OBJECT]
    is_aligned = s.bernoulli(0.25)
    return {
        "texture_choice": choice,
        "texture_scale": scale,
        "texture_angle": s.uniform(0, 2 * np.pi, MATERIAL_COUNT),
        "texture_rotation": s.uniform(0, 0.2) if is_aligned else 3,
        "texture_jitter": s.uniform(0, 0.7) ** 2,
        "haze_choice": s.uniform(0.001, 0.999),
    }


def _sample_optics(canvas: Canvas, modality: str, radius: float) -> dict[str, object]:
    s = canvas.sampler
    is_sharp = modality in ("photograph", "pavement", "surface")
    blur = 0.4 * (2.7 if is_sharp or s.ndim == 3 else 5) ** s.rng.beta(1, 1.3)
    blur_by_axis = np.full(3, min(blur, 0.3 + radius / 5))
    grain = np.full(3, s.log_uniform(0.25, 1.0))
    factors = np.ones(3)
    if s.bernoulli(0.45 if modality == "tomography" else 0.2):
        factors[:] = s.log_uniform(1.2, 3.5 if s.ndim == 2 else 2.5)
    if s.ndim == 3:
        blur_by_axis[0] *= 3 ** (s.uniform(0, 1) ** 2) / canvas.spacing[0]
        if s.bernoulli(0.35):
            factors[0] = max(factors[0], s.log_uniform(1.5, 7) / canvas.spacing[0])
    elif s.bernoulli(0.13):
        # A side view of a stack.
        axis = s.integer(1, 2)
        factors[axis] = s.log_uniform(1.5, 5)
        blur_by_axis[axis] *= s.uniform(1, 2)
    speckle_size = np.full(3, s.log_uniform(0.5, 1.5))
    speckle_size[s.integer(1, 2)] *= s.uniform(1, 4)
    bias = (0.4 if modality in ("phase", "relief") else 1) / (s.ndim - 1)
    is_inverted = s.bernoulli(0.06 if modality in ("surface", "photograph") else 0.25)
    return {
        "rim_width": min(s.log_uniform(0.7, 3), 0.6 + radius / 4),
        "rim_variation": s.uniform(0.25, 0.92) ** 2,
        "rim_variation_scale": s.log_uniform(2, 16),
        "ring_offset": s.log_uniform(1, 4),
        "ring_width": s.log_uniform(0.8, 3),
        "light": s.sample_directions(1)[0],
        "shadow_size": s.log_uniform(1.5, 7),
        "blur": blur_by_axis,
        "defocus": s.uniform(0.4, 1) * s.bernoulli(0.3 / s.ndim),
        "defocus_size": min(s.uniform(1.2, 3.5), radius / 3),
        "halo_size": s.log_uniform(2, 16),
        "bias_gain": bias * s.uniform(0, 0.55) ** 2,
        "bias_offset": bias * s.uniform(0, 0.25) ** 2,
        "ramp": s.sample_directions(1)[0] * s.uniform(0, 1.3) * s.bernoulli(0.25 * bias),
        "stripes": s.log_uniform(0.01, 0.1) * s.bernoulli(0.08 * s.ndim - 0.1),
        "speckle_size": speckle_size,
        "grain": grain,
        "resampling": factors.clip(1, 1 + radius * np.array([0.7, 0.4, 0.4])),
        "ceiling": s.uniform(0.7, 1.1) if s.bernoulli(0.2) else 100,
        "gamma": s.log_uniform(0.6, 1.6) if s.bernoulli(0.3) else 1,
        "overlay_levels": (s.choose_key({0.0: 3, 1.0: 1, -0.7: 0.4}), s.choose_key({0: 1, 1.1: 2})),
        "polarity": -1 if is_inverted else 1,
        "channel_balance": s.bernoulli(0.4),
        "output_gain": np.exp(np.clip(s.normal(0.35), -0.9, 0.9)),
        "output_offset": s.normal(0.25) * s.bernoulli(0.7),
    }


def sample_overlay(s: Sampler) -> np.ndarray:
    """Draw a (Z, Y, X) image of `BORDER` outside the field of view and `ANNOTATION` on text."""
    height, width = s.shape[1:]
    overlay = np.zeros((height, width), np.uint8)
    if s.bernoulli(0.1):
        overlay[:] = BORDER
        if s.bernoulli(0.3):
            center = (s.uniform(0.3, 0.7, 2) * width).astype(int).tolist()
            cv2.circle(overlay, center, int(s.uniform(0.45, 0.7) * width), 0, -1)
        else:
            top, bottom, left, right = (s.uniform(-0.2, 0.3, 4).clip(0) * width).astype(int)
            overlay[top : height - bottom, left : width - right] = 0
    if s.ndim == 2 and s.bernoulli(0.08):
        x, y = (s.uniform(0, 0.9, 2) * width).astype(int).tolist()
        text = f"{s.integer(1, 500)} {s.rng.choice(['nm', 'um', 'mm', 'kV'])}"
        lettering = np.zeros_like(overlay)
        cv2.putText(lettering, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, s.uniform(0.3, 0.9), 255, 1)
        overlay[lettering > 127] = ANNOTATION
        overlay[y + 4 : y + 4 + s.integer(2, 8), x : x + s.integer(15, 90)] = ANNOTATION
    return np.broadcast_to(overlay, s.shape)
