"""Draw the contrast of one image channel, in imitation of an imaging modality.

Intensities are nominally 0 to 1. `rendering` defines what each parameter does.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from training.generator.canvas import MATERIAL_COUNT, Material
from training.generator.sampler import Sampler

GROUND = slice(Material.GROUND, Material.CURVE)
OBJECTS = slice(Material.OBJECT, Material.CORE)
FOREGROUND = slice(Material.CURVE, None)
COUNT = MATERIAL_COUNT


@dataclass
class Contrast:
    """The parameters of one channel. An array has a value, or a row, for each material."""

    level: np.ndarray
    profile: np.ndarray  # intensity of an object's center relative to its outline
    texture: np.ndarray  # (MATERIAL_COUNT, 2) amplitude of each texture layer
    gain_jitter: np.ndarray  # between instances
    offset_jitter: np.ndarray
    rim: np.ndarray  # opacity of the line along an instance's boundary
    ring: np.ndarray  # amplitude of a second line inside the boundary
    noise: float
    rim_level: float = 0.0
    contact_gain: float = 1.0  # of the lines where two objects touch
    outline_gain: float = 1.0  # of the lines elsewhere
    dome_power: float = 1.0  # above 1, objects are thin at their periphery
    texture_focus: float = 0.0  # how much the texture fades with an object's thickness
    part_rim: float = 0.0  # amplitude of the line between the materials of one instance
    shading: float = 0.0
    shadow: float = 0.0
    halo: float = 0.0  # positive subtracts a blurred copy; negative adds it as glow
    relief: float = 0.0  # weight of a directional derivative
    transmission: float = 1.0  # weight of the image beside its derivative
    haze: float = 0.0  # amplitude of a texture that crosses all boundaries
    speckle: float = 0.0
    shot_fraction: float = 0.0  # share of the noise that grows with the intensity


def sample_generic(s: Sampler, is_dense: bool) -> Contrast:
    """Independent levels and textures, with any of the effects."""
    strength = s.log_uniform(0.01, 0.17)
    has_rim = s.bernoulli(0.75 if is_dense else 0.3)
    jitter = s.log_uniform(0.06, 0.25) if is_dense and not has_rim else s.log_uniform(0.005, 0.12)
    contrast = Contrast(
        level=0.5 + s.uniform(-0.5, 0.5, COUNT) * s.choose_key({1.0: 5, 0.4: 1}),
        profile=s.normal(0.2, COUNT) * s.bernoulli(0.4, COUNT),
        texture=s.normal(strength, (COUNT, 2)) * s.log_uniform(0.3, 1.3, (COUNT, 2)),
        gain_jitter=np.zeros(COUNT),
        offset_jitter=np.full(COUNT, jitter),
        rim=has_rim * s.uniform(0.4, 1) * s.uniform(0.7, 1, COUNT),
        ring=s.bernoulli(0.15) * s.normal(0.25) * s.uniform(0.5, 1, COUNT),
        noise=s.log_uniform(0.004, 0.12),
        rim_level=0.5 + s.sign() * s.uniform(0.4, 0.8),
        dome_power=s.log_uniform(1, 5) if s.bernoulli(0.3) else 1,
        texture_focus=s.uniform(0, 0.8) * s.bernoulli(0.2),
        part_rim=s.normal(0.25) * s.bernoulli(0.25),
        halo=s.uniform(-1, 0.9) * s.bernoulli(0.2),
        haze=s.log_uniform(0.01, 0.1) * s.bernoulli(0.3),
        shot_fraction=s.uniform(0, 1) * s.bernoulli(0.4),
    )
    contrast.offset_jitter[GROUND] *= 0.2
    contrast.rim[GROUND] *= s.bernoulli(0.6)
    contrast.rim[Material.CURVE] = 0
    contrast.level[Material.CURVE] = (contrast.level[Material.GROUND] + s.uniform(0.2, 0.8)) % 1
    contrast.ring[GROUND] *= s.bernoulli(0.3)
    return contrast


def sample_fluorescence(s: Sampler, is_dense: bool) -> Contrast:
    """Bright objects with multiplicative texture and glow, on a dark ground."""
    c = sample_generic(s, is_dense)
    c.level = s.uniform(0.15, 1, COUNT)
    c.level[GROUND] = s.uniform(0, 0.4, 3) ** 2 * [0.5, 1.5, 2]
    c.level[Material.CORE] = c.level[Material.OBJECT] * s.log_uniform(0.15, 4)
    amplitude = s.log_uniform(0.04, 0.45) * s.normal(size=(COUNT, 2)).clip(-1, 1.5)
    c.texture = (c.level[:, None] + 0.02) * amplitude
    c.profile = c.level * s.uniform(-0.3, 1.1)
    c.gain_jitter[FOREGROUND] = s.uniform(0.03, 0.55)
    c.offset_jitter[:] = 0
    c.rim[:] = s.uniform(0.25 * is_dense, 0.8)
    c.rim[: Material.OBJECT] = 0
    c.rim_level = c.level[Material.GROUND]
    c.contact_gain = s.uniform(0.3 if is_dense else 0, 1.2)
    c.ring *= c.level
    c.part_rim *= 0.3
    c.halo = -s.log_uniform(0.05, 1.5) * s.bernoulli(0.75)
    c.haze *= 0.5
    c.noise = s.log_uniform(0.006, 0.28 / (1 + is_dense))
    c.shot_fraction = s.uniform(0.3, 1)
    return c


def sample_nuclear_stain(s: Sampler, is_dense: bool) -> Contrast:
    """Fluorescence of the cores only."""
    c = sample_fluorescence(s, is_dense)
    scale = np.full(COUNT, s.uniform(0, 0.4) ** 2)
    scale[Material.CORE] = 1 / c.level[Material.CORE]
    c.level *= scale
    c.texture *= scale[:, None]
    c.profile *= 0.3 * scale
    c.gain_jitter[Material.CORE] = s.uniform(0.1, 0.7)
    c.ring[:] = 0
    c.rim_level = 0
    c.noise *= 0.4
    return c


def sample_membrane(s: Sampler, is_dense: bool) -> Contrast:
    """Fluorescent boundaries around dim interiors."""
    c = sample_fluorescence(s, is_dense)
    dimming = s.uniform(0.03, 0.45)
    c.level[FOREGROUND] *= dimming
    c.level[[Material.CORE, Material.INCLUSION]] *= s.log_uniform(0.5, 4, 2)
    c.texture[FOREGROUND] *= dimming
    c.profile *= -dimming
    c.ring[:] = 0
    c.rim[:] = s.uniform(0.4, 0.9)
    c.rim_level = 1.2
    c.contact_gain = 1
    c.noise *= 0.5
    return c


def sample_phase(s: Sampler, is_dense: bool) -> Contrast:
    """Phase contrast: dark or barely visible objects with a bright halo, on a flat ground."""
    c = sample_generic(s, is_dense)
    density = s.uniform(0.25, 0.5) if is_dense else s.log_uniform(0.025, 0.35)
    c.level = 0.55 - density * s.uniform(0.5, 1.3, COUNT)
    c.level[GROUND] = 0.55 + s.normal(0.02, 3)
    c.level[Material.CORE] = c.level[Material.OBJECT] + s.uniform(-0.15, 0.07)
    c.level[Material.OBJECT + 1] += s.bernoulli(0.5) * s.uniform(0.3, 0.9)
    c.level[[Material.INCLUSION, Material.DEBRIS]] += s.normal(0.2, 2)
    c.profile = -s.uniform(0, 0.25) * s.uniform(0.5, 1, COUNT)
    c.texture = s.normal(
        s.log_uniform(0.005, 0.04) if is_dense else s.log_uniform(0.015, 0.09), (COUNT, 2)
    )
    c.texture[GROUND] *= s.uniform(0, 0.25)
    c.offset_jitter[FOREGROUND] = density * s.log_uniform(0.02, 0.25)
    c.offset_jitter[GROUND] = 0
    has_bright_gaps = is_dense or s.bernoulli(0.5)
    c.rim[:] = s.uniform(0.25, 0.9) if is_dense else s.uniform(0.05, 0.6)
    c.rim[GROUND] = has_bright_gaps * s.uniform(0, 0.7)
    c.rim_level = s.uniform(0.45, 0.6 if is_dense else 1) if has_bright_gaps else s.uniform(0, 0.3)
    c.ring[FOREGROUND] = -s.uniform(0, 0.2) * s.bernoulli(0.5) * (not is_dense)
    c.ring[GROUND] = s.uniform(0, 0.15) * s.bernoulli(0.4)
    c.part_rim *= 0.4
    c.halo = s.uniform(0.45, 1)
    if is_dense:
        c.contact_gain = s.uniform(0.4, 1)
        c.outline_gain = s.uniform(0, 1)
        c.profile *= 0.5
    else:
        c.contact_gain = s.uniform(0.1, 1.2)
        c.dome_power = s.log_uniform(1, 7)
        c.texture_focus = s.uniform(0.2, 0.9)
        c.texture[FOREGROUND] *= 1 + c.texture_focus
    c.haze *= 0.25
    c.noise = s.log_uniform(0.003, 0.04)
    return c


def sample_relief(s: Sampler, is_dense: bool) -> Contrast:
    """Differential interference contrast, oblique light or defocused bright field."""
    c = sample_phase(s, is_dense)
    if s.bernoulli(0.6):
        c.halo *= s.uniform(0, 0.5)
        c.relief = s.uniform(1, 4)
        c.transmission = s.uniform(0, 0.8) ** 2
    else:
        c.halo = 1
        c.transmission = s.sign() * s.uniform(1, 2)
        c.noise *= 1.5
    return c


def sample_electron(s: Sampler, is_dense: bool) -> Contrast:
    """Transmission electron microscopy: dark membranes and organelles in a busy cytoplasm."""
    c = sample_generic(s, is_dense)
    c.level = s.uniform(0.1, 0.9, COUNT)
    c.level[Material.GROUND] = s.uniform(0.1 if is_dense else 0.6, 0.85)
    if is_dense:
        c.level[OBJECTS] = s.uniform(0.5, 0.85) + s.normal(0.1, 3)
    c.level[[Material.CORE, Material.INCLUSION]] = s.uniform(0.1, 0.55, 2)
    c.texture = -s.log_uniform(0.025, 0.13) * s.uniform(0.1, 1.2, (COUNT, 2))
    c.profile *= 0.3
    c.offset_jitter[FOREGROUND] = s.uniform(0.01, 0.12)
    c.rim[:] = s.uniform(0.6, 1) if is_dense else s.uniform(0, 1)
    c.rim_level = s.uniform(0, 0.25)
    c.ring *= 0.5
    c.part_rim = -s.uniform(0, 0.4) * s.bernoulli(0.7)
    c.halo *= 0.3
    c.noise = s.log_uniform(0.015, 0.12)
    return c


def sample_surface(s: Sampler, is_dense: bool) -> Contrast:
    """Shaded solids, under a lamp or in a scanning electron microscope."""
    c = sample_generic(s, is_dense)
    c.level = s.uniform(0.25, 0.8, COUNT)
    c.profile = s.normal(0.15, COUNT)
    c.texture = s.normal(s.log_uniform(0.01, 0.08), (COUNT, 2))
    c.texture[GROUND] *= s.log_uniform(0.5, 4)
    c.gain_jitter[FOREGROUND] = s.uniform(0.15, 0.67) ** 2
    c.offset_jitter[:] = 0
    c.shading = s.uniform(0.1, 0.8)
    c.shadow = s.log_uniform(0.3, 3)
    c.dome_power = 1
    c.rim[:] = s.uniform(0, 0.7)
    c.rim_level = s.uniform(0, 0.2)
    c.ring[:] = 0
    if s.bernoulli(0.35):  # secondary electrons escape at edges
        c.level[Material.GROUND] *= s.uniform(0.1, 1)
        c.profile[:] = -s.uniform(0, 0.6)
        c.ring[Material.PHASE :] = s.uniform(0, 0.4)
        c.shading *= 0.5
    c.halo *= 0.3
    c.noise = s.log_uniform(0.004, 0.05)
    return c


def sample_tomography(s: Sampler, is_dense: bool) -> Contrast:
    """Magnetic resonance or computed tomography: nearly flat tissues, some of them alike."""
    c = sample_generic(s, is_dense)
    c.level = s.uniform(0.05, 1, COUNT) ** s.uniform(1, 2)
    c.level[Material.GROUND] *= s.bernoulli(0.5)
    c.texture = s.normal(s.log_uniform(0.02, 0.15), (COUNT, 2)) * (c.level[:, None] + 0.1)
    c.profile *= 0.3
    c.offset_jitter[:] = s.uniform(0, 0.04)
    c.rim = s.uniform(0, 0.9, COUNT) * s.bernoulli(0.4)
    c.rim_level = s.choose_key({0.0: 4, 0.9: 1})
    c.ring *= 0.3
    c.part_rim *= 0.3
    c.halo *= 0.3
    c.noise = s.log_uniform(0.005, 0.08)
    return c


def sample_ultrasound(s: Sampler, is_dense: bool) -> Contrast:
    """Speckle, with echoes at boundaries."""
    c = sample_tomography(s, is_dense)
    c.texture *= s.uniform(1, 2.5)
    c.rim = s.uniform(0, 0.8, COUNT) * s.bernoulli(0.7)
    c.rim_level = 1
    c.speckle = s.uniform(0.3, 1)
    c.haze = s.uniform(0, 0.08)
    c.noise *= 0.3
    return c


def sample_photograph(s: Sampler, is_dense: bool) -> Contrast:
    """Strong textures and soft shading."""
    c = sample_generic(s, is_dense)
    c.level = s.uniform(0.05, 0.95, COUNT)
    c.texture = s.log_uniform(0.015, 0.22, (COUNT, 1)) * s.normal(size=(COUNT, 2)) * [1, 0.5]
    c.rim *= 0.3
    c.ring[:] = 0
    c.part_rim *= 0.4
    c.shading = s.uniform(0, 0.6)
    c.shadow = s.uniform(0, 1.5) * s.bernoulli(0.5)
    c.halo *= 0.2
    c.noise = s.log_uniform(0.003, 0.03)
    return c


def sample_pavement(s: Sampler, is_dense: bool) -> Contrast:
    """Faint dark curves on a grainy ground."""
    c = sample_generic(s, is_dense)
    c.level = 0.6 + s.normal(s.uniform(0.02, 0.12), COUNT)
    c.level[Material.CURVE] = 0.6 - s.uniform(0.12, 0.5)
    c.texture = s.normal(s.uniform(0.02, 0.07), 2) * s.uniform(0.7, 1.2, (COUNT, 2))
    c.texture[Material.CURVE] *= s.uniform(1, 2)
    c.rim[:] = 0
    c.rim[Material.CURVE] = s.uniform(0, 0.8)
    c.rim_level = 0.6
    c.ring[:] = 0
    c.part_rim = 0
    c.noise = s.uniform(0.015, 0.11)
    return c


MODALITIES: dict[str, Callable[[Sampler, bool], Contrast]] = {
    "generic": sample_generic,
    "fluorescence": sample_fluorescence,
    "stain": sample_fluorescence,  # absorption by two dyes; see `appearance`
    "membrane": sample_membrane,
    "phase": sample_phase,
    "relief": sample_relief,
    "electron": sample_electron,
    "surface": sample_surface,
    "tomography": sample_tomography,
    "ultrasound": sample_ultrasound,
    "photograph": sample_photograph,
    "pavement": sample_pavement,
}
