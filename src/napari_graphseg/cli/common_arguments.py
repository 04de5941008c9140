"""The arguments that several subcommands share: inputs, outputs and how files are read."""

import argparse
import os
from pathlib import Path
from typing import TypeVar

from napari_graphseg.cli.console import UsageError
from napari_graphseg.cli.paths import NAME_PLACEHOLDER, expand_paths, is_plain_directory
from napari_graphseg.io.annotations.exif import ORIENTATIONS
from napari_graphseg.io.annotations.points import COORDINATE_SYSTEMS

NumberT = TypeVar("NumberT", int, float)


def add_images_argument(parser: argparse.ArgumentParser, metavar: str = "IMAGE") -> None:
    """Add the positional argument `images`."""
    parser.add_argument("images", nargs="+", metavar=metavar, help="files, or directories of them")


def add_paired_argument(parser: argparse.ArgumentParser, role: str, description: str) -> None:
    """Add the positional argument `role`, which each image needs, and ``--same-ROLE``."""
    parser.add_argument(
        role,
        metavar=role.upper(),
        help=f"{description}. For several images, a directory of files with their names, or a "
        f"pattern such as {NAME_PLACEHOLDER}-{role}.png",
    )
    parser.add_argument(
        f"--same-{role}", action="store_true", help=f"use one {role.upper()} file for every image"
    )


def list_paired_images(arguments: argparse.Namespace, role: str) -> list[Path]:
    """List the images of a subcommand that has the paired argument `role`.

    One `role` file for several images requires ``--same-ROLE``. Otherwise the last match of a
    shell wildcard could be taken as that file by accident.
    """
    paths = expand_paths(arguments.images, stack=arguments.stack)
    argument = getattr(arguments, role)
    is_directory = is_plain_directory(Path(os.path.expanduser(argument)))
    is_per_image = is_directory or NAME_PLACEHOLDER in argument
    if len(paths) > 1 and not (is_per_image or getattr(arguments, f"same_{role}")):
        raise UsageError(
            f"There are {len(paths)} images, and {role.upper()} is the single file {argument}. "
            f"Give a directory or a pattern with {NAME_PLACEHOLDER}, or add --same-{role}. "
            "If the images are the slices of one volume, give their directory and add --stack."
        )
    return paths


def add_output_argument(parser: argparse.ArgumentParser, description: str) -> None:
    """Add the required ``--output``, and the flags of `add_batch_flags`."""
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="PATH",
        help=f"the path of the {description}: a file (.ome.tif, .ome.zarr, .nii.gz, .nrrd, .png), "
        f"a directory, or a pattern such as out/{NAME_PLACEHOLDER}.nii.gz",
    )
    add_batch_flags(parser)


def add_batch_flags(parser: argparse.ArgumentParser) -> None:
    """Add ``--overwrite`` and ``--quiet``."""
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace an existing output even if it holds another kind of data; never an input",
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="print only errors")


def add_reading_flags(parser: argparse.ArgumentParser, *, reads_seeds: bool = False) -> None:
    """Add the flags that supply or override a file's metadata. `InputImage` applies them."""
    group = parser.add_argument_group("reading the files")
    group.add_argument(
        "--axes",
        metavar="LETTERS",
        help="the image's axes, such as ZCYX: T time, C channel, Z Y X space, S color",
    )
    group.add_argument(
        "--spacing",
        type=parse_float_list,
        metavar="[Z,]Y,X",
        help="the pixel size, which overrides the file's",
    )
    group.add_argument("--unit", help="the unit of --spacing, such as um (default: the file's)")
    group.add_argument(
        "--channels",
        type=parse_integer_list,
        metavar="N[,N...]",
        help="the indices of the channels to use, from 0 (default: all)",
    )
    group.add_argument(
        "--series",
        type=_parse_series,
        metavar="N|NAME",
        help="the scene, position, dataset or DICOM series: its index from 0, or its name",
    )
    group.add_argument(
        "--stack",
        action="store_true",
        help="read a directory of slices or DICOM files as one image, and not as a batch",
    )
    group.add_argument(
        "--level", type=int, default=0, metavar="N", help="the pyramid level (default: 0, finest)"
    )
    group.add_argument(
        "--drawn-on",
        choices=ORIENTATIONS,
        help="for a photo with an EXIF orientation, the pixels that its annotations were drawn on",
    )
    if not reads_seeds:
        return
    group.add_argument(
        "--points-in",
        choices=COORDINATE_SYSTEMS,
        help="the coordinate system of a CSV of points, where it is ambiguous",
    )
    group.add_argument(
        "--class-ids",
        type=_parse_class_ids,
        metavar="NAME=ID[,NAME=ID...]",
        help="the label id of each class name or stroke color (#rrggbb) in the seeds",
    )


def parse_integer_list(text: str) -> list[int]:
    """Parse comma-separated integers, as an argparse type."""
    return _parse_list(text, int, "integers")


def parse_float_list(text: str) -> list[float]:
    """Parse comma-separated numbers, as an argparse type."""
    return _parse_list(text, float, "numbers")


def _parse_list(text: str, item_type: type[NumberT], description: str) -> list[NumberT]:
    try:
        return [item_type(item) for item in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is invalid: expected comma-separated {description}"
        ) from None


def _parse_series(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _parse_class_ids(text: str) -> dict[str, int]:
    class_ids = {}
    for item in text.split(","):
        name, _, label = item.rpartition("=")
        if not (name.strip() and label.strip().isdecimal() and int(label) > 0):
            raise argparse.ArgumentTypeError(
                f"{text!r} is invalid: expected a list such as background=1,cell=2"
            )
        class_ids[name] = int(label)
    return class_ids
