"""The ``graphseg`` command."""

from napari_graphseg.cli.application import COMMAND_SUMMARIES, main

__all__ = ["COMMAND_SUMMARIES", "main"]
