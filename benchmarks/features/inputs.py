"""The real images on which the features are timed."""

from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.datasets import Case, generate_cells, pad_by_reflection, read_science_cases
from benchmarks.peers import rescale_intensity

_WARM_UP_SHAPES = {2: (160, 160), 3: (24, 32, 32)}  # large enough for the multigrid solvers


@dataclass(frozen=True)
class InputSpec:
    """The first case of `dataset`, with the seeds of `task`."""

    dataset: str
    task: str
    sides: tuple[int, ...] = ()
    """The side lengths to which the case is cropped or mirrored, in this order."""


INPUTS = {
    "MRI 256²": InputSpec("acdc_scribbles", "objects"),
    "particles 512²": InputSpec("emps", "classes", (512,)),
    "particles 1620²": InputSpec("emps", "classes", (512, 1620)),
    "grains 512² RGB": InputSpec("imagegrains", "objects"),
    "mitochondria 64³": InputSpec("urocell_mitochondria", "classes", (64,)),
    "mitochondria 138³": InputSpec("urocell_mitochondria", "classes", (64, 138)),
}

SCALING_PAIRS = (("particles 512²", "particles 1620²"), ("mitochondria 64³", "mitochondria 138³"))
"""A 2D and a 3D input, each with the input that has ten times its pixels."""


def read_input(directory: Path, name: str) -> Case:
    """Return the input `name` of the SCIENCE `directory`."""
    spec = INPUTS[name]
    case = next(read_science_cases(directory, spec.dataset, spec.task))
    for side in spec.sides:
        case = pad_by_reflection(case, side)
    return case


def generate_warm_up_case(case: Case) -> Case:
    """Return a small case that requires the same imports and kernels as `case`."""
    channel_count = case.image.shape[-1] if case.channel_axis else 0
    cells = generate_cells(_WARM_UP_SHAPES[case.seeds.ndim], int(case.seeds.max()), channel_count)
    return replace(cells, image=(255 * rescale_intensity(cells.image)).astype(case.image.dtype))


def is_rgb(case: Case) -> bool:
    """Return whether the channels of `case` are red, green and blue."""
    return bool(case.channel_axis) and case.image.shape[-1] == 3
