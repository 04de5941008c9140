"""The adaptive method's coefficients. ``benchmarks adaptive-fit`` writes those of the graph."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

COEFFICIENTS_PATH = Path(__file__).with_name("coefficients.json")


@dataclass(frozen=True)
class GraphCoefficients:
    """The weights of terms, each a product of `ObjectFeatures` or `ImageFeatures`."""

    edges: Mapping[str, float]
    """Give a border's cost."""
    priors: Mapping[str, float]
    """Give the logarithm of a region's link to a label."""
    biases: Mapping[str, float]
    """Give a term that is added to the logarithm of the random walker's probability."""


@dataclass(frozen=True)
class RefinementCoefficients:
    """How a pixel on a border compares two labels. Their share of its neighborhood has weight 1."""

    radius: float
    """The standard deviation of the neighborhood, in pixels."""
    curvature: float
    """From 0 to 1, how well a round object keeps its size against its share."""
    similarity: float
    """The weight of their share of the pixels that resemble this one."""
    mean_color: float
    """The weight of the distances to their mean colors."""
    separation: float
    """What is added to that where the two colors are distinct and free of noise."""
    membrane: float
    """The weight of their brightness, which draws a border into a membrane."""
    dilation: float
    """The advantage of an object over the background."""
    glow_dilation: float
    """What is added to that for a distinct, blurred object. People outline its glow with it."""
    network: float
    """The weight of the network's probabilities, for an object of the reference size."""
    size_exponent: float
    """How fast that falls as objects grow, and the network sees them at a lower resolution."""
    overlap_exponent: float
    """How fast it falls with the IoU of the graph's object and the network's mask."""
    membrane_discount: float
    """The fraction by which it falls between membranes."""


@dataclass(frozen=True)
class Coefficients:
    """All coefficients for one number of dimensions."""

    graph: GraphCoefficients
    refinement: RefinementCoefficients
    class_refinement: RefinementCoefficients


@cache
def load_coefficients(ndim: int) -> Coefficients:
    """Read the coefficients for images of `ndim` spatial axes."""
    entry = json.loads(COEFFICIENTS_PATH.read_text(encoding="utf-8"))[f"{ndim}d"]
    return Coefficients(
        GraphCoefficients(**entry["graph"]),
        RefinementCoefficients(**entry["refinement"]),
        RefinementCoefficients(**entry["class_refinement"]),
    )
