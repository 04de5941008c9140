"""The samples as napari layers, for File > Open Sample."""

from napari.types import FullLayerData

from napari_graphseg import samples
from napari_graphseg.plugin.layers.roles import get_seeds_layer_kwargs


def load_coins() -> list[FullLayerData]:
    """Return the image and the seeds of the 2D grayscale sample."""
    return _create_layer_data(samples.coins())


def load_coffee() -> list[FullLayerData]:
    """Return the image and the seeds of the 2D color sample."""
    return _create_layer_data(samples.coffee())


def load_nuclei() -> list[FullLayerData]:
    """Return the image and the seeds of the anisotropic 3D sample."""
    return _create_layer_data(samples.nuclei())


def load_monolayer() -> list[FullLayerData]:
    """Return the image and the three example strokes of the 2D sample of many nuclei."""
    return _create_layer_data(samples.monolayer())


def _create_layer_data(sample: samples.Sample) -> list[FullLayerData]:
    transforms = {"scale": sample.spacing, "units": sample.unit}
    return [
        (sample.image, {"name": sample.name, "rgb": sample.rgb, **transforms}, "image"),
        (sample.seeds, {**get_seeds_layer_kwargs(sample.name), **transforms}, "labels"),
    ]
