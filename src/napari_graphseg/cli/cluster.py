"""The arguments for images that exceed the memory, and the connection to a Dask cluster."""

import argparse
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from napari_graphseg.core.memory import parse_memory
from napari_graphseg.errors import InvalidInputError

if TYPE_CHECKING:  # distributed is optional
    from distributed import Client


def add_memory_flags(parser: argparse.ArgumentParser, work: str = "the blocks") -> None:
    """Add ``--memory``, and ``--scheduler``, whose cluster processes `work`."""
    group = parser.add_argument_group("larger than memory")
    group.add_argument(
        "--memory",
        type=_parse_memory_argument,
        metavar="SIZE",
        help="the memory budget, such as 2GB; an image that needs more is processed in blocks "
        "(default: a fraction of the available memory)",
    )
    group.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help=f"process {work} on this Dask cluster, whose workers must share the file system",
    )


def connect_to_cluster(address: str | None) -> AbstractContextManager["Client | None"]:
    """Create the default Dask client, to which blockwise segmentation submits its tasks."""
    if address is None:
        return nullcontext()
    from distributed import Client

    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise InvalidInputError(
            f"Cannot connect to a Dask scheduler at {address} ({error}). Start one with "
            "`dask scheduler`, or omit --scheduler."
        ) from error


def _parse_memory_argument(text: str) -> int:
    try:
        return parse_memory(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is invalid: expected a size such as 2GB"
        ) from None
