"""``graphseg fit``: fit a model to strokes, or to a saved project."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_graphseg.cli.batch import BatchItem, plan_batch
from napari_graphseg.cli.class_ids import collect_class_ids
from napari_graphseg.cli.common_arguments import (
    add_batch_flags,
    add_reading_flags,
    list_paired_images,
)
from napari_graphseg.cli.console import ExitStatus, UsageError, format_flag
from napari_graphseg.cli.input_image import InputImage
from napari_graphseg.cli.paths import NAME_PLACEHOLDER
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io import validate_no_overlap
from napari_graphseg.methods.examples.options import ExampleOptions
from napari_graphseg.options import describe

if TYPE_CHECKING:
    from napari_graphseg.models import Model

_OPTION_SPECS = [spec for spec in describe(ExampleOptions) if not spec.supplied]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of ``graphseg fit``."""
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="PROJECT, or IMAGE... SEEDS. For several images, SEEDS is a directory of files with "
        f"their names, or a pattern such as {NAME_PLACEHOLDER}-seeds.png",
    )
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model's path")
    add_batch_flags(parser)
    parser.add_argument("--same-seeds", action="store_true", help="use one SEEDS for every image")
    for spec in _OPTION_SPECS:
        flag = format_flag(spec.name)
        if spec.type is bool:
            parser.add_argument(flag, action="store_true", default=None, help=spec.help)
        else:
            parser.add_argument(flag, type=int, metavar="N", help=spec.help)
    add_reading_flags(parser, reads_seeds=True)


def run_command(arguments: argparse.Namespace) -> ExitStatus:
    """Fit one model to all the inputs, and save it."""
    from napari_graphseg.models.model import validate_model_path
    from napari_graphseg.workspace.saving import SUFFIX

    output = Path(arguments.output).expanduser()
    *images, last_path = arguments.paths
    if not images and not last_path.lower().endswith(SUFFIX):
        raise UsageError(f"SEEDS is missing: {last_path} is not a {SUFFIX} project.")
    values = {spec.name: getattr(arguments, spec.name) for spec in _OPTION_SPECS}
    overrides = {name: value for name, value in values.items() if value is not None}
    ExampleOptions(**overrides)  # validates them before the computation
    validate_model_path(output, overwrite=arguments.overwrite)
    if images:
        arguments.images = images
        arguments.seeds = last_path
        model = _fit_images(arguments, output)
    else:
        model = _fit_project(Path(last_path).expanduser(), arguments, output)
    overrides.pop("instances", None)
    model = replace(model, options=replace(model.options, **overrides))
    model.save(output, overwrite=arguments.overwrite)
    if not arguments.quiet:
        task = "objects" if model.instances else "classes"
        labels = ", ".join(map(str, model.label_ids))
        print(f"{output} ({task}; labels {labels}; {model.acquisition.describe_channels()})")
    return ExitStatus.SUCCESS


def _fit_project(path: Path, arguments: argparse.Namespace, output: Path) -> "Model":
    from napari_graphseg.workspace.examples import fit_model
    from napari_graphseg.workspace.saving import load_work

    project = load_work(path)
    validate_no_overlap(output, [path, *project.files])
    return fit_model(project.work, instances=arguments.instances)


def _fit_images(arguments: argparse.Namespace, output: Path) -> "Model":
    from napari_graphseg.models import fit

    plan = plan_batch(
        list_paired_images(arguments, "seeds"),
        {"seeds": arguments.seeds},
        {},
        overwrite=arguments.overwrite,
        shared_output=output,
    )
    items: list[BatchItem] = []
    for item in plan.values():
        if isinstance(item, Exception):
            raise item  # A model of only some of the examples would be wrong without a trace.
        items.append(item)
    class_ids = collect_class_ids(arguments, items)
    frames = []
    frame_seeds = []
    class_names: dict[int, str] = {}
    for item in items:
        image = InputImage.from_path(item.path, arguments)
        seeds = image.read_seeds(item.inputs["seeds"], class_ids)
        class_names |= seeds.class_names
        for index in image.frame_indices:
            seed_array = np.asarray(image.select_frame(seeds.data, index))
            if seed_array.any():
                frames.append(image.get_frame_file(index))
                frame_seeds.append(seed_array)
    if not frames:
        raise InvalidInputError(f"Found no label in the seeds {arguments.seeds}.")
    return fit(frames, frame_seeds, instances=bool(arguments.instances), class_names=class_names)
