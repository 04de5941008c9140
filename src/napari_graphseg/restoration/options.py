"""Options of inpainting and colorization, in a module that does not load numba."""

from dataclasses import dataclass

from napari_graphseg.options import Options, option

BACKGROUND_LABEL = 1
"""The seed label of the pixels that `select_hole` excludes from the hole."""

REGIONS_METHOD = "laplacian-coordinates"
PROJECTION_METHOD = "projection"
COLORIZE_METHODS = {REGIONS_METHOD: "Laplacian Coordinates", PROJECTION_METHOD: "Projection"}
"""The title of each method of `colorize`. The first is the default."""


@dataclass(frozen=True, kw_only=True)
class InpaintOptions(Options):
    """Options of `inpaint`."""

    patch_radius: int = option(
        4, "Patch radius in pixels. Increase it for coarse textures.", low=1, high=32
    )
    search_radius: int = option(
        22,
        "Distance in pixels beyond the nearest intact patch within which patches are searched.",
        low=2,
        high=1000,
        advanced=True,
    )


@dataclass(frozen=True, kw_only=True)
class SelectionOptions(Options):
    """Options of `select_hole`."""

    margin: int = option(
        3, "Dilation of the selected object in pixels, to include its halo.", low=0, high=200
    )


@dataclass(frozen=True, kw_only=True)
class ColorizeOptions(Options):
    """Options of `colorize`."""

    blend: float = option(
        1.0,
        "Distance over which colors mix where no edge separates them. "
        "At 0, each pixel has the color of one label.",
        low=0.0,
        high=10.0,
    )
    black: float | None = option(
        None,
        "Pixel value of black. Automatic is 0, or the minimum value if that is negative.",
        advanced=True,
    )
    white: float | None = option(
        None,
        "Pixel value of white. Automatic is the bit depth's maximum, such as 1, 255 or 4095.",
        advanced=True,
    )
